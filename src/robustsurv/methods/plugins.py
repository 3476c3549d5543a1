"""Asking a plug-in what it is. This imports it, and so runs its code."""

import inspect
from typing import Any

from robustsurv.attacks.attack import as_attack
from robustsurv.errors import InputError, RobustSurvError
from robustsurv.faults.fault import as_fault
from robustsurv.methods.candidates import resolve, resolved_options
from robustsurv.methods.settings import PluginTraits, PluginUse
from robustsurv.metrics.metric import as_metric
from robustsurv.models.base import SurvivalModel
from robustsurv.models.building import build
from robustsurv.models.network import NetworkModel
from robustsurv.signatures import Keywords, description_of
from robustsurv.threat import Threat
from robustsurv.training.step import Defence


def plugin_traits(use: PluginUse) -> PluginTraits:
    """Raises an `InputError` for one that cannot be imported or used."""
    try:
        return PluginTraits(**_traits(use.kind, use.source, use.options))
    except RobustSurvError as error:
        raise InputError(f"parameters: {use.place}: {error}") from None


def _traits(kind: str, source: str, options: dict[str, Any]) -> dict[str, Any]:
    found = resolve(source)
    if kind == "attack":
        return {"description": as_attack(found, options).description}
    if kind == "fault":
        fault = as_fault(found, options)
        return {"description": fault.description, "size": fault.size}
    if kind == "metric":
        metric = as_metric(found, options)
        return {name: getattr(metric, name) for name in ("description", "label", "higher_is_better")}
    if kind == "defence":
        return {"description": Defence.of(found).description}
    is_function = inspect.isfunction(getattr(found, "func", found))
    keywords = Keywords.of(found) if is_function or _is_our_class(found) else Keywords(source, {})
    # Any threat serves here. The method's definition gives the real one.
    required = {"threat": Threat(eps=0.5)} if "threat" in keywords.required else {}
    model: Any = build(found, required | resolved_options(options))
    own_options = (model.estimator if model.competing else model).get_params(deep=False)
    # Beside a defence, the threat is what that guards against, and without one it would be refused.
    takes_threat = "threat" in own_options and own_options.get("defence", True) is not None
    takes_threat |= is_function and "threat" in keywords.names
    network = isinstance(model, NetworkModel)
    defended = isinstance(model, NetworkModel) and model.defence is not None
    # A function that sets up one of our models says what is special about it.
    own = description_of(found) if is_function else ""
    description = own or model.description
    return {
        "description": description,
        "network": network,
        "defended": defended,
        "takes_threat": takes_threat,
    }


def _is_our_class(found: Any) -> bool:
    return isinstance(found, type) and issubclass(found, SurvivalModel)
