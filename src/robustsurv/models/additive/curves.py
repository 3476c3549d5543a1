"""One piecewise cubic curve per encoded column, their sum as a score, and its exact range over a region."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from numpy.polynomial.polynomial import polyval
from torch import Tensor

from robustsurv.blocks import blocks
from robustsurv.bounds.boxes import padded
from robustsurv.bounds.categories import Terms
from robustsurv.bounds.intervals import Interval
from robustsurv.bounds.network import by_rows
from robustsurv.bounds.output import Bounder
from robustsurv.bounds.region import Region
from robustsurv.outcomes import Array
from robustsurv.predictors.base import RiskScore, tensor

# Inputs are cut off here, so that an overflowed one meets no slope of 0.
_FARTHEST = 1e150
# Well above the rounding error of a cubic in float64, and far below anything that matters.
_PADDING = 1e-12
# The temporary arrays that evaluating a curve holds for each cell.
_CELLS_PER_COLUMN = 4


class PiecewiseCubic(NamedTuple):
    """Piece p holds above ``knots[p - 1]``, up to and including ``knots[p]``. Every piece is monotone.

    Attributes:
        knots: Rising, shape (pieces - 1,).
        origins: Shape (pieces,).
        powers: Shape (pieces, 4). The coefficients of ``x - origin`` to the powers 0 to 3.
    """

    knots: Array
    origins: Array
    powers: Array

    @classmethod
    def line(cls, slope: float) -> "PiecewiseCubic":
        return cls(np.zeros(0), np.zeros(1), np.array([[0, slope, 0, 0]], dtype=float))

    @classmethod
    def steps(cls, cuts: Array, values: Array) -> "PiecewiseCubic":
        return cls(cuts, np.zeros(len(values)), np.outer(values, [1.0, 0, 0, 0]))

    def flat_beyond(self, low: float, high: float) -> "PiecewiseCubic":
        """The curve of a value that is clipped to these ends first. Both are finite, or neither."""
        if np.isinf(low):
            return self
        first, last = self.knots.searchsorted(low, "right"), self.knots.searchsorted(high)
        ends, pieces = np.array([low, high]), [first, last]
        flat = self.steps(ends, polyval(ends - self.origins[pieces], self.powers[pieces].T, tensor=False))
        kept = self.knots[first:last], self.origins[first : last + 1], self.powers[first : last + 1]
        return PiecewiseCubic(
            *(np.concatenate([own[:1], part, own[1:]]) for own, part in zip(flat, kept, strict=True))
        )


@dataclass(frozen=True)
class AdditiveCurves:
    """The fields of each column's `PiecewiseCubic` along a leading axis, filled up with knots at infinity."""

    knots: Tensor
    origins: Tensor
    powers: Tensor

    @classmethod
    def of(cls, curves: Sequence[PiecewiseCubic]) -> "AdditiveCurves":
        pieces = max(2, *(len(curve.origins) for curve in curves))
        knots = np.full((len(curves), pieces - 1), np.inf)
        origins, powers = np.zeros((len(curves), pieces)), np.zeros((len(curves), pieces, 4))
        for column, curve in enumerate(curves):
            own = len(curve.origins)
            knots[column, : own - 1], origins[column, :own], powers[column, :own] = curve
        return cls(*map(tensor, (knots, origins, powers)))

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> "AdditiveCurves":
        return cls(*(tensor(arrays[field.name]) for field in fields(cls)))

    def arrays(self) -> dict[str, Array]:
        return {field.name: getattr(self, field.name).numpy() for field in fields(self)}

    @cached_property
    def are_steps(self) -> bool:
        return not self.powers[..., 1:].any()

    def __call__(self, x: Tensor) -> Tensor:
        """Each column's curve at the rows `x`, in their shape (rows, columns)."""
        return self._located(x)[1].T

    def ends(self, box: Interval) -> Interval:
        """Each curve's least and greatest value over each row's interval, shape (rows, columns).

        Pieces are monotone, so those lie at the interval's ends, or on either side of a knot between them.
        """
        (first, start), (last, end) = map(self._located, box)
        between = first * self.origins.shape[1] + last
        least, greatest = (table.flatten(1).gather(1, between) for table in self._between)
        return Interval(start.minimum(end).minimum(least).T, start.maximum(end).maximum(greatest).T)

    def bounds(self, region: Region) -> Interval:
        """The least and the greatest sum of the curves over a stack of one, shape (rows,)."""
        box = Interval(*(end[0] for end in region.box))
        if self.are_steps:
            box = Interval(*map(torch.from_numpy, padded(*(each.numpy() for each in (region.x[0], *box)))))
        lower, upper = (end.sum(1) for end in self.ends(box))
        if region.switches is not None:
            # Columns that a change of category overwrites have no interval, so the two kinds of move add up.
            values = self(region.x[0])[None]
            switches = replace(region.switches, encoding=region.switches.encoding.through(self.terms))
            rising = torch.ones_like(values)[:, :1, None]
            lower = lower - switches.gain(values, -rising)[0, :, 0]
            upper = upper + switches.gain(values, rising)[0, :, 0]
        if self.are_steps:  # their values are multiples of a power of 2, which add up exactly
            return Interval(lower, upper)
        padding = torch.where(upper > lower, _PADDING * (1 + lower.abs() + upper.abs()), 0)
        return Interval(lower - padding, upper + padding)

    def terms(self, columns: Array | slice, values: Tensor) -> Tensor:
        """The curves of some `columns` at their `values`, shape (rows, those columns)."""
        return AdditiveCurves(self.knots[columns], self.origins[columns], self.powers[columns])(values)

    def _located(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Each cell's piece and value, shape (columns, rows)."""
        x = x.T.clamp(-_FARTHEST, _FARTHEST).contiguous()
        piece = torch.searchsorted(self.knots, x.detach())
        return piece, self._value(piece, x)

    def _value(self, piece: Tensor, x: Tensor) -> Tensor:
        if self.are_steps:
            return self.powers[..., 0].gather(1, piece)
        offset, value = x - self.origins.gather(1, piece), self.powers[..., 3].gather(1, piece)
        for power in (2, 1, 0):
            value = self.powers[..., power].gather(1, piece).addcmul(value, offset)
        return value

    @cached_property
    def _between(self) -> tuple[Tensor, Tensor]:
        """The least and greatest value at the knots between two pieces, shape (columns, pieces, pieces)."""
        count = self.knots.shape[1]
        knots, piece = self.knots.clamp(max=_FARTHEST), torch.arange(count).expand(len(self.knots), -1)
        sides = torch.stack([self._value(piece, knots), self._value(piece + 1, knots)])
        behind = torch.arange(count) < torch.arange(count + 1)[:, None]

        def least(values: Tensor) -> Tensor:
            running = values.amin(0)[:, None].masked_fill(behind, torch.inf).cummin(2).values
            return torch.nn.functional.pad(running, (1, 0), value=torch.inf)

        return least(sides), -least(-sides)


@dataclass(frozen=True)
class CurveScore(RiskScore):
    """Its bounds are exact: some input of the region reaches each end, or comes as near as one likes."""

    curves: AdditiveCurves

    @property
    def has_gradients(self) -> bool:  # type: ignore[override]
        return not self.curves.are_steps

    def __call__(self, x: Tensor) -> Tensor:
        return by_rows(lambda rows: self.curves(x[rows]).sum(1), len(x), _CELLS_PER_COLUMN * x.shape[1])

    @property
    def terms(self) -> Terms:
        return self.curves.terms

    def bounds(self, region: Region, bounder: Bounder) -> Interval:
        _, rows, columns = region.x.shape
        parts = [self.curves.bounds(region.rows(part)) for part in blocks(rows, _CELLS_PER_COLUMN * columns)]
        lower, upper = (torch.cat(ends) for ends in zip(*parts, strict=True))
        clean, still = self(region.x[0]), ~region.moves[0]
        return Interval(clean.where(still, lower.minimum(clean)), clean.where(still, upper.maximum(clean)))
