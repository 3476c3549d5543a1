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

    These parts of scikit-survival and scikit-learn have a certificate:

    - The linear models ``CoxPHSurvivalAnalysis``, ``CoxnetSurvivalAnalysis`` at its last alpha, and
      ``ComponentwiseGradientBoostingSurvivalAnalysis``.
    - The trees ``GradientBoostingSurvivalAnalysis``, ``SurvivalTree``, ``RandomSurvivalForest`` and
      ``ExtraSurvivalTrees``.
    - ``Pipeline``, ``ColumnTransformer``, ``FeatureUnion``, ``FrozenEstimator``, and grid, randomised and
      halving searches.
    - ``SimpleImputer``, ``MissingIndicator``, both libraries' ``OneHotEncoder``, ``OrdinalEncoder`` and
      ``TargetEncoder``.
    - The standard, min-max, max-abs and robust scalers, ``SplineTransformer``, ``KBinsDiscretizer``,
      ``Binarizer``, ``PolynomialFeatures``, ``PowerTransformer``, ``PCA`` and feature selectors.
    - A ``FunctionTransformer`` that does arithmetic on each cell, with NumPy's logs, ``exp``, ``expm1``,
      ``sqrt``, ``square``, ``abs``, ``minimum``, ``maximum`` and ``clip``.

    Any other step, and any subclass of these, raises an `UncertifiedWarning` that names it, and gives a model
    that is only searched. A model without survival curves is refused, and the error names the option that
    gives it some, such as ``fit_baseline_model``. The copy reads rows as follows:

    - Columns match by name if the original was fitted with names. One that an encoder reads is a category,
      even if it holds numbers. Every other column is a number, even a boolean.
    - Missing values go as in the original. Where that would refuse one, the copy fills in the training mean
      or the commonest level. A code that the original reads as missing, such as -99, has no error.
    - A new level is encoded as the original encodes it. If that has no value for it, the row is refused.
    - Before the first training time the copy's survival is 1, where scikit-survival repeats its first value.
      A spline with ``extrapolation="error"`` goes on beyond its knots.
    - A float32 column is rounded as in the original, whatever type later rows have. A band holds the
      original's answers both for float32 rows and for float64 ones.

    The import never changes `X`. A scaler with ``copy=False`` overwrites the rows that it is fitted on, so
    fit it on a copy. Rows that are already scaled raise a warning.

    Args:
        estimator: The model, or a `Pipeline`, a fitted search or a scorer wrapper that ends in it.
        X: The training rows as `estimator` takes them. They name the columns, and give `eps` its unit.

    Returns:
        A fitted model with the methods of `SurvivalModel`. Tolerances are in the units of `X`.

    Example:
        >>> import numpy as np
        >>> from sklearn.pipeline import make_pipeline
        >>> from sklearn.preprocessing import StandardScaler
        >>> from sksurv.linear_model import CoxPHSurvivalAnalysis
        >>> from robustsurv import from_sksurv
        >>> from robustsurv.data.simulation import simulate
        >>> cohort = simulate(200)
        >>> X = cohort.X[["x0", "x1"]]
        >>> pipeline = make_pipeline(StandardScaler(), CoxPHSurvivalAnalysis()).fit(X, cohort.y)
        >>> np.allclose(from_sksurv(pipeline, X).predict(X), pipeline.predict(X))
        True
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
