"""A model's options as JSON, and back without loss. Code, such as a class, is stored by its name alone."""

import re
from dataclasses import asdict, dataclass
from functools import partial
from inspect import isclass, isroutine
from typing import Any

import numpy as np

from robustsurv.errors import InputError
from robustsurv.threat import Threat


@dataclass(frozen=True)
class Absent:
    """Stands for a value that a file cannot hold."""

    name: str


def encode(value: Any) -> Any:
    """Every JSON object in the result names the kind of value that it holds."""
    if isinstance(value, np.generic):  # as grid searches hand out
        value = value.item()
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, Threat):
        return {"threat": encode(asdict(value))}
    if isinstance(value, np.ndarray) and value.dtype.kind in "biufU":
        return {"array": value.tolist(), "dtype": value.dtype.str}
    if type(value) is dict:
        return {"dict": [[encode(key), encode(item)] for key, item in value.items()]}
    if type(value) is list:
        return [encode(item) for item in value]
    if type(value) in (tuple, range):
        return {"tuple": [encode(item) for item in value]}
    return {"code": _label(value)}


def decode(stored: Any) -> Any:
    """What `encode` was given, with an `Absent` for each piece of code."""
    match stored:
        case list():
            return [decode(item) for item in stored]
        case {"tuple": items}:
            return tuple(decode(items))
        case {"dict": items}:
            return dict(decode(items))
        case {"array": values, "dtype": dtype}:
            return np.array(values, dtype=dtype)
        case {"threat": fields}:
            return Threat(**decode(fields))
        case {"code": name}:
            return Absent(name)
    return stored


def is_whole(value: Any) -> bool:
    """Whether nothing inside a decoded value is `Absent`."""
    if isinstance(value, dict | list | tuple):
        return all(map(is_whole, value.values() if isinstance(value, dict) else value))
    return not isinstance(value, Absent)


def completed(option: str, value: Any, given: Any) -> Any:
    """A decoded value, with each `Absent` taken from the same place in `given`, which must bear its name."""
    if isinstance(value, Absent):
        if _label(given) != value.name:
            raise InputError(f'its option "{option}" held {value.name}, and a file holds no code.')
        return given
    if isinstance(value, dict):
        others = given if isinstance(given, dict) else {}
        return {key: completed(option, item, others.get(key)) for key, item in value.items()}
    if isinstance(value, list | tuple):
        others = dict(enumerate(given)) if isinstance(given, list | tuple) else {}
        return type(value)(completed(option, item, others.get(index)) for index, item in enumerate(value))
    return value


def _label(code: Any) -> str:
    """Without a module or an address, which differ between a script and its import."""
    if isinstance(code, Absent):
        return code.name
    if isinstance(code, partial):
        named = (f"{name}={_label(value)}" for name, value in code.keywords.items())
        return f"partial({', '.join([_label(code.func), *map(_label, code.args), *named])})"
    if isclass(code) or isroutine(code):
        return code.__name__
    if isinstance(code, set | frozenset):
        return f"{{{', '.join(sorted(map(_label, code)))}}}"
    if type(code).__repr__ is object.__repr__:
        return f"a {type(code).__name__}"
    return re.sub(r" at 0x[0-9a-f]+", "", repr(code))
