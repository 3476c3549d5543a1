"""Whether the scores that `assess` reports hold on new patients, for simulated cohorts.

Usage: ``python benchmarks/honesty.py [COHORTS]``, with so many cohorts of each kind.
"""

import sys
import warnings

import numpy as np
import pandas as pd

from robustsurv.assessment.choice import choose, nested_scores
from robustsurv.assessment.cross_validation import CrossValidation, choice_terms
from robustsurv.assessment.folds import Folds
from robustsurv.assessment.recommend import CandidateComparison
from robustsurv.assessment.settings import AssessmentParameters
from robustsurv.data.splits import Cohort, make_cohort
from robustsurv.metrics.brier_score import integrated_brier

PATIENTS, NEW_PATIENTS = 200, 4000
STRENGTHS = {"noise": 0, "weak": 0.4, "strong": 1}
CANDIDATES = ["kaplan_meier", "cox", "additive", "boosting"]
PARAMETERS = AssessmentParameters(
    methods=CANDIDATES, training={"eps": 0}, assessment={"challengers": ["boosting"]}
)


def simulated(generator: np.random.Generator, rows: int, strength: float) -> Cohort:
    """Of six columns, one acts along a line and one along a parabola."""
    x = generator.normal(size=(rows, 6))
    event = generator.exponential(np.exp(-strength * (0.7 * x[:, 0] + 0.3 * x[:, 1] ** 2)))
    censoring = generator.uniform(0, 3, rows)
    return make_cohort(x, pd.DataFrame({"time": np.minimum(event, censoring), "event": event <= censoring}))


def trial(generator: np.random.Generator, strength: float) -> dict[str, float]:
    """How far the reported scores, and those that made the choice, lie above the saved model's true ones."""
    folds = Folds.of(simulated(generator, PATIENTS, strength), 5)
    validation = CrossValidation(folds, PARAMETERS.design(PARAMETERS, {}, competing=False))
    comparison = CandidateComparison.of(validation, cores=1)
    scores, (*inner, choice) = comparison.scores, comparison.choices
    unchecked = choose(folds, (), scores, CANDIDATES, "kaplan_meier", ["boosting"]).method
    reported = nested_scores(folds, scores, [each.method for each in inner], "kaplan_meier")
    new, times = simulated(generator, NEW_PATIENTS, strength), choice_terms(folds, ()).times
    saved, flat, first = (
        validation.on_all_rows(name).models[()] for name in (choice.method, "kaplan_meier", unchecked)
    )
    ibs, ignoring, overruled = (
        integrated_brier(new.outcomes, new.outcomes, model.predict_survival(new.frame, times), times)
        for model in (saved, flat, first)
    )
    true = {
        "clean_ibs": ibs,
        "gain": ignoring - ibs,
        "clean_concordance": saved.score(new.frame, new.outcomes),
    }
    return {
        "beats ignoring the inputs": choice.beats_ignoring_inputs,
        "the folds overrule the choice on all rows": unchecked != choice.method,
        "true gain from that": overruled - ibs,
        "some fold chose another method": any(each.method != choice.method for each in inner),
        **{f"true {name}": value for name, value in true.items()},
        **{f"reported - true {name}": reported[name] - value for name, value in true.items()},
        **{f"choosing - true {n}": choice.table.at[choice.method, n] - value for n, value in true.items()},
        "interval covers true clean_ibs": abs(reported["clean_ibs"] - ibs) <= 1.96 * reported["clean_ibs_se"],
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    cohorts = int(sys.argv[1]) if sys.argv[1:] else 20
    for seed, (kind, size) in enumerate(STRENGTHS.items()):
        random = np.random.default_rng(seed)
        found = pd.DataFrame([trial(random, size) for _ in range(cohorts)], dtype=float)
        print(f"{kind}, {cohorts} cohorts\n{found.agg(['mean', 'sem']).T.round(4)}\n", flush=True)
