"""Where a sweep spends the joint bound's budget, and what it carries from one eps to another."""

import math
from functools import cache

import pytest

from robustsurv import Attack, Metric, Threat
from robustsurv.attacks.sweep import sweep_trial
from robustsurv.attacks.trial import Trial
from robustsurv.data.simulation import simulate
from robustsurv.metrics.scoring import Scoring, scoring_pairs
from robustsurv.metrics.uno import weighted_pairs
from robustsurv.models import (
    BoostedTrees,
    Cox,
    DeepSurvivalMachines,
    KaplanMeier,
    RandomSurvivalForest,
    WeibullNet,
)

TRAIN, TEST = simulate(250), simulate(150, random_state=1)


@cache
def cox():
    return Cox().fit(TRAIN.X, TRAIN.y)


def sweep(radii, attack, metric, **options):
    regions = {eps: cox().region(TEST.X, Threat(eps=eps)) for eps in radii}
    trial = Trial(cox().predictor_, Scoring(TRAIN.y, TEST.y))
    return [cell.value for cell in sweep_trial(trial, regions, [attack], [metric], **options)]


@pytest.mark.parametrize("metric", ["concordance", "uno"])
def test_the_headline_is_what_evaluate_gives_and_lies_close_to_the_attack(metric):
    table = cox().evaluate(TEST.X, TEST.y, Threat(eps=0.3), y_train=TRAIN.y, metrics=[metric])
    found = table.set_index("attack")["value"]
    band, scoring = cox().band(cox().region(TEST.X, Threat(eps=0.3))), Scoring(TRAIN.y, TEST.y)
    weight = weighted_pairs(scoring).weight if metric == "uno" else None
    pairwise = scoring_pairs(scoring).count(band.low.risk, band.high.risk).concordance(weight)
    assert 0 <= found["strongest"] - found["certified"] < (found["strongest"] - pairwise) / 3
    full = sweep([0, 0.1, 0.3, 0.5], "certified", metric)
    mixed = sweep([0, 0.1, 0.3, 0.5], "certified", metric, headline_eps=[0.25])
    assert mixed[2] == full[2] == found["certified"]
    assert all(full[k] - 0.02 < mixed[k] < full[k] for k in (1, 3))


@pytest.mark.parametrize(
    "model",
    [
        WeibullNet(epochs=2),
        DeepSurvivalMachines(epochs=2),
        RandomSurvivalForest(n_estimators=5),
        BoostedTrees(n_estimators=10),
    ],
    ids=lambda model: type(model).__name__,
)
def test_attacks_that_share_their_bounds_score_as_each_does_alone(model, monkeypatch):
    monkeypatch.setattr("robustsurv.blocks.BLOCK_CELLS", 2**15)
    model.fit(TRAIN.X, TRAIN.y)
    regions = {eps: model.region(TEST.X, Threat(eps=eps)) for eps in (0, 0.1, 0.5)}
    trial, metrics = Trial(model.predictor_, Scoring(TRAIN.y, TEST.y)), ["concordance", "ibs", "nll"]
    attacks = ["certified", "random", "max_hazard"]
    alone = [cell for attack in attacks for cell in sweep_trial(trial, regions, [attack], metrics)]
    assert sweep_trial(trial, regions, attacks, metrics) == alone


def test_a_model_that_ignores_its_inputs_scores_as_if_it_had_been_attacked(monkeypatch):
    model = KaplanMeier().fit(TRAIN.X, TRAIN.y)
    regions = {0.5: model.region(TEST.X, Threat(eps=0.5))}
    trial = Trial(model.predictor_, Scoring(TRAIN.y, TEST.y))
    asked = trial, regions, ["fgsm", "random", "strongest"], ["concordance", "ibs", "nll"]
    assert model.predictor_.ignores_inputs
    spared = sweep_trial(*asked)
    monkeypatch.setattr(type(model.predictor_), "ignores_inputs", False)
    assert spared == sweep_trial(*asked)


def test_the_full_budget_at_one_eps_helps_just_below_it():
    below, headline = sweep([0.2999, 0.3], "certified", "concordance", headline_eps=[0.3])
    assert below == headline


@pytest.mark.parametrize(
    ("kind", "higher_is_better", "expected"),
    [
        ("certificate", True, [-2, -2, math.nan, -2, -4]),
        ("certificate", False, [2, 2, math.nan, 2, 4]),
        ("certificate", None, [3, 5, math.nan, 2, 4]),
        ("other", False, [3, 5, math.nan, 2, 4]),
    ],
)
def test_only_certificates_of_ranked_metrics_are_carried_to_smaller_eps(kind, higher_is_better, expected):
    def uneven(trial, regions):
        for loss in (3, 5, math.nan, 2, 4):
            yield lambda metric, loss=loss: -loss if metric.higher_is_better else loss

    metric = Metric(lambda forecast, scoring: 0, higher_is_better=higher_is_better, name="loss")
    found = sweep([0, 1, 2, 3, 4, 5], Attack(uneven, kind=kind), metric)
    assert found == pytest.approx([0, *expected], nan_ok=True)
