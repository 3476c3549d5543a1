"""The models that a training job fits, and what it keeps of them."""

import json
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any

from robustsurv.benchmark.specs.train import USED_FILE, TrainSpec
from robustsurv.benchmark.stages.blocks import SeedSplit, model_file
from robustsurv.benchmark.stages.importing import resolve, resolved_options
from robustsurv.benchmark.stages.stored_models import store_model
from robustsurv.benchmark.stages.used_options import used_options
from robustsurv.errors import InputError, RobustSurvError
from robustsurv.models.base import SurvivalModel
from robustsurv.models.building import build

# Options of a model that the split decides, with the parameter that sets each.
_OF_THE_SPLIT = {"impute": "data.impute", "scale": "data.scale", "random_state": "seeds"}


def candidates(spec: TrainSpec) -> list[SurvivalModel]:
    """An unfitted model for each entry of the grid, or the one."""
    models = []
    for entry in grid_entries(spec):
        options = resolved_options(spec.options | entry)
        if "defence" in options and options["defence"] is None:  # as in a grid of [null, pgd]
            options.pop("threat", None)
        models.append(build(resolve(spec.model), options))
    if not spec.competing:
        return models
    # Here, so that a dataset with one kind of event needs none of that code.
    from robustsurv.models.cause_specific import CauseSpecific

    return [model if model.competing else CauseSpecific(model) for model in models]


def check_method(spec: TrainSpec) -> None:
    """Refuse a training job's options without training."""
    try:
        for name, parameter in _OF_THE_SPLIT.items():
            if name in spec.options or name in spec.grid:
                raise InputError(f"{name} is the same for every method. Set {parameter} instead.")
        for model in candidates(spec):
            model.check_options()
    except RobustSurvError as error:
        raise InputError(f"parameters of {spec.dataset}/{spec.method}: {error}") from None


def store_block(block: Sequence[SeedSplit], models: Sequence[SurvivalModel], out: Path) -> None:
    used = {}
    for member, model in zip(block, models, strict=True):
        used[member.seed] = used_options(model, len(member.split.train))
        store_model(model, out / model_file(member.seed))
        for cause, fitted in getattr(model, "estimators_", {0: model}).items():
            if "best_epoch" in fitted.state_:
                best, epochs = fitted.state_["best_epoch"], len(fitted.state_["validation_loss"])
                print(f"seed {member.seed}{f', cause {cause}' * bool(cause)}: kept epoch {best} of {epochs}")
    (out / USED_FILE).write_text(json.dumps(used, indent=1))


def grid_entries(spec: TrainSpec) -> list[dict[str, Any]]:
    """Every combination of the grid's values, in the order of `candidates`."""
    grid = dict(sorted(spec.grid.items()))
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
