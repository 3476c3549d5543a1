"""Sums over risk sets and Cox's likelihood, against their definitions."""

import numpy as np
import pytest
import torch

from robustsurv.outcomes import Outcomes
from robustsurv.survival.cox import CoxLoss
from robustsurv.survival.risk_sets import RiskSets


def cohort(seed, rows=40):
    generator = np.random.default_rng(seed)
    outcomes = Outcomes(generator.integers(1, 12, rows).astype(float), generator.random(rows) < 0.7)
    return generator, outcomes, generator.uniform(0.5, 2, rows), generator.choice([3, 5, 9], rows)


def by_definition(log_hazard, outcomes, weight, ties, stratum):
    weight, total = torch.tensor(weight / weight.mean()), 0
    for time, group in set(zip(outcomes.time[outcomes.event], stratum[outcomes.event], strict=True)):
        held = (outcomes.time >= time) & (stratum == group)
        tied = held & outcomes.event & (outcomes.time == time)
        total -= weight[tied] @ log_hazard[tied]
        for place in range(tied.sum()):
            left = weight * torch.tensor(1 - tied * (ties == "efron") * place / tied.sum())
            total += weight[tied].mean() * (log_hazard + left.log())[held].logsumexp(0)
    return total


@pytest.mark.parametrize("seed", range(5))
def test_sums_by_set_and_by_row_are_those_of_a_table_of_who_is_at_risk(seed):
    generator, outcomes, weight, stratum = cohort(seed)
    sets = RiskSets(outcomes.time, stratum)
    cells = sorted(set(zip(stratum, outcomes.time, strict=True)))
    holds = np.array([(stratum == group) & (outcomes.time >= time) for group, time in cells])
    columns, by_set = generator.normal(size=(40, 3)), generator.normal(size=len(cells))
    assert sets.times.tolist() == [time for _, time in cells]
    assert sets.at_risk().tolist() == holds.sum(1).tolist()
    assert sets.at_risk(columns, weight) == pytest.approx((holds * weight) @ columns)
    assert sets.log_at_risk(np.log(weight)) == pytest.approx(np.log(holds @ weight))
    assert sets.held_in(by_set) == pytest.approx(by_set @ holds)


@pytest.mark.parametrize("ties", ["efron", "breslow"])
@pytest.mark.parametrize("stratified", [False, True])
@pytest.mark.parametrize("trend", [0, 20, 300])
def test_the_loss_and_its_derivatives_are_exact_however_far_apart_the_hazards_lie(ties, stratified, trend):
    generator, outcomes, weight, stratum = cohort(trend)
    design = np.column_stack([generator.normal(size=(40, 2)), -(outcomes.time // 2)])
    coefficients = np.array([0.5, -1, trend])
    log_hazard = design @ coefficients
    loss = CoxLoss(outcomes, weight, ties, stratum if stratified else None)

    def truth(values):
        return by_definition(values, outcomes, weight, ties, stratum * stratified)

    gradient = torch.autograd.functional.jacobian(truth, torch.tensor(log_hazard)).numpy()
    hessian = torch.autograd.functional.hessian(truth, torch.tensor(log_hazard)).numpy()
    assert loss(log_hazard) == pytest.approx(truth(torch.tensor(log_hazard)).item())
    assert loss.gradient(log_hazard)[1] == pytest.approx(gradient, abs=1e-9)
    assert loss.derivatives(log_hazard)[1] == pytest.approx(hessian.diagonal(), abs=1e-9)
    assert loss.curvature(log_hazard, design) == pytest.approx(hessian @ design, abs=1e-9)
    assert loss.hessian(log_hazard, design) == pytest.approx(design.T @ hessian @ design, abs=1e-8)
    assert loss.influences(log_hazard, design).sum(0) == pytest.approx(gradient @ design, abs=1e-9)
