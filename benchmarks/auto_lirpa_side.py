"""Usage: auto_lirpa_side.py QUESTION ANSWER

auto_LiRPA's side of speed.py, which runs it in that library's environment with audit/ on the path. Both
files are .npz. Imports and tracing are left out of the times.
"""

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import product

import numpy as np
import plain
import torch
from auto_LiRPA import BoundedModule, BoundedTensor, PerturbationLpNorm
from modules import restored
from networks import from_arrays
from recompute_bounds import OPTIONS
from timing import cpu_seconds
from torch import Tensor, nn
from train_sawar import WholeLoss, upper_bound, with_pairs

STEPS = 25

Rows = Sequence[Tensor]
# Maps x, time and event to the clean loss and the robust one.
Losses = Callable[..., tuple[Tensor, Tensor]]


def whole_loss(network: nn.Module, example: Rows, eps: float) -> Losses:
    """As audit/train_sawar.py and the SAWAR authors have it: auto_LiRPA bounds the loss too."""
    loss = WholeLoss(network, 1 / len(example[0]))
    bounded = BoundedModule(loss, with_pairs(*example), device="cpu")

    def losses(*rows: Tensor) -> tuple[Tensor, Tensor]:
        batch = with_pairs(*rows)
        return loss(*batch).sum(), upper_bound(bounded, batch, eps)

    return losses


def network_only(network: nn.Module, example: Rows, eps: float, one_pass: bool) -> Losses:
    """auto_LiRPA bounds the network under our closed form. `one_pass` takes both ends as upper bounds."""
    bounded = BoundedModule(network, example[0], OPTIONS, device="cpu")
    signs = torch.tensor([[-1.0], [1.0]]).expand(len(example[0]), 2, 1)

    def ends(ball: BoundedTensor) -> tuple[Tensor, Tensor]:
        if not one_pass:
            return bounded.compute_bounds(x=(ball,), method="CROWN-IBP")
        _, highest = bounded.compute_bounds(x=(ball,), C=signs, method="CROWN-IBP", bound_lower=False)
        return -highest[:, :1], highest[:, 1:]

    def losses(x: Tensor, *outcomes: Tensor) -> tuple[Tensor, Tensor]:
        ball = BoundedTensor(x, PerturbationLpNorm(norm=np.inf, eps=eps))
        return plain.loss(network, x, *outcomes), plain.worst_loss(*ends(ball), *outcomes)

    return losses


def step_seconds(
    question: Mapping[str, np.ndarray], name: str, size: int, way: Callable, **adam: bool
) -> float:
    """A SAWAR step of the trained network of that `name`, at the full threat."""
    columns = [torch.from_numpy(question[column]).float() for column in ("x", "time", "event")]
    network = from_arrays(question)
    if name != "chain":
        network = restored(name, columns[0].shape[1], question, width=question["width"].item()).float()
    losses = way(network, [column[:size] for column in columns], question["eps"].item())
    weight, optimiser = question["robust_weight"].item(), torch.optim.Adam(network.parameters(), 1e-3, **adam)

    def steps() -> None:
        for index in torch.randperm(len(columns[0])).split(size)[:STEPS]:
            clean, robust = losses(*(column[index] for column in columns))
            objective = (1 - weight) * clean + weight * robust
            if not objective.isfinite():
                sys.exit("auto_LiRPA's training diverged, so its time would mean nothing.")
            optimiser.zero_grad(set_to_none=True)
            objective.backward()
            optimiser.step()

    return cpu_seconds(steps) / STEPS


def best_step_seconds(question: Mapping[str, np.ndarray], name: str, size: int) -> float:
    """With the network alone bounded, by the fastest call for the ends and the fastest form of Adam."""
    return min(
        step_seconds(question, name, size, partial(network_only, one_pass=one_pass), foreach=foreach)
        for one_pass, foreach in product((False, True), repeat=2)
    )


@torch.no_grad()
def sweep(question: Mapping[str, np.ndarray], rows: int, dtype: torch.dtype) -> tuple[float, np.ndarray]:
    """The time of CROWN at every radius, and the bounds, of the shape (radii, 2, rows, 1)."""
    torch.set_default_dtype(dtype)
    x = torch.from_numpy(question["x"][:rows]).to(dtype)
    module = BoundedModule(from_arrays(question), x, device="cpu")

    def bounds(eps: float) -> np.ndarray:
        ball = BoundedTensor(x, PerturbationLpNorm(norm=np.inf, eps=eps))
        return torch.stack(module.compute_bounds(x=(ball,), method="backward")).numpy()

    found = []
    seconds = cpu_seconds(lambda: found.append([bounds(eps) for eps in question["radii"].tolist()]))
    return seconds, np.array(found[0])


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.manual_seed(0)
    question = dict(np.load(sys.argv[1]))
    answer = {}
    for name, size in product(("chain", "residual"), question["batch_sizes"].tolist()):
        answer[f"whole_{name}_{size}"] = step_seconds(question, name, size, whole_loss)
        answer[f"best_{name}_{size}"] = best_step_seconds(question, name, size)
    for rows in question["sweep_rows"].tolist():
        answer[f"sweep32_{rows}"], _ = sweep(question, rows, torch.float32)
        answer[f"sweep64_{rows}"], answer[f"bounds_{rows}"] = sweep(question, rows, torch.float64)
    np.savez(sys.argv[2], **answer)
