"""A user's torch module: making and checking a new one, and the fitted one as a `Network`."""

import copy
from collections.abc import Callable, Mapping
from itertools import chain
from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor, nn

from robustsurv.archive import under
from robustsurv.bounds.network import Network
from robustsurv.errors import InputError, NoBoundsError
from robustsurv.importers.networks.tracing import difference, traced_network
from robustsurv.outcomes import Array
from robustsurv.randomness import seeded_globals
from robustsurv.signatures import name_of

# Maps the number of encoded columns to a new module.
Factory = Callable[[int], Any]
# Encoded columns are scaled, so these are about as many standard deviations.
SIZES = (0.1, 1, 10)


class Opaque(Network):
    """A network whose layers are not ours to read."""

    @property
    def layers(self) -> NoReturn:
        self.as_mlp()
        raise NotImplementedError


class FittedModule(Opaque):
    """A module in eval mode, from what `Modules.member` returned."""

    def __init__(self, factory: Factory, member: Mapping[str, Array]) -> None:
        self.held_at, self.outputs = torch.tensor(member["held_at"]), int(member.get("module_outputs", 1))
        self.shared = torch.tensor(member.get("shared", ()), dtype=torch.float64)[None]
        self.module = new_module(factory, len(self.held_at), self.outputs, int(member["module_seed"]))
        _fill(self.module.requires_grad_(False), under("module", member))
        self.dtype = torch.float64
        try:
            with seeded_globals(0):
                self.module.double()(some_rows(len(self.held_at)).double())
        except RuntimeError:  # it casts to float32 itself, or holds such a tensor that is no buffer
            self.module.float()
            self.dtype = torch.float32

    def __call__(self, x: Tensor) -> Tensor:
        if x.shape[1] == 0:
            return x.new_zeros(1, 0, self.outputs)
        rows = x[0].where(self.held_at.isnan(), self.held_at).to(self.dtype)
        if len(rows) == 1:  # a module may skip its batch norm for one row
            return self(x.expand(-1, 2, -1))[:, :1]
        with seeded_globals(0):
            return by_row(self.module, self.module(rows), len(rows), self.outputs).double()[None]

    def traced(self) -> Network:
        """An `MLP` or a `Graph` that gives the same outputs. Raises `NoBoundsError` if none can be read."""
        held = self.held_at.numpy()
        rows = some_rows(len(held), 128).double()[None]
        weight, bias = np.diag(np.isnan(held) * 1.0), np.nan_to_num(held)
        network = traced_network(self.module, rows[0, :8].to(self.dtype), weight, bias, self.shared)
        for size in SIZES:
            if gap := difference(network(size * rows).numpy(), self(size * rows).numpy(), self.dtype):
                raise NoBoundsError(f"its output differs from that of its layers by up to {gap:.2g}")
        return network


def fitted_network(factory: Factory, member: Mapping[str, Array]) -> tuple[Network, str | None]:
    """The form that has bounds. If there is none, the module itself, and why not, as a clause."""
    module = FittedModule(factory, member)
    try:
        return module.traced(), None
    except NoBoundsError as reason:
        return module, str(reason)


def new_module(factory: Factory, inputs: int, outputs: int, seed: int) -> nn.Module:
    """A checked module in float32 and in eval mode. One pass gives its lazy layers their sizes."""
    with seeded_globals(seed):
        module = factory(inputs)
        if not isinstance(module, nn.Module):
            raise InputError(
                f"{name_of(factory)} must give a torch.nn.Module, not a {name_of(type(module))}."
            )
        # A factory may hand out layers that it shares with other modules.
        module, rows = copy.deepcopy(module).cpu().float().eval(), some_rows(inputs)
        try:
            with torch.no_grad():
                together, apart = (
                    by_row(module, module(x.clone()), len(x), outputs) for x in (rows, rows[4:])
                )
        except (RuntimeError, IndexError) as error:
            advice = "Size its first layer by its first argument."
            if isinstance(error, IndexError):
                advice = "Numbers come scaled, and each level as a 0/1 column, so embed those with nn.Linear."
            raise InputError(
                f"{name_of(module)} fails on a float32 tensor of 8 rows and {inputs} encoded columns: "
                f"{error}. {advice}"
            ) from error
    if not torch.allclose(together[4:], apart, rtol=1e-3, atol=1e-4, equal_nan=True):
        raise dependent_rows_error(name_of(module))
    return module


def dependent_rows_error(place: str) -> InputError:
    """For a module that gives some rows other outputs alone than among others."""
    return InputError(
        f"{place}: in eval mode, a row's output depends on the other rows or on chance, so a patient would "
        "have no one risk. Give batch norm running statistics, apply it to a single row too, and use "
        "nn.Dropout."
    )


def some_rows(inputs: int, rows: int = 8) -> Tensor:
    return torch.randn(rows, inputs, generator=torch.Generator().manual_seed(0), dtype=torch.float32)


def by_row(module: nn.Module, output: Any, rows: int, outputs: int) -> Tensor:
    """What the module gave, in the shape (rows, outputs)."""
    # squeeze() drops each axis of the size 1.
    shapes = [(rows, outputs), *[(rows,)] * (outputs == 1), tuple(n for n in (rows, outputs) if n > 1)]
    if not isinstance(output, Tensor) or output.shape not in shapes:
        found = f"the shape {tuple(output.shape)}" if isinstance(output, Tensor) else f"a {name_of(output)}"
        wanted = "one log-hazard per row, in the shape (rows,) or (rows, 1)"
        if outputs > 1:
            wanted = f"the {outputs} outputs per row that its loss takes, in the shape (rows, {outputs})"
        advice = " A parameter named outputs is given that number." * (outputs > 1)
        raise InputError(
            f"{name_of(module)} must give {wanted}, but for {rows} rows it gives {found}.{advice}"
        )
    return output.reshape(rows, outputs)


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
