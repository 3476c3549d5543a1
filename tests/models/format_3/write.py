"""Save a model of each kind of predictor with its predictions and bands. Nothing should run this again.

The files stand for users' files of format 3, which every release must keep opening.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import robustsurv
from robustsurv import Threat
from robustsurv.data.simulation import simulate
from robustsurv.models import AdditiveCox, CauseSpecific, Cox

FOLDER = Path(__file__).parent
ROWS = {"x0": [-1.0, 0.5], "x1": [0.3, -0.2], "arm": ["a", "b"]}
TIMES = [0.2, 0.5]


def figures(model):
    rows = pd.DataFrame(ROWS)[model.feature_names_in_]
    if model.preprocessor_.regression_:
        rows = rows.assign(x1=np.nan, arm=["a", None])
    threat = Threat(tolerance={"x0": 0.3}, category_changes=int("arm" in rows))
    risks = model.predict(rows), *model.risk_bounds(rows, threat)
    curves = model.predict_survival(rows, TIMES), *model.survival_bounds(rows, TIMES, threat)
    return np.column_stack([*risks, *curves])


def main():
    import lifelines
    import xgboost
    from sksurv.ensemble import GradientBoostingSurvivalAnalysis, RandomSurvivalForest

    cohort = simulate(60)
    X, y, time, event = cohort.X[list(ROWS)], cohort.y, cohort.y["time"], cohort.y["event"]
    numbers, table = X[["x0", "x1"]], X.assign(time=time, event=event)
    labelled = xgboost.DMatrix(
        numbers, label_lower_bound=time, label_upper_bound=np.where(event, time, np.inf)
    )
    fitters = {
        "stratified": (lifelines.CoxPHFitter(), {"strata": "arm", "formula": "x0 + x1"}),
        "one_shape": (lifelines.LogNormalAFTFitter(), {"formula": "x0 + x1 + arm"}),
        "varying_shape": (lifelines.WeibullAFTFitter(), {"formula": "x0 + x1 + arm", "ancillary": "x0"}),
    }
    trees = {
        "forest": RandomSurvivalForest(2, max_depth=2, random_state=0),
        "tree_sum": GradientBoostingSurvivalAnalysis(n_estimators=3, max_depth=2, random_state=0),
    }
    booster = xgboost.train({"objective": "survival:aft", "max_depth": 2}, labelled, 3)
    causes = pd.DataFrame({"time": time.round(1) + 0.1, "event": np.arange(len(X)) % 3})
    models = {
        "regression": AdditiveCox().fit(X, y),
        "competing": CauseSpecific(Cox(alpha=1)).fit(X, causes),
        "accelerated_trees": robustsurv.from_xgboost(booster, numbers),
    }
    for name, (fitter, options) in fitters.items():
        models[name] = robustsurv.from_lifelines(fitter.fit(table, "time", "event", **options), X)
    for name, estimator in trees.items():
        models[name] = robustsurv.from_sksurv(estimator.fit(numbers, y), numbers)
    for name, model in models.items():
        model.save(FOLDER / f"{name}.safetensors")
    stored = {name: figures(model).tolist() for name, model in models.items()}
    (FOLDER / "expected.json").write_text(json.dumps(stored) + "\n")


if __name__ == "__main__":
    main()
