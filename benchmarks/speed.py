"""Time training, bounds, metrics and Cox's fit beside other implementations, in one run on one thread.

Run as ``make bench``. docs/performance.md gives the method and the main figures.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from functools import cache, partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import plain
import torch
from lifelines import CoxPHFitter
from lifelines.utils import concordance_index
from sksurv.metrics import concordance_index_censored, integrated_brier_score
from timing import cpu_seconds, hardware, print_table
from torch.utils.flop_counter import FlopCounterMode

from robustsurv import Threat
from robustsurv.audit.auditor import SCRIPTS, Auditor
from robustsurv.audit.graphs import modules
from robustsurv.bounds.crown import crown
from robustsurv.bounds.output import output_bounds
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.data.simulation import simulate
from robustsurv.data.splits import Split, make_cohort
from robustsurv.metrics import brier_score, harrell
from robustsurv.metrics.scoring import Scoring
from robustsurv.models import Cox, ExponentialNet, TorchModel
from robustsurv.models.network import NetworkModel
from robustsurv.outcomes import Array

SEEDS = 5
COLUMNS = 20
BATCH_SIZES = (16, 128)
STEPS_PER_EPOCH = 32
TIMED_EPOCHS = 3
RADII = (0, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1)
# The test rows of a typical table of the default benchmark, and of its largest.
SWEEP_ROWS = (200, 1575)
COX_ROWS = 100_000
# Of the residual network's layers, as of the chain's.
WIDTH = 50
# We make glibc keep freed memory, which saves page faults. These give auto_LiRPA the same.
KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**30)}


@cache
def split(size: int) -> Split:
    """Simulated rows, widened with noise. There is one batch of them to validate on."""
    rows = size * (STEPS_PER_EPOCH + 1)
    simulation = simulate(rows, "exponential")
    signal = simulation.X.select_dtypes("number").to_numpy()
    noise = np.random.default_rng(1).normal(size=(rows, COLUMNS - signal.shape[1]))
    cohort = make_cohort(np.hstack([signal, noise]), simulation.y)
    validates = np.arange(rows) < size
    return Split(cohort[~validates], cohort[validates], Preprocessor().fit(cohort[~validates].frame))


def columns(size: int) -> dict[str, Array]:
    outcomes = split(size).train.outcomes
    return {"x": split(size).x, "time": outcomes.time[:, None], "event": outcomes.event[:, None]}


def fit(method: str, size: int, epochs: int, seeds: int, network: str) -> NetworkModel:
    """`network` is "chain", or names a module of audit/modules.py."""
    make = ExponentialNet
    if network != "chain":
        module = modules()["MODULES"][network]
        make = partial(TorchModel, module=module, module_options={"width": WIDTH}, loss="exponential")
    defence = None if method == "baseline" else method
    model = make(defence=defence, batch_size=size, epochs=epochs, patience=epochs, ramp_length=0)
    return model.fit_splits([split(size)] * seeds, range(seeds))[0]


@cache
def trained(network: str = "chain") -> NetworkModel:
    return fit("sawar", max(BATCH_SIZES), 3, 1, network)


@cache
def our_step(method: str, size: int, seeds: int, network: str) -> float:
    """Seconds per model: what further epochs add to a fit, with shuffling, validation and checkpoints."""
    short, long = (cpu_seconds(partial(fit, method, size, n, seeds, network)) for n in (1, 1 + TIMED_EPOCHS))
    return (long - short) / (TIMED_EPOCHS * STEPS_PER_EPOCH * seeds)


def our_sweep(rows: int) -> tuple[float, Array]:
    model, frame = trained(), split(max(BATCH_SIZES)).train.frame[:rows]
    regions = [model.region(frame, Threat(eps=eps)) for eps in RADII]

    def sweep() -> Array:
        return np.array([torch.stack(output_bounds(model.predictor_.network, r, crown)) for r in regions])

    return cpu_seconds(sweep), sweep()


def ask_auto_lirpa(environment: Path) -> dict[str, Array]:
    question = trained("residual").state_ | trained().state_ | columns(max(BATCH_SIZES))
    question |= {"eps": plain.EPS, "robust_weight": plain.ROBUST_WEIGHT, "radii": RADII, "width": WIDTH}
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, name) for name in ("question.npz", "answer.npz")]
        np.savez(files[0], batch_sizes=BATCH_SIZES, sweep_rows=SWEEP_ROWS, **question)
        command = [
            environment / "bin/python",
            "-BWignore",
            Path(__file__).with_name("auto_lirpa_side.py"),
            *files,
        ]
        variables = os.environ | KEEP_MEMORY | {"PYTHONPATH": str(SCRIPTS)}
        subprocess.run(command, env=variables, stdout=sys.stderr, check=True)
        return dict(np.load(files[1]))


def compared(ours: float, theirs: float) -> list[str]:
    return [*(f"{float(f'{seconds * 1e3:.3g}'):g}" for seconds in (ours, theirs)), f"{theirs / ours:.1f}"]


def steps_against_auto_lirpa(answer: Mapping[str, Array]) -> Iterator[list[str]]:
    """Times are per seed. auto_LiRPA trains one seed at a time, whatever our stack."""
    cases = [*product(("chain", "residual"), ["sawar"], (SEEDS, 1)), ("chain", "sawar_chord", SEEDS)]
    for size, (network, method, seeds) in product(BATCH_SIZES, cases):
        ours = our_step(method, size, seeds, network)
        best, whole = (compared(ours, answer[f"{way}_{network}_{size}"]) for way in ("best", "whole"))
        yield [network, f"`{method}`", str(size), str(seeds), *best, *whole[1:]]


def sweeps_against_auto_lirpa(answer: Mapping[str, Array]) -> Iterator[list[str]]:
    for rows in SWEEP_ROWS:
        seconds, bounds = our_sweep(rows)
        if not np.allclose(bounds, answer[f"bounds_{rows}"], rtol=1e-9, atol=1e-9):
            sys.exit("The two sweeps give different bounds, so their times cannot be compared.")
        for bits in (32, 64):
            work = f"CROWN sweep, {rows:,} rows, auto_LiRPA in float{bits}"
            yield [work, *compared(seconds, answer[f"sweep{bits}_{rows}"])]


def training_steps(rate: float) -> Iterator[list[str]]:
    for size in BATCH_SIZES:
        tensors = [torch.tensor(column, dtype=torch.float32) for column in columns(size).values()]
        for method in plain.METHODS:
            train, ours = plain.trainer(method, tensors, size), our_step(method, size, SEEDS, "chain")
            theirs = cpu_seconds(partial(train, STEPS_PER_EPOCH)) / STEPS_PER_EPOCH
            with FlopCounterMode(display=False) as counter:
                train(1)
            floor = counter.get_total_flops() / rate
            yield [
                f"`{method}`",
                str(size),
                *compared(ours, theirs),
                f"{floor * 1e3:.2g}",
                f"{ours / floor:.1f}",
            ]


def matrix_product_rate() -> float:
    """Floating-point operations a second in float32, on matrices large enough to reach the peak."""
    square = torch.randn(1024, 1024)
    return 2 * 1024**3 / cpu_seconds(lambda: square @ square, runs=10)


def sweep_metrics(rows: int) -> Iterator[list[str]]:
    """Each side starts from the outcomes and the forecasts, so ours pays for its weights once a sweep."""
    model, cohort = trained(), split(max(BATCH_SIZES)).train
    train, test = cohort.outcomes, cohort.outcomes[:rows]
    regions = [model.region(cohort.frame[:rows], Threat(eps=eps)) for eps in RADII]
    forecasts = [model.predictor_.band(region, crown).high for region in regions]
    times, both = brier_score.brier_times(train, test), (test.structured(), test.structured())

    def ours(metric) -> list[float]:
        scoring = Scoring(train, test)
        return [metric.score(forecast, scoring) for forecast in forecasts]

    others = [
        ("Concordance", harrell, "lifelines", lambda f: concordance_index(test.time, -f.risk, test.event)),
        (
            "Concordance",
            harrell,
            "scikit-survival",
            lambda f: concordance_index_censored(test.event, test.time, f.risk)[0],
        ),
        (
            "Integrated Brier score",
            brier_score,
            "scikit-survival",
            lambda f: integrated_brier_score(*both, f.survival(times), times),
        ),
    ]
    for name, metric, package, score in others:
        if not np.allclose(ours(metric), [score(forecast) for forecast in forecasts], atol=1e-6):
            sys.exit(f"{name} differs from {package}'s, so their times cannot be compared.")
        theirs = cpu_seconds(lambda score=score: [score(forecast) for forecast in forecasts])
        yield [name, f"{rows:,}", package, *compared(cpu_seconds(partial(ours, metric)), theirs)]


def cox_fit(columns: int, distinct: int) -> list[str]:
    """With so many `distinct` times. Both sides give standard errors and a baseline, under Efron's rule."""
    generator = np.random.default_rng(0)
    X = pd.DataFrame(generator.normal(size=(COX_ROWS, columns))).add_prefix("x")
    event, censoring = (
        generator.exponential(np.exp(-X["x0"] + X["x1"] / 2)),
        generator.uniform(0, 3, COX_ROWS),
    )
    y = pd.DataFrame(
        {"time": np.ceil(np.minimum(event, censoring) * distinct / 3), "event": event <= censoring}
    )
    ours, theirs = Cox(), CoxPHFitter()
    seconds = (
        cpu_seconds(partial(ours.fit, X, y)),
        cpu_seconds(partial(theirs.fit, X.join(y), "time", "event")),
    )
    if not np.allclose(ours.coef_, theirs.params_, atol=1e-4):
        sys.exit("The two fits differ, so their times cannot be compared.")
    return [str(columns), f"{distinct:,}", *compared(*seconds)]


def main() -> None:
    tables = ["auto-lirpa", "training", "metrics", "cox"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=tables, default=tables)
    parser.add_argument(
        "--environments",
        metavar="DIR",
        type=Path,
        default=Path(".snakemake/auditor"),
        help="as for the audit",
    )
    arguments = parser.parse_args()
    auditor = Auditor(Path(), arguments.environments)
    if "auto-lirpa" in arguments.only and not auditor.is_built:
        parser.error(
            f"{arguments.environments} holds no environment for auto_LiRPA. Build it with "
            "`make audit ARGS='--only graphs'`, or go without: `make bench "
            "ARGS='--only training metrics cox'`."
        )
    torch.set_num_threads(1)
    print(hardware())
    times = ["Our ms", "Their ms", "Ratio"]
    if "auto-lirpa" in arguments.only:
        answer = ask_auto_lirpa(auditor.environment)
        ways = ["Network only, ms", "Ratio", "Whole loss, ms", "Ratio"]
        print_table(
            "A SAWAR step against auto_LiRPA, which bounds the network only, or the whole loss as published",
            ["Network", "Method", "Batch", "Seeds at once", "Our ms", *ways],
            steps_against_auto_lirpa(answer),
        )
        print_table("CROWN against auto_LiRPA", ["Work", *times], sweeps_against_auto_lirpa(answer))
    if "training" in arguments.only:
        rate = matrix_product_rate()
        print_table(
            f"A training step against a plain loop, and against matrix products at {rate / 1e9:.0f} GFLOP/s",
            ["Method", "Batch", "Our ms", "Plain ms", "Ratio", "Products' ms", "Ours over products"],
            training_steps(rate),
        )
    if "metrics" in arguments.only:
        rows = (row for size in SWEEP_ROWS for row in sweep_metrics(size))
        print_table(
            f"The metrics of a sweep over {len(RADII)} radii", ["Metric", "Rows", "Against", *times], rows
        )
    if "cox" in arguments.only:
        rows = (cox_fit(columns, distinct) for columns in (5, COLUMNS) for distinct in (20, 1000))
        print_table(f"Cox's fit to {COX_ROWS:,} rows, against lifelines", ["Columns", "Times", *times], rows)


if __name__ == "__main__":
    main()
