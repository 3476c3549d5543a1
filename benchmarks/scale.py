"""How CPU time and memory grow with the rows and the columns of a simulated cohort.

Run as ``make bench-scale``. Each size has a process of its own. Linux only, as memory is read from /proc.
"""

import argparse
import ctypes
import math
import multiprocessing
import re
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import columns
import torch
from timing import Call, cpu_seconds, hardware, print_table

from robustsurv import Threat
from robustsurv.attacks.sweep import sweep_trial
from robustsurv.attacks.trial import Trial
from robustsurv.bounds.ibp import ibp
from robustsurv.data.simulation import simulate
from robustsurv.metrics import brier_times
from robustsurv.metrics.scoring import Scoring
from robustsurv.models import DeepSurvivalMachines, ExponentialNet
from robustsurv.outcomes import as_outcomes
from robustsurv.registry import METRICS

THREAT = Threat(eps=0.1)
ATTACKS = ("fgsm", "max_hazard", "strongest", "certified")
SCORES = ("concordance", "ibs", "nll")
# The attacked models are the same at every size.
TRAINING_ROWS = 2000
# Shorter work is run three times, and the least time counts.
LONG_SECONDS = 0.3


def work(rows: int) -> dict[str, Call]:
    small, cohort = simulate(TRAINING_ROWS, linear=False, random_state=1), simulate(rows, linear=False)
    network, mixture = (
        family(epochs=10).fit(small.X, small.y) for family in (ExponentialNet, DeepSurvivalMachines)
    )
    train, test, times = as_outcomes(small.y), as_outcomes(cohort.y), brier_times(small.y)
    region, forecast = network.region(cohort.X, THREAT), network.forecast(cohort.X)
    band = network.predictor_.band(region, ibp)

    def epoch(defence: str | None) -> None:
        model = ExponentialNet(defence=defence, epochs=1, ramp_length=0)
        model.fit(cohort.X, cohort.y, validation=(small.X, small.y))

    def attack(name: str) -> None:
        cells = sweep_trial(Trial(network.predictor_, Scoring(train, test)), {1: region}, [name], SCORES)
        if notes := [cell.note for cell in cells if cell.note]:
            sys.exit(f"{name} gave no score: {notes[0]}")

    def score(name: str) -> None:
        METRICS[name].load()(forecast, Scoring(train, test))

    def certify(name: str) -> None:
        METRICS[name].load("worst_case")(band, Scoring(train, test))

    return {
        "Epoch, `baseline`": partial(epoch, None),
        "Epoch, `separation`": partial(epoch, "separation"),
        **{f"Attack `{name}`": partial(attack, name) for name in ATTACKS},
        **{f"`{name}`": partial(score, name) for name in SCORES},
        **{f"Certified `{name}`": partial(certify, name) for name in SCORES},
        "DSM, `predict_survival`": partial(mixture.predict_survival, cohort.X, times),
        "DSM, `survival_bounds`": partial(mixture.survival_bounds, cohort.X, times[9::10], THREAT),
    }


class Cost(NamedTuple):
    """CPU seconds; the most memory that the whole process held meanwhile, and what the work added, in GB."""

    seconds: float
    peak: float
    added: float


def memory(name: str) -> float:
    (kibibytes,) = re.findall(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kibibytes) * 1024 / 1e9


def measure(prepare: Callable[[int], dict[str, Call]], size: int) -> dict[str, Cost]:
    torch.set_num_threads(1)
    results = {}
    for name, call in prepare(size).items():
        ctypes.CDLL(None).malloc_trim(0)  # or the work would find what earlier work has freed
        Path("/proc/self/clear_refs").write_text("5")  # starts this process's peak afresh
        before, seconds = memory("VmRSS"), cpu_seconds(call, runs=1)
        if seconds < LONG_SECONDS:
            seconds = min(seconds, cpu_seconds(call, runs=2))
        results[name] = Cost(seconds, memory("VmHWM"), memory("VmHWM") - before)
        print(f"{size:,}, {name}: {seconds:.3g} s, {results[name].peak:.2f} GB", file=sys.stderr)
    return results


def measure_each(prepare: Callable[[int], dict[str, Call]], sizes: list[int]) -> dict[int, dict[str, Cost]]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        return dict(zip(sizes, pool.map(partial(measure, prepare), sizes), strict=True))


def by_columns(sizes: list[int]) -> None:
    results = measure_each(columns.work, sizes)

    def cells(values: list[float]) -> list[str]:
        per_column = [value / size for value, size in zip(values, sizes, strict=True)]
        growth = (f"{after / before:.2f}" if before else "-" for before, after in pairwise(per_column))
        return [
            ", ".join(f"{value:.3g}" if value < 100 else f"{value:.0f}" for value in values),
            ", ".join(growth),
        ]

    def row(name: str) -> list[str]:
        costs = [results[size][name] for size in sizes]
        return [name, *cells([c.seconds for c in costs]), *cells([round(1e3 * c.added) for c in costs])]

    header = ["Work", "CPU s", "Growth over the columns", "Added MB", "Growth over the columns"]
    print_table(f"With {', '.join(map(str, sizes))} columns", header, map(row, results[sizes[0]]))


def by_rows(sizes: list[int]) -> None:
    results = measure_each(work, sizes)

    def row(name: str) -> list[str]:
        seconds = {rows: results[rows][name].seconds for rows in sizes}
        per_unit = [seconds[rows] / (rows * math.log(rows)) for rows in sizes]
        return [
            name,
            *(f"{value:.3g}" for value in seconds.values()),
            ", ".join(f"{after / before:.2f}" for before, after in pairwise(per_unit)),
            ", ".join(f"{results[rows][name].peak:.2f}" for rows in sizes),
        ]

    header = ["Work", *(f"CPU s, {rows:,}" for rows in sizes), "Growth over n log n", "Peak GB"]
    print_table("By number of rows", header, map(row, results[sizes[0]]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", type=int, help="numbers of rows")
    parser.add_argument("--columns", nargs="+", type=int, default=[], help="numbers of columns, from 10")
    given = parser.parse_args()
    if not (given.rows or given.columns):
        given.rows, given.columns = [10_000, 100_000, 1_000_000], [20, 200, 1000]
    print(hardware())
    if given.rows:
        by_rows(sorted(set(given.rows)))
    if given.columns:
        by_columns(sorted(set(given.columns)))


if __name__ == "__main__":
    main()
