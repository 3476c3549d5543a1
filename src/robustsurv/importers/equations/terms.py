"""One input's part of a score as a formula or a table, with as few digits as an allowed error leaves."""

import keyword
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple, Protocol, Self

import numpy as np

from robustsurv.importers.equations.document import Table
from robustsurv.outcomes import Array
from robustsurv.wording import unused_name

_WIDTH = 92
_POINTS_PER_PIECE = 24
# No term is rounded by more than this share of its size, so every input that has an effect is shown.
LEAST_SHOWN = 0.1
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


def centred_text(factor: str, centre: float) -> str:
    return f"({sum_text([(1, factor), (-centre, '')])})" if centre else factor


@dataclass
class Definitions:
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

    def _free(self, wanted: str) -> str:
        stem = re.sub(r"^(?=\d)", "x", re.sub(r"\W+", "_", wanted, flags=re.ASCII).strip("_"))
        return unused_name(stem, {*self.columns, *self.let, *self.tables})


class Written(NamedTuple):
    """A part of a formula, and the largest `error` of its `text`."""

    text: str
    error: float


class ScoreTerm(Protocol):
    """What some `columns` add to a score."""

    @property
    def columns(self) -> tuple[str, ...]: ...

    def written(self, lines: Definitions, ending: str, allowed: float) -> Written:
        """Each rounding errs by about `allowed` at most. Its name in the `lines` has this `ending`."""


@dataclass(frozen=True)
class Entries:
    """A table of a column's levels, or of bands of its values between the `cuts`."""

    column: str
    values: Mapping[str, float]
    cuts: Sequence[float] = ()

    @classmethod
    def of_steps(cls, column: str, curve: Callable[[Array], Array], cuts: list[float], beyond: float) -> Self:
        """Of a curve that is flat but for its `cuts`. It says on which side of one a value on it lies."""
        edges = np.array([cuts[0] - beyond, *cuts, cuts[-1] + beyond])
        heights, on_cut = curve((edges[:-1] + edges[1:]) / 2), curve(edges[1:-1])
        is_below = np.abs(on_cut - heights[:-1]) <= np.abs(on_cut - heights[1:])
        sides = [
            (np.format_float_positional(cut, trim="-"), own) for cut, own in zip(cuts, is_below, strict=True)
        ]
        starts = [f"{'>' if below else '>='}{cut}" for cut, below in sides]
        first, *ends = [f"{'<=' if below else '<'}{cut}" for cut, below in sides]
        inner = [
            f"{a.removeprefix('>=')} to {b.removeprefix('<=')}" for a, b in zip(starts, ends, strict=False)
        ]
        return cls(column, dict(zip([first, *inner, starts[-1]], heights, strict=True)), cuts)

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)

    def written(self, lines: Definitions, ending: str, allowed: float) -> Written:
        allowed = min(allowed, LEAST_SHOWN * np.ptp(list(self.values.values())))
        table = {key: roundest(value, allowed) for key, value in self.values.items()}
        error = max(abs(table[key] - value) for key, value in self.values.items())
        return Written(lines.look_up(f"{self.column}_{ending}", table, column_text(self.column)), error)


@dataclass(frozen=True, kw_only=True)
class Spline:
    """A curve that is a polynomial of some `degree` between its `knots`, and as smooth as that allows.

    It is written in truncated powers, which are fitted to the curve once the knots are rounded.

    Attributes:
        argument: The text of what it is a curve of. That is a name, or stands in brackets.
        span: The arguments for which it must hold.
        is_clipped: Whether its bends end at the outer knots, where it then need not be smooth.
        first_degree: That of its first piece, before any knot.
    """

    columns: tuple[str, ...]
    argument: str
    curve: Callable[[Array], Array]
    centre: float
    span: tuple[float, float]
    knots: Sequence[float] = ()
    degree: int = 1
    first_degree: int = 1
    is_clipped: bool = False

    def written(self, lines: Definitions, ending: str, allowed: float) -> Written:
        text, error = self.formula(lines, allowed)
        return Written(lines.define("_".join([*self.columns, ending]), text), error)

    def formula(self, lines: Definitions, allowed: float) -> Written:
        allowed = min(allowed, LEAST_SHOWN * np.ptp(self.curve(np.linspace(*self.span, _POINTS_PER_PIECE))))
        knots, beyond = self._rounded_knots(allowed), np.ptp(self.span) / 20
        edges = np.unique([*self.span, *self.knots, *knots])
        pieces = pairwise([edges[0] - beyond, *edges, edges[-1] + beyond])
        x = np.append([np.linspace(*piece, _POINTS_PER_PIECE) for piece in pieces], self.centre)
        basis, wanted = dict(self._basis(lines, knots, x)), self.curve(x)
        design = np.column_stack(list(basis.values()))
        weights = _rounded_fit(design - design[-1], wanted - wanted[-1], allowed)
        constant = roundest(wanted[-1] - design[-1] @ weights, allowed / 2)
        text = sum_text([*zip(weights, basis, strict=True), (constant, "")])
        return Written(text, np.abs(design @ weights + constant - wanted).max())

    def _rounded_knots(self, allowed: float) -> list[float]:
        if len(knots := np.array(self.knots)) < 2:
            return knots.tolist()
        gaps = np.pad(np.diff(knots), 1, mode="edge")
        room = np.minimum(gaps[:-1], gaps[1:]) * min(_FURTHEST_KNOT, _KNOT_PER_ERROR * allowed)
        if not self.first_degree:  # the curve has a corner at each end, which no fit makes up for
            ends, step = knots[[0, -1]], room[[0, -1]]
            rise = np.abs(self.curve(ends + step * [1, -1]) - self.curve(ends))
            room[[0, -1]] *= np.fmin(allowed / rise, 1)
        return list(map(roundest, knots, room))

    def _basis(self, lines: Definitions, knots: list[float], x: Array) -> Iterator[tuple[str, Array]]:
        """Each factor's text, with its values at `x`."""
        name, widest, power = self.argument, 0, f"**{self.degree}" * (self.degree > 1)
        yield from self._powers(name, x, self.first_degree)
        if self.is_clipped:
            # Pointing away from the widest piece, the powers stay small, and so need few digits.
            widest, (low, *knots, high) = int(np.diff(knots).argmax()), knots
            text = f"min(max({name}, {number_text(low)}), {number_text(high)})"
            name, x = lines.define("_".join([*self.columns, "clipped"]), text), x.clip(low, high)
            yield from self._powers(name, x, self.degree)
        for knot in knots[:widest]:
            yield f"max({sum_text([(knot, ''), (-1, name)])}, 0){power}", (knot - x).clip(0) ** self.degree
        for knot in knots[widest:]:
            yield f"max({sum_text([(1, name), (-knot, '')])}, 0){power}", (x - knot).clip(0) ** self.degree

    def _powers(self, name: str, x: Array, highest: int) -> Iterator[tuple[str, Array]]:
        for power in range(1, highest + 1):
            yield centred_text(name, self.centre) + f"**{power}" * (power > 1), (x - self.centre) ** power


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
