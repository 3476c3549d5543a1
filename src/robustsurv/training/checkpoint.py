"""Keeping each seed's best epoch, and knowing when a seed is done."""

import numpy as np
import torch
from torch import Tensor

from robustsurv.outcomes import Array
from robustsurv.training.schedule import Schedule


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
