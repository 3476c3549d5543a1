"""The page's tables, as text: the scores, the cohort, and each input's error, bias and absence."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from markupsafe import Markup

from robustsurv.assessment.model_effects import LEADING
from robustsurv.assessment.page import words
from robustsurv.assessment.page.words import (
    NO_VALUE,
    Format,
    decimals,
    label,
    or_dash,
    per_hundred,
    percent,
    ratio,
)
from robustsurv.assessment.performance import Performance, Subgroup
from robustsurv.assessment.report_data import (
    MARGIN_SHARES,
    Column,
    Margin,
    Measurement,
    ReportData,
    Scenario,
    Widths,
)
from robustsurv.assessment.sample import Score
from robustsurv.wording import counted, listed


@dataclass(frozen=True)
class PageTable:
    """The first `naming` columns hold text, and the others numbers."""

    head: list[str]
    rows: list[list[Any]]
    naming: int = 1

    @property
    def numeric(self) -> list[bool]:
        return [place >= self.naming for place in range(len(self.head))]

    @property
    def short(self) -> bool:
        """Whether it is kept on one sheet of paper. To move a long one would leave most of a sheet empty."""
        return len(self.rows) <= LEADING

    def folded(self) -> tuple["PageTable", "PageTable"]:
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
        "Per 100 patients: the number treated who have the event, less the number treated in vain times the "
        "odds of the threshold.",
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


def risk_groups(findings: ReportData) -> PageTable:
    rows = [
        [f"{group.rows:,}", percent(group.predicted), words.estimate(group.observed, percent)]
        for group in findings.performance.risk_groups
    ]
    return PageTable([words.noun(findings).title(), "Predicted", "Observed"], rows, 0)


def treating_all(measures: Performance) -> float | None:
    """The net benefit of that at the report's threshold."""
    risk, at = measures.observed_risk.value, measures.threshold
    return None if risk is None or at is None else round((risk - at) / (1 - at), 12)


def net_benefits(findings: ReportData) -> PageTable:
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
    return PageTable(["Threshold", "By the model", "Treat all", "Treat none"], rows)


def subgroup_tables(findings: ReportData, groups: Sequence[Subgroup]) -> Iterator[PageTable]:
    named, noun = named_measures(findings), words.noun(findings)

    def scores(group: Subgroup, names: Sequence[str]) -> list[Markup]:
        return [cell(group.scores[name], MEASURES[name].shown) for name in names]

    first = ("concordance", "uno", "auc", "brier", "scaled_brier")
    rows = [[label(g), f"{g.counts.rows:,}", f"{g.counts.events:,}", *scores(g, first)] for g in groups]
    yield PageTable(["Group", noun.title(), "Events", *(named[name].label for name in first)], rows)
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
    yield PageTable(["Group", "Predicted", "Observed", *(named[name].label for name in second)], rows)


def subgroup_notes(groups: Sequence[Subgroup]) -> Iterator[tuple[str, str]]:
    """Why a subgroup lacks a value or an interval."""
    for group in groups:
        scores = [group.observed_risk, *group.scores.values()]
        if notes := dict.fromkeys(score.note for score in scores if score.note):
            yield label(group), " ".join(notes)


def left_out(findings: ReportData) -> PageTable:
    return PageTable(
        ["Left out", "Rows"], [[reason, f"{count:,}"] for reason, count in findings.left_out.items()]
    )


def dropped(findings: ReportData) -> PageTable:
    """The columns that are no inputs, by reason."""
    alike: dict[str, list[str]] = {}
    for name in sorted(findings.dropped, key=_alphabetical):
        alike.setdefault(findings.dropped[name].rstrip("."), []).append(name)
    return PageTable(["Not used", "Why"], [[", ".join(names), why] for why, names in alike.items()], 2)


def inputs(findings: ReportData) -> PageTable:
    """By name."""
    total, rows = findings.performance.counts.rows, list[list[Any]]()
    for column in sorted(findings.columns, key=lambda column: _alphabetical(column.name)):
        lines = [(level, f"{count:,} ({percent(count / total)})") for level, count in column.levels.items()]
        if column.quartiles:
            low, median, high = map(words.amount, column.quartiles)
            lines.append(("median (quartiles)", f"{median} ({low} to {high})"))
        if column.missing:
            lines.append((_when_missing(column), f"{column.missing:,} ({percent(column.missing / total)})"))
        rows += [["" if place else column.name, *line] for place, line in enumerate(lines)]
    return PageTable(["Input", "", "In this cohort"], rows, 2)


def _alphabetical(name: str) -> list[str | int]:
    """Whatever the case, and with x2 before x10."""
    return [
        int(part) if place % 2 else part
        for place, part in enumerate(re.split(r"(\d{1,18})", name.casefold()))
    ]


def _when_missing(column: Column) -> str:
    if not column.imputation:
        return f"missing: {column.treatment}"
    text, value = f"missing: imputed by {words.imputed_by([column])}", column.imputed_as
    return text if value is None else f"{text} ({value if isinstance(value, str) else words.amount(value)})"


def tolerances(findings: ReportData) -> PageTable:
    effects = findings.error_effects

    def row(name: Any, error: str, could_cross: int | None, width: Widths) -> list[Any]:
        widths = map(per_hundred, (width.median, width.percentile_90, width.widest))
        return [name, error, *([] if could_cross is None else [f"{could_cross:,}"]), *widths]

    assert effects.width is not None
    blanks = ", and missing values" * any(column.missing for column in findings.columns)
    rows = [row(Markup("<b>All</b>{}").format(blanks), "", effects.could_cross, effects.width)]
    for each in _in_order(findings, effect_alone):
        if each.alone:
            error = words.error_size(each) if each.kind == "number" else "another level"
            rows.append(row(_name(each), error, each.alone.could_cross, each.alone.width))
    crossing = ["Could cross" if effects.certified else "Found to cross"] if effects.crossings else []
    return PageTable(["Input", "Error", *crossing, "Median width", "90th centile", "Widest"], rows, 2)


def margins(findings: ReportData) -> PageTable:
    """The numbers first, from the one whose smallest errors count."""
    rows = []
    for each, margin in by_margin(findings):
        sizes = [or_dash(size, words.amount) for size in margin.sizes] or [""] * len(MARGIN_SHARES)
        rows.append(
            [_name(each), "amount" if margin.sizes else "another level", *sizes, f"{margin.changed:,}"]
        )
    shares = [f"For 1 in {1 / share:.0f}" for share in MARGIN_SHARES]
    return PageTable(["Input", "Error", *shares, "At any size"], rows, 2)


def by_margin(findings: ReportData) -> list[tuple[Measurement, Margin]]:
    """The measurements that have one. Numbers come by their error in standard deviations, then the rest."""
    found = [(each, each.margin) for each in findings.error_effects.measurements if each.margin]
    return sorted(
        found, key=lambda pair: (not pair[1].sizes, pair[1].deviations or math.inf, -pair[1].changed)
    )


def biases(findings: ReportData) -> PageTable:
    rows = [
        [each.column, words.error_size(each, sign), *_scenario(findings, result)]
        for each in _in_order(findings, lambda each: _shift(each.bias_up, each.bias_down))
        for sign, result in (("+", each.bias_up), ("-", each.bias_down))
        if result
    ]
    return _scenarios(findings, ["Input", "Bias"], rows)


def absences(findings: ReportData) -> PageTable:
    """Of the inputs without which the model still has an answer for everyone."""
    rows = [
        [_name(each), *_scenario(findings, each.missing.result)]
        for each in _in_order(findings, lambda each: _shift(each.missing.result))
        if each.missing.result
    ]
    return _scenarios(findings, ["Missing"], rows)


def about_scenarios(findings: ReportData) -> str:
    """What the columns of `biases` and `absences` mean, to follow another sentence."""
    text = " The change in risk is the mean, in percentage points." * bool(findings.development)
    text += " O/E is observed over expected, and C the concordance."
    if findings.error_effects.threshold is not None:
        noun, threshold = words.noun(findings), words.threshold(findings)
        text += f" Change side: how many {noun} then lie on the other side of {threshold}."
    return text


def treatments(findings: ReportData) -> Iterator[str]:
    """What the model does without each input, in a sentence for all that it treats alike."""
    alike: dict[str, list[str]] = {}
    imputed = {column.name: column for column in findings.columns if column.imputation}
    for each in findings.error_effects.measurements:
        treatment, refused = each.missing.treatment, each.missing.refused
        if each.column in imputed and not refused:
            treatment += f" by {words.imputed_by([imputed[each.column]])}"
        if 0 < refused < findings.error_effects.sampled_rows:
            treatment += f" for {counted(refused, words.noun(findings).removesuffix('s'))}"
        alike.setdefault(treatment, []).append(each.column)
    for treatment, names in alike.items():
        many = len(alike) == 1 and len(names) > LEADING
        which = "any one of the inputs" if many else listed(names, LEADING, word="or")
        yield f"Without {which}, {treatment}."


def effect_alone(measurement: Measurement) -> tuple[int, float]:
    """How much its error matters, as a key to sort by."""
    alone = measurement.alone
    return (alone.could_cross or 0, alone.width.percentile_90) if alone else (0, 0)


def _shift(*results: Scenario | None) -> float:
    return max((result.mean_absolute_change for result in results if result), default=0)


def _in_order(findings: ReportData, effect: Callable[[Measurement], Any]) -> Sequence[Measurement]:
    """From the largest effect. A long table is folded after those."""
    return sorted(findings.error_effects.measurements, key=effect, reverse=True)


def _name(measurement: Measurement) -> str:
    return f"{measurement.column}, with {measurement.twin}" if measurement.twin else measurement.column


def _scenarios(findings: ReportData, naming: list[str], rows: list[list[Any]]) -> PageTable:
    effects = findings.error_effects
    sides = ["Change side"] * (effects.threshold is not None)
    if findings.development:
        return PageTable(
            [*naming, "Change in risk", "Change in O/E", "Change in C", *sides], rows, len(naming)
        )
    head = [*naming, "Mean risk", "O/E", "C", *sides]
    recorded = [
        Markup("<b>As recorded</b>"),
        *[""] * (len(naming) - 1),
        *_scenario(findings, effects.recorded),
    ]
    return PageTable(head, [recorded, *rows] if rows else [], len(naming))


def _scenario(findings: ReportData, result: Scenario) -> list[str]:
    """On a model's own training rows the scores flatter it, so there only their changes are shown."""
    recorded = findings.error_effects.recorded
    crossing = [f"{result.change_side:,}"] if result.change_side is not None else []
    if findings.development:
        return [
            words.signed(result.mean_change, per_hundred),
            _change(result.observed_expected, recorded.observed_expected, ratio),
            _change(result.concordance, recorded.concordance, decimals),
            *crossing,
        ]
    scores = [or_dash(result.observed_expected, ratio), or_dash(result.concordance, decimals)]
    return [percent(result.mean_risk), *scores, *crossing]


def _change(after: float | None, before: float | None, shown: Format) -> str:
    return NO_VALUE if after is None or before is None else words.signed(after - before, shown)
