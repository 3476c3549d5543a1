"""The estimators that train a network with the one loop."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
import torch

from robustsurv.data.moves import encode_threat
from robustsurv.data.splits import Cohort, Split
from robustsurv.data.timescale import TimeScale
from robustsurv.errors import InputError
from robustsurv.models.base import State, SurvivalModel
from robustsurv.models.options import check_choice, check_flag, check_number
from robustsurv.networks.base import NetworkLayout
from robustsurv.networks.mlp import Layout
from robustsurv.networks.objective import Objective, Start
from robustsurv.outcomes import Outcomes
from robustsurv.randomness import seeded_globals, watch_globals
from robustsurv.registry import DEFENCES
from robustsurv.signatures import Keywords
from robustsurv.threat import Threat
from robustsurv.training.loop import Training, seeded_generator
from robustsurv.training.rows import Rows, Stack
from robustsurv.training.schedule import Checkpoint, Schedule, default_batch_size, default_patience
from robustsurv.training.step import AbsentLoss, Defence

# What checkpoint="published" once implied, as files from then were trained.
_ONCE_PUBLISHED = {"rate_decay": 0.01, "clip_validation": False, "zero_constant_columns": False}


@dataclass(kw_only=True, repr=False, eq=False)
class NetworkModel(SurvivalModel):
    """A subclass supplies an `Objective`, and reads the trained network as a `Predictor`.

    Args:
        hidden: The widths of the hidden layers, each followed by a LeakyReLU.
        defence: A name in `registry.DEFENCES`, a `Defence`, its bare function, or None for clean training.
        threat: What the defence trains against. By default the SAWAR paper's ``Threat(eps=0.5)``.
        robust_weight: The robust loss's share of the objective. By default the defence's own.
        epochs: The most epochs that run.
        batch_size, patience: By default they follow from the number of rows; see `training.schedule`.
        learning_rate: Adam's. By default the defence's own, or else the class's `usual_rate`.
        rate_decay: After the ramp, the rate falls by this share every tenth of the epochs.
        weight_decay: Decoupled from the gradient, as in AdamW.
        ramp_start, ramp_length: The threat grows from nothing to its full size over these epochs.
        checkpoint: Which epoch is kept; see `Schedule`.
        validation_share: The share of patients held out to choose that epoch.
        clip_validation: Whether their values are clipped to the training rows' range for that choice.
        zero_constant_columns: Whether the fitted model ignores a column that never varied in training.
        time_unit: Times are divided by this. By default it is the training rows' follow-up per event.
        device: Where to train: "cpu", "cuda" or "cuda:N". A fitted model predicts on the CPU.
    """

    hidden: Sequence[int] = (50, 50)
    defence: str | Defence | Callable[..., torch.Tensor] | None = None
    threat: Threat | None = None
    robust_weight: float | None = None
    epochs: int = 300
    batch_size: int | None = None
    patience: int | None = None
    learning_rate: float | None = None
    rate_decay: float = 0.0
    weight_decay: float = 0.0
    ramp_start: int = 0
    ramp_length: int = 10
    checkpoint: Checkpoint = "objective"
    validation_share: float = 0.15
    clip_validation: bool = True
    zero_constant_columns: bool = True
    time_unit: float | None = None
    device: str = "cpu"

    takes_defences: ClassVar[bool] = True
    usual_rate: ClassVar[float] = 1e-3

    def _objective(self) -> Objective:
        raise NotImplementedError

    def _finish(self, state: State, split: Split, scale: TimeScale) -> State:
        """Add whatever is learnt after the network, such as a baseline."""
        return state

    def _layout(self, inputs: int, start: Start) -> NetworkLayout:
        return Layout((inputs, *self.hidden, len(start.offset)), len(start.shared))

    def _held_out_share(self) -> float:
        return self.validation_share

    def _parts(self) -> dict[str, Keywords]:
        try:
            return {} if self.defence is None else {"defence": Defence.of(self.defence).keywords}
        except InputError:  # `check_options` says why
            return {}

    def _set_part(self, part: str, options: Mapping[str, Any]) -> None:
        assert self.defence is not None
        defence = Defence.of(self.defence)
        self.defence = replace(defence, options={**defence.options, **options})

    def _options_to_save(self) -> dict[str, Any]:
        if self.defence is None or isinstance(self.defence, str):
            return super()._options_to_save()
        own = Defence.of(self.defence)
        record = {"name": own.name, "weight": own.weight, "learning_rate": own.learning_rate}
        return super()._options_to_save() | {"defence": record | {"options": dict(own.keywords.defaults)}}

    @classmethod
    def _options_from_file(cls, options: dict[str, Any]) -> dict[str, Any]:
        if options.get("checkpoint") == "published":
            options = _ONCE_PUBLISHED | options
        if isinstance(record := options.get("defence"), dict):
            settings = record["weight"], record["learning_rate"], record["options"]
            options = options | {"defence": Defence(AbsentLoss(record["name"]), *settings)}
        return options

    def check_options(self) -> None:
        super().check_options()
        name = type(self).__name__
        if np.ndim(self.hidden) != 1 or not all(isinstance(w, Integral) and w > 0 for w in self.hidden):
            raise InputError(
                f"{name}: hidden must list positive widths, such as (50, 50), not {self.hidden!r}."
            )
        if self.defence is not None:
            self._check_defence(self.defence)
        elif self.threat is not None:
            raise InputError(f'{name}: a threat has no effect without a defence, such as defence="sawar".')
        if not isinstance(self.threat, Threat | None):
            raise InputError(
                f"{name}: threat must be a Threat, such as Threat(eps=0.5), not {self.threat!r}."
            )
        check_choice(self, "checkpoint", ("objective", "published"))
        check_number(self, "epochs", least=1, whole=True)
        check_number(self, "batch_size", least=1, whole=True, optional=True)
        check_number(self, "patience", least=1, whole=True, optional=True)
        check_number(self, "ramp_start", whole=True)
        check_number(self, "ramp_length", whole=True)
        check_number(self, "learning_rate", least=1e-12, optional=True)
        check_number(self, "rate_decay", most=0.99)
        check_number(self, "weight_decay")
        check_flag(self, "clip_validation")
        check_flag(self, "zero_constant_columns")
        check_number(self, "robust_weight", most=1, optional=True)
        check_number(self, "validation_share", least=0.01, most=0.9)
        check_number(self, "time_unit", least=1e-12, optional=True)
        if self.defence is not None and self.ramp_start + self.ramp_length > self.epochs:
            raise InputError(
                f"{name}: the threat has its full size after {self.ramp_start + self.ramp_length} epochs, "
                f"but epochs is {self.epochs}. Raise it, or lower ramp_start or ramp_length."
            )

    def _check_defence(self, given: str | Defence | Callable[..., torch.Tensor]) -> None:
        if isinstance(given, str):
            check_choice(self, "defence", DEFENCES)
        defence = Defence.of(given)
        if isinstance(defence.robust_loss, AbsentLoss):
            raise InputError(
                f"{type(self).__name__} was loaded from a file, which does not hold the code of its defence "
                f"{defence.name}. To fit it again, give it that defence with set_params(defence=...). It "
                f"had the weight {defence.weight:g} and the options {dict(defence.options)}."
            )
        defence.keywords.check(defence.options, "defence__")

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

    def _schedule(self, rows: int) -> Schedule:
        batch_size = self.batch_size or default_batch_size(rows)
        defence = self._defence()
        return Schedule(
            epochs=self.epochs,
            batch_size=batch_size,
            learning_rate=self.learning_rate
            or (defence.learning_rate if defence else None)
            or self.usual_rate,
            weight_decay=self.weight_decay,
            ramp_start=self.ramp_start,
            ramp_length=self.ramp_length,
            patience=self.patience or default_patience(rows, batch_size),
            checkpoint=self.checkpoint,
            rate_decay=self.rate_decay,
        )

    def _defence(self) -> Defence | None:
        if self.defence is None:
            return None
        defence = Defence.of(self.defence)
        return defence if self.robust_weight is None else replace(defence, weight=self.robust_weight)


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
