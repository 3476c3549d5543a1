"""`TorchModel`: a user's torch module with a built-in loss or one of their own."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch
from torch import nn

from robustsurv.bounds.network import Layout, Network
from robustsurv.bounds.region import Region
from robustsurv.data.splits import Split
from robustsurv.data.timescale import TimeScale
from robustsurv.devices import named_device
from robustsurv.errors import DivergedError, InputError, NoBoundsError, UnsupportedError
from robustsurv.importers.networks.layout import ApartError, ModuleLayout
from robustsurv.importers.networks.member import Member
from robustsurv.importers.networks.module import (
    Factory,
    FittedModule,
    Opaque,
    fitted_network,
    new_module,
    some_rows,
)
from robustsurv.models.base import State
from robustsurv.models.network import NetworkModel, time_scale, with_horizon
from robustsurv.models.options import check_choice, check_number
from robustsurv.models.semiparametric import check_partial_likelihood, step_baseline, with_baseline
from robustsurv.outcomes import Array, Outcomes
from robustsurv.predictors.base import Predictor, tensor
from robustsurv.predictors.curves import Curves
from robustsurv.predictors.proportional import NetworkScore, Proportional
from robustsurv.randomness import seeded_globals
from robustsurv.registry import MODELS
from robustsurv.signatures import Keywords, described, name_of, takes_arguments
from robustsurv.survival.batch import Batch
from robustsurv.survival.cox import Ties
from robustsurv.training.objective import MissingPartError, Objective, Start
from robustsurv.training.objective_checks import check_objective, checked_start, made_up_outcomes
from robustsurv.training.partial_likelihood import PartialLikelihood
from robustsurv.training.step import Defence, Step, stacked_normal

_ROWS, _COLUMNS = 8, 32
# The built-in losses, with their `loss_options`. Each but Cox's is that of the registered model of its name.
_LOSSES = {
    "cox": (),
    "exponential": (),
    "weibull": ("ranking_weight",),
    "logistic_hazard": ("intervals",),
    "deephit": ("intervals", "ranking_weight", "ranking_scale"),
    "dsm": ("components", "distribution", "discount"),
    "dcm": ("components", "smoothing"),
}


@dataclass(kw_only=True, repr=False, eq=False)
class TorchModel(NetworkModel):
    """A torch module of your own, trained with a built-in loss or with your own `Objective`.

    By default ``H(t | x) = H0(t) exp(g(x))``, with the module for g. Risk is g.

    A module that `from_torch` could certify takes every defence, and has bounds once fitted. Any other takes
    the defences that need only gradients, and `why_uncertified` names its step without bounds.

    Dropout follows the seed, and is off in validation, attacks and prediction. Only a batch's clean rows
    update buffers such as batch norm's statistics, and the kept epoch's buffers are the ones stored. A bound
    in training is for the clean rows' statistics and dropout masks. A batch of one row takes the running
    statistics, and in a module with bounds so does a last batch of under eight. Frozen parameters stay as
    they are. Seeds train together where torch allows it, and each gets the model that it would get alone. A
    saved model opens with ``load(path, model=YourModule)``, or if the loss is your own too, with ``load(path,
    model=TorchModel(module=YourModule, loss=...))``.

    Args:
        module: An `nn.Module` class, or a function that makes one. It is called with the number of encoded
            columns, and maps (rows, columns) to (rows, outputs). One output may also have the shape (rows,).
            A parameter named ``outputs``, or ``out_features`` without a default, gets the number which the
            loss takes.
        module_options: Its keyword arguments. `set_params` reaches each, as in ``module__width``.
        loss: An `Objective`, its class, or a name. ``"cox"`` is the loss of `DeepCox`, with Breslow's
            baseline. ``"exponential"``, ``"weibull"``, ``"logistic_hazard"``, ``"deephit"``, ``"dsm"`` and
            ``"dcm"`` give the loss, the curves and the risk of the model of that name.
        loss_options: That model's options of the loss, such as ``{"intervals": 10}``, or the keyword
            arguments of an `Objective`'s class. `set_params` reaches each, as in ``loss__intervals``.
        ties: For the Cox loss, the rule for events at the same time: ``"efron"`` or ``"breslow"``.
        ranking_weight: For the exponential, Weibull and DeepHit losses. By default that model's own.

    See `NetworkOptions` for the other options, except `hidden`.

    Example:
        >>> from torch import nn
        >>> from robustsurv.data.simulation import simulate
        >>> from robustsurv.models import TorchModel
        >>> def net(columns, outputs, width=16):
        ...     return nn.Sequential(nn.Linear(columns, width), nn.Tanh(), nn.Linear(width, outputs))
        >>> cohort = simulate(200)
        >>> model = TorchModel(module=net, epochs=2).set_params(module__width=8)
        >>> model.fit(cohort.X, cohort.y).abilities
        ('gradients', 'bounds')
        >>> model.set_params(loss="deephit", loss__intervals=10).fit(cohort.X, cohort.y).abilities
        ('gradients', 'bounds', 'density')
    """

    module: Callable[..., nn.Module] | None = None
    module_options: dict[str, Any] | None = None
    loss: str | Objective | type[Objective] = "cox"
    loss_options: dict[str, Any] | None = None
    ties: Ties = "efron"
    ranking_weight: float | None = None
    # No option here, so that a module may have one of this name.
    hidden: ClassVar[Sequence[int]] = ()  # type: ignore[misc]

    def check_options(self) -> None:
        super().check_options()
        name = type(self).__name__
        if not self._has_factory():
            found = f"an instance of {name_of(self.module)}" if isinstance(self.module, nn.Module) else None
            raise InputError(
                f"{name}: module must be an nn.Module class, or a function that makes one, whose first "
                f"argument is the number of encoded columns, not {found or repr(self.module)}."
            )
        for part in ("module", "loss"):
            if not isinstance(options := getattr(self, f"{part}_options"), Mapping | None):
                raise InputError(f"{name}: {part}_options must be a dict, not {options!r}.")
        self._parts()["module"].check(self.module_options or {}, "module__")
        self._check_loss()
        start = checked_start(self._objective(), *made_up_outcomes())
        self._check_own_loss(*made_up_outcomes(), bounded=False)
        if self._needs_bounds(start):
            if why := self._foreseen_obstacle(len(start.offset)):
                raise self._refusal(why)
            self._check_own_loss(*made_up_outcomes(), bounded=True)

    def _check_loss(self) -> None:
        if isinstance(self.loss, str):
            check_choice(self, "loss", _LOSSES)
        elif not issubclass(self.loss if isinstance(self.loss, type) else type(self.loss), Objective):
            raise InputError(
                f'{type(self).__name__}: loss must be a name such as "deephit", or a subclass of '
                f"robustsurv.Objective, not {name_of(self.loss)}."
            )
        self._loss_keywords().check(self.loss_options or {}, "loss__")
        check_number(self, "ranking_weight", optional=True)
        if self.loss == "cox":
            check_partial_likelihood(self)
        if family := self._family():
            family.check_options()

    def _check_own_loss(self, outcomes: Outcomes, weight: Array, bounded: bool) -> None:
        if not isinstance(self.loss, str):
            with seeded_globals(0):
                check_objective(self._objective(), outcomes, weight, bounded)

    def _needs_bounds(self, start: Start) -> bool:
        """Whether the defence bounds the network. It is tried, so it need not declare that.

        Raises:
            MissingPartError: It asks the loss for what that does not have.
        """
        if (defence := self._defence()) is None:
            return False
        layout = Layout((_COLUMNS, len(start.offset)), len(start.shared))
        linear = layout(layout.initial(_COLUMNS, *start, torch.Generator().manual_seed(0))[None])
        if isinstance(error := _failure(defence, self._objective(), linear), MissingPartError):
            raise MissingPartError(
                f'{type(self).__name__} cannot train with the defence "{self._defence_name()}": {error} '
                'Write it, or use "noise", "fgsm" or "pgd".'
            )
        return isinstance(_failure(defence, self._objective(), _Unbounded(linear)), NoBoundsError)

    def _foreseen_obstacle(self, outputs: int) -> str | None:
        """What keeps bounds from a module for a made-up number of columns. Training checks the real one."""
        try:
            member = Member(new_module(self._factory(outputs), _COLUMNS, outputs, 0), _COLUMNS, outputs, 0)
            with seeded_globals(0):
                member.programs()
        except NoBoundsError as reason:
            return str(reason)
        except Exception:  # noqa: BLE001 (the user's code can fail in any way, and training raises that)
            return None
        return None

    def _defence_name(self) -> str | None:
        return self.defence if isinstance(self.defence, str) else getattr(self._defence(), "name", None)

    def _refusal(self, obstacle: str) -> UnsupportedError:
        return UnsupportedError(
            f'{type(self).__name__}: the defence "{self._defence_name()}" needs bounds, but in '
            f'{name_of(self.module)} {obstacle}. Use one that needs only gradients: "noise", "fgsm" or "pgd".'
        )

    def _describe(self) -> str | None:
        return described(self.module) if type(self) is TorchModel and self._has_factory() else None

    def _has_factory(self) -> bool:
        return not isinstance(self.module, nn.Module) and takes_arguments(self.module, 1)

    def _parts(self) -> dict[str, Keywords]:
        parts = super()._parts() | {"loss": _at_values(self._loss_keywords(), self.loss_options)}
        if self.module is None or not self._has_factory():
            return parts
        keywords, given = Keywords.of(self.module, after=1), self._outputs_parameters()
        defaults = {name: value for name, value in keywords.defaults.items() if name not in given}
        required = tuple(name for name in keywords.required if name not in given)
        keywords = replace(keywords, defaults=defaults, required=required)
        return parts | {"module": _at_values(keywords, self.module_options)}

    def _outputs_parameters(self) -> list[str]:
        """The module's parameters that are given the number of outputs."""
        assert self.module is not None
        keywords = Keywords.of(self.module, after=1)
        # With a default, `out_features` may well be a hidden layer's width.
        names = {"outputs"} & set(keywords.names) or {"out_features"} & set(keywords.required)
        return [name for name in names if name not in (self.module_options or {})]

    def _loss_keywords(self) -> Keywords:
        if isinstance(self.loss, type):
            return Keywords.of(self.loss)
        if not isinstance(self.loss, str):
            return Keywords(f"The instance of {name_of(self.loss)}", {})
        defaults = {name: getattr(MODELS[self.loss].load(), name) for name in _LOSSES.get(self.loss, ())}
        return Keywords(f'The loss "{self.loss}"', defaults)

    def _set_part(self, part: str, options: Mapping[str, Any]) -> None:
        if part in ("module", "loss"):
            setattr(self, f"{part}_options", {**(getattr(self, f"{part}_options") or {}), **options})
        else:
            super()._set_part(part, options)

    def _fit(self, splits: Sequence[Split], seeds: Sequence[int]) -> list[State]:
        train = splits[0].train
        time = TimeScale.of(train.outcomes, train.weight, self.time_unit).scaled(train.outcomes.time)
        self._check_own_loss(Outcomes(time, train.outcomes.event), train.weight, bounded=False)
        # Any of a module's sizes may follow from the number of columns, so only equal numbers share a stack.
        groups = defaultdict(list)
        for index, split in enumerate(splits):
            groups[split.x.shape[1]].append(index)
        states: dict[int, State] = {}
        for indices in groups.values():
            trained = self._fit_stack([splits[i] for i in indices], [seeds[i] for i in indices])
            states.update(zip(indices, trained, strict=True))
        return [states[index] for index in range(len(splits))]

    def _fit_stack(self, splits: Sequence[Split], seeds: Sequence[int]) -> list[State]:
        try:
            with seeded_globals(int(seeds[0]), named_device(self.device)):
                return super()._fit(splits, seeds)
        except NoBoundsError as reason:
            raise self._refusal(str(reason).rstrip(".")) from None
        except DivergedError as error:
            if isinstance(self.loss, str):
                raise
            raise DivergedError(
                f"{error} Also check that the loss {name_of(self.loss)} has a minimum, as minus a "
                "log-likelihood has."
            ) from None
        except ApartError:
            pass
        return [self._fit_stack([split], [seed])[0] for split, seed in zip(splits, seeds, strict=True)]

    def _family(self) -> NetworkModel | None:
        """The built-in model whose loss and curves it takes, if any."""
        if not isinstance(self.loss, str) or self.loss == "cox":
            return None
        # By name, so that a job's key covers only the family that it uses.
        family = MODELS[self.loss].load()(**self.loss_options or {})
        if self.ranking_weight is not None and hasattr(family, "ranking_weight"):
            family.ranking_weight = self.ranking_weight
        return family

    def _objective(self) -> Objective:
        if isinstance(self.loss, str):
            return family._objective() if (family := self._family()) else PartialLikelihood(self.ties)
        return self.loss(**self.loss_options or {}) if isinstance(self.loss, type) else self.loss

    def _layout(self, inputs: int, start: Start) -> ModuleLayout:
        return ModuleLayout(self._factory(len(start.offset)), named_device(self.device))

    def _finish(self, state: State, split: Split, scale: TimeScale) -> State:
        if family := self._family():
            return family._finish(state, split, scale)
        if not (objective := self._objective()).proportional_hazards:
            return with_horizon(state | {"sample_curves": _sample_curves(objective, state)}, split, scale)
        return with_baseline(
            state, split, scale, FittedModule(self._factory(1), state)(tensor(split.x)[None])
        )

    def _predictor(self, state: State) -> Predictor:
        network, self._obstacle = fitted_network(self._factory(int(state.get("module_outputs", 1))), state)
        return self._link(network, state)

    def _link(self, network: Network, state: State) -> Predictor:
        if family := self._family():
            return family._link(network, state)
        if (objective := self._objective()).proportional_hazards:
            return Proportional(NetworkScore(network), step_baseline(state))
        if not np.allclose(_sample_curves(objective, state), state["sample_curves"], equal_nan=True):
            raise InputError(
                f"{name_of(self.loss)} is not the loss that was trained: it gives other curves for the same "
                "outputs. Use the code and the options that it had."
            )
        return Curves(network, objective, time_scale(state), float(state["horizon"]))

    @property
    def why_uncertified(self) -> str | None:
        """What keeps the module or its loss from having bounds, as a clause. None if both have them."""
        return self._obstacle or super().why_uncertified

    def _factory(self, outputs: int) -> Factory:
        assert self.module is not None
        options = dict.fromkeys(self._outputs_parameters(), outputs) | dict(self.module_options or {})
        return partial(self.module, **options)


def _sample_curves(objective: Objective, state: State) -> Array:
    """A file holds no code, so these tell whether a loss still means by the outputs what it did."""
    outputs = some_rows(int(state["module_outputs"]), 2).double()[None]
    shared, times = tensor(state["shared"])[None], tensor(np.geomspace(0.01, 100, 9))[None, None]
    return objective.cumulative_hazard(outputs, shared, times)[0].numpy()


def _at_values(keywords: Keywords, options: Any) -> Keywords:
    present = {**keywords.defaults, **(options if isinstance(options, Mapping) else {})}
    known = {name: value for name, value in present.items() if keywords.open or name in keywords.names}
    return replace(keywords, defaults=known)


class _Unbounded(Opaque):
    """A network that hides its layers."""

    def __init__(self, network: Network) -> None:
        self.network, self.shared = network, network.shared

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        return self.network(x)

    def detach(self) -> "_Unbounded":
        return self


def _failure(defence: Defence, objective: Objective, network: Network) -> Exception | None:
    """What the defence raises on made-up rows."""
    generator = torch.Generator().manual_seed(0)
    x, ones = torch.randn(1, _ROWS, _COLUMNS, generator=generator), torch.ones(1, _ROWS)
    region = Region(x, torch.full_like(x, 0.1), torch.full_like(x, 0.1))
    normal = partial(stacked_normal, x, [_COLUMNS], [generator])
    try:
        with seeded_globals(0):
            defence.loss(Step(network, objective, Batch(ones.cumsum(1), ones, ones), region, normal))
    except Exception as error:  # noqa: BLE001 (it may be due to these rows, and if not, training raises it)
        return error
    return None
