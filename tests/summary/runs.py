"""Made-up runs for the tests of the summaries."""

import json
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from robustsurv.benchmark.parameters import Parameters
from robustsurv.benchmark.specs.faults import multiple_of
from robustsurv.benchmark.stages.tables import write_summaries
from robustsurv.benchmark.summary.results import FORMAT_VERSION, KEYS, Results
from robustsurv.registry import CHANGED_SIDE, FAULTS, METRICS

_SMALLEST = {"datasets": ["zinc"], "methods": ["cox"], "attacks": ["fgsm"], "metrics": ["ibs"]}
_DEFAULTS = Parameters(**_SMALLEST, seeds=1, eps=[0]).model_dump(mode="json")


def made_up(values=None, own_metrics=None, sizes=None, **changes):
    """`values` fills the rows in the order of KEYS, or is a function of the rows. NaN gets a note.

    `own_metrics` has the label and direction of each metric that the registry lacks.
    `sizes` has those of the faults, whose rows come last.
    """
    meanings = {name: (entry.label, entry.higher_is_better) for name, entry in METRICS.items()}
    meanings |= own_metrics or {}
    parameters = {
        **_DEFAULTS,
        "datasets": ["a", "b", "c"],
        "methods": ["baseline", "sawar", "cox"],
        "seeds": 5,
        "eps": [0.0, 0.1, 0.3, 0.5],
        "metrics": ["concordance", "nll"],
        **changes,
    }
    axes = [range(parameters["seeds"]) if key == "seed" else parameters.get(f"{key}s") for key in KEYS]
    axes[KEYS.index("eps")] = parameters["eps"]
    rows, faults = list(product(*axes)), parameters["faults"]
    metrics = list(dict.fromkeys(parameters["metrics"] + [CHANGED_SIDE] * bool(faults)))
    sizes = sizes or dict.fromkeys(faults, 0.5)
    for fault, multiple in product(faults, parameters["fault_multiples"]):
        rows += product(*axes[:3], [fault], [multiple_of(sizes[fault], multiple)], metrics)
    scores = pd.DataFrame(rows, columns=KEYS)
    values = noisy if values is None else values
    scores["value"] = np.ravel(values(scores) if callable(values) else values).astype(float)
    scores["note"] = np.where(scores["value"].isna(), "it diverged.", "")
    provenance = {
        "format_version": FORMAT_VERSION,
        "parameters": parameters,
        "metrics": {
            name: dict(zip(("label", "higher_is_better"), meanings[name], strict=True)) for name in metrics
        },
        "faults": {
            name: {"label": FAULTS[name].label if name in FAULTS else name, "size": sizes[name]}
            for name in faults
        },
        "datasets": {},
        "unfinished": [],
        "libraries": {"numpy": "2.0"},
        "code": {"robustsurv.models.cox": "1"},
    }
    return Results(scores, json.loads(json.dumps(provenance)))


def noisy(rows, seed=0):
    """Scores that depend on a row's keys alone, and at eps 0 not on its attack."""
    keys = rows[KEYS].assign(attack=rows["attack"].where(rows["eps"] > 0, ""), salt=seed)
    uniform = pd.util.hash_pandas_object(keys, index=False) / 2.0**64
    return (0.6 + 0.02 * uniform) * np.where(rows["metric"] == "nll", 300, 1)


def written(results, folder):
    write_summaries(results, Path(folder))
    return Path(folder)
