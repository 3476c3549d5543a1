"""A table's cells, with what a statistics package stores about their codes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from robustsurv.data.text import tidy
from robustsurv.outcomes import Array

# In milliseconds.
SECOND, DAY = 1_000, 86_400_000


@dataclass(frozen=True)
class Codebook:
    """What one column's codes stand for.

    Attributes:
        labels: The label of each code that is a value.
        missing: Each code that is declared missing, with its label or else "".
    """

    labels: dict[Any, str] = field(default_factory=dict)
    missing: dict[Any, str] = field(default_factory=dict)

    @classmethod
    def of(cls, column: pd.Series, labels: Mapping[Any, str], ranges: Sequence[Sequence[Any]]) -> "Codebook":
        """`ranges` holds the two ends of each range of missing codes. A single code is both of its ends."""
        labels = {code: tidy(label) for code, label in labels.items() if tidy(label) not in ("", tidy(code))}
        # Stata and SAS label their special missing values by a letter, and haven by an NA. All are NaN.
        letters = [code for code in labels if isinstance(code, str) and column.dtype.kind in "iuf"]
        missing = {f".{letter}": labels.pop(letter) for letter in letters}
        missing |= {code: label for code, label in labels.items() if pd.isna(code)}
        for low, high in ranges:
            known = pd.Series([*labels, low] if low == high else [*labels], dtype=object)
            for codes in (known, column.dropna()):
                missing |= {code: labels.get(code, "") for code in codes[codes.between(low, high)].unique()}
        return cls({code: label for code, label in labels.items() if code not in missing}, missing)

    def labelled(self, column: pd.Series) -> pd.Series:
        """Each cell's label, or the cell itself if it has none."""
        labels = column.map(self.labels).astype(object)
        return labels.where(labels.notna(), column)


@dataclass(frozen=True)
class Cells:
    """What a source holds.

    Attributes:
        frame: Indexed by row number. A column with a codebook holds its codes.
        separator: None where cells have types of their own.
        remarks: Sentences on what the file holds and the frame does not.
    """

    frame: pd.DataFrame
    separator: str | None = None
    codebooks: dict[str, Codebook] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)

    def labelled(self) -> pd.DataFrame:
        """The frame as its package shows it."""
        shown = self.frame.copy(deep=False)
        for name, codebook in self.codebooks.items():
            shown[name] = codebook.labelled(shown[name])
        return shown


def as_times(counts: Array, milliseconds: int, origin: str | None) -> Array:
    """Counts of some unit since an `origin` as dates, or without one as durations."""
    with np.errstate(invalid="ignore"):
        durations = np.round(np.where(np.isfinite(counts), counts, np.nan) * milliseconds).astype("m8[ms]")
    return np.datetime64(origin) + durations if origin else durations
