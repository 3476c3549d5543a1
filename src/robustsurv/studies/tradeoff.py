"""What a defence pays in clean concordance for certified concordance, as its robust weight varies."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Self

import pandas as pd
from matplotlib.figure import Figure
from pydantic import Field, model_validator

from robustsurv.data.catalogue import DATASETS, sound_entry
from robustsurv.data.threat_words import describe_threat
from robustsurv.models.exponential import ExponentialNet
from robustsurv.pages.labels import Label, label_points
from robustsurv.pages.palette import MUTED, RULE, looks
from robustsurv.pages.sheet import house_style
from robustsurv.registry import DEFENCES
from robustsurv.sections import Count, Names, Positive, Section, check_names
from robustsurv.studies.benchmark_splits import benchmark_splits
from robustsurv.studies.folder import StudyFolder
from robustsurv.threat import Threat


class Options(Section):
    """Scores are taken on validation rows, since this is the study from which a weight is chosen."""

    datasets: Names = Field(default=["TRACE", "zinc", "retinopathy", "LeukSurv"])
    defences: Names = Field(default=["sawar", "sawar_chord", "ibp", "separation"])
    weights: list[Annotated[float, Field(gt=0, le=1)]] = Field(default=[0.05, 0.1, 0.25, 0.5], min_length=1)
    eps: Positive = 0.5
    category_changes: Annotated[int, Field(ge=0)] | None = 0
    seeds: Count = 3

    @model_validator(mode="after")
    def _known_names(self) -> Self:
        check_names("dataset", self.datasets, DATASETS, "datasets")
        for name in self.datasets:
            sound_entry(name, "datasets: ")
        check_names("defence", self.defences, DEFENCES, "defences")
        return self

    @property
    def threat(self) -> Threat:
        return Threat(eps=self.eps, category_changes=self.category_changes)


def run(out: Path, options: Options) -> None:
    columns = ["dataset", "method", "robust_weight", "seed", "clean", "certified"]
    scores = pd.DataFrame(
        [row for name in options.datasets for row in _scores(name, options)], columns=columns
    )
    means = (
        scores.groupby(["method", "robust_weight"], sort=False)[["clean", "certified"]].mean().reset_index()
    )
    baseline, best = means.iloc[0], means.loc[means["certified"].idxmax()]
    folder = StudyFolder(out)
    folder.table("scores", scores)
    folder.table("tradeoff", means.round(3), "Mean concordance on validation rows.")
    with house_style():
        folder.figure("tradeoff", _plot(means, options), "Each point is labelled with its robust weight.")
    folder.finish(
        "Clean against certified concordance",
        [
            f"Means over {', '.join(options.datasets)} and {options.seeds} seeds, at eps {options.eps:g}.",
            describe_threat(options.threat),
            f"Undefended, concordance is {baseline.clean:.3f} clean and {baseline.certified:.3f} certified.",
            f"The highest certified concordance is {best.certified:.3f}, by {best.method} at the weight "
            f"{best.robust_weight:g}, where the clean concordance is {best.clean:.3f}.",
        ],
    )


def _scores(dataset: str, options: Options) -> Iterator[tuple[str, str, float, int, float, float]]:
    splits, threat = [split for split, _ in benchmark_splits(dataset, options.seeds)], options.threat
    models = {("baseline", 0.0): ExponentialNet()} | {
        (defence, weight): ExponentialNet(defence=defence, threat=threat, robust_weight=weight)
        for defence in options.defences
        for weight in sorted(options.weights)
    }
    for (method, weight), model in models.items():
        for fitted, split in zip(model.fit_splits(splits, range(options.seeds)), splits, strict=True):
            rows = split.validation
            assert rows is not None
            found = fitted.evaluate(
                rows.frame, rows.outcomes, threat, attacks=["certified"], metrics=["concordance"]
            )
            clean, certified = found["value"]
            yield dataset, method, weight, fitted.seed_, clean, certified


def _plot(means: pd.DataFrame, options: Options) -> Figure:
    figure = Figure(figsize=(6.4, 4.6))
    axes = figure.add_axes((0.09, 0.09, 0.89, 0.82))
    axes.axhline(0.5, color=MUTED, linewidth=0.8, linestyle=":", label="a constant model's certificate")
    lines, labels = [], []
    for method, look in looks(list(means["method"].unique())).items():
        own = means[means["method"] == method]
        lines.append(own[["clean", "certified"]].to_numpy())
        labels += [
            Label(f"{point.robust_weight:g}", (point.clean, point.certified), look.colour, ink=look.colour)
            for point in own.itertuples()
        ]
        axes.plot(*lines[-1].T, label=method, markersize=7, **look.line)
    axes.set(xlabel="Clean concordance", ylabel=f"Certified concordance at eps {options.eps:g}")
    axes.margins(0.08)
    axes.grid(color=RULE)
    figure.legend(loc="upper center", ncols=3)
    label_points(axes, labels, lines, size=8)
    return figure
