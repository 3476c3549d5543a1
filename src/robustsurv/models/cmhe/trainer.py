"""Training Cox mixtures with heterogeneous effects. `analysis.CMHEPhenotyper` is the public interface."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from robustsurv.data.preprocessing import Preprocessor
from robustsurv.data.splits import Cohort, Split
from robustsurv.data.timescale import TimeScale
from robustsurv.models.base import State
from robustsurv.models.cmhe.loss import HeterogeneousEffectsLoss, TreatedLayout
from robustsurv.models.dcm.baselines import PIECES
from robustsurv.models.dcm.estimator import DeepCoxMixtures
from robustsurv.models.network import NetworkModel
from robustsurv.networks.mlp import MLP
from robustsurv.networks.objective import Start
from robustsurv.outcomes import Array
from robustsurv.training.rows import Rows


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
class HeterogeneousEffectsTrainer(NetworkModel):
    """Lends CMHE the options and the loop of the other networks. It is no estimator: call `train`."""

    components: int = 3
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

    def _finish(self, state: State, split: Split, scale: TimeScale) -> State:
        return state | {"horizon": np.array(scale.horizon(split.train.outcomes))}
