"""What was decided about a column of a file. It travels with the table, and then in the model."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import pandas as pd

_ATTRIBUTE = "robustsurv.readings"


@dataclass(frozen=True)
class Reading:
    """How a column's cells become values, beyond the spellings that every column shares.

    Attributes:
        missing: Codes for a missing value.
        real: Values that only look like such codes.
        recode: What to read in place of a cell. The key "" stands for an empty one.
        unit: Written beside the numbers, as in "42%".
        decimal: The decimal mark, wherever the cells do not show it.
        lost_in_pandas: Whether `pandas.read_csv` changes the cells in a way that cannot be undone.
    """

    missing: list[str] = field(default_factory=list)
    real: list[str] = field(default_factory=list)
    recode: dict[str, str] = field(default_factory=dict)
    unit: str = ""
    decimal: str | None = None
    lost_in_pandas: bool = False


PLAIN = Reading()


def to_json(readings: Mapping[str, Reading]) -> dict[str, Any]:
    return {name: asdict(reading) for name, reading in readings.items() if reading != PLAIN}


def from_json(content: Mapping[str, Any]) -> dict[str, Reading]:
    return {name: Reading(**fields) for name, fields in content.items()}


def mark_as_read(frame: pd.DataFrame, readings: Mapping[str, Reading]) -> pd.DataFrame:
    """Note on `frame` how it was read, so that a model can learn that, and never applies it twice."""
    frame.attrs.pop(_ATTRIBUTE, None)
    if content := to_json(readings):
        # One string: pandas copies the attributes with each column, and writes them to Parquet as JSON.
        frame.attrs[_ATTRIBUTE] = json.dumps(content)
    return frame


def readings_of(frame: pd.DataFrame) -> dict[str, Reading]:
    return from_json(json.loads(frame.attrs.get(_ATTRIBUTE, "{}")))


def still_to_apply(readings: Mapping[str, Reading], frame: pd.DataFrame) -> dict[str, Reading]:
    """Those of a model's `readings` that `frame` has not been read with already."""
    done = readings_of(frame)
    return {name: reading for name, reading in readings.items() if done.get(name) != reading}
