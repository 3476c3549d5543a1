"""The model that an assessment saved, as an equation."""

from collections.abc import Mapping
from importlib.metadata import version

import numpy as np
import pandas as pd

from robustsurv.assessment.development import WrittenEquation
from robustsurv.data.time_units import days_in
from robustsurv.errors import UnsupportedError
from robustsurv.importers.equations.exporting import to_equation
from robustsurv.models.base import SurvivalModel
from robustsurv.outcomes import Array, Outcomes
from robustsurv.wording import counted

_YEARS = np.array([1, 2, 3, 5, 10])
# The share of rows that must be followed up to a further time.
_FOLLOWED = 0.1
_MOST_TIMES = 4
# A round time so close to the horizon, as a share of it, adds nothing.
_NEAR = 0.02


def saved_equation(
    model: SurvivalModel,
    X: pd.DataFrame,
    y: Outcomes,
    horizon: float,
    *,
    name: str,
    outcome: str,
    entry: str | None,
    spellings: Mapping[str, Mapping[str, str]],
) -> WrittenEquation:
    """`X` and `y` are the rows of its fit, whose times count from any `entry` column."""
    times = np.append(_round_times(y, horizon, model.time_unit_), horizon)
    source = f"Fitted by robustsurv {version('robustsurv')} on {counted(len(X), 'row')}"
    source += f" with {counted(int(y.event.sum()), 'event')}."
    if entry:
        source += f'\nTimes count from entry, which is each patient\'s "{entry}".'
    if model.causes_:
        times = times[times <= horizon]  # each later one would lengthen the sum
    try:
        text = to_equation(model, times, X, name=name, source=source, outcome=outcome, spellings=spellings)
    except UnsupportedError as error:
        return WrittenEquation(note=str(error))
    return WrittenEquation(f'{text}fitted_on: ["{y.checksum}"]\n')


def _round_times(y: Outcomes, horizon: float, unit: str | None) -> Array:
    """Whole years if follow-up has several, and otherwise the last few of 1, 2, 5, 10 and so on."""
    last = np.quantile(y.time, 1 - _FOLLOWED)
    if (days := days_in(unit)) and 2 * (year := round(365.25 / days)) <= last:
        times = _YEARS * year
    else:
        times = np.array([float(f"{digit}e{power}") for power in range(-6, 13) for digit in (1, 2, 5)])
    kept = (y.time[y.event].min() < times) & (times <= last) & (np.abs(times - horizon) > _NEAR * horizon)
    return times[kept][-_MOST_TIMES:]
