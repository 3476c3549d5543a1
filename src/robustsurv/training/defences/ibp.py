"""Training against the loss's interval bound (Gowal et al., 2018)."""

from torch import Tensor

from robustsurv.bounds.ibp import ibp
from robustsurv.training.step import Defence, Step


def robust_loss(step: Step) -> Tensor:
    """The loss's interval bound."""
    return step.bound_loss(ibp)


# The weight and the rate were chosen on validation rows, as for `separation`.
ibp_training = Defence(robust_loss, 0.3, learning_rate=0.01)
