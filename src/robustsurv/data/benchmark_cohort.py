"""A table with `pid`, `time` and `event` as the cohort that the benchmark and the studies split."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from robustsurv.data.splits import Cohort
from robustsurv.errors import InputError, unknown
from robustsurv.outcomes import Outcomes, as_outcomes


def benchmark_cohort(
    table: pd.DataFrame,
    features: pd.DataFrame | None = None,
    *,
    events: Collection[int] = (1,),
    competing: Collection[int] = (),
    drop: Collection[str] = (),
    time_offset: float = 0,
    time_divisor: float = 1,
    place: str = "drop",
) -> Cohort:
    """Every row with weight 1, and the patients numbered from 0 in the order in which they appear.

    Args:
        table: Has the columns `pid`, `time` and `event`.
        features: One row for each row of `table`. By default its other columns.
        events: The codes of `event` that count as the event.
        competing: Those that compete with it. Any other is censoring.
        drop: The features to leave out.
        time_offset, time_divisor: A row's time is ``(time + time_offset) / time_divisor``.
        place: Where the user wrote `drop`. It opens the error for a column that is not there.
    """
    if features is None:
        features = table.drop(columns=["pid", "time", "event"])
    for name in drop:
        if name not in features:
            raise InputError(f"{place}: {unknown('column', name, features)}")
    time = (table["time"] + time_offset) / time_divisor
    outcomes = as_outcomes(pd.DataFrame({"time": time, "event": table["event"].isin(events)}))
    if competing:
        outcomes = Outcomes.of_flags(outcomes.time, outcomes.event, table["event"].isin(competing).to_numpy())
    patient = pd.factorize(table["pid"])[0]
    return Cohort(features.drop(columns=list(drop)), outcomes, np.ones(len(table)), patient)
