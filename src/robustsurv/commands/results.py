"""``robustsurv report``, ``plot`` and ``diff``: the commands that read finished runs."""

from argparse import ArgumentTypeError, Namespace
from pathlib import Path
from typing import Any

from robustsurv.benchmark.paths import RESULTS
from robustsurv.errors import InputError, UndefinedError


def add_parser(commands: Any) -> None:
    _add_report(commands)
    _add_plot(commands)
    _add_diff(commands)


def _add_report(commands: Any) -> None:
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
    parser.set_defaults(run=report)


def report(arguments: Namespace) -> int:
    from robustsurv.runs.opening import draw_from_headline, open_run, redraw_assessment

    folder, out, pdf = arguments.results, arguments.out, arguments.pdf
    page = redraw_assessment(folder, out, pdf)
    if page is None and (page := draw_from_headline(folder, out, pdf)):
        print(
            "There is no metrics.parquet, so the page shows what git keeps, and the tables stay as they are."
        )
    page = page or open_run(folder).redraw(out, pdf=pdf)
    print(f"The report: {page}")
    if arguments.pdf:
        print(f"The PDFs: {page.with_name('figures')}")
    return 0


def _add_plot(commands: Any) -> None:
    summary = "plot the score against a parameter that a grid, some methods or several runs vary"
    parser = commands.add_parser("plot", help=summary, description=summary.capitalize() + ".")
    parser.add_argument(
        "parameter",
        metavar="PARAMETER",
        help="a model's option, such as weight_decay, or for several runs a key such as training.eps",
    )
    parser.add_argument(
        "results",
        metavar="RESULTS",
        type=Path,
        nargs="*",
        default=[RESULTS],
        help="one or more results folders (default: results)",
    )
    parser.add_argument("--metric", help="default: the leaderboard's first")
    parser.add_argument("--attack", help="shown beside the clean score (default: as the leaderboard sorts)")
    parser.add_argument("--eps", type=float, help="that attack's eps (default: the first run's training eps)")
    parser.add_argument("--datasets", metavar="NAME", nargs="+", default=[], help="average over only these")
    parser.add_argument("--methods", metavar="NAME", nargs="+", default=[], help="draw only these")
    parser.add_argument(
        "--grid", action="store_true", help="show the grids' tuning scores, even if methods differ in it too"
    )
    parser.add_argument(
        "--out", metavar="FILE", type=Path, help="a .pdf, .svg or .png file (default: PARAMETER.pdf)"
    )
    parser.set_defaults(run=plot)


def plot(arguments: Namespace) -> int:
    from robustsurv.runs.opening import open_run
    from robustsurv.runs.swept import View, swept

    view = View(arguments.metric, arguments.attack, arguments.eps, arguments.datasets, arguments.methods)
    runs = [open_run(folder) for folder in arguments.results]
    found = swept(runs, arguments.parameter, view, arguments.grid)
    out = arguments.out or Path(f"{arguments.parameter.replace('/', '_')}.pdf")
    found.save(out)
    print(f"{found.table().text()}\n\nThe plot: {out}")
    return 0


def _add_diff(commands: Any) -> None:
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
    parser.set_defaults(run=diff)


def diff(arguments: Namespace) -> int:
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
