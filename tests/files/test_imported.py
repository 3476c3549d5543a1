import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, PolynomialFeatures, RobustScaler, StandardScaler
from sksurv.linear_model import CoxnetSurvivalAnalysis, CoxPHSurvivalAnalysis
from sksurv.util import Surv
from torch import nn

from robustsurv import Threat, from_sksurv, from_torch
from robustsurv.errors import RobustSurvError

TIMES = np.array([12.0, 40.0])


@pytest.fixture
def data(frame):
    return frame[["age", "creatinine", "systolic"]], Surv.from_arrays(frame["died"], frame["months"])


@pytest.mark.parametrize(
    "estimator",
    [
        CoxPHSurvivalAnalysis(),
        make_pipeline(StandardScaler(), CoxPHSurvivalAnalysis(ties="efron")),
        CoxnetSurvivalAnalysis(alphas=[0.05], fit_baseline_model=True),
    ],
)
def test_a_cox_model_keeps_its_predictions_and_has_an_exact_band(data, estimator):
    X, y = data
    model = from_sksurv(estimator.fit(X, y), X)

    def survival(rows):
        return [curve(TIMES) for curve in estimator.predict_survival_function(rows)]

    np.testing.assert_allclose(model.predict(X), estimator.predict(X), atol=1e-9)
    np.testing.assert_allclose(model.predict_survival(X, TIMES), survival(X), atol=1e-9)
    low, _ = model.survival_bounds(X, TIMES, Threat(tolerance={"age": 2}))
    np.testing.assert_allclose(low, survival(X.assign(age=X["age"] + 2)), atol=1e-9)


def test_what_cannot_be_bounded_is_refused_by_name(data):
    X, y = data
    with pytest.raises(RobustSurvError, match="PolynomialFeatures"):
        from_sksurv(make_pipeline(PolynomialFeatures(), CoxPHSurvivalAnalysis()), X)
    with pytest.raises(RobustSurvError, match="cannot be fitted"):
        from_torch(nn.Linear(3, 1), X).fit(X, y)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scaler", [StandardScaler, MinMaxScaler, MaxAbsScaler, RobustScaler])
@pytest.mark.parametrize("table", [np.array, pd.DataFrame])
def test_a_scaler_that_works_in_place_changes_neither_the_copy_nor_the_rows(data, scaler, table):
    X, y = table(data[0].astype(float)), data[1]
    cox, before = make_pipeline(scaler(copy=False), CoxPHSurvivalAnalysis()).fit(X.copy(), y), X.copy()
    model = from_sksurv(cox, X)
    expected = [curve(TIMES) for curve in cox.predict_survival_function(X.copy())]
    np.testing.assert_allclose(model.predict_survival(X, TIMES), expected, atol=1e-9)
    assert np.array_equal(X, before)


def test_rows_that_the_originals_fit_overwrote_are_noticed(data):
    X = np.array(data[0], dtype=float)
    cox = make_pipeline(StandardScaler(copy=False), CoxPHSurvivalAnalysis()).fit(X, data[1])
    with pytest.warns(RuntimeWarning, match="already scaled"):
        from_sksurv(cox, X)


def test_a_copy_that_differs_from_the_original_is_refused(data):
    cox = CoxPHSurvivalAnalysis().fit(*data)
    linear = cox.predict
    cox.predict = lambda rows: linear(rows) ** 2
    with pytest.raises(RobustSurvError, match="risks differ from the original's"):
        from_sksurv(cox, data[0])
