"""The jobs that sum a run up: the tables, the recommendation and the pages."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from robustsurv.benchmark.assessment_jobs import AssessmentPlanner
from robustsurv.benchmark.job import Job
from robustsurv.benchmark.paths import PACKAGE, PUBLISHED
from robustsurv.benchmark.plugins import Facts
from robustsurv.benchmark.schema import Parameters
from robustsurv.benchmark.specs.summaries import MethodInput, ReportSpec, TablesSpec
from robustsurv.checksums import file_checksum
from robustsurv.registry import METRICS

Jobs = list[Job[Any]]


@dataclass(frozen=True)
class SummaryPlanner:
    """What the summaries are made from.

    Attributes:
        scored: The datasets' jobs.
        assessor: Plans the recommendation, if one is asked for.
        studies: Finished studies for the report.
        study_folders: Those of which only the published files are at hand, as in a fresh clone.
    """

    parameters: Parameters
    facts: Mapping[str, Facts]
    project: Path
    scored: Jobs
    assessor: AssessmentPlanner | None
    studies: Jobs
    study_folders: Mapping[str, Path]

    def jobs(self, unfinished: Collection[str]) -> Jobs:
        """Without the jobs that have these keys, the summaries say what is missing, and get other keys."""
        finished = [job for job in self.scored if job.key not in unfinished]
        jobs = [self._tables(finished)]
        if self.assessor and (choice := self.assessor.recommend(unfinished)):
            jobs.append(choice)
            if choice.key not in unfinished:
                jobs.append(self.assessor.findings(choice, _templates()))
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
            attacks=parameters.attacks,
            eps=parameters.eps,
            metrics=parameters.metrics,
            provenance=self._provenance(),
            published=_checksums(PUBLISHED, "*.csv"),
        )
        return Job(spec, [job for rule in ("split", "train", "sweep") for job in _of(rule, finished)], cost=2)

    def _provenance(self) -> dict[str, Any]:
        scored = [job for job in self.scored if job.rule != "describe"]
        codes = {id(job.code): job.code for job in scored}.values()
        metrics: dict[str, Any] = {
            name: self.facts.get(f"per_metric.{name}") or METRICS[name] for name in self.parameters.metrics
        }
        provenance = {
            "parameters": _shown(self.parameters),
            "metrics": {
                name: {"label": each.label, "higher_is_better": each.higher_is_better}
                for name, each in metrics.items()
            },
            "libraries": dict(sorted(item for code in codes for item in code.libraries.items())),
            "code": dict(sorted(item for code in codes for item in code.meanings.items())),
        }
        return provenance | ({"plugins": self._plugins()} if self.facts else {})

    def _plugins(self) -> dict[str, dict[str, str]]:
        def described(*keys: str) -> str | None:
            places = [place for key in keys for place in self.facts if place.partition(" ")[0] == key]
            found = [self.facts[place].description for place in places]
            return " ".join(filter(None, found)) if found else None

        parameters = self.parameters
        words = {
            "methods": {
                n: described(f"per_method.{n}.model", f"per_method.{n}.defence") for n in parameters.methods
            },
            "attacks": {name: described(f"per_attack.{name}") for name in parameters.attacks},
            "metrics": {name: described(f"per_metric.{name}") for name in parameters.metrics},
        }
        return {
            kind: {name: text for name, text in own.items() if text is not None}
            for kind, own in words.items()
        }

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


def _shown(parameters: Parameters) -> dict[str, Any]:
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
    for kind in ("dataset", "method", "attack", "metric"):
        given, used = getattr(parameters, f"per_{kind}"), getattr(parameters, f"{kind}s")
        shown[f"per_{kind}"] = {
            name: given[name].model_dump(mode="json", exclude_unset=True) for name in used if name in given
        }
    return {key: value for key, value in shown.items() if value or key not in ("per_attack", "per_metric")}


def _templates() -> dict[str, str]:
    return _checksums(PACKAGE, "**/templates/*")


def _checksums(folder: Path, pattern: str) -> dict[str, str]:
    return {path.name: file_checksum(path) for path in sorted(folder.glob(pattern)) if path.is_file()}
