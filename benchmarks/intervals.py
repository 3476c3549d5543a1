"""How often a validation's 95% intervals hold the true score, and what they cost.

Run as ``OMP_NUM_THREADS=1 python benchmarks/intervals.py [REPEATS]``. The truth is the score on
a million rows.
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd
from timing import cpu_seconds, hardware

from robustsurv.assessment.performance import performance, point_values
from robustsurv.outcomes import Array, Outcomes

AT, THRESHOLD = 1.0, 0.3
# Patients, rows for each, and the factor by which the model overstates the log hazard's spread.
SETTINGS = {
    "100 patients": (100, 1, 1.0),
    "700 patients": (700, 1, 1.0),
    "700, overfitted": (700, 1, 1.5),
    "300 with 3 rows each": (300, 3, 1.5),
}


def draw(patients: int, visits: int, spread: float, seed: int) -> tuple[Outcomes, Array, Array]:
    """A patient's rows share their censoring, their luck and half of their log hazard's variance."""
    generator, patient = np.random.default_rng(seed), np.arange(patients).repeat(visits)
    risk = (generator.normal(size=patients)[patient] + generator.normal(size=len(patient))) / 2
    death = generator.exponential(size=patients)[patient] / (0.4 * np.exp(risk))
    censoring = generator.uniform(0, 2.5, patients)[patient]
    probability = -np.expm1(-0.4 * np.exp(spread * risk) * AT)
    return (
        Outcomes(np.minimum(death, censoring), death <= censoring),
        probability.clip(max=1 - 1e-15),
        patient,
    )


def coverage(patients: int, visits: int, spread: float, repeats: int) -> pd.Series:
    """Among the repeats in which a score has an interval."""
    truth = point_values(*draw(1_000_000, 1, spread, 0)[:2], AT, threshold=THRESHOLD)
    if spread == 1:
        truth |= {"ici": 0, "e50": 0, "e90": 0}
    held = []
    for seed in range(1, repeats + 1):
        y, probability, patient = draw(patients, visits, spread, seed)
        scores = performance(y, probability, AT, threshold=THRESHOLD, patient=patient).scores
        held.append({name: s.low <= truth[name] <= s.high for name, s in scores.items() if s.low is not None})
    return pd.DataFrame(held).astype(float).mean()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repeats", type=int, nargs="?", default=500)
    repeats = parser.parse_args().repeats
    table = pd.DataFrame({name: coverage(*setting, repeats) for name, setting in SETTINGS.items()})
    print(hardware(), table.round(3).to_markdown(), sep="\n")
    for rows in (1_000, 100_000):
        call = partial(performance, *draw(rows, 1, 1.0, 0)[:2], AT)
        alone, split = cpu_seconds(call), cpu_seconds(partial(call, groups={"site": np.arange(rows) % 4}))
        print(f"{rows:,} rows: {alone:.2f} CPU s, and {split / alone:.1f} times that with four subgroups")
