"""Rows that are no patient: units under the header, a header repeated, a summary, or a row entered twice."""

from collections.abc import Collection, Sequence

import numpy as np

from robustsurv.data.files.text import fold, quoted, tidy
from robustsurv.data.files.values import Values
from robustsurv.outcomes import Array

REPEATED_HEADER = "repeats the header"
# Units stand in the first rows, and summaries in the last.
_FIRST, _LAST = 3, 8
_SUMMARIES = {"total", "totals", "grand total", "subtotal", "sum", "mean", "average", "median", "min", "max"}


def odd_rows(columns: Sequence[Values], kept: Collection[int]) -> dict[int, str]:
    """Each row that does not look like the others, with what shows it."""
    rows = columns[0].index
    position = np.arange(len(rows))
    edge = (position < _FIRST) | (position >= len(rows) - _LAST)
    numbers: list[Values] = []
    text: list[Values] = []
    for values in columns:
        (numbers if values.kind == "numbers" else text).append(values)

    def most(per_column: list[Array], among: Sequence[Values]) -> Array:
        """The rows in which at least two columns, and half of them, show a sign."""
        return sum(per_column, np.zeros(len(rows), int)) >= max(2, len(among) / 2)

    first = columns[0]
    no_digit = first.stated & first.where(lambda word: not any(map(str.isdigit, word)))
    labelled = _rare(no_digit[first.codes] & (first.counts[first.codes] < len(rows) / 2))
    once = [values.where(_is_summary) & (values.counts == 1) for values in text]
    named = np.any([cells[values.codes] for cells, values in zip(once, text, strict=True)], axis=0)
    blank = np.any([_blank(values) for values in columns], axis=0)
    no_text = len(text) > 1 and first is text[0] and np.all([_blank(values) for values in text], axis=0)
    fractions = sum(_only_at(edge, (values.either % 1 > 0)[values.codes]) for values in numbers)
    sums_up = (
        (labelled & blank) | named | no_text | (fractions > 1) | most(list(map(_towers, numbers)), numbers)
    )
    signs = {
        REPEATED_HEADER: most([_spells_its_name(values) for values in columns], columns),
        "has words where the other rows have numbers": edge
        & most([_rare((values.stated & ~values.numeric)[values.codes]) for values in numbers], numbers),
        "seems to sum up the other rows": (edge & sums_up)
        | (labelled & first.where(_is_summary)[first.codes]),
    }
    found: dict[int, str] = {}
    for seen, odd in signs.items():
        for at in np.flatnonzero(odd):
            cells = [cell for values in columns[:20] if (cell := tidy(values.typed[values.codes[at]]))]
            found.setdefault(int(rows[at]), f"{seen} ({quoted(cells, 4)})")
    return {row: seen for row, seen in sorted(found.items()) if row not in kept}


def _is_summary(word: str) -> bool:
    return word.rstrip(":") in _SUMMARIES


def _rare(sign: Array) -> Array:
    """A sign that marks many rows says nothing about any of them."""
    return sign & (sign.sum() <= min(_FIRST + _LAST, len(sign) / 10))


def _only_at(edge: Array, sign: Array) -> Array:
    return _rare(sign) & (not sign[~edge].any())


def _blank(values: Values) -> Array:
    return _rare(values.gaps[values.codes])


def _spells_its_name(values: Values) -> Array:
    return values.where(fold(values.name).__eq__)[values.codes]


def _towers(values: Values) -> Array:
    """The one value, if any, that is many times every other, as a sum is."""
    numbers = np.nan_to_num(np.abs(values.either))[values.codes]
    second = np.partition(numbers, -2)[-2] if len(numbers) >= 10 else np.inf
    return (numbers > 4 * second) & (second > 0)
