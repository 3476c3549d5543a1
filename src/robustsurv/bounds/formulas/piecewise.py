"""Splines and step curves, with their exact range over an interval."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy.interpolate import PPoly

from robustsurv.bounds.formulas.operations import ANYTHING, Operation, Span, point
from robustsurv.outcomes import Array

# Pieces that meet to within this share of the curve's size differ by rounding, and do not jump.
_ROUNDING = 1e-13
# A polynomial has no value at infinity, and has passed every turn long before this.
_FAR = 1e30
# With so few, comparing a value with each is faster than bisection.
_FEW_EDGES = 64


class Piecewise(Operation):
    def __init__(self, breaks: Any, coefficients: Any) -> None:
        self.curve = PPoly(np.array(coefficients, dtype=float), np.array(breaks, dtype=float))
        self.smooth = bool(self.curve.c[:-1].any())

    def value(self, *arguments: Any) -> Any:
        return self.curve(np.clip(arguments[0], -_FAR, _FAR))

    def enclose(self, *arguments: Span) -> Span:
        (span,) = arguments
        ends, turns = Span.between(self.value(span.low), self.value(span.high)), self._turns
        values = self.curve(turns)
        return Span(
            np.minimum(ends.low, -_highest(turns, -values, span)),
            np.maximum(ends.high, _highest(turns, values, span)),
        )

    def slopes(self, *arguments: Span) -> Sequence[Span]:
        (span,) = arguments
        slope = self._derivative.enclose(span)
        rises, falls = (_highest(self.curve.x[1:-1], sign * self._jumps, span) > 0 for sign in (1, -1))
        return [Span(np.where(falls, -np.inf, slope.low), np.where(rises, np.inf, slope.high))]

    @property
    def has_jumps(self) -> bool:
        return bool(self._jumps.any())

    @cached_property
    def _jumps(self) -> Array:
        """At each inner break."""
        breaks = self.curve.x[1:-1]
        jumps = self.curve(breaks) - self.curve(np.nextafter(breaks, -np.inf))
        return np.where(np.abs(jumps) > _ROUNDING * np.abs(self.curve(self.curve.x)).max(), jumps, 0)

    @cached_property
    def _derivative(self) -> "Piecewise":
        derivative = self.curve.derivative()
        return Piecewise(derivative.x, derivative.c)

    @cached_property
    def _turns(self) -> Array:
        """Where an extreme can lie: on either side of a break, and where the slope is 0.

        Roots are found in the pieces' own scale, and the real part of a complex one is harmless.
        """
        breaks, slope = self.curve.x, self._derivative.curve.c
        turns = [breaks[1:-1], np.nextafter(breaks[1:-1], -np.inf)]
        pieces = list(zip(breaks, np.diff(breaks), slope.T, strict=False))
        # The outer pieces go on for ever, so a term that is negligible within them need not stay so.
        pieces += [(start, np.ptp(breaks), piece) for start, _, piece in (pieces[0], pieces[-1])]
        for start, width, piece in pieces:
            scaled = piece * width ** np.arange(len(piece))[::-1]
            # A leading coefficient that is mere rounding would spoil the other roots.
            clean = np.where(np.abs(scaled) > _ROUNDING * np.abs(scaled).max(), scaled, 0)
            turns.append(start + width * np.roots(clean).real)
        return np.unique(np.concatenate(turns))


class Table(Piecewise):
    """A step curve that takes its next height at each of the rising `edges`.

    Args:
        heights: One more than the edges, with None where the table has no band. A span may pass over such a
            gap between two bands, since a sum of points skips values. It may not pass the table's ends.
    """

    needs = "in one of its bands"

    def __init__(self, edges: Sequence[float], heights: Sequence[float | None]) -> None:
        self.edges, self.is_gap = np.array(edges), np.array([each is None for each in heights])
        known = np.flatnonzero(~self.is_gap)
        below = np.maximum.accumulate(np.where(self.is_gap, known[0], np.arange(len(heights))))
        self.heights, beyond = np.array(heights, dtype=float)[below], 1 + 2 * np.abs(self.edges).max()
        self.first = self.edges[0] if self.is_gap[0] else -np.inf
        self.end = self.edges[-1] if self.is_gap[-1] else np.nan
        super().__init__([-beyond, *edges, beyond], [self.heights])

    def value(self, *arguments: Any) -> Any:
        found, missing = self.heights.take(self._place(arguments[0])), np.isnan(arguments[0])
        return np.where(missing, np.nan, found) if missing.any() else found

    def undefined(self, last: Span) -> Any:
        outside = (last.low < self.first) | (last.high >= self.end)
        if self.is_gap[1:-1].any():
            return outside | ((last.low == last.high) & self.is_gap.take(self._place(last.low)))
        return outside

    def _place(self, value: Any) -> Any:
        if len(self.edges) > _FEW_EDGES:
            return np.searchsorted(self.edges, value, side="right")
        return sum((value >= edge).view(np.uint8) for edge in self.edges)


class Periodic(Operation):
    """A `Piecewise` curve that repeats itself beyond its first and last break.

    Args:
        last: Its value on the last break, if that is not the first one's. Rounding takes some numbers there
            that lie just before the start of a period.
    """

    def __init__(self, breaks: Any, coefficients: Any, last: float | None = None) -> None:
        self.start, self.end, self.period, self.last = breaks[0], breaks[-1], breaks[-1] - breaks[0], last
        # Wherever a span begins in the first period, two hold all that it reaches.
        self.twice = Piecewise(np.append(breaks, np.add(breaks[1:], self.period)), np.tile(coefficients, 2))
        self.has_jumps = last is not None or self.twice.has_jumps

    def value(self, *arguments: Any) -> Any:
        wrapped = self._wrapped(arguments[0])
        value = self.twice.value(wrapped)
        return value if self.last is None else np.where(wrapped >= self.end, self.last, value)

    def enclose(self, *arguments: Span) -> Span:
        span = self._shifted(*arguments)
        found = self.twice.enclose(span)
        if self.last is None:
            return found
        with_last = Span(np.minimum(found.low, self.last), np.maximum(found.high, self.last))
        found = found.unless(span.high >= self.end, with_last)
        return found.unless(np.equal(*arguments[0]), point(self.value(arguments[0].low)))

    def slopes(self, *arguments: Span) -> Sequence[Span]:
        span = self._shifted(*arguments)
        return [self.twice.slopes(span)[0].unless(self.last is not None and span.high >= self.end, ANYTHING)]

    def _wrapped(self, value: Any) -> Any:
        return self.start + (np.clip(value, -_FAR, _FAR) - self.start) % self.period

    def _shifted(self, span: Span) -> Span:
        low, high = map(self._wrapped, span)
        width = span.high - span.low
        passes_end = high - low < width - self.period / 2
        # The start and a period can round to less than the end.
        high = np.where(passes_end, np.maximum(high + self.period, self.end), high)
        return Span(low, np.where(width >= self.period, self.end + self.period, high))


def _highest(places: Array, values: Array, span: Span) -> Array:
    """The highest of the `values` whose rising `places` lie in a span, its low end left out."""
    ends = np.searchsorted(places, np.stack(np.broadcast_arrays(*span), axis=-1), side="right")
    highest = np.maximum.reduceat(np.append(values, -np.inf), ends.ravel())[::2].reshape(ends.shape[:-1])
    return np.where(ends[..., 0] < ends[..., 1], highest, -np.inf)
