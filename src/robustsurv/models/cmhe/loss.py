"""The network and loss of Cox mixtures with heterogeneous effects (CMHE; Nagpal et al., 2022).

In baseline group k and response group m, the hazard under treatment a is ``h0_k(t) exp(g_k(x) + a w_m)``.
The outputs are K gates, K log-hazards, M gates, and last the treatment. The shared parameters are the M
log hazard ratios w, then the K `Baselines`.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from robustsurv.errors import UnsupportedError
from robustsurv.models.dcm.baselines import Baselines
from robustsurv.models.dcm.loss import EM_STEPS_PER_EPOCH, CoxMixturesLoss, cox_log_likelihood
from robustsurv.networks.batch import Batch
from robustsurv.networks.interval import Interval
from robustsurv.networks.mlp import MLP, Layout
from robustsurv.networks.objective import Objective, Start
from robustsurv.outcomes import Array, Outcomes

# Each response group gets this many events at a hazard ratio of 1, so that an empty one stays finite.
_PRIOR_EVENTS = 1.0


class TreatedMLP(MLP):
    """The first input is the treatment. It passes by the layers, so no group can depend on it."""

    def __call__(self, x: Tensor) -> Tensor:
        return torch.cat([super().__call__(x[..., 1:]), x[..., :1]], -1)

    def member(self, index: int, inputs: int) -> dict[str, Array]:
        return super().member(index, inputs - 1)


class TreatedLayout(Layout):
    """The layout of a `TreatedMLP`. `widths` leaves the treatment out."""

    def __call__(self, parameters: Tensor) -> TreatedMLP:
        network = super().__call__(parameters)
        return TreatedMLP(network.layers, network.shared)

    def initial(self, inputs: int, offset: Tensor, shared: Tensor, generator: torch.Generator) -> Tensor:
        return super().initial(inputs - 1, offset, shared, generator)


@dataclass(frozen=True)
class HeterogeneousEffectsLoss(Objective):
    """Minus the log-likelihood of the mixture over all K times M pairs of groups, fitted by EM as DCM is."""

    components: int
    responses: int
    smoothing: float

    def start(self, outcomes: Outcomes, weight: Array) -> Start:
        """Response groups from harm to benefit, since EM cannot part equal ones."""
        offset, baselines = CoxMixturesLoss(self.components, self.smoothing).start(outcomes, weight)
        effects = torch.linspace(0.5, -0.5, self.responses)
        return Start(torch.cat([offset, torch.zeros(self.responses)]), torch.cat([effects, baselines]))

    def loss(self, output: Tensor, shared: Tensor, batch: Batch) -> Tensor:
        return -(batch.weight * self._joint(output, *self._read(shared), batch).logsumexp((2, 3))).sum(1)

    def refresh(self, output: Callable[[], Tensor], shared: Tensor, rows: Batch) -> None:
        outputs = output().double()
        rows = Batch(rows.time.double(), rows.event.double(), rows.weight.double())
        effects, baselines = self._read(shared.double())
        _, log_hazard, _, treated = self._split(outputs)
        hazard, in_arm = log_hazard.clamp(-30, 30).exp(), rows.weight[..., None] * treated
        for _ in range(EM_STEPS_PER_EPOCH):
            joint = self._joint(outputs, effects, baselines, rows)
            posterior = joint.flatten(2).softmax(-1).view_as(joint)
            share = posterior.sum(2)
            ratio = (posterior * (treated * effects[:, None]).exp()[..., None]).sum(2) / (share + 1e-300)
            baselines = baselines.refitted(rows, share, hazard * ratio, self.smoothing)
            untreated = hazard * baselines.log_cumulative(rows.time).exp()
            events = (in_arm * rows.event[..., None] * posterior.sum(3)).sum(1)
            expected = (in_arm * (posterior * untreated[:, :, None]).sum(3)).sum(1)
            effects = ((events + _PRIOR_EVENTS) / (expected + _PRIOR_EVENTS)).log()
        shared.copy_(torch.cat([effects, baselines.flat()], 1))

    def worst_loss(self, output: Interval, shared: Tensor, batch: Batch) -> Tensor:
        raise UnsupportedError("CMHE cannot be trained with a defence.")

    def _read(self, shared: Tensor) -> tuple[Tensor, Baselines]:
        return shared[:, : self.responses].detach(), Baselines.of(shared[:, self.responses :])

    def _split(self, output: Tensor) -> tuple[Tensor, ...]:
        return output.split([self.components, self.components, self.responses, 1], -1)

    def _joint(self, output: Tensor, effects: Tensor, baselines: Baselines, batch: Batch) -> Tensor:
        """The log-probability of each pair of groups with the row's outcome: (stack, rows, M, K)."""
        gates, log_hazard, response_gates, treated = self._split(output)
        shift = effects.T[..., None, None] * treated
        each = cox_log_likelihood(log_hazard + shift, baselines, batch).permute(1, 2, 0, 3)
        return each + gates.log_softmax(-1)[:, :, None] + response_gates.log_softmax(-1)[..., None]
