"""Right-censored outcomes, and the checks that every entry point applies to them."""

import re
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from robustsurv.errors import InputError

Array = NDArray[Any]

_ENTRY = "entry|enter|entered|start|begin|trunc|truncation|truncated"
# The whole name of an entry time, or of the stop that makes `time` a start, without its separators.
_INTERVAL_END = re.compile(f"(t|time|left|delayed)?({_ENTRY}|stop)(t|times?)?|t0|time[02]")
_TIME_WORD = re.compile("t|at|of|to|study|times?|ages?|days?|weeks?|months?|years?")


@dataclass(frozen=True)
class Outcomes:
    """Follow-up `time` (float64), and whether it ended in the `event` (bool) or was censored."""

    time: Array
    event: Array

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: Any) -> "Outcomes":
        return Outcomes(self.time[rows], self.event[rows])

    def structured(self) -> Array:
        """The same outcomes as a scikit-survival structured array."""
        y = np.empty(len(self), dtype=[("event", bool), ("time", float)])
        y["event"], y["time"] = self.event, self.time
        return y


def as_outcomes(y: Any) -> Outcomes:
    """Read a scikit-survival structured array, or any dataframe with `time` and `event`."""
    if isinstance(y, Outcomes):
        return y
    if not isinstance(y, pd.DataFrame | np.ndarray):
        y = nw.from_native(y, pass_through=True)
        y = y.collect() if isinstance(y, nw.LazyFrame) else y
    fields: tuple[str, ...] = getattr(getattr(y, "dtype", None), "names", None) or ()
    names = [*fields, *getattr(y, "columns", ())]
    if len(fields) == 2 and y.dtype[0].kind == "b" and "time" not in fields[:1]:
        event, time = y[fields[0]], y[fields[1]]
    else:
        _refuse_delayed_entry(y, names)
        time, event = (y[name] if name in names else None for name in ("time", "event"))
    if time is None or event is None:
        raise InputError(
            'y must be a DataFrame with the columns "time" and "event", or a structured array '
            "of a boolean event and a time, as made by sksurv.util.Surv."
        )
    if len(time) == 0:
        raise InputError("y has no rows.")
    return Outcomes(as_times(time, "y: time"), _as_events(event))


def as_times(times: ArrayLike, name: str = "times") -> Array:
    """A float64 copy of finite, non-negative times, in the order given."""
    values = np.atleast_1d(_as_numbers(times, name))
    if values.ndim != 1:
        raise InputError(f"{name} must have one dimension, not the shape {values.shape}.")
    _refuse(~np.isfinite(values), f"{name} is missing or infinite")
    _refuse(values < 0, f"{name} is negative")
    return values


def as_weights(sample_weight: ArrayLike | None, rows: int) -> Array:
    """A float64 copy of one non-negative weight per row; ones by default."""
    if sample_weight is None:
        return np.ones(rows)
    weight = _as_numbers(sample_weight, "sample_weight")
    if weight.shape != (rows,):
        raise InputError(f"sample_weight has the shape {weight.shape}, but there are {rows} rows.")
    _refuse(~np.isfinite(weight) | (weight < 0), "sample_weight is missing, infinite or negative")
    if not weight.any():
        raise InputError("sample_weight is zero in every row.")
    return weight


def check_aligned(**tables: Any) -> None:
    """Refuse pandas objects that have the same index labels in different orders.

    Anything without an index passes, and so do tables of different lengths, which the caller reports.
    """
    indexes = {name: t.index for name, t in tables.items() if isinstance(t, pd.DataFrame | pd.Series)}
    for (first, left), (second, right) in combinations(indexes.items(), 2):
        if len(left) == len(right) and _disagree(left, right):
            row = next((row for row, (a, b) in enumerate(zip(left, right, strict=True)) if a != b), 0)
            raise InputError(
                f"{first} and {second} share index labels, but not in the same order: position {row} is "
                f"{left[row]} in {first} and {right[row]} in {second}. Rows are paired by position. To pair "
                f"them by label, give {second}.loc[{first}.index]. If the positions are right, call "
                "reset_index(drop=True) on both."
            )


def _disagree(left: pd.Index, right: pd.Index) -> bool:
    """Labels that only overlap prove nothing: the folds of a renumbered table do so by chance."""
    left, right = left.to_flat_index(), right.to_flat_index()
    return not left.equals(right) and left.isin(right).all() and right.isin(left).all()


def _refuse_delayed_entry(y: Any, names: list[Any]) -> None:
    """A plain name such as `entry` is enough. One such as `age_in` must also hold times up to `time`."""
    for name in names:
        words = re.findall("[a-z0-9]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", str(name)).lower())
        entry = bool(_INTERVAL_END.fullmatch("".join(words)))
        if not entry and "time" in names and _is_entry_time(words):
            values, time = np.asarray(y[name]), as_times(y["time"], "y: time")
            entry = values.dtype.kind in "iuf" and not (
                np.isin(values, (0, 1)).all() or (values > time).any()
            )
        if entry:
            raise InputError(
                f'y has the column "{name}", but delayed entry is not supported: every patient counts as at '
                "risk from time 0, which would overstate survival. Measure time from entry, or, if all enter "
                'at 0, give only "time" and "event". For several intervals per patient, see '
                "robustsurv.data.visits.from_start_stop."
            )


def _is_entry_time(words: list[str]) -> bool:
    entering = [word for word in words if re.fullmatch(f"{_ENTRY}|in|left|delay", word)]
    return bool(entering) and all(word in entering or _TIME_WORD.fullmatch(word) for word in words)


def _as_events(event: ArrayLike) -> Array:
    codes = _as_numbers(event, "y: event")
    _refuse(np.isnan(codes), "y: event is missing")
    other = ~np.isin(codes, (0, 1))
    if other.any():
        held = ", ".join(f"{code:g}" for code in np.unique(codes)[:8])
        raise InputError(
            f"y: event holds {held} ({other.sum()} rows are neither 0 nor 1). "
            f"Say which codes are the event, e.g. event == {codes.max():g}."
        )
    return codes == 1


def _as_numbers(values: ArrayLike, name: str) -> Array:
    if np.asarray(values).dtype.kind in "mM":
        raise InputError(f"{name} holds dates or durations. Convert it to a number, such as days.")
    try:
        return np.array(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers only: {error}") from error


def _refuse(bad: Array, problem: str) -> None:
    if bad.any():
        raise InputError(f"{problem} in {bad.sum()} of {len(bad)} rows (first at position {bad.argmax()}).")
