"""From parameters to jobs. Nothing here imports a numeric library."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from robustsurv.benchmark.assessment_jobs import AssessmentPlanner
from robustsurv.benchmark.dataset_jobs import DatasetPlanner, existing_file
from robustsurv.benchmark.job import Job
from robustsurv.benchmark.paths import study_folder
from robustsurv.benchmark.plugins import Question, ask
from robustsurv.benchmark.schema import Parameters
from robustsurv.benchmark.specs.base import is_plugin
from robustsurv.benchmark.specs.study import StudySpec
from robustsurv.benchmark.summary_jobs import SummaryPlanner
from robustsurv.benchmark.threat_columns import check_threats
from robustsurv.registry import STUDIES

GOALS = ("benchmark", "studies", "models")


@dataclass(frozen=True)
class Plan:
    """Every job of a run. Each list has inputs before the jobs that read them.

    Attributes:
        scored: The datasets' jobs.
        shown: The finished studies whose folders are in `results`. The benchmark keeps them published.
    """

    parameters: Parameters
    results: Path
    scored: list[Job[Any]]
    studies: list[Job[StudySpec]]
    shown: list[Job[StudySpec]]
    summariser: SummaryPlanner

    @cached_property
    def summaries(self) -> list[Job[Any]]:
        return self.summaries_without(())

    def summaries_without(self, unfinished: Collection[Job[Any]]) -> list[Job[Any]]:
        """The tables, and the recommendation and the pages if they are asked for."""
        return self.summariser.jobs({job.key for job in unfinished})

    @property
    def benchmark(self) -> list[Job[Any]]:
        return [*self.scored, *self.shown, *self.summaries]

    @property
    def models(self) -> list[Job[Any]]:
        return [job for job in self.scored if job.rule in ("download", "split", "train")]

    @cached_property
    def jobs(self) -> list[Job[Any]]:
        return [*self.scored, *self.studies, *self.summaries]

    @property
    def destinations(self) -> dict[Job[Any], Path]:
        """The folder in which each summary and study is published."""
        studies = {job: study_folder(self.results, job.name) for job in self.studies}
        return studies | dict.fromkeys(self.summaries, self.results)

    def goal(self, name: str) -> list[Job[Any]]:
        return getattr(self, name)


def make_plan(parameters: Parameters, results: Path, project: Path | None = None) -> Plan:
    """In the folder of the run. The summaries go to `results`, and plug-ins come from `project`."""
    project = project or Path.cwd()
    check_threats(parameters)
    facts = ask(_questions(parameters), project)
    planners = [DatasetPlanner(name, parameters, facts, project) for name in parameters.datasets]
    jobs = [job for planner in planners for job in planner.jobs()]
    assessor = AssessmentPlanner(parameters, project, jobs) if parameters.recommend else None
    studies = [_study(name, options) for name, options in parameters.studies.items()]
    present = {job: study_folder(results, job.name) for job in studies}
    present = {job: folder for job, folder in present.items() if (folder / "study.json").is_file()}
    shown = [job for job in present if job.is_done()]
    folders = {job.name: folder for job, folder in present.items() if job not in shown}
    summariser = SummaryPlanner(parameters, facts, project, jobs, assessor, shown, folders)
    scored = [*jobs, *(assessor.jobs if assessor else ())]
    return Plan(parameters, results, scored, studies, shown, summariser)


def _questions(parameters: Parameters) -> list[Question]:
    questions = []
    for name in parameters.methods:
        method, place = parameters.method(name), f"per_method.{name}"
        defences = filter(is_plugin, method.defences)
        questions += [
            Question(place=f"{place}.defence ({each})", kind="defence", source=each) for each in defences
        ]
        if is_plugin(str(method.model)):
            first = {option: values[0] for grid in method.grids[:1] for option, values in grid.items()}
            options = method.options | first
            options |= {"defence": method.defences[0]} if method.defences else {}
            questions.append(
                Question(place=f"{place}.model", kind="model", source=str(method.model), options=options)
            )
    terms = [term for name in parameters.methods for term in parameters.method(name).select or ()]
    for kind in ("attack", "metric"):
        names = dict.fromkeys([*getattr(parameters, f"{kind}s"), *(getattr(term, kind) for term in terms)])
        questions += [
            Question(place=f"per_{kind}.{each.name}", kind=kind, source=each.source, options=each.options)
            for each in (parameters.choice(kind, name) for name in names)
            if is_plugin(each.source)
        ]
    return questions


def _study(name: str, options: dict[str, Any]) -> Job[StudySpec]:
    given = {}
    if isinstance(options.get("file"), str):
        given["file"] = existing_file(options["file"], f"studies.{name}.file")
        options = options | {"file": given["file"].name}  # so that moving it reruns nothing
    return Job(StudySpec(study=name, options=options, **given), given=given, cost=STUDIES[name].cost)
