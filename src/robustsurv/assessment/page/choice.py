"""The comparison of the candidates, in plain words."""

import math

from markupsafe import Markup

from robustsurv.assessment.development import CandidateScores, Development, OwnScores
from robustsurv.assessment.page.tables import PageTable, cell, named_measures
from robustsurv.assessment.page.words import NO_VALUE, decimals
from robustsurv.assessment.report_data import ReportData

_VERDICTS = {
    "chosen": "Chosen",
    "ignores_inputs": "Ignores the inputs",
    "no_link": "No clear link to the outcome",
    "no_gain": "No better than ignoring the inputs",
    "unsupported": "With some patients left out, the choice was simpler",
    "set_aside": "Harder to read, and not clearly more accurate",
    "less_accurate": "Less accurate",
    "less_robust": "About as accurate, but worse or unproven under errors",
    "less_simple": "About as good, but less simple",
}
_COMPARED = ("concordance", "scaled_brier", "observed_expected", "calibration_slope")


def shows_worst_case(findings: ReportData) -> bool:
    """Version 0.2.0 stored one even for an error that nobody had stated."""
    return findings.error_source not in ("none", "default")


def candidates_table(development: Development, worst_case: bool) -> PageTable:
    ranked, places = development.beats_ignoring_inputs, brier_places(development)

    def score(value: float | None) -> str:
        return NO_VALUE if value is None else decimals(value, places)

    def row(candidate: CandidateScores) -> list[object]:
        name = (
            Markup("<b>{}</b>").format(candidate.name)
            if candidate.method == development.method
            else candidate.name
        )
        verdict = _VERDICTS.get(candidate.verdict, candidate.verdict.replace("_", " ").capitalize())
        behind, limit = NO_VALUE, candidate.certified_ibs
        if candidate.behind is not None and candidate.behind_se:
            behind = Markup("{} <small> ±{} </small>").format(
                score(candidate.behind), score(candidate.behind_se)
            )
        return [
            Markup("{} <small> <code> {} </code> {} </small>").format(name, candidate.method, verdict),
            score(candidate.clean_ibs),
            *[behind] * ranked,
            *[score(limit and math.ceil(limit * 10**places) / 10**places)] * worst_case,
        ]

    head = ["Method", "Error", *["Behind"] * ranked, *["At worst"] * worst_case]
    return PageTable(head, [row(each) for each in development.candidates])


def own_scores(findings: ReportData, alone: OwnScores) -> PageTable:
    """The saved method's beside the procedure's."""
    measures, both = named_measures(findings), (findings.performance.scores, alone.scores)
    rows = [
        [measures[name].label, *(cell(s[name], measures[name].shown) for s in both)] for name in _COMPARED
    ]
    return PageTable(["Score", "The procedure", "The saved method"], rows)


def brier_places(development: Development) -> int:
    """Enough decimals for four digits. Candidates often differ only in the last of those."""
    return 3 - math.floor(math.log10(development.ignoring_inputs_ibs or 0.1))
