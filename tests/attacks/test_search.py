"""`strongest` on models whose gradients mislead it or are missing, against known worst cases."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import product

import numpy as np
import pytest
import torch

from robustsurv import Threat
from robustsurv.attacks.extremes import find_extremes
from robustsurv.attacks.row_region import RowRegion
from robustsurv.attacks.strongest import least_calibrated
from robustsurv.attacks.sweep import sweep_trial
from robustsurv.attacks.trial import Trial
from robustsurv.bounds.output import tightest
from robustsurv.data.simulation import simulate
from robustsurv.metrics.metric import as_metric
from robustsurv.metrics.scoring import Scoring
from robustsurv.models import Cox
from robustsurv.outcomes import Outcomes
from robustsurv.predictors.base import Predictor

COHORT = simulate(150, "weibull")
MODEL = Cox().fit(COHORT.X, COHORT.y)
COX, SCORING = MODEL.predictor_, Scoring(COHORT.y, COHORT.y)
SWEEP = {eps: MODEL.region(COHORT.X, Threat(eps=eps)) for eps in (0.3, 0.4, 0.5)}
ALONE = {0.5: SWEEP[0.5]}


@dataclass
class Risks(Predictor):
    """Cox's baseline under another log-hazard."""

    function: Callable
    has_gradients: bool = True
    ordered_by_risk: bool = True
    asked: list = field(default_factory=list)

    def risk(self, x):
        self.asked.append(len(x))
        return self.function(x)

    def cumulative_hazard(self, x, times):
        return (self.risk(x)[:, None] + COX.baseline.log_cumulative(times)).exp()


def strongest(predictor, regions, metrics=("concordance",)):
    cells = sweep_trial(Trial(predictor, SCORING), regions, ["strongest"], metrics)
    return [cell.value for cell in cells[-len(metrics) :]]


def with_gradient(x, factor):
    """`x`, with its gradient multiplied by `factor`."""
    x = x + 0
    if x.requires_grad:
        x.register_hook(lambda gradient: gradient * factor)
    return x


MASKED = {
    "rounded": lambda x: COX.risk(x.round(decimals=2)),
    "partly rounded": lambda x: COX.risk(torch.cat([x[:, :2].round(decimals=2), x[:, 2:]], 1)),
    "reversed": lambda x: COX.risk(with_gradient(x, -1)),
    "nan": lambda x: COX.risk(with_gradient(x, torch.nan)),
    "cut off": lambda x: COX.risk(x.detach()),
}


@pytest.mark.parametrize("regions", [ALONE, SWEEP], ids=["alone", "sweep"])
@pytest.mark.parametrize("name", MASKED)
def test_hiding_the_gradient_does_not_make_cox_robust(name, regions):
    metrics = ("concordance", "ibs", "nll")
    open_box = strongest(COX, ALONE, metrics)
    found = strongest(Risks(MASKED[name], ordered_by_risk=name != "rounded"), regions, metrics)
    assert open_box[0] < 0.5
    assert found[0] == pytest.approx(open_box[0], abs=0.005)
    assert found[1:] == pytest.approx(open_box[1:], rel=0.005)


def test_rows_on_a_saturated_plateau_find_its_edge():
    def squash(risk):
        return torch.tanh(200 * risk)

    band, trial = COX.band(SWEEP[0.5], tightest), Trial(Risks(lambda x: squash(COX.risk(x))), SCORING)
    assert (trial.gradient(SWEEP[0.5].x[0], trial.predictor.risk) == 0).all(1).double().mean() > 0.8
    (found,) = find_extremes(trial, [SWEEP[0.5]])
    np.testing.assert_allclose(
        found.risks, squash(torch.tensor(np.array([band.low.risk, band.high.risk]))), atol=1e-6
    )


# Sixteen steps of random heights for each of the first three columns.
HEIGHTS = torch.from_numpy(np.random.default_rng(0).normal(size=(3, 16)))
CUTS = SWEEP[0.5].x[0, :, :3].quantile(torch.arange(1, 16).double() / 16, dim=0).T.contiguous() + 1e-6


def step_of(x):
    return torch.searchsorted(CUTS, x[:, :3].T.contiguous())


def steps(x):
    return HEIGHTS.gather(1, step_of(x)).sum(0)


@pytest.mark.parametrize("regions", [ALONE, SWEEP], ids=["alone", "sweep"])
def test_the_search_finds_the_exact_extremes_of_an_additive_step_function(regions):
    first, last = (step_of(end[0])[:, :, None] for end in SWEEP[0.5].box)
    reached = (first <= torch.arange(16)) & (torch.arange(16) <= last)
    exact = [sign * (sign * HEIGHTS[:, None]).where(reached, -9).amax(2).sum(0) for sign in (-1, 1)]
    *_, found = find_extremes(Trial(Risks(steps, False), SCORING), list(regions.values()))
    np.testing.assert_allclose(found.risks, torch.stack(exact), atol=1e-9)
    np.testing.assert_allclose(found.risks, torch.stack([steps(end) for end in found.ends]), atol=1e-9)


@pytest.mark.parametrize("changes", [0, 1, 2])
def test_the_search_spends_changes_of_category_where_they_gain_most(changes):
    generator = np.random.default_rng(0)
    stage = generator.integers(1, 5, 150)
    fields = {name: generator.choice(list("abcd"), 150) for name in ("site", "ward")}
    X = COHORT.X.assign(stage=stage, grade=stage.astype(str), **fields)
    model, threat = Cox().fit(X, COHORT.y), Threat(eps=0.2, tolerance={"stage": 1}, category_changes=changes)
    region = model.region(X, threat)
    (found,) = find_extremes(Trial(Risks(model.predictor_.risk, False), SCORING), [region])
    band = model.band(region)
    np.testing.assert_allclose(found.risks, [band.low.risk, band.high.risk], atol=1e-9)
    for end in found.ends:
        torch.testing.assert_close(RowRegion(region).project(end), end)


def test_a_further_eps_costs_few_calls_and_rows():
    costs = []
    for count in (2, 3):
        predictor = Risks(steps, False)
        strongest(predictor, dict(list(SWEEP.items())[-count:]))
        costs.append((len(predictor.asked), sum(predictor.asked) / 150))
    calls, rows = np.subtract(costs[1], costs[0])
    # Four numbers move. Each has one call, with at most four tries for each end.
    assert calls <= 4 + 17
    assert rows <= 4 * 2 * 4 + 20


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("protocol", ["default", "published"])
def test_piling_finds_the_least_calibrated_of_all_choices(tied, protocol):
    metric, rows = as_metric("d_calibration"), np.arange(5)
    time = np.sort(COHORT.y["time"])[[20, 50, 50 if tied else 60, 90, 110]]
    test = Outcomes(time, np.array([True, True, True, False, True]))
    scoring = Scoring(COHORT.y, test, protocol)
    risks = torch.tensor([[-1.0], [0], [1]]).double().expand(3, 5)
    scores = {c: metric(COX.at_risk(risks[c, rows]), scoring) for c in product(range(3), repeat=5)}
    found = scores[tuple(least_calibrated(scoring, map(COX.at_risk, risks)))]
    assert found == pytest.approx(max(scores.values()))


@pytest.mark.parametrize("name", ["uno", "antolini", "auc", "d_calibration"])
def test_strongest_matches_the_simple_plans_against_the_other_metrics(name):
    metric, band, test = as_metric(name), COX.band(SWEEP[0.5], tightest), SCORING.test
    early = [test.event & (test.time < time) for time in np.quantile(test.time, [0, 0.3, 0.6])]
    plans = [band.low.risk, *(np.where(each, band.low.risk, band.high.risk) for each in early)]
    sign = -1 if metric.higher_is_better else 1
    simple = max(sign * metric(COX.at_risk(torch.tensor(plan)), SCORING) for plan in plans)
    assert sign * strongest(COX, ALONE, [name])[0] > simple - (0.005 if name == "auc" else 0)
