"""One batch, as a defence sees it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import Any

import torch
from torch import Tensor

from robustsurv.bounds.crown import crown_ibp
from robustsurv.bounds.ibp import ibp
from robustsurv.bounds.intervals import Interval
from robustsurv.bounds.network import Network
from robustsurv.bounds.region import Region
from robustsurv.entries import look_up
from robustsurv.errors import InputError
from robustsurv.registry import DEFENCES
from robustsurv.signatures import Keywords, description_of, name_of, takes_arguments
from robustsurv.survival.batch import Batch
from robustsurv.training.losses import Losses
from robustsurv.training.objective import Objective


@dataclass(frozen=True)
class Step:
    """One batch, as a defence sees it. Every tensor's first axis counts the seeds that train together.

    Attributes:
        network: Maps inputs, shape (stack, rows, columns), to outputs, shape (stack, rows, outputs).
        objective: The model's loss of those outputs.
        batch: The rows' `time`, `event` and `weight`. Rows of weight 0 are padding.
        region: The clean inputs `x`, and how far they may move. It is already scaled by the ramp.
        normal: Draws standard normal numbers in the shape of the inputs, from each seed's own stream.

    Example:
        >>> from robustsurv import Step
        >>> from robustsurv.data.simulation import simulate
        >>> from robustsurv.models import DeepCox
        >>> def shifted(step: Step):
        ...     return step.loss(step.attack(steps=1) + 0.01 * step.normal())
        >>> cohort = simulate(200)
        >>> model = DeepCox(defence=shifted, epochs=2, ramp_length=1).fit(cohort.X, cohort.y)
    """

    network: Network
    objective: Objective
    batch: Batch
    region: Region
    normal: Callable[[], Tensor]

    @cached_property
    def losses(self) -> Losses:
        """What the losses of this batch share. The built-in defences write their gradients out with it."""
        return Losses(self.network, self.objective, self.batch)

    def loss(self, x: Tensor) -> Tensor:
        """The model's loss with the inputs `x` in place of the batch's own, shape (stack,).

        Args:
            x: Encoded inputs, shape (stack, rows, columns).

        Returns:
            One loss per seed.
        """
        return self.losses.at(x)

    def worst_loss(self, output: Interval) -> Tensor:
        """An upper bound of the loss over an interval of outputs, shape (stack,).

        Args:
            output: The ``lower`` and ``upper`` ends of the network's outputs, such as ``ibp`` gives.

        Returns:
            One loss per seed.

        Example:
            >>> from robustsurv.bounds.ibp import ibp
            >>> from robustsurv.data.simulation import simulate
            >>> from robustsurv.models import DeepCox
            >>> def intervals(step):
            ...     return step.worst_loss(ibp(step.network, step.region))
            >>> cohort = simulate(200)
            >>> model = DeepCox(defence=intervals, epochs=2, ramp_length=1).fit(cohort.X, cohort.y)
        """
        return self.objective.worst_loss(output, self.network.shared, self.batch)

    def bound_loss(self, bounder: Callable[[Network, Region], Interval]) -> Tensor:
        """The same as ``worst_loss(bounder(network, region))``, and faster for `ibp` and `crown_ibp`.

        Args:
            bounder: A function of the network and the region that bounds the outputs, such as ``ibp``.

        Returns:
            One loss per seed, shape (stack,).

        Example:
            >>> from robustsurv.bounds.ibp import ibp
            >>> from robustsurv.data.simulation import simulate
            >>> from robustsurv.models import DeepCox
            >>> cohort = simulate(200)
            >>> model = DeepCox(defence=lambda step: step.bound_loss(ibp), epochs=2, ramp_length=1)
            >>> model.fit(cohort.X, cohort.y).predict(cohort.X).shape
            (200,)
        """
        if bounder in (ibp, crown_ibp) and (form := self.losses.form_on(self.region)):
            return self.losses.bound([self.region], form.evaluate, bounder is crown_ibp, bounder is ibp)
        return self.worst_loss(bounder(self.network, self.region))

    def attack(self, steps: int) -> Tensor:
        """The inputs after `steps` signed steps up the loss.

        Args:
            steps: The number of gradient steps.

        Returns:
            Inputs inside the region, shape (stack, rows, columns).
        """
        return self.losses.attack(self.region, steps)


@dataclass(frozen=True)
class Defence:
    """A way to train a network against errors in its inputs.

    Training minimises ``(1 - weight) * clean loss + weight * robust loss``, and a defence supplies the
    robust loss of one batch. Give it to a network as ``defence=``.

    Args:
        robust_loss: Maps a `Step` to one loss per seed, shape (stack,). Its keyword parameters are the
            defence's options, which a model's `set_params` reaches as in ``defence__steps``.
        weight: The robust loss's share of the objective, from 0 to 1. A model's `robust_weight` overrides it.
        learning_rate: Adam's rate with this defence, or None for the model's usual one. A model's own
            `learning_rate` overrides it.
        options: Values for the keyword parameters of `robust_loss`.
        description: What reports say of it. By default the first paragraph of the docstring of `robust_loss`.

    Raises:
        InputError: `robust_loss` is no function of one `Step`, it lacks one of the `options`, or a number
            is out of range.

    Example:
        >>> from robustsurv import Defence
        >>> from robustsurv.data.simulation import simulate
        >>> from robustsurv.models import ExponentialNet
        >>> def attacked(step, steps=3):
        ...     return step.loss(step.attack(steps))
        >>> defence = Defence(attacked, weight=0.5, options={"steps": 2})
        >>> cohort = simulate(100)
        >>> model = ExponentialNet(defence=defence, epochs=2, ramp_length=1).fit(cohort.X, cohort.y)
        >>> model.get_params()["defence__steps"]
        2
    """

    robust_loss: Callable[..., Tensor]
    weight: float = 0.1
    learning_rate: float | None = None
    options: Mapping[str, Any] = field(default_factory=dict, hash=False)
    description: str = ""

    def __post_init__(self) -> None:
        if isinstance(self.robust_loss, type) or not takes_arguments(self.robust_loss, 1):
            raise InputError(
                'A defence is a name such as "pgd", a Defence, or a function of one Step, '
                f"not {self.robust_loss!r}."
            )
        if not (isinstance(self.weight, Real) and 0 <= self.weight <= 1):
            raise InputError(f"Defence: weight must be a number from 0 to 1, not {self.weight!r}.")
        rate = self.learning_rate
        if rate is not None and not (isinstance(rate, Real) and 0 < rate < torch.inf):
            raise InputError(f"Defence: learning_rate must be a number above 0, or None, not {rate!r}.")
        if not isinstance(self.description, str):
            raise InputError(f"Defence: description must be text, not {self.description!r}.")
        object.__setattr__(self, "description", self.description or description_of(self.robust_loss))
        Keywords.of(self.robust_loss, after=1).check_known(self.options)

    @classmethod
    def of(cls, defence: "str | Defence | Callable[..., Tensor]") -> "Defence":
        """The defence that a name, or a bare function, stands for."""
        if isinstance(defence, str):
            return cls.of(look_up("defence", defence, DEFENCES).load())
        return defence if isinstance(defence, Defence) else cls(defence)

    @property
    def name(self) -> str:
        return name_of(self.robust_loss)

    @property
    def keywords(self) -> Keywords:
        """Its options, at their present values."""
        keywords = Keywords.of(self.robust_loss, after=1)
        return replace(keywords, defaults={**keywords.defaults, **self.options})

    def loss(self, step: Step) -> Tensor:
        """The robust loss of `step` under these options, shape (stack,)."""
        loss, stack = self.robust_loss(step, **self.options), len(step.region.x)
        if not isinstance(loss, Tensor) or loss.shape != (stack,):
            found = f"the shape {tuple(loss.shape)}" if isinstance(loss, Tensor) else repr(loss)
            raise InputError(
                f"The defence {self.name} must give a tensor with one loss per seed, as step.loss does: the "
                f"shape ({stack},), not {found}. Sum over every axis but the first."
            )
        return loss


@dataclass(frozen=True)
class AbsentLoss:
    """Stands for the function of a loaded model's defence, which its file does not hold."""

    __name__: str

    def __call__(self, step: Step, **options: Any) -> Tensor:
        raise NotImplementedError


def stacked_normal(like: Tensor, widths: Sequence[int], generators: Sequence[torch.Generator]) -> Tensor:
    """Standard normal numbers for each seed's own columns, so that padding does not shift its stream.

    They are drawn on the CPU, so that a seed trains the same model on a GPU.
    """
    noise = torch.zeros_like(like)
    for member, width, generator in zip(noise, widths, generators, strict=True):
        member[:, :width] = torch.randn(len(member), width, generator=generator).to(like, non_blocking=True)
    return noise
