"""What must hold for every registered metric."""

import tracemalloc
import weakref

import numpy as np
import pytest

from robustsurv.errors import InputError, UndefinedError
from robustsurv.forecast import Forecast
from robustsurv.metrics.scoring import Scoring
from robustsurv.registry import METRICS

pytestmark = pytest.mark.filterwarnings("error")
every_metric = pytest.mark.parametrize("name", METRICS)


def score(name, forecast, train, test):
    return METRICS[name].load()(forecast, Scoring(train, test, recorded_risk=-np.asarray(test.time)))


@pytest.mark.parametrize("name", [name for name in METRICS if METRICS[name].higher_is_better is not None])
def test_the_true_curves_score_best(cohort, exponential, name):
    c = cohort(1500)
    sign = 1 if METRICS[name].higher_is_better else -1
    truth = sign * score(name, c.truth, c.train, c.test)
    for wrong in (c.risk + np.random.default_rng(1).normal(size=1500), -c.risk):
        assert truth > sign * score(name, exponential(wrong), c.train, c.test)
    for same_order in (c.risk + 0.5, c.risk - 0.5, c.risk * 2):
        assert truth >= sign * score(name, exponential(same_order), c.train, c.test) - 1e-12


@every_metric
def test_row_order_changes_nothing(cohort, exponential, name):
    c, order = cohort(500, 1), np.random.default_rng(1).permutation(500)
    shuffled = score(name, exponential(c.risk[order]), c.train[order], c.test[order])
    assert shuffled == pytest.approx(score(name, c.truth, c.train, c.test), rel=1e-12)


@every_metric
def test_inputs_are_only_read_and_events_at_time_0_are_scored(cohort, name):
    c = cohort(200, 1)
    assert (c.test.event & (c.test.time == 0)).any()

    def frozen(array):
        array.flags.writeable = False
        return array

    for array in (c.risk, c.train.time, c.train.event, c.test.time, c.test.event):
        frozen(array)
    value = score(
        name, Forecast(c.risk, lambda times: frozen(c.truth.cumulative_hazard(times))), c.train, c.test
    )
    assert type(value) is float
    assert np.isfinite(value)


@every_metric
def test_infinite_predictions_give_no_nan(cohort, name):
    c = cohort(100)
    risk = np.where(c.risk > 0, np.inf, c.risk)
    forecast = Forecast(risk, lambda times: np.where(times > 0, np.exp(risk)[:, None], 0) * times)
    assert not np.isnan(score(name, forecast, c.train, c.test))


@every_metric
def test_nan_is_an_error(cohort, exponential, name):
    c = cohort(50)
    with pytest.raises(InputError, match="NaN"):
        score(name, exponential(np.append(c.risk[1:], np.nan)), c.train, c.test)


@every_metric
@pytest.mark.parametrize("text", ["2e 2e 2e", "1c 2c 3c", "0e 0e 0c", "1e"])
def test_degenerate_rows_give_a_value_or_a_reason(written, exponential, name, text):
    y = written(text)
    try:
        assert np.isfinite(score(name, exponential(np.zeros(len(y))), y, y))
    except UndefinedError as error:
        assert str(error)


@every_metric
def test_nothing_outlives_a_split(cohort, name):
    c = cohort(50)
    score(name, c.truth, c.train, c.test)
    test = weakref.ref(c.test)
    del c
    assert test() is None


@every_metric
def test_100_000_rows_build_no_rows_by_rows_array(cohort, name):
    c = cohort(100_000)
    tracemalloc.start()
    try:
        score(name, c.truth, c.train, c.test)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    # Even at one bit a pair, such an array would take 1,250 MB.
    assert peak < 400e6
