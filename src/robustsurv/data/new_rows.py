"""New rows as a fitted `Preprocessor` reads them, and those among them that are unlike its training rows."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from robustsurv.data.files.reading import PLAIN, Reading, mark_as_read, readings_of
from robustsurv.data.files.text import quoted
from robustsurv.data.files.values import DAYS, Values
from robustsurv.errors import InputError
from robustsurv.outcomes import Array

if TYPE_CHECKING:
    from robustsurv.data.preprocessing import Preprocessor


class ExtrapolationWarning(UserWarning):
    """A prediction that rests on no training data like it."""


class UnseenCategoryWarning(ExtrapolationWarning):
    """A category level that the training rows did not have."""


def ignoring_extrapolation(when: bool = True) -> AbstractContextManager[object]:
    """For rows that were screened already, or that are the user's own training rows, held out."""
    return warnings.catch_warnings(action="ignore", category=ExtrapolationWarning) if when else nullcontext()


class Unlike(NamedTuple):
    """`rows` marks those in which a column is unlike the training rows."""

    column: str
    rows: Array
    reason: str
    warning: type[ExtrapolationWarning]


class Refusal(NamedTuple):
    """`rows` marks those for which a model has no answer, because of their values in the `columns`."""

    columns: list[str]
    rows: Array
    reason: str

    def __str__(self) -> str:
        count = f"{self.rows.sum()} of {len(self.rows)} rows"
        return f"{count}, first at position {self.rows.argmax()}: {self.reason}"


def refused(refusals: Iterable[Refusal], count: int) -> Array:
    """Which of `count` rows any of the `refusals` marks."""
    return np.any([np.zeros(count), *(each.rows for each in refusals)], axis=0)


def without_level(fitted: "Preprocessor", x: Array, names: Iterable[str]) -> list[Refusal]:
    """The unscaled encoded rows `x` that hold an unknown level of one of these categories."""
    positions = fitted.positions
    return [
        Refusal([name], rows, f'"{name}" is none of its levels, {quoted(fitted.levels_[name])}')
        for name in names
        if (rows := np.logical_not(x[:, positions[name]].any(axis=1))).any()
    ]


def read_rows(fitted: "Preprocessor", frame: pd.DataFrame) -> pd.DataFrame:
    """The training columns with the model's readings applied, as they are to a file."""
    done, columns = readings_of(frame), {}
    for name, column in frame.items():
        reading = fitted.readings_.get(name, PLAIN)
        reading = PLAIN if done.get(name) == reading else reading
        if reading.lost_in_pandas and (column.dtype.kind == "f" or column.hasnans):
            warnings.warn(
                f'column "{name}": pandas.read_csv misreads cells such as the training file had here. '
                "Read the file with robustsurv.read_patients.",
                stacklevel=5,
            )
        if name in fitted.levels_:
            values = Values(column, reading)
            columns[name] = values.known_levels(fitted.levels_[name])[values.codes]
        else:
            plain = reading == PLAIN and column.dtype.kind in "iufb"
            columns[name] = column.array if plain else _numbers(column, reading)
    return mark_as_read(pd.DataFrame(columns, frame.index), fitted.readings_)


def unlike_training(fitted: "Preprocessor", frame: pd.DataFrame) -> Iterator[Unlike]:
    """Each column of `read_rows`' result that has values unlike the training rows'."""
    raw, ranges = fitted.raw_numbers(frame), fitted.ranges_
    implausible, elsewhere = ranges.implausible(raw), ranges.elsewhere(raw)
    for j in np.flatnonzero((implausible | elsewhere).any(axis=0)):
        if elsewhere[:, j].any():
            rows, (low, high) = elsewhere[:, j] | implausible[:, j], ranges.usual[:, j]
            reason = (
                f"the whole column lies elsewhere, with a median of {np.median(raw[rows, j]):g} "
                f"where most training rows have {low:g} to {high:g}"
            )
        else:
            rows, (low, high) = implausible[:, j], ranges.seen[:, j]
            low = 0 if ranges.plausible[0, j] == 0 else low
            reason = f"{raw[rows, j][0]:g} is implausible, since training had {low:g} to {high:g}"
        yield Unlike(fitted.numeric_[j], rows, reason, ExtrapolationWarning)
    for name, levels in fitted.levels_.items():
        if (unseen := frame[name].notna() & ~frame[name].isin(levels)).any():
            given = ", ".join(map(repr, frame[name][unseen].unique()[:5]))
            reason = f"a level not seen in training ({given}). It had {quoted(levels)}"
            yield Unlike(name, unseen.to_numpy(), reason, UnseenCategoryWarning)


def _numbers(column: pd.Series, reading: Reading) -> Array:
    values = Values(column, reading)
    if values.durations and reading.unit != DAYS:
        raise InputError(f'X: column "{column.name}" holds durations. Convert it to a number.')
    mark = values.settled_mark()
    numbers, bad = values.numbers(mark or ".")
    if mark is None:
        bad |= values.two_way & values.where(lambda word: "," in word)
    truth = np.array([isinstance(cell, bool) for cell in values.cells])
    numbers[truth], bad = values.cells[truth], (bad & ~truth)[values.codes]
    if bad.any():
        raise InputError(
            f'X: column "{column.name}" must hold finite numbers, but {bad.sum()} rows do not '
            f"(first at position {bad.argmax()}: {column.iloc[bad.argmax()]!r})."
        )
    return numbers[values.codes]
