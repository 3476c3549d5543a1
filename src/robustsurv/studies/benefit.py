"""Finding the patients who benefit from a treatment: in simulated trials, and in an observational cohort."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from pydantic import Field
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold

from robustsurv.analysis.arms import effective_size, propensity_diagnostics
from robustsurv.analysis.effects import Effect, percentile_interval, treatment_effect
from robustsurv.analysis.phenotypes.by_response import CMHEPhenotyper, VirtualTwinsPhenotyper
from robustsurv.analysis.phenotypes.groups import describe_phenotypes
from robustsurv.analysis.plots import plot_effects
from robustsurv.data.responders import simulate_responders
from robustsurv.errors import RobustSurvError
from robustsurv.outcomes import Array
from robustsurv.pages.sheet import house_style
from robustsurv.sections import Count
from robustsurv.studies.cohorts import StudyCohort, TreatmentOptions, load_cohort, remarks
from robustsurv.studies.folder import StudyFolder

_TRIAL_HORIZON = 365
_GROUPS = ("Less benefit", "More benefit")
_COLUMNS = ("phenotyper", "group", "patients", "treated", "effective_treated", "rmst_gain", "low", "high")


class Options(TreatmentOptions):
    """`seeds` trials of `patients` are simulated, each with half as many more patients held out.

    The real cohort is cut into `folds`, and each is assigned by phenotypers fitted to the others.
    """

    seeds: Count = 5
    patients: Annotated[Count, Field(ge=200)] = 4000
    folds: Annotated[Count, Field(ge=2)] = 3
    resamples: Annotated[Count, Field(ge=2)] = 2000


def run(out: Path, options: Options) -> None:
    cohort, folder = load_cohort(options), StudyFolder(out)
    text = [*_trials(folder, options), cohort.note, *_cohort(folder, cohort, options)]
    folder.finish(f"Who benefits: simulated trials and {cohort.name}", text)


def _phenotypers(horizon: float, seed: int) -> dict[str, Any]:
    return {
        "CMHE": CMHEPhenotyper(random_state=seed),
        "Virtual twins": VirtualTwinsPhenotyper(horizon, random_state=seed),
    }


def _trials(folder: StudyFolder, options: Options) -> Iterator[str]:
    rows, held_out, chances = [], options.patients // 2, {}
    for seed in range(options.seeds):
        generator = np.random.default_rng(seed)
        train, test = (simulate_responders(n, random_state=generator) for n in (options.patients, held_out))
        for name, phenotyper in _phenotypers(_TRIAL_HORIZON, seed).items():
            chances[name] = phenotyper.fit(train.X, train.y, train.treated).predict_proba(test.X)[:, -1]
            accuracy = np.mean((chances[name] > 0.5) == test.benefits)
            rows.append((name, seed, roc_auc_score(test.benefits, chances[name]), accuracy))
    table = pd.DataFrame(rows, columns=["phenotyper", "seed", "auc", "accuracy"])
    table = table.sort_values(["phenotyper", "seed"])
    folder.table(
        "trials", table.round(4), "How well the simulated subgroup is found among held-out patients."
    )
    with house_style():
        caption = "The last trial's held-out patients. Those outside the diamond truly benefit."
        folder.figure("border", _plot_border(test.X, chances), caption)
    yield (
        f"Each simulated trial has {options.patients:,} patients to learn from and {held_out:,} held out. "
        "The treatment helps the half with |x2| + |x3| > 2, and harms the others."
    )
    for name, auc in table.groupby("phenotyper")["auc"]:
        yield f"{name}: the held-out AUC runs from {auc.min():.3f} to {auc.max():.3f}."


def _plot_border(X: pd.DataFrame, chances: dict[str, Array]) -> Figure:
    figure = Figure(figsize=(7, 3.3), layout="constrained")
    panels = figure.subplots(1, len(chances), sharey=True)
    for axes, (name, chance) in zip(panels, chances.items(), strict=True):
        cells = axes.hexbin(X["x2"], X["x3"], chance, gridsize=16, cmap="cividis", vmin=0, vmax=1)
        axes.plot([2, 0, -2, 0, 2], [0, 2, 0, -2, 0], color="#D55E00")
        axes.set(title=name, xlabel="x2", aspect="equal")
    panels[0].set_ylabel("x3")
    figure.colorbar(cells, ax=panels, label="Mean probability of benefit")
    return figure


def _cohort(folder: StudyFolder, cohort: StudyCohort, options: Options) -> Iterator[str]:
    yield (
        f"Each of {options.folds} folds is assigned by phenotypers fitted to the others. Within each group, "
        "the arms are then compared with inverse-propensity weights from the whole cohort."
    )
    weighting = propensity_diagnostics(cohort.treated, cohort.X)
    rows = []
    drawn: dict[str, dict[str, Effect]] = {}
    for name, phenotyper in _phenotypers(cohort.horizon, seed=0).items():
        with remarks() as warned:
            groups = np.take(_GROUPS, _out_of_fold(phenotyper, cohort, options.folds))
            effects, reasons = _effects(cohort, groups, weighting.propensity, options.resamples)
        if len(effects) == len(_GROUPS):
            reasons.append(_contrast(*effects.values()))
        yield from (f"{name}: {remark}" for remark in (*reasons, *warned))
        for group in _GROUPS:
            inside, effect = groups == group, effects.get(group)
            weight = weighting.weight[inside & cohort.treated]
            sizes = inside.sum(), len(weight), effective_size(weight) if len(weight) else 0
            gain = (effect.estimate, effect.low, effect.high) if effect else (np.nan,) * 3
            rows.append((name, group, *sizes, *gain))
        drawn |= {f"{name}: {group.lower()}": {"rmst": effect} for group, effect in effects.items()}
        table = describe_phenotypes(cohort.X, cohort.y, groups, [cohort.horizon])
        file = f"groups_{name.lower().replace(' ', '_')}"
        folder.table(file, table.reset_index(), f"{name}: the groups of {cohort.name}, both arms together.")
    caption = f"Treated ({cohort.arms[1]}) minus control in each group: RMST to {cohort.horizon:g}"
    folder.table(
        "effects",
        pd.DataFrame(rows, columns=_COLUMNS),
        f"{caption}, with 95% intervals. They take the groups as given, and are too narrow where the "
        "weights leave few effective patients.",
    )
    if drawn:
        with house_style():
            folder.figure("effects", plot_effects(drawn, Figure(figsize=(6.4, 3.6))), f"{caption}.")


def _out_of_fold(phenotyper: Any, cohort: StudyCohort, folds: int) -> Array:
    """Groups that were found from a patient's own outcome would show a benefit even where there is none."""
    groups, strata = np.empty(len(cohort.X), dtype=int), 2 * cohort.treated + cohort.y["event"]
    for train, test in StratifiedKFold(folds, shuffle=True, random_state=0).split(cohort.X, strata):
        phenotyper.fit(cohort.X.iloc[train], cohort.y.iloc[train], cohort.treated[train])
        groups[test] = phenotyper.predict(cohort.X.iloc[test])
    return groups


def _effects(
    cohort: StudyCohort, groups: Array, propensity: Array, resamples: int
) -> tuple[dict[str, Effect], list[str]]:
    """Each group's effect, from resamples of its own, or else the reason why it has none."""
    effects, reasons = {}, []
    for seed, group in enumerate(_GROUPS):
        inside = groups == group
        if not inside.any():
            reasons.append(f'the group "{group}" is empty.')
            continue
        y, treated, chance = cohort.y[inside], cohort.treated[inside], propensity[inside]
        try:
            effects[group] = treatment_effect(y, treated, "rmst", cohort.horizon, chance, resamples, seed)
        except RobustSurvError as error:
            reasons.append(f'the group "{group}" ({len(y)} patients) has no estimate. {error}')
    return effects, reasons


def _contrast(less: Effect, more: Effect) -> str:
    low, high = percentile_interval(more.resamples - less.resamples, more.level, -np.inf, np.inf)
    return (
        f"the group expected to benefit more gains {more.estimate:.3g} of restricted mean time, and the "
        f"other {less.estimate:.3g}. The 95% interval of the difference is {low:.3g} to {high:.3g}, so the "
        f"data {'support' if low > 0 else 'do not support'} this grouping."
    )
