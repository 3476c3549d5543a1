"""The page of a validation or an assessment, for a notebook, or for a folder with its files beside it."""

import json
import os
from collections.abc import Callable, Mapping
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Template
from markupsafe import Markup

from robustsurv.assessment.page import (
    comparison,
    likely_tables,
    likely_words,
    opening,
    tables,
    verdicts,
    words,
)
from robustsurv.assessment.page.exports import Exports, file_stem
from robustsurv.assessment.performance import Measures
from robustsurv.assessment.report_data import ReportData
from robustsurv.checksums import file_checksum
from robustsurv.errors import InputError
from robustsurv.pages.frame import page_environment
from robustsurv.pages.own_files import APART, EQUATION, listing, own_files, remove_files
from robustsurv.wording import counted, listed
from robustsurv.writing import write_together

TEMPLATES = Path(__file__).parent / "templates"
FORMAT_VERSION = 1
PAGE = "report.html"
# Of a column's name, so many letters go into the names of its subgroups' files.
_COLUMN_LETTERS = 36
# By the name of a cohort's page, the name that it leaves to a benchmark's page in the same folder.
_PAGE_BESIDE = {PAGE: "benchmark.html", "cohort.html": PAGE}


class ReportKind(NamedTuple):
    """`maker` stands near the start of both files, so that a later run knows that it may replace them."""

    name: str
    maker: str
    record: str

    @property
    def page_mark(self) -> str:
        return f"<!-- Made by {self.maker} -->"


VALIDATION = ReportKind("validation", "robustsurv validate", "validation.json")
ASSESSMENT = ReportKind("assessment", "robustsurv assess", "findings.json")


def render_page(
    findings: ReportData,
    benchmark_page: str | None = None,
    downloads: bool = True,
    exports: Exports | None = None,
) -> str:
    """A self-contained page. An assessment's links to any `benchmark_page` beside it.

    With `downloads`, each figure has a link that saves it. `exports` collects the files beside the page.
    """
    # These load matplotlib, which findings that are only printed do not need.
    from robustsurv.assessment.page import cox_terms, cox_words, development, likely_plots, plots, survival
    from robustsurv.pages.gallery import Gallery, download_link
    from robustsurv.pages.sheet import Drawing, house_style

    gallery, measured, made = Gallery(), findings.performance, findings.development

    def links(drawing: Drawing) -> Markup:
        found = [download_link(drawing)] if downloads else []
        return Markup(" ").join([*found, exports.figure(drawing)] if exports else found)

    def shown(drawing: Drawing | None) -> dict[str, str] | None:
        return {"tiles": gallery.show(drawing), "link": links(drawing)} if drawing else None

    def drawn(ending: str, parts: dict[str, Measures]) -> dict[str, Any]:
        """A part that is too small gets no tile, and a figure without tiles is None."""
        grouped = {title: part for title, part in parts.items() if part.risk_groups}
        curved = {title: part for title, part in parts.items() if part.decision_curve.thresholds}
        return {
            kind: shown(draw(findings, f"{name}{ending}.svg", some)) if some else None
            for kind, name, draw, some in (
                ("calibration", "calibration", plots.calibration_plots, grouped),
                ("decisions", "decision-curve", plots.decision_curves, curved),
            )
        }

    with house_style("both" if exports else "svg"):
        curves, forests = made and shown(development.curves(findings, made)), {}
        if made and downloads:
            for key, name, outcome, effects in (
                ("ratios", "hazard-ratios", findings.outcome, made.effects),
                ("competing-ratios", "competing-hazard-ratios", findings.competing, made.competing_effects),
            ):
                if outcome and (leading := [effect for effect in effects if effect.leading]):
                    forests[key] = links(development.forest_plot(findings, leading, outcome, f"{name}.svg"))
        figures, subgroups = drawn("", {"": measured}), dict[str, dict[str, Any]]()
        for column, same in groupby(measured.subgroups, key=lambda group: group.column):
            groups, stem = list(same), file_stem(column, subgroups, _COLUMN_LETTERS)
            parts: dict[str, Measures] = {words.titled(group): group for group in groups}
            subgroups[stem] = {"column": column, "groups": groups, **drawn(f"-by-{stem}", parts)}
        return _template("assessment.html" if made else "cohort.html", exports).render(
            findings=findings,
            measured=measured,
            effects=findings.error_effects,
            noun=words.noun(findings),
            likely=findings.likely,
            figures=figures,
            subgroups=subgroups,
            curves=curves,
            forests=forests,
            figure_styles=gallery.stylesheet,
            benchmark_page=benchmark_page,
            development=development,
            likely_plots=likely_plots,
            survival=survival,
            cox_terms=cox_terms,
            cox_words=cox_words,
            shown=shown,
            plots=plots,
        )


def notebook_html(findings: ReportData, worded: Callable[[str], str]) -> str:
    """The first screen without style sheets or scripts, and folded under it the page in a sandboxed frame."""
    # Without a base of its own, a link to a section would load the notebook into the frame.
    # The frame's sandbox forbids downloads.
    page = render_page(findings, downloads=False).replace("<head>", '<head>\n<base href="about:srcdoc">', 1)
    return _template("notebook.html").render(findings=findings, page=page, worded=worded)


def _template(name: str, exports: Exports | None = None) -> Template:
    environment = page_environment(TEMPLATES)
    environment.globals.update(
        exports=exports,
        comparison=comparison,
        opening=opening,
        verdicts=verdicts,
        tables=tables,
        likely_tables=likely_tables,
        likely_words=likely_words,
        words=words,
        listed=listed,
        counted=counted,
    )
    return environment.get_template(name)


def check_report_folder(folder: Path, kind: ReportKind) -> None:
    """A report replaces an earlier one of its `kind`, and nothing else."""
    _check_no_file(folder)
    record_mark = f'"made_by": "{kind.maker}"'
    # In version 0.2.0, only the record of an assessment had a mark.
    if kind == ASSESSMENT and record_mark.encode() in _start(folder / kind.record):
        return
    for path, mark in ((folder / PAGE, kind.page_mark), (folder / kind.record, record_mark)):
        if (path.exists() or path.is_symlink()) and mark.encode() not in _start(path):
            raise InputError(f"{path} is not from an earlier {kind.name}. Move it, or choose another --dir.")


def write_report(
    findings: ReportData, folder: Path, page: str = PAGE, benchmark_page: str | None = None
) -> Path:
    """Write the `report_files`, and give the page's path. No file is replaced until all are written."""
    _replace(folder, report_files(findings, page, benchmark_page))
    return folder / page


def report_files(
    findings: ReportData, page: str = PAGE, benchmark_page: str | None = None, apart: bool = False
) -> dict[str, bytes]:
    """The record, the page and the files beside it, by their paths from there.

    Args:
        benchmark_page: One beside it, to which an assessment's `page` links.
        apart: Whether ``figures/`` and ``tables/`` are the benchmark's, so that these go in a folder below.
    """
    kind = ASSESSMENT if findings.development else VALIDATION
    record = {"made_by": kind.maker, "format_version": FORMAT_VERSION, **findings.as_json()}
    record["summary"] = opening.summary(findings)
    if kind == ASSESSMENT:
        record["printed"] = opening.plain_summary(findings)
        record |= {"page": page, "benchmark_page": benchmark_page}
    return _files(findings, record, page, benchmark_page, apart)


def make_room(folder: Path, files: Mapping[str, bytes]) -> Callable[[], None]:
    """Refuse to put `report_files` over a user's own. The function removes the earlier run's other files."""
    record = ASSESSMENT.record if ASSESSMENT.record in files else VALIDATION.record
    earlier, beside = own_files(folder / record), json.loads(files[record])["files"]
    for name, checksum in beside.items():
        path = folder / name
        _check_no_file(path.parent)
        if (
            os.path.lexists(path)
            and path not in earlier
            and not (path.is_file() and file_checksum(path) == checksum)
        ):
            raise InputError(
                f"{path} would be replaced, but it is not from an earlier run here, or was changed since. "
                "Move it, or choose another folder."
            )
    return partial(remove_files, earlier - {folder / name for name in beside}, folder)


def read_record(folder: Path) -> dict[str, Any] | None:
    """That of the assessment in a results folder, if it holds one."""
    if not (path := folder / ASSESSMENT.record).is_file():
        return None
    try:
        record = json.loads(path.read_bytes())
        beside = _PAGE_BESIDE[record["page"]]
        if record["format_version"] == FORMAT_VERSION and record["benchmark_page"] in (None, beside):
            ReportData.from_json(record)
            return record
    except (ValueError, KeyError, TypeError, AttributeError):
        pass
    raise InputError(f"{path} is damaged, or from another version. Run the command that made it again.")


def redraw_page(record: Mapping[str, Any], folder: Path, apart: bool = False) -> None:
    """An assessment's `report_files` from its `record` alone, as today's code draws them."""
    apart = apart or any(name.startswith(APART) for name in record.get("files", ()))
    findings = ReportData.from_json(record)
    _replace(folder, _files(findings, record, record["page"], record["benchmark_page"], apart))


def _files(
    findings: ReportData, record: Mapping[str, Any], page: str, benchmark_page: str | None, apart: bool
) -> dict[str, bytes]:
    kind, exports = ASSESSMENT if findings.development else VALIDATION, Exports(f"{APART}/" * apart)
    text = f"{kind.page_mark}\n{render_page(findings, benchmark_page, exports=exports)}"
    equation = findings.development and findings.development.equation.text
    beside = exports.files | ({EQUATION: equation.encode()} if equation else {})
    return beside | {
        kind.record: (json.dumps({**record, **listing(beside)}, indent=1, allow_nan=False) + "\n").encode(),
        page: text.encode(errors="replace"),  # a file's name need not be valid Unicode
    }


def _replace(folder: Path, files: Mapping[str, bytes]) -> None:
    write_together(
        {folder / name: content for name, content in files.items()}, before=make_room(folder, files)
    )


def _check_no_file(folder: Path) -> None:
    if blocking := next((each for each in (folder, *folder.parents) if each.is_file()), None):
        raise InputError(f"{blocking} is a file, not a folder. Choose another --dir.")


def _start(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(200)
