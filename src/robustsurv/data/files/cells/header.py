"""Which of a file's tables is meant, which row is its header, and what the columns are called."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import filterfalse
from typing import Any

from robustsurv.data.text import fold, name_key, quoted, tidy
from robustsurv.errors import InputError, unknown

# The header is looked for in this many rows from the top.
TOP_ROWS = 50
UNNAMED = "unnamed column"

# The number that an editor or a spreadsheet shows, and the row's cells.
Row = tuple[int, Sequence[Any]]

_NUMBER = re.compile(r"[+-]?[\d.,]*\d")


def chosen_table(
    place: object, kind: str, titles: Sequence[str], title: str | None, fit: Callable[[str], int]
) -> str:
    """The `title` that the user gave, or else the one that has the best `fit`, which is -1 if it is empty."""
    if title is None:
        fits = {title: fit(title) for title in titles}
        best = [title for title in titles if fits[title] == max(0, *fits.values())] or titles[:1]
        if len(best) > 1:
            raise InputError(
                f"{place}: the table could be {'on ' * (kind == 'sheet')}{quoted(best)}. Choose with --sheet."
            )
        return best[0]
    if title not in titles:
        raise InputError(f"{place}: --sheet: {unknown(kind, title, titles)}")
    return title


def find_header(top: Sequence[Row], keys: set[str]) -> tuple[int, int]:
    """The header's position, and how many of `keys` it names. Without any, it is the first wide row."""
    filled = [list(filterfalse(is_blank, cells)) for _, cells in top]
    widest = max(map(len, filled))
    wide = [2 * len(cells) > widest for cells in filled]
    marked = [str(cells[0]).lstrip().startswith("#") for cells in filled]

    def fit(position: int) -> tuple[int, bool, bool]:
        named = len(keys.intersection(map(name_key, filled[position])))
        return named, wide[position], named > 0 and not marked[position]

    # Several wide rows that start with "#" describe the columns of the names below them, as in cBioPortal's
    # files. One such row is a header like any other, and so is one above rows that are numbered "#1", "#2".
    first = next((row for row in range(len(top)) if wide[row] and not marked[row]), 0)
    described = sum(wide[:first]) > 1 and not any(_NUMBER.fullmatch(tidy(cell)) for cell in filled[first])
    fits = {}
    for position in range(first if described else 0, len(top)):
        fits[position] = fit(position)
        if fits[position] == (len(keys), True, bool(keys)):  # no later row can fit better
            break
    position = max(fits, key=fits.__getitem__)
    return position, fits[position][0]


def column_names(place: object, header: Sequence[Any], width: int) -> list[str]:
    names = [
        f"{UNNAMED} {position}" if is_blank(cell) or fold(cell).startswith("unnamed: ") else tidy(cell)
        for position, cell in enumerate([*header, *[None] * width][:width], start=1)
    ]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{place}: more than one column is called {quoted(twice)}. Give each its own name.")
    return names


def filled_width(cells: Sequence[Any]) -> int:
    """The number of cells up to the last that holds something."""
    width = len(cells)
    while width and is_blank(cells[width - 1]):
        width -= 1
    return width


def is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())
