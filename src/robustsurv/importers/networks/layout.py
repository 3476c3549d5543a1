"""A user's torch module in the form that the training loop takes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from robustsurv.archive import prefixed
from robustsurv.bounds.network import Network, NetworkLayout
from robustsurv.errors import NoBoundsError
from robustsurv.importers.networks.member import Member
from robustsurv.importers.networks.module import Factory, new_module
from robustsurv.importers.networks.program import Program, Tensors
from robustsurv.importers.networks.stacks import (
    ModuleStack,
    Traced,
    Untraced,
    Vectorised,
    can_vectorise,
)
from robustsurv.outcomes import Array
from robustsurv.survival.batch import Batch


class ApartError(Exception):
    """These seeds' modules cannot share a stack."""


class ModuleLayout(NetworkLayout):
    """The flat parameters are the module's trainable ones, and then the shared ones.

    Use it inside `seeded_globals`, since the module may draw from any global generator.

    Attributes:
        members: One for each call of `initial`.
        obstacle: Why the module has no bounds in training, as a clause, or None.
    """

    def __init__(self, factory: Factory, device: torch.device) -> None:
        self.factory, self.device = factory, device
        self.members: list[Member] = []
        self.obstacle: str | None = None
        self._programs: list[tuple[Program, Program]] = []
        self._running: list[int] = []

    def initial(self, inputs: int, offset: Tensor, shared: Tensor, generator: torch.Generator) -> Tensor:
        """As the module draws them. It must have as many outputs as `offset`, which goes to its last bias.

        Raises:
            ApartError: It cannot join the members before it.
        """
        seed = int(torch.randint(2**31, (), generator=generator))
        member = Member(new_module(self.factory, inputs, len(offset), seed), inputs, len(offset), seed)
        member.add_to_outputs(offset)
        self._join(member)
        return torch.cat([*(value.flatten() for value in member.initial.values()), shared.float()])

    def __call__(self, parameters: Tensor) -> "Modules":
        shapes = {name: value.shape for name, value in self.members[0].initial.items()}
        sizes = [shape.numel() for shape in shapes.values()]
        *pieces, shared = parameters.split([*sizes, parameters.shape[1] - sum(sizes)], dim=1)
        named = {name: p.view(-1, *shape) for (name, shape), p in zip(shapes.items(), pieces, strict=True)}
        return Modules(self, named, shared)

    @cached_property
    def stack(self) -> ModuleStack:
        """Of the members that still train."""
        members = [self.members[index] for index in self._running]
        if self.obstacle is None:
            return Traced(members, [self._programs[index] for index in self._running], self.device)
        return (Vectorised if self._vectorised else Untraced)(members[0], self.obstacle, self.device)

    def checkpoint(self, best: Sequence[int]) -> None:
        self.stack.store_buffers()
        for index in best:
            self.members[index].checkpoint()

    def start_epoch(self, running: Sequence[int]) -> None:
        if list(running) != self._running:
            self.stack.store_buffers()
            self._running = list(running)
            del self.stack
        self.stack.start_epoch()

    def ignoring_constants(self, member: dict[str, Array], x: Array) -> dict[str, Array]:
        """No weight can be told from another, so the module is always given such a column's one value."""
        return member | {"held_at": np.where(np.ptp(x, axis=0) == 0, x[0], np.nan)}

    def _join(self, member: Member) -> None:
        """How a seed trains follows from its own module alone, so that its neighbours change nothing."""
        first, obstacle = (self.members or [member])[0], None
        shapes = [[(name, value.shape) for name, value in each.initial.items()] for each in (first, member)]
        if shapes[0] != shapes[1] or member.inputs != first.inputs:
            raise ApartError
        try:
            self._programs.append(member.programs())
        except NoBoundsError as reason:
            obstacle = str(reason)
        if member is first:
            self.obstacle, self._vectorised = obstacle, obstacle is not None and can_vectorise(member, member)
        elif obstacle != self.obstacle:
            raise ApartError
        elif obstacle is None:
            if [each.structure for each in self._programs[0]] != [
                each.structure for each in self._programs[-1]
            ]:
                raise ApartError
        elif not (self._vectorised and can_vectorise(member, first)):
            raise ApartError
        self._running.append(len(self.members))
        self.members.append(member)


@dataclass(frozen=True)
class Modules(Network):
    """The stack's modules with these parameters, in eval mode until they are put `on` a batch."""

    layout: ModuleLayout
    parameters: Tensors
    shared: Tensor

    def __call__(self, x: Tensor) -> Tensor:
        return self.layout.stack.network(self.parameters, self.shared, None, training=False)(x)

    def on(self, batch: Batch, training: bool) -> Network:
        stack = self.layout.stack
        if len(self.layout.members) > 1 and not stack.rounds_alike(batch.weight.shape[1]):
            raise ApartError
        return stack.network(self.parameters, self.shared, batch.weight > 0, training)

    def on_leaves(self) -> tuple["Modules", list[Tensor]]:
        leaves = {name: value.detach().requires_grad_() for name, value in self.parameters.items()}
        shared = self.shared.detach().requires_grad_(self.shared.numel() > 0)
        return replace(self, parameters=leaves, shared=shared), [
            *leaves.values(),
            *[shared] * shared.requires_grad,
        ]

    def member(self, index: int, inputs: int) -> dict[str, Array]:
        own = self.layout.members[index]
        trained = {name: value[index] for name, value in self.parameters.items()}
        tensors = {**dict(own.module.named_parameters()), **own.kept, **trained}
        arrays = {name: value.detach().cpu().numpy().copy() for name, value in tensors.items()}
        return prefixed("module", arrays) | {
            "shared": self.shared[index].detach().cpu().numpy().copy(),
            "module_seed": np.array(own.seed),
            "module_outputs": np.array(own.outputs),
            "held_at": np.full(inputs, np.nan),
        }
