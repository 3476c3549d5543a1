"""One method against another, paired by dataset."""

import numpy as np
import pytest
from scipy import stats
from summary.runs import made_up

from robustsurv.benchmark.summary.results import Setting
from robustsurv.benchmark.summary.significance import compare

SETTING = Setting("fgsm", 0.5)


def two_methods(first, second, metric):
    datasets = list("abcdefgh"[: len(first)])
    shape = {"methods": ["one", "two"], "seeds": 1, "eps": [0.5], "metrics": [metric]}
    return made_up(np.column_stack([first, second]), datasets=datasets, **shape)


@pytest.mark.parametrize(("metric", "counts"), [("concordance", (5, 0, 1)), ("ibs", (1, 0, 5))])
def test_the_figures_are_those_of_scipy(metric, counts):
    second = np.linspace(0.5, 0.7, 6)
    gaps = np.array([0.19, 0.01, 0.02, -0.005, 0.03, 0.015])
    found = compare(two_methods(second + gaps, second, metric), SETTING, metric, "one", "two")
    assert found[:3] == counts
    assert (found.mean_gap, found.median_gap) == pytest.approx((gaps.mean(), np.median(gaps)))
    assert (found.low, found.high) == pytest.approx(tuple(stats.ttest_1samp(gaps, 0).confidence_interval()))
    assert found.p_value == pytest.approx(stats.wilcoxon(gaps).pvalue)


def test_only_datasets_that_both_have_count_and_two_give_no_test():
    results = two_methods([0.2, 0.1, np.nan], [0.2, 0.3, 0.1], "ibs")
    found = compare(results, SETTING, "ibs", "one", "two")
    assert (found[:3], found.datasets, found.mean_gap) == ((1, 1, 0), 2, pytest.approx(-0.1))
    assert np.isnan([found.low, found.high, found.p_value]).all()


def test_a_method_without_scores_is_compared_on_no_dataset():
    found = compare(two_methods([np.nan] * 3, [0.2] * 3, "ibs"), SETTING, "ibs", "one", "two")
    assert found.datasets == 0
    assert np.isnan(found.mean_gap)
