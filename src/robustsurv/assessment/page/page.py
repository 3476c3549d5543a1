"""The page as one HTML text."""

from itertools import groupby
from pathlib import Path
from typing import Any

from jinja2 import Template

from robustsurv.assessment.findings import Findings
from robustsurv.assessment.page import error_tables, error_verdict, opening, plots, tables, verdicts, words
from robustsurv.assessment.performance import Measures
from robustsurv.pages.frame import page_environment
from robustsurv.pages.gallery import Gallery
from robustsurv.pages.sheet import house_style
from robustsurv.wording import listed

TEMPLATES = Path(__file__).parent / "templates"


def render_page(
    findings: Findings,
    template: str | Template = "cohort.html",
    gallery: Gallery | None = None,
    **context: Any,
) -> str:
    """A self-contained page.

    Args:
        template: ``cohort.html``, or one that extends it and fills its blocks from the `context`.
        gallery: The one that has shown any drawings of the `context`.
    """
    gallery, measured = gallery or Gallery(), findings.performance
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
        figures, subgroups = drawn("cohort", {"": measured}), list[dict[str, Any]]()
        for column, same in groupby(measured.subgroups, key=lambda group: group.column):
            groups = list(same)
            parts: dict[str, Measures] = {words.titled(group): group for group in groups}
            subgroups.append({"column": column, "groups": groups, **drawn(f"by{len(subgroups)}", parts)})
    return (
        page_environment(TEMPLATES)
        .get_template(template)
        .render(
            findings=findings,
            measured=measured,
            effects=findings.error_effects,
            noun=words.noun(findings),
            figures=figures,
            subgroups=subgroups,
            figure_styles=gallery.stylesheet(),
            opening=opening,
            verdicts=verdicts,
            error_verdict=error_verdict,
            tables=tables,
            error_tables=error_tables,
            words=words,
            listed=listed,
            **context,
        )
    )
