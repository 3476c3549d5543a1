"""Score one method's block of models under every attack, at every eps, by every metric."""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

import pandas as pd

from robustsurv.attacks.sweep import Cell, sweep_trial
from robustsurv.attacks.trial import Trial
from robustsurv.benchmark.stages.blocks import SeedSplit, read_block
from robustsurv.bounds.output import tightest
from robustsurv.metrics.scoring import Scoring
from robustsurv.models.saving import load
from robustsurv.threat import Threat

COLUMNS = ["dataset", "method", "seed", "attack", "eps", "metric", "value", "note", "rows"]


def sweep(parameters: Mapping[str, Any], inputs: Mapping[str, Path], out: Path) -> None:
    scored = parameters["scoring"]["rows"]
    rows = [
        (member.dataset, parameters["method"], member.seed, *row, len(member.scored(scored)))
        for member in read_block(inputs["split"])
        for row in _sweep_one(parameters, load(inputs["models"] / member.model_file), member)
    ]
    pd.DataFrame(rows, columns=COLUMNS).to_parquet(out / "metrics.parquet")


def _sweep_one(parameters: Mapping[str, Any], model: Any, member: SeedSplit) -> list[Cell]:
    cohort = member.scored(parameters["scoring"]["rows"])
    scoring = Scoring(member.split.train.outcomes, cohort.outcomes, parameters["scoring"]["protocol"])
    seconds = parameters["scoring"]["exact_seconds"]
    # Not an import statement, so that only the sweeps that use the solver depend on its code.
    bounder = import_module("robustsurv.bounds.exact").exact_bounder(seconds) if seconds else tightest
    trial = Trial(model.predictor_, scoring, model.abilities, bounder, member.seed)
    threat = Threat(**parameters["threat"])
    regions = {eps: model.region(cohort.frame, threat.scaled(eps)) for eps in parameters["eps"]}
    attacks, metrics = ([name for name, *_ in parameters[key]] for key in ("attacks", "metrics"))
    return sweep_trial(trial, regions, attacks, metrics)
