"""A number of a few values, such as a stage, whose replicates were counted."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from robustsurv.data.schema import level_numbers
from robustsurv.outcomes import Array
from robustsurv.uncertainty.categories import CategoryVariable
from robustsurv.uncertainty.numbers import NumberVariable
from robustsurv.uncertainty.variable import Evidence


@dataclass(frozen=True, eq=False)
class GradedVariable(NumberVariable):
    """Its second reading follows the table of the pairs, and its error-free value is the nearest grade.

    A reading that is none of the grades has the errors of any other number.
    """

    def true(self, readings: Array, evidence: Evidence | None, scores: Array) -> Array:
        values = super().true(readings, evidence, scores)
        return self._tabled(readings, values, scores) if self.error.reference == "second" else values

    def second(self, readings: Array, true: Array, scores: Array) -> Array:
        values = super().second(readings, true, scores)
        return values if self.error.reference == "second" else self._tabled(readings, values, scores)

    def encoded(self, readings: Array, values: Array) -> list[tuple[int, Array]]:
        grades, rows = self._grades, np.isin(readings, self._grades) | np.isnan(readings)
        nearest = grades[np.searchsorted((grades[1:] + grades[:-1]) / 2, values)]
        return super().encoded(readings, np.where(rows[:, None], nearest, values))

    def _tabled(self, readings: Array, otherwise: Array, scores: Array) -> Array:
        rows, values = np.isin(readings, self._grades), otherwise.copy()
        places = self._category.disturbed(np.searchsorted(self._grades, readings[rows]), scores)
        values[rows] = self._grades[places]
        return values

    @cached_property
    def _category(self) -> CategoryVariable:
        error = self.error.as_category
        assert error is not None
        return CategoryVariable(self.name, self.schema, error, error, sorted(error.levels, key=float))

    @cached_property
    def _grades(self) -> Array:
        return level_numbers(self._category.levels)
