"""How long and how fast to train, which epoch each seed keeps, and when it is done."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from robustsurv.outcomes import Array

Checkpoint = Literal["objective", "published"]


def default_batch_size(rows: int) -> int:
    """A power of two near an eighth of the rows, from 16 to 128; larger again beyond 16,000 rows."""
    size = max(min(rows / 8, 128), min(rows / 128, 1024), 16)
    return 2 ** round(math.log2(size))


def default_patience(rows: int, batch_size: int) -> int:
    """The epochs that make about 400 steps, from 5 to 50."""
    return min(max(round(400 * batch_size / rows), 5), 50)


@dataclass(frozen=True)
class Schedule:
    """All lengths count epochs.

    Attributes:
        checkpoint: ``"objective"`` keeps the epoch at which the method's own training objective, at
            the full threat, is lowest on the validation rows, and stops after `patience` epochs
            without a new low. ``"published"`` runs every epoch and follows the SAWAR paper: the clean
            validation loss averaged over five epochs, only after the ramp for a defended model.
        rate_decay: After the ramp, the rate falls by this share every tenth of the run.
        averaging: The weights that are validated and kept are a moving average over about this long.
        robust_weight: A defence's share of the objective.
    """

    epochs: int
    batch_size: int
    learning_rate: float
    weight_decay: float
    ramp_start: int
    ramp_length: int
    patience: int
    checkpoint: Checkpoint
    rate_decay: float = 0.0
    averaging: float = 0.0
    robust_weight: float | None = None

    @property
    def ramp_end(self) -> int:
        return self.ramp_start + self.ramp_length

    def ramp(self, epochs_done: Array) -> Array:
        """The share of the threat: a quartic for the ramp's first quarter, then its tangent."""
        if self.ramp_length == 0:
            return (epochs_done > self.ramp_start).astype(float)
        quarters = 4 * np.clip((epochs_done - self.ramp_start) / self.ramp_length, 0, 1)
        return np.where(quarters < 1, quarters**4, 4 * quarters - 3) / 13

    def rate(self, epoch: int) -> float:
        falls = max(epoch - self.ramp_end, 0) // max(self.epochs // 10, 1)
        return self.learning_rate * (1 - self.rate_decay) ** falls


class Checkpoints:
    """Applies the schedule's checkpoint rule to every seed of a stack, each on its own."""

    def __init__(self, parameters: Tensor, schedule: Schedule, defended: bool) -> None:
        self.schedule = schedule
        self.published = schedule.checkpoint == "published"
        self.ramp_end = min(schedule.ramp_end, schedule.epochs - 1) if defended else 0
        self.parameters = parameters.detach().clone()
        self.lowest = np.full(len(parameters), np.inf)
        self.epoch = np.full(len(parameters), -1)
        self.running = np.ones(len(parameters), dtype=bool)
        self.epochs_run = np.zeros(len(parameters), dtype=int)
        self.history: list[Array] = []
        self.training_history: list[Array] = []

    def note_training(self, loss: Array) -> None:
        """Record an epoch's training loss of the seeds that are still `running`. It decides nothing."""
        self.training_history.append(np.full(len(self.running), np.nan, dtype=loss.dtype))
        self.training_history[-1][self.running] = loss

    def update(self, parameters: Tensor, validation_loss: Array) -> None:
        """Take note of one more epoch. Both arguments hold the seeds that are still `running`."""
        epoch, members = len(self.history), np.flatnonzero(self.running)
        self.history.append(np.full(len(self.running), np.nan, dtype=validation_loss.dtype))
        self.history[-1][members] = validation_loss
        self.epochs_run += self.running
        loss = np.mean(self.history[-5:], axis=0) if self.published else self.history[-1]
        better = self.running & (loss < self.lowest) & (not self.published or epoch >= self.ramp_end)
        self.lowest[better], self.epoch[better] = loss[better], epoch
        if better.any():
            kept, source = (
                torch.from_numpy(np.flatnonzero(b)).to(parameters.device) for b in (better, better[members])
            )
            self.parameters.index_copy_(0, kept, parameters.detach().index_select(0, source))
        if not self.published:
            self.running &= epoch - np.maximum(self.epoch, self.ramp_end) < self.schedule.patience
