"""A Cox model's table of terms, and the table and the plot that check its proportional hazards."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

from markupsafe import Markup

from robustsurv.assessment.development import ChiSquared, CoxSummary, FormulaTerm, Ratio
from robustsurv.assessment.model_effects import LEADING
from robustsurv.assessment.page.cox_words import doubtful, p_value, stated
from robustsurv.assessment.page.development import MARGINS, TILE
from robustsurv.assessment.page.plots import BLUE, Tiling, round_ticks
from robustsurv.assessment.page.tables import PageCell, PageTable, cell, count, number
from robustsurv.assessment.page.words import amount, decimals, estimate, ratio
from robustsurv.assessment.report_data import ReportData
from robustsurv.assessment.sample import Score
from robustsurv.pages.palette import MUTED
from robustsurv.pages.sheet import Drawing
from robustsurv.wording import listed

_MOST_DECIMALS = 6


def terms_table(fit: CoxSummary) -> PageTable:
    """A term of one coefficient has one row. One of several has its joint test, and then each of them."""
    rows = [row for term in fit.terms for row in _rows(term)]
    return PageTable(["Term", "Comparison", "Hazard ratio", "df", "p"], rows, 2)


def _rows(term: FormulaTerm) -> Iterator[list[Any]]:
    name, several = PageCell.of(term.name, {"{}": term.name}), term.test.df > 1 or not term.ratios
    if several:
        places = [amount(each) for each in term.knots if each is not None]
        ends = {1: ["one end of the data"], 2: ["the ends of the data"]}.get(term.knots.count(None), [])
        knots = f", with knots at {listed([*places, *ends])}" if term.knots else ""
        whole = "joint test" if term.ratios else f"joint test of the curve{knots}"
        yield [
            name,
            whole,
            cell(Score(None, None, None), ratio, " "),
            count(term.test.df),
            number(term.test.p, p_value),
        ]
        name = PageCell.of(Markup(""), {"{}": term.name})
    for each, p in zip(term.ratios, term.p_values, strict=True):
        yield [name, each.label, _ratio(each), number(1, str, " " * several), number(p, p_value)]


def _ratio(each: Ratio) -> PageCell:
    """With enough decimals to tell the ends of its interval apart, however small the column's unit."""
    score = Score(each.value, each.low, each.high)
    width = min(each.high - each.low, each.low) if each.high and each.low else 1
    shown = partial(decimals, places=min(max(2, -math.floor(math.log10(width or 1))), _MOST_DECIMALS))
    return cell(score, shown, estimate(score, shown))


def tests_table(fit: CoxSummary) -> PageTable:
    def row(name: str, test: ChiSquared) -> list[Any]:
        return [name, number(test.statistic, ratio), count(test.df), number(test.p, p_value)]

    rows = [
        row(Markup("<b>All terms</b>"), fit.overall),
        *(row(each.name, each.test) for each in fit.over_time),
    ]
    return PageTable(["Term", "Chi-squared", "df", "p"], rows)


def residual_plots(findings: ReportData, fit: CoxSummary, name: str) -> Drawing | None:
    """A tile for each term of a short formula, and otherwise for the doubtful ones."""
    terms = fit.over_time if fit.formula and len(fit.over_time) <= LEADING else doubtful(fit)[:LEADING]
    drawn = {
        f"{each.name} ({stated(each.test)})": each for each in terms if len(each.times) > 1 and each.test.df
    }
    if not drawn:
        return None
    time = f"Time ({findings.time_unit})" if findings.time_unit else "Time"
    tiling = Tiling(drawn, (time, "Log hazard ratio"), TILE, (*MARGINS[:3], MARGINS[3] + 14))
    sheet = tiling.sheet(f"Scaled Schoenfeld residuals in {findings.cohort}")
    for title, each in drawn.items():
        axes = sheet.panel(title, tiling.margins, f"The effect of {each.name} over time")
        axes.set(**tiling.labels | ({"ylabel": "Factor on the effect"} if each.joint else {}))
        axes.axhline(each.fitted, color=MUTED, linewidth=1, linestyle="--")
        axes.errorbar(each.times, each.means, each.margins, fmt="o", color=BLUE, markersize=4, linewidth=1)
        axes.set_xlim(left=0)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(round_ticks(4))
            axis.set_major_formatter(lambda value, _: amount(round(value, 12), 5))
        axes.grid()
    return sheet.finish(f"{name}.svg")
