"""An import compares its copy with the original, on the training rows and on moved ones."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from robustsurv.data.columns import as_frame, numbers
from robustsurv.data.new_rows import ExtrapolationWarning
from robustsurv.errors import UnsupportedError
from robustsurv.models.base import SurvivalModel

_MOST_ROWS = 500
# A moved number goes up to this share of the way to another row's, so it stays among the training values.
_FURTHEST = 0.5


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
    with warnings.catch_warnings(action="ignore", category=ExtrapolationWarning):
        refused = np.any([np.zeros(len(moved)), *(found.rows for found in model.refusals(moved))], axis=0)
    return pd.concat([kept, moved[~refused]], ignore_index=True)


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
