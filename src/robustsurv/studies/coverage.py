"""How often the intervals of treatment effects cover the truth, over many simulated confounded cohorts."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from pydantic import Field

from robustsurv.analysis.effect_measures import ArmTotals, Resamples
from robustsurv.analysis.effects import treatment_effects
from robustsurv.analysis.plots import ADJUSTMENT_COLOURS
from robustsurv.data.confounded import simulate_confounded
from robustsurv.outcomes import as_outcomes
from robustsurv.pages.sheet import house_style
from robustsurv.sections import Count, Section
from robustsurv.studies.folder import StudyFolder

HORIZON, RISK = 365, 0.5
MEASURES = {
    "hazard_ratio": "Hazard ratio",
    "rmst": f"RMST to day {HORIZON}",
    "risk": f"Risk at day {HORIZON}",
    "time_at_risk": "Median time",
}


class Options(Section):
    """`population` is the number of patients whose potential outcomes give the truth."""

    cohorts: Annotated[Count, Field(ge=2)] = 1000
    patients: Annotated[Count, Field(ge=200)] = 500
    resamples: Annotated[Count, Field(ge=2)] = 500
    population: Annotated[Count, Field(ge=1000)] = 1_000_000


def run(out: Path, options: Options) -> None:
    truth = true_effects(options.population)
    intervals = pd.DataFrame(row for seed in range(options.cohorts) for row in one_cohort(seed, options))
    summary = summarise(intervals, truth)
    folder = StudyFolder(out)
    folder.table("intervals", intervals)
    folder.table(
        "coverage",
        summary,
        "The share of 95% intervals that hold the truth, and its Monte Carlo standard error. Bias is the "
        "mean estimate less the truth. The last column counts cohorts with a resample of no finite value.",
    )
    with house_style():
        folder.figure("coverage", draw(intervals, summary), "The estimates of all cohorts, and the truth.")
    adjusted, unadjusted = (summary[summary["analysis"] == a]["coverage"] for a in ("adjusted", "unadjusted"))
    folder.finish(
        "Coverage of the intervals of treatment effects",
        [
            f"Each of {options.cohorts:,} simulated cohorts has {options.patients:,} patients, of whom the "
            f"sicker are treated more often, and is resampled {options.resamples:,} times. The truth is "
            f"from both potential outcomes of {options.population:,} patients.",
            f"The adjusted 95% intervals cover it in {adjusted.min():.1%} to {adjusted.max():.1%} of "
            f"cohorts, by measure, and the unadjusted in {unadjusted.min():.1%} to {unadjusted.max():.1%}.",
            "The propensity model has the right form here.",
        ],
    )


def true_effects(population: int) -> dict[str, float]:
    """The marginal effects, from everyone's outcomes under both treatments."""
    everyone = simulate_confounded(population, random_state=np.random.default_rng([0, 0]))
    control, treated = everyone.time_if_control, everyone.time_if_treated
    # Marginal hazards are not proportional, so their ratio is the Cox fit to a trial with this follow-up.
    trial = as_outcomes(pd.concat([everyone.outcomes_under(False), everyone.outcomes_under(True)]))
    ones = np.ones((1, len(trial)))
    fit = Resamples(ArmTotals(trial, np.repeat([False, True], population)), ones, ones)
    return {
        "hazard_ratio": np.exp(fit.log_hazard_ratio()).item(),
        "rmst": np.mean(np.minimum(treated, HORIZON) - np.minimum(control, HORIZON)),
        "risk": np.mean(treated <= HORIZON) - np.mean(control <= HORIZON),
        "time_at_risk": np.quantile(treated, RISK) - np.quantile(control, RISK),
    }


def one_cohort(seed: int, options: Options) -> Iterator[dict[str, Any]]:
    generator = np.random.default_rng([1, seed])
    cohort = simulate_confounded(options.patients, random_state=generator)
    for analysis, covariates in (("unadjusted", None), ("adjusted", cohort.X)):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".* has no finite value in")  # counted in the table instead
            effects = treatment_effects(
                cohort.y,
                cohort.treated,
                list(MEASURES),
                HORIZON,
                n_resamples=options.resamples,
                random_state=generator,
                covariates=covariates,
                risk=RISK,
            )
        for measure, effect in effects.items():
            values = {name: getattr(effect, name) for name in ("estimate", "low", "high", "n_undefined")}
            yield {"cohort": seed, "measure": measure, "analysis": analysis, **values}


def summarise(intervals: pd.DataFrame, truth: dict[str, float]) -> pd.DataFrame:
    true = intervals["measure"].map(truth)
    rows = intervals.assign(
        truth=true,
        bias=intervals["estimate"] - true,
        covered=(intervals["low"] <= true) & (true <= intervals["high"]),
        width=intervals["high"] - intervals["low"],
        undefined=intervals["n_undefined"] > 0,
    )
    return rows.groupby(["analysis", "measure"], sort=False, as_index=False).agg(
        truth=("truth", "first"),
        bias=("bias", "mean"),
        coverage=("covered", "mean"),
        coverage_error=("covered", "sem"),
        median_width=("width", "median"),
        with_undefined=("undefined", "sum"),
    )


def draw(intervals: pd.DataFrame, summary: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(8, 5), layout="constrained")
    for axes, (measure, label) in zip(figure.subplots(2, 2).flat, MEASURES.items(), strict=True):
        own = intervals[intervals["measure"] == measure]
        edges = np.histogram_bin_edges(own["estimate"], 40)
        for row, colour in zip(
            summary[summary["measure"] == measure].itertuples(), ADJUSTMENT_COLOURS, strict=True
        ):
            words = f"{row.analysis}: {row.coverage:.1%} cover"
            counts = np.histogram(own[own["analysis"] == row.analysis]["estimate"], edges)[0]
            axes.stairs(counts, edges, fill=True, color=colour, alpha=0.6, label=words)
        axes.axvline(row.truth, ymax=0.72, color="black", linestyle=":", label="truth")
        axes.set(title=label, ylabel="Cohorts", ylim=(0, 1.45 * axes.get_ylim()[1]))
        axes.legend(loc="upper left", fontsize="small")
    return figure
