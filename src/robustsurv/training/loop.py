"""The one training loop. It trains a stack of networks at once, and none notices its neighbours."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from robustsurv.bounds.network import Layout, Network, NetworkLayout, device_blocks, keep_freed_memory
from robustsurv.bounds.region import Region
from robustsurv.errors import DivergedError
from robustsurv.outcomes import Array
from robustsurv.survival.batch import Batch
from robustsurv.training.losses import Differentiable, Losses
from robustsurv.training.objective import Objective
from robustsurv.training.rows import Stack
from robustsurv.training.schedule import Checkpoints, Schedule
from robustsurv.training.step import Defence, Step, stacked_normal

_FIRST, _SECOND, _EPSILON = 0.9, 0.999, 1e-8


class Factors(NamedTuple):
    """The numbers of one step, each of the shape (stack, 1)."""

    first: Tensor
    second: Tensor
    size: Tensor
    epsilon: Tensor
    shrink: Tensor
    average: Tensor


class Adam:
    """Kingma and Ba's (2015) update with PyTorch's defaults, and decoupled weight decay.

    `torch.optim.Adam` has one step count for a whole tensor. Here a seed whose split has fewer batches sits
    some steps out, and must not notice its neighbours' steps.

    Attributes:
        averaged: The moving average of the parameters over about `averaging` epochs. At 0, the parameters.
    """

    def __init__(
        self, parameters: Tensor, weight_decay: float | Array, decayed: Tensor, averaging: float = 0
    ) -> None:
        self.parameters, self.averaging = parameters.detach(), averaging
        self.averaged = self.parameters.clone() if averaging else self.parameters
        self.weight_decay, self.decayed = np.full(len(parameters), weight_decay), decayed
        self.decays = bool(self.weight_decay.any())
        self.mean, self.square = torch.zeros_like(self.parameters), torch.zeros_like(self.parameters)
        self.steps = np.zeros(len(parameters))

    def keep(self, members: Array) -> None:
        """Go on with a copy of these networks of the stack alone."""
        index = torch.from_numpy(members).to(self.parameters.device)
        self.parameters, self.decayed = self.parameters[index], self.decayed[index]
        self.averaged = self.averaged[index] if self.averaging else self.parameters
        self.mean, self.square, self.steps = self.mean[index], self.square[index], self.steps[members]
        self.weight_decay = self.weight_decay[members]

    def epoch(self, active: Array, rate: float | Array) -> Iterator[Factors]:
        """The factors of each step, given which seeds take part in it: shape (steps, stack)."""
        steps = np.maximum(self.steps + active.cumsum(0), 1)
        self.steps = self.steps + active.sum(0)
        correction = np.sqrt(1 - _SECOND**steps)
        size = rate * active * correction / (1 - _FIRST**steps)
        shrink = rate * self.weight_decay * active
        # A plain mean at first, so that the random start has no part in it.
        average = active / np.minimum(steps, np.maximum(self.averaging * active.sum(0), 1))
        table = [(1 - _FIRST) * active, (1 - _SECOND) * active, size, _EPSILON * correction, shrink, average]
        columns = torch.from_numpy(np.stack(table)[..., None]).to(self.parameters)
        return map(Factors, *(column.unbind() for column in columns))

    def step(self, gradient: Tensor, factors: Factors) -> None:
        self.mean.lerp_(gradient, factors.first)
        self.square.lerp_(gradient * gradient, factors.second)
        if self.decays:
            self.parameters.addcmul_(self.parameters, self.decayed * factors.shrink, value=-1)
        # The floor spares the processor denormal numbers, and lies far below epsilon.
        root = self.square.clamp_(min=1e-30).sqrt().add_(factors.epsilon)
        self.parameters.addcdiv_(self.mean * factors.size, root, value=-1)
        if self.averaging:
            self.averaged.lerp_(self.parameters, factors.average)


@dataclass(frozen=True)
class Training:
    """Everything about a run except its data.

    Attributes:
        name: The model, as errors call it.
        layout: Reads the flat parameters, shape (stack, n), as a network.
        schedules: One for each network. Only their rates, weight decays and robust weights may differ.
    """

    name: str
    layout: NetworkLayout
    objective: Objective
    schedules: Sequence[Schedule]
    defence: Defence | None
    seeds: Sequence[int]

    @property
    def schedule(self) -> Schedule:
        """For all that the networks share."""
        return self.schedules[0]

    @property
    def _is_built_in(self) -> bool:
        """A user's defence may keep something for each seed, or use autograd, so it gets no short cuts."""
        if self.defence is None:
            return True
        return str(getattr(self.defence.robust_loss, "__module__", "")).startswith("robustsurv.training.")

    def run(self, initial: Tensor, train: Stack, validation: Stack) -> Checkpoints:
        """Train from the `initial` parameters, and return each seed's best epoch."""
        keep_freed_memory()
        parameters = initial.to(train.device)
        decayed = torch.ones_like(parameters)
        self.layout(decayed).shared.zero_()
        decay = np.array([each.weight_decay for each in self.schedules])
        optimiser = Adam(parameters, decay, decayed, self.schedule.averaging)
        checkpoints = Checkpoints(parameters, self.schedule, self.defence is not None)
        shuffles = [np.random.default_rng([seed, 1]) for seed in self.seeds]
        noise, rest = self._generators(stream=2), self
        for epoch in range(self.schedule.epochs):
            members = np.flatnonzero(checkpoints.running)
            self.layout.start_epoch(members.tolist())
            loss, summed = rest._train_epoch(optimiser, epoch, train, shuffles, noise)
            rest._refuse(~np.isfinite(loss + summed), f"diverged at epoch {epoch + 1}")
            checkpoints.note_training(loss)
            checkpoints.update(optimiser.averaged, rest._validate(optimiser.averaged, train, validation))
            if (checkpoints.epoch == epoch).any():
                self.layout.checkpoint(np.flatnonzero(checkpoints.epoch == epoch).tolist())
            going = np.flatnonzero(checkpoints.running[members])
            if not len(going):
                break
            if len(going) < len(members):  # a seed that has stopped leaves the stack
                optimiser.keep(going)
                train, validation = train.members(going), validation.members(going)
                kept = going.tolist()
                shuffles, noise = [shuffles[i] for i in kept], [noise[i] for i in kept]
                seeds, schedules = [rest.seeds[i] for i in kept], [rest.schedules[i] for i in kept]
                rest = replace(rest, seeds=seeds, schedules=schedules)
        self._refuse(checkpoints.epoch < 0, f"diverged: no finite validation loss up to epoch {epoch + 1}")
        return checkpoints

    def _train_epoch(
        self,
        optimiser: Adam,
        epoch: int,
        train: Stack,
        shuffles: Sequence[np.random.Generator],
        noise: Sequence[torch.Generator],
    ) -> Any:
        """Each seed's summed loss, and the sum of its parameters, which shows whether they are finite."""
        parameters = optimiser.parameters
        batches = np.ceil(train.sizes / self.schedule.batch_size)
        everyone = int(batches.min())
        done = np.arange(1, batches.max() + 1)[:, None]
        factors = optimiser.epoch(done <= batches, np.array([each.rate(epoch) for each in self.schedules]))
        ramp = self.schedule.ramp(epoch + done / batches)
        scales, shares = torch.from_numpy(ramp[..., None, None]).to(parameters), self._shares(parameters)
        total = torch.zeros(len(parameters), device=train.device)
        model = Differentiable(self.layout, parameters)
        dealt = train.batches(self.schedule.batch_size, shuffles, epoch >= self.schedule.ramp_start)
        written_out = False
        for index, (x, batch, region) in enumerate(dealt):
            # A seed that sits this step out must not use up its own random numbers.
            streams = noise
            if index >= everyone:
                streams = [g if index < n else torch.Generator() for g, n in zip(noise, batches, strict=True)]
            with torch.inference_mode(written_out):
                if region is not None and epoch < self.schedule.ramp_end:
                    region = region.scaled(scales[index])
                network = model.network().on(batch, training=True)
                losses = self._losses(network, x, batch, region, train.widths, streams)
                # If the first step needs no autograd, the others are spared its bookkeeping.
                if index == 0 and self._is_built_in and x.is_cpu:
                    written_out = all(map(model.terms, losses))
                optimiser.step(model.gradient(losses, shares), next(factors))
                _add(total, losses, shares)
            del losses, network  # with their graphs, so the next step reuses memory that is in the cache
        return torch.stack([total, parameters.sum(1)]).cpu().numpy()

    @torch.no_grad()
    def _validate(self, parameters: Tensor, train: Stack, validation: Stack) -> Any:
        network = self.layout(parameters)
        self.objective.refresh(lambda: network(train.x), network.shared, train.outcomes)
        # The same batches and noise at every epoch, or luck would pick the checkpoint.
        defended = self.defence is not None and self.schedule.checkpoint != "published"
        noise = self._generators(stream=3) if defended else []
        stack, size = len(parameters), self.schedule.batch_size
        total, shares = torch.zeros(stack, device=train.device), self._shares(parameters)
        for x, batch, region in validation.same_batches(size, self.seeds, defended, self._together(train)):
            copies = len(x) // stack
            own = self.layout(parameters.repeat(copies, 1)) if copies > 1 else network
            widths, streams = validation.widths * copies, noise * copies
            losses = self._losses(own.on(batch, training=False), x, batch, region, widths, streams)
            for of_batch in zip(*(loss.split(stack) for loss in losses), strict=True):
                _add(total, of_batch, shares)
        return total.cpu().numpy()

    def _together(self, train: Stack) -> int:
        """How many validation batches go through copies of the networks at once, which spares calls."""
        if not (self._is_built_in and isinstance(self.layout, Layout)):
            return 1
        cells = 2 * len(self.seeds) * self.schedule.batch_size * max(self.layout.widths)
        return device_blocks(train.length, cells, train.device)[0].stop

    def _losses(
        self,
        network: Network,
        x: Tensor,
        batch: Batch,
        region: Region | None,
        widths: Sequence[int],
        noise: Sequence[torch.Generator],
    ) -> list[Tensor]:
        """The clean loss, and any robust one."""
        if self.defence is None or region is None:
            return [Losses(network, self.objective, batch).at(x)]
        step = Step(network, self.objective, batch, region, partial(stacked_normal, x, widths, noise))
        return [step.loss(x), self.defence.loss(step)]

    def _shares(self, like: Tensor) -> Sequence[Tensor]:
        """Of the clean and of the robust loss in each network's objective."""
        weight = np.array([each.robust_weight or 0 for each in self.schedules])
        return torch.from_numpy(np.stack([1 - weight, weight])).to(like).unbind()

    def _generators(self, stream: int) -> list[torch.Generator]:
        return [seeded_generator(seed, stream) for seed in self.seeds]

    def _refuse(self, failed: Any, what: str) -> None:
        if failed.any():
            raise DivergedError(
                f"{self.name} with seed {self.seeds[failed.argmax()]} {what}. "
                f"Lower the learning rate (now {self.schedules[failed.argmax()].learning_rate:g})"
                f"{' or the threat' if self.defence else ''}."
            )


def _add(total: Tensor, losses: Sequence[Tensor], shares: Sequence[Tensor]) -> None:
    if len(losses) == 1:
        total.add_(losses[0].detach())
        return
    for loss, share in zip(losses, shares, strict=True):
        total.addcmul_(loss.detach(), share)


def seeded_generator(seed: int, stream: int) -> torch.Generator:
    """One of a seed's independent streams of random numbers."""
    return torch.Generator().manual_seed(int(np.random.SeedSequence([seed, stream]).generate_state(1)[0]))
