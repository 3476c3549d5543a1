"""A graph that is a plain chain, as the `MLP` that trains and is bounded faster."""

from collections.abc import Sequence

import torch
from torch import Tensor

from robustsurv.bounds.graph import Activate, Graph, Linear, Node, Scale, Select
from robustsurv.bounds.intervals import Activation
from robustsurv.bounds.network import MLP, Layer, affine


def simplest(nodes: Sequence[Node], inputs: int, shared: Tensor) -> MLP | Graph:
    """An `MLP` if each node takes the value before it and treats all rows alike, and else a `Graph`."""
    if not all(node.sources == (place,) and _fits_a_chain(node) for place, node in enumerate(nodes)):
        return Graph(nodes, shared)
    runs: list[list[Node]] = [[]]
    activations: list[Activation] = []
    for node in nodes:
        if not isinstance(node, Activate):
            runs[-1].append(node)
        elif node.activation.kind == "sigmoid":  # (1 + tanh(z / 2)) / 2, as stored chains have it
            half = shared.new_full((1, 1, 1), 0.5)
            runs[-1].append(Scale((0,), half, 0 * half))
            runs.append([Scale((0,), half, half)])
            activations.append(Activation("tanh"))
        else:
            runs.append([])
            activations.append(node.activation)
    layers: list[Layer] = []
    for run in runs:
        layers.append(_layer(run, layers[-1].bias.shape[2] if layers else inputs, shared))
    if (slope := _slope(activations)) is not None:
        return MLP(layers, shared, slope)
    # Whatever took this for a LeakyReLU network would get NaN, and no wrong number.
    return MLP(layers, shared, torch.nan, tuple(activations))


def for_training(nodes: Sequence[Node], inputs: int, shared: Tensor) -> MLP | Graph:
    """An `MLP` trains faster only with LeakyReLU, and a `Graph` has the training bounds for others."""
    if _slope([node.activation for node in nodes if isinstance(node, Activate)]) is None:
        return Graph(nodes, shared)
    return simplest(nodes, inputs, shared)


def _slope(activations: Sequence[Activation]) -> float | None:
    slope = activations[0].alpha if activations else 0.0
    return slope if 0 <= slope < 1 and set(activations) <= {Activation("leaky_relu", slope)} else None


def _fits_a_chain(node: Node) -> bool:
    return not node.has_rows if isinstance(node, Scale) else isinstance(node, Linear | Select | Activate)


def _layer(run: Sequence[Node], inputs: int, like: Tensor) -> Layer:
    """All that lies between two activations, as one affine layer."""
    if run and isinstance(first := run[0], Linear):
        weight, bias, run = first.weight, first.bias, run[1:]
    else:
        weight = torch.eye(inputs, dtype=like.dtype, device=like.device).repeat(len(like), 1, 1)
        bias = like.new_zeros(len(like), 1, inputs)
    for node in run:
        if isinstance(node, Linear):
            weight = affine(weight, node.weight, torch.zeros_like(node.bias))
        else:
            weight = weight * node.factor if isinstance(node, Scale) else node(weight)
        bias = node(bias)
    return Layer(weight, bias)
