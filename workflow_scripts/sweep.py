"""Score one method's block of models under every attack, at every eps, by every metric."""

from pathlib import Path

import pandas as pd

from robustsurv.benchmark.specs.scores import SweepSpec
from robustsurv.benchmark.stages.blocks import read_block
from robustsurv.benchmark.stages.sweep import sweep
from robustsurv.benchmark.stages.trained import open_model


def run(spec: SweepSpec, out: Path) -> None:
    scores = [sweep(spec, open_model(spec, spec.models, each.seed), each) for each in read_block(spec.split)]
    pd.concat(scores, ignore_index=True).to_parquet(out / "metrics.parquet")
