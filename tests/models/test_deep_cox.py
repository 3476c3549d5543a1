"""What Deep Cox does by default, with and without a defence."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from robustsurv.data.simulation import simulate
from robustsurv.data.splits import make_cohort
from robustsurv.models import DeepCox
from robustsurv.survival.cox import CoxLoss

COHORT = simulate(400)


def test_levels_that_mean_nothing_move_the_risk_less_than_as_standardised_numbers():
    ward = pd.Series(np.random.default_rng(0).integers(40, size=400)).map("w{}".format)
    spreads = []
    for encode in (pd.Series.to_frame, lambda own: pd.get_dummies(own, dtype=float)):
        wards = encode(ward.rename("ward"))
        model = DeepCox(epochs=20, random_state=0).fit(COHORT.X.join(wards), COHORT.y)
        spreads.append(model.predict(COHORT.X.iloc[[0] * 400].reset_index(drop=True).join(wards)).std())
    assert spreads[0] < spreads[1] / 2


@pytest.mark.parametrize("scale", ["standard", "minmax"])
def test_the_fitted_network_reads_the_usual_encoding(scale):
    model = DeepCox(hidden=(8,), batch_size=100, epochs=4, clip_validation=False, scale=scale)
    # The splits differ in width, and each has its own shares of the levels.
    tables = COHORT.X, COHORT.X.assign(site=np.resize(list("aaaaaaabbc"), 400))
    splits = [model.fitting_split(make_cohort(X, COHORT.y), seed) for seed, X in enumerate(tables)]
    for split, fitted in zip(splits, model.fit_splits(splits, [0, 1]), strict=True):
        rows = split.validation
        assert_array_equal(fitted.preprocessor_.transform(split.train.frame), split.x)
        loss = CoxLoss(rows.outcomes, rows.weight, "efron")(fitted.predict(rows.frame))
        assert_allclose(loss, fitted.state_["validation_loss"].min(), rtol=1e-5)


@pytest.mark.parametrize(
    ("options", "implied"),
    [
        ({"batch_size": 16}, {"averaging": 2, "learning_rate": 5e-4}),
        ({"batch_size": 256}, {"averaging": 2, "learning_rate": 2e-3}),
        ({"batch_size": 256, "averaging": 0}, {"learning_rate": 5e-4}),
        ({"batch_size": 256, "defence": "fgsm"}, {"averaging": 0, "learning_rate": 5e-4}),
    ],
)
def test_the_rate_and_the_averaging_follow_the_batch_and_the_defence(options, implied):
    default, stated = (
        DeepCox(hidden=(4,), epochs=2, ramp_length=1, random_state=0, **own).fit(COHORT.X, COHORT.y)
        for own in (options, options | implied)
    )
    assert_array_equal(default.predict(COHORT.X), stated.predict(COHORT.X))
