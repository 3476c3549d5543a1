"""The job behind ``recommend: true``."""

from pathlib import Path
from typing import Any, Literal

from robustsurv.assessment.settings import AssessmentDesign, Question
from robustsurv.benchmark.specs.base import Dependencies, Spec


class RecommendSpec(Spec):
    """An assessment of one dataset. It makes its own folds, and reads none of the splits.

    Attributes:
        file, options: A user's file, and how to read it. Its subgroups need columns that are no features.
        table: Or else the stored table of the catalogue.
        events, competing, drop, time_divisor: As in `SplitSpec`.
        uncertainty, replicates, sheet, reference: The options on random errors.
        page: The name of its page, which links to the `benchmark_page` if the run has one.
        templates: Their checksums.
    """

    rule = "recommend"

    file: Path | None = None
    options: dict[str, Any] = {}
    table: Path | None = None
    events: tuple[int, ...]
    competing: tuple[int, ...]
    drop: dict[str, str]
    time_divisor: float
    design: AssessmentDesign
    question: Question
    uncertainty: dict[str, Any] | None = None
    replicates: Path | None = None
    sheet: str | None = None
    reference: Literal["first", "second"] | None = None
    page: str
    benchmark_page: str | None
    templates: dict[str, str]

    @property
    def dependencies(self) -> Dependencies:
        methods = self.design.candidates.values()
        return Dependencies("recommend", tuple(code for each in methods for code in each.training_code))
