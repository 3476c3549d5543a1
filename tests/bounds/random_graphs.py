"""Seeded graphs with every kind of step."""

import numpy as np
import torch

from robustsurv.bounds.graph import Activate, Concatenate, Graph, Linear, Product, Scale, Select, Sum
from robustsurv.bounds.intervals import Activation

RELUS = [Activation("leaky_relu"), Activation("leaky_relu", 0.01)]
ACTIVATIONS = [
    *RELUS,
    *map(Activation, ("tanh", "clip", "softplus", "sigmoid", "gelu", "gelu_tanh", "silu")),
    *(Activation("elu", 1.0), Activation("leaky_relu", 0.7), Activation("leaky_relu", -1.0)),
]
STEPS = ("linear", "activate", "activate", "sum", "product", "scale", "concatenate", "select")
AFFINE_STEPS = ("linear", "sum", "scale", "concatenate", "select")


def random_graph(seed, inputs, outputs=2, steps=8, stack=1, rows=1, activations=ACTIVATIONS, kinds=STEPS):
    """Each step reads the value before it, and any other if it joins two. With `rows`, some have dropout."""
    rng, nodes, widths = np.random.default_rng(seed), [], [inputs]

    def normal(*shape):
        return torch.from_numpy(rng.normal(size=(stack, *shape)))

    def add(node, width):
        nodes.append(node)
        widths.append(width)
        return len(nodes)

    def linear(source, width):
        weight = normal(widths[source], width) / widths[source] ** 0.5
        return add(Linear((source,), weight, normal(1, width) / 2), width)

    for kind in rng.choice(kinds, steps):
        last, width, other = len(nodes), widths[-1], int(rng.integers(len(widths)))
        if kind == "linear":
            linear(last, int(rng.integers(1, 6)))
        elif kind == "activate":
            add(Activate((last,), activations[rng.integers(len(activations))]), width)
        elif kind in ("sum", "product"):
            other = other if widths[other] == width else linear(other, width)
            add((Sum if kind == "sum" else Product)((last, other)), width)
        elif kind == "scale":
            kept = normal(rows, width) > -0.5 if rows > 1 and rng.random() < 0.5 else 1
            add(Scale((last,), normal(1, width) * kept, normal(1, width)), width)
        elif kind == "concatenate":
            add(Concatenate((other, last)), width + widths[other])
        else:
            columns = rng.integers(width, size=rng.integers(1, 6)).tolist()
            add(Select((last,), tuple(columns)), len(columns))
    if seed % 4:
        linear(len(nodes), outputs)
    return Graph(nodes, normal(0))


def as_graph(chain):
    nodes = []
    for depth, layer in enumerate(chain.layers):
        if depth:
            activations = chain.activations or [Activation("leaky_relu", chain.slope)] * depth
            nodes.append(Activate((len(nodes),), activations[depth - 1]))
        nodes.append(Linear((len(nodes),), *layer))
    return Graph(nodes, chain.shared)
