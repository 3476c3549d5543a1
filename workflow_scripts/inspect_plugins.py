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
from robustsurv.models.network import NetworkModel
from robustsurv.models.shared.building import build
from robustsurv.signatures import description_of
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
    model = build(found, resolved_options(options))
    network = isinstance(model, NetworkModel)
    defended = isinstance(model, NetworkModel) and model.defence is not None
    # A function that sets up one of our models says what is special about it.
    own = description_of(found) if inspect.isfunction(getattr(found, "func", found)) else ""
    return {"description": own or model.description, "network": network, "defended": defended}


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
