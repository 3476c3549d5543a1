"""Tables as users really have them, on which a model could be silently wrong."""

import numpy as np
import pandas as pd
import pytest
from sksurv.metrics import as_integrated_brier_score_scorer

from robustsurv import Threat, metrics
from robustsurv.data.simulation import simulate
from robustsurv.errors import InputError
from robustsurv.models import Cox, DeepCox, ExponentialNet

TRAIN, HELD_OUT = simulate(300, "exponential"), simulate(80, "exponential", random_state=1)
X, y = TRAIN.X, TRAIN.y


@pytest.mark.parametrize("family", [ExponentialNet, DeepCox])
def test_one_held_out_outlier_does_not_pick_the_untrained_network(family):
    typo = HELD_OUT.X.assign(x0=np.append(9999, HELD_OUT.X["x0"][1:]))
    clean, spoilt = (
        family(epochs=40).fit(X, y, validation=(rows, HELD_OUT.y)) for rows in (HELD_OUT.X, typo)
    )
    assert spoilt.score(X, y) == pytest.approx(clean.score(X, y), abs=0.01)


def test_validation_rows_without_events_are_refused():
    censored = ~HELD_OUT.y["event"]
    with pytest.raises(InputError, match="validation rows have no events"):
        DeepCox().fit(X, y, validation=(HELD_OUT.X[censored], HELD_OUT.y[censored]))


@pytest.mark.parametrize("impute", ["mean", "knn"])
@pytest.mark.parametrize("model", [Cox(), ExponentialNet(epochs=2)])
def test_a_constant_column_with_gaps_has_no_effect(model, impute):
    model.set_params(impute=impute).fit(X.assign(dose=np.where(np.arange(300) % 9, 0.1, np.nan)), y)
    np.testing.assert_allclose(
        model.predict(X.assign(dose=100)), model.predict(X.assign(dose=0.1)), atol=1e-6
    )


def test_booleans_may_come_back_as_an_array_of_zeros_and_ones():
    dummies = pd.get_dummies(X)
    model = Cox().fit(dummies, y)
    np.testing.assert_array_equal(model.predict(dummies.to_numpy(float)), model.predict(dummies))


def test_a_number_column_with_one_word_in_it_is_refused():
    with pytest.raises(InputError, match=r"x0.*'>89'"):
        Cox().fit(X.assign(x0=[">89", *X["x0"][1:]]), y)


def test_only_the_ratios_of_weights_matter_to_cox():
    small = Cox().fit(X, y, sample_weight=np.full(300, 1 / 300))
    np.testing.assert_allclose(small.coef_, Cox().fit(X, y).coef_, atol=1e-6)


def test_a_number_still_moves_where_its_category_twin_is_missing():
    score = X["x0"].round().clip(-1, 1)
    model = Cox().fit(X.assign(x0=score, grade=score.astype("category")), y)
    row = X[:1].assign(x0=0.0, grade=np.nan)
    band = model.band(model.region(row, Threat(tolerance={"x0": 1})))
    low, high = band.high.survival([1]), band.low.survival([1])
    moved = model.predict_survival(pd.concat([row.assign(x0=1.0), row.assign(x0=-1.0)]), [1])
    np.testing.assert_allclose([low.item(), high.item()], moved[:, 0])


def test_changes_of_category_need_a_categorical_column():
    numbers = X.drop(columns="arm")
    with pytest.raises(InputError, match="no column is categorical"):
        Cox().fit(numbers, y).survival_bounds(numbers, [1], Threat(category_changes=1))


def test_scikit_survivals_brier_scorer_works():
    times = np.linspace(0.2, 1.5, 8)
    scorer = as_integrated_brier_score_scorer(Cox(), times).fit(X, y)
    survival = scorer.estimator_.predict_survival(X, times)
    assert -scorer.score(X, y) == pytest.approx(metrics.integrated_brier(y, y, survival, times, weights="at"))
