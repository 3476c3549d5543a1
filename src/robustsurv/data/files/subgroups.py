"""The columns by which a cohort's results are broken down. They need not be features."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from robustsurv.data.files.kinds import FEW_LEVELS, kind_of
from robustsurv.data.files.levels import read_levels, truth_spellings
from robustsurv.data.files.numbers import read_numbers
from robustsurv.data.files.options import CohortOptions
from robustsurv.data.files.reader import Reader
from robustsurv.data.files.text import matches
from robustsurv.errors import InputError
from robustsurv.outcomes import Array

MOST_GROUPS = 50
# Labels are shown to readers, and one that only so few rows share on average could name a patient.
_FEWEST_ROWS = 10


def read_subgroups(
    path: str | PathLike[str], options: Mapping[str, Any], by: Sequence[str], row_numbers: Array
) -> pd.DataFrame:
    """`as_subgroups` of each column `by`, for a `FileCohort` with these `options` and `row_numbers`."""
    said = CohortOptions(**options)
    reader, columns = Reader(path, said.outcome_columns, said), {}
    reader.leave_out(reader.cells.index.difference(row_numbers), "being outside the cohort")
    for name in (reader.find(each, "--by") for each in by):
        if any(matches(each, [name]) for each in said.outcome_columns):
            raise InputError(f'--by: "{name}" is part of the outcome. Name a column known at the start.')
        if said.id and matches(said.id, [name]):
            raise InputError(f'--by: "{name}" names the patient. Name a column with a few groups.')
        as_levels = kind_of(reader.values(name)) != "numbers" or any(
            matches(each, [name]) for each in said.categories
        )
        column = read_levels(reader, name) if as_levels else read_numbers(reader, name, feature=True)
        if as_levels:
            column = column.cat.rename_categories(truth_spellings(reader.text(name), column))
        columns[name] = as_subgroups(column.rename(name))
    reader.stop_if_in_doubt()
    return pd.DataFrame(columns).reset_index(drop=True)


def as_subgroups(column: pd.Series) -> pd.Series:
    """A category of text, with NaN where a value is missing. A number with many values is cut into thirds."""
    count, most = column.nunique(), min(MOST_GROUPS, max(len(column) // _FEWEST_ROWS, 2))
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
