"""Each patient's likely risks under an `Uncertainty`: their range, a threshold's side, and what to repeat."""

import warnings
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import pandas as pd
import torch
from scipy.special import ndtr, ndtri

from robustsurv.data.new_rows import Refusal, refused
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.data.text import quoted
from robustsurv.errors import InputError, PopulationWarning, UnsupportedError
from robustsurv.forecast import Forecast
from robustsurv.outcomes import Array, check_level
from robustsurv.predictors.base import Linked, Predictor, tensor
from robustsurv.uncertainty.categories import CategoryVariable
from robustsurv.uncertainty.draws import DRAWS, Draws, Sampler
from robustsurv.uncertainty.uncertainty import Uncertainty, as_uncertainty
from robustsurv.uncertainty.variable import Variable

# Equal rows can differ in their last bits, and one that is on the threshold counts as above it.
_SLACK = 1e-12
# Encoded cells, or risks at all times, that are held at once.
_CELLS = 2**21
# With fewer draws on the other side, a repeat is judged by what it tells of the risk and not of the side.
_FEWEST_ACROSS = 20
_DRAWS_FOR_EACH_SLOPE = 4


class Uncertain(Protocol):
    """What likely risks ask of a `FittedModel`."""

    preprocessor_: Preprocessor
    predictor_: Predictor
    uncertainty_: Uncertainty | None
    training_uncertainty_: Uncertainty | None

    def encode(self, X: Any) -> torch.Tensor: ...

    def recorded(self, X: Any) -> pd.DataFrame: ...


@dataclass(frozen=True)
class LikelyRange:
    """Of the risks that error-free values would give, or a second reading. Each has the shape (rows, times).

    Attributes:
        low, high: Hold the risk with the chance that was asked for.
        move: The mean distance from the recorded risk.
        crossing: The chance of the threshold's other side than the recorded risk's. NaN without a threshold.
    """

    low: Array
    high: Array
    move: Array
    crossing: Array


@dataclass(frozen=True)
class LikelySummary:
    """What `LikelyRisks.summary` was asked for, and None for the rest.

    Attributes:
        best_repeat: The input whose second reading, or first if it is missing, would settle most. Shape
            (rows, times), and "" where nothing would tell anything.
        settles: The share of the variance that it would remove: that of the side, or where that is all but
            certain, that of the risk. Without `true` values, the second reading's side or risk is meant.
    """

    true: LikelyRange | None
    second: LikelyRange | None
    best_repeat: Array | None
    settles: Array | None


class LikelyRisks:
    """The rows `X` under an uncertainty, by default the model's own.

    A risk is the probability of the event by each of the `times`; or, if those are None, the model's score.
    Draws for which the model has no value, as outside a formula's domain, are left out.

    Attributes:
        recorded: The risks as the rows are, shape (rows, times). A score has one column.
        sampler: Has the `uncertainty` in the model's spelling, and `notes` on what was assumed.
        refusals: The rows that get NaN, since nothing is known of a value that they lack.
    """

    def __init__(self, model: Uncertain, X: Any, times: Array | None, uncertainty: Any = None) -> None:
        self.x = model.encode(X).numpy()
        if "sequences" in model.predictor_.abilities:
            raise UnsupportedError(
                f"{type(model).__name__} takes visits, and an Uncertainty is of single rows."
            )
        if uncertainty is None and model.uncertainty_ is None:
            raise InputError(
                'The model has no uncertainty of its own. Give one, as in Uncertainty({"sbp": "sd:10"}).'
            )
        uncertainty = model.uncertainty_ if uncertainty is None else as_uncertainty(uncertainty)
        self.model, self.times, self.frame = model, times, model.recorded(X)
        self.sampler = Sampler(model.preprocessor_.schema_, uncertainty, model.training_uncertainty_)
        self.refusals: list[Refusal] = self.sampler.refusals(self.frame)
        self.recorded = self._read(model.predictor_.forecast(torch.from_numpy(self.x)))

    def summary(
        self,
        threshold: float | None = None,
        level: float = 0.95,
        *,
        true: bool = True,
        second: bool = False,
        best_repeat: bool = False,
        varying: pd.DataFrame | Collection[str] | None = None,
        draws: int = DRAWS,
    ) -> LikelySummary:
        """Each row's figures, from its own draws alone.

        Args:
            threshold: A risk. One that equals it is above it.
            level: Of the ranges.
            true, second, best_repeat: Which figures to make: of the error-free values, of a second reading,
                and of which input to repeat.
            varying: The columns that are drawn, or a boolean for each cell of `frame`. By default all with an
                error are, and all blanks.
            draws: For each row, a power of 2.
        """
        check_level(level)
        if true and (names := self.sampler.uncertainty.without_truth):
            raise InputError(
                f"Uncertainty: two readings of {quoted(names)} say what a second reading would show, and not "
                "which level is true. Ask about a second reading, with repeat=True. Or, if one of the two is "
                'the truth, say so with from_replicates(first, second, reference="second").'
            )
        zero = np.where(refused(self.refusals, len(self.x))[:, None], np.nan, np.zeros_like(self.recorded))
        start = np.array([self.recorded + zero] * 2 + [zero, zero + (np.nan if threshold is None else 0)])
        found = {repeat: start.copy() for repeat, wanted in enumerate((true, second)) if wanted}
        names, settles = np.full(zero.shape, "", dtype=object), zero.copy()
        for block in self._draws(varying, draws):
            for repeat, figures in found.items():
                values = block.second if repeat else block.true
                risks = self._risks(block.rows, block.variables, block.readings, values)
                scores = block.scores if repeat else block.scores[:, : len(block.variables)]
                in_levels = all(isinstance(each, CategoryVariable) for each in block.variables)
                for time, own in enumerate(risks):
                    drawn = _Drawn(own, self.recorded[block.rows, time], scores, threshold)
                    figures[:, block.rows, time] = [*drawn.ends(level, in_levels), drawn.move, drawn.crossing]
                    if best_repeat and repeat == min(found):
                        names[block.rows, time], settles[block.rows, time] = drawn.best_repeat(block)
        ranges = [LikelyRange(*found[repeat]) if repeat in found else None for repeat in (0, 1)]
        return LikelySummary(ranges[0], ranges[1], *((names, settles) if best_repeat else (None, None)))

    def disturbed(
        self, columns: Collection[str], *, noise: float = 0, shift: float = 0, repeats: int = 1, seed: int = 0
    ) -> Array:
        """The risks if these columns' readings had further errors, shape (repeats, rows, times).

        Unlike the draws of `summary`, each row gets its own errors, as a cohort's scores need. Blanks stay,
        and a row stays as recorded where the model has no value.

        Args:
            noise: How many times its own noise is added to each reading, or its chance of a wrong level.
            shift: How many of the noise's standard deviations are added to each number.
        """
        variables = [each for each in self.sampler.erring if each.name in columns]
        correlation = self.sampler.uncertainty.correlation([each.name for each in variables])
        risks, generator = np.repeat(self.recorded[None], repeats, axis=0), np.random.default_rng(seed)
        for block in self._draws([each.name for each in variables], repeats, blanks=False):
            own = [variables.index(each) for each in block.variables]
            shape = len(block.rows), repeats
            scores = generator.multivariate_normal(np.zeros(len(own)), correlation[np.ix_(own, own)], shape)
            parts = zip(block.variables, block.readings, scores.transpose(2, 0, 1), strict=True)
            values = [each.disturbed(readings, z, noise, shift) for each, readings, z in parts]
            found = self._risks(block.rows, block.variables, block.readings, values).transpose(2, 1, 0)
            risks[:, block.rows] = np.where(np.isnan(found), self.recorded[block.rows], found)
        return risks

    def checked(self) -> "LikelyRisks":
        """For a caller in Python: refusals are an error, and what was assumed is a warning."""
        for found in self.refusals:
            example = f'ranges={{"{found.columns[0]}": (LOW, HIGH)}}'
            raise InputError(f"X: {found}. State its range, as in Uncertainty(errors, {example}).")
        for note in self.sampler.notes:
            warnings.warn(note, PopulationWarning, stacklevel=4)
        return self

    def _draws(
        self, varying: pd.DataFrame | Collection[str] | None, count: int, blanks: bool = True
    ) -> Iterator[Draws]:
        if isinstance(varying, pd.DataFrame):
            cells = varying[self.frame.columns].to_numpy(bool)
        else:
            cells = np.array([varying is None or name in varying for name in self.frame])
        cells = (
            cells & ~refused(self.refusals, len(self.x))[:, None] & (blanks or self.frame.notna().to_numpy())
        )
        return self.sampler.draws(self.frame, pd.DataFrame(cells, columns=self.frame.columns), count)

    def _risks(
        self, rows: Array, variables: list[Variable], readings: list[Array], values: list[Array]
    ) -> Array:
        """Shape (times, rows, draws)."""
        fitted, count = self.model.preprocessor_, values[0].shape[1]
        written = [
            pair
            for each, *own in zip(variables, readings, values, strict=True)
            for pair in each.encoded(*own)
        ]
        columns = np.array([j for j, _ in written])
        changed = np.array([own for _, own in written], dtype=float)
        if fitted.offset_[columns].any() or (fitted.divisor_[columns] != 1).any():
            changed -= fitted.offset_[columns, None, None]
            changed /= fitted.divisor_[columns, None, None]
        risks = np.empty((self.recorded.shape[1], len(rows), count))
        width = len(columns) if self._additive else self.x.shape[1]
        size = max(_CELLS // (count * max(width, len(risks))), 1)
        for part in (slice(first, first + size) for first in range(0, len(rows), size)):
            forecast = self._forecast(rows[part], columns, changed[:, part])
            risks[:, part] = self._read(forecast).T.reshape(len(risks), -1, count)
        return risks

    def _forecast(self, rows: Array, columns: Array, values: Array) -> Forecast:
        """With `values` (columns, rows, draws) in these encoded columns."""
        predictor, count = self.model.predictor_, values.shape[2]
        if isinstance(predictor, Linked) and self._additive and (terms := predictor.terms):
            before = terms(columns, torch.from_numpy(self.x[np.ix_(rows, columns)])).sum(dim=1)
            after = terms(columns, torch.from_numpy(values.reshape(len(columns), -1).T)).sum(dim=1)
            rest = predictor.risk(torch.from_numpy(self.x[rows])) - before
            return predictor.at_risk(after + rest.repeat_interleave(count))
        x = np.repeat(self.x[rows].T, count, axis=1)
        x[columns] = values.reshape(len(columns), -1)
        return predictor.forecast(torch.from_numpy(x.T))

    @cached_property
    def _additive(self) -> bool:
        """Whether the score is a sum over the columns, so that a draw costs only its own."""
        return isinstance(self.model.predictor_, Linked) and self.model.predictor_.terms is not None

    def _read(self, forecast: Forecast) -> Array:
        return (
            forecast.risk[:, None]
            if self.times is None
            else -np.expm1(-forecast.cumulative_hazard(self.times))
        )


def likely_ends(
    model: Uncertain, X: Any, times: Array | None, uncertainty: Any, level: float, repeat: bool
) -> tuple[Array, Array]:
    """Of each row's probability of the event, shape (rows, times), or of its score, shape (rows,)."""
    predictor = model.predictor_
    # Where every curve follows from the score, its two ends give those of all times.
    linked = predictor if isinstance(predictor, Linked) and predictor.ordered_by_risk else None
    risks = LikelyRisks(model, X, None if linked else times, uncertainty).checked()
    summary = risks.summary(level=level, true=not repeat, second=repeat)
    found = summary.true or summary.second
    assert found is not None
    if times is None:
        return found.low[:, 0], found.high[:, 0]
    if linked is None:
        return found.low, found.high
    low, high = (1 - linked.at_risk(tensor(end[:, 0])).survival(times) for end in (found.low, found.high))
    return low, high


def crossing_chances(
    model: Uncertain, X: Any, threshold: float, times: Array | None, uncertainty: Any, repeat: bool
) -> Array:
    """For one time, or for the score. Shape (rows,)."""
    summary = (
        LikelyRisks(model, X, times, uncertainty).checked().summary(threshold, true=not repeat, second=repeat)
    )
    found = summary.true or summary.second
    assert found is not None
    return found.crossing[:, 0]


class _Drawn:
    """Some rows' drawn `risks`, shape (rows, draws), which came from these independent normal `scores`.

    A control variate sharpens their shares. The linear function of the scores that is closest to a row's
    risks is exactly normal, so its own draws show how far the same draws overfill or underfill a tail.
    """

    def __init__(self, risks: Array, recorded: Array, scores: Array, threshold: float | None) -> None:
        self.recorded, self.scores, self.threshold = recorded[:, None], scores, threshold
        self.valid = ~np.isnan(risks)
        self.counts, self.is_whole = self.valid.sum(axis=1), self.valid.all(axis=1)
        self.sorted = np.sort(risks, axis=1)
        self.changes = risks - self.recorded
        self.changes[~np.isfinite(self.changes)] = 0

    @cached_property
    def move(self) -> Array:
        return np.abs(self.changes).sum(axis=1) / np.where(self.counts, self.counts, np.nan)

    @cached_property
    def above(self) -> Array:
        return (self.changes >= self.threshold - _SLACK - self.recorded) & self.valid

    @cached_property
    def crossing(self) -> Array:
        if self.threshold is None:
            return np.full(len(self.counts), np.nan)
        count, total = np.count_nonzero(self.above, axis=1), self.sorted.shape[1]
        share = count / np.where(self.counts, self.counts, np.nan)
        if len(rows := np.flatnonzero(self._linear[2] * count * (total - count))):
            linear, above, own = self._linear[0][rows], self.above[rows], share[rows]
            ends = np.take_along_axis(np.sort(linear, axis=1), total - count[rows, None] - [1, 0], axis=1)
            cut = ends.mean(axis=1)
            both = np.count_nonzero(above & (linear > cut[:, None]), axis=1) / total
            share[rows] += ((both - own**2) / (own - own**2)).clip(0, 1) * (ndtr(-cut) - own)
        return np.where(self.recorded[:, 0] >= self.threshold - _SLACK, 1 - share, share)

    def ends(self, level: float, in_levels: bool) -> tuple[Array, Array]:
        """They leave out equal tails. If the draws are all `in_levels`, one takes what the other leaves."""
        (linear, explained, usable), tail = self._linear, (1 - level) / 2
        nominal, last = tail * self.counts, np.maximum(self.counts - 1, 0)
        below, beyond = (
            (nominal + usable * explained * (np.count_nonzero(side, axis=1) - nominal))
            .astype(int)
            .clip(0, last // 2)
            for side in (linear < ndtri(tail), linear > -ndtri(tail))
        )

        def at(places: Array) -> Array:
            return self.sorted[np.arange(len(places)), places]

        low, high = at(below), at(last - beyond)
        if not in_levels:
            return low, high
        lower = at(last - below - beyond + np.count_nonzero(self.sorted < low[:, None], axis=1))
        higher = at(below + beyond - np.count_nonzero(self.sorted > high[:, None], axis=1))
        from_above = high - lower >= higher - low
        return np.where(from_above, low, higher), np.where(from_above, lower, high)

    def best_repeat(self, block: Draws) -> tuple[Array, Array]:
        """By the share of the variance that lies between the bins of each input's second reading."""
        outcome, total = self.changes, self.changes.shape[1]
        if self.threshold is not None:
            count = np.count_nonzero(self.above, axis=1)
            in_doubt = np.minimum(count, self.counts - count) >= _FEWEST_ACROSS
            outcome = np.where(in_doubt[:, None], self.above, outcome)
        outcome = (outcome - (outcome.sum(axis=1) / self.counts.clip(min=1))[:, None]) * self.valid
        variance, shares = np.einsum("ij,ij->i", outcome, outcome), []
        for variable, values in zip(block.variables, block.second, strict=True):
            bins = variable.bins(values)
            width = int(bins.max()) + 1
            bins = (bins + width * np.arange(len(bins))[:, None]).ravel()
            sums, sizes = (
                np.bincount(bins, w, width * len(outcome)).reshape(-1, width) for w in (outcome.ravel(), None)
            )
            shares.append((sums**2 / sizes.clip(min=1)).sum(axis=1) / variance.clip(min=1e-300))
        tells = variance > total * _SLACK**2
        names = np.array([each.name for each in block.variables], dtype=object)
        return np.where(tells, names[np.argmax(shares, axis=0)], ""), np.where(
            tells, np.max(shares, axis=0), 0
        )

    @cached_property
    def _linear(self) -> tuple[Array, Array, Array]:
        """That function's standardised draws, the share of the variance that it explains, and its rows."""
        scores, centred = self.scores, self.changes - self.changes.mean(axis=1, keepdims=True)
        if not 1 < scores.shape[1] <= len(scores) / _DRAWS_FOR_EACH_SLOPE:
            return centred, np.zeros(len(centred)), np.zeros(len(centred), dtype=bool)
        products, variance = centred @ scores, np.einsum("ij,ij->i", centred, centred)
        slopes = np.linalg.solve(scores.T @ scores, products.T).T
        explained = ((slopes * products).sum(axis=1) / variance.clip(min=1e-300)).clip(0, 1)
        slopes /= np.linalg.norm(slopes, axis=1, keepdims=True).clip(min=1e-300)
        return slopes @ scores.T, explained, self.is_whole & (variance > len(scores) * _SLACK**2)
