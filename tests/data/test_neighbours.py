import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.impute import KNNImputer

from robustsurv import Preprocessor, Threat, load
from robustsurv.data.neighbours import fill_gaps
from robustsurv.models import Cox


def test_gaps_are_filled_as_by_scikit_learn():
    generator = np.random.default_rng(0)
    rows = np.where(generator.random((150, 4)) < 0.2, np.nan, generator.normal(size=(150, 4)))
    training, new = rows[:100] / np.nanstd(rows[:100], axis=0), rows[100:]
    expected = KNNImputer().fit(training).transform(new)
    assert_allclose(fill_gaps(new, training, np.nanmean(training, axis=0)), expected)


def cohort(seed):
    """Whole numbers, so that many neighbours tie."""
    generator = np.random.default_rng(seed)
    age = generator.integers(40, 80, 300)
    X = pd.DataFrame({"age": age, "pressure": generator.integers(10, 16, 300) * 10.0})
    X["creatinine"] = generator.lognormal(age / 80, 0.4)
    y = pd.DataFrame({"time": generator.exponential(1 / X["creatinine"]), "event": True})
    return X.assign(creatinine=X["creatinine"].mask(generator.random(300) < 0.3)), y


@pytest.mark.parametrize("seed", range(3))
def test_the_band_holds_when_the_neighbours_change(seed):
    (X, y), generator = cohort(seed), np.random.default_rng(seed)
    model, new = Cox(impute="knn").fit(X[:200], y[:200]), X[200:]
    low, high = model.survival_bounds(new, [0.3], Threat(tolerance={"age": 1, "pressure": "3%"}))
    for step in (*generator.uniform(-1, 1, (20, 2)), (1, 0), (-1, 0), (1, -1), (0.5, 0)):
        moved = new.assign(age=new["age"] + step[0], pressure=new["pressure"] * (1 + 0.03 * step[1]))
        survival = model.predict_survival(moved, [0.3])
        assert (low <= survival + 1e-12).all() and (survival <= high + 1e-12).all()
    band = model.band(model.region(new, Threat()))
    assert_allclose(band.low.risk, band.high.risk)


def test_neither_saving_nor_the_batch_nor_the_training_order_changes_a_filled_value(tmp_path):
    X, y = cohort(0)
    model = Cox(impute="knn").fit(X, y)
    model.save(tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").predict(X), model.predict(X))
    assert_allclose([model.predict(X[row : row + 1])[0] for row in range(40)], model.predict(X)[:40])
    assert_allclose(Preprocessor(impute="knn").fit(X[::-1]).transform(X), model.encode(X), atol=1e-9)


def test_a_gap_from_r_is_filled_like_any_other():
    values = np.tile(np.arange(40.0), (2, 1)).T.copy()
    values.view(np.uint64)[-2] = 0x7FF00000000007A2  # R's NA
    fitted = Preprocessor().fit(values)
    assert_allclose(fitted.fill_, np.delete(np.arange(40), 38).mean())
    assert_array_equal(fitted.ranges_.seen, [[1, 1], [39, 39]])
