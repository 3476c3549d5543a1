"""The jobs that choose a model for one dataset. They make their own folds, and read none of the splits."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from robustsurv.benchmark.specs.base import Dependencies, Spec
from robustsurv.benchmark.specs.train import TrainSpec
from robustsurv.threat import Threat


class FoldedTable(BaseModel, frozen=True):
    """A stored table, dealt into `folds`. The other fields are those of `SplitSpec`."""

    table: Path
    events: tuple[int, ...]
    competing: tuple[int, ...] = ()
    drop: dict[str, str]
    time_divisor: float
    folds: int


class CandidateSpec(Spec):
    """A job on one method. `fit` says how it is trained; its seeds and split play no part."""

    rows: FoldedTable
    fit: TrainSpec

    @property
    def dataset(self) -> str:
        return self.fit.dataset

    @property
    def name(self) -> str:
        return f"{self.dataset}/{self.fit.method}"


class CrossFitSpec(CandidateSpec):
    """Fits the method on all rows, without each fold, and without each two folds."""

    rule = "crossfit"

    impute: Literal["mean", "median", "knn"]
    scale: Literal["standard", "minmax"]

    @property
    def dependencies(self) -> Dependencies:
        return self.fit.dependencies._replace(script="crossfit")


class CrossScoreSpec(CandidateSpec):
    """Scores each of the `models` on the folds that it did not see. The `threat` is at its full size."""

    rule = "crossscore"

    models: Path
    threat: Threat

    @property
    def dependencies(self) -> Dependencies:
        return Dependencies("crossscore", self.fit.model_code, self.fit.unused)


class Candidate(BaseModel, frozen=True):
    """A method with the folders of its two jobs."""

    fit: TrainSpec
    models: Path
    scores: Path


class RecommendSpec(Spec):
    """Choosing among the `candidates` whose jobs finished. `challengers` to `by` are keys of ``assessment``.

    Attributes:
        methods: Those that may be saved, simplest first, finished or not.
        reference: The candidate that ignores the inputs. It need not be one of `methods`.
        file, options: The user's file and how to read it, if `by` names a column.
    """

    rule = "recommend"

    rows: FoldedTable
    candidates: list[Candidate]
    methods: list[str]
    reference: str
    threat: Threat
    challengers: list[str] = []
    at: float | None = None
    threshold: float | None = None
    time_unit: str | None = None
    outcome_name: str | None = None
    by: list[str] = []
    file: Path | None = None
    options: dict[str, Any] = {}

    @property
    def dependencies(self) -> Dependencies:
        named = (code for each in self.candidates for code in each.fit.model_code)
        return Dependencies("recommend", tuple(named))


class FindingsSpec(Spec):
    """The cohort's page, from the folder of a `recommendation`.

    Attributes:
        code: What the candidates' models need in order to be opened.
        page: Its file's name. It links to the `benchmark_page`, if the run has one.
        templates: Their checksums.
    """

    rule = "findings"

    recommendation: Path
    code: tuple[tuple[str, str], ...]
    cohort_name: str
    outcome_name: str | None
    page: str
    benchmark_page: str | None
    templates: dict[str, str]

    @property
    def dependencies(self) -> Dependencies:
        return Dependencies("findings", self.code)
