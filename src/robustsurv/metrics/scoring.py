"""What a metric needs besides the forecast, and the checks on what it is given."""

import weakref
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any, Literal, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from robustsurv.errors import InputError, UndefinedError
from robustsurv.forecast import as_predictions
from robustsurv.outcomes import Array, Outcomes, as_scored, check_aligned
from robustsurv.survival.pairs import Pairs

T = TypeVar("T")
# How far a probability may stray outside [0, 1]: the rounding of a float32 sum.
ROUNDING = 1e-6


@dataclass(frozen=True)
class Scoring:
    """The outcomes of one split, and the conventions that scores follow.

    A built-in metric's module has `score`, and may add `worst_case` and `row_losses`. `Metric` describes
    the three.

    Attributes:
        train: Cuts the likelihood's intervals, and keeps the horizon within what the model has seen.
        test: The rows that the forecast is about. They give the censoring weights, and no score reads a
            curve past their follow-up. Where causes compete, a forecast's survival is 1 less the incidence of
            the event, and ``test.competes`` marks the rows in which another cause came first.
        protocol: ``"published"`` scores as the SAWAR paper did: by the density, and with
            scikit-survival's Brier score across the test times.
        budget: How much work a certificate of concordance gets. Either is sound; ``"full"`` is tighter.
        recorded_risk: The model's risks of the `test` rows without errors, where errors are being scored.
    """

    train: Outcomes
    test: Outcomes
    protocol: Literal["default", "published"] = "default"
    budget: Literal["full", "quick"] = "full"
    recorded_risk: Array | None = None

    def __post_init__(self) -> None:
        if self.recorded_risk is not None:
            object.__setattr__(self, "recorded_risk", _read_only(self.recorded_risk))
        # A sweep's metrics and attacks share these, and `once_per_scoring` keeps what follows from them.
        for part in ("train", "test"):
            outcomes = as_scored(getattr(self, part))
            competing = None if outcomes.competing is None else _read_only(outcomes.competing)
            locked = Outcomes(
                _read_only(outcomes.time), _read_only(outcomes.event), competing, outcomes.cause
            )
            object.__setattr__(self, part, locked)


def _read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view


def once_per_scoring(build: Callable[[Scoring], T]) -> Callable[[Scoring], T]:
    """Keep ``build(scoring)`` for as long as that `Scoring` lives, so that a sweep works it out once.

    Callers must not change the result.
    """
    # Keyed by identity, because a Scoring holds arrays and so has no hash.
    kept: dict[int, T] = {}

    @wraps(build)
    def look_up(scoring: Scoring) -> T:
        key = id(scoring)
        if key not in kept:
            kept[key] = build(scoring)
            weakref.finalize(scoring, kept.pop, key, None)
        return kept[key]

    return look_up


@once_per_scoring
def scoring_pairs(scoring: Scoring) -> Pairs:
    """The comparable pairs of a split's test rows."""
    return Pairs(scoring.test)


def scored_outcomes(y: Any, cause: int | None = None, **by_row: Any) -> Outcomes:
    """Read `y`, and refuse predictions whose index holds its labels in another order."""
    check_aligned(y=y, **by_row)
    return as_scored(y, cause)


def require_one_kind(test: Outcomes, score: str) -> None:
    """For a score that takes each curve as the whole distribution of a row's time."""
    if test.competing is not None:
        raise UndefinedError(
            f"{score} has no form for one of several competing causes. Use the integrated Brier score."
        )


def as_survival(values: ArrayLike, shape: tuple[int, ...], y: Any = None) -> Array:
    """As `as_predictions`, for probabilities. Give the caller's `y` with what their function returned."""
    check_aligned(y=y, survival=values)
    return as_probabilities(values, shape, "survival", "model.predict_survival(X, times)")


def as_probabilities(values: ArrayLike, shape: tuple[int, ...], name: str, source: str) -> Array:
    """As `as_predictions`, within [0, 1]. `source` is the call that would have given the right values."""
    found = as_predictions(values, shape, name)
    low, high = found.min(initial=1), found.max(initial=0)
    if low < -ROUNDING or high > 1 + ROUNDING:
        raise InputError(
            f"{name} runs from {found.min():g} to {found.max():g}, outside [0, 1]. "
            f"Pass probabilities, such as {source}, rather than risks."
        )
    return np.clip(found, 0, 1) if low < 0 or high > 1 else found
