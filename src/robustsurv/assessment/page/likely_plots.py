"""The figures of an `Uncertainty`: where on the scale of risk it matters, and which inputs it comes from."""

import numpy as np
from matplotlib.axes import Axes

from robustsurv.assessment.likely_data import RANGE_LEVEL, LikelyEffects
from robustsurv.assessment.model_effects import LEADING
from robustsurv.assessment.page import words
from robustsurv.assessment.page.likely_words import size_of
from robustsurv.assessment.page.plots import BLUE, GREY, ORANGE, Tiling, mark_threshold, round_ticks
from robustsurv.assessment.report_data import ReportData
from robustsurv.pages.palette import MUTED
from robustsurv.pages.sheet import LINE, Drawing, Sheet, wrapped

_TILE, _MARGINS = (330, 270), (48, 21, 16, 33)
# In points: the room for an input's name, and that around its bar.
_NAMES, _GAP = 110, 8


def by_risk(findings: ReportData, likely: LikelyEffects) -> Drawing | None:
    """The range of each group of patients, and with a threshold, their chance of its other side."""
    if not likely.bins:
        return None
    risk, low, high = np.array([(each.risk, each.low, each.high) for each in likely.bins]).T
    titles = ["How far a risk may lie", *["Who may change side"] * (likely.threshold is not None)]
    compared = "Risk at the error-free values" if likely.basis == "true" else "Risk at a second reading"
    tiling = Tiling(titles, (f"Recorded {words.risk(findings)}", compared), _TILE, _MARGINS)
    sheet = tiling.sheet(f"Measurement error in {findings.cohort}")
    end = min(1.05 * max(high.max(), risk.max(), likely.threshold or 0, 1e-3), 1)

    def panel(title: str, top: float, **labels: str) -> Axes:
        axes = sheet.panel(title, tiling.margins)
        axes.set(xlim=(0, end), ylim=(0, top), **tiling.labels | labels)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(round_ticks(5))
            axis.set_major_formatter(lambda value, _: words.whole_percent(round(value, 6)))
        axes.yaxis.set_label_coords(-34 / axes.bbox.width, 0.5)
        axes.grid()
        mark_threshold(axes, likely.threshold)
        return axes

    axes = panel(titles[0], end)
    axes.plot([0, end], [0, end], color=MUTED, linewidth=1, linestyle="--", label="As recorded")
    label = f"{words.whole_percent(RANGE_LEVEL)} range"
    axes.vlines(risk, low, high, color=BLUE, linewidth=3, capstyle="round", zorder=3, label=label)
    axes.legend(loc="lower right", borderaxespad=0.2)
    if likely.threshold is not None:
        axes.axhline(likely.threshold, color=MUTED, linewidth=1, linestyle=":")
        chance = np.array([each.crossing for each in likely.bins], dtype=float)
        axes = panel(titles[1], min(max(1.1 * chance.max(), 0.1), 1.02), ylabel="Chance of the other side")
        for side in (risk < likely.threshold, risk >= likely.threshold):
            axes.plot(risk[side], chance[side], "o-", color=ORANGE, markersize=4.5, clip_on=False, zorder=3)
    return sheet.finish("uncertainty-by-risk.svg")


def by_input(findings: ReportData, likely: LikelyEffects) -> Drawing | None:
    """A bar for each input's error and one for its missing values, unless there is nothing to compare."""
    bars = [
        (wrapped(each.column + ", missing" * missing, _NAMES), size_of(own), missing)
        for each in likely.inputs
        for missing, own in enumerate((each.from_error, each.from_missing))
        if own
    ]
    bars = sorted(bars, key=lambda bar: -bar[1])[:LEADING]
    if len(bars) < 2 or not bars[0][1]:
        return None
    what, scale, shown = f"Mean move in the {words.risk(findings)}, in points", 100, words.per_hundred
    if likely.threshold is not None:
        across = f"{words.threshold(findings)} {words.risk(findings)}"
        what, scale, shown = f"Expected changes of side at a {across}", 1, words.expected
    tops = np.cumsum([0, *(LINE * len(name) + _GAP for name, *_ in bars)])
    label = wrapped(what, _TILE[0] - _NAMES - 20)
    margins = (_NAMES + 10, 4, 16, 22 + LINE * len(label))
    sheet = Sheet("What each input contributes", 1, size=(_TILE[0], tops[-1] + margins[1] + margins[3]))
    axes, places = sheet.panel("", margins, "What each input contributes"), (tops[:-1] + tops[1:]) / 2
    colours = [GREY if missing else BLUE for *_, missing in bars]
    drawn = axes.barh(places, [scale * size for _, size, _ in bars], LINE, color=colours)
    axes.bar_label(drawn, [shown(size) for _, size, _ in bars], padding=3)
    axes.set(xlim=(0, 1.2 * scale * bars[0][1]), ylim=(tops[-1], 0), xlabel="\n".join(label))
    axes.set_yticks(places, ["\n".join(name) for name, *_ in bars])
    axes.xaxis.set_major_locator(round_ticks(4))
    return sheet.finish("uncertainty-by-input.svg")
