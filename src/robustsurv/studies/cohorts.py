"""The observational cohort that a study runs on, Rotterdam's or the user's, and the model fitted to it."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import Field, field_validator, model_validator

from robustsurv.data.files.cohort import FileCohort, read_cohort
from robustsurv.data.files.options import ColumnOptions
from robustsurv.data.files.roles import CONSTANT
from robustsurv.data.survset import load_survset
from robustsurv.data.text import TRUTH, canonical_level, find_column, fold, matches
from robustsurv.errors import InputError, unknown
from robustsurv.models.base import SurvivalModel
from robustsurv.outcomes import Array
from robustsurv.registry import MODELS
from robustsurv.sections import Names, Positive, Section, check_names

_FIRST_YEAR = 1986
_SIZES = {"<=20mm": "up to 20 mm", ">20-50mmm": "20 to 50 mm", ">50mm": "over 50 mm"}
_ROTTERDAM = (
    "The cohort is from the Rotterdam tumour bank, as SurvSet has it. The outcome is death, in months from "
    "surgery. Of {whole:,} patients, the {kept:,} who were node-positive, postmenopausal and operated on "
    "from {year} on are compared: only {treated} of the others had hormonal therapy, too few to stand for "
    "them. Chemotherapy is no covariate, since it is not known to precede the hormonal therapy."
)


class TreatmentOptions(Section, ColumnOptions):
    """The options that every study of an observational cohort shares. A study's `Options` extends it.

    Attributes:
        file: One that `read_cohort` takes, with one row per patient. Without it, the cohort is Rotterdam's.
        time, event, treatment: Its columns. The reader's options apply too, as for `read_cohort`.
        treated_value: The value of `treatment` that marks the treated, if that is not 1, yes or true.
        covariates: The columns to adjust for. All must be known before the treatment is chosen.
        horizon: In the unit of `time`. By default the median follow-up, and 60 months for Rotterdam.
    """

    file: str | None = None
    time: str = "time"
    event: str = "event"
    treatment: str | None = None
    treated_value: str | int | float | bool | None = None
    covariates: Names | None = None
    horizon: Positive | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.file is None:
            about_a_file = {"time", "event", "treatment", "treated_value", *ColumnOptions.model_fields}
            if given := self.model_dump(include=about_a_file, exclude_defaults=True):
                raise InputError(f"{', '.join(given)}: these describe a file. Give `file` too.")
        elif self.treatment is None or self.covariates is None:
            # Every other column would take in ids, and whatever was measured after the treatment.
            raise InputError("with `file`, name its `treatment` column and list the baseline `covariates`.")
        return self


@dataclass(frozen=True)
class StudyCohort:
    """`arms` names the controls and the treated. `note` tells the rows' source, and who is left out."""

    name: str
    X: pd.DataFrame
    y: pd.DataFrame
    treated: Array
    arms: tuple[str, str]
    horizon: float
    note: str


def load_cohort(options: TreatmentOptions) -> StudyCohort:
    """The cohort that the options describe."""
    if options.file is None:
        return _rotterdam(options)
    path, covariates, treatment = Path(options.file), options.covariates or [], str(options.treatment)
    for name in (name for name in covariates if matches(name, [options.time, options.event, treatment])):
        raise InputError(f'{path}: covariates lists "{name}", which is the outcome or the treatment.')
    reading = options.model_dump(include={"time", "event", *ColumnOptions.model_fields})
    read = read_cohort(path, **reading | {"only": covariates, "categories": [*options.categories, treatment]})
    X = pd.DataFrame({name: _covariate(path, read, name) for name in covariates}, read.features.index)
    try:
        treated, arms = _arms(
            read.features[find_column(treatment, read.features, "treatment")], options.treated_value
        )
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    y = pd.DataFrame(read.outcomes.structured())
    note = " ".join([f"The cohort is {len(y):,} rows of {path.name}.", *read.remarks])
    return StudyCohort(path.name, X, y, treated, arms, options.horizon or float(y["time"].median()), note)


def _covariate(path: Path, read: FileCohort, name: str) -> pd.Series | float:
    for column in matches(name, read.dropped):
        if read.dropped[column] == CONSTANT:
            return 0.0
        raise InputError(
            f'{path}: the covariate "{column}" is no feature ({read.dropped[column]}). See `keep`.'
        )
    return read.features[find_column(name, read.features, "covariates")]


def _rotterdam(options: TreatmentOptions) -> StudyCohort:
    whole = load_survset("rott2", checksum="a6572cd8f449fe80")
    # Chosen by overlap alone. With every node-positive patient, one weighs as much as the whole cohort.
    eligible = (whole["num_nodes"] > 0) & (whole["fac_meno"] == "post") & (whole["num_year"] >= _FIRST_YEAR)
    table, others = whole[eligible].reset_index(drop=True), whole[~eligible]
    X = pd.DataFrame(
        {
            "age": table["num_age"],
            "size": table["fac_tsize"].cat.rename_categories(_SIZES),
            "grade": table["fac_grade"],
            "log_nodes": np.log(table["num_nodes"]),
            "log_progesterone": np.log1p(table["num_progesterone"]),
            "log_estrogen": np.log1p(table["num_estrogen"]),
            "year": table["num_year"],
        }
    )
    return StudyCohort(
        name="Rotterdam",
        X=_columns(X, options.covariates or list(X)),
        y=pd.DataFrame({"event": table["event"] == 1, "time": table["time"]}),
        treated=(table["fac_hormon"] == "yes").to_numpy(),
        arms=("No hormonal therapy", "Hormonal therapy"),
        horizon=options.horizon or 60.0,
        note=_ROTTERDAM.format(
            whole=len(whole), kept=len(table), year=_FIRST_YEAR, treated=(others["fac_hormon"] == "yes").sum()
        ),
    )


def _columns(table: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    for name in names:
        if name not in table:
            raise InputError(unknown("column", name, table.columns))
    return table[names]


def _arms(treatment: pd.Series, treated_value: object) -> tuple[Array, tuple[str, str]]:
    place = f'column "{treatment.name}"'
    if treatment.isna().any():
        raise InputError(f"{place} is missing in {treatment.isna().sum()} rows. Fill or remove them.")
    levels = sorted(set(treatment))
    if len(levels) != 2:
        raise InputError(f"{place} must hold two values, one for each arm, but it holds {len(levels)}.")
    if treated_value is None and levels != ["no", "yes"]:
        raise InputError(f'{place} holds "{levels[0]}" and "{levels[1]}". Say which with `treated_value`.')
    chosen = "yes" if treated_value is None else canonical_level(fold(treated_value))
    chosen = chosen if chosen in levels else TRUTH.get(chosen, chosen)
    if chosen not in levels:
        raise InputError(f"{place}: {unknown('treated_value', chosen, levels)}")
    levels.remove(chosen)
    arms = f"{treatment.name} = {levels[0]}", f"{treatment.name} = {chosen}"
    return (treatment == chosen).to_numpy(), arms


class ModelOptions(TreatmentOptions):
    """The options of `TreatmentOptions`, a `model` of the registry, and that model's `options`."""

    model: str = "cox"
    options: dict[str, Any] = Field(default_factory=dict)

    @field_validator("model")
    @classmethod
    def _known_model(cls, name: str) -> str:
        check_names("model", [name], MODELS)
        return name

    def estimator(self) -> SurvivalModel:
        model = MODELS[self.model].load()()
        check_names("option", self.options, model.get_params(), "options")
        return model.set_params(**self.options)


@contextmanager
def remarks() -> Iterator[list[str]]:
    """On leaving, the list holds each distinct warning. They bear on the result, so reports show them."""
    messages: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield messages
    messages += dict.fromkeys(str(warning.message) for warning in caught)
