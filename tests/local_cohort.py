"""A cohort with a known hazard, for comparing and updating models."""

import numpy as np
import pandas as pd

QUESTION = {"time": "t", "event": "died", "at": 5}


def draw(rows, seed=0, level=0.1):
    generator = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": generator.normal(60, 10, rows).round(1),
            "grade": generator.choice(["low", "mid", "high"], rows),
            "marker": generator.normal(3, 1, rows).round(2),
            "smoker": generator.choice(["yes", "no"], rows),
        }
    )
    event = generator.exponential(1 / (level * np.exp(log_hazard(table))))
    end = generator.uniform(2, 12, rows)
    return table.assign(t=np.minimum(event, end), died=1 * (event < end))


def log_hazard(table):
    known = 0.05 * (table["age"] - 60) + 0.6 * (table["grade"] == "high")
    return (known + 0.7 * (table["marker"] - 3) + 0.5 * (table["smoker"] == "yes")).to_numpy()


def outcomes(table):
    return pd.DataFrame({"time": table["t"], "event": table["died"]})


def risk(model, table, at=5):
    return 1 - model.predict_survival(table, [at])[:, 0]
