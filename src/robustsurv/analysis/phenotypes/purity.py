"""How well one Kaplan-Meier curve per group predicts the group's patients."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from robustsurv.analysis.phenotypes.base import as_groups, group_name
from robustsurv.analysis.phenotypes.description import has_curve_at
from robustsurv.errors import InputError, UndefinedError
from robustsurv.metrics.brier_score import brier, integrated_brier
from robustsurv.outcomes import Array, Outcomes, as_outcomes, as_times, check_aligned
from robustsurv.survival.risk_sets import kaplan_meier, step

_STEPS = 200


def phenotype_purity(
    y: Any, groups: ArrayLike, times: ArrayLike, *, held_out: tuple[Any, ArrayLike] | None = None
) -> pd.DataFrame:
    """The Brier score of the groups' curves, beside that of one curve for all. Lower is purer.

    The curves always come from `y`, and the censoring weights from the scored rows. In sample, more groups
    nearly always score better, so judge a grouping on held-out patients.

    A group whose follow-up ends before a time keeps a flat curve, and a held-out patient in a group without
    training patients gets the curve of all. Both raise a warning.

    Args:
        y: A dataframe with `time` and `event`, or a scikit-survival structured array. One row per patient.
        groups: One label per row of `y`, such as a phenotyper's `predict`.
        times: The horizons, each above 0 and within follow-up.
        held_out: ``(y, groups)`` of patients whom the phenotyper has not seen.

    Returns:
        The columns `sample` ("in sample" or "held out"), `measure` ("instantaneous" at the time, or
        "integrated" from 0 to it), `time`, `grouped` and `no_grouping`.

    Example:
        >>> from robustsurv.analysis import phenotype_purity
        >>> from robustsurv.data.simulation import simulate
        >>> cohort = simulate(200)
        >>> purity = phenotype_purity(cohort.y, cohort.risk > 0, [1])
        >>> purity["measure"].tolist(), (purity["grouped"] < purity["no_grouping"]).tolist()
        (['instantaneous', 'integrated'], [True, True])
    """
    check_aligned(y=y, groups=groups)
    train, times = as_outcomes(y), as_times(times)
    _check_times(times, train, "y")
    labels = as_groups(groups, len(train))
    # The pooled curve comes last, where the code -1 of an unknown group finds it.
    members = [train[labels.codes == code] for code in range(len(labels.categories))]
    curves = [kaplan_meier(outcomes) for outcomes in (*members, train)]
    _warn_of_short_follow_up(labels, members, times.max())
    samples = {"in sample": (train, labels.codes)}
    if held_out is not None:
        samples["held out"] = _held_out(held_out, labels, times)

    def scores(metric: Any, scored: Outcomes, codes: Array, at: Array) -> list[Any]:
        survival = np.array([step(*curve, at, before=1) for curve in curves])
        return [metric(train, scored, survival[rows], at) for rows in (codes, np.full(len(codes), -1))]

    rows = []
    for sample, part in samples.items():
        rows += [
            (sample, "instantaneous", *row) for row in zip(times, *scores(brier, *part, times), strict=True)
        ]
        for time in times:
            grid = np.linspace(0, time, _STEPS + 1)
            rows.append((sample, "integrated", time, *scores(integrated_brier, *part, grid)))
    return pd.DataFrame(rows, columns=["sample", "measure", "time", "grouped", "no_grouping"])


def _check_times(times: Array, outcomes: Outcomes, name: str) -> None:
    if len(times) == 0 or times.min() == 0:
        raise InputError("times must hold at least one horizon, each above 0.")
    if times.max() >= outcomes.time.max():
        raise UndefinedError(
            f"Purity is undefined at {times.max():g}: nobody in {name} is followed beyond "
            f"{outcomes.time.max():g}. Use an earlier time."
        )


def _held_out(held_out: Any, labels: pd.Categorical, times: Array) -> tuple[Outcomes, Array]:
    if not isinstance(held_out, tuple | list) or len(held_out) != 2:
        raise InputError("held_out must be the pair (y, groups) of the held-out patients.")
    check_aligned(y=held_out[0], groups=held_out[1])
    test = as_outcomes(held_out[0])
    _check_times(times, test, "held_out")
    given = np.asarray(as_groups(held_out[1], len(test), "held_out's groups"))
    codes = labels.categories.get_indexer(given)
    if (codes < 0).all():
        raise InputError("held_out shares no label with groups. Assign both with one fitted phenotyper.")
    if (codes < 0).any():
        warnings.warn(
            f"{(codes < 0).sum()} held-out patients are in a group without training patients, such as "
            f'"{group_name(given[codes < 0][0])}". They are scored by the curve of all patients.',
            RuntimeWarning,
            stacklevel=3,
        )
    return test, codes


def _warn_of_short_follow_up(labels: pd.Categorical, members: list[Outcomes], time: float) -> None:
    short = [label for label, y in zip(labels.categories, members, strict=True) if not has_curve_at(y, time)]
    if short:
        warnings.warn(
            f"Follow-up ends before {time:g} in {len(short)} of {len(members)} groups, such as "
            f'"{group_name(short[0])}". Their curves are held flat from there. Use fewer groups or an '
            "earlier time.",
            RuntimeWarning,
            stacklevel=3,
        )
