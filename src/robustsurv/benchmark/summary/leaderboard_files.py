"""The leaderboard as files: Markdown, CSV and a LaTeX page, and the development tables beside the others.

Two narrow tables fit a terminal and a phone better than one wide one. The page needs no more than the
smallest TeX Live.
"""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path
from string import Template

import pandas as pd

from robustsurv.benchmark.summary.headline import headline_metrics, headline_settings
from robustsurv.benchmark.summary.layouts import DIRECTIONS
from robustsurv.benchmark.summary.results import CLEAN, Results, Setting, eps_text
from robustsurv.benchmark.summary.standings import Standings, leading_setting, order_sentence, standings
from robustsurv.benchmark.summary.threats import threat_meaning
from robustsurv.data.catalogue.development import DEVELOPMENT
from robustsurv.data.catalogue.held_out import FAULTY
from robustsurv.pages.tables import MISSING, Table, escape_latex, markdown_paragraph, number, write_csv
from robustsurv.wording import WIDTH, counted, listed

# A run may also hold the table that a development table replaces, on which the methods were tuned too.
_TUNED_ON = {*DEVELOPMENT, *(name for name, entry in FAULTY.items() if entry.replacement in DEVELOPMENT)}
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


def write_leaderboard(results: Results, folder: Path) -> None:
    """leaderboard.csv and leaderboard.md, for every metric, and leaderboard.tex."""
    boards = [standings(results, metric) for metric in results.metrics]
    write_csv(long_form(boards), folder / "leaderboard.csv")
    parts = ["# Leaderboard", markdown_paragraph(threat_meaning(results))]
    parts += [table.markdown(WIDTH) for board in boards for table in standings_tables(board)]
    (folder / "leaderboard.md").write_text("\n\n".join(parts) + "\n", encoding="utf-8")
    (folder / "leaderboard.tex").write_text(leaderboard_page(boards), encoding="utf-8")


def long_form(boards: Iterable[Standings]) -> pd.DataFrame:
    """A row per metric, setting and method, with the methods in the leaderboard's order."""
    frames = [
        column.reset_index().assign(**setting._asdict(), metric=board.metric)
        for board in boards
        for setting, column in board.columns.items()
    ]
    return pd.concat(frames).set_index(["attack", "eps", "metric", "method"]).reset_index()


def standings_tables(board: Standings, scope: str = "datasets") -> list[Table]:
    """The attack that sorts it, beside the clean score; then any others. The means are over `scope`."""
    results, leading = board.results, board.leading
    attack = leading.averaged or leading.attack
    own = [setting for setting in board.columns if setting == leading or setting.attack in (CLEAN, attack)]
    others = [setting for setting in board.columns if setting not in own]
    cells = {_heading(setting): board.columns[setting]["mean"] for setting in own}
    cells[_heading(leading)] = board.columns[leading].apply(_with_interval, axis=1)
    direction = DIRECTIONS[results.higher_is_better(board.metric)]
    caption = [
        f"{results.label(board.metric)}, mean over {scope} ({direction}).",
        order_sentence(board),
        "In brackets is its 95% interval over seeds."
        if len(results.seeds) > 1
        else "One seed gives no interval.",
    ]
    if leading.eps:
        caption.append(f"The eps columns are {'certified' if attack == 'certified' else f'under {attack}'}.")
    tables = [Table(pd.DataFrame(cells).reset_index(), " ".join(caption), board.notes)]
    if others:
        frame = pd.DataFrame({str(setting): board.columns[setting]["mean"] for setting in others})
        tables.append(Table(frame.reset_index(), _meanings(results, {setting.attack for setting in others})))
    return tables


def _heading(setting: Setting) -> str:
    if setting.averaged:
        return "average"
    return f"eps {eps_text(setting.eps)}" if setting.eps else CLEAN


def _meanings(results: Results, attacks: set[str]) -> str:
    meanings = {
        "strongest": "strongest is the worst that a search found",
        results.typical_attack: "random is the typical case, the mean under random errors",
    }
    known = [text for name, text in meanings.items() if name in attacks]
    return f"The same under other attacks{': ' * bool(known)}{'; '.join(known)}."


def _with_interval(row: pd.Series) -> str:
    if math.isnan(row["mean"]):
        return MISSING
    interval = f" ({number(row['low'])} to {number(row['high'])})" if math.isfinite(row["high"]) else ""
    return number(row["mean"]) + interval


def write_held_out(results: Results, folder: Path) -> list[Table]:
    """held_out.csv and held_out.md, and the latter's main tables. Nothing unless the run has both groups."""
    names = {
        "development": [name for name in results.datasets if name in _TUNED_ON],
        "held out": [name for name in results.datasets if name not in _TUNED_ON],
    }
    if not all(names.values()):
        return []
    groups = {group: results.only(datasets) for group, datasets in names.items()}
    boards = {
        (metric, group): standings(part, metric, leading_setting(results, metric))
        for metric in results.metrics
        for group, part in groups.items()
    }
    scores = pd.concat(
        {group: long_form(boards[metric, group] for metric in results.metrics) for group in groups},
        names=["group"],
    )
    write_csv(scores.reset_index("group"), folder / "held_out.csv")
    tables = [
        standings_tables(boards[metric, group], counted(len(datasets), f"{group.replace(' ', '-')} dataset"))
        for metric in headline_metrics(results)
        for group, datasets in names.items()
    ]
    parts = ["# Development and held-out datasets", markdown_paragraph(threat_meaning(results))]
    parts += [table.markdown(WIDTH) for each in tables for table in each]
    (folder / "held_out.md").write_text("\n\n".join(parts) + "\n", encoding="utf-8")
    return [each[0] for each in tables]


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
