"""The page's tables of measurement error: each input's tolerance, its bias and its absence."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from markupsafe import Markup

from robustsurv.assessment.error_figures import MARGIN_SHARES, Margin, Measurement, Scenario, Widths
from robustsurv.assessment.model_effects import LEADING
from robustsurv.assessment.page import words
from robustsurv.assessment.page.tables import Table
from robustsurv.assessment.page.words import NO_VALUE, Format, decimals, or_dash, per_hundred, percent, ratio
from robustsurv.assessment.report_data import ReportData
from robustsurv.wording import counted, listed


def tolerances(findings: ReportData) -> Table:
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
    return Table(["Input", "Error", *crossing, "Median width", "90th centile", "Widest"], rows, 2)


def margins(findings: ReportData) -> Table:
    """The numbers first, from the one whose smallest errors count."""
    rows = []
    for each, margin in by_margin(findings):
        sizes = [or_dash(size, words.amount) for size in margin.sizes] or [""] * len(MARGIN_SHARES)
        rows.append(
            [_name(each), "amount" if margin.sizes else "another level", *sizes, f"{margin.changed:,}"]
        )
    shares = [f"For 1 in {1 / share:.0f}" for share in MARGIN_SHARES]
    return Table(["Input", "Error", *shares, "At any size"], rows, 2)


def by_margin(findings: ReportData) -> list[tuple[Measurement, Margin]]:
    """The measurements that have one. Numbers come by their error in standard deviations, then the rest."""
    found = [(each, each.margin) for each in findings.error_effects.measurements if each.margin]
    return sorted(
        found, key=lambda pair: (not pair[1].sizes, pair[1].deviations or math.inf, -pair[1].changed)
    )


def biases(findings: ReportData) -> Table:
    rows = [
        [each.column, words.error_size(each, sign), *_scenario(findings, result)]
        for each in _in_order(findings, lambda each: _shift(each.bias_up, each.bias_down))
        for sign, result in (("+", each.bias_up), ("-", each.bias_down))
        if result
    ]
    return _scenarios(findings, ["Input", "Bias"], rows)


def absences(findings: ReportData) -> Table:
    """Of the inputs without which the model still has an answer for everyone."""
    rows = [
        [_name(each), *_scenario(findings, each.missing.result)]
        for each in _in_order(findings, lambda each: _shift(each.missing.result))
        if each.missing.result
    ]
    return _scenarios(findings, ["Missing"], rows)


def treatments(findings: ReportData) -> Iterator[str]:
    """What the model does without each input, in a sentence for all that it treats alike."""
    alike: dict[str, list[str]] = {}
    for each in findings.error_effects.measurements:
        treatment, refused = each.missing.treatment, each.missing.refused
        if 0 < refused < findings.error_effects.sampled_rows:
            treatment += f" for {counted(refused, words.noun(findings).removesuffix('s'))}"
        alike.setdefault(treatment, []).append(each.column)
    for treatment, names in alike.items():
        many = len(alike) == 1 and len(names) > LEADING
        yield f"Without {'any one of the inputs' if many else listed(names, word='or')}, {treatment}."


def effect_alone(measurement: Measurement) -> tuple[int, float]:
    """How much its error matters, as a key to sort by."""
    alone = measurement.alone
    return (alone.could_cross or 0, alone.width.percentile_90) if alone else (0, 0)


def _shift(*results: Scenario | None) -> float:
    return max((result.mean_absolute_change for result in results if result), default=0)


def _in_order(findings: ReportData, effect: Callable[[Measurement], Any]) -> Sequence[Measurement]:
    """A few stay in the model's order. Many come from the largest effect, since a long table is folded."""
    measurements = findings.error_effects.measurements
    return sorted(measurements, key=effect, reverse=True) if len(measurements) > LEADING else measurements


def _name(measurement: Measurement) -> str:
    return f"{measurement.column}, with {measurement.twin}" if measurement.twin else measurement.column


def _scenarios(findings: ReportData, naming: list[str], rows: list[list[Any]]) -> Table:
    effects = findings.error_effects
    sides = ["Change side"] * (effects.threshold is not None)
    if findings.development:
        return Table([*naming, "Change in risk", "Change in O/E", "Change in C", *sides], rows, len(naming))
    head = [*naming, "Mean risk", "O/E", "C", *sides]
    recorded = [
        Markup("<b>As recorded</b>"),
        *[""] * (len(naming) - 1),
        *_scenario(findings, effects.recorded),
    ]
    return Table(head, [recorded, *rows] if rows else [], len(naming))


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
