"""Training against the loss's interval bound (Gowal et al., 2018)."""

from robustsurv.bounds.ibp import ibp
from robustsurv.training.step import Defence

# The weight and the rate were chosen on validation rows, as for `separation`.
ibp_training = Defence(lambda step: step.worst_loss(ibp(step.network, step.region)), 0.3, learning_rate=0.01)
