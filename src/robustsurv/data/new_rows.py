"""New rows as a fitted `Preprocessor` reads them, and those among them that are unlike its training rows."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

import numpy as np
import pandas as pd

from robustsurv.data.columns import Factorized, factorized, has_plain_numbers, number_table
from robustsurv.data.schema import Schema
from robustsurv.data.text import quoted
from robustsurv.data.values import DAYS, PLAIN, Reading, Values, mark_as_read, still_to_apply
from robustsurv.errors import InputError
from robustsurv.outcomes import Array


class ExtrapolationWarning(UserWarning):
    """A prediction that rests on no training data like it.

    A number is far outside the training range if it lies beyond one of its ends by more than about twice that
    end's distance from the mean. An amount that is never negative may fall only by about the ratio of its
    lowest value to its mean. A model saved by version 0.1.0 lets more pass.
    """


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


def without_level(schema: Schema, x: Array, names: Iterable[str]) -> list[Refusal]:
    """The unscaled encoded rows `x` that hold an unknown level of one of these categories."""
    return [
        Refusal([name], rows, f'"{name}" is none of its levels, {quoted(schema.levels[name])}')
        for name in names
        if (rows := np.logical_not(x[:, schema.positions[name]].any(axis=1))).any()
    ]


def read_rows(schema: Schema, frame: pd.DataFrame) -> pd.DataFrame:
    """The training columns with the model's readings applied, as they are to a file.

    Columns of plain numbers need no reading, and stay those of `frame`, uncopied.
    """
    numbers, categories = read_columns(schema, frame)
    texts = {
        name: np.array([*cells, None], dtype=object)[codes] for name, (codes, cells) in categories.items()
    }
    return mark_as_read(with_columns(frame, numbers | texts).copy(deep=False), schema.readings)


def read_columns(schema: Schema, frame: pd.DataFrame) -> tuple[dict[str, Array], dict[str, Factorized]]:
    """For `read_rows`: the numbers that are not plain ones, and the categories."""
    readings, numbers, categories = still_to_apply(schema.readings, frame), {}, {}
    for name, is_plain in zip(frame.columns.tolist(), has_plain_numbers(frame), strict=True):
        if is_plain and name not in schema.levels and name not in readings:
            continue
        column, reading = frame[name], readings.get(name, PLAIN)
        if reading.lost_in_pandas and (column.dtype.kind == "f" or column.hasnans):
            warnings.warn(
                f'column "{name}": pandas.read_csv misreads cells such as the training file had here. '
                "Read the file with robustsurv.read_patients.",
                stacklevel=5,
            )
        if name in schema.levels:
            categories[name] = _levels(column, reading, schema.levels[name])
        else:
            plain = reading == PLAIN and column.dtype.kind in "iufb"
            numbers[name] = column.array if plain else _numbers(column, reading)
    return numbers, categories


def with_columns(frame: pd.DataFrame, columns: Mapping[str, Array]) -> pd.DataFrame:
    """`frame` with other values in these `columns`. The rest are not copied."""
    if not columns:
        return frame
    parts = [frame.loc[:, ~frame.columns.isin(columns)], pd.DataFrame(columns, frame.index)]
    return pd.concat(parts, axis=1).reindex(columns=frame.columns)


def unlike_training(schema: Schema, frame: pd.DataFrame) -> Iterator[Unlike]:
    """Each column of `read_rows`' result that has values unlike the training rows'."""
    categories = {name: factorized(frame[name]) for name in schema.levels}
    return unlike_values(schema, number_table(frame, schema.numbers), categories)


def unlike_values(schema: Schema, raw: Array, categories: Mapping[str, Factorized]) -> Iterator[Unlike]:
    """`unlike_training`, from the table of the numbers and from the categories."""
    ranges = schema.ranges
    for j, implausible, elsewhere in ranges.unlike(raw):
        if elsewhere.any():
            rows, (low, high) = elsewhere | implausible, ranges.usual[:, j]
            reason = (
                f"the whole column lies elsewhere, with a median of {np.median(raw[rows, j]):g} "
                f"where most training rows have {low:g} to {high:g}"
            )
        else:
            rows, (low, high) = implausible, ranges.seen[:, j]
            low = 0 if ranges.plausible[0, j] == 0 else low
            reason = f"{raw[rows, j][0]:g} is implausible, since training had {low:g} to {high:g}"
        yield Unlike(schema.numbers[j], rows, reason, ExtrapolationWarning)
    for name, levels in schema.levels.items():
        codes, given = categories[name]
        if new := [code for code, level in enumerate(given) if level not in levels]:
            shown = ", ".join(repr(given[code]) for code in new[:5])
            reason = f"a level not seen in training ({shown}). It had {quoted(levels)}"
            yield Unlike(name, np.isin(codes, new), reason, UnseenCategoryWarning)


def _levels(column: pd.Series, reading: Reading, levels: list[str]) -> Factorized:
    if reading == PLAIN and set(levels).issuperset((found := factorized(column)).cells):
        return found
    values = Values(column, reading)
    codes, cells = pd.factorize(values.known_levels(levels)[values.codes])
    return Factorized(codes, cells.tolist())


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
