"""Scores in points: rounding, tables, and their bands against brute force."""

import warnings
from decimal import ROUND_FLOOR, Decimal
from itertools import product

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.special import expit
from workflow.project import ROOT

from robustsurv import Threat, from_equation, load, validate
from robustsurv.errors import InputError, UndefinedError

MELD, KFRE = (ROOT / f"examples/equations/{name}.yaml" for name in ("meld_na", "kfre"))
POINTS = """\
tables:
  age_points: {18-49: 0, 50-59: 1, 60 to <70: 3, 70+: 4}
  stage_points: {I: 0, II: 1, III: 4}
risk: age_points(age) + stage_points(stage) + (ldh > 250)
probability:
  1: {0: 0, 1-2: 1%, 3-5: 4%, ">5": 10%}
  5: {0: 0, 1-2: 0.1, 3-5: 0.3, 6-8: 0.7, 9: 100%}
"""
PATIENTS = pd.DataFrame(
    {"age": [49.5, 50, 69.9, 70], "stage": ["I", "II", "II", "III"], "ldh": [250.0, 100, 300, 251]}
)


def every_input(X, moves, levels, budget):
    """Each row with each combination of `moves` and of `levels`, and which of those the budget allows."""
    choices = pd.DataFrame(product(*moves.values(), *levels.values()), columns=[*moves, *levels])
    rows, chosen = X.loc[X.index.repeat(len(choices))].reset_index(drop=True), pd.concat([choices] * len(X))
    changes = sum((rows[name] != chosen[name].to_numpy()).to_numpy() for name in levels)
    moved = {name: (rows[name] + chosen[name].to_numpy()).round(9) for name in moves}
    rows = rows.assign(**moved, **{name: chosen[name].to_numpy() for name in levels})
    return rows, np.reshape(changes <= budget, (len(X), -1))


def extremes(values, allowed):
    values = np.where(allowed, np.reshape(values, allowed.shape), np.nan)
    return np.array([np.nanmin(values, axis=1), np.nanmax(values, axis=1)])


@pytest.mark.parametrize("decimals", [-1, 0, 1, 2])
def test_rounding_is_that_of_decimal_arithmetic_with_halves_going_up(decimals):
    written = [Decimal(each) / 1000 for each in range(-3000, 3000, 5)]
    X, unit = pd.DataFrame({"x": list(map(float, written))}), Decimal(10) ** -decimals
    for factor in (1, 10, 100):
        exact = [(each * factor / unit + Decimal("0.5")).quantize(1, ROUND_FLOOR) * unit for each in written]
        found = from_equation({"risk": f"round({factor} * x, {decimals})"}).predict(X)
        assert found.tolist() == list(map(float, exact))


def test_floor_and_ceil_leave_a_whole_number_that_binary_misses():
    X = pd.DataFrame({"x": [0.29, 0.07, 0.295, -0.295, -0.001]})
    assert from_equation({"risk": "floor(100 * x)"}).predict(X).tolist() == [29, 7, 29, -30, -1]
    ceiling = from_equation({"risk": "ceil(100 * x)"}).predict(X)
    assert ceiling.tolist() == [29, 7, 30, -29, 0] and not np.signbit(ceiling[-1])
    assert from_equation({"risk": "x ** round(1.95, 1) + ceil(0.5)"}).predict(X - X - 3)[0] == 10


def test_the_predictor_gives_nan_where_a_row_is_refused():
    model = from_equation(
        {"risk": "max(log(a), 0) + 1 / (1 + 1 / b) + exp(c)", "baseline_survival": {5: 0.9}}
    )
    X = pd.DataFrame({"a": [1, -1, 0, 1, 1, np.nan], "b": [1, 1, 1, 0, 1, 1], "c": [0, 0, 0, 0, 999, 0]})
    x = model.preprocessor_.transform(X)
    assert sum(each.rows for each in model.encoded_refusals(x)).tolist() == [0, 1, 1, 1, 1, 1]
    with warnings.catch_warnings(action="error"):
        forecast = model.predictor_.forecast(torch.from_numpy(x))
        for found in (forecast.risk, forecast.survival([5])[:, 0]):
            assert np.isnan(found).tolist() == [False] + [True] * 5


def test_tables_give_points_and_probabilities_as_printed_and_save(tmp_path):
    from_equation(POINTS).save(tmp_path / "model")
    for model in (from_equation(POINTS, PATIENTS), load(tmp_path / "model")):
        assert model.predict(PATIENTS).tolist() == [0, 2, 5, 9] and model.risk_times == [1, 5]
        found, printed = 1 - model.predict_survival(PATIENTS, [5, 0, 1]).T, [[0, 0.1, 0.3, 1], [0] * 4]
        printed.append([0, 0.01, 0.04, 0.1])
        np.testing.assert_allclose(found, printed, atol=1e-14)
        assert (found >= printed).all()
    radius = model.certified_radius(PATIENTS[1:2], 0.1, time=5, threat=Threat(tolerance={"age": 1}))
    assert radius == 4
    with pytest.raises(UndefinedError, match="a probability only at 1, 5, so it cannot answer at 2"):
        model.predict_survival(PATIENTS, [2])


def test_a_value_outside_a_table_has_no_answer():
    model = from_equation(POINTS)
    with pytest.raises(
        InputError, match=r'age_points\(age\) needs a value in one of its bands, but "age" is 17'
    ):
        model.predict(PATIENTS.assign(age=17))
    with pytest.raises(InputError, match='"age" can lie outside them'):
        model.risk_bounds(PATIENTS.assign(age=19), Threat(tolerance={"age": 2}))
    halves = {
        "risk": "0.1 * (a > 0) + 0.2 * (a > 1) + 2 * (a > 2)",
        "survival": {1: {0: 0.9, 0.3: 0.8, 2.3: 0.5}},
    }
    model, X = from_equation(halves), pd.DataFrame({"a": [0, 1, 2, 3.0]})
    assert [each.rows.tolist() for each in model.refusals(X)] == [[False, True, False, False]]
    np.testing.assert_allclose(
        model.survival_bounds(X[2:], [1], Threat(tolerance={"a": 0.5})), [[[0.5], [0.5]], [[0.8], [0.5]]]
    )


@pytest.mark.parametrize("seed", range(12))
def test_the_bands_of_a_random_score_in_points_are_what_trying_every_input_gives(seed):
    random, budget = np.random.default_rng(seed), seed % 3
    levels, bands = {"s": ["x", "y", "z"], "t": ["u", "v"]}, ["<-1", "-1 to 0", ">0 to <1.5", ">=1.5"]
    keys = {"a": bands, "b": bands} | levels
    tables = {f"of_{name}": {key: int(random.integers(4)) for key in own} for name, own in keys.items()}
    # Every other table rises. The rest have extremes at sums of points that may be out of reach.
    chances = random.uniform(size=16).round(2)
    chances = np.sort(chances) if seed % 2 else chances
    text = "of_a(a) + of_b(b) + of_s(s) + of_t(t) + (a >= 1) + floor(min(abs(c), 2))"
    model = from_equation({"tables": tables, "risk": text, "probability": {1: dict(enumerate(chances))}})
    X = pd.DataFrame(random.integers(-4, 5, (15, 3)) / 2, columns=list("abc"))
    X = X.assign(**{name: random.choice(own, len(X)) for name, own in levels.items()})
    rows, allowed = every_input(X, dict.fromkeys("abc", np.linspace(-0.5, 0.5, 5)), levels, budget)
    points = (rows["a"] >= 1) + np.floor(rows["c"].abs().clip(upper=2))
    for name in "ab":
        band = 1 * (rows[name] >= -1) + (rows[name] > 0) + (rows[name] >= 1.5)
        points += np.array(list(tables[f"of_{name}"].values()))[band]
    points += rows["s"].map(tables["of_s"]) + rows["t"].map(tables["of_t"])
    threat = Threat(tolerance=dict.fromkeys("abc", 0.5), category_changes=budget)
    np.testing.assert_array_equal(model.risk_bounds(X, threat), extremes(points, allowed))
    reached = extremes(1 - chances[points.astype(int)], allowed)
    np.testing.assert_allclose(np.squeeze(model.survival_bounds(X, [1], threat)), reached, atol=1e-12)
    if seed in (1, 5):
        np.testing.assert_allclose(np.squeeze(model.searched_range(X, [1], threat)), reached, atol=1e-12)


def meld_na(rows):
    creatinine = np.where(rows["dialysis"] == 1, 4, rows["creatinine"].clip(1, 4))
    logs = (
        9.57 * np.log(creatinine) + 3.78 * np.log(rows["bili"].clip(1)) + 11.2 * np.log(rows["inr"].clip(1))
    )
    initial, lack = np.floor(logs + 6.43 + 0.5).clip(upper=40), 137 - rows["sodium"].clip(125, 137)
    return np.where(initial > 11, initial + lack * (1.32 - 0.033 * initial), initial)


@pytest.mark.parametrize(("budget", "is_rounded"), [(0, False), (1, False), (1, True)])
def test_the_band_of_meld_is_its_range(budget, is_rounded):
    random, reach = np.random.default_rng(budget), {"creatinine": 0.2, "bili": 0.3, "inr": 0.1, "sodium": 2}
    X = pd.DataFrame({name: random.lognormal(0.3, 0.5, 200).round(1).clip(0.7) for name in reach})
    X = X.assign(sodium=random.integers(120, 142, 200), dialysis=random.binomial(1, 0.1, 200))
    moves = {name: [-size, 0, size] for name, size in reach.items()}
    rows, allowed = every_input(X, moves, {"dialysis": [0, 1]}, budget)
    model, points = from_equation(MELD), meld_na(rows)
    if is_rounded:
        model = from_equation(model.document.model_dump() | {"risk": f"round({model.document.risk})"})
        points = np.floor(points.round(6) + 0.5)
    np.testing.assert_allclose(model.predict(rows), points, atol=1e-9)
    threat = Threat(tolerance=reach, category_changes=budget)
    reached, found = extremes(points, allowed), np.array(model.risk_bounds(X, threat))
    assert (found[0] <= reached[0] + 1e-9).all() and (reached[1] <= found[1] + 1e-9).all()
    np.testing.assert_allclose(found, reached, atol=1e-9)


def test_the_shipped_equations_give_the_worked_values_of_their_sources():
    """The policy's own limits, the R package transplantr's test (24.798), and the manual of kfre."""
    columns = ["creatinine", "bili", "inr", "sodium", "dialysis"]
    X = pd.DataFrame(
        [[0.6, 0.4, 0.9, 120, 0], [1, 40, 5, 120, 1], [170 / 88.4, 54 / 17.1, 2, 140, 0]], columns=columns
    )
    assert from_equation(MELD).predict(X).tolist() == [6, 40, 25]
    patient = pd.DataFrame(
        {"age": 57.28, "sex": "female", "egfr": 15, "acr": 1762.00184, "region": ["other"]}
    )
    model = from_equation(KFRE)
    np.testing.assert_allclose(1 - model.predict_survival(patient, [2, 5]), [[0.4466, 0.8989]], atol=5e-5)
    ratios = np.log(model.predict_survival(patient.assign(region="north_america"), [2, 5])) / np.log(
        [0.975, 0.924]
    )
    np.testing.assert_allclose(ratios, np.exp(model.predict(patient)[0]))


@pytest.mark.parametrize("budget", [0, 1, 2])
def test_a_group_may_be_wrong_and_may_also_be_in_the_score(budget, tmp_path):
    base = {("f", 1): 0.9, ("f", 2): 0.7, ("m", 1): 0.8, ("m", 2): 1.0}
    groups = {sex: {"site": {site: {5: base[sex, site]} for site in (1, 2)}} for sex in "fm"}
    risk = '0.1 * age - (sex == "m") * 0.3 * age + 0.5 * (smoker == 1)'
    equation = {"risk": risk, "baseline_survival": {"sex": groups}, "levels": {"smoker": [0, 1]}}
    from_equation(equation).save(tmp_path / "model")
    levels, model = {"sex": ["f", "m"], "site": [1, 2], "smoker": [0, 1]}, load(tmp_path / "model")
    X = pd.DataFrame(product([-0.5, 4], *levels.values()), columns=["age", *levels])
    rows, allowed = every_input(X, {"age": [-1, 1]}, levels, budget)
    score = np.where(rows["sex"] == "m", -0.2, 0.1) * rows["age"] + 0.5 * rows["smoker"]
    survival = np.array([base[key] for key in zip(rows["sex"], rows["site"], strict=True)]) ** np.exp(score)
    np.testing.assert_allclose(model.predict_survival(rows, [5])[:, 0], survival)
    threat = Threat(tolerance={"age": 1}, category_changes=budget)
    reached = extremes(survival, allowed)
    np.testing.assert_allclose(np.squeeze(model.survival_bounds(X, [5], threat)), reached, atol=1e-9)
    assert np.isclose(np.squeeze(model.searched_range(X, [5], threat)), reached).mean() > 0.9


def test_a_missing_group_is_refused_or_spanned():
    equation = {"risk": "x", "baseline_survival": {"age": {"<60": {1: 0.9}, ">=60": {1: 0.6}}}}
    X = pd.DataFrame({"x": 0.0, "age": [59, 70, None]})
    with pytest.raises(InputError, match='"age" is missing'):
        from_equation(equation).predict(X)
    model = from_equation(equation | {"if_missing": {"age": 50}, "ranges": {"age": [18, 100]}})
    bounds = model.survival_bounds(X, [1], Threat(tolerance={"age": 1}))
    np.testing.assert_allclose(np.squeeze(bounds), [[0.6, 0.6, 0.6], [0.9, 0.6, 0.9]])
    equation = {
        "risk": "x",
        "baseline_survival": {"sex": {"f": {1: 0.9}, "m": {1: 0.6}}},
        "if_missing": {"sex": "f"},
    }
    bounds = from_equation(equation).survival_bounds(X.assign(sex=["f", "m", None]), [1], Threat())
    np.testing.assert_allclose(np.squeeze(bounds), [[0.9, 0.6, 0.6], [0.9, 0.6, 0.9]])


@pytest.mark.parametrize("link", ["1 / (1 + exp(-z))", "exp(z) / (1 + exp(z))"])
def test_a_direct_probability_has_a_tight_band_however_many_terms_it_has(link):
    random, names = np.random.default_rng(0), [f"x{j}" for j in range(8)]
    flags = {f"f{j}": weight for j, weight in enumerate(random.normal(size=12).round(2))}
    z = " + ".join([*(f"{x} - 0.5 * {x} ** 2" for x in names), *(f"{w} * {f}" for f, w in flags.items())])
    model = from_equation(
        {"let": {"z": f"4 + {z}"}, "probability": {1: link}, "levels": dict.fromkeys(flags, (0, 1))}
    )
    X = pd.DataFrame(
        np.hstack([random.normal(size=(20, 8)), random.integers(2, size=(20, 12))]), columns=[*names, *flags]
    )
    grid = X[names].to_numpy() + np.linspace(-0.3, 0.3, 2001)[:, None, None]
    curves, weights = grid - 0.5 * grid**2, np.array(list(flags.values()))
    clean, flips = (
        4 + X[list(flags)].to_numpy() @ weights,
        np.sort((1 - 2 * X[list(flags)].to_numpy()) * weights),
    )
    least = expit(clean + curves.min(0).sum(1) + flips[:, :3].clip(max=0).sum(1))
    most = expit(clean + curves.max(0).sum(1) + flips[:, -3:].clip(0).sum(1))
    np.testing.assert_allclose(model.predict(X), expit(clean + curves[1000].sum(1)), atol=1e-9)
    low, high = model.survival_bounds(X, [1], Threat(tolerance=dict.fromkeys(names, 0.3), category_changes=3))
    assert (1 - high[:, 0] <= least + 1e-9).all() and (most <= 1 - low[:, 0] + 1e-9).all()
    assert ((high - low)[:, 0] <= 1.01 * (most - least)).all()


def test_what_is_no_probability_is_refused():
    model, X = (
        from_equation({"risk": "age", "probability": {5: "risk / 100"}}),
        pd.DataFrame({"age": [99, 101]}),
    )
    with pytest.raises(
        InputError, match=r'the probability at 5 needs a value from 0 to 1, but "risk / 100" is 1\.01'
    ):
        model.predict(X)
    with pytest.raises(InputError, match="can lie outside that"):
        model.risk_bounds(X[:1], Threat(tolerance={"age": 2}))


def test_a_score_in_points_is_attacked_and_validated():
    random, model = np.random.default_rng(0), from_equation(POINTS)
    X = pd.DataFrame({"age": random.uniform(30, 80, 400), "ldh": random.uniform(100, 400, 400)})
    X["stage"] = random.choice(["I", "II", "III"], 400)
    died = random.uniform(size=400) > model.predict_survival(X, [5])[:, 0]
    y = pd.DataFrame({"time": np.where(died, random.uniform(0, 5, 400), 6), "event": died})
    scores = model.evaluate(X, y, Threat(tolerance={"age": 3}), metrics=["concordance"]).set_index("attack")[
        "value"
    ]
    assert scores["certified"] <= scores["strongest"] < scores["certified"] + 0.001 < scores["clean"]
    found = validate(model, X.join(y), time="time", event="event", at=5, tolerance={"age": 3}).performance
    assert found.predicted_risk == pytest.approx(died.mean(), abs=0.04)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("risk: round(x, 0.5)", "decimals must be a whole number"),
        ("risk: x\ntables: {x: {a: 1, b: 2}}", "tables: x: no formula uses it"),
        ("risk: t(x)\ntables: {t: {0-10: 1, 10-20: 2}}", '"0-10" and "10-20" overlap'),
        (
            "risk: t(x)\ntables: {t: {0-10: 1, 20-30: 2}}",
            'nothing covers the values between "0-10" and "20-30"',
        ),
        ("risk: t(x)\ntables: {t: {<5: 1, '>5': 2}}", "nothing covers"),
        ("risk: t(x)\ntables: {t: {9-5: 1, 10+: 2}}", '"9-5" holds nothing'),
        ("risk: t(x)\ntables: {t: {<5: 1, over 5: 2}}", '"over 5" is no band'),
        ("risk: t(x)\ntables: {t: {<5: 1, >=5: 2}}", 'not valid YAML.*a band such as ">=60"'),
        ("risk: t(x)\ntables: {t: {a: one, b: 2}}", "tables: t: a: 'one' is no number"),
        ("risk: t(x)\ntables: {t: [1, 2]}", "has no keys and values"),
        ("risk: t(x)\ntables: {t: {a: 1, b: 2}}\nlevels: {x: [a, b, c]}", 'no entry for "x" being "c"'),
        ("risk: log(x)\ntables: {log: {a: 1, b: 2}}", "name of a function"),
        ("risk: x\nprobability: {5: {0: 4, 1: 15}}", "probability: 5: 0: .*needs its % sign"),
        ("risk: x\nprobability: {0: 0.04, 1: 0.15}", "a time must be .* Give each time a formula or a table"),
        ("risk: x\nprobability: {1: {0: 0.9, 1: 0.8}, 5: {0: 0.7, 1: 0.6}}", "at a score of 0, it falls"),
        ("probability: {5: {0: 0.1, 1: 0.2}}", "risk: Field required"),
        ("risk: x\nprobability: {5: x}\nbaseline_survival: {5: 0.9}", "Keep one of them"),
        ("risk: x\nbaseline_survival: {f: {5: 0.9}, m: {5: 0.8}}", "one column's name"),
        ("risk: x\nbaseline_survival: {5: {f: 0.9, m: 0.8}}", "one column's name"),
        ("risk: x\nbaseline_survival: {s: {f: {5: 0.9}, m: {2: 0.8}}}", "the same times"),
        (
            "risk: x + (s == 'w')\nbaseline_survival: {s: {f: {5: 0.9}, m: {5: 0.8}}}",
            'no entry for "s" being "w"',
        ),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_is_named(content, message):
    with pytest.raises(InputError, match=message):
        from_equation(content)
