"""Fitting one candidate on some rows, with every choice of its own made within them."""

from collections.abc import Iterator, Sequence
from typing import Any

from sklearn.base import clone

from robustsurv.analysis.selection import fit_best
from robustsurv.assessment.folds import Folds, Unseen
from robustsurv.benchmark.specs.assessment import CrossFitSpec
from robustsurv.benchmark.specs.selection import SelectSpec
from robustsurv.benchmark.specs.tune import CrossValidateSpec, TuneSpec
from robustsurv.benchmark.stages.selection import select
from robustsurv.benchmark.stages.train import candidates
from robustsurv.benchmark.stages.tune import all_candidates
from robustsurv.data.new_rows import ignoring_extrapolation
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.data.splits import Cohort, Split, hold_out
from robustsurv.models.base import SurvivalModel

_SEED = 0
# Networks train this many at once. It is a block of the benchmark, whose memory a cluster's job asks for.
_STACK = 5
# The share of patients on which `select` compares a grid's entries.
_SELECTING = 0.25
# The options that limit an iterative fit.
_LENGTHS = ("epochs", "n_estimators")


def cross_fit(spec: CrossFitSpec, folds: Folds) -> Iterator[tuple[Unseen, SurvivalModel]]:
    """Each of the folds' models, with the folds that it has not seen."""
    for size in (2, 1, 0):  # a stack shares one schedule, which follows from the number of rows
        alike = [unseen for unseen in folds.models if len(unseen) == size]
        for first in range(0, len(alike), _STACK):
            stack = alike[first : first + _STACK]
            cohorts = [folds.cohort[folds.without(unseen)] for unseen in stack]
            # A rare level or a far value is bound to lie among some held-out rows.
            with ignoring_extrapolation():
                models = _fit(spec, cohorts)
            yield from zip(stack, models, strict=True)


def _fit(spec: CrossFitSpec, cohorts: Sequence[Cohort]) -> list[SurvivalModel]:
    fit, seeds = spec.fit, (_SEED,) * len(cohorts)
    entries = all_candidates(fit) if isinstance(fit, TuneSpec) else candidates(fit)
    first = entries[0].set_params(impute=spec.impute, scale=spec.scale)
    if isinstance(fit, SelectSpec):
        splits = [_with_validation(first, cohort) for cohort in cohorts]
        models = [search.model for search in select(fit.model_copy(update={"seeds": seeds}), splits)]
    else:
        splits = [first.fitting_split(cohort, _SEED) for cohort in cohorts]
        if isinstance(fit, CrossValidateSpec):
            entries = [entry.set_params(impute=spec.impute, scale=spec.scale) for entry in entries]
            models = fit_best(entries, splits, seeds, fit.folds)[0]
        else:
            models = first.fit_splits(splits, seeds)
    return [_on_all_rows(*each) for each in zip(models, splits, cohorts, strict=True)]


def _on_all_rows(model: Any, split: Split, cohort: Cohort) -> SurvivalModel:
    """`model` saw the `split` of `cohort`. Each cause of several has held out rows of its own, if any."""
    if not model.competing:
        return model if split.validation is None else _refitted(model, cohort)
    if split.validation is None and not model.estimator.holds_out:
        return model
    shared, parts = model.fit_preprocessor(cohort), model.estimators_.items()
    return model.of_estimators({k: _refitted(own, cohort.of_cause(k), shared) for k, own in parts}, cohort)


def _with_validation(model: SurvivalModel, cohort: Cohort) -> Split:
    held = hold_out(cohort, _SELECTING, _SEED)
    return model.fitting_split(cohort[~held], _SEED, cohort[held])


def _refitted(
    model: SurvivalModel, cohort: Cohort, preprocessor: Preprocessor | None = None
) -> SurvivalModel:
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
