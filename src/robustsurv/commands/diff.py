"""``robustsurv diff``."""

from argparse import ArgumentTypeError, Namespace
from pathlib import Path
from typing import Any

from robustsurv.benchmark.paths import RESULTS
from robustsurv.errors import InputError, UndefinedError


def add_parser(commands: Any) -> None:
    summary = "say what changed between two runs, and whether it exceeds the noise between seeds"
    parser = commands.add_parser("diff", help=summary, description=summary.capitalize() + ".")
    parser.add_argument("old", metavar="OLD", help="a git revision, a --dir folder or a results folder")
    parser.add_argument("new", metavar="NEW", nargs="?", help="the same (default: the working tree)")
    parser.add_argument("--markdown", action="store_true", help="print Markdown for a pull request")
    parser.add_argument("--all", action="store_true", help="list every figure that moved")
    parser.add_argument(
        "--fail-on-regression",
        action="store_true",
        help="exit with 1 if a headline figure got worse, collapsed or went missing, "
        "and with 2 if the seeds are too few to tell, or the threat or the list of eps differs",
    )
    parser.add_argument(
        "--tolerance",
        metavar="AMOUNT",
        type=_amount,
        help="ignore changes up to this size, taken as a share for a likelihood (default: 0.001)",
    )
    parser.add_argument(
        "--results",
        metavar="PATH",
        type=Path,
        default=RESULTS,
        help="where the tables lie within each revision or folder, e.g. results/paper (default: results)",
    )
    parser.set_defaults(run=run)


def run(arguments: Namespace) -> int:
    from robustsurv.benchmark.diff.compare import TOLERANCE, compare
    from robustsurv.benchmark.diff.render import render
    from robustsurv.benchmark.diff.sources import open_snapshot

    if arguments.results.is_absolute():  # both sides would be that one folder
        raise InputError(
            "--results is a path within OLD and NEW, such as results/paper, not an absolute one."
        )
    old, new = (open_snapshot(source, arguments.results) for source in (arguments.old, arguments.new))
    comparison = compare(old, new, TOLERANCE if arguments.tolerance is None else arguments.tolerance)
    print(render(comparison, arguments.markdown, arguments.all))
    if not arguments.fail_on_regression:
        return 0
    if comparison.inconclusive and comparison.other_threat:
        raise UndefinedError(
            "--fail-on-regression is inconclusive: the threat differs, so attacked scores do not compare. "
            "Run both sides under one threat."
        )
    if comparison.inconclusive and comparison.fell_with_other_eps:
        raise UndefinedError(
            "--fail-on-regression is inconclusive: scores fell that depend on the list of eps, and the "
            "lists differ. Run both sides with the same eps."
        )
    if comparison.inconclusive:
        raise UndefinedError(
            "--fail-on-regression is inconclusive: "
            + (
                'the figures marked "cannot tell" may have fallen. Give both runs more seeds.'
                if comparison.figures
                else "the runs share no headline figure. Give them a dataset, method and metric in common."
            )
        )
    return int(comparison.regressed)


def _amount(text: str) -> float:
    if not 0 <= float(text) < float("inf"):
        raise ArgumentTypeError(f"{text!r} is not a number of 0 or more")
    return float(text)
