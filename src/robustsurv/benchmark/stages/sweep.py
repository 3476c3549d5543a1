"""Score one method's block of models under every attack, at every eps, by every metric."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from robustsurv.attacks.trial import Scores, Trial
from robustsurv.benchmark.stages.blocks import SeedSplit, read_block
from robustsurv.errors import UndefinedError, UnsupportedError
from robustsurv.metrics.scoring import Scoring
from robustsurv.models.saving import load
from robustsurv.registry import ATTACKS, METRICS
from robustsurv.threat import Threat

COLUMNS = ["dataset", "method", "seed", "attack", "eps", "metric", "value", "note"]


def sweep(parameters: Mapping[str, Any], inputs: Mapping[str, Path], out: Path) -> None:
    rows = [
        (member.dataset, parameters["method"], member.seed, *row)
        for member in read_block(inputs["split"])
        for row in _sweep_one(parameters, load(inputs["models"] / member.model_file), member)
    ]
    pd.DataFrame(rows, columns=COLUMNS).to_parquet(out / "metrics.parquet")


def _sweep_one(parameters: Mapping[str, Any], model: Any, member: SeedSplit) -> Iterator[tuple[Any, ...]]:
    cohort = member.scored(parameters["scoring"]["rows"])
    scoring = Scoring(member.split.train.outcomes, cohort.outcomes, parameters["scoring"]["protocol"])
    trial = Trial(model.predictor_, scoring, seed=member.seed)
    radii = [eps for eps in parameters["eps"] if eps > 0]
    regions = [model.region(cohort.frame, Threat(**parameters["threat"]).scaled(eps)) for eps in radii]
    metrics = [name for name, *_ in parameters["metrics"]]
    clean = trial.scores(model.forecast(cohort.frame))
    for attack, _, lacking in parameters["attacks"]:
        if 0 in parameters["eps"]:
            yield from ((attack, 0.0, metric, *_score(clean, metric)) for metric in metrics)
        if lacking:
            note = f"{attack} needs {' and '.join(lacking)}, which {type(model).__name__} does not have."
            yield from ((attack, eps, metric, math.nan, note) for eps in radii for metric in metrics)
        elif regions:
            for eps, scores in zip(radii, ATTACKS[attack].load()(trial, regions), strict=True):
                yield from ((attack, eps, metric, *_score(scores, metric)) for metric in metrics)


def _score(scores: Scores, metric: str) -> tuple[float, str]:
    """The value and no note, or no value and the reason."""
    try:
        return float(scores(METRICS[metric])), ""
    except (UndefinedError, UnsupportedError) as error:
        return math.nan, str(error)
