"""Choosing among a model's options: one search, whose usual judge is the cross-validated Brier score."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid
from sklearn.pipeline import Pipeline

from robustsurv.data.new_rows import ignoring_extrapolation
from robustsurv.data.splits import Cohort, Split, assign_parts, make_cohort
from robustsurv.errors import InputError
from robustsurv.metrics.brier_score import brier_terms
from robustsurv.metrics.brier_score import score as integrated_score
from robustsurv.metrics.scoring import Scoring
from robustsurv.models.base import SurvivalModel
from robustsurv.models.building import build
from robustsurv.outcomes import Array, as_scored, check_aligned
from robustsurv.survival.variance import mean_and_error

Grid = Mapping[str, Sequence[Any]]


@dataclass(frozen=True)
class Selection:
    """What `select_model` found.

    Attributes:
        model: The best candidate, fitted on all rows.
        options: Its entry of the grid.
        scores: One row per candidate, best first: its options, `ibs`, and that score's `standard_error` over
            patients.

    Example:
        >>> from robustsurv.analysis import select_model
        >>> from robustsurv.data.simulation import simulate
        >>> from robustsurv.models import Cox
        >>> cohort = simulate(200)
        >>> selection = select_model(Cox(), {"alpha": [1, 1e6]}, cohort.X, cohort.y, folds=2)
        >>> list(selection.scores)
        ['alpha', 'ibs', 'standard_error']
    """

    model: SurvivalModel
    options: dict[str, Any]
    scores: pd.DataFrame


class Judgement(NamedTuple):
    """One candidate on one set of rows.

    Attributes:
        merit: Higher is better. None if it has no score there.
        record: The scores to keep, by name.
        model: Its fit on those rows, if judging it made one.
    """

    merit: float | None
    record: dict[str, Any]
    model: Any = None


@dataclass
class Search:
    """The candidates so far on one set of rows. Only the best model is held, as a forest can fill the memory.

    Attributes:
        records: Each candidate's.
        chosen, model, merit: The position, the fit and the merit of the first candidate with the highest.
    """

    records: list[dict[str, Any]] = field(default_factory=list)
    chosen: int = 0
    model: Any = None
    merit: float = -math.inf


def search(
    candidates: Sequence[SurvivalModel], judge: Callable[[list[SurvivalModel]], list[list[Judgement]]]
) -> list[Search]:
    """The best candidate for each set of rows.

    So that networks train as one stack, `judge` takes all the sets at once, and neighbouring candidates that
    stack with each other. It answers by candidate, and then by set.
    """
    stacks: list[list[SurvivalModel]] = []
    for candidate in candidates:
        if not (stacks and stacks[-1][0].stacks_with(candidate)):
            stacks.append([])
        stacks[-1].append(candidate)
    searches: list[Search] = []
    for place, judgements in enumerate(chain.from_iterable(map(judge, stacks))):
        searches = searches or [Search() for _ in judgements]
        for found, (merit, record, model) in zip(searches, judgements, strict=True):
            found.records.append(record)
            if merit is not None and merit > found.merit:
                found.chosen, found.model, found.merit = place, model, merit
    return searches


def select_model(
    model: Any,
    grid: Grid | Sequence[Grid],
    X: Any,
    y: Any,
    sample_weight: ArrayLike | None = None,
    *,
    groups: ArrayLike | None = None,
    folds: int = 5,
    random_state: int = 0,
    cause: int | None = None,
) -> Selection:
    """Fit the entry of `grid` whose out-of-fold curves have the lowest integrated Brier score.

    All candidates meet the same folds, times and censoring weights. Preprocessing is fitted in each fold.
    A built-in network's entries train at once where they follow each other in the grid, and differ only in
    ``learning_rate``, ``weight_decay``, ``shrinkage`` or ``robust_weight``.

    scikit-learn's ``GridSearchCV`` works too, with `brier_scorer`. It does not pass ``groups`` on to ``fit``,
    so use this function for a network on repeated patients.

    Args:
        model: A model of ours, an estimator in scikit-survival's style, or anything else that `build` takes.
        grid: Lists of values by option, as in `GridSearchCV`. Names reach their owners as in `build`.
        X: The patients' raw columns, as a model's ``fit`` takes them.
        y: A dataframe with `time` and `event`, or a scikit-survival structured array.
        sample_weight: Weighs the rows in fitting and in scoring.
        groups: Each row's patient. A patient's rows share a fold, and are held out together inside it.
        folds: The number of folds, 2 or more.
        random_state: Seeds the folds, and the models that are fitted on them.
        cause: For `CauseSpecific`, the cause whose incidences are scored; by default 1.

    Returns:
        A `Selection`, whose ``model`` is the best candidate, fitted on all rows.

    Example:
        >>> from robustsurv.analysis import select_model
        >>> from robustsurv.data.simulation import simulate
        >>> from robustsurv.models import Cox
        >>> cohort = simulate(200)
        >>> select_model(Cox(), {"alpha": [1, 1e6]}, cohort.X, cohort.y, folds=2).options
        {'alpha': 1}
    """
    entries = _entries(grid)
    candidates = [build(model, entry) for entry in entries]
    for candidate in candidates:
        candidate.check_options()
    if candidates[0].competing:
        cause = as_scored(y, 1 if cause is None else cause).cause
    cohort = make_cohort(X, y, sample_weight, groups, cause=cause)
    (found,) = search(candidates, partial(_cross_validated, [cohort], [random_state], folds))
    options = pd.DataFrame(entries, index=range(len(entries)), dtype=object)
    scores = options.assign(**pd.DataFrame(found.records)).sort_values(
        "ibs", kind="stable", ignore_index=True
    )
    fitted = candidates[found.chosen].fit(X, y, sample_weight, groups=groups)
    return Selection(fitted, entries[found.chosen], scores)


def fit_best(
    candidates: Sequence[SurvivalModel], splits: Sequence[Split], seeds: Sequence[int], folds: int
) -> list[Search]:
    """For each split, the candidate that cross-validates best on its training rows, fitted on it.

    A split's validation rows only stop the last fit early. Each record holds the candidate's `ibs`.
    """
    for name in ("impute", "scale", "random_state"):
        if len({getattr(candidate, name) for candidate in candidates}) > 1:
            raise InputError(f'grid: "{name}" belongs to the split, which all methods share. Remove it.')
    shared = {"impute": splits[0].preprocessor.impute, "scale": splits[0].preprocessor.scale}
    cohorts = [split.train for split in splits]
    alike = [clone(candidate).set_params(**shared) for candidate in candidates]
    searches = search(alike, partial(_cross_validated, cohorts, seeds, folds))
    for found in searches:
        found.records = [{"ibs": record["ibs"]} for record in found.records]
    for place, candidate in enumerate(candidates):
        if members := [i for i, found in enumerate(searches) if found.chosen == place]:
            models = candidate.fit_splits([splits[i] for i in members], [seeds[i] for i in members])
            for member, model in zip(members, models, strict=True):
                searches[member].model = model
    return searches


def brier_scorer(y_train: Any, cause: int | None = None) -> Callable[[Any, Any, Any], float]:
    """A `scoring=` for scikit-learn: minus the integrated Brier score, of a model or of a `Pipeline`.

    Args:
        y_train: The outcomes that the search is given, which set the horizon. A fold whose follow-up is
            shorter is scored up to its own, for every candidate alike.
        cause: For `CauseSpecific`, the cause whose incidences are scored.

    Returns:
        A function ``scorer(model, X, y)``, for which higher is better.

    Example:
        >>> from sklearn.model_selection import GridSearchCV
        >>> from robustsurv.analysis import brier_scorer
        >>> from robustsurv.data.simulation import simulate
        >>> from robustsurv.models import Cox
        >>> cohort = simulate(200)
        >>> search = GridSearchCV(Cox(), {"alpha": [1, 1e6]}, scoring=brier_scorer(cohort.y), cv=2)
        >>> search.fit(cohort.X, cohort.y).best_params_
        {'alpha': 1}
    """
    return partial(_minus_brier, y_train, cause)


def _minus_brier(y_train: Any, cause: int | None, model: Any, X: Any, y: Any) -> float:
    if isinstance(model, Pipeline):
        X, model = model[:-1].transform(X) if len(model) > 1 else X, model[-1]
    check_aligned(X=X, y=y)
    scoring = Scoring(model.read_outcomes(y_train, cause), model.read_outcomes(y, cause))
    return -integrated_score(model.for_cause(cause).forecast(X), scoring)


def _entries(grid: Grid | Sequence[Grid]) -> list[dict[str, Any]]:
    try:
        entries = list(ParameterGrid(grid))
    except (TypeError, ValueError) as error:
        raise InputError(f"grid: {error}") from error
    if not entries:
        raise InputError('grid is empty. List values by option, e.g. {"hidden": [(50,), (100,)]}.')
    return entries


def _cross_validated(
    cohorts: Sequence[Cohort], seeds: Sequence[int], folds: int, entries: Sequence[SurvivalModel]
) -> list[list[Judgement]]:
    """On each cohort, by each row's loss under the fit that did not see it. All folds train as one stack."""
    if not isinstance(folds, Integral) or folds < 2:
        raise InputError(f"folds must be a whole number, 2 or more, not {folds!r}.")
    try:
        parts = [assign_parts(c, [1 / folds] * folds, seed) for c, seed in zip(cohorts, seeds, strict=True)]
    except InputError as error:
        raise InputError(f"{error} Lower folds (now {folds}), or fit one model without a grid.") from error
    splits = [
        entries[0].fitting_split(cohort[part != fold], seed)
        for cohort, part, seed in zip(cohorts, parts, seeds, strict=True)
        for fold in range(folds)
    ]
    # A rare level is bound to be missing from some fold. That says nothing about the caller's data.
    with ignoring_extrapolation():
        fits = entries[0].fit_entries(entries, splits, [seed for seed in seeds for _ in range(folds)])
        return [
            [_out_of_fold(cohort, parts[k], models[k * folds :][:folds]) for k, cohort in enumerate(cohorts)]
            for models in fits
        ]


def _out_of_fold(cohort: Cohort, part: Array, models: Sequence[SurvivalModel]) -> Judgement:
    terms = brier_terms(Scoring(cohort.outcomes, cohort.outcomes))
    survival = np.empty(terms.weight.shape)
    for fold, model in enumerate(models):
        own = model.for_cause(cohort.outcomes.cause)
        survival[part == fold] = own.predict_survival(cohort.frame[part == fold], terms.times)
    losses = terms.row_losses(survival) * len(cohort)
    ibs, error = map(float, mean_and_error(losses, cohort.patient, cohort.weight))
    return Judgement(-ibs, {"ibs": ibs, "standard_error": error})
