"""Where the package keeps the workflow, and where a run keeps its work."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from robustsurv.pages.own_files import APART, EQUATION

PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the Snakefile, rules, scripts, presets and profiles inside the package.
WORKFLOW = PACKAGE / "workflow" if (PACKAGE / "workflow").is_dir() else PACKAGE.parents[1]
PUBLISHED = PACKAGE / "published"

# Relative to the folder of a run.
PIPELINE = Path("dvc.yaml")
RESULTS = Path("results")
# DVC owns the two stores. Beside each, a folder with dvc.yaml keeps the jobs that it has not recorded.
RECORDED, UNRECORDED = "store", "unrecorded"
DATA_STORE, RESULT_STORE = Path("data", RECORDED), RESULTS / RECORDED
STORES = (DATA_STORE.with_name(UNRECORDED), RESULT_STORE.with_name(UNRECORDED), DATA_STORE, RESULT_STORE)
SET_ASIDE = RESULTS / "set-aside"
LOGS = Path("logs")
SNAKEMAKE_LOG = LOGS / "snakemake.log"
SCRATCH = Path(".snakemake/robustsurv")
# Unfinished files. Each run starts by emptying it.
WORK = SCRATCH / "work"
# The latest fits of an assessment, so that another question trains nothing.
FITS = SCRATCH / "fits"
# In a summary's folder of the store: what is about single patients, and so is never published.
PRIVATE = Path("private")
FINDINGS = "findings.json"
# In the results folder: what a finished benchmark prints.
LEADERS = Path("tables/leaders.txt")
# The cohort's page and the benchmark's. Whichever a run is for is report.html.
_PAGE_BESIDE = {"cohort.html": "report.html", "report.html": "benchmark.html"}
PAGE_NAMES = sorted({*_PAGE_BESIDE, *_PAGE_BESIDE.values()})


class Summary(NamedTuple):
    """What a summary publishes in the results folder, under names that do not change.

    Attributes:
        data: Files for programs.
        shown: Files for people, which ``snakemake --report`` includes.
        folders: Only the job knows which files they hold.
        optional: Files and folders that the job may not write.
    """

    data: tuple[str, ...] = ()
    shown: tuple[str, ...] = ()
    folders: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()

    @property
    def main(self) -> str:
        """The file that stands for them all."""
        return (self.data + self.shown)[0]

    @property
    def names(self) -> list[str]:
        return [*sorted(self.data + self.shown + self.folders), *self.optional]


SUMMARIES = {
    "tables": Summary(
        data=("metrics.parquet", "metrics.json", "provenance.json"),
        shown=("headline.csv", "ranks.csv", "summary.md"),
        folders=("plots", "tables"),
    ),
    "recommend": Summary(
        data=("model", FINDINGS), shown=("recommendation.json", "cohort.html"), optional=(APART, EQUATION)
    ),
    "report": Summary(shown=("report.html",), folders=("figures",)),
}


def page_names(cohort_page: str) -> dict[str, str]:
    """By rule, if the cohort's page has this name."""
    return {"recommend": cohort_page, "report": _PAGE_BESIDE[cohort_page]}


def summary_of(rule: str, page: str | None = None) -> Summary:
    """`page` names the page of a rule that writes one."""
    summary = SUMMARIES[rule]
    return summary._replace(shown=(*summary.shown[:-1], page)) if page in PAGE_NAMES else summary


def public(rule: str, files: Mapping[str, str]) -> dict[str, str]:
    """Those of a summary's or a study's `files` that are published."""
    hidden = f"{PRIVATE}/" if rule in SUMMARIES else ()
    return {name: checksum for name, checksum in files.items() if not name.startswith(hidden)}


def in_store(name: str, folder: Path) -> Path:
    """Where a job's `folder` lies if it is `RECORDED`, or `UNRECORDED`."""
    return Path(folder.parts[0], name, *folder.parts[2:])


def run_folder(results: Path) -> Path:
    """The folder of the run that an absolute results folder belongs to. A copy stands for itself."""
    return next(
        (folder.parent for folder in (results, results.parent) if folder.name == RESULTS.name), results
    )


def study_folder(results: Path, name: str) -> Path:
    """Where a study is published."""
    return results / "studies" / name


def import_folders(project: Path) -> list[str]:
    """Where plug-ins are looked for, before the environment."""
    return [str(project), str(project / "src")]


def python_environment() -> dict[str, str]:
    """For a process that we start: it imports this copy of the package, and nothing from its own folder."""
    checkout = [PACKAGE.parent] if PACKAGE.parent.name == "src" else []
    given = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    paths = dict.fromkeys(str(path.resolve()) for path in (*checkout, *map(Path, given)))
    return {**os.environ, "PYTHONSAFEPATH": "1"} | ({"PYTHONPATH": os.pathsep.join(paths)} if paths else {})
