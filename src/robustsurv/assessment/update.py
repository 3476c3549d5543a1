"""`update`: a fitted model's baseline, and perhaps its slope and added inputs, refitted on a local cohort."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, get_args

import numpy as np

from robustsurv.archive import read_archive
from robustsurv.assessment.application import Application, Opened, ValidationRequest
from robustsurv.assessment.comparison_data import Refit
from robustsurv.assessment.differences import comparison
from robustsurv.assessment.findings import Findings, write_validation
from robustsurv.assessment.model_source import EQUATION_SUFFIXES
from robustsurv.assessment.sample import Sample
from robustsurv.assessment.units import model_unit
from robustsurv.assessment.update_fit import FOLDS, UPDATED, UpdateFit
from robustsurv.assessment_record import AssessmentRecord
from robustsurv.data.new_rows import ignoring_extrapolation
from robustsurv.errors import InputError, RobustSurvError, unknown
from robustsurv.importers.equations.document import read_document
from robustsurv.importers.equations.model import EquationModel
from robustsurv.importers.equations.writing import document_text
from robustsurv.models.base import SurvivalModel
from robustsurv.models.fitted import FittedModel
from robustsurv.models.loading import load
from robustsurv.wording import duration
from robustsurv.writing import write_whole

_CROSS_VALIDATED = (
    f"This is an internal validation of the update. The patients were dealt into {FOLDS} groups, and each "
    "group's risks come from an update that was fitted on the other groups. The concordances, the AUC and "
    "the calibration slope compare patients within a group only, for the original too. The saved update, "
    "which the section on measurement error is about, was then fitted on all patients."
)


@dataclass(frozen=True, repr=False)
class Updated:
    """What `update` gives. It prints as the first screen of its report, and a notebook shows the whole.

    Attributes:
        model: The update, fitted on all rows. It is an equation if the original is one.
        findings: Its cross-validated scores. Their ``comparison`` is with the original, and their ``update``
            holds the slope and the hazard ratios.
    """

    model: SurvivalModel
    findings: Findings

    def __repr__(self) -> str:
        return repr(self.findings)

    def _repr_html_(self) -> str:
        return self.findings._repr_html_()

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model, for `load` and for the commands.

        Args:
            path: An equation is written as text if this ends in ``.yaml``. Anything else is a model's file.
                Only an earlier update is replaced.

        Example:
            ```py
            update("score.yaml", table, time="years", event="died", at=5).save("local.yaml")
            ```
        """
        check_destination(Path(path), self.model)
        if Path(path).suffix.lower() in EQUATION_SUFFIXES and isinstance(self.model, EquationModel):
            write_whole(Path(path), document_text(self.model.document).encode())
        else:
            self.model.save(path)

    def write(self, folder: str | PathLike[str]) -> Path:
        """Write the report, as `write_validation` does.

        Args:
            folder: It receives ``report.html``, ``validation.json``, ``figures/`` and ``tables/``.

        Returns:
            The path of the page.

        Example:
            ```py
            update("score.yaml", table, time="years", event="died", at=5).write("update")
            ```
        """
        return write_validation(self.findings, folder)


def check_destination(path: Path, model: FittedModel) -> None:
    """An update replaces an earlier one, and nothing else."""
    if path.suffix.lower() in EQUATION_SUFFIXES and not isinstance(model, EquationModel):
        raise InputError(
            f"{path}: only the update of an equation is an equation. Give the file another ending."
        )
    if path.exists() and not _holds_update(path):
        raise InputError(f"{path} exists, and is no earlier update. Move it, or name another file.")


def _holds_update(path: Path) -> bool:
    try:
        if path.suffix.lower() in EQUATION_SUFFIXES:
            return read_document(path)[1].name.endswith(UPDATED)
        return "original" in read_archive(path, "model")[0] or str(load(path).title).endswith(UPDATED)
    except RobustSurvError:
        return False


def update(
    model: FittedModel | str | PathLike[str],
    path: Any,
    *,
    at: float,
    refit: Refit = "baseline",
    add: str | Sequence[str] = (),
    cause: int | None = None,
    model_time_unit: str | None = None,
    model_name: str | None = None,
    **options: Any,
) -> Updated:
    """Recalibrate a model on a local cohort, and perhaps add inputs to it, as ``robustsurv update`` does.

    The original's risk by `at` enters as one score, so its inputs keep their weights among each other, and
    it keeps any certificate. Nothing is written until you call the result's ``save``.

    That score is ``log(-log(1 - risk))``. The slope and the markers' ratios come from a Cox model with
    follow-up cut at `at`, and the baseline is Breslow's under Efron's rule for ties. A model answers at any
    time within the cohort's follow-up, and an equation at those of its own times. Away from `at`, hazards are
    taken to be proportional in that score. A missing marker takes the cohort's mean or commonest level.

    If the cohort has competing events, the update gives the incidence of the one event, whatever the original
    gave. The coefficients then come from pseudo-values, and the baseline makes the mean prediction Aalen and
    Johansen's estimate. The model's ``predict_incidence`` gives it, and its survival is 1 less that.

    The patients with the event are counted among those in whom a marker was measured, and each level of a
    marker takes 5. A slope of 0 or less is refused, and a marker that gives the outcome away raises a
    question.

    Args:
        model: A fitted model, or what the command takes as MODEL.
        path: A dataframe, or the path of a table.
        at: The horizon, in the model's unit. The slope and the added inputs are fitted for it.
        refit: ``"baseline"`` mends risks that are too high or too low. ``"slope"`` also mends risks that are
            too extreme, or too close to their average.
        add: Columns that become further inputs: a number in a straight line, and a category by its levels.
        cause, model_time_unit, model_name: As for `validate`.
        options: The others of `validate`, but for ``against`` and ``directory``. Errors that you state are
            saved with a model's file.

    Returns:
        An `Updated`, with the ``model`` and the cross-validated ``findings``.

    Raises:
        InputError: Fewer than 20 patients have the event by `at`, and 10 more for each coefficient.

    Example:
        >>> from robustsurv import from_equation, update
        >>> from robustsurv.data.simulation import simulate
        >>> cohort = simulate(400)
        >>> table = cohort.X.assign(years=cohort.y["time"], died=cohort.y["event"])
        >>> model = from_equation({"risk": "0.8 * x0", "baseline_survival": {1: 0.8}})
        >>> updated = update(model, table, time="years", event="died", at=1, refit="slope", add="x1")
        >>> updated.findings.comparison.differences["brier"].high < 0
        True
        >>> updated.save("local.yaml")
    """
    request = ValidationRequest.of(path, "update", options)
    with request.source.wording_errors(), ignoring_extrapolation():
        if refit not in get_args(Refit):
            raise InputError(f"--refit: {unknown('part', refit, get_args(Refit))}")
        opened = Opened.of(model, "update", model_name)
        # The errors may be of the added inputs too, so only the updated model meets them.
        plain = replace(request, errors={"limits": {"tolerance": {}, "category_changes": 0}})
        applied = Application.of(opened, plain, at, model_unit(opened.model, model_time_unit), cause)
        fit = UpdateFit.checked(applied, refit, [add] if isinstance(add, str) else list(add))
        held_out = fit.held_out()
        new = Opened(fit.model(), None, "The updated model")
        cause = applied.cause if applied.cause and request.reading.competing else None
        result = Application.on(new, request, fit.cohort, cause, applied.units, at)
        return Updated(_with_errors(result), _findings(fit, result, held_out))


def _with_errors(result: Application) -> Any:
    """The updated model, with the errors that were stated as its own."""
    model: Any = result.opened.model
    model.uncertainty_ = result.errors.uncertainty
    model.assessment_ = replace(AssessmentRecord.of(model), threat=result.threat)
    return model


def _findings(fit: UpdateFit, result: Application, held_out: Sample) -> Findings:
    applied, model = fit.applied, result.opened.model
    if (
        len(result.X) < len(applied.X)
        or np.abs(result.risk - fit.whole.risk(fit.columns, applied.at)).max() > 1e-4
    ):
        raise InputError("The updated model does not give the risks that were fitted, so it was not kept.")
    assert isinstance(model, SurvivalModel)
    found = result.findings(held_out, _CROSS_VALIDATED)
    lost = [time for time in applied.opened.model.risk_times or () if time not in (model.risk_times or ())]
    remarks = [
        f"Nobody is followed to {duration(time, found.time_unit)}, so the update gives no risk then."
        for time in lost
    ]
    if isinstance(model, EquationModel) and (result.threat.allows_error or result.errors.uncertainty):
        remarks.append("An equation's YAML holds no measurement errors, so state them again when you use it.")
    compared = comparison(result, held_out, applied.opened.own_name or "The original", applied.risk)
    return replace(
        found,
        comparison=compared,
        update=fit.summary(model),
        cautions=tuple(applied.cautions_on_rows(compared.other_performance)),
        remarks=(*fit.remarks, *remarks, *found.remarks),
        provenance=result.provenance(applied.opened.provenance("Original")),
    )
