"""A user's torch module in the form that the training loop takes. It trains as a stack of one."""

import copy
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor, nn

from robustsurv.archive import prefixed, under
from robustsurv.bounds.network import Network, NetworkLayout
from robustsurv.errors import InputError
from robustsurv.outcomes import Array
from robustsurv.randomness import seeded_globals, seeded_torch
from robustsurv.signatures import name_of
from robustsurv.survival.batch import Batch

# Maps the number of encoded columns to a new module.
Factory = Callable[[int], Any]


class _Opaque(Network):
    """A network whose layers are not ours to read."""

    @property
    def layers(self) -> NoReturn:
        self.as_mlp()
        raise NotImplementedError


@dataclass
class ModulePass(_Opaque):
    """The module on one batch.

    Attributes:
        rows: Marks the rows that are no padding, if some are. The module sees only those.
        seed: With one, the module is in training mode, and every pass drops the same units.
        learns: Whether the next pass may update the buffers. Only a batch's first, clean pass does, so that
            batch norm's statistics are those of real rows.
    """

    layout: "ModuleLayout"
    parameters: Mapping[str, Tensor]
    shared: Tensor
    rows: Tensor | None = None
    seed: int | None = None
    learns: bool = False

    def __call__(self, x: Tensor) -> Tensor:
        everyone = x[0]
        rows = self.rows if self.rows is not None and len(self.rows) == len(everyone) else None
        real = everyone.clone() if rows is None else everyone[rows]  # the module may change it in place
        # Batch norm has no statistics of one row, as an epoch's last batch may be.
        self.layout.set_mode(training=self.seed is not None and len(real) > 1)
        learns, self.learns = self.learns, False
        with nullcontext() if self.seed is None else seeded_torch(self.seed, x.device):
            found = self.layout.run(self.parameters, real, learns)
        output = _one_per_row(self.layout.module, found, len(real)).to(x.dtype)
        if rows is not None:
            output = everyone.new_zeros(len(everyone)).masked_scatter(rows, output)
        return output.reshape(1, -1, 1)

    def on(self, batch: Batch, training: bool) -> "ModulePass":
        seed, rows = self.layout.next_seed() if training else None, batch.weight[0] > 0
        return replace(self, rows=None if rows.all() else rows, seed=seed, learns=training)

    def on_leaves(self) -> tuple["ModulePass", list[Tensor]]:
        leaves = {name: value.detach().requires_grad_() for name, value in self.parameters.items()}
        return replace(self, parameters=leaves), list(leaves.values())

    def detach(self) -> "ModulePass":
        """In eval mode, as an attack meets the fitted model."""
        parameters = {name: value.detach() for name, value in self.parameters.items()}
        return replace(self, parameters=parameters, shared=self.shared.detach(), seed=None, learns=False)

    def member(self, index: int, inputs: int) -> dict[str, Array]:
        tensors = {**dict(self.layout.module.named_parameters()), **self.layout.buffers, **self.parameters}
        arrays = {name: value.detach().cpu().numpy().copy() for name, value in tensors.items()}
        return prefixed("module", arrays) | {
            "module_seed": np.array(self.layout.seed),
            "held_at": np.full(inputs, np.nan),
        }


class ModuleLayout(NetworkLayout):
    """The flat parameters are the module's trainable ones. Its frozen ones and buffers stay in it.

    Use it inside `seeded_globals`, since the module may draw from any global generator.
    """

    def __init__(self, factory: Factory, device: torch.device) -> None:
        self.factory, self.device = factory, device

    def initial(self, inputs: int, offset: Tensor, shared: Tensor, generator: torch.Generator) -> Tensor:
        """As the module draws them. It has no offset and nothing shared."""
        self.seed = int(torch.randint(2**31, (), generator=generator))
        self._passes = np.random.default_rng(self.seed)
        module = _new_module(self.factory, inputs, self.seed)
        trainable = {name: value.detach() for name, value in module.named_parameters() if value.requires_grad}
        if not trainable:
            raise InputError(
                f"{name_of(module)} has no parameter that requires a gradient, so none can train."
            )
        self.shapes = {name: value.shape for name, value in trainable.items()}
        flat = torch.cat([value.flatten() for value in trainable.values()])
        self.module = module.requires_grad_(False).to(self.device)
        self._training, self._parts = False, list(self.module.modules())
        names = {id(value): name for name, value in self.module.named_parameters() if name in trainable}
        self._places = [
            (part._parameters, key, names[id(value)])
            for part in self._parts
            for key, value in part._parameters.items()
            if id(value) in names
        ]
        self.checkpoint()
        return flat

    def __call__(self, parameters: Tensor) -> ModulePass:
        pieces = parameters[0].split([shape.numel() for shape in self.shapes.values()])
        named = {name: p.view(shape) for (name, shape), p in zip(self.shapes.items(), pieces, strict=True)}
        return ModulePass(self, named, parameters[:, :0])

    def set_mode(self, training: bool) -> None:
        if training != self._training:
            self.module.train(training)
            self._training = training

    def run(self, parameters: Mapping[str, Tensor], x: Tensor, learns: bool) -> Any:
        """The module's output with `parameters` in place of its own. Its buffers change only if it `learns`.

        `torch.func.functional_call` does the same, but searches the module for these places at every call,
        which takes longer than a small module does.
        """
        given: list[tuple[Any, str, Tensor]] = [(at, key, parameters[name]) for at, key, name in self._places]
        for part in () if learns else self._parts:
            given += [
                (part._buffers, key, value) for key, value in part._buffers.items() if value is not None
            ]
        # Copies, which the module may change in place, and which cuDNN may move. Tied tensors share one.
        copies = {id(value): value.clone() for _, _, value in given}
        own = [at[key] for at, key, _ in given]
        try:
            for at, key, value in given:
                at[key] = copies[id(value)]
            return self.module(x)
        finally:
            for (at, key, _), value in zip(given, own, strict=True):
                at[key] = value

    def next_seed(self) -> int:
        return int(self._passes.integers(2**32))

    def checkpoint(self) -> None:
        self.buffers = {name: value.detach().clone() for name, value in self.module.named_buffers()}

    def ignoring_constants(self, member: dict[str, Array], x: Array) -> dict[str, Array]:
        """No weight can be told from another, so the module is always given such a column's one value."""
        return member | {"held_at": np.where(np.ptp(x, axis=0) == 0, x[0], np.nan)}


class FittedModule(_Opaque):
    """A module in eval mode, from what `ModulePass.member` returned."""

    def __init__(self, factory: Factory, member: Mapping[str, Array]) -> None:
        self.held_at, self.shared = torch.tensor(member["held_at"]), torch.zeros(1, 0)
        self.module = _new_module(factory, len(self.held_at), int(member["module_seed"])).requires_grad_(
            False
        )
        _fill(self.module, under("module", member))
        self.dtype = torch.float64
        try:
            with seeded_globals(0):
                self.module.double()(_some_rows(len(self.held_at)).double())
        except RuntimeError:  # it casts to float32 itself, or holds such a tensor that is no buffer
            self.module.float()
            self.dtype = torch.float32

    def __call__(self, x: Tensor) -> Tensor:
        if x.shape[1] == 0:
            return x.new_zeros(1, 0, 1)
        rows = x[0].where(self.held_at.isnan(), self.held_at).to(self.dtype)
        with seeded_globals(0):
            return _one_per_row(self.module, self.module(rows), len(rows)).double()[None, :, None]


def _new_module(factory: Factory, inputs: int, seed: int) -> nn.Module:
    """A checked module in float32 and in eval mode. One pass gives its lazy layers their sizes."""
    with seeded_globals(seed):
        module = factory(inputs)
        if not isinstance(module, nn.Module):
            raise InputError(
                f"{name_of(factory)} must give a torch.nn.Module, not a {name_of(type(module))}."
            )
        # A factory may hand out layers that it shares with other modules.
        module, rows = copy.deepcopy(module).cpu().float().eval(), _some_rows(inputs)
        try:
            with torch.no_grad():
                together, apart = (_one_per_row(module, module(x.clone()), len(x)) for x in (rows, rows[4:]))
        except RuntimeError as error:
            raise InputError(
                f"{name_of(module)} fails on a float32 tensor of 8 rows and {inputs} encoded columns: "
                f"{error}. Size its first layer by its first argument."
            ) from error
    if not torch.allclose(together[4:], apart, rtol=1e-3, atol=1e-4, equal_nan=True):
        raise dependent_rows_error(name_of(module))
    return module


def dependent_rows_error(place: str) -> InputError:
    """For a module that gives some rows other outputs alone than among others."""
    return InputError(
        f"{place}: in eval mode, a row's output depends on the other rows or on chance, so a patient would "
        "have no one risk. Give batch norm running statistics, and use nn.Dropout."
    )


def _some_rows(inputs: int) -> Tensor:
    return torch.randn(8, inputs, generator=torch.Generator().manual_seed(0), dtype=torch.float32)


def _one_per_row(module: nn.Module, output: Any, rows: int) -> Tensor:
    # squeeze() leaves a single row no axis.
    shapes = [(rows,), (rows, 1), *[()] * (rows == 1)]
    if not isinstance(output, Tensor) or output.shape not in shapes:
        found = f"the shape {tuple(output.shape)}" if isinstance(output, Tensor) else f"a {name_of(output)}"
        raise InputError(
            f"{name_of(module)} must give one log-hazard per row, in the shape (rows,) or (rows, 1), but for "
            f"{rows} rows it gives {found}."
        )
    return output.reshape(rows)


def _fill(module: nn.Module, arrays: Mapping[str, Array]) -> None:
    tensors = dict(chain(module.named_parameters(), module.named_buffers()))
    has, saved = ({name: tuple(value.shape) for name, value in side.items()} for side in (tensors, arrays))
    for name in sorted(has.keys() | saved.keys()):
        if has.get(name) != saved.get(name):
            raise InputError(
                f'{name_of(module)} is not the module that was trained: its "{name}" is '
                f"{has.get(name, 'absent')}, and was {saved.get(name, 'absent')}. Use the code that it had."
            )
        tensors[name].data = torch.tensor(arrays[name])
