"""The one training loop. It trains a stack of seeds at once, and no seed notices its neighbours."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from robustsurv.bounds.network import Network, NetworkLayout, keep_freed_memory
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
        self, parameters: Tensor, weight_decay: float, decayed: Tensor, averaging: float = 0
    ) -> None:
        self.parameters, self.averaging = parameters.detach(), averaging
        self.averaged = self.parameters.clone() if averaging else self.parameters
        self.weight_decay, self.decayed = weight_decay, decayed
        self.mean, self.square = torch.zeros_like(self.parameters), torch.zeros_like(self.parameters)
        self.steps = np.zeros(len(parameters))

    def keep(self, members: Array) -> None:
        """Go on with a copy of these networks of the stack alone."""
        index = torch.from_numpy(members).to(self.parameters.device)
        self.parameters, self.decayed = self.parameters[index], self.decayed[index]
        self.averaged = self.averaged[index] if self.averaging else self.parameters
        self.mean, self.square, self.steps = self.mean[index], self.square[index], self.steps[members]

    def epoch(self, active: Array, rate: float) -> Iterator[Factors]:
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
        if self.weight_decay:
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
    """

    name: str
    layout: NetworkLayout
    objective: Objective
    schedule: Schedule
    defence: Defence | None
    seeds: Sequence[int]

    def run(self, initial: Tensor, train: Stack, validation: Stack) -> Checkpoints:
        """Train from the `initial` parameters, and return each seed's best epoch."""
        keep_freed_memory()
        parameters = initial.to(train.device)
        decayed = torch.ones_like(parameters)
        self.layout(decayed).shared.zero_()
        optimiser = Adam(parameters, self.schedule.weight_decay, decayed, self.schedule.averaging)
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
                shuffles, noise = [shuffles[i] for i in going], [noise[i] for i in going]
                rest = replace(rest, seeds=[rest.seeds[i] for i in going.tolist()])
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
        factors = optimiser.epoch(done <= batches, self.schedule.rate(epoch))
        ramp = self.schedule.ramp(epoch + done / batches)
        shares = torch.from_numpy(ramp[..., None, None]).to(parameters)
        total = torch.zeros(len(parameters), device=train.device)
        model = Differentiable(self.layout, parameters)
        dealt = train.batches(self.schedule.batch_size, shuffles, epoch >= self.schedule.ramp_start)
        for index, (x, batch, region) in enumerate(dealt):
            if region is not None and epoch < self.schedule.ramp_end:
                region = region.scaled(shares[index])
            # A seed that sits this step out must not use up its own random numbers.
            streams = noise
            if index >= everyone:
                streams = [g if index < n else torch.Generator() for g, n in zip(noise, batches, strict=True)]
            parts = self._losses(
                model.network().on(batch, training=True), x, batch, region, train.widths, streams
            )
            optimiser.step(model.gradient(*parts), next(factors))
            _add(total, parts)
            del parts  # with their graphs, so that the next step reuses memory that is still in the cache
        return torch.stack([total, parameters.sum(1)]).cpu().numpy()

    @torch.no_grad()
    def _validate(self, parameters: Tensor, train: Stack, validation: Stack) -> Any:
        network = self.layout(parameters)
        self.objective.refresh(lambda: network(train.x), network.shared, train.outcomes)
        # The same batches and noise at every epoch, or luck would pick the checkpoint.
        defended = self.defence is not None and self.schedule.checkpoint != "published"
        noise = self._generators(stream=3) if defended else []
        total = torch.zeros(len(parameters), device=train.device)
        for x, batch, region in validation.same_batches(self.schedule.batch_size, self.seeds, defended):
            on_batch = network.on(batch, training=False)
            _add(total, self._losses(on_batch, x, batch, region, validation.widths, noise))
        return total.cpu().numpy()

    def _losses(
        self,
        network: Network,
        x: Tensor,
        batch: Batch,
        region: Region | None,
        widths: Sequence[int],
        noise: Sequence[torch.Generator],
    ) -> list[tuple[float, Tensor]]:
        """The clean loss and any robust one, each with its share of the objective."""
        if self.defence is None or region is None:
            return [(1, Losses(network, self.objective, batch).at(x))]
        step = Step(network, self.objective, batch, region, partial(stacked_normal, x, widths, noise))
        return [(1 - self.defence.weight, step.loss(x)), (self.defence.weight, self.defence.loss(step))]

    def _generators(self, stream: int) -> list[torch.Generator]:
        return [seeded_generator(seed, stream) for seed in self.seeds]

    def _refuse(self, failed: Any, what: str) -> None:
        if failed.any():
            raise DivergedError(
                f"{self.name} with seed {self.seeds[failed.argmax()]} {what}. "
                f"Lower the learning rate (now {self.schedule.learning_rate:g})"
                f"{' or the threat' if self.defence else ''}."
            )


def _add(total: Tensor, parts: Sequence[tuple[float, Tensor]]) -> None:
    for share, loss in parts:
        total.add_(loss.detach(), alpha=share)


def seeded_generator(seed: int, stream: int) -> torch.Generator:
    """One of a seed's independent streams of random numbers."""
    return torch.Generator().manual_seed(int(np.random.SeedSequence([seed, stream]).generate_state(1)[0]))
