"""A network, a loss and a defence of your own. Run `robustsurv benchmark` in this folder."""

import torch
from torch import nn

from robustsurv import Defence, Objective


class Residual(nn.Module):
    """A linear model, corrected by a small tanh network."""

    def __init__(self, columns, outputs=1, width=16):
        super().__init__()
        self.linear = nn.Linear(columns, outputs)
        self.correction = nn.Sequential(nn.Linear(columns, width), nn.Tanh(), nn.Linear(width, outputs))

    def forward(self, x):
        return self.linear(x) + self.correction(x)


class TwoPhases(Objective):
    """One constant hazard up to the time `change`, and another after it. The outputs are their logs."""

    outputs, change = 2, 0.2

    def terms(self, output, batch):
        late = batch.time > self.change
        exposure = torch.stack([batch.time.clamp(max=self.change), (batch.time - self.change).relu()], 2)
        events = batch.event[..., None] * torch.stack([~late, late], 2)
        return batch.weight[..., None] * (exposure * output.exp() - events * output)

    def loss(self, output, shared, batch):
        return self.terms(output, batch).sum((1, 2))

    def worst_loss(self, output, shared, batch):  # each term is convex, so it is largest at an end
        return torch.maximum(self.terms(output.lower, batch), self.terms(output.upper, batch)).sum((1, 2))

    def cumulative_hazard(self, output, shared, times):
        early, late = output.exp().split(1, dim=2)
        return early * times.clamp(max=self.change) + late * (times - self.change).relu()

    def hazard_bounds(self, output, shared, times):  # the hazard rises with both outputs
        return [self.cumulative_hazard(end, shared, times) for end in output]


def worse_of_two(step, steps=3):
    """Trains on the worse of a one-step attack and a longer one."""
    return torch.maximum(step.loss(step.attack(steps=1)), step.loss(step.attack(steps=steps)))


two_attacks = Defence(worse_of_two, weight=0.5)
