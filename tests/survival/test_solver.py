"""Every way to the peak of the partial likelihood, against scikit-survival and against each other."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array
from sksurv.linear_model import CoxPHSurvivalAnalysis

from robustsurv.outcomes import Outcomes
from robustsurv.survival import solver
from robustsurv.survival.cox import CoxLoss


def cohort(rows, columns):
    generator = np.random.default_rng(0)
    x = generator.normal(size=(rows, columns))
    return x, Outcomes(np.ceil(5 * generator.exponential(np.exp(-x[:, 0]))), generator.random(rows) < 0.7)


@pytest.mark.parametrize("most_dense", [300, 0])
@pytest.mark.parametrize("shape", [(60, 4), (20, 45)])
def test_a_path_of_penalties_is_scikit_survivals_by_newton_and_by_lbfgs(shape, most_dense, monkeypatch):
    monkeypatch.setattr(solver, "_MOST_DENSE", most_dense)
    x, outcomes = cohort(*shape)
    ridge = solver.RidgeCox(CoxLoss(outcomes, np.ones(len(x))), x)
    for alpha in (30, 1):
        theirs = CoxPHSurvivalAnalysis(alpha, ties="efron", tol=1e-14).fit(x, outcomes.structured())
        assert_allclose(ridge.fit(alpha, 1e-9), theirs.coef_, atol=1e-6)


def test_the_solvers_of_many_coefficients_find_the_same_posterior():
    x, outcomes = cohort(20, 45)
    arguments = CoxLoss(outcomes, np.linspace(1, 2, 20)), x, np.linspace(2, 20, 45)
    dense, by_rows, iterative = fits = [
        each(*arguments) for each in (solver.Newton, solver.RowNewton, solver.IterativeNewton)
    ]
    for fit in fits:
        assert fit.converge(1e-10)
        assert_allclose(fit.coefficients, dense.coefficients, atol=1e-8)
    assert_allclose(by_rows.variances(), dense.variances())
    assert iterative.variances().sum() == pytest.approx(dense.variances().sum(), rel=0.05)


def test_a_value_too_far_for_the_hessian_leaves_the_others_peak():
    x, outcomes = cohort(60, 2)
    outcomes.time[0], outcomes.event[0], x[0, 0] = 0.5, True, 1e11
    found, others = (
        solver.RidgeCox(CoxLoss(outcomes[rows], np.ones(60)[rows]), x[rows]).fit(0, 1e-9)
        for rows in (slice(None), slice(1, None))
    )
    assert_allclose(found, others, atol=1e-5)


@pytest.mark.parametrize("count", [1, 3])
def test_standard_errors_do_not_depend_on_how_far_the_first_events_lie(count):
    x, outcomes = cohort(60, 2)
    outcomes.time[:count], outcomes.event[:count], errors = 0.5, True, []
    for far in (60, 999_999_999):
        x[:count, 0] = far
        ridge = solver.RidgeCox(CoxLoss(outcomes, np.ones(60)), x)
        ridge.fit(0.1, 1e-9)
        errors.append(ridge.standard_errors(csr_array(np.eye(2)), None))
    assert_allclose(*errors, rtol=1e-4)


def test_late_rows_of_next_to_no_weight_leave_the_others_peak():
    x, outcomes = cohort(60, 2)
    early = outcomes.time < 5
    found = solver.RidgeCox(CoxLoss(outcomes, np.where(early, 1, 1e-200)), x).fit(0, 1e-9)
    theirs = CoxPHSurvivalAnalysis(ties="efron", tol=1e-14).fit(x[early], outcomes[early].structured())
    assert_allclose(found, theirs.coef_, atol=1e-6)


def test_the_baseline_and_its_derivatives_are_breslows():
    x, outcomes = cohort(30, 2)
    weight, coefficients = np.linspace(0.5, 1.5, 30), np.array([0.7, -0.2])

    def breslow(moved):
        own = weight * np.exp(moved[:30])
        at_risk = (outcomes.time >= outcomes.time[:, None]) @ (own * np.exp(x @ (coefficients + moved[30:])))
        return np.log((own / at_risk)[outcomes.event].sum())

    value, *derivatives = CoxLoss(outcomes, weight, "breslow").baseline(x @ coefficients, x)
    assert value == pytest.approx(breslow(np.zeros(32)))
    slopes = [(breslow(step) - breslow(-step)) / 2e-6 for step in 1e-6 * np.eye(32)]
    assert_allclose(np.concatenate(derivatives), slopes, atol=1e-8)
