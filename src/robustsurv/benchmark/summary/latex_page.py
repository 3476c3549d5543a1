"""The leaderboard as a LaTeX document of one page. It needs no more than the smallest TeX Live."""

import math
import re
import unicodedata
from collections.abc import Sequence
from string import Template

from robustsurv.benchmark.summary.headline import headline_settings
from robustsurv.benchmark.summary.layouts import DIRECTIONS
from robustsurv.benchmark.summary.results import Setting, eps_text
from robustsurv.benchmark.summary.standings import Standings, order_sentence
from robustsurv.benchmark.summary.threats import threat_meaning
from robustsurv.pages.tables import escape_latex, number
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


def leaderboard_page(boards: Sequence[Standings]) -> str:
    """A table for as many metrics as stay readable, and for the first in any case."""
    results = boards[0].results
    boards = sorted(boards, key=lambda board: results.higher_is_better(board.metric) is None)
    room = max(_LINES // (len(results.methods) + _BESIDE), 1)
    opening = [
        f"Means over {counted(len(results.datasets), 'dataset')} and {counted(len(results.seeds), 'seed')}.",
        "In brackets are 95% intervals over the seeds." if len(results.seeds) > 1 else "",
        "The best of each column is in bold.",
        threat_meaning(results),
    ]
    if others := [results.label(board.metric) for board in boards[room:]]:
        opening.append(f"Left to leaderboard.csv, for lack of room: {listed(others)}.")
    parts = [
        rf"\textbf{{Leaderboard.}} {_text(' '.join(filter(None, opening)))}",
        *map(_table, boards[:room]),
    ]
    return _DOCUMENT.substitute(content="\n\n\\medskip\n".join(parts))


def _table(board: Standings) -> str:
    results = board.results
    shown = [s for s in board.columns if s == board.leading or s in headline_settings(results)]
    label = f"{results.label(board.metric)} ({DIRECTIONS[results.higher_is_better(board.metric)]})."
    head = [
        ["", *(_name(setting.attack) for setting in shown)],
        ["Method", *(_radius(setting, results.eps[0]) for setting in shown)],
    ]
    body = [[_name(name), *(_cell(board, setting, name) for setting in shown)] for name in board.methods]
    rows = [" & ".join(row) + r" \\" for row in head + body]
    return "\n".join(
        [
            rf"\textbf{{{_text(label)}}} {_text(' '.join([order_sentence(board), *board.notes]))}",
            "",
            r"\smallskip\centerline{\fit{%",
            rf"\begin{{tabular}}[b]{{l{'c' * len(shown)}}}",
            r"\toprule",
            *rows[:2],
            r"\midrule",
            *rows[2:],
            r"\bottomrule",
            r"\end{tabular}}}",
        ]
    )


def _radius(setting: Setting, first: float) -> str:
    if setting.averaged:
        return rf"$\varepsilon = {eps_text(first)}$ to ${eps_text(setting.eps)}$"
    return rf"$\varepsilon = {eps_text(setting.eps)}$"


def _cell(board: Standings, setting: Setting, method: str) -> str:
    cell = board.cells[setting][method]
    if math.isnan(cell["mean"]):
        return "--"
    mean = _number(cell["mean"])
    if method in board.standing_out[setting]:
        mean = rf"\textbf{{\boldmath {mean}}}"
    if not math.isfinite(cell["high"]):
        return mean
    return rf"{mean} \interval{{{_number(cell['low'])}}}{{{_number(cell['high'])}}}"


def _number(value: float) -> str:
    digits, _, power = number(value).replace("inf", r"\infty").partition("e")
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
