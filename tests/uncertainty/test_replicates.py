"""Errors that are learnt from two readings: simulated ones, and the real ones of two cohorts."""

import json
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from robustsurv import Uncertainty, from_equation
from robustsurv.errors import InputError

ROWS = 4000


@pytest.fixture
def generator():
    return np.random.default_rng(0)


def test_it_finds_each_columns_scale_size_drift_and_correlation(generator):
    a, b = generator.normal(130, 20, ROWS), generator.lognormal(0, 1, ROWS)
    errors = generator.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], (2, ROWS))
    first, second = (
        pd.DataFrame({"a": a + 10 * e[:, 0], "b": b * np.exp(0.2 * e[:, 1]), "id": range(ROWS)})
        for e in errors
    )
    second = second.assign(a=second["a"] + 4).mask(generator.random(second.shape) < 0.1)
    lab = Uncertainty.from_replicates(first, second)
    a, b = lab.errors["a"], lab.errors["b"]
    assert lab.columns == ["a", "b"] and (a.scale.knee, b.scale.knee) == (None, 0)
    assert_allclose([a.noise.deviation / 10, b.noise.deviation / 0.2, a.drift / 4], 1, rtol=0.1)
    assert_allclose(lab.correlations["a", "b"], 0.6, atol=0.04)
    stored = json.dumps(lab.as_json())
    assert len(stored) < 2000 and Uncertainty.from_json(json.loads(stored)) == lab


@pytest.mark.parametrize("kind", ["heavy", "skewed", "later is noisier", "whole", "graded"])
def test_second_readings_fall_in_the_ranges_that_it_gives(generator, kind):
    true, heavy, normal = (
        generator.normal(50, 10, ROWS),
        generator.standard_t(3, (2, ROWS)),
        generator.normal(size=(2, ROWS)),
    )
    first, second = {
        "heavy": true + 2 * heavy,
        "skewed": (true + normal[0], true + normal[1] + 30 * (generator.random(ROWS) < 0.1)),
        "later is noisier": true + [[2], [9]] * normal,
        "whole": true.round() + (0.4 * heavy).round(),
        "graded": np.digitize(true + 4 * normal, [55, 65]) / 2,
    }[kind]
    first, second = (pd.DataFrame({"x": each}) for each in (first, second))
    model, lab = (
        from_equation({"risk": "x"}, first[::2]),
        Uncertainty.from_replicates(first[::2], second[::2]),
    )
    first, later = first[1::2], second["x"][1::2]
    for level in (0.8, 0.99) * (kind not in ("whole", "graded")):
        low, high = model.likely_range(first, None, lab, level, repeat=True)
        assert_allclose([(later < low).mean(), (later > high).mean()], (1 - level) / 2, rtol=0.2, atol=0.005)
    threshold = first["x"].quantile(0.9) - 0.01
    expected = model.crossing_chance(first, threshold, None, lab, repeat=True).sum()
    assert abs(((first["x"] >= threshold) != (later >= threshold)).sum() - expected) < 3 * np.sqrt(expected)


def test_a_reference_takes_no_share_of_the_error(generator):
    true = pd.DataFrame({"x": generator.normal(50, 10, ROWS)})
    read = true + generator.normal(3, 5, (ROWS, 1))
    lab, model = (
        Uncertainty.from_replicates(read, true, reference="second"),
        from_equation({"risk": "x"}, read),
    )
    ends = model.likely_range(pd.DataFrame({"x": [73]}), None, lab)
    assert_allclose(np.ravel(ends), 50 + 0.8 * 20 + np.array([-1.96, 1.96]) * np.sqrt(20), atol=0.6)
    assert_allclose(
        model.likely_range(read[:5], None, lab, repeat=True),
        model.likely_range(read[:5], None, lab),
        atol=0.1,
    )
    exact = Uncertainty.from_replicates(true, read, reference="first")
    assert_allclose(model.likely_range(true[:5], None, exact), [true["x"][:5]] * 2)


def test_two_readings_of_a_category_tell_of_the_truth_only_with_a_reference():
    first = pd.DataFrame({"x": np.repeat(["No", "Yes"], [800, 200])})
    second = pd.DataFrame({"x": np.repeat(["no ", "yes", "no", "YES"], [720, 80, 60, 140])})
    model, rows = from_equation({"risk": "x", "levels": {"x": [0, 1]}}), pd.DataFrame({"x": [0, 1]})
    lab = Uncertainty.from_replicates(first, second)
    assert_allclose(model.crossing_chance(rows, 0.5, None, lab, repeat=True), [0.1, 0.3], atol=0.003)
    with pytest.raises(InputError, match=r'"x" say what a second reading would show.*reference="second"'):
        model.crossing_chance(rows, 0.5, None, lab)
    for reference, chances in (("second", [0.1, 0.3]), ("first", [0, 0])):
        lab = Uncertainty.from_replicates(first, second, reference=reference)
        assert_allclose(model.crossing_chance(rows, 0.5, None, lab), chances, atol=0.003)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda rows: rows[1:], "100 rows and second has 99"),
        (lambda rows: rows[::-1], "not in the same order"),
        (lambda rows: rows.rename(columns={"x": "y"}), 'unknown column "y"'),
        (lambda rows: rows.where(rows.index.to_series() < 5), '5 patients have both readings of "x"'),
        (lambda rows: rows.astype(object).mask(rows.index.to_series() == 3, "<5"), '"x" is text'),
        (lambda rows: rows.mask(rows.index.to_series() == 3, np.inf), '"x" must hold finite'),
    ],
)
def test_readings_that_cannot_be_paired_are_refused(generator, change, cause):
    first, second = (pd.DataFrame({"x": generator.normal(size=100)}) for _ in range(2))
    with pytest.raises(InputError, match=cause):
        Uncertainty.from_replicates(first, change(second))


@pytest.mark.parametrize("cohort", ["pbcseq", "nwtco"])
def test_real_second_readings_are_foreseen_out_of_fold(cohort, monkeypatch):
    monkeypatch.syspath_prepend(benchmarks := Path(__file__).parents[2] / "benchmarks")
    script = runpy.run_path(benchmarks / "uncertainty.py")
    found = script["out_of_fold"](*script["COHORTS"][cohort]())
    assert 0.92 <= found.held <= 0.99
    assert abs(found.expected - found.real) <= max(0.25 * found.real, 2 * found.error)


def test_one_slip_among_the_pairs_moves_no_other_patient(generator):
    true = generator.normal(130, 20, 200)
    first, second = (pd.DataFrame({"x": generator.normal(true, 5)}) for _ in range(2))
    model, row = from_equation({"risk": "x"}, first), pd.DataFrame({"x": [130.1]})
    slipped = first.mask(first.index.to_series() == 0, 10 * first, axis=0)
    clean, spoilt = (Uncertainty.from_replicates(each, second) for each in (first, slipped))
    assert_allclose(model.likely_range(row, None, spoilt), model.likely_range(row, None, clean), atol=1)
    assert spoilt.describe()["x"].startswith(("SD 4.", "SD 5"))


def test_a_floor_at_zero_is_not_taken_for_an_error_that_grows(generator):
    true = generator.poisson(generator.exponential(4, ROWS))
    first, second = (pd.DataFrame({"x": generator.normal(true, 1).round().clip(0)}) for _ in range(2))
    model, lab = from_equation({"risk": "x"}, first), Uncertainty.from_replicates(first, second)
    for cut in (0.5, 3.5, 9.5):
        real = ((first >= cut) != (second >= cut)).sum().item()
        assert_allclose(model.crossing_chance(first, cut, None, lab, repeat=True).sum(), real, rtol=0.25)
