"""Whether today's code still gives another run's scores.

Hashes of the code cannot tell, since most edits change no number. So where they differ, a model that trains
alike on every processor is trained and scored again, on the smallest table.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from robustsurv.benchmark.against.planned import Planned
from robustsurv.benchmark.summary.joined import on_terms_of
from robustsurv.benchmark.summary.results import KEYS, Results
from robustsurv.benchmark.summary.scales import scale_of
from robustsurv.errors import InputError
from robustsurv.wording import listed

# One that fails may have been edited itself, so the next is tried.
CONTROLS = ("cox", "additive", "boosting")
TOLERANCE = 0.001
# A method's own code is no part of the scoring.
_METHODS_CODE = ("robustsurv.models", "robustsurv.training", "robustsurv.importers")
_NAMED = 4


def check_scoring(parameters: Mapping[str, Any], own: Results, other: Results) -> list[str]:
    """Raise if no control gets the scores that it has in `other`. Otherwise give remarks for the reader."""
    if not (changed := changed_scoring(own, other)):
        return []
    lead = f"code or libraries behind the two runs' scores differ, in {listed(changed, _NAMED)}"
    sizes = {
        name: notes["rows"] for name, notes in other.provenance["datasets"].items() if name in own.datasets
    }
    failures = []
    for method in (name for name in CONTROLS if name in other.methods and sizes):
        dataset = min(sizes, key=sizes.__getitem__)
        gaps = score_gaps(measured_again(parameters, other, dataset, [method], seeds=1), other)
        if gaps.empty:
            continue
        if gaps.max() <= TOLERANCE:
            checked = f"Trained again on {dataset}, {method} got its scores there to within {TOLERANCE:g}."
            return [f"The {lead}. {checked}"]
        _, attack, metric = gaps.idxmax()
        failures.append(f"the {metric} of {method} on {dataset} under {attack} differs by {gaps.max():.2g}")
    if failures:
        raise InputError(
            f"scoring: the {lead}. Measured again, {listed(failures)}. Use the code and the versions that "
            "made those scores, or make them anew with `robustsurv benchmark`."
        )
    return [
        f"The {lead}. That run has no {listed(CONTROLS, word='or')}, so whether they compare is not checked."
    ]


def changed_scoring(own: Results, other: Results) -> list[str]:
    """The modules and the libraries of both runs that differ."""
    return [
        name
        for kind in ("code", "libraries")
        for name, state in own.provenance[kind].items()
        if other.provenance[kind].get(name, state) != state and not name.startswith(_METHODS_CODE)
    ]


def measured_again(
    parameters: Mapping[str, Any], other: Results, dataset: str, methods: list[str], seeds: int
) -> Results:
    """These methods as `other` defines them, scored as the `parameters` say."""
    theirs = other.parameters
    defined = {name: own for name, own in theirs["per_method"].items() if name in methods}
    tuned = any(own.get("grid") for own in defined.values())
    changes = {"datasets": [dataset], "methods": methods, "seeds": seeds, "per_method": defined}
    changes |= {"select": theirs.get("select") if tuned else None, "data": theirs["data"], "device": "cpu"}
    return Planned.of({**parameters, **changes}).measure()


def score_gaps(own: Results, other: Results) -> pd.Series:
    """By method, attack or fault, and metric: the mean distance between the two runs' scores of a cell.

    That is a difference for a score between 0 and 1, and otherwise a share of the score. It is infinite if
    `own` lacks a score that `other` has.
    """
    pairs = own.scores.merge(
        on_terms_of(own, other).dropna(subset="value"), on=KEYS, suffixes=("", "_theirs")
    )
    pairs["gap"] = np.inf
    for metric, rows in pairs.dropna(subset="value").groupby("metric"):
        here, there = rows["value"].to_numpy(), rows["value_theirs"].to_numpy()
        scale = scale_of(metric).sized_to(there, here)
        pairs.loc[rows.index, "gap"] = np.abs(scale.compressed(here) - scale.compressed(there))
    return pairs.groupby(["method", "attack", "metric"])["gap"].mean()
