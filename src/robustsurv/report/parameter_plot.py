"""The plot and the table of score against a parameter's value."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from robustsurv.errors import InputError
from robustsurv.pages.palette import MUTED, Look, looks
from robustsurv.pages.sheet import as_pdf, as_svg, house_style, printable
from robustsurv.pages.tables import Table

DEFAULT = "default"
_FORMS = (".pdf", ".svg", ".png")
_LOG_FROM_RATIO = 20
_MOST_TICKS = 8


class PlottedScore(NamedTuple):
    """One `score` of one `line`, at one `value` of the parameter."""

    score: str
    line: str
    value: Any
    mean: float
    low: float
    high: float


@dataclass(frozen=True)
class Swept:
    """`label` names the metric, and `caption` what the means are over."""

    parameter: str
    points: list[PlottedScore]
    label: str
    caption: str

    def table(self) -> Table:
        """The numbers of the plot."""
        scores, lines = self._each("score"), self._each("line")
        points = sorted(
            self.points, key=lambda p: (scores.index(p.score), lines.index(p.line), _order(p.value))
        )
        frame = pd.DataFrame([point._replace(value=value_text(point.value)) for point in points])
        frame.columns = ["score", "method", self.parameter, "mean", "low", "high"]
        gaps = ["A mean is left out if a dataset lacks the score. --datasets chooses those that have it."]
        notes = gaps * any(math.isnan(point.mean) for point in points)
        return Table(frame, f"{self.label}. {self.caption}.", notes, labels=3)

    def save(self, path: Path) -> None:
        """The plot, in the form that the file's suffix names."""
        suffix = path.suffix.lower()
        if suffix not in _FORMS:
            raise InputError(f"{path}: give a file that ends in {', '.join(_FORMS)}.")
        path.parent.mkdir(parents=True, exist_ok=True)
        with house_style():
            figure = self.figure()
            if suffix == ".png":
                figure.savefig(path, dpi=200)
            else:
                path.write_bytes(as_pdf(figure) if suffix == ".pdf" else as_svg(figure, "plot").encode())

    def figure(self) -> Figure:
        """A panel per score. Among numbers, a value that is none, such as the default, is a dotted level."""
        scores, styles = self._each("score"), looks(self._each("line"))
        values = sorted({value_text(p.value): p.value for p in self.points}.values(), key=_order)
        numbers = [value for value in values if _is_number(value)]
        numeric = len(numbers) > 1
        places = {value_text(v): v if numeric else at for at, v in enumerate(numbers if numeric else values)}
        figure = Figure(layout="constrained")
        columns = 2 if len(scores) == 4 else min(len(scores), 3)
        rows = math.ceil(len(scores) / columns)
        entries: dict[str, Any] = {}
        for index, score in enumerate(scores, start=1):
            axes = figure.add_subplot(rows, columns, index, title=printable(score, 40))
            axes.set(xlabel=printable(self.parameter, 50), ylabel=printable(self.label, 40))
            _lay_out(axes, places, numeric)
            for at, (line, look) in enumerate(styles.items()):
                aside = 0 if numeric else 0.4 * ((at + 0.5) / len(styles) - 0.5)
                shifted = {text: place + aside for text, place in places.items()}
                own = [p for p in self.points if (p.score, p.line) == (score, line) and math.isfinite(p.mean)]
                entries |= _draw(axes, sorted(own, key=lambda p: _order(p.value)), shifted, look, numeric)
        names = [printable(name, 70) for name in entries]
        figure.legend(list(entries.values()), names, loc="outside right upper")
        figure.supxlabel(printable(self.caption), size=9, color=MUTED, x=0.01, ha="left")
        width = 3.2 * columns + 0.6 + 0.07 * max(map(len, names), default=0)
        figure.set_size_inches(width, max(2.7 * rows + 0.3, 0.2 * len(names) + 0.5))
        return figure

    def _each(self, field: str) -> list[str]:
        return list(dict.fromkeys(getattr(point, field) for point in self.points))


def value_text(value: Any) -> str:
    """As a user would write it. 1 and 1.0 are the same."""
    if _is_number(value):
        return f"{value:.12g}"
    return value if isinstance(value, str) else json.dumps(value)


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)


def _order(value: Any) -> float:
    return value if _is_number(value) else -math.inf


def _lay_out(axes: Axes, places: dict[str, float], numeric: bool) -> None:
    positive = [place for place in places.values() if place > 0]
    if numeric and positive and max(positive) >= _LOG_FROM_RATIO * min(positive):
        if len(positive) == len(places):
            axes.set_xscale("log")
        else:
            axes.set_xscale("symlog", linthresh=min(positive), linscale=0.5)
    if not numeric:
        axes.set_xlim(-0.5, len(places) - 0.5)
    if not numeric or len(places) <= _MOST_TICKS:
        crowded = len(places) * max(map(len, places)) > 32
        axes.set_xticks(list(places.values()), [printable(text, 24) for text in places])
        axes.tick_params("x", labelrotation=90 * crowded)
        axes.minorticks_off()
    axes.grid(axis="y")


def _draw(
    axes: Axes, points: list[PlottedScore], places: dict[str, float], look: Look, joined: bool
) -> dict[str, Any]:
    """The legend's entries."""
    entries: dict[str, Any] = {}
    if placed := [point for point in points if value_text(point.value) in places]:
        x = [places[value_text(point.value)] for point in placed]
        mean, low, high = np.array([point[3:] for point in placed], dtype=float).T
        axes.vlines(x, low, high, color=look.colour, alpha=0.45, lw=1)
        style: dict[str, Any] = look.line | {"ms": 5, "linestyle": "-" if joined else ""}
        (entries[placed[0].line],) = axes.plot(x, mean, **style)
    for point in points:
        if point not in placed:
            level = axes.axhline(point.mean, color=look.colour, linestyle=":", lw=1.2)
            entries[f"{point.line} at {value_text(point.value)}"] = level
    return entries
