"""Usage: train_sawar.py QUESTION ANSWER

Train SAWAR as Potter, Maxenti and Everett publish it, with auto_LiRPA's CROWN-IBP bound on the whole loss.
QUESTION is an .npz file of encoded rows and options. ANSWER receives the weights of the epoch that is kept.
"""

import sys
import time
from collections.abc import Mapping

import numpy as np
import torch
from auto_LiRPA import BoundedModule, BoundedTensor, PerturbationLpNorm
from auto_LiRPA.eps_scheduler import SmoothedScheduler
from networks import build, to_arrays
from torch import Tensor, nn

SMOOTHED_EPOCHS = 5


class WholeLoss(nn.Module):
    """Each row's negative log-likelihood, plus its share of the ranking term."""

    def __init__(self, network: nn.Module, ranking_weight: float) -> None:
        super().__init__()
        self.network, self.ranking_weight = network, ranking_weight

    def forward(self, x: Tensor, time: Tensor, event: Tensor, pairs: Tensor) -> Tensor:
        # The bound depends on how the graph is written. A pass for each term gives the authors' figures;
        # one shared pass would be slightly tighter.
        log_hazard = self.network(x)
        own = torch.exp(-(torch.exp(self.network(x)) * time))
        others = torch.exp(-(torch.exp(self.network(x)) * time.transpose(1, 0))).transpose(1, 0)
        ranking = torch.sum(pairs * torch.exp(own - others), dim=1, keepdim=True)
        return torch.exp(log_hazard) * time - event * log_hazard + self.ranking_weight * ranking


def with_pairs(x: Tensor, time: Tensor, event: Tensor) -> tuple[Tensor, ...]:
    """auto_LiRPA cannot trace a comparison, so the comparable pairs are an input."""
    return x, time, event, event * (time < time.T)


def upper_bound(bounded: BoundedModule, batch: tuple[Tensor, ...], eps: float) -> Tensor:
    """The ranking term couples the rows, so only the sum over the batch is a bound."""
    ball = BoundedTensor(batch[0], PerturbationLpNorm(norm=np.inf, eps=eps))
    _, upper = bounded.compute_bounds(x=(ball, *batch[1:]), IBP=True, method="backward", bound_lower=False)
    return upper.sum()


def train(question: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    option = {name: value.item() for name, value in question.items() if value.ndim == 0}
    rows, validation = (
        [torch.from_numpy(question[f"{part}_{name}"]).float() for name in ("x", "time", "event")]
        for part in ("train", "validation")
    )
    size, epochs, weight = option["batch_size"], option["epochs"], option["robust_weight"]
    ramp_end = option["ramp_start"] + option["ramp_length"]
    torch.manual_seed(option["seed"])
    loss = WholeLoss(build([rows[0].shape[1], *question["hidden"].tolist(), 1]), 1 / size)
    # A trace fixes the batch size, so the last batch needs its own. Both share the network's parameters.
    bounded = {
        len(index): BoundedModule(loss, with_pairs(*(column[index] for column in rows)), device="cpu")
        for index in torch.arange(len(rows[0])).split(size)[-2:]
    }
    optimiser = torch.optim.Adam(loss.parameters(), option["learning_rate"])
    decay = torch.optim.lr_scheduler.StepLR(optimiser, max(epochs // 10, 1), 0.99)
    # auto_LiRPA counts epochs from 1.
    ramp = SmoothedScheduler(
        option["eps"], f"start={option['ramp_start'] + 1},length={option['ramp_length']}"
    )
    ramp.set_epoch_length(-(-len(rows[0]) // size))
    history, lowest, kept = [], np.inf, None
    for epoch in range(epochs):
        for index in torch.randperm(len(rows[0])).split(size):
            ramp.step_batch()
            batch = with_pairs(*(column[index] for column in rows))
            objective = loss(*batch).sum()
            if ramp.get_eps() > 1e-20:
                robust = upper_bound(bounded[len(index)], batch, ramp.get_eps())
                objective = (1 - weight) * objective + weight * robust
            if not objective.isfinite():
                sys.exit(f"The published training diverged at epoch {epoch + 1}.")
            optimiser.zero_grad()
            objective.backward()
            optimiser.step()
        with torch.no_grad():
            batches = zip(*(column.split(size) for column in validation), strict=True)
            history.append(sum(loss(*with_pairs(*batch)).sum().item() for batch in batches))
        if epoch >= min(ramp_end, epochs - 1):
            decay.step()
            if (smoothed := np.mean(history[-SMOOTHED_EPOCHS:])) < lowest:
                lowest, kept = smoothed, to_arrays(loss.network) | {"best_epoch": np.array(epoch + 1)}
    if kept is None:
        sys.exit("The published training never reached a finite validation loss.")
    return kept | {"validation_loss": np.array(history)}


if __name__ == "__main__":
    torch.set_num_threads(1)
    np.savez(sys.argv[2], **train(dict(np.load(sys.argv[1]))))
    print(f"finished in {time.process_time():.1f} CPU seconds")
