"""SAWAR (Potter, Maxenti and Everett): training against a CROWN-IBP upper bound of the loss.

The network's outputs are bounded, and that interval goes through the loss in closed form. The paper
relaxes the whole loss with auto_LiRPA instead, which is looser and slower.
"""

from torch import Tensor

from robustsurv.bounds.crown import crown_ibp
from robustsurv.training.step import Defence, Step


def robust_loss(step: Step) -> Tensor:
    """The loss's CROWN-IBP bound."""
    return step.bound_loss(crown_ibp)


sawar = Defence(robust_loss)
