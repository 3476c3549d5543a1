"""A treatment's effect in an observational cohort, before and after weighting by inverse propensity."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
from pydantic import Field

from robustsurv.analysis.arms import BALANCED, Diagnostics, propensity_diagnostics
from robustsurv.analysis.effects import Effect, survival_curves, treatment_effects
from robustsurv.analysis.plots import plot_balance, plot_effects, plot_overlap, plot_survival_curves
from robustsurv.errors import UndefinedError
from robustsurv.pages.sheet import house_style
from robustsurv.sections import Count
from robustsurv.studies.cohorts import StudyCohort, TreatmentOptions, load_cohort
from robustsurv.studies.folder import StudyFolder

_AT_HORIZON = ("hazard_ratio", "rmst", "risk")


class Options(TreatmentOptions):
    """`risk` is the level whose time is compared."""

    risk: Annotated[float, Field(gt=0, lt=1)] = 0.25
    resamples: Annotated[Count, Field(ge=2)] = 2000


def run(out: Path, options: Options) -> None:
    cohort = load_cohort(options)
    diagnostics = propensity_diagnostics(cohort.treated, cohort.X)
    analyses = {"Unadjusted": None, "Adjusted": cohort.X}
    effects, curves, remarks = {}, {}, []
    for name, covariates in analyses.items():
        # A warning is about the result, so it belongs in the report rather than in a log.
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            effects[name], undefined = estimate(cohort, covariates, options)
            curves[name] = survival_curves(
                cohort.y, cohort.treated, n_resamples=options.resamples, covariates=covariates
            )
        remarks += [f"{name}: {remark}" for remark in (*undefined, *(w.message for w in caught))]

    folder = StudyFolder(out)
    folder.table(
        "effects",
        effects_table(effects),
        f"Treated ({cohort.arms[1]}) against control, with 95% intervals from {options.resamples:,} "
        "resamples. The propensity model is fitted again to each.",
    )
    folder.table("overlap", diagnostics.overlap, "The arms' propensities, and what the weights cost.")
    folder.table("balance", diagnostics.balance, "Standardised differences, treated minus control.")
    with house_style():
        folder.figure("effects", plot_effects(effects), "Each effect's resamples, estimate and interval.")
        for name, pair in curves.items():
            caption = f"{name} Kaplan-Meier curves, with pointwise 95% bands."
            folder.figure(f"curves_{name.lower()}", plot_survival_curves(pair, cohort.arms), caption)
        folder.figure("overlap", plot_overlap(diagnostics, cohort.arms), "The fitted chance of treatment.")
        folder.figure("balance", plot_balance(diagnostics), "Covariate balance before and after weighting.")
    text = [cohort.note, *_sentences(cohort, effects, diagnostics), *dict.fromkeys(remarks)]
    folder.finish(f"Treatment effects: {cohort.name}", text)


def estimate(cohort: StudyCohort, covariates: Any, options: Options) -> tuple[dict[str, Effect], list[str]]:
    """The effects, and the reason if the time at a risk has none. A rare event must not cost the others."""

    def of(*measures: str) -> dict[str, Effect]:
        return treatment_effects(
            cohort.y,
            cohort.treated,
            measures,
            cohort.horizon,
            n_resamples=options.resamples,
            covariates=covariates,
            risk=options.risk,
        )

    try:
        return of(*_AT_HORIZON, "time_at_risk"), []
    except UndefinedError as error:
        return of(*_AT_HORIZON), [str(error)]


def effects_table(effects: dict[str, dict[str, Effect]]) -> pd.DataFrame:
    columns = ("estimate", "low", "high", "control", "treated")
    return pd.DataFrame(
        {"measure": measure, "analysis": name.lower(), **{c: getattr(result[measure], c) for c in columns}}
        for measure in (*_AT_HORIZON, "time_at_risk")
        for name, result in effects.items()
        if measure in result
    )


def _sentences(
    cohort: StudyCohort, effects: dict[str, dict[str, Effect]], diagnostics: Diagnostics
) -> Iterator[str]:
    for measure in _AT_HORIZON:
        before, after = (result[measure] for result in effects.values())
        yield (
            f"{before.label}: {before.estimate:.3g} ({before.low:.3g} to {before.high:.3g}) unadjusted, and "
            f"{after.estimate:.3g} ({after.low:.3g} to {after.high:.3g}) adjusted. The adjusted interval "
            f"{'includes' if after.low <= after.null <= after.high else 'excludes'} {after.null:g}."
        )
    balance = diagnostics.balance.set_index("covariate").abs()
    left = balance.index[balance["adjusted"] > BALANCED]
    control, treated = diagnostics.overlap.itertuples()
    yield (
        f"Weighting takes the largest standardised difference from {balance['unadjusted'].max():.2f} to "
        f"{balance['adjusted'].max():.2f}. Still above {BALANCED:g}: {', '.join(left) or 'none'}. The "
        f"{treated.patients:,} treated count as {treated.effective_size:,.0f}, and the {control.patients:,} "
        f"controls as {control.effective_size:,.0f}."
    )
    yield (
        f"The adjustment is for {', '.join(cohort.X)}. It is causal only if they cover every common cause of "
        "treatment and outcome, and censoring is unrelated to the outcome within each arm."
    )
