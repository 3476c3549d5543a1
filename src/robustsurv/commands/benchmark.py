"""``robustsurv benchmark`` and ``robustsurv studies``."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import Any


def add_parser(commands: Any) -> None:
    for goal, summary in (
        ("benchmark", "run what is missing of the benchmark, and print the rank tables"),
        ("studies", "run what is missing of the studies in params.yaml"),
    ):
        parser = commands.add_parser(goal, help=summary, description=summary.capitalize() + ".")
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
        parser.set_defaults(run=run, goal=goal)


def add_execution_options(parser: ArgumentParser) -> None:
    parser.add_argument("--profile", metavar="NAME", help="where jobs run: default, slurm-cpu or slurm-gpu")
    parser.add_argument("--cores", metavar="N", type=_positive, help="jobs side by side (default: all cores)")
    parser.add_argument("--dry-run", action="store_true", help="say what would run")


def run(arguments: Namespace) -> int:
    from robustsurv.benchmark.parameters import read_parameters
    from robustsurv.benchmark.paths import RESULTS
    from robustsurv.benchmark.run import tables_folder
    from robustsurv.benchmark.workflow import run_workflow

    parameters = read_parameters(Path(), arguments.preset, arguments.set)
    folder = arguments.dir or Path()
    tables = RESULTS if arguments.dir else tables_folder(arguments.preset, arguments.set)
    status = run_workflow(
        parameters,
        folder,
        tables,
        goal=arguments.goal,
        profile=arguments.profile,
        cores=arguments.cores,
        dry_run=arguments.dry_run,
    )
    if status == 0 and not arguments.dry_run:
        if arguments.goal == "benchmark":
            print((folder / tables / "summary.md").read_text(encoding="utf-8"))
        print(f"Results are in {(folder / tables).resolve()}")
    return status


def _positive(text: str) -> int:
    if not (text.isdigit() and int(text) > 0):
        raise ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)
