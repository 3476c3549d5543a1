"""A model and a defence of your own. Run `robustsurv benchmark` in this folder."""

import torch
from torch import nn

from robustsurv import Defence


class Residual(nn.Module):
    """A linear log-hazard, corrected by a small tanh network."""

    def __init__(self, columns, width=16):
        super().__init__()
        self.linear = nn.Linear(columns, 1)
        self.correction = nn.Sequential(nn.Linear(columns, width), nn.Tanh(), nn.Linear(width, 1))

    def forward(self, x):
        return self.linear(x) + self.correction(x)


def worse_of_two(step, steps=3):
    """Trains on the worse of a one-step attack and a longer one."""
    return torch.maximum(step.loss(step.attack(steps=1)), step.loss(step.attack(steps=steps)))


two_attacks = Defence(worse_of_two, weight=0.5)
