"""Changes of category, as a term of linear bounds and as a step of attacks.

Time and memory are linear in the columns.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from robustsurv.data.moves import LevelColumns, LevelMoves
from robustsurv.outcomes import Array

# For a sum of one function of each encoded column: maps some columns, and values (rows, those columns), to
# the functions' values in that shape.
Terms = Callable[[Array | slice, Tensor], Tensor]

# Up to this many encoded columns, one product with a square matrix is quicker than sums by variable.
_NARROW = 128


@dataclass(frozen=True)
class LevelEncoding:
    """`LevelColumns` as tensors of the shape (stack, columns), and how many `variables`, with 0."""

    variable: Tensor
    owner: Tensor
    present: Tensor
    absent: Tensor
    number_column: Tensor
    number_value: Tensor
    flips: Tensor
    variables: int

    @classmethod
    def of(cls, encoding: LevelColumns) -> "LevelEncoding":
        tables = {name: torch.from_numpy(array)[None] for name, array in encoding._asdict().items()}
        return cls(**tables, variables=int(encoding.variable.max()) + 1)

    def members(self, index: Tensor) -> "LevelEncoding":
        """Some of the stack."""
        tables = {each.name: getattr(self, each.name)[index] for each in fields(self)[:-1]}
        return LevelEncoding(**tables, variables=self.variables)

    def through(self, terms: Terms) -> "LevelEncoding":
        """The same changes, writing the `terms` of the values instead. For a stack of one."""
        ends = terms(slice(None), torch.cat([self.present, self.absent])).where(self.variable > 0, 0)
        number_column, number_value = self.number_column[0].numpy(), torch.zeros_like(self.number_value)
        if len(numbered := np.flatnonzero(number_column != np.arange(len(number_column)))):
            number_value[:, numbered] = terms(number_column[numbered], self.number_value[:, numbered])
        return replace(self, present=ends[:1], absent=ends[1:], number_value=number_value)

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
        variable, owner = (each[:, None, None].expand_as(cleared) for each in (self.variable, self.owner))
        by_variable = cleared.new_zeros(*cleared.shape[:-1], self.variables).scatter_add(3, owner, cleared)
        own = slopes * (self.present - self.absent)[:, None, None]
        of_numbers = slopes.gather(3, self.number_column[:, None, None].expand_as(slopes))
        return by_variable.gather(3, variable) + own.addcmul(of_numbers, self.number_value[:, None, None])

    def covered(self, levels: Tensor) -> Tensor:
        """How many of the `levels`, marked by 1, overwrite each cell. Both are (stack, rows, columns)."""
        if levels.shape[2] <= _NARROW:
            return levels @ self.span
        variable, owner = (each[:, None].expand_as(levels) for each in (self.variable, self.owner))
        return (
            levels.new_zeros(*levels.shape[:2], self.variables)
            .scatter_add_(2, variable, levels)
            .gather(2, owner)
        )

    def values(self, x: Tensor, taken: Tensor) -> Tensor:
        """What the levels that are `taken`, one of a variable at most, write into `x`'s `covered` cells."""
        if taken.shape[2] <= _NARROW:
            values = taken @ self.target
        else:
            values = self.present[:, None].where(taken > 0, self.covered(taken) * self.absent[:, None])
            values.scatter_add_(
                2, self.number_column[:, None].expand_as(taken), taken * self.number_value[:, None]
            )
        return self.absent[:, None].where(self.falls(x) & (taken > 0), values) if self.has_flips else values

    def into(self, rows: Tensor, taken: Tensor) -> Tensor:
        """The `rows`, which are at their recorded levels, at those that are `taken`."""
        return self.values(rows, taken).where(self.covered(taken) > 0, rows)

    def written(self, level: int) -> tuple[Array, Array]:
        """For a stack of one: the columns that a level overwrites, and its values unless it `falls`."""
        columns = self.columns_by_variable[int(self.variable[0, level])]
        values = self.absent[0].numpy()[columns]
        values[columns == int(self.number_column[0, level])] = float(self.number_value[0, level])
        values[columns == level] = float(self.present[0, level])
        return columns, values

    @cached_property
    def columns_by_variable(self) -> list[Array]:
        """The columns that a change of each variable overwrites. For a stack of one."""
        return self._grouped(self.owner)

    @cached_property
    def levels_by_variable(self) -> list[Array]:
        """The same without the number that follows it."""
        return self._grouped(self.variable)

    @cached_property
    def span(self) -> Tensor:
        """Shape (stack, columns, columns), so quadratic. Row j marks the columns that level j overwrites."""
        variable = self.variable[:, :, None]
        return ((variable == self.owner[:, None]) & (variable > 0)).to(self.absent.dtype)

    @cached_property
    def target(self) -> Tensor:
        """The same shape. Row j holds the values that it writes there."""
        target = self.span * self.absent[:, None]
        target.diagonal(dim1=1, dim2=2).copy_(self.present)
        return target.scatter_add_(2, self.number_column[:, :, None], self.number_value[:, :, None])

    def _grouped(self, variable: Tensor) -> list[Array]:
        own = variable[0].numpy()
        return np.split(own.argsort(kind="stable"), np.bincount(own, minlength=self.variables).cumsum()[:-1])


@dataclass(frozen=True)
class Switches:
    """`LevelMoves` as tensors with a leading stack axis; `uncounted` and `counted` hold 0 or 1.

    `reach` is below 1 only during the training ramp, where a change goes part of the way.
    """

    uncounted: Tensor
    counted: Tensor
    encoding: LevelEncoding
    budget: int
    reach: Tensor

    @classmethod
    def of(cls, moves: LevelMoves) -> "Switches":
        uncounted, counted = (
            torch.from_numpy(array.astype(float))[None] for array in (moves.uncounted, moves.counted)
        )
        return cls(
            uncounted, counted, LevelEncoding.of(moves.encoding), moves.budget, uncounted.new_ones(1, 1, 1)
        )

    @property
    def variable(self) -> Tensor:
        return self.encoding.variable

    @property
    def variables(self) -> int:
        return self.encoding.variables

    @property
    def possible(self) -> Tensor:
        return (self.uncounted + self.counted).sum(-1) > 0

    def rows(self, index: Tensor | slice) -> "Switches":
        return replace(self, uncounted=self.uncounted[:, index], counted=self.counted[:, index])

    def columns(self, kept: Array) -> "Switches | None":
        """As `Region.columns`, for a stack of one. None if no change bears on them."""
        encoding = LevelColumns(
            *(getattr(self.encoding, name)[0].numpy()[kept] for name in LevelColumns._fields)
        )
        variables = np.unique([0, *encoding.variable])
        encoding = encoding._replace(
            variable=variables.searchsorted(encoding.variable),
            owner=variables.searchsorted(encoding.owner),
            number_column=kept.searchsorted(encoding.number_column),
        )
        uncounted, counted = (each[0].numpy()[:, kept] for each in (self.uncounted, self.counted))
        if not (uncounted.any() or counted.any()):
            return None
        return Switches.of(LevelMoves(uncounted, counted, encoding, self.budget))

    def gain(self, x: Tensor, slopes: Tensor) -> Tensor:
        """The most that changes add to linear functions: (stack, rows or 1, n, columns) to (stack, rows, n).

        Variables are independent, so each takes its best uncounted level, and the budget the best extras.
        """
        uncounted, extra = self._by_variable(self.encoding.change(x, slopes))
        return self.reach * (uncounted.sum(-1) + extra.topk(min(self.budget, self.variables)).values.sum(-1))

    def extremes(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The lowest and the highest amount that changes can add to each cell of the recorded rows `x`."""
        encoding = self.encoding
        allowed = (self.uncounted + self.counted * min(self.budget, 1) > 0).to(x.dtype)
        present, absent = encoding.present[:, None], encoding.absent[:, None]
        number_column = encoding.number_column[:, None].expand_as(x)
        numbered = allowed * (number_column != torch.arange(x.shape[2], device=x.device))
        others = (
            encoding.covered(allowed) - allowed - torch.zeros_like(x).scatter_add(2, number_column, numbered)
        )
        own, cleared = (absent.where(encoding.falls(x), present) - x) * allowed, (absent - x) * (others > 0)
        number = (absent - x).gather(2, number_column).add(encoding.number_value[:, None]) * numbered
        fall = own.minimum(cleared).clamp(max=0).scatter_reduce(2, number_column, number, "amin")
        rise = own.maximum(cleared).clamp(min=0).scatter_reduce(2, number_column, number, "amax")
        return self.reach * fall, self.reach * rise

    def best(self, x: Tensor, gradient: Tensor) -> Tensor:
        """The rows `x`, at their recorded levels, with the changes that reach the `gain` of `gradient`."""
        taken = self.choose(self.encoding.change(x, gradient[:, :, None])[:, :, 0])
        return x + self.reach * (self.encoding.values(x, taken) - x * self.encoding.covered(taken))

    def choose(self, gains: Tensor) -> Tensor:
        """1 for the levels whose `gains` add up to the most. Both are (stack, rows, columns)."""
        extra = self._by_variable(gains[:, :, None])[1][:, :, 0]
        spent_on = torch.zeros_like(extra).scatter_(
            2, extra.topk(min(self.budget, self.variables)).indices, 1
        )
        variable = self.variable[:, None].expand_as(gains)
        gains = gains * (self.uncounted + self.counted * spent_on.gather(2, variable))
        top = torch.zeros_like(extra).scatter_reduce(2, variable, gains, "amax").gather(2, variable)
        # Of a variable's equally good levels the last is taken, so that a row never holds two.
        number = torch.arange(1, gains.shape[2] + 1, device=gains.device) * ((gains == top) & (gains > 0))
        last = torch.zeros_like(extra, dtype=torch.long).scatter_reduce(2, variable, number, "amax")
        return ((number > 0) & (number == last.gather(2, variable))).to(gains.dtype)

    def _by_variable(self, gains: Tensor) -> tuple[Tensor, Tensor]:
        """Each variable's best uncounted gain, and what a counted change would add to it."""
        variable = self.variable[:, None, None].expand_as(gains)
        nothing = gains.new_zeros(*gains.shape[:-1], self.variables)
        uncounted = nothing.scatter_reduce(3, variable, gains * self.uncounted[:, :, None], "amax")
        counted = nothing.scatter_reduce(3, variable, gains * self.counted[:, :, None], "amax")
        return uncounted, (counted - uncounted).relu()
