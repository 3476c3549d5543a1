"""What random errors say of each new patient: likely ranges, chances of crossing, and what to repeat.

The best repeat is the one that removes most of the variance of the patient's side. Without a threshold, or
with a chance of crossing below about 2% or above 98%, it is the variance of the risk. A patient's own second
reading counts only towards the errors that are learnt from all of them.
"""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from robustsurv.assessment.likely_data import RANGE_LEVEL
from robustsurv.data.columns import numbers
from robustsurv.data.new_rows import Refusal, refused
from robustsurv.data.text import at_rows, quoted
from robustsurv.models.fitted import FittedModel
from robustsurv.models.likely import LikelyRisks, LikelySummary
from robustsurv.outcomes import Array
from robustsurv.uncertainty.draws import Sampler
from robustsurv.uncertainty.errors import NumberError
from robustsurv.uncertainty.uncertainty import Uncertainty
from robustsurv.wording import counted


@dataclass(frozen=True)
class LikelyPredictions:
    """The figures of a file's rows under an uncertainty.

    Attributes:
        by_cause: For each cause, the cells under each column's name, shape (rows, times).
        remarks: Sentences on what was assumed, and on each row that lacks figures.
        complete: Whether every cell that was wanted has its figures.
    """

    by_cause: dict[int | None, dict[str, Array]]
    remarks: list[str]
    complete: bool


def likely_predictions(
    model: FittedModel,
    features: pd.DataFrame,
    wanted: Array,
    at: Array | None,
    causes: Sequence[int | None],
    uncertainty: Uncertainty,
    threshold: float | None,
) -> LikelyPredictions:
    """For the `wanted` cells, shape (rows, times), at the times `at` or for the score.

    Args:
        model: As it was opened. One that has learnt from the file would tie each row to the others.
        features: All rows of the file, by their row numbers.
    """
    sampler = Sampler(model.schema_, uncertainty, model.training_uncertainty_)
    asked, columns = np.flatnonzero(wanted.any(axis=1)), np.flatnonzero(wanted.any(axis=0))
    refusals = list(_refusals(sampler, model.recorded(features.iloc[asked]))) if len(asked) else []
    rows, has_truth = asked[~refused(refusals, len(asked))], not uncertainty.without_truth
    measure = "score" if at is None else "incidence" if model.causes_ else "risk"
    names = _names(measure, has_truth, threshold is not None)
    by_cause, valueless = {}, np.zeros(len(rows), dtype=bool)
    for cause in causes:
        cells = by_cause[cause] = {name: np.full(wanted.shape, np.nan) for name in names.values()}
        cells["best_repeat"] = np.full(wanted.shape, "", dtype=object)
        if len(rows):
            times = None if at is None else at[columns]
            risks = LikelyRisks(model.for_cause(cause), features.iloc[rows], times, uncertainty)
            summary = risks.summary(threshold, RANGE_LEVEL, true=has_truth, second=True, best_repeat=True)
            for (part, figure), name in names.items():
                cells[name][np.ix_(rows, columns)] = _figure(summary, part, figure)
            valueless |= np.isnan(cells[next(iter(cells))][np.ix_(rows, columns)]).any(axis=1)
    remarks = [*_about(uncertainty, measure, threshold), *sampler.notes]
    remarks += [
        f"No likely range for {at_rows(features.index[asked[r.rows]])}: {r.reason}." for r in refusals
    ]
    if valueless.any():
        remarks.append(
            f"No likely range for {at_rows(features.index[rows[valueless]])}: the model has no value at any "
            "likely input. Check the sizes of the errors and of any bias."
        )
    if lacking := len(asked) - len(rows) + int(valueless.sum()):
        remarks.append(f"That leaves {counted(lacking, 'row')} of {len(features):,} without a likely range.")
    return LikelyPredictions(by_cause, remarks, not lacking)


def _names(measure: str, has_truth: bool, has_threshold: bool) -> dict[tuple[str, str], str]:
    """The printed columns in their order, each under its place in a `LikelySummary`."""
    names: dict[tuple[str, str], str] = {}
    for part, word, prefix in [("true", "likely", "")] * has_truth + [("second", "second", "second_")]:
        names |= {(part, end): f"{word}_{measure}_{end}" for end in ("low", "high")}
        names |= {(part, "crossing"): f"{prefix}crossing_chance"} if has_threshold else {}
    return names | {("", "best_repeat"): "best_repeat", ("", "settles"): "repeat_settles"}


def _figure(summary: LikelySummary, part: str, figure: str) -> Any:
    """Chances and shares get no more decimals than the draws can tell."""
    found = getattr(getattr(summary, part) if part else summary, figure)
    decimals = {"crossing": 3, "settles": 2}.get(figure)
    return found if decimals is None else found.round(decimals)


def _refusals(sampler: Sampler, known: pd.DataFrame) -> Iterator[Refusal]:
    """The rows whose values cannot be drawn. They must not stop the others."""
    for found in sampler.refusals(known):
        option = shlex.quote(f"{found.columns[0]}=LOW:HIGH")
        yield found._replace(reason=f"{found.reason}. State its range with --range {option}")
    for name, error in sampler.uncertainty.errors.items():
        is_share = isinstance(error, NumberError) and error.scale.knee == 0
        if is_share and (rows := numbers(known[name]) < 0).any():
            reason = (
                f'"{name}" is negative, and its error is a share of its value. Mend the file, or give the '
                f"error in the column's own unit, as in {shlex.quote(f'{name}=sd:0.5')}"
            )
            yield Refusal([name], rows, reason)


def _about(uncertainty: Uncertainty, measure: str, threshold: float | None) -> Iterator[str]:
    errors = "; ".join(f"{name}: {words}" for name, words in uncertainty.describe().items())
    yield f"Random errors: {errors}. Other inputs have none." if errors else "No input has a random error."
    if unknown := uncertainty.without_truth:
        yield (
            f"Two readings of {quoted(unknown)} say what a second reading would show, and not which level is "
            "true. So nothing is said of the error-free values. If one of the two is the truth, give "
            "--replicates with --reference first or --reference second."
        )
    else:
        yield (
            f"With a chance of {RANGE_LEVEL:.0%}, the {measure} at the error-free values lies from "
            f"likely_{measure}_low to likely_{measure}_high."
            + " crossing_chance is the chance that it lies across the threshold."
            * (threshold is not None)
        )
    what = f"a {RANGE_LEVEL:.0%} range" if unknown else "the same"
    yield (
        f"The second_ columns give {what} for a second reading of all inputs. best_repeat is the one input "
        "whose repeat would settle most."
    )
