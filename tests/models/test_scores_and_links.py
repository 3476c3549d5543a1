"""Any score goes with any link."""

from functools import cache

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import stats

from robustsurv import Threat, from_equation
from robustsurv.bounds.output import tightest
from robustsurv.data.simulation import simulate
from robustsurv.data.timescale import TimeScale
from robustsurv.models import AdditiveCox, BoostedTrees, Cox, ExponentialNet
from robustsurv.outcomes import Outcomes
from robustsurv.predictors.accelerated import FAMILIES, Accelerated
from robustsurv.predictors.base import tensor
from robustsurv.predictors.proportional import Proportional, WeibullBaseline

COHORT = simulate(120)
X, TIMES, SHAPE = COHORT.X[["x0", "x1"]], np.array([0.2, 0.7, 2.0]), 1.5
SCORES = {
    "network": lambda: ExponentialNet(hidden=(4,), epochs=2).fit(X, COHORT.y),
    "curves": lambda: AdditiveCox().fit(X, COHORT.y),
    "trees": lambda: BoostedTrees(n_estimators=10, validation_share=0).fit(X, COHORT.y),
    "formula": lambda: from_equation({"risk": "0.3 * x0 * x1"}, X),
}
# The distribution of the time, for a column of risks.
TRUTHS = {
    "proportional": lambda risk: stats.weibull_min(SHAPE, scale=np.exp(-risk / SHAPE)),
    "weibull": lambda risk: stats.weibull_min(SHAPE, scale=np.exp(-risk)),
    "lognormal": lambda risk: stats.lognorm(1 / SHAPE, scale=np.exp(-risk)),
    "loglogistic": lambda risk: stats.fisk(SHAPE, scale=np.exp(-risk)),
}


@cache
def model_with(score):
    return SCORES[score]()


@pytest.mark.parametrize("link", TRUTHS)
@pytest.mark.parametrize("score", SCORES)
def test_the_curves_are_the_links_and_the_band_holds_moved_rows(score, link):
    model = model_with(score)
    own, region = model.predictor_.score, model.region(X, Threat(eps=0.3))
    if link == "proportional":
        predictor = Proportional(own, WeibullBaseline(TimeScale(1.0, 1e-3), SHAPE))
    else:
        predictor = Accelerated(own, FAMILIES[link], tensor(np.log(SHAPE)), has_density=True)
    assert ("gradients" in predictor.abilities) == (score != "trees") and "bounds" in predictor.abilities
    band, generator = predictor.band(region, tightest), np.random.default_rng(0)
    events = Outcomes(np.full(len(X), TIMES[1]), np.ones(len(X), dtype=bool))
    for _ in range(5):
        x = torch.lerp(*region.box, tensor(generator.random(region.x.shape)))[0]
        forecast, truth = predictor.forecast(x), TRUTHS[link](own(x).numpy()[:, None])
        hazard = -truth.logsf(TIMES)
        assert_allclose(forecast.cumulative_hazard(TIMES), hazard, atol=1e-10)
        assert_allclose(forecast.density_nll(events), -truth.logpdf(TIMES[1])[:, 0], atol=1e-10)
        least, most = band.low.cumulative_hazard(TIMES), band.high.cumulative_hazard(TIMES)
        assert (least - 1e-10 <= hazard).all() and (hazard <= most + 1e-10).all()
        rise = np.diff(least) if band.smallest_rise is None else band.smallest_rise(TIMES)
        assert (rise <= np.diff(hazard) + 1e-10).all()


def test_only_an_equation_names_itself_and_limits_its_times():
    stated = {
        "name": "A score",
        "outcome": "death",
        "source": "A paper",
        "baseline_survival": {5: 0.8, 1: 0.9},
    }
    equation, cox = from_equation({"risk": "x0"} | stated), Cox().fit(X, COHORT.y)
    for model, expected in [
        (equation, ("A score", "death", "A paper", [1, 5])),
        (cox, (None, None, cox.description, None)),
    ]:
        assert (model.title, model.outcome_name, model.provenance, model.risk_times) == expected
    assert model_with("formula").risk_times == []
