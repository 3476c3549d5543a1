"""What a training job keeps of its models."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from robustsurv.benchmark.specs.train import USED_FILE
from robustsurv.benchmark.stages.blocks import SeedSplit, model_file
from robustsurv.data.splits import Split
from robustsurv.methods.candidates import store_model
from robustsurv.methods.definition import MethodDefinition
from robustsurv.models.base import SurvivalModel
from robustsurv.wording import significant

# The run's parameters state these, or the benchmark's splits make them idle.
_OF_THE_RUN = ("scale", "random_state", "device", "validation_share")


def method_splits(method: MethodDefinition, block: Sequence[SeedSplit]) -> list[Split]:
    """Each seed's split, with the method's own imputation if it has one."""
    impute = method.own_imputation
    return [member.split.with_imputation(impute) if impute else member.split for member in block]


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


def used_options(model: SurvivalModel, rows: int) -> dict[str, Any]:
    """Numbers, truth values, words and lists of them, by option. An option that is off has no entry.

    Args:
        rows: How many it was trained on.
    """
    causes = getattr(model, "estimators_", None)
    if causes is None:
        return _own(model, rows)
    first, *others = (_own(each, rows) for each in causes.values())
    for cause, own in zip(list(causes)[1:], others, strict=True):
        first |= {f"{name} (cause {cause})": value for name, value in own.items() if value != first.get(name)}
    return first


def _own(model: Any, rows: int) -> dict[str, Any]:
    options, state = model.get_params(), model.state_
    # What a fit chose for an option, such as one of Cox's penalties, is in its state under that name.
    options |= {name: state[name].item() for name in options if getattr(state.get(name), "shape", None) == ()}
    if "best_epoch" in state:
        options |= {"epochs_run": len(state["validation_loss"]), "epoch_kept": int(state["best_epoch"])}
    # A network is not known by its class, or every model's job would depend on the training loop.
    if hasattr(model, "_schedule") and hasattr(model, "_defence"):
        options |= asdict(model._schedule(rows)) | {"time_unit": significant(state["time_scale"][0], 6)}
        if defence := model._defence():
            name = model.defence if isinstance(model.defence, str) else defence.name
            options |= {"defence": name, "robust_weight": defence.weight}
    plain = {name: _plain(value) for name, value in options.items() if name not in _OF_THE_RUN}
    return {name: value for name, value in plain.items() if value is not None}


def _plain(value: Any) -> Any:
    """As JSON can hold it, or None."""
    if isinstance(value, list | tuple):
        items = [_plain(item) for item in value]
        return None if None in items else items
    if isinstance(value, bool | str):
        return value
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Real):
        return float(value) if math.isfinite(value) else str(value)
    return None
