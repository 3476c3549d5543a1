"""What a site's bias, or a noisier assay, would do to a model's calibration, concordance and net benefit.

Luijken, Song and Groenwold (Diagnostic and Prognostic Research, 2022) study these two changes.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from robustsurv.assessment.likely_data import SiteScenario
from robustsurv.assessment.performance import point_values
from robustsurv.data.text import quoted
from robustsurv.errors import InputError
from robustsurv.models.fitted import FittedModel
from robustsurv.models.likely import LikelyRisks
from robustsurv.outcomes import Array, Outcomes
from robustsurv.uncertainty.draws import Sampler
from robustsurv.uncertainty.errors import CategoryError, ColumnError, NumberError
from robustsurv.uncertainty.statements import describe_error, describe_noise
from robustsurv.uncertainty.uncertainty import Uncertainty

_SCORES = ("observed_expected", "calibration_slope", "concordance", "net_benefit")
_MOST_ROWS = 10_000
# Noise is drawn again until so many rows have had it, within these limits.
_NOISY_ROWS, _FEWEST_REPEATS, _MOST_REPEATS = 8000, 2, 12


@dataclass(frozen=True)
class Scored:
    """The risks that a page scores.

    Attributes:
        threshold: Of the net benefit.
        models: Of one cause. For each fold, the one that gave its rows' `risk`, or else the only one.
    """

    outcomes: Outcomes
    risk: Array
    at: float
    threshold: float | None
    patient: Array
    models: Sequence[FittedModel]
    fold: Array | None = None


class _Change(NamedTuple):
    """To the readings: the biases of `errors` are taken off, or their noise is added."""

    kind: Any
    column: str | None
    size: str | None
    errors: Uncertainty


def site_scenarios(
    scored: Scored, frame: pd.DataFrame, lab: Uncertainty, leading: Sequence[str], threshold: float | None
) -> tuple[int, tuple[SiteScenario, ...], list[str]]:
    """How many rows were scored, the scenarios, and sentences on what was left out."""
    rows = np.sort(np.random.default_rng(0).permutation(len(frame))[:_MOST_ROWS])
    recorded, fold = scored.risk[rows], None if scored.fold is None else scored.fold[rows]
    outcomes, patient, times = scored.outcomes[rows], scored.patient[rows], np.array([scored.at])
    repeats = min(max(_NOISY_ROWS // len(rows), _FEWEST_REPEATS), _MOST_REPEATS)
    parts = [
        (own, model, frame.iloc[rows[own]], _known_errors(model, lab))
        for k, model in enumerate(scored.models)
        if (own := np.ones(len(rows), dtype=bool) if fold is None else fold == k).any()
    ]

    def changed(change: _Change) -> Array:
        risks = np.tile(recorded, (repeats if change.kind == "noisier" else 1, 1))
        for seed, (own, model, X, known) in enumerate(parts):
            if not (errors := change.errors.only(known)).columns:
                continue
            likely = LikelyRisks(model, X, times, errors)
            if change.kind == "noisier":
                found = likely.disturbed(errors.columns, repeats=repeats, seed=seed)
            else:
                cells = likely.frame.notna() & likely.frame.columns.isin(errors.columns)
                unbiased = likely.summary(varying=cells, draws=1).true
                assert unbiased is not None
                found = unbiased.low[None]
            risks[:, own] += np.nan_to_num(found - likely.recorded)[..., 0]
        return risks.clip(0, 1)

    def scenario(change: _Change) -> SiteScenario:
        risks = changed(change)
        scores: dict[str, Any] = dict.fromkeys(_SCORES)
        if outcomes.time.max() >= scored.at:
            options: dict[str, Any] = {"threshold": scored.threshold, "patient": patient, "fold": fold}
            drawn = [point_values(outcomes, risk, scored.at, _SCORES, **options) for risk in risks]
            scores = {name: _mean([each[name] for each in drawn]) for name in _SCORES}
        sides: dict[str, Any] = dict.fromkeys(("change_side", "rise", "fall"))
        if threshold is not None:
            now, before = risks >= threshold, recorded >= threshold
            moved = now != before, now & ~before, before & ~now
            sides = {name: float(each.sum() / len(risks)) for name, each in zip(sides, moved, strict=True)}
        return SiteScenario(
            change.kind, change.column, change.size, mean_risk=float(risks.mean()), **scores, **sides
        )

    changes = [_Change("recorded", None, None, Uncertainty({})), *_changes(lab, leading)]
    notes = []
    if lacking := [name for name in lab.columns if not all(name in known for *_, known in parts)]:
        notes.append(
            f"Some folds' models cannot take the error of {quoted(lacking)}, as when they never saw one of "
            "its levels. In the scores of other sites, those folds keep its readings as they are."
        )
    return len(rows), tuple(map(scenario, changes)), notes


def describe_spread(error: ColumnError) -> str:
    """The size of an error in words, without its bias or its shape."""
    if (
        isinstance(error, NumberError)
        and not error.is_graded
        and (noise := error.noise or error.second_noise)
    ):
        return describe_noise(error.scale, noise.usual_size)
    return describe_error(_without_bias(error))


def _without_bias(error: ColumnError) -> ColumnError:
    return replace(error, bias=0.0, relative_bias=0.0, drift=0.0) if isinstance(error, NumberError) else error


def _known_errors(model: FittedModel, lab: Uncertainty) -> list[str]:
    def fits(errors: Uncertainty) -> bool:
        try:
            return bool(Sampler(model.schema_, errors).erring)
        except InputError:
            return False

    return lab.columns if fits(lab) else [name for name in lab.columns if fits(lab.only([name]))]


def _changes(lab: Uncertainty, leading: Sequence[str]) -> Iterator[_Change]:
    # Columns that were said to be exact stay named, since that lets a related one move alone.
    exact = {name: error.scaled(0) for name, error in lab.errors.items()}
    exact = {name: _without_bias(error) for name, error in exact.items()}

    def only(errors: dict[str, ColumnError]) -> Uncertainty:
        pairs = {pair: size for pair, size in lab.correlations.items() if set(pair) <= errors.keys()}
        return Uncertainty(exact | errors, pairs, lab.ranges)

    noisy = [name for name in lab.columns if not _without_bias(lab.errors[name]).is_exact]
    for name in leading:
        error = lab.errors[name]
        if isinstance(error, NumberError) and not error.is_graded:
            yield from (_Change(kind, name, size, only({name: own})) for kind, size, own in _biases(error))
        if name in noisy:
            size = describe_spread(error.scaled(1 if error.reference == "first" else 2))
            yield _Change("noisier", name, size, only({name: _further_noise(error)}))
    if len(noisy) > 1:
        yield _Change("noisier", None, None, only({name: _further_noise(lab.errors[name]) for name in noisy}))


def _biases(error: NumberError) -> Iterator[tuple[str, str, NumberError]]:
    """Each kind with its size, and the error whose error-free values are that site's readings."""

    def shifted(amount: float) -> NumberError:
        return NumberError(error.scale, reference="second", drift=amount)

    def size(amount: float) -> str:
        if (knee := error.scale.knee) is None:
            return f"{amount:+.3g}"
        return f"{knee * amount:+.3g} and " * bool(knee) + f"{100 * math.expm1(amount):+.3g}%"

    if noise := error.noise or error.second_noise:
        for kind, amount in (("too high", noise.usual_size), ("too low", -noise.usual_size)):
            yield kind, size(amount), shifted(amount)
    if error.bias or error.relative_bias:
        gain = 1 / (1 + error.relative_bias)
        stated = f"{error.bias:+.3g}" if error.bias else f"{100 * error.relative_bias:+.3g}%"
        yield "bias added", stated, NumberError(bias=-error.bias * gain, relative_bias=gain - 1)
        yield "bias removed", stated, NumberError(bias=error.bias, relative_bias=error.relative_bias)
    elif error.reference and error.drift:  # the mean difference from the reference
        kind = "bias added" if error.reference == "first" else "bias removed"
        yield kind, size(error.drift if kind == "bias added" else -error.drift), shifted(error.drift)


def _further_noise(error: ColumnError) -> ColumnError:
    """What doubles the error. Variances add, and so do small error rates, of which a pair holds two."""
    if error.reference == "first":
        return _without_bias(error)
    rate = 0.5 if error.pairs and not error.reference else 1
    if isinstance(error, CategoryError):
        return error.scaled(rate)
    levels = error.as_category and error.as_category.scaled(rate)
    return replace(error.scaled(math.sqrt(3)), as_category=levels, bias=0.0, relative_bias=0.0, drift=0.0)


def _mean(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.mean(known)) if len(known) == len(values) and np.isfinite(known).all() else None
