"""The cells under a file's header, before any of them is read as a number, a level or a date."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from robustsurv.data.files.cells.delimited import read_delimited
from robustsurv.data.files.cells.header import UNNAMED
from robustsurv.data.files.cells.parquet import read_parquet
from robustsurv.data.files.cells.workbook import read_workbook
from robustsurv.data.files.limits import check_limit
from robustsurv.data.files.options import ReadingOptions
from robustsurv.data.files.text import name_key
from robustsurv.errors import InputError

__all__ = ["UNNAMED", "Cells", "read_cells"]

_OTHER_PROGRAMS = (".xls", ".ods", ".sav", ".dta", ".sas7bdat", ".rds", ".rdata", ".gz", ".zip")


@dataclass(frozen=True)
class Cells:
    """`frame` is indexed by row number. `separator` is None where cells have types of their own."""

    frame: pd.DataFrame
    separator: str | None = None


def read_cells(path: Path, expected: Collection[str], options: ReadingOptions) -> Cells:
    """The header is the row that names most of the `expected` columns; anything above it is a title."""
    if not path.is_file():
        raise InputError(f"{path}: there is no such file.")
    check_limit(path, "megabytes", path.stat().st_size / 1e6)
    suffix = path.suffix.lower()
    if suffix in _OTHER_PROGRAMS:
        raise InputError(f"{path}: {suffix} files are not read. Save it as CSV, TSV, Parquet or xlsx.")
    try:
        with path.open("rb") as file:
            start = file.read(4)
    except OSError as error:
        raise InputError(f"{path}: cannot be opened: {error.strerror}.") from None
    if not start:
        raise InputError(f"{path}: the file is empty.")
    if start == b"\xd0\xcf\x11\xe0":  # the container of both
        raise InputError(
            f"{path}: this is a workbook with a password, or an old .xls workbook under another name. "
            "Save it as xlsx without a password, or as CSV."
        )
    keys = set(map(name_key, expected))
    if suffix in (".parquet", ".pq"):
        cells = Cells(read_parquet(path))
    elif suffix in (".xlsx", ".xlsm"):
        cells = Cells(read_workbook(path, keys, options.sheet))
    elif start == b"PK\x03\x04":
        raise InputError(f"{path}: this is a workbook or a zip archive. Rename it to .xlsx, or unpack it.")
    else:
        cells = Cells(*read_delimited(path, keys, options.encoding))
    if cells.frame.empty:
        raise InputError(f"{path}: there are no rows under the header.")
    return cells
