"""Right-censored outcomes, and the checks that every entry point applies to them."""

import re
from dataclasses import dataclass
from hashlib import sha256
from itertools import combinations
from numbers import Integral, Real
from typing import Any, Literal

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from robustsurv.errors import InputError, UndefinedError

Array = NDArray[Any]
# The code of one of several causes, "any" for them all as one event, or None for a model's own choice.
Cause = int | Literal["any"] | None

_ENTRY = "entry|enter|entered|start|begin|trunc|truncation|truncated"
# The whole name of an entry time, or of the stop that makes `time` a start, without its separators.
_INTERVAL_END = re.compile(f"(t|time|left|delayed)?({_ENTRY}|stop)(t|times?)?|t0|time[02]")
_TIME_WORD = "t|at|of|to|study|times?|ages?|days?|weeks?|months?|years?"
_ENTRY_NAME = re.compile(f"({_TIME_WORD}|left|delayed)*({_ENTRY})({_TIME_WORD}|{_ENTRY})*|(t|time)0")
# A column with more codes than this is no list of causes. It is likelier to be the time.
_MOST_CAUSES = 20


@dataclass(frozen=True)
class Outcomes:
    """Follow-up `time` (float64), and whether it ended in the `event` (bool).

    Attributes:
        competing: Where causes compete, the code of the other cause that ended each row's follow-up, or 0.
        cause: Then the code of the event. Both are None if there is one kind of event.
    """

    time: Array
    event: Array
    competing: Array | None = None
    cause: int | None = None

    @classmethod
    def of_codes(cls, time: Array, codes: Array, cause: int) -> "Outcomes":
        """From 0 for a censored row, and otherwise the code of its cause."""
        return cls(time, codes == cause, np.where(codes == cause, 0, codes), cause)

    @classmethod
    def of_flags(cls, time: Array, event: Array, competes: Array | None) -> "Outcomes":
        """The event becomes cause 1, and all that `competes` with it cause 2."""
        return cls(time, event) if competes is None else cls(time, event, 2 * competes.astype(int), 1)

    def __len__(self) -> int:
        return len(self.time)

    @property
    def checksum(self) -> str:
        """Tells one cohort from another, whatever the order of its rows and the unit of its times."""
        times = np.sort((self.time / (self.time.max() or 1)).round(6) + 2 * self.ended)
        return sha256(times.astype("<f8").tobytes()).hexdigest()[:12]

    def __getitem__(self, rows: Any) -> "Outcomes":
        competing = None if self.competing is None else self.competing[rows]
        return Outcomes(self.time[rows], self.event[rows], competing, self.cause)

    @property
    def competes(self) -> Array:
        """Whether another cause came first, so that the event can no longer happen."""
        return np.zeros_like(self.event) if self.competing is None else self.competing > 0

    @property
    def ended(self) -> Array:
        """Whether the row is not censored."""
        return self.event if self.competing is None else self.event | self.competes

    @property
    def codes(self) -> Array:
        """What a user's `event` column holds: the causes' codes, or booleans for one kind of event."""
        return self.event if self.competing is None else self.event * self.cause + self.competing

    @property
    def event_time(self) -> Array:
        """`time`, but infinite after a competing event: such a row stays free of the event for ever."""
        return self.time if self.competing is None else np.where(self.competes, np.inf, self.time)

    def cut(self, end: float) -> "Outcomes":
        """As if follow-up had stopped at `end`."""
        seen = self.time <= end
        competing = None if self.competing is None else self.competing * seen
        return Outcomes(self.time.clip(max=end), self.event & seen, competing, self.cause)

    def structured(self) -> Array:
        """The same outcomes as a scikit-survival structured array. Causes keep their codes."""
        y = np.empty(len(self), dtype=[("event", self.codes.dtype), ("time", float)])
        y["event"], y["time"] = self.codes, self.time
        return y


def as_outcomes(y: Any, cause: int | None = None) -> Outcomes:
    """Read a scikit-survival structured array, or any dataframe with `time` and `event`.

    With a `cause`, `event` may hold other causes' codes too. They compete with it.
    """
    if cause is None and isinstance(y, Outcomes) and y.competing is None:
        return y
    time, codes = read_codes(y)
    if cause is not None:
        return Outcomes.of_codes(time, codes, as_cause(cause))
    if codes.max() > 1:
        raise InputError(
            f"y: event holds {_counted(codes)}, where 0 and 1 are expected. If these are causes that "
            "compete, fit robustsurv.models.CauseSpecific(model), and give a score its cause=. The analyses "
            "take one kind of event. To make one, say which codes it has, e.g. event > 0 or "
            f"event == {codes.max()}."
        )
    return Outcomes(time, codes == 1)


def as_scored(y: Any, cause: int | None = None) -> Outcomes:
    """`as_outcomes` for code that allows for competing causes. `Outcomes` then keep their own event."""
    if cause is None and isinstance(y, Outcomes):
        return y
    outcomes = as_outcomes(y, cause)
    if cause is not None and not outcomes.event.any() and outcomes.competes.any():
        raise UndefinedError(f"No row has the cause {cause}: y's event holds {_counted(outcomes.codes)}.")
    return outcomes


def as_cause(cause: Any) -> int:
    if isinstance(cause, bool) or not isinstance(cause, Integral) or cause < 1:
        raise InputError(f"cause must be one of the event's codes, such as 1 or 2, not {cause!r}.")
    return int(cause)


def read_codes(y: Any) -> tuple[Array, Array]:
    """Each row's time, and its code: 0 if it is censored, or else 1, 2, ... for its cause."""
    if isinstance(y, Outcomes):
        return y.time, y.codes.astype(int)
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
    return as_times(time, "y: time"), _as_codes(event)


def as_times(times: ArrayLike, name: str = "times") -> Array:
    """A float64 copy of finite, non-negative times, in the order given."""
    values = np.atleast_1d(_as_numbers(times, name))
    if values.ndim != 1:
        raise InputError(f"{name} must have one dimension, not the shape {values.shape}.")
    _refuse(~np.isfinite(values), f"{name} is missing or infinite")
    _refuse(values < 0, f"{name} is negative")
    return values


def as_thresholds(thresholds: ArrayLike, name: str = "each of thresholds") -> Array:
    """Probabilities of the event from which one would act, as a flat array."""
    rule = "a probability of the event, above 0 and below 1"
    try:
        values = np.array(thresholds, dtype=float).ravel()
    except (TypeError, ValueError):
        raise InputError(f"{name} is {rule}, such as 0.2 for 20%, not {thresholds!r}.") from None
    for value in values[~((values > 0) & (values < 1))]:
        hint = f" For {value:g}%, give {value / 100:g}." * bool(1 <= value < 100)
        raise InputError(f"{name} is {rule}, not {value:g}.{hint}")
    return values


def as_threshold(threshold: float, name: str = "threshold") -> float:
    """One of `as_thresholds`."""
    if len(values := as_thresholds(threshold, name)) != 1:
        raise InputError(f"{name} must be one probability, not {len(values)}. See decision_curve.")
    return float(values[0])


def check_level(level: float) -> None:
    """Of a confidence interval."""
    if not (isinstance(level, Real) and 0 < level < 1):
        raise InputError(f"level must be a number between 0 and 1, such as 0.95, not {level!r}.")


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


def name_words(name: Any) -> list[str]:
    """The words of a column's name, in lower case."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)).lower())


def names_entry(name: Any) -> bool:
    """Whether it is a name for the time of entry, such as `entry`, `ageentry` or `time_in`."""
    words = name_words(name)
    others = [word for word in words if not re.fullmatch(_TIME_WORD, word)]
    short = bool(others) and set(others) <= {"in", "left", "delay"}
    return short or bool(_ENTRY_NAME.fullmatch("".join(words)))


def _disagree(left: pd.Index, right: pd.Index) -> bool:
    """Labels that only overlap prove nothing: the folds of a renumbered table do so by chance."""
    left, right = left.to_flat_index(), right.to_flat_index()
    return not left.equals(right) and left.isin(right).all() and right.isin(left).all()


def _refuse_delayed_entry(y: Any, names: list[Any]) -> None:
    """A plain name such as `entry` is enough. One such as `age_in` must also hold times up to `time`."""
    for name in names:
        entry = bool(_INTERVAL_END.fullmatch("".join(name_words(name))))
        if not entry and "time" in names and names_entry(name):
            values, time = np.asarray(y[name]), as_times(y["time"], "y: time")
            entry = values.dtype.kind in "iuf" and not (
                np.isin(values, (0, 1)).all() or (values > time).any()
            )
        if entry:
            raise InputError(
                f'y has the column "{name}", but delayed entry is not supported: every patient counts as at '
                "risk from time 0, which would overstate survival. Count time from entry: subtract the entry "
                'from the time, move it to X, and give only "time" and "event". For a file, '
                "read_cohort(..., entry=COLUMN) does that. If all enter at 0, leave the column out. For "
                "several intervals per patient, see robustsurv.data.visits.from_start_stop."
            )


def _as_codes(event: ArrayLike) -> Array:
    codes = _as_numbers(event, "y: event")
    _refuse(np.isnan(codes), "y: event is missing")
    if ((codes == 0) | (codes == 1)).all():
        return codes.astype(int)
    if len(distinct := np.unique(codes)) > _MOST_CAUSES + 1:
        raise InputError(
            f"y: event holds {len(distinct):,} different values, from {distinct[0]:g} to {distinct[-1]:g}. "
            f"It takes 0 for a censored row, and the codes of at most {_MOST_CAUSES} causes."
        )
    if ((distinct < 0) | (distinct > 2**31) | (distinct != distinct.round())).any():
        raise InputError(
            f"y: event holds {_counted(codes)}. Write 0 for a censored row, and 1 for the event, or "
            "1, 2, ... for causes that compete."
        )
    return codes.astype(int)


def _counted(codes: Array) -> str:
    distinct, counts = np.unique(codes, return_counts=True)
    return f"{', '.join(f'{code:g}' for code in distinct)} (in {', '.join(map(str, counts))} rows)"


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
