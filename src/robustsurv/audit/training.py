"""SAWAR as published, trained in auto_LiRPA's environment, beside ours. Our scoring judges both.

The paper relaxes the whole loss with auto_LiRPA. The `paper` preset takes the same bound of the likelihood,
and a tighter one of the ranking term, in closed form. On the reference network, the bound of
audit/train_sawar.py equals the authors' to 1e-12 at eps 0.5 and 1, and is 0.08% lower at eps 0.05.

The still tighter bound that `sawar` takes outside that preset is no substitute here, since a looser bound is
a stronger penalty at the same weight.
"""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from robustsurv.audit.auditor import Auditor
from robustsurv.benchmark.specs.scores import SweepSpec
from robustsurv.benchmark.stages.blocks import SeedSplit, model_file, read_block
from robustsurv.benchmark.stages.sweep import sweep
from robustsurv.checksums import digest
from robustsurv.errors import InputError
from robustsurv.methods.candidates import open_stored
from robustsurv.models.network import time_scale
from robustsurv.outcomes import Array
from robustsurv.threat import Threat

PUBLISHED = "sawar_as_published"
_OPTIONS = ("hidden", "epochs", "batch_size", "learning_rate", "robust_weight", "ramp_start", "ramp_length")
_AS_PUBLISHED = {
    "checkpoint": "published",
    "rate_decay": 0.01,
    "clip_validation": False,
    "zero_constant_columns": False,
    "weight_decay": 0,
    "ranking_weight": 1,
}


def audit_training(sweeps: Sequence[SweepSpec], auditor: Auditor, out: Path) -> None:
    """Give every seed of the method `sawar` a published twin, and write the scores of all."""
    (auditor.work / "training").mkdir(parents=True, exist_ok=True)
    scores, twins = [], []
    for spec in sweeps:
        for member in read_block(auditor.folder / spec.split):
            model = open_stored(spec, auditor.folder / spec.models / model_file(member.seed))
            scores.append(sweep(spec, model, member))
            if spec.method == "sawar":
                twins.append((spec, member, model, _ask(model, member, auditor)))
    auditor.answer([answer for *_, answer in twins])
    for spec, member, model, answer in twins:
        model.restore(model.preprocessor_, model.state_ | dict(np.load(answer)), member.seed)
        scores.append(sweep(spec, model, member).assign(method=PUBLISHED))
    write_outcome(pd.concat(scores).drop(columns="rows"), out)


def question(model: Any, member: SeedSplit) -> dict[str, Array]:
    """The encoded rows and the options that our `model` was trained with."""
    options = {name: getattr(model, name) for name in _OPTIONS}
    ball = model.threat == Threat(eps=model.threat.eps, category_changes=None)
    usual = all(getattr(model, name, None) == value for name, value in _AS_PUBLISHED.items())
    if not (ball and usual) or None in options.values():
        raise InputError(
            "audit --training: the published method knows only the paper's ball, loss and checkpoint rule, "
            f"and needs all of {', '.join(_OPTIONS)}. Leave those as the paper preset has them."
        )
    arrays = {name: np.array(value) for name, value in options.items()}
    for part in ("train", "validation"):
        cohort = getattr(member.split, part)
        arrays[f"{part}_x"] = model.encode(cohort.frame).numpy()
        arrays[f"{part}_time"] = time_scale(model.state_).scaled(cohort.outcomes.time)[:, None]
        arrays[f"{part}_event"] = cohort.outcomes.event[:, None]
    return arrays | {"eps": np.array(model.threat.eps), "seed": np.array(member.seed)}


def write_outcome(scores: pd.DataFrame, out: Path) -> None:
    """training.csv has every score, and training.md the means over seeds."""
    scores = scores.assign(attack=scores["attack"].where(scores["eps"] > 0, "clean"))
    scores = scores.drop_duplicates(["dataset", "method", "seed", "attack", "eps", "metric"])
    parts = [
        "# SAWAR as published, beside ours",
        f"`{PUBLISHED}` trains on auto_LiRPA's bound of the whole loss, and `sawar` on our closed form. "
        f"Means over {scores['seed'].nunique()} seed(s) on the paper's split, all scored by robustsurv.",
    ]
    labelled = scores.assign(
        column=scores["attack"] + scores["eps"].map(lambda eps: f" {eps:g}" if eps else "")
    )
    for metric, cells in labelled.sort_values("eps", kind="stable").groupby("metric", sort=False):
        values = cells.groupby(["dataset", "method", "column"])["value"]
        means = values.agg(lambda seeds: seeds.mean(skipna=False)).unstack()[cells["column"].unique()]
        parts += [f"## {metric}", means.reset_index().to_markdown(index=False, floatfmt=".3f")]
    out.mkdir(parents=True, exist_ok=True)
    scores.to_csv(out / "training.csv", index=False, float_format="%.6g")
    (out / "training.md").write_text("\n\n".join(parts) + "\n")


def _ask(model: Any, member: SeedSplit, auditor: Auditor) -> Path:
    """Write one seed's question, and give the place of the answer."""
    arrays = question(model, member)
    code = auditor.key("requirements.txt", "networks.py", "train_sawar.py")
    stem = auditor.work / "training" / f"{member.dataset}-{member.seed}-{digest([code, _checksums(arrays)])}"
    np.savez(f"{stem}.question.npz", allow_pickle=False, **arrays)
    return Path(f"{stem}.answer.npz")


def _checksums(arrays: Mapping[str, Array]) -> dict[str, str]:
    return {name: hashlib.sha256(array.tobytes()).hexdigest() for name, array in arrays.items()}
