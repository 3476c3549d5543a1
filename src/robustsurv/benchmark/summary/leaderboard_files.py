"""The files of both boards, for all datasets and for the development tables apart from the others."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd

from robustsurv.benchmark.summary.board_tables import (
    borrowed_sentences,
    further_tables,
    main_table,
    sizes_table,
)
from robustsurv.benchmark.summary.headline import headline_metrics
from robustsurv.benchmark.summary.leaderboard_latex import leaderboard_page
from robustsurv.benchmark.summary.ranks import complete_block
from robustsurv.benchmark.summary.results import CLEAN, Results
from robustsurv.benchmark.summary.significance import PairedComparison
from robustsurv.benchmark.summary.standings import Standings, both_boards, fault_standings, leading_setting
from robustsurv.benchmark.summary.threats import threat_meaning
from robustsurv.data.catalogue.development import DEVELOPMENT
from robustsurv.data.catalogue.held_out import FAULTY
from robustsurv.pages.tables import Table, markdown_paragraph, write_csv
from robustsurv.registry import CHANGED_SIDE
from robustsurv.wording import WIDTH, counted

# A run may also hold the table that a development table replaces, on which the methods were tuned too.
_TUNED_ON = {*DEVELOPMENT, *(name for name, entry in FAULTY.items() if entry.replacement in DEVELOPMENT)}
_KEYS = ["attack", "eps", "metric", "method"]
_VERSUS = [{"low": "gap_low", "high": "gap_high"}.get(name, name) for name in PairedComparison._fields]


def write_leaderboard(results: Results, folder: Path) -> None:
    """leaderboard.csv and leaderboard.md, for every metric, and leaderboard.tex."""
    by_metric = [both_boards(results, metric) for metric in results.metrics]
    boards = [board for own in by_metric for board in own]
    write_csv(_long_form(boards), folder / "leaderboard.csv")
    _write_markdown(results, "Leaderboard", [(b, "datasets") for b in boards], folder / "leaderboard.md")
    (folder / "leaderboard.tex").write_text(leaderboard_page(by_metric), encoding="utf-8")


def write_held_out(results: Results, folder: Path) -> list[Table]:
    """held_out.csv and held_out.md, and the first metric's main tables. Nothing without both groups."""
    names = {
        "development": [name for name in results.datasets if name in _TUNED_ON],
        "held out": [name for name in results.datasets if name not in _TUNED_ON],
    }
    if not all(names.values()):
        return []
    parts = {group: results.only(datasets) for group, datasets in names.items()}
    boards = {
        group: [b for m in results.metrics for b in both_boards(part, m, leading_setting(results, m))]
        for group, part in parts.items()
    }
    scores = pd.concat({group: _long_form(own) for group, own in boards.items()}, names=["group"])
    write_csv(scores.reset_index("group"), folder / "held_out.csv")
    scopes = [counted(len(own), f"{group.replace(' ', '-')} dataset") for group, own in names.items()]
    shown = [
        (board, scope)
        for metric in headline_metrics(results)
        for pair in zip(*boards.values(), strict=True)
        for board, scope in zip(pair, scopes, strict=True)
        if board.metric == metric
    ]
    _write_markdown(results, "Development and held-out datasets", shown, folder / "held_out.md")
    return [main_table(board, scope) for board, scope in shown if board.metric == shown[0][0].metric]


def _write_markdown(results: Results, title: str, shown: Sequence[tuple[Standings, str]], path: Path) -> None:
    """Each board comes with the words for its datasets."""
    parts = [f"# {title}", *map(markdown_paragraph, borrowed_sentences(results))]
    for of_faults, heading in ((False, "## Worst-case errors"), (True, "## Faulty records")):
        tables = [table for each in shown if each[0].of_faults == of_faults for table in _tables(*each)]
        if tables:
            parts += [heading] if of_faults else [heading, markdown_paragraph(threat_meaning(results))]
            parts += [table.markdown(WIDTH) for table in tables]
    path.write_text("\n\n".join(parts) + "\n", encoding="utf-8")


def _tables(board: Standings, scope: str) -> list[Table]:
    tables, sizes = [main_table(board, scope), *further_tables(board)], _at_each_size(board)
    return [*tables, sizes_table(board, sizes)] if len(sizes) > 1 else tables


def _at_each_size(board: Standings) -> list[Standings]:
    if not board.of_faults:
        return [board]
    return [fault_standings(board.results, board.metric, each) for each in board.results.fault_multiples]


def _long_form(boards: Sequence[Standings]) -> pd.DataFrame:
    """A row per metric, setting and method, with the methods in their board's order."""
    results = boards[0].results
    sized = [each for board in boards for each in _at_each_size(board)]
    if any(board.of_faults for board in boards):
        sized += [fault_standings(results, CHANGED_SIDE, each) for each in results.fault_multiples]
    rows = pd.concat([frame for board in sized for frame in _frames(board)])
    rows["measured_here"] = ~rows["method"].isin(results.borrowed_methods)
    return rows.set_index(_KEYS).reset_index()


def _frames(board: Standings) -> Iterable[pd.DataFrame]:
    """Under every setting, each method is compared with the leader of the board."""
    for setting, cells in board.cells.items():
        if board.of_faults and setting.attack == CLEAN:  # the other board has it
            continue
        column = pd.DataFrame.from_dict(cells, "index").rename_axis("method")
        versus = pd.DataFrame(float("nan"), column.index, _VERSUS)
        if leader := board.leader:
            block = complete_block(board.results, setting, board.metric)
            versus[:] = [board.compared(name, leader, block) for name in board.methods]
        frame = column.assign(leader=leader or "", paired_by=board.paired_by).join(versus).reset_index()
        yield frame.assign(**setting._asdict(), metric=board.metric)
