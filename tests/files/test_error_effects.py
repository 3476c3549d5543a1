import json

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter
from sksurv.metrics import concordance_index_censored
from sksurv.nonparametric import kaplan_meier_estimator

from robustsurv import Threat, from_equation, from_function, from_lifelines
from robustsurv.assessment.error_effects import error_effects
from robustsurv.errors import InputError
from robustsurv.models import Cox

ROWS = 300
random = np.random.default_rng(1)
X = pd.DataFrame(
    {
        "age": random.uniform(40, 80, ROWS),
        "marker": random.uniform(1, 5, ROWS),
        "sex": random.choice(["f", "m"], ROWS),
    }
)
THREAT = Threat(tolerance={"age": 2, "marker": "10%"})
EQUATION = {
    "risk": '0.05 * (age - 60) - 0.3 * marker + 0.4 * (sex == "m")',
    "baseline_survival": {5: 0.3},
    "if_missing": {"marker": 2},
}


def score(rows):
    return np.asarray(
        0.05 * (rows["age"] - 60) - 0.3 * rows["marker"] + 0.4 * (rows["sex"] == "m"), dtype=float
    )


def risk(scores):
    return 1 - 0.3 ** np.exp(scores)


lifetime, censoring = random.exponential(5 / -np.log(0.3) / np.exp(score(X))), random.uniform(0, 20, ROWS)
y = pd.DataFrame({"time": np.minimum(lifetime, censoring), "event": lifetime <= censoring})
RECORDED, REACH = risk(score(X)), 0.1 + 0.03 * X["marker"].to_numpy()
LEAST, MOST = risk(score(X) - REACH), risk(score(X) + REACH)


def concordance(risks):
    return concordance_index_censored(y["event"] & (y["time"] <= 5), y["time"].clip(upper=5), risks)[0]


def check_scenario(found, risks):
    times, survival = kaplan_meier_estimator(y["event"], y["time"])
    rise, fall = ((risks >= 0.5) & (RECORDED < 0.5)).sum(), ((risks < 0.5) & (RECORDED >= 0.5)).sum()
    assert vars(found) == pytest.approx(
        {
            "mean_risk": risks.mean(),
            "mean_change": (risks - RECORDED).mean(),
            "mean_absolute_change": np.abs(risks - RECORDED).mean(),
            "observed_expected": (1 - survival[times <= 5][-1]) / risks.mean(),
            "concordance": concordance(risks),
            "change_side": rise + fall,
            "rise": rise,
            "fall": fall,
        }
    )


@pytest.fixture(scope="module")
def equation():
    return from_equation(EQUATION, X)


@pytest.fixture(scope="module", params=["certified", "searched"])
def effects(request, equation):
    def curves(rows, times):
        return 0.3 ** np.outer(np.exp(score(rows.fillna({"marker": 2}))), times / 5)

    model = equation if request.param == "certified" else from_function(curves, X)
    found = error_effects(model, X, y, THREAT, 5, 0.5)
    assert found.certified == (request.param == "certified") == (found.why_uncertified is None)
    return found


def test_crossings_and_widths_are_those_by_hand(effects):
    found, could = effects.crossings, (LEAST < 0.5) & (MOST >= 0.5)
    assert (found.above, found.below) == ((LEAST >= 0.5).sum(), (MOST < 0.5).sum())
    assert found.could_cross == found.searched == found.found == could.sum() > 20
    assert (found.could_rise, found.could_fall) == (
        (could & (RECORDED < 0.5)).sum(),
        (could & (RECORDED > 0.5)).sum(),
    )
    width = MOST - LEAST
    assert list(vars(effects.width).values()) == pytest.approx(
        [np.median(width), np.quantile(width, 0.9), width.max()]
    )


def test_random_errors_do_what_a_simulation_does(effects):
    age, marker = np.random.default_rng(2).uniform(-1, 1, (2, 1000, ROWS))
    drawn = risk(score(X) + 0.1 * age + 0.03 * X["marker"].to_numpy() * marker)
    counts, found = ((drawn >= 0.5) != (RECORDED >= 0.5)).sum(axis=1), effects.crossings.random
    assert found.mean == pytest.approx(counts.mean(), abs=3 * counts.std() / effects.repeats**0.5)
    assert found.lowest < found.mean < found.highest < effects.could_cross
    assert effects.concordance.recorded == pytest.approx(concordance(RECORDED))
    assert effects.concordance.random.mean == pytest.approx(
        np.mean([*map(concordance, drawn[:10])]), abs=0.004
    )
    opposed = concordance(np.where(y["event"] & (y["time"] < 2.5), LEAST, MOST))
    assert effects.as_json()["concordance"]["worst_is"] == (
        "proved bound" if effects.certified else "reached by search"
    )
    assert opposed - 0.04 < effects.concordance.worst <= opposed < effects.concordance.random.lowest


def test_each_measurement_is_as_by_hand(effects):
    age, marker, sex = effects.measurements
    assert (age.column, age.tolerance, age.relative, marker.tolerance, marker.relative) == (
        "age",
        2,
        False,
        0.1,
        True,
    )
    least, most = risk(score(X) - 0.1), risk(score(X) + 0.1)
    assert age.alone.could_cross == ((least < 0.5) & (most >= 0.5)).sum()
    assert age.alone.width.widest == pytest.approx((most - least).max())
    check_scenario(effects.recorded, RECORDED)
    check_scenario(age.bias_up, most)
    check_scenario(marker.bias_down, risk(score(X.assign(marker=0.9 * X["marker"]))))
    check_scenario(marker.missing.result, risk(score(X.assign(marker=2))))
    assert (age.missing.refused, age.missing.result) == (ROWS, None) and "no answer" in age.missing.treatment
    assert (sex.kind, sex.alone, sex.bias_up) == ("category", None, None)


def test_a_sample_serves_only_the_measurements_and_the_search(equation):
    threat = Threat(tolerance={"age": 2}, category_changes=1)
    whole, part, again = (error_effects(equation, X, y, threat, 5, 0.5, most_rows=n) for n in (ROWS, 30, 30))
    least, most = (risk(score(X.assign(sex=level))) for level in "fm")
    assert whole.measurements[2].alone.could_cross == ((least < 0.5) & (most >= 0.5)).sum()
    assert part == again and (part.rows, part.sampled_rows, part.crossings.searched) == (ROWS, 30, 30)
    assert (part.could_cross, part.width, part.concordance) == (
        whole.could_cross,
        whole.width,
        whole.concordance,
    )


def test_what_cannot_be_known_is_null(equation):
    early = pd.DataFrame({"time": np.ones(ROWS), "event": False})
    found = error_effects(equation, X, early, THREAT, 5, None).as_json()
    assert json.loads(json.dumps(found, allow_nan=False)) == found and len(json.dumps(found)) < 4000
    age = found["measurements"][0]
    unknown = [found["could_cross"], found["crossings"], found["concordance"], age["alone"]["could_cross"]]
    assert [*unknown, age["bias_up"]["change_side"], age["bias_up"]["observed_expected"]] == [None] * 6
    assert found["width"]["widest"] == pytest.approx((MOST - LEAST).max())
    with pytest.raises(InputError, match=r"give 0\.2"):
        error_effects(equation, X, y, THREAT, 5, 20)


@pytest.mark.parametrize("impute", ["mean", "knn"])
def test_our_own_models_agree_with_their_public_methods(impute):
    nodes = pd.Series(X.index % 3)
    rows = X.assign(marker=X["marker"].where(X.index % 5 > 0), nodes=nodes, band=nodes.astype("category"))
    model = Cox(impute=impute).fit(rows, y)
    threat = Threat(tolerance={"age": 2, "marker": 0.3, "nodes": 1})
    age, _, sex, twins = error_effects(model, rows, y, threat, 5, 0.5).measurements

    def mean_risk(**changes):
        return pytest.approx(1 - model.predict_survival(rows.assign(**changes), [5]).mean())

    for found in (age, twins):
        band = model.band(model.region(rows, Threat(tolerance={found.column: found.tolerance})))
        low, high = band.high.survival([5]), band.low.survival([5])
        assert found.alone.width.percentile_90 == pytest.approx(np.quantile(high - low, 0.9))
    assert age.bias_up.mean_risk == mean_risk(age=rows["age"] + 2)
    assert age.missing.result.mean_risk == mean_risk(age=np.nan)
    assert (
        sex.missing.result.mean_risk == mean_risk(sex=None)
        and sex.missing.treatment == "the value is imputed"
    )
    assert twins.twin == "band" and twins.missing.result.mean_risk == mean_risk(nodes=np.nan, band=None)


def test_one_stratum_column_alone_reaches_as_far_however_many_changes_are_allowed():
    # No woman is at site z. A man may still move there, although a second change would leave the strata.
    rows = X[["age"]].assign(sex=list("ffmmm") * 60, site=list("xyxyz") * 60)
    y_sites = y.assign(time=y["time"] / np.where(rows["site"] == "z", 5, 1))
    fitter = CoxPHFitter().fit(rows.join(y_sites), "time", "event", strata=["sex", "site"])
    model = from_lifelines(fitter, rows)
    one, two = (
        {each.column: each.alone for each in found.measurements}
        for found in (error_effects(model, rows, y_sites, Threat(category_changes=k), 2, 0.5) for k in (1, 2))
    )
    assert one["site"].width.median > 0 and one == two
