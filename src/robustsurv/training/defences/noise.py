"""Training on randomly perturbed inputs."""

from torch import Tensor

from robustsurv.training.step import Defence, Step


def robust_loss(step: Step) -> Tensor:
    """The loss at ``x + clip(sqrt(eps) z, -eps, eps)``, with random changes of category where allowed."""
    region, normal = step.region, step.normal()
    x = region.x.addcmul(normal, region.radius.sqrt()).clamp(*region.box)
    # The columns of categories have no radius, so their numbers are still unused and can pick the levels.
    return step.loss(x if region.switches is None else region.switches.best(x, normal))


noise = Defence(robust_loss)
