"""Every entry point pairs rows that belong together, and matches any dataframe's columns by name."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.sparse import csr_array
from sksurv.linear_model import CoxPHSurvivalAnalysis
from torch import nn

from robustsurv import analysis, from_sksurv, from_torch
from robustsurv.data.simulation import simulate
from robustsurv.data.visits import from_start_stop, remaining_outcomes
from robustsurv.errors import InputError
from robustsurv.models import Cox, DeepCox, DeepCoxMixtures, RecurrentCox

COHORT = simulate(120)
X, Y = COHORT.X[["x0", "x1", "x2"]], pd.DataFrame(COHORT.y)
ARM, ONES = pd.Series(np.arange(120) % 2), pd.Series(np.ones(120))
VISITS, NETWORK = X.assign(id=range(120), visit=0.0), nn.Linear(3, 1)


@pytest.mark.parametrize(
    "call",
    [
        lambda: Cox().fit(X, Y[::-1]),
        lambda: Cox().fit(X, Y, ONES[::-1]),
        lambda: Cox().fit(X, Y, groups=ARM[::-1]),
        lambda: DeepCox().fit(X, Y, validation=(X, Y[::-1])),
        lambda: RecurrentCox().fit(VISITS, Y[::-1]),
        lambda: RecurrentCox().fit(VISITS[:60], Y[:60], validation=(VISITS[60:], Y[60:][::-1])),
        lambda: remaining_outcomes(VISITS, Y[::-1]),
        lambda: from_torch(NETWORK, X, Y[::-1]),
        lambda: analysis.select_model(Cox(), {"alpha": [1]}, X, Y[::-1]),
        lambda: analysis.treatment_effect(Y, ARM[::-1], horizon=1),
        lambda: analysis.treatment_effects(Y, ARM, horizon=1, covariates=X[::-1]),
        lambda: analysis.survival_curves(Y, ARM, ONES[::-1] / 2),
        lambda: analysis.propensity_diagnostics(ARM, X[::-1]),
        lambda: analysis.CounterfactualModel(Cox()).fit(X, Y, ARM[::-1]),
        lambda: analysis.CounterfactualModel(Cox()).fit(X, Y, ARM).average_survival(X, [1], ONES[::-1]),
        lambda: analysis.importance_weights(X, X, groups=ARM[::-1]),
        lambda: analysis.fit_weighted(Cox(), X, Y[::-1], ONES),
        lambda: analysis.fit_weighted(Cox(), X, Y, ONES[::-1], resample=1),
        lambda: analysis.SupervisedPhenotyper().fit(X, Y[::-1]),
        lambda: analysis.CMHEPhenotyper().fit(X, Y, ARM[::-1]),
        lambda: analysis.VirtualTwinsPhenotyper(1).fit(X, Y, ARM[::-1]),
        lambda: analysis.describe_phenotypes(X[::-1], Y, ARM),
        lambda: analysis.phenotype_purity(Y, ARM[::-1], [1]),
        lambda: analysis.phenotype_purity(Y, ARM, [1], held_out=(Y, ARM[::-1])),
        lambda: analysis.plot_phenotypes(Y, ARM[::-1]),
    ],
)
def test_rows_in_another_order_are_refused(call):
    with pytest.raises(InputError, match="not in the same order"):
        call()


def recurrent(x, y, arm, new):
    return RecurrentCox(epochs=2).fit(x(VISITS), y).predict(new(VISITS))


USES = {
    "recurrent": recurrent,
    "torch": lambda x, y, arm, new: from_torch(NETWORK, x(X), y).predict_survival(new(X), [1]),
    "sksurv": lambda x, y, arm, new: from_sksurv(CoxPHSurvivalAnalysis().fit(X, COHORT.y), new(X)).predict(X),
    "select": lambda x, y, arm, new: analysis.select_model(Cox(), {}, x(X), y).model.predict(new(X)),
    "effect": lambda x, y, arm, new: analysis.treatment_effect(y, arm, horizon=1, covariates=new(X)).estimate,
    "arms": lambda x, y, arm, new: (
        analysis.CounterfactualModel(Cox()).fit(x(X), y, arm).average_survival(new(X[:5]), [1])
    ),
    "shift": lambda x, y, arm, new: analysis.importance_weights(x(X), new(X.assign(x0=X.x0 + 0.5))).weights,
    "draw": lambda x, y, arm, new: analysis.fit_weighted(Cox(), x(X), y, ONES, resample=2).predict(new(X)),
    "clusters": lambda x, y, arm, new: analysis.ClusteringPhenotyper().fit(x(X)).predict_proba(new(X)),
    "crossed": lambda x, y, arm, new: (
        analysis.IntersectionalPhenotyper(["x0"]).fit(x(X)).predict_proba(new(X))
    ),
    "mixture": lambda x, y, arm, new: (
        analysis.SupervisedPhenotyper(DeepCoxMixtures(epochs=2)).fit(x(X), y).predict_proba(new(X))
    ),
    "cmhe": lambda x, y, arm, new: (
        analysis.CMHEPhenotyper(epochs=2, n_fits=1).fit(x(X), y, arm).predict_proba(new(X))
    ),
    "twins": lambda x, y, arm, new: (
        analysis.VirtualTwinsPhenotyper(1, Cox(), n_fits=1).fit(x(X), y, arm).predict_benefit(new(X))
    ),
    "describe": lambda x, y, arm, new: analysis.describe_phenotypes(new(X), y, arm).sort_index(),
}


@pytest.mark.parametrize(
    ("table", "column"),
    [(pl.from_pandas, pl.Series), (pa.table, pa.array), (lambda t: pl.from_pandas(t).lazy(), np.array)],
    ids=["polars", "arrow", "lazy"],
)
@pytest.mark.parametrize("use", USES)
def test_reordered_columns_of_any_dataframe_are_matched_by_name(use, table, column):
    expected = USES[use](pd.DataFrame, Y, ARM, pd.DataFrame)
    found = USES[use](table, table(Y), column(ARM), lambda rows: table(rows.iloc[:, ::-1]))
    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("use", ["torch", "select", "effect", "arms", "shift", "draw", "clusters", "twins"])
def test_a_sparse_matrix_is_its_numbers(use):
    expected = USES[use](pd.DataFrame, Y, ARM, pd.DataFrame)
    np.testing.assert_allclose(USES[use](csr_array, Y, ARM, csr_array), expected, atol=1e-6)


def test_intervals_of_any_dataframe_become_visits():
    intervals = pl.DataFrame({"id": [1, 1, 2], "start": [0, 4, 0], "stop": [4, 9, 3], "died": [0, 1, 0]})
    table, y = from_start_stop(intervals, id_column="id", start="start", stop="stop", event="died")
    assert remaining_outcomes(table, y, visit_column="start")["time"].tolist() == [9, 5, 3]
