"""Figures of score against eps, and against the size of a fault."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from robustsurv.benchmark.summary.headline import headline_metrics
from robustsurv.benchmark.summary.results import CLEAN, Setting
from robustsurv.benchmark.summary.standings import both_boards
from robustsurv.benchmark.summary.threats import eps_unit
from robustsurv.outcomes import Array
from robustsurv.pages.palette import MUTED, Look
from robustsurv.pages.sheet import Drawing, Sheet, line, printable, shade
from robustsurv.report.run import ReportedRun
from robustsurv.report.wording import file_stem

# An attacked likelihood can reach 1e30 or infinity, which would flatten every other line.
_LARGEST_MULTIPLE = 20
_LOG_FROM_RATIO = 6
_SHADE = 0.25
_MARKS = 3
# More lines than this cannot be told apart.
_COLOURED = 7
_GREY: dict[str, Any] = {"color": "#c3c9d1", "lw": 0.7, "zorder": 1.5}
_STROKES: dict[str, dict[str, Any]] = {
    "strongest": {"lw": 2},
    "certified": {"lw": 0.8},
    "random": {"lw": 1.2, "dashes": (6, 1.5, 1, 1.5, 1, 1.5, 1, 1.5)},
    "fgsm": {"lw": 1.2, "dashes": (4, 2)},
    "max_hazard": {"lw": 1.2, "dashes": (1, 1.6)},
}
_SPARE_DASHES = ((4, 1.5, 1, 1.5), (8, 2), (4, 1.5, 1, 1.5, 1, 1.5), (2, 3.5))


@dataclass(frozen=True)
class ScoreAxis:
    """An axis of scores. `cut` if scores lie beyond it."""

    low: float
    high: float
    log: bool
    cut: bool

    @classmethod
    def of(cls, values: Array, usual: Array) -> "ScoreAxis":
        """To show `values`, but not far beyond the `usual` ones."""
        finite, usual = values[np.isfinite(values)], np.abs(usual[np.isfinite(usual)])
        if len(finite) == 0:
            return cls(0, 1, log=False, cut=bool(np.isinf(values).any()))
        ceiling = _LARGEST_MULTIPLE * max(np.median(usual) if len(usual) else abs(finite.min()), 1)
        low, high = np.clip([finite.min(), finite.max()], -ceiling, ceiling).tolist()
        cut = bool(((values < low) | (values > high)).any())
        if low > 0 and high > max(_LOG_FROM_RATIO * low, 1):
            return cls(low / 1.15, high * 1.15, log=True, cut=cut)
        margin = 0.05 * (high - low) or 0.05 * abs(high) or 0.05
        return cls(low - margin, high + margin, log=False, cut=cut)

    def lay_out(self, axes: Axes, side: str) -> None:
        """Make it the ``x`` or the ``y`` axis."""
        axis = getattr(axes, f"{side}axis")
        if self.log:
            axes.set(**{f"{side}scale": "log"})
            axis.set_major_locator(LogLocator(subs=(1, 2, 5) if self.high < 30 * self.low else (1,)))
            axis.set_minor_locator(NullLocator())
        else:
            axis.set_major_locator(MaxNLocator(5, steps=(1, 2, 2.5, 5)))
        axes.set(**{f"{side}lim": (self.low, self.high)})
        axis.set_major_formatter(lambda y, _: f"{y / 1000:g}k" if 1e3 <= abs(y) < 1e6 else f"{y:g}")

    def drawable(self, values: Array) -> Array:
        """Far-off and infinite scores are brought close enough for a line to leave the chart towards them."""
        if self.log:
            return np.clip(values, self.low / 1e3, self.high * 1e3)
        reach = 3 * (self.high - self.low)
        return np.clip(values, self.low - reach, self.high + reach)


def coloured_methods(run: ReportedRun) -> list[str]:
    """Those that a figure of all methods names: the user's own, the leaders and the `references`."""
    if len(run.methods) <= _COLOURED + 1:
        return run.methods
    boards = both_boards(run, headline_metrics(run)[0])
    own = run.measured if run.borrowed_methods else [m for m in run.methods if not run.as_built_in(m)]
    first = [*own[: _COLOURED - 1], *(board.methods[0] for board in boards), *run.references]
    spare = ["baseline", *boards[0].methods]
    chosen = list(dict.fromkeys(name for name in [*first, *spare] if name in run.methods))
    return [name for name in run.methods if name in chosen[: max(_COLOURED, len(set(first)))]]


class Sweep:
    """One metric's curves on one dataset, or averaged over all if `dataset` is None."""

    def __init__(self, run: ReportedRun, dataset: str | None, metric: str, coloured: Sequence[str]) -> None:
        self.run, self.dataset, self.metric, self.label = run, dataset, metric, run.label(metric)
        self.coloured = coloured
        self.subject = f"mean of {len(run.datasets)} datasets" if dataset is None else dataset
        self.folder = "" if dataset is None else f"{file_stem(dataset)}/"
        units = {eps_unit(run, name) for name in run.datasets if dataset in (None, name)}
        self.eps_label = f"eps ({units.pop()})" if len(units) == 1 else "eps"
        settings = [[Setting(attack, eps) for eps in run.eps] for attack in run.attacks]
        self.means = np.array([run.means(dataset, metric, own) for own in settings])
        self.scale = ScoreAxis.of(self.means.ravel(), usual=self.means[:, :, 0].ravel())
        self.values = self.scale.drawable(self.means)

    def comparison(self) -> Drawing:
        """A tile per attack, with a line per method."""
        sheet = self._with_legend("eps", len(self.run.attacks))
        for attack, means in zip(self.run.attacks, self.means, strict=True):
            self._all_methods(sheet, attack, self.run.eps, self.eps_label, means)
        alone = dict(enumerate(map(file_stem, self.run.attacks), start=1))
        return sheet.finish(f"{self.folder}score_{file_stem(self.metric)}.svg", alone)

    def fault_sizes(self) -> Drawing:
        """A tile per fault, with a line per method. Each starts at the clean score, if the run has one."""
        run = self.run
        sheet = self._with_legend("the size of each fault", len(run.faults))
        for fault in run.faults:
            settings = [Setting(CLEAN, 0.0)] * (0 in run.eps)
            settings += [run.fault_setting(fault, multiple) for multiple in run.fault_multiples]
            means = run.means(self.dataset, self.metric, settings)
            self._all_methods(sheet, run.fault_label(fault), [each.eps for each in settings], "size", means)
        alone = dict(enumerate(map(file_stem, run.faults), start=1))
        return sheet.finish(f"{self.folder}fault_sizes_{file_stem(self.metric)}.svg", alone)

    def _with_legend(self, against: str, tiles: int) -> Sheet:
        sheet = Sheet(f"{self.label} against {against}: {self.subject}", tiles + 1, 3, (272, 204))
        entries = [(Line2D([], [], **self.run.looks[name].line, ms=5.5), name) for name in self.coloured]
        if others := len(self.run.methods) - len(self.coloured):
            entries.append((Line2D([], [], **_GREY), f"The {others} others"))
        sheet.legend(entries)
        return sheet

    def _all_methods(self, sheet: Sheet, title: str, sizes: list[float], unit: str, means: Array) -> None:
        """The axis is the tile's own, and fits the coloured lines."""
        run = self.run
        if np.isnan(means).all():
            sheet.blank(title, "No score")
            return
        named = means[[run.methods.index(name) for name in self.coloured]]
        named = means if np.isnan(named).all() else named
        scale = ScoreAxis.of(named.ravel(), usual=named[:, 0])
        axes = sheet.panel(title, (50, 21, 9, 31), f"{self.label} of every method under {title}")
        self._lay_out(axes, scale, sizes[-1], unit)
        axes.yaxis.set_label_coords(-0.175, 0.5)
        for name, values in zip(run.methods, scale.drawable(means), strict=True):
            if name in self.coloured:
                marks = _marked(values, self.coloured.index(name))
                line(axes, sizes, values, **run.looks[name].line, lw=1.3, ms=5, markevery=marks)
            else:
                line(axes, sizes, values, **_GREY)

    def brackets(self) -> Drawing:
        """A tile per method, shaded where its true worst case lies."""
        run = self.run
        sheet = Sheet(f"{self.label} in the worst case: {self.subject}", len(run.methods) + 1)
        strokes = [(Line2D([], [], color=MUTED, **own), name) for name, own in _strokes(run.attacks).items()]
        sheet.legend([(Patch(color=MUTED, alpha=_SHADE, lw=0), "The true worst case is in here"), *strokes])
        for method, lines in zip(run.methods, self.values.swapaxes(0, 1), strict=True):
            if np.isnan(lines).all():
                sheet.blank(method, "No score")
                continue
            with sheet.repeat(self._prepare, method, label=f"{self.label} of {method} against eps") as axes:
                _bracket(axes, run.eps, dict(zip(run.attacks, lines, strict=True)), run.looks[method])
        return sheet.finish(f"{self.folder}bracket_{file_stem(self.metric)}.svg")

    def _prepare(self, axes: Axes) -> None:
        self._lay_out(axes, self.scale, self.run.eps[-1], self.eps_label)

    def _lay_out(self, axes: Axes, scale: ScoreAxis, widest: float, unit: str) -> None:
        widest = widest or 1
        scale.lay_out(axes, "y")
        axes.set(xlim=(-0.02 * widest, 1.02 * widest), xlabel=unit, ylabel=printable(self.label, 36))
        axes.xaxis.set_major_locator(MaxNLocator(3, steps=(1, 2, 5)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.grid(axis="y")


def _marked(values: Array, place: int) -> list[int]:
    """A few of a line's points. Neighbours mark different ones, so that lines which coincide all show."""
    known = np.flatnonzero(np.isfinite(values))
    step = max(len(known) // _MARKS, 1)
    return known[place % step :: step].tolist()


def _bracket(axes: Axes, eps: list[float], lines: dict[str, Array], look: Look) -> None:
    shade(axes, eps, lines["strongest"], lines["certified"], look.colour, _SHADE)
    for values, stroke in zip(lines.values(), _strokes(lines).values(), strict=True):
        # A lone score has no line to show it.
        marker = look.marker if np.isfinite(values).sum() == 1 else ""
        line(axes, eps, values, color=look.colour, marker=marker, **stroke)


def _strokes(attacks: Iterable[str]) -> dict[str, dict[str, Any]]:
    spare = cycle(_SPARE_DASHES)
    return {attack: _STROKES.get(attack) or {"lw": 1.2, "dashes": next(spare)} for attack in attacks}
