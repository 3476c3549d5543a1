"""The Kaplan-Meier plot by groups of predicted risk, over its numbers at risk, and both as tables.

Where causes compete it shows the cumulative incidence, and otherwise survival.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from robustsurv.assessment.observed_curves import GroupCurve, ObservedCurves
from robustsurv.assessment.page import words
from robustsurv.assessment.page.plots import BLUE, GREEN, ORANGE, round_ticks
from robustsurv.assessment.page.tables import PageTable, cell, count, number
from robustsurv.assessment.report_data import ReportData
from robustsurv.assessment.sample import Score
from robustsurv.pages.palette import INK, MUTED
from robustsurv.pages.sheet import LINE, Drawing, Sheet, line, shade, text_width, wrapped
from robustsurv.wording import duration

_Look = dict[str, Any]
# The highest of several risks takes the last. Dashes keep the groups apart in grey.
_LOOKS: list[_Look] = [
    {"color": BLUE},
    {"color": GREEN, "dashes": (4, 1, 1, 1)},
    {"color": "#CC79A7", "dashes": (1, 1)},
    {"color": ORANGE, "dashes": (4, 1.5)},
]
# In points: the axes' least size, a row of the numbers at risk, and the sample of a line before its name.
_WIDTH, _HEIGHT, _ROW, _KEY = 290, 190, 14, 30


def name(findings: ReportData) -> str:
    """Of the figure's files, and of its table's."""
    return "cumulative-incidence" if findings.competing else "kaplan-meier"


def by_threshold(findings: ReportData, curves: ObservedCurves) -> bool:
    """Whether the groups are the two sides of a given threshold."""
    measured = findings.performance
    return measured.threshold_given and [group.below for group in curves.groups] == [measured.threshold, None]


def plot(findings: ReportData, curves: ObservedCurves) -> Drawing:
    """It grows with its numbers and labels, so that none is cut or runs into the next."""
    at_risk, end = numbers_at_risk(findings, curves).rows, curves.times[-1]
    widest = max(text_width(row[1]) for row in at_risk)
    width = max(_WIDTH, (widest + 6) * end / curves.ticks[1])
    what = f"Cumulative incidence of {findings.outcome}"
    what = what if findings.competing else f"Survival (event: {findings.outcome})"
    ylabel, xlabel = wrapped(what, _HEIGHT), wrapped(_time(findings), width)
    names = _KEY + max(text_width(row[0]) for row in at_risk) + widest / 2 + 12
    left, below = max(names, 46 + LINE * len(ylabel)), 34 + LINE * len(xlabel)
    margins = (left, 18, max(widest / 2 + 6, 22), below + _ROW * len(at_risk) + 8)
    size = (left + width + margins[2], margins[1] + _HEIGHT + margins[3])
    sheet = Sheet(f"{'Incidence' if findings.competing else 'Survival'} in {findings.cohort}", 1, size=size)
    axes = sheet.panel("", margins, f"{what} over time, with the numbers at risk")
    axes.set(xlim=(0, end), xlabel="\n".join(xlabel), ylabel="\n".join(ylabel))
    axes.set_xticks(curves.ticks, [words.amount(tick, 6) for tick in curves.ticks])
    axes.yaxis.set_label_coords(-40 / width, 0.5)
    looks = [*_LOOKS[: len(at_risk) - 1], _LOOKS[-1]] if len(at_risk) > 1 else _LOOKS[:1]
    _draw_curves(axes, findings, curves, looks)

    # From here on, x is a time and y a share of the axes' height.
    place, per_point = axes.get_xaxis_transform(), end / width
    write = partial(axes.text, transform=place, va="center")
    write(findings.performance.at, 1 + 8 / _HEIGHT, "Horizon", ha="center", color=MUTED)
    heading = "Number at risk" + f", by predicted risk at {words.horizon(findings)}" * (len(at_risk) > 1)
    write((4 - left) * per_point, -below / _HEIGHT, heading, color=MUTED)
    for row, ((label, *counts), look) in enumerate(zip(at_risk, looks, strict=True), 1):
        y, key = -(below + _ROW * row) / _HEIGHT, (np.array([4, _KEY - 4]) - left) * per_point
        line(axes, key, [y, y], transform=place, clip_on=False, **look)
        write((_KEY - left) * per_point, y, label)
        for tick, text in zip(curves.ticks, counts, strict=True):
            write(tick, y, text, ha="center")
    return sheet.finish(f"{name(findings)}.svg")


def _draw_curves(axes: Axes, findings: ReportData, curves: ObservedCurves, looks: Sequence[_Look]) -> None:
    drawn = [np.array(_shown(findings, group), dtype=float) for group in curves.groups]
    for points, look in zip(drawn, looks, strict=True):
        times = np.repeat(curves.times[: len(points)], 2)[1:]
        value, low, high = np.repeat(points, 2, axis=0)[:-1].T
        shade(axes, times, low, high, look["color"], alpha=0.16)
        line(axes, times, value, clip_on=False, zorder=3, **look)
    axes.axvline(findings.performance.at, color=INK, linewidth=1, linestyle=":", clip_on=False)
    lowest, highest = np.nanquantile(np.concatenate(drawn), [0, 1])
    # Survival has the whole scale, unless the event is too rare to show on it.
    floor = min(lowest, 0.99) if lowest > 0.7 else 0
    reach = (0, max(highest, 0.01)) if findings.competing else (floor, 1)
    ticks = np.unique(np.round(round_ticks(5).tick_values(*reach), 9).clip(0, 1))
    axes.set_yticks(ticks, list(map(words.whole_percent, ticks)))
    axes.set_ylim(ticks[0], ticks[-1])
    axes.grid()


def numbers_at_risk(findings: ReportData, curves: ObservedCurves) -> PageTable:
    places = list(map(curves.times.index, curves.ticks))
    rows = [[_label(findings, g), *(count(g.at_risk[place]) for place in places)] for g in curves.groups]
    head = [f"At {duration(tick, findings.time_unit)}" for tick in curves.ticks]
    return PageTable(["Predicted risk", *head], rows)


def estimates(findings: ReportData, curves: ObservedCurves) -> PageTable:
    """All that the plot draws."""
    rows = [
        [_label(findings, group), number(time, str), count(at_risk), cell(Score(*found), words.percent)]
        for group in curves.groups
        for time, at_risk, found in zip(curves.times, group.at_risk, _shown(findings, group), strict=False)
    ]
    what = "Cumulative incidence" if findings.competing else "Survival"
    return PageTable(["Predicted risk", _time(findings), "At risk", what], rows)


def _shown(findings: ReportData, group: GroupCurve) -> list[tuple[Any, ...]]:
    """The value and the two ends of its interval, by time."""
    if findings.competing:
        return list(zip(group.risk, group.low, group.high, strict=True))
    rows = zip(group.risk, group.high, group.low, strict=True)
    return [tuple(None if risk is None else 1 - risk for risk in row) for row in rows]


def _time(findings: ReportData) -> str:
    return (
        "Time" + " from entry" * bool(findings.entry) + f" ({findings.time_unit})" * bool(findings.time_unit)
    )


def _label(findings: ReportData, group: GroupCurve) -> str:
    if group.lowest is None:
        return f"Under {words.whole_percent(group.below)}" if group.below else f"All {words.noun(findings)}"
    lowest = words.whole_percent(group.lowest)
    return f"{lowest} to {words.whole_percent(group.below)}" if group.below else f"{lowest} or more"
