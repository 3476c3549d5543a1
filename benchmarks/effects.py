"""Time 500 resamples of each treatment effect on SUPPORT, beside a loop over lifelines.

Run as ``OMP_NUM_THREADS=1 python benchmarks/effects.py``. The exposure is cancer, and propensities are
given. The loop runs a few resamples and is scaled up; ``--loop 500`` runs them all.
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
from lifelines import CoxPHFitter, KaplanMeierFitter

from robustsurv.analysis.arms import propensity_diagnostics
from robustsurv.analysis.effects import treatment_effect
from robustsurv.data.survset import load_survset

RESAMPLES, HORIZON = 500, 365
COVARIATES = ["num_age", "fac_sex", "fac_race", "num_meanbp", "num_hrt", "num_resp", "num_temp", "num_sod"]


def with_lifelines(measure: str, table: pd.DataFrame) -> float:
    if measure == "hazard_ratio":
        return CoxPHFitter().fit(table, "time", "event", weights_col="weight").hazard_ratios_["treated"]
    values = []
    for _, arm in table.groupby("treated"):
        curve = KaplanMeierFitter().fit(arm["time"], arm["event"], weights=arm["weight"])
        if measure == "rmst":
            # Summing the steps is exact, and much quicker than lifelines' own numerical integral.
            steps = curve.survival_function_.iloc[:, 0].loc[:HORIZON]
            values.append(steps.to_numpy() @ np.diff([*steps.index, HORIZON]))
        else:
            values.append(1 - curve.predict(HORIZON) if measure == "risk" else curve.median_survival_time_)
    return values[1] - values[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--loop", type=int, default=10, help="resamples that lifelines runs")
    loop = parser.parse_args().loop
    warnings.filterwarnings("ignore", module="lifelines")
    support = load_survset("support2")
    y, treated, covariates = support[["time", "event"]], support["fac_ca"] != "no", support[COVARIATES]
    fitted = propensity_diagnostics(treated, covariates)
    table = y.assign(treated=treated, weight=fitted.weight)
    print("| Measure | CPU s | lifelines loop, CPU s | Ratio | Estimates differ by | Refitted, CPU s |")
    print("|---|---|---|---|---|---|")
    for measure in ("rmst", "risk", "time_at_risk", "hazard_ratio"):
        clock = [time.process_time()]
        effect = treatment_effect(y, treated, measure, HORIZON, fitted.propensity, RESAMPLES)
        clock.append(time.process_time())
        for seed in range(loop):
            with_lifelines(measure, table.sample(frac=1, replace=True, random_state=seed, ignore_index=True))
        clock.append(time.process_time())
        treatment_effect(y, treated, measure, HORIZON, n_resamples=RESAMPLES, covariates=covariates)
        ours, theirs, refitted = np.diff([*clock, time.process_time()]) * [1, RESAMPLES / loop, 1]
        gap = abs(effect.estimate - with_lifelines(measure, table))
        print(
            f"| `{measure}` | {ours:.2f} | {theirs:.1f} | {theirs / ours:.0f} | {gap:.0e} | {refitted:.1f} |"
        )


if __name__ == "__main__":
    main()
