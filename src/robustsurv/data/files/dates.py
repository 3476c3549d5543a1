"""Reading dates, without guessing which of two numbers is the month."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from itertools import product

import pandas as pd

from robustsurv.data.files.text import at_rows, quoted
from robustsurv.errors import InputError

_ORDERS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%y %m %d", "%d %b %Y", "%d %b %y")
_DAYS = (
    *(order.replace(" ", mark) for order, mark in product(_ORDERS, ("/", ".", "-", " "))),
    *("%d%b%Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"),
)
FORMATS = ("ISO8601", *(day + clock for clock, day in product(("", " %H:%M", " %H:%M:%S"), _DAYS)))


def read_dates(place: str, columns: Sequence[pd.Series], date_format: str | None) -> list[pd.Series]:
    """Dates or their text as timestamps. A column that could be read in two ways follows the other."""
    readings = [_readings(place, column, date_format) for column in columns]
    shared = set.intersection(*map(set, readings))
    dates = []
    for column, own in zip(columns, readings, strict=True):
        first, *others = [name for name in own if name in shared] or own
        for other in others:
            if (differ := own[first].ne(own[other]) & column.notna()).any():
                raise InputError(
                    f'{place}: column "{column.name}" could be {first} or {other} '
                    f'("{column[differ].iloc[0]}" in {at_rows(column.index[differ][:1])}). '
                    f"Say which, e.g. --date-format '{first}'."
                )
        dates.append(own[first])
    return dates


def _readings(place: str, column: pd.Series, date_format: str | None) -> dict[str, pd.Series]:
    """The column under each format that fits all of it."""
    typed = column.map(lambda cell: isinstance(cell, date)).astype(bool)
    text = column[column.notna() & ~typed].astype(str).str.upper()
    known = pd.to_datetime(column.where(typed), utc=True, errors="coerce")
    if text.empty:
        return {"ISO8601": known}
    readings, fewest = {}, text
    for name in [date_format] if date_format else FORMATS:
        with suppress(ValueError, re.error):  # a format that is not one fits nothing
            if _parse(text.head(20), name).notna().any():
                parsed = _parse(text, name)
                fewest = min(fewest, text[parsed.isna()], key=len)
                if parsed.notna().all():
                    readings[name] = known.fillna(parsed)
    if not readings:
        raise InputError(
            f'{place}: column "{column.name}" must hold dates in one format, but has '
            f"{quoted(fewest.unique(), 3)} in {at_rows(fewest.index)}. Correct them, or name the format, "
            "e.g. --date-format '%d/%m/%Y'. For a follow-up that is a number, use --time."
        )
    return readings


def _parse(text: pd.Series, name: str) -> pd.Series:
    if name == "ISO8601":  # pandas would also take a bare year, or a number that resembles one
        text = text.where(text.str.match(r"\d{4}-\d\d?-\d|\d{8}$"))
    return pd.to_datetime(text, format=name, errors="coerce", utc=True)
