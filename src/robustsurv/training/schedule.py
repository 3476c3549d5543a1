"""How long and how fast to train, and which epoch to keep."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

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
