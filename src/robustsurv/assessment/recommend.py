"""Choosing a method by its validation scores."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from robustsurv.assessment.evidence import LEVEL, Evidence
from robustsurv.benchmark.specs.summaries import RecommendSpec
from robustsurv.benchmark.stages.trained import open_model
from robustsurv.data.threat_words import describe_threat
from robustsurv.errors import UndefinedError
from robustsurv.models.base import SurvivalModel

NOTHING_BEATS = "No model beats ignoring the inputs."


def assessed_model(spec: RecommendSpec, method: str) -> SurvivalModel:
    """The method's first model, with what `predict` needs to know of the assessment."""
    candidate = next((each for each in spec.candidates if each.method == method), None)
    if candidate is None:
        raise UndefinedError(
            f"{method} is the choice, but the job that trains its first seed did not finish."
        )
    model: Any = open_model(candidate, candidate.models, seed=0)
    reading = spec.table / "reading.json"
    file = json.loads(reading.read_bytes())["for_prediction"] if reading.exists() else {}
    model.assessment_ = {"method": method, "threat": asdict(spec.threat), **file}
    return model


def choose(scores: pd.DataFrame, spec: RecommendSpec, evidence: Evidence) -> dict[str, Any]:
    """The simplest method whose mean of clean and certified IBS is within a standard error of the best.

    Only methods that `evidence` supports take part, and ignoring the inputs wins if none of them is that
    close. The Brier score judges the probabilities that `predict` prints, so unlike concordance it cannot
    be won by a model that ranks well and is badly calibrated.
    """
    order, eps = spec.methods, spec.eps
    clean, certified = (_by_seed(scores, "ibs", size, spec) for size in (0, eps))
    # A split on which no method has a score says nothing; a method must have one on all the others.
    loss = ((clean + certified) / 2).dropna(how="all").dropna(axis=1)
    if loss.empty:
        why = next((note for note in scores["note"] if note), "its job did not finish.")
        raise UndefinedError(
            f"no method has a certified Brier score on the validation rows: {why} "
            "The choice needs one that has, such as cox."
        )
    concordance = _by_seed(scores, "concordance", 0, spec)
    # A defence can leave a constant too, as `omit` does if the error can move every column.
    constant = ((concordance == 0.5) & np.isclose(clean, certified)).loc[loss.index].all()
    flat = [m for m in loss if m in spec.featureless or constant[m]]
    supported = [m for m in loss if m not in flat and evidence.supports(concordance[m])]
    best = loss[supported + flat or list(loss)].mean().idxmin()
    behind = loss.sub(loss[best], axis=0)
    close = behind.mean() <= (behind.std() * evidence.variance_share(len(loss)) ** 0.5).fillna(0)
    useful = [m for m in supported if close[m]]
    method = (useful or flat or list(loss))[0]
    figures = pd.DataFrame(
        {
            "clean_ibs": clean.loc[loss.index].mean(),
            "certified_ibs": certified.loc[loss.index].mean(),
            "clean_concordance": concordance.mean(),
            "certified_concordance": _by_seed(scores, "concordance", eps, spec).mean(),
        }
    ).loc[loss.columns]
    own = figures.loc[method]
    scored = (
        f"its integrated Brier score is {own['clean_ibs']:.3f} as recorded, and provably at most "
        f"{own['certified_ibs']:.3f} under the measurement error."
    )
    if not useful:
        cause = _nothing_beats(method, bool(flat), bool(supported), evidence)
        reason = f"{NOTHING_BEATS} {cause} On validation rows {scored}"
    elif method == best:
        reason = f"On validation rows {scored} By the mean of the two, no method is shown to do better."
    else:
        reason = (
            f"On validation rows {scored} By the mean of the two, {best} is ahead by "
            f"{behind[method].mean():.2g}, which is within one standard error, and {method} "
            + ("tells patients apart." if best in flat else "is simpler.")
        )
    lacking = [m for m in order if m not in loss]
    # Among methods that only fit noise, none is best.
    exact = figures.loc[list(dict.fromkeys([method, *supported])), "clean_ibs"]
    return {
        "method": method,
        "beats_ignoring_inputs": bool(useful),
        "reason": reason,
        "notes": _notes(method, exact, lacking, len(loss), spec),
        "association_p_value": evidence.p_value,
        "validation": json.loads(figures.round(5).to_json(orient="index")),
    }


def _nothing_beats(method: str, flat: bool, supported: bool, evidence: Evidence) -> str:
    if supported:
        cause = (
            "The inputs are related to the outcome, but on validation rows every model loses more to "
            "overfitting and to the measurement error than it gains from them."
        )
    else:
        cause = (
            "These patients show no clear link between the inputs and the outcome "
            f"(p = {evidence.p_value:.2g}, where {LEVEL} is needed), and no model ranks them clearly better "
            "than chance. A weak link would take more patients to find."
        )
    if flat:
        return f"{cause} The saved model is {method}, which gives every patient the same survival curve."
    return f"{cause} The saved model is {method}, the simplest that was tried. Do not rely on it."


def _by_seed(scores: pd.DataFrame, metric: str, eps: float, spec: RecommendSpec) -> pd.DataFrame:
    cells = scores[(scores["metric"] == metric) & (scores["eps"] == eps)]
    table = cells.pivot(index="seed", columns="method", values="value")
    return table.reindex(index=range(spec.seeds), columns=spec.methods)


def _notes(
    method: str, exact: pd.Series, lacking: Sequence[str], splits: int, spec: RecommendSpec
) -> list[str]:
    notes = [describe_threat(spec.threat)]
    if exact[method] - exact.min() >= 0.001:
        notes.append(f"If the inputs were exact, {exact.idxmin()} would be best ({exact.min():.3f}).")
    if lacking:
        notes.append(f"Not considered, for lack of a validation score: {', '.join(lacking)}.")
    return [
        *notes,
        f"The choice rests on the validation rows of {splits} split{'s' * (splits > 1)}, not on test scores.",
        "The saved model is the first split's, fitted on that split's training rows.",
    ]
