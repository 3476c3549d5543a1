"""Computing on a GPU: choosing it, and moving tensors there."""

import copy
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor

from robustsurv.errors import InputError

Held = TypeVar("Held")

CPU = torch.device("cpu")


def named_device(name: str) -> torch.device:
    """Asking for a GPU that is not there is an error, never a quiet run on the CPU."""
    kind, _, number = str(name).partition(":")
    if kind not in ("cpu", "cuda") or not (number.isdigit() or number == ""):
        raise InputError(f'device must be "cpu", "cuda" or "cuda:N", not {name!r}.')
    return CPU if kind == "cpu" else _gpu(name, int(number or 0))


def _gpu(name: str, number: int) -> torch.device:
    if number >= torch.cuda.device_count():
        cause = "sees no such CUDA device" if torch.version.cuda else "is a build without CUDA"
        raise InputError(
            f'device is "{name}", but PyTorch {torch.__version__} on this machine {cause}. Use device "cpu".'
        )
    return torch.device(name)


def _map_tensors(change: Callable[[Tensor], Tensor], held: Held) -> Held:
    """A copy with each tensor changed, through lists, tuples and dataclasses. Cached values are left out."""
    found: Any = held
    if isinstance(held, Tensor):
        found = change(held)
    elif isinstance(held, list | tuple):
        found = getattr(held, "_make", type(held))([_map_tensors(change, each) for each in held])
    elif is_dataclass(held) and not isinstance(held, type):
        found = copy.copy(held)
        vars(found).clear()
        vars(found).update({f.name: _map_tensors(change, getattr(held, f.name)) for f in fields(held)})
    return found


def moved(held: Held, device: torch.device) -> Held:
    """With its tensors on `device`. Of an axis that only repeats one value, that value alone travels."""

    def move(tensor: Tensor) -> Tensor:
        once = tuple(slice(None) if stride else slice(1) for stride in tensor.stride())
        return tensor[once].to(device).expand_as(tensor)

    return _map_tensors(move, held)
