"""``robustsurv benchmark`` and ``robustsurv studies``."""

import os
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any


def add_parser(commands: Any) -> None:
    _add(commands, "benchmark", "run what is missing of the benchmark, and print the rank tables", benchmark)
    parser = _add(commands, "studies", "run what is missing of the studies in params.yaml", studies)
    parser.add_argument("names", metavar="STUDY", nargs="*", help="run only these")


def _add(commands: Any, name: str, summary: str, run: Callable[[Namespace], int]) -> ArgumentParser:
    parser = commands.add_parser(name, help=summary, description=summary.capitalize() + ".")
    parser.add_argument("--preset", metavar="NAME", help="lay presets/NAME.yaml over params.yaml")
    parser.add_argument(
        "--set",
        metavar="KEY=VALUE",
        action="extend",
        nargs="+",
        default=[],
        help="change a dotted key to a YAML value, e.g. seeds=2 or 'datasets=[zinc]'",
    )
    parser.add_argument("--dir", type=Path, help="the folder that receives data/ and results/")
    add_execution_options(parser)
    parser.set_defaults(run=run)
    return parser


def add_execution_options(parser: ArgumentParser) -> None:
    parser.add_argument("--profile", metavar="NAME", help="where jobs run: default, slurm-cpu or slurm-gpu")
    parser.add_argument("--cores", metavar="N", type=_positive, help="jobs side by side (default: all cores)")
    parser.add_argument("--dry-run", action="store_true", help="say what would run")


def benchmark(arguments: Namespace) -> int:
    parameters, folder, tables = _read(arguments)
    status = _run(arguments, parameters, folder, tables, "benchmark")
    if status == 0 and not arguments.dry_run:
        if "DVC_STAGE" in os.environ:
            _stand_in_for_report(folder / tables)
        print((folder / tables / "summary.md").read_text(encoding="utf-8"))
        print(f"Results are in {(folder / tables).resolve()}")
    return status


def studies(arguments: Namespace) -> int:
    from robustsurv.benchmark.parameters import validate
    from robustsurv.benchmark.schema import check_names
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
    for path in (results / "report.html", results / "figures/none.txt"):
        if not (results / path.relative_to(results).parts[0]).exists():
            path.parent.mkdir(exist_ok=True)
            path.write_text("This run has no report. Set report: true in params.yaml.\n")


def _positive(text: str) -> int:
    if not (text.isdigit() and int(text) > 0):
        raise ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)
