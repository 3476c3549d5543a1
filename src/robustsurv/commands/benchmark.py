"""``robustsurv benchmark`` and ``robustsurv studies``."""

import os
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from robustsurv.commands.options.running import add_workflow_command
from robustsurv.errors import InputError


def add_parser(commands: Any) -> None:
    parser = add_workflow_command(
        commands, "benchmark", "run what is missing of the benchmark, and print the leaderboard", benchmark
    )
    parser.add_argument("--name", help="keep this run in results/NAME, and version it like the default")
    parser.add_argument(
        "--against",
        metavar="SOURCE",
        help="train only the methods named, and set them among the scores of `published`, a git revision "
        "or a folder. With --name the run is kept, but not versioned",
    )
    parser = add_workflow_command(
        commands, "studies", "run what is missing of the studies in params.yaml", studies
    )
    parser.add_argument("names", metavar="STUDY", nargs="*", help="run only these")


def benchmark(arguments: Namespace) -> int:
    if arguments.against is not None:
        return _benchmark_against(arguments)
    if arguments.name is None:
        (parameters, folder, tables), on_start = _read(arguments), None
    else:
        parameters, folder, tables, on_start = _read_named(arguments)
    status = _run(arguments, parameters, folder, tables, "benchmark", on_start)
    if status == 0 and not arguments.dry_run:
        _finish(arguments, parameters, folder, tables)
        if arguments.name:
            print("To record this run beside the default one: dvc repro && git add . && git commit")
    return status


def _benchmark_against(arguments: Namespace) -> int:
    from robustsurv.benchmark.against.borrowing import borrow
    from robustsurv.benchmark.against.destination import joined_folder
    from robustsurv.benchmark.engine.terminal import say
    from robustsurv.benchmark.parameters import parse_setting
    from robustsurv.wording import paragraph

    parameters, folder, _ = _read(arguments)
    keys = {setting: next(iter(parse_setting(setting))) for setting in arguments.set}
    changes = [setting for setting in arguments.set if keys[setting] != "report"]
    tables = joined_folder(folder, arguments.against, arguments.preset, changes, arguments.name)
    if "report" not in keys.values():  # the page of all methods takes longer than a cheap method does
        parameters["report"] = False
    borrowing = borrow(arguments.against, arguments.preset, parameters, named="methods" in keys.values())
    say(paragraph(str(borrowing)))
    with borrowing.file(None if arguments.dry_run else folder) as against:
        status = _run(arguments, borrowing.parameters, folder, tables, "benchmark", against=against)
        if status == 0 and not arguments.dry_run:
            _finish(arguments, borrowing.parameters, folder, tables, against)
            if not parameters["report"]:
                print("For report.html, add --set report=true. No method is trained again.")
    return status


def _finish(
    arguments: Namespace, parameters: dict[str, Any], folder: Path, tables: Path, against: Path | None = None
) -> None:
    from robustsurv.benchmark.engine.costs import COST_FILE, cost_table
    from robustsurv.benchmark.parameters import validate
    from robustsurv.benchmark.paths import LEADERS

    if "DVC_STAGE" in os.environ:
        _record(arguments, parameters, folder, tables, against)
    results = (folder / tables).resolve()
    if against:  # its own methods need not be among the leaders
        print((results / "summary.md").read_text(encoding="utf-8"))
        print(cost_table(results), end="\n\n")
    else:
        print((results / LEADERS).read_text(encoding="utf-8"))
    checked = validate(parameters)
    page = f", {checked.pages['report']} the figures" * checked.report
    print(f"Results are in {results}")
    print(f"summary.md has all methods{page}, tables/ more scores, and {COST_FILE} the training times.")


def studies(arguments: Namespace) -> int:
    from robustsurv.benchmark.engine.workflow import pending_jobs
    from robustsurv.benchmark.parameters import validate
    from robustsurv.registry import STUDIES
    from robustsurv.sections import check_names

    parameters, folder, tables = _read(arguments)
    check_names("study", arguments.names, STUDIES)
    listed = validate(parameters).studies
    chosen = {name: listed.get(name, {}) for name in arguments.names or listed}
    status = _run(arguments, parameters | {"studies": chosen}, folder, tables, "studies")
    if status == 0 and not arguments.dry_run:
        # The report shows the studies. But asking for a study never starts the benchmark itself.
        if [job.rule for job in pending_jobs(parameters, folder, tables)] == ["report"]:
            status = _run(arguments, parameters, folder, tables, "benchmark")
        print(f"Results are in {(folder / tables / 'studies').resolve()}")
    return status


def _read(arguments: Namespace) -> tuple[dict[str, Any], Path, Path]:
    """The parameters, the folder of the run, and the summaries' folder inside it."""
    from robustsurv.benchmark.engine.session import results_folder
    from robustsurv.benchmark.parameters import read_parameters
    from robustsurv.benchmark.paths import RESULTS

    parameters = read_parameters(Path(), arguments.preset, arguments.set)
    tables = RESULTS if arguments.dir else results_folder(arguments.preset, arguments.set)
    return parameters, arguments.dir or Path(), tables


def _read_named(arguments: Namespace) -> tuple[dict[str, Any], Path, Path, Callable[[], None]]:
    """As `_read`, and what registers the name once the run can no longer be refused."""
    from robustsurv.benchmark.named import changes_for, register
    from robustsurv.benchmark.parameters import read_parameters
    from robustsurv.benchmark.paths import RESULTS

    if arguments.dir:
        raise InputError("--name keeps a run in this project's results/, so it does not go with --dir.")
    name, changes = arguments.name, changes_for(arguments.name, arguments.preset, arguments.set)
    parameters = read_parameters(Path(), name if changes is None else arguments.preset, arguments.set)
    return parameters, Path(), RESULTS / name, partial(register, name, changes)


def _run(
    arguments: Namespace,
    parameters: dict[str, Any],
    folder: Path,
    tables: Path,
    goal: str,
    on_start: Callable[[], None] | None = None,
    against: Path | None = None,
) -> int:
    from robustsurv.benchmark.engine.driver import end_with
    from robustsurv.benchmark.engine.workflow import run_workflow

    if "DVC_STAGE" in os.environ:
        end_with(os.getppid())
    options = {"profile": arguments.profile, "cores": arguments.cores, "dry_run": arguments.dry_run}
    return run_workflow(parameters, folder, tables, goal=goal, on_start=on_start, against=against, **options)


def _record(
    arguments: Namespace, parameters: dict[str, Any], folder: Path, tables: Path, against: Path | None
) -> None:
    """Under ``dvc repro``, once this run has succeeded."""
    from robustsurv.benchmark.engine.session import results_folder
    from robustsurv.benchmark.engine.workflow import record_with_dvc
    from robustsurv.benchmark.named import recorded_after
    from robustsurv.benchmark.parameters import read_parameters

    if arguments.set or arguments.dir or arguments.name or against:  # the user wrote it into the stage
        record_with_dvc(parameters, folder, tables, against)
        return
    for preset in recorded_after(arguments.preset):
        record_with_dvc(read_parameters(Path(), preset), folder, results_folder(preset, ()))
