"""A method's unfitted models, and the files of its fitted ones.

Those files are the one place where an outside estimator's fitted state is pickled.
"""

import pickle
import traceback
from collections.abc import Mapping
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any, get_args

import numpy as np

from robustsurv.archive import read_archive, under
from robustsurv.entries import Imputation
from robustsurv.errors import InputError, RobustSurvError, UnsupportedError, unknown
from robustsurv.methods.definition import MethodDefinition, is_plugin
from robustsurv.models.base import SurvivalModel
from robustsurv.models.building import build
from robustsurv.models.loading import load, restored
from robustsurv.models.saving import decode, encode, estimator_of, is_whole, write_model
from robustsurv.signatures import Keywords, name_of

# Options of a model that the split decides, with the parameter that sets each.
_OF_THE_SPLIT = {"impute": "data.impute", "scale": "data.scale", "random_state": "seeds"}


def resolve(source: Any) -> Any:
    """A plug-in's object. A registered name, or None, stays as it is."""
    if not isinstance(source, str) or not is_plugin(source):
        return source
    module, _, name = source.partition(":")
    try:
        found = import_module(module)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."):
            raise InputError(
                f'there is no module "{module}", in the project\'s folder or in the environment.'
            ) from None
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f" at {frame.filename}, line {frame.lineno}" for frame in frames if frame.name == "<module>"]
        raise InputError(
            f"importing {module} failed{''.join(lines[-1:])}: {type(error).__name__}: {error}"
        ) from error
    if not hasattr(found, name):
        public = [each for each in dir(found) if not each.startswith("_")]
        raise InputError(f"{getattr(found, '__file__', module)}: {unknown('name', name, public)}")
    return getattr(found, name)


def resolved_options(options: dict[str, Any]) -> dict[str, Any]:
    """A model's options, with its defence's and its loss's object in place of ``module:name``."""
    return options | {name: resolve(options[name]) for name in ("defence", "loss") if name in options}


def candidates(method: MethodDefinition) -> list[SurvivalModel]:
    """An unfitted model for each of the method's entries."""
    models = []
    for entry in method.entries:
        options = resolved_options(method.options | entry)
        if "defence" in options and options["defence"] is None:  # as in a grid of [null, pgd]
            options.pop("threat", None)
        models.append(build(resolve(method.model), options))
    if not method.competing:
        return models
    # Here, so that a dataset with one kind of event needs none of that code.
    from robustsurv.models.cause_specific import CauseSpecific

    return [model if model.competing else CauseSpecific(model) for model in models]


def check_method(method: MethodDefinition, place: str) -> None:
    """Refuse its options without training. `place` names it in the error."""
    try:
        if method.own_imputation not in (None, *get_args(Imputation)):
            raise InputError(unknown("impute", method.own_imputation, get_args(Imputation)))
        if not is_plugin(method.model) and any("impute" in entry for entry in method.entries):
            raise InputError("impute is the same for every entry of a grid. Set it under options instead.")
        for name, parameter in _OF_THE_SPLIT.items():
            given = any(name in options for options in (method.options, *method.entries))
            if given and not (name == "impute" and method.own_imputation):
                raise InputError(f"{name} is the same for every method. Set {parameter} instead.")
        for model in candidates(method):
            model.check_options()
    except RobustSurvError as error:
        raise InputError(f"parameters of {place}: {error}") from None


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


def open_stored(method: MethodDefinition, path: Path) -> SurvivalModel:
    """A plug-in's code is that which the `method` names, never any that the file does."""
    source = resolve(method.model)
    if (loss := _own_loss(method, path)) is None:
        return stored_model(path, source, method.options)
    if isinstance(source, type | SurvivalModel):
        return stored_model(path, build(source, {"loss": loss}))
    return stored_model(path, source, method.options | {"loss": loss})


def _own_loss(method: MethodDefinition, path: Path) -> Any:
    """The one among the method's plug-in losses that a stored model was trained with, if any."""
    if not is_plugin(method.model):
        return None
    saved = read_archive(path, "model")[0]["options"].get("loss")
    if is_whole(decode(saved)):
        return None
    # A run's receipt gives the method unvalidated.
    valid = MethodDefinition(method="", model=method.model, options=method.options, tuning=method.tuning)
    return next((loss for loss in map(resolve, valid.losses) if encode(loss) == saved), None)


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
