"""Opening a model's file, of any format. It runs no pickle, and no code that the file names."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from robustsurv.archive import read_archive, under
from robustsurv.assessment_record import AssessmentRecord
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.data.text import matches
from robustsurv.data.values import Reading
from robustsurv.entries import look_up
from robustsurv.errors import InputError, UnsupportedError
from robustsurv.models.fitted import FittedModel
from robustsurv.models.saving import UNCERTAINTIES, completed, decode, is_whole, registered_name
from robustsurv.outcomes import Array
from robustsurv.registry import SAVED_MODELS
from robustsurv.signatures import Keywords, name_of
from robustsurv.threat import Threat
from robustsurv.uncertainty.uncertainty import Uncertainty


def load(path: str | PathLike[str], model: Any = None) -> Any:
    """The fitted model that `save` wrote. It predicts on the CPU, wherever it was trained.

    Loading runs no pickle, and never imports a module that a file names. A built-in model needs only its
    path, even if it was trained with a defence of your own, and so does a certified import. Files of earlier
    releases keep opening. A file of a newer format is refused, and so is a damaged one, except that format 1
    has no checksum.

    Args:
        path: The file.
        model: For a model with code of your own, that code: your subclass, or a `TorchModel`'s module. If
            other options hold code too, an instance that has them. All else comes from the file. For the
            update of a model that cannot be saved, such as a function's, that fitted model.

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
    try:
        return _opened(content, arrays, model)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _opened(content: Mapping[str, Any], arrays: Mapping[str, Array], given: Any) -> Any:
    if "original" not in content:
        is_competing = getattr(given, "competing", False) and not isinstance(given, type)
        model = _unfitted(content, given.estimator if is_competing else given)
    elif content["original"] is not None:
        model = _unfitted(content, None)
        model.original = _opened(content["original"], under("original", arrays), given)
    elif hasattr(given, "predictor_"):
        model = _unfitted(content, None)
        model.original = given
    else:
        raise InputError(
            "it is the update of a model that calls your own code, which no file holds. Build that model "
            "as before, and open this one with load(path, model=the_original). The command line takes the "
            "result as FILE.py:NAME."
        )
    return restored(model, content, arrays, under("state", arrays))


def restored(model: Any, content: Mapping[str, Any], arrays: Mapping[str, Array], state: Any) -> Any:
    """`model`, fitted as what `write_model` wrote."""
    preprocessor = Preprocessor.from_state(content["preprocessing"], under("preprocessing", arrays))
    follow_up = content.get("follow_up")
    if content.get("competing"):
        # Here, so that a job on one kind of event is not keyed on the code for competing causes.
        from robustsurv.models.cause_specific import CauseSpecific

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
    for name in content.keys() & UNCERTAINTIES:
        setattr(model, f"{name}_", Uncertainty.from_json(content[name]))
    return model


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
    is_model = issubclass(offered, FittedModel)
    if content.get("subclass"):
        if not (is_model and offered.__name__ == name and registered_name(offered) is None):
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
            is_module = name == "module" and registered_name(kind)
            argument = options[name].name if is_module else f"{kind.__name__}(..., {name}=...)"
            raise InputError(f"{error} Open it with load(path, model={argument}).") from error
    return found


def _assessed_readings(stored: Mapping[str, Any], columns: list[str]) -> dict[str, Reading]:
    recode = {
        found: cells for name, cells in stored.get("recode", {}).items() for found in matches(name, columns)
    }
    if not (recode or stored.get("missing")):
        return {}
    return {name: Reading(missing=stored.get("missing", []), recode=recode.get(name, {})) for name in columns}
