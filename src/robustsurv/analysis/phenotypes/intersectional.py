"""Groups from every combination of a few named columns."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count, pairwise
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from robustsurv.analysis.phenotypes.base import Phenotyper
from robustsurv.data.columns import as_frame, is_numeric, labels, numbers
from robustsurv.data.new_rows import UnseenCategoryWarning
from robustsurv.errors import InputError, unknown
from robustsurv.outcomes import Array, as_times

OTHER = "other"


@dataclass(repr=False, eq=False)
class IntersectionalPhenotyper(Phenotyper):
    """One group per combination in the training rows, with a label such as ``"age > 65, stage = II"``.

    A missing value is a level of its own. A new patient whose combination is unknown goes to the last
    group, ``"other"``, with an `UnseenCategoryWarning`.

    Args:
        columns: Numbers are cut into bins, unless they have only two values. Categories keep their levels.
        quantiles: Where the training rows' numbers are cut. A bin holds its upper end.

    Attributes:
        cuts_: The cuts of each binned column, in its own unit.

    Example:
        >>> import pandas as pd
        >>> from robustsurv.analysis import IntersectionalPhenotyper
        >>> X = pd.DataFrame({"age": [40, 50, 60, 70], "sex": ["f", "f", "f", "m"]})
        >>> IntersectionalPhenotyper(["age", "sex"]).fit(X).classes_.tolist()
        ['age <= 50, sex = f', 'age > 50, sex = f', 'age > 50, sex = m', 'other']
    """

    columns: Sequence[str]
    quantiles: Sequence[float] = (0.5,)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the cuts, and the combinations that occur.

        Args:
            X: The patients' raw columns, as a model's ``fit`` takes them.
            y: Ignored.

        Returns:
            The phenotyper itself, fitted.
        """
        quantiles = as_times(self.quantiles, "IntersectionalPhenotyper: quantiles")
        if (quantiles > 1).any() or not (inner := quantiles[(quantiles > 0) & (quantiles < 1)]).size:
            raise InputError(
                f"IntersectionalPhenotyper: quantiles must lie between 0 and 1, such as (0.25, 0.75), "
                f"not {self.quantiles!r}."
            )
        frame = self._select(X)
        self.cuts_: dict[str, Array] = {}
        for name, column in frame.items():
            if is_numeric(column) and column.nunique() > 2:
                values = numbers(column.dropna())
                cuts = np.quantile(values, inner, method="inverted_cdf")
                # A cut at the largest value would part nobody, so it moves to the value below.
                self.cuts_[name] = np.unique(np.minimum(cuts, np.unique(values)[-2]))
        levels = self._levels(frame)
        ordered = _join(levels)[np.lexsort([level.codes for level in reversed(levels)])]
        self.classes_ = np.array([*pd.unique(ordered), OTHER], dtype=object)
        return self

    def predict(self, X: Any) -> Array:
        check_is_fitted(self, "classes_")
        return self.classes_[self._positions(X)]

    def _membership(self, X: Any) -> Array:
        return (self._positions(X)[:, None] == np.arange(len(self.classes_))).astype(float)

    def _positions(self, X: Any) -> Array:
        combinations = _join(self._levels(self._select(X)))
        position = pd.Index(self.classes_).get_indexer(combinations)
        if (unseen := position < 0).any():
            warnings.warn(
                f"{unseen.sum()} rows have a combination not seen in training, such as "
                f'"{combinations[unseen][0]}". Their group is "{OTHER}".',
                UnseenCategoryWarning,
                stacklevel=3,
            )
        return position % len(self.classes_)

    def _select(self, X: Any) -> pd.DataFrame:
        frame = as_frame(X)
        names = [self.columns] if isinstance(self.columns, str) else list(map(str, self.columns))
        if not names:
            raise InputError("IntersectionalPhenotyper: columns is empty. Name at least one column of X.")
        for name in names:
            if name not in frame:
                raise InputError(f"IntersectionalPhenotyper: {unknown('column', name, frame.columns)}")
        return frame[list(dict.fromkeys(names))]

    def _levels(self, frame: pd.DataFrame) -> list[pd.Categorical]:
        levels = []
        for name, column in frame.items():
            if name in self.cuts_:
                codes, names = (
                    np.searchsorted(self.cuts_[name], numbers(column)),
                    _bins(name, self.cuts_[name]),
                )
            else:
                codes, seen = pd.factorize(labels(column), sort=True)
                names = [f"{name} = {level}" for level in seen]
            codes = np.where(column.isna(), len(names), codes)
            levels.append(pd.Categorical.from_codes(codes, [*names, f"{name} missing"]))
        return levels


def _join(levels: list[pd.Categorical]) -> Array:
    return np.array([", ".join(row) for row in zip(*levels, strict=True)], dtype=object)


def _bins(name: str, cuts: Array) -> list[str]:
    """With as many digits as it takes to tell the cuts apart."""
    digits = next(digits for digits in count(6) if len({f"{cut:.{digits}g}" for cut in cuts}) == len(cuts))
    ends = [f"{cut:.{digits}g}" for cut in cuts]
    between = [f"{low} < {name} <= {high}" for low, high in pairwise(ends)]
    return [f"{name} <= {ends[0]}", *between, f"{name} > {ends[-1]}"]
