"""Every model answers under an `Uncertainty`, as plain simulation through its own predictions does."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from sksurv.ensemble import RandomSurvivalForest
from sksurv.linear_model import CoxPHSurvivalAnalysis

from robustsurv import Uncertainty, from_sksurv, load
from robustsurv.data.new_rows import ignoring_extrapolation
from robustsurv.models import CauseSpecific, Cox

LAB = Uncertainty({"x0": "sd:0.4,mean:0,spread:1"})
SCORES = norm.ppf((np.arange(2000) + 0.5) / 2000)


def true_values(rows):
    """For each row, all of its error-free values in the normal population of `LAB`."""
    kept = 1 - 0.4**2
    drawn = rows.loc[rows.index.repeat(len(SCORES))]
    return drawn.assign(x0=kept * drawn["x0"] + np.tile(0.4 * np.sqrt(kept) * SCORES, len(rows)))


def assert_as_simulated(predict, rows, ends, crossing):
    """`predict` gives probabilities of the event, and `crossing` their chance across a threshold."""
    with ignoring_extrapolation():
        recorded, drawn = predict(rows), predict(true_values(rows)).reshape(len(rows), -1)
    low, high = ends
    assert ((drawn < low - 1e-4).mean(axis=1) < 0.035).all() and (
        (drawn > high + 1e-4).mean(axis=1) < 0.035
    ).all()
    assert ((drawn <= low + 1e-4).mean(axis=1) > 0.015).all() and (
        (drawn >= high - 1e-4).mean(axis=1) > 0.015
    ).all()
    threshold = float(recorded.min()) + 0.01
    assert_allclose(
        crossing(threshold), ((drawn >= threshold) != (recorded >= threshold)).mean(axis=1), atol=0.01
    )


def assert_survival_as_simulated(model, rows):
    low, high = model.likely_range(rows, [1], LAB)
    assert_as_simulated(
        lambda X: 1 - model.predict_survival(X, [1]),
        rows,
        (1 - high, 1 - low),
        lambda threshold: model.crossing_chance(rows, threshold, time=1, uncertainty=LAB),
    )


def test_a_registered_model(fitted, X):
    assert_survival_as_simulated(fitted, X[:3])


@pytest.mark.parametrize("original", [CoxPHSurvivalAnalysis(), RandomSurvivalForest(5, random_state=0)])
def test_an_imported_model(original, X, y):
    X = X.select_dtypes("number")
    assert_survival_as_simulated(from_sksurv(original.fit(X, y), X), X[:3])


@pytest.mark.parametrize("cause", [1, 2])
def test_competing_causes(X, y, cause):
    outcomes = pd.DataFrame({"time": y["time"], "event": y["event"] * (1 + np.arange(len(y)) % 2)})
    model, rows = CauseSpecific(Cox()).fit(X, outcomes), X[:3]
    assert_as_simulated(
        lambda X: model.predict_incidence(X, [1], cause),
        rows,
        model.likely_incidence(rows, [1], LAB, cause),
        lambda threshold: model.for_cause(cause).crossing_chance(rows, threshold, 1, LAB),
    )


def test_a_patient_gets_the_same_alone_among_others_and_from_the_file(fitted, X, tmp_path):
    model, rows = fitted.with_uncertainty(Uncertainty({"x0": "sd:0.4", "x1": "sd:0.2"})), X[:6].copy()
    rows.loc[[1, 4], "x2"] = np.nan
    model.save(tmp_path / "model")
    together = np.array(model.likely_range(rows, [1]))
    assert_array_equal(load(tmp_path / "model").likely_range(rows, [1]), together)
    assert_allclose(model.likely_range(rows[4:2:-1], [1]), together[:, 4:2:-1], atol=1e-9)


def test_without_any_error_nobody_changes_side(X, y):
    model, exact = Cox().fit(X, y), Uncertainty({"x0": "sd:0"})
    assert not model.crossing_chance(X, 0.5, 1, exact).any()
    assert_allclose(model.likely_range(X, [1], exact), [model.predict_survival(X, [1])] * 2)
