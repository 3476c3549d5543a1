"""Writing an uncertainty down, and the box that holds its errors."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from robustsurv import Threat, Uncertainty, from_equation, load
from robustsurv.data.simulation import simulate
from robustsurv.data.threat_words import describe_threat
from robustsurv.errors import InputError
from robustsurv.models import AdditiveCox, Cox, ExponentialNet


@pytest.fixture(scope="module")
def table():
    generator = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "sbp": generator.normal(130, 20, 300),
            "creatinine": generator.lognormal(0, 0.4, 300),
            "change": generator.normal(0, 1, 300),
            "smoker": generator.integers(2, size=300),
            "sex": generator.choice(["f", "m"], 300),
            "grade": generator.choice(["I", "II", "III"], 300),
        }
    )


@pytest.fixture(scope="module")
def cox(table):
    return Cox().fit(table, simulate(300).y)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("10", "what kind"),
        (10, "what kind"),
        (None, "what kind"),
        ("", "what kind"),
        ("sd:", "no finite number"),
        ("sd:ten", "no finite number"),
        ("sd:inf", "no finite number"),
        ({"sd": float("nan")}, "no finite number"),
        ({"sd": True}, "no finite number"),
        ("sd:0,5", "decimal"),
        ("sd:-1", "negative"),
        ("sd:5%", "no percent sign"),
        ("cv:0.8", "in percent"),
        ("cv:5000%", "nothing of the value"),
        ("bias:-100%", "nothing of the value"),
        ("sd:1,sd:2", "twice"),
        ("se:1", "none of"),
        ("sd:1,sens:0.9", "mixes"),
        ("mean:1,spread:2", "no sd"),
        ("sd:1,mean:3", "both its mean"),
        ("sd:10,mean:130,spread:9", "must exceed"),
        ("sens:0.9", "both sens and spec"),
        ("sens:90,spec:98", "between 0 and 1"),
        ("sens:0.4,spec:0.5", "chance"),
        ("sens:0.9,spec:0.9,wrong:1%", "just one"),
        ("prevalence:0.2", "just one"),
        ("a as b:60%,a as c:60%", "more than 1"),
        ("a as a:10%", "no wrong reading"),
        ({"table": {"a": {"a": 0.5, "b": 0.1}}}, "add up to 0.6"),
        ("wrong:1%,prevalence.a:0.7,prevalence.b:0.7", "do not fit"),
    ],
)
def test_a_malformed_statement_names_the_column_and_shows_forms_that_work(given, cause):
    with pytest.raises(InputError, match=f'"sbp" is .*{cause}') as refusal:
        Uncertainty({"sbp": given})
    forms = str(refusal.value).partition("Write it as")[2].split('"')[1::2]
    assert forms and all(Uncertainty({"sbp": form}).columns == ["sbp"] for form in forms)


def test_spellings_of_one_statement_are_equal():
    plain = Uncertainty({"a": "sd:2,bias:-1", "b": "cv:5%", "c": "x as y:0.1"}, {("a", "b"): 0.5})
    other = {"a": " SD: 2 ; Bias: \N{MINUS SIGN}1, corr.b:0.5", "b": {"cv": "5 %"}}
    assert Uncertainty(other | {"c": {"table": {"x": {"x": 0.9, "y": "10%"}}}}) == plain
    assert Uncertainty.from_json(json.loads(json.dumps(plain.as_json()))) == plain
    assert pickle.loads(pickle.dumps(plain)) == plain
    assert (plain | Uncertainty({"A": "sd:3"})).describe() == {
        "b": "CV 5%",
        "c": '"x" read as "y" in 10%',
        "A": "SD 3",
    }


@pytest.mark.parametrize(
    ("correlations", "cause"),
    [
        ({("a", "b"): 1.5}, "between -1 and 1"),
        ({("a", "z"): 0.5}, 'sd or a cv for "z"'),
        ({"a": 0.5}, "no pair"),
        ({("a", "b"): 0.5, ("b", "a"): 0.4}, "twice"),
        ({("a", "b"): 0.9, ("b", "c"): 0.9}, "no errors can have"),
    ],
)
def test_impossible_correlations_are_refused(correlations, cause):
    with pytest.raises(InputError, match=cause):
        Uncertainty(dict.fromkeys("abc", "sd:1"), correlations)


@pytest.mark.parametrize(
    ("errors", "cause"),
    [
        ({"spb": "sd:1"}, 'unknown column "spb". Did you mean "sbp"'),
        ({"sbp": "sd:1", "SBP": "sd:2"}, "twice"),
        ({"sex": "sd:1"}, '"sex" is a category.*sens:0.9'),
        ({"sbp": "sens:0.9,spec:0.9"}, '"sbp" is a measurement.*sd:1'),
        ({"change": "cv:5%"}, '"change" is a share.*sd:'),
        ({"sex": "sens:0.9,spec:0.9"}, '"sex".*positive:f'),
        ({"grade": "sens:0.9,spec:0.9"}, '"grade".*it has 3'),
        ({"grade": "I as IV:10%"}, '"grade" names the level "IV"'),
    ],
)
def test_a_statement_that_does_not_fit_the_model_is_refused(cox, table, errors, cause):
    with pytest.raises(InputError, match=cause):
        cox.likely_range(table[:2], [1], Uncertainty(errors))


def test_an_error_in_a_column_that_another_follows_from_is_refused(table):
    X = table[["sbp", "creatinine"]].assign(log_creatinine=np.log(table["creatinine"]))
    model = Cox().fit(X, simulate(300).y)
    with pytest.raises(InputError, match=r'"log_creatinine" is the log of "creatinine".*"sd:0"'):
        model.likely_range(X[:2], [1], Uncertainty({"creatinine": "cv:5%"}))
    low, high = model.likely_range(X[:2], [1], Uncertainty({"creatinine": "cv:5%", "log_creatinine": "sd:0"}))
    assert (low < high).all()


def test_it_saves_with_a_model_and_is_then_the_default(cox, table, tmp_path):
    lab = Uncertainty({"SBP": "sd:10,bias:2", "smoker": "sens:0.9,spec:0.98"}, ranges={"sbp": (50, None)})
    cox.with_uncertainty(lab).save(tmp_path / "model")
    opened = load(tmp_path / "model")
    assert cox.uncertainty_ is None and opened.uncertainty_.columns == ["sbp", "smoker"]
    assert_allclose(opened.likely_range(table, [1]), cox.likely_range(table, [1], lab), rtol=0, atol=1e-12)
    assert not np.isin(opened.schema_.population.means[:, :3], table.iloc[:, :3]).any()
    with pytest.raises(InputError, match="no uncertainty of its own"):
        opened.fit(table, simulate(300).y).likely_range(table, [1])


@pytest.mark.parametrize("level", [0.8, 0.95])
def test_the_box_holds_all_errors_at_least_that_often(level):
    errors = {"a": "sd:2,bias:1", "b": "cv:20%,bias:-10%", "c": "sd:1,cv:10%,bias:0.5", "d": "sd:1,bias:5%"}
    lab = Uncertainty(errors | {"e": "wrong:20%", "f": "sens:0.9,spec:0.95"}, {("a", "b"): 0.7})
    generator, rows = np.random.default_rng(0), 100_000
    true = generator.uniform(0, 30, (4, rows))
    z = generator.multivariate_normal(np.zeros(4), lab.correlation(list("abcd")), rows).T
    readings = [
        true[0] + 2 * z[0] + 1,
        true[1] * np.exp(np.sqrt(np.log(1.04)) * z[1]) * 0.9,
        true[2] + np.hypot(1, 0.1 * true[2]) * z[2] + 0.5,
        true[3] * 1.05 + z[3],
    ]
    threat = lab.threat(level)
    held = (generator.random((2, rows)) < [[0.2], [0.1]]).sum(axis=0) <= threat.category_changes
    for name, own, read in zip("abcd", true, readings, strict=True):
        amount, share = threat.parts(name)
        held &= np.abs(read - own) <= amount + share * np.abs(read)
    assert level <= held.mean() <= level + 0.75 * (1 - level)
    assert threat.level == level and f"at least {level:.0%} of patients" in describe_threat(threat)


def test_the_box_of_normal_errors_is_sidaks():
    tolerance = Uncertainty({"a": "sd:1", "b": "sd:10", "c": "bias:-2"}).threat(0.95).tolerance
    assert tolerance == {"a": 2.237, "b": 22.37, "c": 2}


def test_columns_without_errors_are_fixed_in_the_box(cox, table):
    threat = Uncertainty({"sbp": "sd:10", "smoker": "sens:0.8,spec:0.9"}).threat()
    others = ["sex", "grade"]
    spelt_out = Threat(tolerance=threat.tolerance, category_changes=1, fixed=others)
    assert_allclose(cox.risk_bounds(table, threat), cox.risk_bounds(table, spelt_out))
    wider = cox.risk_bounds(table, Threat(tolerance=threat.tolerance, category_changes=1))
    assert np.subtract(*wider).sum() < np.subtract(*cox.risk_bounds(table, threat)).sum()


def test_a_tolerance_may_be_an_amount_plus_a_share():
    model, rows = from_equation({"risk": "x"}), pd.DataFrame({"x": [0.0, 100.0]})
    threat = Threat(tolerance={"x": "2+10%"})
    assert_allclose(model.risk_bounds(rows, threat), [[-2, 88], [2, 112]], atol=1e-9)
    assert_allclose(model.risk_bounds(rows, threat.scaled(0.5)), [[-1, 94], [1, 106]], atol=1e-9)


@pytest.mark.parametrize(
    "model",
    [ExponentialNet(defence="sawar", epochs=4, ramp_length=2), AdditiveCox(defence="separation", quick=True)],
)
def test_a_defence_trains_against_the_box_and_saves_it(model, table, tmp_path):
    threat = Uncertainty({"sbp": "sd:10", "creatinine": "sd:0.1,cv:5%", "smoker": "wrong:10%"}).threat()
    model.set_params(threat=threat).fit(table, simulate(300).y).save(tmp_path / "model")
    low, high = model.survival_bounds(table, [1], threat)
    assert load(tmp_path / "model").threat == threat and (low <= high).all()
