"""Whether a patient's history predicts better than the latest visit alone, on two public cohorts."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from pydantic import Field

from robustsurv.data.visits import Visits, assign_patients, load_aids, load_pbc
from robustsurv.metrics.brier_score import brier_times, integrated_brier
from robustsurv.metrics.harrell import concordance
from robustsurv.models.base import SurvivalModel
from robustsurv.models.cox import Cox
from robustsurv.models.dsm import DeepSurvivalMachines
from robustsurv.models.kaplan_meier import KaplanMeier
from robustsurv.models.recurrent import RecurrentCox, RecurrentSurvivalMachines
from robustsurv.pages.sheet import house_style
from robustsurv.sections import Count, Section
from robustsurv.studies.folder import StudyFolder

Cell = Literal["rnn", "lstm", "gru"]
METRICS = {"concordance": "Concordance (higher is better)", "ibs": "Integrated Brier score (lower is better)"}
FAMILIES = {"Cox": (Cox, RecurrentCox), "DSM": (DeepSurvivalMachines, RecurrentSurvivalMachines)}
_LAST_VISIT = "last visit"


@dataclass(frozen=True)
class VisitTable:
    """`skewed` columns enter as logarithms."""

    load: Callable[[], tuple[pd.DataFrame, pd.DataFrame]]
    description: str
    skewed: tuple[str, ...] = ()


SOURCES = {
    "pbc": VisitTable(
        load_pbc,
        "the Mayo Clinic's trial in primary biliary cirrhosis",
        ("bili", "chol", "alk.phos", "ast", "protime"),
    ),
    "aids": VisitTable(load_aids, "a trial of ddI against ddC in HIV infection"),
}


class Options(Section):
    datasets: Annotated[tuple[Literal["pbc", "aids"], ...], Field(min_length=1)] = ("pbc", "aids")
    cells: Annotated[tuple[Cell, ...], Field(min_length=1)] = ("rnn", "lstm", "gru")
    splits: Annotated[Count, Field(ge=2)] = 5


def run(out: Path, options: Options) -> None:
    rows, text = [], []
    for name in dict.fromkeys(options.datasets):
        source = SOURCES[name]
        X, y = source.load()
        X = X.assign(**{column: np.log(X[column]) for column in source.skewed})
        text.append(f"{name} is {source.description}: {len(X):,} visits of {X['id'].nunique()} patients.")
        rows += [{"dataset": name, **row} for row in score_folds(X, y, options)]
    scores = pd.DataFrame(rows)
    summary = summarise(scores)
    folder = StudyFolder(out)
    folder.table("splits", scores)
    folder.table(
        "scores",
        summary,
        f"Means over {options.splits} folds of patients. Each visit of a test patient predicts the time that "
        "remains. A change is against the same family on the last visit alone, with its standard error over "
        "the folds, which share training patients, so it is a rough guide.",
    )
    with house_style():
        folder.figure("scores", draw(scores), "Each fold (small dots) and their mean (large dots).")
    folder.finish("Time-varying covariates", text + list(_verdicts(summary)))


def score_folds(X: pd.DataFrame, y: pd.DataFrame, options: Options) -> Iterator[dict[str, Any]]:
    """Every model's scores on each fold's visits, after training on the other folds' patients."""
    visits = Visits.of(X, "id", "visit")
    cohort, X, y = visits.cohort(y), X.iloc[visits.order], y.iloc[visits.order]
    fold = assign_patients(cohort, [1 / options.splits] * options.splits, seed=0)
    for split in range(options.splits):
        held = fold == split
        train, test = cohort[~held], cohort[held]
        # The static models see each visit as the recurrent ones do, with earlier values carried forward.
        fitted: dict[tuple[str, str], tuple[SurvivalModel, pd.DataFrame]] = {
            ("Kaplan-Meier", "nothing"): (KaplanMeier().fit(train.frame, train.outcomes), test.frame)
        }
        for family, (static, recurrent) in FAMILIES.items():
            model = static(random_state=split).fit(train.frame, train.outcomes, groups=train.patient)
            fitted[family, _LAST_VISIT] = model, test.frame
            for cell in dict.fromkeys(options.cells):
                model = recurrent(cell=cell, random_state=split).fit(X[~held], y[~held])
                fitted[family, cell.upper()] = model, X[held]
        times = brier_times(train.outcomes, test.outcomes)
        for (family, reads), (model, rows) in fitted.items():
            forecast = model.forecast(rows)
            yield {
                "model": family,
                "input": reads,
                "split": split,
                "concordance": concordance(test.outcomes, forecast.risk),
                "ibs": integrated_brier(train.outcomes, test.outcomes, forecast.survival(times), times),
            }


def summarise(scores: pd.DataFrame) -> pd.DataFrame:
    """Mean scores, and each recurrent model's paired change from its family's last-visit baseline."""
    keys = ["dataset", "model", "input"]
    last = scores[scores["input"] == _LAST_VISIT]
    paired = scores.merge(last, how="left", on=["dataset", "model", "split"], suffixes=("", "_last"))
    columns = {}
    for metric in METRICS:
        paired["change"] = (paired[metric] - paired[f"{metric}_last"]).where(paired["input"] != _LAST_VISIT)
        groups = paired.groupby(keys, sort=False)
        columns[metric] = groups[metric].mean()
        columns[f"{metric}_change"] = groups["change"].mean()
        columns[f"{metric}_error"] = groups["change"].sem()
    return pd.DataFrame(columns).round(4).reset_index()


def draw(scores: pd.DataFrame) -> Figure:
    datasets = scores.groupby("dataset", sort=False)
    figure = Figure(figsize=(8, 2.9 * len(datasets)), layout="constrained")
    panels = figure.subplots(len(datasets), len(METRICS), sharey=True, squeeze=False)
    for row, (name, table) in zip(panels, datasets, strict=True):
        models = table[table["model"].isin(FAMILIES)].groupby(["model", "input"], sort=False)
        for axes, (metric, label) in zip(row, METRICS.items(), strict=True):
            for height, ((_, reads), own) in enumerate(models):
                colour = "C1" if reads == _LAST_VISIT else "C0"
                axes.plot(own[metric], [-height] * len(own), "o", color=colour, markersize=4, alpha=0.35)
                axes.plot(own[metric].mean(), -height, "o", color=colour, markersize=8)
            axes.set_yticks(-np.arange(len(models)), [", ".join(key) for key, _ in models])
            axes.set_xlabel(label)
            axes.grid(axis="x")
            axes.locator_params(axis="x", nbins=5)
        row[0].set_title(name)
    return figure


def _verdicts(summary: pd.DataFrame) -> Iterator[str]:
    for name, table in summary.dropna().groupby("dataset", sort=False):
        for metric, label, sign in (("concordance", "concordance", 1), ("ibs", "integrated Brier score", -1)):
            change, margin = table[f"{metric}_change"], 2 * table[f"{metric}_error"]
            yield (
                f"On {name}, history changes the {label} by {change.min():+.3f} to {change.max():+.3f}. By "
                f"more than two standard errors, {(sign * change > margin).sum()} of {len(table)} recurrent "
                f"models are better than their last-visit baseline, and {(sign * change < -margin).sum()} "
                "worse."
            )
