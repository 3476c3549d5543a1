"""Where a table comes from: a file or a dataframe. Messages about each use the words of its caller."""

import hashlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from robustsurv.checksums import file_checksum
from robustsurv.data.columns import has_names
from robustsurv.data.files.cells.checks import START, check_limit, refuse_other_formats
from robustsurv.data.files.cells.codebook import Cells
from robustsurv.data.files.cells.compressed import unpacked_start
from robustsurv.data.files.cells.delimited import read_delimited
from robustsurv.data.files.cells.r_data import R_SUFFIXES, read_r_data
from robustsurv.data.files.cells.statistical import PACKAGES, read_statistical
from robustsurv.data.files.cells.typed import decoded, frame_cells, read_parquet
from robustsurv.data.files.options import ReadingOptions
from robustsurv.data.files.questions import DATAFRAME, Answer, DoubtError, as_flags, as_keywords, in_keywords
from robustsurv.data.text import name_key
from robustsurv.errors import InputError


class Source:
    """A file or a dataframe. As text it is the path, or "the dataframe", to start a message with.

    Attributes:
        path: None for a dataframe.
        keywords: Whether errors name keywords, as they always do for a dataframe, and not flags.
        cells: A dataframe's cells in pandas, indexed by position. They are only ever read.
        index: The index of a pandas dataframe.
        role: What a dataframe is called where there are two, such as "replicates".
    """

    def __init__(self, table: Any, keywords: bool = False) -> None:
        self.path = Path(table) if isinstance(table, str | PathLike) else None
        if self.path is None and not has_names(table):
            raise InputError(
                "Give the path of a file, or a dataframe with named columns, such as one of pandas, polars "
                f"or Arrow. This is of the type {type(table).__name__}."
            )
        self.keywords = keywords or self.path is None
        self.cells = None if self.path else frame_cells(table)
        self.index = table.index if isinstance(table, pd.DataFrame) else None
        self.role = ""

    @classmethod
    def of(cls, table: Any, keywords: bool = False) -> "Source":
        """Of a path, a dataframe or a `Source`. A lazy dataframe is collected here, once."""
        return table if isinstance(table, Source) else cls(table, keywords)

    def __str__(self) -> str:
        return str(self.path or self.role or DATAFRAME)

    @property
    def name(self) -> str:
        """For a reader of the results: without the folder, and in valid Unicode."""
        return self.path.name.encode(errors="replace").decode() if self.path else self.role or "dataframe"

    @cached_property
    def checksum(self) -> str:
        """The SHA-256 of a file's bytes, or of a dataframe's names, types and cells."""
        if self.cells is None:
            return file_checksum(Path(str(self)))
        columns = repr([(name, str(dtype)) for name, dtype in self.cells.dtypes.items()])
        cells = pd.util.hash_pandas_object(self.cells, index=False).to_numpy("<u8")
        return hashlib.sha256(columns.encode(errors="replace") + cells.tobytes()).hexdigest()

    def as_options(self, answer: Answer) -> str:
        """Options as flags for a file, and as keywords for a dataframe."""
        return as_flags(answer) if self.path else as_keywords(answer)

    def worded(self, text: str) -> str:
        """A sentence about a file and flags, as one about a dataframe and keywords if this is one."""
        return text if self.path else in_keywords(text)

    @contextmanager
    def wording_errors(self) -> Iterator[None]:
        """Inside this, every `InputError` names keywords and not flags, if this source has `keywords`."""
        try:
            yield
        except InputError as error:
            if self.keywords and not isinstance(error, DoubtError):
                error.args = (in_keywords(str(error), dataframe=not self.path),)
            raise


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
    suffix, keys = path.suffix.lower(), set(map(name_key, expected))
    if suffix in (".gz", *R_SUFFIXES):
        start = unpacked_start(path)
    if not start:
        raise InputError(f"{path}: the file is empty.")
    refuse_other_formats(path, start)
    if suffix in (".parquet", ".pq"):
        cells = Cells(decoded(path, read_parquet(path), options.encoding))
    elif suffix in (".xlsx", ".xlsm"):
        from robustsurv.data.files.cells.workbook import read_workbook  # openpyxl is slow to import

        cells = Cells(read_workbook(path, keys, options.sheet))
    elif suffix in PACKAGES:
        cells = read_statistical(path, options.encoding)
    elif suffix in R_SUFFIXES:
        cells = read_r_data(path, keys, options.sheet, options.encoding)
    elif start.startswith(b"\x1f\x8b"):
        raise InputError(f"{path}: this is packed with gzip. Rename it to .csv.gz or .rds, or unpack it.")
    elif start.startswith(b"PK\x03\x04"):
        raise InputError(f"{path}: this is a workbook or a zip archive. Rename it to .xlsx, or unpack it.")
    else:
        cells = Cells(*read_delimited(path, keys, options.encoding))
    if cells.frame.empty:
        raise InputError(f"{path}: there are no rows under the header.")
    return cells
