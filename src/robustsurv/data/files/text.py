"""Comparing what people typed: padding, case and Unicode form make no difference."""

import unicodedata
from collections.abc import Collection
from numbers import Real

from robustsurv.errors import InputError, unknown

# The name of an index that counts a dataframe's rows from 0. They may have other labels of their own.
POSITION = "position"


def tidy(cell: object) -> str:
    """A cell as text, without padding. A whole number has no decimals, as in `columns.labels`."""
    if type(cell) is str and cell.isascii():
        return " ".join(cell.replace("\0", " ").split())
    if isinstance(cell, Real) and not isinstance(cell, bool | int) and float(cell).is_integer():
        cell = int(float(cell))
    return " ".join(unicodedata.normalize("NFC", str(cell)).replace("\0", " ").split())


def fold(cell: object) -> str:
    """The form in which levels are compared. It keeps a ² or a µ from becoming something else."""
    text = tidy(cell)
    return "".join(_narrow(letter) for letter in text).lower() if not text.isascii() else text.lower()


def name_key(name: object) -> str:
    """The form in which column names are compared: "Last Seen" is last_seen."""
    return fold(name).replace(" ", "_")


def matches(name: str, names: Collection[str]) -> list[str]:
    """The columns that `name` can mean. One that is spelt exactly so comes alone."""
    if tidy(name) in names:
        return [tidy(name)]
    key = name_key(name)
    return [other for other in names if name_key(other) == key]


def find_column(name: str, names: Collection[str], place: str) -> str:
    """The file's own spelling of a column that the user named."""
    found = matches(name, names)
    if len(found) > 1:
        raise InputError(f'{place}: "{name}" could be {quoted(found)}. Spell it exactly as the file does.')
    if not found:
        raise InputError(f"{place}: {unknown('column', name, names)}")
    return found[0]


def quoted(values: Collection[object], most: int = 6) -> str:
    """A few values, for a message."""
    return _some([f'"{str(value)[:40]}"' for value in list(values)[:most]], len(values))


def at_rows(rows: Collection[int]) -> str:
    """For a message: row numbers as an editor or a spreadsheet shows them, or a dataframe's positions."""
    plural, numbers = "s" * (len(rows) != 1), _some([str(row) for row in list(rows)[:5]], len(rows))
    if getattr(rows, "name", None) == POSITION:
        return f"the row{plural} at position{plural} {numbers}"
    return f"row{plural} {numbers}"


def _some(shown: list[str], total: int) -> str:
    if total > len(shown):
        shown = [*shown, f"{total - len(shown)} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def _narrow(letter: str) -> str:
    wide = unicodedata.east_asian_width(letter) == "F"
    return unicodedata.normalize("NFKC", letter) if wide else letter
