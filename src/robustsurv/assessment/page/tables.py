"""The page's tables of scores and of the cohort, as text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from markupsafe import Markup

from robustsurv.assessment.model_effects import LEADING
from robustsurv.assessment.page import words
from robustsurv.assessment.page.words import NO_VALUE, Format, decimals, label, per_hundred, percent, ratio
from robustsurv.assessment.performance import Performance, Subgroup
from robustsurv.assessment.report_data import ReportData
from robustsurv.assessment.sample import Score


@dataclass(frozen=True)
class Table:
    """The first `naming` columns hold text, and the others numbers."""

    head: list[str]
    rows: list[list[Any]]
    naming: int = 1

    @property
    def numeric(self) -> list[bool]:
        return [place >= self.naming for place in range(len(self.head))]

    def folded(self) -> tuple["Table", "Table"]:
        """The rows that are shown at once, and the rest of a long table."""
        shown = LEADING + len(self.rows) % 2 if len(self.rows) > 2 * LEADING + 1 else len(self.rows)
        return replace(self, rows=self.rows[:shown]), replace(self, rows=self.rows[shown:])


@dataclass(frozen=True)
class Measure:
    label: str
    shown: Format
    meaning: str


MEASURES = {
    "concordance": Measure(
        "Concordance",
        decimals,
        "Harrell's C: how often the patient with the earlier event has the higher risk. Chance is 0.5.",
    ),
    "uno": Measure("Uno's C", decimals, "The same, corrected for follow-up that ends early."),
    "auc": Measure(
        "AUC",
        decimals,
        "How often a patient with the event has a higher risk than one without. Chance is 0.5.",
    ),
    "brier": Measure("Brier score", decimals, "The mean squared error of the risks. Lower is better."),
    "scaled_brier": Measure(
        "Scaled Brier",
        percent,
        "The share of that error saved, against giving everyone the average risk. Below 0 is worse.",
    ),
    "observed_expected": Measure(
        "Observed / expected", ratio, "Ideally 1. Above 1 the risks are too low, and below 1 too high."
    ),
    "calibration_slope": Measure(
        "Calibration slope",
        ratio,
        "Ideally 1. Below 1 the risks are too extreme, and above 1 too close to their average.",
    ),
    "ici": Measure(
        "ICI", per_hundred, "The mean gap between predicted and observed risk, in percentage points."
    ),
    "e50": Measure("E50", per_hundred, "The median of that gap."),
    "e90": Measure("E90", per_hundred, "The gap that nine in ten patients stay within."),
    "net_benefit": Measure(
        "Net benefit",
        per_hundred,
        "Per 100 patients: those treated who have the event, less those treated in vain, each weighted by "
        "the odds of the threshold.",
    ),
}


_WITH_COMPETING = {
    "concordance": replace(
        MEASURES["concordance"],
        meaning="Wolbers' C: how often the patient with the earlier event has the higher risk. One whose "
        "competing event came first counts as never having it. Chance is 0.5.",
    ),
    "uno": replace(MEASURES["uno"], label="Weighted C"),
    "auc": replace(
        MEASURES["auc"],
        meaning="How often a patient with the event has a higher risk than one without, who may have had the "
        "competing event. Chance is 0.5.",
    ),
}


def named_measures(findings: ReportData) -> dict[str, Measure]:
    return MEASURES | _WITH_COMPETING if findings.competing else MEASURES


def cell(score: Score, shown: Format) -> Markup:
    """The value, with its interval beneath."""
    if score.value is None:
        return Markup(NO_VALUE)
    # The blanks keep the tags out of the words by which a table is fitted to paper.
    return Markup("{} <small> {} </small>").format(shown(score.value), words.interval(score, shown))


def risk_groups(findings: ReportData) -> Table:
    rows = [
        [f"{group.rows:,}", percent(group.predicted), words.estimate(group.observed, percent)]
        for group in findings.performance.risk_groups
    ]
    return Table([words.noun(findings).title(), "Predicted", "Observed"], rows, 0)


def treating_all(measures: Performance) -> float | None:
    """The net benefit of that at the report's threshold."""
    risk, at = measures.observed_risk.value, measures.threshold
    return None if risk is None or at is None else round((risk - at) / (1 - at), 12)


def net_benefits(findings: ReportData) -> Table:
    """At nine round thresholds, and with an interval at the report's own."""
    measures, rows = findings.performance, list[list[Any]]()
    curve, step = measures.decision_curve, measures.histogram.edges[-1] / 10
    for at, model, everyone in zip(curve.thresholds, curve.model, curve.treat_all, strict=True):
        if at == measures.threshold:
            cells = [
                cell(measures.scores["net_benefit"], per_hundred),
                words.or_dash(treating_all(measures), per_hundred),
            ]
            rows.append([Markup("<b>{}</b>").format(words.threshold(findings)), *cells, "0"])
        elif abs(at / step - round(at / step)) < 1e-9:
            rows.append([f"{100 * at:g}%", words.or_dash(model, per_hundred), per_hundred(everyone), "0"])
    return Table(["Threshold", "By the model", "Treat all", "Treat none"], rows)


def subgroup_tables(findings: ReportData, column: str, groups: Sequence[Subgroup]) -> Iterator[Table]:
    named, noun = named_measures(findings), words.noun(findings)

    def scores(group: Subgroup, names: Sequence[str]) -> list[Markup]:
        return [cell(group.scores[name], MEASURES[name].shown) for name in names]

    first = ("concordance", "uno", "auc", "brier", "scaled_brier")
    rows = [[label(g), f"{g.counts.rows:,}", f"{g.counts.events:,}", *scores(g, first)] for g in groups]
    yield Table([column, noun.title(), "Events", *(named[name].label for name in first)], rows)
    second = ("observed_expected", "calibration_slope", "ici", "net_benefit")
    rows = [
        [
            label(g),
            words.or_dash(g.predicted_risk, percent),
            cell(g.observed_risk, percent),
            *scores(g, second),
        ]
        for g in groups
    ]
    yield Table([column, "Predicted", "Observed", *(named[name].label for name in second)], rows)


def subgroup_notes(groups: Sequence[Subgroup]) -> Iterator[tuple[str, str]]:
    """Why a subgroup lacks a value or an interval."""
    for group in groups:
        scores = [group.observed_risk, *group.scores.values()]
        if notes := dict.fromkeys(score.note for score in scores if score.note):
            yield label(group), " ".join(notes)


def left_out(findings: ReportData) -> Table:
    return Table(
        ["Left out", "Rows"], [[reason, f"{count:,}"] for reason, count in findings.left_out.items()]
    )


def inputs(findings: ReportData) -> Table:
    total, rows = findings.performance.counts.rows, list[list[Any]]()
    for column in findings.columns:
        lines = [(level, f"{count:,} ({percent(count / total)})") for level, count in column.levels.items()]
        if column.quartiles:
            low, median, high = map(words.amount, column.quartiles)
            lines.append(("median (quartiles)", f"{median} ({low} to {high})"))
        if column.missing:
            lines.append(
                (f"missing: {column.treatment}", f"{column.missing:,} ({percent(column.missing / total)})")
            )
        rows += [["" if place else column.name, *line] for place, line in enumerate(lines)]
    return Table(["Input", "", "In this cohort"], rows, 2)
