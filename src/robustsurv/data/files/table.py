"""Any table as a clean DataFrame."""

from collections.abc import Collection
from os import PathLike
from typing import Any

import pandas as pd

from robustsurv.data.files.levels import read_levels
from robustsurv.data.files.numbers import read_numbers
from robustsurv.data.files.options import ReadingOptions
from robustsurv.data.files.reader import Reader
from robustsurv.data.files.reading import mark_as_read


def read_table(path: str | PathLike[str], expected: Collection[str] = (), **options: Any) -> pd.DataFrame:
    """A CSV, TSV, Parquet or xlsx file as a clean DataFrame.

    Numbers are floats, anything else is a category of lower-case text, and missing values are NaN.

    Args:
        expected: Columns that the file must have. They locate the header, and keep this spelling.
        options: Those of `ReadingOptions`.

    Raises:
        DoubtError: Where cells can be read in two ways.
    """
    reader = Reader(path, expected, ReadingOptions(**options))
    spelling = {name: name for name in reader.names} | {reader.find(n, "the header"): n for n in expected}
    measured = set(reader.measured)
    columns = {
        spelling[name]: read_numbers(reader, name) if name in measured else read_levels(reader, name)
        for name in reader.names
    }
    reader.stop_if_in_doubt()
    readings = {spelling[name]: reading for name, reading in reader.readings.items()}
    return mark_as_read(pd.DataFrame(columns).reset_index(drop=True), readings)
