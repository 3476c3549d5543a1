"""Attacks on a predictor that offers less than the built-in ones."""

from dataclasses import dataclass

import pandas as pd
import pytest

from robustsurv import Threat
from robustsurv.attacks.sweep import sweep_trial
from robustsurv.attacks.trial import Trial
from robustsurv.data.simulation import simulate
from robustsurv.errors import UnsupportedError
from robustsurv.metrics.scoring import Scoring
from robustsurv.models import Cox
from robustsurv.predictors.base import Predictor
from robustsurv.registry import ATTACKS

COHORT = simulate(120, "weibull")
MODEL = Cox().fit(COHORT.X, COHORT.y)
REGION = MODEL.region(COHORT.X, Threat(eps=0.3, category_changes=1))


@dataclass
class Hidden(Predictor):
    """The Cox model, with some of what it offers withheld."""

    has_curves: bool
    has_gradients: bool
    ordered_by_risk: bool = False
    has_bounds = False

    def risk(self, x):
        return MODEL.predictor_.risk(x)

    def cumulative_hazard(self, x, times):
        if not self.has_curves:
            raise UnsupportedError("It has no curves.")
        return MODEL.predictor_.cumulative_hazard(x, times)

    def band(self, region, bounder):
        raise UnsupportedError("It has no bounds.")


def sweep(predictor):
    trial = Trial(predictor, Scoring(COHORT.y, COHORT.y))
    cells = sweep_trial(trial, {1: REGION}, list(ATTACKS), ["concordance", "ibs", "nll", "auc"])
    return pd.DataFrame(cells).set_index(["attack", "metric"]).sort_index()


@pytest.mark.parametrize("gradients", [False, True])
def test_without_curves_concordance_is_still_attacked_and_the_rest_says_why(gradients):
    table, open_box = sweep(Hidden(False, gradients)), sweep(MODEL.predictor_)["value"]
    attacked = "strongest", "concordance"
    assert table["value"][attacked] == pytest.approx(open_box[attacked], abs=0.01)
    typical = "random", "concordance"
    assert table["value"][typical] == open_box[typical]
    others = table.drop([attacked, typical])
    assert others["value"].isna().all()
    assert (others.xs("strongest")["note"] == "It has no curves.").all()
    assert others.xs("certified")["note"].str.contains("needs bounds").all()
    assert others.xs("fgsm")["note"].str.contains("no curves" if gradients else "needs gradients").all()


@pytest.mark.parametrize("ordered", [False, True])
def test_search_comes_close_to_a_linear_models_exact_worst_likelihood(ordered):
    exact = sweep(MODEL.predictor_)["value"]["certified", "nll"]
    found = sweep(Hidden(True, False, ordered))["value"]["strongest", "nll"]
    assert exact * 0.99 < found <= exact
