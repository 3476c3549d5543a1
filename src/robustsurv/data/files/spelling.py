"""How numbers, yes and no, and missing values are spelt."""

import math
import re
from collections.abc import Iterable
from numbers import Number

from robustsurv.data.files.text import fold

MISSING = {
    *("", ".", "?", "-", "--", "\N{EN DASH}", "\N{EM DASH}", "missing", "null", "#null!", "\\n"),
    *("na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "nat"),
}
# In a category, these can be levels in their own right.
NO_NUMBER = {"none", "unknown", "unk", "nd", "n.d.", "not done", "not available", "not measured"}
TRUTH = {
    **dict.fromkeys(("1", "1.0", "1,0", "true", "t", "yes", "y"), "yes"),
    **dict.fromkeys(("0", "0.0", "0,0", "false", "f", "no", "n"), "no"),
}

_GROUPING = {".": ", '\N{RIGHT SINGLE QUOTATION MARK}", ",": ". '\N{RIGHT SINGLE QUOTATION MARK}"}
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{grouping}]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[+-]?\d+)?"
    )
    for mark, grouping in _GROUPING.items()
}
_DECORATED = re.compile(r"[<>≤≥~$€£]?=? ?[+-]?\d[\d.,]*(?: ?[^\W\d_]*[%/*+]?[^\W\d_]*)")


def as_number(cell: object, mark: str) -> float:
    """A folded cell's value under a decimal mark, or NaN if it is no finite number."""
    if isinstance(cell, str):
        cell = cell.replace("\N{MINUS SIGN}", "-")
        if not _NUMBER[mark].fullmatch(cell):
            return math.nan
        for grouping in _GROUPING[mark]:
            cell = cell.replace(grouping, "")
        value = float(cell.replace(",", "."))
    elif isinstance(cell, Number):
        value = float(cell)  # type: ignore[arg-type]
    else:
        return math.nan
    return value if math.isfinite(value) else math.nan


def is_number(cell: object) -> bool:
    return not (math.isnan(as_number(cell, ".")) and math.isnan(as_number(cell, ",")))


def is_decorated(cell: object) -> bool:
    """Whether a cell is a number with a sign of comparison or a unit, such as "<0.1" or "12 mg"."""
    return isinstance(cell, str) and _DECORATED.fullmatch(cell) is not None


def decimal_marks(cells: Iterable[object]) -> set[str]:
    """The marks that some cell proves: "1,5" can only have a decimal comma, but "1,500" proves nothing."""
    marks: set[str] = set()
    for cell in cells:
        if isinstance(cell, str) and ("." in cell or "," in cell):
            possible = [mark for mark in _NUMBER if not math.isnan(as_number(cell, mark))]
            marks.update(possible if len(possible) == 1 else ())
    return marks


def canonical_level(cell: object) -> str:
    """The form in which a level is stored. 1, 1.0 and 1,0 are one level, and so are "male" and "Male."."""
    text = re.sub(r"(?<=[^\W\d_])\.$", "", fold(cell))
    return whole[1] if (whole := re.fullmatch(r"(-?\d+)[.,]00?", text)) else text
