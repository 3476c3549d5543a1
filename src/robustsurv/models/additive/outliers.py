"""What a curve makes of a number that is far from the training rows'."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from robustsurv.data.schema import clipping_ends
from robustsurv.data.splits import Split
from robustsurv.models.additive.curves import PiecewiseCubic
from robustsurv.outcomes import Array

OutlierRule = Literal["undo_slips", "clip", "extrapolate"]
# What undoes a decimal point that has slipped by one place, in either direction.
_FACTORS = 10, 0.1
# A slip of the lowest or the highest training value is one too, however it was rounded.
_MARGIN = 1e-9


@dataclass(frozen=True)
class Outliers:
    """In encoded units. Each pair of ends has the shape (2, encoded columns), and is infinite for a category.

    Attributes:
        ends: Beyond these, a curve is flat.
        seen: Of the training values.
        plausible: A value beyond these is a slip, if a tenth of it or ten times it has been `seen`.
        zero: Where each column's raw value is 0.
    """

    ends: Array
    seen: Array
    plausible: Array
    zero: Array

    @classmethod
    def of(cls, split: Split, rule: OutlierRule) -> Self:
        learnt, x = split.preprocessor, split.x
        ends, plausible = np.full((2, 2, x.shape[1]), [[-np.inf], [np.inf]])
        seen, two_valued = np.array([x.min(axis=0), x.max(axis=0)]), learnt.schema_.two_valued
        own = [j for j, name in enumerate(learnt.numeric_) if name not in two_valued and np.ptp(seen[:, j])]
        if rule != "extrapolate":
            ends[:, own] = clipping_ends(x[:, own])
        if rule == "undo_slips":
            plausible[:, own] = (learnt.ranges_.plausible[:, own] - learnt.offset_[own]) / learnt.divisor_[
                own
            ]
        return cls(ends, seen, plausible, -learnt.offset_ / learnt.divisor_)

    def curve(self, column: int, fitted: PiecewiseCubic) -> PiecewiseCubic:
        """The curve that was `fitted` to a column's clipped values, for all values."""
        ends, plausible, zero = self.ends[:, column], self.plausible[:, column], self.zero[column]
        if np.isinf(ends).all():
            return fitted
        curve = held = fitted.flat_beyond(*ends)
        seen = self.seen[:, column] + _MARGIN * np.ptp(self.seen[:, column]) * np.array([-1, 1])
        for factor in _FACTORS:
            low, high = zero + (seen - zero) / factor
            for start, end in ((low, min(high, plausible[0])), (max(low, plausible[1]), high)):
                if start < end:
                    curve = curve.replaced(start, end, held.of_multiple(factor, zero))
        return curve
