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
    parser.add_argument("--pdf", action="store_true", help="also write each figure as PDF, into figures/")
    parser.set_defaults(run=run)


def run(arguments: Namespace) -> int:
    from robustsurv.runs.opening import open_run

    page = open_run(arguments.results).redraw(arguments.out, pdf=arguments.pdf)
    print(f"The report: {page}")
    if arguments.pdf:
        print(f"The PDFs: {page.with_name('figures')}")
    return 0
