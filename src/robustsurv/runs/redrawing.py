"""The tables and the pages of stored scores, as today's code draws them."""

import shutil
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from robustsurv.assessment.page.folder import read_record, redraw_page
from robustsurv.benchmark.paths import FINDINGS, page_names, run_folder, study_folder
from robustsurv.benchmark.running.folders import files_under
from robustsurv.benchmark.running.lock import locked
from robustsurv.benchmark.running.publishing import publish, summary_places
from robustsurv.benchmark.specs.summaries import ReportSpec
from robustsurv.benchmark.stages.tables import write_summaries
from robustsurv.benchmark.summary.results import Results
from robustsurv.errors import InputError
from robustsurv.registry import STUDIES
from robustsurv.report.build import report, write_pdfs

_SCORES = "metrics.parquet"


def redraw(results: Path, descriptions: list[Path], out: Path, pdf: bool = False) -> Path:
    """Both folders are absolute. Nothing in `out` changes until everything is drawn."""
    if out.exists() and any(out.iterdir()) and not (out / _SCORES).exists():
        raise InputError(f"{out} holds other files than a run's results. Give a new or an empty folder.")
    studies = {name: study_folder(results, name) for name in STUDIES}
    record = read_record(results)
    pages = page_names(record["page"]) if record else {"report": "report.html"}
    spec = ReportSpec(
        page=pages["report"],
        tables=results,
        descriptions=descriptions,
        recommendation=results if (results / "recommendation.json").is_file() else None,
        studies={name: folder for name, folder in studies.items() if (folder / "study.json").is_file()},
    )
    if record and record["page"] == "report.html" and not (record["benchmark_page"] or pdf):
        del pages["report"]  # an assessment has the benchmark's page only on request
    with TemporaryDirectory() as scratch:
        drawn = {rule: Path(scratch, rule) for rule in ("tables", *pages)}
        for folder in drawn.values():
            folder.mkdir()
        write_summaries(Results.read(results / _SCORES), drawn["tables"])
        shutil.copyfile(results / _SCORES, drawn["tables"] / _SCORES)  # its bytes lead to the stored jobs
        if "report" in pages:
            report(spec, drawn["report"])
        if pdf:
            write_pdfs(spec, drawn["report"])
        if record:
            shutil.copyfile(results / FINDINGS, drawn["findings"] / FINDINGS)
            redraw_page(record, drawn["findings"])
        out.mkdir(parents=True, exist_ok=True)
        kept = [_SCORES] if out.samefile(results) else []
        root = run_folder(out)
        with locked(root), chdir(root):
            home = out.relative_to(root)
            for rule, folder in drawn.items():
                names = [file.relative_to(folder).as_posix() for file in files_under(folder)]
                places = [
                    each for each in summary_places(rule, home, pages.get(rule)) if each.name not in kept
                ]
                publish(folder, [name for name in names if name not in kept], home, places)
    return out / "report.html"
