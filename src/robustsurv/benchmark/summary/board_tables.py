"""A board as tables of text, and the words that all its forms share.

Several narrow tables fit a terminal and a phone better than one wide one.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd

from robustsurv.benchmark.summary.layouts import DIRECTIONS
from robustsurv.benchmark.summary.results import CLEAN, Results, Setting, eps_text
from robustsurv.benchmark.summary.significance import PairedComparison
from robustsurv.benchmark.summary.standings import Standings, order_sentence
from robustsurv.pages.tables import MISSING, Table, number, signed
from robustsurv.wording import listed

HERE = "here"
FEW_SEEDS = "Intervals over seeds need three seeds."
CHANGE_SIDE = (
    '"change side" is the share of patients whom a fault moves across the median risk. A model that ignores '
    "its inputs moves nobody, so read it beside the score."
)


def main_table(board: Standings, scope: str = "datasets") -> Table:
    """The score that sorts the board, beside the clean one. The means are over `scope`."""
    results, leading = board.results, board.leading
    cells: dict[str, Any] = {
        _heading(board, leading): [
            _with_interval(cell["mean"], cell["low"], cell["high"] if board.has_intervals else math.nan)
            for cell in board.cells[leading].values()
        ]
    }
    if board.paired_by == "dataset":
        cells["median"] = board.column("median")
    if board.leader:
        cells["W-T-L"] = _versus(board, record_text)
        cells["gap"] = _versus(board, lambda each: signed(each.mean_gap))
    cells |= {_heading(board, setting): _means(board, setting) for setting in _beside(board)}
    direction = DIRECTIONS[results.higher_is_better(board.metric)]
    caption = [
        f"{results.label(board.metric)}, mean over {scope} ({direction}).",
        order_sentence(board),
        "In brackets is its 95% interval over seeds." if board.has_intervals else FEW_SEEDS,
        versus_sentence(board),
    ]
    if board.of_faults:
        cells["change side"] = [share_text(board.changed_side[name]) for name in board.methods]
        caption.append(CHANGE_SIDE)
    elif leading.eps:
        attack = leading.averaged or leading.attack
        caption.append(f"The eps columns are {'certified' if attack == 'certified' else f'under {attack}'}.")
    return _table(board, cells, " ".join(filter(None, caption)), board.notes)


def further_tables(board: Standings) -> list[Table]:
    """The scores under each other attack or each fault, and the paired tests against the leader."""
    tables = []
    if others := [setting for setting in shown_settings(board)[1:] if setting not in _beside(board)]:
        caption = "The same under each fault." if board.of_faults else _meanings(board.results, others)
        tables.append(_table(board, {str(setting): _means(board, setting) for setting in others}, caption))
    if board.leader:
        cells = {
            "mean gap": _versus(board, lambda c: _with_interval(c.mean_gap, c.low, c.high, signed)),
            "median gap": _versus(board, lambda each: signed(each.median_gap)),
            "p": _versus(board, lambda each: p_text(each.p_value)),
        }
        caption = f"Each method's score minus that of {board.leader}. {gap_meaning(board)}"
        if board.paired_by == "dataset":
            counts = board.column("best_on")
            cells["best on"] = [MISSING if math.isnan(count) else f"{count:.0f}" for count in counts]
            caption += ' "best on" counts the datasets on which no method is better.'
        tables.append(_table(board, cells, caption))
    return tables


def sizes_table(board: Standings, by_multiple: Sequence[Standings]) -> Table:
    """The mean over the faults at each multiple of their sizes, in the order of `board`."""
    cells = {
        f"times {eps_text(each.leading.eps)}": [each.mean(each.leading, name) for name in board.methods]
        for each in by_multiple
    }
    return _table(board, cells, "The mean over the faults, at each multiple of their sizes.")


def shown_settings(board: Standings) -> list[Setting]:
    """The board's columns. A lone fault needs none beside the mean over the faults."""
    lone = board.of_faults and len(board.results.faults) == 1
    return [s for s in board.cells if not lone or s == board.leading or s.attack == CLEAN]


def fault_heading(board: Standings, setting: Setting) -> str:
    results = board.results
    if setting == board.leading:
        return "All faults" if len(results.faults) > 1 else results.fault_label(results.faults[0])
    return results.fault_label(setting.attack)


def marked_here(results: Results) -> list[str]:
    """The methods that this run measured, if it took the others' scores from elsewhere."""
    borrowed = results.borrowed_methods
    return [name for name in results.methods if borrowed and name not in borrowed]


def borrowed_sentences(results: Results) -> list[str]:
    if not results.borrowed_methods:
        return []
    here = marked_here(results)
    return [
        f'This run measured {listed(here, 6)}, marked "{HERE}". '
        f"The other methods' scores are from {results.borrowed_from}."
        if here
        else f"All scores are from {results.borrowed_from}."
    ]


def versus_sentence(board: Standings) -> str:
    if not board.leader:
        return ""
    return (
        f"W-T-L counts the {board.paired_by}s on which a method wins, ties and loses against {board.leader}, "
        "and gap is the mean difference."
    )


def gap_meaning(board: Standings) -> str:
    test = "Wilcoxon's signed-rank test" if board.paired_by == "dataset" else "the corrected t test"
    return (
        f"The mean gap has a 95% interval over {board.paired_by}s, and p is from {test}. Both need three "
        f"{board.paired_by}s, and allow neither for the number of pairs nor for the choice of the leader."
    )


def record_text(comparison: PairedComparison) -> str:
    return f"{comparison.wins}-{comparison.ties}-{comparison.losses}"


def p_text(p_value: float) -> str:
    return MISSING if math.isnan(p_value) else f"{p_value:.2g}"


def share_text(share: float) -> str:
    return MISSING if math.isnan(share) else f"{share:.1%}"


def _table(board: Standings, cells: dict[str, Any], caption: str, notes: Sequence[str] = ()) -> Table:
    here = marked_here(board.results)
    names = [name + f" ({HERE})" * (name in here) for name in board.methods]
    return Table(pd.DataFrame({"method": names} | cells), caption, notes)


def _beside(board: Standings) -> list[Setting]:
    """The main table's further scores: the clean one, and those of the attack that sorts it."""
    attacks = CLEAN, board.leading.averaged or board.leading.attack
    return [setting for setting in board.cells if setting != board.leading and setting.attack in attacks]


def _means(board: Standings, setting: Setting) -> list[float]:
    return [board.mean(setting, name) for name in board.methods]


def _versus(board: Standings, text: Callable[[PairedComparison], str]) -> list[str]:
    found = board.against_leader
    return [text(found[m]) if m in found else "" if m == board.leader else MISSING for m in board.methods]


def _heading(board: Standings, setting: Setting) -> str:
    if setting.averaged:
        return "average"
    if board.of_faults and setting == board.leading:
        return "with faults"
    return f"eps {eps_text(setting.eps)}" if setting.eps else CLEAN


def _meanings(results: Results, settings: Sequence[Setting]) -> str:
    meanings = {
        "strongest": "strongest is the worst that a search found",
        results.typical_attack: "random is the typical case, the mean under random errors",
    }
    known = [text for name, text in meanings.items() if any(s.attack == name for s in settings)]
    return f"The same under other attacks{': ' * bool(known)}{'; '.join(known)}."


def _with_interval(mean: float, low: float, high: float, style: Callable[[float], str] = number) -> str:
    if math.isnan(mean):
        return MISSING
    return style(mean) + (f" ({style(low)} to {style(high)})" if math.isfinite(high) else "")
