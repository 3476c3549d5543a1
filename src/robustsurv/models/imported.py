"""Models that were fitted elsewhere, rewritten so that they can be attacked and certified."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler
from torch import nn

from robustsurv.data.columns import as_frame, has_names, numbers
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.data.splits import Split, make_cohort
from robustsurv.data.timescale import TimeScale
from robustsurv.errors import InputError, UnsupportedError
from robustsurv.models.base import State, SurvivalModel
from robustsurv.models.semiparametric import linear_state, step_predictor
from robustsurv.networks.mlp import MLP
from robustsurv.networks.partial_likelihood import breslow
from robustsurv.outcomes import Array, Outcomes, as_outcomes, check_aligned
from robustsurv.predictors.proportional import Proportional, WeibullBaseline

_SCALERS = (StandardScaler, MinMaxScaler, MaxAbsScaler, RobustScaler)
_CHECKED_CURVES = 50
_LAYERS = (nn.Linear, nn.ReLU, nn.LeakyReLU, nn.BatchNorm1d, nn.Dropout, nn.Identity)


@dataclass(kw_only=True, repr=False, eq=False)
class ImportedModel(SurvivalModel):
    """What `from_torch` and `from_sksurv` return: a proportional-hazards model that is already fitted."""

    def _fit(self, splits: Sequence[Split], seeds: Sequence[int]) -> list[State]:
        raise UnsupportedError("An imported model cannot be fitted. Fit the original, and import it again.")

    def _predictor(self, state: State) -> Proportional:
        network = replace(MLP.from_arrays(state), slope=float(state["slope"]))
        if "baseline_times" in state:
            return replace(step_predictor(state), network=network)
        return Proportional(network, WeibullBaseline(TimeScale(unit=1.0, earliest=np.finfo(float).tiny)))


def from_torch(network: nn.Module, X: Any, y: Any = None) -> ImportedModel:
    """A copy of a network whose one output is the log-hazard g.

    Args:
        network: A `Sequential` of Linear, ReLU or LeakyReLU, Dropout and BatchNorm1d, in eval mode.
        X: The training rows as the network takes them. They name the columns, and give `eps` its unit.
        y: Their outcomes, for a network trained on Cox's partial likelihood: survival then uses Breslow's
            baseline. Without it the hazard is constant, ``S(t | x) = exp(-t exp(g(x)))``.
    """
    check_aligned(X=X, y=y)
    rows, preprocessor = _training_rows(X)
    # The preprocessor standardises the columns, so the first layer starts by undoing that.
    state = _affine_layers(network, np.diag(preprocessor.divisor_), preprocessor.offset_)
    model = ImportedModel().restore(preprocessor, state, 0)
    parameter = next(network.parameters(), torch.zeros(0))
    with torch.no_grad():
        original = network(torch.tensor(rows.to_numpy()).to(parameter)).double().cpu().numpy().ravel()
    risk = model.predict(rows)
    if not np.abs(risk - original).max() <= 1e-3 * (1 + np.abs(original).max()):
        raise UnsupportedError(
            f"from_torch: the network's output differs from that of its layers by up to "
            f"{np.abs(risk - original).max():.2g}. Remove any hooks; if it has none, call network.double()."
        )
    if y is not None:
        cohort = make_cohort(rows, as_outcomes(y))
        if not cohort.outcomes.event.any():
            raise InputError("from_torch: y has no events, so there is no baseline to estimate.")
        outcomes, weight = cohort.outcomes, cohort.weight
        positive = Outcomes(TimeScale.of(outcomes, weight).positive(outcomes.time), outcomes.event)
        times, baseline = breslow(risk, positive, weight)
        model.restore(preprocessor, state | {"baseline_times": times, "baseline_log_hazard": baseline}, 0)
    return model


def from_sksurv(estimator: Any, X: Any) -> ImportedModel:
    """A copy of a fitted `CoxPHSurvivalAnalysis` or `CoxnetSurvivalAnalysis`, alone or after scalers.

    Args:
        X: The training rows as `estimator` takes them. They name the columns, and give `eps` its unit.
    """
    from sksurv.linear_model import CoxnetSurvivalAnalysis, CoxPHSurvivalAnalysis

    *scalers, cox = [step for _, step in estimator.steps] if isinstance(estimator, Pipeline) else [estimator]
    for step in scalers:
        if type(step) not in _SCALERS or getattr(step, "clip", False):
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
    rows, preprocessor = _training_rows(X, names)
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


def _training_rows(X: Any, names: Array | None = None) -> tuple[pd.DataFrame, Preprocessor]:
    """`X` as numbers. Named columns are put in the order of the original's `names`, if it has any."""
    X = X.detach().cpu().numpy() if isinstance(X, torch.Tensor) else X
    frame = as_frame(X)
    if names is not None and has_names(X):
        if missing := [name for name in names if name not in frame]:
            raise InputError(f"X lacks these columns of the original: {', '.join(map(repr, missing))}.")
        frame = frame[list(names)]
    rows = pd.DataFrame({name: numbers(frame[name]) for name in frame})
    if rows.isna().any(axis=None):
        raise InputError("X has missing values. Give the rows as the model took them, after any imputing.")
    preprocessor = Preprocessor().fit(rows)
    preprocessor.named_ = has_names(X)
    return rows, preprocessor


def _affine_layers(network: nn.Module, weight: Array, bias: Array) -> State:
    """Merge everything between two activations into one affine layer, starting from the given one."""
    layers, slopes = [], set()
    for name, module in _modules(network, "network"):
        if isinstance(module, nn.Linear):
            if module.in_features != len(bias):
                raise InputError(
                    f"from_torch: {name} takes {module.in_features} columns, but gets {len(bias)}."
                )
            matrix = _array(module.weight).T
            weight, bias = weight @ matrix, bias @ matrix + _array(module.bias)
        elif isinstance(module, nn.BatchNorm1d):
            factor = _array(module.weight, 1) / np.sqrt(_array(module.running_var) + module.eps)
            weight, bias = (
                weight * factor,
                (bias - _array(module.running_mean)) * factor + _array(module.bias),
            )
        elif isinstance(module, nn.ReLU | nn.LeakyReLU):
            slopes.add(getattr(module, "negative_slope", 0.0))
            layers.append((weight, bias))
            weight, bias = np.eye(len(bias)), np.zeros(len(bias))
    if len(bias) != 1:
        raise UnsupportedError(f"from_torch: the network has {len(bias)} outputs, not one log-hazard.")
    if len(slopes) > 1 or not all(0 <= slope < 1 for slope in slopes):
        raise UnsupportedError(
            f"from_torch: the activations have the negative slopes {sorted(slopes)}. "
            "They must share one, from 0 to below 1."
        )
    state = {"shared": np.zeros(0), "slope": np.array(max(slopes, default=0.0))}
    for depth, layer in enumerate([*layers, (weight, bias)]):
        state[f"weight_{depth}"], state[f"bias_{depth}"] = layer
    return state


def _modules(module: nn.Module, name: str) -> Iterator[tuple[str, nn.Module]]:
    """The layers in order. Types must match exactly, since a subclass can compute anything."""
    kind = type(module).__name__
    if type(module) is nn.Sequential:
        for position, child in enumerate(module):
            yield from _modules(child, f"{name}[{position}]")
    elif type(module) not in _LAYERS:
        known = ", ".join(layer.__name__ for layer in _LAYERS)
        raise UnsupportedError(f"from_torch: {name} is a {kind}. Give a Sequential of only these: {known}.")
    elif module.training and isinstance(module, nn.BatchNorm1d | nn.Dropout):
        raise InputError(f"from_torch: {name} is a {kind} in training mode. Call network.eval() first.")
    elif isinstance(module, nn.BatchNorm1d) and module.running_var is None:
        raise UnsupportedError(f"from_torch: {name} is a {kind} without running statistics.")
    else:
        yield name, module


def _array(values: torch.Tensor | None, absent: float = 0) -> Array:
    return np.array(absent) if values is None else values.detach().cpu().double().numpy()
