"""The cells under a file's header, before any of them is read as a number, a level or a date."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from robustsurv.data.files.cells.delimited import read_delimited
from robustsurv.data.files.cells.formats import START, refuse_other_formats
from robustsurv.data.files.cells.typed import decoded, read_parquet
from robustsurv.data.files.limits import check_limit
from robustsurv.data.files.options import ReadingOptions
from robustsurv.data.files.source import Source
from robustsurv.data.files.text import name_key
from robustsurv.errors import InputError


@dataclass(frozen=True)
class Cells:
    """`frame` is indexed by row number. `separator` is None where cells have types of their own."""

    frame: pd.DataFrame
    separator: str | None = None


def read_cells(source: Source, expected: Collection[str], options: ReadingOptions) -> Cells:
    """A file's header is the row that names most of the `expected` columns; anything above it is a title."""
    if source.cells is None:
        return _file_cells(Path(str(source)), expected, options)
    if source.cells.empty:
        raise InputError(f"{source}: there are no rows.")
    return Cells(decoded(source, source.cells, options.encoding))


def _file_cells(path: Path, expected: Collection[str], options: ReadingOptions) -> Cells:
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
        cells = Cells(decoded(path, read_parquet(path), options.encoding))
    elif suffix in (".xlsx", ".xlsm"):
        from robustsurv.data.files.cells.workbook import read_workbook  # openpyxl is slow to import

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
