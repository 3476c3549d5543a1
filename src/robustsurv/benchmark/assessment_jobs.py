"""The jobs behind ``recommend: true``: two for each candidate, the one that chooses, and the page."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from robustsurv.benchmark.job import Job
from robustsurv.benchmark.schema import Parameters
from robustsurv.benchmark.specs.assessment import (
    Candidate,
    CrossFitSpec,
    CrossScoreSpec,
    FindingsSpec,
    FoldedTable,
    RecommendSpec,
)
from robustsurv.benchmark.specs.data import SplitSpec
from robustsurv.benchmark.specs.train import TrainSpec
from robustsurv.threat import Threat

_NO_INPUTS = "kaplan_meier"
# Models that a reader can follow term by term, simplest first. Trees train quickly, but are not among them.
_READABLE = (_NO_INPUTS, "cox", "additive")


@dataclass(frozen=True)
class AssessmentPlanner:
    """`scored` holds the benchmark's jobs, which say how the dataset is read and each method trained."""

    parameters: Parameters
    project: Path
    scored: list[Job[Any]]

    @property
    def jobs(self) -> list[Job[Any]]:
        """Each candidate's."""
        return [job for pair in self._pairs.values() for job in pair]

    def recommend(self, unfinished: Collection[str]) -> Job[RecommendSpec] | None:
        """From the candidates whose jobs have none of these keys. None if there is nothing to compare."""
        pairs = {name: pair for name, pair in self._pairs.items() if pair[1].key not in unfinished}
        methods = [job.spec.method for job in sorted(self._trainings, key=_complexity)]
        if self._reference not in pairs or pairs.keys().isdisjoint(methods):
            return None
        asked, given, options = self.parameters.assessment, {}, {}
        if asked.by and self._table.given:  # the stored table lacks the columns that are no features
            given, options = dict(self._table.given), self._table.spec.options
        spec = RecommendSpec(
            rows=self._rows,
            candidates=[
                Candidate(fit=fit.spec.fit, models=fit.folder, scores=score.folder)
                for fit, score in pairs.values()
            ],
            methods=methods,
            reference=self._reference,
            threat=self._threat,
            file=given.get("file"),
            options=options,
            **asked.model_dump(include=set(RecommendSpec.model_fields)),
        )
        inputs = [self._table, *(job for pair in pairs.values() for job in pair)]
        return Job(spec, inputs, self.project, given=given, cost=1)

    def findings(self, choice: Job[RecommendSpec], templates: dict[str, str]) -> Job[FindingsSpec]:
        """The page of that `choice`, from the `templates` with these checksums."""
        asked, pages = self.parameters.assessment, self.parameters.pages
        spec = FindingsSpec(
            recommendation=choice.folder,
            code=choice.spec.dependencies.named,
            cohort_name=asked.cohort_name or self._split.dataset,
            outcome_name=asked.outcome_name,
            page=pages["findings"],
            benchmark_page=pages["report"] if self.parameters.report else None,
            templates=templates,
        )
        # A plug-in that only a pickle can hold is opened where it was fitted.
        read = [job for job in choice.inputs if job.rule != "crossscore"]
        return Job(spec, [*read, choice], self.project, cost=3)

    @cached_property
    def _trainings(self) -> list[Job[TrainSpec]]:
        return [job for job in self.scored if job.rule == "train" and 0 in job.spec.seeds]

    @property
    def _split(self) -> SplitSpec:
        return self._trainings[0].inputs[0].spec

    @property
    def _table(self) -> Job[Any]:
        return self._trainings[0].inputs[0].inputs[0]

    @cached_property
    def _rows(self) -> FoldedTable:
        shared = self._split.model_dump(include=set(FoldedTable.model_fields))
        return FoldedTable(**shared, folds=self.parameters.assessment.folds)

    @property
    def _threat(self) -> Threat:
        return self.parameters.settings(self._split.dataset).full_threat

    @cached_property
    def _reference(self) -> str:
        listed = (job.spec.method for job in self._trainings if job.spec.model == _NO_INPUTS)
        # No method's name can start with an underscore.
        return next(listed, "_" * (_NO_INPUTS in self.parameters.methods) + _NO_INPUTS)

    @cached_property
    def _pairs(self) -> dict[str, tuple[Job[CrossFitSpec], Job[CrossScoreSpec]]]:
        # Without the block's seeds and folder, so that other seeds or shares fit nothing again.
        apart = {"seeds": (0,), "split": Path()}
        pairs = {
            job.spec.method: self._pair(job.spec.model_copy(update=apart), job.cost / len(job.spec.seeds))
            for job in self._trainings
        }
        if self._reference not in pairs:
            named = {"dataset": self._split.dataset, "method": self._reference, "model": _NO_INPUTS}
            fit = TrainSpec.model_validate(named | apart | {"competing": bool(self._split.competing)})
            pairs[self._reference] = self._pair(fit, 0.1)
        return pairs

    def _pair(self, fit: TrainSpec, cost: float) -> tuple[Job[CrossFitSpec], Job[CrossScoreSpec]]:
        """`cost` is that of one model."""
        rows, table = self._rows, self._table
        models = 1 + rows.folds + math.comb(rows.folds, 2)
        spec = CrossFitSpec(rows=rows, fit=fit, impute=self._split.impute, scale=self._split.scale)
        fitting = Job(spec, [table], self.project, rows=table.rows, cost=models * cost)
        scoring = CrossScoreSpec(rows=rows, fit=fit, models=fitting.folder, threat=self._threat)
        return fitting, Job(
            scoring, [table, fitting], self.project, rows=table.rows, cost=1 + table.rows / 5000
        )


def _complexity(train: Job[TrainSpec]) -> tuple[int, bool, float]:
    model = train.spec.model
    if model in _READABLE:
        return _READABLE.index(model), any(train.spec.tried("defence")), train.cost
    return len(_READABLE), False, train.cost
