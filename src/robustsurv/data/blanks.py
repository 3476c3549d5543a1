"""What a patient's missing value may really be. Their band spans it, where a score keeps the imputed one."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from robustsurv.data.columns import label, numbers
from robustsurv.data.schema import Schema, level_numbers
from robustsurv.outcomes import Array
from robustsurv.threat import Threat


@dataclass(frozen=True, kw_only=True)
class SpanningThreat(Threat):
    """A threat as a patient's band takes it: each missing value also takes all of its `blank_span`.

    One change of category then covers the columns that are coupled with it too.
    """


def spanning_rows(frame: pd.DataFrame, schema: Schema, threat: Threat) -> Array:
    """Which of the rows, as they were read, reach further under the `SpanningThreat`."""
    return frame.isna().any(axis=1).to_numpy() | bool(threat.category_changes and schema.coupled)


@dataclass(frozen=True)
class BlankSpan:
    """The `levels` of a category, or the two `ends` of a number.

    Attributes:
        complete: Whether it holds every value that is possible by the user's word. A training range does not.
    """

    levels: tuple[str, ...]
    ends: tuple[float, float]
    complete: bool

    def __str__(self) -> str:
        if self.levels:
            return "any level"
        if np.isinf(self.ends).all():
            return "any value"
        return f"{self.ends[0]:g} to {self.ends[1]:g} ({'stated' if self.complete else 'training'} range)"


def blank_span(name: str, schema: Schema, threat: Threat) -> BlankSpan:
    """All levels; or the stated range, with the training values' end wherever that is open."""
    name = schema.category_of.get(name, name)
    if name in schema.levels:
        return BlankSpan(tuple(schema.levels[name]), (0, 1), True)
    if name in schema.two_valued and name not in threat.tolerance:
        return BlankSpan(tuple(map(label, schema.two_valued[name])), schema.two_valued[name], True)
    low, high = schema.stated_limits(name, threat)
    trained = schema.extremes[:, schema.numbers.index(name)]
    ends = np.where(np.isinf([low, high]), trained.clip(low, high), [low, high])
    return BlankSpan((), (float(ends[0]), float(ends[1])), bool((ends == (low, high)).all()))


def blank_cells(frame: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """Which values of rows that were read are unknown. One that another column spells out is not."""
    return _completed(frame, schema).isna()


def with_stand_ins(frame: pd.DataFrame, schema: Schema, threat: Threat) -> pd.DataFrame:
    """The rows with some value of its span in each blank cell."""
    frame = _completed(frame, schema)
    for name in frame.columns[frame.isna().any()]:
        span = blank_span(name, schema, threat)
        if name in schema.levels:
            frame[name] = frame[name].astype(object).where(frame[name].notna(), span.levels[0])
        else:
            middle = sum(span.ends) / 2 if np.isfinite(span.ends).all() else np.clip(1, *span.ends)
            frame[name] = np.nan_to_num(
                numbers(frame[name]), nan=float(span.levels[0]) if span.levels else middle
            )
    return frame


def _completed(frame: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """A copy in which a variable that is stored twice is missing in both columns, or in neither."""
    frame = frame.copy()
    for category, number in schema.number_of.items():
        levels, values = schema.levels[category], numbers(frame[number])
        spelt = pd.Series(values, frame.index).map(dict(zip(level_numbers(levels), levels, strict=True)))
        frame[category] = frame[category].astype(object).where(frame[category].notna(), spelt)
        known = np.where(np.isnan(values), level_numbers(frame[category]), values)
        frame[number] = np.where(frame[category].isna(), np.nan, known)
    return frame
