"""The keys of params.yaml and their valid values. docs/parameters.md explains them."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from robustsurv.assessment.settings import AssessmentOptions, AssessmentParameters
from robustsurv.benchmark.paths import page_names
from robustsurv.data.catalogue import DATASETS
from robustsurv.data.files.options import CohortOptions
from robustsurv.errors import InputError
from robustsurv.methods.definition import Named
from robustsurv.methods.settings import Settings
from robustsurv.registry import ATTACKS, METRICS, STUDIES
from robustsurv.sections import Name, Names, Section, Size, check_names, distinct


def _absolute(path: str) -> str:
    """Parameters are first checked where the user ran the command; jobs run in --dir."""
    return str(Path(path).expanduser().absolute())


def _absolute_file(options: dict[str, Any]) -> dict[str, Any]:
    return options | {"file": _absolute(options["file"])} if isinstance(options.get("file"), str) else options


class File(Section, CohortOptions):
    """A user's own table. docs/cohorts.md explains the options."""

    path: Annotated[str, AfterValidator(_absolute)]


class Parameters(AssessmentParameters):
    datasets: Names
    seeds: Annotated[int, Field(ge=1, le=1000, strict=True)]
    attacks: Names
    eps: Annotated[list[Size], Field(min_length=1), AfterValidator(distinct), AfterValidator(sorted)]
    metrics: Names
    report: bool = True
    recommend: bool = False
    files: dict[Name, File] = {}
    per_dataset: dict[str, Settings] = {}
    studies: dict[str, Annotated[dict[str, Any], AfterValidator(_absolute_file)]] = {}

    @property
    def pages(self) -> dict[str, str]:
        """The name of each page, by the rule that writes it."""
        return page_names(self.assessment.page if self.recommend else AssessmentOptions().page)

    @model_validator(mode="after")
    def _known_names(self) -> Self:
        for name in self.files.keys() & DATASETS:
            raise InputError(f'files: "{name}" is a dataset of the catalogue. Give the file another name.')
        check_names("dataset", self.datasets, [*DATASETS, *self.files], "datasets")
        check_names("dataset", self.per_dataset, [*DATASETS, *self.files], "per_dataset")
        if self.recommend and len(self.datasets) > 1:
            raise InputError("recommend: a model is recommended for one dataset. List only one.")
        check_names("attack", self.attacks, [*ATTACKS, *self.per_attack], "attacks")
        check_names("metric", self.metrics, [*METRICS, *self.per_metric], "metrics")
        check_result_names(self.attacks, self.metrics)
        check_names("study", self.studies, STUDIES, "studies")
        return self

    def settings(self, dataset: str) -> Settings:
        """The top-level settings, with those of `per_dataset` laid over them."""
        shared = self.model_dump(include=set(Settings.model_fields))
        own = self.per_dataset.get(dataset, Settings()).model_dump(exclude_unset=True)
        return Settings(**{group: keys | own.get(group, {}) for group, keys in shared.items()})

    def chosen(self, kind: str) -> list[Named]:
        """The run's attacks or metrics."""
        return [self.named(kind, name) for name in getattr(self, f"{kind}s")]


def check_result_names(attacks: Sequence[str], metrics: Sequence[str]) -> None:
    """Refuse names under which one result would overwrite another, also where file names ignore case."""
    for key, names, taken, meaning in (
        ("attacks", attacks, "clean", "the scores without an attack"),
        ("metrics", metrics, "missing_scores", "the count of gaps in metrics.json"),
        ("metrics", metrics, "inapplicable_scores", "a count in metrics.json"),
    ):
        if taken in names:
            raise InputError(f'{key}: "{taken}" already stands for {meaning}. Give yours another name.')
    tables = [
        ("held_out", "the table of held-out datasets"),
        ("paper_comparison", "the comparison with the paper"),
        *((f"ranks_{attack}", f'the ranks under "{attack}"') for attack in attacks),
        *((f"{m}_{a}", f'the scores of "{m}" under "{a}"') for m, a in product(metrics, attacks)),
    ]
    owners: dict[str, str] = {}
    for name, table in tables:
        if (owner := owners.setdefault(name.lower(), table)) != table:
            raise InputError(
                f"attacks and metrics: {owner} and {table} would share the file tables/{name}.csv. "
                "Give your attack or metric another name."
            )
