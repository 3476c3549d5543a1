"""What a family of networks tells the training loop."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from robustsurv.bounds.intervals import Interval
from robustsurv.outcomes import Array, Outcomes
from robustsurv.survival.batch import Batch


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


class Objective(ABC):
    """A loss of the network's outputs, shape (stack, rows, outputs), summed to the shape (stack,)."""

    # Whether the likelihood is that of one log-hazard over a parametric baseline.
    has_baseline = False

    def start(self, outcomes: Outcomes, weight: Array) -> Start:
        """From the training outcomes on the model's time scale. By default: one output, nothing shared."""
        return Start(torch.zeros(1), torch.zeros(0))

    def refresh(self, output: Callable[[], Tensor], shared: Tensor, rows: Batch) -> None:  # noqa: B027
        """Refit, in place, any of `shared` that gradients do not train. Runs before each validation.

        `output` computes the network's outputs on all the training `rows`.
        """

    @abstractmethod
    def loss(self, output: Tensor, shared: Tensor, batch: Batch) -> Tensor: ...

    @abstractmethod
    def worst_loss(self, output: Interval, shared: Tensor, batch: Batch) -> Tensor:
        """An upper bound of `loss` over all outputs in the interval."""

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

    def risk_bounds(self, output: Interval, shared: Tensor, batch: Batch) -> Interval:
        """Bounds of a score that orders rows as the model's risk does, shape (stack, rows).

        By default the one output is the risk. A mixture supplies its own.
        """
        return Interval(output.lower.squeeze(-1), output.upper.squeeze(-1))
