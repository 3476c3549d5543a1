"""From parameters to jobs: the datasets', the studies' and the summaries. No numeric library is imported."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from robustsurv.benchmark.dataset_jobs import DatasetPlanner, check_threats, existing_file
from robustsurv.benchmark.job import Job
from robustsurv.benchmark.parameters import Parameters
from robustsurv.benchmark.paths import PACKAGE, PUBLISHED, study_folder
from robustsurv.benchmark.plugins import plugin_traits
from robustsurv.benchmark.specs.assessment import RecommendSpec
from robustsurv.benchmark.specs.study import StudySpec
from robustsurv.benchmark.specs.summaries import MethodInput, ReportSpec, TablesSpec
from robustsurv.checksums import file_checksum
from robustsurv.data.files.options import split_sheet
from robustsurv.methods.settings import PluginTraits
from robustsurv.registry import FAULTS, METRICS, STUDIES

Jobs = list[Job[Any]]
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
    scored: Jobs
    studies: list[Job[StudySpec]]
    shown: list[Job[StudySpec]]
    summariser: "SummaryPlanner"

    @cached_property
    def summaries(self) -> Jobs:
        return self.summaries_without(())

    def summaries_without(self, unfinished: Collection[Job[Any]]) -> Jobs:
        """The tables, and the recommendation and the pages if they are asked for."""
        return self.summariser.jobs({job.key for job in unfinished})

    @property
    def benchmark(self) -> Jobs:
        return [*self.scored, *self.shown, *self.summaries]

    @property
    def models(self) -> Jobs:
        return [job for job in self.scored if job.rule in ("download", "split", "train")]

    @cached_property
    def jobs(self) -> Jobs:
        return [*self.scored, *self.studies, *self.summaries]

    @property
    def destinations(self) -> dict[Job[Any], Path]:
        """The folder in which each summary and study is published."""
        studies = {job: study_folder(self.results, job.name) for job in self.studies}
        return studies | dict.fromkeys(self.summaries, self.results)

    def goal(self, name: str) -> Jobs:
        return getattr(self, name)


def make_plan(
    parameters: Parameters, results: Path, project: Path | None = None, against: Path | None = None
) -> Plan:
    """In the folder of the run. The summaries go to `results`, and plug-ins come from `project`.

    `against` is a file of another run's scores, among which the summaries set these.
    """
    project = project or Path.cwd()
    check_threats(parameters)
    uses = parameters.plugin_uses(parameters.attacks, parameters.metrics) + parameters.fault_plugins
    traits = plugin_traits(uses, project)
    planners = [DatasetPlanner(name, parameters, traits, project) for name in parameters.datasets]
    jobs = [job for planner in planners for job in planner.jobs()]
    studies = [_study(name, options) for name, options in parameters.studies.items()]
    present = {job: study_folder(results, job.name) for job in studies}
    present = {job: folder for job, folder in present.items() if (folder / "study.json").is_file()}
    shown = [job for job in present if job.is_done()]
    folders = {job.name: folder for job, folder in present.items() if job not in shown}
    summariser = SummaryPlanner(parameters, traits, project, jobs, shown, folders, against)
    return Plan(parameters, results, jobs, studies, shown, summariser)


def _study(name: str, options: dict[str, Any]) -> Job[StudySpec]:
    given = {}
    if isinstance(options.get("file"), str):
        given["file"] = existing_file(options["file"], f"studies.{name}.file")
        options = options | {"file": given["file"].name}  # so that moving it reruns nothing
    return Job(StudySpec(study=name, options=options, **given), given=given, cost=STUDIES[name].cost)


@dataclass(frozen=True)
class SummaryPlanner:
    """What the summaries are made from.

    Attributes:
        scored: The datasets' jobs.
        studies: Finished studies for the report.
        study_folders: Those of which only the published files are at hand, as in a fresh clone.
    """

    parameters: Parameters
    traits: Mapping[str, PluginTraits]
    project: Path
    scored: Jobs
    studies: Jobs
    study_folders: Mapping[str, Path]
    against: Path | None

    def jobs(self, unfinished: Collection[str]) -> Jobs:
        """Without the jobs that have these keys, the summaries say what is missing, and get other keys."""
        finished = [job for job in self.scored if job.key not in unfinished]
        jobs = [self._tables(finished)]
        if self.parameters.recommend:
            jobs.append(self._recommend())
        if self.parameters.report:
            jobs.append(self._report([*finished, *(job for job in jobs if job.key not in unfinished)]))
        return jobs

    def _tables(self, finished: Jobs) -> Job[Any]:
        parameters, kept = self.parameters, set(finished)

        def described(job: Job[Any]) -> MethodInput:
            fields = job.spec.model_dump(include={"dataset", "method", "seeds"})
            return MethodInput(name=job.name, folder=job.folder if job in kept else None, **fields)

        spec = TablesSpec(
            splits=[job.folder for job in _of("split", finished)],
            trainings=list(map(described, _of("train", finished))),
            sweeps=list(map(described, _of("sweep", self.scored))),
            faults=list(map(described, _of("faults", self.scored))),
            attacks=parameters.attacks,
            eps=parameters.eps,
            metrics=parameters.metrics,
            provenance=self.provenance(),
            published=_checksums(PUBLISHED, "*.csv"),
            against=self.against,
        )
        rules = "split", "train", "sweep", "faults"
        given = {"against": self.against} if self.against else {}
        return Job(spec, [job for rule in rules for job in _of(rule, finished)], given=given, cost=2)

    def provenance(self) -> dict[str, Any]:
        """What is known of the run before it starts."""
        scored = [job for job in self.scored if job.rule != "describe"]
        codes = {id(job.code): job.code for job in scored}.values()
        metrics: dict[str, Any] = {
            name: self.traits.get(f"per_metric.{name}") or METRICS[name]
            for name in (*self.parameters.metrics, *self.parameters.fault_metrics)
        }
        provenance = {
            "parameters": recorded_parameters(self.parameters),
            "metrics": {
                name: {"label": each.label, "higher_is_better": each.higher_is_better}
                for name, each in metrics.items()
            },
            "libraries": dict(sorted(item for code in codes for item in code.libraries.items())),
            "code": dict(sorted(item for code in codes for item in code.meanings.items())),
        }
        if self.parameters.faults:
            provenance["faults"] = {
                name: {
                    "label": FAULTS[name].label if name in FAULTS else name,
                    "size": self.parameters.fault_size(name, self.traits),
                }
                for name in self.parameters.faults
            }
        return provenance | ({"plugins": self._plugins()} if self.traits else {})

    def _plugins(self) -> dict[str, dict[str, str]]:
        def described(*keys: str) -> str | None:
            places = [place for key in keys for place in self.traits if place.partition(" ")[0] == key]
            found = [self.traits[place].description for place in places]
            return " ".join(filter(None, found)) if found else None

        parameters = self.parameters
        words = {
            "methods": {
                n: described(f"per_method.{n}.model", f"per_method.{n}.defence") for n in parameters.methods
            },
            "attacks": {name: described(f"per_attack.{name}") for name in parameters.attacks},
            "faults": {name: described(f"per_fault.{name}") for name in parameters.faults},
            "metrics": {name: described(f"per_metric.{name}") for name in parameters.metrics},
        }
        return {
            kind: {name: text for name, text in own.items() if text is not None}
            for kind, own in words.items()
            if own or kind != "faults"
        }

    def _recommend(self) -> Job[RecommendSpec]:
        parameters, split = self.parameters, _of("split", self.scored)[0]  # which says how the table is read
        (table,), dataset, asked = split.inputs, split.spec.dataset, parameters.assessment
        design = parameters.design(parameters.settings(dataset), self.traits, bool(split.spec.competing))
        rows = (
            {"file": table.given["file"], "options": table.spec.options}
            if table.given
            else {"table": table.folder}
        )
        given, (pairs, sheet) = dict(table.given), split_sheet(asked.replicates or "")
        if pairs:
            given["replicates"] = existing_file(pairs, "assessment.replicates")
        spec = RecommendSpec(
            **rows,
            **asked.model_dump(include={"uncertainty", "reference"}),
            replicates=given.get("replicates"),
            sheet=sheet,
            **split.spec.model_dump(include={"events", "competing", "drop", "time_divisor"}),
            design=design,
            question=asked.question.model_copy(update={"cohort_name": asked.cohort_name or dataset}),
            page=parameters.pages["recommend"],
            benchmark_page=parameters.pages["report"] if parameters.report else None,
            templates=_templates(),
        )
        fits = math.comb(design.folds + 1, 2) * sum(each.cost for each in design.candidates.values())
        cost = 3 + fits * (0.5 + table.rows / 4000)
        inputs = [] if table.given else [table]
        return Job(spec, inputs, self.project, given=given, rows=table.rows, cost=cost)

    def _report(self, finished: Jobs) -> Job[Any]:
        tables, choice, described = (_of(rule, finished) for rule in ("tables", "recommend", "describe"))
        folders = {job.name: job.folder for job in self.studies} | dict(self.study_folders)
        spec = ReportSpec(
            tables=tables[0].folder if tables else None,
            descriptions=[job.folder for job in described],
            recommends=self.parameters.recommend,
            recommendation=choice[0].folder if choice else None,
            studies={name: folders[name] for name in self.parameters.studies if name in folders},
            templates=_templates(),
            page=self.parameters.pages["report"],
        )
        given = {f"study/{name}": folder for name, folder in self.study_folders.items()}
        inputs = [*tables, *choice, *described, *self.studies]
        return Job(spec, inputs, given=given, cost=4 * len(self.parameters.datasets))


def _of(rule: str, jobs: Jobs) -> Jobs:
    return [job for job in jobs if job.rule == rule]


def recorded_parameters(parameters: Parameters) -> dict[str, Any]:
    """The parameters that bear on this run's scores, as the results record them."""
    shown = parameters.model_dump(mode="json", exclude={"studies", "report", "recommend", "assessment"})
    # What is left to each model has no one value. The training jobs record those that were used.
    shown["training"] = parameters.training.model_dump(mode="json", exclude_none=True)
    # Without their paths: moving a file changes no score, and a summary may be published.
    shown["files"] = {
        name: file.model_dump(mode="json", exclude={"path"}, exclude_defaults=True)
        for name, file in parameters.files.items()
        if name in parameters.datasets
    }
    for kind in ("dataset", "method", "attack", "fault", "metric"):
        given, used = getattr(parameters, f"per_{kind}"), getattr(parameters, f"{kind}s")
        shown[f"per_{kind}"] = {
            name: given[name].model_dump(mode="json", exclude_unset=True) for name in used if name in given
        }
    if not parameters.faults:
        del shown["faults"], shown["fault_multiples"]
    optional = "per_attack", "per_fault", "per_metric"
    return {key: value for key, value in shown.items() if value or key not in optional}


def _templates() -> dict[str, str]:
    return _checksums(PACKAGE, "**/templates/*")


def _checksums(folder: Path, pattern: str) -> dict[str, str]:
    return {path.name: file_checksum(path) for path in sorted(folder.glob(pattern)) if path.is_file()}
