"""Split a table once per seed, and fit each split's preprocessing on its training rows."""

import json
from pathlib import Path

from robustsurv.benchmark.specs.data import SplitSpec
from robustsurv.benchmark.stages.blocks import write_block
from robustsurv.benchmark.stages.split import divide, fit_preprocessors, notes, read_table


def run(spec: SplitSpec, out: Path) -> None:
    cohort, reading = read_table(spec)
    kept, parts = divide(spec, cohort)
    preprocessors = fit_preprocessors(spec, kept, parts)
    write_block(out, spec.dataset, kept, spec.seeds, parts, preprocessors)
    found = notes(spec, kept, parts, preprocessors, reading, left_out=len(cohort) - len(kept))
    (out / "notes.json").write_text(json.dumps(found, indent=1))
