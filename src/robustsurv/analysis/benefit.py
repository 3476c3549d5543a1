"""What two arms' models say about one patient, and the range of the difference over a region."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import torch

from robustsurv.bounds.network import MLP, Layer
from robustsurv.bounds.output import Bounder, output_bounds
from robustsurv.bounds.region import Region
from robustsurv.forecast import Forecast
from robustsurv.outcomes import Array
from robustsurv.predictors.base import Predictor
from robustsurv.predictors.proportional import Proportional

# Reads a predictor's forecast as values of the shape (rows, k), which never rise with the hazard.
Reading = Callable[[Predictor, Forecast], Array]

SMOOTH_STEPS = 1000
_SLICES = 32
_BLOCK = 2**20
# Far beyond where any curve saturates, yet a sum of two stays finite.
_LARGEST = 1e300


def restricted_mean(horizon: float, predictor: Predictor, forecast: Forecast) -> Array:
    """The area under each curve up to `horizon`, shape (rows, 1), by the midpoint rule.

    On a step curve's own steps that is exact. A smooth curve never rises, so on `SMOOTH_STEPS` equal steps
    the error is at most half of one.
    """
    if (knots := predictor.step_times) is None:
        knots = np.linspace(0, horizon, SMOOTH_STEPS + 1)
    edges = np.union1d([0, horizon], knots[knots < horizon])
    middles, widths = (edges[:-1] + edges[1:]) / 2, np.diff(edges)
    area = np.zeros(len(forecast.risk))
    size = max(_BLOCK // len(area), 1)
    for start in range(0, len(widths), size):
        area += forecast.survival(middles[start : start + size]) @ widths[start : start + size]
    return area[:, None]


def separate_range(
    arms: Sequence[Predictor], regions: Sequence[Region], reading: Reading, bounder: Bounder
) -> tuple[Array, Array]:
    """Treated minus control, with each arm at its own extreme. One input need not reach both."""
    ends = []
    for arm, region in zip(arms, regions, strict=True):
        band = arm.band(region, bounder)
        ends.append((reading(arm, band.high), reading(arm, band.low)))
    (control_low, control_high), (treated_low, treated_high) = ends
    return treated_low - control_high, treated_high - control_low


def joint_range(
    control: Proportional,
    treated: Proportional,
    used: Sequence[Array],
    region: Region,
    reading: Reading,
    bounder: Bounder,
) -> tuple[Array, Array]:
    """Treated minus control at one input, for networks of one depth. `used` marks the columns each reads.

    An error that raises one arm's hazard mostly raises the other's, so the log hazard ratio moves less than
    either log-hazard. The control's range is cut into slices, and in each that ratio confines the treated's.
    """
    both = _side_by_side(control.network.as_mlp(), treated.network.as_mlp(), used)
    bounds = output_bounds(both, region, bounder)
    lower, upper = (end.clamp(-_LARGEST, _LARGEST).T for end in bounds)
    shares = torch.linspace(0, 1, _SLICES + 1, dtype=torch.float64)[:, None]
    edges = lower[0].lerp(upper[0], shares)
    untreated = reading(control, control.at_risk(edges[0]))
    low, high = np.full_like(untreated, np.inf), np.full_like(untreated, -np.inf)
    for start, end in pairwise(edges):
        least, most = (start + lower[2]).clamp(min=lower[1]), (end + upper[2]).clamp(max=upper[1])
        low = np.minimum(low, reading(treated, treated.at_risk(most)) - untreated)
        untreated = reading(control, control.at_risk(end))
        high = np.maximum(high, reading(treated, treated.at_risk(least)) - untreated)
    return low, high


def _side_by_side(control: MLP, treated: MLP, used: Sequence[Array]) -> MLP:
    """One network with three outputs: the control's log-hazard, the treated's, and their difference."""
    layers = [
        Layer(torch.block_diag(a.weight[0], b.weight[0])[None], torch.cat([a.bias, b.bias], dim=-1))
        for a, b in zip(control.layers, treated.layers, strict=True)
    ]
    copies = torch.from_numpy(np.hstack([np.diag(columns * 1.0) for columns in used]))
    outputs = copies.new_tensor([[1, 0, -1], [0, 1, 1]])
    layers[0] = Layer(copies @ layers[0].weight, layers[0].bias)
    layers[-1] = Layer(layers[-1].weight @ outputs, layers[-1].bias @ outputs)
    return MLP(layers, control.shared, control.slope, control.activations)
