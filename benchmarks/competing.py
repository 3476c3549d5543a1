"""CPU seconds of two competing causes, beside those of one kind of event on the same rows.

Usage: python benchmarks/competing.py [PATIENTS ...]
"""

import sys
import warnings

import numpy as np
import pandas as pd
from timing import cpu_seconds, hardware, print_table

from robustsurv import Threat
from robustsurv.data.simulation import simulate
from robustsurv.models import CauseSpecific, build

METHODS = {
    "cox": ("cox", {}),
    "additive": ("additive", {}),
    "dsm": ("dsm", {}),
    "sawar": ("exponential", {"defence": "sawar"}),
}
THREAT, TIMES = Threat(eps=0.1), [0.5, 1]


def cohort(rows):
    """The second cause has the first one's hazard, on another draw of the inputs."""
    first, second = simulate(rows), simulate(rows, random_state=1)
    time = np.minimum(first.y["time"], second.y["time"])
    event = np.where(first.y["time"] == time, first.y["event"], 2 * second.y["event"])
    return first.X, pd.DataFrame({"time": time, "event": event})


def row(name, X, y):
    one, two, alone = (
        build(*METHODS[name]),
        CauseSpecific(build(*METHODS[name])),
        y.assign(event=y["event"] == 1),
    )
    pairs = [
        (lambda: one.fit(X, alone), lambda: two.fit(X, y)),
        (lambda: one.survival_bounds(X, TIMES, THREAT), lambda: two.incidence_bounds(X, TIMES, THREAT, 1)),
        (
            lambda: one.evaluate(X, alone, THREAT, metrics=["concordance", "ibs"]),
            lambda: two.evaluate(X, y, THREAT, cause=1),
        ),
    ]
    spent = [[cpu_seconds(call, runs=2) for call in pair] for pair in pairs]
    return [name, *(f"{both:.3f} ({both / single:.1f} times)" for single, both in spent)]


def main():
    warnings.simplefilter("ignore")
    print(hardware())
    for rows in map(int, sys.argv[1:] or [2000]):
        X, y = cohort(rows)
        head = ["Method", "fit", "bounds", "evaluate"]
        print_table(f"Two causes, {rows:,} patients", head, (row(name, X, y) for name in METHODS))


if __name__ == "__main__":
    main()
