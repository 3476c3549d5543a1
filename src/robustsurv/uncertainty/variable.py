"""What the draws ask of each input, be it a number or a category."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import pandas as pd

from robustsurv.outcomes import Array

# A number's second readings are sorted into so many.
BINS = 8


class Evidence(NamedTuple):
    """What the other inputs' readings say of one input's normal score, for each of some rows.

    `from_levels` is the share of it that comes from inputs of a few values.
    """

    slope: Array
    curvature: float
    from_levels: float

    def at(self, scores: Array) -> Array:
        """The log-likelihood of scores of the shape (rows, any), up to a constant."""
        return scores * (self.slope[:, None] - self.curvature / 2 * scores)


class Variable(ABC):
    """One input with its error. Its values are numbers, or places among its levels, and NaN is a blank.

    In one call, the `readings` of the shape (rows,) are all blank or all known. `scores` are standard normal,
    one for each draw, and a higher one gives a higher value. Draws have the shape (rows, draws).
    """

    name: str

    @property
    @abstractmethod
    def is_exact(self) -> bool:
        """Whether a reading of it has no error."""

    @property
    @abstractmethod
    def noise_shares(self) -> tuple[float, float]:
        """The variance of the noise in its normal score: in the readings at hand, and the population's."""

    @property
    @abstractmethod
    def when_blank(self) -> "Variable | None":
        """What draws its missing values, or None if nothing is known of them."""

    @property
    def notes(self) -> list[str]:
        """Sentences on what had to be assumed."""
        return []

    @property
    def lacks_population(self) -> bool:
        """Whether its error-free values centre on the reading, for want of a population."""
        return False

    @abstractmethod
    def readings(self, frame: pd.DataFrame) -> Array:
        """Its values in rows that the model has read. -1 is a level that the model does not know."""

    @abstractmethod
    def scores(self, readings: Array) -> Array:
        """Their normal scores in the population, or 0 without one."""

    @abstractmethod
    def true(self, readings: Array, evidence: Evidence | None, scores: Array) -> Array:
        """Draws of the error-free value."""

    @abstractmethod
    def second(self, readings: Array, true: Array, scores: Array) -> Array:
        """A second reading for each draw of the `true` value."""

    @abstractmethod
    def disturbed(self, readings: Array, scores: Array) -> Array:
        """The readings with their own noise once more. Here the `scores` have the shape of the draws."""

    @abstractmethod
    def bins(self, values: Array) -> Array:
        """A whole number from 0 for each draw, the same for those of a row that are alike."""

    @abstractmethod
    def encoded(self, readings: Array, values: Array) -> list[tuple[int, Array]]:
        """Each encoded column that the draws fill, with its unscaled values. They are valid by the schema."""
