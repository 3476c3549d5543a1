"""A user's fitted torch module as the layers that bounds pass through."""

import numpy as np
import torch

from robustsurv.bounds.network import MLP
from robustsurv.errors import NoBoundsError
from robustsurv.models.plugins.torch_network import FittedModule
from robustsurv.networks.tracing import difference, traced_layers
from robustsurv.randomness import seeded_globals

# Encoded columns are scaled, so these are about as many standard deviations.
_SIZES = (0.1, 1, 10)


def as_layers(fitted: FittedModule) -> MLP:
    """A network that gives the same outputs. Raises `NoBoundsError` if none can be read from the module."""
    held = fitted.held_at.numpy()
    rows = torch.randn(1, 128, len(held), generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    with seeded_globals(0):
        state = traced_layers(
            fitted.module, rows[0, :8].to(fitted.dtype), np.diag(np.isnan(held) * 1.0), np.nan_to_num(held)
        )
    network = MLP.from_arrays(state)
    for size in _SIZES:
        if gap := difference(network(size * rows).numpy(), fitted(size * rows).numpy(), fitted.dtype):
            raise NoBoundsError(f"its output differs from that of its layers by up to {gap:.2g}")
    return network
