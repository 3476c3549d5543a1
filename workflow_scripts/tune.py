"""Cross-validate a grid within each seed's training rows, train the best entry, and keep every score."""

from pathlib import Path

from robustsurv.analysis.selection import fit_best
from robustsurv.benchmark.specs.tune import CrossValidateSpec
from robustsurv.benchmark.stages.blocks import read_block
from robustsurv.benchmark.stages.train import store_block
from robustsurv.benchmark.stages.tune import all_candidates, check_grids, store_tuning


def check(spec: CrossValidateSpec) -> None:
    check_grids(spec)


def run(spec: CrossValidateSpec, out: Path) -> None:
    block = read_block(spec.split)
    models, scores = fit_best(all_candidates(spec), [each.split for each in block], spec.seeds, spec.folds)
    by_seed = [[{"ibs": score} for score in column] for column in scores.T.tolist()]
    store_tuning(spec, by_seed, scores.argmin(axis=0).tolist(), out)
    store_block(block, models, out)
