import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, PolynomialFeatures, RobustScaler, StandardScaler
from sksurv.linear_model import CoxnetSurvivalAnalysis, CoxPHSurvivalAnalysis
from sksurv.linear_model.coxph import BreslowEstimator
from sksurv.util import Surv
from torch import nn

from robustsurv import Threat, from_sksurv, from_torch, load
from robustsurv.errors import RobustSurvError

TIMES = np.array([12.0, 40.0])


@pytest.fixture
def data(frame):
    return frame[["age", "creatinine", "systolic"]], Surv.from_arrays(frame["died"], frame["months"])


def network(activation, X):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        inner = nn.Sequential(nn.Linear(8, 6, bias=False), activation(), nn.BatchNorm1d(6, affine=False))
        layers = [nn.BatchNorm1d(3), nn.Linear(3, 8), activation(), nn.Dropout(), inner, nn.Linear(6, 1)]
        built = nn.Sequential(*layers).double()
        for _ in range(60):
            built(torch.tensor(X.to_numpy()))
    return built.eval()


def output(built, rows):
    return built(torch.tensor(np.asarray(rows))).detach().numpy().ravel()


@pytest.mark.parametrize("activation", [nn.ReLU, lambda: nn.LeakyReLU(0.2)])
def test_a_network_keeps_its_predictions_and_is_bounded(data, activation, tmp_path):
    X, y = data
    built = network(activation, X)
    from_torch(built, X).save(tmp_path / "model")
    model, risk = load(tmp_path / "model"), output(built, X)
    np.testing.assert_allclose(model.predict(X), risk, atol=1e-9)
    np.testing.assert_allclose(model.predict_survival(X, [0.5])[:, 0], np.exp(-0.5 * np.exp(risk)))
    threat = Threat(tolerance={"age": 3, "creatinine": 0.2})
    low, high = model.survival_bounds(X, [0.5], threat)
    for move in np.random.default_rng(0).uniform(-1.5, 1.5, (20, 3)).clip(-1, 1) * [3, 0.2, 0]:
        survival = np.exp(-0.5 * np.exp(output(built, X + move)))[:, None]
        assert (low - 1e-9 <= survival).all() and (survival <= high + 1e-9).all()
    scores = model.evaluate(X, y, threat, metrics=["concordance"]).set_index("attack")["value"]
    assert scores["certified"] <= scores["strongest"] < scores["clean"]


def test_outcomes_give_a_network_breslows_baseline(data):
    X, y = data
    built = network(nn.ReLU, X)
    risk = output(built, X)
    curves = BreslowEstimator().fit(risk, y["event"], y["time"]).get_survival_function(risk)
    found = from_torch(built, X.to_numpy(), y).predict_survival(X.to_numpy(), TIMES)
    np.testing.assert_allclose(found, [curve(TIMES) for curve in curves], atol=1e-8)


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
    hooked = nn.Sequential(nn.Linear(3, 1))
    hooked.register_forward_hook(lambda module, inputs, result: result + 1000)
    for built, message in [
        (nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1)), r"network\[1\] is a Tanh"),
        (nn.Sequential(nn.Dropout(), nn.Linear(3, 1)), "training mode"),
        (nn.Sequential(nn.ReLU(), nn.LeakyReLU(), nn.Linear(3, 1)), "slopes"),
        (nn.Linear(3, 2), "2 outputs"),
        (nn.Linear(5, 1), "takes 5 columns"),
        (hooked, "hooks"),
    ]:
        with pytest.raises(RobustSurvError, match=message):
            from_torch(built, X)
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
