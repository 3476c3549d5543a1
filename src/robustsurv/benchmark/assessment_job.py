"""The job behind ``recommend: true``, and the parameters of a run beside ``robustsurv assess``."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from robustsurv.assessment.settings import Design, Question
from robustsurv.benchmark.job import Job
from robustsurv.benchmark.schema import Parameters
from robustsurv.benchmark.specs.base import Dependencies, Spec
from robustsurv.benchmark.specs.data import SplitSpec
from robustsurv.methods.settings import PluginTraits, Settings


class RecommendSpec(Spec):
    """An assessment of one dataset. It makes its own folds, and reads none of the splits.

    Attributes:
        file, options: A user's file, and how to read it. Its subgroups need columns that are no features.
        table: Or else the stored table of the catalogue.
        events, competing, drop, time_divisor: As in `SplitSpec`.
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
    design: Design
    question: Question
    page: str
    benchmark_page: str | None
    templates: dict[str, str]

    @property
    def dependencies(self) -> Dependencies:
        methods = self.design.candidates.values()
        return Dependencies("recommend", tuple(code for each in methods for code in each.training_code))


def recommend_job(
    parameters: Parameters,
    traits: Mapping[str, PluginTraits],
    split: Job[SplitSpec],
    project: Path,
    templates: dict[str, str],
) -> Job[RecommendSpec]:
    """`split` is any of the dataset's, which says how its table is read."""
    (table,), dataset, asked = split.inputs, split.spec.dataset, parameters.assessment
    design = parameters.design(parameters.settings(dataset), traits, bool(split.spec.competing))
    rows = {**table.given, "options": table.spec.options} if table.given else {"table": table.folder}
    spec = RecommendSpec(
        **rows,
        **split.spec.model_dump(include={"events", "competing", "drop", "time_divisor"}),
        design=design,
        question=asked.question.model_copy(update={"cohort_name": asked.cohort_name or dataset}),
        page=parameters.pages["recommend"],
        benchmark_page=parameters.pages["report"] if parameters.report else None,
        templates=templates,
    )
    fits = math.comb(design.folds + 1, 2) * sum(each.cost for each in design.candidates.values())
    cost = 3 + fits * (0.5 + table.rows / 4000)
    return Job(spec, [] if table.given else [table], project, given=table.given, rows=table.rows, cost=cost)


def side_tables(settings: Settings, competing: bool, changes: Mapping[str, Any]) -> dict[str, Any]:
    """The keys of params.yaml that an assessment lacks, with the user's `changes` to them.

    By default there is one split, scored under the errors that were stated.
    """
    eps = settings.training.eps
    attacked = eps or changes.get("eps", [0]) != [0]
    sizes = [0, eps] if settings.threat.exact_numbers else [0, eps / 2, eps, 2 * eps]
    return {
        "seeds": 1,
        # The tables need an attack, and at eps 0 any gives the clean scores.
        "attacks": ["fgsm", "strongest", "certified"] if attacked else ["random"],
        "eps": sizes if eps else [0],
        "metrics": ["concordance", "ibs", *([] if competing else ["nll"])],
        "report": False,
        "recommend": True,
        **changes,
    }
