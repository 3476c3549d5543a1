"""What a validation or an assessment finds, and the parts of it that both put together in the same way."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from os import PathLike
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd

from robustsurv.assessment.development import InputEffect
from robustsurv.assessment.page.folder import (
    ASSESSMENT,
    VALIDATION,
    check_report_folder,
    notebook_html,
    write_report,
)
from robustsurv.assessment.page.opening import plain_summary
from robustsurv.assessment.report_data import Column, ErrorSource, Imputation, ReportData
from robustsurv.data.columns import label
from robustsurv.data.files.questions import in_keywords
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.errors import InputError
from robustsurv.models.fitted import FittedModel
from robustsurv.outcomes import Outcomes
from robustsurv.survival.censoring import CensoringCurve
from robustsurv.threat import Threat

# A number with no more values than this is counted by value, as a category is.
_FEW_VALUES = 5
_NEW_LEVEL = "(new to the model)"

Item = TypeVar("Item")
_BAND = re.compile(r"([<≤>≥]?)=? ?[(\[]?(-?\d+(?:\.\d+)?(?:e[+-]\d+)?)")
_BESIDE_ITS_NUMBER = {"<": -1, "≤": -1, "": 0, "≥": 1, ">": 1}
_in_keywords = partial(in_keywords, dataframe=False)


@dataclass(frozen=True, kw_only=True, repr=False)
class Findings(ReportData):
    """How one model's risks fare in one cohort.

    It prints as the first screen of its report, and a notebook shows the whole report.

    Its verdicts call a difference clear only if the whole 95% interval shows it. They compare:

    - concordance with 0.5, and the scaled Brier score with 0;
    - observed over expected with 1, and the calibration slope with 1;
    - the ICI with 0, if those two show no fault;
    - with a threshold, net benefit with that of treating all and of treating none, on the same patients.

    A subgroup "shows a clear fault" if any but the last goes against the model. If the hazard is off by over
    a factor of 3, or the ranking is worse than chance, they ask you to check the event's coding and the
    units.

    Attributes:
        cohort, model: Their names, for the title.
        outcome: The event, as words that can follow "the risk of".
        competing: What competes with it, in such words too. Every risk is then a cumulative incidence.
        entry: The column that holds the time of entry, if every time was counted from there.
        time_unit: Of `performance.at` and `median_follow_up`, or None if it is not known.
        median_follow_up: By the reverse Kaplan-Meier curve, or None if that stays above a half.
        predictions: Sentences on how the scored risks came about.
        left_out: How many rows of the file were not scored, by reason.
        dropped: The columns of the file that an assessment did not use as inputs, with the reason.
        threat: The errors of `error_effects`. `error_source` says who chose their sizes.
        cautions: Sentences that nobody should miss. They stand above the findings.
        remarks: Other sentences on how the file was read and on what was assumed.
        provenance: Labelled texts, such as versions and checksums.
        development: If the model was made from this cohort. Then `performance` is that of held-out
            predictions, and `error_effects` are those of the saved model on its own training rows.
        likely: What an `Uncertainty` does to the cohort, if there is one.
        comparison: With ``against``, or after an `update`. Its ``differences`` map each score's name to this
            model's value less the other's, with a paired interval.
        update: What `update` refitted. Then `performance` is that of held-out predictions.
    """

    def __repr__(self) -> str:
        return plain_summary(self, _in_keywords)

    def _repr_html_(self) -> str:
        return notebook_html(self, _in_keywords)


def write_validation(findings: Findings, directory: str | PathLike[str] = "validation") -> Path:
    """Write ``report.html`` and ``validation.json``, and give the path of the first.

    Beside them, ``figures/`` gets each figure of the page as SVG and PDF, and ``tables/`` each table as CSV.

    - A PDF embeds its font and has no heading. The font lacks Chinese, Japanese and Korean letters, so take
      the SVG for those.
    - A CSV holds its table whole, with six significant digits and the ends of each interval in columns of
      their own. Numbers are on the page's scale, so a risk is in percent, and the header or a column names
      the unit.
    - ``kaplan-meier`` shows survival on each side of the threshold, or else in up to four groups of predicted
      risk, with 95% bands and the numbers at risk. Where causes compete it is ``cumulative-incidence``. No
      group has fewer than 10 patients, and the curves are read at round times, so no file holds a patient's
      own time.

    The JSON file holds all that the page shows, in format 1, and ``Findings.from_json`` opens it again. Risks
    are probabilities, and times are in the model's unit.

    - Each entry of ``scores`` has a ``value``, ``low`` and ``high``. They are null, with a ``note``, where
      the rows cannot give them. ``subgroups`` repeats the scores for each group.
    - ``calibration``, ``risk_groups``, ``histogram``, ``decision_curve`` and ``observed_curves`` hold the
      plots.
    - ``could_cross`` counts the patients who could cross the threshold, and is null with no error stated. It
      is a proved limit if ``error_effects.certified`` is true and ``threat.level`` is null. ``likely`` holds
      what random errors do.
    - With a second model, ``differences`` has a ``value``, ``low`` and ``high`` for each score, and
      ``comparison`` has the rest.
    - ``left_out`` counts the unscored rows, and ``provenance`` has the files' checksums.

    Args:
        findings: The result of `validate`.
        directory: The folder to write to. Only an earlier validation's files are replaced or removed.

    Returns:
        The path of ``report.html``.

    Raises:
        InputError: A file that would be replaced is your own, or you have changed it. Nothing is written.

    Example:
        >>> from robustsurv import from_equation, validate, write_validation
        >>> from robustsurv.data.simulation import simulate
        >>> cohort = simulate(200)
        >>> table = cohort.X.assign(years=cohort.y["time"], died=cohort.y["event"])
        >>> model = from_equation({"risk": "0.8 * x0 - 0.5 * x1", "baseline_survival": {1: 0.3}})
        >>> findings = validate(model, table, time="years", event="died", at=1)
        >>> write_validation(findings, "validation").name
        'report.html'
    """
    try:
        check_report_folder(Path(directory), ASSESSMENT if findings.development else VALIDATION)
        return write_report(findings, Path(directory))
    except InputError as error:
        raise InputError(_in_keywords(str(error))) from None


def describe_columns(model: FittedModel, X: pd.DataFrame) -> tuple[Column, ...]:
    """Each input of the model over the rows `X`."""
    fitted, columns = model.preprocessor_, []
    for name, column in fitted.read(X).items():
        known, quartiles, levels = column.dropna(), None, {}
        if name in fitted.levels_:
            # A stray cell can hold anything, such as a name, so it is not quoted.
            counts = known.astype(object).where(known.isin(fitted.levels_[name]), _NEW_LEVEL).value_counts()
            levels = {
                level: int(counts[level]) for level in [*fitted.levels_[name], _NEW_LEVEL] if level in counts
            }
        elif known.nunique() <= _FEW_VALUES:
            levels = {label(value): int(count) for value, count in known.value_counts().sort_index().items()}
        else:
            quartiles = tuple(np.quantile(known.to_numpy(float), [0.25, 0.5, 0.75]).tolist())
        missing = len(column) - len(known)
        treatment = model.when_missing(name)
        filled = _imputation(fitted, name) if treatment.endswith("is imputed") else (None, None)
        columns.append(Column(name, quartiles, levels, missing, treatment if missing else None, *filled))
    return tuple(columns)


def _imputation(fitted: Preprocessor, name: str) -> tuple[Imputation, float | str | None]:
    """An imported network fills a gap as its transform did. Then the training means show another value."""
    own = fitted.positions[name]
    means = fitted.offset_[own]
    if fitted.regression_ and name not in fitted.schema_.number_of:
        return "other columns", None
    if name in fitted.levels_:
        level, shares = fitted.commonest_[name], dict(zip(fitted.levels_[name], means, strict=True))
        return "commonest level" if shares.get(level, -1) >= means.max() else "fixed value", level or None
    if fitted.impute == "knn":
        return "nearest rows", None
    fill, deviation = float(fitted.fill_[own[0]]), fitted.deviation_[own[0]]
    standardised = fitted.scale == "standard" and fitted.offset_.any()
    if fitted.impute == "mean" and standardised and abs(fill - means[0]) > 1e-4 * deviation:
        return "fixed value", fill
    return "median" if fitted.impute == "median" else "mean", fill


def median_follow_up(outcomes: Outcomes) -> float | None:
    """The time by which half would have been censored, if nobody had the event."""
    curve = CensoringCurve(outcomes)
    return next(iter(curve.times[curve.values <= 0.5].tolist()), None)


def error_source(threat: Threat, given: bool) -> ErrorSource:
    """`given` says whether the user named the errors now, and not when the model was made."""
    if not threat.allows_error:
        return "none"
    return "given" if given else "model"


def name_outcome(column: str, codes: list[str]) -> str:
    """For an event that the user gave no name, such as ``"status" = 2``."""
    return f'"{column}" = {" or ".join(code or "empty" for code in codes)}'


def name_competing(columns: Mapping[str, str], codes: Sequence[str]) -> str:
    """From the outcome's `columns` by role, and the `codes` that compete in the event's own."""
    names = [name_outcome(columns["event"], list(map(str, codes)))] if codes else []
    names += [f'"{columns["competing_event"]}"'] if "competing_event" in columns else []
    return " or ".join(names) or "another cause"


def with_shown_levels(findings: Findings, spellings: Mapping[str, Mapping[str, str]]) -> Findings:
    """Levels for a reader. A model has "iib" for IIB and "no" for 0, and sorts "20-50" before "<=20".

    Args:
        spellings: By column, the file's word for a level.
    """

    def spelt(column: str, level: str) -> str:
        return spellings.get(column, {}).get(level, level)

    def described(column: Column) -> Column:
        levels = {spelt(column.name, key): column.levels[key] for key in _rising(column.levels, str)}
        fill = (
            spelt(column.name, column.imputed_as) if isinstance(column.imputed_as, str) else column.imputed_as
        )
        return replace(column, levels=levels, imputed_as=fill)

    columns = tuple(map(described, findings.columns))
    subgroups = tuple(
        replace(group, label=group.label and spelt(column, group.label))
        for column, groups in groupby(findings.performance.subgroups, lambda group: group.column)
        for group in _rising(groups, lambda group: group.label)
    )
    counted = {each.name for each in columns if each.levels}

    def shown(effect: InputEffect) -> InputEffect:
        ratios = _rising(effect.ratios, lambda r: r.label) if effect.column in counted else effect.ratios
        return replace(effect, ratios=tuple(replace(r, label=spelt(effect.column, r.label)) for r in ratios))

    if made := findings.development:
        own, competing = (tuple(map(shown, each)) for each in (made.effects, made.competing_effects))
        made = replace(made, effects=own, competing_effects=competing)
    performance = replace(findings.performance, subgroups=subgroups)
    return replace(findings, columns=columns, performance=performance, development=made)


def _rising(items: Iterable[Item], label: Callable[[Item], str | None]) -> list[Item]:
    """By the number with which each label starts, if all do. An item without a label comes last."""
    items, places = list(items), []
    for text in map(label, items):
        if text is None:
            places.append((float("inf"), 0))
        elif band := _BAND.match(text):
            places.append((float(band[2]), _BESIDE_ITS_NUMBER[band[1]]))
        else:
            return items
    return [items[index] for index in sorted(range(len(items)), key=places.__getitem__)]
