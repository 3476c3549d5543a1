"""Train one method on a block of seeds, and store a model for each."""

from pathlib import Path

from robustsurv.benchmark.specs.train import TrainSpec
from robustsurv.benchmark.stages.blocks import read_block
from robustsurv.benchmark.stages.train import method_splits, store_block
from robustsurv.methods.candidates import candidates, check_method


def check(spec: TrainSpec) -> None:
    check_method(spec, f"{spec.dataset}/{spec.method}")


def run(spec: TrainSpec, out: Path) -> None:
    block, (model,) = read_block(spec.split), candidates(spec)
    store_block(block, model.fit_splits(method_splits(spec, block), spec.seeds), out)
