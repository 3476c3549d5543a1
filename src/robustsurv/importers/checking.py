"""An import compares its copy with the original, on the training rows and on moved ones."""

import warnings
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from robustsurv.data.columns import as_frame, numbers
from robustsurv.data.new_rows import ExtrapolationWarning, refused
from robustsurv.errors import NoBoundsError, UnsupportedError
from robustsurv.models.base import SurvivalModel
from robustsurv.outcomes import Array

_MOST_ROWS = 500
# A moved number goes up to this share of the way to another row's, so it stays among the training values.
_FURTHEST = 0.5
# What float32 may cost a smooth model.
_SINGLE_ROUNDING = 1e-4


def trial_rows(model: SurvivalModel, X: Any) -> pd.DataFrame:
    """Training rows, and as many moved ones, with all the columns of `X` and its own types of level.

    A moved row takes its categories from other rows. One that the model has no answer for is left out.
    """
    frame, random = as_frame(X), np.random.default_rng(0)
    kept = frame.iloc[np.sort(random.permutation(len(frame))[:_MOST_ROWS])].reset_index(drop=True)
    moved, preprocessor = kept.copy(), model.preprocessor_
    for name in preprocessor.columns_:
        other = frame[name].iloc[random.integers(len(frame), size=len(kept))].reset_index(drop=True)
        if name in preprocessor.numeric_:
            own = numbers(kept[name])
            moved[name] = own + np.nan_to_num(numbers(other) - own) * random.uniform(0, _FURTHEST, len(kept))
        else:
            moved[name] = other
    return pd.concat([kept, answered_rows(model, moved)], ignore_index=True)


def answered_rows(model: SurvivalModel, rows: pd.DataFrame) -> pd.DataFrame:
    """Those that the model does not refuse."""
    with warnings.catch_warnings(action="ignore", category=ExtrapolationWarning):
        return rows[~refused(model.refusals(rows), len(rows))]


def check_types(answer: Callable[[pd.DataFrame], Array], frame: pd.DataFrame, names: Collection[str]) -> None:
    """A copy computes in float64. So the original's `answer` must not depend on the types of these columns.

    In float32 a value can round to the other side of a threshold, and a small integer's square overflows.
    """
    narrow = [name for name in names if frame[name].dtype.kind in "iuf" and frame[name].dtype != float]
    if not narrow:
        return
    own, wide = answer(frame), answer(frame.assign(**{name: numbers(frame[name]) for name in narrow}))
    if not np.allclose(own, wide, rtol=_SINGLE_ROUNDING, atol=_SINGLE_ROUNDING, equal_nan=True):
        types = " and ".join(sorted({str(frame[name].dtype) for name in narrow}))
        raise NoBoundsError(
            f"it gives other answers for {types} columns than for the same values in float64. Convert them "
            "with astype(float), and fit it again"
        )


def check_copy(
    importer: str, what: str, copied: ArrayLike, original: ArrayLike, tolerance: float = 1e-6
) -> None:
    """Refuse a copy whose `what`, such as "risks", differ by more than `tolerance` times 1 + their size."""
    copied, original = np.asarray(copied, dtype=float), np.asarray(original, dtype=float)
    if not (close := np.isclose(copied, original, rtol=tolerance, atol=tolerance)).all():
        raise UnsupportedError(
            f"{importer}: the copy's {what} differ from the original's, by up to "
            f"{np.abs(copied - original)[~close].max():.2g}. Give X as the original took it, and leave the "
            "original's methods as they are. from_function takes any model, without a certificate."
        )
