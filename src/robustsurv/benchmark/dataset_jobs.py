"""The jobs of one dataset, from its table to its scores, and whether the threat fits its columns."""

import json
import pickletools
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from functools import cache, cached_property
from importlib.resources import files
from pathlib import Path
from typing import Any

from robustsurv.benchmark.job import Job
from robustsurv.benchmark.parameters import Parameters
from robustsurv.benchmark.paths import PUBLISHED
from robustsurv.benchmark.specs.base import MethodSpec
from robustsurv.benchmark.specs.data import CatalogueSpec, FileSpec, RecipeSpec, SplitSpec, TableSpec
from robustsurv.benchmark.specs.faults import FaultsSpec, SizedFault, multiple_of
from robustsurv.benchmark.specs.replicated import ReplicatedSpec
from robustsurv.benchmark.specs.scores import DescribeSpec, SweepSpec
from robustsurv.benchmark.specs.train import TrainSpec
from robustsurv.data.catalogue import DATASETS, REPLICATED, sound_entry
from robustsurv.data.files.options import sas_catalog
from robustsurv.errors import InputError, unknown
from robustsurv.methods.definition import MethodDefinition, scoring_cost
from robustsurv.methods.settings import PluginTraits, Settings
from robustsurv.registry import MODELS

# Seeds train in fixed blocks, so that more seeds leave the finished blocks as they are.
SEEDS_PER_BLOCK = 5
# Planning does not open a user's file, so its size stands in for its number of rows.
_BYTES_PER_ROW = 80
# At these sizes a GPU was measured to gain: a layer's neurons, a stack's networks, and the rows of a bound.
# See docs/performance.md.
_GPU_WIDTH, _GPU_STACK, _GPU_ROWS = 512, 100, 50_000
# SurvSet's prefixes of a number and of a category.
_NUMBER, _CATEGORY = "num_", "fac_"


@dataclass(frozen=True)
class DatasetPlanner:
    """`traits` describes each plug-in, by its key in the parameters."""

    dataset: str
    parameters: Parameters
    traits: Mapping[str, PluginTraits]
    project: Path

    @cached_property
    def settings(self) -> Settings:
        return self.parameters.settings(self.dataset)

    @property
    def competing(self) -> bool:
        if self.dataset in DATASETS:
            return DATASETS[self.dataset].recipe is not None
        return self.parameters.files[self.dataset].competing

    def jobs(self) -> Iterator[Job[Any]]:
        parameters = self.parameters
        if self.competing and parameters.scoring.protocol == "published":
            raise InputError(
                f'parameters: scoring.protocol: causes compete in "{self.dataset}", and the published '
                "protocol has no scores for that. Use the default one."
            )
        yield (table := self._catalogue_table() if self.dataset in DATASETS else self._file_table())
        for first in range(0, parameters.seeds, SEEDS_PER_BLOCK):
            seeds = tuple(range(first, min(first + SEEDS_PER_BLOCK, parameters.seeds)))
            yield (split := self._split(table, seeds))
            for method in parameters.methods:
                yield (train := self._train(method, split))
                yield self.sweep(train)
                if parameters.faults:
                    yield self._faults(table, train)
                if first == 0 and parameters.report:
                    yield self._describe(train)

    def sweep(self, train: Job[TrainSpec]) -> Job[SweepSpec]:
        parameters, scoring = self.parameters, self.parameters.scoring
        spec = SweepSpec(
            **self._threatened(train),
            attacks=parameters.chosen("attack"),
            metrics=parameters.chosen("metric"),
            protocol=scoring.protocol,
            exact_seconds=scoring.exact_seconds,
            headline_eps=self.settings.training.eps,
            device=parameters.device if self._sweep_gains(train) else "cpu",
        )
        cost = 0.3 + scoring_cost(spec.attacks, spec.model) * len(spec.eps) * _size(train)
        cost *= 1 + 2 * self.competing
        if scoring.exact_seconds:
            scored = train.rows * max(self.settings.data.shares[1:]) * len(spec.seeds)
            cost += scoring.exact_seconds * scored * len(spec.eps)
        return Job(spec, [*train.inputs, train], self.project, rows=train.rows, cost=cost)

    def _sweep_gains(self, train: Job[TrainSpec]) -> bool:
        """Whether a GPU is the faster place for the sweep. Its metrics stay on the CPU, as a solver does."""
        spec, scoring = train.spec, self.parameters.scoring
        network = spec.model in MODELS and MODELS[spec.model].network and not self.competing
        scored = train.rows * self.settings.data.shares[1 if scoring.rows == "validation" else 2]
        return network and not scoring.exact_seconds and scored >= _GPU_ROWS

    def _faults(self, table: Job[Any], train: Job[TrainSpec]) -> Job[FaultsSpec]:
        parameters, second = self.parameters, [table] * (self.dataset in REPLICATED)
        faults = [
            SizedFault(
                **dict(fault), size=multiple_of(parameters.fault_size(fault.name, self.traits), multiple)
            )
            for fault in parameters.chosen("fault")
            for multiple in parameters.fault_multiples
        ]
        spec = FaultsSpec(
            **self._trained(train),
            second=table.folder if second else None,
            faults=faults,
            metrics=[parameters.named("metric", name) for name in parameters.fault_metrics],
            protocol=parameters.scoring.protocol,
        )
        cost = 0.3 + len(faults) * _size(train) / 20
        return Job(spec, [*second, *train.inputs, train], self.project, rows=train.rows, cost=cost)

    def _file_table(self) -> Job[FileSpec]:
        file = self.parameters.files[self.dataset]
        path = existing_file(file.path, f"files.{self.dataset}.path")
        options = file.model_dump(exclude={"path"}, exclude_defaults=True)
        spec = FileSpec(dataset=self.dataset, file=path, format=path.suffix.lower(), options=options)
        given = {"file": path} | ({"catalog": catalog} if (catalog := sas_catalog(path)) else {})
        return Job(spec, given=given, rows=path.stat().st_size // _BYTES_PER_ROW, cost=0.5)

    def _catalogue_table(self) -> Job[Any]:
        dataset, parameters = self.dataset, self.parameters
        entry, published = DATASETS[dataset], self.settings.data.split == "published"
        if entry.recipe:
            made = RecipeSpec(dataset=dataset, checksum=entry.checksum, recipe=asdict(entry.recipe))
            return Job(made, rows=entry.rows, cost=0.2)
        if pairs := REPLICATED.get(dataset):
            spec = ReplicatedSpec(
                dataset=dataset, checksum=pairs.checksum, once=pairs.once, twice=pairs.twice
            )
            return Job(spec, rows=entry.rows, cost=0.5)
        if not (published and parameters.scoring.protocol == "published"):
            sound_entry(dataset, "parameters: datasets: ")
        if not published and dataset not in parameters.per_dataset:
            # Settings left under the name of the table that this one replaces would be ignored in silence.
            for name in parameters.per_dataset.keys() & DATASETS:
                if DATASETS[name].replacement == dataset:
                    sound_entry(name, "parameters: per_dataset: ")
        # The published split is one of SurvSet's own rows and values.
        mends = None if published else asdict(entry.mends)
        return Job(
            CatalogueSpec(dataset=dataset, checksum=entry.checksum, mends=mends), rows=entry.rows, cost=0.2
        )

    def _split(self, table: Job[TableSpec], seeds: tuple[int, ...]) -> Job[SplitSpec]:
        data, entry = self.settings.data, DATASETS.get(self.dataset)
        spec = SplitSpec(
            dataset=self.dataset,
            seeds=seeds,
            table=table.folder,
            events=entry.events if entry else (1,),
            competing=(2,) if self.competing else (),
            drop=dict.fromkeys(data.drop, "named in data.drop")
            | (entry.removed if entry and data.drop_leaks else {}),
            published=_published_parts(self.dataset) if data.split == "published" else None,
            impute=data.impute or "mean",
            **data.model_dump(include={"shares", "scale", "time_divisor"}),
        )
        return Job(spec, [table], rows=table.rows, cost=0.3)

    def _train(self, name: str, split: Job[SplitSpec]) -> Job[TrainSpec]:
        method = self.parameters.definition(name, self.settings, self.traits, self.competing)
        chosen = "device" in self.parameters.method(name).options
        if "device" in method.options and not (chosen or _training_gains(method, len(split.spec.seeds))):
            method = method.model_copy(update={"options": method.options | {"device": "cpu"}})
        spec = TrainSpec(dataset=self.dataset, seeds=split.spec.seeds, split=split.folder, **dict(method))
        return Job(spec, [split], self.project, rows=split.rows, cost=0.3 + method.cost * _size(split))

    def _describe(self, train: Job[TrainSpec]) -> Job[DescribeSpec]:
        spec = DescribeSpec(**self._threatened(train), training_eps=self.settings.training.eps)
        return Job(spec, [*train.inputs, train], self.project, rows=train.rows, cost=0.5)

    def _trained(self, train: Job[TrainSpec]) -> dict[str, Any]:
        return {field: getattr(train.spec, field) for field in MethodSpec.model_fields} | {
            "models": train.folder,
            "rows": self.parameters.scoring.rows,
        }

    def _threatened(self, train: Job[TrainSpec]) -> dict[str, Any]:
        return self._trained(train) | {"threat": self.settings.threat.unit(), "eps": self.parameters.eps}


def existing_file(path: str, key: str) -> Path:
    if not Path(path).is_file():
        raise InputError(f"parameters: {key}: there is no file {path}.")
    return Path(path)


def _published_parts(dataset: str) -> str:
    published = json.loads((PUBLISHED / "sawar_splits.json").read_bytes())
    if dataset not in published:
        raise InputError(
            f'parameters: data.split: the SAWAR paper has no split of "{dataset}". '
            "Leave it out, or run the paper's tables with --preset paper."
        )
    return published[dataset]


def _size(job: Job[Any]) -> float:
    """Rough seconds for the job's seeds of a plain network."""
    return (0.4 + job.rows / 5000) * (1 + len(job.spec.seeds) / 3)


def _training_gains(method: MethodDefinition, seeds: int) -> bool:
    """Whether a GPU is the faster place to train. A small step only waits for launches."""
    if method.model not in MODELS:  # the size of a user's network is not known
        return True
    widths = [max(hidden or [0]) for hidden in method.tried("hidden") if isinstance(hidden, list | tuple)]
    return max(widths, default=0) >= _GPU_WIDTH or seeds * method.stacked >= _GPU_STACK


def check_threats(parameters: Parameters) -> None:
    """One line for each dataset at fault. Planning does not open a user's file, so its jobs check that."""
    problems = []
    for dataset in (name for name in parameters.datasets if name in DATASETS):
        if problem := next(_problems(dataset, parameters.settings(dataset)), None):
            problems.append(f"parameters of {dataset}: {problem}")
    if problems:
        raise InputError("\n".join(problems))


@cache
def table_columns(dataset: str) -> tuple[str, ...]:
    """The features of a catalogue table. Loading it would import pandas, so its pickle is only scanned."""
    if recipe := DATASETS[dataset].recipe:
        return recipe.columns
    if pairs := REPLICATED.get(dataset):
        return pairs.once + pairs.twice
    file = files("SurvSet").joinpath("resources", "pickles", f"{dataset}.pickle")
    texts = (text for _, text, _ in pickletools.genops(file.read_bytes()) if isinstance(text, str))
    return tuple(dict.fromkeys(text for text in texts if text.startswith((_NUMBER, _CATEGORY))))


def _problems(dataset: str, settings: Settings) -> Iterator[str]:
    threat, data = settings.threat, settings.data
    named = [(key, name) for key in ("tolerance", "ranges", "fixed") for name in getattr(threat, key)]
    if not (named or threat.category_changes):
        return
    dropped = dict.fromkeys(data.drop, "data.drop")
    dropped |= dict.fromkeys(DATASETS[dataset].removed if data.drop_leaks else (), "data.drop_leaks")
    columns = [name for name in table_columns(dataset) if name not in dropped]
    for key, name in named:
        if name in dropped:
            yield f'threat.{key}: {dropped[name]} removes "{name}". Leave it out of the threat.'
        elif name not in columns:
            yield f"threat.{key}: {unknown('column', name, columns)} per_dataset gives each table its threat."
        elif key != "fixed" and name.startswith(_CATEGORY):
            yield f'threat.{key}: "{name}" is categorical, so it has no amount. Use threat.category_changes.'
    if threat.category_changes and not any(name.startswith(_CATEGORY) for name in columns):
        yield (
            "threat.category_changes is set, but no column is categorical. Leave the dataset out, or set "
            f"per_dataset.{dataset}.threat.category_changes=0."
        )
