"""Train one method on a block of seeds. Each seed's model is a file that `robustsurv.load` opens."""

from collections.abc import Mapping
from importlib import import_module
from itertools import product
from pathlib import Path
from typing import Any

from robustsurv.benchmark.stages.blocks import read_block
from robustsurv.errors import InputError
from robustsurv.models.saving import build

# Options of a model that the split decides, with the parameter that sets each.
_OF_THE_SPLIT = {"impute": "data.impute", "scale": "data.scale", "random_state": "seeds"}


def train(parameters: Mapping[str, Any], inputs: Mapping[str, Path], out: Path) -> None:
    block = read_block(inputs["split"])
    splits, seeds = [member.split for member in block], [member.seed for member in block]
    if "grid" in parameters:
        # Not an import statement: selection scores by a metric, and only jobs with a grid depend on that.
        selection = import_module("robustsurv.analysis.selection")
        models = selection.fit_best(_candidates(parameters), splits, seeds, parameters["folds"])
    else:
        models = build(parameters["model"], parameters["options"]).fit_splits(splits, seeds)
    for member, model in zip(block, models, strict=True):
        model.save(out / member.model_file)
        if "best_epoch" in model.state_:
            best, epochs = model.state_["best_epoch"], len(model.state_["validation_loss"])
            print(f"seed {member.seed}: kept epoch {best} of {epochs}")


def check_method(parameters: Mapping[str, Any]) -> None:
    """Refuse a training job's options without training."""
    for name, parameter in _OF_THE_SPLIT.items():
        if name in parameters["options"] or name in parameters.get("grid", ()):
            raise InputError(f"{name} is the same for every method. Set {parameter} instead.")
    for model in _candidates(parameters):
        model.check_options()


def _candidates(parameters: Mapping[str, Any]) -> list[Any]:
    grid = dict(sorted(parameters.get("grid", {}).items()))
    choices = (dict(zip(grid, values, strict=True)) for values in product(*grid.values()))
    candidates = [parameters["options"] | choice for choice in choices]
    for options in candidates:
        if "defence" in options and options["defence"] is None:  # as in a grid of [null, pgd]
            options.pop("threat", None)
    return [build(parameters["model"], options) for options in candidates]
