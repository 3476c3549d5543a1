"""MTL-IBP (De Palma et al., 2024): a convex combination of the attacked loss and its interval bound."""

from torch import Tensor

from robustsurv.bounds.ibp import ibp
from robustsurv.training.step import Defence, Step

BOUND_SHARE = 0.5


def robust_loss(step: Step) -> Tensor:
    """The mean of the loss after one signed gradient step and of its interval bound."""
    attacked, bound = step.loss(step.attack(steps=1)), step.bound_loss(ibp)
    return (1 - BOUND_SHARE) * attacked + BOUND_SHARE * bound


mtl_ibp = Defence(robust_loss, weight=0.5, learning_rate=0.01)
