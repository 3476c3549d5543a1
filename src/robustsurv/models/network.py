"""The estimators that train a network with the one loop, and their options."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import torch

from robustsurv.bounds.network import MLP, Layout, Network, NetworkLayout, device_blocks
from robustsurv.data.moves import encode_threat
from robustsurv.data.splits import Cohort, Split
from robustsurv.data.timescale import TimeScale
from robustsurv.devices import named_device
from robustsurv.errors import InputError
from robustsurv.models.base import State, SurvivalModel
from robustsurv.models.options import check_choice, check_flag, check_number, check_threat
from robustsurv.outcomes import Outcomes
from robustsurv.predictors.base import Predictor
from robustsurv.randomness import seeded_globals, watch_globals
from robustsurv.registry import DEFENCES, UNSHARED_OPTIONS
from robustsurv.signatures import Keywords
from robustsurv.threat import Threat
from robustsurv.training.loop import Training, seeded_generator
from robustsurv.training.objective import Objective, Start
from robustsurv.training.rows import Rows, Stack
from robustsurv.training.schedule import Checkpoint, Schedule, default_batch_size, default_patience
from robustsurv.training.step import AbsentLoss, Defence

# What checkpoint="published" once implied, as files from then were trained.
_ONCE_PUBLISHED = {"rate_decay": 0.01, "clip_validation": False, "zero_constant_columns": False}
# The width from which a `ShrunkNetwork` takes all of its shrinkage.
_FULL_WIDTH = 200
_LONGEST_PATIENCE = 50


@dataclass(kw_only=True, repr=False, eq=False)
class NetworkOptions(SurvivalModel):
    """The options that every network takes, beside those of `SurvivalModel`.

    Args:
        hidden: The widths of the hidden layers, each followed by a LeakyReLU. Empty for a linear model.
        defence: How to train against errors in the inputs: a name such as ``"pgd"`` or ``"sawar"``, a
            `Defence`, or its bare function. None trains on the recorded inputs alone.
        threat: The errors that the defence trains against. By default ``Threat(eps=0.5)``.
        robust_weight: The robust loss's share of the objective, from 0 to 1. By default the defence's own.
        epochs: The most passes over the training rows.
        batch_size: The rows of one step. By default a power of two near an eighth of the rows, from 16 to
            128, and up to 1,024 for very large cohorts.
        patience: Training stops after this many epochs without a better validation loss. By default those
            that make about 400 steps, from 5 to 50.
        learning_rate: Adam's. By default the defence's own, or else 0.001, except for `DeepCox`.
        rate_decay: After the ramp, the rate falls by this share every tenth of the epochs.
        weight_decay: Shrinks the weights at each step, apart from the gradient, as in AdamW.
        ramp_start: The epochs of clean training before the threat starts to grow.
        ramp_length: The epochs over which the threat grows from nothing to its full size.
        checkpoint: Which epoch is kept. ``"objective"`` takes the one whose own objective, at the full
            threat, is lowest on the validation rows. ``"published"`` is the SAWAR paper's rule: every epoch
            runs, and the clean validation loss is averaged over five of them.
        validation_share: The share of patients held out to choose that epoch, unless `fit` is given
            ``validation=``.
        clip_validation: Whether their values are clipped to the training rows' range for that choice.
        zero_constant_columns: Whether the fitted model ignores a column that never varied in training.
        time_unit: Times are divided by this. By default it is the training rows' follow-up per event.
        device: Where to train: ``"cpu"``, ``"cuda"`` or ``"cuda:N"``. A fitted model computes on the CPU,
            unless you ask for its `on_device`.

    Example:
        >>> from robustsurv import Threat
        >>> from robustsurv.data.simulation import simulate
        >>> from robustsurv.models import ExponentialNet
        >>> cohort = simulate(100)
        >>> model = ExponentialNet(
        ...     hidden=(16,), defence="sawar", threat=Threat(eps=0.2), epochs=4, ramp_length=2
        ... ).fit(cohort.X, cohort.y)
        >>> len(model.training_curve())
        4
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

    usual_rate: ClassVar[float] = 1e-3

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
        check_threat(self, "threat")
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
            robust_weight=defence.weight if defence else None,
        )

    def _defence(self) -> Defence | None:
        if self.defence is None:
            return None
        defence = Defence.of(self.defence)
        return defence if self.robust_weight is None else replace(defence, weight=self.robust_weight)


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

    def _predictor(self, state: State) -> Predictor:
        return self._link(MLP.from_arrays(state), state)

    def _link(self, network: Network, state: State) -> Predictor:
        """The curves that the outputs of a trained network stand for. It may be a user's module."""
        raise NotImplementedError

    def _layout(self, inputs: int, start: Start) -> NetworkLayout:
        return Layout((inputs, *self.hidden, len(start.offset)), len(start.shared))

    def _fit(self, splits: Sequence[Split], seeds: Sequence[int]) -> list[State]:
        return self._stacked_states([self], splits, seeds)[0]

    def stacks_with(self, other: SurvivalModel) -> bool:
        # A user's class or defence may read any option.
        ours = type(self).__module__.startswith("robustsurv.models.") and isinstance(self.defence, str | None)
        if not ours or type(other) is not type(self):
            return False
        own, others = self.get_params(deep=False), other.get_params(deep=False)
        return all(np.array_equal(own[name], others[name]) for name in own.keys() - UNSHARED_OPTIONS)

    def fit_entries(
        self, entries: Sequence[Self], splits: Sequence[Split], seeds: Sequence[int]
    ) -> list[list[Self]]:
        if len(entries) < 2 or not all(map(self.stacks_with, entries)):
            return super().fit_entries(entries, splits, seeds)
        for entry in entries:
            entry._check_fit(splits)
        # A step's values should fit a CPU's cache, and the rows the memory.
        step = self._schedule(len(splits[0].train)).batch_size * max([splits[0].x.shape[1], *self.hidden])
        cells = len(splits) * max(step, splits[0].x.size // 8)
        stacks = device_blocks(len(entries), cells, named_device(self.device))
        states = [own for stack in stacks for own in self._stacked_states(entries[stack], splits, seeds)]
        return [entry._fitted(splits, seeds, own) for entry, own in zip(entries, states, strict=True)]

    def _stacked_states(
        self, entries: Sequence[Self], splits: Sequence[Split], seeds: Sequence[int]
    ) -> list[list[State]]:
        """By entry, and then by split."""
        # Splits differ by a few rows, which can tip a default. Each must get what it would get alone.
        members = defaultdict(list)
        for index, split in enumerate(splits):
            members[tuple(entry._schedule(len(split.train)) for entry in entries)].append(index)
        states: dict[tuple[int, int], State] = {}
        for schedules, indices in members.items():
            trained = self._train_seeded(schedules, [splits[i] for i in indices], [seeds[i] for i in indices])
            states.update(zip(product(range(len(entries)), indices), trained, strict=True))
        return [[states[entry, index] for index in range(len(splits))] for entry in range(len(entries))]

    def _train_seeded(
        self, schedules: Sequence[Schedule], splits: Sequence[Split], seeds: Sequence[int]
    ) -> list[State]:
        """`_train`, such that a user's defence may draw from the global generators."""
        if self.defence is None or isinstance(self.defence, str):
            return self._train(schedules, splits, seeds)
        device = named_device(self.device)
        with seeded_globals(int(seeds[0]), device):
            drew = watch_globals(device)
            states = self._train(schedules, splits, seeds)
            if len(seeds) == 1 or not drew():
                return states
        # The seeds shared one stream, so each would depend on its neighbours.
        return [self._train_seeded(schedules, [s], [seed])[0] for s, seed in zip(splits, seeds, strict=True)]

    def _train(
        self, schedules: Sequence[Schedule], splits: Sequence[Split], seeds: Sequence[int]
    ) -> list[State]:
        """One stack: every split under the first schedule, then every split under the next."""
        device, objective, copies = named_device(self.device), self._objective(), len(schedules)
        scales = [TimeScale.of(s.train.outcomes, s.train.weight, self.time_unit) for s in splits]
        train = [self._rows(s.train, s, scale) for s, scale in zip(splits, scales, strict=True)]
        validation = [self._rows(s.validation, s, scale) for s, scale in zip(splits, scales, strict=True)]
        starts = [Start(*objective.start(rows.outcomes, rows.weight)) for rows in train]
        widths = [rows.x.shape[-1] for rows in train]
        layout = self._layout(max(widths), starts[0])
        initial = [
            layout.initial(width, *start, seeded_generator(seed, stream=0))
            for width, start, seed in zip(widths, starts, seeds, strict=True)
        ]
        own = [schedule for schedule in schedules for _ in seeds]
        training = Training(type(self).__name__, layout, objective, own, self._defence(), [*seeds] * copies)
        stacks = Stack(train * copies, device), Stack(validation * copies, device)
        best = training.run(torch.stack(initial * copies), *stacks)
        network, states = layout(best.parameters), []
        training_loss, validation_loss = np.array(best.training_history), np.array(best.history)
        for index, (split, scale, width) in enumerate([*zip(splits, scales, widths, strict=True)] * copies):
            state = network.member(index, width) | {
                "time_scale": np.array([scale.unit, scale.earliest]),
                "best_epoch": np.array(best.epoch[index] + 1),
                "training_loss": training_loss[: best.epochs_run[index], index].copy(),
                "validation_loss": validation_loss[: best.epochs_run[index], index].copy(),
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


def time_scale(state: State) -> TimeScale:
    """The time scale that a network was trained on."""
    return TimeScale(*state["time_scale"].tolist())


def with_horizon(state: State, split: Split, scale: TimeScale) -> State:
    """Add the time up to which a risk that is a restricted mean is taken."""
    return state | {"horizon": np.array(scale.horizon(split.train.outcomes))}


@dataclass(kw_only=True, repr=False, eq=False)
class ShrunkNetwork(NetworkModel):
    """A wide network under strong weight decay. It improves slowly, so its default patience is doubled.

    Args:
        shrinkage: Added to `weight_decay`: in full from a width of 200, and in proportion below. The
            decay that suits 200 neurons would bias a narrow or linear model, which needs larger weights.
    """

    hidden: Sequence[int] = (_FULL_WIDTH,)
    shrinkage: float = 1.0

    def check_options(self) -> None:
        super().check_options()
        check_number(self, "shrinkage")

    def _schedule(self, rows: int) -> Schedule:
        schedule = super()._schedule(rows)
        share = min(min(self.hidden, default=0) / _FULL_WIDTH, 1)
        return replace(
            schedule,
            weight_decay=self.weight_decay + share * self.shrinkage,
            patience=self.patience or min(2 * schedule.patience, _LONGEST_PATIENCE),
        )
