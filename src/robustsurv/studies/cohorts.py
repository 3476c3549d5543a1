"""The observational cohort that a study runs on: Rotterdam's breast cancer table, or the user's file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from pydantic import model_validator

from robustsurv.benchmark.schema import Names, Positive, Section
from robustsurv.data.columns import labels
from robustsurv.data.survset import load_survset
from robustsurv.errors import InputError, unknown
from robustsurv.outcomes import Array, as_outcomes

_FIRST_YEAR = 1986
_ROTTERDAM = (
    "The cohort is from the Rotterdam tumour bank, as SurvSet has it. The outcome is death, in months from "
    "surgery. Of {whole:,} patients, the {kept:,} who were node-positive, postmenopausal and operated on "
    "from {year} on are compared: only {treated} of the others had hormonal therapy, too few to stand for "
    "them. Chemotherapy is no covariate, since it is not known to precede the hormonal therapy."
)


class CohortOptions(Section):
    """The options that every study of an observational cohort shares. A study's `Options` extends it.

    Attributes:
        file: A table with one row per patient. Without it, the study runs on the Rotterdam cohort.
        time, event, treatment: Its columns. `event` holds 0 and 1.
        treated_value: The value of `treatment` that marks the treated, if that is not 1 or true.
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
            if (self.time, self.event, self.treatment, self.treated_value) != ("time", "event", None, None):
                raise InputError("time, event, treatment and treated_value describe a file. Give `file` too.")
        elif self.treatment is None or self.covariates is None:
            # Every other column would take in ids, and whatever was measured after the treatment.
            raise InputError("with `file`, name its `treatment` column and list the baseline `covariates`.")
        for name in {self.time, self.event, self.treatment} & set(self.covariates or ()):
            raise InputError(f'covariates lists "{name}", which is the outcome or the treatment. Remove it.')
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


def load_cohort(options: CohortOptions) -> StudyCohort:
    """The cohort that the options describe."""
    if options.file is None:
        return _rotterdam(options)
    path = Path(options.file)
    table = read_table(path)
    try:
        time, event, treatment = (
            _columns(table, [str(name)]).iloc[:, 0]
            for name in (options.time, options.event, options.treatment)
        )
        y = pd.DataFrame(as_outcomes(pd.DataFrame({"time": time, "event": event})).structured())
        X = _columns(table, options.covariates or [])
        treated, arms = _arms(treatment, options.treated_value)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    horizon = options.horizon or float(y["time"].median())
    return StudyCohort(path.name, X, y, treated, arms, horizon, f"The cohort is every row of {path.name}.")


def read_table(path: Path) -> pd.DataFrame:
    """The user's file."""
    try:
        return pd.read_csv(path)
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot be read as CSV: {error}") from error


def _rotterdam(options: CohortOptions) -> StudyCohort:
    whole = load_survset("rott2", checksum="a6572cd8f449fe80")
    # Chosen by overlap alone. With every node-positive patient, one weighs as much as the whole cohort.
    eligible = (whole["num_nodes"] > 0) & (whole["fac_meno"] == "post") & (whole["num_year"] >= _FIRST_YEAR)
    table, others = whole[eligible].reset_index(drop=True), whole[~eligible]
    X = pd.DataFrame(
        {
            "age": table["num_age"],
            "size": table["fac_tsize"].cat.rename_categories({">20-50mmm": "20-50mm"}),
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
    given = labels(treatment)
    levels = sorted(set(given))
    if len(levels) != 2:
        raise InputError(f"{place} must hold two values, one for each arm, but it holds {len(levels)}.")
    if treated_value is None and levels not in (["0", "1"], ["False", "True"]):
        raise InputError(f'{place} holds "{levels[0]}" and "{levels[1]}". Say which with `treated_value`.')
    chosen = levels[1] if treated_value is None else labels(pd.Series([treated_value]))[0]
    if chosen not in levels:
        raise InputError(f"{place}: {unknown('treated_value', chosen, levels)} Put text in quotes.")
    levels.remove(chosen)
    return given == chosen, (f"{treatment.name} = {levels[0]}", f"{treatment.name} = {chosen}")
