"""Train each seed's best entry of a method's grids, and keep every entry's scores."""

import json
from pathlib import Path

from robustsurv.benchmark.specs.train import TUNING_FILE, TrainSpec
from robustsurv.benchmark.stages.blocks import read_block
from robustsurv.benchmark.stages.train import method_splits, store_block
from robustsurv.methods.candidates import candidates
from robustsurv.methods.fitting import check_training, tune


def check(spec: TrainSpec) -> None:
    check_training(spec, f"{spec.dataset}/{spec.method}")


def run(spec: TrainSpec, out: Path) -> None:
    block = read_block(spec.split)
    searches = tune(spec, candidates(spec), method_splits(spec, block), spec.seeds)
    rows = [
        {"seed": seed, "options": entry, **record, "chosen": place == found.chosen}
        for seed, found in zip(spec.seeds, searches, strict=True)
        for place, (entry, record) in enumerate(zip(spec.entries, found.records, strict=True))
    ]
    (out / TUNING_FILE).write_text(json.dumps(rows, indent=1))
    store_block(block, [found.model for found in searches], out)
