"""Scores in points: rounding, tables, and their bands against brute force."""

import warnings
from decimal import ROUND_FLOOR, Decimal

import numpy as np
import pandas as pd
import pytest
import torch

from robustsurv import from_equation


@pytest.mark.parametrize("decimals", [-1, 0, 1, 2])
def test_rounding_is_that_of_decimal_arithmetic_with_halves_going_up(decimals):
    written = [Decimal(each) / 1000 for each in range(-3000, 3000, 5)]
    X, unit = pd.DataFrame({"x": list(map(float, written))}), Decimal(10) ** -decimals
    for factor in (1, 10, 100):
        exact = [(each * factor / unit + Decimal("0.5")).quantize(1, ROUND_FLOOR) * unit for each in written]
        found = from_equation({"risk": f"round({factor} * x, {decimals})"}).predict(X)
        assert found.tolist() == list(map(float, exact))


def test_floor_and_ceil_leave_a_whole_number_that_binary_misses():
    X = pd.DataFrame({"x": [0.29, 0.07, 0.295, -0.295, -0.001]})
    assert from_equation({"risk": "floor(100 * x)"}).predict(X).tolist() == [29, 7, 29, -30, -1]
    ceiling = from_equation({"risk": "ceil(100 * x)"}).predict(X)
    assert ceiling.tolist() == [29, 7, 30, -29, 0] and not np.signbit(ceiling[-1])
    assert from_equation({"risk": "x ** round(1.95, 1) + ceil(0.5)"}).predict(X - X - 3)[0] == 10


def test_the_predictor_gives_nan_where_a_row_is_refused():
    model = from_equation(
        {"risk": "max(log(a), 0) + 1 / (1 + 1 / b) + exp(c)", "baseline_survival": {5: 0.9}}
    )
    X = pd.DataFrame({"a": [1, -1, 0, 1, 1, np.nan], "b": [1, 1, 1, 0, 1, 1], "c": [0, 0, 0, 0, 999, 0]})
    x = model.preprocessor_.transform(X)
    assert sum(each.rows for each in model.encoded_refusals(x)).tolist() == [0, 1, 1, 1, 1, 1]
    with warnings.catch_warnings(action="error"):
        forecast = model.predictor_.forecast(torch.from_numpy(x))
        for found in (forecast.risk, forecast.survival([5])[:, 0]):
            assert np.isnan(found).tolist() == [False] + [True] * 5
