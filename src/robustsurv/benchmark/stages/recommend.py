"""Choose a method by its validation scores, and save its first model with the threat that was assessed."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from robustsurv.data.threat_words import describe_threat
from robustsurv.errors import UndefinedError
from robustsurv.models.saving import load
from robustsurv.threat import Threat


def recommend(parameters: Mapping[str, Any], inputs: Mapping[str, Path], out: Path) -> None:
    sweeps = [pd.read_parquet(path / "metrics.parquet") for role, path in inputs.items() if "sweep/" in role]
    if not sweeps:
        raise UndefinedError("no method finished, so none can be recommended.")
    advice = choose(pd.concat(sweeps), parameters)
    model = load(inputs[f"models/{advice['method']}"] / "seed-0.safetensors")
    reading = inputs["table"] / "reading.json"
    file = json.loads(reading.read_bytes())["for_prediction"] if reading.exists() else {}
    model.assessment_ = {"method": advice["method"], "threat": parameters["threat"], **file}
    model.save(out / "model")
    (out / "recommendation.json").write_text(json.dumps(advice, indent=1, allow_nan=False) + "\n")


def choose(scores: pd.DataFrame, parameters: Mapping[str, Any]) -> dict[str, Any]:
    """The simplest method whose mean of clean and certified IBS is within a standard error of the best.

    The Brier score judges the probabilities that `predict` prints, so unlike concordance it cannot
    be won by a model that ranks well and is badly calibrated.
    """
    order, eps = parameters["simplest_first"], parameters["eps"]
    clean, certified = (_by_seed(scores, "ibs", size, parameters) for size in (0, eps))
    # A split on which no method has a score says nothing; a method must have one on all the others.
    loss = ((clean + certified) / 2).dropna(how="all").dropna(axis=1)
    if loss.empty:
        why = next((note for note in scores["note"] if note), "its job did not finish.")
        raise UndefinedError(f"no method has a certified Brier score on the validation rows: {why}")
    best = loss.mean().idxmin()
    behind = loss.sub(loss[best], axis=0)
    close = behind.mean() <= behind.sem().fillna(0)
    # Ignoring every feature is simplest of all, but is advice only if nothing does better.
    method = next(m for m in loss if m == best or (close[m] and m not in parameters["featureless"]))
    figures = pd.DataFrame(
        {
            "clean_ibs": clean.loc[loss.index].mean(),
            "certified_ibs": certified.loc[loss.index].mean(),
            "clean_concordance": _by_seed(scores, "concordance", 0, parameters).mean(),
            "certified_concordance": _by_seed(scores, "concordance", eps, parameters).mean(),
        }
    ).loc[loss.columns]
    own = figures.loc[method]
    standing = (
        "That is the lowest mean of the two among the methods."
        if method == best
        else f"By the mean of the two, {best} is ahead by {behind[method].mean():.2g}, which is within one "
        f"standard error, and {method} is simpler."
    )
    return {
        "method": method,
        "reason": f"On validation rows its integrated Brier score is {own['clean_ibs']:.3f} as recorded, and "
        f"provably at most {own['certified_ibs']:.3f} under the measurement error. {standing}",
        "notes": _notes(method, figures, [m for m in order if m not in loss], len(loss), parameters),
        "validation": json.loads(figures.round(5).to_json(orient="index")),
    }


def _by_seed(scores: pd.DataFrame, metric: str, eps: float, parameters: Mapping[str, Any]) -> pd.DataFrame:
    cells = scores[(scores["metric"] == metric) & (scores["eps"] == eps)]
    table = cells.pivot(index="seed", columns="method", values="value")
    return table.reindex(index=range(parameters["seeds"]), columns=parameters["simplest_first"])


def _notes(
    method: str, figures: pd.DataFrame, lacking: Sequence[str], splits: int, parameters: Mapping[str, Any]
) -> list[str]:
    notes = [describe_threat(Threat(**parameters["threat"]))]
    if method in parameters["featureless"]:
        notes.append(f"No model beat {method}, which gives every patient the same survival curve.")
    exact = figures["clean_ibs"]
    if exact[method] - exact.min() >= 0.001:
        notes.append(f"If the inputs were exact, {exact.idxmin()} would be best ({exact.min():.3f}).")
    if lacking:
        notes.append(f"Not considered, for lack of a validation score: {', '.join(lacking)}.")
    return [
        *notes,
        f"The choice rests on the validation rows of {splits} split{'s' * (splits > 1)}, not on test scores.",
        "The saved model is the first split's, fitted on that split's training rows.",
    ]
