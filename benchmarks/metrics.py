"""Time the metrics, beside scikit-survival and lifelines where they have the same one.

Run as ``OMP_NUM_THREADS=1 python benchmarks/metrics.py [ROWS ...]``. Ratios come from one process, so
they carry over to other machines better than the times do.
"""

import argparse
import tracemalloc
from functools import partial

import numpy as np
from lifelines.utils import concordance_index
from sksurv import metrics as sksurv
from timing import Call, cpu_seconds

from robustsurv import metrics
from robustsurv.outcomes import Array, Outcomes

# scikit-survival's concordance takes quadratic time.
QUADRATIC_ROWS = 20_000


def calls(rows: int) -> dict[str, tuple[Call, dict[str, Call]]]:
    """Each metric's call on simulated rows, and the calls of the packages to compare it with."""
    generator = np.random.default_rng(0)
    risk = generator.normal(size=rows)
    death, censoring = generator.exponential(np.exp(-risk)), generator.uniform(0, 3, rows)
    follow_up, event = np.minimum(death, censoring), death <= censoring
    y = Outcomes(follow_up, event).structured()
    times = np.linspace(*np.quantile(follow_up, [0.1, 0.9]), 100)

    def curves(at: Array) -> Array:
        return np.exp(-np.exp(risk)[:, None] * at)

    harrell: dict[str, Call] = {"lifelines": partial(concordance_index, follow_up, -risk, event)}
    uno: dict[str, Call] = {}
    if rows <= QUADRATIC_ROWS:
        harrell["scikit-survival"] = partial(sksurv.concordance_index_censored, event, follow_up, risk)
        uno["scikit-survival"] = partial(sksurv.concordance_index_ipcw, y, y, risk, times[-1])
    brier, auc = (y, y, curves(times), times), (y, y, risk, times)
    return {
        "concordance": (partial(metrics.concordance, y, risk), harrell),
        "uno_concordance": (partial(metrics.uno_concordance, y, y, risk, times[-1]), uno),
        "antolini_concordance": (partial(metrics.antolini_concordance, y, curves), {}),
        "integrated_brier": (
            partial(metrics.integrated_brier, *brier),
            {"scikit-survival": partial(sksurv.integrated_brier_score, *brier)},
        ),
        "auc": (
            partial(metrics.auc, *auc),
            {"scikit-survival": partial(sksurv.cumulative_dynamic_auc, *auc)},
        ),
        "nll": (partial(metrics.nll, y, y, curves), {}),
        "d_calibration": (partial(metrics.d_calibration, y, curves), {}),
    }


def peak_megabytes(call: Call) -> float:
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", type=int, default=[1_000, 100_000])
    sizes = parser.parse_args().rows
    print("| Rows | Metric | CPU ms | Peak MB | Others' time over ours |\n|---|---|---|---|---|")
    for rows in sizes:
        for name, (ours, others) in calls(rows).items():
            seconds = cpu_seconds(ours)
            ratios = ", ".join(f"{who} {cpu_seconds(call) / seconds:.1f}" for who, call in others.items())
            print(f"| {rows:,} | `{name}` | {seconds * 1e3:.1f} | {peak_megabytes(ours):.1f} | {ratios} |")


if __name__ == "__main__":
    main()
