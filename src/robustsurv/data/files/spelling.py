"""How numbers, yes and no, and missing values are spelt."""

import math
import re
from numbers import Number

from robustsurv.data.files.text import fold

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
