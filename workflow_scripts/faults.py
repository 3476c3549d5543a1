"""Score one method's block of models on records with each fault, at each size, by every metric."""

from pathlib import Path

import pandas as pd

from robustsurv.benchmark.specs.faults import SECOND_FILE, FaultsSpec
from robustsurv.benchmark.stages.blocks import model_file, read_block
from robustsurv.benchmark.stages.sweep import COLUMNS
from robustsurv.faults.fault import as_fault
from robustsurv.faults.scores import fault_cells
from robustsurv.methods.candidates import open_stored, resolve
from robustsurv.metrics.metric import as_metric
from robustsurv.metrics.scoring import Scoring


def run(spec: FaultsSpec, out: Path) -> None:
    faults = [as_fault(resolve(each.source), each.options, each.name, each.size) for each in spec.faults]
    metrics = [as_metric(resolve(each.source), each.options, each.name) for each in spec.metrics]
    second, rows = pd.read_parquet(spec.second / SECOND_FILE) if spec.second else None, []
    for member in read_block(spec.split):
        model, cohort = open_stored(spec, spec.models / model_file(member.seed)), member.scored(spec.rows)
        cells = fault_cells(
            model.for_cause(cohort.outcomes.cause),
            cohort.frame,
            member.split.preprocessor,
            Scoring(member.split.train.outcomes, cohort.outcomes, spec.protocol),
            faults,
            metrics,
            member.seed,
            None if second is None else second.loc[cohort.frame.index],
        )
        rows += [(spec.dataset, spec.method, member.seed, *cell, len(cohort)) for cell in cells]
    pd.DataFrame(rows, columns=COLUMNS).to_parquet(out / "metrics.parquet")
