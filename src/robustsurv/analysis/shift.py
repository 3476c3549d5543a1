"""Covariate shift: weights that make the source rows resemble a target population, and fitting with them."""

import math
import warnings
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import log_expit, logit, ndtri, softmax
from scipy.stats import rankdata
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import has_fit_parameter

from robustsurv.analysis.arms import LEAST_EFFECTIVE_SHARE, Covariates, OverlapWarning, effective_size
from robustsurv.data.columns import as_frame, has_names, is_numeric, labels
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.errors import InputError, UndefinedError, UnsupportedError
from robustsurv.outcomes import Array, as_outcomes, as_weights, check_aligned

# Trees can give a chance of exactly 0 or 1.
_CERTAIN = 1e-6
# The shares of target rows unlike any source row at which weights become doubtful, and meaningless.
_DOUBTFUL, _SEPARATE = 0.1, 0.9


@dataclass(frozen=True)
class ImportanceWeights:
    """What `importance_weights` found. Our models take it as a `sample_weight`.

    Attributes:
        tempering: The power to which the ratios are raised.
        auc: How well the classifier tells the domains apart, out of fold. 0.5 means that it found no shift.
        log_ratio, target_log_ratio: The log of the target's density over the source's, at each source row and
            at each target row, in the order given.
        gaps: Each source row minus the target's mean, by encoded column, in standard deviations of all rows.

    Example:
        >>> from robustsurv.analysis import importance_weights
        >>> from robustsurv.data.shifted import simulate_shift
        >>> drawn = simulate_shift(600, shift=0.5)
        >>> weights = importance_weights(drawn.source.X, drawn.target.X)
        >>> round(weights.tempered(0).effective_size) == len(drawn.source.X)
        True
    """

    tempering: float
    auc: float
    log_ratio: Array = field(repr=False)
    target_log_ratio: Array = field(repr=False)
    gaps: pd.DataFrame = field(repr=False)

    def __post_init__(self) -> None:
        _check_tempering(self.tempering)

    @property
    def weights(self) -> Array:
        """The ratio to the power of `tempering`, scaled to a mean of 1."""
        return softmax(self.tempering * self.log_ratio) * len(self.log_ratio)

    @property
    def effective_size(self) -> float:
        """How many equally weighted rows the source is worth.

        It is Kish's measure: the squared sum of the weights over the sum of their squares.
        """
        return effective_size(self.weights)

    @property
    def uncovered(self) -> float:
        """The share of target rows whose ratio exceeds every source row's."""
        return float((self.target_log_ratio > self.log_ratio.max()).mean())

    @property
    def balance(self) -> pd.DataFrame:
        """The source's mean minus the target's, `unadjusted` and `adjusted`, in standard deviations."""
        gaps = self.gaps.to_numpy()
        means = {"unadjusted": gaps.mean(axis=0), "adjusted": np.average(gaps, 0, self.weights)}
        return pd.DataFrame({"covariate": self.gaps.columns, **means})

    def tempered(self, tempering: float) -> "ImportanceWeights":
        """The same ratios under another power.

        Args:
            tempering: From 0, for equal weights, to 1, for the whole correction.

        Returns:
            New `ImportanceWeights`. Nothing is fitted again.
        """
        return replace(self, tempering=tempering)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.weights, dtype)


def importance_weights(
    X_source: Any,
    X_target: Any,
    *,
    tempering: float = 1.0,
    classifier: Any = None,
    folds: int = 5,
    groups: ArrayLike | None = None,
    random_state: int = 0,
) -> ImportanceWeights:
    """Weigh each source row by its odds of being a target row (Shimodaira, 2000). No outcomes are needed.

    A row's odds come from a classifier that has not seen it, since a flexible one would recognise it.

    Weights assume that the outcome and the censoring depend on the covariates alike in both domains, so they
    cannot correct an effect of the domain itself.

    The default classifier is fitted twice: to the columns, and to their normal scores (ranks mapped to a
    normal distribution) with the squares of those. The second sees a shift in spread, and is not upset by a
    far value. It is taken if its out-of-fold likelihood is better by three standard errors. Neither sees a
    shift that lies only in how columns go together, which needs a `classifier` of trees.

    An `OverlapWarning` is raised if over 10% of the target rows have higher odds than every source row, or if
    the weights leave the source under a tenth of its size.

    Args:
        X_source, X_target: Raw columns. Those of the source are used.
        tempering: The power of the odds, from 0 (equal weights) to 1 (the whole correction).
        classifier: Any of scikit-learn's with `predict_proba`. It gets imputed, encoded and standardised
            columns. By default a ridge logistic regression on the columns, or, where that is clearly worse,
            on their normal scores and the squares of those.
        folds: The number of folds in which the classifier is cross-fitted.
        groups: Each source row's patient. A patient's rows share a fold.
        random_state: Seeds the folds, and a classifier that has no seed.

    Returns:
        `ImportanceWeights`, which also serve as the ``sample_weight`` of a model's ``fit``.

    Raises:
        InputError: The target lacks a column, has no value in it, or stores it as another type.
        UndefinedError: 90% or more of the target rows have higher odds than every source row, as when a
            column marks the domain.

    Example:
        >>> from robustsurv.analysis import importance_weights
        >>> from robustsurv.data.shifted import simulate_shift
        >>> drawn = simulate_shift(600, shift=0.5)
        >>> weights = importance_weights(drawn.source.X, drawn.target.X)
        >>> weights.auc > 0.5, weights.effective_size < len(drawn.source.X)
        (True, True)
    """
    _check_tempering(tempering)
    check_aligned(X_source=X_source, groups=groups)
    encoded, sources = _encode(X_source, X_target), len(as_frame(X_source))
    x, generator = encoded.values, np.random.default_rng(random_state)
    in_target = np.arange(len(x)) >= sources
    patients = {"X_source": _patients(groups, sources), "X_target": np.arange(len(x) - sources)}
    split = PredefinedSplit(np.concatenate([_deal(*each, folds, generator) for each in patients.items()]))
    if classifier is None:
        log_odds = _default_log_odds(x, in_target, split)
    else:
        log_odds = _log_odds(_seeded(classifier, random_state), x, in_target, split)
    log_ratio = log_odds - logit(in_target.mean())
    gaps = pd.DataFrame(x[:sources] - x[sources:].mean(axis=0), columns=encoded.names)
    auc = float(roc_auc_score(in_target, log_ratio))
    result = ImportanceWeights(tempering, auc, log_ratio[:sources], log_ratio[sources:], gaps)
    _check_overlap(result)
    return result


def fit_weighted(
    model: Any,
    X: Any,
    y: Any,
    weights: ImportanceWeights | ArrayLike,
    *,
    resample: float | None = None,
    groups: ArrayLike | None = None,
    random_state: int = 0,
) -> Any:
    """A copy of `model`, fitted with the weights in its loss, or on rows drawn in proportion to them.

    A draw is systematic: each row comes as often as its weight asks, rounded up or down. Copies count as rows
    for a ridge penalty or a forest's leaf size, so prefer weighting where a model has it. Recurrent models
    cannot be resampled.

    Args:
        model: One of ours, a `Pipeline`, or any estimator in scikit-survival's style.
        X: The patients' raw columns, as a model's ``fit`` takes them.
        y: A dataframe with `time` and `event`, or a scikit-survival structured array. One row per patient.
        weights: The result of `importance_weights`, or one number per row.
        resample: Draws this many times the number of rows, with repeats. That adds noise, but it also serves
            a model that takes no `sample_weight`.
        groups: Each row's patient. A patient's rows, and a row's copies, are held out together.
        random_state: Seeds the draw.

    Returns:
        The fitted copy.

    Example:
        >>> from robustsurv.analysis import fit_weighted, importance_weights
        >>> from robustsurv.data.shifted import simulate_shift
        >>> from robustsurv.models import Cox
        >>> drawn = simulate_shift(600, shift=0.5)
        >>> weights = importance_weights(drawn.source.X, drawn.target.X)
        >>> model = fit_weighted(Cox(), drawn.source.X, drawn.source.y, weights.tempered(0.5))
        >>> model.score(drawn.target.X, drawn.target.y) > 0.6
        True
    """
    last, prefix = model, ""
    while isinstance(last, Pipeline):
        last, prefix = last[-1], f"{prefix}{last.steps[-1][0]}__"
    check_aligned(X=X, y=y, weights=weights, groups=groups)
    name, rows, outcomes = type(last).__name__, len(as_frame(X)), as_outcomes(y)
    if len(outcomes) != rows:
        raise InputError(f"X has {rows} rows, but y has {len(outcomes)}.")
    weight, patient = as_weights(weights, rows), _patients(groups, rows)
    if resample is None:
        if not has_fit_parameter(last, "sample_weight"):
            raise UnsupportedError(f"{name} takes no sample_weight. Draw its rows instead, with resample=1.")
        extra = {"sample_weight": weight} | ({} if groups is None else {"groups": patient})
    else:
        if not (isinstance(resample, Real) and 1 / rows <= resample < math.inf):
            raise InputError(f"resample must be a multiple of the rows, such as 1 or 10, not {resample!r}.")
        if "sequences" in getattr(last, "abilities", ()):
            raise UnsupportedError(f"{name} reads whole histories, which a draw would break. Omit resample.")
        drawn = _draw(weight, round(resample * rows), random_state)
        X = _safe_indexing(nw.from_native(X).lazy().collect().to_pandas() if has_names(X) else X, drawn)
        outcomes, extra = outcomes[drawn], {"groups": patient[drawn]}
    taken = {prefix + key: values for key, values in extra.items() if has_fit_parameter(last, key)}
    return clone(model).fit(X, outcomes.structured(), **taken)


def _draw(weight: Array, size: int, seed: int) -> Array:
    """Systematic resampling: each row comes as often as its weight asks, rounded up or down at random."""
    generator = np.random.default_rng(seed)
    order = generator.permutation(np.flatnonzero(weight))
    ends = weight[order].cumsum()
    points = (np.arange(size) + generator.random()) / size
    return order[np.searchsorted(ends / ends[-1], points)]


def _check_tempering(tempering: float) -> None:
    if not (isinstance(tempering, Real) and 0 <= tempering <= 1):
        raise InputError(f"tempering must be a number from 0 (equal weights) to 1, not {tempering!r}.")


def _encode(X_source: Any, X_target: Any) -> Covariates:
    """The source rows, then the target rows."""
    place = "X_source"
    try:
        reader = Preprocessor().fit(X_source)
        source, place = as_frame(X_source), "X_target"
        target = reader.select(X_target)
        for name in reader.columns_:
            if target[name].isna().all():
                raise InputError(f'X: column "{name}" has no value. Drop it from the source.')
            if is_numeric(target[name]) != (name in reader.numeric_):
                raise InputError(f'X: column "{name}" is numeric in only one domain. Give both one type.')
        both = pd.DataFrame(np.vstack([reader.raw_numbers(source), reader.raw_numbers(target)]))
    except InputError as error:
        raise InputError(f"{place}{str(error).removeprefix('X')}") from error
    levels = {name: np.append(labels(source[name]), labels(target[name])) for name in reader.levels_}
    return Covariates.of(both.set_axis(reader.numeric_, axis=1).join(pd.DataFrame(levels)))


def _patients(groups: ArrayLike | None, rows: int) -> Array:
    """Each row's patient, numbered from 0."""
    if groups is None:
        return np.arange(rows)
    if np.shape(groups) != (rows,) or pd.isna(np.asarray(groups)).any():
        raise InputError(f"groups must give a patient for each of the {rows} source rows, with none missing.")
    return pd.factorize(np.asarray(groups))[0]


def _deal(name: str, patient: Array, folds: int, generator: np.random.Generator) -> Array:
    """Each row's fold."""
    if not (isinstance(folds, Integral) and folds >= 2):
        raise InputError(f"folds must be a whole number, 2 or more, not {folds!r}.")
    if (count := patient.max() + 1) < folds:
        raise InputError(f"{name} has {count} patients, too few for {folds} folds. Give more of them.")
    return (generator.permutation(count) % folds)[patient]


def _log_odds(classifier: Any, x: Array, in_target: Array, split: PredefinedSplit) -> Array:
    chance = cross_val_predict(classifier, x, in_target, cv=split, method="predict_proba")
    return logit(chance[:, 1].clip(_CERTAIN, 1 - _CERTAIN))


def _default_log_odds(x: Array, in_target: Array, split: PredefinedSplit) -> Array:
    """A linear fit misses a shift in spread, and any shift in a column that one far value has squeezed.

    Normal scores and their squares show both. They are taken if they fit better by three standard errors.
    """
    scores = ndtri((rankdata(x, axis=0) - 0.5) / len(x))
    linear, curved = (
        _log_odds(LogisticRegression(max_iter=1000), columns, in_target, split)
        for columns in (x, StandardScaler().fit_transform(np.hstack([scores, scores**2])))
    )
    sign = np.where(in_target, 1, -1)
    gain = log_expit(sign * curved) - log_expit(sign * linear)
    return curved if gain.mean() > 3 * gain.std() / math.sqrt(len(gain)) else linear


def _seeded(classifier: Any, seed: int) -> Any:
    if not hasattr(classifier, "predict_proba"):
        raise UnsupportedError(f"classifier: {classifier!r} has no predict_proba, so it gives no odds.")
    options = classifier.get_params()
    unset = [name for name, value in options.items() if name.endswith("random_state") and value is None]
    return clone(classifier).set_params(**dict.fromkeys(unset, seed))


def _check_overlap(result: ImportanceWeights) -> None:
    unlike = (
        f"{result.uncovered:.0%} of the target rows are unlike every source row, and no weight can make up "
        f'for that. The domains differ most in "{result.gaps.mean().abs().idxmax()}". Narrow the target, or '
        "drop a column that only marks the domain, such as a site or a date."
    )
    if result.uncovered >= _SEPARATE:
        raise UndefinedError(unlike)
    if result.uncovered > _DOUBTFUL:
        warnings.warn(unlike, OverlapWarning, stacklevel=3)
    if result.effective_size < LEAST_EFFECTIVE_SHARE * len(result.log_ratio):
        warnings.warn(
            f"The weights make the {len(result.log_ratio)} source rows count as {result.effective_size:.0f}, "
            "so a model fitted with them rests on a few patients. Lower the tempering.",
            OverlapWarning,
            stacklevel=3,
        )
