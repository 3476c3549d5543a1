"""The scores of whole curves: the likelihood and D-calibration."""

import numpy as np
import pytest
from scipy.stats import chisquare

from robustsurv import metrics
from robustsurv.errors import InputError, UndefinedError, UnsupportedError
from robustsurv.forecast import Forecast
from robustsurv.metrics import likelihood
from robustsurv.metrics import times as reading
from robustsurv.metrics.scoring import Scoring
from robustsurv.outcomes import Outcomes

pytestmark = pytest.mark.filterwarnings("error")


def test_nll_of_constant_hazards_is_the_exponential_likelihood(written, exponential):
    # Every interval is 1 wide, and the last row is censored at the last edge.
    train, test = written("1e 2e 3e 4c"), written("0e 0.5e 2e 2.5c 7e")
    risk = np.array([0.3, -1, 0, 0.5, -2])
    expected = np.exp(risk) @ [0, 0.5, 2, 2.5, 3] - risk[:3].sum()
    forecast = exponential(risk)
    assert likelihood.score(forecast, Scoring(train, test)) == pytest.approx(expected)
    assert metrics.nll(train, test, forecast.survival) == pytest.approx(expected)
    assert metrics.nll(train, test, forecast.survival(metrics.nll_times(train))) == pytest.approx(expected)


def test_nll_has_no_time_unit(cohort):
    c = cohort(100)
    train, test = (Outcomes(y.time * 365, y.event) for y in (c.train, c.test))
    in_days = metrics.nll(train, test, lambda times: c.truth.survival(times / 365))
    assert in_days == pytest.approx(metrics.nll(c.train, c.test, c.truth.survival))


@pytest.mark.parametrize(
    ("row", "hazard", "expected"),
    [
        ("0.5e", [0, 1, np.inf, np.inf], 0.5),
        ("1c", [0, 1, np.inf, np.inf], 1),
        ("1.5e", [0, 1, np.inf, np.inf], np.inf),
        ("3c", [0, 1, np.inf, np.inf], np.inf),
        ("0e", [0, np.inf, np.inf, np.inf], np.inf),
        ("1.5e", [0, 0, 0, 0], -np.log(1e-12)),
    ],
)
def test_flat_and_infinite_hazards_give_no_nan(written, row, hazard, expected):
    forecast = Forecast(np.zeros(1), lambda times: np.array([hazard])[:, : len(times)])
    assert likelihood.score(forecast, Scoring(written("1e 2e 3e 4c"), written(row))) == pytest.approx(
        expected
    )


def test_the_published_likelihood_is_the_density(cohort):
    c = cohort(20)
    scoring = Scoring(c.train, c.test, "published")
    with_density = Forecast(c.risk, c.truth.cumulative_hazard, lambda y: y.time)
    assert likelihood.score(with_density, scoring) == c.test.time.sum()
    with pytest.raises(UnsupportedError, match="density"):
        likelihood.score(c.truth, scoring)


def test_d_calibration_spreads_censored_rows_below_their_survival(written):
    y, survival = written("1e 1e 1e 1c 1c 1c"), [0, 0.6, 1, 0, 0.625, 1]
    result = metrics.d_calibration_test(y, survival, bins=4)
    assert result.histogram == pytest.approx([2.65, 0.65, 1.45, 1.25])
    assert result.statistic == pytest.approx(chisquare(result.histogram).statistic)
    assert metrics.d_calibration(y, survival, bins=4) == result.statistic


def test_d_calibration_accepts_the_truth_and_rejects_a_doubled_hazard(cohort, exponential):
    c = cohort(1000)
    assert metrics.d_calibration_test(c.test, c.truth.survival).p_value > 0.05
    assert metrics.d_calibration_test(c.test, exponential(c.risk + np.log(2)).survival).p_value < 1e-6


@pytest.mark.parametrize(("limit", "tolerance"), [(10**9, 1e-12), (0, 1e-3)])
def test_own_time_survival_is_the_diagonal(cohort, monkeypatch, limit, tolerance):
    monkeypatch.setattr(reading, "EXACT_VALUES", limit)
    monkeypatch.setattr(reading, "BLOCK_VALUES", 50_000)
    c = cohort(1000)
    expected = np.exp(-np.exp(c.risk) * c.test.time)
    assert metrics.own_time_survival(c.test, c.truth.survival) == pytest.approx(expected, abs=tolerance)


def test_d_calibration_needs_events_and_bins(written):
    with pytest.raises(UndefinedError, match="no scored row has an event"):
        metrics.d_calibration(written("1c 2c"), [1, 1])
    with pytest.raises(InputError, match="bins"):
        metrics.d_calibration(written("1e 2c"), [1, 1], bins=1)
