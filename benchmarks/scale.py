"""How CPU time and memory grow with the rows of a simulated cohort.

Run as ``make bench-scale``. Each size has a process of its own. Linux only, as memory is read from /proc.
"""

import argparse
import math
import multiprocessing
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import pairwise
from pathlib import Path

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


def measure(rows: int) -> dict[str, tuple[float, float]]:
    """CPU seconds, and the most memory that the whole process held meanwhile, in GB."""
    torch.set_num_threads(1)
    results = {}
    for name, call in work(rows).items():
        Path("/proc/self/clear_refs").write_text("5")  # starts this process's peak afresh
        seconds = cpu_seconds(call, runs=1)
        if seconds < LONG_SECONDS:
            seconds = min(seconds, cpu_seconds(call, runs=2))
        (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
        results[name] = seconds, int(kibibytes) * 1024 / 1e9
        print(f"{rows:,} rows, {name}: {seconds:.3g} s, {results[name][1]:.2f} GB", file=sys.stderr)
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", type=int, default=[10_000, 100_000, 1_000_000])
    sizes = sorted(set(parser.parse_args().rows))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        results = dict(zip(sizes, pool.map(measure, sizes), strict=True))

    def row(name: str) -> list[str]:
        seconds = {rows: results[rows][name][0] for rows in sizes}
        per_unit = [seconds[rows] / (rows * math.log(rows)) for rows in sizes]
        return [
            name,
            *(f"{value:.3g}" for value in seconds.values()),
            ", ".join(f"{after / before:.2f}" for before, after in pairwise(per_unit)),
            ", ".join(f"{results[rows][name][1]:.2f}" for rows in sizes),
        ]

    print(hardware())
    header = ["Work", *(f"CPU s, {rows:,}" for rows in sizes), "Growth over n log n", "Peak GB"]
    print_table("By number of rows", header, map(row, results[sizes[0]]))


if __name__ == "__main__":
    main()
