"""Telling what kind of model a user's object is, for `models.build`."""

import inspect
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NoReturn

from torch import nn

from robustsurv.errors import InputError, UnsupportedError
from robustsurv.importers.networks.model import TorchModel
from robustsurv.importers.plugins.construction import called, is_estimator, is_instance
from robustsurv.importers.plugins.estimator import OutsideModel
from robustsurv.models.base import SurvivalModel
from robustsurv.models.building import configured
from robustsurv.randomness import seeded_globals
from robustsurv.signatures import Keywords, name_of
from robustsurv.threat import Threat
from robustsurv.training.step import Defence


def from_object(source: Any, options: Mapping[str, Any]) -> SurvivalModel:
    """See `models.build`."""
    if issubclass(_class(source), SurvivalModel):
        return configured(source, options)
    if is_estimator(source):
        return _wrapped(source, options)
    if _is_module(source):
        return configured(TorchModel(module=source), options)
    made, rest = _made(source, options)
    return configured(made, rest) if isinstance(made, SurvivalModel) else _wrapped(source, options)


def _is_function(source: Any) -> bool:
    """Whether `source` is neither a model nor its class, but may give one when it is called."""
    return callable(source) and not isinstance(source, type | nn.Module) and not is_estimator(source)


def _is_module(source: Any) -> bool:
    """Whether it is a class of modules, or a function that is annotated to give one."""
    made = _returns(source) if _is_function(source) else source
    return isinstance(made, type) and issubclass(made, nn.Module) and not is_estimator(made)


def _class(source: Any) -> type:
    return source if isinstance(source, type) else type(source)


def _returns(function: Any) -> Any:
    with suppress(NameError, ValueError):  # an annotation that only a type checker can read
        return inspect.signature(function, eval_str=True).return_annotation
    return None


def _made(function: Any, options: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
    """What a function gives, and the options that are left for that."""
    if not _is_function(function):
        _refuse(function)
    # An open function would swallow what is meant for the defence.
    defence = options.get("defence")
    later = {"defence", "threat", "random_state", *(Defence.of(defence).keywords.names if defence else ())}
    later -= set(Keywords.of(function).names) - {"random_state"}
    offered = {name: value for name, value in options.items() if name not in later}
    if isinstance(offered.get("threat"), Mapping):
        offered["threat"] = Threat(**offered["threat"])
    try:
        with seeded_globals(0):
            made, rest = called(function, offered, options.get("random_state") or 0)
    except InputError as error:
        if set(Keywords.of(function).required) <= {*options, "random_state"}:
            raise
        raise InputError(f"{error} If it makes a torch module, annotate it with -> nn.Module.") from error
    if not is_instance(made):
        raise InputError(
            f"{name_of(function)} must give an estimator with fit and predict, not {made!r}."
            + " Give TorchModel(module=...) for a torch module." * isinstance(made, nn.Module)
        )
    return made, rest | {name: value for name, value in options.items() if name in later}


def _wrapped(source: Any, options: Mapping[str, Any]) -> OutsideModel:
    options = {name: value for name, value in options.items() if name != "defence" or value is not None}
    theirs = OutsideModel(estimator=source)._parts()["estimator"].names
    if "defence" in options and "defence" not in theirs:
        raise UnsupportedError(f"{name_of(source)} is not a network of robustsurv, so it takes no defence.")
    ours = {"random_state", *{"impute", "scale"}.difference(theirs)}
    model = OutsideModel(
        estimator=source,
        estimator_options={name: value for name, value in options.items() if name not in ours},
        **{name: value for name, value in options.items() if name in ours},
    )
    model.check_options()
    return model


def _refuse(source: Any) -> NoReturn:
    if isinstance(source, nn.Module):
        raise InputError(
            f"This {name_of(source)} is built already, but each fit needs a new one. Give its "
            "class, whose first argument is the number of encoded columns. from_torch imports a trained one."
        )
    raise InputError(
        f"{getattr(source, '__name__', None) or repr(source)} is no model. Give a registered name, a "
        "SurvivalModel, an nn.Module subclass, an estimator in scikit-survival's style (with fit and "
        "predict), or a function that gives such an estimator."
    )
