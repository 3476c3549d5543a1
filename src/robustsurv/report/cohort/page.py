"""The page as one HTML text."""

from itertools import groupby
from typing import Any

from robustsurv.assessment.findings import Findings
from robustsurv.assessment.performance import Measures
from robustsurv.report.cohort import opening, plots, tables, words
from robustsurv.report.gallery import Gallery
from robustsurv.report.pages import page_environment
from robustsurv.report.sheet import house_style


def render_page(
    findings: Findings, template: str = "cohort.html", gallery: Gallery | None = None, **context: Any
) -> str:
    """A self-contained page.

    Args:
        template: ``cohort.html``, or one that extends it and fills its blocks from the `context`.
        gallery: The one that has shown any drawings of the `context`.
    """
    gallery, measured = gallery or Gallery(), findings.performance
    threshold = measured.threshold if measured.threshold_given else None

    def drawn(name: str, parts: dict[str, Measures]) -> dict[str, Any]:
        return {
            "calibration": gallery.show(plots.calibration_plots(f"{name}-calibration.svg", parts, threshold)),
            "decisions": gallery.show(plots.decision_curves(f"{name}-decisions.svg", parts, threshold)),
        }

    with house_style():
        figures, subgroups = drawn("cohort", {"": measured}), list[dict[str, Any]]()
        for column, same in groupby(measured.subgroups, key=lambda group: group.column):
            groups = list(same)
            parts: dict[str, Measures] = {words.titled(group): group for group in groups}
            subgroups.append({"column": column, "groups": groups, **drawn(f"by{len(subgroups)}", parts)})
    return (
        page_environment()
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
            tables=tables,
            words=words,
            **context,
        )
    )
