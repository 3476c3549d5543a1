"""``robustsurv report``."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from robustsurv.benchmark.paths import RESULTS


def add_parser(commands: Any) -> None:
    summary = "redraw a run's tables and pages from its stored scores, without training"
    parser = commands.add_parser("report", help=summary, description=summary.capitalize() + ".")
    parser.add_argument(
        "results",
        metavar="RESULTS",
        type=Path,
        nargs="?",
        default=RESULTS,
        help="a results folder, or a --dir folder (default: results)",
    )
    parser.add_argument("--out", metavar="DIR", type=Path, help="write there, and leave the run as it is")
    parser.set_defaults(run=run)


def run(arguments: Namespace) -> int:
    from robustsurv.runs.opening import open_run

    print(f"The report: {open_run(arguments.results).redraw(arguments.out)}")
    return 0
