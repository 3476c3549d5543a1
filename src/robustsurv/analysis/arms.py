"""A treated and a control arm: their propensities, weights and resamples, and whether weighting can work."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from robustsurv.blocks import blocks
from robustsurv.data.columns import as_frame
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.errors import DivergedError, InputError, UndefinedError
from robustsurv.outcomes import Array, Outcomes, as_outcomes, as_times, check_aligned

ARMS = ("control", "treated")
# Weights that leave an arm less than this share of its size rest on a handful of patients.
LEAST_EFFECTIVE_SHARE = 0.1
# Too small to move a propensity, but it lets a full set of levels, or a separated resample, have one fit.
_RIDGE = 1e-6
# Where covariates separate the arms, that ridge stops a propensity a little nearer to 0 or 1 than this.
_CERTAIN = 1e-5
# The error after a Newton step is about the square of the step.
_NEWTON_STEPS, _LAST_STEP = 200, 1e-5
# The usual rule of thumb for a standardised difference that is too small to matter.
BALANCED = 0.1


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


@dataclass(frozen=True)
class Covariates:
    """Imputed, one-hot encoded and standardised columns, shape (rows, columns), and their names."""

    values: Array
    names: Array

    @classmethod
    def of(cls, covariates: Any) -> Self:
        try:
            if as_frame(covariates).shape[1] == 0:
                raise InputError("X has no columns.")
            preprocessor = Preprocessor().fit(covariates)
        except InputError as error:
            raise InputError(f"covariates{str(error).removeprefix('X')}") from error
        return cls(preprocessor.transform(covariates), preprocessor.get_feature_names_out())


class PropensityModel:
    """The chance of treatment by logistic regression. `log_odds` holds the fit to all rows."""

    def __init__(self, covariates: Covariates, treated: Array) -> None:
        self.design = np.column_stack([covariates.values, np.ones(len(treated))])
        self.treated = treated
        self.coefficients = np.zeros(self.design.shape[1])
        (self.coefficients,), unfinished = self._fit(np.ones((1, len(treated))))
        self.log_odds = self.design @ self.coefficients
        certain = np.abs(self.log_odds) > -np.log(_CERTAIN)
        if certain.any():
            pull = np.sign(self.log_odds[certain]) @ covariates.values[certain] * self.coefficients[:-1]
            raise InputError(
                f"covariates give {certain.sum()} of {len(certain)} patients a propensity of 0 or 1, most of "
                f'all through "{covariates.names[pull.argmax()]}". The other arm has nobody like them. Leave '
                "them out, correct a far value, merge rare levels, or drop a column that is an id or follows "
                "from the treatment."
            )
        if len(unfinished):
            raise DivergedError("covariates: the propensity model did not converge. Use fewer columns.")

    def refitted(self, counts: Array) -> Array:
        """Every row's log-odds under the fit to each resample, shape (resamples, rows). NaN without one."""
        fitted, unfinished = self._fit(counts)
        fitted[unfinished] = np.nan
        return fitted @ self.design.T

    def _fit(self, counts: Array) -> tuple[Array, Array]:
        """Newton's method from `coefficients` for each row of `counts`, and those that do not converge."""
        x = self.design
        columns, ridge = np.ascontiguousarray(x.T), _RIDGE * np.eye(x.shape[1])
        fitted, active = np.tile(self.coefficients, (len(counts), 1)), np.arange(len(counts))
        for _ in range(_NEWTON_STEPS):
            chance = 1 / (1 + _odds(-fitted[active] @ columns))
            expected = counts * chance
            gradient = (counts * self.treated - expected) @ x - _RIDGE * fitted[active]
            curvature = (columns * (expected * (1 - chance))[:, None]) @ x + ridge
            step = np.linalg.solve(curvature, gradient[..., None])[..., 0]
            change = (np.abs(step @ columns) * (counts > 0)).max(axis=1)
            fitted[active] += step * damping(change)[:, None]
            active, counts = active[change > _LAST_STEP], counts[change > _LAST_STEP]
            if len(active) == 0:
                break
        return fitted, active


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
        given = np.zeros(len(arm)) if propensity is None else logit(_as_propensity(propensity, arm))
        encoded = None if covariates is None else _as_covariates(covariates, arm)
        columns = [given] if encoded is None else encoded.values.T
        order = np.lexsort((*columns, outcomes.event, outcomes.time, arm))
        self.outcomes, self.treated = outcomes[order], arm[order]
        self.adjusted = propensity is not None or covariates is not None
        self.model = encoded and PropensityModel(
            Covariates(encoded.values[order], encoded.names), self.treated
        )
        log_odds = self.model.log_odds if self.model else given[order]
        self.weight = _inverse_weights(log_odds, self.treated) if self.adjusted else np.ones(len(arm))
        self._warn_of_poor_overlap()

    def last_time(self, arm: int) -> float:
        return float(self.outcomes.time[self.treated == arm].max())

    def resamples(self, n_resamples: int, random_state: Any) -> Iterator[tuple[Array, Array]]:
        """Blocks of how often each row was drawn, and its weight in all, both of the shape (resamples, rows).

        Patients are drawn from the whole cohort, and a fitted propensity model is fitted again to each draw.
        """
        generator, rows = np.random.default_rng(random_state), len(self.treated)
        for block in blocks(n_resamples, self.model.design.size if self.model else 4 * rows):
            draws = generator.integers(rows, size=(block.stop - block.start, rows))
            draws += rows * np.arange(len(draws))[:, None]
            counts = np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape).astype(float)
            each = _inverse_weights(self.model.refitted(counts), self.treated) if self.model else self.weight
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


@dataclass(frozen=True)
class Diagnostics:
    """What `propensity_diagnostics` found. Aim for standardised differences below 0.1.

    Attributes:
        treated, propensity, weight: One value per patient, in the order given.
        overlap: For each arm: its patients, their effective number, their range of propensities, how many lie
            outside the other arm's range, and the largest share of the arm's weight.
        balance: For each numeric column and each level: the treated mean minus the control mean, `unadjusted`
            and `adjusted`, over the root of the two arms' mean unweighted variance.

    Example:
        >>> from robustsurv.analysis import propensity_diagnostics
        >>> from robustsurv.data.confounded import simulate_confounded
        >>> cohort = simulate_confounded(300)
        >>> list(propensity_diagnostics(cohort.treated, cohort.X).balance)
        ['covariate', 'unadjusted', 'adjusted']
    """

    treated: Array
    propensity: Array
    weight: Array
    overlap: pd.DataFrame
    balance: pd.DataFrame


def propensity_diagnostics(
    treated: ArrayLike, covariates: Any, propensity: ArrayLike | None = None
) -> Diagnostics:
    """Whether weighting can work: do the arms overlap, and do the weights make them alike?

    Args:
        treated: 1 or True for the treated, and 0 or False for controls.
        covariates: The baseline columns whose balance is measured.
        propensity: Each patient's chance of treatment. By default, what `treatment_effect` would fit to
            `covariates`.

    Returns:
        `Diagnostics`, with the tables ``overlap`` and ``balance``.

    Example:
        >>> from robustsurv.analysis import propensity_diagnostics
        >>> from robustsurv.data.confounded import simulate_confounded
        >>> cohort = simulate_confounded(300)
        >>> balance = propensity_diagnostics(cohort.treated, cohort.X).balance
        >>> print(balance["adjusted"].abs().max() < balance["unadjusted"].abs().max())
        True
    """
    check_aligned(treated=treated, covariates=covariates, propensity=propensity)
    arm = as_treated(treated)
    encoded = _as_covariates(covariates, arm)
    log_odds = (
        PropensityModel(encoded, arm).log_odds
        if propensity is None
        else logit(_as_propensity(propensity, arm))
    )
    chance, weight = expit(log_odds), _inverse_weights(log_odds, arm)
    overlap = pd.DataFrame(
        {
            "arm": name,
            "patients": own.sum(),
            "effective_size": effective_size(weight[own]),
            "lowest_propensity": chance[own].min(),
            "highest_propensity": chance[own].max(),
            "outside_other_arm": (
                (chance[own] < chance[~own].min()) | (chance[own] > chance[~own].max())
            ).sum(),
            "largest_weight_share": weight[own].max() / weight[own].sum(),
        }
        for name, own in zip(ARMS, (~arm, arm), strict=True)
    )
    balance = pd.DataFrame(
        {
            "covariate": encoded.names,
            "unadjusted": _standardised_difference(encoded.values, arm, np.ones(len(arm))),
            "adjusted": _standardised_difference(encoded.values, arm, weight),
        }
    )
    return Diagnostics(arm, chance, weight, overlap, balance)


def _standardised_difference(x: Array, treated: Array, weight: Array) -> Array:
    control_mean, treated_mean = (np.average(x[own], 0, weight[own]) for own in (~treated, treated))
    # One yardstick before and after weighting, so that only the means can move the figure.
    spread = np.sqrt((x[treated].var(axis=0) + x[~treated].var(axis=0)) / 2)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(np.ptp(x, axis=0) > 0, (treated_mean - control_mean) / spread, 0)


def _inverse_weights(log_odds: Array, treated: Array) -> Array:
    """One over the chance of the treatment that each patient had."""
    return 1 + _odds(log_odds * np.where(treated, -1, 1))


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


def _as_propensity(propensity: ArrayLike, treated: Array) -> Array:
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


def _as_covariates(covariates: Any, treated: Array) -> Covariates:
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


def _odds(log_odds: Array) -> Array:
    """Kept finite, since a row that a resample lacks can have any log-odds under its fit."""
    return np.exp(np.minimum(log_odds, 300))


def damping(change: Array) -> Array:
    """The share of a Newton step that surely lowers a logistic loss, if it moves no log-odds beyond `change`.

    The loss's curvature grows at most by ``exp(change)`` along the step, so no line search is needed.
    """
    return np.divide(np.log1p(change), change, out=np.ones_like(change), where=change > 0)
