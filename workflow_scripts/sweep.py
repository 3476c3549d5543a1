"""Score one method's block of models under every attack, at every eps, by every metric."""

from pathlib import Path

import pandas as pd

from robustsurv.benchmark.specs.scores import SweepSpec
from robustsurv.benchmark.stages.blocks import model_file, read_block
from robustsurv.benchmark.stages.sweep import sweep
from robustsurv.methods.candidates import open_stored


def run(spec: SweepSpec, out: Path) -> None:
    block = read_block(spec.split)
    scores = [sweep(spec, open_stored(spec, spec.models / model_file(each.seed)), each) for each in block]
    pd.concat(scores, ignore_index=True).to_parquet(out / "metrics.parquet")
