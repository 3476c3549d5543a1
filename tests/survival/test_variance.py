"""Variances over patients, against the textbook's for independent rows."""

import numpy as np
import pytest
from scipy.stats import sem

from robustsurv.survival.variance import mean_and_error, patient_covariance, sandwich_patients

VALUES = np.random.default_rng(0).normal(size=(30, 2))
NAMES = np.array([f"patient {k}" for k in range(30)], dtype=object)


def test_copies_of_a_patients_row_count_as_its_weight_and_narrow_nothing():
    once = mean_and_error(VALUES, NAMES)
    assert once[1] == pytest.approx(sem(VALUES, ddof=0))
    assert np.allclose(mean_and_error(np.tile(VALUES, (3, 1)), np.tile(NAMES, 3)), once)
    weight = 1 + np.arange(30) % 3
    copies = mean_and_error(VALUES[:, 0].repeat(weight), NAMES.repeat(weight))
    assert np.allclose(mean_and_error(VALUES[:, 0], NAMES, weight), copies)


def test_a_missing_value_spoils_its_own_column_alone():
    assert np.isnan(mean_and_error(VALUES * [1, np.nan], NAMES)).tolist() == [[False, True]] * 2


def test_the_covariance_of_means_is_that_of_the_rows_over_their_number():
    influence = np.tile(VALUES - VALUES.mean(0), (2, 1)) / 60
    assert patient_covariance(influence, np.tile(NAMES, 2)) == pytest.approx(np.cov(VALUES.T, ddof=0) / 30)


def test_only_equal_weights_of_different_patients_need_no_sandwich():
    assert sandwich_patients(NAMES, np.full(30, 2)) is None
    assert sandwich_patients(NAMES, np.arange(1, 31)) is NAMES
    assert sandwich_patients(np.arange(30) // 2, np.ones(30)) is not None
