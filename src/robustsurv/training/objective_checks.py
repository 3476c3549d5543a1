"""Trying a user's `Objective` on sampled outputs, so that a mistake is named before any training."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor, nn

from robustsurv.bounds.intervals import Interval
from robustsurv.errors import InputError, RobustSurvError
from robustsurv.outcomes import Array, Outcomes
from robustsurv.survival.batch import Batch
from robustsurv.training.objective import MissingPartError, Objective, Start

_RADII, _DRAWS, _TIMES = (0.03, 0.3, 1.5), 16, 13
# Shapes (stack, rows). The second has one real row for each loss, since a sum over many would hide a mistake.
_MANY_ROWS, _ONE_ROW = (3, 41), (127, 2)
# Relative to a value's size. Losses are in float32, and curves in float64.
_ROUNDING = {torch.float32: 1e-4, torch.float64: 1e-9}


def made_up_outcomes(rows: int = 200) -> tuple[Outcomes, Array]:
    """Outcomes on a model's time scale, and their weights, for checks that come before any data."""
    generator = np.random.default_rng(0)
    return Outcomes(generator.exponential(0.7, rows), generator.random(rows) < 0.7), np.ones(rows)


def check_objective(objective: Objective, outcomes: Outcomes, weight: Array, bounded: bool) -> None:
    """Refuse a missing part, a wrong shape, or a bound that a sampled output breaks.

    Args:
        bounded: Whether training will use bounds, so that an inherited `worst_loss` is tried too.
    """
    name, start = type(objective).__name__, checked_start(objective, outcomes, weight)
    if not objective.gives("loss"):
        raise objective.missing("loss", "training")
    if not objective.proportional_hazards and not objective.gives("cumulative_hazard"):
        raise MissingPartError(
            f"{objective.missing('cumulative_hazard', 'a survival curve')} If its one output is a "
            "log-hazard ratio, set proportional_hazards = True instead."
        )
    for attribute, value in vars(objective).items():
        if isinstance(value, nn.Module) or (isinstance(value, Tensor) and value.requires_grad):
            raise InputError(
                f'{name}: its "{attribute}" would be neither trained nor saved. Return its first values from '
                "start, and read them from shared."
            )
    if objective.proportional_hazards and (len(start.offset) > 1 or objective.gives("cumulative_hazard")):
        raise InputError(f"{name}: proportional_hazards is for one output, and no cumulative_hazard.")
    generator = torch.Generator().manual_seed(0)
    inherits = type(objective).worst_loss is not Objective.worst_loss
    for shape in (_MANY_ROWS, _ONE_ROW):
        sample = _Sample.of(objective, start, outcomes, shape, generator)
        sample.check_loss()
        if objective.gives("worst_loss") or (bounded and inherits):
            sample.check_worst_loss()
        if shape == _MANY_ROWS and objective.gives("cumulative_hazard"):
            sample.check_curves(outcomes)
        if shape == _MANY_ROWS and objective.gives("risk_bounds"):
            sample.check_risk_bounds()


def checked_start(objective: Objective, outcomes: Outcomes, weight: Array) -> Start:
    name, outputs = type(objective).__name__, objective.outputs
    if not (isinstance(outputs, Integral) and outputs > 0):
        raise InputError(f"{name}: outputs must be a whole number, 1 or more, not {outputs!r}.")
    start = _called(objective, "start", outcomes, weight)
    if not (_is_pair(start) and all(part.ndim == 1 and part.isfinite().all() for part in start)):
        raise InputError(f"{name}.start must give two finite tensors of one axis: the offsets, and shared.")
    if outputs not in (1, len(start[0])):
        raise InputError(f"{name}.start gives {len(start[0])} offsets, but outputs is {outputs}.")
    return Start(*start)


@dataclass(frozen=True)
class _Sample:
    """A batch, with outputs around those at the start."""

    objective: Objective
    centre: Tensor
    shared: Tensor
    batch: Batch
    generator: torch.Generator

    @classmethod
    def of(
        cls,
        objective: Objective,
        start: Start,
        outcomes: Outcomes,
        shape: tuple[int, int],
        generator: torch.Generator,
    ) -> "_Sample":
        """The last row is padding."""
        rows = torch.randint(len(outcomes), shape, generator=generator).numpy()
        time, event = (torch.from_numpy(column[rows]).float() for column in (outcomes.time, outcomes.event))
        weight = 0.5 + torch.rand(shape, generator=generator)
        time[:, -1], event[:, -1], weight[:, -1] = 1, 0, 0
        centre = start.offset.float() + 0.7 * torch.randn(*shape, len(start.offset), generator=generator)
        shared = start.shared.float().repeat(shape[0], 1)
        return cls(objective, centre, shared, Batch(time, event, weight), generator)

    def check_loss(self) -> None:
        with torch.enable_grad():
            loss = self._loss(self.centre.clone().requires_grad_())
        if not loss.requires_grad:
            self._refuse(
                "loss", "has no gradient by the output. Compute it with torch, and do not detach it."
            )
        if not loss.isfinite().all():
            self._refuse(
                "loss", "is not finite at outputs near 0. An output can be any number, also negative."
            )
        # A seed whose split has fewer batches than its neighbours' gets one that is all padding.
        time, event, weight = self.batch.time, 0 * self.batch.event, self.batch.weight
        for which, batch in ("events", Batch(time, event, weight)), ("rows", Batch(time, event, 0 * weight)):
            if not replace(self, batch=batch)._loss(self.centre).isfinite().all():
                self._refuse(
                    "loss",
                    f"is not finite for a batch without {which}. Give a sum, and no mean over them.",
                )
        moved = self._loss(self.centre + (self.batch.weight == 0)[..., None])
        if _exceeds(moved, loss).any() or _exceeds(loss, moved).any():
            self._refuse("loss", "counts rows of weight 0, which are padding. Multiply by batch.weight.")

    def check_worst_loss(self) -> None:
        def limits(box: Interval) -> Interval:
            found = _called(self.objective, "worst_loss", box, self.shared, self.batch)
            worst = self._shaped("worst_loss", found, "(stack,)", self.centre.shape[:1])
            return Interval(torch.full_like(worst, -torch.inf), worst)

        self._check_bound("worst_loss", "is no upper bound of loss", limits, self._loss, self.centre)

    def check_curves(self, outcomes: Outcomes) -> None:
        span = np.geomspace(outcomes.time.min(), 2 * outcomes.time.max(), _TIMES)
        times = np.sort([*span, *np.quantile(outcomes.time, np.linspace(0.05, 0.95, _TIMES))])
        arguments = self.shared.double(), torch.from_numpy(times).repeat(len(self.centre), 1, 1)
        axes, shape = "(stack, rows, times)", (*self.centre.shape[:2], len(times))

        def curves(output: Tensor) -> Tensor:
            found = _called(self.objective, "cumulative_hazard", output, *arguments)
            return self._shaped("cumulative_hazard", found, axes, shape)

        def limits(box: Interval) -> Interval:
            return self._limits("hazard_bounds", axes, shape, box, *arguments)

        hazard = curves(self.centre.double())
        if not (hazard >= -1e-9).all() or _exceeds(hazard[..., :-1], hazard[..., 1:]).any():
            self._refuse(
                "cumulative_hazard", "must give -log S, which is 0 or more and never falls with time."
            )
        if self.objective.gives("hazard_bounds"):
            fault = "does not enclose cumulative_hazard"
            self._check_bound("hazard_bounds", fault, limits, curves, self.centre.double())

    def check_risk_bounds(self) -> None:
        def limits(box: Interval) -> Interval:
            return self._limits(
                "risk_bounds", "(stack, rows)", self.centre.shape[:2], box, self.shared, self.batch
            )

        def risk(output: Tensor) -> Tensor:
            return limits(Interval(output, output)).lower

        self._check_bound("risk_bounds", "does not enclose the risk", limits, risk, self.centre)

    def _check_bound(
        self,
        part: str,
        fault: str,
        limits: Callable[[Interval], Interval],
        function: Callable[[Tensor], Tensor],
        centre: Tensor,
    ) -> None:
        for radius in _RADII:
            lower, upper = limits(Interval(centre - radius, centre + radius))
            for move in self._moves():
                value = function(centre + radius * move.to(centre))
                for bound, broken in ((lower, _exceeds(lower, value)), (upper, _exceeds(value, upper))):
                    if (wrong := broken | (bound.isnan() & value.isfinite())).any():
                        self._refuse(
                            part,
                            f"{fault}: it gives {bound[wrong][0]:.5g} for an interval of outputs in which "
                            f"one gives {value[wrong][0]:.5g}. Each output may lie anywhere between its "
                            "ends, whatever the others do.",
                        )

    def _moves(self) -> Iterator[Tensor]:
        """Points of the unit box: its middle, both ends, other corners, and points inside."""
        yield from (torch.full_like(self.centre, value) for value in (0, -1, 1))
        for draw in range(_DRAWS):
            move = 2 * torch.rand(self.centre.shape, generator=self.generator) - 1
            yield move.sign() if draw % 2 else move

    def _loss(self, output: Tensor) -> Tensor:
        found = _called(self.objective, "loss", output, self.shared, self.batch)
        return self._shaped("loss", found, "(stack,)", output.shape[:1])

    def _limits(self, part: str, axes: str, shape: tuple[int, ...], *arguments: Any) -> Interval:
        if not _is_pair(found := _called(self.objective, part, *arguments)):
            self._refuse(part, "must give two tensors: the lower limit, and the upper one.")
        return Interval(*(self._shaped(part, end, axes, shape) for end in found))

    def _shaped(self, part: str, found: Any, axes: str, shape: tuple[int, ...]) -> Tensor:
        if not isinstance(found, Tensor) or found.shape != shape:
            given = tuple(found.shape) if isinstance(found, Tensor) else f"a {type(found).__name__}"
            self._refuse(
                part,
                f"must give a tensor of the shape {axes}. For outputs of the shape (stack, rows, outputs) = "
                f"{tuple(self.centre.shape)} that is {tuple(shape)}, but it gives {given}.",
            )
        return found

    def _refuse(self, part: str, fault: str) -> NoReturn:
        raise InputError(f"{type(self.objective).__name__}.{part} {fault}")


def _called(objective: Objective, part: str, *arguments: Any) -> Any:
    try:
        return getattr(objective, part)(*arguments)
    except RobustSurvError:
        raise
    except Exception as error:  # the user's code can fail in any way
        first = arguments[0].lower if isinstance(arguments[0], Interval) else arguments[0]
        given = ""
        if isinstance(first, Tensor):
            given = f" on {first.dtype} outputs of the shape (stack, rows, outputs) = {tuple(first.shape)}"
        raise InputError(
            f"{type(objective).__name__}.{objective.signature(part)} fails{given}: "
            f"{type(error).__name__}: {error}"
        ) from error


def _is_pair(found: Any) -> bool:
    return isinstance(found, tuple | list) and len(found) == 2 and all(isinstance(p, Tensor) for p in found)


def _exceeds(first: Tensor, second: Tensor) -> Tensor:
    size = 1 + torch.minimum(first.abs(), second.abs())
    return first - second > _ROUNDING.get(first.dtype, 1e-4) * size
