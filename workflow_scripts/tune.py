"""Cross-validate a grid within each seed's training rows, train the best entry, and keep every score."""

from pathlib import Path

from robustsurv.analysis.selection import fit_best
from robustsurv.benchmark.specs.tune import TuneSpec
from robustsurv.benchmark.stages.blocks import read_block
from robustsurv.benchmark.stages.train import candidates, check_method, store_block
from robustsurv.benchmark.stages.tune import store_tuning


def check(spec: TuneSpec) -> None:
    check_method(spec)


def run(spec: TuneSpec, out: Path) -> None:
    block = read_block(spec.split)
    models, scores = fit_best(candidates(spec), [member.split for member in block], spec.seeds, spec.folds)
    store_tuning(spec, scores, out)
    store_block(block, models, out)
