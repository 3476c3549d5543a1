"""A model's scores on records that have faults."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from robustsurv.attacks.attack import CLEAN
from robustsurv.attacks.sweep import NO_VALUE, Cell, cell_of
from robustsurv.data.columns import as_frame
from robustsurv.data.new_rows import ignoring_extrapolation
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.errors import InputError, UndefinedError
from robustsurv.faults.fault import Fault, as_fault
from robustsurv.faults.records import Records
from robustsurv.forecast import Forecast
from robustsurv.metrics.metric import Metric, as_metrics, one_or_several
from robustsurv.metrics.scoring import Scoring
from robustsurv.models.fitted import FittedModel
from robustsurv.outcomes import Cause, check_aligned
from robustsurv.registry import FAULTS

DRAWS = 4


def under_faults(
    model: FittedModel,
    X: Any,
    y: Any,
    faults: Sequence[Any] | None = None,
    *,
    metrics: Sequence[Any] = ("concordance", "ibs", "changed_side"),
    y_train: Any = None,
    second: pd.DataFrame | None = None,
    random_state: int = 0,
    cause: Cause = None,
) -> pd.DataFrame:
    """Score a fitted model on rows as they are, and with each fault. A score is the mean of four draws.

    Args:
        model: Any of ours, or an import.
        X, y: The rows and their outcomes.
        faults: Names of built-in faults, functions, or `Fault` objects. By default the benchmark's five, and
            ``second_reading`` if there are `second` readings.
        metrics: Names, or `Metric` objects.
        y_train: The training outcomes, which limit the times that are scored. By default `y`.
        second: Second readings of some columns, for the rows of `X` in their order.
        random_state: Models that are scored with the same one meet the same faults.
        cause: The event, where causes compete.

    Returns:
        A dataframe with the columns ``fault``, ``size``, ``metric``, ``value`` and ``note``. A value is NaN
        where the note says why.

    Example:
        >>> from robustsurv import under_faults
        >>> from robustsurv.data.simulation import simulate
        >>> from robustsurv.models import Cox
        >>> train, test = simulate(300), simulate(300, random_state=1)
        >>> scores = under_faults(Cox().fit(train.X, train.y), test.X, test.y, metrics=["concordance"])
        >>> by_fault = scores.set_index("fault")["value"]
        >>> print(by_fault["missing_values"] < by_fault["clean"])
        True
    """
    check_aligned(X=X, y=y, second=second)
    frame, test = model.recorded(X), model.read_outcomes(y, cause)
    for name, rows in (("y", len(test)), ("second", len(frame if second is None else second))):
        if rows != len(frame):
            raise InputError(f"X has {len(frame)} rows, but {name} has {rows}.")
    if faults is None:
        faults = [name for name, entry in FAULTS.items() if second is not None or not entry.needs_second]
    train = test if model.follow_up_ is None else test.cut(model.follow_up_)
    scoring = Scoring(train if y_train is None else model.read_outcomes(y_train, cause), test)
    chosen = [Fault(_as_recorded, name=CLEAN), *map(as_fault, one_or_several(faults))]
    second = None if second is None else as_frame(second).set_axis(frame.index)
    cells = fault_cells(
        model.for_cause(cause),
        frame,
        model.preprocessor_,
        scoring,
        chosen,
        as_metrics(metrics),
        random_state,
        second,
    )
    scores = pd.DataFrame(cells, columns=["fault", "size", "metric", "value", "note"])
    return scores.assign(size=scores["size"].where(scores["fault"] != CLEAN, 0))


def _as_recorded(records: Records, size: float) -> pd.DataFrame:
    return records.frame


def fault_cells(
    model: FittedModel,
    frame: pd.DataFrame,
    preprocessor: Preprocessor,
    scoring: Scoring,
    faults: Sequence[Fault],
    metrics: Sequence[Metric],
    seed: int,
    second: pd.DataFrame | None = None,
) -> Iterator[Cell]:
    """A cell for each fault and metric, with the size in place of an eps. `preprocessor` sizes the faults."""
    scoring = replace(scoring, recorded_risk=model.forecast(frame).risk)

    def cells(name: str, size: float, forecasts: Sequence[Forecast]) -> Iterator[Cell]:
        def mean(metric: Metric) -> float:
            return sum(metric(each, scoring) / len(forecasts) for each in forecasts)

        return (cell_of(name, size, metric, mean) for metric in metrics)

    for fault in faults:
        # By the name alone: no other fault changes its draws, and a larger size enlarges the same ones.
        rng = np.random.default_rng([seed, zlib.crc32(fault.name.encode())])
        records = Records(frame.copy(), preprocessor, rng, second)
        try:
            forecasts = _forecasts(model, records, fault)
        except NO_VALUE as error:
            yield from (cell_of(fault.name, fault.size, metric, error) for metric in metrics)
        else:
            yield from cells(fault.name, fault.size, forecasts)


def _forecasts(model: FittedModel, records: Records, fault: Fault) -> list[Forecast]:
    """One for each draw. Their rows are encoded together, which on a small table takes half the time."""
    faulty = records.stacked([fault.draw(records) for _ in range(DRAWS)])
    with ignoring_extrapolation():
        if refusals := model.refusals(faulty):
            raise UndefinedError(
                f"The model has no answer for some rows under {fault.name}: {refusals[0].reason}."
            )
        return list(map(model.predictor_.forecast, model.encode(faulty).chunk(DRAWS)))
