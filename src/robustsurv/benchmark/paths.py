"""Where the package keeps the workflow, and where a run keeps its work."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the Snakefile, rules, scripts, presets and profiles inside the package.
WORKFLOW = PACKAGE / "workflow" if (PACKAGE / "workflow").is_dir() else PACKAGE.parents[1]
PUBLISHED = PACKAGE / "published"

# Relative to the folder of a run.
DATA_STORE = Path("data/store")
RESULT_STORE = Path("results/store")
RESULTS = Path("results")
SET_ASIDE = RESULTS / "set-aside"
LOGS = Path("logs")
SNAKEMAKE_LOG = LOGS / "snakemake.log"
SCRATCH = Path(".snakemake/robustsurv")

# What each summary publishes in the results folder, under names that do not change.
SUMMARIES = {
    "tables": (
        "headline.csv",
        "metrics.json",
        "metrics.parquet",
        "plots",
        "provenance.json",
        "ranks.csv",
        "summary.md",
        "tables",
    ),
    "recommend": ("model", "recommendation.json"),
    "report": ("figures", "report.html"),
}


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
