"""From parameters to jobs. Nothing here reads a result or imports a numeric library."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from robustsurv.benchmark.job import Job
from robustsurv.benchmark.keys import file_checksum, reachable_code
from robustsurv.benchmark.paths import PACKAGE, PUBLISHED
from robustsurv.benchmark.schema import Parameters, Settings
from robustsurv.data.catalogue import DATASETS
from robustsurv.errors import InputError
from robustsurv.registry import ATTACKS, DEFENCES, METRICS, MODELS, STUDIES

# Seeds train in fixed blocks, so that more seeds leave the finished blocks as they are.
SEEDS_PER_BLOCK = 5
_DEFENCE_OPTIONS = ("robust_weight", "ramp_start", "ramp_length")


@dataclass(frozen=True)
class Plan:
    """Each list has inputs before the jobs that read them."""

    benchmark: list[Job]
    studies: list[Job]


def make_plan(parameters: Parameters, tables: Path) -> Plan:
    """Every job, with the summaries going to the folder `tables`."""
    jobs = [job for dataset in parameters.datasets for job in _dataset_jobs(parameters, dataset)]
    summary = _tables(parameters, jobs, tables)
    jobs.append(summary)
    if parameters.report:
        jobs.append(_report(parameters, jobs, summary))
    return Plan(jobs, [_study(name, options, tables) for name, options in parameters.studies.items()])


def _dataset_jobs(parameters: Parameters, dataset: str) -> Iterator[Job]:
    entry, settings = DATASETS[dataset], parameters.settings(dataset)
    table = Job(
        "download", dataset, {"table": dataset, "checksum": entry.checksum}, rows=entry.rows, cost=0.2
    )
    yield table
    for first in range(0, parameters.seeds, SEEDS_PER_BLOCK):
        seeds = list(range(first, min(first + SEEDS_PER_BLOCK, parameters.seeds)))
        split = _split(table, settings, seeds)
        yield split
        for method in parameters.methods:
            train = _train(parameters, settings, method, split)
            yield train
            yield _sweep(parameters, settings, train)
            if first == 0 and parameters.report:
                yield _describe(parameters, settings, train)


def _split(table: Job, settings: Settings, seeds: list[int]) -> Job:
    dataset, data = table.name, settings.data
    own = {
        "dataset": dataset,
        "seeds": seeds,
        "events": DATASETS[dataset].events,
        "drop": dict.fromkeys(data.drop, "named in data.drop")
        | dict(DATASETS[dataset].leaks if data.drop_leaks else {}),
        **data.model_dump(exclude={"drop", "drop_leaks"}),
    }
    if data.split == "published":
        published = json.loads((PUBLISHED / "sawar_splits.json").read_bytes())
        if dataset not in published:
            raise InputError(f'parameters: data.split: the SAWAR paper has no split of "{dataset}".')
        own["parts"] = published[dataset]
    return Job("split", f"{dataset}/{seeds[0]}-{seeds[-1]}", own, {"table": table}, rows=table.rows, cost=0.3)


def _train(parameters: Parameters, settings: Settings, name: str, split: Job) -> Job:
    method = parameters.method(name)
    model = MODELS[str(method.model)]
    options: dict[str, Any] = {}
    if "network" in model.abilities:
        unused = {"eps"} if method.defence else {"eps", *_DEFENCE_OPTIONS}
        options = settings.training.model_dump(exclude_none=True, exclude=unused) | {
            "device": parameters.device
        }
    if method.defence:
        options |= {
            "defence": method.defence,
            "threat": asdict(settings.threat.unit().scaled(settings.training.eps)),
        }
    options |= method.options
    named = {options.get("defence"), *method.grid.get("defence", ())}
    defences = [entry for defence, entry in DEFENCES.items() if defence in named]
    own = {"model": method.model, "options": options, "code": [entry.target for entry in (model, *defences)]}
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


def _sweep(parameters: Parameters, settings: Settings, train: Job) -> Job:
    attacks = {name: ATTACKS[name] for name in parameters.attacks}
    metrics = {name: METRICS[name] for name in parameters.metrics}
    abilities = MODELS[train.parameters["model"]].abilities
    own = {
        "method": train.name.split("/")[1],
        "attacks": [
            [name, entry.target, sorted(set(entry.needs) - set(abilities))] for name, entry in attacks.items()
        ],
        "metrics": [[name, entry.target, entry.higher_is_better] for name, entry in metrics.items()],
        "eps": parameters.eps,
        "threat": asdict(settings.threat.unit()),
        "scoring": parameters.scoring.model_dump(),
    }
    modules = [entry.module for entry in (*attacks.values(), *metrics.values())]
    if parameters.scoring.exact_seconds:
        modules.append("robustsurv.bounds.exact")
    cost = 0.3 + sum(entry.cost for entry in attacks.values()) * len(parameters.eps) * _size(train) / 50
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


def _tables(parameters: Parameters, jobs: list[Job], destination: Path) -> Job:
    scored = [job for job in jobs if job.rule != "describe"]
    sweeps = {f"sweep/{job.name}": job for job in scored if job.rule == "sweep"}
    own = {
        "destination": destination.as_posix(),
        "parameters": _shown(parameters),
        "metrics": {
            name: [METRICS[name].label, METRICS[name].higher_is_better] for name in parameters.metrics
        },
        "cells": {
            role: {
                "dataset": job.name.split("/")[0],
                "method": job.parameters["method"],
                "seeds": job.inputs["split"].parameters["seeds"],
            }
            for role, job in sweeps.items()
        },
        "code": dict(sorted(item for job in scored for item in job.code.sources.items())),
        "libraries": dict(sorted(item for job in scored for item in job.code.libraries.items())),
        "published": _checksums(PUBLISHED, "*.csv"),
    }
    splits = {f"split/{job.name}": job for job in scored if job.rule == "split"}
    return Job("tables", "summary", own, splits | sweeps, destination=destination, cost=2)


def _report(parameters: Parameters, jobs: list[Job], tables: Job) -> Job:
    inputs = {"tables": tables} | {f"describe/{job.name}": job for job in jobs if job.rule == "describe"}
    own = {"templates": _checksums(PACKAGE / "report/templates", "*")}
    return Job(
        "report", "summary", own, inputs, destination=tables.destination, cost=4 * len(parameters.datasets)
    )


def _study(name: str, options: dict[str, Any], tables: Path) -> Job:
    entry, destination = STUDIES[name], tables / "studies" / name
    modules = [entry.module]
    if "robustsurv.models.base" in reachable_code(modules).sources:
        # Its options may name any model or defence.
        modules += [other.module for other in (*MODELS.values(), *DEFENCES.values())]
    own = {"study": name, "target": entry.target, "options": options, "destination": destination.as_posix()}
    return Job("study", name, own, modules=modules, destination=destination, cost=entry.cost)


def _shown(parameters: Parameters) -> dict[str, Any]:
    """The parameters that bear on this run's scores, as the results record them."""
    shown = parameters.model_dump(mode="json", exclude={"studies", "report"})
    for key, used in (("per_dataset", parameters.datasets), ("per_method", parameters.methods)):
        given = getattr(parameters, key)
        shown[key] = {
            name: given[name].model_dump(mode="json", exclude_unset=True) for name in used if name in given
        }
    return shown


def _checksums(folder: Path, pattern: str) -> dict[str, str]:
    return {path.name: file_checksum(path) for path in sorted(folder.glob(pattern)) if path.is_file()}
