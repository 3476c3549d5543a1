"""Figures of survival curves, drawn from the describe stage's averages."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from robustsurv.pages.palette import INK, MUTED, Look
from robustsurv.pages.sheet import Drawing, Sheet, line, printable, shade
from robustsurv.report.run import ReportedRun
from robustsurv.report.wording import curve_name, file_stem, observed_name

Description = Mapping[str, Any]
Legend = list[tuple[Artist, str]]

# The estimate is only known on a grid, so each step goes halfway between two of its points.
_OBSERVED: dict[str, Any] = {"color": INK, "linewidth": 1, "drawstyle": "steps-mid"}
_DASHES = ((5, 1.5), (3, 1.5), (3, 1, 1, 1), (1, 1.2))
_SHADE = 0.17
GRID_ROWS = 10
# As shares of the time axis: half a digit's width, and where the tile ends.
_DIGIT, _EDGE = 0.02, 1.05


def _spread(axes: Axes, description: Description, look: Look) -> None:
    low, high = description["spread"]
    shade(axes, description["times"], low, high, look.colour, 0.3)


def _bands(axes: Axes, description: Description, look: Look) -> None:
    for band in description.get("bands", ()):
        shade(axes, description["times"], band["low"], band["high"], look.colour, _SHADE)


def _max_hazard(axes: Axes, description: Description, look: Look) -> None:
    for band, dashes in zip(description.get("bands", ()), _DASHES, strict=False):
        line(axes, description["times"], band["max_hazard"], color=look.colour, dashes=dashes, lw=1.2)


def _spread_legend(radii: list[float]) -> Legend:
    return [(Patch(color=MUTED, alpha=0.3, lw=0), "5% to 95% of patients")]


def _bands_legend(radii: list[float]) -> Legend:
    # Each band lies on top of the wider ones.
    return [
        (Patch(color=MUTED, alpha=1 - (1 - _SHADE) ** (len(radii) - index), lw=0), f"Band at eps {eps:g}")
        for index, eps in enumerate(radii)
    ]


def _max_hazard_legend(radii: list[float]) -> Legend:
    return [
        (Line2D([], [], color=MUTED, dashes=dashes, lw=1.2), f"max_hazard at eps {eps:g}")
        for eps, dashes in zip(radii, _DASHES, strict=False)
    ]


@dataclass(frozen=True)
class CurveView:
    """Something drawn around a method's mean curve and Kaplan-Meier."""

    name: str
    title: str
    draw: Callable[[Axes, Description, Look], None]
    own_legend: Callable[[list[float]], Legend]
    needs_bounds: bool

    def titled(self, run: ReportedRun, dataset: str | None = None) -> str:
        return self.title.format(curve_name(run, dataset))

    def legend(self, run: ReportedRun, dataset: str) -> Legend:
        return [
            (Line2D([], [], color=INK, lw=1), f"{observed_name(run, dataset)} (observed)"),
            (Line2D([], [], color=MUTED, lw=2), "Mean prediction"),
            *self.own_legend(run.band_radii(dataset)),
        ]


BANDS = CurveView("survival_bands", "Guaranteed {} bands", _bands, _bands_legend, True)
SPREAD = CurveView("survival_spread", "Spread of {} curves", _spread, _spread_legend, False)
MAX_HAZARD = CurveView(
    "max_hazard_curves", "Population curves at maximum hazard", _max_hazard, _max_hazard_legend, True
)
VIEWS = (BANDS, SPREAD, MAX_HAZARD)


def curves(run: ReportedRun, dataset: str, view: CurveView) -> Drawing:
    """One dataset, with a tile per method."""
    sheet = Sheet(f"{view.titled(run, dataset)}: {dataset}", len(run.measured) + 1)
    sheet.legend(view.legend(run, dataset))
    labels = "Time", curve_name(run, dataset).capitalize()
    for method in run.measured:
        _curve_tile(
            sheet, run, dataset, method, view, labels, label=f"{view.titled(run, dataset)} of {method}"
        )
    return sheet.finish(f"{file_stem(dataset)}/{view.name}.svg")


def curve_grid(run: ReportedRun, view: CurveView, first: int) -> Drawing:
    """A row per dataset from the `first` on, and a column per method, as in the SAWAR paper's Figure 1."""
    columns, datasets = len(run.measured) + 1, run.datasets[first : first + GRID_ROWS]
    title = f"{view.titled(run)} ({curve_name(run)} against time)"
    sheet = Sheet(title, columns * len(datasets), columns, (160, 118))
    for dataset in datasets:
        for column, method in enumerate(run.measured):
            labels, left = (("", ""), 24) if column else (("", printable(dataset, 16)), 43)
            _curve_tile(sheet, run, dataset, method, view, labels, margins=(left, 21, 9, 17))
        sheet.legend(view.legend(run, dataset))
    return sheet.finish(f"{view.name}{f'_{first // GRID_ROWS + 1}' if first else ''}.svg")


def calibration(run: ReportedRun, dataset: str) -> Drawing:
    """Observed against predicted survival by risk group, with a tile per method."""
    sheet = Sheet(f"Calibration by risk group: {dataset}", len(run.measured))

    def prepare(axes: Axes) -> None:
        ends = _calibration_ends(run, dataset)
        ticks = np.linspace(*ends, 3)
        axes.set(xlim=ends, ylim=ends, xticks=ticks, yticks=ticks)
        axes.set(xlabel=f"Predicted {curve_name(run, dataset)}", ylabel="Observed")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter("{x:g}")

    for method in run.measured:
        if (description := run.described(dataset).get(method)) is None:
            sheet.blank(method, _why_blank(run, dataset, method))
            continue
        look, groups = run.looks[method], description["calibration"]["groups"]
        predicted, observed, low, high = (
            np.array([group[key] for group in groups], dtype=float)
            for key in ("predicted", "estimate", "low", "high")
        )
        with sheet.repeat(prepare, method, label=f"Calibration of {method}") as axes:
            line(axes, [0, 1], [0, 1], color=MUTED, lw=0.8, dashes=(3, 3))
            axes.vlines(predicted, low, high, color=look.colour, lw=1.2)
            axes.plot(predicted, observed, look.marker, color=look.colour, markersize=6.5, clip_on=False)
    return sheet.finish(f"{file_stem(dataset)}/calibration.svg")


def _calibration_ends(run: ReportedRun, dataset: str) -> tuple[float, float]:
    """With rare events, every survival lies near 1, and every incidence near 0."""
    values = [
        group[key]
        for description in run.described(dataset).values()
        for group in description["calibration"]["groups"]
        for key in ("predicted", "estimate", "low", "high")
        if group[key] is not None
    ]
    if run.competes(dataset):
        return 0, max(np.ceil(max(values) * 5) / 5, 0.2)
    return min(np.floor(min(values) * 5) / 5, 0.8), 1


def _top(run: ReportedRun, dataset: str) -> float:
    """Where the axis of a dataset's curves ends. An incidence may stay far below 1."""
    if not run.competes(dataset):
        return 1
    curves = (
        curve
        for own in run.described(dataset).values()
        for curve in (*own["spread"], *(band["max_hazard"] for band in own.get("bands", ())))
    )
    return max(np.ceil(max(map(max, curves)) * 5) / 5, 0.2)


def _why_blank(run: ReportedRun, dataset: str, method: str) -> str:
    if method in run.without_curves(dataset):
        return "This model has no curves"
    return "This model has no bounds" if method in run.described(dataset) else "The job failed"


@dataclass(frozen=True)
class _CurveFrame:
    """Equal ones share their axes."""

    end: float
    top: float
    labels: tuple[str, str]

    def __call__(self, axes: Axes) -> None:
        axes.set(xlim=(0, self.end), ylim=(0, 1.02 * self.top), yticks=(0, self.top / 2, self.top))
        axes.set(xlabel=self.labels[0], ylabel=self.labels[1])
        ticks = np.asarray(MaxNLocator(4, steps=(1, 2, 5)).tick_values(0, self.end))
        # A long label at the very end would be cut by the tile's edge.
        axes.set_xticks([tick for tick in ticks if tick / self.end + _DIGIT * len(f"{tick:g}") < _EDGE])
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter("{x:g}")


def _curve_tile(
    sheet: Sheet,
    run: ReportedRun,
    dataset: str,
    method: str,
    view: CurveView,
    labels: tuple[str, str],
    **tile: Any,
) -> None:
    description = run.described(dataset).get(method)
    if description is None or (view.needs_bounds and "bands" not in description):
        sheet.blank(method, _why_blank(run, dataset, method), **tile)
        return
    times, look = description["times"], run.looks[method]
    with sheet.repeat(_CurveFrame(times[-1], _top(run, dataset), labels), method, **tile) as axes:
        view.draw(axes, description, look)
        line(axes, times, description["mean"], color=look.colour, lw=2)
        line(axes, times, np.array(description["kaplan_meier"]["estimate"], dtype=float), **_OBSERVED)
