"""The tables and the report of stored scores, as today's code draws them."""

import shutil
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from robustsurv.benchmark.paths import run_folder, study_folder
from robustsurv.benchmark.running.folders import files_under
from robustsurv.benchmark.running.lock import locked
from robustsurv.benchmark.running.publishing import publish, summary_places
from robustsurv.benchmark.specs.summaries import ReportSpec
from robustsurv.benchmark.stages.tables import write_summaries
from robustsurv.benchmark.summary.results import Results
from robustsurv.errors import InputError
from robustsurv.registry import STUDIES
from robustsurv.report.build import report

_SCORES = "metrics.parquet"


def redraw(results: Path, descriptions: list[Path], out: Path) -> Path:
    """Both folders are absolute. Nothing in `out` changes until everything is drawn."""
    if out.exists() and any(out.iterdir()) and not (out / _SCORES).exists():
        raise InputError(f"{out} holds other files than a run's results. Give a new or an empty folder.")
    studies = {name: study_folder(results, name) for name in STUDIES}
    spec = ReportSpec(
        tables=results,
        descriptions=descriptions,
        recommendation=results if (results / "recommendation.json").is_file() else None,
        studies={name: folder for name, folder in studies.items() if (folder / "study.json").is_file()},
    )
    with TemporaryDirectory() as scratch:
        drawn = {rule: Path(scratch, rule) for rule in ("tables", "report")}
        for folder in drawn.values():
            folder.mkdir()
        write_summaries(Results.read(results / _SCORES), drawn["tables"])
        shutil.copyfile(results / _SCORES, drawn["tables"] / _SCORES)  # its bytes lead to the stored jobs
        report(spec, drawn["report"])
        out.mkdir(parents=True, exist_ok=True)
        kept = [_SCORES] if out.samefile(results) else []
        root = run_folder(out)
        with locked(root), chdir(root):
            home = out.relative_to(root)
            for rule, folder in drawn.items():
                names = [file.relative_to(folder).as_posix() for file in files_under(folder)]
                places = [place for place in summary_places(rule, home) if place.name not in kept]
                publish(folder, [name for name in names if name not in kept], home, places)
    return out / "report.html"
