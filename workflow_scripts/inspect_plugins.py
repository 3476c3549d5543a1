"""Import the plug-ins that the planner asks about, and write down what they say of themselves.

Usage: ``python inspect_plugins.py PROJECT ANSWER < QUESTIONS``
"""

import inspect
import json
import os
import sys
from pathlib import Path
from typing import Any

from robustsurv.attacks.attack import as_attack
from robustsurv.benchmark.paths import import_folders
from robustsurv.benchmark.stages.importing import resolve, resolved_options
from robustsurv.errors import RobustSurvError
from robustsurv.metrics.metric import as_metric
from robustsurv.models.base import SurvivalModel
from robustsurv.models.building import build
from robustsurv.models.network import NetworkModel
from robustsurv.signatures import Keywords, description_of
from robustsurv.threat import Threat
from robustsurv.training.step import Defence


def facts(kind: str, source: str, options: dict[str, Any]) -> dict[str, Any]:
    """The fields of `benchmark.plugins.Facts`."""
    found = resolve(source)
    if kind == "attack":
        return {"description": as_attack(found, options).description}
    if kind == "metric":
        metric = as_metric(found, options)
        return {name: getattr(metric, name) for name in ("description", "label", "higher_is_better")}
    if kind == "defence":
        return {"description": Defence.of(found).description}
    is_function = inspect.isfunction(getattr(found, "func", found))
    keywords = Keywords.of(found) if is_function or _is_our_class(found) else Keywords(source, {})
    # Any threat serves here. The planner gives each dataset's own.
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


def main(project: str, answer: str) -> None:
    sys.path[:0] = import_folders(Path(project))
    del sys.argv[1:]  # a plug-in's module may parse them
    found = {}
    for question in json.load(sys.stdin):
        place = question.pop("place")
        try:
            found[place] = facts(**question)
        except RobustSurvError as error:
            sys.exit(f"error: parameters: {place}: {error}")
    draft = Path(f"{answer}.{os.getpid()}")
    draft.write_text(json.dumps(found))
    draft.replace(answer)


if __name__ == "__main__":
    main(*sys.argv[1:])
