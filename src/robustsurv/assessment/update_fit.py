"""One model's update on one cohort: its checks, its held-out risks, and the model that it gives."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from robustsurv.archive import text_array
from robustsurv.assessment.application import Application
from robustsurv.assessment.comparison_data import Refit, Update
from robustsurv.assessment.development import InputEffect, Ratio
from robustsurv.assessment.model_effects import sensible_amount
from robustsurv.assessment.model_threat import own_threat
from robustsurv.assessment.refitting import Refitted
from robustsurv.assessment.sample import FEWEST_EVENTS, Sample
from robustsurv.assessment_record import AssessmentRecord
from robustsurv.data.added_columns import with_added
from robustsurv.data.columns import labels
from robustsurv.data.files.cohort import read_cohort
from robustsurv.data.files.model_cohort import ModelCohort
from robustsurv.data.files.questions import DoubtError
from robustsurv.data.new_rows import refused
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.data.splits import assign_folds, make_cohort
from robustsurv.data.text import matches
from robustsurv.data.values import mark_as_read, readings_of
from robustsurv.errors import InputError, UndefinedError
from robustsurv.importers.equations.importing import from_equation
from robustsurv.importers.equations.model import EquationModel
from robustsurv.importers.equations.updating import DIGITS, AddedInput, EquationChange, updated_document
from robustsurv.importers.equations.writing import document_text
from robustsurv.metrics.follow_up import SAME_TIME
from robustsurv.metrics.recalibration import SAME_PREDICTION, finite_ends
from robustsurv.models.base import SurvivalModel
from robustsurv.models.updated import UpdatedModel
from robustsurv.outcomes import Array
from robustsurv.predictors.base import tensor
from robustsurv.wording import counted, duration, listed, significant

FOLDS = 10
# With 20 events, chance alone puts a baseline hazard off by a fifth, as much as an update is meant to mend.
FEWEST_FOR_BASELINE, EVENTS_PER_COEFFICIENT = 20, 10
# A model that gives a survival of 0 stands for it by a hazard of about 690.
_CERTAIN = 600
UPDATED = " (updated)"


@dataclass(frozen=True)
class UpdateFit:
    """Its `columns` are the model's score, and then the `terms` of the `markers`, which are the added inputs.

    Attributes:
        spellings: How the file writes the markers' levels.
    """

    applied: Application
    refit: Refit
    markers: pd.DataFrame
    spellings: dict[str, dict[str, str]]

    @classmethod
    def checked(cls, applied: Application, refit: Refit, add: list[str]) -> Self:
        markers, spellings = _read_markers(applied, add) if add else (applied.X[[]], {})
        applied = applied.only(markers.index, "They repeat an earlier row in the added inputs")
        fit = cls(applied, refit, markers.loc[applied.X.index], spellings)
        fit._check_counts()
        fit._check_slope()
        return fit

    @cached_property
    def log_hazard(self) -> Array:
        """The original's at the horizon. It is infinite for a risk of 0 or 1."""
        hazard = self.applied.hazard
        with np.errstate(divide="ignore"):
            return np.log(np.where(hazard > _CERTAIN, np.inf, hazard))

    @cached_property
    def added(self) -> Preprocessor:
        return Preprocessor().fit(self.markers).as_recorded()

    @cached_property
    def terms(self) -> dict[int, tuple[str, str | None]]:
        """The markers' encoded columns that get a coefficient, each with its marker and any level."""
        if self.markers.columns.empty:
            return {}
        added = self.added
        return {
            int(j): (name, level)
            for name, own in added.positions.items()
            for j, level in zip(own, added.levels_.get(name, [None]), strict=True)
            if level is None or level != added.commonest_[name]
        }

    @cached_property
    def columns(self) -> Array:
        added: Any = self.added.transform(self.markers)[:, list(self.terms)].T if self.terms else []
        return np.vstack([self.log_hazard.clip(*finite_ends(self.log_hazard)), *added])

    @cached_property
    def whole(self) -> Refitted:
        return self._fitted(np.ones(len(self.markers), dtype=bool))

    @cached_property
    def cohort(self) -> ModelCohort:
        """With the added inputs among its features."""
        cohort, X = self.applied.cohort, self.applied.X
        features = mark_as_read(X.join(self.markers), readings_of(X) | readings_of(self.markers))
        return replace(cohort, features=features, spellings=self.spellings | cohort.spellings)

    def held_out(self) -> Sample:
        """Each row's risk from a fit without its fold."""
        applied, risk, cut = self.applied, np.empty(len(self.markers)), self.applied.sample.follow_up.outcomes
        fold = assign_folds(make_cohort(applied.X, cut, groups=applied.patient, cause=cut.cause), FOLDS)
        for held in (fold == k for k in np.unique(fold)):
            risk[held] = self._fitted(~held).risk(self.columns[:, held], applied.at)
        return replace(applied.sample, probability=risk, fold=fold)

    def model(self) -> SurvivalModel:
        applied, original = self.applied, self.applied.opened.model
        title, unit = f"{applied.opened.name.removesuffix(UPDATED)}{UPDATED}", applied.units.model_unit
        weights = np.zeros(len(self.added.offset_) if self.terms else 0)
        weights[list(self.terms)] = self.whole.coefficients[1:]
        if isinstance(original, EquationModel):
            return self._equation(original, weights, title)
        state = {
            "at": applied.at,
            "cause": applied.cause or 0,
            "competing": applied.y.competing is not None,
            "ends": finite_ends(self.log_hazard),
            "slope": self.whole.coefficients[0],
            "weights": weights,
            "centre": self.whole.centre,
            "baseline_times": self.whole.times,
            "baseline_log_hazard": self.whole.log_baseline,
            "fitted_on": text_array(applied.y.checksum),
            "title": text_array(title),
            "description": text_array(self._description),
        }
        fitted = original.preprocessor_
        fitted = with_added(fitted, self.added, self.cohort.features) if self.terms else fitted
        arrays = {name: np.array(value) for name, value in state.items()}
        model: Any = UpdatedModel(original=original).restore(fitted, arrays, 0, float(applied.y.time.max()))
        if original.needs_pickle:  # which no file holds, so a later one must show that it is the same
            probes = fitted.encode(_made_up_rows(fitted, self.cohort.features))
            probes = probes[~refused(model.encoded_refusals(probes), len(probes))]
            model.state_ |= {"probes": probes, "scores": model.predictor_.risk(tensor(probes)).numpy()}
        model.time_unit_, model.uncertainty_ = unit, original.uncertainty_
        model.training_uncertainty_ = original.training_uncertainty_
        record = AssessmentRecord.of(original)
        outcome = applied.request.outcome_name or (
            record.outcome_name if applied.cause in (None, 1) else None
        )
        model.assessment_ = replace(record, threat=own_threat(original), outcome_name=outcome)
        return model

    def summary(self, model: SurvivalModel) -> Update:
        scores = [self.applied.sample.score(each, "any") for each in self.whole.estimates]
        slope, ratios = scores.pop(0) if self.refit == "slope" else None, dict[str, list[Ratio]]()
        for (name, level), score in zip(self.terms.values(), scores, strict=True):
            amount = sensible_amount(self.markers[name]) if level is None else 1
            if level is not None and name not in ratios:
                ratios[name] = [Ratio(self._spelt(name, self.added.commonest_[name]), 1, None, None, True)]
            label = f"per {amount:g}" if level is None else self._spelt(name, level)
            value, low, high = np.exp(
                amount * np.array([score.value, score.low, score.high], dtype=float)
            ).tolist()
            ratios.setdefault(name, []).append(Ratio(label, value, low, high, False))
        markers = tuple(InputEffect(name, True, tuple(own), None) for name, own in ratios.items())
        text = document_text(model.document) if isinstance(model, EquationModel) else None
        return Update(self.refit, slope, markers, FOLDS, text)

    @property
    def remarks(self) -> Iterator[str]:
        for name, count in self.markers.isna().sum().loc[lambda counts: counts > 0].items():
            added = self.added
            if name in added.levels_:
                usual = f'commonest level, "{self._spelt(name, added.commonest_[name])}"'
            else:
                usual = f"mean, {added.fill_[added.positions[name][0]]:.4g}"
            yield (
                f'"{name}" is missing in {counted(count, "row")}. There, and for later patients, it takes '
                f"this cohort's {usual}."
            )

    @property
    def _horizon(self) -> str:
        return duration(self.applied.at, self.applied.units.model_unit)

    @property
    def _description(self) -> str:
        parts = ["a new baseline", *["a new slope"] * (self.refit == "slope"), *self.markers]
        incidence = ", as an incidence under competing events" * (self.applied.y.competing is not None)
        text = f"Updated on {len(self.markers):,} rows for {self._horizon}, with {listed(parts)}{incidence}."
        return " ".join(filter(None, [self.applied.opened.model.provenance, text]))

    def _check_counts(self) -> None:
        sample, source = self.applied.sample, self.applied.request.source
        for name in self.markers.columns[self.markers.nunique() < 2]:
            raise InputError(f'--add: "{name}" has fewer than two values in the rows that can be scored.')
        events = int(np.count_nonzero(sample.events_by_patient))
        needed = FEWEST_FOR_BASELINE + EVENTS_PER_COEFFICIENT * ((self.refit == "slope") + len(self.terms))
        if events < needed:
            less = "Refit less or add less" if events >= FEWEST_FOR_BASELINE else "Keep the model as it is"
            raise InputError(
                f"{source}: too few events to update on. {counted(events, 'patient')} had the event by "
                f"{self._horizon}, and this update takes {needed}: {FEWEST_FOR_BASELINE} for the baseline, "
                f"and {EVENTS_PER_COEFFICIENT} for each coefficient. With fewer, it can add more error than "
                f"it mends. {less}, or give more patients or a later --at."
            )
        for name, known in self.markers.notna().items():
            if (cases := len(set(sample.patient[sample.follow_up.event & known]))) < needed:
                raise InputError(
                    f'--add: "{name}" is missing in {(~known).sum():,} of {len(known):,} rows. Of the '
                    f"others, {counted(cases, 'patient')} had the event by {self._horizon}, and this update "
                    f"takes {needed}."
                )
        for name, levels in self.added.levels_.items() if self.terms else ():
            for level in levels:
                cases = len(
                    set(sample.patient[sample.follow_up.event & (labels(self.markers[name]) == level)])
                )
                if cases < FEWEST_EVENTS:
                    raise InputError(
                        f'--add: where "{name}" is "{self._spelt(name, level)}", {counted(cases, "patient")} '
                        f"had the event by {self._horizon}, and a level takes {FEWEST_EVENTS}. Merge it with "
                        "another by --recode."
                    )

    def _check_slope(self) -> None:
        if not np.isfinite(self.log_hazard).any():
            raise InputError("Every risk of the model is exactly 0 or 1, so there is no score to update.")
        if self.refit == "slope" and np.ptp(self.columns[0]) < SAME_PREDICTION:
            raise InputError(
                "The model gives everyone one risk, so it has no slope. Refit only its baseline."
            )
        if (slope := self.whole.coefficients[0]) <= 0:
            raise InputError(
                f"{self.applied.request.source}: the slope is {slope:.2f}, so here the model's higher risks "
                "do not go with more events, and no update can mend that. Check the event's code and the "
                "inputs' units with validate."
            )

    def _fitted(self, rows: Array) -> Refitted:
        applied = self.applied
        try:
            return Refitted.of(applied.y[rows], applied.at, self.columns[:, rows], self.refit == "slope")
        except UndefinedError as error:
            which = "" if rows.all() else " without one of the groups that cross-validate it"
            other = " Or an added input follows from the others." * bool(self.terms)
            raise InputError(
                f"{applied.request.source}: the update cannot be fitted{which}. {error}{other}"
            ) from error

    def _equation(self, original: EquationModel, weights: Array, title: str) -> EquationModel:
        applied, whole, added, shift = self.applied, self.whole, {}, -self.whole.centre
        for name, own in self.added.positions.items() if self.terms else ():
            reading = self.added.readings_.get(name)
            if levels := self.added.levels_.get(name):
                effects = dict(zip(levels, weights[own].tolist(), strict=True))
                added[name] = AddedInput(effects, self.added.commonest_[name], reading)
            else:
                usual, weight = significant(self.added.fill_[own[0]], DIGITS), float(weights[own[0]])
                added[name], shift = AddedInput(weight, usual, reading), shift + weight * usual
        at = min(original.risk_times, key=lambda time: abs(time - applied.at))
        times = [time for time in original.risk_times if time <= applied.y.time.max() * (1 + SAME_TIME)]
        change = EquationChange(
            at=at,
            slope=float(whole.coefficients[0]),
            ends=finite_ends(self.log_hazard),
            added=added,
            baseline={time: whole.baseline_at(time * (1 + SAME_TIME)) + shift for time in times},
            usual_score=float(applied.used.predict(applied.X).mean()),
        )
        document = updated_document(original.document, change, original.schema_.columns)
        about: dict[str, Any] = {
            "name": title,
            "source": self._description,
            "time_unit": applied.units.model_unit,
            "incidence": applied.y.competing is not None,
        }
        about["outcome"] = applied.request.outcome_name or document.outcome
        about["fitted_on"] = [*document.fitted_on, applied.y.checksum]
        rows = self.cohort.features if original.has_rows else None
        model = from_equation(document.model_dump() | about, rows)
        model.uncertainty_ = original.uncertainty_
        return model

    def _spelt(self, name: str, level: str) -> str:
        return self.spellings.get(name, {}).get(level, level)


def _made_up_rows(fitted: Preprocessor, X: pd.DataFrame) -> pd.DataFrame:
    """Each number at its quartiles, with the commonest levels."""
    frame = fitted.read(X)
    quartiles = frame[fitted.numeric_].astype(float).quantile([0.25, 0.5, 0.75])
    return quartiles.assign(**{name: frame[name].mode().get(0) for name in fitted.levels_})[fitted.columns_]


def _read_markers(applied: Application, names: list[str]) -> tuple[pd.DataFrame, dict[str, dict[str, str]]]:
    """As an assessment reads its inputs, with its questions on leaks. Also gives their levels' spellings."""
    source, schema = applied.request.source, applied.opened.model.schema_
    for name in (name for name in names if matches(name, schema.columns)):
        raise InputError(f'--add: "{name}" is an input already. To weigh all inputs anew, use assess.')
    if not schema.named:
        raise InputError("--add: the model's columns have no names. Fit or import it on a dataframe.")
    try:
        read = read_cohort(source, **applied.request.reading.model_dump(exclude_unset=True) | {"only": names})
    except DoubtError:
        raise
    except InputError as error:
        raise InputError(str(error).replace("--only", "--add").replace("`only`", "`add`")) from None
    for name in (name for name in names if not matches(name, read.features.columns)):
        why = "".join(f" ({read.dropped[each]})" for each in matches(name, read.dropped))
        raise InputError(f'--add: "{name}" cannot be an input{why}. If it is one, give --keep too.')
    columns = list(dict.fromkeys(matches(name, read.features.columns)[0] for name in names))
    return read.features[columns].set_axis(read.row_numbers), read.spellings | read.capitals
