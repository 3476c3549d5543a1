"""Every figure of a run, drawn in the order of their weight for a reader of the page."""

from collections.abc import Callable
from typing import Any

from robustsurv.benchmark.summary.standings import Standings
from robustsurv.pages.sheet import Drawing
from robustsurv.report import columns, curves
from robustsurv.report.differences import diagrams
from robustsurv.report.frontier import Frontier
from robustsurv.report.run import ReportedRun
from robustsurv.report.sweeps import Sweep

Keep = Callable[[Drawing], Any]


def draw_figures(run: ReportedRun, boards: dict[str, Standings], show: Keep, save: Keep) -> dict[str, Any]:
    """What `show` made of each figure of the page. `save` is given those that are only files."""
    ranked = run.ranked_metrics if len(run.methods) > 1 else []
    for view in (curves.SPREAD, curves.MAX_HAZARD):
        for grid in curves.curve_grids(run, view):
            save(grid)
    return {
        "frontiers": {metric: _frontier(run, board, show) for metric, board in boards.items()},
        "diagrams": {metric: show(diagrams(run, metric)) for metric in ranked},
        "drawn": {name: _dataset(run, name, show, save) for name in run.datasets},
        "overall": {
            metric: _scores(run, None, metric, show) for metric in run.metrics if len(run.datasets) > 1
        },
    }


def _frontier(run: ReportedRun, board: Standings, show: Keep) -> dict[str, Any] | None:
    frontier = Frontier(run, board)
    return {"tiles": show(frontier.drawing()), "undrawn": frontier.undrawn} if frontier.views else None


def _dataset(run: ReportedRun, name: str, show: Keep, save: Keep) -> dict[str, Any]:
    widths = columns.column_widths(run, name)
    if not widths.empty:
        save(columns.column_figure(run, widths, name))
    return {
        "scores": {metric: _scores(run, name, metric, show) for metric in run.metrics},
        "calibration": show(curves.calibration(run, name)),
        "curves": {view.name: show(curves.curves(run, name, view)) for view in curves.VIEWS},
        "widths": widths,
    }


def _scores(run: ReportedRun, dataset: str | None, metric: str, show: Keep) -> dict[str, Any]:
    sweep = Sweep(run, dataset, metric)
    return {
        "brackets": show(sweep.brackets()) if run.has_bracket(metric) else None,
        "comparison": show(sweep.comparison()),
        "scale": sweep.scale,
    }
