"""Models as one safetensors file with JSON inside. Loading one runs no pickle, and no code that it names.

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

from robustsurv.archive import prefixed, read_archive, under, write_archive
from robustsurv.assessment_record import AssessmentRecord
from robustsurv.data.files.reading import Reading
from robustsurv.data.files.text import matches
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.entries import look_up
from robustsurv.errors import InputError, UnsupportedError
from robustsurv.models.options import Configurable
from robustsurv.outcomes import Array
from robustsurv.registry import SAVED_MODELS
from robustsurv.signatures import Keywords, name_of
from robustsurv.threat import Threat


def save(model: Any, path: str | PathLike[str]) -> None:
    """Write a fitted model: its name, options, preprocessing, state and `assessment_`."""
    estimator = estimator_of(model)
    kind = type(estimator)
    for name, value in model.state_.items():
        if np.asarray(value).dtype.kind not in "biuf":
            raise UnsupportedError(
                f'{kind.__name__} cannot be saved: its state "{name}" is a {name_of(value)}, and a file '
                "holds only arrays of numbers. Return those from _fit, and make the object in _predictor."
            )
    registered = _registered_name(kind)
    options = {name: encode(value) for name, value in estimator._options_to_save().items()}
    content = {"model": registered or kind.__name__, "subclass": registered is None, "options": options}
    write_model(Path(path), model, content, model.state_)


def estimator_of(model: Any) -> Any:
    """What a file names. For `CauseSpecific` that is its estimator, and the state shows the causes."""
    return model.estimator if model.competing else model


def write_model(path: Path, model: Any, content: Mapping[str, Any], state: Mapping[str, Array]) -> None:
    """Write `content` and `state`, with what every fitted model has beside them."""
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
    if hasattr(model, "assessment_"):
        content["assessment"] = model.assessment_.as_json()
    write_archive(path, "model", content, prefixed("preprocessing", arrays) | prefixed("state", state))


def load(path: str | PathLike[str], model: Any = None) -> Any:
    """The fitted model that `save` wrote. It predicts on the CPU, wherever it was trained.

    Loading runs no pickle, and never imports a module that a file names. A built-in model needs only its
    path, even if it was trained with a defence of your own, and so does a certified import. Files of earlier
    releases keep opening. A file of a newer format is refused, and so is a damaged one, except that format 1
    has no checksum.

    Args:
        path: The file.
        model: For a model with code of your own, that code: your subclass, or a `TorchModel`'s module. If
            other options hold code too, an instance that has them. All else comes from the file.

    Returns:
        The fitted model.

    Example:
        >>> from robustsurv import load
        >>> from robustsurv.data.simulation import simulate
        >>> from robustsurv.models import Cox
        >>> cohort = simulate(200)
        >>> model = Cox().fit(cohort.X, cohort.y)
        >>> model.save("cox.model")
        >>> print((load("cox.model").predict(cohort.X) == model.predict(cohort.X)).all())
        True
    """
    content, arrays = read_archive(Path(path), "model")
    if content.get("pickled"):
        raise UnsupportedError(
            f"{path}: this file of a benchmark's job store holds a pickled {content['model']}, and load runs "
            "no pickle. Open the model through its run, or fit the estimator again."
        )
    if getattr(model, "competing", False) and not isinstance(model, type):
        model = model.estimator
    try:
        return restored(_unfitted(content, model), content, arrays, under("state", arrays))
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def restored(model: Any, content: Mapping[str, Any], arrays: Mapping[str, Array], state: Any) -> Any:
    """`model`, fitted as what `write_model` wrote."""
    preprocessor = Preprocessor.from_state(content["preprocessing"], under("preprocessing", arrays))
    follow_up = content.get("follow_up")
    if content.get("competing"):
        from robustsurv.models.cause_specific import CauseSpecific  # which imports this module

        model = CauseSpecific(model)
    if "assessment" in content:
        # Format 1 kept an assessment's follow-up, missing codes and recodes for the command line alone.
        stored = content["assessment"]
        model.assessment_ = AssessmentRecord.from_json(stored)
        follow_up = stored.get("longest_follow_up", follow_up)
        readings = preprocessor.readings_ | _assessed_readings(stored, preprocessor.columns_)
        preprocessor = preprocessor.with_schema(readings=readings)
    model.restore(preprocessor, state, content["seed"], follow_up)
    model.time_unit_ = content.get("time_unit")
    return model


def _registered_name(kind: type) -> str | None:
    place = kind.__module__, kind.__qualname__
    return next(
        (name for name, e in SAVED_MODELS.items() if (e.module, e.target.partition(":")[2]) == place), None
    )


def _unfitted(content: Mapping[str, Any], given: Any) -> Any:
    kind = _class(content, given)
    options = kind._options_from_file(_options(content))
    try:
        Keywords(kind.__name__, dict.fromkeys(kind._get_param_names())).check_known(options)
    except InputError as error:
        cause = "Another version of the class" if content.get("subclass") else "A later robustsurv"
        raise InputError(f"{error} {cause} may have saved it.") from error
    if not all(map(is_whole, options.values())):
        options = _with_code(kind, options, given)
    return kind._from_options(options)


def _class(content: Mapping[str, Any], given: Any) -> Any:
    name, offered = content["model"], given if isinstance(given, type) else type(given)
    is_model = issubclass(offered, Configurable)
    if content.get("subclass"):
        if not (is_model and offered.__name__ == name and _registered_name(offered) is None):
            instead = "" if given is None else f", not {name_of(given)}"
            raise InputError(
                f"it was saved by a class of your own, and load imports no code that a file names. "
                f"Open it with load(path, model={name}){instead}."
            )
        return offered
    try:
        kind = look_up("model", name, SAVED_MODELS).load()
    except InputError as error:
        raise InputError(f"{error} A later robustsurv may have saved it.") from error
    if given is not None and offered is not kind and (is_model or name != "torch"):
        raise InputError(f"it holds a {kind.__name__}, not a {name_of(given)}. Open it without that model.")
    return kind


def _options(content: Mapping[str, Any]) -> dict[str, Any]:
    if "subclass" in content:
        return {name: decode(value) for name, value in content["options"].items()}
    # Files from before subclasses could be saved hold plain JSON.
    options: dict[str, Any] = {
        name: tuple(v) if isinstance(v, list) else v for name, v in content["options"].items()
    }
    return options | {"threat": Threat(**options["threat"])} if options.get("threat") else options


def _with_code(kind: Any, options: Mapping[str, Any], given: Any) -> dict[str, Any]:
    """The options, with their code from the `given` instance or module, or from the class's defaults."""
    whole = {name: value for name, value in options.items() if is_whole(value)}
    if isinstance(given, kind):
        known = vars(given)
    elif given is not None and given is not kind:
        known = {"module": given}
    else:
        known = vars(kind._from_options(dict.fromkeys(Keywords.of(kind).required) | whole))
    found = dict(whole)
    for name in sorted(options.keys() - whole.keys()):
        try:
            found[name] = completed(name, options[name], known.get(name))
        except InputError as error:
            is_module = name == "module" and _registered_name(kind)
            way = options[name].name if is_module else f"{kind.__name__}(..., {name}=...)"
            raise InputError(f"{error} Open it with load(path, model={way}).") from error
    return found


def _assessed_readings(said: Mapping[str, Any], columns: list[str]) -> dict[str, Reading]:
    recode = {
        found: cells for name, cells in said.get("recode", {}).items() for found in matches(name, columns)
    }
    if not (recode or said.get("missing")):
        return {}
    return {name: Reading(missing=said.get("missing", []), recode=recode.get(name, {})) for name in columns}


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
