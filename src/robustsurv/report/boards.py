"""The leaderboard, as the page shows it."""

from dataclasses import dataclass

import pandas as pd

from robustsurv.benchmark.summary.layouts import left_out
from robustsurv.benchmark.summary.leaderboard import leaderboard
from robustsurv.benchmark.summary.ranks import complete_block, tied
from robustsurv.benchmark.summary.results import Setting
from robustsurv.report.run import ReportedRun


@dataclass(frozen=True)
class Board:
    """Each setting's figures by method, the methods from best to worst, and what was left out.

    The figures are `mean`, `low`, `high`, `rank`, `datasets`, and whether the mean is the `best`.
    """

    columns: dict[Setting, pd.DataFrame]
    methods: list[str]
    notes: list[str]

    def mean(self, setting: Setting, method: str) -> float:
        return float(self.columns[setting].at[method, "mean"])


def board(run: ReportedRun, metric: str) -> Board:
    higher = run.higher_is_better(metric)
    columns = {setting: leaderboard(run, setting, metric).set_index("method") for setting in run.settings}
    for column in columns.values():
        top = column["mean"].max() if higher else column["mean"].min()
        ties = tied(column["mean"], top)
        column["best"] = ties & (higher is not None) & (ties.sum() < column["mean"].count())
    order = columns[run.leading]["mean"].sort_values(ascending=not higher, kind="stable")
    notes = left_out(complete_block(run, setting, metric) for setting in run.settings)
    return Board(columns, list(order.index), notes)
