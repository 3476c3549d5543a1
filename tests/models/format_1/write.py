"""Add a small saved file, with its predictions, for each registered model that has none.

Existing files are never written again: they stand for users' files, which every release must keep opening.
The two imports were saved by version 0.1.0.
"""

import json
from pathlib import Path

import pandas as pd

from robustsurv.data.simulation import simulate
from robustsurv.registry import MODELS

FOLDER = Path(__file__).parent
SMALL = {"hidden": (4,), "epochs": 10, "learning_rate": 0.01, "n_estimators": 3, "max_depth": 3}
ROWS = {
    "x0": [-1.0, 0.5, None],
    "x1": [0.3, -2.0, 1.0],
    "x2": [1.0, -1.0, 0.0],
    "x3": [0.0, 0.2, -0.4],
    "arm": ["a", None, "b"],
}


def main():
    record = FOLDER / "expected.json"
    stored = {"X": ROWS, "times": [0, 0.1, 0.5, 1.5, 10], "models": {}}
    if record.exists():
        stored = json.loads(record.read_text())
    cohort, X = simulate(80, "mixture"), pd.DataFrame(stored["X"])
    for name in [name for name in MODELS if name not in stored["models"]]:
        model = MODELS[name].load()()
        model.set_params(**{option: SMALL[option] for option in SMALL.keys() & model.get_params().keys()})
        model.fit(cohort.X, cohort.y).save(FOLDER / f"{name}.safetensors")
        survival = model.predict_survival(X, stored["times"])
        stored["models"][name] = {"risk": model.predict(X).tolist(), "survival": survival.tolist()}
    record.write_text(json.dumps(stored) + "\n")


if __name__ == "__main__":
    main()
