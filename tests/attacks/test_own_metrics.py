"""A metric that a user writes, under the built-in attacks."""

import math
from dataclasses import FrozenInstanceError, replace
from functools import cache, partial

import numpy as np
import pytest
import torch
from sksurv.metrics import brier_score

from robustsurv import Attack, Metric, Threat
from robustsurv.data.simulation import simulate
from robustsurv.errors import CertificateError, InputError, UndefinedError
from robustsurv.metrics import brier_score as built_in_brier
from robustsurv.metrics import harrell
from robustsurv.metrics.metric import as_metric
from robustsurv.metrics.scoring import Scoring, once_per_scoring
from robustsurv.models import Cox, RandomSurvivalForest
from robustsurv.outcomes import Outcomes
from robustsurv.registry import ATTACKS, METRICS
from robustsurv.survival.censoring import CensoringCurve

TRAIN, TEST = simulate(250, "weibull"), simulate(60, "weibull", random_state=1)
THREAT = Threat(eps=0.2, category_changes=1)


@cache
def fitted(family=Cox):
    return family().fit(TRAIN.X, TRAIN.y)


def evaluate(*metrics, family=Cox, attacks=tuple(ATTACKS), y=TEST.y):
    table = fitted(family).evaluate(TEST.X, y, THREAT, y_train=TRAIN.y, attacks=attacks, metrics=metrics)
    return table.set_index(["metric", "attack"]).sort_index()


def parts(forecast, scoring, at=0.5):
    test, curve = scoring.test, CensoringCurve(scoring.test)
    alive = test.time > at
    weight = np.where(alive, curve.survivor_weights(np.array([at])), curve.event_weights(test, at, "at"))
    return weight * (alive - forecast.survival([at])[:, 0]) ** 2 / len(test)


def brier_at(forecast, scoring, at=0.5):
    """The Brier score at one time."""
    return parts(forecast, scoring, at).sum()


def worst(band, scoring, at):
    return np.maximum(parts(band.low, scoring, at), parts(band.high, scoring, at)).sum()


BRIER = Metric(brier_at, higher_is_better=False, worst_case=worst, row_losses=parts)


def test_for_cox_the_strongest_attack_reaches_a_users_certificate():
    found = evaluate(BRIER).xs("brier_at")["value"]
    survival = fitted().predict_survival(TEST.X, [0.5])
    assert found["clean"] == pytest.approx(brier_score(TEST.y, TEST.y, survival, 0.5)[1][0])
    assert found["clean"] < found["fgsm"] < found["strongest"] == pytest.approx(found["certified"])


@pytest.mark.parametrize("family", [Cox, RandomSurvivalForest])
def test_a_score_alone_is_attacked_and_says_why_it_is_not_certified(family):
    table = evaluate(Metric(brier_at, higher_is_better=False, label="Brier"), family=family).xs("brier_at")
    assert table["value"]["strongest"] > table["value"]["clean"] + 0.02
    assert table["note"]["certified"] == "Brier has no certificate. Give its Metric a worst_case."
    assert (table["value"].isna() == (table["note"] != "")).all()


def test_strongest_finds_the_worst_of_a_score_that_suffers_when_everyone_moves_one_way():
    def mean_survival(forecast, scoring):
        return forecast.survival(1).mean()

    low, high = fitted().survival_bounds(TEST.X, [1], THREAT)
    for higher_is_better, end in ((True, low), (False, high)):
        table = evaluate(Metric(mean_survival, higher_is_better=higher_is_better))
        assert table["value"]["mean_survival", "strongest"] == pytest.approx(end.mean())


def test_a_metric_that_needs_no_pairs_is_attacked_where_there_are_none():
    censored = Outcomes(TEST.y["time"], np.zeros(60, dtype=bool))
    table = evaluate(replace(BRIER, row_losses=None), "concordance", y=censored)
    assert table["value"]["brier_at", "strongest"] > table["value"]["brier_at", "clean"]
    assert table.xs("concordance")["note"].str.contains("no comparable pairs").all()


@pytest.mark.parametrize("base", [BRIER, replace(BRIER, row_losses=None)])
def test_metrics_that_differ_only_in_options_share_nothing(base):
    early, late = (as_metric(base, {"at": at}, name) for name, at in (("early", 0.2), ("late", 1)))
    together = evaluate(early, "ibs", late)["value"]
    for metric in (early, late):
        assert together[metric.name].equals(evaluate(metric)["value"][metric.name])
    assert (together["early"] != together["late"]).all()
    bound = replace(base, score=partial(brier_at, at=1))
    assert evaluate(bound)["value"]["brier_at"].equals(together["late"])


def test_the_memo_keeps_functions_apart_and_takes_no_options():
    scoring = Scoring(TRAIN.y, TEST.y)
    early, late = (once_per_scoring(lambda _, at=at: at) for at in (1, 2))
    assert (early(scoring), late(scoring)) == (1, 2)
    with pytest.raises(TypeError):
        early(scoring, at=2)


@pytest.mark.parametrize("name", METRICS)
def test_a_built_in_metric_is_the_same_under_another_name(name):
    metric = as_metric(name, name="other")
    assert (metric.label, metric.higher_is_better) == (METRICS[name].label, METRICS[name].higher_is_better)
    assert metric.description
    table = evaluate(name, metric)
    assert table.xs("other").equals(table.xs(name))


def test_built_in_functions_are_looked_up_when_a_sweep_starts(monkeypatch):
    evaluate("ibs", attacks=[])
    monkeypatch.setattr(built_in_brier, "score", lambda forecast, scoring: 7)
    assert evaluate("ibs", attacks=[])["value"].item() == 7


def test_a_metric_names_and_describes_itself():
    assert (BRIER.name, BRIER.label, BRIER.description) == (*2 * ["brier_at"], "The Brier score at one time.")
    assert as_metric(BRIER, name="mine").label == "mine"
    with pytest.raises(FrozenInstanceError):
        BRIER.higher_is_better = True
    with pytest.raises(TypeError, match="higher_is_better"):
        Metric(brier_at)


def giving(value, **others):
    return Metric(lambda forecast, scoring: value, higher_is_better=True, name="mine", **others)


def test_no_value_always_has_a_reason():
    def silent(forecast, scoring):
        raise UndefinedError

    nan = giving(math.nan, worst_case=lambda band, scoring: math.nan)
    table = evaluate(nan, Metric(silent, higher_is_better=None))
    assert table["value"].isna().all()
    assert table.xs("mine")["note"].str.contains("gave NaN").all()
    assert (table["note"] != "").all()


@pytest.mark.parametrize("value", [2, np.float32(2), np.array([2.0]), torch.tensor(2.0, requires_grad=True)])
def test_one_number_may_come_in_any_form(value):
    assert (evaluate(giving(value), attacks=["strongest"])["value"] == 2).all()


def test_a_metric_cannot_change_what_the_next_one_reads():
    def sorts(forecast, scoring):
        forecast.risk.sort()
        with pytest.raises(ValueError, match="read-only"):
            scoring.test.time.sort()
        return 0

    metric = Metric(sorts, higher_is_better=True, worst_case=lambda band, scoring: sorts(band.low, scoring))
    assert evaluate(metric, "concordance").xs("concordance").equals(evaluate("concordance").xs("concordance"))


def test_a_wrong_worst_case_is_suspected_before_the_bounds():
    mine = replace(
        as_metric("concordance"), worst_case=lambda band, scoring: harrell.score(band.high, scoring)
    )
    with pytest.raises(CertificateError, match='So the metric "concordance" has a wrong worst_case'):
        evaluate(mine)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: as_metric("concordence"), 'Did you mean "concordance"'),
        (lambda: as_metric("ibs", {"at": 3}), 'unknown option "at". It has no options'),
        (lambda: as_metric(BRIER, {"att": 3}), 'unknown option "att". Did you mean "at"'),
        (lambda: as_metric(Metric(lambda f, s, at: 0, higher_is_better=True)), 'needs the option "at"'),
        (lambda: as_metric(brier_at), r"Metric\(brier_at, higher_is_better=True\)"),
        (lambda: as_metric(Attack(lambda trial, region: 0)), "not this Attack"),
        (lambda: Metric(harrell.concordance, higher_is_better=True), "takes outcomes first"),
        (lambda: Metric("ibs", higher_is_better=False), "must be a function"),
        (lambda: Metric(lambda f: 0, higher_is_better=True), r"a function \(forecast, scoring"),
        (lambda: Metric(lambda scoring, forecast: 0, higher_is_better=True), r"takes \(scoring, forecast\)"),
        (lambda: Metric(brier_at, higher_is_better="no"), "must be True, False"),
        (lambda: replace(BRIER, higher_is_better=None), "needs a direction"),
        (lambda: replace(BRIER, worst_case=lambda b, s: 0), r"worst_case\(band, scoring, at\)"),
        (lambda: evaluate(BRIER, as_metric(BRIER, {"at": 1})), 'Two metrics are named "brier_at"'),
        (lambda: evaluate(giving(None)), "gave None. It must return one number"),
        (lambda: evaluate(giving("0.5")), "gave '0.5'"),
        (lambda: evaluate(giving((0.5, 3))), r"gave the shape \(2,\)"),
        (
            lambda: evaluate(giving(1, row_losses=lambda f, s: np.ones(60))),
            "add up to 60, but its score is 1",
        ),
        (lambda: evaluate(giving(1, row_losses=lambda f, s: 1)), "one number per row"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(InputError, match=message):
        make()
