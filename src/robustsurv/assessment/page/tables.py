"""The page's tables: the scores, the cohort, and each input's error, bias and absence."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from numbers import Real
from typing import Any, Self

from markupsafe import Markup

from robustsurv.assessment.model_effects import LEADING
from robustsurv.assessment.page import words
from robustsurv.assessment.page.words import (
    NO_VALUE,
    Format,
    decimals,
    label,
    per_hundred,
    percent,
    points,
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


class PageCell(Markup):
    """What the page shows, with what the table's CSV holds in its place.

    Attributes:
        values: By the header of their column in the CSV, in which ``{}`` stands for the header on the page.
        unit: Of the numbers among them.
    """

    values: Mapping[str, float | str | None]
    unit: str

    @classmethod
    def of(cls, text: str, values: Mapping[str, float | str | None], shown: Format | None = None) -> Self:
        """The numbers take the scale and the unit of the format `shown`."""
        made = cls.escape(text)
        made.unit = words.UNITS.get(shown, "") if shown else ""
        made.values = {
            header: 100.0 * value if made.unit and isinstance(value, Real) else value
            for header, value in values.items()
        }
        return made


@dataclass(frozen=True)
class PageTable:
    """The first `naming` columns hold text, and the others a `PageCell` from `cell`, `number` or `count`."""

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


_LEVEL = "another level"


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
    "ici": Measure("ICI", points, "The mean gap between predicted and observed risk, in percentage points."),
    "e50": Measure("E50", points, "The median of that gap."),
    "e90": Measure("E90", points, "The gap that nine in ten patients stay within."),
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


def cell(score: Score, shown: Format, text: str = "") -> PageCell:
    """The value with its interval beneath, unless another `text` shows them."""
    if not text and score.value is not None:
        # The blanks keep the tags out of the words by which a table is fitted to paper.
        text = Markup("{} <small> {} </small>").format(shown(score.value), words.interval(score, shown))
    return PageCell.of(
        text or NO_VALUE, {"{}": score.value, "{} low": score.low, "{} high": score.high}, shown
    )


def number(value: float | None, shown: Format, text: str = "") -> PageCell:
    """The value as it is `shown`, unless another `text` shows it."""
    return PageCell.of(text or words.or_dash(value, shown), {"{}": value}, shown)


def count(value: int) -> PageCell:
    return number(value, "{:,}".format)


def scores(findings: ReportData) -> PageTable:
    """A row for each of `named_measures`."""
    measured, rows = findings.performance, list[list[Any]]()
    for name, measure in named_measures(findings).items():
        at = f" at {words.threshold(findings)}" if name == "net_benefit" and measured.threshold else ""
        score = measured.scores[name]
        rows.append([measure.label + at, cell(score, measure.shown), score.note or ""])
    return PageTable(["Score", "Value", "Note"], rows)


def shares(parts: Sequence[tuple[str, int, str]], total: int) -> PageTable:
    """Of the `parts` of a bar."""
    rows = [[text, count(size), number(size / total, percent)] for _, size, text in parts]
    return PageTable(["Group", "Count", "Share"], rows)


def risk_groups(findings: ReportData) -> PageTable:
    rows = [
        [
            count(g.rows),
            number(g.predicted, percent),
            cell(g.observed, percent, words.estimate(g.observed, percent)),
        ]
        for g in findings.performance.risk_groups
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
    nobody = number(0, per_hundred, "0")
    for at, model, everyone in zip(curve.thresholds, curve.model, curve.treat_all, strict=True):
        if at == measures.threshold:
            own = number(at, percent, Markup("<b>{}</b>").format(words.threshold(findings)))
            benefit = cell(measures.scores["net_benefit"], per_hundred)
            rows.append([own, benefit, number(treating_all(measures), per_hundred), nobody])
        elif abs(at / step - round(at / step)) < 1e-9:
            benefits = [number(each, per_hundred) for each in (model, everyone)]
            rows.append([number(at, words.whole_percent), *benefits, nobody])
    return PageTable(["Threshold", "By the model", "Treat all", "Treat none"], rows)


def subgroup_tables(findings: ReportData, groups: Sequence[Subgroup]) -> Iterator[tuple[str, PageTable]]:
    """Each with the start of its file's name."""
    named, noun = named_measures(findings), words.noun(findings)

    def cells(group: Subgroup, names: Sequence[str]) -> list[PageCell]:
        return [cell(group.scores[name], MEASURES[name].shown) for name in names]

    first = ("concordance", "uno", "auc", "brier", "scaled_brier")
    rows = [[label(g), count(g.counts.rows), count(g.counts.events), *cells(g, first)] for g in groups]
    yield "scores", PageTable(["Group", noun.title(), "Events", *(named[name].label for name in first)], rows)
    second = ("observed_expected", "calibration_slope", "ici", "net_benefit")
    rows = [
        [label(g), number(g.predicted_risk, percent), cell(g.observed_risk, percent), *cells(g, second)]
        for g in groups
    ]
    head = ["Group", "Predicted", "Observed", *(named[name].label for name in second)]
    yield "calibration", PageTable(head, rows)


def subgroup_notes(groups: Sequence[Subgroup]) -> Iterator[tuple[str, str]]:
    """Why a subgroup lacks a value or an interval."""
    for group in groups:
        found = [group.observed_risk, *group.scores.values()]
        if notes := dict.fromkeys(score.note for score in found if score.note):
            yield label(group), " ".join(notes)


def left_out(findings: ReportData) -> PageTable:
    return PageTable(
        ["Left out", "Rows"], [[reason, count(rows)] for reason, rows in findings.left_out.items()]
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

    def summary(text: str, *values: float | None) -> PageCell:
        headers = ("Count", "Share (%)", "Median", "Lower quartile", "Upper quartile")
        return PageCell.of(text, dict(zip_longest(headers, values)))

    def share(size: int) -> PageCell:
        return summary(f"{size:,} ({percent(size / total)})", size, 100 * size / total)

    for column in sorted(findings.columns, key=lambda column: _alphabetical(column.name)):
        lines = [(level, share(size)) for level, size in column.levels.items()]
        if column.quartiles:
            low, median, high = column.quartiles
            text = "{} ({} to {})".format(*map(words.amount, (median, low, high)))
            lines.append(("median (quartiles)", summary(text, None, None, median, low, high)))
        if column.missing:
            lines.append((_when_missing(column), share(column.missing)))
        for place, (level, found) in enumerate(lines):
            name = PageCell.of("", {"{}": column.name}) if place else column.name
            rows.append([name, PageCell.of(level, {"Level": level}), found])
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
        widths = [number(each, points) for each in (width.median, width.percentile_90, width.widest)]
        return [name, error, *([] if could_cross is None else [count(could_cross)]), *widths]

    assert effects.width is not None
    blanks = ", and missing values" * any(column.missing for column in findings.columns)
    rows = [row(Markup("<b>All</b>{}").format(blanks), "", effects.could_cross, effects.width)]
    for each in _in_order(findings, effect_alone):
        if each.alone:
            error = _error(each) if each.kind == "number" else PageCell.of(_LEVEL, {"{} unit": _LEVEL})
            rows.append(row(_name(each), error, each.alone.could_cross, each.alone.width))
    crossing = ["Could cross" if effects.certified else "Found to cross"] if effects.crossings else []
    return PageTable(["Input", "Error", *crossing, "Median width", "90th centile", "Widest"], rows, 2)


def margins(findings: ReportData) -> PageTable:
    """The numbers first, from the one whose smallest errors count."""
    rows = []
    for each, margin in by_margin(findings):
        sizes: list[Any] = [number(size, words.amount) for size in margin.sizes] or [""] * len(MARGIN_SHARES)
        rows.append([_name(each), "amount" if margin.sizes else _LEVEL, *sizes, count(margin.changed)])
    reached = [f"For 1 in {1 / share:.0f}" for share in MARGIN_SHARES]
    return PageTable(["Input", "Error", *reached, "At any size"], rows, 2)


def by_margin(findings: ReportData) -> list[tuple[Measurement, Margin]]:
    """The measurements that have one. Numbers come by their error in standard deviations, then the rest."""
    found = [(each, each.margin) for each in findings.error_effects.measurements if each.margin]
    return sorted(
        found, key=lambda pair: (not pair[1].sizes, pair[1].deviations or math.inf, -pair[1].changed)
    )


def biases(findings: ReportData) -> PageTable:
    rows = [
        [each.column, _error(each, sign), *_scenario(findings, result)]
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


def _error(measurement: Measurement, sign: str = "±") -> PageCell:
    size = (measurement.tolerance or 0) * (-1 if sign == "-" else 1)
    size, unit = (100 * size, "% of the value") if measurement.relative else (size, "the input's own")
    return PageCell.of(words.error_size(measurement, sign), {"{}": size, "{} unit": unit})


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


def _scenario(findings: ReportData, result: Scenario) -> list[PageCell]:
    """On a model's own training rows the scores flatter it, so there only their changes are shown."""
    recorded = findings.error_effects.recorded
    crossing = [count(result.change_side)] if result.change_side is not None else []
    if findings.development:
        return [
            _change(result.mean_change, 0, points),
            _change(result.observed_expected, recorded.observed_expected, ratio),
            _change(result.concordance, recorded.concordance, decimals),
            *crossing,
        ]
    both = [number(result.observed_expected, ratio), number(result.concordance, decimals)]
    return [number(result.mean_risk, percent), *both, *crossing]


def _change(after: float | None, before: float | None, shown: Format) -> PageCell:
    if after is None or before is None:
        return number(None, shown)
    return number(after - before, shown, words.signed(after - before, shown))
