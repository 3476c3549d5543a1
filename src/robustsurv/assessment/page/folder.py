"""The page of a validation or an assessment, for a notebook, or for a folder with its JSON beside it."""

import json
from collections.abc import Callable, Mapping
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Template

from robustsurv.assessment.page import likely_tables, likely_words, opening, tables, verdicts, words
from robustsurv.assessment.page.exports import Exports
from robustsurv.assessment.performance import Measures
from robustsurv.assessment.report_data import ReportData
from robustsurv.errors import InputError
from robustsurv.pages.frame import page_environment
from robustsurv.wording import counted, listed
from robustsurv.writing import write_together, write_whole

TEMPLATES = Path(__file__).parent / "templates"
FORMAT_VERSION = 1
PAGE = "report.html"
EQUATION = "equation.yaml"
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
    from robustsurv.assessment.page import development, likely_plots, plots
    from robustsurv.pages.gallery import Gallery, download_link
    from robustsurv.pages.sheet import Drawing, house_style

    gallery, measured, made = Gallery(), findings.performance, findings.development

    def shown(drawing: Drawing | None) -> dict[str, str] | None:
        link = download_link(drawing) if drawing and downloads else ""
        return {"tiles": gallery.show(drawing), "link": link} if drawing else None

    def drawn(name: str, parts: dict[str, Measures]) -> dict[str, Any]:
        """A part that is too small gets no tile, and a figure without tiles is None."""
        grouped = {title: part for title, part in parts.items() if part.risk_groups}
        curved = {title: part for title, part in parts.items() if part.decision_curve.thresholds}
        return {
            kind: shown(draw(findings, f"{name}-{kind}.svg", some)) if some else None
            for kind, draw, some in (
                ("calibration", plots.calibration_plots, grouped),
                ("decisions", plots.decision_curves, curved),
            )
        }

    with house_style():
        curves, forests = made and shown(development.curves(findings, made)), {}
        if made and downloads:
            for name, outcome, effects in (
                ("ratios", findings.outcome, made.effects),
                ("competing-ratios", findings.competing, made.competing_effects),
            ):
                if outcome and (leading := [effect for effect in effects if effect.leading]):
                    forests[name] = download_link(
                        development.forest_plot(findings, leading, outcome, f"{name}.svg")
                    )
        likely_figures = {
            draw.__name__: findings.likely and shown(draw(findings, findings.likely))
            for draw in (likely_plots.by_risk, likely_plots.by_input)
        }
        figures, subgroups = drawn("cohort", {"": measured}), list[dict[str, Any]]()
        for column, same in groupby(measured.subgroups, key=lambda group: group.column):
            groups = list(same)
            parts: dict[str, Measures] = {words.titled(group): group for group in groups}
            subgroups.append({"column": column, "groups": groups, **drawn(f"by{len(subgroups)}", parts)})
        return _template("assessment.html" if made else "cohort.html", exports).render(
            findings=findings,
            measured=measured,
            effects=findings.error_effects,
            noun=words.noun(findings),
            likely=findings.likely,
            figures=figures,
            likely_figures=likely_figures,
            subgroups=subgroups,
            curves=curves,
            forests=forests,
            figure_styles=gallery.stylesheet,
            benchmark_page=benchmark_page,
            development=development,
            shown=shown,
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
    if blocking := next((each for each in (folder, *folder.parents) if each.is_file()), None):
        raise InputError(f"{blocking} is a file, not a folder. Choose another --dir.")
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
    write_together(
        {folder / name: text for name, text in report_files(findings, page, benchmark_page).items()}
    )
    return folder / page


def report_files(
    findings: ReportData, page: str = PAGE, benchmark_page: str | None = None
) -> dict[str, bytes]:
    """The record and the page, by name. An assessment's `page` can link to a `benchmark_page` beside it."""
    kind = ASSESSMENT if findings.development else VALIDATION
    record = {"made_by": kind.maker, "format_version": FORMAT_VERSION, **findings.as_json()}
    record["summary"] = opening.summary(findings)
    if kind == ASSESSMENT:
        record["printed"] = opening.plain_summary(findings)
        record |= {"page": page, "benchmark_page": benchmark_page}
    equation = findings.development and findings.development.equation.text
    return {
        **({EQUATION: equation.encode()} if equation else {}),
        kind.record: (json.dumps(record, indent=1, allow_nan=False) + "\n").encode(),
        page: _page_file(findings, benchmark_page),
    }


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


def redraw_page(record: Mapping[str, Any], folder: Path) -> None:
    """The page of an assessment from its `record` alone, as today's code draws it."""
    write_whole(folder / record["page"], _page_file(ReportData.from_json(record), record["benchmark_page"]))


def _page_file(findings: ReportData, benchmark_page: str | None) -> bytes:
    kind = ASSESSMENT if findings.development else VALIDATION
    # A file's name need not be valid Unicode.
    return f"{kind.page_mark}\n{render_page(findings, benchmark_page)}".encode(errors="replace")


def _start(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(200)
