"""A fitted model's risks against the outcomes of a cohort, and against those of another model."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from robustsurv.assessment.application import Application, Opened, ValidationRequest
from robustsurv.assessment.findings import Findings
from robustsurv.assessment.page.folder import VALIDATION, check_report_folder, write_report
from robustsurv.assessment.two_models import Given, compared
from robustsurv.assessment.units import model_unit
from robustsurv.data.new_rows import ignoring_extrapolation
from robustsurv.errors import InputError
from robustsurv.models.fitted import FittedModel
from robustsurv.threat import Limits, Threat
from robustsurv.uncertainty.errors import Reference
from robustsurv.uncertainty.uncertainty import Uncertainty

_AS_IT_IS = (
    "The model was taken as it is: nothing was fitted or recalibrated on this cohort. This is an external "
    "validation only if none of these patients helped to build it."
)


def validate(
    model: FittedModel | str | PathLike[str],
    path: Any,
    *,
    at: float,
    against: FittedModel | str | PathLike[str] | None = None,
    against_cause: int | None = None,
    against_time_unit: str | None = None,
    threshold: float | None = None,
    cause: int | None = None,
    by: str | Sequence[str] = (),
    uncertainty: Uncertainty | Mapping[str, Any] | None = None,
    replicates: Any = None,
    reference: Reference = None,
    box: float | None = None,
    tolerance: Mapping[str, float | str] | None = None,
    ranges: Mapping[str, Limits] | None = None,
    fixed: str | Sequence[str] | None = None,
    category_changes: int | None = None,
    threat: Threat | Mapping[str, Any] | None = None,
    time_unit: str | None = None,
    model_time_unit: str | None = None,
    drop_refused: bool = False,
    extrapolate: bool = False,
    cohort_name: str | None = None,
    outcome_name: str | None = None,
    model_name: str | None = None,
    against_name: str | None = None,
    directory: str | PathLike[str] | None = None,
    **options: Any,
) -> Findings:
    """Compare a model's risks with a cohort's outcomes, as ``robustsurv validate`` does.

    Args:
        model: A fitted model, or what the command takes as MODEL.
        path: A dataframe, such as one of pandas, polars or Arrow, or the path of a file, as for
            `read_cohort`. Both get the same checks and questions. A dataframe is never changed.
        at: The horizon, in the model's unit. With `entry`, it counts from there, as the model's time must.
        against: A second model, to score on the same patients. The findings' ``comparison`` then holds
            the first model's scores less this one's, with paired intervals.
        against_cause, against_time_unit: What `cause` and `model_time_unit` are to the first model.
        threshold: The probability of the event by then from which one would act.
        cause: Which of a `CauseSpecific` model's causes the cohort's event is, if the codes do not show it.
        by: Columns that make subgroups. A number with many values is cut into thirds.
        uncertainty: Random errors, as an `Uncertainty` or its dictionary. Each replaces the model's own.
        replicates: A dataframe or a file of second readings, to learn the errors from and to check them by.
        reference: ``"first"`` or ``"second"``, if that one of the two readings is the true value.
        box: A level such as 0.95. The threat is then the box that holds a patient's random errors so often.
        tolerance, ranges, fixed, category_changes: Errors with hard limits, as a `Threat` takes them. Each
            replaces its part of `threat`, or else of what was stated for the model.
        threat: The whole measurement error, or some arguments of a `Threat` that change the model's own.
        time_unit: Of the cohort's times, if it is not the model's.
        model_time_unit: For a model that does not state its own.
        drop_refused: Leave out the rows that the model has no answer for, or saw nothing like.
        extrapolate: Score the rows that it saw nothing like.
        cohort_name, outcome_name: For the report. By default, the file's name, and the outcome that the model
            names, or else the column.
        model_name, against_name: For the report. By default each model's own, or its file's.
        directory: A folder for the files of `write_validation`. By default nothing is written.
        options: As for `read_cohort`: `time`, `event`, and whatever else says how to read the table.

    Returns:
        `Findings`, which print as a summary. Their ``performance`` holds the scores, and ``as_json()`` gives
        everything as plain values.

    Raises:
        DoubtError: The table can be read in more than one way. The message gives the keywords that decide.

    Example:
        >>> from robustsurv import from_equation, validate
        >>> from robustsurv.data.simulation import simulate
        >>> cohort = simulate(200)
        >>> table = cohort.X.assign(years=cohort.y["time"], died=cohort.y["event"])
        >>> model = from_equation({"risk": "0.8 * x0 - 0.5 * x1", "baseline_survival": {1: 0.3}})
        >>> findings = validate(model, table, time="years", event="died", at=1, tolerance={"x0": 0.1})
        >>> findings.performance.scores["concordance"].low > 0.5
        True
    """
    options |= {"threshold": threshold, "by": by, "time_unit": time_unit}
    options |= {"uncertainty": uncertainty, "replicates": replicates, "reference": reference, "box": box}
    options |= {"tolerance": tolerance, "ranges": ranges, "fixed": fixed}
    options |= {"category_changes": category_changes, "threat": threat}
    options |= {"drop_refused": drop_refused, "extrapolate": extrapolate}
    request = ValidationRequest.of(
        path, "validate", options | {"cohort_name": cohort_name, "outcome_name": outcome_name}
    )
    with request.source.wording_errors(), ignoring_extrapolation():
        if directory is not None:
            check_report_folder(Path(directory), VALIDATION)
        opened = Opened.of(model, "validate", model_name)
        if against is not None:
            other = Given(Opened.of(against, "--against", against_name), against_time_unit, against_cause)
            found = compared(Given(opened, model_time_unit, cause), other, request, at)
        elif against_name or against_cause or against_time_unit:
            raise InputError("An option is about a second model, and there is none. Give it with --against.")
        else:
            applied = Application.of(opened, request, at, model_unit(opened.model, model_time_unit), cause)
            found = applied.findings(applied.sample, _AS_IT_IS)
    if directory is not None:
        write_report(found, Path(directory))
    return found
