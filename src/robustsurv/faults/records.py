"""What a fault is given: the rows as they were recorded, and a way to read them with an `Uncertainty`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from robustsurv.data.columns import numbers
from robustsurv.data.population import nearest_covariance
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.data.schema import Schema, level_codes, level_numbers
from robustsurv.outcomes import Array
from robustsurv.uncertainty.categories import CategoryVariable
from robustsurv.uncertainty.errors import CategoryError, NumberError
from robustsurv.uncertainty.uncertainty import Uncertainty


@dataclass(frozen=True, eq=False)
class Records:
    """The rows that a fault is to spoil.

    Attributes:
        frame: The raw columns as they were recorded. Do not change it in place.
        preprocessor: Fitted on the training rows.
        rng: Draw from this alone. It depends on the seed and not on the model, so that all methods meet the
            same faults.
        second: A second reading of some columns, for the same rows, if the table has any.

    Example:
        >>> import numpy as np
        >>> from robustsurv import Preprocessor, Uncertainty
        >>> from robustsurv.data.simulation import simulate
        >>> from robustsurv.faults.records import Records
        >>> X = simulate(200).X
        >>> records = Records(X, Preprocessor().fit(X), np.random.default_rng(0))
        >>> list(records.deviations)
        ['x0', 'x1', 'x2', 'x3']
    """

    frame: pd.DataFrame
    preprocessor: Preprocessor
    rng: np.random.Generator
    second: pd.DataFrame | None = None

    @cached_property
    def deviations(self) -> dict[str, float]:
        """Each number's standard deviation in the training rows. One of two values counts as a category."""
        fitted = self.preprocessor
        own = zip(fitted.numeric_, fitted.deviation_.tolist(), strict=False)
        varies = dict(zip(fitted.numeric_, np.ptp(fitted.schema_.extremes, axis=0) > 0, strict=True))
        return {name: size for name, size in own if varies[name] and name not in fitted.schema_.two_valued}

    @cached_property
    def shares(self) -> dict[str, dict[str, float]]:
        """For each category, the share of these rows at each of the training rows' levels."""
        schema, found = self.preprocessor.schema_, {}
        for name in (*schema.levels, *schema.two_valued):
            levels = CategoryVariable.of(name, schema, CategoryError(), None).levels
            counts = np.bincount(level_codes(self.frame[name], levels) + 1, minlength=len(levels) + 1)[1:]
            found[name] = dict(zip(levels, (counts / max(counts.sum(), 1)).tolist(), strict=True))
        return found

    def with_columns(self, columns: Mapping[str, Any]) -> pd.DataFrame:
        """The rows with other values in some columns.

        Args:
            columns: By name, one value for each row.

        Returns:
            A new dataframe.

        Example:
            >>> import numpy as np
            >>> import pandas as pd
            >>> from robustsurv import Preprocessor
            >>> from robustsurv.faults.records import Records
            >>> X = pd.DataFrame({"age": [41, 58, 66]})
            >>> records = Records(X, Preprocessor().fit(X), np.random.default_rng(0))
            >>> records.with_columns({"age": X["age"].round(-1)})["age"].tolist()
            [40, 60, 70]
        """
        return self._frame({**dict(self.frame.items()), **columns}, self.frame.index)

    def misread(self, uncertainty: Uncertainty) -> pd.DataFrame:
        """One reading of each row with these errors, taking its recorded values for the true ones.

        A number is kept within the uncertainty's ``ranges``, and is not rounded. Blanks stay, and so does a
        level that the training rows lack.

        Args:
            uncertainty: The errors, in the columns' own units.

        Returns:
            A new dataframe.

        Example:
            >>> import numpy as np
            >>> import pandas as pd
            >>> from robustsurv import Preprocessor, Uncertainty
            >>> from robustsurv.faults.records import Records
            >>> X = pd.DataFrame({"sbp": [120, 135, 160]})
            >>> records = Records(X, Preprocessor().fit(X), np.random.default_rng(0))
            >>> records.misread(Uncertainty({"sbp": "bias:5"}))["sbp"].tolist()
            [125.0, 140.0, 165.0]
        """
        return self.with_columns(self.misread_columns(uncertainty))

    def misread_columns(self, uncertainty: Uncertainty) -> dict[str, Array]:
        """The columns that `misread` changes."""
        lab = uncertainty.for_columns(self.preprocessor.schema_)
        names, changed = lab.columns, {}
        scores = self.rng.standard_normal((len(names), len(self.frame)))
        if lab.correlations:
            scores = np.linalg.cholesky(nearest_covariance(lab.correlation(names), 1e-9)) @ scores
        for name, own in zip(names, scores, strict=True):
            if isinstance(error := lab.errors[name], NumberError):
                changed[name] = self._number(name, error, own, *lab.ranges.get(name, (None, None)))
            else:
                changed[name] = self._category(name, error, own)
        return changed

    def stacked(self, draws: Sequence[pd.DataFrame | dict[str, Array]]) -> pd.DataFrame:
        """The `draws` one below another. Each is all of its rows, or only the columns that it changes."""
        first = draws[0]
        if not all(isinstance(each, dict) and each.keys() == first.keys() for each in draws):
            frames = [self.with_columns(each) if isinstance(each, dict) else each for each in draws]
            return pd.concat(frames, ignore_index=True)
        rows = np.tile(np.arange(len(self.frame)), len(draws))
        return self._frame(
            {
                name: np.concatenate([each[name] for each in draws]) if name in first else own.values[rows]
                for name, own in self.frame.items()
            }
        )

    def _frame(self, columns: Mapping[Any, Any], index: pd.Index | None = None) -> pd.DataFrame:
        frame = pd.DataFrame(columns, index)
        frame.attrs = self.frame.attrs
        return frame

    def _number(
        self, name: str, error: NumberError, scores: Array, low: float | None, high: float | None
    ) -> Array:
        recorded, noise = numbers(self.frame[name]), error.noise or error.second_noise
        read = error.biased(
            error.scale.added(recorded, (noise.at_scores(scores) if noise else 0) + error.drift)
        )
        # A value that was recorded outside its range only cannot go further out.
        low, high = -np.inf if low is None else low, np.inf if high is None else high
        return read.clip(np.fmin(low, recorded), np.fmax(high, recorded))

    def _category(self, name: str, error: CategoryError, scores: Array) -> Array:
        if name not in self._categories or self._categories[name].variable.error != error:
            self._categories[name] = _Category.of(self.frame[name], self.preprocessor.schema_, error)
        variable, codes, recorded, levels = self._categories[name]
        read = variable.disturbed(codes, scores[:, None])[:, 0]
        return np.where(codes < 0, recorded, levels[read])

    @cached_property
    def _categories(self) -> dict[str, "_Category"]:
        """Most faults give a category the same error in every draw."""
        return {}


class _Category(NamedTuple):
    """A column under an error: each row's place among the `levels` or -1, and its `recorded` value."""

    variable: CategoryVariable
    codes: Array
    recorded: Array
    levels: Array

    @classmethod
    def of(cls, column: pd.Series, schema: Schema, error: CategoryError) -> Self:
        variable = CategoryVariable.of(column.name, schema, error, None)
        codes = level_codes(column, variable.levels)
        if column.name not in schema.levels:
            return cls(variable, codes, numbers(column), level_numbers(variable.levels))
        return cls(variable, codes, column.to_numpy(object), np.array(variable.levels, object))
