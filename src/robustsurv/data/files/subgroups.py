"""The columns by which a cohort's results are broken down. They need not be features."""

import re
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from robustsurv.data.columns import is_numeric
from robustsurv.data.files.levels import read_levels
from robustsurv.data.files.numbers import read_numbers
from robustsurv.data.files.questions import Answer
from robustsurv.data.files.reader import OUTCOME, CohortReader
from robustsurv.data.files.roles import names_an_identifier
from robustsurv.data.values import FEW_LEVELS
from robustsurv.errors import InputError
from robustsurv.outcomes import Array, name_words

MOST_GROUPS = 50
# Labels are shown to readers, and one that only so few rows share on average could name a patient.
_FEWEST_ROWS = 10
_CODE_NAME = re.compile(
    r"\b(inst(itut\w*)?|site|cent(er|re)|ctr|hosp(ital)?|clinic|ward|practice|region|country|county|district|"
    r"state|surgeon|provider|cluster|batch|diagnosis|histology|id|code)( ?(id|no|nr|number|code))?$"
)
_AMOUNT_NAME = re.compile(
    r"age\b|\b(age|(year|month|week|day|score|size|weight|count|dose|n|to|at|since|per)s?\b)"
)


def read_groups(
    reader: CohortReader, by: Any, inputs: pd.DataFrame, id_column: str | None, *, fitted: bool
) -> pd.DataFrame:
    """One column or several, as numbers or as levels, for `as_subgroups`.

    Args:
        inputs: The model's columns, under the table's names.
        fitted: Whether the model is, so that its reading of an input holds, and no answer adds an input.
    """
    columns, remarks = {}, list(reader.remarks)
    for name in (reader.find(str(each), "--by") for each in (by if is_list_like(by) else [by])):
        if name == id_column or reader.is_named(name, OUTCOME):
            role = "names the patient" if name == id_column else "is part of the outcome"
            raise InputError(f'--by: "{name}" {role}. Name groups that are known at the start.')
        if reader.is_named(name, "--category"):
            column = read_levels(reader, name)
        elif fitted and name in inputs:
            column = inputs[name]
        elif reader.is_named(name, "--number") or reader.values(name).kind == "numbers":
            column = read_numbers(reader, name, feature=not fitted)
        else:
            column = read_levels(reader, name)
        if is_numeric(column):
            _ask_if_codes(reader, column.rename(name), name in inputs and not fitted, fitted)
        columns[name] = column
    reader.remarks = remarks  # those on an input have been made already
    return pd.DataFrame(columns, reader.cells.index)


def _ask_if_codes(reader: CohortReader, column: pd.Series, is_input: bool, fitted: bool) -> None:
    """Ask if the numbers of a ``--by`` column may be codes, as of hospitals.

    Unless it `is_input` of a model that is yet to be fitted, a few codes do no harm, as each is a group.
    """
    name, numbers, most = str(column.name), column.dropna().to_numpy(float), _most_groups(len(column))
    count, words = len(np.unique(numbers)), " ".join(name_words(name))
    if count <= (2 if is_input else min(FEW_LEVELS, most)) or (numbers % 1).any() or numbers.min() < 0:
        return
    if _AMOUNT_NAME.search(words) or reader.is_named(name, "--number", "--category"):
        return
    if not (_CODE_NAME.search(words) or (FEW_LEVELS < count <= most and _unordered(numbers))):
        return
    seen = f"has {count:,} whole numbers from {numbers.min():.0f} to {numbers.max():.0f}, which may be codes."
    # To give a column a type also makes it an input.
    unused = names_an_identifier(name) or bool(reader.options.only)
    unused = unused and not reader.is_named(name, "--only", "--keep", "--drop")
    stays_out = {"drop": [name]} if unused and not (is_input or fitted) else {}
    choices: dict[str, Answer] = {"each is a group, such as a hospital": {"categories": [name]} | stays_out}
    if count > most:
        seen, choices = f"{seen} If so, group them in the file: these rows allow {most} groups.", {}
    choices["it is an amount"] = {"numbers": [name]} | stays_out
    reader.ask(name, seen, choices, ranked=count <= most)


def as_subgroups(column: pd.Series) -> pd.Series:
    """A category of text, with NaN where a value is missing. A number with many values is cut into thirds."""
    count, most = column.nunique(), _most_groups(len(column))
    if count < 2:
        raise InputError(f'--by: "{column.name}" has fewer than two values, so it divides no one.')
    if not pd.api.types.is_numeric_dtype(column):
        if count > most:
            raise InputError(
                f'--by: "{column.name}" has {count:,} values, and these rows allow {most} groups. '
                "Group them in the file, or name another column."
            )
        return column.astype("category").cat.remove_unused_categories().cat.rename_categories(str)
    values = column.dropna().to_numpy(float)
    if count <= min(FEW_LEVELS, most):
        cuts = np.unique(values)
        labels = [f"{value:.7g}" for value in cuts]
    else:
        # A cut at the largest value would leave nobody above it.
        below = values[values < values.max()].max()
        cuts = np.unique(np.quantile(values, [1 / 3, 2 / 3], method="inverted_cdf").clip(max=below))
        starts, ends = ["", *(f"above {c:.7g}" for c in cuts)], [*(f"up to {c:.7g}" for c in cuts), ""]
        labels = [", ".join(filter(None, pair)) for pair in zip(starts, ends, strict=True)]
    codes = np.where(column.isna(), -1, np.searchsorted(cuts, column.to_numpy(float)))
    return pd.Series(pd.Categorical.from_codes(codes, pd.Index(labels)), column.index, name=column.name)


def _most_groups(rows: int) -> int:
    return min(MOST_GROUPS, max(rows // _FEWEST_ROWS, 2))


def _unordered(numbers: Array) -> bool:
    """A measurement's values grow rarer away from its usual ones, or heap on round ones. Codes do neither."""
    if (numbers % 5 == 0).mean() > 0.5:
        return False
    low, span = numbers.min(), np.ptp(numbers)
    if low % 100 == 1 and (numbers > low + 0.75 * span).mean() > 0.12 < (numbers < low + 0.25 * span).mean():
        return True
    steps = (numbers - low).astype(int)
    counts = np.bincount(np.minimum(steps // np.gcd.reduce(steps), 10_000))
    peaks = np.minimum(np.maximum.accumulate(counts), np.maximum.accumulate(counts[::-1])[::-1])
    # The rows that it would take to fill the dips between the peaks, beyond those that chance makes.
    return bool((peaks - 2 * np.sqrt(peaks) - counts).clip(0).sum() > 0.4 * len(numbers))
