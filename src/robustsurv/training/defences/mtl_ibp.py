"""MTL-IBP (De Palma et al., 2024): a convex combination of the attacked loss and its interval bound."""

from torch import Tensor

from robustsurv.bounds.ibp import ibp
from robustsurv.training.losses import mean_loss
from robustsurv.training.step import Defence, Step


def robust_loss(step: Step) -> Tensor:
    """The mean of the loss after one signed gradient step and of its interval bound."""
    return mean_loss(step.loss(step.attack(steps=1)), step.bound_loss(ibp))


mtl_ibp = Defence(robust_loss, weight=0.5, learning_rate=0.01)
