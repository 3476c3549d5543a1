"""Save a few models with their predictions and bands. Version 0.2.0 ran this, and nothing should again.

The files stand for users' files, which every release must keep opening.
"""

import json
from pathlib import Path

import pandas as pd

from robustsurv import Threat, from_equation
from robustsurv.data.simulation import simulate
from robustsurv.models import AdditiveCox, Cox, ExponentialNet

FOLDER = Path(__file__).parent
ROWS = {"x0": [-1.0, 0.5], "smoker": [0, 1], "arm": ["a", "b"]}
TIMES, THREAT = [0.5], Threat(eps=0.1, category_changes=1)
EQUATION = {
    "risk": 'x0 + smoker + (arm == "a")',
    "baseline_survival": {0.5: 0.8},
    "levels": {"smoker": [0, 1]},
    "ranges": {"x0": [-5, 5]},
    "if_missing": {"x0": 0},
}


def main():
    cohort, rows = simulate(80), pd.DataFrame(ROWS)
    X = cohort.X.assign(smoker=1 * (cohort.X["x1"] > 0))[list(ROWS)]
    models = {
        "cox": Cox().fit(X, cohort.y),
        "additive": AdditiveCox().fit(X, cohort.y),
        "exponential": ExponentialNet(hidden=(4,), epochs=10).fit(X, cohort.y),
        "equation": from_equation(EQUATION, X),
    }
    stored = {}
    for name, model in models.items():
        model.save(FOLDER / f"{name}.safetensors")
        figures = model.predict_survival(rows, TIMES), *model.survival_bounds(rows, TIMES, THREAT)
        stored[name] = [each.tolist() for each in figures]
    (FOLDER / "expected.json").write_text(json.dumps(stored) + "\n")


if __name__ == "__main__":
    main()
