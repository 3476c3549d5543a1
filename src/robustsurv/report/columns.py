"""Which columns' errors matter most."""

import pandas as pd

from robustsurv.pages.palette import INK
from robustsurv.pages.sheet import Drawing, Sheet, printable
from robustsurv.report.run import ReportedRun
from robustsurv.report.wording import curve_name, file_stem

SHOWN = 12


def column_widths(run: ReportedRun, dataset: str) -> pd.DataFrame:
    """Band width in points of survival, a row per column and a column per method, the widest first.

    With a recommended method, that one decides the order.
    """
    widths = {name: own["columns"] for name, own in run.described(dataset).items() if own.get("columns")}
    if len(widths) > 1 and run.constant:
        widths.pop(run.constant, None)
    # A column is absent for a method if it was missing, and so frozen, in all the rows that were tried.
    table = 100 * pd.DataFrame(widths).fillna(0)
    chosen = run.recommendation and run.recommendation["method"]
    order = table[chosen] if chosen in table else table.mean(axis=1)
    return table.loc[order.sort_values(ascending=False, kind="stable").index]


def column_figure(run: ReportedRun, table: pd.DataFrame, dataset: str) -> Drawing:
    """The top of `column_widths` as a heat map."""
    table = table.head(SHOWN)
    rows, columns = table.shape
    title = f"Band width when one column errs, in points of {curve_name(run, dataset)}: {dataset}"
    sheet = Sheet(title, 1, size=(190 + 44 * columns, 90 + 20 * rows))
    axes = sheet.panel("", margins=(180, 4, 10, 86))
    top = table.max(axis=None) or 1
    axes.pcolormesh(table.to_numpy(), cmap="Blues", vmin=0, vmax=top, edgecolors="white", linewidth=1)
    for row, widths in enumerate(table.to_numpy()):
        for column, width in enumerate(widths):
            colour = "white" if width > 0.6 * top else INK
            axes.text(column + 0.5, row + 0.5, f"{width:.1f}", ha="center", va="center", color=colour)
    axes.set_yticks([row + 0.5 for row in range(rows)], [printable(name, 30) for name in table.index])
    names = [printable(name, 20) for name in table.columns]
    axes.set_xticks([column + 0.5 for column in range(columns)], names, rotation=45, ha="right")
    axes.invert_yaxis()
    axes.set_frame_on(False)
    return sheet.finish(f"{file_stem(dataset)}/columns.svg")
