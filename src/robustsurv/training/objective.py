"""A loss of a network's outputs, and what those outputs mean."""

import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from robustsurv.bounds.intervals import Interval
from robustsurv.bounds.mixtures import log_hazard_scale, ranking_times
from robustsurv.errors import UnsupportedError
from robustsurv.outcomes import Array, Outcomes
from robustsurv.survival.batch import Batch

# The function that each bound is of.
_BOUNDED = {"worst_loss": "loss", "hazard_bounds": "cumulative_hazard"}


class Start(NamedTuple):
    """Where one network starts: an `offset` for each of its outputs, and its `shared` parameters."""

    offset: Tensor
    shared: Tensor


class ClosedForm(ABC):
    """One batch's loss of the one output, with its gradient written out. Autograd follows none of it.

    Outputs, and gradients by them, have the shape (stack, 1, rows).
    """

    @abstractmethod
    def evaluate(self, ends: Sequence[Tensor], differentiate: bool) -> tuple[Tensor, list[Tensor]]:
        """The loss at one output, or its worst between two; and, if asked, its gradient by each."""

    def gradient(self, output: Tensor) -> Tensor:
        """Of the loss at `output`."""
        return self.evaluate([output], True)[1][0]


class MissingPartError(UnsupportedError):
    """An `Objective` lacks a method that was asked for."""


class Objective:
    """A loss of a network's outputs, and how those outputs become survival curves.

    Subclass it, and give it to `TorchModel` as ``loss=``. Each method that you write adds something:

    - `loss`, and either `cumulative_hazard` or `proportional_hazards`: training, prediction, every attack,
      and the defences ``noise``, ``fgsm`` and ``pgd``.
    - `worst_loss`: the defences ``ibp``, ``mtl_ibp``, ``sawar`` and ``sawar_chord``.
    - `hazard_bounds`: certificates, and with `worst_loss` the defence ``separation``. Proportional hazards
      need none.

    Several seeds train at once, so each tensor's first axis, the *stack*, counts them. Times are positive,
    and in units of the follow-up per event, so that a constant hazard is near 1. Keep no state in the object.
    Shapes and bounds are checked on sampled outputs before training. That finds mistakes and proves nothing:
    a certificate is as sound as your `hazard_bounds`.

    Attributes:
        outputs: How many numbers the module gives for each row.
        proportional_hazards: Set it to True if the one output is a log-hazard ratio. The curves then have
            Breslow's baseline.

    Example:
        >>> import torch
        >>> from robustsurv import Objective
        >>> from robustsurv.data.simulation import simulate
        >>> from robustsurv.models import TorchModel
        >>> class ConstantHazard(Objective):
        ...     def rows(self, output, batch):
        ...         return batch.weight * (batch.time * output[..., 0].exp() - batch.event * output[..., 0])
        ...     def loss(self, output, shared, batch):
        ...         return self.rows(output, batch).sum(1)
        ...     def worst_loss(self, output, shared, batch):  # convex, so largest at an end
        ...         return torch.maximum(*(self.rows(end, batch) for end in output)).sum(1)
        ...     def cumulative_hazard(self, output, shared, times):
        ...         return times * output.exp()
        ...     def hazard_bounds(self, output, shared, times):
        ...         return [self.cumulative_hazard(end, shared, times) for end in output]
        >>> def linear(columns, outputs):
        ...     return torch.nn.Linear(columns, outputs)
        >>> cohort = simulate(200)
        >>> model = TorchModel(module=linear, loss=ConstantHazard(), epochs=2)
        >>> model.fit(cohort.X, cohort.y).abilities
        ('gradients', 'bounds')
    """

    outputs: int = 1
    proportional_hazards: bool = False
    # Whether the likelihood is that of one log-hazard over a parametric baseline.
    has_baseline = False

    def start(self, outcomes: Outcomes, weight: Array) -> Start:
        """Where a seed starts. By default the outputs have no offset, and nothing is shared.

        Args:
            outcomes: The training rows' `time` and `event`, as NumPy arrays.
            weight: Their sample weights.

        Returns:
            Two tensors of one axis: a constant that is added to each output, and the first values of
            ``shared``. Those are numbers that no input affects, and are saved with the model. They are
            trained, like a Weibull shape, unless the loss detaches them, like a time grid.

        Example:
            >>> import numpy as np
            >>> import torch
            >>> from robustsurv import Objective
            >>> from robustsurv.data.simulation import simulate
            >>> from robustsurv.outcomes import Outcomes
            >>> class Weibull(Objective):
            ...     def start(self, outcomes, weight):  # no offset, and a log-shape of 0
            ...         return torch.zeros(1), torch.zeros(1)
            ...     def cumulative_hazard(self, output, shared, times):
            ...         return output.exp() * times ** shared[:, :1, None].exp()
            >>> y = simulate(200).y
            >>> Weibull().start(Outcomes(y["time"], y["event"]), np.ones(200))
            (tensor([0.]), tensor([0.]))
        """
        return Start(torch.zeros(self.outputs), torch.zeros(0))

    def loss(self, output: Tensor, shared: Tensor, batch: Batch) -> Tensor:
        """The loss of one batch, summed over its rows.

        Args:
            output: Shape (stack, rows, outputs).
            shared: Shape (stack, n). See `start`.
            batch: The rows' `time`, `event` (0 or 1) and `weight`, each of the shape (stack, rows). Rows of
                weight 0 are padding, and must not count.

        Returns:
            Shape (stack,).

        Example:
            >>> def total(objective, step):
            ...     return objective.loss(step.network(step.region.x), step.network.shared, step.batch)
        """
        raise self.missing("loss", "training")

    def worst_loss(self, output: Interval, shared: Tensor, batch: Batch) -> Tensor:
        """An upper bound of `loss` over all outputs in an interval.

        Args:
            output: Its `lower` and `upper` ends, each of the shape (stack, rows, outputs).
            shared, batch: As for `loss`.

        Returns:
            Shape (stack,).

        Example:
            >>> from robustsurv.bounds.ibp import ibp
            >>> def worst(objective, step):
            ...     bounds = ibp(step.network, step.region)
            ...     return objective.worst_loss(bounds, step.network.shared, step.batch)
        """
        raise self.missing("worst_loss", "training against bounds")

    def cumulative_hazard(self, output: Tensor, shared: Tensor, times: Tensor) -> Tensor:
        """Each row's ``-log S`` at each time. The model's risk is minus its restricted mean survival time.

        Args:
            output, shared: As for `loss`. A fitted model gives them in float64.
            times: Shape (stack, 1, times), so that it broadcasts with ``output[..., :1]``.

        Returns:
            Shape (stack, rows, times).
        """
        raise self.missing("cumulative_hazard", "a survival curve")

    def hazard_bounds(self, output: Interval, shared: Tensor, times: Tensor) -> Interval:
        """Limits of `cumulative_hazard` over all outputs in an interval.

        Args:
            output: As for `worst_loss`.
            shared, times: As for `cumulative_hazard`.

        Returns:
            The lower and the upper limit, each of the shape (stack, rows, times).

        Example:
            >>> def widths(objective, output, shared, times):
            ...     lower, upper = objective.hazard_bounds(output, shared, times)
            ...     return upper - lower
        """
        raise self.missing("hazard_bounds", "a bound on a curve or on a risk")

    def risk_bounds(self, output: Interval, shared: Tensor, batch: Batch) -> Interval:
        """Limits of a score that orders rows as the model's risk does, for the defence ``separation``.

        By default they follow from `hazard_bounds`. One output without a `cumulative_hazard` is the risk.

        Args:
            output, shared, batch: As for `worst_loss`.

        Returns:
            The lower and the upper limit, each of the shape (stack, rows).

        Example:
            >>> def widths(objective, output, shared, batch):
            ...     lower, upper = objective.risk_bounds(output, shared, batch)
            ...     return upper - lower
        """
        if output.lower.shape[-1] == 1 and not self.gives("cumulative_hazard"):
            return Interval(output.lower.squeeze(-1), output.upper.squeeze(-1))
        if not self.gives("hazard_bounds"):
            raise self.missing("hazard_bounds", "a bound on the risk")
        ends = self.hazard_bounds(output, shared, ranking_times(batch)[:, None])
        return Interval(*(log_hazard_scale((-end).logsumexp(2) - math.log(end.shape[2])) for end in ends))

    def gives(self, part: str) -> bool:
        """Whether a subclass has written this method. An inherited bound is none of a rewritten function."""
        names = {part, _BOUNDED.get(part, part)}
        latest = next(kind for kind in type(self).__mro__ if names & vars(kind).keys())
        return part in vars(latest) and latest is not Objective

    def missing(self, part: str, purpose: str) -> MissingPartError:
        name = type(self).__name__
        return MissingPartError(f"{name} has no {self.signature(part)} of its own, which {purpose} needs.")

    @staticmethod
    def signature(part: str) -> str:
        return f"{part}({', '.join(inspect.signature(getattr(Objective, part)).parameters)})"

    def refresh(self, output: Callable[[], Tensor], shared: Tensor, rows: Batch) -> None:
        """Refit, in place, any of `shared` that gradients do not train. Runs before each validation.

        `output` computes the network's outputs on all the training `rows`.
        """

    def baseline(self, shared: Tensor, batch: Batch) -> tuple[Tensor, Tensor | float]:
        """The baseline's cumulative hazard, and its log-hazard, at each row's time. See `has_baseline`."""
        raise NotImplementedError

    def closed_form(self, shared: Tensor, batch: Batch) -> ClosedForm | None:
        """`loss` and `worst_loss` with their gradients by the one output, if those are written out."""
        return None

    def _has_losses_of(self, kind: "type[Objective]") -> bool:
        """A subclass's own loss has another gradient than the closed form that it inherits."""
        names = "loss", "worst_loss", "risk_bounds"
        return all(getattr(type(self), name) is getattr(kind, name) for name in names)
