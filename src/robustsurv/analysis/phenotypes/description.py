"""The table that says who is in each group, and how they fared."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from robustsurv.analysis.phenotypes.base import as_groups, group_name
from robustsurv.data.columns import as_frame, is_numeric, labels, numbers
from robustsurv.errors import InputError
from robustsurv.outcomes import Array, Outcomes, as_outcomes, as_times, check_aligned
from robustsurv.survival.risk_sets import kaplan_meier, step

# A product of fractions can miss one half by rounding.
_HALF = 0.5 + 1e-12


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


def has_curve_at(outcomes: Outcomes, time: float) -> bool:
    """A Kaplan-Meier curve ends with the last follow-up, unless it has reached 0 by then."""
    last = outcomes.time.max()
    return bool(time <= last or outcomes.event[outcomes.time == last].all())


def _outcome(outcomes: Outcomes, times: Array) -> Iterator[tuple[str, float]]:
    knots, survival = kaplan_meier(outcomes)
    yield "patients", len(outcomes)
    yield "events", outcomes.event.sum()
    yield "median time", next(iter(knots[survival <= _HALF]), np.nan)
    for time, value in zip(times, step(knots, survival, times, before=1), strict=True):
        yield f"survival at {time:g}", value if has_curve_at(outcomes, time) else np.nan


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
