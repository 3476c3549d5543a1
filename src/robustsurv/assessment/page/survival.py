"""The Kaplan-Meier plot by groups of predicted risk, over its numbers at risk, and both as tables.

Where causes compete it shows the cumulative incidence, and otherwise survival.
"""

from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import ScaledTranslation

from robustsurv.assessment.observed_curves import GroupCurve, ObservedCurves
from robustsurv.assessment.page import words
from robustsurv.assessment.page.plots import BLUE, ORANGE
from robustsurv.assessment.page.tables import PageTable, cell, count, number
from robustsurv.assessment.report_data import ReportData
from robustsurv.assessment.sample import Score
from robustsurv.pages.palette import INK, MUTED
from robustsurv.pages.sheet import LINE, POINTS, Drawing, Sheet, line, shade, text_width, wrapped
from robustsurv.wording import duration

# The highest risk always takes the last. Dashes keep the groups apart in grey.
_LOOKS = ((BLUE, "-"), ("#009E73", (0, (4, 1, 1, 1))), ("#CC79A7", (0, (1, 1))), (ORANGE, (0, (4, 1.5))))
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
    labels, at = [_label(findings, group) for group in curves.groups], findings.performance.at
    widest = max(text_width(f"{group.at_risk[0]:,}") for group in curves.groups)
    width = max(_WIDTH, (widest + 6) * curves.times[-1] / curves.ticks[1])
    left = _KEY + max(map(text_width, labels)) + widest / 2 + 12
    what = f"Cumulative incidence of {findings.outcome}"
    what = what if findings.competing else f"Survival (event: {findings.outcome})"
    ylabel, xlabel = wrapped(what, _HEIGHT), wrapped(_time(findings), width)
    left = max(left, 40 + LINE * len(ylabel))
    top = 34 + LINE * len(xlabel)  # of the numbers at risk, below the axis
    margins = (left, 18, max(widest / 2 + 6, 22), top + _ROW * len(labels) + 8)
    size = (left + width + margins[2], margins[1] + _HEIGHT + margins[3])
    sheet = Sheet(f"{'Incidence' if findings.competing else 'Survival'} in {findings.cohort}", 1, size=size)
    axes = sheet.panel("", margins, f"{what} over time, with the numbers at risk")

    def below(points: float) -> Any:
        """For a time, so far below the axis."""
        return axes.get_xaxis_transform() + ScaledTranslation(
            0, -points / POINTS, sheet.figure.dpi_scale_trans
        )

    per_point, drawn = curves.times[-1] / width, []
    heading = "Number at risk" + f", by predicted risk at {words.horizon(findings)}" * (len(labels) > 1)
    axes.text((4 - left) * per_point, 0, heading, transform=below(top), va="center", color=MUTED)
    looks = [*_LOOKS[: max(len(labels) - 1, 1)], _LOOKS[-1]]
    for row, (group, label, (colour, dashes)) in enumerate(
        zip(curves.groups, labels, looks, strict=False), 1
    ):
        points = np.array(
            [(each.value, each.low, each.high) for each in _shown(findings, group)], dtype=float
        )
        times = np.repeat(curves.times[: len(points)], 2)[1:]
        value, low, high = np.repeat(points, 2, axis=0)[:-1].T
        shade(axes, times, low, high, colour, alpha=0.16)
        look, place = {"color": colour, "linestyle": dashes, "clip_on": False}, below(top + _ROW * row)
        line(axes, times, value, zorder=3, **look)
        line(axes, np.array([4 - left, _KEY - 4 - left]) * per_point, [0, 0], transform=place, **look)
        axes.text((_KEY - left) * per_point, 0, label, transform=place, va="center")
        for tick, rows in zip(curves.ticks, _at_ticks(curves, group), strict=True):
            axes.text(tick, 0, f"{rows:,}", transform=place, ha="center", va="center")
        drawn.append(points)
    axes.axvline(at, color=INK, linewidth=1, linestyle=":", clip_on=False)
    axes.text(at, 1.02, "Horizon", transform=below(0), ha="center", va="bottom", color=MUTED)
    ticks = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(*_reach(findings, np.concatenate(drawn)))
    ticks = np.unique(np.round(ticks, 9).clip(0, 1))
    axes.set_yticks(ticks, list(map(words.whole_percent, ticks)))
    axes.set_xticks(curves.ticks, [words.amount(tick, 6) for tick in curves.ticks])
    axes.set(
        xlim=(0, curves.times[-1]), ylim=ticks[[0, -1]], xlabel="\n".join(xlabel), ylabel="\n".join(ylabel)
    )
    axes.yaxis.set_label_coords(-36 / width, 0.5)
    axes.grid()
    return sheet.finish(f"{name(findings)}.svg")


def numbers_at_risk(findings: ReportData, curves: ObservedCurves) -> PageTable:
    rows = [[_label(findings, group), *map(count, _at_ticks(curves, group))] for group in curves.groups]
    return PageTable(
        ["Predicted risk", *(f"At {duration(t, findings.time_unit)}" for t in curves.ticks)], rows
    )


def estimates(findings: ReportData, curves: ObservedCurves) -> PageTable:
    """All that the plot draws."""
    rows = [
        [_label(findings, group), number(time, words.amount), count(at_risk), cell(score, words.percent)]
        for group in curves.groups
        for time, at_risk, score in zip(curves.times, group.at_risk, _shown(findings, group), strict=False)
    ]
    what = "Cumulative incidence" if findings.competing else "Survival"
    return PageTable(["Predicted risk", _time(findings), "At risk", what], rows)


def _shown(findings: ReportData, group: GroupCurve) -> list[Score]:
    if findings.competing:
        return list(map(Score, group.risk, group.low, group.high))
    rows = zip(group.risk, group.high, group.low, strict=True)
    return [Score(*(None if risk is None else 1 - risk for risk in row)) for row in rows]


def _at_ticks(curves: ObservedCurves, group: GroupCurve) -> list[int]:
    return [group.at_risk[curves.times.index(tick)] for tick in curves.ticks]


def _reach(findings: ReportData, values: Any) -> tuple[float, float]:
    """Of the vertical axis. Survival has the whole scale, unless the event is too rare to show on it."""
    if findings.competing:
        return 0, max(np.nanmax(values), 0.01)
    return min(lowest, 0.99) if (lowest := np.nanmin(values)) > 0.7 else 0, 1


def _time(findings: ReportData) -> str:
    return (
        "Time" + " from entry" * bool(findings.entry) + f" ({findings.time_unit})" * bool(findings.time_unit)
    )


def _label(findings: ReportData, group: GroupCurve) -> str:
    if group.lowest is None:
        return f"Under {words.whole_percent(group.below)}" if group.below else f"All {words.noun(findings)}"
    lowest = words.whole_percent(group.lowest)
    return f"{lowest} to {words.whole_percent(group.below)}" if group.below else f"{lowest} or more"
