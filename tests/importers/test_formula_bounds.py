"""Bounds of formulas, against NumPy's and SciPy's values at the inputs of a region."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.interpolate import CubicSpline, PPoly

from robustsurv import Threat, from_equation
from robustsurv.bounds.formulas.expression import filled, level, missing, number, piecewise, total
from robustsurv.bounds.formulas.formula import Formula
from robustsurv.bounds.formulas.ranges import region_range
from robustsurv.bounds.region import Region
from robustsurv.data.moves import encode_threat
from robustsurv.importers.formula_model import compiled

NUMPY = {"min": np.minimum, "max": np.maximum, "log": np.log, "exp": np.exp, "sqrt": np.sqrt, "abs": np.abs}
FORMS = [
    "({} + {})",
    "({} - {})",
    "({} * {})",
    "({} / (1 + {} ** 2))",
    "min({}, {})",
    "max({}, {})",
    "(1.0 * ({} < 0.013 + {}))",
    "(1.0 * ({} >= 0.5) - 2.0 * ({} > 1))",
    "log(0.1 + abs({}))",
    "sqrt(max({}, 0))",
    "exp(min({}, 2))",
    "({} / 2) ** 3",
    "(0.5 + abs({})) ** -1.5",
]


def random_text(random, names, depth):
    if depth == 0:
        return random.choice(names) if random.random() < 0.8 else f"({random.normal():.2f})"
    return f"({random.choice(FORMS).format(*(random_text(random, names, depth - 1) for _ in range(2)))})"


def by_numpy(text, columns):
    return eval(text, NUMPY, columns)


def ranges(expression, X, threat, **options):
    preprocessor, formula = compiled([expression], X, **options)
    region = Region.of(preprocessor.transform(X), encode_threat(threat, preprocessor, X))
    return region_range(Formula.from_array(formula.as_array()), region)


@pytest.mark.parametrize("seed", range(25))
def test_no_input_leaves_the_band_of_a_random_equation(seed):
    random = np.random.default_rng(seed)
    text = f"{random_text(random, list('abc'), 3)} + 0.1 * a - 0.1 * b * c"
    X = pd.DataFrame(random.normal(size=(12, 3)).round(1), columns=list("abc"))
    model, reach = from_equation({"risk": text}), random.choice([0.1, 1])
    np.testing.assert_allclose(model.predict(X), by_numpy(text, X), atol=1e-9)
    low, high = model.risk_bounds(X, Threat(tolerance=dict.fromkeys(X, reach)))
    moves = reach * np.vstack([list(product([-1, 0, 1], repeat=3)), random.uniform(-1, 1, (1000, 3))])
    reached = by_numpy(text, {name: X[name].to_numpy() + moves[:, [j]] for j, name in enumerate(X)})
    assert (low - 1e-9 <= reached).all() and (reached <= high + 1e-9).all()


@pytest.mark.parametrize("seed", range(25))
def test_a_sum_of_curves_has_a_band_within_one_percent_of_its_range(seed):
    random = np.random.default_rng(seed)
    curves = {name: f"{random_text(random, [name], 2)} + 0.3 * {name} - 0.2 * {name} ** 2" for name in "ab"}
    X = pd.DataFrame(random.normal(size=(10, 2)), columns=list("ab"))
    model = from_equation({"risk": f"({' + '.join(curves.values())}) / 2"})
    low, high = model.risk_bounds(X, Threat(tolerance=dict.fromkeys(X, 0.5)))
    grid = np.linspace(-0.5, 0.5, 20_001)[:, None]
    values = [by_numpy(text, {name: X[name].to_numpy() + grid}) / 2 for name, text in curves.items()]
    least, most = sum(each.min(0) for each in values), sum(each.max(0) for each in values)
    assert (low - 1e-9 <= least).all() and (most <= high + 1e-9).all()
    assert (high - low <= 1.01 * (most - least) + 1e-9).all()


def test_bands_of_one_column_never_add_up_and_a_threshold_is_met_as_typed():
    model = from_equation({"risk": "1 * (20 < size <= 50) + 2 * (size > 50) + 4 * (size < 0)"})
    X = pd.DataFrame({"size": [19.9, 20.1, 49.9, 49.95, 30, 0.1, 0.05]})
    low, high = model.risk_bounds(X, Threat(tolerance={"size": 0.1}))
    np.testing.assert_array_equal([low, high], [[0, 0, 1, 1, 1, 0, 0], [0, 1, 1, 2, 1, 0, 4]])


@pytest.mark.parametrize("budget", [1, 2, 3])
def test_changes_of_category_give_the_range_that_trying_each_gives(budget):
    random, levels = np.random.default_rng(budget), {"a": "xyz", "b": "pq", "c": "uvw", "d": "mn"}
    X = pd.DataFrame({name: random.choice(list(own), 30) for name, own in levels.items()})
    X["age"] = random.normal(size=30)
    text = '(a == "x") * age - 2 * (a == "y") * (b == "p") + 0.7 * (c == "u") - (c == "v") + 0.4 * (d == "m")'
    low, high = from_equation({"risk": text}, X).risk_bounds(
        X, Threat(tolerance={"age": 1}, category_changes=budget)
    )
    reached = []
    for *chosen, move in product(*levels.values(), [-1, 1]):
        moved = dict(zip(levels, chosen, strict=True))
        allowed = sum(X[name].to_numpy() != value for name, value in moved.items()) <= budget
        reached.append(np.where(allowed, by_numpy(text, moved | {"age": X["age"].to_numpy() + move}), np.nan))
    np.testing.assert_allclose([low, high], [np.nanmin(reached, 0), np.nanmax(reached, 0)], atol=1e-9)


def test_very_many_interacting_categories_are_still_covered():
    random = np.random.default_rng(0)
    X = pd.DataFrame({name: random.integers(20, size=60) for name in "ab"})
    weights = random.normal(size=(2, 20))
    a, b = (total([level(name, k) for k in range(20)], own) for name, own in zip("ab", weights, strict=True))
    low, high = ranges(a * b, X, Threat(category_changes=2))
    assert (low <= np.outer(*weights).min()).all() and (np.outer(*weights).max() <= high).all()


@pytest.mark.parametrize("jumps", [False, True])
def test_splines_and_steps_are_bounded_as_scipy_draws_them(jumps):
    random, knots = np.random.default_rng(1), np.array([-2, -0.5, 0, 1, 2.0])
    curve = PPoly(random.normal(size=(3, 4)), knots) if jumps else CubicSpline(knots, random.normal(size=5))
    X = pd.DataFrame({"x": np.linspace(-3, 3, 25)})
    spline = piecewise(number("x"), curve.x, curve.c)
    points = X["x"].to_numpy() + np.linspace(-0.625, 0.625, 20_481)[:, None]
    for slope in (0, 0.8):
        low, high = ranges(
            total([spline, spline, number("x")], [3, -2, slope]), X, Threat(tolerance={"x": 0.625})
        )
        reached = curve(points) + slope * points
        assert (low - 1e-9 <= reached).all() and (reached <= high + 1e-9).all()
        assert (high - low <= 1.01 * np.ptp(reached, axis=0)).all()


def test_a_missing_value_stays_missing_and_does_not_move():
    X = pd.DataFrame({"x": [1, np.nan, 3], "z": [1.0, 2, 3], "kind": ["a", "b", None]})
    x = number("x")
    risk = filled(x**2 - x, 7) * number("z") + 10 * missing(x) + 100 * filled(level("kind", "a"), 1)
    low, high = ranges(risk, X, Threat(tolerance={"x": 1, "z": 1}, category_changes=1), gaps=["x", "kind"])
    np.testing.assert_allclose([low, high], [[-0.5, 17, 104], [104, 131, 148]], atol=0.01)


def test_gradients_are_those_of_the_formula():
    text = "log(a) * b ** 2 + exp(-a / b) + max(a, b) + abs(a - 3) + (a > 2)"
    X = pd.DataFrame(np.random.default_rng(0).uniform(1, 4, (20, 2)), columns=list("ab"))
    model = from_equation({"risk": text})
    assert torch.autograd.gradcheck(model.predictor_.risk, model.encode(X).requires_grad_(), fast_mode=True)


def test_bands_of_a_value_that_two_columns_give_never_add_up():
    equation = {"let": {"bmi": "w / h ** 2"}, "risk": "0.2 * (25 <= bmi < 30) + 0.5 * (bmi >= 30)"}
    X = pd.DataFrame({"w": [90, 76, 60, 82], "h": 1.73})
    bounds = from_equation(equation).risk_bounds(X, Threat(tolerance={"w": 2, "h": 0.02}))
    np.testing.assert_allclose(bounds, [[0.2, 0, 0, 0.2], [0.5, 0.2, 0, 0.2]], atol=1e-9)
    bmi = number("w") / number("h") ** 2
    risk = filled(1.0 * (bmi > 25) - 1.0 * (bmi > 30), 7)
    bounds = ranges(risk, X.assign(w=[90, np.nan, 60, 82]), Threat(tolerance={"w": 2, "h": 0.02}), gaps=["w"])
    np.testing.assert_allclose(bounds, [[0, 7, 0, 1], [1, 7, 0, 1]], atol=1e-9)


@pytest.mark.parametrize("seed", range(10))
def test_no_input_leaves_the_band_of_an_equation_with_a_shared_part(seed):
    random = np.random.default_rng(seed)
    shared = f"{random_text(random, list('ab'), 1)} + a * b"
    text = f"{random_text(random, list('uuc'), 2)} + 0.3 * (u > 0.2) - 0.1 * u * c"
    X = pd.DataFrame(random.normal(size=(8, 3)).round(1), columns=list("abc"))
    model = from_equation({"let": {"u": shared}, "risk": text})
    low, high = model.risk_bounds(X, Threat(tolerance=dict.fromkeys(X, 0.5)))
    moves = random.uniform(-0.7, 0.7, (1000, 3)).clip(-0.5, 0.5)
    moved = {name: X[name].to_numpy() + moves[:, [j]] for j, name in enumerate(X)}
    reached = by_numpy(text, moved | {"u": by_numpy(shared, moved)})
    assert (low - 1e-9 <= reached).all() and (reached <= high + 1e-9).all()


def test_a_curve_can_turn_far_beyond_a_short_last_piece():
    curve = piecewise(number("x"), [-3, 0, 1e-5], [[0, -0.2], [0, 0], [0, 0], [0, 0], [0, 1], [0, 0]])
    _, high = ranges(curve, pd.DataFrame({"x": [0.8]}), Threat(tolerance={"x": 0.5}))
    np.testing.assert_allclose(high, 0.8)
