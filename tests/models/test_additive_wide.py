"""The additive model on many columns, and its intervals when patients have several rows."""

import numpy as np
import pandas as pd
import pytest

from robustsurv.models import AdditiveCox
from robustsurv.outcomes import as_outcomes
from robustsurv.survival import solver
from robustsurv.survival.cox import CoxLoss


def cohort(rows, columns):
    generator = np.random.default_rng(0)
    x = generator.normal(size=(rows, columns))
    time = generator.exponential(np.exp(-x[:, 0] - 0.3 * x[:, 1] ** 2)).round(1) + 0.1
    X = pd.DataFrame(x).add_prefix("x").assign(site=generator.choice(list("abc"), rows))
    return X, pd.DataFrame({"time": time, "event": generator.random(rows) < 0.7})


def log_ratios(model):
    return np.log(model.effects()[["hazard_ratio", "low", "high"]].to_numpy())


@pytest.mark.parametrize("rows", [80, 400])
def test_a_wide_fit_is_close_to_the_one_that_inverts_the_hessian(rows, monkeypatch):
    X, y = cohort(rows, 65)
    wide = log_ratios(AdditiveCox().fit(X, y))
    monkeypatch.setattr(solver, "_MOST_DENSE", np.inf)
    assert 0 < np.abs(wide - log_ratios(AdditiveCox().fit(X, y))).max() < 0.03


@pytest.mark.parametrize("patient", [None, np.arange(30) // 2])
def test_the_covariance_of_more_coefficients_than_rows_is_exact(patient):
    X, y = cohort(30, 60)
    weight, precision = np.linspace(1, 2, 30), np.linspace(5, 50, 60)
    arguments = CoxLoss(as_outcomes(y), weight, "efron"), X.iloc[:, :60].to_numpy(), precision, 1 / precision
    places = np.array([0, 7, 59])
    wide, dense = (
        each(*arguments).covariance(patient)(places) for each in (solver.IterativeNewton, solver.Newton)
    )
    np.testing.assert_allclose(wide, dense, atol=1e-12)


def test_copies_of_a_patients_row_do_not_narrow_the_intervals():
    X, y = cohort(300, 2)
    X, rows = X[["x0"]].gt(0).astype(float), np.arange(1200) % 300
    copies = (each.iloc[rows].reset_index(drop=True) for each in (X, y))
    models = AdditiveCox().fit(X, y), AdditiveCox().fit(*copies, groups=rows)
    once, four_times = (np.ptp(log_ratios(model), axis=1).max() for model in models)
    assert four_times == pytest.approx(once, rel=0.15)
