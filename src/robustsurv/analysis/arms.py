"""A treated and a control arm, with their inverse-propensity weights and bootstrap resamples."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logit

from robustsurv.analysis.propensity import Covariates, PropensityModel, odds
from robustsurv.errors import InputError, UndefinedError
from robustsurv.outcomes import Array, Outcomes, as_outcomes, as_times, check_aligned

ARMS = ("control", "treated")
# A block of resamples holds about this many numbers in its largest array, which keeps it in the cache.
_BLOCK = 2**18
# Weights that leave an arm less than this share of its size rest on a handful of patients.
LEAST_EFFECTIVE_SHARE = 0.1


class OverlapWarning(UserWarning):
    """The groups that are compared have too few patients alike.

    A few patients carry most of the weight, or a patient is unlike everyone in one arm or domain.

    Example:
        >>> import warnings
        >>> from robustsurv.analysis import OverlapWarning, importance_weights
        >>> from robustsurv.data.shifted import simulate_shift
        >>> drawn = simulate_shift(400, shift=5)
        >>> with warnings.catch_warnings(record=True, action="always") as caught:
        ...     weights = importance_weights(drawn.source.X, drawn.target.X)
        >>> caught[0].category is OverlapWarning
        True
    """


class Arms:
    """Checked input, sorted by its own values so that the order of the rows cannot reach a resample.

    Attributes:
        weight: ``1 / p`` for the treated and ``1 / (1 - p)`` for controls, or 1 without adjustment.
    """

    def __init__(self, y: Any, treated: ArrayLike, propensity: ArrayLike | None, covariates: Any) -> None:
        if propensity is not None and covariates is not None:
            raise InputError("Give either propensity, or covariates to fit it from, not both.")
        check_aligned(y=y, treated=treated, propensity=propensity, covariates=covariates)
        outcomes, arm = as_outcomes(y), as_treated(treated)
        check_rows("y", len(outcomes), arm)
        check_events(outcomes, arm, "no resample could show its uncertainty")
        given = np.zeros(len(arm)) if propensity is None else logit(as_propensity(propensity, arm))
        encoded = None if covariates is None else as_covariates(covariates, arm)
        columns = [given] if encoded is None else encoded.values.T
        order = np.lexsort((*columns, outcomes.event, outcomes.time, arm))
        self.outcomes, self.treated = outcomes[order], arm[order]
        self.adjusted = propensity is not None or covariates is not None
        self.model = encoded and PropensityModel(
            Covariates(encoded.values[order], encoded.names), self.treated
        )
        log_odds = self.model.log_odds if self.model else given[order]
        self.weight = inverse_weights(log_odds, self.treated) if self.adjusted else np.ones(len(arm))
        self._warn_of_poor_overlap()

    def last_time(self, arm: int) -> float:
        return float(self.outcomes.time[self.treated == arm].max())

    def resamples(self, n_resamples: int, random_state: Any) -> Iterator[tuple[Array, Array]]:
        """Blocks of how often each row was drawn, and its weight in all, both of the shape (resamples, rows).

        Patients are drawn from the whole cohort, and a fitted propensity model is fitted again to each draw.
        """
        generator, rows = np.random.default_rng(random_state), len(self.treated)
        size = max(_BLOCK // (self.model.design.size if self.model else 4 * rows), 1)
        for done in range(0, n_resamples, size):
            draws = generator.integers(rows, size=(min(size, n_resamples - done), rows))
            draws += rows * np.arange(len(draws))[:, None]
            counts = np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape).astype(float)
            each = inverse_weights(self.model.refitted(counts), self.treated) if self.model else self.weight
            yield counts, counts * each

    def _warn_of_poor_overlap(self) -> None:
        for code, name in enumerate(ARMS):
            weight = self.weight[self.treated == code]
            if effective_size(weight) < LEAST_EFFECTIVE_SHARE * len(weight):
                warnings.warn(
                    f"The weights make the {len(weight)} {name} patients count as "
                    f"{effective_size(weight):.0f}, and one has {weight.max() / weight.sum():.0%} of the "
                    "arm's weight. The estimate and its interval are unreliable. See "
                    "propensity_diagnostics, and keep to patients who could have had either treatment.",
                    OverlapWarning,
                    stacklevel=4,
                )


def inverse_weights(log_odds: Array, treated: Array) -> Array:
    """One over the chance of the treatment that each patient had."""
    return 1 + odds(log_odds * np.where(treated, -1, 1))


def effective_size(weight: Array) -> float:
    """Kish's effective sample size."""
    return float(weight.sum() ** 2 / (weight @ weight))


def as_treated(treated: ArrayLike) -> Array:
    """A boolean copy of a treatment indicator that has both arms."""
    way_out = 'Pass 1 or True for the treated and 0 or False for controls, e.g. arm == "drug".'
    try:
        codes = as_times(treated, "treated")
    except InputError as error:
        raise InputError(f"{str(error).rstrip('.')}. {way_out}") from error
    if not np.isin(codes, (0, 1)).all():
        raise InputError(f"treated holds {', '.join(f'{c:g}' for c in np.unique(codes)[:8])}. {way_out}")
    for code, name in enumerate(ARMS):
        if not (codes == code).any():
            raise InputError(f"treated has no {name} patients, but an effect compares two arms.")
    return codes == 1


def as_propensity(propensity: ArrayLike, treated: Array) -> Array:
    """A float64 copy of each patient's chance of treatment."""
    chance = as_times(propensity, "propensity")
    check_rows("propensity", len(chance), treated)
    if (chance > 1).any():
        raise InputError(
            f"propensity is above 1 in {(chance > 1).sum()} rows. Pass each patient's chance of being "
            "treated, not a weight: the weights are formed here."
        )
    certain = np.minimum(chance, 1 - chance) < np.finfo(float).eps
    if certain.any():
        raise InputError(
            f"propensity is 0 or 1 in {certain.sum()} rows (first at position {certain.argmax()}). The other "
            "arm has nobody like these patients. Leave them out, or fit a smoother propensity model."
        )
    return chance


def as_covariates(covariates: Any, treated: Array) -> Covariates:
    encoded = Covariates.of(covariates)
    check_rows("covariates", len(encoded.values), treated)
    return encoded


def check_events(outcomes: Outcomes, treated: Array, consequence: str) -> None:
    """Refuse an arm without events, and say what follows from it."""
    for code, name in enumerate(ARMS):
        if not outcomes.event[treated == code].any():
            raise UndefinedError(
                f"The {name} arm has no events among its {(treated == code).sum()} patients, so "
                f"{consequence}. Use longer follow-up or more patients."
            )


def shared_follow_up(outcomes: Outcomes, treated: Array) -> float:
    """The latest time at which both arms were still followed."""
    return min(float(outcomes.time[own].max()) for own in (treated, ~treated))


def check_follow_up(time: float, follow_up: float) -> None:
    if time > follow_up:
        raise UndefinedError(
            f"The time {time:g} lies beyond the follow-up of an arm, so the arms cannot be compared "
            f"there. Use a time up to {follow_up!r}."
        )


def check_rows(name: str, rows: int, treated: Array) -> None:
    if rows != len(treated):
        raise InputError(f"treated has {len(treated)} rows, but {name} has {rows}.")
