"""The page as one HTML text, for a file or for a notebook."""

from collections.abc import Callable
from itertools import groupby
from pathlib import Path
from typing import Any

from jinja2 import Template

from robustsurv.assessment.page import opening, tables, verdicts, words
from robustsurv.assessment.performance import Measures
from robustsurv.assessment.report_data import ReportData
from robustsurv.pages.frame import page_environment
from robustsurv.wording import counted, listed

TEMPLATES = Path(__file__).parent / "templates"


def render_page(findings: ReportData, benchmark_page: str | None = None) -> str:
    """A self-contained page. An assessment's links to any `benchmark_page` beside it."""
    # These load matplotlib, which findings that are only printed do not need.
    from robustsurv.assessment.page import choice, plots, ratios
    from robustsurv.pages.gallery import Gallery
    from robustsurv.pages.sheet import house_style

    gallery, measured, made = Gallery(), findings.performance, findings.development
    threshold = measured.threshold if measured.threshold_given else None

    def drawn(name: str, parts: dict[str, Measures]) -> dict[str, Any]:
        """A part that is too small gets no tile, and a figure without tiles is None."""
        grouped = {title: part for title, part in parts.items() if part.risk_groups}
        curved = {title: part for title, part in parts.items() if part.decision_curve.thresholds}
        return {
            kind: gallery.show(draw(f"{name}-{kind}.svg", some, threshold)) if some else None
            for kind, draw, some in (
                ("calibration", plots.calibration_plots, grouped),
                ("decisions", plots.decision_curves, curved),
            )
        }

    with house_style():
        drawing = made and ratios.curves(made)
        curves = drawing and gallery.show(drawing)
        figures, subgroups = drawn("cohort", {"": measured}), list[dict[str, Any]]()
        for column, same in groupby(measured.subgroups, key=lambda group: group.column):
            groups = list(same)
            parts: dict[str, Measures] = {words.titled(group): group for group in groups}
            subgroups.append({"column": column, "groups": groups, **drawn(f"by{len(subgroups)}", parts)})
    return _template("assessment.html" if made else "cohort.html").render(
        findings=findings,
        measured=measured,
        effects=findings.error_effects,
        noun=words.noun(findings),
        figures=figures,
        subgroups=subgroups,
        curves=curves,
        figure_styles=gallery.stylesheet(),
        benchmark_page=benchmark_page,
        ratios=ratios,
        choice=choice,
    )


def notebook_html(findings: ReportData, worded: Callable[[str], str]) -> str:
    """The first screen without style sheets or scripts, and folded under it the page in a sandboxed frame."""
    # Without a base of its own, a link to a section would load the notebook into the frame.
    page = render_page(findings).replace("<head>", '<head>\n<base href="about:srcdoc">', 1)
    return _template("notebook.html").render(findings=findings, page=page, worded=worded)


def _template(name: str) -> Template:
    environment = page_environment(TEMPLATES)
    environment.globals.update(
        opening=opening,
        verdicts=verdicts,
        tables=tables,
        words=words,
        listed=listed,
        counted=counted,
    )
    return environment.get_template(name)
