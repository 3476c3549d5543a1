"""What people type: names, numbers, yes and no, and missing values.

In comparing them, padding, case and Unicode form make no difference.
"""

import math
import re
import unicodedata
from collections.abc import Collection
from numbers import Number, Real

from robustsurv.errors import InputError, unknown
from robustsurv.wording import listed

# The name of an index that counts a dataframe's rows from 0. They may have other labels of their own.
POSITION = "position"
DASHES = {"-", "\N{EN DASH}", "\N{EM DASH}", "\N{MINUS SIGN}"}
MISSING = {
    *("", ".", "?", "--", "missing", "null", "#null!", "\\n", "[not available]", *DASHES),
    *("na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "nat"),
}
# Missing among numbers, with or without brackets. In a category, these are levels in their own right.
NO_NUMBER = {
    *("unknown", "unk", "not known", "not done", "not available", "not measured", "not recorded"),
    *("not reported", "not evaluated", "not applicable"),
}
NINES = (99, 999, 9999, 99999)
TRUTH = {
    **dict.fromkeys(("1", "true", "t", "yes", "y"), "yes"),
    **dict.fromkeys(("0", "false", "f", "no", "n"), "no"),
}
_GROUPING = {".": ", '\N{RIGHT SINGLE QUOTATION MARK}", ",": ". '\N{RIGHT SINGLE QUOTATION MARK}"}
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{grouping}]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[+-]?\d+)?"
    )
    for mark, grouping in _GROUPING.items()
}
_AMOUNT = r"(?P<amount>[+\N{MINUS SIGN}-]?[.,]?\d(?:[\d.,' ]*\d)?)"
_WITH_UNIT = (
    re.compile(rf"{_AMOUNT} ?(?P<unit>(?:[%‰°$€£/]|[^\W\d_])[^\d]*|(?:[^\W\d_]*/|x ?10|\*10)\S+| \D\S*)"),
    re.compile(rf"(?P<unit>[$€£]) ?{_AMOUNT}"),
)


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
    return listed([*shown, f"{total - len(shown)} more"] if total > len(shown) else shown)


def _narrow(letter: str) -> str:
    wide = unicodedata.east_asian_width(letter) == "F"
    return unicodedata.normalize("NFKC", letter) if wide else letter


def as_number(cell: object, mark: str) -> float:
    """A folded cell's value under a decimal mark, or NaN if it is no finite number."""
    if isinstance(cell, str):
        cell = cell.replace("\N{MINUS SIGN}", "-")
        if not _NUMBER[mark].fullmatch(cell):
            return math.nan
        for grouping in _GROUPING[mark]:
            cell = cell.replace(grouping, "")
        value = float(cell.replace(",", "."))
    elif isinstance(cell, Number) and not isinstance(cell, bool):
        value = float(cell)  # type: ignore[arg-type]
    else:
        return math.nan
    return value if math.isfinite(value) else math.nan


def split_unit(cell: str) -> tuple[str, str]:
    """A folded cell such as "28 kg/m2" as its amount and its unit. Any other cell has the unit ""."""
    for pattern in _WITH_UNIT:
        if (found := pattern.fullmatch(cell)) and not _NUMBER["."].fullmatch(cell):
            return found["amount"], found["unit"].strip()
    return cell, ""


def canonical_level(cell: object) -> str:
    """The form in which a level is stored. 1, 1.0 and 1,0 are one level, and so are "male" and "Male."."""
    text = re.sub(r"(?<=[^\W\d_])\.$", "", fold(cell))
    return whole[1] if (whole := re.fullmatch(r"(-?\d+)[.,]00?", text)) else text


def code_key(cell: object) -> str | float:
    """What a code is compared by: its value if it is a number, however that is written, or else its text."""
    level = canonical_level(cell)
    return next((n for mark in ".," if not math.isnan(n := as_number(level, mark))), level)
