"""The scores taken at horizons: Brier and AUC."""

import numpy as np
import pytest
from sksurv.metrics import brier_score, cumulative_dynamic_auc, integrated_brier_score

from robustsurv import metrics
from robustsurv.errors import InputError, UndefinedError
from robustsurv.metrics.brier_score import brier_terms, score
from robustsurv.metrics.scoring import Scoring
from robustsurv.outcomes import Outcomes

TIMES = np.array([0.2, 0.5, 1.0, 1.9])
TIES = pytest.mark.parametrize(("decimals", "weights"), [(1, "at"), (12, "before")])


def for_reference(c):
    """scikit-survival refuses test times beyond the training ones, so train on both."""
    return np.append(c.train.structured(), c.test.structured()), c.test.structured()


@TIES
def test_brier_matches_scikit_survival(cohort, decimals, weights):
    c = cohort(400, decimals)
    arguments = *for_reference(c), c.truth.survival(TIMES), TIMES
    assert metrics.brier(*arguments, weights=weights) == pytest.approx(brier_score(*arguments)[1])
    assert metrics.integrated_brier(*arguments, weights=weights) == pytest.approx(
        integrated_brier_score(*arguments)
    )


@TIES
@pytest.mark.parametrize("varying", [False, True])
def test_auc_matches_scikit_survival(cohort, decimals, weights, varying):
    c = cohort(400, decimals, seed=1)
    noise = np.random.default_rng(0).integers(3, size=(400, len(TIMES)))
    arguments = *for_reference(c), (c.risk[:, None] + noise).round(decimals) if varying else c.risk, TIMES
    areas, mean = cumulative_dynamic_auc(*arguments)
    assert metrics.auc(*arguments, weights=weights) == pytest.approx(areas)
    assert metrics.mean_auc(*arguments, weights=weights) == pytest.approx(mean)


@pytest.mark.parametrize("decimals", [1, 12])
def test_the_published_protocol_is_scikit_survival(cohort, decimals):
    c = cohort(200, decimals)
    times = np.linspace(c.test.time.min(), c.test.time.max() * (1 - 1e-9), 1000)
    expected = integrated_brier_score(*for_reference(c), c.truth.survival(times), times)
    assert score(c.truth, Scoring(c.train, c.test, "published")) == pytest.approx(expected, abs=1e-12)


def test_row_losses_add_up_to_the_integrated_score(cohort):
    c = cohort(200, 1)
    scoring, times = Scoring(c.train, c.test), metrics.brier_times(c.train, c.test)
    survival = c.truth.survival(times)
    expected = metrics.integrated_brier(c.train, c.test, survival, times)
    assert brier_terms(scoring).row_losses(survival).sum() == pytest.approx(expected)
    assert brier_terms(scoring) is brier_terms(scoring)


def test_weights_before_the_event_average_one_despite_tied_times(cohort):
    y = cohort(300, 1).test
    assert metrics.brier(y, y, np.full((300, 4), 0.5), TIMES) == pytest.approx(0.25)


@pytest.mark.parametrize("order", [[3, 2, 1, 0], [1, 1, 3, 0, 2, 3]])
@pytest.mark.parametrize(
    ("each", "mean"), [(metrics.brier, metrics.integrated_brier), (metrics.auc, metrics.mean_auc)]
)
def test_horizons_may_descend_or_repeat(cohort, order, each, mean):
    c = cohort(200)
    survival = np.random.default_rng(0).random((200, 4))
    ascending, other = (c.train, c.test, survival, TIMES), (c.train, c.test, survival[:, order], TIMES[order])
    assert each(*other) == pytest.approx(each(*ascending)[order])
    assert mean(*other) == pytest.approx(mean(*ascending))


@pytest.mark.parametrize("metric", [metrics.brier, metrics.auc])
@pytest.mark.parametrize("horizon", [3, 4])
def test_a_horizon_without_follow_up_gives_the_usable_range(written, metric, horizon):
    with pytest.raises(UndefinedError, match=r"reaches zero .* \[0, 3\)"):
        metric(written("1e 2e 3c"), written("1e 5e 6c"), [0.0, 0.0, 0.0], horizon, weights="before")


def test_rows_that_are_all_censored_do_not_score_a_perfect_zero(written):
    with pytest.raises(UndefinedError, match=r"\[0, 2\)"):
        metrics.brier(written("1e 9c"), written("1c 2c"), [0.0, 0.0], 5)


@pytest.mark.parametrize("horizon", [1, 4])
def test_auc_needs_cases_and_controls(written, horizon):
    with pytest.raises(UndefinedError, match=r"\[2, 4\)"):
        metrics.auc(written("1e 9c"), written("2e 3e 4c"), [3, 2, 1], horizon)


def test_the_default_grid_stops_before_a_closing_day():
    time = np.append(np.arange(1.0, 41), np.full(60, 50))
    assert metrics.brier_times(Outcomes(time, time < 50)) == pytest.approx(np.linspace(0.4, 40, 100))


def test_the_default_grid_stops_at_the_90th_percentile():
    assert metrics.brier_times(Outcomes(np.arange(1.0, 101), np.ones(100, bool)))[-1] == 90


def test_no_default_grid_without_follow_up(written):
    with pytest.raises(UndefinedError, match="no default horizon"):
        metrics.brier_times(written("0e 5c 5c"))


@pytest.mark.parametrize(
    ("survival", "times", "message"),
    [
        ([[2.0, 1], [0, 0]], [1, 2], r"outside \[0, 1\]"),
        ([[np.nan, 1], [0, 0]], [1, 2], "NaN"),
        ([[1, 1], [0, 0]], [1, 2, 2.5], "shape"),
        ([[1, 1], [0, 0]], [1, 1], "two different"),
    ],
)
def test_bad_curves_are_refused(written, survival, times, message):
    y = written("1e 3e")
    with pytest.raises(InputError, match=message):
        metrics.integrated_brier(y, y, survival, times)
