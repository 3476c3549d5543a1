"""`CauseSpecific` where events share their times."""

from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
import torch
from competing_cohort import mgus2, simulate
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.nonparametric import cumulative_incidence_competing_risks

from robustsurv import Threat, load
from robustsurv.forecast import Band
from robustsurv.models import CauseSpecific, Cox, KaplanMeier, build
from robustsurv.models.base import SurvivalModel
from robustsurv.predictors import incidence
from robustsurv.predictors.base import Predictor, make_forecast, tensor

pytestmark = pytest.mark.filterwarnings("ignore::robustsurv.data.new_rows.ExtrapolationWarning")

COHORT, THREAT, TIMES = simulate(300), Threat(eps=0.4, category_changes=1), np.arange(0, 5, 0.25)
# Three causes, and steps so large that many patients' chances add up to more than 1.
X, Y = COHORT.X, COHORT.y.assign(time=np.ceil(COHORT.y["time"] * 2) / 2)
Y.loc[(Y["event"] == 2) & (Y.index % 3 == 0), "event"] = 3
KINDS = {
    "cox": {},
    "boosting": {"n_estimators": 15},
    "rsf": {"n_estimators": 4, "min_samples_leaf": 3},
    "weibull": {"epochs": 3, "hidden": [4]},
}


@cache
def fitted(kind):
    return CauseSpecific(build(kind, KINDS[kind])).fit(X, Y)


def coarse(name):
    if name == "mgus2 in years":
        return mgus2()[["time", "event"]].assign(time=lambda y: np.ceil(y["time"] / 12))
    generator = np.random.default_rng(0)
    event, time = generator.integers(0, 4, 400), generator.integers(0, 6, 400)
    if name == "no cause shares a time with another":
        time = 4 * time + event
    if name == "the last all have an event":
        event[time == 5] = 1 + event[time == 5] % 3
    return pd.DataFrame({"time": time.astype(float), "event": event})


@pytest.mark.parametrize("estimator", [KaplanMeier(), Cox(), Cox(ties="breslow")], ids=repr)
@pytest.mark.parametrize(
    "name",
    ["from time 0", "mgus2 in years", "no cause shares a time with another", "the last all have an event"],
)
def test_without_information_it_is_aalen_johansen(estimator, name):
    y = coarse(name)
    times, known = cumulative_incidence_competing_risks(y["event"].to_numpy(), y["time"].to_numpy())
    # Each outcome has both values of the input.
    rows = pd.DataFrame({"a": np.repeat([1.5, 2.5], len(y))})
    model, times = CauseSpecific(estimator).fit(rows, pd.concat([y, y], ignore_index=True)), times + 0.5
    for cause, expected in zip(("any", *model.causes_), known, strict=True):
        assert_allclose(model.predict_incidence(rows[-2:], times, cause), [expected] * 2, atol=1e-9)


def test_ties_among_fine_times_and_weights_keep_kaplan_meier_exact(monkeypatch):
    monkeypatch.setattr(incidence, "MOST_TIES", 1)
    y, weight = COHORT.y.assign(time=COHORT.y["time"].round(3) + 0.001), 1 + np.arange(len(X)) % 7 // 6
    whole = y.loc[y.index.repeat(weight)]
    times, known = cumulative_incidence_competing_risks(whole["event"].to_numpy(), whole["time"].to_numpy())
    model = CauseSpecific(KaplanMeier()).fit(X, y, weight)
    assert 1 < len(model.state_["ties"]) < len(times) / 4
    for cause, expected in zip(("any", 1, 2), known, strict=True):
        assert_allclose(model.predict_incidence(X[:1], times, cause)[0], expected, atol=1e-12)


def test_around_cox_it_is_the_product_of_breslows_steps_which_never_take_more_than_all():
    model, years = fitted("cox"), np.arange(0, 4.5, 0.5)
    steps = np.diff([-np.log(each.predict_survival(X, years)) for each in model.estimators_.values()])
    assert (steps.sum(0)[:, :2] > 1).any()
    steps /= steps.sum(0).clip(min=1)
    survival = np.cumprod(1 - steps.sum(0), axis=1)
    assert_allclose(model.predict_survival(X, years[1:]), survival, atol=1e-12)
    for cause, own in enumerate(steps, 1):
        expected = np.cumsum(np.c_[np.ones(len(X)), survival[:, :-1]] * own, axis=1)
        assert_allclose(model.predict_incidence(X, years[1:], cause), expected, atol=1e-12)


@pytest.mark.parametrize("steps", [[], [FunctionTransformer(lambda x: x[:, ::-1])]], ids=["copied", "called"])
def test_an_outside_cox_model_has_the_same_incidences(steps):
    model = CauseSpecific(build(make_pipeline(*steps, CoxPHSurvivalAnalysis(0.1, ties="efron")))).fit(X, Y)
    assert ("bounds" in model.abilities) == (not steps)
    assert_allclose(*(each.predict_incidence(X, TIMES[2:], 1) for each in (model, fitted("cox"))), atol=2e-3)


@pytest.mark.parametrize("kind", KINDS)
def test_incidences_and_survival_are_monotone_shares_that_add_up_to_1(kind):
    model, rows = fitted(kind), pd.concat([X, X[:20].assign(a=40 * X.a, b=40 * X.b)])
    shares = np.array([model.predict_incidence(rows, TIMES, cause) for cause in ("any", 1, 2, 3)])
    assert_allclose(shares[0], shares[1:].sum(0), atol=1e-12)
    assert_allclose(shares[0], 1 - model.predict_survival(rows, TIMES), atol=1e-12)
    assert shares.min() == 0 and shares.max() <= 1 and np.diff(shares).min() > -1e-12


@pytest.mark.parametrize("kind", KINDS)
def test_no_input_on_a_fine_grid_leaves_the_band(kind):
    model, rows, steps = fitted(kind), X[:30], np.linspace(-0.4, 0.4, 7)
    a, b = model.preprocessor_.deviation_[:2]
    moved = pd.concat(
        rows.assign(a=rows.a + i * a, b=rows.b + j * b, arm=arm) for i, j, arm in product(steps, steps, "xy")
    )
    for cause in ("any", 1, 2, 3):
        low, high = model.incidence_bounds(rows, TIMES, THREAT, cause)
        found = model.predict_incidence(moved, TIMES, cause).reshape(-1, *low.shape)
        assert (low - 1e-12 <= found).all() and (found <= high + 1e-12).all()
        assert kind == "weibull" or (high - low).mean() < 2.5 * np.ptp(found, axis=0).mean()
        for end in model.incidence_bounds(rows, TIMES, Threat(eps=0), cause):
            assert_allclose(end, model.predict_incidence(rows, TIMES, cause), atol=1e-9)


@pytest.mark.parametrize("kind", ["cox", "rsf"])
@pytest.mark.parametrize("cause", [1, "any"])
def test_attacks_stay_within_their_certificates(kind, cause):
    table = fitted(kind).evaluate(X[:60], Y[:60], THREAT, cause=cause, attacks=["strongest", "certified"])
    losses = table.query("metric != 'concordance'").pivot(index="metric", columns="attack", values="value")
    assert (losses["clean"] < losses["strongest"]).all()
    assert (losses["strongest"] <= losses["certified"] + 1e-9).all()


@dataclass(frozen=True)
class TwoCurves(Predictor):
    """Steps at the times 1, 2 and 3. The sign of the input picks a row of `chances`."""

    chances: np.ndarray
    step_times = np.array([1.0, 2.0, 3.0])

    def curves(self, times):
        hazard = -np.log1p(-np.pad(self.chances, ((0, 0), (1, 0)))).cumsum(1)
        return tensor(hazard[:, np.searchsorted(self.step_times, times.numpy(), side="right")])

    def risk(self, x):
        return torch.zeros(len(x), dtype=torch.float64)

    def cumulative_hazard(self, x, times):
        return self.curves(times)[(x[:, 0] > 0).long()]

    def band(self, region, bounder):
        risk = self.risk(region.x[0])
        low, high = (
            make_forecast(risk, lambda times, end=end: end(self.curves(times), 0).expand(len(risk), -1))
            for end in (torch.amin, torch.amax)
        )
        return Band(low, high, lambda edges: np.zeros((len(risk), len(edges) - 1)))


@dataclass(kw_only=True, repr=False, eq=False)
class Stated(SurvivalModel):
    chances: np.ndarray

    def _fit(self, splits, seeds):
        return [{"chances": self.chances[split.train.outcomes.event.argmax()]} for split in splits]

    def _predictor(self, state):
        return TwoCurves(state["chances"])


def stated_band_and_incidences(chances, cause):
    """`chances` has the shape (causes, 2 curves, 3 times)."""
    y = pd.DataFrame(product([1, 2, 3], range(1, len(chances) + 1)), columns=["time", "event"])
    rows = pd.DataFrame({"a": np.linspace(-1, 1, len(y))})
    model, rows = CauseSpecific(Stated(chances=chances)).fit(rows, y), rows.iloc[[0, -1]]
    low, high = model.incidence_bounds(rows, [1, 2, 3], Threat(eps=9), cause)
    return low, model.predict_incidence(rows, [1, 2, 3], cause), high


def test_the_band_holds_where_a_higher_competing_curve_gives_a_higher_incidence():
    chances = np.array([[[0, 0, 0.9]] * 2, [[0, 0.36, 0], [0.2, 0.2, 0]], [[0, 0.5, 0]] * 2])
    low, found, high = stated_band_and_incidences(chances, 1)
    assert_allclose(found[:, 2], [0.9 * 0.14, 0.9 * 0.8 * 0.3])
    assert (low - 1e-12 <= found).all() and (found <= high + 1e-12).all()


@pytest.mark.parametrize("causes", [2, 3])
def test_the_band_holds_for_curves_that_cross(causes):
    for chances in np.random.default_rng(0).uniform(0, 0.97, (8, causes, 2, 3)) ** 2:
        for cause in ("any", 1):
            low, found, high = stated_band_and_incidences(chances, cause)
            assert (low - 1e-12 <= found).all() and (found <= high + 1e-12).all()


@pytest.mark.parametrize("kind", ["cox", "rsf"])
def test_a_stored_model_has_the_same_incidences_with_or_without_its_ties(kind, tmp_path):
    model = fitted(kind)
    older = {name: value for name, value in model.state_.items() if name != "ties"}
    for state in (model.state_, older):
        clone(model).restore(model.preprocessor_, state, 0, model.follow_up_).save(tmp_path / "model")
        found = load(tmp_path / "model").predict_incidence(X, TIMES, 2)
        assert_array_equal(found, model.predict_incidence(X, TIMES, 2))


def test_reading_the_knots_in_parts_changes_nothing():
    y = COHORT.y.assign(time=COHORT.y["time"].round(2).mask(X.index % 2 == 0, COHORT.y["time"]))
    model, many = CauseSpecific(Cox()).fit(X, y), pd.concat([X] * 30)
    for cause in ("any", 1):
        few = model.predict_incidence(X[:5], TIMES, cause)
        assert_allclose(model.predict_incidence(many, TIMES, cause)[:5], few, atol=1e-12)
