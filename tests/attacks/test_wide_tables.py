"""Where the risk is a sum over the columns, the search does not ask the model about every column."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest
import torch

from robustsurv import Threat
from robustsurv.attacks.extremes import find_extremes
from robustsurv.attacks.trial import Trial
from robustsurv.metrics.scoring import Scoring
from robustsurv.models import AdditiveCox, Cox, ExponentialNet
from robustsurv.predictors.base import Predictor
from robustsurv.predictors.proportional import Proportional

GENERATOR, ROWS = np.random.default_rng(0), 120
NUMBERS, CODES = GENERATOR.normal(size=(ROWS, 4)), GENERATOR.integers(4, size=(ROWS, 5))
# The first two categories have twins.
X = pd.DataFrame(np.hstack([NUMBERS, CODES[:, :2]])).join(pd.DataFrame(CODES).astype(str).add_prefix("level"))
Y = pd.DataFrame(
    {"time": GENERATOR.exponential(np.exp(NUMBERS[:, 0] ** 2 - CODES.sum(1) / 2)), "event": True}
)


@dataclass
class Counting(Predictor):
    """Without gradients, the search does all the work."""

    inner: Predictor
    tells_terms: bool
    asked: list = field(default_factory=list)

    has_gradients, ordered_by_risk = False, True

    def risk(self, x):
        self.asked.append(len(x))
        return self.inner.risk(x)

    def cumulative_hazard(self, x, times):
        return self.inner.cumulative_hazard(x, times)

    def _terms(self):
        return self.inner.terms if self.tells_terms else None


@pytest.mark.parametrize("family", [Cox, AdditiveCox])
def test_terms_lead_to_the_same_extremes_with_fewer_questions(family):
    model = family().fit(X, Y)
    region = model.region(X, Threat(eps=1, category_changes=2))
    plain, told = (Counting(model.predictor_, tells_terms) for tells_terms in (False, True))
    (slow,), (quick,) = (find_extremes(Trial(each, Scoring(Y, Y)), [region]) for each in (plain, told))
    np.testing.assert_allclose(quick.risks, slow.risks, rtol=0, atol=1e-9)
    assert sum(told.asked) < sum(plain.asked) / 3


def test_a_network_and_a_subclass_with_its_own_risk_have_no_terms():
    class Bent(Proportional):
        def risk(self, x):
            return torch.sin(super().risk(x))

    linear = Cox().fit(X, Y).predictor_
    assert linear.terms is not None
    assert Bent(linear.score, linear.baseline).terms is None
    assert ExponentialNet(epochs=1).fit(X, Y).predictor_.terms is None
