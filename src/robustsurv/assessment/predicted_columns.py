"""The columns that ``robustsurv predict`` prints."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from robustsurv.assessment.decisions import sides
from robustsurv.outcomes import Array

_DIGITS = 6
# They may stand beside a survival, which runs the other way.
_PROVED = ("risk provably above", "risk provably below", "risk could cross")
_UNPROVED = ("risk above over training range", "risk below over training range", "risk could cross")
_RECORDED = ("risk above", "risk below", "risk could cross")
_SEARCHED = ("risk above in search", "risk below in search", "risk crosses in search")


@dataclass(frozen=True)
class Columns:
    """For the times `at`, or for a score if that is None.

    The `numbers` that the methods take are a survival or a score, then its lowest and its highest, of the
    shape (3, rows, times). For a cause, that survival is 1 less its incidence.

    Attributes:
        stated: Whether any error was stated. If not, only a row with a missing value has a band.
        spans: The rows' `missing_spans`.
    """

    at: Array | None
    certified: bool
    threshold: float | None
    stated: bool
    spans: pd.DataFrame

    def of_one_event(self, numbers: Array) -> Iterator[tuple[str, Array]]:
        for index, ending in enumerate(self._endings):
            value, low, high = numbers[:, :, index]
            yield from self._with_band("score" if self.at is None else "survival", ending, value, low, high)
            yield from self._side(ending, 1 - high, 1 - low)

    def of_causes(self, by_cause: Mapping[int, Array], overall: Array) -> Iterator[tuple[str, Array]]:
        """`overall` is survival, shape (rows, times). A single cause's code is left out of the names."""
        for index, time in enumerate(self._endings):
            for cause, numbers in by_cause.items():
                ending = self.ending(index, cause, len(by_cause))
                value, high, low = 1 - numbers[:, :, index]
                yield from self._with_band("incidence", ending, value, low, high)
                yield from self._side(ending, low, high)
            if len(by_cause) == 1:
                yield f"competing{time}", _rounded((1 - value - overall[:, index]).clip(min=0), np.round)
            yield f"event_free{time}", _rounded(overall[:, index], np.round)

    def ending(self, index: int, cause: int | None, causes: int) -> str:
        """Of the names of the columns for one of the times, and one of so many `causes`."""
        return self._endings[index] if causes == 1 else f"_{cause}{self._endings[index]}"

    @property
    def _endings(self) -> list[str]:
        return [""] if self.at is None else [f"_{np.format_float_positional(t, trim='-')}" for t in self.at]

    @property
    def _prefix(self) -> str:
        return "" if self.certified else "searched_"

    def _with_band(self, name: str, ending: str, *numbers: Array) -> Iterator[tuple[str, Array]]:
        value, low, high = numbers
        yield name + ending, _rounded(value, np.round)
        if not self.stated:
            low, high = np.where(self.spans["missing"].to_numpy() != "", [low, high], np.nan)
        # A band is rounded outwards, so that what is printed is still a guarantee.
        yield f"{self._prefix}low{ending}", _rounded(low, np.floor if self.certified else np.round)
        yield f"{self._prefix}high{ending}", _rounded(high, np.ceil if self.certified else np.round)

    def _side(self, ending: str, least: Array, most: Array) -> Iterator[tuple[str, Array]]:
        if self.threshold is None:
            return
        found, prefix = sides(least, most, self.threshold), self._prefix
        if not self.stated:
            marks, prefix = np.select(found, _RECORDED, ""), ""
        elif self.certified:
            marks = np.where(self.spans["covered"], *(np.select(found, w, "") for w in (_PROVED, _UNPROVED)))
        else:
            marks = np.select(found, _SEARCHED, "")
        yield f"{prefix}side{ending}", np.where(np.isnan(least), "", marks)


def _rounded(values: Array, rounding: Any) -> Array:
    """To no more digits than are printed."""
    whole_digits = np.ceil(np.log10(np.maximum(np.abs(np.nan_to_num(values, posinf=1, neginf=1)), 1)))
    steps = 10.0 ** (_DIGITS - whole_digits)
    return rounding(values * steps) / steps
