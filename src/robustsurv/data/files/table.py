"""Any table as a clean DataFrame."""

from collections.abc import Collection
from typing import Any

import pandas as pd

from robustsurv.data.files.levels import read_levels
from robustsurv.data.files.numbers import read_numbers
from robustsurv.data.files.options import ReadingOptions
from robustsurv.data.files.reader import Reader
from robustsurv.data.files.source import Source
from robustsurv.data.values import mark_as_read


def read_table(path: Any, expected: Collection[str] = (), **options: Any) -> pd.DataFrame:
    """A file as a clean DataFrame.

    Numbers are floats, anything else is a category of lower-case text, and missing values are NaN.

    Args:
        path: A file or a dataframe, as for `read_cohort`.
        expected: Columns that the file must have. They locate the header, and keep this spelling.
        options: How cells become values, as in `read_cohort`: ``encoding``, ``sheet``, ``decimal``,
            ``missing``, ``real``, ``recode``, ``skip_rows`` and ``keep_rows``.

    Returns:
        A pandas dataframe. The checks on outcomes and on leaks, which `read_cohort` makes, are left out.

    Raises:
        DoubtError: Where cells can be read in two ways.

    Example:
        >>> import pandas as pd
        >>> from robustsurv.data.files.table import read_table
        >>> pd.DataFrame({"age": [61, 999, 70], "sex": ["F", "m", "f"]}).to_csv("table.csv", index=False)
        >>> read_table("table.csv", missing={"age": 999})["age"].tolist()
        [61.0, nan, 70.0]
    """
    source = Source.of(path)
    with source.wording_errors():
        reader = Reader(source, expected, ReadingOptions.checked(options, "read_table"))
        spelling = {name: name for name in reader.names} | {reader.find(n, "the header"): n for n in expected}
        measured = set(reader.measured)
        columns = {
            spelling[name]: read_numbers(reader, name) if name in measured else read_levels(reader, name)
            for name in reader.names
        }
        reader.stop_if_in_doubt()
    readings = {spelling[name]: reading for name, reading in reader.readings_for(reader.names).items()}
    return mark_as_read(pd.DataFrame(columns).reset_index(drop=True), readings)
