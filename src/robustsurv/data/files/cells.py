"""The cells under a file's header, before any of them is read as a number, a level or a date."""

import csv
import io
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from robustsurv.data.files.limits import check_limit, check_shape
from robustsurv.data.files.options import ReadingOptions
from robustsurv.data.files.text import at_rows, fold, name_key, quoted, tidy
from robustsurv.errors import InputError, unknown

SEPARATORS = ",;\t|"
# The header is looked for in this many rows from the top.
TOP_ROWS = 50
UNNAMED = "unnamed column"
_TOTALS = {"total", "totals", "grand total", "sum", "mean", "average"}
_OTHER_PROGRAMS = (".xls", ".ods", ".sav", ".dta", ".sas7bdat", ".rds", ".rdata", ".gz", ".zip")

# The number that an editor or a spreadsheet shows, and the row's cells.
Row = tuple[int, Sequence[Any]]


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
    keys = set(map(name_key, expected))
    if suffix in (".parquet", ".pq"):
        cells = Cells(_parquet(path))
    elif suffix in (".xlsx", ".xlsm"):
        cells = Cells(_workbook(path, keys, options.sheet))
    else:
        cells = _delimited(path, keys, options.encoding)
    if cells.frame.empty:
        raise InputError(f"{path}: there are no rows under the header.")
    return cells


def _parquet(path: Path) -> pd.DataFrame:
    try:
        metadata = pq.read_metadata(path)
        check_shape(path, metadata.num_rows, metadata.num_columns)
        frame = pd.read_parquet(path)
        nested = [field.name for field in pq.read_schema(path) if pa.types.is_nested(field.type)]
    except pa.ArrowException as error:
        raise InputError(f"{path}: cannot be read as Parquet: {error}") from None
    if nested:
        raise InputError(f"{path}: {quoted(nested)} holds lists or records. Save the table without it.")
    named = [name for name in frame.index.names if name is not None and name not in frame]
    frame = frame.reset_index(named) if named else frame
    frame = frame.set_axis(_names(path, list(frame.columns)), axis=1).set_axis(range(1, len(frame) + 1))
    return frame.dropna(how="all")


def _workbook(path: Path, keys: set[str], sheet: str | None) -> pd.DataFrame:
    from openpyxl import load_workbook

    try:
        with ZipFile(path) as archive:
            check_limit(path, "megabytes", sum(member.file_size for member in archive.infolist()) / 1e6)
        book = load_workbook(path, read_only=True, data_only=True)
    except (BadZipFile, KeyError) as error:
        raise InputError(f"{path}: cannot be read as an xlsx workbook: {error}") from None

    def rows(name: str) -> Iterator[Row]:
        book[name].reset_dimensions()  # some programs record too small a range, which would lose rows
        return _filled(enumerate(book[name].iter_rows(values_only=True), start=1))

    with closing(book):
        titles = [each.title for each in book.worksheets]
        if sheet is None:
            tops = {title: list(islice(rows(title), TOP_ROWS)) for title in titles}
            named = {title: _header(top, keys)[1] for title, top in tops.items() if top}
            best = [title for title in named if named[title] == max(named.values())] or titles[:1]
            if len(best) > 1:
                raise InputError(f"{path}: the table could be on {quoted(best)}. Choose with --sheet.")
            sheet = best[0]
        elif sheet not in titles:
            raise InputError(f"{path}: --sheet: {unknown('sheet', sheet, titles)}")
        return _table(path, rows(sheet), keys, None)


def _delimited(path: Path, keys: set[str], encoding: str) -> Cells:
    try:
        text = path.read_text(encoding=encoding).removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        where = ""
        if isinstance(error, UnicodeDecodeError):
            where = ", first in row " + str(error.object.count(b"\n", 0, error.start) + 1)
        raise InputError(
            f"{path}: cannot be read as {encoding} text{where}. Name its encoding, e.g. --encoding cp1252 "
            'for CSV from Excel on Windows, or --encoding utf-16 for "Unicode text".'
        ) from None
    start = text[:2_000_000]

    def fit(separator: str) -> tuple[int, int, int]:
        """csv.Sniffer is misled by titles and by decimal commas, so each separator is tried."""
        top: list[Row] = []
        with suppress(csv.Error):
            top += islice(_records(start, separator, strict=False), TOP_ROWS)
        widths = Counter(len(cells) for _, cells in top if len(cells) > 1)
        rows, width = max(((rows, width) for width, rows in widths.items()), default=(0, 0))
        return _header(top, keys)[1] if top else 0, rows, width

    separator = max(SEPARATORS, key=fit)
    try:
        return Cells(_table(path, _records(text, separator, strict=True), keys, separator), separator)
    except csv.Error as error:
        raise InputError(f"{path}: {error}. Check that every quoted cell ends at a separator.") from None


def _records(text: str, separator: str, strict: bool) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict)
    number = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise csv.Error(f"row {number}: {error}") from None


def _filled(rows: Iterable[Row]) -> Iterator[Row]:
    return (row for row in rows if _width(row[1]))


def _width(cells: Sequence[Any]) -> int:
    """The number of cells up to the last that holds something."""
    return next((n for n in range(len(cells), 0, -1) if not _is_blank(cells[n - 1])), 0)


def _is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def _header(top: Sequence[Row], keys: set[str]) -> tuple[int, int]:
    """The header's position, and how many of `keys` it names. Without any, it is the first wide row."""
    filled = [[cell for cell in cells if not _is_blank(cell)] for _, cells in top]
    widest = max(map(len, filled))
    fits = [(len(keys.intersection(map(name_key, cells))), 2 * len(cells) > widest) for cells in filled]
    return fits.index(max(fits)), max(fits)[0]


def _table(path: Path, source: Iterator[Row], keys: set[str], separator: str | None) -> pd.DataFrame:
    top = list(islice(source, TOP_ROWS))
    if not top:
        raise InputError(f"{path}: the file is empty.")
    position = _header(top, keys)[0]
    header, rows = list(top[position][1]), top[position + 1 :]
    check_shape(path, len(rows), _width(header))
    while more := list(islice(source, 1000)):
        rows += more
        check_shape(path, len(rows), _width(header))
    if separator not in (None, ",") and all(_width(cells) == len(header) + 1 for _, cells in rows):
        header.insert(0, "")  # R's write.table gives its row names no heading
    if separator is not None:
        # A separator too many or too few shifts the cells after it into the wrong columns.
        usual = Counter(len(cells) for _, cells in rows).most_common(1)
        ragged = [
            number
            for number, cells in rows
            if len(cells) < _width(header)
            or _width(cells) > len(header)
            or len(cells) > max(len(header), usual[0][0])
        ]
        if ragged:
            raise InputError(
                f"{path}: the header has {_width(header)} columns, but another number of cells is in "
                f"{at_rows(ragged)}. Quote cells that hold {separator!r}, and delete notes below the table."
            )
    if rows and _TOTALS.intersection(fold(cell).rstrip(":") for cell in rows[-1][1][:1]):
        raise InputError(f"{path}: {at_rows([rows[-1][0]])} sums up the table, and is no patient. Delete it.")
    width = max([_width(header), *(_width(cells) for _, cells in rows)])
    check_shape(path, len(rows), width)
    frame = pd.DataFrame([cells for _, cells in rows], [number for number, _ in rows], dtype=object)
    names = _names(path, [*header, *[None] * width][:width])
    return frame.reindex(columns=range(width)).set_axis(names, axis=1)


def _names(path: Path, header: Sequence[Any]) -> list[str]:
    names = [
        f"{UNNAMED} {position}" if _is_blank(cell) or fold(cell).startswith("unnamed: ") else tidy(cell)
        for position, cell in enumerate(header, start=1)
    ]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{path}: more than one column is called {quoted(twice)}. Give each its own name.")
    return names
