"""Changes of category, as a term of linear bounds and as a step of attacks.

Time and memory are linear in the columns.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from robustsurv.data.moves import LevelMoves, LevelWrites
from robustsurv.outcomes import Array

# For a sum of one function of each encoded column: maps some columns, and values (rows, those columns), to
# the functions' values in that shape.
Terms = Callable[[Array | slice, Tensor], Tensor]

# Up to this many encoded columns, one product with a square matrix is quicker than sums by field.
_NARROW = 128


@dataclass(frozen=True)
class Writes:
    """`LevelWrites` as tensors of the shape (stack, columns), and the number of `fields`, with field 0."""

    field: Tensor
    owner: Tensor
    present: Tensor
    absent: Tensor
    twin: Tensor
    twin_value: Tensor
    flips: Tensor
    fields: int

    @classmethod
    def of(cls, writes: LevelWrites) -> "Writes":
        tables = {name: torch.from_numpy(array)[None] for name, array in writes._asdict().items()}
        return cls(**tables, fields=int(writes.field.max()) + 1)

    def members(self, index: Tensor) -> "Writes":
        """Some of the stack."""
        tables = {each.name: getattr(self, each.name)[index] for each in fields(self)[:-1]}
        return Writes(**tables, fields=self.fields)

    def through(self, terms: Terms) -> "Writes":
        """The same changes, writing the `terms` of the values instead. For a stack of one."""
        ends = terms(slice(None), torch.cat([self.present, self.absent])).where(self.field > 0, 0)
        twin, twin_value = self.twin[0].numpy(), torch.zeros_like(self.twin_value)
        if len(twinned := np.flatnonzero(twin != np.arange(len(twin)))):
            twin_value[:, twinned] = terms(twin[twinned], self.twin_value[:, twinned])
        return replace(self, present=ends[:1], absent=ends[1:], twin_value=twin_value)

    def change(self, x: Tensor, slopes: Tensor) -> Tensor:
        """What each level adds to linear functions, whose `slopes` are (stack, rows or 1, n, columns)."""
        change = self._change_to_present(x, slopes)
        if not self.has_flips:
            return change
        return change + slopes * (self.falls(x) * (self.absent - self.present)[:, None])[:, :, None]

    def falls(self, x: Tensor) -> Tensor:
        """The cells of the recorded rows `x` in which a flip goes from `present` to `absent`."""
        nearer = (x - self.present[:, None]).abs() < (x - self.absent[:, None]).abs()
        return nearer & (self.flips[:, None] > 0)

    @cached_property
    def has_flips(self) -> bool:
        return bool(self.flips.any())

    def _change_to_present(self, x: Tensor, slopes: Tensor) -> Tensor:
        if x.shape[2] <= _NARROW:
            written = torch.einsum("srnc,slc->srnl", slopes, self.target)
            return written - torch.einsum("srnc,slc->srnl", slopes * x[:, :, None], self.span)
        cleared = slopes * ((self.absent[:, None] - x) * (self.owner[:, None] > 0))[:, :, None]
        field, owner = (each[:, None, None].expand_as(cleared) for each in (self.field, self.owner))
        by_field = cleared.new_zeros(*cleared.shape[:-1], self.fields).scatter_add(3, owner, cleared)
        own = slopes * (self.present - self.absent)[:, None, None]
        twins = slopes.gather(3, self.twin[:, None, None].expand_as(slopes))
        return by_field.gather(3, field) + own.addcmul(twins, self.twin_value[:, None, None])

    def covered(self, levels: Tensor) -> Tensor:
        """How many of the `levels`, marked by 1, overwrite each cell. Both are (stack, rows, columns)."""
        if levels.shape[2] <= _NARROW:
            return levels @ self.span
        field, owner = (each[:, None].expand_as(levels) for each in (self.field, self.owner))
        return (
            levels.new_zeros(*levels.shape[:2], self.fields).scatter_add_(2, field, levels).gather(2, owner)
        )

    def values(self, x: Tensor, taken: Tensor) -> Tensor:
        """What the levels that are `taken`, at most one of a field, write into the `covered` cells of `x`."""
        if taken.shape[2] <= _NARROW:
            values = taken @ self.target
        else:
            values = self.present[:, None].where(taken > 0, self.covered(taken) * self.absent[:, None])
            values.scatter_add_(2, self.twin[:, None].expand_as(taken), taken * self.twin_value[:, None])
        return self.absent[:, None].where(self.falls(x) & (taken > 0), values) if self.has_flips else values

    def into(self, rows: Tensor, taken: Tensor) -> Tensor:
        """The `rows`, which are at their recorded levels, at those that are `taken`."""
        return self.values(rows, taken).where(self.covered(taken) > 0, rows)

    def written(self, level: int) -> tuple[Array, Array]:
        """For a stack of one: the columns that a level overwrites, and its values unless it `falls`."""
        columns = self.columns_by_field[int(self.field[0, level])]
        values = self.absent[0].numpy()[columns]
        values[columns == int(self.twin[0, level])] = float(self.twin_value[0, level])
        values[columns == level] = float(self.present[0, level])
        return columns, values

    @cached_property
    def columns_by_field(self) -> list[Array]:
        """The columns that a change of each field overwrites. For a stack of one."""
        return self._grouped(self.owner)

    @cached_property
    def levels_by_field(self) -> list[Array]:
        """The same without the twin."""
        return self._grouped(self.field)

    @cached_property
    def span(self) -> Tensor:
        """Shape (stack, columns, columns), so quadratic. Row j marks the columns that level j overwrites."""
        field = self.field[:, :, None]
        return ((field == self.owner[:, None]) & (field > 0)).to(self.absent.dtype)

    @cached_property
    def target(self) -> Tensor:
        """The same shape. Row j holds the values that it writes there."""
        target = self.span * self.absent[:, None]
        target.diagonal(dim1=1, dim2=2).copy_(self.present)
        return target.scatter_add_(2, self.twin[:, :, None], self.twin_value[:, :, None])

    def _grouped(self, field: Tensor) -> list[Array]:
        own = field[0].numpy()
        return np.split(own.argsort(kind="stable"), np.bincount(own, minlength=self.fields).cumsum()[:-1])


@dataclass(frozen=True)
class Switches:
    """`LevelMoves` as tensors with a leading stack axis; `free` and `paid` hold 0 or 1.

    `reach` is below 1 only during the training ramp, where a change goes part of the way.
    """

    free: Tensor
    paid: Tensor
    writes: Writes
    budget: int
    reach: Tensor

    @classmethod
    def of(cls, moves: LevelMoves) -> "Switches":
        free, paid = (torch.from_numpy(array.astype(float))[None] for array in (moves.free, moves.paid))
        return cls(free, paid, Writes.of(moves.writes), moves.budget, free.new_ones(1, 1, 1))

    @property
    def field(self) -> Tensor:
        return self.writes.field

    @property
    def fields(self) -> int:
        return self.writes.fields

    @property
    def possible(self) -> Tensor:
        return (self.free + self.paid).sum(-1) > 0

    def rows(self, index: Tensor | slice) -> "Switches":
        return replace(self, free=self.free[:, index], paid=self.paid[:, index])

    def gain(self, x: Tensor, slopes: Tensor) -> Tensor:
        """The most that changes add to linear functions: (stack, rows or 1, n, columns) to (stack, rows, n).

        Fields are independent, so each takes its best free level, and the budget buys the best upgrades.
        """
        free, upgrade = self._by_field(self.writes.change(x, slopes))
        return self.reach * (free.sum(-1) + upgrade.topk(min(self.budget, self.fields)).values.sum(-1))

    def best(self, x: Tensor, gradient: Tensor) -> Tensor:
        """The rows `x`, at their recorded levels, with the changes that reach the `gain` of `gradient`."""
        taken = self.choose(self.writes.change(x, gradient[:, :, None])[:, :, 0])
        return x + self.reach * (self.writes.values(x, taken) - x * self.writes.covered(taken))

    def choose(self, gains: Tensor) -> Tensor:
        """1 for the levels whose `gains` add up to the most. Both are (stack, rows, columns)."""
        upgrade = self._by_field(gains[:, :, None])[1][:, :, 0]
        bought = torch.zeros_like(upgrade).scatter_(2, upgrade.topk(min(self.budget, self.fields)).indices, 1)
        field = self.field[:, None].expand_as(gains)
        gains = gains * (self.free + self.paid * bought.gather(2, field))
        top = torch.zeros_like(upgrade).scatter_reduce(2, field, gains, "amax").gather(2, field)
        # Of a field's equally good levels the last is taken, so that a row never holds two.
        number = torch.arange(1, gains.shape[2] + 1, device=gains.device) * ((gains == top) & (gains > 0))
        last = torch.zeros_like(upgrade, dtype=torch.long).scatter_reduce(2, field, number, "amax")
        return ((number > 0) & (number == last.gather(2, field))).to(gains.dtype)

    def _by_field(self, gains: Tensor) -> tuple[Tensor, Tensor]:
        """Each field's best free gain, and what paying for a change would add to it."""
        field = self.field[:, None, None].expand_as(gains)
        nothing = gains.new_zeros(*gains.shape[:-1], self.fields)
        free = nothing.scatter_reduce(3, field, gains * self.free[:, :, None], "amax")
        paid = nothing.scatter_reduce(3, field, gains * self.paid[:, :, None], "amax")
        return free, (paid - free).relu()
