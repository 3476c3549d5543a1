"""Changes of category, as a term of linear bounds and as a step of attacks."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from robustsurv.bounds.writes import Writes
from robustsurv.data.moves import LevelMoves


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
