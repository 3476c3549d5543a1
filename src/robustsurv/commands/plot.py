"""``robustsurv plot``."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from robustsurv.benchmark.paths import RESULTS


def add_parser(commands: Any) -> None:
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
    parser.set_defaults(run=run)


def run(arguments: Namespace) -> int:
    from robustsurv.runs.opening import open_run
    from robustsurv.runs.swept import swept
    from robustsurv.runs.variants import View

    view = View(arguments.metric, arguments.attack, arguments.eps, arguments.datasets, arguments.methods)
    runs = [open_run(folder) for folder in arguments.results]
    found = swept(runs, arguments.parameter, view, arguments.grid)
    out = arguments.out or Path(f"{arguments.parameter.replace('/', '_')}.pdf")
    found.save(out)
    print(f"{found.table().text()}\n\nThe plot: {out}")
    return 0
