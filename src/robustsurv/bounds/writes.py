"""What taking a level writes into a row, in time and memory that are linear in the columns."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from robustsurv.data.moves import LevelWrites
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
