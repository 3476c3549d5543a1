"""Writing a model as one safetensors file with JSON inside, which `loading.py` opens.

Options go to JSON and back without loss. Code among them, such as a class, is stored by its name alone.
"""

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import partial
from importlib.metadata import version
from inspect import isclass, isroutine
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from robustsurv.archive import prefixed, write_archive
from robustsurv.errors import InputError, UnsupportedError
from robustsurv.outcomes import Array
from robustsurv.registry import SAVED_MODELS
from robustsurv.signatures import name_of
from robustsurv.threat import Threat

UNCERTAINTIES = ("uncertainty", "training_uncertainty")


def save(model: Any, path: str | PathLike[str]) -> None:
    """Write a fitted model: its name, options, preprocessing, state and `assessment_`."""
    write_archive(Path(path), "model", *_stored(model))


def _stored(model: Any) -> tuple[dict[str, Any], dict[str, Array]]:
    estimator = estimator_of(model)
    kind = type(estimator)
    for name, value in model.state_.items():
        if np.asarray(value).dtype.kind not in "biuf":
            raise UnsupportedError(
                f'{kind.__name__} cannot be saved: its state "{name}" is a {name_of(value)}, and a file '
                "holds only arrays of numbers. Return those from _fit, and make the object in _predictor."
            )
    registered = registered_name(kind)
    options = {name: encode(value) for name, value in estimator._options_to_save().items()}
    content = {"model": registered or kind.__name__, "subclass": registered is None, "options": options}
    content, arrays = _with_common_parts(model, content, model.state_)
    if registered == "updated":
        # An original that is the user's own code stays out of the file.
        content["original"], own = (None, {}) if model.original.needs_pickle else _stored(model.original)
        arrays |= prefixed("original", own)
    return content, arrays


def estimator_of(model: Any) -> Any:
    """What a file names. For `CauseSpecific` that is its estimator, and the state shows the causes."""
    return model.estimator if model.competing else model


def write_model(path: Path, model: Any, content: Mapping[str, Any], state: Mapping[str, Array]) -> None:
    """Write `content` and `state`, with what every fitted model has beside them."""
    write_archive(path, "model", *_with_common_parts(model, content, state))


def _with_common_parts(
    model: Any, content: Mapping[str, Any], state: Mapping[str, Array]
) -> tuple[dict[str, Any], dict[str, Array]]:
    preprocessing, arrays = model.preprocessor_.state()
    content = {
        **content,
        "seed": int(model.seed_),
        "preprocessing": preprocessing,
        "follow_up": model.follow_up_,
        "saved_by": version("robustsurv"),
    }
    if model.competing:
        content["competing"] = True
    if model.time_unit_ is not None:
        content["time_unit"] = model.time_unit_
    for name in UNCERTAINTIES:
        if (uncertainty := getattr(model, f"{name}_")) is not None:
            content[name] = uncertainty.as_json()
    if hasattr(model, "assessment_"):
        content["assessment"] = model.assessment_.as_json()
    return content, prefixed("preprocessing", arrays) | prefixed("state", state)


def registered_name(kind: type) -> str | None:
    place = kind.__module__, kind.__qualname__
    return next(
        (name for name, e in SAVED_MODELS.items() if (e.module, e.target.partition(":")[2]) == place), None
    )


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
            other = "" if isinstance(given, str | None) else f", not {_label(given)}"
            if {value.name, _label(given)} == {name_of(given), f"a {name_of(given)}"}:
                other += " (one is the class, and the other an instance)"
            raise InputError(f'its option "{option}" held {value.name}{other}, and a file holds no code.')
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
