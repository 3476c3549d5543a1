"""What --fail-on-regression concludes, on simulated pairs of runs. Run with -s to see the rates."""

from collections import Counter
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from summary.runs import made_up, written

from robustsurv.benchmark.diff.compare import compare
from robustsurv.benchmark.diff.render import conclusion, render
from robustsurv.benchmark.diff.sources import Snapshot
from robustsurv.cli import main

RUNS = 200
METHODS = ["a", "b", "c", "d", "e", "f"]
CONCORDANCE, NLL = 0, 1


@cache
def blank(datasets, seeds):
    names = [f"table{index}" for index in range(datasets)]
    return made_up(datasets=names, methods=METHODS, seeds=seeds, eps=[0.0])


def as_run(scores):
    """From an array of shape (datasets, methods, seeds, metrics)."""
    frame = blank(len(scores), scores.shape[2])
    return replace(frame, scores=frame.scores.assign(value=scores.ravel()))


def pair(datasets, seeds, generator):
    """Concordance and NLL of two runs that differ by noise alone.

    Paired differences have a standard deviation from 0.01 to 0.03 by dataset. A dataset's seeds share
    a quarter of that variance, which is what overlapping 60/20/20 splits give in Nadeau and Bengio's model.
    The luck of a split, which both runs share, is as large.
    """
    size = np.linspace(0.01, 0.03, datasets)[:, None, None, None]
    shape = datasets, len(METHODS), seeds, 2
    luck = generator.normal(size=(datasets, 1, seeds, 2))
    runs = []
    for _ in range(2):
        own = 0.5 * generator.normal(size=(*shape[:2], 1, 2)) + 0.75**0.5 * generator.normal(size=shape)
        noise = size * (luck + own / 2**0.5)
        runs.append(np.stack([0.7 + noise[..., CONCORDANCE], 300 * np.exp(noise[..., NLL])], axis=-1))
    return runs


def between(old, new):
    return compare(Snapshot("old", as_run(old), whole=True), Snapshot("new", as_run(new), whole=True))


def verdict(old, new):
    return conclusion(between(old, new)).partition(".")[0]


def rates(datasets, seeds, fall, runs=RUNS, seed=0):
    """The share of each verdict, when the first method's concordance falls by `fall`."""
    generator, found = np.random.default_rng(seed), Counter()
    for _ in range(runs):
        old, new = pair(datasets, seeds, generator)
        new[:, 0, :, CONCORDANCE] -= fall
        found[verdict(old, new)] += 1
    print(f"{datasets} datasets, {seeds} seeds, fall {fall}: {dict(found)} of {runs}")
    return Counter({name: count / runs for name, count in found.items()})


@pytest.mark.parametrize(("datasets", "seeds"), [(10, 5), (10, 1), (2, 2), (1, 5)])
def test_noise_is_rarely_a_regression(datasets, seeds):
    found = rates(datasets, seeds, fall=0)
    assert found["Regression"] <= 0.05
    if seeds == 5:
        assert found["No regression"] >= 0.9


@pytest.mark.parametrize(("seeds", "fall", "power"), [(5, 0.02, 0.8), (5, 0.03, 0.95), (1, 0.04, 0.85)])
def test_a_real_fall_is_a_regression(seeds, fall, power):
    assert rates(10, seeds, fall, runs=30)["Regression"] >= power


@pytest.mark.parametrize(("datasets", "seeds", "fall"), [(1, 1, 0.02), (2, 2, 0.02), (1, 3, 0.06)])
def test_a_fall_that_few_seeds_cannot_show_is_no_pass(datasets, seeds, fall):
    assert rates(datasets, seeds, fall, runs=30)["No regression"] == 0


EVERY = slice(None)


@pytest.mark.parametrize("noisy", [False, True])
@pytest.mark.parametrize(
    ("datasets", "seeds", "struck", "metric", "score"),
    [
        (10, 5, (EVERY, 2), CONCORDANCE, 0),
        (10, 5, (EVERY, 2), CONCORDANCE, 0.5),
        (10, 5, (EVERY, slice(4)), NLL, np.inf),
        (10, 5, (3, EVERY), CONCORDANCE, 0.5),
        (10, 5, (3, 2), CONCORDANCE, 0),
        (10, 5, (3, 2), CONCORDANCE, np.nan),
        (10, 5, (3, 2), NLL, 1e4),
        (1, 5, (0, 2), CONCORDANCE, 0),
        (1, 5, (0, slice(4)), NLL, np.inf),
        (2, 2, (EVERY, 1), CONCORDANCE, 0),
        (1, 1, (0, 0), CONCORDANCE, 0),
        (1, 1, (0, 0), NLL, np.inf),
    ],
)
def test_a_fault_in_some_seeds_is_a_regression(datasets, seeds, struck, metric, score, noisy):
    old, new = pair(datasets, seeds, np.random.default_rng(1))
    new = new if noisy else old.copy()
    assert verdict(old, new) != "Regression"
    new[struck[0], 0, struck[1], metric] = score
    assert verdict(old, new) == "Regression"
    assert verdict(new, old) != "Regression"
    assert max(map(len, render(between(old, new)).splitlines())) <= 110


@pytest.mark.parametrize(
    ("struck", "fall"), [((EVERY, 0, 2), 0.03), ((EVERY, 0), 0.002), ((4, 0), 0.005)], ids=str
)
def test_a_small_steady_fall_is_a_regression(struck, fall):
    old, _ = pair(10, 5, np.random.default_rng(2))
    new = old.copy()
    new[..., CONCORDANCE][struck] -= fall
    assert verdict(old, new) == "Regression"


def test_gains_elsewhere_do_not_hide_a_dataset_that_fell():
    old, _ = pair(10, 5, np.random.default_rng(3))
    new = old.copy()
    new[:, 0, :, CONCORDANCE] += 0.02
    new[4, 0, :, CONCORDANCE] -= 0.1
    assert verdict(old, new) == "Regression"


@pytest.mark.parametrize(
    ("after", "expected"), [([0.5] * 5, "Regression"), ([0.59, 0.4, 0.4, 0.4, 0.4], "Inconclusive")]
)
def test_a_small_table_cannot_hide_in_its_own_spread(after, expected):
    old, _ = pair(10, 5, np.random.default_rng(3))
    new = old.copy()
    old[4, 0, :, CONCORDANCE], new[4, 0, :, CONCORDANCE] = [0.59, 0.79, 0.65, 0.88, 0.67], after
    assert verdict(old, new) == expected
    assert "table4" in render(between(old, new))


def test_a_gap_in_the_old_run_does_not_hide_the_other_seeds():
    old, new = pair(1, 5, np.random.default_rng(4))
    old[0, 0, 0, CONCORDANCE], new[0, 0, :, CONCORDANCE] = np.nan, 0
    assert verdict(old, new) == "Regression"


def test_exit_statuses(tmp_path, capsys):
    old, _ = pair(1, 2, np.random.default_rng(5))
    runs = {"same": old, "better": old + np.array([0.03, 0]), "unsure": old.copy(), "broken": old.copy()}
    runs["unsure"][0, 0, 0, CONCORDANCE] -= 0.1
    runs["broken"][0, 0, 0, CONCORDANCE] = 0
    folders = {name: str(written(as_run(scores), tmp_path / name)) for name, scores in runs.items()}
    for name, status, text in (
        ("same", 0, "No regression."),
        ("better", 0, "No regression."),
        ("unsure", 2, "Inconclusive."),
        ("broken", 1, "1 headline score collapsed."),
    ):
        assert main(["diff", folders["same"], folders[name], "--fail-on-regression"]) == status
        assert text in " ".join(capsys.readouterr().out.split())


def test_a_small_brier_score_that_triples_is_a_regression():
    old = 0.06 * np.random.default_rng(0).normal(1, 0.03, (6, 1, 5))
    new = old.copy()
    new[0, 0, 0] *= 3
    frame = made_up(datasets=list("abcdef"), methods=["a"], seeds=5, eps=[0.0], metrics=["ibs"])
    runs = [replace(frame, scores=frame.scores.assign(value=values.ravel())) for values in (old, new)]
    assert compare(*(Snapshot("run", run, whole=True) for run in runs)).regressed
