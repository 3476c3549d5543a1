"""The estimators that train a network with the one loop."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from robustsurv.data.moves import encode_threat
from robustsurv.data.splits import Cohort, Split
from robustsurv.data.timescale import TimeScale
from robustsurv.errors import InputError
from robustsurv.models.base import State
from robustsurv.models.shared.network_options import NetworkOptions
from robustsurv.networks.base import NetworkLayout
from robustsurv.networks.mlp import Layout
from robustsurv.networks.objective import Objective, Start
from robustsurv.outcomes import Outcomes
from robustsurv.randomness import seeded_globals, watch_globals
from robustsurv.threat import Threat
from robustsurv.training.loop import Training, seeded_generator
from robustsurv.training.rows import Rows, Stack
from robustsurv.training.schedule import Schedule


@dataclass(kw_only=True, repr=False, eq=False)
class NetworkModel(NetworkOptions):
    """A subclass supplies an `Objective`, and reads the trained network as a `Predictor`.

    See `NetworkOptions` for the options.
    """

    def _objective(self) -> Objective:
        raise NotImplementedError

    def _finish(self, state: State, split: Split, scale: TimeScale) -> State:
        """Add whatever is learnt after the network, such as a baseline."""
        return state

    def _layout(self, inputs: int, start: Start) -> NetworkLayout:
        return Layout((inputs, *self.hidden, len(start.offset)), len(start.shared))

    def _fit(self, splits: Sequence[Split], seeds: Sequence[int]) -> list[State]:
        # Splits differ by a few rows, which can tip a default. Each must get what it would get alone.
        members = defaultdict(list)
        for index, split in enumerate(splits):
            members[self._schedule(len(split.train))].append(index)
        states: dict[int, State] = {}
        for schedule, indices in members.items():
            trained = self._train_seeded(schedule, [splits[i] for i in indices], [seeds[i] for i in indices])
            states.update(zip(indices, trained, strict=True))
        return [states[index] for index in range(len(splits))]

    def _train_seeded(self, schedule: Schedule, splits: Sequence[Split], seeds: Sequence[int]) -> list[State]:
        """`_train`, such that a user's defence may draw from the global generators."""
        if self.defence is None or isinstance(self.defence, str):
            return self._train(schedule, splits, seeds)
        device = training_device(self.device)
        with seeded_globals(int(seeds[0]), device):
            drew = watch_globals(device)
            states = self._train(schedule, splits, seeds)
            if len(seeds) == 1 or not drew():
                return states
        # The seeds shared one stream, so each would depend on its neighbours.
        return [self._train_seeded(schedule, [s], [seed])[0] for s, seed in zip(splits, seeds, strict=True)]

    def _train(self, schedule: Schedule, splits: Sequence[Split], seeds: Sequence[int]) -> list[State]:
        device, objective = training_device(self.device), self._objective()
        scales = [TimeScale.of(s.train.outcomes, s.train.weight, self.time_unit) for s in splits]
        train = [self._rows(s.train, s, scale) for s, scale in zip(splits, scales, strict=True)]
        validation = [self._rows(s.validation, s, scale) for s, scale in zip(splits, scales, strict=True)]
        starts = [objective.start(rows.outcomes, rows.weight) for rows in train]
        widths = [rows.x.shape[-1] for rows in train]
        layout = self._layout(max(widths), starts[0])
        initial = [
            layout.initial(width, *start, seeded_generator(seed, stream=0))
            for width, start, seed in zip(widths, starts, seeds, strict=True)
        ]
        training = Training(type(self).__name__, layout, objective, schedule, self._defence(), seeds)
        best = training.run(torch.stack(initial), Stack(train, device), Stack(validation, device))
        network = layout(best.parameters)
        states = []
        for index, (split, scale) in enumerate(zip(splits, scales, strict=True)):
            state = network.member(index, widths[index]) | {
                "time_scale": np.array([scale.unit, scale.earliest]),
                "best_epoch": np.array(best.epoch[index] + 1),
                "training_loss": np.array(best.training_history)[: best.epochs_run[index], index].copy(),
                "validation_loss": np.array(best.history)[: best.epochs_run[index], index].copy(),
            }
            if self.zero_constant_columns:
                state = layout.ignoring_constants(state, split.x)
            states.append(self._finish(state, split, scale))
        return states

    def _rows(self, cohort: Cohort | None, split: Split, scale: TimeScale) -> Rows:
        if cohort is None:
            raise InputError(f"{type(self).__name__} needs validation rows to choose its epoch.")
        threat = self.threat or Threat(eps=0.5)
        x = split.x if cohort is split.train else split.preprocessor.transform(cohort.frame)
        if self.clip_validation:
            # Or one held-out outlier's loss, which is exponential in it, would pick the untrained network.
            x = x.clip(split.x.min(0), split.x.max(0))
        return Rows(
            x,
            Outcomes(scale.scaled(cohort.outcomes.time), cohort.outcomes.event),
            cohort.weight / cohort.weight.mean(),
            encode_threat(threat, split.preprocessor, cohort.frame) if self.defence is not None else None,
        )


def training_device(name: str) -> torch.device:
    """The named device. Asking for a GPU that is not there is an error, never a quiet run on the CPU."""
    kind, _, number = str(name).partition(":")
    if kind not in ("cpu", "cuda") or not (number.isdigit() or number == ""):
        raise InputError(f'device must be "cpu", "cuda" or "cuda:N", not {name!r}.')
    if kind == "cuda" and int(number or 0) >= torch.cuda.device_count():
        cause = "sees no such CUDA device" if torch.version.cuda else "is a build without CUDA"
        raise InputError(
            f'device is "{name}", but PyTorch {torch.__version__} on this machine {cause}. Use device "cpu".'
        )
    return torch.device(name)


def time_scale(state: State) -> TimeScale:
    """The time scale that a network was trained on."""
    return TimeScale(*state["time_scale"].tolist())
