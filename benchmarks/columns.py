"""The work that `scale.py` measures as a table gets wider."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from timing import Call

from robustsurv import Threat
from robustsurv.benchmark.specs.scores import DescribeSpec
from robustsurv.benchmark.stages.describe import under_error
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.models import AdditiveCox, Cox, ExponentialNet

ROWS, NETWORK_ROWS = 2000, 256
THREAT = Threat(eps=0.1, category_changes=1)
TIMES = np.linspace(0, 0.5, 41)
SPEC = DescribeSpec(
    **{"dataset": "wide", "seeds": [0], "method": "cox", "model": "cox", "rows": "test"},
    split=Path(),
    models=Path(),
    eps=[0, 0.1, 0.25, 0.5, 1],
    training_eps=0.5,
    threat=Threat(eps=1, category_changes=1),
)


def cohort(columns: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Half numbers, and half categories of three levels. Five of each affect the hazard."""
    generator, shape = np.random.default_rng(0), (ROWS, columns // 2)
    numbers, codes = generator.normal(size=shape), generator.integers(3, size=shape)
    levels = pd.DataFrame(np.array(["a", "b", "c"])[codes])
    X = pd.DataFrame(numbers).add_prefix("number_").join(levels.add_prefix("category_"))
    event = generator.exponential(np.exp(-0.4 * numbers[:, :5].sum(1) - 0.3 * codes[:, :5].sum(1)))
    censoring = generator.exponential(1, ROWS)
    return X, pd.DataFrame({"time": np.minimum(event, censoring), "event": event < censoring})


def repeated_curves(X: pd.DataFrame) -> AdditiveCox:
    """The curves of a model of 20 columns, repeated across `X`."""
    small, half = AdditiveCox().fit(*cohort(20)), X.shape[1] // 2
    index = np.append(np.arange(half) % 10, 10 + np.arange(3 * half) % 30)
    curves = {name: array[index] for name, array in small.predictor_.score.curves.arrays().items()}
    curves["powers"] *= (10 / half) ** 0.5  # so that the risks spread as before
    return AdditiveCox().restore(Preprocessor().fit(X), small.state_ | curves, seed=0)


def work(columns: int) -> dict[str, Call]:
    X, y = cohort(columns)
    calls: dict[str, Call] = {}
    for model in (Cox().fit(X, y), repeated_curves(X)):
        name = type(model).__name__
        calls[f"`{name}`, `describe`"] = partial(under_error, model, X, TIMES, SPEC)
        calls[f"`{name}`, `survival_bounds`"] = partial(model.survival_bounds, X, TIMES, THREAT)
        calls[f"`{name}`, `evaluate`"] = partial(model.evaluate, X, y, THREAT)
    network = ExponentialNet(epochs=2).fit(X, y)
    return calls | {
        "Network, `describe`": partial(under_error, network, X, TIMES, SPEC),
        "Network, `survival_bounds`": partial(network.survival_bounds, X[:NETWORK_ROWS], TIMES, THREAT),
    }
