"""The leaderboard as files. Two narrow tables fit a terminal and a phone better than one wide one."""

import math
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from robustsurv.benchmark.summary.latex_page import leaderboard_page
from robustsurv.benchmark.summary.layouts import DIRECTIONS
from robustsurv.benchmark.summary.results import CLEAN, Results, Setting, eps_text
from robustsurv.benchmark.summary.standings import Standings, order_sentence, standings
from robustsurv.benchmark.summary.threats import threat_meaning
from robustsurv.pages.tables import MISSING, Table, markdown_paragraph, number, write_csv
from robustsurv.wording import WIDTH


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
