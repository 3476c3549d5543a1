"""What the phenotypers share, and two views of any grouping: who is in each group, and how pure it is."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from robustsurv.data.columns import as_frame, is_numeric, labels, numbers
from robustsurv.errors import InputError, UndefinedError
from robustsurv.metrics.brier_score import brier, integrated_brier
from robustsurv.outcomes import Array, Outcomes, as_outcomes, as_times, check_aligned
from robustsurv.survival.risk_sets import kaplan_meier, step

# A product of fractions can miss one half by rounding.
_HALF = 0.5 + 1e-12
# Of the grid on which purity is integrated.
_STEPS = 200


@dataclass(kw_only=True, repr=False, eq=False)
class Phenotyper(BaseEstimator):
    """A subclass's `fit` sets `classes_`, the groups' labels, and `_membership` gives their probabilities."""

    def _membership(self, X: Any) -> Array:
        raise NotImplementedError

    def predict_proba(self, X: Any) -> Array:
        """Each patient's probability of each group, from their features alone.

        Args:
            X: The patients' raw columns, as a model's ``fit`` takes them.

        Returns:
            Shape (rows, groups), in the order of ``classes_``.

        Example:
            >>> from robustsurv.analysis import IntersectionalPhenotyper
            >>> from robustsurv.data.simulation import simulate
            >>> cohort = simulate(200)
            >>> IntersectionalPhenotyper(["arm"]).fit(cohort.X).predict_proba(cohort.X[:3]).shape
            (3, 3)
        """
        check_is_fitted(self, "classes_")
        return self._membership(X)

    def predict(self, X: Any) -> Array:
        """Each patient's likeliest group, from their features alone.

        Args:
            X: The patients' raw columns, as a model's ``fit`` takes them.

        Returns:
            Labels from ``classes_``, shape (rows,).

        Example:
            >>> import pandas as pd
            >>> from robustsurv.analysis import IntersectionalPhenotyper
            >>> X = pd.DataFrame({"age": [40, 50, 60, 70]})
            >>> IntersectionalPhenotyper(["age"]).fit(X).predict(X).tolist()
            ['age <= 50', 'age <= 50', 'age > 50', 'age > 50']
        """
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]


def as_groups(groups: ArrayLike, rows: int, name: str = "groups") -> pd.Categorical:
    """One label per row. The labels are sorted, unless `groups` is categorical and so has its own order."""
    if np.ndim(groups) != 1:
        raise InputError(
            f"{name} has the shape {np.shape(groups)}. Give one label per patient, as `predict` does."
        )
    labels = pd.Categorical(groups).remove_unused_categories()
    if len(labels) != rows:
        raise InputError(f"y has {rows} rows, but {name} has {len(labels)}.")
    if labels.isna().any():
        raise InputError(f"{name} is missing in {labels.isna().sum()} rows. Give them a label of their own.")
    if labels.categories.dtype.kind == "f" and (labels.categories % 1 != 0).any():
        raise InputError(f"{name} holds fractions. Give labels, as `predict` does, not probabilities.")
    return labels


def group_name(label: object) -> str:
    """A label as tables and figures show it."""
    return label if isinstance(label, str) else f"Group {label}"


def describe_phenotypes(X: Any, y: Any, groups: ArrayLike, times: ArrayLike = ()) -> pd.DataFrame:
    """One column for all patients and one per group, indexed by `variable` and `statistic`.

    The rows are the counts, the Kaplan-Meier median and survival at `times`, each number's mean and
    standard deviation, and each level's share. Those are of the known values, and the share that is
    missing has a row of its own. NaN marks what a group's data cannot tell, such as a median never reached.

    Args:
        X: The patients' raw columns, as a model's ``fit`` takes them.
        y: A dataframe with `time` and `event`, or a scikit-survival structured array. One row per patient.
        groups: One label per row, such as a phenotyper's ``predict`` gives. A pandas ``Categorical`` sets
            their order.
        times: The times at which each group's survival is given.

    Returns:
        A dataframe with the column ``"All"``, and then one for each group.

    Example:
        >>> import pandas as pd
        >>> from robustsurv.analysis import describe_phenotypes
        >>> y = pd.DataFrame({"time": [1, 2, 3, 4], "event": [1, 1, 0, 1]})
        >>> X = pd.DataFrame({"age": [70, 60, 50, 40]})
        >>> describe_phenotypes(X, y, ["old", "old", "young", "young"]).loc["age", "mean"].to_dict()
        {'All': 55.0, 'old': 65.0, 'young': 45.0}
    """
    check_aligned(X=X, y=y, groups=groups)
    frame, outcomes, times = as_frame(X), as_outcomes(y), as_times(times)
    if len(frame) != len(outcomes):
        raise InputError(f"X has {len(frame)} rows, but y has {len(outcomes)}.")
    given = as_groups(groups, len(outcomes))
    members = [
        np.ones(len(frame), dtype=bool),
        *(given.codes == code for code in range(len(given.categories))),
    ]
    columns = [
        pd.Series({("outcome", name): value for name, value in _outcome(outcomes[rows], times)}, dtype=float)
        for rows in members
    ]
    parts = [pd.concat(columns, axis=1), *(_feature(column, members) for _, column in frame.items())]
    names = ["All", *map(group_name, given.categories)]
    return pd.concat(parts).set_axis(names, axis=1).rename_axis(["variable", "statistic"])


def _has_curve_at(outcomes: Outcomes, time: float) -> bool:
    """A Kaplan-Meier curve ends with the last follow-up, unless it has reached 0 by then."""
    last = outcomes.time.max()
    return bool(time <= last or outcomes.event[outcomes.time == last].all())


def _outcome(outcomes: Outcomes, times: Array) -> Iterator[tuple[str, float]]:
    knots, survival = kaplan_meier(outcomes)
    yield "patients", len(outcomes)
    yield "events", outcomes.event.sum()
    yield "median time", next(iter(knots[survival <= _HALF]), np.nan)
    for time, value in zip(times, step(knots, survival, times, before=1), strict=True):
        yield f"survival at {time:g}", value if _has_curve_at(outcomes, time) else np.nan


def _feature(column: pd.Series, members: list[Array]) -> pd.DataFrame:
    if is_numeric(column):
        values = pd.Series(numbers(column))
        rows = {"mean": [values[m].mean() for m in members], "sd": [values[m].std() for m in members]}
    else:
        codes, levels = pd.factorize(labels(column), sort=True)
        rows = {
            f"share {level}": [pd.Series(codes[m & (codes >= 0)] == code).mean() for m in members]
            for code, level in enumerate(levels)
        }
    if (missing := column.isna().to_numpy()).any():
        rows["missing"] = [missing[m].mean() for m in members]
    return pd.concat({column.name: pd.DataFrame.from_dict(rows, orient="index")})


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
    short = [label for label, y in zip(labels.categories, members, strict=True) if not _has_curve_at(y, time)]
    if short:
        warnings.warn(
            f"Follow-up ends before {time:g} in {len(short)} of {len(members)} groups, such as "
            f'"{group_name(short[0])}". Their curves are held flat from there. Use fewer groups or an '
            "earlier time.",
            RuntimeWarning,
            stacklevel=3,
        )
