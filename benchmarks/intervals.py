"""How often a validation's 95% intervals hold the true score or difference, and what they cost.

Run as ``OMP_NUM_THREADS=1 python benchmarks/intervals.py [REPEATS]``. The truth is the score on
a million rows.
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd
from timing import cpu_seconds, hardware

from robustsurv.assessment.differences import differences
from robustsurv.assessment.performance import performance, point_values, read_sample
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


def rival(probability: Array, seed: int) -> Array:
    """A model with noise in its log hazard, and a hazard that is a fifth too low."""
    noise = np.random.default_rng([seed, 1]).normal(0, 0.4, len(probability))
    return (-np.expm1(np.log1p(-probability) * 0.8 * np.exp(noise))).clip(max=1 - 1e-15)


def paired_coverage(patients: int, visits: int, spread: float, repeats: int) -> pd.Series:
    """Of the differences from a `rival`."""
    y, probability, _ = draw(1_000_000, 1, spread, 0)
    own, other = (
        point_values(y, each, AT, threshold=THRESHOLD) for each in (probability, rival(probability, 0))
    )
    held = []
    for seed in range(1, repeats + 1):
        y, probability, patient = draw(patients, visits, spread, seed)
        pair = (read_sample(y, each, AT, patient, None) for each in (probability, rival(probability, seed)))
        found = differences(*pair, THRESHOLD).items()
        held.append(
            {name: s.low <= own[name] - other[name] <= s.high for name, s in found if s.low is not None}
        )
    return pd.DataFrame(held).astype(float).mean()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repeats", type=int, nargs="?", default=500)
    repeats = parser.parse_args().repeats
    print(hardware())
    for measure in (coverage, paired_coverage):
        table = pd.DataFrame({name: measure(*setting, repeats) for name, setting in SETTINGS.items()})
        print(measure.__name__, table.round(3).to_markdown(), sep="\n")
    for rows in (1_000, 100_000):
        call = partial(performance, *draw(rows, 1, 1.0, 0)[:2], AT)
        alone, split = cpu_seconds(call), cpu_seconds(partial(call, groups={"site": np.arange(rows) % 4}))
        print(f"{rows:,} rows: {alone:.2f} CPU s, and {split / alone:.1f} times that with four subgroups")
