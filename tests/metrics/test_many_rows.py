import tracemalloc

import numpy as np
import pytest
from sksurv.metrics import integrated_brier_score

from robustsurv import metrics
from robustsurv.data.simulation import simulate
from robustsurv.forecast import Band, Forecast
from robustsurv.metrics import brier_score
from robustsurv.metrics.scoring import Scoring
from robustsurv.outcomes import as_outcomes
from robustsurv.survival.pairs import count_in_prefixes


def test_the_brier_score_of_many_rows_needs_no_array_of_rows_by_times():
    cohort = simulate(50_000, "exponential")
    outcomes, times = as_outcomes(cohort.y), metrics.brier_times(cohort.y)
    truth = Forecast(cohort.risk, lambda at: np.exp(cohort.risk)[:, None] * at)
    scoring, survival = Scoring(outcomes, outcomes), truth.survival(times)
    tracemalloc.start()
    found = brier_score.score(truth, scoring), brier_score.worst_case(Band(truth, truth), scoring)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < survival.nbytes / 4
    expected = integrated_brier_score(cohort.y, cohort.y, survival, times)
    assert found == pytest.approx((expected, expected))
    assert metrics.integrated_brier(cohort.y, cohort.y, survival, times) == pytest.approx(expected)


@pytest.mark.parametrize("size", [0, 1, 400, 401, 1024])
def test_prefix_counts_match_brute_force_across_blocks_of_queries(size):
    generator = np.random.default_rng(size)
    values = generator.integers(300, size=size).astype(float)
    lengths, queries = generator.integers(size + 1, size=20_000), generator.integers(-2, 604, 20_000) / 2
    inside = np.arange(size) < lengths[:, None]
    below, equal = count_in_prefixes(values, lengths, queries)
    np.testing.assert_array_equal(below, (inside & (values < queries[:, None])).sum(1))
    np.testing.assert_array_equal(equal, (inside & (values == queries[:, None])).sum(1))
