"""Cox on one split number, against lifelines, counted pairs and a known threshold."""

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter

from robustsurv import Threat, load
from robustsurv.data.splits import make_cohort
from robustsurv.errors import InputError
from robustsurv.models import SplitCox
from robustsurv.models.additive.judging import EncodedRows
from robustsurv.models.additive.split_cox import _pair_shares
from robustsurv.models.additive.stumps import stumps

pytestmark = pytest.mark.filterwarnings("ignore::robustsurv.data.preprocessing.ExtrapolationWarning")


def cohort(rows=400):
    """`dense` matters most, but only `apart` has a gap that errors cannot cross."""
    rng = np.random.default_rng(0)
    high = rng.random(rows) < 0.4
    X = pd.DataFrame({"dense": rng.normal(size=rows), "apart": 50 + 20 * high + rng.uniform(-3, 3, rows)})
    X["noise"], X["arm"] = rng.normal(size=rows), rng.choice(["a", "b"], rows)
    time = rng.exponential(np.exp(-1.5 * (X["dense"] > 0) - 1.1 * high - 0.8 * (X["arm"] == "b")))
    end = rng.exponential(1, rows)
    return X, pd.DataFrame({"time": np.minimum(time, end), "event": time <= end})


def test_undefended_it_finds_the_threshold_and_the_ratios_of_lifelines():
    X, y = cohort()
    model = SplitCox().fit(X, y)
    assert model.cut_ == {"dense": pytest.approx(0, abs=0.15)}
    split = y.assign(above=X["dense"] > model.cut_["dense"], b=X["arm"] == "b")
    risk = model.predict(X[:3].assign(dense=[-1, 1, -1], arm=["a", "a", "b"]))
    np.testing.assert_allclose(
        risk[1:] - risk[0], CoxPHFitter().fit(split, "time", "event").params_, rtol=0.2
    )


def test_defended_it_cuts_in_the_gap_also_after_saving(tmp_path):
    X, y = cohort()
    SplitCox(defence="separation").fit(X, y).save(tmp_path / "model")
    model = load(tmp_path / "model")
    assert model.cut_ == {"apart": pytest.approx(60, abs=2)}
    np.testing.assert_array_equal(*model.survival_bounds(X, [0.3], Threat(eps=0.5)))


def test_a_category_that_can_change_is_left_out():
    X, y = cohort()
    model = SplitCox(defence="separation", threat=Threat(eps=0.5, category_changes=1)).fit(X, y)
    np.testing.assert_array_equal(model.predict(X.assign(arm="a")), model.predict(X.assign(arm="b")))


def test_a_number_that_only_costs_certified_pairs_is_left_out():
    X, y = cohort()
    model = SplitCox(defence="separation", threat=Threat(eps=2)).fit(X.drop(columns="apart"), y)
    assert model.cut_ == {}
    assert len(np.unique(model.predict(X))) == 2


def test_a_stumps_gain_is_a_sum_over_weighted_pairs():
    X, y = cohort(40)
    weight = np.random.default_rng(1).uniform(0.5, 2, 40)
    given = make_cohort(X.round(1), y.assign(time=y["time"].round(1)), weight)
    rows = EncodedRows.of(SplitCox().fitting_split(given, 0), Threat(eps=0.3))
    found = stumps(rows, np.arange(3), *_pair_shares(rows), (0.25, 0.75))
    time, event = rows.outcomes.time, rows.outcomes.event
    comparable = event[:, None] & ((time[:, None] < time) | ((time[:, None] == time) & ~event))
    pairs = comparable * np.outer(weight, weight)

    def gain(distance, eps):
        order = np.sign(1.0 * (distance - eps > 0)[:, None] - (distance + eps > 0))
        return (pairs * order).sum() / pairs.sum() / 2

    for (k, j), cut in np.ndenumerate(found.cuts):
        sides = (0.25 * gain(d, 0) + 0.75 * gain(d, 0.3) for d in (rows.x[:, j] - cut, cut - rows.x[:, j]))
        assert found.gains[k, j] == pytest.approx(max(sides))


@pytest.mark.parametrize("columns", [["arm"], ["dense"], ["constant"]])
@pytest.mark.parametrize("rows", [2, 7])
def test_tiny_tables_fit(columns, rows):
    X, y = cohort(rows)
    X = X.assign(constant=1.0)[columns]
    assert np.isfinite(SplitCox(defence="separation").fit(X, y.assign(event=True)).predict(X)).all()


def test_a_threat_without_the_defence_is_refused():
    with pytest.raises(InputError, match="no effect without defence"):
        SplitCox(threat=Threat(eps=0.1)).fit(*cohort(20))
