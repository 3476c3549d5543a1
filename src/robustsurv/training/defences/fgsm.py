"""Training against one signed gradient step (Goodfellow et al., 2015)."""

from torch import Tensor

from robustsurv.training.step import Defence, Step


def robust_loss(step: Step) -> Tensor:
    """The loss after one signed gradient step."""
    return step.loss(step.attack(steps=1))


fgsm = Defence(robust_loss)
