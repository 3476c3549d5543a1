"""From parameters to jobs. Nothing here reads a result or imports a numeric library."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from robustsurv.benchmark.dataset_jobs import dataset_jobs, existing_file, sweep_job
from robustsurv.benchmark.job import Job
from robustsurv.benchmark.keys import file_checksum, reachable_code
from robustsurv.benchmark.paths import PACKAGE, PUBLISHED
from robustsurv.benchmark.schema import Parameters
from robustsurv.registry import ATTACKS, DEFENCES, METRICS, MODELS, STUDIES


@dataclass(frozen=True)
class Plan:
    """The jobs of each goal. Each list has inputs before the jobs that read them."""

    benchmark: list[Job]
    studies: list[Job]
    models: list[Job]


def make_plan(parameters: Parameters, tables: Path) -> Plan:
    """Every job, with the summaries going to the folder `tables`."""
    jobs = [job for dataset in parameters.datasets for job in dataset_jobs(parameters, dataset)]
    jobs.append(_tables(parameters, jobs, tables))
    if parameters.recommend:
        jobs += _recommend(parameters, jobs, tables)
    if parameters.report:
        jobs.append(_report(parameters, jobs, tables))
    return Plan(
        benchmark=jobs,
        studies=[_study(name, options, tables) for name, options in parameters.studies.items()],
        models=[job for job in jobs if job.rule in ("download", "split", "train")],
    )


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


def _recommend(parameters: Parameters, jobs: list[Job], destination: Path) -> list[Job]:
    """Sweeps of the validation rows, then the job that chooses by them. It is given no test score."""
    settings = parameters.settings(parameters.datasets[0])
    eps, trains = settings.training.eps, [job for job in jobs if job.rule == "train"]
    validation = parameters.model_copy(
        update={
            "attacks": ["certified"],
            "eps": sorted({0.0, eps}),
            "metrics": ["ibs", "concordance"],
            "scoring": parameters.scoring.model_copy(update={"rows": "validation"}),
        }
    )
    sweeps = [sweep_job(validation, settings, train) for train in trains]
    first = {job.name.split("/")[1]: job for job in trains if 0 in job.inputs["split"].parameters["seeds"]}
    own = {
        "destination": destination.as_posix(),
        "eps": eps,
        "threat": asdict(settings.threat.unit().scaled(eps)),
        "seeds": parameters.seeds,
        "simplest_first": sorted(first, key=lambda method: first[method].cost),
        "featureless": [name for name in first if parameters.method(name).model == "kaplan_meier"],
    }
    inputs = {"table": jobs[0]} | {f"models/{name}": job for name, job in first.items()}
    inputs |= {f"sweep/{job.name}": job for job in sweeps} | {"split": trains[0].inputs["split"]}
    planned = {job.key for job in jobs}
    choice = Job("recommend", "summary", own, inputs, destination=destination, cost=0.5)
    return [*(job for job in sweeps if job.key not in planned), choice]


def _report(parameters: Parameters, jobs: list[Job], destination: Path) -> Job:
    inputs = {job.rule: job for job in jobs if job.rule in ("tables", "recommend")}
    inputs |= {f"describe/{job.name}": job for job in jobs if job.rule == "describe"}
    folders = {f"study/{name}": destination / "studies" / name for name in parameters.studies}
    given = {role: folder for role, folder in folders.items() if (folder / "study.json").is_file()}
    own = {"templates": _checksums(PACKAGE / "report/templates", "*"), "recommend": parameters.recommend}
    cost = 4 * len(parameters.datasets)
    return Job("report", "summary", own, inputs, destination=destination, cost=cost, given=given)


def _study(name: str, options: dict[str, Any], tables: Path) -> Job:
    entry, destination = STUDIES[name], tables / "studies" / name
    modules, reached = [entry.module], reachable_code([entry.module]).sources
    if "robustsurv.models.base" in reached:
        # Its options may name any entry of the registry, and a model loads these tools when they are used.
        modules += [other.module for kind in (MODELS, DEFENCES, ATTACKS, METRICS) for other in kind.values()]
        modules += ["robustsurv.registry", "robustsurv.models.evaluation", "robustsurv.models.radius"]
    if "robustsurv.data.survset" in reached:
        modules.append("robustsurv.data.catalogue")
    given = {}
    if isinstance(options.get("file"), str):
        given["file"] = existing_file(options["file"], f"studies.{name}.file")
        options = options | {"file": given["file"].name}  # so that moving it reruns nothing
    own = {"study": name, "target": entry.target, "options": options, "destination": destination.as_posix()}
    return Job("study", name, own, modules=modules, destination=destination, cost=entry.cost, given=given)


def _shown(parameters: Parameters) -> dict[str, Any]:
    """The parameters that bear on this run's scores, as the results record them."""
    shown = parameters.model_dump(mode="json", exclude={"studies", "report", "recommend"})
    # Without their paths: moving a file changes no score, and a summary may be published.
    shown["files"] = {
        name: file.model_dump(mode="json", exclude={"path"}, exclude_defaults=True)
        for name, file in parameters.files.items()
        if name in parameters.datasets
    }
    for key, used in (("per_dataset", parameters.datasets), ("per_method", parameters.methods)):
        given = getattr(parameters, key)
        shown[key] = {
            name: given[name].model_dump(mode="json", exclude_unset=True) for name in used if name in given
        }
    return shown


def _checksums(folder: Path, pattern: str) -> dict[str, str]:
    return {path.name: file_checksum(path) for path in sorted(folder.glob(pattern)) if path.is_file()}
