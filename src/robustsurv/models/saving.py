"""Models as one safetensors file with JSON inside. Loading one runs no pickle."""

from dataclasses import asdict
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from robustsurv.archive import prefixed, read_archive, under, write_archive
from robustsurv.data.files.reading import Reading
from robustsurv.data.files.text import matches
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.entries import Entry, look_up
from robustsurv.errors import InputError, UnsupportedError, unknown
from robustsurv.registry import ESTIMATORS
from robustsurv.threat import Threat

# An imported model cannot be trained, so it is no estimator of the registry.
_SAVED = ESTIMATORS | {"imported": Entry("models.imported:ImportedModel")}


def save(model: Any, path: str | PathLike[str]) -> None:
    """Write a fitted model: its registered name, options, preprocessing, state and `assessment_`."""
    target = f"{type(model).__module__.removeprefix('robustsurv.')}:{type(model).__name__}"
    name = next((name for name, entry in _SAVED.items() if entry.target == target), None)
    if name is None:
        raise UnsupportedError(
            f"{type(model).__name__} is not in robustsurv.registry.ESTIMATORS, so it could not be loaded."
        )
    preprocessing, preprocessing_arrays = model.preprocessor_.state()
    content = {
        "model": name,
        "options": {option: _plain(value) for option, value in model.get_params(deep=False).items()},
        "seed": model.seed_,
        "preprocessing": preprocessing,
        "follow_up": model.follow_up_,
        "saved_by": version("robustsurv"),
    }
    if hasattr(model, "assessment_"):
        content["assessment"] = model.assessment_
    arrays = prefixed("preprocessing", preprocessing_arrays) | prefixed("state", model.state_)
    write_archive(Path(path), "model", content, arrays)


def load(path: str | PathLike[str]) -> Any:
    """The fitted model that `save` wrote. It predicts on the CPU, wherever it was trained."""
    content, arrays = read_archive(Path(path), "model")
    try:
        model = build(content["model"], content["options"])
    except InputError as error:
        raise InputError(f"{path}: {error} A later robustsurv may have saved it.") from error
    preprocessor = Preprocessor.from_state(content["preprocessing"], under("preprocessing", arrays))
    model.restore(preprocessor, under("state", arrays), content["seed"], content.get("follow_up"))
    if "assessment" in content:
        model.assessment_ = content["assessment"]
        _migrate_assessment(model)
    return model


def _migrate_assessment(model: Any) -> None:
    """Format 1 kept an assessment's missing codes, recodes and follow-up for the command line alone."""
    said, preprocessor = model.assessment_, model.preprocessor_
    model.follow_up_ = said.get("longest_follow_up", model.follow_up_)
    recode = {
        found: cells
        for name, cells in said.get("recode", {}).items()
        for found in matches(name, preprocessor.columns_)
    }
    for name in preprocessor.columns_ if recode or said.get("missing") else ():
        preprocessor.readings_[name] = Reading(missing=said.get("missing", []), recode=recode.get(name, {}))


def build(name: str, options: dict[str, Any]) -> Any:
    """An unfitted model, from its registered name and its options as JSON or YAML holds them."""
    model = look_up("model", name, _SAVED).load()()
    for option in options.keys() - model.get_params().keys():
        raise InputError(f"{type(model).__name__}: {unknown('option', option, model.get_params())}")
    options = {
        option: tuple(value) if isinstance(value, list) else value for option, value in options.items()
    }
    if isinstance(options.get("threat"), dict):
        options["threat"] = Threat(**options["threat"])
    return model.set_params(**options)


def _plain(value: Any) -> Any:
    """An option as JSON can hold it. Grid searches hand out NumPy scalars."""
    if isinstance(value, Threat):
        value = asdict(value)
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_plain(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value
