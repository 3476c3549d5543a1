"""Fitting a method: with its grid's best entry, and in the end on all the rows that it may see."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from sklearn.base import clone

from robustsurv.analysis.selection import Search, fit_best, search
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.data.splits import Cohort, Split, hold_out
from robustsurv.errors import UndefinedError
from robustsurv.methods.candidates import check_method
from robustsurv.methods.definition import MethodDefinition
from robustsurv.models.base import SurvivalModel

_SEED = 0
# The share of patients on which `select` compares a grid's entries, where no validation rows are given.
_SELECTING = 0.25
# The options that limit an iterative fit.
_LENGTHS = ("epochs", "n_estimators")


def check_training(method: MethodDefinition, place: str) -> None:
    """Refuse its options, and those of its tuning, without training."""
    check_method(method, place)
    if method.tuning and method.tuning.criteria:
        from robustsurv.methods.criteria import check_criteria

        check_criteria(method.tuning, place)


def tune(
    method: MethodDefinition, entries: Sequence[SurvivalModel], splits: Sequence[Split], seeds: Sequence[int]
) -> list[Search]:
    """For each split, the best of the method's unfitted `entries`, fitted on it.

    Raises:
        UndefinedError: On some split, no entry has a score.
    """
    tuning = method.tuning
    assert tuning is not None
    if not tuning.criteria:
        return fit_best(entries, splits, seeds, tuning.folds)
    # Here, so that an edit to the attacks repeats no cross-validation.
    from robustsurv.methods.criteria import on_validation_rows

    searches = search(entries, partial(on_validation_rows, tuning, splits, seeds))
    for found, seed in zip(searches, seeds, strict=True):
        if found.model is None:
            causes = " ".join(dict.fromkeys(record["note"] for record in found.records))
            raise UndefinedError(
                f"select: no entry of the grid has a score on the validation rows of seed {seed}. {causes} "
                f"Give per_method.{method.method} another select or grid, or select: null to cross-validate."
            )
    return searches


def fit_on_all_rows(
    method: MethodDefinition,
    entries: Sequence[SurvivalModel],
    cohorts: Sequence[Cohort],
    preprocessors: Sequence[Preprocessor],
) -> list[SurvivalModel]:
    """A model for each cohort, with every choice of its own made within that. Networks train as one stack.

    A method that holds rows out, to choose an entry or to stop early, is then fitted again on all of them.

    Args:
        entries: The method's unfitted models.
        preprocessors: Each is fitted on the whole of its cohort, so that several methods can share it.
    """
    shared = {"impute": preprocessors[0].impute, "scale": preprocessors[0].scale}
    entries, seeds = [entry.set_params(**shared) for entry in entries], (_SEED,) * len(cohorts)
    whole = list(zip(cohorts, preprocessors, strict=True))
    splits = [_first_split(method, entries[0], *each) for each in whole]
    if method.tuning:
        models = [found.model for found in tune(method, entries, splits, seeds)]
    else:
        models = entries[0].fit_splits(splits, seeds)
    return [_completed(model, split, *each) for model, split, each in zip(models, splits, whole, strict=True)]


def _first_split(
    method: MethodDefinition, model: SurvivalModel, cohort: Cohort, preprocessor: Preprocessor
) -> Split:
    if method.tuning and method.tuning.criteria:
        held = hold_out(cohort, _SELECTING, _SEED)
        return model.fitting_split(cohort[~held], _SEED, cohort[held])
    return model.fitting_split(cohort, _SEED, preprocessor=None if model.holds_out else preprocessor)


def _completed(model: Any, split: Split, cohort: Cohort, preprocessor: Preprocessor) -> SurvivalModel:
    """`model` saw the `split` of `cohort`. Each cause of several has held out rows of its own, if any."""
    if not model.competing:
        return model if split.validation is None else _refitted(model, cohort, preprocessor)
    if split.validation is None and not model.estimator.holds_out:
        return model
    parts = model.estimators_.items()
    return model.of_estimators(
        {k: _refitted(own, cohort.of_cause(k), preprocessor) for k, own in parts}, cohort
    )


def _refitted(model: SurvivalModel, cohort: Cohort, preprocessor: Preprocessor) -> SurvivalModel:
    """On the whole of `cohort`, of which `model` held some rows out: with its options, and for as long."""
    again, options = clone(model), model.get_params(deep=False)
    stops_early = "best_epoch" in model.state_
    if stops_early:
        length = int(model.state_["best_epoch"])
        again.set_params(**{name: length for name in _LENGTHS if name in options})
        if "ramp_length" in options:  # a defence's threat must reach its full size before the last epoch
            start = min(options["ramp_start"], length - 1)
            again.set_params(ramp_start=start, ramp_length=min(options["ramp_length"], length - 1 - start))
    # Such a fit keeps its best epoch on the validation rows. Here those are the training rows.
    split = again.fitting_split(cohort, _SEED, cohort if stops_early else None, preprocessor=preprocessor)
    return again.fit_splits([split], [_SEED])[0]
