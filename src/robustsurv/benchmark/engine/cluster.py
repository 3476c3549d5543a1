"""What each job asks of a cluster, on which partition, and in which group. None of it enters a job's key.

A dataset's short jobs are packed into groups, so that the queue sees a few longer ones.
"""

import math
import shlex
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from ruamel.yaml import YAML, YAMLError

from robustsurv.benchmark.job import Job
from robustsurv.benchmark.paths import WORKFLOW
from robustsurv.errors import InputError
from robustsurv.methods.definition import MethodDefinition
from robustsurv.sections import Count, Section

# In the planner's rough seconds, which are about a minute on a core. A group takes ten seconds to start.
GROUP_COST = 300
SETTINGS_FILE = Path("profiles/cluster.yaml")
# Two Snakemake processes and the numeric libraries, with room for PyTorch's larger CUDA build.
_BASE_MB = 2000
_CUDA_MB = 4000
_STUDY_MB = 4000
_MB_PER_ROW = 0.1
# A growing forest holds two curves at every node, and the leaves' curves are copied as they are saved.
_BYTES_PER_LEAF_AND_TIME = 64
_STARTUP_MINUTES = 10
# `Job.cost` is rough, and nodes are shared. A generous limit costs little, and a tight one the whole job.
_SLACK = 20


def pack(jobs: Iterable[Job[Any]], place: Callable[[Job[Any]], object]) -> dict[str, list[Job[Any]]]:
    """The groups by name. Jobs share one only if `place` is the same for them.

    A job that scores stays with its training if both fit. Otherwise it joins only other such jobs, or two
    groups could wait for each other.
    """
    chains: dict[Job[Any], list[Job[Any]]] = {}
    for job in jobs:
        if job.rule in ("train", "sweep", "faults"):
            train = job.inputs[-1]
            follows = (
                train in chains and place(train) == place(job) and _cost([*chains[train], job]) <= GROUP_COST
            )
            chains.setdefault(train if follows else job, []).append(job)
    bins: dict[tuple[str, object], list[list[Job[Any]]]] = defaultdict(list)
    for chain in sorted(chains.values(), key=_cost, reverse=True):
        own = bins[chain[0].spec.dataset, (place(chain[0]), chain[0].rule)]
        fitting = next((group for group in own if _cost(group) + _cost(chain) <= GROUP_COST), None)
        if fitting is None:
            own.append(list(chain))
        else:
            fitting += chain
    groups = (group for own in bins.values() for group in own)
    return {f"{group[0].spec.dataset}-{number}": group for number, group in enumerate(groups)}


def _cost(jobs: list[Job[Any]]) -> float:
    return sum(job.cost for job in jobs)


class Site(Section):
    """The keys of profiles/cluster.yaml."""

    account: str | None = None
    qos: str | None = None
    cpu_partition: str | None = None
    gpu_partition: str = "gpu"
    max_memory_mb: Count = 64000
    max_minutes: Count = 1440


def read_site(project: Path) -> Site:
    """The project's own profiles/cluster.yaml, or else the package's."""
    path = project / SETTINGS_FILE if (project / SETTINGS_FILE).exists() else WORKFLOW / SETTINGS_FILE
    try:
        return Site.model_validate(YAML(typ="safe", pure=True).load(path) or {})
    except YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from None
    except ValidationError as error:
        problem = error.errors()[0]
        cause = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "string_type":
            cause = "give one name, in quotes if it is a number."
        raise InputError(": ".join(map(str, [path, *problem["loc"], cause]))) from None


def devices(job: Job[Any]) -> set[str]:
    """Where a job trains or attacks its networks. Any other job has no device."""
    if job.rule == "sweep":
        return {job.spec.device} - {"cpu"}
    trained = _methods(job) if job.rule in ("train", "recommend") else []
    return {device for method in trained for device in method.tried("device") if device}


def uses_cuda(job: Job[Any]) -> bool:
    return bool(devices(job) - {"cpu"})


def memory_mb(job: Job[Any]) -> float:
    """For the first attempt."""
    if job.rule == "study":
        return _STUDY_MB
    forest = sum(_forest_mb(method, job.rows) for method in _methods(job) if method.model == "rsf")
    return _BASE_MB + _CUDA_MB * uses_cuda(job) + _MB_PER_ROW * job.rows + forest


def _methods(job: Job[Any]) -> list[MethodDefinition]:
    return job.spec.design.methods if job.rule == "recommend" else [job.spec]


def _forest_mb(spec: MethodDefinition, rows: int) -> float:
    """Each leaf holds a curve. The defaults are those of `RandomSurvivalForest`, which is slow to import."""
    smallest_leaf = min(size or max(rows**0.5 / 5, 5) for size in spec.tried("min_samples_leaf"))
    # A tree sees under two thirds of the rows, and few of its leaves are as small as they may be.
    leaves = max(spec.tried("n_estimators", 100)) * rows / (3 * smallest_leaf)
    return _BYTES_PER_LEAF_AND_TIME * leaves * min(max(spec.tried("time_points", 128)), rows) / 1e6


@dataclass(frozen=True)
class Cluster:
    """What the `jobs` of a plan ask for.

    `gpus` is the profile's limit on the resource ``gpu``: 0 in slurm-cpu, and more in slurm-gpu.
    """

    jobs: Sequence[Job[Any]] = ()
    site: Site = field(default_factory=Site)
    gpus: int = 0

    @cached_property
    def groups(self) -> dict[Job[Any], tuple[str, list[Job[Any]]]]:
        """The name and the members of each job's group."""
        packed = pack(self.jobs, lambda job: (self._partition(job), uses_cuda(job)))
        return {job: (name, members) for name, members in packed.items() for job in members}

    def request(self, job: Job[Any], attempt: int = 1) -> dict[str, int | str | None]:
        """Snakemake's resources, with None for what is left to Slurm. A retry doubles memory and time.

        A group asks for its members' largest memory and the sum of their times, as they take turns.
        """
        site, growth = self.site, 2 ** (attempt - 1)
        members = self.groups[job][1] if job in self.groups else [job]
        minutes = _STARTUP_MINUTES / len(members) + _SLACK * job.cost / 60
        return {
            "mem_mb": min(math.ceil(memory_mb(job)) * growth, site.max_memory_mb),
            "runtime": min(math.ceil(minutes) * growth, max(site.max_minutes // len(members), 1)),
            "turn": 1,
            # The device decides this, not the profile: a job that holds a GPU also uses it.
            "gpu": 1 if uses_cuda(job) else None,
            "slurm_partition": self._partition(job),
            "slurm_account": site.account,
            "qos": site.qos,
        }

    def resources(self, find: Callable[[Any], Job[Any]]) -> dict[str, Callable[..., Any]]:
        """The ``resources:`` of a rule. `find` gives the job for its wildcards."""

        def resource(name: str) -> Callable[..., Any]:
            return lambda wildcards, attempt: self.request(find(wildcards), attempt)[name]

        names = ("mem_mb", "runtime", "turn", "gpu", "slurm_partition", "slurm_account", "qos")
        return {name: resource(name) for name in names}

    def _partition(self, job: Job[Any]) -> str | None:
        return self.site.gpu_partition if self.gpus and uses_cuda(job) else self.site.cpu_partition

    def check(self, jobs: Sequence[Job[Any]]) -> str | None:
        """Refuse jobs that could only fail after their wait in the queue. Returns a notice, if one is due."""
        for job in jobs:
            if uses_cuda(job) and not self.gpus:
                raise InputError(
                    f"{job.name} is to run with CUDA, but this profile asks for no GPUs. "
                    'Use the profile slurm-gpu, or device "cpu".'
                )
            for device in devices(job) - {"cpu", "cuda", "cuda:0"}:
                raise InputError(
                    f'{job.name} is to run on "{device}", but Slurm gives each job one GPU. '
                    'Use device "cuda".'
                )
        if self.gpus and any(map(devices, jobs)) and not any(map(uses_cuda, jobs)):
            return (
                "No job goes to a GPU. One does if device is cuda, and its networks are enough work to gain."
            )
        return None


def check_paths(folder: Path, python: str = sys.executable) -> None:
    """Refuse paths that would not reach a node intact."""
    if shlex.quote(python) != python:
        raise InputError(
            f"Snakemake starts {python} on the nodes without quoting it. "
            "Install robustsurv in an environment whose path has no spaces or shell characters."
        )
    for path in (folder.resolve(), WORKFLOW):
        for character in set(str(path)) & set("%\\'"):
            raise InputError(
                f"{path}: Snakemake cannot hand Slurm a path with {character} in it. Use another folder."
            )
