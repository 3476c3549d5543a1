"""Seeding the code of users, which may draw from the global generators. Ours never does."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

# NumPy's global generator. Its type stubs leave some of these functions out.
_legacy: Any = np.random


@contextmanager
def seeded_globals(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Python's, NumPy's and torch's global generators start from `seed` inside, and are put back after.

    A CUDA `device` adds its own generator.
    """
    python, bits, numpy = random.getstate(), _legacy.get_bit_generator(), _legacy.get_state(legacy=False)
    try:
        random.seed(seed)
        if not isinstance(bits, np.random.MT19937):
            _legacy.set_bit_generator(np.random.MT19937())
        _legacy.seed(seed % 2**32)
        with seeded_torch(seed, device):
            yield
    finally:
        random.setstate(python)
        _legacy.set_bit_generator(bits)
        _legacy.set_state(numpy)


@contextmanager
def seeded_torch(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """`seeded_globals` for torch's generators alone, which is quick enough for each pass of a network."""
    generators = _torch_generators(device)
    states = _states(generators)
    try:
        for generator in generators:
            generator.manual_seed(seed)
        yield
    finally:
        for generator, state in zip(generators, states, strict=True):
            generator.set_state(state)


def watch_globals(device: torch.device | None = None) -> Callable[[], bool]:
    """Inside `seeded_globals`: a function that tells whether any of them has been drawn from since now."""

    def snapshot() -> list[object]:
        _, key, *position = _legacy.get_state()
        states = [np.asarray(state).tobytes() for state in (key, *_states(_torch_generators(device)))]
        return [random.getstate(), position, states]

    before = snapshot()
    return lambda: snapshot() != before


def _torch_generators(device: torch.device | None) -> list[torch.Generator]:
    if device is None or device.type != "cuda":
        return [torch.default_generator]
    torch.cuda.init()
    index = torch.cuda.current_device() if device.index is None else device.index
    return [torch.default_generator, torch.cuda.default_generators[index]]


def _states(generators: list[torch.Generator]) -> list[torch.Tensor]:
    return [generator.get_state() for generator in generators]
