"""The leaderboard as one LaTeX page, which needs no more than the smallest TeX Live."""

import math
import re
import unicodedata
from collections.abc import Callable, Sequence
from string import Template

from robustsurv.benchmark.summary.board_tables import (
    HERE,
    borrowed_sentences,
    fault_heading,
    marked_here,
    record_text,
    share_text,
    shown_settings,
    versus_sentence,
)
from robustsurv.benchmark.summary.headline import headline_settings
from robustsurv.benchmark.summary.layouts import DIRECTIONS
from robustsurv.benchmark.summary.results import CLEAN, Setting, eps_text
from robustsurv.benchmark.summary.standings import Standings, order_sentence
from robustsurv.benchmark.summary.threats import threat_meaning
from robustsurv.pages.tables import escape_latex, number, signed
from robustsurv.wording import counted, listed

# The lines that a page holds in readable type, and those that a table takes beside its methods.
_LINES, _BESIDE = 80, 6
_LONGEST_NAME, _LONGEST_WORD = 60, 30
# The accents that pdflatex's own fonts can put on any letter.
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)
_DOCUMENT = Template(r"""% Compile with pdflatex.
% For a paper, copy a tabular and the command \interval, and load booktabs.
\documentclass{article}
\usepackage[a4paper,margin=18mm]{geometry}
\usepackage{graphicx}
\IfFileExists{booktabs.sty}{\usepackage{booktabs}}{%
  \newcommand{\midrule}{\noalign{\vskip 2pt}\hline\noalign{\vskip 2pt}}%
  \let\toprule\midrule \let\bottomrule\midrule}
\newcommand{\interval}[2]{{\scriptsize[#1,\,#2]}}
% Its content, scaled down if that is wider or taller than the page.
\newsavebox{\fitted}
\newcommand{\fit}[1]{\sbox{\fitted}{#1}%
  \ifdim\wd\fitted>\textwidth\sbox{\fitted}{\resizebox{\textwidth}{!}{\usebox{\fitted}}}\fi
  \ifdim\dimexpr\ht\fitted+\dp\fitted>0.97\textheight
    \sbox{\fitted}{\resizebox*{!}{0.97\textheight}{\usebox{\fitted}}}\fi
  \usebox{\fitted}}
\pagestyle{empty}
\begin{document}
\centering
\fit{\begin{minipage}[b]{\textwidth}\small\raggedright
$content
\end{minipage}}
\end{document}
""")


def leaderboard_page(by_metric: Sequence[Sequence[Standings]]) -> str:
    """The boards of as many metrics as stay readable, and those of the first in any case."""
    first = by_metric[0][0]
    results = first.results
    by_metric = sorted(by_metric, key=lambda boards: results.higher_is_better(boards[0].metric) is None)
    room = max(_LINES // (len(by_metric[0]) * (len(results.methods) + _BESIDE)), 1)
    opening = [
        f"Means over {counted(len(results.datasets), 'dataset')} and {counted(len(results.seeds), 'seed')}.",
        "In brackets are 95% intervals over the seeds." if first.has_intervals else "",
        "The best of each column is in bold.",
        *borrowed_sentences(results),
        threat_meaning(results),
    ]
    if others := [results.label(boards[0].metric) for boards in by_metric[room:]]:
        opening.append(f"Left to leaderboard.csv, for lack of room: {listed(others)}.")
    parts = [
        rf"\textbf{{Leaderboard.}} {_text(' '.join(filter(None, opening)))}",
        *(_table(board) for boards in by_metric[:room] for board in boards),
    ]
    return _DOCUMENT.substitute(content="\n\n\\medskip\n".join(parts))


def _table(board: Standings) -> str:
    results = board.results
    label = f"{results.label(board.metric)} ({DIRECTIONS[results.higher_is_better(board.metric)]})."
    caption = " ".join(filter(None, [order_sentence(board), versus_sentence(board), *board.notes]))
    columns = _columns(board)
    rows = [" & ".join(row) + r" \\" for row in zip(*columns, strict=True)]
    return "\n".join(
        [
            rf"\textbf{{{_text(label)}}} {_text(caption)}",
            "",
            r"\smallskip\centerline{\fit{%",
            rf"\begin{{tabular}}[b]{{l{'c' * (len(columns) - 1)}}}",
            r"\toprule",
            *rows[:2],
            r"\midrule",
            *rows[2:],
            r"\bottomrule",
            r"\end{tabular}}}",
        ]
    )


def _columns(board: Standings) -> list[list[str]]:
    """Each has two lines of heading, and then a cell for each method."""
    results, methods = board.results, board.methods
    here = marked_here(results)
    columns = [["", "Method", *(_name(name) + f" ({HERE})" * (name in here) for name in methods)]]
    for setting in shown_settings(board):
        if board.of_faults or setting == board.leading or setting in headline_settings(results):
            columns.append([*_heading(board, setting), *(_cell(board, setting, name) for name in methods)])
    if board.of_faults:
        columns.append(["change", "side", *(_text(share_text(board.changed_side[name])) for name in methods)])
    if board.paired_by == "dataset":
        medians = board.column("median")
        columns.append(["", "median", *("--" if math.isnan(each) else _number(each) for each in medians)])
    if board.leader:
        versus = [board.against_leader.get(name) for name in methods]
        columns.append(["", "W-T-L", *(record_text(each) if each else "" for each in versus)])
        columns.append(["", "gap", *(_number(each.mean_gap, signed) if each else "" for each in versus)])
    return columns


def _heading(board: Standings, setting: Setting) -> tuple[str, str]:
    if board.of_faults:
        first, _, last = (CLEAN if setting.attack == CLEAN else fault_heading(board, setting)).rpartition(" ")
        return _name(first), _name(last)
    start = f"{eps_text(board.results.listed_eps[0])}$ to $" if setting.averaged else ""
    return _name(setting.attack), rf"$\varepsilon = {start}{eps_text(setting.eps)}$"


def _cell(board: Standings, setting: Setting, method: str) -> str:
    cell = board.cells[setting][method]
    if math.isnan(cell["mean"]):
        return "--"
    mean = _number(cell["mean"])
    if method in board.standing_out[setting]:
        mean = rf"\textbf{{\boldmath {mean}}}"
    has_room = setting == board.leading or not board.of_faults
    if not (has_room and board.has_intervals and math.isfinite(cell["high"])):
        return mean
    return rf"{mean} \interval{{{_number(cell['low'])}}}{{{_number(cell['high'])}}}"


def _number(value: float, style: Callable[[float], str] = number) -> str:
    digits, _, power = style(value).replace("inf", r"\infty").partition("e")
    return rf"${digits}{{\cdot}}10^{{{int(power)}}}$" if power else f"${digits}$"


def _name(name: str) -> str:
    """TeX cannot scale a table that is metres wide."""
    return _text(name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 3] + "...")


def _text(text: str) -> str:
    """A line may break inside a very long word."""
    pieces = re.split(rf"(\S{{{_LONGEST_WORD}}})(?=\S)", unicodedata.normalize("NFC", text))
    return "".join(_ascii(piece) + r"\allowbreak{}" * (at % 2) for at, piece in enumerate(pieces))


def _ascii(text: str) -> str:
    """pdflatex stops at a letter that it lacks, so such a letter is written as its code point."""
    text = re.sub(r"([-`'])(?=[-`'])|([!?])(?=`)", r"\g<0>{}", escape_latex(text))  # or they join
    return re.sub(r"[^ -~]", _letter, text)


def _letter(found: re.Match[str]) -> str:
    letter, *marks = list(unicodedata.normalize("NFD", found[0]))
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return rf"\{_ACCENTS[marks[0]]}{{{letter}}}"
    return f"(U+{ord(found[0]):04X})"
