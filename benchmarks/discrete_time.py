"""Compare `LogisticHazard` and `DeepHit`, with default settings, with pycox's. docs/models.md sums it up.

Install pycox, and run ``OMP_NUM_THREADS=1 python benchmarks/discrete_time.py``. To choose settings, add
``--rows validation``. Both sides get the same rows, encoding and early-stopping rows, and the same scoring.

pycox has the settings of its example notebooks. The manual takes its better figure of two grids: the
notebooks' 10 equal steps, and 20 quantiles. Our defaults were chosen on validation rows.
"""

import argparse
import contextlib
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
import torchtuples
from pycox import models as pycox
from timing import hardware, print_table

from robustsurv import Preprocessor, metrics
from robustsurv.models import build
from robustsurv.outcomes import Array
from robustsurv.predictors.mixture import risk_grid
from robustsurv.studies.benchmark_splits import benchmark_splits

# Maps raw rows and times to survival, shape (rows, times).
Survival = Callable[[pd.DataFrame, Array], Array]

# pycox's classes, with the options of its example notebooks.
THEIRS = {
    "logistic_hazard": (pycox.LogisticHazard, {}),
    "deephit": (pycox.DeepHitSingle, {"alpha": 0.2, "sigma": 0.1}),
}
# The notebooks' grid, and one like ours.
GRIDS = {"10 equal steps": (10, "equidistant"), "20 quantiles": (20, "quantiles")}


class Part(NamedTuple):
    X: pd.DataFrame
    y: pd.DataFrame


def parts_of(name: str) -> list[Part]:
    """The training, validation and test rows of the benchmark's first seed."""
    ((split, test),) = benchmark_splits(name, seeds=1)
    return [
        Part(
            rows.frame,
            pd.DataFrame({"time": rows.outcomes.time, "event": rows.outcomes.event}, rows.frame.index),
        )
        for rows in (split.train, split.validation, test)
    ]


def ours(name: str, train: Part, validation: Part, seed: int, **options: Any) -> Survival:
    return build(name, options | {"random_state": seed}).fit(*train, validation=validation).predict_survival


def theirs(name: str, grid: str, train: Part, validation: Part, seed: int) -> Survival:
    """The notebooks' recipe: 32 and 32 neurons, batch norm, dropout, early stopping and interpolation."""
    torch.manual_seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    (kind, options), preprocessor = THEIRS[name], Preprocessor().fit(train.X)

    def encoded(X: pd.DataFrame) -> Array:
        return preprocessor.transform(X).astype("float32")

    labels = kind.label_transform(*GRIDS[grid])
    target = labels.fit_transform(train.y["time"].to_numpy("float32"), train.y["event"].to_numpy(int))
    held_out = labels.transform(validation.y["time"].to_numpy("float32"), validation.y["event"].to_numpy(int))
    x = encoded(train.X)
    network = torchtuples.practical.MLPVanilla(x.shape[1], [32, 32], labels.out_features, True, 0.1)
    model = kind(network, torchtuples.optim.Adam(0.01), duration_index=labels.cuts, **options)
    stopping = [torchtuples.callbacks.EarlyStopping()]
    model.fit(x, target, 256, 100, stopping, verbose=False, val_data=(encoded(validation.X), held_out))

    def survival(X: pd.DataFrame, times: Array) -> Array:
        curves = model.interpolate(10).predict_surv_df(encoded(X))
        return np.array([np.interp(times, curves.index, row) for row in curves.to_numpy(float).T]).clip(0, 1)

    return survival


def measured(
    fit: Callable[[Part, Part, int], Survival], parts: list[Part], scored: Part, seed: int
) -> list[float]:
    """Harrell's concordance of the restricted mean, Antolini's, the IBS, and the CPU seconds of the fit."""
    train, start = parts[0], time.process_time()
    predict = fit(train, parts[1], seed)
    seconds, survival = time.process_time() - start, partial(predict, scored.X)
    horizon, times = train.y.query("event")["time"].quantile(0.9), metrics.brier_times(train.y, scored.y)
    return [
        metrics.concordance(scored.y, -survival(risk_grid(horizon).numpy()).mean(1)),
        metrics.antolini_concordance(scored.y, survival),
        metrics.integrated_brier(train.y, scored.y, survival(times), times),
        seconds,
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", default=["support2", "flchain", "TRACE"])
    parser.add_argument("--rows", choices=["validation", "test"], default="test")
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    fits = {}
    for name in THEIRS:
        fits[f"`{name}`"] = partial(ours, name)
        fits |= {f"pycox's `{name}`, {grid}": partial(theirs, name, grid) for grid in GRIDS}
    print(hardware())
    for table in arguments.tables:
        parts = parts_of(table)
        scored = parts[1 if arguments.rows == "validation" else 2]
        if table == arguments.tables[0]:  # so that neither side pays for imports or for compiling
            for fit in fits.values():
                fit(parts[1], parts[1], 0)
        means = (
            (label, np.mean([measured(fit, parts, scored, seed) for seed in range(arguments.seeds)], axis=0))
            for label, fit in fits.items()
        )
        print_table(
            f"{table}: {len(parts[0].X):,} training rows, scored on {arguments.rows} rows",
            ["Model", "Harrell", "Antolini", "IBS", "CPU s"],
            ([label, *(f"{score:.3f}" for score in scores), f"{cpu:.2f}"] for label, (*scores, cpu) in means),
        )


if __name__ == "__main__":
    # pycox keeps its best weights in the working folder.
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        warnings.catch_warnings(action="ignore"),
    ):
        main()
