"""A finished assessment: the model, the findings, and the rows that they were made from."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from robustsurv.assessment import folder as files
from robustsurv.assessment.cox_terms import cox_fit, formula_effects
from robustsurv.assessment.development import (
    CandidateScores,
    CoxSummary,
    Development,
    Form,
    InputEffect,
    OwnScores,
)
from robustsurv.assessment.error_effects import error_effects
from robustsurv.assessment.findings import (
    Findings,
    describe_columns,
    error_source,
    median_follow_up,
    name_competing,
    name_outcome,
    with_shown_levels,
)
from robustsurv.assessment.likely_data import LikelyEffects
from robustsurv.assessment.likely_effects import likely_effects
from robustsurv.assessment.model_effects import model_effects, partial_dependence, shrinkage
from robustsurv.assessment.performance import performance
from robustsurv.assessment.saved_equation import saved_equation
from robustsurv.assessment.site_scenarios import Scored
from robustsurv.assessment.stated_errors import StatedErrors
from robustsurv.data.new_rows import ignoring_extrapolation
from robustsurv.data.splits import make_cohort
from robustsurv.data.text import quoted
from robustsurv.errors import UnsupportedError
from robustsurv.methods.definition import MethodDefinition
from robustsurv.models.base import SurvivalModel
from robustsurv.models.cause_specific import CauseSpecific
from robustsurv.models.cox import Cox
from robustsurv.outcomes import Array, Outcomes, as_outcomes
from robustsurv.registry import MODELS
from robustsurv.threat import Threat

_NAMES = {
    "cox": "Cox model",
    "additive": "Cox model with smooth curves",
    "cox_split": "Cox model with one split number",
    "boosting": "Boosted trees",
    "rsf": "Random survival forest",
    "kaplan_meier": "One risk for everyone",
}
_LEFT_OUT = "They lack a valid outcome, repeat another row, were skipped or fail --where"
# Risks that lie closer are the same but for rounding.
_SAME = 1e-12


@dataclass(frozen=True, repr=False, eq=False)
class Assessed:
    """What `assess` and `read_assessed` give. Arrays and frames have a row for each row of the cohort.

    It prints as the first screen of its report, and a notebook shows the whole report.

    Attributes:
        X, y: The features, and the outcomes as a scikit-survival structured array.
        cause: 1 if causes compete, and otherwise None. Then `y` holds 1 for the event and 2 for all that
            competes, and `model` is a `CauseSpecific`. Give scores this as their `cause`.
        patient: Rows of one patient share a number. It is not the file's identifier.
        by: A category of labels for each ``--by`` column, with NaN where a value is missing.
        fold: The fold in which each row was held out.
        held_out_survival: The probability of no event by the `horizon`, from a model whose fitting and
            choosing never saw the row's patient. Score these, and not the predictions of `model`; and give
            `performance` the `fold` and the `patient`.
        dropped: Each column that is no feature, with the reason.
        rows_left_out: How many rows of the file are not here.
        remarks: Sentences on how the file was read, which say why those rows were left out.
        cautions: Those that nobody should miss.
        spellings: For each category of yes and no, how the file writes those levels.
        threshold: A probability of the event by the `horizon`.
        outcome: The file's columns by role (`event`, and `time` or else `start` and `end`), with any
            `entry`, from which the times then count, `event_values`, `competing_values`, `censor_values`
            and `where`.
            Empty for a table of the catalogue.
        threat: The errors that the user stated, at their full size.
        recommendation: The content of recommendation.json: the choice, and its reason as data.
        cohort_name: For the page.
        fits: How each candidate was trained, by method.
        failures: The cause for each method whose fit failed, and which so took no part in the choice. A
            cause can quote a cell, so no file holds it, and after `read_assessed` this is empty.
    """

    X: pd.DataFrame
    y: Array
    cause: int | None
    patient: Array
    by: pd.DataFrame
    fold: Array
    held_out_survival: Array
    dropped: dict[str, str]
    rows_left_out: int
    remarks: list[str]
    cautions: list[str]
    spellings: dict[str, dict[str, str]]
    horizon: float
    threshold: float | None
    time_unit: str | None
    outcome: dict[str, Any]
    threat: Threat
    recommendation: dict[str, Any]
    cohort_name: str
    failures: dict[str, str]
    fits: dict[str, MethodDefinition]
    # What made it, as assessment.json records that.
    _settings: dict[str, Any]
    _open_model: Callable[[], SurvivalModel]
    # For the page, the levels that the file writes with capitals. Stored findings have them already.
    _capitals: dict[str, dict[str, str]] = field(default_factory=dict)
    _stored_findings: dict[str, Any] | None = None
    # What the findings on an uncertainty are made from.
    _errors: StatedErrors | None = None
    _fold_models: Sequence[SurvivalModel] = ()
    _ask: Callable[[dict[str, Any]], "Assessed"] | None = None

    def __repr__(self) -> str:
        return repr(self.findings)

    def _repr_html_(self) -> str:
        return self.findings._repr_html_()

    @cached_property
    def model(self) -> SurvivalModel:
        """The winner, fitted on all rows."""
        return self._open_model()

    @cached_property
    def findings(self) -> Findings:
        """All that the page shows. Its ``performance`` holds the scores of the held-out predictions."""
        return Findings.from_json(self._stored_findings) if self._stored_findings else _findings(self)

    @property
    def method(self) -> str:
        """The candidate that was saved."""
        return self.recommendation["method"]

    @property
    def candidates(self) -> pd.DataFrame:
        """The numbers on which the choice was made: a row for each candidate, simplest first.

        Every row of the cohort counts, predicted by the candidate's fit without its fold. They chose the
        winner, so they flatter it: ``recommendation["held_out"]`` has the scores that do not.

        Returns:
            `clean_ibs`, the integrated Brier score as recorded; its `gain` over ignoring the inputs; how far
            it is `behind` the most accurate candidate's; `certified_ibs`, its proven worst case under the
            threat; and how far that is `certified_behind` the most robust candidate's. Each has its standard
            error over patients under ``_se``, paired for a difference. Then `clean_concordance`, and the
            `verdict`: the step at which the candidate left, which is one of `ignores_inputs`, `no_link`,
            `no_gain`, `unsupported`, `set_aside`, `less_accurate`, `less_robust`, `less_simple` and `chosen`;
            or `specified` for a formula's model that beats ignoring the inputs.
            With no error stated, the certified scores are NaN.
        """
        table = pd.DataFrame.from_dict(self.recommendation["validation"], orient="index")
        return table.astype(dict.fromkeys(table.columns.drop("verdict"), float)).rename_axis("method")

    def hazard_model(self, cause: int = 1) -> SurvivalModel:
        """The winner; or, if causes compete, its model of one cause's hazard."""
        return self.model.estimators_[cause] if isinstance(self.model, CauseSpecific) else self.model

    def effects(self, cause: int = 1) -> pd.DataFrame:
        """The `hazard_model`'s own `effects`, or without any, its `partial_dependence` at the horizon."""
        model = self.hazard_model(cause)
        own = getattr(model, "effects", None)
        return own() if own else partial_dependence(model, self.X, self.horizon)

    def ask(self, **question: Any) -> "Assessed":
        """The same fits and the same choice, under another question. Nothing is trained.

        Args:
            question: Any of `assess`'s ``at``, ``threshold``, ``by``, ``time_unit``, ``cohort_name`` and
                ``outcome_name``; and without a ``box``, its ``uncertainty``, ``replicates`` and
                ``reference``. The others stay as they were.

        Returns:
            A new `Assessed`.

        Raises:
            UnsupportedError: This one came from `read_assessed`, which opens no fits but the winner's.

        Example:
            ```py
            found = assess(table, time="years", event="died", at=1)
            later = found.ask(at=2, threshold=0.3, by="arm")
            ```
        """
        if self._ask is None:
            raise UnsupportedError(
                "read_assessed opens no fits but the winner's. Ask the result of assess, or run "
                "`robustsurv assess` again with the new question, which keeps its fits."
            )
        return self._ask(question)

    def write(self, folder: str | os.PathLike[str]) -> Path:
        """Write what ``robustsurv assess`` does. An earlier assessment there stays until all is written.

        Args:
            folder: Its ``results/`` receives ``report.html``, ``findings.json``, ``recommendation.json``,
                the ``model``, any ``equation.yaml``, ``figures/`` and ``tables/``. The rows go to
                ``results/store/``, which git is told to ignore.

        Returns:
            The path of the page.

        Raises:
            InputError: The folder holds a benchmark's results.

        Example:
            ```py
            assess(table, time="years", event="died").write("cohort-assessment")
            ```
        """
        files.check_folder(Path(folder))
        files.check_no_tables(Path(folder))
        return files.write_folder(Path(folder), self.findings, self.stored(), self._settings)

    def stored(self) -> dict[str, bytes]:
        """The files from which `read_assessed` makes this again, by their names in the store."""
        return files.stored_files(vars(self), self.model)


def read_assessed(directory: str | os.PathLike[str], *, plugins: bool = False) -> Assessed:
    """Open what ``robustsurv assess``, or a run with ``recommend: true``, left.

    Args:
        directory: The assessment's folder, or a results folder.
        plugins: Whether a plug-in's model may be opened, as for `open_run`.

    Returns:
        An `Assessed`, with the saved ``model``, the ``findings``, the ``candidates`` that it was chosen
        from, the cohort's rows and their ``held_out_survival``.

    Raises:
        InputError: The folder holds no finished assessment.

    Example:
        >>> from robustsurv.assessment.assessed import read_assessed
        >>> assessed = read_assessed("cohort-assessment")  # doctest: +SKIP
        >>> print(assessed.candidates, assessed.effects())  # doctest: +SKIP
        >>> read_assessed("elsewhere")
        Traceback (most recent call last):
        robustsurv.errors.InputError: elsewhere holds no recommendation.json. ...
    """
    return Assessed(**files.read_folder(Path(directory), plugins))


def _findings(assessed: Assessed) -> Findings:
    """They score the held-out predictions, never the saved model's."""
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
    measured = performance(
        y, risk, at, threshold=threshold, patient=assessed.patient, fold=assessed.fold, groups=groups
    )
    found = Findings(
        cohort=assessed.cohort_name,
        model=_name(assessed, assessed.method),
        outcome=assessed.model.outcome_name or _outcome(assessed),
        competing=name_competing(assessed.outcome, assessed.outcome.get("competing_values", ()))
        if assessed.cause
        else None,
        entry=assessed.outcome.get("entry"),
        time_unit=assessed.time_unit,
        median_follow_up=median_follow_up(y),
        predictions=" ".join(_predictions(development)),
        columns=describe_columns(model, X),
        left_out={_LEFT_OUT: assessed.rows_left_out} if assessed.rows_left_out else {},
        dropped=assessed.dropped,
        performance=measured,
        error_effects=effects,
        likely=_likely(assessed, y, risk, measured.threshold),
        threat=threat,
        error_source=error_source(threat, given=True),
        cautions=(*assessed.cautions, *_cautions(development)),
        remarks=tuple(_remarks(assessed)),
        provenance={"Software": f"robustsurv {version('robustsurv')}"},
        development=development,
    )
    return with_shown_levels(found, assessed.spellings | assessed._capitals)


def _likely(assessed: Assessed, y: Outcomes, risk: Array, threshold: float | None) -> LikelyEffects | None:
    """`risk` is the held-out one, and `threshold` that of its net benefit."""
    if not ((errors := assessed._errors) and errors.uncertainty):
        return None
    model, *others = (each.for_cause(assessed.cause) for each in (assessed.model, *assessed._fold_models))
    scored = Scored(y, risk, assessed.horizon, threshold, assessed.patient, others, assessed.fold)
    return likely_effects(model, assessed.X.set_axis(errors.rows), errors, scored, assessed.threshold)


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
    spellings = assessed.spellings | assessed._capitals

    def cox_on(cause: int) -> CoxSummary | None:
        if constant or (cause > 1 and assessed.cause is None):
            return None
        rows = make_cohort(assessed.X, assessed.y, groups=assessed.patient, cause=assessed.cause)
        return cox_fit(assessed.hazard_model(cause), rows.of_cause(cause), spellings)

    def effects_on(cause: int) -> tuple[Form, tuple[InputEffect, ...]]:
        if constant or (cause > 1 and assessed.cause is None):
            return "average", ()
        if assessed.hazard_model(cause).domain_ and isinstance(own := assessed.hazard_model(cause), Cox):
            return "formula", formula_effects(own, assessed.X, spellings)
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
            CandidateScores(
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
        equation=saved_equation(
            assessed.model,
            assessed.X,
            y,
            assessed.horizon,
            name=_name(assessed, assessed.method),
            outcome=assessed.model.outcome_name or _outcome(assessed),
            entry=assessed.outcome.get("entry"),
            spellings=spellings,
        ),
        specified="formula" in record,
        cox=cox_on(1),
        competing_cox=cox_on(2),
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
    name = name_outcome(column, list(map(str, codes))) if codes else f'"{column}"'
    return f"{name} (where {', '.join(where)})" if (where := assessed.outcome.get("where")) else name


def _predictions(development: Development) -> Iterator[str]:
    made = "fitted" if development.specified else "chosen and fitted"
    yield (
        f"This is an internal validation. The patients were dealt into {len(development.chosen_in_folds)} "
        f"groups. For each group, a model was {made} on the other groups alone, and then gave this "
        "group's risks. The scores, the calibration, the decision curve and any subgroups come from those "
        "held-out risks, so they judge the whole way of building the model, on patients like these. The "
        f"saved model was then {made} on all patients. The concordances, the AUC and "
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
    for fit, whose in ((development.cox, "The"), (development.competing_cox, "The competing event's")):
        if fit and fit.infinite:
            yield (
                f"{whose} coefficients of {quoted(fit.infinite)} have no finite estimate, as when a level "
                "has no events. The risks of such patients are too extreme. Merge levels, or leave the term "
                "out."
            )


def _remarks(assessed: Assessed) -> Iterator[str]:
    yield from assessed.remarks
    if not assessed.recommendation["horizon_given"]:
        yield "The horizon was chosen from the length of the follow-up. --at gives another."
