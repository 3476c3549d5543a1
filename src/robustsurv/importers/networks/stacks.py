"""The three ways to run several seeds' modules: as one graph, under `torch.func.vmap`, or one alone."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from robustsurv.bounds.graph import Graph, Node, Scale
from robustsurv.bounds.network import MLP, Network
from robustsurv.errors import NoBoundsError
from robustsurv.importers.networks.chains import for_training
from robustsurv.importers.networks.member import Member, agree
from robustsurv.importers.networks.module import Opaque, some_rows
from robustsurv.importers.networks.program import BatchNorm, Dropout, Program, Programs, Tensors, normalised
from robustsurv.importers.networks.tracing import attributes, hooks_of
from robustsurv.randomness import seeded_globals, seeded_torch, watch_globals

# torch works through a tensor in runs of at most this many floats. A shorter rest takes other code, whose
# exponential differs in the last bit.
_RUN = 32
_FEWEST_ROWS = 8


class ModuleStack(ABC):
    """Runs its members on stacked parameters. Each gets the bytes that it would get alone."""

    @abstractmethod
    def network(self, parameters: Tensors, shared: Tensor, real: Tensor | None, training: bool) -> Network:
        """For one batch. `real`, shape (stack, rows), marks the rows that are no padding."""

    def rounds_alike(self, rows: int) -> bool:
        """Whether, in batches of so many rows, a member's place in the stack leaves its rounding alone."""
        return rows % _RUN == 0

    def start_epoch(self) -> None:  # noqa: B027
        """Runs before each."""

    def store_buffers(self) -> None:  # noqa: B027
        """Bring the members' own buffers up to date."""


class Traced(ModuleStack):
    """Through the modules' graph, which gives bounds too."""

    def __init__(
        self, members: Sequence[Member], programs: Sequence[tuple[Program, Program]], device: torch.device
    ) -> None:
        self.members, self.inputs = members, members[0].inputs
        self.modes = [Programs(mode, torch.float32, device) for mode in zip(*programs, strict=True)]
        self.has_one_mode = programs[0][0].is_like(programs[0][1])
        self.own = [dict(member.module.to(device).named_buffers()) for member in members]
        names = members[0].statistics
        names = [*names, *(count for name in names if (count := _count_of(name)) in self.own[0])]
        self.buffers = {name: torch.stack([own[name] for own in self.own]) for name in names}
        self.smooth_widths = {width for program in programs[0] for width in program.smooth_widths}
        self.streams: list[np.random.Generator] = []

    def network(self, parameters: Tensors, shared: Tensor, real: Tensor | None, training: bool) -> Network:
        nodes = self.modes[training].nodes({**parameters, **self.buffers})
        if not training or self.has_one_mode:
            return for_training(nodes, self.inputs, shared)
        assert real is not None
        if any(isinstance(node, Dropout) for node in nodes):
            nodes = self._with_masks(nodes, real)
        if any(isinstance(node, BatchNorm) for node in nodes):
            # A unit that no real row activates has no variance, and can make a padding row's output huge.
            mask = real[..., None].to(shared.dtype)
            nodes = [*nodes, Scale((len(nodes),), mask, torch.zeros_like(mask))]
        return TrainingPass(self, parameters, shared, real, nodes)

    def rounds_alike(self, rows: int) -> bool:
        return rows % 4 == 0 and all(rows * width % _RUN == 0 for width in self.smooth_widths)

    def start_epoch(self) -> None:
        # A seed with fewer batches sits the last steps out, and what it draws in those must not matter.
        self.streams = [np.random.default_rng(member.passes.integers(2**63)) for member in self.members]

    def store_buffers(self) -> None:
        for name, stacked in self.buffers.items():
            for own, value in zip(self.own, stacked, strict=True):
                own[name].copy_(value)

    def statistics(self, real: Tensor, norm: BatchNorm, z: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and variance of the real rows, which also move the running ones, as in torch.

        A last batch of a few rows takes the running statistics. Its own variance may be near 0, and a moved
        row's output would then be huge.
        """
        assert norm.updates is not None
        weight = real[..., None].to(z.dtype)
        count = weight.sum(1, keepdim=True)
        many, share = count >= max(min(_FEWEST_ROWS, real.shape[1]), 2), weight / count.clamp(min=1)
        mean = (z * share).sum(1, keepdim=True)
        variance = ((z - mean).square() * share).sum(1, keepdim=True)
        running, counter = [self.buffers[name][:, None] for name in norm.updates], _count_of(norm.updates[0])
        with torch.no_grad():
            self.buffers[counter] = batches = self.buffers[counter] + many.flatten()
            rate = (
                many / batches.clamp(min=1)[:, None, None]
                if np.isnan(norm.momentum)
                else many * norm.momentum
            )
            seen = mean, variance * count / (count - 1).clamp(min=1)
            for name, old, new in zip(norm.updates, running, seen, strict=True):
                self.buffers[name] = (old + rate * (new - old))[:, 0]
        return mean.where(many, running[0]), variance.where(many, running[1])

    def _with_masks(self, nodes: Sequence[Node], real: Tensor) -> list[Node]:
        """They are drawn on the CPU, so that a seed trains the same model on a GPU."""
        dropouts = [node for node in nodes if isinstance(node, Dropout)]
        widths = [node.width for node in dropouts]
        drawn = np.empty((*real.shape, sum(widths)), dtype=np.float32)
        for stream, own in zip(self.streams, drawn, strict=True):
            stream.random(out=own, dtype=np.float32)
        parts = dict(zip(dropouts, torch.from_numpy(drawn).to(real.device).split(widths, 2), strict=True))
        return [n.with_mask((parts[n] >= n.rate).float()) if isinstance(n, Dropout) else n for n in nodes]


def _count_of(statistic: str) -> str:
    return statistic.rpartition("running_")[0] + "num_batches_tracked"


@dataclass(eq=False)
class TrainingPass(Network):
    """A graph in training mode, on one batch. The first rows that it meets must be the batch's clean ones.

    They fix batch norm's statistics, and dropout's masks are fixed already. So it is one function of each row
    for all later passes and for bounds. Gradients still flow through the statistics, as in auto_LiRPA.
    """

    stack: Traced
    parameters: Tensors
    shared: Tensor
    real: Tensor
    nodes: Sequence[Node]

    has_bounds = True

    def __call__(self, x: Tensor) -> Tensor:
        self.nodes, output = normalised(self.nodes, x, partial(self.stack.statistics, self.real))
        return output

    def bounded(self) -> MLP | Graph:
        return self._fixed

    def as_mlp(self) -> MLP:
        return self._fixed.as_mlp()

    def detach(self) -> Network:
        """In eval mode, as an attack meets the fitted model."""
        parameters = {name: value.detach() for name, value in self.parameters.items()}
        return self.stack.network(parameters, self.shared.detach(), self.real, training=False)

    @cached_property
    def _fixed(self) -> MLP | Graph:
        assert not any(isinstance(node, BatchNorm) for node in self.nodes), "the clean rows come first"
        return for_training(self.nodes, self.stack.inputs, self.shared)


@dataclass(eq=False)
class ModulePass(Opaque):
    """The modules themselves, on one batch.

    Attributes:
        seed: With one, they are in training mode, and every pass drops the same units.
        learns: Whether the next pass may update the buffers. Only a batch's first, clean pass does, so that
            batch norm's statistics are those of real rows.
    """

    stack: "Untraced"
    parameters: Tensors
    shared: Tensor
    real: Tensor | None
    seed: int | None
    learns: bool

    def __call__(self, x: Tensor) -> Tensor:
        real = self.real if self.real is not None and self.real.shape == x.shape[:2] else None
        learns, self.learns = self.learns, False
        return self.stack.run(self.parameters, x, real, self.seed, learns)

    def as_mlp(self) -> MLP:
        raise NoBoundsError(self.stack.obstacle)

    def detach(self) -> "ModulePass":
        """In eval mode, as an attack meets the fitted model."""
        parameters = {name: value.detach() for name, value in self.parameters.items()}
        return replace(self, parameters=parameters, shared=self.shared.detach(), seed=None, learns=False)


class Untraced(ModuleStack):
    """One module alone, which may do anything. It sees no padding. `obstacle` says why it has no graph."""

    def __init__(self, member: Member, obstacle: str, device: torch.device) -> None:
        self.member, self.obstacle = member, obstacle
        member.module.to(device)

    def network(self, parameters: Tensors, shared: Tensor, real: Tensor | None, training: bool) -> Network:
        seed = int(self.member.passes.integers(2**32)) if training else None
        return ModulePass(
            self, parameters, shared, None if real is None or real.all() else real, seed, training
        )

    def run(
        self, parameters: Tensors, x: Tensor, real: Tensor | None, seed: int | None, learns: bool
    ) -> Tensor:
        rows, own = x[0] if real is None else x[real], {name: value[0] for name, value in parameters.items()}
        with nullcontext() if seed is None else seeded_torch(seed, x.device):
            # Batch norm has no statistics of one row, as an epoch's last batch may be.
            output = self.member.run(own, rows, seed is not None and len(rows) > 1, learns)
        if real is None:
            return output[None]
        return x.new_zeros(*real.shape, output.shape[1]).masked_scatter(real[..., None], output)


class Vectorised(Untraced):
    """One member's module on every member's parameters, under `torch.func.vmap`."""

    def __init__(self, member: Member, obstacle: str, device: torch.device) -> None:
        super().__init__(member, obstacle, device)
        _avoid_blas(member.module)
        self.filler = some_rows(member.inputs, 1).to(device)

    def run(
        self, parameters: Tensors, x: Tensor, real: Tensor | None, seed: int | None, learns: bool
    ) -> Tensor:
        # A row of zeros may have no finite output, as when the module divides by its length.
        x = x if real is None else x.where(real[..., None], self.filler)
        return _vmapped(self.member, dict(parameters), x, training=seed is not None)


def _vmapped(member: Member, parameters: Tensors, x: Tensor, training: bool) -> Tensor:
    # The fused kernels of attention have no rule for vmap.
    fused = torch.backends.mha.get_fastpath_enabled()
    try:
        torch.backends.mha.set_fastpath_enabled(False)
        with sdpa_kernel(SDPBackend.MATH):
            return torch.func.vmap(partial(member.run, training=training, copied=False))(parameters, x)
    finally:
        torch.backends.mha.set_fastpath_enabled(fused)


def _avoid_blas(module: nn.Module) -> None:
    """With a single column, BLAS rounds a stack of one otherwise than others."""
    for part in module.modules():
        if type(part) is nn.Linear and 1 in part.weight.shape:
            part.forward = partial(_narrow_linear, part)  # type: ignore[method-assign]


def _narrow_linear(layer: nn.Linear, x: Tensor) -> Tensor:
    product = (x[..., None, :] * layer.weight).sum(-1)
    return product if layer.bias is None else product + layer.bias


def can_vectorise(member: Member, through: Member) -> bool:
    """Whether vmap gives the member's own outputs and gradients with the module of `through`.

    That module must treat each row alone, draw no random numbers and keep no state, in either mode, and
    give the same bytes in a stack of one as in a larger one.
    """
    own, other, rows = member.spare(), through.spare(), some_rows(member.inputs, 64)
    if hooks_of(own.module) or attributes(own.module) != attributes(other.module):
        return False
    frozen = zip(own.module.named_parameters(), other.module.parameters(), strict=True)
    if not all(name in member.initial or mine.equal(theirs) for (name, mine), theirs in frozen):
        return False
    _avoid_blas(other.module)

    def stacked(size: int, training: bool, parameters: Tensors) -> Tensor:
        copies = {name: torch.stack([value] * size) for name, value in parameters.items()}
        found = _vmapped(other, copies, torch.stack([rows] * size), training)[0]
        if not all(value[0].equal(parameters[name]) for name, value in copies.items()):
            raise RuntimeError("it changes a parameter in place")
        return found

    def in_halves(training: bool, parameters: Tensors) -> Tensor:
        return torch.cat([own.run(parameters, half, training, learns=True) for half in rows.chunk(2)])

    before = attributes(own.module)
    with seeded_globals(0), warnings.catch_warnings(action="error"):
        drew = watch_globals()
        try:
            for training in (True, False):
                ways = (
                    partial(stacked, 1, training),
                    partial(stacked, 2, training),
                    partial(in_halves, training),
                )
                one, two, plain = map(member.outcome, ways)
                if not (all(map(torch.equal, one, two)) and agree(one, plain)):
                    return False
            with torch.no_grad():  # as in validation, where torch's layers may take other paths
                stacked(1, False, member.initial)
        except Exception:  # noqa: BLE001 (vmap refuses in many ways, and each is an answer)
            return False
        return not drew() and attributes(own.module) == before
