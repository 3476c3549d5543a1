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
LOGS = Path("logs")
SCRATCH = Path(".snakemake/robustsurv")
