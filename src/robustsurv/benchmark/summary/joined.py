"""One run's scores set among those of another, as one set of results."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from robustsurv.benchmark.summary.headline import score_rows, wide_form
from robustsurv.benchmark.summary.results import KEYS, Results, rounded
from robustsurv.wording import significant


def on_terms_of(own: Results, other: Results) -> pd.DataFrame:
    """The scores of `other` at the datasets, seeds, settings and metrics of `own`, for all of its methods."""
    scores = other.scores
    settings = [(attack, eps) for attack in own.attacks for eps in own.eps] + _averages(own, other)
    at = pd.MultiIndex.from_frame(scores[["attack", "eps"]])
    attacked = at.isin(settings) & scores["metric"].isin(own.metrics)
    faulty = at.isin(own.fault_settings) & scores["metric"].isin(own.fault_metrics) if own.faults else False
    kept = (attacked | faulty) & scores["dataset"].isin(own.datasets) & scores["seed"].isin(own.seeds)
    return scores[kept].reset_index(drop=True)


def join(own: Results, other: Results) -> Results:
    """A method of both has the scores of `own`. The two must be known to agree in all else.

    Every score is rounded as the published ones are, so that equal models tie. The provenance of `other`
    has the entry ``borrowed``, with its ``source`` and any ``remarks``.
    """
    borrowed = [name for name in other.methods if name not in own.methods]
    averages = _averages(own, other)
    ours = pd.concat([own.scores, *score_rows(wide_form(own, averages, own.metrics), averages, own)])
    ours, theirs = (side.assign(value=rounded(side["value"])) for side in (ours, on_terms_of(own, other)))
    provenance = _provenance(own, other, borrowed)
    provenance["borrowed"] = other.provenance["borrowed"] | {
        "methods": borrowed,
        "replaced": _largest_gaps(ours, theirs),
        **{key: other.provenance[key] for key in ("parameters", "libraries")},
    }
    if other.partial:
        provenance["at_hand"] = {
            "eps": [eps for eps in own.eps if eps in other.eps],
            "averages": list(map(list, averages)),
            "fault_multiples": [each for each in own.fault_multiples if each in other.fault_multiples],
        }
    return Results(pd.concat([theirs[theirs["method"].isin(borrowed)], ours], ignore_index=True), provenance)


def _averages(own: Results, other: Results) -> list[Any]:
    """Those that `other` holds in place of the scores behind them, and that `own` can match."""
    same_eps = own.eps == other.listed_eps
    return [each for each in other.stored_averages if same_eps and each.averaged in own.attacks]


def _provenance(own: Results, other: Results, borrowed: list[str]) -> dict[str, Any]:
    def by_method(ours: Mapping[str, Any], theirs: Mapping[str, Any], key: str) -> dict[str, Any]:
        return {name: each for name, each in theirs.get(key, {}).items() if name in borrowed} | ours.get(
            key, {}
        )

    def is_borrowed(job: str) -> bool:
        dataset, method, _ = job.rsplit("/", 2)
        return dataset in own.datasets and method in borrowed

    ours, theirs = own.provenance, other.provenance
    provenance = {**ours, **{key: by_method(ours, theirs, key) for key in ("used", "missing")}}
    provenance["parameters"] = {
        **own.parameters,
        "methods": list(dict.fromkeys([*other.methods, *own.methods])),
        "per_method": by_method(own.parameters, other.parameters, "per_method"),
    }
    provenance["unfinished"] = [*ours["unfinished"], *filter(is_borrowed, theirs["unfinished"])]
    if described := by_method(ours.get("plugins", {}), theirs.get("plugins", {}), "methods"):
        provenance["plugins"] = ours.get("plugins", {}) | {"methods": described}
    return provenance


def _largest_gaps(ours: pd.DataFrame, theirs: pd.DataFrame) -> dict[str, dict[str, float]]:
    """By method of both and by metric: how far two finite scores of one cell lie apart at most."""
    pairs = ours.merge(theirs, on=KEYS, suffixes=("", "_theirs"))
    gaps = (pairs["value"] - pairs["value_theirs"]).abs()
    found: dict[str, dict[str, float]] = {method: {} for method in pairs["method"].unique()}
    for (method, metric), gap in (
        gaps[np.isfinite(gaps)].groupby([pairs["method"], pairs["metric"]]).max().items()
    ):
        found[method][metric] = significant(gap, 3)
    return found
