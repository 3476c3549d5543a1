"""The cells under a file's header, before any of them is read as a number, a level or a date."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from robustsurv.data.files.cells.delimited import read_delimited
from robustsurv.data.files.cells.formats import START, refuse_other_formats
from robustsurv.data.files.cells.header import UNNAMED
from robustsurv.data.files.cells.parquet import read_parquet
from robustsurv.data.files.cells.workbook import read_workbook
from robustsurv.data.files.limits import check_limit
from robustsurv.data.files.options import ReadingOptions
from robustsurv.data.files.text import name_key
from robustsurv.errors import InputError

__all__ = ["UNNAMED", "Cells", "read_cells"]


@dataclass(frozen=True)
class Cells:
    """`frame` is indexed by row number. `separator` is None where cells have types of their own."""

    frame: pd.DataFrame
    separator: str | None = None


def read_cells(path: Path, expected: Collection[str], options: ReadingOptions) -> Cells:
    """The header is the row that names most of the `expected` columns; anything above it is a title."""
    if path.is_dir():
        raise InputError(f"{path}: this is a folder. Give one file that holds the whole table.")
    if not path.is_file():
        raise InputError(f"{path}: there is no such file.")
    check_limit(path, "megabytes", path.stat().st_size / 1e6)
    try:
        with path.open("rb") as file:
            start = file.read(START)
    except OSError as error:
        raise InputError(f"{path}: cannot be opened: {error.strerror}.") from None
    if not start:
        raise InputError(f"{path}: the file is empty.")
    refuse_other_formats(path, start)
    suffix, keys = path.suffix.lower(), set(map(name_key, expected))
    if suffix in (".parquet", ".pq"):
        cells = Cells(read_parquet(path, options.encoding))
    elif suffix in (".xlsx", ".xlsm"):
        cells = Cells(read_workbook(path, keys, options.sheet))
    elif start.startswith(b"PAR1\x15"):
        raise InputError(f"{path}: this is a Parquet file. Rename it to .parquet.")
    elif start.startswith(b"PK\x03\x04"):
        raise InputError(f"{path}: this is a workbook or a zip archive. Rename it to .xlsx, or unpack it.")
    else:
        cells = Cells(*read_delimited(path, keys, options.encoding))
    if cells.frame.empty:
        raise InputError(f"{path}: there are no rows under the header.")
    return cells
