"""The calibration plot and the decision curve, for the cohort, for its subgroups, and for two models."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from robustsurv.assessment.comparison_data import Comparison
from robustsurv.assessment.page import words
from robustsurv.assessment.performance import Measures
from robustsurv.assessment.report_data import ReportData
from robustsurv.pages.palette import INK, MUTED
from robustsurv.pages.sheet import LINE, Drawing, Margins, Sheet, wrapped

BLUE, ORANGE, GREEN, GREY = "#0072B2", "#D55E00", "#009E73", "#9aa3ad"
_LEGEND_LETTERS = 30
# In points. The large one just fits a phone.
_LARGE, _SMALL = (330, 300), (236, 210)
# The share of a calibration plot's range that its histogram gets, below the axis.
_STRIP = 0.16


class Tiling:
    """Tiles that have grown by the lines which their titles and the labels of their axes need."""

    def __init__(
        self, titles: Collection[str], labels: tuple[str, str], size: tuple[int, int], margins: Margins
    ) -> None:
        """`size` and `margins` suit one line of each. `labels` are those of the x and the y axis."""
        left, top, right, bottom = margins
        y = wrapped(labels[1], size[1] - top - bottom + LINE)
        left += LINE * (len(y) - 1)
        x = wrapped(labels[0], size[0] - left)
        above = LINE * (max(len(wrapped(title, size[0] - left, title=True)) for title in titles) - 1)
        below = LINE * (len(x) - 1)
        self.count, self.labels = len(titles), {"xlabel": "\n".join(x), "ylabel": "\n".join(y)}
        self.size, self.margins = (
            (size[0], size[1] + above + below),
            (left, top + above, right, bottom + below),
        )

    def sheet(self, heading: str) -> Sheet:
        """The `heading` shows only in the saved file."""
        return Sheet(heading, self.count, size=self.size)


def calibration_plots(findings: ReportData, name: str, parts: Mapping[str, Measures]) -> Drawing:
    """A tile for each of the `parts`, by title, on one scale. A lone one without a title is drawn large."""
    threshold, risk = _threshold(findings), words.risk(findings)
    tiling = _tiling(parts, f"Predicted {risk}", f"Observed {risk}")
    ticks = _risk_ticks(parts.values(), threshold)
    frame = partial(_calibration_frame, ticks=ticks, labels=tiling.labels)
    sheet, margins = tiling.sheet(f"Calibration in {findings.cohort}"), tiling.margins
    for title, part in parts.items():
        label = f"Observed against predicted risk. {title}".strip()
        with sheet.repeat(frame, title, margins, label) as axes:
            _draw_calibration(axes, part, ticks[-1], threshold)
            if not title:
                axes.legend(loc="upper left", borderaxespad=0.2)
    return sheet.finish(name)


def decision_curves(findings: ReportData, name: str, parts: Mapping[str, Measures]) -> Drawing:
    """As `calibration_plots`."""
    tiling, end = _decision_tiling(findings, parts), max(part.histogram.edges[-1] for part in parts.values())
    frame = _decision_frame_for(parts.values(), tiling)
    sheet, margins = tiling.sheet(f"Net benefit in {findings.cohort}"), tiling.margins
    for title, part in parts.items():
        curve, label = part.decision_curve, f"Net benefit by threshold. {title}".strip()
        with sheet.repeat(frame, title, margins, label) as axes:
            model = np.array(curve.model, dtype=float)
            axes.plot(curve.thresholds, model, color=BLUE, linewidth=2, label="By the model", zorder=3)
            _draw_policies(axes, part, end, _threshold(findings))
            if len(sheet.tiles) == 1:
                axes.legend(loc="upper right", borderaxespad=0.2)
    return sheet.finish(name)


def _threshold(findings: ReportData) -> float | None:
    return findings.performance.threshold if findings.performance.threshold_given else None


def _tiling(titles: Collection[str], x: str, y: str) -> Tiling:
    alone = list(titles) == [""]
    return Tiling(titles, (x, y), _LARGE if alone else _SMALL, (48, 8 if alone else 21, 16, 33))


def _decision_tiling(findings: ReportData, titles: Collection[str]) -> Tiling:
    return _tiling(
        titles, f"Treat from this {words.risk(findings)}", f"Net benefit per 100 {words.noun(findings)}"
    )


def _decision_frame_for(parts: Collection[Measures], tiling: Tiling) -> Callable[[Axes], None]:
    curves = [part.decision_curve for part in parts]
    top = max(value or 0 for curve in curves for value in (*curve.model, *curve.treat_all))
    end = max(part.histogram.edges[-1] for part in parts)
    return partial(_decision_frame, end=end, top=max(top, 1e-3), labels=tiling.labels)


def _draw_policies(axes: Axes, part: Measures, end: float, threshold: float | None) -> None:
    curve = part.decision_curve
    axes.plot(curve.thresholds, curve.treat_all, color=ORANGE, linestyle="--", label="Treat all")
    axes.plot([0, end], [0, 0], color=INK, linewidth=1, label="Treat none")
    mark_threshold(axes, threshold)


def _risk_ticks(parts: Collection[Measures], threshold: float | None) -> Any:
    top = min(max([*map(_highest_risk, parts), threshold or 0, 1e-3]), 1)
    ticks = np.array(round_ticks(5).tick_values(0, top))
    return ticks[ticks >= 0]


def _highest_risk(part: Measures) -> float:
    bins = zip(part.histogram.edges[1:], part.histogram.counts, strict=True)
    observed = [group.observed.high or group.observed.value or 0 for group in part.risk_groups]
    return max([0, *(edge for edge, count in bins if count), *observed, *part.calibration.observed])


def _calibration_frame(axes: Axes, ticks: Any, labels: dict[str, str]) -> None:
    end = ticks[-1]
    axes.set(xticks=ticks, yticks=ticks, xlim=(0, end), ylim=(-_STRIP * end, 1.01 * end))
    axes.set(**labels)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:g}%"))
    axes.yaxis.set_label_coords(-34 / axes.bbox.width, 0.5)
    axes.grid()


def _draw_calibration(axes: Axes, part: Measures, end: float, threshold: float | None) -> None:
    axes.plot([0, end], [0, end], color=MUTED, linewidth=1, linestyle="--", label="Ideal")
    curve = part.calibration
    if curve.predicted:
        axes.fill_between(curve.predicted, curve.low, curve.high, color=BLUE, alpha=0.16, linewidth=0)
        axes.plot(curve.predicted, curve.observed, color=BLUE, linewidth=2, label="Smooth curve")
    points = [(g.predicted, g.observed.value, g.observed.low, g.observed.high) for g in part.risk_groups]
    predicted, observed, low, high = np.array(points, dtype=float).T
    axes.vlines(predicted, low, high, color=INK, linewidth=0.7, alpha=0.55)
    axes.plot(predicted, observed, "o", color=INK, markersize=4.5, label="Groups by risk", zorder=3)
    counts, floor = np.array(part.histogram.counts), -_STRIP * end
    heights = floor * (1 - 0.85 * counts / counts.max())
    axes.stairs(heights, part.histogram.edges, baseline=floor, fill=True, color=GREY, linewidth=0)
    mark_threshold(axes, threshold)


def _decision_frame(axes: Axes, end: float, top: float, labels: dict[str, str]) -> None:
    axes.set(xlim=(0, end), ylim=(-0.2 * top, 1.05 * top))
    axes.set(**labels)
    for axis, unit in ((axes.xaxis, "%"), (axes.yaxis, "")):
        axis.set_major_locator(round_ticks(6))
        axis.set_major_formatter(FuncFormatter(lambda value, _, unit=unit: f"{100 * value:g}{unit}"))
    axes.grid()


def round_ticks(most: int) -> MaxNLocator:
    """With so many steps at `most`, of 1, 2 or 5 times a power of ten."""
    return MaxNLocator(most, steps=[1, 2, 5, 10])


def mark_threshold(axes: Axes, threshold: float | None) -> None:
    if threshold is not None:
        axes.axvline(threshold, color=MUTED, linewidth=1, linestyle=":", label="Threshold")


def two_calibrations(findings: ReportData, found: Comparison) -> Drawing:
    """Both models' curves in one plot."""
    threshold, risk, parts = _threshold(findings), words.risk(findings), _two(findings, found)
    tiling = _tiling([""], f"Predicted {risk}", f"Observed {risk}")
    ticks = _risk_ticks([part for part, _ in parts], threshold)
    frame = partial(_calibration_frame, ticks=ticks, labels=tiling.labels)
    sheet = tiling.sheet(f"Calibration in {findings.cohort}")
    with sheet.repeat(frame, "", tiling.margins, "Observed against predicted risk, for both models.") as axes:
        axes.plot([0, ticks[-1]], [0, ticks[-1]], color=MUTED, linewidth=1, linestyle="--")
        for (part, look), marker in zip(parts, "os", strict=True):
            curve, colour = part.calibration, look["color"]
            axes.fill_between(curve.predicted, curve.low, curve.high, color=colour, alpha=0.14, linewidth=0)
            axes.plot(curve.predicted, curve.observed, **look)
            groups = np.array([(g.predicted, g.observed.value) for g in part.risk_groups], dtype=float)
            axes.plot(*groups.T, marker, color=colour, markersize=4)
            counts, floor = np.array(part.histogram.counts), -_STRIP * ticks[-1]
            heights = floor * (1 - 0.85 * counts / max(max(each.histogram.counts) for each, _ in parts))
            axes.stairs(heights, part.histogram.edges, baseline=floor, color=colour, linewidth=0.8)
        mark_threshold(axes, threshold)
        axes.legend(loc="upper left", borderaxespad=0.2)
    return sheet.finish("calibration-of-both.svg")


def two_decision_curves(findings: ReportData, found: Comparison) -> Drawing:
    """Beyond the end of its curve, a model treats nobody."""
    parts = _two(findings, found)
    tiling = _decision_tiling(findings, [""])
    longest = max((part for part, _ in parts), key=lambda part: part.histogram.edges[-1])
    frame, end = _decision_frame_for([part for part, _ in parts], tiling), longest.histogram.edges[-1]
    sheet = tiling.sheet(f"Net benefit in {findings.cohort}")
    with sheet.repeat(frame, "", tiling.margins, "Net benefit by threshold, for both models.") as axes:
        for part, look in parts:
            curve, rest = (
                part.decision_curve,
                [part.histogram.edges[-1], end] * (part.histogram.edges[-1] < end),
            )
            axes.plot(
                [*curve.thresholds, *rest], np.array([*curve.model, *[0] * len(rest)], dtype=float), **look
            )
        _draw_policies(axes, longest, end, _threshold(findings))
        axes.legend(loc="upper right", borderaxespad=0.2)
    return sheet.finish("decision-curve-of-both.svg")


def _two(findings: ReportData, found: Comparison) -> list[tuple[Measures, dict[str, Any]]]:
    """Each model's measures, and the look of its line. A legend passes over a label that starts with "_"."""
    names = (
        fill(name, _LEGEND_LETTERS, max_lines=3).replace("_", " _", name.startswith("_"))
        for name in (findings.model, found.other)
    )
    looks: Any = {"color": BLUE, "zorder": 3}, {"color": GREEN, "linestyle": (0, (4, 1.2))}
    parts = findings.performance, found.other_performance
    return [
        (part, {"label": name, "linewidth": 2, **look})
        for part, name, look in zip(parts, names, looks, strict=True)
    ]
