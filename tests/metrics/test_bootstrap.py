import numpy as np
import pytest

from robustsurv import metrics
from robustsurv.errors import InputError, UndefinedError


def mean(y, values):
    return values.mean()


def test_every_metric_gets_an_interval(cohort):
    c, times = cohort(150), np.array([0.3, 0.6, 1.2])
    curves = c.truth.survival
    calls = [
        (metrics.concordance, c.risk),
        (lambda y, risk: metrics.uno_concordance(c.train, y, risk, 1.2), c.risk),
        (lambda y, survival: metrics.antolini_concordance(y, survival, times), curves(times)),
        (lambda y, survival: metrics.brier(c.train, y, survival, times), curves(times)),
        (lambda y, survival: metrics.integrated_brier(c.train, y, survival, times), curves(times)),
        (lambda y, risk: metrics.auc(c.train, y, risk, times), c.risk),
        (lambda y, survival: metrics.nll(c.train, y, survival), curves(metrics.nll_times(c.train))),
        (metrics.d_calibration, metrics.own_time_survival(c.test, curves)),
    ]
    for metric, prediction in calls:
        result = metrics.bootstrap(metric, c.test, prediction, n_resamples=50)
        np.testing.assert_array_equal(result.estimate, metric(c.test, prediction))
        assert np.shape(result.low) == np.shape(result.estimate)
        assert np.all((result.low < result.high) & (result.estimate < result.high))
        assert result.n_undefined == 0


def test_the_interval_of_a_mean_has_the_textbook_width(cohort):
    c = cohort(400)
    result = metrics.bootstrap(mean, c.test, c.risk, n_resamples=2000)
    assert result.high - result.low == pytest.approx(2 * 1.96 * c.risk.std() / 20, rel=0.07)


def test_copies_of_a_patient_add_no_certainty(cohort):
    c, copies = cohort(50), np.tile(np.arange(50), 4)
    once = metrics.bootstrap(mean, c.test, c.risk, n_resamples=100)
    groups = [f"patient {row:02}" for row in copies]
    grouped = metrics.bootstrap(mean, c.test[copies], c.risk[copies], groups=groups, n_resamples=100)
    assert (grouped.low, grouped.high) == pytest.approx((once.low, once.high))


def test_the_seed_alone_decides_the_interval(cohort):
    c = cohort(50)
    first, again, other = (
        metrics.bootstrap(mean, c.test, c.risk, n_resamples=20, random_state=s) for s in (1, 1, 2)
    )
    assert first == again != other


def test_undefined_resamples_are_counted_and_reported(written):
    with pytest.warns(RuntimeWarning, match="of 200 resamples.*no comparable pairs"):
        result = metrics.bootstrap(metrics.concordance, written("1e 2c 3c 4c"), [4, 3, 2, 1], n_resamples=200)
    assert result.n_undefined / 200 == pytest.approx(0.75**4, abs=0.1)
    assert result.low == result.high == 1


def test_no_interval_without_defined_resamples(written):
    with pytest.raises(UndefinedError, match="10 of 10"):
        metrics.bootstrap(lambda y, values: np.nan, written("1e 2e"), [1, 2], n_resamples=10)


def test_infinite_scores_give_an_infinite_end(written):
    result = metrics.bootstrap(mean, written("1e 2e 3e"), [1, 1, np.inf], n_resamples=50)
    assert (result.low, result.high) == (1, np.inf)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"level": 95}, "level"),
        ({"n_resamples": 0}, "n_resamples"),
        ({"groups": [1, 2]}, "shape"),
        ({"groups": [1, 2, np.nan]}, "missing"),
        ({"groups": ["a", "b", None]}, "missing"),
        ({"groups": [1, 1, 1]}, "one group"),
        ({"prediction": [1, 2]}, "3 rows"),
        ({"prediction": np.exp}, "function"),
    ],
)
def test_bad_options_are_refused(written, options, message):
    with pytest.raises(InputError, match=message):
        metrics.bootstrap(mean, written("1e 2e 3e"), **{"prediction": [1, 2, 3], **options})
