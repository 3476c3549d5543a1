"""Tables as CSV, Markdown and LaTeX. Text stays text in all three."""

import math
import re
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

import pandas as pd

from robustsurv.wording import WIDTH, one_line, paragraph

MISSING = "-"
# An underscore inside a word is no emphasis, and leaving it alone keeps names readable in a terminal.
_MARKDOWN = re.compile(r"[\\`*\[\]<|~$]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])")
_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {
        character: rf"\text{name}{{}}"
        for character, name in zip(
            "\\~^<>|", ("backslash", "asciitilde", "asciicircum", "less", "greater", "bar"), strict=True
        )
    }
    | {character: f"{{{character}}}" for character in "[]*"}  # or a row's first cell is an argument of \\
)
# What opens a heading, a quotation or a list, if it starts a line.
_BLOCK_MARK = re.compile(r"^(?=[#>]|[-+] )|(?<=^\d)(?=[.)] )", re.MULTILINE)
# What a spreadsheet would work out. A negative number, such as the level -1, is none.
_FORMULA = re.compile(r"(?!-[0-9]+(?:\.[0-9]+)?\Z)\s*[-=+@]")


def number(value: float) -> str:
    """Three decimals for a small score, fewer for a large one, and an exponent for the extremes."""
    size = abs(value)
    if size >= 1e5 or 0 < size < 5e-4:
        return f"{value:.1e}"
    return f"{value:.{3 if size < 10 else 1 if size < 1000 else 0}f}"


def signed(gap: float) -> str:
    """A difference of two scores, with its sign. A small one gets four decimals."""
    if math.isnan(gap):
        return MISSING
    return f"{gap:+.4f}" if abs(gap) < 1 else f"{'+' * (gap > 0)}{number(gap)}"


def escape_markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", one_line(text))


def escape_latex(text: str) -> str:
    return one_line(text).translate(_LATEX)


def markdown_paragraph(text: str, indent: str = "") -> str:
    """As `paragraph`, and escaped."""
    lines = textwrap.wrap(escape_markdown(text), WIDTH - len(indent), break_on_hyphens=False)
    return indent + f"\n{' ' * len(indent)}".join(_BLOCK_MARK.sub(r"\\", line) for line in lines)


def write_csv(frame: pd.DataFrame, path: Path | TextIO) -> None:
    """Numbers get six digits. Text that a spreadsheet would take for a formula gets a leading apostrophe."""
    safe = frame.rename(columns=_spreadsheet_text)
    for name in safe.select_dtypes(exclude=["number", "bool"]):
        safe[name] = safe[name].map(_spreadsheet_text)
    if "eps" in safe:  # a key, so it is never rounded
        safe["eps"] = safe["eps"].astype(str)
    safe.to_csv(path, index=False, float_format="%.6g", lineterminator="\n")


@dataclass(frozen=True, eq=False)
class Table:
    """A frame for people to read. Its first `labels` columns name the rows."""

    frame: pd.DataFrame
    caption: str = ""
    notes: Sequence[str] = ()
    labels: int = 1
    style: Callable[[float], str] = number

    def cells(self, escape: Callable[[str], str] = one_line) -> list[list[str]]:
        """The header and the rows, as text."""
        rows = [self.frame.columns, *self.frame.itertuples(index=False)]
        return [[self._cell(value, escape) for value in row] for row in rows]

    def markdown(self, width: float = math.inf) -> str:
        """Aligned, so that it also reads as plain text. Columns beyond `width` go on in a further table."""
        cells = self.cells(escape_markdown)
        labels = list(range(self.labels))
        parts = [labels]
        for place in range(self.labels, self.frame.shape[1]):
            wider = [*parts[-1], place]
            if width < math.inf and parts[-1] != labels and self._pipes(cells, wider).index("\n") > width:
                parts.append([*labels, place])
            else:
                parts[-1] = wider
        return self._framed([self._pipes(cells, places) for places in parts], markdown_paragraph)

    def text(self) -> str:
        """For a terminal alone."""
        table = "\n".join(self._lines(self.cells(), "plain"))
        return self._framed([table], lambda text, indent: paragraph(one_line(text), indent))

    def latex(self) -> str:
        """Needs the packages booktabs and longtable."""
        # None of tabulate's formats has both packages, or a caption.
        header, *rows = (" & ".join(row) + r" \\" for row in self.cells(escape_latex))
        alignment = "l" * self.labels + "r" * (self.frame.shape[1] - self.labels)
        caption = escape_latex(" ".join([self.caption, *self.notes]))
        start = [rf"\begin{{longtable}}{{{alignment}}}", rf"\caption{{{caption}}} \\", r"\toprule", header]
        return "\n".join([*start, r"\midrule", r"\endhead", *rows, r"\bottomrule", r"\end{longtable}"])

    def write(self, folder: Path, name: str) -> None:
        """NAME.csv, NAME.md and NAME.tex."""
        write_csv(self.frame, folder / f"{name}.csv")
        (folder / f"{name}.md").write_text(self.markdown() + "\n", encoding="utf-8")
        (folder / f"{name}.tex").write_text(self.latex() + "\n", encoding="utf-8")

    def _cell(self, value: Any, escape: Callable[[str], str]) -> str:
        if isinstance(value, float):
            return MISSING if math.isnan(value) else self.style(value)
        return escape(str(value))

    def _lines(self, cells: list[list[str]], form: str) -> list[str]:
        """The header goes in as a row, since tabulate would widen every column by two for a header."""
        from tabulate import tabulate  # which `predict` can do without

        alignment = ["left"] * self.labels + ["right"] * (len(cells[0]) - self.labels)
        return tabulate(cells, tablefmt=form, disable_numparse=True, colalign=alignment).split("\n")

    def _pipes(self, cells: list[list[str]], places: list[int]) -> str:
        rule, header, *rows = self._lines([[row[at] for at in places] for row in cells], "pipe")
        return "\n".join([header, rule, *rows])

    def _framed(self, parts: list[str], wrap: Callable[[str, str], str]) -> str:
        notes = "\n".join(wrap(note, "- ") for note in self.notes)
        return "\n\n".join(filter(None, [wrap(self.caption, ""), *parts, notes]))


def _spreadsheet_text(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
