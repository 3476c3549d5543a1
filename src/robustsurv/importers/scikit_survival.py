"""A fitted model of scikit-survival, alone or at the end of a pipeline or a search."""

import warnings
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from robustsurv.errors import InputError, NoBoundsError
from robustsurv.importers.base import ImportedModel
from robustsurv.importers.pipelines.original import Original
from robustsurv.importers.pipelines.survival_models import certified_copy, risks, survival, without_curves
from robustsurv.importers.searched import fall_back
from robustsurv.models.plugins.pipelines import LINEAR_SCALERS


def from_sksurv(estimator: Any, X: Any) -> ImportedModel:
    """A copy of a fitted Cox model, boosting model or forest, with the steps that prepare its columns.

    If a step has no bounds, it warns and gives a model without a certificate.

    Args:
        estimator: The model, or a `Pipeline` or a fitted search that ends in it.
        X: The training rows as `estimator` takes them. They name the columns, and give `eps` its unit.
    """
    original = Original("from_sksurv", estimator, X)
    original.answered(partial(risks, original))
    if reason := without_curves(original.final):
        raise InputError(f"from_sksurv: {reason}.")
    _warn_if_overwritten(original)
    try:
        return certified_copy(original)
    except NoBoundsError as reason:
        times = getattr(original.final, "unique_times_", None)
        return fall_back(
            "from_sksurv",
            str(reason),
            partial(survival, original),
            original.rows,
            risk=partial(risks, original),
            categories=list(original.inputs.levels),
            follow_up=None if times is None else float(times[-1]),
        )


def _warn_if_overwritten(original: Original) -> None:
    """Rows that a new scaler would leave alone, and the fitted one would not, have been through it."""
    scaler = next(iter(original.transformers), None)
    if not isinstance(scaler, LINEAR_SCALERS) or scaler.copy or original.sparse:
        return
    x = original.frame.to_numpy(dtype=float)
    anew, fitted = clone(scaler).fit_transform(x.copy()), scaler.transform(original.taken(x))
    if np.allclose(anew, x, atol=1e-4, equal_nan=True) and not np.allclose(
        fitted, x, atol=1e-4, equal_nan=True
    ):
        warnings.warn(
            f"from_sksurv: X is already scaled: fitting {scaler!r} seems to have overwritten it. The copy "
            "predicts as the original does, but takes eps and each column's range from X. Give the raw rows.",
            RuntimeWarning,
            stacklevel=3,
        )
