"""Attacking and certifying one fitted model from Python."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from robustsurv.attacks.attack import as_attacks
from robustsurv.attacks.sweep import AttackLike, Cell, MetricLike, clean_cells, sweep_trial
from robustsurv.attacks.trial import Trial
from robustsurv.bounds.output import Bounder
from robustsurv.data.splits import make_cohort
from robustsurv.metrics.metric import as_metrics
from robustsurv.metrics.scoring import Scoring
from robustsurv.models.shared.fitted import FittedModel
from robustsurv.outcomes import Outcomes, as_outcomes
from robustsurv.threat import Threat


def evaluate(
    model: FittedModel,
    X: Any,
    y: Any,
    threat: Threat,
    y_train: Any,
    attacks: Sequence[AttackLike],
    metrics: Sequence[MetricLike],
    bounder: Bounder,
) -> pd.DataFrame:
    """See `FittedModel.evaluate`."""
    attacks, metrics = as_attacks(attacks), as_metrics(metrics)
    region, test = model.region(X, threat), make_cohort(X, y).outcomes
    scoring = Scoring(_up_to(test, model.follow_up_) if y_train is None else as_outcomes(y_train), test)
    trial = Trial(model.predictor_, scoring, bounder=bounder)
    cells = clean_cells(trial, region, metrics) + sweep_trial(trial, {1: region}, attacks, metrics)
    return pd.DataFrame(cells, columns=Cell._fields).drop(columns="eps")


def _up_to(outcomes: Outcomes, end: float | None) -> Outcomes:
    """The outcomes as if follow-up had stopped at `end`."""
    if end is None:
        return outcomes
    return Outcomes(outcomes.time.clip(max=end), outcomes.event & (outcomes.time <= end))
