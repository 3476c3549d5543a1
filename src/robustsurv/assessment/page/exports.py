"""The files for a paper: each table of a cohort's page as CSV, and each figure as SVG and PDF."""

import io
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection
from itertools import count
from typing import Any
from urllib.parse import quote

import pandas as pd
from markupsafe import Markup

from robustsurv.assessment.page.tables import Cell, PageTable
from robustsurv.pages.tables import write_csv

# Of four bytes each at most, so many letters fit every file system's limit on a name.
_LONGEST_NAME = 60


class Exports:
    """Collects what a page shows while it is rendered. Each method gives the links to what it took."""

    def __init__(self) -> None:
        self.tables: dict[str, PageTable] = {}

    def table(self, name: str, content: PageTable) -> Markup:
        self.tables[stem := file_stem(name, self.tables)] = content
        return self._link(f"tables/{stem}.csv")

    def files(self) -> dict[str, bytes]:
        """By their paths from the page."""
        return {f"tables/{stem}.csv": _csv(content) for stem, content in self.tables.items()}

    def _link(self, path: str) -> Markup:
        return Markup('<a class="save" href="{}">{}</a>').format(quote(path), path)


def file_stem(name: str, taken: Collection[str] = ()) -> str:
    """Letters and digits in lower case, between hyphens. A number follows one that is `taken`."""
    words = re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", name.casefold()).lower())
    stem = "-".join(words)[:_LONGEST_NAME].rstrip("-")
    return next(each for n in count(1) if (each := f"{stem}-{n}" if n > 1 else stem) not in taken)


def as_frame(content: PageTable) -> pd.DataFrame:
    """A column for each value of the cells. The unit is in its header, or beside it if rows differ."""
    columns: dict[str, list[Any]] = {}
    for place, head in enumerate(map(_plain, content.head)):
        cells = [row[place] for row in content.rows]
        found, units = defaultdict[str, dict[int, Any]](dict), dict[int, str]()
        for row, each in enumerate(cells):
            values = each.values if isinstance(each, Cell) else {"{}": _plain(each) or None}
            for header, value in values.items():
                found[header.replace("{}", head)][row] = value
            if isinstance(each, Cell) and any(value is not None for value in values.values()):
                units[row] = each.unit
        unit, *others = {*units.values()} or {""}
        if others:
            found[f"{head} unit"] = units
        for header, by_row in found.items():
            named = f"{header} ({unit})" if unit and not others else header
            columns[named] = [by_row.get(row) for row in range(len(cells))]
    # So that a count stays a whole number beside a gap.
    return pd.DataFrame({header: pd.array(values) for header, values in columns.items()})


def _plain(text: str) -> str:
    return text.striptags() if isinstance(text, Markup) else text


def _csv(content: PageTable) -> bytes:
    write_csv(as_frame(content), file := io.StringIO())
    return file.getvalue().encode(errors="replace")
