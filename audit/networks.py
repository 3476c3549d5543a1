"""robustsurv's networks as PyTorch modules. Nothing in this folder imports robustsurv."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np
import torch
from torch import nn

NEGATIVE_SLOPE = 0.01


def build(widths: list[int]) -> nn.Sequential:
    """Linear layers with LeakyReLU between them, with PyTorch's default initialisation."""
    modules: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        modules += [nn.Linear(inputs, outputs), nn.LeakyReLU(NEGATIVE_SLOPE)]
    return nn.Sequential(*modules[:-1])


def from_arrays(arrays: Mapping[str, np.ndarray]) -> nn.Sequential:
    """From ``weight_0``, of the shape (inputs, outputs), ``bias_0``, and so on."""
    weights = [arrays[f"weight_{i}"] for i in range(sum(name.startswith("weight_") for name in arrays))]
    network = build([len(weights[0]), *(weight.shape[1] for weight in weights)])
    with torch.no_grad():
        for depth, layer in enumerate(network[::2]):
            layer.weight.copy_(torch.from_numpy(weights[depth].T))
            layer.bias.copy_(torch.from_numpy(arrays[f"bias_{depth}"]))
    return network


def to_arrays(network: nn.Sequential) -> dict[str, np.ndarray]:
    """A copy of the parameters, as `from_arrays` reads them."""
    arrays = {}
    for depth, layer in enumerate(network[::2]):
        arrays[f"weight_{depth}"] = layer.weight.detach().numpy().T.copy()
        arrays[f"bias_{depth}"] = layer.bias.detach().numpy().copy()
    return arrays
