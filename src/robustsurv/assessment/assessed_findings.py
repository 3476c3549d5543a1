"""The findings of an assessment. It scores the held-out predictions, never the saved model's."""

from collections.abc import Iterator
from importlib.metadata import version

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from robustsurv.assessment import findings
from robustsurv.assessment.assessed import Assessed
from robustsurv.assessment.development import Development, Effect, Form, OwnScores, Rival
from robustsurv.assessment.error_effects import error_effects
from robustsurv.assessment.findings import with_shown_levels
from robustsurv.assessment.model_effects import model_effects, shrinkage
from robustsurv.assessment.performance import performance
from robustsurv.data.files.text import quoted
from robustsurv.data.new_rows import ignoring_extrapolation
from robustsurv.outcomes import Array, Outcomes, as_outcomes
from robustsurv.registry import MODELS

_NAMES = {
    "cox": "Cox model",
    "additive": "Cox model with smooth curves",
    "boosting": "Boosted trees",
    "rsf": "Random survival forest",
    "kaplan_meier": "One risk for everyone",
}
_LEFT_OUT = "They lack a valid outcome, repeat another row, were skipped or fail --where"
# Risks that lie closer are the same but for rounding.
_SAME = 1e-12


def assessed_findings(
    assessed: Assessed, cohort_name: str, outcome_name: str | None = None
) -> findings.Findings:
    """What the page of ``robustsurv assess`` shows. By default the outcome is named after its column."""
    model, X, y = (
        assessed.model.for_cause(assessed.cause),
        assessed.X,
        as_outcomes(assessed.y, assessed.cause),
    )
    at, threshold, threat = assessed.horizon, assessed.threshold, assessed.threat
    risk, constant_folds = pooled_risk(1 - assessed.held_out_survival, assessed.fold)
    groups = {str(name): labels for name, labels in assessed.by.items()}
    with ignoring_extrapolation():
        effects = error_effects(model, X, y, threat, at, threshold)
        development = _development(assessed, constant_folds)
    found = findings.Findings(
        cohort=cohort_name,
        model=_name(assessed, assessed.method),
        outcome=outcome_name or _outcome(assessed),
        competing=findings.name_competing(assessed.outcome, assessed.outcome.get("competing_values", ()))
        if assessed.cause
        else None,
        entry=assessed.outcome.get("entry"),
        time_unit=assessed.time_unit,
        median_follow_up=findings.median_follow_up(y),
        predictions=" ".join(_predictions(development)),
        columns=findings.describe_columns(model, X),
        left_out={_LEFT_OUT: assessed.rows_left_out} if assessed.rows_left_out else {},
        performance=performance(
            y, risk, at, threshold=threshold, patient=assessed.patient, fold=assessed.fold, groups=groups
        ),
        error_effects=effects,
        threat=threat,
        error_source=findings.error_source(threat, given=True),
        cautions=(*assessed.cautions, *_cautions(development)),
        remarks=tuple(_remarks(assessed)),
        provenance={"Software": f"robustsurv {version('robustsurv')}"},
        development=development,
    )
    return with_shown_levels(found, assessed.spellings)


def pooled_risk(risk: Array, fold: Array) -> tuple[Array, int]:
    """The risks to score, and the number of folds whose model gives everyone the same one.

    Such a model's risk is low just where its fold took many events away. The curves pool the folds, and would
    show that as risks in the wrong order. So these folds share their mean.
    """
    flat = [k for k in np.unique(fold) if np.ptp(risk[fold == k]) < _SAME]
    rows = np.isin(fold, flat)
    return (np.where(rows, risk[rows].mean(), risk) if flat else risk), len(flat)


def _development(assessed: Assessed, constant_folds: int) -> Development:
    record, model = assessed.recommendation, assessed.model.for_cause(assessed.cause)
    constant = bool(np.ptp(model.predict_survival(assessed.X, [assessed.horizon])) < _SAME)

    def effects_on(cause: int) -> tuple[Form, tuple[Effect, ...]]:
        if constant or (cause > 1 and assessed.cause is None):
            return "average", ()
        return model_effects(assessed.hazard_model(cause), assessed.effects(cause), assessed.X)

    form, effects = effects_on(1)
    y = as_outcomes(assessed.y, assessed.cause)
    scores = ("clean_ibs", "behind", "behind_se", "certified_ibs")
    return Development(
        method=assessed.method,
        beats_ignoring_inputs=record["beats_ignoring_inputs"],
        constant=constant,
        linked=record["decided_by"] != "no_link",
        form=form,
        effects=effects,
        shrinkage=None
        if constant
        else shrinkage(assessed.hazard_model(), assessed.X, Outcomes(y.time, y.event)),
        competing_effects=effects_on(2)[1],
        reason=record["reason"],
        candidates=tuple(
            Rival(
                method=str(method),
                name=_name(assessed, str(method)),
                **{name: None if pd.isna(row[name]) else float(row[name]) for name in scores},
                verdict=row["verdict"],
            )
            for method, row in assessed.candidates.iterrows()
        ),
        chosen_in_folds=tuple(record["chosen_in_folds"]),
        alone=TypeAdapter(OwnScores | None).validate_python(record.get("saved_method_alone")),
        constant_folds=constant_folds,
        held_out_ibs=record["held_out"]["clean_ibs"],
        ignoring_inputs_ibs=record["held_out"]["ignoring_inputs_ibs"],
        ibs_up_to=record["ibs_up_to"],
        not_considered=record["not_considered"],
    )


def _name(assessed: Assessed, method: str) -> str:
    fit = assessed.fits[method]
    if fit.model not in MODELS:
        return "Your own model"
    if fit.model == "additive" and fit.tried("defence") == ["separation"]:
        return "Cox model with flat steps"
    return _NAMES.get(fit.model, "Neural network" if MODELS[fit.model].network else fit.model)


def _outcome(assessed: Assessed) -> str:
    if (column := assessed.outcome.get("event")) is None:
        return "the event"
    codes = assessed.outcome.get("event_values")
    name = findings.name_outcome(column, list(map(str, codes))) if codes else f'"{column}"'
    return f"{name} (where {', '.join(where)})" if (where := assessed.outcome.get("where")) else name


def _predictions(development: Development) -> Iterator[str]:
    yield (
        f"This is an internal validation. The patients were dealt into {len(development.chosen_in_folds)} "
        "groups. For each group, a model was chosen and fitted on the other groups alone, and then gave this "
        "group's risks. The scores, the calibration, the decision curve and any subgroups come from those "
        "held-out risks, so they judge the whole way of building the model, on patients like these. The "
        "saved model was then chosen and fitted on all patients. The concordances, the AUC and "
        "the calibration slope compare patients within a group only, since each group has its own model."
    )
    if development.constant_folds > 1:
        yield (
            f"In {development.constant_folds} groups the model gave everyone one risk. These risks differ "
            "only by who was held out, so their mean is scored."
        )


def _cautions(development: Development) -> Iterator[str]:
    if count := len(development.not_considered):
        yield f"{count} of the methods that were asked for gave no scores. The last section says why."


def _remarks(assessed: Assessed) -> Iterator[str]:
    yield from assessed.remarks
    for reason in dict.fromkeys(assessed.dropped.values()):
        names = [name for name, own in assessed.dropped.items() if own == reason]
        yield f"Left out {quoted(names, len(names))}: {reason.rstrip('.')}."
    if not assessed.recommendation["horizon_given"]:
        yield "The horizon was chosen from the length of the follow-up. --at gives another."
