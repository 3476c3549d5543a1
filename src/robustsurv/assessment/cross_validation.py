"""Fitting every candidate without each fold and each two folds, and scoring the rows that it did not see.

Each fit takes one thread and a fixed seed, and the fits are grouped in the same way whatever the number of
workers. So that number changes no result.
"""

import time
import traceback
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch
from joblib import Parallel, cpu_count, delayed, parallel_config
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from robustsurv.assessment.fit_cache import FitCache, has_plugins
from robustsurv.assessment.folds import Folds, LeftOut
from robustsurv.assessment.settings import AssessmentDesign
from robustsurv.data.moves import encode_threat
from robustsurv.data.new_rows import ignoring_extrapolation
from robustsurv.errors import RobustSurvError, UnsupportedError
from robustsurv.forecast import Band, Forecast
from robustsurv.methods.candidates import candidates
from robustsurv.methods.definition import MethodDefinition
from robustsurv.methods.fitting import fit_on_all_rows
from robustsurv.metrics.brier_score import BrierTerms, brier_terms
from robustsurv.metrics.scoring import Scoring
from robustsurv.models.base import SurvivalModel
from robustsurv.models.cox import SeparationWarning
from robustsurv.outcomes import Array

# Networks train this many at once. It is a block of the benchmark, whose memory a cluster's job asks for.
_STACK = 5
# A worker takes 400 MB, and three seconds to import the libraries. So each needs this many seconds of work;
# or fewer, if the caller asked for a number of cores.
_WORK_UNASKED, _WORK_ASKED = 45, 5
# After that, an idle worker ends. So does one whose parent was killed.
_IDLE_SECONDS = 5
# A formula's penalty on a part of the rows, which may lack a rare level. It is too small to show in a score.
SLIGHT_PENALTY = 1e-4


@dataclass(frozen=True)
class RowScores:
    """Each has the shape (choices, rows), in the order of `Folds.choices`, with NaN in a choice's own fold.

    Attributes:
        clean: The row's integrated Brier score, from a model that saw neither its fold nor the choice's.
            The times and the censoring weights come from the choice's rows alone.
        certified: The highest that errors inside the threat can make that. NaN for a model without bounds,
            and under a threat that allows no error.
        note: Why `clean` is NaN throughout, if it is.
    """

    clean: Array
    certified: Array
    risk: Array
    note: str = ""


@dataclass
class FoldFits:
    """What became of one candidate, or of some of its fits.

    Attributes:
        models: Its fits without one fold, and on all rows. The others are only scored, to save memory.
        scored: For each choice and fold, the `clean`, `certified` and `risk` of that fold's rows.
        note: Why it has no scores although it was fitted, if so.
        failure: The cause, if a fit failed. It may quote a cell, so no file holds it.
    """

    models: dict[LeftOut, SurvivalModel] = field(default_factory=dict)
    scored: dict[tuple[LeftOut, int], Array] = field(default_factory=dict)
    note: str = ""
    failure: str = ""

    def add(self, other: "FoldFits") -> None:
        self.models |= other.models
        self.scored |= other.scored
        self.note, self.failure = self.note or other.note, self.failure or other.failure

    def row_scores(self, folds: Folds) -> RowScores:
        values = np.full((3, len(folds.choices), len(folds.fold)), np.nan)
        for (choice, fold), own in ({} if self.note else self.scored).items():
            values[:, folds.choices.index(choice), folds.fold == fold] = own
        clean, certified, risk = values
        return RowScores(clean, certified, risk, self.note)


class Task(NamedTuple):
    """The fits of one method that train together. `entries` are its unfitted models."""

    method: MethodDefinition
    entries: list[SurvivalModel]
    stack: Sequence[LeftOut]


@dataclass(frozen=True)
class CrossValidation:
    """The `design` on these `folds`. With a `cache`, a fit that it holds is not made again."""

    folds: Folds
    design: AssessmentDesign
    cache: FitCache | None = None

    def check_threat(self) -> None:
        """Refuse errors that the columns rule out, such as one in a column from which another follows."""
        design = self.design
        if design.threat.allows_error:
            preprocessor = self.folds.preprocessor((), design.impute, design.scale)
            encode_threat(design.threat, preprocessor, self.folds.cohort.frame[:1])

    def run(self, cores: int | None = None) -> dict[str, FoldFits]:
        """Every candidate's fits without one or two folds, by at most `cores` processes."""
        found = {name: FoldFits() for name in self.design.candidates}
        reference, *others = (
            self._tasks(each, self.folds.models) for each in self.design.candidates.values()
        )
        if self.cache:
            self.cache.keep_only(self._places.values())
        total = len(found) * len(self.folds.models)
        with _one_thread(), tqdm(total=total, unit="fit", leave=False, disable=None) as progress:
            # The reference costs next to nothing, and leaves the preprocessors that all others share.
            for tasks, most in (([reference], 1), (others, cores)):
                for task, fits in self._side_by_side(tasks, most, found):
                    found[task.method.method].add(fits)
                    progress.update(len(task.stack))
        return found

    def on_all_rows(self, name: str) -> FoldFits:
        (task,) = self._tasks(self.design.candidates[name], [()])
        with _one_thread():
            return self.fit(task)

    def missing(self) -> dict[str, int]:
        """By method, the number of fits that `run` would train."""

        def lacks(method: MethodDefinition, left_out: LeftOut) -> bool:
            return not (self.cache and self.cache.holds(method, self._places[method.method], left_out))

        methods = self.design.candidates.items()
        return {name: sum(lacks(method, each) for each in self.folds.models) for name, method in methods}

    def fit(self, task: Task) -> FoldFits:
        """A fault of the method is its `failure`. One of the machine, such as a full disk, is raised."""
        fits = FoldFits()
        try:
            # A rare level or a far value is bound to lie among some held-out rows.
            with ignoring_extrapolation(), ignoring_separation(self.design.formula is not None):
                for left_out, model in zip(task.stack, self._models(task), strict=True):
                    fits.models |= {left_out: model} if len(left_out) < 2 else {}
                    self._score(model.for_cause(self.folds.cohort.outcomes.cause), left_out, fits)
        except (MemoryError, OSError):
            raise
        except (Exception, SystemExit) as error:  # noqa: BLE001 - a plug-in can raise anything
            return FoldFits(failure=_cause(error))
        return fits

    def _tasks(self, method: MethodDefinition, wanted: Sequence[LeftOut]) -> list[Task]:
        """A stack shares one schedule, which follows from the number of rows. Only a network has a device."""
        with self._watching(method):
            entries, size = candidates(method), _STACK if any(method.tried("device")) else 1
        if self.design.formula and method in self.design.methods and () not in wanted:
            entries = [each.set_params(alpha=SLIGHT_PENALTY) for each in entries]
        alike = ([left_out for left_out in wanted if len(left_out) == count] for count in (2, 1, 0))
        return [Task(method, entries, own[k : k + size]) for own in alike for k in range(0, len(own), size)]

    def _side_by_side(
        self, by_method: Sequence[list[Task]], cores: int | None, found: dict[str, FoldFits]
    ) -> Iterator[tuple[Task, FoldFits]]:
        """Tasks run in this process, each method's first one first, until their times call for workers."""
        waiting = [tasks[0] for tasks in by_method] + [task for tasks in by_method for task in tasks[1:]]
        most, enough = (cores, _WORK_ASKED) if cores else (cpu_count(), _WORK_UNASKED)
        seconds: dict[str, float] = {}
        while waiting := [task for task in waiting if not found[task.method.method].failure]:
            typical = fmean(seconds.values() or [0])
            left = sum(seconds.get(task.method.method, typical) for task in waiting)
            workers = min(most, len(waiting), int(left / enough))
            if workers > 1 and (workers == most or len(seconds) == len(by_method)):
                yield from self._in_workers(waiting, workers)
                return
            task, began = waiting.pop(0), time.process_time()
            fits = self.fit(task)
            seconds[task.method.method] = time.process_time() - began
            yield task, fits

    def _in_workers(self, tasks: list[Task], workers: int) -> Iterator[tuple[Task, FoldFits]]:
        """Ctrl-C ends the workers too."""
        options = {"inner_max_num_threads": 1, "idle_worker_timeout": _IDLE_SECONDS}
        try:
            with parallel_config("loky", **options):
                parallel = Parallel(workers, return_as="generator", batch_size=1, max_nbytes=None)
                yield from zip(tasks, parallel(delayed(self.fit)(task) for task in tasks), strict=True)
        except BrokenExecutor as error:
            raise RobustSurvError(
                "a process that was fitting models ended, perhaps for lack of memory. With --cores 1, the "
                "fits take turns in one process."
            ) from error

    def _models(self, task: Task) -> list[SurvivalModel]:
        method, cache, design = task.method, self.cache, self.design
        if cache:
            kept = [cache.get(method, self._places[method.method], left_out) for left_out in task.stack]
            if len(whole := [model for model in kept if model is not None]) == len(kept):
                return whole
        cohorts = [self.folds.cohort[self.folds.without(left_out)] for left_out in task.stack]
        impute = method.own_imputation or design.impute
        preprocessors = [self.folds.preprocessor(left_out, impute, design.scale) for left_out in task.stack]
        with self._watching(method):
            models = fit_on_all_rows(method, task.entries, cohorts, preprocessors)
        if cache:
            for left_out, model in zip(task.stack, models, strict=True):
                cache.put(method, self._places[method.method], left_out, model)
        return models

    def _watching(self, method: MethodDefinition) -> AbstractContextManager[None]:
        return self.cache.watching() if self.cache and has_plugins(method) else nullcontext()

    def _score(self, model: SurvivalModel, left_out: LeftOut, fits: FoldFits) -> None:
        """Each fold that the model did not see, for the choice that lacks its other fold."""
        folds, threat = self.folds, self.design.threat
        for fold in left_out:
            choice = tuple(other for other in left_out if other != fold)
            rows, among = folds.fold == fold, folds.without(choice)
            terms, frame = self._terms[choice].part(rows[among]), folds.cohort.frame[rows]
            region = model.region(frame, threat) if threat.allows_error else None
            try:
                forecast = model.forecast(frame) if region is None else model.predictor_.forecast(region.x[0])
                clean, risk = _losses(terms, forecast), forecast.risk
            except UnsupportedError as error:  # an outside estimator may give risks alone
                fits.note = str(error)
                return
            worst = np.full(len(frame), np.nan)
            if region is not None and "bounds" in model.abilities:
                worst = _worst_losses(terms, model.band(region))
            fits.scored[choice, fold] = np.array([among.sum() * clean, among.sum() * worst, risk])

    @cached_property
    def _terms(self) -> dict[LeftOut, BrierTerms]:
        return {choice: choice_terms(self.folds, choice) for choice in self.folds.choices}

    @cached_property
    def _places(self) -> dict[str, Path]:
        assert self.cache is not None
        rows = f"{self.folds.checksum} {self.design.impute} {self.design.scale}"
        return {name: self.cache.place(method, rows) for name, method in self.design.candidates.items()}


def ignoring_separation(when: bool = True) -> AbstractContextManager[object]:
    """The page names a formula's infinite coefficients itself."""
    return warnings.catch_warnings(action="ignore", category=SeparationWarning) if when else nullcontext()


def choice_terms(folds: Folds, choice: LeftOut) -> BrierTerms:
    """The times and weights with which the rows of a choice are scored."""
    outcomes = folds.cohort.outcomes[folds.without(choice)]
    return brier_terms(Scoring(outcomes, outcomes))


def _losses(terms: BrierTerms, forecast: Forecast) -> Array:
    return terms.read_losses(lambda part: forecast.survival(part.times.copy()))


def _worst_losses(terms: BrierTerms, band: Band) -> Array:
    def farther(part: BrierTerms) -> Array:
        return np.where(part.alive, *(end.survival(part.times.copy()) for end in (band.high, band.low)))

    return terms.read_losses(farther)


def _cause(error: BaseException) -> str:
    if isinstance(error, RobustSurvError):
        return str(error)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} at {frame.filename}, line {frame.lineno}: {error}"


@contextmanager
def _one_thread() -> Iterator[None]:
    """As in a worker. The matrices are small, and the numbers must not depend on the count of cores."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        torch.set_num_threads(threads)
