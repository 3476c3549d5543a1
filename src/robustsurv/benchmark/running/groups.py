"""Packing a dataset's short jobs, so that a cluster's queue sees a few longer ones."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from robustsurv.benchmark.job import Job

# In the planner's rough seconds. About this much work makes the wait for a node worth while.
GROUP_COST = 60


def pack(jobs: Iterable[Job[Any]], place: Callable[[Job[Any]], object]) -> dict[str, list[Job[Any]]]:
    """The groups by name. Jobs share one only if `place` is the same for them.

    A sweep stays with its training if both fit. Otherwise it joins only other such sweeps, or two groups
    could wait for each other.
    """
    chains: dict[Job[Any], list[Job[Any]]] = {}
    for job in jobs:
        if job.rule in ("train", "sweep", "crossfit", "crossscore"):
            train = job.inputs[-1]
            follows = train in chains and place(train) == place(job) and train.cost + job.cost <= GROUP_COST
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
