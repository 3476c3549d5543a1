"""Likely ranges and chances against formulas, and against simulated patients whose true values are known."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm

from robustsurv import Uncertainty, from_equation
from robustsurv.errors import InputError, PopulationWarning
from robustsurv.models import Cox
from robustsurv.models.likely import LikelyRisks

Z = norm.ppf(0.975)


def column(values, name="x"):
    return pd.DataFrame({name: np.asarray(values, dtype=float)})


def normal_rows(mean, deviation, rows=2000):
    return mean + deviation * norm.ppf((np.arange(rows) + 0.5) / rows)


@pytest.mark.parametrize("inputs", [1, 3, 12])
@pytest.mark.parametrize("repeat", [False, True])
def test_correlated_normal_errors_around_the_reading(centred, inputs, repeat):
    generator, names = np.random.default_rng(inputs), [f"x{j}" for j in range(inputs)]
    slopes = generator.uniform(0.3, 1, inputs).round(3)
    X = pd.DataFrame(generator.normal(size=(100, inputs)), columns=names)
    risk = " + ".join(f"{slope} * {name}" for slope, name in zip(slopes, names, strict=True))
    model = from_equation({"risk": risk, "baseline_survival": {5: 0.8}})
    lab = Uncertainty(dict.fromkeys(names, "sd:0.5"), {("x0", "x1"): 0.6} if inputs > 1 else None)
    score, spread = (
        X.to_numpy() @ slopes,
        0.5 * np.sqrt((1 + repeat) * slopes @ lab.correlation(names) @ slopes),
    )
    assert_allclose(model.crossing_chance(X, 0.2, 5, lab, repeat), norm.sf(abs(score) / spread), atol=0.006)
    ends = 0.8 ** np.exp(score + np.array([[Z], [-Z]]) * spread)
    assert_allclose(np.squeeze(model.likely_range(X, [5], lab, repeat=repeat)), ends, atol=0.006)


@pytest.mark.parametrize("stated", [False, True])
@pytest.mark.parametrize("noise", [6.8, 14])
def test_an_extreme_reading_regresses_to_the_mean(stated, noise):
    model = from_equation({"risk": "x"}, None if stated else column(normal_rows(130, 20)))
    lab = Uncertainty({"x": f"sd:{noise}" + ",mean:130,spread:20" * stated})
    readings, reliability = np.linspace(70, 190, 49), 1 - (noise / 20) ** 2
    mean, variance = 130 + reliability * (readings - 130), reliability * noise**2
    for repeat in (False, True):
        spread = np.sqrt(variance + repeat * noise**2)
        above = norm.sf((155.6 - mean) / spread)
        chance = model.crossing_chance(column(readings), 155.6, None, lab, repeat)
        assert_allclose(chance, np.where(readings >= 155.6, 1 - above, above), atol=0.006)
        ends = model.likely_range(column(readings), None, lab, 0.8, repeat)
        assert_allclose(ends, mean + norm.ppf([[0.1], [0.9]]) * spread, atol=0.03 * spread)


def test_a_coefficient_of_variation_in_a_log_normal_population():
    model, readings = (
        from_equation({"risk": "x"}, column(np.exp(normal_rows(0, 0.8)))),
        np.geomspace(0.2, 9, 30),
    )
    variance = np.log(1 + 0.3**2)
    reliability = 1 - variance / 0.8**2
    above = norm.sf((np.log(2) - reliability * np.log(readings)) / np.sqrt(reliability * variance))
    chance = model.crossing_chance(column(readings), 2, None, Uncertainty({"x": "cv:30%"}))
    assert_allclose(chance, np.where(readings >= 2, 1 - above, above), atol=0.006)


def test_a_bias_is_taken_out_of_the_true_value_and_stays_in_a_second_reading():
    model, rows = from_equation({"risk": "x"}), column([100, 110])
    assert_allclose(model.likely_range(rows, None, Uncertainty({"x": "bias:3"})), [[97, 107]] * 2)
    assert_allclose(
        model.likely_range(rows, None, Uncertainty({"x": "bias:10%"}), repeat=True), [[100, 110]] * 2
    )
    assert_array_equal(model.crossing_chance(rows, 99, None, Uncertainty({"x": "bias:3"})), [1, 0])


def test_only_a_bias_of_the_training_rows_moves_the_population():
    model, lab = (
        from_equation({"risk": "x"}, column(normal_rows(130, 20))),
        Uncertainty({"x": "sd:10,bias:8"}),
    )
    own = model.with_uncertainty(lab, of_training=True)
    middles = [np.mean(each.likely_range(column([130]), None, lab)) for each in (model, own)]
    assert_allclose(middles, [130 - 0.75 * 8, 130 - 8], atol=0.1)


@pytest.mark.parametrize("stated", [False, True])
def test_sensitivity_and_specificity_follow_bayes_rule(stated):
    recorded = 0.2 * 0.8 + 0.8 * 0.1
    training = pd.DataFrame({"smoker": np.arange(1000) < 1000 * recorded}).astype(int)
    model = from_equation({"risk": "smoker"}, None if stated else training)
    lab, rows = (
        Uncertainty({"smoker": "sens:0.8,spec:0.9" + ",prevalence:20%" * stated}),
        column([0, 1], "smoker"),
    )
    positive = np.array([0.2 * 0.2 / (1 - recorded), 0.2 * 0.8 / recorded])
    assert_allclose(model.crossing_chance(rows, 0.5, None, lab), abs(positive - [0, 1]), atol=0.004)
    again = 0.1 + 0.7 * positive
    assert_allclose(model.crossing_chance(rows, 0.5, None, lab, repeat=True), abs(again - [0, 1]), atol=0.006)


def test_a_category_without_a_prevalence_is_refused():
    with pytest.raises(InputError, match=r'"x" tells of the true level only.*prevalence:0.2'):
        from_equation({"risk": "x"}).likely_range(column([0]), None, Uncertainty({"x": "sens:0.8,spec:0.9"}))


@pytest.mark.parametrize("levels", [[1, 2, 3], ["low", "mid", "top"]])
def test_a_table_of_misclassification(levels):
    true, table = np.array([0.5, 0.3, 0.2]), np.array([[0.9, 0.1, 0], [0.1, 0.7, 0.2], [0, 0.25, 0.75]])
    training = pd.DataFrame({"g": np.repeat(levels, np.rint(1000 * true @ table).astype(int))})
    model = from_equation(
        {"risk": f"g == {levels[2]!r}", "levels": {"g": levels}} if "top" in levels else {"risk": "g > 2"},
        training,
    )
    rows = {a: dict(zip(levels, row, strict=True)) for a, row in zip(levels, table, strict=True)}
    chance = model.crossing_chance(
        pd.DataFrame({"g": levels}), 0.5, None, Uncertainty({"g": {"table": rows}})
    )
    assert_allclose(chance, abs(true[2] * table[2] / (true @ table) - [0, 0, 1]), atol=0.003)


def population(generator, rows, noise):
    """True values and two readings: normal, log-normal, skewed with normal errors, and a 0/1 column."""
    z = generator.multivariate_normal(np.zeros(4), 0.5 + 0.5 * np.eye(4), rows).T
    true = pd.DataFrame(
        {"a": 130 + 20 * z[0], "b": np.exp(0.8 * z[1]), "c": np.exp(0.5 * z[2]), "d": 1 * (z[3] > 0.7)}
    )

    def read():
        e, wrong = (
            noise * generator.normal(size=(3, rows)),
            generator.random(rows) < np.where(true.d, 0.15, 0.05),
        )
        return true.assign(
            a=true.a + 20 * e[0], b=true.b * np.exp(0.8 * e[1]), c=true.c + 0.6 * e[2], d=true.d ^ wrong
        )

    cv = 100 * np.sqrt(np.expm1((0.8 * noise) ** 2))
    errors = {"a": f"sd:{20 * noise}", "b": f"cv:{cv}%", "c": f"sd:{0.6 * noise}", "d": "sens:0.85,spec:0.95"}
    return true, read(), read(), Uncertainty(errors)


@pytest.mark.parametrize(("noise", "blank"), [(0.34, False), (0.7, False), (0.34, True)])
def test_chances_are_calibrated_also_in_the_top_decile(noise, blank):
    generator = np.random.default_rng(1)
    equation = {"risk": "0.03 * a + 0.7 * log(b) + c + 0.8 * d", "if_missing": {"b": 1}}
    model = from_equation(equation, population(generator, 3000, noise)[1])
    true, first, second, lab = population(generator, 6000, noise)
    first = first.assign(b=np.nan) if blank else first
    recorded = model.predict(first)
    threshold = np.quantile(recorded, 0.9)
    found = LikelyRisks(model, first, None, lab).summary(threshold, second=True, draws=256)
    for figures, rows in ((found.true, true), (found.second, second)):
        risk, chance, top = model.predict(rows), figures.crossing[:, 0], recorded >= threshold
        crossed, held = (risk >= threshold) != top, (figures.low[:, 0] <= risk) & (risk <= figures.high[:, 0])
        for some in (top, ~top, chance > 0.3, (chance > 0.02) & (chance <= 0.3)):
            error = np.sqrt((chance * (1 - chance))[some].sum())
            assert abs(crossed[some].sum() - chance[some].sum()) < 3.5 * error
        assert 0.935 < held.mean() < 0.965 and 0.92 < held[top].mean() < 0.98


def test_draws_are_whole_positive_and_inside_their_ranges():
    generator = np.random.default_rng(0)
    X = pd.DataFrame(
        {"nodes": generator.poisson(generator.exponential(4, 500)), "stage": generator.integers(1, 5, 500)}
    )
    X = X.assign(bili=generator.lognormal(0, 1, 500), share=generator.uniform(0, 100, 500))
    errors = {"nodes": "sd:2", "stage": "sd:0.8", "bili": "sd:1", "share": "sd:20"}
    for repeat in (False, True):
        ends = {}
        for name in X:
            lab = Uncertainty({name: errors[name]}, ranges={name: (None, 100)} if name == "share" else None)
            ends[name] = np.array(
                from_equation({"risk": name}, X).likely_range(X[:150], None, lab, 0.99, repeat)
            )
        assert (ends["nodes"] % 1 == 0).all() and ends["nodes"].min() == 0
        assert {1, 4} <= set(ends["stage"].ravel()) <= {1, 2, 3, 4}
        assert ends["bili"].min() > 0 and 99 * repeat < ends["share"].max() <= 100


def test_a_formula_takes_the_error_of_its_raw_column_once_and_only_where_it_has_a_value(centred):
    lab = Uncertainty({"x": "sd:1"})
    assert_allclose(from_equation({"risk": "x - x"}).likely_range(column([3]), None, lab), 0, atol=1e-9)
    chance = from_equation({"risk": "log(x)"}).crossing_chance(column([0.5]), 0, None, lab)
    assert_allclose(chance, norm.sf(0.5) / norm.cdf(0.5), atol=0.003)


def test_a_missing_value_is_drawn_given_the_others():
    z = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 20_000)
    model = from_equation({"risk": "b + 0 * a", "if_missing": {"b": 0}}, pd.DataFrame(z, columns=["a", "b"]))
    ends = model.likely_range(
        pd.DataFrame({"a": [1, None], "b": None}).fillna({"a": -1.5}), None, Uncertainty({})
    )
    assert_allclose(ends, 0.8 * np.array([1, -1.5]) + [[-0.6 * Z], [0.6 * Z]], atol=0.05)


def test_a_missing_value_without_a_population_is_uniform_in_its_range_or_refused():
    model, rows = from_equation({"risk": "x", "if_missing": {"x": 60}}), column([np.nan, 1])
    ends = model.likely_range(rows, None, Uncertainty({}, ranges={"x": (0, 100)}))
    assert_allclose(ends, [[2.5, 1], [97.5, 1]], atol=0.1)
    with pytest.raises(InputError, match=r'1 of 2 rows.*"x" is missing.*ranges='):
        model.likely_range(rows, None, Uncertainty({}))


def test_an_error_larger_than_the_populations_spread_is_named():
    model = from_equation({"risk": "x"}, column(normal_rows(0, 1)))
    with pytest.warns(PopulationWarning, match='"x" is about as large as the whole spread'):
        ends = model.likely_range(column([2.5]), None, Uncertainty({"x": "sd:2"}))
    assert_allclose(np.ravel(ends), 0.5 + np.sqrt(0.8) * np.array([-Z, Z]), atol=0.02)


def test_the_best_repeat_is_what_moves_this_patient_and_a_blank_comes_first():
    equation = {"risk": "max(a, 0) + 0.5 * b + c", "if_missing": {"c": 0}, "ranges": {"c": [-3, 3]}}
    rows = pd.DataFrame({"a": [5, -5, 5], "b": [-10, 0, -10], "c": [0, 0, None]})
    risks = LikelyRisks(from_equation(equation), rows, None, Uncertainty({"a": "sd:1", "b": "sd:1"}))
    for threshold in (0.1, None):
        found = risks.summary(threshold, best_repeat=True)
        assert found.best_repeat[:, 0].tolist() == ["a", "b", "c"]
    # A second reading halves its input's variance, which is 1 of 1.25 here, and then all there is.
    assert_allclose(found.settles[:2, 0], [0.4, 0.5], atol=0.04)


@pytest.mark.parametrize(
    ("lowest", "highest", "noise"), [(0, None, 1), (0, None, 2), (1, 4, 0.4), (1, 4, 0.8)]
)
def test_readings_that_pile_up_at_a_limit_give_calibrated_chances(lowest, highest, noise):
    generator = np.random.default_rng(0)
    true = generator.integers(1, 5, 4000) if highest else generator.poisson(generator.exponential(4, 4000))
    X = column(np.clip(np.round(generator.normal(true, noise)), lowest, highest))
    model, lab = from_equation({"risk": "x"}, X), Uncertainty({"x": f"sd:{noise}"})
    low, high = model.likely_range(X, None, lab)
    assert ((low <= true) & (true <= high)).mean() > 0.95
    for cut in (lowest + 0.5, lowest + 2.5):
        real = ((X["x"] >= cut) != (true >= cut)).sum()
        assert_allclose(
            model.crossing_chance(X, cut, None, lab).sum(), real, rtol=0.2, atol=2 * np.sqrt(real)
        )


def test_a_reading_more_precise_than_the_training_rows_makes_no_certainty_of_the_others():
    generator = np.random.default_rng(0)
    severity = generator.normal(size=3000)
    true = pd.DataFrame({"x": severity + generator.normal(0, 0.8, 3000), "flag": 1 * (severity > 1.4)})
    positive = generator.random(3000) < np.where(true["flag"], 0.8, 0.03)
    read = true.assign(x=generator.normal(true["x"], 0.5), flag=1 * positive)
    model = from_equation({"risk": "x + 0 * flag"}, read)
    model = model.with_uncertainty(
        Uncertainty({"x": "sd:0.5", "flag": "sens:0.8,spec:0.97"}), of_training=True
    )
    low, high = model.likely_range(read.assign(flag=true["flag"]), None, Uncertainty({"x": "sd:0.5"}))
    assert ((low <= true["x"]) & (true["x"] <= high)).mean() > 0.93


def test_a_correlated_category_tells_only_as_much_as_it_does():
    generator = np.random.default_rng(0)
    true = generator.random(50_000) < 0.1
    other, read = (generator.random(50_000) < np.where(true, *rates) for rates in ((0.6, 0.05), (0.9, 0.02)))
    model = from_equation({"risk": "s + 0 * u"}, 1 * pd.DataFrame({"s": read, "u": other}))
    rows = pd.DataFrame({"s": [0, 0, 1, 1], "u": [0, 1, 0, 1]})
    chances = model.crossing_chance(rows, 0.5, None, Uncertainty({"s": "sens:0.9,spec:0.98"}))
    assert_allclose(chances, pd.Series(true != read).groupby([read, other]).mean(), atol=0.03)


def test_correlated_errors_follow_their_closed_form_far_out_in_a_stated_population():
    lab = Uncertainty(dict.fromkeys("ab", "sd:6,mean:100,spread:10"), {("a", "b"): 0.7})
    shrunk = 100 - 36, 36 * (1 - 0.7)  # half the variances of the true difference and of its error
    mean = 35 * shrunk[0] / sum(shrunk)
    chance = from_equation({"risk": "a - b"}).crossing_chance(
        pd.DataFrame({"a": [135], "b": [100]}), mean, None, lab
    )
    assert_allclose(chance, 0.5, atol=0.01)


@pytest.mark.parametrize("noise", [0.5, 1, 2])
def test_the_box_of_a_whole_number_holds_its_rounded_errors(noise):
    generator = np.random.default_rng(0)
    X = column(generator.integers(20, 80, 2000))
    low, high = from_equation({"risk": "x"}, X).risk_bounds(X, Uncertainty({"x": f"sd:{noise}"}).threat(0.95))
    true = X["x"] + np.round(generator.normal(0, noise, 2000))
    assert ((low <= true) & (true <= high)).mean() >= 0.95


@pytest.mark.parametrize("trained_on", ["readings", "truth"])
def test_a_skewed_count_beside_a_correlated_column_is_not_pulled_from_its_reading(trained_on):
    """Like positive lymph nodes: a third of the patients have 1, so an error of 1 spans many ranks there."""
    generator = np.random.default_rng(0)
    score, other, noise = generator.normal(size=(3, 1500))
    truth = pd.DataFrame({"nodes": np.ceil(np.exp(0.5 + score)), "size": 0.3 * score + other})
    readings = truth.assign(nodes=(truth["nodes"] + noise).round().clip(lower=0))
    y = pd.DataFrame({"time": generator.exponential(np.exp(-0.1 * truth["nodes"])), "event": True})
    model = Cox().fit(readings if trained_on == "readings" else truth, y)
    low, high = model.likely_range(readings, [0.3], Uncertainty({"nodes": "sd:1"}))
    true = model.predict_survival(truth, [0.3])
    held = ((low - 1e-9 <= true) & (true <= high + 1e-9))[:, 0]
    assert held.mean() > 0.93 and held[readings["nodes"] >= 7].mean() > 0.93
