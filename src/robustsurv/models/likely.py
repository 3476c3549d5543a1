"""Each patient's likely risks under an `Uncertainty`: their range, a threshold's side, and what to repeat."""

import warnings
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import pandas as pd
import torch

from robustsurv.data.new_rows import Refusal, refused
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.data.text import quoted
from robustsurv.errors import InputError, PopulationWarning, UnsupportedError
from robustsurv.forecast import Forecast
from robustsurv.outcomes import Array, check_level
from robustsurv.predictors.base import Linked, Predictor, hazards_at, tensor
from robustsurv.predictors.many_draws import has_few_scores, probabilities
from robustsurv.uncertainty.categories import CategoryVariable
from robustsurv.uncertainty.drawn_risks import DrawnRisks
from robustsurv.uncertainty.draws import DRAWS, Draws, Sampler
from robustsurv.uncertainty.uncertainty import Uncertainty, as_uncertainty
from robustsurv.uncertainty.variable import Variable

# Encoded cells, or risks at all times, that are held at once.
_CELLS = 2**21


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
        self.recorded = self._of(self.x)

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
        if true and (unknown := self.sampler.uncertainty.without_truth):
            raise InputError(
                f"Uncertainty: two readings of {quoted(unknown)} say what a second reading would show, and "
                "not which level is true. Ask about a second reading, with repeat=True. Or, if one of the "
                'two is the truth, say so with from_replicates(first, second, reference="second").'
            )
        zero = np.where(refused(self.refusals, len(self.x))[:, None], np.nan, np.zeros_like(self.recorded))
        start = np.array([self.recorded + zero] * 2 + [zero, zero + (np.nan if threshold is None else 0)])
        found = {repeat: start.copy() for repeat, wanted in enumerate((true, second)) if wanted}
        names, settles = np.full(zero.shape, "", dtype=object), zero.copy()
        are_chances = self.times is not None
        for block in self._draws(varying, draws):
            for repeat, figures in found.items():
                values = block.second if repeat else block.true
                risks = self._risks(block.rows, block.variables, block.readings, values)
                scores = block.scores if repeat else block.scores[:, : len(block.variables)]
                in_levels = _in_levels(block.variables)
                for time, own in enumerate(risks):
                    drawn = DrawnRisks(own, self.recorded[block.rows, time], scores, threshold, are_chances)
                    figures[:, block.rows, time] = [*drawn.ends(level, in_levels), drawn.move, drawn.crossing]
                    if best_repeat and repeat == min(found):
                        names[block.rows, time], settles[block.rows, time] = drawn.best_repeat(block)
        ranges = [LikelyRange(*found[repeat]) if repeat in found else None for repeat in (0, 1)]
        return LikelySummary(ranges[0], ranges[1], *((names, settles) if best_repeat else (None, None)))

    def disturbed(
        self,
        columns: Collection[str],
        *,
        repeats: int = 1,
        seed: int = 0,
        normal: Mapping[str, Array] | None = None,
    ) -> Array:
        """The risks if these columns' readings had their errors once more, shape (repeats, rows, times).

        Unlike the draws of `summary`, each row gets its own errors, as a cohort's scores need. Blanks stay,
        and a row stays as recorded where the model has no value.

        Args:
            normal: For each column, its errors' normal scores, shape (rows, repeats), so that two models
                can meet the same ones. By default they are drawn.
        """
        variables = [each for each in self.sampler.erring if each.name in columns]
        correlation = self.sampler.uncertainty.correlation([each.name for each in variables])
        risks, generator = np.repeat(self.recorded[None], repeats, axis=0), np.random.default_rng(seed)
        for block in self._draws([each.name for each in variables], repeats, blanks=False):
            own = [variables.index(each) for each in block.variables]
            shape = len(block.rows), repeats
            if normal is None:
                scores = generator.multivariate_normal(
                    np.zeros(len(own)), correlation[np.ix_(own, own)], shape
                )
            else:
                scores = np.stack([normal[each.name][block.rows] for each in block.variables], axis=2)
            parts = zip(block.variables, block.readings, scores.transpose(2, 0, 1), strict=True)
            values = [each.disturbed(readings, z) for each, readings, z in parts]
            found = self._risks(block.rows, block.variables, block.readings, values).transpose(2, 1, 0)
            risks[:, block.rows] = np.where(np.isnan(found), self.recorded[block.rows], found)
        return risks

    def _draws(
        self, varying: pd.DataFrame | Collection[str] | None, count: int, blanks: bool = True
    ) -> Iterator[Draws]:
        if isinstance(varying, pd.DataFrame):
            cells = varying[self.frame.columns].to_numpy(bool)
        else:
            cells = np.array([varying is None or name in varying for name in self.frame])
        cells = cells & ~refused(self.refusals, len(self.x))[:, None]
        cells &= blanks or self.frame.notna().to_numpy()
        return self.sampler.draws(self.frame, pd.DataFrame(cells, columns=self.frame.columns), count)

    def _risks(
        self, rows: Array, variables: list[Variable], readings: list[Array], values: list[Array]
    ) -> Array:
        """Shape (times, rows, draws)."""
        fitted, count = self.model.preprocessor_, values[0].shape[1]
        parts = zip(variables, readings, values, strict=True)
        written = [pair for each, *own in parts for pair in each.encoded(*own)]
        columns = np.array([j for j, _ in written])
        changed = np.array([own for _, own in written], dtype=float)
        if fitted.offset_[columns].any() or (fitted.divisor_[columns] != 1).any():
            changed -= fitted.offset_[columns, None, None]
            changed /= fitted.divisor_[columns, None, None]
        risks = np.empty((self.recorded.shape[1], len(rows), count))
        width = len(columns) if self._additive else self.x.shape[1]
        size = max(_CELLS // (count * max(width, len(risks))), 1)
        for part in (slice(first, first + size) for first in range(0, len(rows), size)):
            found = self._changed(rows[part], columns, changed[:, part], _in_levels(variables))
            risks[:, part] = found.T.reshape(len(risks), -1, count)
        return risks

    def _changed(self, rows: Array, columns: Array, values: Array, in_levels: bool) -> Array:
        """With `values` (columns, rows, draws) in these encoded columns. Shape (rows * draws, times)."""
        predictor, count = self.model.predictor_, values.shape[2]
        if isinstance(predictor, Linked) and self._additive and (terms := predictor.terms):
            before = terms(columns, torch.from_numpy(self.x[np.ix_(rows, columns)])).sum(dim=1)
            after = terms(columns, torch.from_numpy(values.reshape(len(columns), -1).T)).sum(dim=1)
            rest = predictor.risk(torch.from_numpy(self.x[rows])) - before
            return self._read(predictor.at_risk(after + rest.repeat_interleave(count)))
        x = np.repeat(self.x[rows].T, count, axis=1)
        x[columns] = values.reshape(len(columns), -1)
        if self.times is None or not has_few_scores(predictor):
            return self._of(x.T)
        # Each row's own error of interpolation is taken out, so that a draw that changes nothing stays put.
        found = probabilities(predictor, np.hstack([x, self.x[rows].T]).T, self.times, exact=in_levels)
        drawn, own = np.split(found, [x.shape[1]])
        return (drawn + (self.recorded[rows] - own).repeat(count, axis=0)).clip(0, 1)

    @cached_property
    def _additive(self) -> bool:
        """Whether the score is a sum over the columns, so that a draw costs only its own."""
        return isinstance(self.model.predictor_, Linked) and self.model.predictor_.terms is not None

    def _of(self, x: Array) -> Array:
        """For encoded rows, shape (rows, times)."""
        predictor, rows = self.model.predictor_, torch.from_numpy(x)
        if self.times is None:
            return self._read(predictor.forecast(rows))
        return -np.expm1(-hazards_at(predictor, rows, self.times))

    def _read(self, forecast: Forecast) -> Array:
        if self.times is None:
            return forecast.risk[:, None]
        return -np.expm1(-forecast.cumulative_hazard(self.times))


def checked_uncertainty(model: Uncertain, uncertainty: Any) -> Uncertainty:
    """In the model's spelling, if its columns can have these errors."""
    return Sampler(model.preprocessor_.schema_, as_uncertainty(uncertainty)).uncertainty


def likely_ends(
    model: Uncertain, X: Any, times: Array | None, uncertainty: Any, level: float, repeat: bool
) -> tuple[Array, Array]:
    """Of each row's probability of the event, shape (rows, times), or of its score, shape (rows,)."""
    predictor = model.predictor_
    # Where every curve follows from the score, its two ends give those of all times.
    linked = predictor if isinstance(predictor, Linked) and predictor.ordered_by_risk else None
    found = _one_range(LikelyRisks(model, X, None if linked else times, uncertainty), repeat, level=level)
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
    return _one_range(LikelyRisks(model, X, times, uncertainty), repeat, threshold=threshold).crossing[:, 0]


def _in_levels(variables: list[Variable]) -> bool:
    """Whether the draws take only a few values."""
    return all(isinstance(each, CategoryVariable) for each in variables)


def _one_range(risks: LikelyRisks, repeat: bool, **question: Any) -> LikelyRange:
    """For a caller in Python: refusals are an error, and what was assumed is a warning."""
    for refusal in risks.refusals:
        example = f'ranges={{"{refusal.columns[0]}": (LOW, HIGH)}}'
        raise InputError(f"X: {refusal}. State its range, as in Uncertainty(errors, {example}).")
    summary = risks.summary(true=not repeat, second=repeat, **question)
    for note in risks.sampler.notes:
        warnings.warn(note, PopulationWarning, stacklevel=4)
    found = summary.true or summary.second
    assert found is not None
    return found
