"""What an `Uncertainty` is likely to do to a cohort's risks and decisions: in all, and input by input.

A site's scenarios follow Luijken, Song and Groenwold (2022), in Diagnostic and Prognostic Research. Where an
input's figures rest on a sample of the rows, most of those lie near the threshold.
"""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from robustsurv.assessment.decisions import NOTABLE_CHANGE
from robustsurv.assessment.likely_data import (
    CHANCE_EDGES,
    LARGEST_FACTOR,
    RANGE_LEVEL,
    TOLERATED_SHARE,
    LikelyEffects,
    Precision,
    RiskBin,
    RiskMoves,
    UncertainInput,
)
from robustsurv.assessment.replicate_check import check_replicates
from robustsurv.assessment.site_scenarios import Scored, describe_spread, site_scenarios
from robustsurv.assessment.stated_errors import StatedErrors
from robustsurv.data.new_rows import ignoring_extrapolation, refused
from robustsurv.errors import InputError
from robustsurv.models.fitted import FittedModel
from robustsurv.models.likely import LikelyRange, LikelyRisks
from robustsurv.outcomes import Array
from robustsurv.predictors.base import Linked
from robustsurv.predictors.causes import Causes
from robustsurv.uncertainty.categories import CategoryVariable
from robustsurv.uncertainty.errors import NumberError
from robustsurv.uncertainty.uncertainty import Uncertainty

# The most rows for the whole cohort's figures, for one input's, and for each step towards a precision.
_ROWS, _ROWS_OF_INPUT, _ROWS_OF_STEP = 5000, 1000, 300
# Those are divided by this if each draw takes a pass through trees, a network or a user's function.
_SLOW = 3
# All rows share their draws, so a rare wrong level needs more of them than a number's noise does.
_DRAWS, _DRAWS_WITH_LEVELS = 256, 512
# Of many inputs, so many are studied alone, and so many get scenarios and a precision.
_STUDIED, _LEADING = 30, 6
_BINS, _FEWEST_IN_BIN = 16, 10
_STEPS, _CLOSE_ENOUGH = 5, 0.01


def likely_effects(
    model: FittedModel, X: pd.DataFrame, errors: StatedErrors, scored: Scored, threshold: float | None
) -> LikelyEffects:
    """The expected changes of side, what each input adds to them, and what another site would see.

    Args:
        model: Of one cause. Its own population tells of the error-free values, and never `X`.
        X: Indexed as the rows of the `errors` are.
        scored: The risks that the page scores, and the models that gave them.
    """
    with ignoring_extrapolation():
        whole = LikelyRisks(model, X, np.array([scored.at]), errors.uncertainty)
        study = _Study(whole, threshold)
        inputs = study.inputs()
        leading = [each.column for each in inputs if each.from_error][:_LEADING]
        precisions = {name: study.precision([name]) for name in leading}
        erring = study.lab.columns
        together = precisions[erring[0]] if len(erring) == len(leading) == 1 else study.precision(erring)
        scored_rows, scenarios, notes = site_scenarios(scored, whole.frame, study.lab, leading, threshold)
        of_training = scored.fold is not None
        checked = check_replicates(model, X, errors, scored.at, threshold, scored.patient, of_training)
        found, blanks = study.found, study.rows.blank.any().any()
        return LikelyEffects(
            source="given" if errors.stated.errors or errors.replicates else "model",
            threshold=threshold,
            rows=study.count,
            refused=len(X) - study.count,
            sampled_rows=len(study.rows.weights),
            true=study.rows.moves(study.summary.true) if study.summary.true else None,
            second=study.rows.moves(study.summary.second or found),
            basis="second" if study.of_second else "true",
            from_errors=study.alone(erring, blank=False) if blanks else None,
            from_missing=study.alone(whole.sampler.names, blank=True) if blanks else None,
            by_chance=None if threshold is None else study.by_chance(),
            bins=study.bins(),
            inputs=tuple(replace(each, precision=precisions.get(each.column)) for each in inputs),
            precision=together,
            scored_rows=scored_rows,
            scenarios=scenarios,
            replicates=checked,
            notes=(*whole.sampler.notes, *notes),
            uncertainty=study.lab.as_json(),
        )


@dataclass(frozen=True)
class _Rows:
    """A sample, of which each row stands for its weight in rows of the cohort."""

    risks: LikelyRisks
    weights: Array
    threshold: float | None

    @cached_property
    def blank(self) -> pd.DataFrame:
        return self.risks.frame.isna()

    def thinned(self, count: int, sizes: Array) -> "_Rows":
        """About so many, evenly along the recorded risk, and each as likely as its weight times its size."""
        chances = np.minimum(count * (self.weights * sizes) / (self.weights @ sizes), 1)
        if len(chances) <= count and sizes.all():
            return self
        order, risks = np.argsort(self.risks.recorded[:, 0], kind="stable"), self.risks
        kept = np.sort(order[np.diff(np.floor(chances[order].cumsum() + 0.5), prepend=0) > 0])
        weights = self.weights[kept] / chances[kept]
        return _Rows(
            LikelyRisks(risks.model, risks.frame.iloc[kept], risks.times, risks.sampler.uncertainty),
            weights * (self.weights @ (sizes > 0)) / weights.sum(),
            self.threshold,
        )

    def moves(self, found: LikelyRange) -> RiskMoves:
        recorded, low, high, move = (
            np.nan_to_num(each[:, 0]) for each in (self.risks.recorded, found.low, found.high, found.move)
        )
        rise = fall = both = None
        if self.threshold is not None:
            changes, above = self.weights * np.nan_to_num(found.crossing[:, 0]), recorded >= self.threshold
            rise, fall = float(changes[~above].sum()), float(changes[above].sum())
            both = rise + fall
        notable = np.maximum(high - recorded, recorded - low) >= NOTABLE_CHANGE
        return RiskMoves(
            change_side=both,
            rise=rise,
            fall=fall,
            notable=float(self.weights @ notable),
            median=self._quantile(move, 0.5),
            percentile_90=self._quantile(move, 0.9),
            mean=float(np.average(move, weights=self.weights)),
            width=self._quantile(high - low, 0.5),
        )

    def _quantile(self, values: Array, share: float) -> float:
        order = np.argsort(values)
        below = self.weights[order].cumsum() - self.weights[order] / 2
        return float(np.interp(share * self.weights.sum(), below, values[order]))


class _Study:
    """The figures that need no outcome."""

    def __init__(self, whole: LikelyRisks, threshold: float | None) -> None:
        self.whole, self.threshold, self.lab = whole, threshold, whole.sampler.uncertainty
        self.answered = ~refused(whole.refusals, len(whole.frame))
        self.count = int(self.answered.sum())
        if not self.count:
            raise InputError(f"Uncertainty: in every row, {whole.refusals[0].reason}. Give it a --range.")
        has_truth = not self.lab.without_truth
        self.of_second = not has_truth or any(
            self.lab.errors[n].reference == "first" for n in self.lab.columns
        )
        everyone = _Rows(whole, np.ones(len(whole.frame)), threshold)
        most = self.most(_ROWS)
        if self.count <= most and not self.answered.all():
            most = self.count
        self.rows = everyone.thinned(most, self.answered.astype(float))
        risks, draws = self.rows.risks, self._draws(self.lab.columns)
        # The best repeat goes by the error-free values, if those are asked for.
        self.summary = risks.summary(
            threshold, RANGE_LEVEL, true=not self.of_second, second=True, best_repeat=True, draws=draws
        )
        self.found = self._of_basis(self.summary.true, self.summary.second)
        if has_truth and self.of_second:
            self.summary = replace(self.summary, true=risks.summary(threshold, RANGE_LEVEL, draws=draws).true)
        self.crossing = np.nan_to_num(self.found.crossing[:, 0])

    def most(self, rows: int) -> int:
        """Fewer for a slow model, and for many inputs."""
        model, sampler = self.whole.model, self.whole.sampler
        predictor = model.predictor_
        is_formula = getattr(model, "domain_", None) and not isinstance(predictor, Causes)
        is_quick = is_formula or (isinstance(predictor, Linked) and predictor.terms)
        return int(rows / (1 if is_quick else _SLOW) / math.sqrt(max(len(sampler.erring) / 5, 1)))

    def by_chance(self) -> tuple[int, int, int]:
        classes = np.digitize(self.crossing, CHANCE_EDGES)
        _, some, likely = (round(each) for each in np.bincount(classes, self.rows.weights, 3).tolist())
        return self.count - some - likely, some, likely

    def bins(self) -> tuple[RiskBin, ...]:
        """Rows of one risk share a bin, and none is so small that it would show single patients."""
        risk, weights = self.rows.risks.recorded[:, 0], self.rows.weights
        ends = (np.where(np.isnan(end[:, 0]), risk, end[:, 0]) for end in (self.found.low, self.found.high))
        table, size = np.column_stack([risk, *ends, self.crossing]), max(len(risk) // _BINS, _FEWEST_IN_BIN)
        above, bins = risk >= (self.threshold or 0), []
        for side in (np.flatnonzero(~above), np.flatnonzero(above)):
            side, cuts = side[np.argsort(risk[side])], [0]
            for place in np.flatnonzero(np.diff(risk[side]) > 1e-12) + 1:
                cuts += [int(place)] * bool(place - cuts[-1] >= size and len(side) - place >= _FEWEST_IN_BIN)
            for rows in np.split(side, cuts[1:]) if len(side) >= _FEWEST_IN_BIN else ():
                mean, low, high, chance = np.average(table[rows], 0, weights[rows]).tolist()
                crossing = None if self.threshold is None else chance
                bins.append(RiskBin(round(weights[rows].sum()), mean, low, high, crossing))
        return tuple(bins)

    def inputs(self) -> list[UncertainInput]:
        """Without their precisions."""
        sampler, best = self.whole.sampler, self.summary.best_repeat
        assert best is not None
        missing = self.whole.frame[self.answered].isna().sum()
        names = [name for name in sampler.names if name in self.lab.columns or missing[name]]
        in_doubt = self.rows.weights * (self.threshold is None or self.crossing >= CHANCE_EDGES[0])
        repeats = {name: round(in_doubt @ (best[:, 0] == name)) for name in names}
        studied = sorted(names, key=lambda name: (-repeats[name], -self._shifted(name, len(names))))[
            :_STUDIED
        ]
        found, described = [], self.lab.describe()
        for name in names:
            error = self.lab.errors[name] if name in described else None
            pairs = error.pairs if error else 0
            if isinstance(pairs, dict):
                pairs = round(sum(sum(row.values()) for row in pairs.values()))
            is_studied = name in studied
            found.append(
                UncertainInput(
                    column=name,
                    kind="category" if isinstance(sampler.variable(name), CategoryVariable) else "number",
                    error=described.get(name),
                    pairs=pairs,
                    reference=error.reference if error else None,
                    centred=name in sampler.centred,
                    missing=int(missing[name]),
                    from_error=self.alone([name], blank=False) if is_studied and error else None,
                    from_missing=self.alone([name], blank=True) if is_studied and missing[name] else None,
                    best_repeat=repeats[name],
                    precision=None,
                )
            )
        return sorted(found, key=_effect, reverse=True)

    def alone(self, names: Collection[str], blank: bool) -> RiskMoves:
        """If only these inputs' recorded values were uncertain, or only their missing ones."""
        if not (blank or self.rows.blank.any().any()) and set(names) == set(self.lab.columns):
            return self.rows.moves(self.found)
        # Only few rows have a gap, so a smaller sample would miss them and save little.
        rows = self.rows if blank or len(names) > 1 else self._rows_of_input
        cells = (rows.blank == blank) & rows.blank.columns.isin(list(names))
        return rows.moves(self._range(rows.risks, self._draws(names), cells))

    def precision(self, names: Sequence[str]) -> Precision | None:
        """Of these inputs, scaled together."""
        if self.threshold is None or self.lab.scaled(0, names) == self.lab:
            return None
        now, most = float(self.rows.weights @ self.crossing), TOLERATED_SHARE * self.count

        def changes(factor: float) -> float:
            return self._changes(self.lab.scaled(factor, names)) * self._correction

        far = float(LARGEST_FACTOR if now < most else 0)
        there = changes(far)
        verdict: Literal["already", "enough"] = "already" if now < most else "enough"
        if_exact = None if now < most else there
        if (there < most) == (now < most):
            return Precision("already" if now < most else "not even exact", None, None, if_exact)
        factor = _factor(changes, most, *sorted([(1.0, now), (far, there)]))
        error = describe_spread(self.lab.errors[names[0]].scaled(factor)) if len(names) == 1 else None
        return Precision(verdict, factor, error, if_exact)

    @cached_property
    def _sizes(self) -> Array:
        """Half of a sample goes to the rows that may change side, and half to all alike."""
        mean = np.average(self.crossing, weights=self.rows.weights)
        return self.crossing + (mean or 1)

    @cached_property
    def _rows_of_input(self) -> _Rows:
        return self.rows.thinned(self.most(_ROWS_OF_INPUT), self._sizes)

    @cached_property
    def _rows_of_step(self) -> _Rows:
        return self.rows.thinned(self.most(_ROWS_OF_STEP), self._sizes)

    @cached_property
    def _pinned(self) -> FittedModel:
        """The model whose population of true values stays as it is, while the readings' errors are scaled."""
        errors = {}
        for name in self.lab.columns:
            error, source = self.lab.errors[name], getattr(self.whole.sampler.variable(name), "source", None)
            if source is None and isinstance(error, NumberError) and not error.population:
                source = replace(error, bias=0.0, relative_bias=0.0)
            errors[name] = source or error
        model = self.whole.model
        assert isinstance(model, FittedModel)
        return model.with_uncertainty(Uncertainty(self.lab.errors | errors), of_training=True)

    @cached_property
    def _correction(self) -> float:
        """Brings the small sample's count to that of the page."""
        sampled = self._changes(self.lab)
        return float(self.rows.weights @ self.crossing) / sampled if sampled else 1

    def _changes(self, lab: Uncertainty) -> float:
        rows = self._rows_of_step
        risks = LikelyRisks(self._pinned, rows.risks.frame, self.whole.times, lab)
        found = self._range(risks, self._draws(self.lab.columns) // 2)
        return float(rows.weights @ np.nan_to_num(found.crossing[:, 0]))

    def _range(self, risks: LikelyRisks, draws: int, cells: pd.DataFrame | None = None) -> LikelyRange:
        second = self.of_second
        found = risks.summary(
            self.threshold, RANGE_LEVEL, true=not second, second=second, varying=cells, draws=draws
        )
        return self._of_basis(found.true, found.second)

    def _of_basis(self, true: LikelyRange | None, second: LikelyRange | None) -> LikelyRange:
        found = second if self.of_second else true
        assert found is not None
        return found

    def _draws(self, names: Collection[str]) -> int:
        erring = (each for each in self.whole.sampler.erring if each.name in names)
        return _DRAWS_WITH_LEVELS if any(isinstance(each, CategoryVariable) for each in erring) else _DRAWS

    def _shifted(self, name: str, inputs: int) -> float:
        """A quick measure of an input's effect, where they are too many to study."""
        if inputs <= _STUDIED:
            return 0
        risks = self._rows_of_step.risks
        return float(np.abs(risks.disturbed([name]) - risks.recorded).mean())


def _effect(each: UncertainInput) -> tuple[float, float]:
    parts = [moves for moves in (each.from_error, each.from_missing) if moves]
    return sum(moves.change_side or 0 for moves in parts), sum(moves.mean for moves in parts)


def _factor(
    changes: Callable[[float], float], wanted: float, under: tuple[float, float], over: tuple[float, float]
) -> float:
    """At which the `changes` are those `wanted`, from a factor and its changes on either side.

    Variances add, and changes grow about as a standard deviation does. So this interpolates the squares.
    """
    for step in range(_STEPS + 1):
        (low, few), (high, many) = under, over
        factor = math.sqrt(low**2 + (high**2 - low**2) * (wanted**2 - few**2) / (many**2 - few**2))
        if step == _STEPS or abs((found := changes(factor)) - wanted) <= _CLOSE_ENOUGH * wanted:
            break
        under, over = ((factor, found), over) if found < wanted else (under, (factor, found))
    return factor
