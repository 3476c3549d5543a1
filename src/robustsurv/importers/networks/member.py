"""One seed's module in training, and the checks that say how it can join a stack."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from robustsurv.bounds.graph import Scale
from robustsurv.errors import InputError, NoBoundsError
from robustsurv.importers.networks.module import SIZES, by_row, some_rows
from robustsurv.importers.networks.program import Dropout, Program, Programs, Tensors, normalised
from robustsurv.importers.networks.tracing import difference, evaluating_copy, hooks_of, trace
from robustsurv.randomness import seeded_globals
from robustsurv.signatures import name_of

_ROWS = 32


class Member:
    """The flat parameters hold the module's trainable ones. Its frozen ones and buffers stay in it.

    Attributes:
        initial: The trainable parameters, as the module drew them.
        kept: The buffers of its best epoch.
        passes: Its own stream of random numbers, for dropout.
    """

    def __init__(self, module: nn.Module, inputs: int, outputs: int, seed: int) -> None:
        self.initial = {name: p.detach().clone() for name, p in module.named_parameters() if p.requires_grad}
        if not self.initial:
            raise InputError(
                f"{name_of(module)} has no parameter that requires a gradient, so none can train."
            )
        self.module, self.inputs, self.outputs, self.seed = (
            module.requires_grad_(False),
            inputs,
            outputs,
            seed,
        )
        self.passes = np.random.default_rng(seed)
        self._training, self._parts = False, list(module.modules())
        names = {id(value): name for name, value in module.named_parameters() if name in self.initial}
        self._places = [
            (part._parameters, key, names[id(value)])
            for part in self._parts
            for key, value in part._parameters.items()
            if id(value) in names
        ]
        self.checkpoint()

    def checkpoint(self) -> None:
        self.kept = {name: value.detach().clone() for name, value in self.module.named_buffers()}

    def run(
        self, parameters: Tensors, x: Tensor, training: bool, learns: bool = False, copied: bool = True
    ) -> Tensor:
        """The module's outputs with `parameters` in place of its own. Its buffers change only if it `learns`.

        `torch.func.functional_call` does the same, but searches the module for these places at every call,
        which takes longer than a small module does. Only a module that changes no tensor of its own in
        place may go without `copied` ones.
        """
        if training != self._training:
            self.module.train(training)
            self._training = training
        given: list[tuple[Any, str, Tensor]] = [(at, key, parameters[name]) for at, key, name in self._places]
        for part in self._parts if copied and not learns else ():
            given += [
                (part._buffers, key, value) for key, value in part._buffers.items() if value is not None
            ]
        # Copies, which the module may change in place, and which cuDNN may move. Tied tensors share one.
        copies = {id(value): value.clone() if copied else value for _, _, value in given}
        own = [at[key] for at, key, _ in given]
        try:
            for at, key, value in given:
                at[key] = copies[id(value)]
            return by_row(self.module, self.module(x.clone()), len(x), self.outputs).to(x.dtype)
        finally:
            for (at, key, _), value in zip(given, own, strict=True):
                at[key] = value

    def spare(self) -> "Member":
        """A copy, for checks that must leave no trace in the module."""
        module = evaluating_copy(self.module)
        for name, value in module.named_parameters():
            value.requires_grad_(name in self.initial)
        return Member(module, self.inputs, self.outputs, self.seed)

    @torch.no_grad()
    def add_to_outputs(self, offset: Tensor) -> None:
        """Through the last parameter that does just that, such as a bias. Without one, nothing changes."""
        if not offset.any():
            return
        spare, rows = self.spare(), some_rows(self.inputs)
        steps, before = torch.arange(1.0, len(offset) + 1), spare.run(self.initial, rows, training=False)
        for name, value in reversed(self.initial.items()):
            if value.numel() == len(offset):
                after = spare.run(self.initial | {name: value + steps.view_as(value)}, rows, training=False)
                if torch.allclose(after, before + steps, atol=1e-3):
                    value += offset.view_as(value)
                    return

    @cached_property
    def statistics(self) -> list[str]:
        """The names of batch norm's running means and variances."""
        norms = [part for part in self._parts if isinstance(part, nn.BatchNorm1d)]
        running = {id(each) for part in norms for each in (part.running_mean, part.running_var)}
        return [name for name, value in self.module.named_buffers() if id(value) in running]

    def programs(self) -> tuple[Program, Program]:
        """In eval mode and in training mode, each checked against the module.

        Raises:
            NoBoundsError: It cannot train as a graph. The message says why.
        """
        if hooks := hooks_of(self.module):
            raise NoBoundsError(f"{hooks[0][0]} has a hook, which tracing does not follow in training")
        learnt = [*self.initial, *self.statistics]
        first, second = (
            trace(self.module, self.inputs, torch.float32, learnt, mode) for mode in (False, True)
        )
        spare, buffers = self.spare(), dict(self.module.named_buffers())
        rows = torch.cat([size * some_rows(self.inputs, _ROWS) for size in SIZES])
        for training, program in enumerate((first, second)):

            def graph(parameters: Tensors, program: Program = program) -> Tensor:
                return _without_dropout(program, {**buffers, **parameters}, rows)

            with _NoDropout(), seeded_globals(0):
                expected = self.outcome(partial(spare.run, x=rows, training=bool(training)))
            if not agree(self.outcome(graph), expected):
                raise NoBoundsError("the outputs or their gradients differ from those of the traced steps")
        return first, second

    @torch.enable_grad()
    def outcome(self, function: Callable[[Tensors], Tensor]) -> tuple[Tensor, Tensor]:
        """The outputs of a function of the parameters, and a gradient of theirs, for `agree`."""
        generator = torch.Generator().manual_seed(0)
        # Away from the start, where a gate of 0 would hide a whole branch.
        moved = {n: p + 0.05 * torch.randn(p.shape, generator=generator) for n, p in self.initial.items()}
        leaves = [value.requires_grad_() for value in moved.values()]
        output = function(moved)
        slopes = [torch.zeros_like(leaf) for leaf in leaves]
        if output.requires_grad:
            by_output = torch.rand(output.shape, generator=generator) / len(output)
            slopes = list(torch.autograd.grad(output, leaves, by_output, materialize_grads=True))
        return output.detach(), torch.cat([part.flatten() for part in slopes])


def agree(found: Sequence[Tensor], expected: Sequence[Tensor]) -> bool:
    """Up to float32's rounding."""
    return not any(
        difference(a.numpy(), b.numpy(), torch.float32) for a, b in zip(found, expected, strict=True)
    )


def _without_dropout(program: Program, tensors: Mapping[str, Tensor], x: Tensor) -> Tensor:
    nodes = Programs([program], x.dtype, x.device).nodes({name: each[None] for name, each in tensors.items()})
    one = torch.ones(1, 1, 1)
    nodes = [Scale(node.sources, one, 0 * one) if isinstance(node, Dropout) else node for node in nodes]
    return normalised(nodes, x[None], lambda norm, z: (z.mean(1, True), z.var(1, False, True)))[1][0]


class _NoDropout(TorchFunctionMode):
    def __torch_function__(self, function: Any, _: Any, arguments: Any = (), options: Any = None) -> Any:
        if getattr(function, "__name__", "").rstrip("_") in ("dropout", "alpha_dropout"):
            return arguments[0]
        return function(*arguments, **(options or {}))
