"""A trained torch network, as the layers that bounds pass through."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import nn

from robustsurv.data.splits import make_cohort
from robustsurv.data.timescale import TimeScale
from robustsurv.errors import InputError, UnsupportedError
from robustsurv.importers.base import ImportedModel, training_rows
from robustsurv.models.base import State
from robustsurv.networks.partial_likelihood import breslow
from robustsurv.outcomes import Array, Outcomes, as_outcomes, check_aligned

_LAYERS = (nn.Linear, nn.ReLU, nn.LeakyReLU, nn.BatchNorm1d, nn.Dropout, nn.Identity)


def from_torch(network: nn.Module, X: Any, y: Any = None) -> ImportedModel:
    """A copy of a network whose one output is the log-hazard g.

    Args:
        network: A `Sequential` of Linear, ReLU or LeakyReLU, Dropout and BatchNorm1d, in eval mode.
        X: The training rows as the network takes them. They name the columns, and give `eps` its unit.
        y: Their outcomes, for a network trained on Cox's partial likelihood: survival then uses Breslow's
            baseline. Without it the hazard is constant, ``S(t | x) = exp(-t exp(g(x)))``.
    """
    check_aligned(X=X, y=y)
    rows, preprocessor = training_rows(X)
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
