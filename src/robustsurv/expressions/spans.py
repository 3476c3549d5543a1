"""Interval arithmetic on arrays. NaN at both ends is a missing value, and an end may be infinite."""

from typing import Any, NamedTuple

import numpy as np


class Span(NamedTuple):
    """Each end is an array with a value for each box, or one number for all."""

    low: Any
    high: Any

    @classmethod
    def between(cls, first: Any, second: Any) -> "Span":
        return cls(np.minimum(first, second), np.maximum(first, second))

    @property
    def size(self) -> Any:
        """The largest distance from 0."""
        return np.maximum(np.abs(self.low), np.abs(self.high))

    def plus(self, other: "Span") -> "Span":
        return Span(self.low + other.low, self.high + other.high)

    def times(self, other: "Span") -> "Span":
        """Zero times an infinite end is zero, since every value inside is finite."""
        if other is ONE or self is ONE:
            return self if other is ONE else other
        for one, rest in ((self, other), (other, self)):
            if one.low is one.high and np.ndim(one.low) == 0 and 0 < abs(one.low) < np.inf:
                ends = one.low * rest.low, one.low * rest.high
                return Span(*ends) if one.low > 0 else Span(*ends[::-1])
        a, b, c, d = (product(first, second) for first in self for second in other)
        return Span(
            np.minimum(np.minimum(a, b), np.minimum(c, d)), np.maximum(np.maximum(a, b), np.maximum(c, d))
        )

    def unless(self, condition: Any, other: "Span") -> "Span":
        """`other` where the condition holds."""
        if not np.any(condition):
            return self
        return Span(np.where(condition, other.low, self.low), np.where(condition, other.high, self.high))


def point(value: Any) -> Span:
    return Span(value, value)


def product(first: Any, second: Any) -> Any:
    """``first * second``, but 0 for zero times infinity."""
    result = first * second
    if np.isnan(result).any():
        return np.where(np.isnan(result) & ~np.isnan(first) & ~np.isnan(second), 0.0, result)
    return result


ZERO, ONE, ANYTHING = point(0.0), point(1.0), Span(-np.inf, np.inf)
