"""`TorchModel`: a user's torch module as the log-hazard of a proportional-hazards model."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Literal

import torch
from torch import nn

from robustsurv.bounds.network import Network
from robustsurv.bounds.region import Region
from robustsurv.data.splits import Split
from robustsurv.data.timescale import TimeScale
from robustsurv.errors import InputError, NoBoundsError, UnsupportedError
from robustsurv.importers.networks.layout import ApartError, ModuleLayout
from robustsurv.importers.networks.member import Member
from robustsurv.importers.networks.module import Factory, FittedModule, fitted_network, new_module
from robustsurv.importers.networks.stacks import Untraced
from robustsurv.models.base import State
from robustsurv.models.network import NetworkModel, time_scale, training_device
from robustsurv.models.options import check_choice, check_number
from robustsurv.models.semiparametric import check_partial_likelihood, step_baseline, with_baseline
from robustsurv.predictors.base import tensor
from robustsurv.predictors.proportional import NetworkScore, Proportional, WeibullBaseline
from robustsurv.randomness import seeded_globals
from robustsurv.signatures import Keywords, described, name_of, takes_arguments
from robustsurv.survival.batch import Batch
from robustsurv.survival.cox import Ties
from robustsurv.training.objective import Objective, Start
from robustsurv.training.parametric import ExponentialLoss
from robustsurv.training.partial_likelihood import PartialLikelihood
from robustsurv.training.step import Defence, Step, stacked_normal

_ROWS, _COLUMNS = 8, 32


@dataclass(kw_only=True, repr=False, eq=False)
class TorchModel(NetworkModel):
    """Proportional hazards from a torch module of your own.

    ``H(t | x) = H0(t) exp(g(x))``, with your own torch module for g. Risk is g.

    A module that `from_torch` could certify takes every defence, and has bounds once fitted. Any other takes
    the defences that need only gradients, and `why_uncertified` names its step without bounds.

    Dropout follows the seed, and is off in validation, attacks and prediction. Only a batch's clean rows
    update buffers such as batch norm's statistics, and the kept epoch's buffers are the ones stored. A bound
    in training is for the clean rows' statistics and dropout masks. A batch of one row takes the running
    statistics. Frozen parameters stay as they are. Seeds train together where torch allows it, and each gets
    the model that it would get alone. A saved model opens with ``load(path, model=YourModule)``.

    Args:
        module: An `nn.Module` class, or a function that makes one. It is called with the number of encoded
            columns, and maps (rows, columns) to one log-hazard per row: (rows,) or (rows, 1).
        module_options: Its keyword arguments. `set_params` reaches each, as in ``module__width``.
        loss: "cox" trains as `DeepCox` does, with `ties`, and takes Breslow's baseline. "exponential" trains
            as `ExponentialNet` does, with `ranking_weight`, and has a constant hazard.
        ties: For the Cox loss, the rule for events at the same time: ``"efron"`` or ``"breslow"``.
        ranking_weight: For the exponential loss, as in `ExponentialNet`.

    See `NetworkOptions` for the other options, except `hidden`.

    Example:
        >>> from torch import nn
        >>> from robustsurv.data.simulation import simulate
        >>> from robustsurv.models import TorchModel
        >>> def net(columns, width=16):
        ...     return nn.Sequential(nn.Linear(columns, width), nn.Tanh(), nn.Linear(width, 1))
        >>> cohort = simulate(200)
        >>> model = TorchModel(module=net, epochs=2).set_params(module__width=8)
        >>> model.fit(cohort.X, cohort.y).abilities
        ('gradients', 'bounds')
    """

    module: Callable[..., nn.Module] | None = None
    module_options: dict[str, Any] | None = None
    loss: Literal["cox", "exponential"] = "cox"
    ties: Ties = "efron"
    ranking_weight: float = 1.0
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
        if not isinstance(self.module_options, Mapping | None):
            raise InputError(f"{name}: module_options must be a dict, not {self.module_options!r}.")
        self._parts()["module"].check(self.module_options or {}, "module__")
        check_choice(self, "loss", ("cox", "exponential"))
        check_number(self, "ranking_weight")
        if self.loss == "cox":
            check_partial_likelihood(self)
        defence = self._defence()
        if (
            defence is not None
            and _needs_bounds(defence, self._objective())
            and (why := self._foreseen_obstacle())
        ):
            raise self._refusal(why)

    def _foreseen_obstacle(self) -> str | None:
        """What keeps bounds from a module for a made-up number of columns. Training checks the real one."""
        try:
            member = Member(new_module(self._factory(), _COLUMNS, None, 0), _COLUMNS, None, 0)
            with seeded_globals(0):
                member.programs()
        except NoBoundsError as reason:
            return str(reason)
        except Exception:  # noqa: BLE001 (the user's code can fail in any way, and training raises that)
            return None
        return None

    def _refusal(self, obstacle: str) -> UnsupportedError:
        defence = self.defence if isinstance(self.defence, str) else getattr(self._defence(), "name", None)
        return UnsupportedError(
            f'{type(self).__name__}: the defence "{defence}" needs bounds, but in '
            f'{name_of(self.module)} {obstacle}. Use one that needs only gradients: "noise", "fgsm" or "pgd".'
        )

    def _describe(self) -> str | None:
        return described(self.module) if type(self) is TorchModel and self._has_factory() else None

    def _has_factory(self) -> bool:
        return not isinstance(self.module, nn.Module) and takes_arguments(self.module, 1)

    def _parts(self) -> dict[str, Keywords]:
        if self.module is None or not self._has_factory():
            return super()._parts()
        keywords = Keywords.of(self.module, after=1)
        present = {**keywords.defaults, **(self.module_options or {})}
        known = {name: value for name, value in present.items() if keywords.open or name in keywords.names}
        return super()._parts() | {"module": replace(keywords, defaults=known)}

    def _set_part(self, part: str, options: Mapping[str, Any]) -> None:
        if part == "module":
            self.module_options = {**(self.module_options or {}), **options}
        else:
            super()._set_part(part, options)

    def _fit(self, splits: Sequence[Split], seeds: Sequence[int]) -> list[State]:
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
            with seeded_globals(int(seeds[0]), training_device(self.device)):
                return super()._fit(splits, seeds)
        except NoBoundsError as reason:
            raise self._refusal(str(reason).rstrip(".")) from None
        except ApartError:
            pass
        return [self._fit_stack([split], [seed])[0] for split, seed in zip(splits, seeds, strict=True)]

    def _objective(self) -> Objective:
        return PartialLikelihood(self.ties) if self.loss == "cox" else ExponentialLoss(self.ranking_weight)

    def _layout(self, inputs: int, start: Start) -> ModuleLayout:
        return ModuleLayout(self._factory(), training_device(self.device))

    def _finish(self, state: State, split: Split, scale: TimeScale) -> State:
        if self.loss != "cox":
            return state
        return with_baseline(state, split, scale, FittedModule(self._factory(), state)(tensor(split.x)[None]))

    def _predictor(self, state: State) -> Proportional:
        baseline = step_baseline(state) if self.loss == "cox" else WeibullBaseline(time_scale(state))
        return Proportional(NetworkScore(self._network(state)), baseline)

    def _network(self, state: State) -> Network:
        """The fitted module, in the form that has bounds if there is one."""
        network, self._obstacle = fitted_network(self._factory(), state)
        return network

    @property
    def why_uncertified(self) -> str | None:
        """What keeps the fitted module from having bounds, as a clause. None if it has them."""
        return self._obstacle

    def _factory(self) -> Factory:
        assert self.module is not None
        return partial(self.module, **(self.module_options or {}))


def _needs_bounds(defence: Defence, objective: Objective) -> bool:
    """Whether it bounds the network, or reads its layers. It is tried, so it need not declare that."""
    generator = torch.Generator().manual_seed(0)
    member = Member(new_module(partial(nn.Linear, out_features=1), _COLUMNS, 1, 0), _COLUMNS, 1, 0)
    parameters = {name: value[None] for name, value in member.initial.items()}
    network = Untraced(member, "", torch.device("cpu")).network(parameters, torch.zeros(1, 0), None, False)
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
