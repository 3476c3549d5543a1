"""Training, certification and attacks on a GPU, beside one core of the same machine.

Run as ``make bench-gpu``. Times are on the wall clock. It stops unless both devices' results agree.
"""

import argparse
import sys
import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from timing import hardware, print_table

from robustsurv import Threat
from robustsurv.data.splits import make_cohort
from robustsurv.models import ExponentialNet
from robustsurv.training.schedule import Checkpoints

COLUMNS = 20
THREAT = Threat(eps=0.1)
DEFENCES = [None, "sawar", "pgd"]
# Rows and models.
STACKS = [(2000, 5), (2000, 100), (2000, 500), (100_000, 5), (1_000_000, 1)]
BOUNDED_ROWS = [2000, 100_000, 1_000_000]
ATTACKED_ROWS = [2000, 50_000]
HEADER = ["One core, s", "GPU, s", "Times as fast", "Largest gap"]

# For a device: the seconds that it took, and what it found.
Measure = Callable[[str], tuple[float, Any]]


@cache
def cohort(rows: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    generator = np.random.default_rng(rows)
    X = pd.DataFrame({f"x{j}": generator.normal(size=rows) for j in range(COLUMNS)})
    event = generator.exponential(np.exp(X["x1"] * X["x2"] / 4 - X["x0"] / 2))
    censoring = generator.uniform(0, 4, rows)
    return X, pd.DataFrame({"time": np.minimum(event, censoring), "event": event < censoring})


@cache
def trained() -> ExponentialNet:
    return ExponentialNet(defence="sawar", epochs=10).fit(*cohort(BOUNDED_ROWS[0]))


def compared(measure: Measure, tolerance: float) -> list[str]:
    (cpu, expected), (gpu, found) = measure("cpu"), measure("cuda")
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)
    return [f"{cpu:.3g}", f"{gpu:.3g}", f"{cpu / gpu:.1f}", f"{np.abs(found - expected).max():.0e}"]


def second_epoch(defence: str | None, rows: int, models: int, device: str) -> tuple[float, Any]:
    """With its shuffling, validation and checkpoints. It finds the log of the mean training loss."""
    ends, update = [], Checkpoints.update

    def noting(*arguments: Any) -> None:
        update(*arguments)
        ends.append(time.perf_counter())

    model = ExponentialNet(defence=defence, epochs=2, ramp_length=0, device=device)
    split = model.fitting_split(make_cohort(*cohort(rows)), 0)
    with patch.object(Checkpoints, "update", noting):
        fitted = model.fit_splits([split] * models, range(models))
    return ends[1] - ends[0], np.log(np.mean([each.state_["training_loss"][1] for each in fitted]))


def scoring(score: Callable[..., Any], rows: int, device: str) -> tuple[float, Any]:
    """From the raw table to results on the host. A run on the fewest rows first loads the code."""
    model, table = trained().on_device(device), cohort(rows)
    score(model, *cohort(BOUNDED_ROWS[0]))
    start, found = time.perf_counter(), score(model, *table)
    return time.perf_counter() - start, np.asarray(found)


def epochs() -> Iterator[list[str]]:
    for rows, models in STACKS:
        for defence in DEFENCES:
            figures = compared(partial(second_epoch, defence, rows, models), 0.01)
            yield [f"{rows:,}", str(models), f"`{defence or 'baseline'}`", *figures]


def certificates() -> Iterator[list[str]]:
    def bounds(model: ExponentialNet, X: pd.DataFrame, _: pd.DataFrame) -> Any:
        return model.survival_bounds(X, [1], THREAT)

    for rows in BOUNDED_ROWS:
        yield [f"{rows:,}", *compared(partial(scoring, bounds, rows), 1e-9)]


def attacks() -> Iterator[list[str]]:
    def scores(attack: str, model: ExponentialNet, X: pd.DataFrame, y: pd.DataFrame) -> Any:
        return model.evaluate(X, y, THREAT, attacks=[attack], metrics=["concordance", "ibs"])["value"]

    for rows in ATTACKED_ROWS:
        for attack in ("fgsm", "strongest", "certified"):
            figures = compared(partial(scoring, partial(scores, attack), rows), 1e-5)
            yield [f"{rows:,}", f"`{attack}`", *figures]


TABLES = {
    "epochs": ("An epoch", ["Rows", "Models", "Method", *HEADER], epochs),
    "certificates": ("`survival_bounds`", ["Rows", *HEADER], certificates),
    "attacks": ("`evaluate`", ["Rows", "Attack", *HEADER], attacks),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only",
        nargs="*",
        choices=TABLES,
        default=TABLES,
        help="tables; with none, it seeks the GPU",
    )
    chosen = parser.parse_args().only
    if not torch.cuda.is_available():
        sys.exit(
            f"There is no GPU to measure: PyTorch {torch.__version__} sees none. It takes an NVIDIA GPU "
            "and a CUDA build of PyTorch. `make test` checks the same code on a simulated GPU."
        )
    print(f"{torch.cuda.get_device_name()}. {hardware()}")
    for title, header, measured in (TABLES[name] for name in chosen):
        print_table(title, header, measured())
