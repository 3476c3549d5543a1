"""Training against the loss's interval bound (Gowal et al., 2018)."""

from robustsurv.bounds.ibp import ibp
from robustsurv.training.step import Defence

ibp_training = Defence(lambda step: step.worst_loss(ibp(step.network, step.region)))
