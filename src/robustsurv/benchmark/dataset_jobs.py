"""The jobs of one dataset, from its table to its scores."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from robustsurv.benchmark.job import Job
from robustsurv.benchmark.paths import PUBLISHED
from robustsurv.benchmark.schema import Parameters, Settings
from robustsurv.data.catalogue import DATASETS, sound_entry
from robustsurv.errors import InputError
from robustsurv.registry import ATTACKS, DEFENCES, METRICS, MODELS

# Seeds train in fixed blocks, so that more seeds leave the finished blocks as they are.
SEEDS_PER_BLOCK = 5
_DEFENCE_OPTIONS = ("robust_weight", "ramp_start", "ramp_length")
# Planning does not open a user's file, so its size stands in for its number of rows.
_BYTES_PER_ROW = 80


def dataset_jobs(parameters: Parameters, dataset: str) -> Iterator[Job]:
    settings, table = parameters.settings(dataset), _table(parameters, dataset)
    yield table
    for first in range(0, parameters.seeds, SEEDS_PER_BLOCK):
        seeds = list(range(first, min(first + SEEDS_PER_BLOCK, parameters.seeds)))
        split = _split(table, settings, seeds)
        yield split
        for method in parameters.methods:
            train = _train(parameters, settings, method, split)
            yield train
            yield sweep_job(parameters, settings, train)
            if first == 0 and parameters.report:
                yield _describe(parameters, settings, train)


def existing_file(path: str, key: str) -> Path:
    if not Path(path).is_file():
        raise InputError(f"parameters: {key}: there is no file {path}.")
    return Path(path)


def _table(parameters: Parameters, dataset: str) -> Job:
    if dataset in DATASETS:
        return _catalogue_table(parameters, dataset)
    file = parameters.files[dataset]
    path = existing_file(file.path, f"files.{dataset}.path")
    own = {"format": path.suffix.lower(), "options": file.model_dump(exclude={"path"}, exclude_defaults=True)}
    modules, rows = ["robustsurv.benchmark.stages.cohort_file"], path.stat().st_size // _BYTES_PER_ROW
    return Job("download", dataset, own, modules=modules, rows=rows, cost=0.5, given={"file": path})


def _catalogue_table(parameters: Parameters, dataset: str) -> Job:
    entry, published = DATASETS[dataset], parameters.settings(dataset).data.split == "published"
    if not (published and parameters.scoring.protocol == "published"):
        sound_entry(dataset, "parameters: datasets: ")
    if not published and dataset not in parameters.per_dataset:
        # Settings left under the name of the table that this one replaces would be ignored in silence.
        for name in parameters.per_dataset.keys() & DATASETS:
            if DATASETS[name].replacement == dataset:
                sound_entry(name, "parameters: per_dataset: ")
    own: dict[str, Any] = {"table": dataset, "checksum": entry.checksum}
    if not published:  # the published split is one of SurvSet's own rows and values
        own["mends"] = asdict(entry.mends)
    return Job("download", dataset, own, rows=entry.rows, cost=0.2)


def _split(table: Job, settings: Settings, seeds: list[int]) -> Job:
    dataset, data = table.name, settings.data
    entry = DATASETS.get(dataset)
    own = {
        "dataset": dataset,
        "seeds": seeds,
        "events": entry.events if entry else (1,),
        "drop": dict.fromkeys(data.drop, "named in data.drop")
        | (entry.removed if entry and data.drop_leaks else {}),
        **data.model_dump(exclude={"drop", "drop_leaks"}),
    }
    if data.split == "published":
        published = json.loads((PUBLISHED / "sawar_splits.json").read_bytes())
        if dataset not in published:
            raise InputError(
                f'parameters: data.split: the SAWAR paper has no split of "{dataset}". '
                "Leave it out, or run the paper's tables with --preset paper."
            )
        own["parts"] = published[dataset]
    return Job("split", f"{dataset}/{seeds[0]}-{seeds[-1]}", own, {"table": table}, rows=table.rows, cost=0.3)


def _train(parameters: Parameters, settings: Settings, name: str, split: Job) -> Job:
    method = parameters.method(name)
    model = MODELS[str(method.model)]
    named = {method.options.get("defence", method.defence), *method.grid.get("defence", ())}
    defences = [entry for defence, entry in DEFENCES.items() if defence in named]
    options: dict[str, Any] = {}
    if model.network:
        unused = {"eps"} if defences else {"eps", *_DEFENCE_OPTIONS}
        options = settings.training.model_dump(exclude_none=True, exclude=unused) | {
            "device": parameters.device
        }
    if defences:
        options |= {
            "defence": method.defence,
            "threat": asdict(settings.threat.unit().scaled(settings.training.eps)),
        }
    options |= method.options
    own: dict[str, Any] = {
        "model": method.model,
        "options": options,
        "code": [entry.target for entry in (model, *defences)],
    }
    modules = [entry.module for entry in (model, *defences)]
    cost = model.cost * max((entry.cost for entry in defences), default=1)
    if method.grid:
        own |= {"grid": method.grid, "folds": method.folds}
        modules.append("robustsurv.analysis.selection")
        for values in method.grid.values():
            cost *= len(values)
        cost *= method.folds
    dataset, seeds = split.name.split("/")
    cost *= _size(split)
    return Job(
        "train", f"{dataset}/{name}/{seeds}", own, {"split": split}, modules, rows=split.rows, cost=0.3 + cost
    )


def sweep_job(parameters: Parameters, settings: Settings, train: Job) -> Job:
    attacks = {name: ATTACKS[name] for name in parameters.attacks}
    metrics = {name: METRICS[name] for name in parameters.metrics}
    own = {
        "method": train.name.split("/")[1],
        "attacks": [[name, entry.target, entry.needs] for name, entry in attacks.items()],
        "metrics": [[name, entry.target, entry.higher_is_better] for name, entry in metrics.items()],
        "eps": parameters.eps,
        "threat": asdict(settings.threat.unit()),
        "scoring": parameters.scoring.model_dump(),
    }
    modules = [entry.module for entry in (*attacks.values(), *metrics.values())]
    cost = 0.3 + sum(entry.cost for entry in attacks.values()) * len(parameters.eps) * _size(train) / 50
    if parameters.scoring.exact_seconds:
        modules.append("robustsurv.bounds.exact")
        scored = train.rows * max(settings.data.shares[1:]) * len(train.inputs["split"].parameters["seeds"])
        cost += parameters.scoring.exact_seconds * scored * len(parameters.eps)
    return Job(
        "sweep", train.name, own, {**train.inputs, "models": train}, modules, rows=train.rows, cost=cost
    )


def _describe(parameters: Parameters, settings: Settings, train: Job) -> Job:
    dataset, method, _ = train.name.split("/")
    own = {
        "method": method,
        "eps": parameters.eps,
        "training_eps": settings.training.eps,
        "threat": asdict(settings.threat.unit()),
        "scoring": parameters.scoring.model_dump(),
    }
    return Job(
        "describe", f"{dataset}/{method}", own, {**train.inputs, "models": train}, rows=train.rows, cost=0.5
    )


def _size(job: Job) -> float:
    """Rough seconds for the job's seeds of a plain network."""
    seeds = job.inputs.get("split", job).parameters["seeds"]
    return (0.4 + job.rows / 5000) * (1 + len(seeds) / 3)
