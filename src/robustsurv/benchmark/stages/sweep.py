"""One model's scores under every attack, at every eps, by every metric."""

import pandas as pd

from robustsurv.attacks.attack import as_attack
from robustsurv.attacks.sweep import sweep_trial
from robustsurv.attacks.trial import Trial
from robustsurv.benchmark.specs.scores import SweepSpec
from robustsurv.benchmark.stages.blocks import SeedSplit
from robustsurv.bounds.output import Bounder, tightest
from robustsurv.methods.candidates import resolve
from robustsurv.metrics.metric import as_metric
from robustsurv.metrics.scoring import Scoring
from robustsurv.models.base import SurvivalModel

COLUMNS = ["dataset", "method", "seed", "attack", "eps", "metric", "value", "note", "rows"]
# The leaderboard shows this eps beside the headline.
_SMALL_EPS = 0.1


def sweep(spec: SweepSpec, model: SurvivalModel, member: SeedSplit) -> pd.DataFrame:
    cohort = member.scored(spec.rows)
    scoring = Scoring(member.split.train.outcomes, cohort.outcomes, spec.protocol)
    scored = model.for_cause(cohort.outcomes.cause)
    predictor = (scored if spec.device == "cpu" else scored.on_device(spec.device)).predictor_
    regions = model.regions(cohort.frame, [spec.threat.scaled(eps) for eps in spec.eps])
    cells = sweep_trial(
        Trial(predictor, scoring, bounder=_bounder(spec.exact_seconds), seed=member.seed),
        dict(zip(spec.eps, regions, strict=True)),
        [as_attack(resolve(each.source), each.options, each.name) for each in spec.attacks],
        [as_metric(resolve(each.source), each.options, each.name) for each in spec.metrics],
        headline_eps=(spec.headline_eps, _SMALL_EPS),
    )
    rows = [(spec.dataset, spec.method, member.seed, *cell, len(cohort)) for cell in cells]
    return pd.DataFrame(rows, columns=COLUMNS)


def _bounder(exact_seconds: float | None) -> Bounder:
    if not exact_seconds:
        return tightest
    from robustsurv.bounds.exact import exact_bounder  # SciPy's solvers are slow to import

    return exact_bounder(exact_seconds)
