"""Fitting one candidate on some rows, with every choice of its own made within them."""

from collections.abc import Iterator

from robustsurv.assessment.folds import Folds, Unseen
from robustsurv.benchmark.specs.assessment import CrossFitSpec
from robustsurv.data.new_rows import ignoring_extrapolation
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.methods.candidates import candidates
from robustsurv.methods.fitting import fit_on_all_rows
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
                models = fit_on_all_rows(
                    spec.fit,
                    candidates(spec.fit),
                    cohorts,
                    [Preprocessor(impute=spec.impute, scale=spec.scale).fit(c.frame) for c in cohorts],
                )
            yield from zip(stack, models, strict=True)
