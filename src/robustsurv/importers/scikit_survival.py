"""A fitted Cox model of scikit-survival, as its coefficients and its baseline."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sksurv.linear_model import CoxnetSurvivalAnalysis, CoxPHSurvivalAnalysis

from robustsurv.errors import InputError, UnsupportedError
from robustsurv.importers.base import ImportedModel, training_rows
from robustsurv.models.plugins.pipelines import LINEAR_SCALERS, steps_of
from robustsurv.models.semiparametric import linear_state
from robustsurv.outcomes import Array

_CHECKED_CURVES = 50


def from_sksurv(estimator: Any, X: Any) -> ImportedModel:
    """A copy of a fitted `CoxPHSurvivalAnalysis` or `CoxnetSurvivalAnalysis`, alone or after scalers.

    Args:
        X: The training rows as `estimator` takes them. They name the columns, and give `eps` its unit.
    """
    *scalers, cox = steps_of(estimator)
    for step in scalers:
        if type(step) not in LINEAR_SCALERS or getattr(step, "clip", False):
            raise UnsupportedError(
                f"from_sksurv: {step!r} is not a linear scaler. Transform X with it, and import the rest."
            )
    if type(cox) not in (CoxPHSurvivalAnalysis, CoxnetSurvivalAnalysis):
        raise UnsupportedError(f"from_sksurv: {type(cox).__name__} is not a Cox model of scikit-survival.")
    if not hasattr(cox, "coef_"):
        raise InputError(f"from_sksurv: this {type(cox).__name__} is not fitted yet.")
    if not getattr(cox, "fit_baseline_model", True):
        raise InputError(
            "from_sksurv: this model has no survival curves. Fit it with fit_baseline_model=True."
        )
    names = getattr(estimator, "feature_names_in_", None)
    rows, preprocessor = training_rows(X, names)
    if rows.shape[1] != estimator.n_features_in_:
        raise InputError(
            f"from_sksurv: X has {rows.shape[1]} columns, but the model takes {estimator.n_features_in_}."
        )

    def fresh(values: Array) -> Any:
        """A copy for each call, since a scaler with ``copy=False`` overwrites what it is given."""
        return values.copy() if names is None else pd.DataFrame(values.copy(), columns=names)

    x = rows.to_numpy()
    if scalers and not scalers[0].copy:
        _warn_if_overwritten(scalers[0], x, fresh)
    # The model is affine, so the mean row and one step along each column tell all of it.
    steps = preprocessor.offset_ + np.vstack([np.zeros(rows.shape[1]), np.diag(preprocessor.divisor_)])
    risk = estimator.predict(fresh(steps))
    (hazard,) = estimator.predict_cumulative_hazard_function(fresh(steps[:1]))
    with np.errstate(divide="ignore"):
        log_baseline = np.log(hazard(hazard.x)) - risk[0]
    baseline = {"baseline_times": np.array(hazard.x, dtype=float), "baseline_log_hazard": log_baseline}
    state = linear_state(risk[1:] - risk[0]) | {"bias_0": risk[:1], "slope": np.zeros(())} | baseline
    model = ImportedModel().restore(preprocessor, state, 0)
    some = x[:: max(len(x) // _CHECKED_CURVES, 1)]
    curves = [curve(hazard.x) for curve in estimator.predict_survival_function(fresh(some))]
    for what, copied, original in (
        ("risks", model.predict(x), estimator.predict(fresh(x))),
        ("survival curves", model.predict_survival(some, hazard.x), np.array(curves)),
    ):
        if not np.allclose(copied, original, rtol=1e-6, atol=1e-6):
            raise UnsupportedError(
                f"from_sksurv: the copy's {what} differ from the original's on X, by up to "
                f"{np.abs(copied - original).max():.2g}. Fit the original again after a StandardScaler, and "
                "leave its methods as they are."
            )
    return model


def _warn_if_overwritten(scaler: Any, x: Array, fresh: Callable[[Array], Any]) -> None:
    """Rows that a new scaler would leave alone, and the fitted one would not, have been through it."""
    if np.allclose(clone(scaler).fit_transform(fresh(x)), x, atol=1e-4) and not np.allclose(
        scaler.transform(fresh(x)), x, atol=1e-4
    ):
        warnings.warn(
            f"from_sksurv: X is already scaled: fitting {scaler!r} seems to have overwritten it. The copy "
            "predicts as the original does, but takes eps and each column's range from X. Give the raw rows.",
            RuntimeWarning,
            stacklevel=3,
        )
