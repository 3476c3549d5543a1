"""Figures of score against eps."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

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
    """The axis that all tiles of one dataset and metric share. `cut` if scores lie beyond it."""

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


class Sweep:
    """One metric's curves on one dataset, or averaged over all if `dataset` is None."""

    def __init__(self, run: ReportedRun, dataset: str | None, metric: str) -> None:
        self.run, self.metric, self.label = run, metric, run.label(metric)
        self.subject = f"mean of {len(run.datasets)} datasets" if dataset is None else dataset
        self.folder = "" if dataset is None else f"{file_stem(dataset)}/"
        units = {eps_unit(run, name) for name in run.datasets if dataset in (None, name)}
        self.eps_label = f"eps ({units.pop()})" if len(units) == 1 else "eps"
        values = run.curves(dataset, metric)
        self.scale = ScoreAxis.of(values.ravel(), usual=values[:, :, 0].ravel())
        self.values = self.scale.drawable(values)

    def comparison(self) -> Drawing:
        """A tile per attack, with a line per method."""
        run = self.run
        sheet = Sheet(f"{self.label} against eps: {self.subject}", len(run.attacks) + 1, 3, (272, 204))
        sheet.legend([(Line2D([], [], **look.line, ms=5.5), name) for name, look in run.looks.items()])
        for attack, lines in zip(run.attacks, self.values, strict=True):
            if np.isnan(lines).all():
                sheet.blank(attack, "No score")
                continue
            with sheet.repeat(
                self._prepare, attack, label=f"{self.label} of every method under {attack}"
            ) as axes:
                for place, (look, values) in enumerate(zip(run.looks.values(), lines, strict=True)):
                    line(axes, run.eps, values, **look.line, lw=1.2, ms=5, markevery=_marked(values, place))
        alone = dict(enumerate(map(file_stem, run.attacks), start=1))
        return sheet.finish(f"{self.folder}score_{file_stem(self.metric)}.svg", alone)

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
        widest = self.run.eps[-1] or 1
        self.scale.lay_out(axes, "y")
        axes.set(
            xlim=(-0.02 * widest, 1.02 * widest), xlabel=self.eps_label, ylabel=printable(self.label, 36)
        )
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
