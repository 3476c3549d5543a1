"""A network's predictions, gradients and bounds on a GPU, in float64 as on the CPU."""

from typing import Any, cast

import torch
from torch import Tensor

from robustsurv.bounds.graph import Graph
from robustsurv.bounds.network import MLP
from robustsurv.bounds.output import Bounder
from robustsurv.bounds.region import Region
from robustsurv.devices import CPU, moved
from robustsurv.errors import UnsupportedError
from robustsurv.forecast import Band, Forecast
from robustsurv.predictors.base import Predictor
from robustsurv.predictors.curves import Curves
from robustsurv.predictors.mixture import Mixture
from robustsurv.predictors.proportional import Proportional


def on_device(predictor: Predictor, device: torch.device) -> Predictor:
    """The same predictor, computing on `device`. It takes tensors anywhere, and answers where they are."""
    predictor = predictor.on_cpu if isinstance(predictor, _OnGPU) else predictor
    if device == CPU:
        return predictor
    # A user's subclass or loss may hold or make tensors that we cannot move.
    parts = predictor, getattr(predictor, "link", predictor)
    ours = all(type(part).__module__.startswith("robustsurv.") for part in parts)
    is_network = type(getattr(predictor, "network", None)) in (MLP, Graph)
    if not (ours and is_network and isinstance(predictor, Proportional | Mixture | Curves)):
        raise UnsupportedError(
            "Only a network with bounds and a built-in loss, one cause and no strata, computes on a GPU. "
            'Use device "cpu" for this model.'
        )
    return cast(Predictor, _OnGPU(predictor, device))


class _OnGPU:
    """What it does not define, such as ``abilities`` or ``network``, is that of the predictor `on_cpu`."""

    def __init__(self, on_cpu: Predictor, device: torch.device) -> None:
        self.on_cpu, self.device, self._there = on_cpu, device, moved(on_cpu, device)

    def __getattr__(self, name: str) -> Any:
        found = getattr(object.__getattribute__(self, "on_cpu"), name)
        if name not in ("risk", "cumulative_hazard", "rough_hazard", "density_nll"):
            return found

        def there(x: Tensor, *others: Tensor, **named: Tensor) -> Tensor:
            named = {key: each.to(self.device) for key, each in named.items()}
            given = (each.to(self.device) for each in (x, *others))
            return getattr(self._there, name)(*given, **named).to(x.device)

        return there

    def forecast(self, x: Tensor) -> Forecast:
        return self._there.forecast(x.to(self.device))

    def band(self, region: Region, bounder: Bounder) -> Band:
        return self._there.band(moved(region, self.device), bounder)
