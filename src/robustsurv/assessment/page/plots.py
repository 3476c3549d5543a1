"""The calibration plot and the decision curve, for the cohort and for its subgroups."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from robustsurv.assessment.performance import Measures
from robustsurv.pages.palette import INK, MUTED
from robustsurv.pages.sheet import Drawing, Sheet

BLUE, ORANGE, GREY = "#0072B2", "#D55E00", "#9aa3ad"
# In points. The large one just fits a phone.
_LARGE, _SMALL = (330, 300), (236, 210)
# The share of a calibration plot's range that its histogram gets, below the axis.
_STRIP = 0.16


def calibration_plots(name: str, parts: Mapping[str, Measures], threshold: float | None) -> Drawing:
    """A tile for each of the `parts`, by title, on one scale. A lone one without a title is drawn large."""
    tops = [_highest_risk(part) for part in parts.values()]
    top = min(max([*tops, threshold or 0, 1e-3]), 1)
    ticks = np.array(MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(0, top))
    frame = partial(_calibration_frame, ticks=ticks[ticks >= 0])
    sheet, margins = _sheet(parts)
    for title, part in parts.items():
        label = f"Observed against predicted risk. {title}".strip()
        with sheet.repeat(frame, title, margins, label) as axes:
            _draw_calibration(axes, part, ticks[-1], threshold)
            if not title:
                axes.legend(loc="upper left", borderaxespad=0.2)
    return sheet.finish(name)


def decision_curves(name: str, parts: Mapping[str, Measures], threshold: float | None) -> Drawing:
    """As `calibration_plots`."""
    curves = [part.decision_curve for part in parts.values()]
    top = max(value or 0 for curve in curves for value in (*curve.model, *curve.treat_all))
    end = max(part.histogram.edges[-1] for part in parts.values())
    frame = partial(_decision_frame, end=end, top=max(top, 1e-3))
    sheet, margins = _sheet(parts)
    for title, part in parts.items():
        curve, label = part.decision_curve, f"Net benefit by threshold. {title}".strip()
        with sheet.repeat(frame, title, margins, label) as axes:
            model = np.array(curve.model, dtype=float)
            axes.plot(curve.thresholds, model, color=BLUE, linewidth=2, label="By the model", zorder=3)
            axes.plot(curve.thresholds, curve.treat_all, color=ORANGE, linestyle="--", label="Treat all")
            axes.plot([0, end], [0, 0], color=INK, linewidth=1, label="Treat none")
            _mark(axes, threshold)
            if not title:
                axes.legend(loc="upper right", borderaxespad=0.2)
    return sheet.finish(name)


def _sheet(parts: Mapping[str, Measures]) -> tuple[Sheet, tuple[int, int, int, int]]:
    alone = list(parts) == [""]
    return Sheet("", len(parts), size=_LARGE if alone else _SMALL), (46, 8 if alone else 21, 16, 33)


def _highest_risk(part: Measures) -> float:
    bins = zip(part.histogram.edges[1:], part.histogram.counts, strict=True)
    observed = [group.observed.high or group.observed.value or 0 for group in part.risk_groups]
    return max([0, *(edge for edge, count in bins if count), *observed, *part.calibration.observed])


def _calibration_frame(axes: Axes, ticks: Any) -> None:
    end = ticks[-1]
    axes.set(xticks=ticks, yticks=ticks, xlim=(0, end), ylim=(-_STRIP * end, 1.01 * end))
    axes.set(xlabel="Predicted risk", ylabel="Observed risk")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{100 * value:g}%"))
    axes.yaxis.set_label_coords(-34 / axes.bbox.width, 0.55)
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
    _mark(axes, threshold)


def _decision_frame(axes: Axes, end: float, top: float) -> None:
    axes.set(xlim=(0, end), ylim=(-0.2 * top, 1.05 * top))
    axes.set(xlabel="Treat from this risk", ylabel="Net benefit per 100")
    for axis, unit in ((axes.xaxis, "%"), (axes.yaxis, "")):
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(FuncFormatter(lambda value, _, unit=unit: f"{100 * value:g}{unit}"))
    axes.grid()


def _mark(axes: Axes, threshold: float | None) -> None:
    if threshold is not None:
        axes.axvline(threshold, color=MUTED, linewidth=1, linestyle=":", label="Threshold")
