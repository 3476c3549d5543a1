"""What the additive model and clipped Cox make of numbers that are far off."""

import numpy as np
import pandas as pd
import pytest
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv

from robustsurv import Threat, load
from robustsurv.data.new_rows import ExtrapolationWarning
from robustsurv.models import AdditiveCox, ClippedCox, build
from robustsurv.registry import MODELS

pytestmark = pytest.mark.filterwarnings("ignore::robustsurv.data.new_rows.ExtrapolationWarning")


@pytest.fixture(scope="module")
def cohort():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "age": rng.integers(30, 91, 500).astype(float),
            "marker": rng.lognormal(size=500),
            "change": rng.normal(size=500),
            "rare": (np.arange(500) < 4) * np.linspace(1, 50, 500),
        }
    )
    risk = ((X["age"] - 60) / 20) ** 2 / 2 + X["age"] / 30 + np.log(X["marker"]) / 2 + X["change"] / 2
    return X, Surv.from_arrays(rng.random(500) < 0.8, rng.exponential(np.exp(-risk)))


@pytest.fixture(scope="module")
def model(cohort):
    return AdditiveCox().fit(*cohort)


def at(model, cohort, column, values):
    return model.predict(cohort[0].iloc[[9] * len(values)].assign(**{column: values}))


def test_a_slip_is_still_reported(model, cohort):
    with pytest.warns(ExtrapolationWarning, match="age"):
        at(model, cohort, "age", [650])


def test_a_far_value_counts_as_the_nearest_end(model, cohort):
    young, old = at(model, cohort, "age", [30, 90])
    assert at(model, cohort, "age", [-99, 0, 8, 20]) == pytest.approx([young] * 4)
    assert at(model, cohort, "age", [105, 350, 999, 1e9]) == pytest.approx([old] * 4)


def test_a_number_that_few_patients_have_is_not_clipped_away(model, cohort):
    assert np.ptp(at(model, cohort, "rare", [0, 1])) > 0


def test_without_clipping_a_curve_goes_on_straight(cohort):
    straight = AdditiveCox(clip=False).fit(*cohort)
    assert np.ptp(np.diff(at(straight, cohort, "age", [100, 400, 700]))) == pytest.approx(0, abs=1e-9)
    assert np.ptp(at(straight, cohort, "age", [100, 400])) > 1


@pytest.mark.parametrize("column", ["age", "marker", "change"])
def test_bounds_are_exact_across_the_ends(model, cohort, column):
    spread = cohort[0][column].std()
    for centre in cohort[0][column].mean() + spread * np.array([-14, -3, 0, 2, 4]):
        risks = at(model, cohort, column, centre + spread * np.linspace(-2, 2, 20_001))
        row = cohort[0].iloc[[9]].assign(**{column: centre})
        (low,), (high,) = model.risk_bounds(row, Threat(tolerance={column: 2 * spread}))
        assert low <= risks.min() < low + 0.01
        assert high - 0.01 < risks.max() <= high


def test_clipped_cox_is_scikit_survivals_on_clipped_columns(cohort, tmp_path):
    X, y = cohort[0].drop(columns="rare"), cohort[1]
    ends, new = X.quantile([0.01, 0.99]).to_numpy(), X * 3
    theirs = CoxPHSurvivalAnalysis(ties="efron").fit(X.clip(*ends), y).predict(new.clip(*ends))
    ClippedCox(alpha=0).fit(X, y).save(tmp_path / "model")
    assert np.ptp(load(tmp_path / "model").predict(new) - theirs) < 1e-5


def test_the_registry_knows_how_each_model_imputes():
    assert {name: build(name).impute for name in MODELS} == {
        name: each.impute for name, each in MODELS.items()
    }
