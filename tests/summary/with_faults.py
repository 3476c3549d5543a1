"""Made-up runs with both boards."""

from itertools import product

import pandas as pd
from summary.runs import made_up, noisy

from robustsurv.benchmark.summary.results import KEYS, Results, missing_reasons

SIZES = {"normal_noise": 0.5, "missing_values": 0.2}


def with_faults(values=noisy, sizes=SIZES, **changes):
    """`values` is a function of the rows."""
    changes = {"attacks": ["fgsm", "certified"], "faults": list(sizes), **changes}
    plain = made_up(values, **changes)
    metrics = plain.provenance["metrics"] | {
        "changed_side": {"label": "Changed side", "higher_is_better": False}
    }
    faults = {name: {"label": name, "size": size} for name, size in sizes.items()}
    run = Results(plain.scores, {**plain.provenance, "metrics": metrics, "faults": faults})
    cells = product(run.datasets, run.methods, run.seeds, run.fault_settings, run.fault_metrics)
    rows = pd.DataFrame([(*place, *setting, metric) for *place, setting, metric in cells], columns=KEYS)
    scores = pd.concat([run.scores, rows.assign(value=values(rows), note="")], ignore_index=True)
    return Results(scores, {**run.provenance, "missing": missing_reasons(scores)})
