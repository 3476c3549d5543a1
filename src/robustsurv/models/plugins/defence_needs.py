"""Finding out what a defence asks of a network, by trying it on a small batch."""

from contextlib import suppress
from functools import partial

import torch
from torch import nn

from robustsurv.bounds.region import Region
from robustsurv.errors import NoBoundsError
from robustsurv.models.plugins.torch_network import ModuleLayout
from robustsurv.randomness import seeded_globals
from robustsurv.survival.batch import Batch
from robustsurv.training.objective import Objective
from robustsurv.training.step import Defence, Step, stacked_normal

_ROWS, _COLUMNS = 8, 32


def needs_bounds(defence: Defence, objective: Objective) -> bool:
    """Whether it bounds the network, or reads its layers. So a defence need not declare that."""
    generator = torch.Generator().manual_seed(0)
    layout = ModuleLayout(partial(nn.Linear, out_features=1), torch.device("cpu"))
    network = layout(layout.initial(_COLUMNS, torch.zeros(1), torch.zeros(0), generator)[None])
    x, ones = torch.randn(1, _ROWS, _COLUMNS, generator=generator), torch.ones(1, _ROWS)
    region = Region(x, torch.full_like(x, 0.1), torch.full_like(x, 0.1))
    normal = partial(stacked_normal, x, [_COLUMNS], [generator])
    # Any other failure may be due to these made-up rows. If it is not, training raises it.
    with suppress(Exception), seeded_globals(0):
        try:
            defence.loss(Step(network, objective, Batch(ones.cumsum(1), ones, ones), region, normal))
        except NoBoundsError:
            return True
    return False
