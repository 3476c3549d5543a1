"""Numbers as the page writes them. A sentence and a table use the same function, and so the same digits."""

from collections.abc import Callable, Iterable
from typing import Literal

import numpy as np

from robustsurv.assessment.performance import Subgroup
from robustsurv.assessment.report_data import Column, Measurement, ReportData
from robustsurv.assessment.sample import Score
from robustsurv.wording import duration, listed

Format = Callable[[float], str]
Side = Literal["above", "below", "unclear"]
NO_VALUE = "\N{EN DASH}"
_IMPUTED_BY = {
    "mean": "the training mean",
    "median": "the training median",
    "nearest rows": "the mean of the nearest training rows",
    "other columns": "the value that the patient's other inputs predict",
    "commonest level": "the commonest level",
    "fixed value": "the imported model's fixed value",
}


def decimals(value: float, places: int = 3) -> str:
    return f"{value:z.{places}f}" if abs(value) < 1e4 else f"{value:.1e}"


def ratio(value: float) -> str:
    return decimals(value, 2)


def per_hundred(value: float) -> str:
    """With two digits at least, so that a rare event's risk is not 0.0."""
    return decimals(100 * value, 2 if 1e-12 < abs(value) < 0.00995 else 1)


def points(value: float) -> str:
    """A difference of two risks."""
    return per_hundred(value)


def signed(value: float, shown: Format) -> str:
    """A change. One that is written as zero has no sign."""
    return f"+{shown(value)}" if value > 0 and shown(value).strip("0.") else shown(value)


def percent(value: float) -> str:
    return f"{per_hundred(value)}%"


def whole_percent(value: float) -> str:
    """A share that somebody chose, such as ``95%``."""
    return f"{100 * value:g}%"


# The formats that write a hundred times the value, and the unit of what they write.
UNITS: dict[Format, str] = {
    percent: "%",
    whole_percent: "%",
    points: "percentage points",
    per_hundred: "per 100",
}


def expected(value: float) -> str:
    """An expected number of patients. A small one keeps a decimal."""
    return f"{value:.1f}" if value < 9.95 else f"{value:,.0f}"


def amount(value: float, digits: int = 3) -> str:
    """In a column's own unit, whatever its size."""
    if value and not 1e-4 <= abs(value) < 1e9:
        return f"{value:.{digits}g}"
    digits = max(digits, len(f"{abs(value):.0f}"))
    return np.format_float_positional(value, precision=digits, fractional=False, trim="-")


def interval(score: Score, shown: Format) -> str:
    """Such as ``(0.62 to 0.69)``. It is empty for a score without one."""
    if score.low is None or score.high is None:
        return ""
    return f"({shown(score.low)} to {shown(score.high)})".replace("%", "")


def estimate(score: Score, shown: Format) -> str:
    return NO_VALUE if score.value is None else f"{shown(score.value)} {interval(score, shown)}".strip()


def or_dash(value: float | None, shown: Format) -> str:
    return NO_VALUE if value is None else shown(value)


def side(score: Score, reference: float, shown: Format) -> Side:
    """Where the whole interval lies. An end that is printed as the `reference` does not exclude it."""
    if score.low is not None and score.low > reference and shown(score.low) != shown(reference):
        return "above"
    if score.high is not None and score.high < reference and shown(score.high) != shown(reference):
        return "below"
    return "unclear"


def noun(findings: ReportData) -> str:
    """What the counts count."""
    counts = findings.performance.counts
    return "patients" if counts.rows == counts.patients else "rows"


def horizon(findings: ReportData) -> str:
    """Such as ``5 years``."""
    return duration(findings.performance.at, findings.time_unit) + " from entry" * bool(findings.entry)


def risk(findings: ReportData) -> str:
    """Such as ``risk of death within 5 years``."""
    return f"risk of {findings.outcome} {'within' if findings.time_unit else 'by'} {horizon(findings)}"


def threshold(findings: ReportData) -> str:
    """As the user gave it; or, if the observed risk stands in, as that is written."""
    value = findings.performance.threshold
    if value is None:
        return NO_VALUE
    return whole_percent(value) if findings.performance.threshold_given else percent(value)


def error_size(measurement: Measurement, sign: str = "±") -> str:
    """A number's tolerance, in its own unit or as a share."""
    size = measurement.tolerance or 0
    return f"{sign}{100 * size:g}%" if measurement.relative else f"{sign}{amount(size)}"


def imputed_by(columns: Iterable[Column]) -> str:
    """What takes the place of their missing values, such as ``the training mean or the commonest level``."""
    return listed(sorted({*map(_replacement, columns)} - {""}, reverse=True), word="or")


def _replacement(column: Column) -> str:
    """Empty where an earlier version did not record it."""
    if column.imputation:
        return _IMPUTED_BY[column.imputation]
    if "imputed" in (treatment := column.treatment or "imputed"):
        return ""
    return "the equation's own value" if "equation" in treatment else "what the original model gives it"


def label(group: Subgroup) -> str:
    return "(no value)" if group.label is None else group.label


def titled(group: Subgroup) -> str:
    return f"{group.column}: {label(group)}"
