"""``robustsurv benchmark`` and ``robustsurv studies``."""

import os
from argparse import Namespace
from pathlib import Path
from typing import Any

from robustsurv.commands.options.running import add_workflow_command


def add_parser(commands: Any) -> None:
    add_workflow_command(
        commands, "benchmark", "run what is missing of the benchmark, and print the rank tables", benchmark
    )
    parser = add_workflow_command(
        commands, "studies", "run what is missing of the studies in params.yaml", studies
    )
    parser.add_argument("names", metavar="STUDY", nargs="*", help="run only these")


def benchmark(arguments: Namespace) -> int:
    from robustsurv.benchmark.workflow import show_to_dvc

    parameters, folder, tables = _read(arguments)
    status = _run(arguments, parameters, folder, tables, "benchmark")
    if status == 0 and not arguments.dry_run:
        if "DVC_STAGE" in os.environ:
            show_to_dvc(parameters, folder, tables)
            _stand_in_for_report(folder / tables)
        print((folder / tables / "summary.md").read_text(encoding="utf-8"))
        print(f"Results are in {(folder / tables).resolve()}")
    return status


def studies(arguments: Namespace) -> int:
    from robustsurv.benchmark.fields import check_names
    from robustsurv.benchmark.parameters import validate
    from robustsurv.benchmark.workflow import pending_jobs
    from robustsurv.registry import STUDIES

    parameters, folder, tables = _read(arguments)
    check_names("study", arguments.names, STUDIES)
    listed = validate(parameters).studies
    chosen = {name: listed.get(name, {}) for name in arguments.names or listed}
    status = _run(arguments, parameters | {"studies": chosen}, folder, tables, "studies")
    if status == 0 and not arguments.dry_run:
        # The report shows the studies. But asking for a study never starts the benchmark itself.
        if [job.rule for job in pending_jobs(parameters, folder, tables, "benchmark")] == ["report"]:
            status = _run(arguments, parameters, folder, tables, "benchmark")
        print(f"Results are in {(folder / tables / 'studies').resolve()}")
    return status


def _read(arguments: Namespace) -> tuple[dict[str, Any], Path, Path]:
    """The parameters, the folder of the run, and the summaries' folder inside it."""
    from robustsurv.benchmark.parameters import read_parameters
    from robustsurv.benchmark.paths import RESULTS
    from robustsurv.benchmark.run import tables_folder

    parameters = read_parameters(Path(), arguments.preset, arguments.set)
    tables = RESULTS if arguments.dir else tables_folder(arguments.preset, arguments.set)
    return parameters, arguments.dir or Path(), tables


def _run(arguments: Namespace, parameters: dict[str, Any], folder: Path, tables: Path, goal: str) -> int:
    from robustsurv.benchmark.lock import end_with
    from robustsurv.benchmark.workflow import run_workflow

    if "DVC_STAGE" in os.environ:
        end_with(os.getppid())
    options = {"profile": arguments.profile, "cores": arguments.cores, "dry_run": arguments.dry_run}
    return run_workflow(parameters, folder, tables, goal=goal, **options)


def _stand_in_for_report(results: Path) -> None:
    """DVC insists on every output in dvc.yaml, also under ``report: false``."""
    from robustsurv.benchmark.ownership import remember

    for name in ("report.html", "figures/none.txt"):
        if not (results / name.partition("/")[0]).exists():
            remember(results, [name])
            (results / name).parent.mkdir(exist_ok=True)
            (results / name).write_text("This run has no report. Set report: true in params.yaml.\n")
