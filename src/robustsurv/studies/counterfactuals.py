"""A cohort's survival if everyone had had each treatment, and each patient's benefit under wrong inputs."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field
from sklearn.base import clone

from robustsurv.analysis.arms import OverlapWarning
from robustsurv.analysis.counterfactual_plots import plot_benefit, plot_counterfactual_curves
from robustsurv.analysis.counterfactuals import CounterfactualModel
from robustsurv.analysis.effects import percentile_interval, survival_curves, treatment_effects
from robustsurv.errors import RobustSurvError
from robustsurv.outcomes import Array
from robustsurv.pages.sheet import house_style
from robustsurv.sections import Count, Size
from robustsurv.studies.cohorts import ModelOptions, StudyCohort, load_cohort, remarks
from robustsurv.studies.folder import StudyFolder
from robustsurv.threat import Threat

_MEASURES = {"survival": "Survival at {:g}", "rmst": "RMST to {:g}"}
_COX_GRID = {"alpha": [0.1, 1.0, 10.0, 100.0]}


class Options(ModelOptions):
    """The options of `ModelOptions`, and these.

    Attributes:
        grid, folds: The options to choose from in each arm. By default the ridge penalty of Cox.
        eps, tolerance: How far the numbers may be wrong, as in `Threat`. Categories stay as they are.
        resamples: Both models are fitted again to each, with the options that were chosen.
    """

    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] | None = None
    folds: Annotated[Count, Field(ge=2)] = 5
    eps: Size = 0.1
    tolerance: dict[str, float | str] = Field(default_factory=dict)
    resamples: Annotated[Count, Field(ge=2)] = 200


def run(out: Path, options: Options) -> None:
    cohort, folder = load_cohort(options), StudyFolder(out)
    X, horizon = cohort.X, cohort.horizon
    threat = Threat(eps=options.eps, tolerance=options.tolerance)
    default = _COX_GRID if options.model == "cox" and "alpha" not in options.options else None
    grid = default if options.grid is None else options.grid or None
    with remarks() as warned:
        model = CounterfactualModel(options.estimator(), grid=grid, folds=options.folds)
        model.fit(X, cohort.y, cohort.treated)
        benefit = model.rmst_benefit(X, horizon)
        low, high = model.rmst_benefit_bounds(X, horizon, threat)
        effects = compare(model, cohort, options.resamples)
        folder.table(
            "effects",
            effects,
            f"Treated ({cohort.arms[1]}) minus control, with 95% intervals from {options.resamples:,} "
            "resamples. Kaplan-Meier takes the arms as they are; the regression averages over everyone.",
        )
        if model.scores_ is not None:
            folder.table("selection", model.scores_, "Each arm's cross-validated scores, best first.")
        patients = pd.DataFrame({"rmst_benefit": benefit, "low": low, "high": high})
        folder.table("benefit", by_tenth(patients))
        observed = survival_curves(cohort.y, cohort.treated, n_resamples=2)
        median = X.iloc[[benefit.argsort(kind="stable")[len(X) // 2]]]
        with house_style():
            folder.figure(
                "curves",
                plot_counterfactual_curves(model, X, horizon, observed=observed, arms=cohort.arms),
                "The whole cohort's predicted survival under each treatment, beside the arms as observed.",
            )
            folder.figure(
                "benefit",
                plot_benefit(model, X, horizon, threat=threat),
                "Each patient's predicted gain in RMST, and its guaranteed range if the inputs are wrong.",
            )
            folder.figure(
                "patient",
                plot_counterfactual_curves(model, median, horizon, threat=threat, arms=cohort.arms),
                "The patient with the median benefit.",
            )
    text = [cohort.note, *_sentences(cohort, options, effects, patients), *warned]
    folder.finish(f"Counterfactual survival: {cohort.name}", text)


def compare(model: CounterfactualModel, cohort: StudyCohort, resamples: int) -> pd.DataFrame:
    """Each measure by Kaplan-Meier and by the regression."""
    crude = treatment_effects(cohort.y, cohort.treated, list(_MEASURES), cohort.horizon, None, resamples)
    means = _means(model, cohort.X, cohort.horizon)
    low, high = percentile_interval(_refitted(model, cohort, resamples), 0.95, -np.inf, np.inf)
    rows = []
    for index, (measure, effect) in enumerate(crude.items()):
        control, treated = means[index]
        rows += [
            (
                measure,
                "Kaplan-Meier",
                effect.estimate,
                effect.low,
                effect.high,
                effect.control,
                effect.treated,
            ),
            (measure, "regression", treated - control, low[index], high[index], control, treated),
        ]
    return pd.DataFrame(
        rows, columns=["measure", "analysis", "estimate", "low", "high", "control", "treated"]
    )


def by_tenth(patients: pd.DataFrame) -> pd.DataFrame:
    """Means in each tenth by benefit. Git tracks a study's tables, so none may have a row per patient."""
    tenth = (patients["rmst_benefit"].rank(method="first").astype(int) - 1) * 10 // len(patients) + 1
    groups = patients.assign(tenth=tenth, gain=patients.low > 0, loss=patients.high < 0).groupby("tenth")
    return groups.agg(
        patients=("low", "size"),
        **{name: (name, "mean") for name in patients},
        sure_gains=("gain", "sum"),
        sure_losses=("loss", "sum"),
    ).reset_index()


def _means(model: CounterfactualModel, X: pd.DataFrame, horizon: float) -> Array:
    """Shape (measures, arms)."""
    return np.array([np.ravel(model.average_survival(X, [horizon])), np.mean(model.rmst(X, horizon), axis=1)])


def _refitted(model: CounterfactualModel, cohort: StudyCohort, resamples: int) -> Array:
    """The effects in each resample, shape (measures, resamples). NaN where one cannot be fitted or read."""
    control, treated = map(clone, model.models_)
    chosen, generator = CounterfactualModel(control, treated_model=treated), np.random.default_rng(0)
    effects, failures = np.full((len(_MEASURES), resamples), np.nan), []
    with warnings.catch_warnings():
        # A rare level is bound to be missing from an arm of some resample.
        warnings.simplefilter("ignore", OverlapWarning)
        for index in range(resamples):
            rows = generator.integers(len(cohort.X), size=len(cohort.X))
            X = cohort.X.iloc[rows]
            try:
                chosen.fit(X, cohort.y.iloc[rows], cohort.treated[rows], groups=rows)
                effects[:, index] = np.diff(_means(chosen, X, cohort.horizon))[:, 0]
            except RobustSurvError as error:
                failures.append(error)
    if failures:
        message = f"{len(failures)} of {resamples} resamples have no effect, and widen the interval."
        warnings.warn(f"{message} The first: {failures[0]}", RuntimeWarning, stacklevel=2)
    return effects


def _sentences(
    cohort: StudyCohort, options: Options, effects: pd.DataFrame, patients: pd.DataFrame
) -> Iterator[str]:
    yield f'The model "{options.model}" is fitted to each arm, on {", ".join(cohort.X)}.'
    for measure, label in _MEASURES.items():
        crude, fitted = effects[effects["measure"] == measure].itertuples()
        yield (
            f"{label.format(cohort.horizon)}, treated minus control: {crude.estimate:.3g} ({crude.low:.3g} "
            f"to {crude.high:.3g}) by Kaplan-Meier, and {fitted.estimate:.3g} ({fitted.low:.3g} to "
            f"{fitted.high:.3g}) by the regression, whose interval "
            f"{'includes' if fitted.low <= 0 <= fitted.high else 'excludes'} 0."
        )
    errors = ", ".join(f"{name} by {amount}" for name, amount in options.tolerance.items())
    gains, losses = (patients["low"] > 0).sum(), (patients["high"] < 0).sum()
    yield (
        f"The models predict a gain in RMST for {(patients['rmst_benefit'] > 0).sum():,} of the "
        f"{len(patients):,} patients. If every number may be wrong by {options.eps:g} standard deviations"
        f"{errors and f' (but {errors})'}, they surely predict a gain for {gains:,} and a loss for "
        f"{losses:,}. The other {len(patients) - gains - losses:,} are undecided."
    )
    yield (
        "That guarantee is about the fitted models, and leaves out their sampling error. The effects are "
        "causal only if the models are right, and the covariates cover every common cause of treatment and "
        "outcome."
    )
