"""Choose a method by its validation scores, and save its first model with the threat that was assessed."""

import json
from pathlib import Path

import pandas as pd

from robustsurv.assessment.evidence import Evidence
from robustsurv.assessment.recommend import assessed_model, choose
from robustsurv.benchmark.specs.summaries import RecommendSpec
from robustsurv.benchmark.stages.blocks import read_block


def run(spec: RecommendSpec, out: Path) -> None:
    scores = pd.concat(pd.read_parquet(folder / "metrics.parquet") for folder in spec.sweeps)
    advice = choose(scores, spec, Evidence.of(read_block(spec.split)[0].split))
    assessed_model(spec, advice["method"]).save(out / "model")
    (out / "recommendation.json").write_text(json.dumps(advice, indent=1, allow_nan=False) + "\n")
