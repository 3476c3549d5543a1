"""From a cohort and a design to the winner, and from there to the answer to any question."""

import json
import math
from collections.abc import Sequence
from copy import copy
from dataclasses import asdict, dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from robustsurv.assessment.assessed import Assessed
from robustsurv.assessment.choice import Choice, choose_all, nested_scores
from robustsurv.assessment.cross_validation import CrossValidation, FoldFits, RowScores, choice_terms
from robustsurv.assessment.development import OwnScores
from robustsurv.assessment.folder import is_loadable
from robustsurv.assessment.folds import Folds
from robustsurv.assessment.performance import performance
from robustsurv.assessment.question import horizon, time_unit
from robustsurv.assessment.reasons import notes, reason
from robustsurv.assessment.settings import AssessmentDesign, Question
from robustsurv.assessment.stated_errors import StatedErrors
from robustsurv.assessment_record import STATED, AssessmentRecord
from robustsurv.checksums import digest
from robustsurv.data.new_rows import ignoring_extrapolation
from robustsurv.errors import UndefinedError
from robustsurv.outcomes import Array, Outcomes
from robustsurv.wording import significant

_FAILED = "It could not be fitted."


@dataclass(frozen=True, kw_only=True)
class ReadingNotes:
    """How a cohort's rows were read. `Assessed` describes the fields, of which a catalogue table has few.

    Attributes:
        id: The column that names the patient.
        time_divisor: What the source's times were divided by.
    """

    dropped: dict[str, str]
    rows_left_out: int = 0
    remarks: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)
    spellings: dict[str, dict[str, str]] = field(default_factory=dict)
    capitals: dict[str, dict[str, str]] = field(default_factory=dict)
    outcome: dict[str, Any] = field(default_factory=dict)
    id: str | None = None
    time_divisor: float = 1

    def horizon(self, question: Question, outcomes: Outcomes) -> tuple[float, str | None]:
        """The time of the `question`, and its unit. Refuses those of which the rows cannot speak."""
        unit = time_unit(question.time_unit, self.outcome, self.time_divisor)
        return horizon(question.at, outcomes, unit, self.outcome.get("entry")), unit


@dataclass(frozen=True)
class CandidateComparison:
    """The candidates' fits and scores, and the `choices` among them, in the order of `Folds.choices`."""

    folds: Folds
    design: AssessmentDesign
    fits: dict[str, FoldFits]
    scores: dict[str, RowScores]
    choices: list[Choice]

    @classmethod
    def of(cls, validation: CrossValidation, cores: int | None = None) -> Self:
        """A candidate with a failed fit takes no part, even if that is the winner's on all rows."""
        folds, design, fits = validation.folds, validation.design, validation.run(cores)
        methods, reference = [each.method for each in design.methods], design.reference.method
        while True:
            scores = {name: own.row_scores(folds) for name, own in fits.items() if not own.failure}
            if reference not in scores or scores.keys().isdisjoint(methods):
                causes = "".join(f"\n{name}: {own.failure}" for name, own in fits.items() if own.failure)
                if design.formula:
                    raise UndefinedError(f"the formula cannot be fitted on all folds' rows.{causes}")
                raise UndefinedError(f"no model can be chosen, since these could not be fitted.{causes}")
            choices = choose_all(folds, scores, methods, reference, design.challengers)
            winner = choices[-1].method
            fits[winner].add(validation.on_all_rows(winner))
            if not fits[winner].failure:
                return cls(folds, design, fits, scores, choices)

    def answer(
        self,
        question: Question,
        reading: ReadingNotes,
        by: pd.DataFrame,
        errors: StatedErrors | None = None,
        **private: Any,
    ) -> Assessed:
        """`by` labels each row for each column of the question. `private` are fields of the result."""
        cohort, method, threat = self.folds.cohort, self.choices[-1].method, self.design.threat
        at, unit = reading.horizon(question, cohort.outcomes)
        model: Any = copy(self.fits[method].models[()])  # the answers to other questions share that one
        if lab := errors and errors.uncertainty:
            model = model.with_uncertainty(lab, of_training=True)
        model.time_unit_ = unit
        model.assessment_ = AssessmentRecord(
            method=method,
            threat=threat,
            id=reading.id,
            outcome=reading.outcome,
            outcome_name=question.outcome_name,
        )
        made_from = [self.folds.checksum, self.design.model_dump_json(), question.model_dump_json()]
        made_from += [json.dumps(lab.as_json())] if lab else []
        record = self._recommendation(at, question.threshold, unit) | {
            "horizon": at,
            "horizon_given": question.at is not None,
            "threshold": question.threshold,
            "time_unit": unit,
            "outcome": reading.outcome,
            "by": list(by),
            # So that these bytes lead to one folder of the store, and so to the right rows.
            "made_from": digest([*made_from, asdict(reading), by.to_json()]),
            "loadable": is_loadable(model),
        }
        return Assessed(
            X=cohort.frame,
            y=cohort.outcomes.structured(),
            cause=cohort.outcomes.cause,
            patient=cohort.patient,
            by=by.reindex(range(len(cohort))).set_axis(cohort.frame.index),
            fold=self.folds.fold,
            held_out_survival=self._held_out(self._winners, at),
            dropped=reading.dropped,
            rows_left_out=reading.rows_left_out,
            remarks=reading.remarks + (errors.remarks if errors else []),
            cautions=reading.cautions,
            spellings=reading.spellings,
            _capitals=reading.capitals,
            horizon=at,
            threshold=question.threshold,
            time_unit=unit,
            outcome=reading.outcome,
            threat=threat,
            recommendation=json.loads(json.dumps(record, allow_nan=False)),
            cohort_name=question.cohort_name or "the cohort",
            failures={name: own.failure for name, own in self.fits.items() if own.failure},
            fits=self.design.candidates,
            _open_model=lambda: model,
            _errors=errors,
            _fold_models=[self.fits[name].models[fold,] for fold, name in enumerate(self._winners)],
            **private,
        )

    @property
    def _winners(self) -> list[str]:
        """For each fold, the method that the other folds chose."""
        return [each.method for each in self.choices[:-1] or self.choices * self.folds.count]

    def _recommendation(self, at: float, threshold: float | None, unit: str | None) -> dict[str, Any]:
        """The choice in recommendation.json, which holds nothing of single patients."""
        choice, winners, design = self.choices[-1], self._winners, self.design
        nested = nested_scores(self.folds, self.scores, winners, design.reference.method)
        span = significant(choice_terms(self.folds, ()).times[-1], 3)  # unrounded, it is one patient's time
        lacking = {
            name: self.scores[name].note if name in self.scores else _FAILED
            for name in (each.method for each in design.methods)
            if name not in choice.table.index
        }
        mixed = choice.beats_ignoring_inputs and set(winners) != {choice.method}
        return {
            "method": choice.method,
            **({"formula": design.formula} if design.formula else {}),
            "beats_ignoring_inputs": choice.beats_ignoring_inputs,
            "reason": reason(choice, design.threat.allows_error),
            "notes": notes(choice, nested, winners, lacking, design.threat, span, unit),
            "decided_by": choice.decided_by,
            "most_accurate": choice.most_accurate,
            "most_robust": choice.most_robust,
            "tied": choice.tied,
            "reference": design.reference.method,
            "not_considered": lacking,
            "association_p_value": choice.association_p_value,
            "validation": json.loads(choice.table.to_json(orient="index", double_precision=8)),
            "held_out": {name: None if math.isnan(v) else round(v, 8) for name, v in sorted(nested.items())},
            "chosen_in_folds": winners,
            "saved_method_alone": self._alone(choice.method, at, threshold) if mixed else None,
            **STATED,
            "ibs_up_to": span,
        }

    def _held_out(self, methods: Sequence[str], at: float) -> Array:
        """Each row's chance of no event by then, from its fold's method as fitted without that fold."""
        cohort, survival = self.folds.cohort, np.empty(len(self.folds.fold))
        for fold, method in enumerate(methods):
            rows, model = self.folds.fold == fold, self.fits[method].models[fold,]
            with ignoring_extrapolation():
                curves = model.for_cause(cohort.outcomes.cause).predict_survival(cohort.frame[rows], [at])
            survival[rows] = curves[:, 0]
        return survival

    def _alone(self, method: str, at: float, threshold: float | None) -> dict[str, Any]:
        """The scores at the horizon with `method` in every fold."""
        risk, cohort = 1 - self._held_out([method] * self.folds.count, at), self.folds.cohort
        measured = performance(
            cohort.outcomes, risk, at, threshold=threshold, patient=cohort.patient, fold=self.folds.fold
        )
        return asdict(OwnScores(dict(measured.scores), measured.predicted_risk))
