"""Training on randomly perturbed inputs."""

from torch import Tensor

from robustsurv.training.step import Defence, Step


def robust_loss(step: Step) -> Tensor:
    """The loss at ``x + clip(sqrt(eps) z, -eps, eps)``, with random changes of category where allowed."""
    region = step.region
    x = region.x.addcmul(step.normal(), region.radius.sqrt()).clamp(*region.box)
    return step.loss(x if region.switches is None else region.switches.best(x, step.normal()))


noise = Defence(robust_loss)
