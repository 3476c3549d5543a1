"""One input's part of a score as a formula or a table, with as few digits as an allowed error leaves."""

import keyword
import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from robustsurv.importers.equations.document import Table
from robustsurv.outcomes import Array

_WIDTH = 92
_POINTS_PER_PIECE = 24
# A knot moves by at most this share of the way to the next, and by so many times the allowed error.
_FURTHEST_KNOT, _KNOT_PER_ERROR = 0.25, 300


def roundest(value: float, below: float, above: float | None = None) -> float:
    """The number with the fewest digits that is at most so far `below` and `above` the value."""
    value = float(value)
    low, high = value - below, value + (below if above is None else above)
    if low <= 0 <= high:
        return 0.0
    first = -math.floor(math.log10(max(abs(low), abs(high))))
    for decimals in range(first, first + 17):
        nearest = round(value, decimals)
        for each in (nearest, round(nearest + math.copysign(10.0**-decimals, value - nearest), decimals)):
            if low <= each <= high:
                return each
    return value


def number_text(value: float) -> str:
    return repr(float(value) + 0).removesuffix(".0")


def column_text(name: str) -> str:
    """As a formula names it."""
    is_plain = name.isascii() and all(p.isidentifier() and not keyword.iskeyword(p) for p in name.split("."))
    return name if is_plain else f"`{name}`"


def sum_text(terms: Iterable[tuple[float, str]]) -> str:
    """Of weights times factors, broken into lines between its terms. An empty factor is 1."""
    lines = [""]
    for weight, factor in (term for term in terms if term[0]):
        size = number_text(abs(weight))
        text = factor if factor and size == "1" else " * ".join(filter(None, (size, factor)))
        if not lines[0]:
            lines[0] = "-" * bool(weight < 0) + text
        elif len(lines[-1]) + len(text) > _WIDTH:
            lines.append(f"{'-' if weight < 0 else '+'} {text}")
        else:
            lines[-1] += f" {'-' if weight < 0 else '+'} {text}"
    return "\n".join(lines) or "0"


@dataclass
class Lines:
    """The `let` and the `tables` of an equation that is being written. No name is one of the `columns`."""

    columns: frozenset[str]
    let: dict[str, str] = field(default_factory=dict)
    tables: dict[str, Table] = field(default_factory=dict)

    def define(self, name: str, text: str) -> str:
        """The name of the line that has this text."""
        name = next((known for known, own in self.let.items() if own == text), None) or self._free(name)
        self.let[name] = text
        return name

    def look_up(self, name: str, table: Table, argument: str) -> str:
        self.tables[name := self._free(name)] = table
        return f"{name}({argument})"

    def _free(self, name: str) -> str:
        name = re.sub(r"^(?=\d)", "x", re.sub(r"\W+", "_", name, flags=re.ASCII).strip("_"))
        while name in self.columns or name in self.let or name in self.tables:
            name += "_"
        return name


class Term(NamedTuple):
    """Its `text` in the score, and the largest `error` of that."""

    text: str
    error: float


@dataclass(frozen=True)
class Levels:
    """A category, with what each level adds to the score."""

    column: str
    values: Mapping[str, float]

    def written(self, lines: Lines, ending: str, allowed: float) -> Term:
        return _looked_up(lines, self.column, ending, self.values, allowed)

    def reached(self) -> Array:
        return np.array(list(self.values.values()))


@dataclass(frozen=True)
class Number:
    """A number, in its own units.

    Attributes:
        curve: What values add to the score. It is 0 at the `centre`.
        span: The values for which the term must hold.
        fill: What a gap takes: in the model, and in the equation.
    """

    column: str
    curve: Callable[[Array], Array]
    centre: float
    span: tuple[float, float]
    fill: tuple[float, float]

    def reached(self) -> Array:
        return self.curve(np.linspace(*self.span, 8 * _POINTS_PER_PIECE))


@dataclass(frozen=True)
class Steps(Number):
    """Its curve is flat but for the `cuts`, which are as they are to be written."""

    cuts: Array

    def written(self, lines: Lines, ending: str, allowed: float) -> Term:
        beyond = np.ptp(self.span)
        edges = np.array([self.cuts[0] - beyond, *self.cuts, self.cuts[-1] + beyond])
        heights = self.curve((edges[:-1] + edges[1:]) / 2)
        # The model says on which side a value lies that is on a cut.
        on_cut = self.curve(self.cuts)
        is_below = np.abs(on_cut - heights[:-1]) <= np.abs(on_cut - heights[1:])
        cuts = [np.format_float_positional(cut, trim="-") for cut in self.cuts]
        starts = [f"{'>' if below else '>='}{cut}" for cut, below in zip(cuts, is_below, strict=True)]
        ends = [f"{'<=' if below else '<'}{cut}" for cut, below in zip(cuts, is_below, strict=True)]
        inner = (
            f"{a.removeprefix('>=')} to {b.removeprefix('<=')}"
            for a, b in zip(starts, ends[1:], strict=False)
        )
        bands = dict(zip([ends[0], *inner, starts[-1]], heights, strict=True))
        text, error = _looked_up(lines, self.column, ending, bands, allowed)
        return Term(text, error + np.ptp(self.curve(np.array(self.fill))))


@dataclass(frozen=True)
class Spline(Number):
    """Its curve is a polynomial of this `degree` between the `knots`, and a line beyond the outer two.

    It is written in truncated powers, which are fitted to the curve once the knots are rounded.

    Attributes:
        is_flat_beyond: Whether that line is flat. Without knots, the curve is the line.
    """

    knots: Array
    degree: int
    is_flat_beyond: bool

    def written(self, lines: Lines, ending: str, allowed: float) -> Term:
        allowed = min(allowed, np.ptp(self.reached()) / 10)
        knots, beyond = self._rounded_knots(allowed), np.ptp(self.span) / 20
        edges = np.unique([*self.span, *self.knots, *knots])
        edges = np.array([edges[0] - beyond, *edges, edges[-1] + beyond])
        x = np.concatenate([np.linspace(*piece, _POINTS_PER_PIECE) for piece in pairwise(edges)])
        basis = dict(self._basis(lines, knots, np.append(x, [self.fill[1], self.centre])))
        design = np.column_stack(list(basis.values()))
        wanted = self.curve(np.append(x, [self.fill[0], self.centre]))
        weights = _rounded_fit(design - design[-1], wanted, allowed)
        constant = roundest(-design[-1] @ weights, allowed / 2)
        text = sum_text([*zip(weights, basis, strict=True), (constant, "")])
        error = np.abs(design @ weights + constant - wanted).max()
        return Term(lines.define(f"{self.column}_{ending}", text), error)

    def _rounded_knots(self, allowed: float) -> list[float]:
        if not len(self.knots):
            return []
        gaps = np.pad(np.diff(self.knots), 1, mode="edge")
        room = np.minimum(gaps[:-1], gaps[1:]) * min(_FURTHEST_KNOT, _KNOT_PER_ERROR * allowed)
        if self.is_flat_beyond:  # the curve has a corner at each end, which no fit makes up for
            ends, step = self.knots[[0, -1]], room[[0, -1]]
            rise = np.abs(self.curve(ends + step * [1, -1]) - self.curve(ends))
            room[[0, -1]] *= allowed / np.maximum(rise, allowed)
        return list(map(roundest, self.knots, room))

    def _basis(self, lines: Lines, knots: list[float], x: Array) -> Iterable[tuple[str, Array]]:
        """Each factor's text, with its values at `x`."""
        name = column_text(self.column)
        if not self.is_flat_beyond:
            yield _less(name, self.centre), x - self.centre
        if not knots:
            return
        low, *inner, high = knots
        text = f"min(max({name}, {number_text(low)}), {number_text(high)})"
        name, x = lines.define(f"{self.column}_clipped", text), x.clip(low, high)
        for power in range(1, self.degree + 1):
            yield _less(name, self.centre) + f"**{power}" * (power > 1), (x - self.centre) ** power
        # Pointing away from the widest piece, the powers stay small, and so need few digits.
        widest, power = np.diff(knots).argmax(), f"**{self.degree}" * (self.degree > 1)
        for knot in inner[:widest]:
            yield f"max({number_text(knot)} - {name}, 0){power}", (knot - x).clip(0) ** self.degree
        for knot in inner[widest:]:
            yield f"max({sum_text([(1, name), (-knot, '')])}, 0){power}", (x - knot).clip(0) ** self.degree


def _less(name: str, centre: float) -> str:
    return f"({sum_text([(1, name), (-centre, '')])})" if centre else name


def _looked_up(lines: Lines, column: str, ending: str, values: Mapping[str, float], allowed: float) -> Term:
    allowed = min(allowed, np.ptp(list(values.values())) / 10)
    table = {key: roundest(value, allowed) for key, value in values.items()}
    error = max(abs(table[key] - value) for key, value in values.items())
    return Term(lines.look_up(f"{column}_{ending}", table, column_text(column)), error)


def _rounded_fit(design: Array, wanted: Array, allowed: float) -> Array:
    """Least squares, rounded from the last weight to the first. The earlier ones make up for each rounding.

    So a knot that is not needed gets the weight 0.
    """
    orthogonal, triangle = np.linalg.qr(design)
    rest, weights = orthogonal.T @ wanted, np.zeros(design.shape[1])
    for j in reversed(range(len(weights))):
        own = np.abs(orthogonal[:, j] * triangle[j, j]).max()
        weights[j] = roundest(rest[j] / triangle[j, j], allowed / own)
        rest -= weights[j] * triangle[:, j]
    return weights
