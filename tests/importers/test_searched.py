from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv

from robustsurv import Threat, UncertifiedWarning, from_function
from robustsurv.errors import InputError, UndefinedError, UnsupportedError
from robustsurv.importers.searched import fall_back
from robustsurv.models import BoostedTrees, Cox, WeibullNet

ROWS = 80
random = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "sex": random.choice(["f", "m"], ROWS),
        "age": random.integers(40, 80, ROWS),
        "marker": random.normal(size=ROWS),
    }
)


def score(rows):
    bump = np.sin(2 * rows["marker"]) * np.where(rows["sex"] == "m", 1, -0.5)
    return np.asarray(0.04 * (rows["age"] - 60) + bump, dtype=float)


def curves(rows, times):
    return np.exp(-np.outer(np.exp(score(rows)), times / 10))


def crossing(rows, times):
    """Weibull curves whose shape varies, so that no one input is the lowest at every time."""
    shape = np.exp(0.5 * np.asarray(rows["marker"]))[:, None]
    return np.exp(-np.exp(score(rows))[:, None] * (times / 10) ** shape)


def flat(rows, times):
    return np.tile(np.exp(-times), (len(rows), 1))


y = Surv.from_arrays(random.random(ROWS) < 0.8, random.exponential(10 * np.exp(-score(X))))
THREAT = Threat(tolerance={"age": 3, "marker": 0.6}, category_changes=1)
TIMES = np.array([2.0, 15.0])


@pytest.fixture(scope="module")
def model():
    return from_function(curves, X)


def given(table, rows=None, **options):
    """What the function receives when `rows` are predicted."""
    seen = []
    model = from_function(lambda rows, times: seen.append(rows) or flat(rows, times), table, **options)
    model.predict_survival(table if rows is None else rows, [1])
    return seen[-1]


@pytest.mark.filterwarnings("ignore::robustsurv.data.new_rows.ExtrapolationWarning")
def test_the_function_gets_rows_as_they_were():
    table = pd.DataFrame(
        {
            "text": pd.Series(["b", None, "NA", "b"], dtype=object),
            7: np.array([1.5, np.nan, 2, 3], dtype="float32"),
            "grade": pd.Categorical([3, 1, None, 1], categories=[3, 2, 1], ordered=True),
            "treated": [True, False, True, True],
            "count": np.array([1, 2, 3, 4], dtype="uint8"),
            "nullable": pd.array([1, None, 3, 4], dtype="Int64"),
            "site": [10, 20, 10, 30],
            "name": ["x", "y", None, "x"],
        }
    )
    shuffled = table[table.columns[::-1]].assign(unused=1)
    pd.testing.assert_frame_equal(given(table, shuffled, categories=["site"]), table, check_exact=True)
    assert given(table, table.assign(count=[0.5, -1, 300, 2]))["count"].tolist() == [0.5, -1, 300, 2]
    assert given(table, table.assign(treated=[True, None, False, True]))["treated"].isna().sum() == 1
    array = np.array([[1, np.nan], [2, 0.1]])
    assert isinstance(given(array), np.ndarray) and np.array_equal(given(array), array, equal_nan=True)
    polars = pl.DataFrame({"a": ["x", "y", None], "b": [1.0, None, 2.0]})
    assert given(polars).equals(polars)


def test_predictions_are_the_functions_own(model):
    times = np.array([5, 0, 1, 5])
    np.testing.assert_allclose(model.predict_survival(X, times), curves(X, times), atol=1e-12)


def test_a_function_may_change_the_table_that_it_is_given():
    def in_place(rows, times):
        rows["age"] += 10
        return curves(rows, times)

    forecast, times = from_function(in_place, X).forecast(X), np.array([5.0])
    for _ in range(2):
        np.testing.assert_allclose(forecast.survival(times), in_place(X.copy(), times), atol=1e-12)


@pytest.mark.parametrize("unit", [0.01, 1, 1000])
def test_the_risk_ranks_rows_in_any_unit_of_time(unit):
    risk = from_function(lambda rows, times: curves(rows, times / unit), X).predict(X)
    assert (risk.argsort() == score(X).argsort()).all()


def test_curves_that_end_with_the_follow_up_need_no_times():
    rows = X[["age", "marker"]]
    cox = CoxPHSurvivalAnalysis().fit(rows, y)
    model = from_function(lambda rows, times: [f(times) for f in cox.predict_survival_function(rows)], rows)
    assert model.score(rows, y) == pytest.approx(cox.score(rows, y))


def test_a_function_of_one_time_is_told_to_name_it():
    def published(rows, times):
        return {(5,): 0.8}[tuple(times)] ** np.exp(score(rows))

    with pytest.raises(InputError, match=r"raised KeyError in .*test_searched.py, line .* times="):
        from_function(published, X)
    np.testing.assert_allclose(from_function(published, X, times=[5]).predict(X), 1 - published(X, [5]))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda rows, times: curves(rows, times).T, "looks transposed"),
        (lambda rows, times: 1 - curves(rows, times), "like the probability of the event"),
        (lambda rows, times: 100 * curves(rows, times), "from 0 to 1"),
        (lambda rows, times: curves(rows, times) * np.where(rows[["age"]] > 70, np.nan, 1), "gave NaN"),
        (lambda rows, times: score(rows), "a column for each time"),
        (lambda rows, times: [np.exp] * len(rows), "must return numbers"),
        (lambda rows, times: curves(rows.assign(age=rows["age"].rank()), times), "other rows"),
    ],
)
def test_a_wrong_result_is_named(function, message):
    with pytest.raises((InputError, UndefinedError), match=message):
        from_function(function, X)


def test_a_transposed_square_is_refused():
    with pytest.raises(InputError):
        from_function(lambda rows, times: curves(rows, times).T, X[:3], times=[1, 2, 3])


@pytest.mark.filterwarnings("ignore::robustsurv.data.new_rows.ExtrapolationWarning")
def test_rows_without_an_answer_are_refused(model):
    def strict(rows, times):
        if rows["age"].isna().any():
            raise ValueError("no age")
        return curves(rows, times)

    rows = X[:4].assign(sex=["f", "other", "m", "m"], age=[50, 50, None, 50], marker=[0, 0, 0, None])
    for each in (model, from_function(strict, X)):
        found = {
            tuple(refusal.columns): refusal.rows.nonzero()[0].tolist() for refusal in each.refusals(rows)
        }
        assert found == {("sex",): [1], ("age",): [2], ("marker",): [3]}
    with pytest.raises(InputError, match="none of its levels"):
        model.predict(rows[:2])
    with pytest.raises(InputError, match="only whole ones"):
        model.searched_range(X, [1], Threat(eps=0.1, category_changes=None))


def test_a_fall_back_says_why_and_is_never_certified(tmp_path):
    with pytest.warns(UncertifiedWarning, match="from_other: .*it has a kernel"):
        model = fall_back("from_other", "it has a kernel.", curves, X, risk=score, follow_up=50)
    np.testing.assert_allclose(model.predict(X), score(X), atol=1e-9)
    assert "bounds" not in model.abilities and model.why_uncertified == "it has a kernel"
    for ask in (
        lambda: model.survival_bounds(X, [1], THREAT),
        lambda: model.risk_bounds(X, THREAT),
        lambda: model.certified_radius(X, 0.5),
    ):
        with pytest.raises(UnsupportedError, match=r"it has a kernel.*searched_range"):
            ask()
    with pytest.raises(UnsupportedError, match=r"FILE\.py:NAME"):
        model.save(tmp_path / "model")
    table = model.evaluate(X, y, THREAT, metrics=["concordance"]).set_index("attack")
    assert table["value"]["strongest"] < table["value"]["clean"] - 0.1
    assert np.isnan(table["value"]["certified"]) and "it has a kernel" in table["note"]["certified"]


def check_against_brute_force(found, survival):
    moves = product("fm", (-3, 0, 3), np.linspace(-0.6, 0.6, 61))
    grid = pd.concat(X.assign(sex=sex, age=X["age"] + a, marker=X["marker"] + m) for sex, a, m in moves)
    every = survival(grid, TIMES).reshape(-1, ROWS, len(TIMES))
    short = np.array([found[0] - every.min(axis=0), every.max(axis=0) - found[1]])
    assert short.mean() < 0.002 and np.quantile(short, 0.95) < 0.01
    return short


@pytest.mark.parametrize("function", [curves, crossing])
def test_search_comes_close_to_brute_force_with_many_rows_a_call(function):
    calls = []
    model = from_function(lambda rows, times: calls.append(len(rows)) or function(rows, times), X)
    calls.clear()
    short = check_against_brute_force(model.searched_range(X, TIMES, THREAT), function)
    # The grid can itself miss a peak by a little.
    assert short.min() > -2e-4
    assert len(calls) < ROWS < np.median(calls)


@pytest.mark.parametrize(
    "unfitted", [Cox(), WeibullNet(hidden=(8,), epochs=3), BoostedTrees(n_estimators=10)], ids=type
)
def test_the_searched_range_lies_inside_the_certified_band(unfitted):
    model = unfitted.fit(X, y)
    low, high = model.searched_range(X, TIMES, THREAT)
    least, most = model.survival_bounds(X, TIMES, THREAT)
    assert model.why_uncertified is None
    assert (least <= low + 1e-9).all() and (low <= high).all() and (high <= most + 1e-9).all()
    check_against_brute_force((low, high), model.predict_survival)
