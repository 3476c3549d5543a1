"""Against figures that auto_LiRPA and the SAWAR authors' code gave; see tests/reference/README.md."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from bounds.random_cases import BOUNDERS, ball, doubles, network_of

from robustsurv.bounds.crown import crown, crown_ibp
from robustsurv.bounds.intervals import Interval
from robustsurv.survival.batch import Batch
from robustsurv.training.defences.sawar_chord import chord_nll
from robustsurv.training.parametric import ExponentialLoss, nll, ranking, worst_nll

REFERENCE = json.loads((Path(__file__).parents[1] / "reference/auto_lirpa_bounds.json").read_bytes())
NETWORK = network_of(*((np.transpose(layer["weight"]), layer["bias"]) for layer in REFERENCE["layers"]))
X, TIME, EVENT = (doubles(REFERENCE[name])[None] for name in ("x", "t", "event"))
BATCH = Batch(TIME, EVENT, torch.ones_like(TIME))

each_radius = pytest.mark.parametrize("case", REFERENCE["cases"], ids=lambda case: str(case["eps"]))


def assert_same(ours, theirs):
    np.testing.assert_allclose(ours.flatten(), theirs, rtol=0, atol=1e-12)


def test_the_network_gives_the_same_log_hazard():
    assert_same(NETWORK(X), REFERENCE["G"])


@each_radius
@pytest.mark.parametrize("name", ["ibp", "crown_ibp", "crown"])
def test_bounds_are_the_same(name, case):
    lower, upper = BOUNDERS[name](NETWORK, ball(X, case["eps"]))
    assert_same(lower, case[f"G_{name}"]["lower"])
    assert_same(upper, case[f"G_{name}"]["upper"])


@each_radius
def test_max_hazard_is_the_papers_worst_case(case):
    hazard = crown(NETWORK, ball(X, case["eps"])).upper.exp()
    np.testing.assert_allclose(hazard.flatten(), case["rate_upper_eval"], rtol=1e-9)


def test_the_clean_loss_is_the_same_row_by_row():
    g = NETWORK(X).squeeze(-1)
    # With every other event hidden, the ranking term holds one row's pairs alone.
    alone = [ranking(g, g, TIME, Batch(TIME, EVENT * only, BATCH.weight)) for only in torch.eye(len(g[0]))]
    assert_same(
        nll(g, TIME, EVENT) + REFERENCE["rank_weight"] * torch.cat(alone), REFERENCE["loss_clean_rows"]
    )
    assert_same(ExponentialLoss().loss(NETWORK(X), NETWORK.shared, BATCH), sum(REFERENCE["loss_clean_rows"]))


@each_radius
def test_the_closed_form_lies_between_an_attack_and_the_bound_of_the_whole_loss(case):
    bound = ExponentialLoss().worst_loss(crown_ibp(NETWORK, ball(X, case["eps"])), NETWORK.shared, BATCH)
    assert case["loss_at_pgd50_sum"] < bound.item() < case["loss_upper_sum"]


@each_radius
def test_the_chord_is_auto_lirpas_bound_on_the_likelihood(case):
    region = ball(X, case["eps"])
    inner, outer = (
        Interval(*(e[..., 0] for e in BOUNDERS[name](NETWORK, region))) for name in ("crown_ibp", "ibp")
    )
    ours = chord_nll(inner, outer, TIME, EVENT).sum().item()
    # At the smallest radius auto_LiRPA's is 0.1% looser; `audit.training` notes the same of the whole loss.
    assert ours == pytest.approx(case["nll_upper_sum"], rel=1e-3 if case["eps"] < 0.1 else 1e-10)
    assert ours >= worst_nll(inner, TIME, EVENT).sum()
