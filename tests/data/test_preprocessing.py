import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from robustsurv import Preprocessor
from robustsurv.data.new_rows import UnseenCategoryWarning
from robustsurv.data.schema import Ranges
from robustsurv.errors import InputError


@pytest.fixture
def table():
    return pd.DataFrame(
        {
            "stage": ["I", "II", "II", None, "III"],
            "age": [50, 60, np.nan, 70, 100],
            "smoker": [True, False, False, False, True],
            "dose": pd.array([1, 1, 1, None, 1], dtype="Int64"),
        }
    )


@pytest.mark.parametrize("impute", ["mean", "median"])
@pytest.mark.parametrize(("scale", "scaler"), [("standard", StandardScaler), ("minmax", MinMaxScaler)])
def test_numbers_match_scikit_learn(impute, scale, scaler):
    generator = np.random.default_rng(0)
    x = np.where(generator.random((60, 3)) < 0.2, np.nan, generator.lognormal(size=(60, 3)))
    theirs = make_pipeline(SimpleImputer(strategy=impute), scaler()).fit(x[:40])
    assert_allclose(
        Preprocessor(impute=impute, scale=scale).fit(x[:40]).transform(x), theirs.transform(x), atol=1e-12
    )


def test_neighbours_fill_a_gap_whatever_the_units():
    size = np.arange(20.0)
    train = pd.DataFrame({"size": size, "mass": size * 1e6, "marker": 10.0 * (size >= 10)})
    new = pd.DataFrame({"size": [1, 18], "mass": [1e6, np.nan], "marker": np.nan})
    filled = Preprocessor(impute="knn", scale="minmax").fit(train).transform(new)
    assert_allclose(filled[:, 1:], [[1 / 19, 0], [17 / 19, 1]], atol=1e-12)


def test_categories_gaps_and_a_constant_column(table):
    before = table.copy()
    encoded = Preprocessor(scale="minmax").set_output(transform="pandas").fit_transform(table)
    assert list(encoded) == ["age", "dose", "stage=I", "stage=II", "stage=III", "smoker=False", "smoker=True"]
    assert_allclose(encoded.iloc[2:4], [[0.4, 0, 0, 1, 0, 1, 0]] * 2)
    pd.testing.assert_frame_equal(table, before)


@pytest.mark.parametrize("impute", ["mean", "median", "knn"])
def test_a_row_is_encoded_alike_in_any_batch(table, impute):
    fitted = Preprocessor(impute=impute).fit(table)
    alone = np.vstack([fitted.transform(table.iloc[[row], ::-1]) for row in range(len(table))])
    assert_allclose(alone, fitted.transform(table))
    assert_array_equal(Preprocessor.from_state(*fitted.state()).transform(table), fitted.transform(table))


def test_a_level_is_the_same_as_whole_number_and_as_float():
    fitted = Preprocessor().fit(pd.DataFrame({"grade": pd.Categorical([1, 2, 2])}))
    given, expected = pd.DataFrame({"grade": [1.0, np.nan]}), pd.DataFrame({"grade": [1, 2]})
    assert_array_equal(fitted.transform(given), fitted.transform(expected))


def test_an_unseen_level_is_none_of_the_known_ones(table):
    fitted = Preprocessor(scale="minmax").fit(table)
    with pytest.warns(UnseenCategoryWarning, match="stage.*5 rows.*'IV'"):
        assert not fitted.transform(table.assign(stage="IV"))[:, 2:5].any()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.assign(age=np.nan), '"age" has no value'),
        (lambda t: t.assign(age=np.inf), '"age" must hold finite numbers'),
        (lambda t: t.assign(age=pd.Timestamp("2020-01-01")), '"age" holds dates'),
        (lambda t: t.rename(columns={"dose": "age"}), 'two columns called "age"'),
        (lambda t: t[:0], "no rows"),
        (lambda t: t[[]], "no columns"),
        (lambda t: t.age, "table of rows and columns"),
    ],
)
def test_bad_tables_are_refused(table, change, message):
    with pytest.raises(InputError, match=message):
        Preprocessor().fit(change(table))


def test_bad_rows_and_options_are_refused(table):
    with pytest.raises(InputError, match=r"age.*'old'"):
        Preprocessor().fit(table).transform(table.assign(age="old"))
    with pytest.raises(InputError, match='Did you mean "median"'):
        Preprocessor(impute="medain").fit(table)


def test_the_callers_table_is_never_written_to():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 3))).add_prefix("x")
    before = X.copy()
    fitted = Preprocessor().fit(X)
    fitted.transform(X)[:] = 0
    for result in (fitted.read(X), fitted.select(X)):
        result.iloc[:] = 0
    pd.testing.assert_frame_equal(X, before)


def test_a_pickle_holds_the_derived_columns_and_no_training_rows():
    age = np.random.default_rng(0).uniform(20, 80, 2000)
    stored = pickle.dumps(Preprocessor().fit(pd.DataFrame({"age": age, "logged": np.log(age)})))
    assert len(stored) < age.nbytes / 4
    assert pickle.loads(stored).derived_ == [("logged", "the log", "age")]


def test_ranges_take_columns_together_as_they_would_one_by_one():
    rng = np.random.default_rng(0)
    raw = np.where(rng.random((40, 60)) < 0.1, np.nan, rng.lognormal(size=(40, 60)))
    ranges = Ranges.of(raw)
    np.testing.assert_allclose(ranges.usual, np.nanquantile(raw, [0.05, 0.95], axis=0), rtol=1e-14)
    new = raw * rng.choice([1, 1, 0.02, 30], 60) + rng.choice([0, 0, 0, 9], 60)
    new[0, :6] = 0, 99, -1, 0, 999, np.nan
    expected = (ranges.implausible(new) | ranges.elsewhere(new)).any(axis=0)
    assert [j for j, *_ in ranges.unlike(new)] == np.flatnonzero(expected).tolist() and not expected.all()
