"""One number's error-free value given its reading, and a second reading of it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import torch
from scipy.special import ndtr, ndtri

from robustsurv.data.columns import numbers
from robustsurv.data.population import Marginal
from robustsurv.data.schema import Schema, level_numbers
from robustsurv.errors import InputError
from robustsurv.outcomes import Array
from robustsurv.threat import Threat
from robustsurv.uncertainty.errors import ColumnError, ErrorScale, NormalMixture, NumberError
from robustsurv.uncertainty.priors import deconvolved
from robustsurv.uncertainty.variable import BINS, Evidence, Variable

# Normal scores: where a density is evaluated, around the reading and across the population.
_OF_NOISE, _OF_PRIOR = np.r_[-12, -8, np.linspace(-6, 6, 81), 8, 12], np.linspace(-5.5, 5.5, 56)
# And those of the quantiles between which draws are interpolated.
_KNOTS = np.linspace(-4, 4, 129)
_STATED_GROUPS = 400
_EVEN_SCORES = ndtri((np.arange(200) + 0.5) / 200)
# The true scores have at least this share of the variance that their distribution gives them.
_KEPT_SPREAD = 0.9
# Training rows are not assumed to have had an error that would be more than this share of their variance.
_MOST_ASSUMED = 0.7


@dataclass(frozen=True, eq=False)
class NumberVariable(Variable):
    """Bayes' rule on a grid: the population of error-free values, times the likelihood of the reading.

    Attributes:
        error: Of the readings at hand.
        source: Of the readings that make up the `population`, if that is known. Otherwise they have the same
            noise and, if they are training rows, no bias.
        limits: Of a valid value. A reading that lies outside them widens them for its own row.
    """

    name: str
    schema: Schema
    error: NumberError
    source: NumberError | None
    limits: tuple[float, float]

    @classmethod
    def of(
        cls, name: str, schema: Schema, error: NumberError, source: ColumnError | None, ranges: Threat
    ) -> Self:
        j, stated = schema.numbers.index(name), schema.stated_limits(name, ranges)
        lowest, highest = schema.extremes[:, j].tolist()
        if error.scale.knee == 0 and -math.inf < lowest < 0:
            raise InputError(
                f'Uncertainty: the error of "{name}" is a share of its value, but the model knows values '
                f'down to {lowest:g}. Give it in the column\'s own unit, as in "sd:{-lowest / 10:.1g}".'
            )
        # An amount stays one, and a column that was never 0 stays clear of it.
        if error.pairs and (lowest == -math.inf or error.lowest_sign < 1):
            lowest = min(error.lowest_sign, 0, lowest if lowest > -math.inf else 0)
        floor = lowest / 2 if lowest >= 0 else -math.inf
        learnt = (lowest, highest) if schema.is_scale(name) else (floor, math.inf)
        low, high = np.where(np.isfinite(stated), stated, learnt).tolist()
        if not (isinstance(source, NumberError) and source.population == error.population):
            source = None
        return cls(name, schema, error, source, (low, high))

    @property
    def is_exact(self) -> bool:
        return self.error.is_exact

    def readings(self, frame: pd.DataFrame) -> Array:
        values = numbers(frame[self.name])
        if self.error.scale.knee == 0 and (negative := values < 0).any():
            raise InputError(
                f'Uncertainty: the error of "{self.name}" is a share of its value, but {negative.sum()} rows '
                f"are negative (first at position {negative.argmax()}). Give it in its own unit, as in "
                '"sd:0.5".'
            )
        return values

    def scores(self, readings: Array) -> Array:
        return self.population.score(self.error.unbiased(readings)) if self.population else 0 * readings

    @cached_property
    def noise_shares(self) -> tuple[float, float]:
        own, share = self._share(self.error.scale, self.error.noise), self._share(*self._noise_of_population)
        if share and self._prior and self.population:
            # Where readings crowd, noise spans many ranks, and its share can pass 1. The error-free values
            # keep their spread all the same, and other inputs would otherwise pull them far from the reading.
            scores = self.population.score(self.error.scale.back(self._prior.at_scores(_EVEN_SCORES)))
            share = min(share, max(1 - _KEPT_SPREAD * float(scores.var()), 0))
        return own, share

    @cached_property
    def when_blank(self) -> "NumberVariable | None":
        if not (self.population or np.isfinite(self._range).all()):
            return None
        values = self.population.values if self.population else np.ones(1)
        if self.error.noise and self._prior and np.isfinite(self.error.scale.of(values)).all():
            return self
        # Skewed amounts take fewer components on the log scale.
        skewed = (
            values[0] > 0
            and self.population
            and _skew(self.population, np.log) < _skew(self.population, np.array)
        )
        return replace(
            self, error=NumberError(ErrorScale(0.0 if skewed else None), population=self.error.population)
        )

    @property
    def notes(self) -> list[str]:
        if not self._outspreads_population:
            return []
        return [
            f'The error of "{self.name}" is about as large as the whole spread of its training values, or '
            "larger, so those are taken as free of error. Check its unit."
        ]

    @property
    def lacks_population(self) -> bool:
        return self.error.noise is not None and self._prior is None

    def true(self, readings: Array, evidence: Evidence | None, scores: Array) -> Array:
        error, scale, blank = self.error, self.error.scale, bool(np.isnan(readings[0]))
        unbiased = error.unbiased(readings)
        if not (blank or error.noise):
            return np.clip(unbiased, *self._limits(readings))[:, None].repeat(len(scores), axis=1)
        centres = scale.of(unbiased)
        # A share of 0 is no error.
        still = ~np.isfinite(centres) & (not blank)
        low, high = self._limits(readings)
        half = 0.5 * self._is_whole(readings)
        ends = np.nan_to_num(
            scale.of(np.array([low - half, high + half])), nan=-np.inf, neginf=-np.inf, posinf=np.inf
        )
        # Noise that went past a limit was recorded at it, as when a count cannot be read as negative.
        censored = 1 * (readings == self._censoring[0]) - (readings == self._censoring[1])
        edges = scale.of(error.unbiased(readings + censored * half))
        centres = np.where(still, 0, np.where(censored, edges, centres))
        quantiles = self._quantiles(centres, censored * ~still, ends, evidence)
        place = np.interp(scores, _KNOTS, np.arange(len(_KNOTS))).clip(max=len(_KNOTS) - 1.000001)
        below = place.astype(int)
        values = np.diff(quantiles, axis=1).take(below, axis=1)
        values *= place - below
        values += quantiles.take(below, axis=1)
        values = scale.back(values)
        values[still] = np.clip(unbiased, low, high)[still, None]
        return values

    def second(self, readings: Array, true: Array, scores: Array) -> Array:
        error = self.error
        if not error.pairs and (whole := self._is_whole(readings)).any():
            true = np.where(whole[:, None], np.floor(true + 0.5), true)
        noise = error.second_noise.at_scores(scores) if error.second_noise else 0
        return error.biased(error.scale.added(true, noise + error.drift - error.shift))

    def disturbed(self, readings: Array, scores: Array) -> Array:
        if not (own := self.error.noise or self.error.second_noise):
            return readings[:, None].repeat(scores.shape[1], axis=1)
        return self.error.scale.added(readings[:, None], own.at_scores(scores))

    def bins(self, values: Array) -> Array:
        values = (
            values if self.error.scale.knee is None else np.log(np.abs(values).astype(np.float32) + 1e-30)
        )
        values = values - values.mean(axis=1, keepdims=True)
        # Each bin is half a standard deviation wide, and the outer two hold the tails.
        values *= (
            2 / np.sqrt(np.einsum("ij,ij->i", values, values) / values.shape[1]).clip(min=1e-30)[:, None]
        )
        return (values + BINS / 2).clip(0, BINS - 1).astype(np.intp)

    def encoded(self, readings: Array, values: Array) -> list[tuple[int, Array]]:
        (j,), schema = self.schema.positions[self.name], self.schema
        low, high = (end[:, None] for end in self._limits(readings))
        if (whole := self._is_whole(readings)).any():
            values = np.where(whole[:, None], np.floor(values + 0.5), values)
        values = np.clip(values, low, high)
        if (category := schema.category_of.get(self.name)) is None:
            return [(j, values)]
        # A category spells the number out, so it takes the nearest of those levels.
        levels = level_numbers(schema.levels[category])
        nearest = np.abs(values[..., None] - levels).argmin(axis=-1)
        return [
            (j, levels[nearest]),
            *((k, nearest == at) for at, k in enumerate(schema.positions[category])),
        ]

    @cached_property
    def population(self) -> Marginal | None:
        """Of the readings without their bias."""
        if self.error.population:
            found = _stated_population(self.error)
        elif not (self.schema.population and (found := self.schema.population.marginal(self.name))):  # type: ignore[assignment]
            return None
        return Marginal(self._source.unbiased(found.values), found.counts)

    @property
    def _source(self) -> NumberError:
        own = self.error if self.error.population else replace(self.error, bias=0.0, relative_bias=0.0)
        return self.source or own

    @cached_property
    def _outspreads_population(self) -> bool:
        """A stated error can be too large for the training rows to have had. A learnt one only seems so."""
        source, points = self._source, self._points(self._source.scale)
        if source.pairs or source.population or not (source.noise and points):
            return False
        variance = np.cov(points.values, aweights=points.counts, ddof=0)
        return bool(source.noise.deviation**2 >= variance * (1 if self.source else _MOST_ASSUMED))

    @property
    def _noise_of_population(self) -> tuple[ErrorScale, NormalMixture | None]:
        return self._source.scale, None if self._outspreads_population else self._source.noise

    def _points(self, scale: ErrorScale) -> Marginal | None:
        """The population on a scale, without the zeros that a logarithm lacks. None if it has no spread."""
        if self.population is None:
            return None
        kept = np.isfinite(values := scale.of(self.population.values))
        return Marginal(values[kept], self.population.counts[kept]) if kept.sum() > 1 else None

    @cached_property
    def _prior(self) -> NormalMixture | None:
        """Of the error-free values, on the error's scale."""
        if (points := self._points(self.error.scale)) is None:
            return None
        scale, noise = self._noise_of_population
        if noise and scale != self.error.scale:
            ends = [
                scale.added(self.error.scale.back(points.values), sign * noise.deviation) for sign in (-1, 1)
            ]
            halves = np.nan_to_num(np.subtract(*map(self.error.scale.of, ends)) / 2, posinf=0, neginf=0)
            noise = NormalMixture((math.sqrt(points.shares @ halves**2),))
        normal, limits = self.error.population is not None, (-np.inf, np.inf)
        if noise and not normal:
            limits = tuple(np.nan_to_num(self.error.scale.of(np.array(self._censoring)), nan=-np.inf))
        assumed = not (normal or self._source.pairs)
        return deconvolved(tuple(points.values), tuple(points.counts), noise, normal, limits, assumed)

    @property
    def _censoring(self) -> tuple[float, float]:
        """The limits at which readings pile up. Errors that were learnt have the piles in them already."""
        return (-np.inf, np.inf) if self.error.pairs else self.limits

    def _share(self, scale: ErrorScale, noise: NormalMixture | None) -> float:
        """Of the variance of the normal scores."""
        if not (noise and (population := self.population)):
            return 0.0
        low, high = (population.score(scale.added(population.values, s * noise.deviation)) for s in (-1, 1))
        return float(population.shares @ ((high - low) / 2) ** 2)

    @property
    def _range(self) -> Array:
        """All that is known of a missing value where there is no population to go by."""
        ends = self.schema.extremes[:, self.schema.numbers.index(self.name)]
        return np.where(np.isfinite(self.limits) & (self.population is None), self.limits, ends)

    def _is_whole(self, readings: Array) -> Array:
        """Whether each row's values are rounded. A bias alone moves them by just its size."""
        noisy = np.isnan(readings) | bool(self.error.noise or self.error.second_noise)
        return noisy & ~(readings % 1 > 0) & (self.name in self.schema.whole)

    def _limits(self, readings: Array) -> tuple[Array, Array]:
        low, high, whole = (
            np.fmin(self.limits[0], readings),
            np.fmax(self.limits[1], readings),
            self._is_whole(readings),
        )
        return np.where(whole, np.ceil(low), low), np.where(whole, np.floor(high), high)

    def _quantiles(self, centres: Array, censored: Array, ends: Array, evidence: Evidence | None) -> Array:
        """At the `_KNOTS`, on the error's scale, for rows with these unbiased readings and these limits.

        A reading may have been lower where `censored` is 1, and higher where it is -1.
        """
        scale, prior, noise = (
            self.error.scale,
            self._prior,
            None if np.isnan(centres[0]) else self.error.noise,
        )
        parts = [centres[:, None] - self._noise_knots] if noise else []
        if prior or not noise:
            parts.append(np.broadcast_to(self._prior_knots, (len(centres), len(_OF_PRIOR))))
        grid = np.sort(np.hstack(parts), axis=1).clip(ends[0, :, None], ends[1, :, None])
        density = prior.log_density(grid) if prior else np.zeros_like(grid)
        for end, sign in zip(self._censoring, (1, -1), strict=True):
            if prior and noise and math.isfinite(end) and self.name in self.schema.whole:
                # The last whole number also takes the prior's mass beyond it.
                inner, outer = np.nan_to_num(scale.of(end + sign * np.array([0.5, -0.5])), nan=-np.inf)
                lost = np.subtract(*prior.log_tail(np.array([outer, inner]), np.array(sign)))
                density -= (sign * grid < sign * inner) * np.log1p(-np.exp(np.fmin(lost, -1e-9)))
        if noise:
            likelihood, rows = noise.log_density(centres[:, None] - grid), np.flatnonzero(censored)
            whole = len(rows) and self.name in self.schema.whole
            values = scale.of(np.floor(scale.back(grid[rows]) + 0.5)) if whole else grid[rows]
            likelihood[rows] = noise.log_tail(centres[rows, None] - values, censored[rows, None])
            density += likelihood
        if evidence and prior and self.population:
            values, scores = self.population.continued
            values = scale.of(values)
            density += evidence.at(np.interp(grid, values[np.isfinite(values)], scores[np.isfinite(values)]))
        density = np.exp(density - density.max(axis=1, keepdims=True))
        below = np.zeros(grid.shape)
        np.cumsum(np.diff(grid, axis=1) * (density[:, 1:] + density[:, :-1]), axis=1, out=below[:, 1:])
        wanted = below[:, -1:] * ndtr(_KNOTS)
        after = torch.searchsorted(
            torch.from_numpy(below), torch.from_numpy(np.ascontiguousarray(wanted))
        ).numpy()
        after = after.clip(1, grid.shape[1] - 1) + grid.shape[1] * np.arange(len(grid))[:, None]
        start, mass = grid.take(after - 1), below.take(after - 1)
        return start + (grid.take(after) - start) * (wanted - mass) / (below.take(after) - mass).clip(
            min=1e-300
        )

    @cached_property
    def _noise_knots(self) -> Array:
        return self.error.noise.at_scores(_OF_NOISE) if self.error.noise else np.zeros(0)

    @cached_property
    def _prior_knots(self) -> Array:
        if self._prior:
            return self._prior.at_scores(_OF_PRIOR)
        low, high = self.error.scale.of(self._range)
        return np.linspace(low, high, len(_OF_PRIOR))


def _stated_population(error: NumberError) -> Marginal:
    """Normal; or log-normal, if the error is a share of the value and the mean is positive."""
    assert error.population is not None
    (mean, spread), scores = error.population, ndtri((np.arange(_STATED_GROUPS) + 0.5) / _STATED_GROUPS)
    scores, counts = scores / scores.std(), np.ones(_STATED_GROUPS)
    if error.scale.knee is None or mean <= 0:
        return Marginal(mean + spread * scores, counts)
    variance = math.log1p((spread / mean) ** 2)
    return Marginal(mean * np.exp(math.sqrt(variance) * scores - variance / 2), counts)


def _skew(population: Marginal, scale: Callable[[Array], Array]) -> float:
    centred = scale(population.values) - population.shares @ scale(population.values)
    return abs(population.shares @ centred**3) / max(population.shares @ centred**2, 1e-200) ** 1.5
