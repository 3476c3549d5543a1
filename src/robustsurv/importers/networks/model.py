"""`TorchModel`: a user's torch module as the log-hazard of a proportional-hazards model."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from torch import nn

from robustsurv.bounds.network import MLP
from robustsurv.bounds.region import Region
from robustsurv.data.splits import Split
from robustsurv.data.timescale import TimeScale
from robustsurv.errors import InputError, NoBoundsError, UnsupportedError
from robustsurv.importers.networks.module import Factory, FittedModule, ModuleLayout
from robustsurv.importers.networks.tracing import difference, traced_layers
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

# Encoded columns are scaled, so these are about as many standard deviations.
_SIZES = (0.1, 1, 10)
_ROWS, _COLUMNS = 8, 32


@dataclass(kw_only=True, repr=False, eq=False)
class TorchModel(NetworkModel):
    """Proportional hazards from a torch module of your own.

    ``H(t | x) = H0(t) exp(g(x))``, with your own torch module for g. Risk is g.

    It takes the defences that need only gradients. Once fitted, it has bounds if `from_torch` could certify
    the module. If not, `why_uncertified` says why.

    Dropout follows the seed, and is off in validation, attacks and prediction. Only a batch's clean rows
    update buffers such as batch norm's statistics, and the kept epoch's buffers are the ones stored. A batch
    of one row runs in eval mode. Frozen parameters stay as they are. Seeds train one after another, so five
    take five times as long as one. A saved model opens with ``load(path, model=YourModule)``.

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
        if defence is not None and _needs_bounds(defence, self._objective()):
            raise UnsupportedError(
                f'{name}: the defence "{self.defence if isinstance(self.defence, str) else defence.name}" '
                "needs bounds, which do not pass through a torch module in training. "
                'Use one that needs only gradients, such as "pgd", or a built-in network.'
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
        # One by one: modules cannot share a product, and each is sized for its own split's columns.
        states = []
        for split, seed in zip(splits, seeds, strict=True):
            with seeded_globals(int(seed), training_device(self.device)):
                states += super()._fit([split], [seed])
        return states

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
        module = FittedModule(self._factory(), state)
        self._obstacle: str | None = None
        try:
            return Proportional(NetworkScore(_as_layers(module)), baseline)
        except NoBoundsError as reason:
            self._obstacle = str(reason)
            return Proportional(NetworkScore(module), baseline)

    @property
    def why_uncertified(self) -> str | None:
        """What keeps the fitted module from having bounds, as a clause. None if it has them."""
        return self._obstacle

    def _factory(self) -> Factory:
        assert self.module is not None
        return partial(self.module, **(self.module_options or {}))


def _as_layers(fitted: FittedModule) -> MLP:
    """A network that gives the same outputs. Raises `NoBoundsError` if none can be read from the module."""
    held = fitted.held_at.numpy()
    rows = torch.randn(1, 128, len(held), generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    with seeded_globals(0):
        state = traced_layers(
            fitted.module, rows[0, :8].to(fitted.dtype), np.diag(np.isnan(held) * 1.0), np.nan_to_num(held)
        )
    network = MLP.from_arrays(state)
    for size in _SIZES:
        if gap := difference(network(size * rows).numpy(), fitted(size * rows).numpy(), fitted.dtype):
            raise NoBoundsError(f"its output differs from that of its layers by up to {gap:.2g}")
    return network


def _needs_bounds(defence: Defence, objective: Objective) -> bool:
    """Whether it bounds the network, or reads its layers. It is tried, so it need not declare that."""
    generator = torch.Generator().manual_seed(0)
    layout = ModuleLayout(partial(nn.Linear, out_features=1), torch.device("cpu"))
    network = layout(layout.initial(_COLUMNS, torch.zeros(1), torch.zeros(0), generator)[None])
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
