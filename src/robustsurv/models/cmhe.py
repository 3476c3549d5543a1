"""Cox mixtures with heterogeneous effects (CMHE; Nagpal et al., 2022), behind `analysis.CMHEPhenotyper`.

In baseline group k and response group m, the hazard under treatment a is ``h0_k(t) exp(g_k(x) + a w_m)``.
The outputs are K gates, K log-hazards, M gates, and last the treatment. The shared parameters are the M
log hazard ratios w, then the K `Baselines`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from robustsurv.bounds.intervals import Interval
from robustsurv.bounds.network import MLP, Layout
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.data.splits import Cohort, Split
from robustsurv.data.timescale import TimeScale
from robustsurv.errors import UnsupportedError
from robustsurv.models.base import State
from robustsurv.models.dcm import (
    EM_STEPS_PER_EPOCH,
    PIECES,
    Baselines,
    CoxMixturesLoss,
    DeepCoxMixtures,
    cox_log_likelihood,
)
from robustsurv.models.mixture import MixtureModel
from robustsurv.outcomes import Array, Outcomes
from robustsurv.survival.batch import Batch
from robustsurv.training.objective import Objective, Start
from robustsurv.training.rows import Rows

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


@dataclass(frozen=True)
class TreatedCohort(Cohort):
    treated: Array

    def __getitem__(self, rows: Array) -> "TreatedCohort":
        return TreatedCohort(**vars(super().__getitem__(rows)), treated=self.treated[rows])


@dataclass(frozen=True)
class HeterogeneousEffects:
    """One fitted CMHE. Its response groups run from the highest hazard ratio to the lowest."""

    preprocessor: Preprocessor
    state: State
    components: int
    responses: int
    seed: int

    @property
    def log_hazard_ratios(self) -> Array:
        return self.state["shared"][self._order].astype(float)

    def response_groups(self, X: object) -> Array:
        """The probability of each response group, shape (rows, responses)."""
        output = MLP.from_arrays(self.state)(torch.from_numpy(self.preprocessor.transform(X))[None])
        return output[0, :, -self.responses :].softmax(-1).numpy()[:, self._order]

    def under(self, treated: bool) -> DeepCoxMixtures:
        """The same model with the treatment fixed: a Cox mixture with one component per pair of groups."""
        response, group = np.divmod(np.arange(self.responses * self.components), self.components)
        outputs = np.eye(2 * self.components + self.responses)
        gates = outputs[:, group] + outputs[:, 2 * self.components + response]
        mixing = np.hstack([gates, outputs[:, self.components + group]])
        effects, table = np.split(self.state["shared"].astype(float), [self.responses])
        table = table.reshape(PIECES, -1)
        last = sum(name.startswith("weight_") for name in self.state) - 1
        state = self.state | {f"{p}_{last}": self.state[f"{p}_{last}"] @ mixing for p in ("weight", "bias")}
        state["shared"] = np.hstack([table[:, :1], table[:, 1 + group] + treated * effects[response]]).ravel()
        hidden = tuple(len(self.state[f"bias_{depth}"]) for depth in range(last))
        model = DeepCoxMixtures(components=len(group), hidden=hidden)
        return model.restore(self.preprocessor, state, self.seed)

    @property
    def _order(self) -> Array:
        return np.argsort(-self.state["shared"][: self.responses], kind="stable")


@dataclass(kw_only=True, repr=False, eq=False)
class HeterogeneousEffectsTrainer(MixtureModel):
    """Lends CMHE the options and the loop of the other networks. It is no estimator: call `train`."""

    responses: int = 2
    smoothing: float = DeepCoxMixtures.smoothing

    def train(self, cohort: TreatedCohort, seeds: Sequence[int]) -> list[HeterogeneousEffects]:
        """One model per seed, each stopped on held-out rows of its own."""
        preprocessor = self.fit_preprocessor(cohort)
        splits = [self.fitting_split(cohort, seed, preprocessor=preprocessor) for seed in seeds]
        states = self._fit(splits, seeds)
        return [
            HeterogeneousEffects(preprocessor, state, self.components, self.responses, seed)
            for state, seed in zip(states, seeds, strict=True)
        ]

    def _objective(self) -> HeterogeneousEffectsLoss:
        return HeterogeneousEffectsLoss(self.components, self.responses, self.smoothing)

    def _layout(self, inputs: int, start: Start) -> TreatedLayout:
        return TreatedLayout((inputs - 1, *self.hidden, len(start.offset)), len(start.shared))

    def _rows(self, cohort: Cohort | None, split: Split, scale: TimeScale) -> Rows:
        assert isinstance(cohort, TreatedCohort)
        rows = super()._rows(cohort, split, scale)
        return replace(rows, x=np.column_stack([cohort.treated, rows.x]))
