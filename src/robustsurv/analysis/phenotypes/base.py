"""What the phenotypers share, and the reading of their groups."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from robustsurv.analysis.arms import as_treated, check_events, check_rows
from robustsurv.data.columns import as_frame
from robustsurv.errors import InputError
from robustsurv.outcomes import Array, as_outcomes, check_aligned


@dataclass(kw_only=True, repr=False, eq=False)
class Phenotyper(BaseEstimator):
    """A subclass's `fit` sets `classes_`, the groups' labels, and `_membership` gives their probabilities."""

    def _membership(self, X: Any) -> Array:
        raise NotImplementedError

    def predict_proba(self, X: Any) -> Array:
        """Each patient's probability of each group, from their features alone.

        Args:
            X: The patients' raw columns, as a model's ``fit`` takes them.

        Returns:
            Shape (rows, groups), in the order of ``classes_``.

        Example:
            >>> from robustsurv.analysis import IntersectionalPhenotyper
            >>> from robustsurv.data.simulation import simulate
            >>> cohort = simulate(200)
            >>> IntersectionalPhenotyper(["arm"]).fit(cohort.X).predict_proba(cohort.X[:3]).shape
            (3, 3)
        """
        check_is_fitted(self, "classes_")
        return self._membership(X)

    def predict(self, X: Any) -> Array:
        """Each patient's likeliest group, from their features alone.

        Args:
            X: The patients' raw columns, as a model's ``fit`` takes them.

        Returns:
            Labels from ``classes_``, shape (rows,).

        Example:
            >>> import pandas as pd
            >>> from robustsurv.analysis import IntersectionalPhenotyper
            >>> X = pd.DataFrame({"age": [40, 50, 60, 70]})
            >>> IntersectionalPhenotyper(["age"]).fit(X).predict(X).tolist()
            ['age <= 50', 'age <= 50', 'age > 50', 'age > 50']
        """
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]


def as_groups(groups: ArrayLike, rows: int, name: str = "groups") -> pd.Categorical:
    """One label per row. The labels are sorted, unless `groups` is categorical and so has its own order."""
    if np.ndim(groups) != 1:
        raise InputError(
            f"{name} has the shape {np.shape(groups)}. Give one label per patient, as `predict` does."
        )
    labels = pd.Categorical(groups).remove_unused_categories()
    if len(labels) != rows:
        raise InputError(f"y has {rows} rows, but {name} has {len(labels)}.")
    if labels.isna().any():
        raise InputError(f"{name} is missing in {labels.isna().sum()} rows. Give them a label of their own.")
    if labels.categories.dtype.kind == "f" and (labels.categories % 1 != 0).any():
        raise InputError(f"{name} holds fractions. Give labels, as `predict` does, not probabilities.")
    return labels


def group_name(label: object) -> str:
    """A label as tables and figures show it."""
    return label if isinstance(label, str) else f"Group {label}"


def checked_treatment(X: Any, y: Any, treated: ArrayLike) -> Array:
    """`treated` as booleans, if a response to it can be learnt from `X` and `y`."""
    check_aligned(X=X, y=y, treated=treated)
    frame, outcomes, arm = as_frame(X), as_outcomes(y), as_treated(treated)
    check_rows("X", len(frame), arm)
    check_rows("y", len(outcomes), arm)
    check_events(outcomes, arm, "no response to the treatment can be learnt")
    for name, column in frame.items():
        if column.nunique() == 2 and column[arm].nunique() == column[~arm].nunique() == 1:
            raise InputError(f'X: column "{name}" is the treatment itself. Leave it out of X.')
    return arm
