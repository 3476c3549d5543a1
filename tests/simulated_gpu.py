"""A stand-in for a GPU, so that device mistakes show on any machine.

Its tensors say that they are on the device "meta", but carry real numbers. As on CUDA, they refuse to meet
a CPU tensor or generator, NumPy cannot read them, sums round otherwise, and a seed gives other numbers.
"""

from contextlib import contextmanager
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing

from robustsurv import devices

DEVICE = torch.device("meta")
aten = torch.ops.aten
_COPIES = (aten._to_copy, aten.copy_)
_SUMS = (aten.bmm, aten.baddbmm, aten.mm, aten.addmm)


class Remote(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, values):
        tensor = torch.Tensor._make_wrapper_subclass(
            cls, values.shape, values.stride(), values.storage_offset(), dtype=values.dtype, device=DEVICE
        )
        tensor.held = values
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return _run(operation, args, kwargs or {})


class Generator(torch.Generator):
    """Takes the place of `torch.Generator`. The top bit of its seed tells that it is on the device."""

    def __new__(cls, device="cpu"):
        generator = super().__new__(cls)
        generator.remote = torch.device(device) == DEVICE
        return generator.manual_seed(0)

    def __init__(self, device="cpu"):
        pass

    def manual_seed(self, seed):
        return super().manual_seed(2**63 + seed + 1 if self.remote else seed)


class SimulatedGPU(TorchDispatchMode):
    """Within it, tensors can be made on `DEVICE` or moved there. `waits` counts reads by the host."""

    waits = operations = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = _run(operation, args, kwargs or {})
        if any(isinstance(leaf, Remote) for leaf in _tensors(args)):
            self.operations += 1
            read = not any(isinstance(leaf, Remote) for leaf in _tensors(result))
            self.waits += read or operation.overloadpacket in (aten.nonzero, aten.masked_select)
        return result


@contextmanager
def as_cuda():
    """Within it, the device "cuda" is a `SimulatedGPU`, and it must be used."""
    with (
        SimulatedGPU() as gpu,
        patch.object(devices, "_gpu", lambda name, number: DEVICE),
        patch.object(torch, "Generator", Generator),
    ):
        yield gpu
    assert gpu.operations > 10


# An operation takes and gives only tensors and lists of them. torch's general trees are slow for that.
def _tensors(given):
    if isinstance(given, (list, tuple)):
        return [tensor for each in given for tensor in _tensors(each)]
    return [given] if isinstance(given, torch.Tensor) else []


def _mapped(function, given):
    if isinstance(given, (list, tuple)):
        return type(given)([_mapped(function, each) for each in given])
    return function(given) if isinstance(given, torch.Tensor) else given


def _held(tensor):
    return tensor.held if isinstance(tensor, Remote) else tensor


def _run(operation, args, kwargs):
    tensors = _tensors([args, *kwargs.values()])
    remote = any(isinstance(tensor, Remote) for tensor in tensors)
    local = any(not isinstance(tensor, Remote) and tensor.ndim for tensor in tensors)
    if remote and local and operation.overloadpacket not in (*_COPIES, aten.index):
        raise RuntimeError(f"{operation}: expected all tensors to be on the same device")
    if kwargs.get("device") is not None:
        remote, kwargs = kwargs["device"] == DEVICE, kwargs | {"device": torch.device("cpu")}
    if kwargs.get("generator") and remote != (kwargs["generator"].initial_seed() >= 2**63):
        raise RuntimeError(f"{operation}: the generator is on another device")
    plain, options = _mapped(_held, args), {name: _mapped(_held, each) for name, each in kwargs.items()}
    if remote and operation.overloadpacket in _SUMS:
        result = operation(*(tensor.double() for tensor in plain), **options).to(plain[0].dtype)
    else:
        result = operation(*plain, **options)
    if remote and torch.Tag.inplace_view in operation.tags:  # the wrapper must take the new shape too
        return return_and_correct_aliasing(operation, args, kwargs, args[0])
    if args and result is plain[0]:  # in place
        return args[0]
    return _mapped(Remote, result) if remote else result
