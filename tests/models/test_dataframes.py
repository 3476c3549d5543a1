"""Any library's table gives what the same table gives in pandas."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from robustsurv import Threat
from robustsurv.models import Cox

LIBRARIES = {
    "polars": pl.from_pandas,
    "lazy polars": lambda frame: pl.from_pandas(frame).lazy(),
    "arrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
    "pandas on arrow": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
}


@pytest.mark.parametrize("convert", LIBRARIES.values(), ids=LIBRARIES)
def test_columns_are_matched_by_name(convert, X, y):
    X.loc[0, ["x0", "arm"]] = np.nan
    expected, reordered, threat = Cox().fit(X, y), X[X.columns[::-1]], Threat(tolerance={"x1": 0.3})
    assert_allclose(expected.predict(convert(reordered)), expected.predict(X))
    assert_allclose(Cox().fit(convert(X), y).predict(reordered), expected.predict(X))
    assert_allclose(*(expected.survival_bounds(rows, [1], threat) for rows in (convert(reordered), X)))


@pytest.mark.parametrize(
    "convert", [pl.from_arrow, pa.table, lambda table: table.to_pandas(types_mapper=pd.ArrowDtype)]
)
def test_decimals_are_numbers(convert, X, y):
    values = [None, *X["x0"].round(2)[1:]]
    table = pa.table({"x0": [value if value is None else Decimal(f"{value:.2f}") for value in values]})
    model = Cox().fit(convert(table), y)
    assert model.preprocessor_.numeric_ == ["x0"]
    assert_allclose(model.coef_, Cox().fit(pd.DataFrame({"x0": values}), y).coef_)


@pytest.mark.parametrize("convert", [sparse.csr_matrix, sparse.coo_array])
def test_a_sparse_matrix_is_its_numbers(convert, X, y):
    dense = X[["x0", "x1"]].clip(lower=0).to_numpy()
    assert_allclose(Cox().fit(convert(dense), y).predict(convert(dense)), Cox().fit(dense, y).predict(dense))


def test_validation_rows_may_be_an_array_beside_shuffled_outcomes_and_zero_weights(quick, X, y):
    X, y = X[["x0", "x1"]], pd.DataFrame(y).sample(frac=1, random_state=0)
    X, weight = X.loc[y.index], np.arange(len(X)) % 2
    given = [(X.to_numpy(), y, weight), (X[weight > 0], y[weight > 0])]
    assert_allclose(*(quick("exponential").fit(X, y, validation=rows).predict(X) for rows in given))
