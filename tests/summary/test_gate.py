"""False alarms and power of --fail-on-regression, by simulation. Run with -s to see the rates."""

import numpy as np
import pytest

from robustsurv.benchmark.diff.compare import TOLERANCE
from robustsurv.benchmark.diff.moves import Move, judged, paired_change
from robustsurv.benchmark.summary.results import Setting

RUNS, FIGURES = 200, 12


def alarms(datasets, seeds, fall, overlap=1 / 3):
    """The share of simulated pairs of runs in which some figure is judged worse. The first falls by `fall`.

    Paired differences have a standard deviation from 0.01 to 0.03 by dataset. A dataset's seeds share
    a quarter of that variance, which is what overlapping 60/20/20 splits give in Nadeau and Bengio's model.
    """
    generator = np.random.default_rng(0)
    shape = RUNS, FIGURES, datasets
    noise = 0.5 * generator.normal(size=(*shape, 1)) + 0.75**0.5 * generator.normal(size=(*shape, seeds))
    differences = noise * np.linspace(0.01, 0.03, datasets)[:, None]
    differences[:, 0] -= fall
    fired = 0
    for run in differences:
        changes = [paired_change(figure, [overlap] * datasets) for figure in run]
        moves = [Move(Setting("clean", 0), "concordance", "m", 0.7, 0.7, change, True) for change in changes]
        fired += any(move.verdict == "worse" for move in judged(moves, TOLERANCE))
    print(f"{datasets} datasets, {seeds} seeds, fall {fall}, overlap {overlap:.2f}: {fired / RUNS:.1%}")
    return fired / RUNS


@pytest.mark.parametrize(("datasets", "seeds"), [(10, 5), (10, 1), (2, 2), (1, 5)])
def test_noise_rarely_fires_it(datasets, seeds):
    assert alarms(datasets, seeds, fall=0) <= 0.05


def test_without_the_correction_noise_would_fire_it():
    assert alarms(10, 5, fall=0, overlap=0) > 0.2


@pytest.mark.parametrize(("seeds", "fall", "power"), [(5, 0.02, 0.8), (5, 0.03, 0.98), (1, 0.04, 0.9)])
def test_a_real_fall_fires_it(seeds, fall, power):
    assert alarms(10, seeds, fall) >= power
