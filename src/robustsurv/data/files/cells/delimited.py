"""CSV and its kin. A first pass checks the table's shape and keeps no cell; a second fills the frame."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import IO, Literal

import numpy as np
import pandas as pd

from robustsurv.data.files.cells.checks import check_limit, check_shape
from robustsurv.data.files.cells.compressed import open_unpacked
from robustsurv.data.files.cells.header import TOP_ROWS, Row, column_names, filled_width, find_header
from robustsurv.data.text import at_rows
from robustsurv.errors import InputError

SEPARATORS = ",;\t|"
# In characters.
_START = 2_000_000
_BLOCK_CELLS = 500_000
_QUOTED = re.compile(r'"((?:[^"]|"")*)" *')


class _Misshapen(InputError):
    """The rows do not line up under the header."""


@dataclass(frozen=True)
class _Layout:
    """`numbers` are those of the rows under the header."""

    header: Sequence[str]
    numbers: list[int]
    width: int
    quoting: bool


def read_delimited(path: Path, keys: set[str], encoding: str) -> tuple[pd.DataFrame, str]:
    """The cells as text, and their separator."""
    try:
        with io.TextIOWrapper(_open(path), encoding) as file:
            separator = _separator(file.read(_START).removeprefix("\ufeff"), keys)
        layout = _layout(path, keys, encoding, separator)
    except (UnicodeError, LookupError):
        raise InputError(
            f"{path}: cannot be read as {encoding} text{_first_undecodable(path, encoding)}. Name its "
            "encoding, e.g. --encoding cp1252 for CSV from Excel on Windows, or --encoding utf-16 for "
            '"Unicode text".'
        ) from None
    names, width = column_names(path, layout.header, layout.width), layout.width
    records = _records(_lines(path, encoding, separator), separator, layout.quoting)
    rows = (
        [*cells, *[""] * (width - len(cells))][:width] for row, cells in records if row >= layout.numbers[0]
    )
    table = np.empty((len(layout.numbers), width), dtype=object, order="F")
    step = 1 + _BLOCK_CELLS // width
    for start in range(0, len(table), step):
        # Equal cells share one string, which would otherwise take eight times the memory of its pointer.
        shared: dict[str, str] = {}
        table[start : start + step] = [list(map(shared.setdefault, row, row)) for row in islice(rows, step)]
    return pd.DataFrame(table, layout.numbers, names, dtype=object, copy=False), separator


def _open(path: Path) -> IO[bytes]:
    return open_unpacked(path) if path.suffix.lower() == ".gz" else path.open("rb")


def _first_undecodable(path: Path, encoding: str) -> str:
    try:
        with suppress(LookupError), _open(path) as file:
            file.read().decode(encoding)
    except UnicodeDecodeError as error:
        return ", first in row " + str(error.object.count(b"\n", 0, error.start) + 1)
    return ""


def _separator(start: str, keys: set[str]) -> str:
    """csv.Sniffer is misled by titles and by decimal commas, so each separator is tried."""

    def fit(separator: str) -> tuple[int, int, int]:
        top: list[Row] = []
        with suppress(csv.Error):
            top += islice(_records(io.StringIO(start), separator, separator != "\t", strict=False), TOP_ROWS)
        widths = Counter(len(cells) for _, cells in top if len(cells) > 1)
        rows, width = max(((rows, width) for width, rows in widths.items()), default=(0, 0))
        return find_header(top, keys)[1] if top else 0, rows, width

    return max(SEPARATORS, key=fit)


def _layout(path: Path, keys: set[str], encoding: str, separator: str) -> _Layout:
    """Some programs quote tab-separated cells, and others write a quote as any other character.

    Both readings are tried. If both line up, the one with fewer rows has joined rows at two stray quotes.
    """
    layouts, faults = [], []
    for quoting in (True, False) if separator == "\t" else (True,):
        try:
            records = _records(_lines(path, encoding, separator), separator, quoting)
            layouts.append(_survey(path, records, keys, separator, quoting))
        except _Misshapen as error:
            faults.append(str(error))
        except csv.Error as error:
            unquoted = f"{path}: {error}. Check that every quoted cell ends at a separator."
    if not layouts:
        raise InputError(faults[0] if faults else unquoted)
    return max(layouts, key=lambda layout: len(layout.numbers))


def _survey(path: Path, records: Iterator[Row], keys: set[str], separator: str, quoting: bool) -> _Layout:
    top = list(islice(records, TOP_ROWS))
    if not top:
        raise InputError(f"{path}: the file is empty.")
    position = find_header(top, keys)[0]
    header = list(top[position][1])
    named = filled_width(header)
    numbers, lengths, widths = [], [], []
    for number, cells in chain(top[position + 1 :], records):
        numbers.append(number)
        lengths.append(len(cells))
        widths.append(filled_width(cells))
        if len(numbers) % 100 == 1:
            check_shape(path, len(numbers), named)
    if separator != "," and set(widths) == {len(header) + 1}:
        header, named = ["", *header], named + 1  # R's write.table gives its row names no heading
    # A separator too many or too few shifts the cells after it into the wrong columns.
    longest = max([len(header), *(length for length, _ in Counter(lengths).most_common(1))])
    ragged = [
        number
        for number, length, width in zip(numbers, lengths, widths, strict=True)
        if not named <= length <= longest or width > len(header)
    ]
    if ragged:
        raise _Misshapen(
            f"{path}: the header has {named} columns, but another number of cells is in {at_rows(ragged)}. "
            f"Quote cells that hold {separator!r}, and delete notes below the table."
        )
    width = max([named, *widths])
    check_shape(path, len(numbers), width)
    return _Layout(header, numbers, width, quoting)


def _lines(path: Path, encoding: str, separator: str) -> Iterator[str]:
    with io.TextIOWrapper(_open(path), encoding) as file:
        for line in chain([file.readline().removeprefix("\ufeff")], file):
            if len(line) > _START:  # splitting it could take more memory than any table within the limits
                check_limit(path, "columns", line.count(separator))
            yield line


def _records(lines: Iterable[str], separator: str, quoting: bool, strict: bool = True) -> Iterator[Row]:
    """The rows that hold something. Without `quoting`, a row is a line, whatever quotes it has."""
    style: Literal[0, 3] = csv.QUOTE_MINIMAL if quoting else csv.QUOTE_NONE
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict, quoting=style)
    number = 1
    try:
        for cells in reader:
            if not quoting and '"' in "".join(cells):
                cells = [_unquoted(cell) for cell in cells]
            if any(map(str.strip, cells)):
                yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise csv.Error(f"row {number}: {error}") from None


def _unquoted(cell: str) -> str:
    return whole[1].replace('""', '"') if (whole := _QUOTED.fullmatch(cell)) else cell
