"""What each operation gives at points and over spans, and how fast it can change there.

A `Span` is an interval of arrays. NaN at both ends is a missing value, and an end may be infinite.
"""

from collections.abc import Callable, Sequence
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


class Operation:
    """Made from an expression's constants. By default it rises with each argument.

    Attributes:
        needs: What its last argument must be, in words. Empty if any number will do.
        smooth: False if it is flat between jumps.
    """

    needs = ""
    smooth = True

    def __init__(self, *constants: Any) -> None:
        self.constants = constants

    def value(self, *arguments: Any) -> Any:
        raise NotImplementedError

    def enclose(self, *arguments: Span) -> Span:
        """Holds every value that arguments within these spans give."""
        return Span(
            self.value(*(each.low for each in arguments)), self.value(*(each.high for each in arguments))
        )

    def slopes(self, *arguments: Span) -> Sequence[Span]:
        """For each argument, holds the change of the value over the change of that argument.

        A jump upwards makes the upper end infinite, so a curve with steps can still be seen to rise.
        """
        raise NotImplementedError

    def undefined(self, last: Span) -> Any:
        """Where the last argument can be other than what the operation `needs`."""
        return False


class Constant(Operation):
    def value(self, *arguments: Any) -> Any:
        return np.float64(self.constants[0])

    def enclose(self, *arguments: Span) -> Span:
        return point(self.value())


class Sum(Operation):
    """The constants are an offset, and a weight for each argument."""

    def value(self, *arguments: Any) -> Any:
        offset, *weights = self.constants
        found = None
        for weight, each in zip(weights, arguments, strict=True):
            if found is None:
                found = each if weight == 1 else weight * each
            else:
                found = found - each if weight == -1 else found + (each if weight == 1 else weight * each)
        return offset if found is None else found + offset if offset else found

    def enclose(self, *arguments: Span) -> Span:
        ends = [each if w > 0 else each[::-1] for w, each in zip(self.constants[1:], arguments, strict=True)]
        return Span(*(self.value(*side) for side in zip(*ends, strict=True)))

    def slopes(self, *arguments: Span) -> Sequence[Span]:
        return [ONE if weight == 1 else point(weight) for weight in self.constants[1:]]


class Product(Operation):
    def value(self, *arguments: Any) -> Any:
        return np.multiply(*arguments)

    def enclose(self, *arguments: Span) -> Span:
        return arguments[0].times(arguments[1])

    def slopes(self, *arguments: Span) -> Sequence[Span]:
        return arguments[::-1]


class Quotient(Operation):
    needs = "other than 0"

    def value(self, *arguments: Any) -> Any:
        return np.divide(*arguments)

    def enclose(self, *arguments: Span) -> Span:
        corners = np.broadcast_arrays(
            *(np.divide(top, bottom) for top in arguments[0] for bottom in arguments[1])
        )
        # Infinity over infinity is NaN, and the other corners then reach as far.
        return Span(np.fmin.reduce(corners), np.fmax.reduce(corners))

    def slopes(self, *arguments: Span) -> Sequence[Span]:
        top, bottom = arguments
        inverse = (
            point(1 / bottom.low) if bottom.low is bottom.high else Span(1 / bottom.high, 1 / bottom.low)
        )
        return inverse, top.times(inverse).times(inverse).times(point(-1.0))

    def undefined(self, last: Span) -> Any:
        return (last.low <= 0) & (last.high >= 0)


class Power(Operation):
    def __init__(self, exponent: float) -> None:
        self.exponent, self.whole = exponent, float(exponent).is_integer()
        if exponent < 0:
            self.needs = "other than 0" if self.whole else "above 0"
        elif not self.whole:
            self.needs = "of 0 or more"

    def value(self, *arguments: Any) -> Any:
        return np.asarray(arguments[0]) ** self.exponent

    def enclose(self, *arguments: Span) -> Span:
        (base,) = arguments
        if self.exponent % 2 == 0:
            base = Abs().enclose(base)
        return Span.between(self.value(base.low), self.value(base.high))

    def slopes(self, *arguments: Span) -> Sequence[Span]:
        if self.exponent == 0:
            return [ZERO]
        return [Power(self.exponent - 1).enclose(*arguments).times(point(self.exponent))]

    def undefined(self, last: Span) -> Any:
        return ((last.low < 0) & (not self.whole)) | (
            (last.low <= 0) & (last.high >= 0) & (self.exponent < 0)
        )


class Log(Operation):
    needs = "above 0"

    def value(self, *arguments: Any) -> Any:
        return np.log(*arguments)

    def slopes(self, *arguments: Span) -> Sequence[Span]:
        return [Span(1 / arguments[0].high, 1 / arguments[0].low)]

    def undefined(self, last: Span) -> Any:
        return last.low <= 0


class Log2(Log):
    """It and the next three round as NumPy's own do, since a bin's edge may lie just on a value."""

    function: Callable[[Any], Any] = np.log2

    def value(self, *arguments: Any) -> Any:
        return self.function(*arguments)

    def slopes(self, *arguments: Span) -> Sequence[Span]:
        return [super().slopes(*arguments)[0].times(point(self.function(np.e)))]


class Log10(Log2):
    function = np.log10


class Log1p(Log):
    needs = "above -1"

    def value(self, *arguments: Any) -> Any:
        return np.log1p(*arguments)

    def slopes(self, *arguments: Span) -> Sequence[Span]:
        return super().slopes(arguments[0].plus(ONE))

    def undefined(self, last: Span) -> Any:
        return last.low <= -1


class Expm1(Operation):
    def value(self, *arguments: Any) -> Any:
        return np.expm1(*arguments)

    def slopes(self, *arguments: Span) -> Sequence[Span]:
        return [Exp().enclose(*arguments)]


class Exp(Operation):
    def value(self, *arguments: Any) -> Any:
        return np.exp(*arguments)

    def slopes(self, *arguments: Span) -> Sequence[Span]:
        return [self.enclose(*arguments)]


class Abs(Operation):
    def value(self, *arguments: Any) -> Any:
        return np.abs(*arguments)

    def enclose(self, *arguments: Span) -> Span:
        (span,) = arguments
        return Span(np.maximum(np.maximum(span.low, -span.high), 0.0), span.size)

    def slopes(self, *arguments: Span) -> Sequence[Span]:
        (span,) = arguments
        return [
            Span(np.where(span.low >= 0, 1.0, -1.0), np.where((span.high > 0) | (span.low >= 0), 1.0, -1.0))
        ]


class Maximum(Operation):
    def value(self, *arguments: Any) -> Any:
        return np.maximum(*arguments)

    def slopes(self, *arguments: Span) -> Sequence[Span]:
        first, second = arguments
        always, never = first.low >= second.high, (first.high <= second.low) & (first.low < second.high)
        return Span(1.0 * always, 1.0 - never), Span(1.0 * never, 1.0 - always)


class Minimum(Operation):
    def value(self, *arguments: Any) -> Any:
        return np.minimum(*arguments)

    def slopes(self, *arguments: Span) -> Sequence[Span]:
        return Maximum().slopes(*arguments)[::-1]


class Less(Operation):
    smooth = False
    compare: Callable[[Any, Any], Any] = np.less

    def value(self, *arguments: Any) -> Any:
        first, second = arguments
        found = np.asarray(self.compare(first, second), dtype=float)
        if np.isnan(first).any() or np.isnan(second).any():
            return np.where(np.isnan(first) | np.isnan(second), np.nan, found)
        return found

    def enclose(self, *arguments: Span) -> Span:
        first, second = arguments
        return Span(self.value(first.high, second.low), self.value(first.low, second.high))

    def slopes(self, *arguments: Span) -> Sequence[Span]:
        low, high = self.enclose(*arguments)
        jump = np.where(low < high, np.inf, 0.0)
        return Span(-jump, 0.0), Span(0.0, jump)


class AtMost(Less):
    compare = np.less_equal


class Equal(Less):
    compare = np.equal

    def enclose(self, *arguments: Span) -> Span:
        return AtMost().enclose(*arguments).times(AtMost().enclose(*arguments[::-1]))

    def slopes(self, *arguments: Span) -> Sequence[Span]:
        low, high = self.enclose(*arguments)
        return [ZERO.unless(low < high, ANYTHING)] * 2


class Floor(Operation):
    """The whole number at or below its argument plus the one constant."""

    smooth = False

    def value(self, *arguments: Any) -> Any:
        return np.floor(arguments[0] + self.constants[0])

    def slopes(self, *arguments: Span) -> Sequence[Span]:
        low, high = self.enclose(*arguments)
        return [Span(0.0, np.where(low < high, np.inf, 0.0))]


class Probability(Operation):
    """Its argument, which must be a probability."""

    needs = "from 0 to 1"

    def value(self, *arguments: Any) -> Any:
        return np.clip(arguments[0], 0.0, 1.0)

    def slopes(self, *arguments: Span) -> Sequence[Span]:
        ((low, high),) = arguments
        return [Span(1.0 * ((low >= 0) & (high <= 1)), 1.0)]

    def undefined(self, last: Span) -> Any:
        # A span's end may lie a little past the true range, as that of ``exp(x) / (1 + exp(x))`` passes 1.
        margin = np.where(last.low < last.high, 0.005, 1e-9)
        return (last.low < -margin) | (last.high > 1 + margin)


class Filled(Operation):
    def value(self, *arguments: Any) -> Any:
        gaps = np.isnan(arguments[0])
        return np.where(gaps, self.constants[0], arguments[0]) if gaps.any() else arguments[0]

    def slopes(self, *arguments: Span) -> Sequence[Span]:
        return [ONE]


class Single(Operation):
    """Rounding to float32."""

    def value(self, *arguments: Any) -> Any:
        return np.asarray(arguments[0], dtype=np.float32).astype(float)

    def slopes(self, *arguments: Span) -> Sequence[Span]:
        return [Span(0.0, np.inf)]


class Blurred(Operation):
    """Its argument, which is known only to within a share of itself and an amount. Spans cover both."""

    def value(self, *arguments: Any) -> Any:
        return arguments[0]

    def enclose(self, *arguments: Span) -> Span:
        ((low, high),), (share, amount) = arguments, self.constants
        return Span(low * (1 - share * np.sign(low)) - amount, high * (1 + share * np.sign(high)) + amount)

    def slopes(self, *arguments: Span) -> Sequence[Span]:
        return [Span(1 - self.constants[0], 1 + self.constants[0])]


class IsMissing(Operation):
    smooth = False

    def value(self, *arguments: Any) -> Any:
        return 1.0 * np.isnan(arguments[0])

    def slopes(self, *arguments: Span) -> Sequence[Span]:
        return [ZERO]
