"""The set of inputs that each row might have had: a box, plus changes of category."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from robustsurv.bounds.categories import Switches
from robustsurv.bounds.intervals import Interval
from robustsurv.bounds.network import Layer
from robustsurv.data.imputed_values import ImputedValues
from robustsurv.data.moves import Moves
from robustsurv.errors import InputError
from robustsurv.outcomes import Array


@dataclass(frozen=True)
class Region:
    """The clean rows `x`, and how far each value may fall and rise. All are (stack, rows, columns).

    The range of a linear function over a region is exact, and every bound is built on that. Where
    `imputed` values follow the other columns, each moves on its own here, so not every point is a `real` one.
    """

    x: Tensor
    below: Tensor
    above: Tensor
    switches: Switches | None = None
    imputed: ImputedValues | None = None

    @classmethod
    def of(cls, x: Array, moves: Moves) -> "Region":
        """A stack of one, in float64."""

        def stacked(array: Array) -> Tensor:
            rows = array if array.strides[0] else array[:1]  # one row may stand for all
            return torch.from_numpy(np.require(rows, requirements="W")).expand(1, *array.shape)

        clean, below, above = map(stacked, (x, moves.below, moves.above))
        return cls(clean, below, above, Switches.of(moves.levels) if moves.levels else None, moves.imputed)

    def real(self, rows: Tensor) -> Tensor:
        """A point for each row, with its imputed values as the model would impute them there."""
        if self.imputed is None:
            return rows
        if rows.shape != self.x.shape[1:]:
            raise InputError(
                "This model imputes from a row's other columns, so a forecast takes all rows in their order: "
                f"the shape {tuple(self.x.shape[1:])}, not {tuple(rows.shape)}. To steer a search on some of "
                "them, use predictor.risk or predictor.cumulative_hazard."
            )
        return torch.from_numpy(self.imputed.refilled(rows.detach().numpy()))

    @cached_property
    def radius(self) -> Tensor:
        return self.below.lerp(self.above, 0.5)

    @cached_property
    def centre(self) -> Tensor:
        return self.x.add(self.above - self.below, alpha=0.5)

    @cached_property
    def box(self) -> Interval:
        """The continuous moves alone."""
        return Interval(self.x - self.below, self.x + self.above)

    @cached_property
    def hull(self) -> Interval:
        """Each column's own range, with the changes of category."""
        if self.switches is None:
            return self.box
        fall, rise = self.switches.extremes(self.x)
        return Interval(self.box.lower + fall, self.box.upper + rise)

    @property
    def moves(self) -> Tensor:
        """Whether a row can move at all, shape (stack, rows)."""
        moves = (self.radius > 0).any(-1)
        return moves if self.switches is None else moves | self.switches.possible

    @property
    def moving_part(self) -> tuple[Tensor | slice, "Region"]:
        """Some columns, among them all that move, and their region. A `rise` needs no other slopes."""
        if self.switches is None:
            (kept,) = self.radius.flatten(0, 1).any(0).nonzero(as_tuple=True)
            if 0 < len(kept) < self.x.shape[2]:
                return kept, Region(self.x[..., kept], self.below[..., kept], self.above[..., kept])
        return slice(None), self

    def rows(self, index: Tensor | slice) -> "Region":
        switches = self.switches and self.switches.rows(index)
        return Region(self.x[:, index], self.below[:, index], self.above[:, index], switches)

    def columns(self, kept: Array) -> "Region":
        """Of these encoded columns alone, which hold whole variables."""
        index, switches = torch.from_numpy(kept), self.switches and self.switches.columns(kept)
        return Region(self.x[..., index], self.below[..., index], self.above[..., index], switches)

    def after_changes(self, spent: int) -> "Region":
        """With so many changes of category fewer."""
        switches = self.switches and replace(self.switches, budget=self.switches.budget - spent)
        return replace(self, switches=switches)

    def only(self, columns: Array) -> "Region":
        """Only these encoded columns move: a number's own, or a category's with a number that follows it."""
        kept = self.x.new_zeros(self.x.shape[2]).index_fill_(0, torch.from_numpy(columns), 1)
        switches = self.switches and replace(
            self.switches, uncounted=self.switches.uncounted * kept, counted=self.switches.counted * kept
        )
        changes = switches is not None and bool(switches.possible.any())
        return Region(self.x, self.below * kept, self.above * kept, switches if changes else None)

    def scaled(self, factor: Tensor) -> "Region":
        """Shrunk towards `x` by a factor of the shape (stack, 1, 1), as during the training ramp."""
        switches = self.switches and replace(self.switches, reach=self.switches.reach * factor)
        return Region(self.x, self.below * factor, self.above * factor, switches)

    def affine(self, layer: Layer) -> Interval:
        """The range of each output of a layer, shape (stack, rows, outputs)."""
        middle = torch.baddbmm(layer.bias, self.centre, layer.weight)
        spread = torch.bmm(self.radius, layer.weight.abs())
        if self.switches is None:
            return Interval(middle - spread, middle + spread)
        slopes = layer.weight.mT[:, None]
        fall, rise = self.switches.gain(self.x, -slopes), self.switches.gain(self.x, slopes)
        return Interval(middle - spread - fall, middle + spread + rise)

    def maximum(self, slopes: Tensor) -> Tensor:
        """The maximum of each row's own linear functions: (stack, rows, n, columns) to (stack, rows, n)."""
        return (slopes * self.centre[:, :, None]).sum(-1) + self.rise(slopes)

    def rise(self, slopes: Tensor) -> Tensor:
        """How far the `maximum` lies above the functions' values at the centre."""
        rise = (self.radius[:, :, None] @ slopes.abs().mT).squeeze(2)
        return rise if self.switches is None else rise + self.switches.gain(self.x, slopes)

    def ascend(self, point: Tensor, gradient: Tensor, share: float) -> Tensor:
        """A signed step of `share` of the radius that stays inside, with the gradient's favourite categories.

        A step of 2 crosses the whole box, so it ends where the gradient's linear function is highest.
        """
        point = point.addcmul(gradient.sign(), self.radius, value=share).clamp_(*self.box)
        return point if self.switches is None else self.switches.best(point, gradient)
