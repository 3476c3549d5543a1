"""Training against ten signed gradient steps from the clean point (Madry et al., 2018)."""

from torch import Tensor

from robustsurv.training.step import Defence, Step


def robust_loss(step: Step) -> Tensor:
    """The loss after ten signed gradient steps."""
    return step.loss(step.attack(steps=10))


pgd = Defence(robust_loss)
