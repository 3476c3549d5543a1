"""Usage: auto_lirpa_side.py QUESTION ANSWER

auto_LiRPA's side of speed.py, which runs it in that library's environment with audit/ on the path. Both
files are .npz. Imports and tracing are left out of the times.
"""

import sys
from collections.abc import Mapping

import numpy as np
import torch
from auto_LiRPA import BoundedModule, BoundedTensor, PerturbationLpNorm
from networks import from_arrays
from timing import cpu_seconds
from train_sawar import WholeLoss, upper_bound, with_pairs

STEPS = 25


def step_seconds(question: Mapping[str, np.ndarray], size: int) -> float:
    """The step of audit/train_sawar.py, at the full threat."""
    columns = [torch.from_numpy(question[name]).float() for name in ("x", "time", "event")]
    eps, weight = question["eps"].item(), question["robust_weight"].item()
    loss = WholeLoss(from_arrays(question), 1 / size)
    bounded = BoundedModule(loss, with_pairs(*(column[:size] for column in columns)), device="cpu")
    optimiser = torch.optim.Adam(loss.parameters(), 1e-3)

    def steps() -> None:
        for index in torch.randperm(len(columns[0])).split(size)[:STEPS]:
            batch = with_pairs(*(column[index] for column in columns))
            objective = (1 - weight) * loss(*batch).sum() + weight * upper_bound(bounded, batch, eps)
            if not objective.isfinite():
                sys.exit("auto_LiRPA's training diverged, so its time would mean nothing.")
            optimiser.zero_grad()
            objective.backward()
            optimiser.step()

    return cpu_seconds(steps) / STEPS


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
    answer = {f"step_{size}": step_seconds(question, size) for size in question["batch_sizes"].tolist()}
    for rows in question["sweep_rows"].tolist():
        answer[f"sweep32_{rows}"], _ = sweep(question, rows, torch.float32)
        answer[f"sweep64_{rows}"], answer[f"bounds_{rows}"] = sweep(question, rows, torch.float64)
    np.savez(sys.argv[2], **answer)
