"""What an assessment's page adds: the saved model's hazard ratios and curves, and the table of candidates."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from markupsafe import Markup

from robustsurv.assessment.development import CandidateScores, Development, InputEffect, OwnScores, Ratio
from robustsurv.assessment.page.plots import BLUE, GREY, Tiling, round_ticks
from robustsurv.assessment.page.tables import PageCell, PageTable, cell, named_measures, number
from robustsurv.assessment.page.words import NO_VALUE, amount, decimals, horizon, ratio
from robustsurv.assessment.report_data import ReportData
from robustsurv.assessment.sample import Score
from robustsurv.pages.palette import MUTED
from robustsurv.pages.sheet import LINE, Drawing, Sheet, line, wrapped

_VERDICTS = {
    "chosen": "Chosen",
    "ignores_inputs": "Ignores the inputs",
    "no_link": "No clear link to the outcome",
    "no_gain": "No better than ignoring the inputs",
    "unsupported": "With some patients left out, the choice was simpler",
    "set_aside": "Harder to read, and not clearly more accurate",
    "less_accurate": "Less accurate",
    "less_robust": "About as accurate, but worse or unproven under errors",
    "less_simple": "About as good, but less simple",
}
_COMPARED = ("concordance", "scaled_brier", "observed_expected", "calibration_slope")
# The ends that an axis may have, and their inverses. A rare level's interval would squeeze all others.
_ENDS = (1.25, 2, 4, 5, 10, 20)
TILE, MARGINS = (216, 170), (44, 21, 12, 20)
# In points, the widths of a forest plot's three columns.
_NAMES, _FOREST, _VALUES = 220, 220, 130


def shows_worst_case(findings: ReportData) -> bool:
    """Version 0.2.0 stored one even for an error that nobody had stated."""
    return findings.error_source not in ("none", "default")


def candidates_table(development: Development, worst_case: bool) -> PageTable:
    ranked, places = development.beats_ignoring_inputs, brier_places(development)

    def score(value: float | None) -> PageCell:
        return number(value, partial(decimals, places=places))

    def row(candidate: CandidateScores) -> list[object]:
        name = (
            Markup("<b>{}</b>").format(candidate.name)
            if candidate.method == development.method
            else candidate.name
        )
        verdict = _VERDICTS.get(candidate.verdict, candidate.verdict.replace("_", " ").capitalize())
        behind, limit = score(None), candidate.certified_ibs
        if candidate.behind is not None and candidate.behind_se:
            text = Markup("{} <small> ±{} </small>").format(
                score(candidate.behind), score(candidate.behind_se)
            )
            behind = PageCell.of(text, {"{}": candidate.behind, "{} standard error": candidate.behind_se})
        named = Markup("{} <small> <code> {} </code> {} </small>").format(name, candidate.method, verdict)
        return [
            PageCell.of(named, {"{}": candidate.method, "Name": candidate.name, "Verdict": verdict}),
            score(candidate.clean_ibs),
            *[behind] * ranked,
            *[score(limit and math.ceil(limit * 10**places) / 10**places)] * worst_case,
        ]

    head = ["Method", "Error", *["Behind"] * ranked, *["At worst"] * worst_case]
    return PageTable(head, [row(each) for each in development.candidates])


def own_scores(findings: ReportData, alone: OwnScores) -> PageTable:
    """The saved method's beside the procedure's."""
    measures, both = named_measures(findings), (findings.performance.scores, alone.scores)
    rows = [
        [measures[name].label, *(cell(s[name], measures[name].shown) for s in both)] for name in _COMPARED
    ]
    return PageTable(["Score", "The procedure", "The saved method"], rows)


def brier_places(development: Development) -> int:
    """Enough decimals for four digits. Candidates often differ only in the last of those."""
    return 3 - math.floor(math.log10(development.ignoring_inputs_ibs or 0.1))


@dataclass(frozen=True)
class Axis:
    """A log scale from ``1 / end`` to `end`."""

    end: float

    @classmethod
    def over(cls, values: Sequence[float | None]) -> Self:
        reach = max((max(value, 1 / value) for value in values if value), default=1)
        return cls(next((end for end in _ENDS if end >= reach), _ENDS[-1]))

    @property
    def ticks(self) -> list[float]:
        return [1 / self.end, 1, self.end]

    def place(self, value: float) -> float:
        """In percent of the width. What lies beyond an end is drawn there."""
        return round(min(max(50 + 50 * math.log(value, self.end), 0), 100), 1)


def forest_axis(development: Development) -> Axis:
    effects = (*development.effects, *development.competing_effects)
    ratios = (each for effect in effects for each in effect.ratios)
    return Axis.over([value for each in ratios for value in (each.value, each.low, each.high)])


def ratios_table(effects: Sequence[InputEffect]) -> PageTable:
    """The forest plot's numbers."""
    given = any(effect.given for effect in effects)
    rows = [
        [
            effect.column,
            *[effect.given] * given,
            each.label,
            cell(Score(each.value, each.low, each.high), ratio),
            "yes" if each.reference else "no",
        ]
        for effect in effects
        for each in effect.ratios
    ]
    return PageTable(["Input", *["Where"] * given, "Value", "Hazard ratio", "Reference"], rows, 2 + given)


def written(each: Ratio) -> tuple[str, str]:
    """The ratio, and what stands beside it."""
    if each.reference:
        return "1", "reference"
    if each.value is None:
        return NO_VALUE, ""
    has_interval = each.low is not None and each.high is not None
    return _ratio(each.value), f"({_ratio(each.low)} to {_ratio(each.high)})" if has_interval else ""


def forest_plot(findings: ReportData, effects: Sequence[InputEffect], outcome: str, name: str) -> Drawing:
    """The page's table of ratios as a figure, for saving."""
    assert findings.development is not None
    axis, lines = forest_axis(findings.development), list[tuple[list[str], Ratio]]()
    for effect in effects:
        lines += [(wrapped(f"{effect.title}: {each.label}", _NAMES), each) for each in effect.ratios]
    tops = np.cumsum([0, *(LINE * len(text) + 4 for text, _ in lines)])
    label = wrapped(_ratio_label(findings, outcome), _FOREST)
    margins = (_NAMES + 12, 4, _VALUES, 22 + LINE * len(label))
    size = (margins[0] + _FOREST + _VALUES, tops[-1] + margins[1] + margins[3])
    sheet = Sheet(f"{findings.model} in {findings.cohort}", 1, size=size)
    axes = sheet.panel("", margins)
    axes.set(xlim=(-3, 103), ylim=(tops[-1], 0), yticks=[], xlabel="\n".join(label))
    axes.set_xticks([0, 50, 100], [f"{tick:g}" for tick in axis.ticks])
    axes.spines["left"].set_visible(False)
    axes.axvline(50, color=GREY, linewidth=1)
    for (text, each), y in zip(lines, (tops[:-1] + tops[1:]) / 2, strict=True):
        axes.text(-5, y, "\n".join(text), ha="right", va="center")
        axes.text(106, y, " ".join(written(each)), va="center")
        if each.low and each.high:
            line(axes, [axis.place(each.low), axis.place(each.high)], [y, y], color=BLUE)
        if each.value:
            line(
                axes,
                [axis.place(each.value)],
                [y],
                marker="o",
                markersize=6,
                color=GREY if each.reference else BLUE,
            )
    return sheet.finish(name)


def curves(findings: ReportData, development: Development) -> Drawing | None:
    """A tile for each number that has a curve, on one scale."""
    drawn = {effect.title: effect.curve for effect in development.effects if effect.curve}
    if not drawn:
        return None
    axis = Axis.over([value for each in drawn.values() for value in (*each.ratio, *each.low, *each.high)])
    ticks = sorted({*axis.ticks, *((0.5, 2) if axis.end >= 4 else ())})
    tiling = Tiling(drawn, ("", _ratio_label(findings, findings.outcome)), TILE, MARGINS)
    sheet = tiling.sheet(f"{findings.model} in {findings.cohort}")
    for name, curve in drawn.items():
        axes = sheet.panel(name, tiling.margins, f"Hazard ratio by {name}")
        axes.set(**tiling.labels)
        if curve.low:
            low, high = ([math.log(value) for value in end] for end in (curve.low, curve.high))
            axes.fill_between(curve.at, low, high, color=BLUE, alpha=0.16, linewidth=0)
        axes.axhline(0, color=MUTED, linewidth=1, linestyle="--")
        marker = "o" if development.form == "average" else ""
        axes.plot(curve.at, list(map(math.log, curve.ratio)), color=BLUE, linewidth=2, marker=marker)
        axes.set_yticks(list(map(math.log, ticks)), [f"{tick:g}" for tick in ticks])
        axes.set_ylim(-1.05 * math.log(axis.end), 1.05 * math.log(axis.end))
        axes.xaxis.set_major_locator(round_ticks(4))
        axes.xaxis.set_major_formatter(lambda value, _: amount(round(value, 12), 5))
        axes.grid()
    return sheet.finish("hazard-ratio-curves.svg")


def _ratio_label(findings: ReportData, outcome: str) -> str:
    """Partial dependence alone depends on the horizon."""
    averaged = findings.development and findings.development.form == "average"
    return f"Hazard ratio for {outcome}" + (f" at {horizon(findings)}" if averaged else "")


def _ratio(value: float | None) -> str:
    return NO_VALUE if value is None else ratio(value) if value >= 0.1 else amount(value, 2)
