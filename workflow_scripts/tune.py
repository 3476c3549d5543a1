"""Cross-validate a grid within each seed's training rows, train the best entry, and keep every score."""

from pathlib import Path

from robustsurv.analysis.selection import fit_best
from robustsurv.benchmark.specs.train import TrainSpec
from robustsurv.benchmark.stages.blocks import read_block
from robustsurv.benchmark.stages.train import candidates, check_method, store_block, store_tuning


def check(spec: TrainSpec) -> None:
    check_method(spec)


def run(spec: TrainSpec, out: Path) -> None:
    assert spec.folds is not None
    block = read_block(spec.split)
    models, scores = fit_best(candidates(spec), [member.split for member in block], spec.seeds, spec.folds)
    store_tuning(spec, scores, out)
    store_block(block, models, out)
