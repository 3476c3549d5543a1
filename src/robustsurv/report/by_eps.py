"""Every mean score of a run with its interval, as the text that the page shows for a chosen eps."""

import math
from typing import Any

from robustsurv.benchmark.summary.layouts import left_out
from robustsurv.benchmark.summary.leaderboard import means_with_intervals
from robustsurv.benchmark.summary.ranks import Block, complete_block, tied
from robustsurv.benchmark.summary.results import Results, Setting, eps_text
from robustsurv.pages.tables import MISSING, number


def figure(value: float) -> str:
    """A score as the page writes it."""
    return MISSING if math.isnan(value) else number(value).replace("inf", "∞")


def tables_by_eps(results: Results) -> dict[str, dict[str, dict[str, Any]]]:
    """By metric and eps: the `notes`, and for each attack a cell per method, in the run's order.

    A cell is whether it is the best, the mean, and the interval's ends if it has one.
    """
    tables: dict[str, dict[str, dict[str, Any]]] = {metric: {} for metric in results.metrics}
    for metric, own in tables.items():
        for eps in results.eps:
            blocks = [complete_block(results, Setting(attack, eps), metric) for attack in results.attacks]
            columns = [_cells(results, block) for block in blocks]
            own[eps_text(eps)] = {"columns": columns, "notes": left_out(blocks)}
    return tables


def _cells(results: Results, block: Block) -> list[list[Any]]:
    cells = {method: [0, MISSING] for method in results.methods}
    if block.datasets:
        means, lows, highs = means_with_intervals(results, block)
        best = tied(means, means.max() if block.higher_is_better else means.min())
        best &= block.higher_is_better is not None and not best.all()
        for method, bold, mean, low, high in zip(block.methods, best, means, lows, highs, strict=True):
            cells[method] = [int(bold), *map(figure, (mean, low, high) if math.isfinite(high) else (mean,))]
    return list(cells.values())
