"""A lower and an upper end."""

from typing import NamedTuple

import torch
from torch import Tensor


class Interval(NamedTuple):
    lower: Tensor
    upper: Tensor

    def intersect(self, other: "Interval") -> "Interval":
        """The tighter end on each side. An end that overflowed to NaN yields to the other."""
        return Interval(torch.fmax(self.lower, other.lower), torch.fmin(self.upper, other.upper))

    def times(self, other: "Interval") -> "Interval":
        """The range of a product, whose extremes lie at the corners."""
        a, b, c, d = (mine * theirs for mine in self for theirs in other)
        return Interval(
            torch.minimum(torch.minimum(a, b), torch.minimum(c, d)),
            torch.maximum(torch.maximum(a, b), torch.maximum(c, d)),
        )
