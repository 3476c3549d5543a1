"""Cohorts with very few events, with a far value, or whose events a column orders perfectly."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sksurv.linear_model import CoxPHSurvivalAnalysis

from robustsurv.analysis import CMHEPhenotyper, CounterfactualModel, select_model
from robustsurv.data.splits import assign_parts, hold_out, make_cohort
from robustsurv.errors import InputError
from robustsurv.models import Cox, DeepCox, RecurrentCox, RecurrentSurvivalMachines
from robustsurv.models.cox import SeparationWarning
from robustsurv.outcomes import as_outcomes

GENERATOR = np.random.default_rng(0)
X = pd.DataFrame(GENERATOR.normal(size=(200, 2)), columns=["marker", "noise"])
Y = pd.DataFrame({"time": GENERATOR.exponential(np.exp(-X.marker)), "event": GENERATOR.random(200) < 0.7})
FIRST = Y.time.idxmin()
Y.loc[FIRST, "event"] = True


def few(events):
    return pd.DataFrame(
        {"time": np.linspace(1, 2, 200), "event": np.isin(range(200), range(5, 200)[::30][:events])}
    )


@pytest.mark.parametrize("events", [1, 3])
def test_every_model_trains_on_few_events(quick, name, events):
    survival = quick(name).fit(X, few(events)).predict_survival(X, [1.4])
    assert survival.mean() == pytest.approx(1 - events / 200, abs=0.03)


@pytest.mark.parametrize("events", [1, 3])
@pytest.mark.parametrize("model", [RecurrentCox, RecurrentSurvivalMachines])
def test_recurrent_models_train_on_few_events(model, events):
    visits = pd.concat([X.assign(id=range(200), visit=time) for time in (0.0, 0.1)])
    fitted = model(epochs=4).fit(visits, pd.concat([few(events)] * 2))
    assert fitted.predict_survival(visits, [1.4]).mean() == pytest.approx(1 - events / 200, abs=0.03)


def test_analyses_train_on_few_events():
    y, arm = few(4), np.arange(200) % 4 == 1
    curves = CounterfactualModel(DeepCox(epochs=3)).fit(X, y, arm).average_survival(X, [1.5])
    assert_allclose(np.ravel(curves), [1 - 2 / 150, 1 - 2 / 50], atol=0.03)
    cmhe = CMHEPhenotyper(epochs=3, n_fits=1).fit(X, few(2), arm)
    assert cmhe.predict_survival(X, [1.5], treated=False).mean() > 0.95
    assert select_model(DeepCox(epochs=2), {}, X, y, folds=2).scores.ibs[0] < 0.03
    with pytest.raises(InputError, match=r"Lower folds \(now 5\)"):
        select_model(Cox(), {}, X, y)


@pytest.mark.parametrize("share", [0.01, 0.15, 0.9])
@pytest.mark.parametrize("rows", [2, 3, 40])
def test_the_rows_held_out_have_an_event_if_training_can_spare_one(rows, share):
    for events in (1, 2):
        cohort = make_cohort(X[:rows], Y[:rows].assign(event=np.arange(rows) < events))
        held = hold_out(cohort, share, seed=0)
        assert held.any() and cohort.outcomes.event[~held].sum() == 1


def test_with_enough_events_the_rows_held_out_are_the_stratified_ones():
    cohort = make_cohort(X, Y, groups=np.arange(200) // 2)
    assert np.array_equal(hold_out(cohort, 0.15, 3), assign_parts(cohort, (0.85, 0.15), 3) == 1)
    with pytest.raises(InputError, match="validation="):
        DeepCox().fit(X, Y, groups=np.zeros(200))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("far", [999, 99_999])
@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_a_far_value_in_the_first_to_die_leaves_the_others_maximum(far, ties):
    # That patient's term of the likelihood is 1 to within rounding, and no later risk set holds them.
    y = Y.assign(time=np.ceil(20 * Y.time).mask(Y.index == FIRST, 0.5))
    others = CoxPHSurvivalAnalysis(ties=ties).fit(X.drop(FIRST), as_outcomes(y.drop(FIRST)).structured())
    rows = X.assign(marker=X.marker.mask(X.index == FIRST, far))
    assert_allclose(Cox(alpha=0, ties=ties).fit(rows, y).coef_, others.coef_, atol=1e-4)
    assert_allclose(Cox(ties=ties).fit(rows, y).coef_, others.coef_, atol=5e-3)


@pytest.mark.parametrize(
    ("columns", "named"),
    [
        ({"early": 1.0 * (Y.time < Y.time.median())}, '"early"'),
        ({"days": Y.time}, '"days"'),
        ({"site": np.where(~Y.event & (Y.index < 30), "rare", list("ab") * 100)}, '"site=rare"'),
        ({"sum": X.noise + Y.time}, '"noise", "sum"'),
        ({name: 1.0 * (~Y.event & (Y.index % 9 == k)) for k, name in enumerate("ab")}, '"a", "b"'),
    ],
)
def test_separation_is_named(columns, named):
    with pytest.warns(SeparationWarning, match=f"separation by {named}\\. "):
        model = Cox(alpha=0).fit(X.assign(**columns), Y)
    assert np.isfinite(model.predict_survival(X.assign(**columns), [1])).all()


@pytest.mark.filterwarnings("error")
def test_a_finite_maximum_is_no_separation():
    early = (Y.time < Y.time.median()) ^ (Y.time == Y.time[Y.event].nlargest(2).iloc[1])
    rows = X.assign(early=1.0 * early, twice=2 * X.noise, site=list("abcd") * 50, one=1)
    assert 2 < Cox(alpha=0).fit(rows, Y).coef_[2] < 8
