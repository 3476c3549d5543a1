"""What the ``recommend`` job writes: the winner, the held-out predictions, and the record of the choice."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from robustsurv.assessment.choice import Choice, nested_scores
from robustsurv.assessment.crossscore import RowScores, choice_terms
from robustsurv.assessment.development import OwnScores
from robustsurv.assessment.folds import Folds, Unseen, model_name
from robustsurv.assessment.performance import performance
from robustsurv.assessment.question import Question
from robustsurv.assessment.reasons import notes, reason
from robustsurv.assessment_record import STATED, AssessmentRecord
from robustsurv.benchmark.paths import PRIVATE
from robustsurv.benchmark.specs.assessment import RecommendSpec
from robustsurv.checksums import digest
from robustsurv.data.new_rows import ignoring_extrapolation
from robustsurv.errors import RobustSurvError
from robustsurv.methods.candidates import open_stored
from robustsurv.models.base import SurvivalModel
from robustsurv.models.loading import load
from robustsurv.models.saving import write_model
from robustsurv.outcomes import Array
from robustsurv.signatures import name_of

HELD_OUT, SUBGROUPS = PRIVATE / "held_out.parquet", PRIVATE / "subgroups.parquet"


def write_winner(spec: RecommendSpec, question: Question, method: str, out: Path) -> bool:
    """Its fit on all rows, with what `predict` needs to know. Says whether `load` alone can open it."""
    model: Any = _fitted(spec, method, ())
    model.time_unit_ = question.time_unit
    model.assessment_ = AssessmentRecord(
        method=method, threat=spec.threat, outcome_name=spec.outcome_name, **question.for_prediction
    )
    if model.needs_pickle:  # a pickle stays in the store, and `load` says so of this file
        write_model(out / "model", model, {"model": name_of(model.estimator), "pickled": True}, {})
    else:
        model.save(out / "model")
    try:
        load(out / "model")
    except RobustSurvError:
        return False
    return True


def write_held_out(
    spec: RecommendSpec, question: Question, folds: Folds, winners: Sequence[str], out: Path
) -> None:
    """Each row's chance of no event by the horizon, from its fold's winner as fitted without that fold."""
    survival = _held_out(spec, question, folds, winners)
    (out / PRIVATE).mkdir()
    pd.DataFrame({"fold": folds.fold, "survival": survival}).to_parquet(out / HELD_OUT)
    question.by.to_parquet(out / SUBGROUPS)


def recommendation(
    spec: RecommendSpec,
    question: Question,
    folds: Folds,
    scores: Mapping[str, RowScores],
    choices: Sequence[Choice],
) -> dict[str, Any]:
    """recommendation.json, which holds nothing of single patients. `choices` follow `Folds.choices`."""
    choice, winners = choices[-1], [each.method for each in choices[:-1]]
    nested = nested_scores(folds, scores, winners, spec.reference)
    span = float(f"{choice_terms(folds, ()).times[-1]:.3g}")  # unrounded, it is one patient's time
    lacking = {
        name: scores[name].note if name in scores else "Its job did not finish."
        for name in spec.methods
        if name not in choice.table.index
    }
    mixed = choice.beats_ignoring_inputs and set(winners) != {choice.method}
    return {
        "method": choice.method,
        "beats_ignoring_inputs": choice.beats_ignoring_inputs,
        "reason": reason(choice, spec.threat.allows_error),
        "notes": notes(choice, nested, winners, lacking, spec.threat, span, question.time_unit),
        "decided_by": choice.decided_by,
        "most_accurate": choice.most_accurate,
        "most_robust": choice.most_robust,
        "tied": choice.tied,
        "reference": spec.reference,
        "not_considered": lacking,
        "association_p_value": choice.association_p_value,
        "validation": json.loads(choice.table.to_json(orient="index", double_precision=8)),
        "held_out": {name: None if math.isnan(v) else round(v, 8) for name, v in sorted(nested.items())},
        "chosen_in_folds": winners,
        "saved_method_alone": _alone(spec, question, folds, choice.method) if mixed else None,
        **STATED,
        "ibs_up_to": span,
        "horizon": question.horizon,
        "horizon_given": spec.at is not None,
        "threshold": spec.threshold,
        "time_unit": question.time_unit,
        "outcome": question.for_prediction.get("outcome", {}),
        "by": list(question.by),
        # So that these bytes lead to one job of the store, and so to the right rows.
        "made_from": digest(json.loads(spec.model_dump_json(exclude={"file"}))),
    }


def _held_out(spec: RecommendSpec, question: Question, folds: Folds, methods: Sequence[str]) -> Array:
    """Survival at the horizon, with a method for each fold."""
    survival = np.empty(len(folds.fold))
    for fold, method in enumerate(methods):
        rows, model = (
            folds.fold == fold,
            _fitted(spec, method, (fold,)).for_cause(folds.cohort.outcomes.cause),
        )
        with ignoring_extrapolation():
            survival[rows] = model.predict_survival(folds.cohort.frame[rows], [question.horizon])[:, 0]
    return survival


def _alone(spec: RecommendSpec, question: Question, folds: Folds, method: str) -> dict[str, Any]:
    """The scores at the horizon with `method` in every fold."""
    risk, cohort = 1 - _held_out(spec, question, folds, [method] * folds.count), folds.cohort
    measured = performance(
        cohort.outcomes,
        risk,
        question.horizon,
        threshold=spec.threshold,
        patient=cohort.patient,
        fold=folds.fold,
    )
    return asdict(OwnScores(dict(measured.scores), measured.predicted_risk))


def _fitted(spec: RecommendSpec, method: str, unseen: Unseen) -> SurvivalModel:
    candidate = next(each for each in spec.candidates if each.fit.method == method)
    return open_stored(candidate.fit, candidate.models / model_name(unseen))
