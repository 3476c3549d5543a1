"""Attacking and searching one fitted model. It stands apart so that no edit to an attack retrains a model."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from robustsurv.attacks.attack import as_attacks
from robustsurv.attacks.ranges import searched_survival
from robustsurv.attacks.sweep import AttackLike, Cell, MetricLike, clean_cells, sweep_trial
from robustsurv.attacks.trial import Trial
from robustsurv.bounds.output import Bounder
from robustsurv.data.splits import make_cohort
from robustsurv.metrics.metric import as_metrics
from robustsurv.metrics.scoring import Scoring
from robustsurv.models.patient_bands import Banded, Ends
from robustsurv.outcomes import Array, Outcomes
from robustsurv.threat import Threat


def evaluate(
    model: Banded,
    X: Any,
    y: Outcomes,
    threat: Threat,
    train: Outcomes | None,
    follow_up: float | None,
    attacks: Sequence[AttackLike],
    metrics: Sequence[MetricLike],
    bounder: Bounder,
) -> pd.DataFrame:
    """See `FittedModel.evaluate`. Without `train`, the scored rows stand in, cut at `follow_up`."""
    attacks, metrics = as_attacks(attacks), as_metrics(metrics)
    region, test = model.region(X, threat), make_cohort(X, y, cause=y.cause).outcomes
    if train is None:
        train = test if follow_up is None else test.cut(follow_up)
    trial = Trial(model.predictor_, Scoring(train, test), bounder=bounder)
    cells = clean_cells(trial, region, metrics) + sweep_trial(trial, {1: region}, attacks, metrics)
    return pd.DataFrame(cells, columns=Cell._fields).drop(columns="eps")


def searched_ends(model: Banded, times: Array) -> Ends:
    return lambda region: searched_survival(model.predictor_, region, times)
