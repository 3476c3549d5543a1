"""The files for a paper: each table of a cohort's page as CSV, and each figure as SVG and PDF."""

import io
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import pandas as pd
from markupsafe import Markup

from robustsurv.assessment.page.tables import PageCell, PageTable
from robustsurv.pages.tables import write_csv
from robustsurv.wording import unused_name

if TYPE_CHECKING:
    from robustsurv.pages.sheet import Drawing

# Of four bytes each at most, so many letters fit every file system's limit on a name.
_LONGEST_NAME = 60


class Exports:
    """Collects what a page shows while it is rendered. `table` and `figure` give the links to their files.

    Attributes:
        home: What the paths start with: nothing, or a folder and a slash.
        files: By their paths from the page.
    """

    def __init__(self, home: str = "") -> None:
        self.home, self.files = home, dict[str, bytes]()
        self._taken = defaultdict[str, set[str]](set)

    def table(self, name: str, content: PageTable) -> Markup:
        write_csv(as_frame(content), text := io.StringIO())
        return self._add("tables", name, {".csv": text.getvalue().encode(errors="replace")})

    def figure(self, drawing: "Drawing") -> Markup:
        by_suffix = {PurePosixPath(name).suffix: content for name, content in drawing.files.items()}
        return self._add("figures", drawing.name.removesuffix(".svg"), by_suffix)

    def _add(self, folder: str, name: str, by_suffix: Mapping[str, bytes]) -> Markup:
        self._taken[folder].add(stem := file_stem(name, self._taken[folder]))
        files = {f"{self.home}{folder}/{stem}{suffix}": content for suffix, content in by_suffix.items()}
        self.files |= files
        link = Markup('<a class="save file" href="{}">{}</a>')
        return Markup(" ").join(link.format(quote(path), path) for path in files)


def file_stem(name: str, taken: Collection[str] = (), longest: int = _LONGEST_NAME) -> str:
    """Letters and digits in lower case, between hyphens. A number follows one that is `taken`."""
    words = re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", name).casefold())
    stem = "-".join(words)[:longest].rstrip("-") or "unnamed"
    return unused_name(stem, taken, "-")


def as_frame(content: PageTable) -> pd.DataFrame:
    """A column for each value of the cells. The unit is in its header, or beside it if rows differ."""
    columns: dict[str, list[Any]] = {}
    for place, head in enumerate(map(_plain, content.head)):
        cells = [row[place] for row in content.rows]
        found, units = defaultdict[str, dict[int, Any]](dict), dict[int, str]()
        for row, each in enumerate(cells):
            values = each.values if isinstance(each, PageCell) else {"{}": _plain(each) or None}
            for header, value in values.items():
                found[header.replace("{}", head)][row] = value
            if isinstance(each, PageCell) and any(value is not None for value in values.values()):
                units[row] = each.unit
        unit, *others = {*units.values()} or {""}
        if others:
            found[f"{head} unit"] = units
        for header, by_row in found.items():
            named = f"{header} ({unit})" if unit and not others else header
            columns[unused_name(named, columns, " ")] = [by_row.get(row) for row in range(len(cells))]
    # So that a count stays a whole number beside a gap.
    return pd.DataFrame({header: pd.array(values) for header, values in columns.items()})


def _plain(text: str) -> str:
    return text.striptags() if isinstance(text, Markup) else text
