"""Models in the job store. It is the one place where an outside estimator's fitted state is pickled."""

import pickle
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from robustsurv.archive import read_archive, under
from robustsurv.errors import InputError, UnsupportedError
from robustsurv.models.base import SurvivalModel
from robustsurv.models.building import build
from robustsurv.models.saving import decode, encode, estimator_of, is_whole, load, restored, write_model
from robustsurv.signatures import Keywords, name_of


def store_model(model: SurvivalModel, path: str | PathLike[str]) -> None:
    """Write a fitted model to one file: as `save` does, unless only a pickle can hold it."""
    if not model.needs_pickle:
        model.save(path)
        return
    import cloudpickle  # which takes lambdas and local classes too

    state, options = dict(model.state_), estimator_of(model).get_params(deep=False)
    name = name_of(options.pop("estimator"))
    try:
        for key in _pickled(state):
            state[key] = np.frombuffer(cloudpickle.dumps(state[key], protocol=5), np.uint8)
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise UnsupportedError(
            f"The fitted {name} cannot be pickled, so it cannot be stored for scoring: {error}. "
            "Leave what is named there out of its state."
        ) from error
    content = {"model": name, "pickled": True, "options": encode(options)}
    write_model(Path(path), model, content, state)


def stored_model(
    path: str | PathLike[str], source: Any = None, options: Mapping[str, Any] | None = None
) -> SurvivalModel:
    """The model that `store_model` wrote.

    Args:
        source: The user's object that `build` was given, or None for a built-in model. Only with it is
            a pickle run.
        options: The JSON options that `build` was given. Those in the file prevail, as a grid chose them.
    """
    if source is None or isinstance(source, str):
        return load(path)
    content, arrays = read_archive(Path(path), "model")
    if not content.get("pickled"):
        return load(path, _code(source, options or {}, content))
    saved = decode(content["options"])
    chosen = {
        name: value for name, value in (saved.pop("estimator_options") or {}).items() if is_whole(value)
    }
    model = build(source, {**(options or {}), **chosen})
    if not model.needs_pickle:
        raise InputError(f"{path}: it holds a {content['model']}, not a {name_of(source)}.")
    state: dict[str, Any] = under("state", arrays)
    state |= {key: pickle.loads(state[key].tobytes()) for key in _pickled(state)}
    return restored(model.set_params(**saved), content, arrays, state)


def _pickled(state: Mapping[str, Any]) -> list[str]:
    """The keys of the fitted estimator, or of each cause's."""
    return [key for key in state if key.rpartition("/")[2] == "estimator"]


def _code(source: Any, options: Mapping[str, Any], content: Mapping[str, Any]) -> Any:
    """What `load` needs: a class or an instance as it is, and of a function the model that it gives."""
    if isinstance(source, type | SurvivalModel):
        return source
    # The file has the defence's options, and prediction needs none of its code.
    defence, keywords = decode(content["options"].get("defence")), Keywords.of(source)
    left_out = {"defence", *(defence["options"] if isinstance(defence, dict) else ())} - set(keywords.names)
    kept = {n: v for n, v in options.items() if n not in left_out and not n.startswith("defence__")}
    return build(source, kept)
