"""The table on a sheet of an xlsx workbook. A cell that only looks empty is refused, with its address."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cache
from itertools import islice
from pathlib import Path
from typing import IO, Any
from xml.etree.ElementTree import iterparse
from zipfile import ZipFile

import pandas as pd
from openpyxl import load_workbook
from openpyxl.utils.cell import coordinate_to_tuple, get_column_letter
from openpyxl.worksheet.cell_range import CellRange
from openpyxl.xml.constants import ARC_WORKBOOK, SHEET_MAIN_NS

from robustsurv.data.files.cells.checks import check_limit, check_shape, refusing_damage
from robustsurv.data.files.cells.header import (
    TOP_ROWS,
    Row,
    chosen_table,
    column_names,
    filled_width,
    find_header,
)
from robustsurv.data.text import quoted
from robustsurv.errors import InputError

# SPSS writes #NULL! for a missing value.
_MISSING = ("#N/A", "#NULL!")
_ERRORS = {"#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#SPILL!", "#CALC!", "#GETTING_DATA"}
_ROW, _FORMULA, _VALUE, _MERGED = (f"{{{SHEET_MAIN_NS}}}{tag}" for tag in ("row", "f", "v", "mergeCell"))
# How a workbook writes a control character, a blank or an underscore. A name such as dose_x1000_mg stays.
_ESCAPE = re.compile(r"_x00([01][0-9A-Fa-f]|20|5[Ff])_")
# The parts of a number format that are printed as they stand, or that give a colour, a locale or a width.
_LITERAL = re.compile(r'"[^"]*"|\[[^]]*]|[\\_*].')

# A row and a column, counted from 1.
Place = tuple[int, int]


@dataclass
class _Markup:
    """What a sheet's values do not show.

    Attributes:
        merged: Ranges such as "B2:B4".
        unstored: Formulas without a value.
        zeros: Formulas whose value is 0.
        calculated: Whether any formula has another value.
    """

    merged: list[CellRange] = field(default_factory=list)
    unstored: list[Place] = field(default_factory=list)
    zeros: list[Place] = field(default_factory=list)
    calculated: bool = False


def read_workbook(path: Path, keys: set[str], title: str | None) -> pd.DataFrame:
    """Cells keep the workbook's types: numbers, text, truth values, dates and durations.

    A number that is shown as a percentage becomes text such as "22%", as it does in the sheet's CSV.
    """
    with refusing_damage(path, "an xlsx workbook"), warnings.catch_warnings(), ZipFile(path) as archive:
        warnings.filterwarnings("ignore", module="openpyxl")  # about what it would lose in saving the book
        check_limit(path, "megabytes", sum(member.file_size for member in archive.infolist()) / 1e6)
        with closing(load_workbook(path, read_only=True, data_only=True)) as book:
            sheet = _sheet(path, book, keys, title)
            with sheet._get_source() as source:
                markup = _markup(source)
            rows, width = [], 0
            for row in _rows(sheet):
                rows.append(row)
                width = max(width, len(row[1]))
                check_shape(path, len(rows) - TOP_ROWS, width)
        # A program that cannot calculate may store 0 for each formula, and ask Excel to do it on opening.
        if markup.zeros and not markup.calculated and b'fullCalcOnLoad="1"' in archive.read(ARC_WORKBOOK):
            markup.unstored += markup.zeros
    position, named = find_header(rows[:TOP_ROWS], keys) if rows else (0, 0)
    place = f'{path}, sheet "{sheet.title}"'
    # Unless the header has been recognised, a formula above it may be the true header.
    _refuse_unstored(place, markup.unstored, rows[position][0] if 0 < named == len(keys) else 1)
    if not rows:
        raise InputError(f"{place}: the sheet is empty.")
    _refuse_merged(place, markup.merged, rows, position)
    _refuse_errors(place, rows[position:])
    header, body = rows[position][1], rows[position + 1 :]
    width = max(len(cells) for _, cells in rows[position:])
    check_shape(path, len(body), width)
    values = [
        [None if cell in _MISSING else cell for cell in cells] + [None] * (width - len(cells))
        for _, cells in body
    ]
    return pd.DataFrame(
        values, [number for number, _ in body], column_names(path, header, width), dtype=object
    )


def _sheet(path: Path, book: Any, keys: set[str], title: str | None) -> Any:
    titles = [sheet.title for sheet in book.worksheets]
    if not titles:
        raise ValueError("it has no sheet of cells")

    def fit(title: str) -> int:
        top = list(islice(_rows(book[title]), TOP_ROWS))
        return find_header(top, keys)[1] if top else -1

    return book[chosen_table(path, "sheet", titles, title, fit)]


def _rows(sheet: Any) -> Iterator[Row]:
    """The rows that hold something, each up to its last filled cell."""
    sheet.reset_dimensions()  # some programs record too small a range, which would lose rows
    for number, row in enumerate(sheet.iter_rows(), start=1):
        if width := filled_width(cells := [_as_shown(cell) for cell in row]):
            yield number, cells[:width]


def _as_shown(cell: Any) -> Any:
    value = cell.value
    if isinstance(value, str):
        return _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), value)
    if type(value) in (int, float) and _is_percentage(cell.number_format):
        # In floats, 100 times 0.07 is not 7. Excel keeps 15 digits.
        percent = f"{Decimal(f'{value:.15g}').scaleb(2):f}"
        # With exactly three decimals, the point could group thousands.
        return percent + ("0%" if percent[-4:-3] == "." else "%")
    return value


@cache
def _is_percentage(number_format: str) -> bool:
    return "%" in _LITERAL.sub("", number_format)


def _markup(source: IO[bytes]) -> _Markup:
    """When it streams a sheet, openpyxl shows no merged cells, and either the formulas or their values."""
    markup, row = _Markup(), 0
    for _, element in iterparse(source):
        if element.tag == _MERGED:
            markup.merged.append(CellRange(element.attrib["ref"]))
        elif element.tag == _ROW:
            row = int(float(element.get("r", row + 1)))
            for column, cell in enumerate(element, start=1):
                if cell.find(_FORMULA) is None:
                    continue
                place = coordinate_to_tuple(cell.attrib["r"]) if "r" in cell.attrib else (row, column)
                value = cell.findtext(_VALUE)
                if value == "0":
                    markup.zeros.append(place)
                elif value or cell.get("t") == "inlineStr" or (value == "" and cell.get("t") == "str"):
                    markup.calculated = True
                else:
                    markup.unstored.append(place)
            element.clear()
    return markup


def _refuse_unstored(place: str, formulas: Sequence[Place], first_row: int) -> None:
    if cells := [_address(row, column) for row, column in formulas if row >= first_row]:
        raise InputError(
            f"{place}: no value is stored for the formula in {quoted(cells)}. "
            "Open the workbook in a spreadsheet program, recalculate it and save it."
        )


def _refuse_merged(place: str, merged: Sequence[CellRange], rows: Sequence[Row], header: int) -> None:
    """Only the first of some merged cells holds their value. Those above the header are titles."""
    by_number, inside = dict(rows), []
    for cells in merged:
        first = by_number.get(cells.min_row, ())[cells.min_col - 1 : cells.min_col]
        if filled_width(first) and cells.max_row >= rows[header][0]:
            inside.append(cells.coord)
    if inside:
        raise InputError(
            f"{place}: the table has merged cells at {quoted(inside)}, and only the first of them holds the "
            "value. Unmerge them and fill in each cell, and delete notes below the table."
        )


def _refuse_errors(place: str, rows: Sequence[Row]) -> None:
    errors = {
        _address(row, column): cell
        for row, cells in rows
        for column, cell in enumerate(cells, start=1)
        if cell in _ERRORS
    }
    if errors:
        kinds = quoted(dict.fromkeys(errors.values()))
        raise InputError(
            f"{place}: a formula gives the error {kinds} in {quoted(errors)}. "
            "Correct it, or empty the cell if its value is missing."
        )


def _address(row: int, column: int) -> str:
    return f"{get_column_letter(column)}{row}"
