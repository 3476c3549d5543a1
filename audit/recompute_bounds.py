"""Usage: recompute_bounds.py QUESTIONS ANSWERS

For each .npz file in the folder QUESTIONS, with a network's weights and the boxes ``x``, ``lower`` and
``upper``, write auto_LiRPA's bounds in float64 to a file of the same name in ANSWERS. The network is a chain,
unless ``module`` names one of modules.py.
"""

import sys
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from auto_LiRPA import BoundedModule, BoundedTensor, PerturbationLpNorm
from modules import restored
from networks import from_arrays
from torch import nn

METHODS = {"ibp": "IBP", "crown_ibp": "CROWN-IBP", "crown": "backward"}
# By default auto_LiRPA takes a sum's terms for images, and CROWN fails on a residual block.
OPTIONS = {"conv_mode": "matrix"}


def network_of(question: Mapping[str, np.ndarray]) -> nn.Module:
    if "module" in question:
        return restored(question["module"].item(), question["x"].shape[1], question)
    return from_arrays(question)


@torch.no_grad()
def recompute(network: nn.Module, question: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """For each method, the lower and upper ends in one array of the shape (2, rows, outputs)."""
    x, lower, upper = (torch.from_numpy(question[name]) for name in ("x", "lower", "upper"))
    module = BoundedModule(network, x[:2], OPTIONS, device="cpu")
    answer = {}
    for name, method in METHODS.items():
        box = BoundedTensor(x, PerturbationLpNorm(norm=np.inf, x_L=lower, x_U=upper))
        answer[name] = torch.stack(module.compute_bounds(x=(box,), method=method)).numpy()
    return answer


if __name__ == "__main__":
    torch.set_default_dtype(torch.float64)
    torch.set_num_threads(1)
    questions, answers = map(Path, sys.argv[1:])
    for path in sorted(questions.glob("*.npz")):
        question = dict(np.load(path))
        np.savez(answers / path.name, **recompute(network_of(question), question))
