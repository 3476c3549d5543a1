"""A finished assessment, with the rows that it was made from."""

import json
import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pandas as pd

from robustsurv.archive import read_archive
from robustsurv.assessment.dependence import partial_dependence
from robustsurv.assessment.folds import Folds, model_name
from robustsurv.assessment.recommend import HELD_OUT, SUBGROUPS
from robustsurv.assessment_record import AssessmentRecord, stated_threat
from robustsurv.benchmark.job import RECEIPT, holds, read_receipt
from robustsurv.benchmark.paths import RESULT_STORE, RESULTS, run_folder
from robustsurv.benchmark.specs.assessment import RecommendSpec
from robustsurv.benchmark.specs.train import TrainSpec
from robustsurv.checksums import file_checksum
from robustsurv.errors import InputError, UnsupportedError
from robustsurv.methods.candidates import open_stored
from robustsurv.models.base import SurvivalModel
from robustsurv.models.cause_specific import CauseSpecific
from robustsurv.models.loading import load
from robustsurv.outcomes import Array
from robustsurv.threat import Threat

_RECORD = "recommendation.json"
_WAY_OUT = "Run `dvc pull`, or the command that made these results."


@dataclass(frozen=True)
class Assessed:
    """What `read_assessed` gives. Arrays and frames have a row for each row of the cohort, in its order.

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
    _spec: RecommendSpec = field(repr=False)
    _folder: Path = field(repr=False)
    _root: Path = field(repr=False)
    _plugins: bool = field(repr=False)

    @classmethod
    def of_job(cls, folder: Path, root: Path = Path(), plugins: bool = True) -> Self:
        """From a ``recommend`` job's folder in the store of the run in `root`, as a later job is given it."""
        record = json.loads((folder / _RECORD).read_bytes())
        spec = RecommendSpec.model_validate(_whole(folder)["parameters"])
        table = root / spec.rows.table
        has_reading = "reading.json" in _whole(table)["files"]
        reading = json.loads((table / "reading.json").read_bytes()) if has_reading else {}
        cohort = Folds.read(spec.rows.model_copy(update={"table": table})).cohort
        held_out = pd.read_parquet(folder / HELD_OUT)
        return cls(
            X=cohort.frame,
            y=cohort.outcomes.structured(),
            cause=cohort.outcomes.cause,
            patient=cohort.patient,
            by=pd.read_parquet(folder / SUBGROUPS).reindex(held_out.index).set_axis(cohort.frame.index),
            fold=held_out["fold"].to_numpy(),
            held_out_survival=held_out["survival"].to_numpy(),
            dropped=reading.get("dropped", {}) | spec.rows.drop,
            rows_left_out=reading.get("rows_left_out", 0),
            remarks=reading.get("remarks", []),
            cautions=reading.get("cautions", []),
            spellings=reading.get("spellings", {}),
            threat=stated_threat(spec.threat, record),
            recommendation=record,
            **{name: record[name] for name in ("horizon", "threshold", "time_unit", "outcome")},
            _spec=spec,
            _folder=folder.absolute(),
            _root=root.absolute(),
            _plugins=plugins,
        )

    @property
    def method(self) -> str:
        """The candidate that was saved."""
        return self.recommendation["method"]

    @property
    def fits(self) -> dict[str, TrainSpec]:
        """How each candidate was trained, by method."""
        return {each.fit.method: each.fit for each in self._spec.candidates}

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
            `no_gain`, `unsupported`, `set_aside`, `less_accurate`, `less_robust`, `less_simple` and `chosen`.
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

    @cached_property
    def model(self) -> SurvivalModel:
        """The winner, fitted on all rows."""
        if self.recommendation["loadable"]:
            return load(self._folder / "model")
        winner = next(each for each in self._spec.candidates if each.fit.method == self.method)
        if not self._plugins:
            raise UnsupportedError(
                f"this model is the plug-in {winner.fit.model}, and opening it runs code that the run names. "
                "If you trust the run, use read_assessed(..., plugins=True)."
            )
        _whole(self._root / winner.models)
        model: Any = open_stored(winner.fit, self._root / winner.models / model_name(()))
        model.time_unit_ = self.time_unit
        model.assessment_ = AssessmentRecord.from_json(
            read_archive(self._folder / "model", "model")[0]["assessment"]
        )
        return model


def read_assessed(directory: str | os.PathLike[str], *, plugins: bool = False) -> Assessed:
    """Open what ``robustsurv assess``, or a run with ``recommend: true``, left.

    Args:
        directory: The assessment's folder, or a results folder.
        plugins: Whether a plug-in's model may be opened, as for `open_run`.

    Returns:
        An `Assessed`, with the saved ``model``, the ``candidates`` that it was chosen from, the cohort's rows
        and their ``held_out_survival``.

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
    results = next((f for f in (Path(directory), Path(directory) / RESULTS) if (f / _RECORD).is_file()), None)
    if results is None:
        raise InputError(f"{directory} holds no {_RECORD}. Give the folder of a finished assessment.")
    if "made_from" not in json.loads((results / _RECORD).read_bytes()):
        raise InputError(
            f"{directory}: an earlier version made this assessment, and kept no held-out predictions. "
            "Run `robustsurv assess` again. Its model still opens with load, and its run with open_run."
        )
    root, checksum = run_folder(results.absolute()), file_checksum(results / _RECORD)
    for path in sorted((root / RESULT_STORE / "recommend").glob(f"*/{RECEIPT}")):
        if (receipt := read_receipt(path)) and receipt["files"].get(_RECORD) == checksum:
            return Assessed.of_job(path.parent, root, plugins)
    raise InputError(f"{directory}: the store lacks the job that wrote its {_RECORD}. {_WAY_OUT}")


def _whole(folder: Path) -> dict[str, Any]:
    """The receipt of a job whose files are as it wrote them."""
    receipt = read_receipt(folder / RECEIPT)
    if receipt is None or not holds(folder, receipt["files"]):
        raise InputError(f"{folder} has a missing or damaged file. {_WAY_OUT}")
    return receipt
