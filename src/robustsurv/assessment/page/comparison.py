"""Two models on the same patients, and what an update changed: the verdicts and the tables."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from robustsurv.assessment.comparison_data import GAINS, Comparison, GainUnderErrors, Update
from robustsurv.assessment.page import words
from robustsurv.assessment.page.tables import (
    MEASURES,
    PageCell,
    PageTable,
    cell,
    count,
    named_measures,
    number,
)
from robustsurv.assessment.page.verdicts import Point
from robustsurv.assessment.page.words import Format, estimate, percent, points, side
from robustsurv.assessment.report_data import ReportData
from robustsurv.assessment.sample import Score
from robustsurv.wording import listed

_CALLED = {"concordance": "concordance", "scaled_brier": "accuracy", "net_benefit": "net benefit"}
_MOVES = {"up": "Moved up", "down": "Moved down", "above": "Above by both", "below": "Below by both"}


def inside(name: str) -> str:
    """A model's name, for the middle of a sentence."""
    return name[0].lower() + name[1:] if name.startswith(("The ", "Our ", "My ")) else name


def verdicts(findings: ReportData, found: Comparison) -> list[Point]:
    first = [_refitted(findings, found, findings.update)] if findings.update else []
    gain, sides = _gain(findings, found), _sides(findings, found)
    if found.flattered:
        which = "both models were" if len(found.flattered) > 1 else f"{inside(found.flattered[0])} was"
        verdict = (
            f"These patients cannot show which model is better, since it seems that {which} fitted on them."
        )
        return [replace(gain, tone="open", verdict=verdict), replace(sides, tone="open")]
    stated = found.likely or found.limited or found.notes
    return [*first, gain, sides, *([_survives(findings, found)] if stated else [])]


def _shown(name: str) -> Format:
    """A difference of two percentages is in points."""
    return points if MEASURES[name].shown is percent else MEASURES[name].shown


def _side(name: str, differences: Mapping[str, Score]) -> words.Side:
    return side(differences[name], 0, _shown(name))


def _difference(name: str, score: Score) -> str:
    if score.value is None:
        return words.NO_VALUE
    shown = _shown(name)
    value = words.signed(score.value, shown) + " points" * (shown is points)
    return f"{value} {words.interval(score, shown)}".strip()


def _gain(findings: ReportData, found: Comparison) -> Point:
    ranks, errs = (_side(name, found.differences) for name in ("concordance", "scaled_brier"))
    other, clauses = inside(found.other), []
    if ranks != "unclear":
        clauses.append(f"ranks patients {'better' if ranks == 'above' else 'worse'}")
    if errs != "unclear":
        clauses.append(f"is {'more' if errs == 'above' else 'less'} accurate")
    clear = {ranks, errs} - {"unclear"}
    verdict = f"{findings.model} {(' and ' if len(clear) == 1 else ', but ').join(clauses)} than {other}."
    if not clear:
        verdict = f"{findings.model} is not shown to rank or predict better or worse than {other}."
    evidence = []
    for name in ("concordance", "scaled_brier", "observed_expected"):
        own, theirs = (each.scores[name].value for each in (findings.performance, found.other_performance))
        if own is not None and theirs is not None:
            label, shown = MEASURES[name].label, MEASURES[name].shown
            gap = f", a paired difference of {_difference(name, found.differences[name])}" * (name in GAINS)
            evidence.append(f"{label}: {shown(own)} against {shown(theirs)}{gap}.")
    tone: Any = {"above": "good", "below": "bad"}[clear.pop()] if len(clear) == 1 else "open"
    return Point(
        "comparison", tone, verdict, " ".join(evidence) or str(found.differences["concordance"].note)
    )


def _sides(findings: ReportData, found: Comparison) -> Point:
    noun = words.noun(findings)
    if not found.sides:
        verdict = f"The two give a typical patient risks that lie {points(found.median_gap)} points apart."
        evidence = (
            f"For 1 in 10 it is {points(found.gap_90)} or more. To count who changes side, give --threshold."
        )
        return Point("sides", "open", verdict, evidence)
    up, down = found.sides["up"], found.sides["down"]
    verdict = (
        f"{up.rows + down.rows:,} of {findings.performance.counts.rows:,} {noun} change side of the "
        f"{words.threshold(findings)} threshold: {up.rows:,} move up, and {down.rows:,} down."
    )
    risks = [
        f"{estimate(group.observed, percent)} among those who move {way}"
        for way, group in (("up", up), ("down", down))
        if group.observed.value is not None
    ]
    evidence = f"The observed risk is {listed(risks)}. " * bool(risks)
    change = _difference("net_benefit", found.differences["net_benefit"])
    evidence += f"Net benefit per 100 {noun} changes by {change}."
    tone: Any = {"above": "good", "below": "bad", "unclear": "open"}[_side("net_benefit", found.differences)]
    return Point("sides", tone, verdict, evidence)


def _survives(findings: ReportData, found: Comparison) -> Point:
    """Of the gains that are clear as recorded, for each model that has some."""
    studies = [each for each in (found.likely, found.limited) if each]
    if not studies:
        return Point("gain", "open", "The gain could not be examined under errors.", " ".join(found.notes))
    stated, verdicts, evidence = [*(each.errors for each in studies), *found.notes], list[str](), list[str]()
    tone: Any = "open"
    for way, sign, model in (("below", -1, found.other), ("above", 1, findings.model)):
        if not (clear := [n for n in studies[0].at_random if _side(n, found.differences) == way]):
            continue
        lost = [name for name in clear if any(_side(name, each.at_random) != way for each in studies)]
        gain = f"The gain of {inside(model)} in"
        if kept := [name for name in clear if name not in lost]:
            but = f", but that in {_called(lost)} is no longer clear" * bool(lost)
            verdicts.insert(0, f"{gain} {_called(kept)} survives random measurement errors{but}.")
        else:
            verdicts.insert(0, f"{gain} {_called(lost)} is no longer clear under random measurement errors.")
        weakest = {
            n: min((each.at_random[n] for each in studies), key=lambda s: sign * (s.value or 0))
            for n in clear
        }
        figures = listed(f"{_difference(name, score)} in {_CALLED[name]}" for name, score in weakest.items())
        worst = _at_worst(found.limited, clear, sign) if found.limited else ()
        evidence = [f"With them, the difference is {figures}.", *worst, *evidence]
        if sign > 0 and len(verdicts) == 1:
            tone = "bad" if lost else "good"
    verdict = " ".join(verdicts) or "Neither model has a clear gain that errors could erase."
    return Point("gain", tone, verdict, " ".join([*evidence, *stated]))


def _called(names: Iterable[str]) -> str:
    return listed(_CALLED[name] for name in names)


def _at_worst(limited: GainUnderErrors, names: list[str], sign: int) -> Iterator[str]:
    outcomes: dict[str, list[str]] = {}
    for name in (name for name in names if name in limited.found):
        if sign * _proved(name, limited) > 0:
            outcome = "It is proved that no errors within the limits erase that gain in {} in this cohort"
            outcome += ", if imputed values are right." if limited.has_gaps else "."
        elif sign * limited.found[name] <= 0:
            outcome = "Errors within the limits that were chosen to do harm erase that gain in {}."
        else:
            outcome = (
                "A search found no errors within the limits that erase that gain in {}, which is no proof."
            )
        outcomes.setdefault(outcome, []).append(name)
    return (outcome.format(_called(own)) for outcome, own in outcomes.items())


def _proved(name: str, limited: GainUnderErrors) -> float:
    """Rounded away from what was found, so that it holds as it is printed. NaN without a proof."""
    if name not in limited.proved:
        return math.nan
    bound, recorded = limited.proved[name], limited.at_random[name].value or 0
    return (math.floor if bound <= recorded else math.ceil)(1000 * bound) / 1000


def _refitted(findings: ReportData, found: Comparison, update: Update) -> Point:
    parts = ["baseline", *["slope"] * bool(update.slope)]
    markers = [each.column for each in update.markers]
    added = f", and {listed(markers)} {'were' if len(markers) > 1 else 'was'} added" * bool(markers)
    verdict = f"The {listed(parts)} {'were' if update.slope else 'was'} refitted{added}."
    before, now = (each.predicted_risk or 0 for each in (found.other_performance, findings.performance))
    observed = words.or_dash(findings.performance.observed_risk.value, percent)
    evidence = [f"The mean risk goes from {percent(before)} to {percent(now)}, and {observed} was observed."]
    if update.slope:
        evidence.append(f"The slope is {estimate(update.slope, words.ratio)}, where 1 changes nothing.")
    ratios = [f"{estimate(score, words.ratio)} for {label}" for label, score in _ratios(update)]
    if ratios:
        evidence.append(f"Given the original risk, the hazard ratio is {listed(ratios, 3)}.")
    return Point("update", "open", verdict, " ".join(evidence))


def _ratios(update: Update) -> Iterator[tuple[str, Score]]:
    for marker in update.markers:
        reference = "".join(f" against {each.label}" for each in marker.ratios if each.reference)
        for each in (each for each in marker.ratios if not each.reference):
            yield f"{marker.column} {each.label}{reference}", Score(each.value, each.low, each.high)


def refitted(update: Update) -> PageTable:
    terms = [("Slope", update.slope)] if update.slope else []
    terms += [(f"Hazard ratio of {label}", score) for label, score in _ratios(update)]
    return PageTable(["Term", "Estimate"], [[label, cell(score, words.ratio)] for label, score in terms])


def _cell(name: str, score: Score) -> PageCell:
    return cell(score, _shown(name))


def differences(findings: ReportData, found: Comparison) -> PageTable:
    rows = []
    for name, measure in named_measures(findings).items():
        at = f" at {words.threshold(findings)}" * (
            name == "net_benefit" and bool(findings.performance.threshold)
        )
        both = (
            cell(each.scores[name], measure.shown) for each in (findings.performance, found.other_performance)
        )
        rows.append([measure.label + at, *both, _cell(name, found.differences[name])])
    return PageTable(["Score", findings.model, found.other, "Difference"], rows)


def sides(findings: ReportData, found: Comparison) -> PageTable:
    rows = [
        [
            _MOVES[move],
            count(group.rows),
            *(number(risk, percent) for risk in (group.predicted, group.other_predicted)),
            cell(group.observed, percent),
        ]
        for move, group in found.sides.items()
    ]
    risks = (f"Mean risk by {inside(name)}" for name in (findings.model, found.other))
    return PageTable(["Group", words.noun(findings).title(), *risks, "Observed"], rows)


def with_errors(findings: ReportData, found: Comparison) -> PageTable:
    names = [name for name in GAINS if name != "net_benefit" or found.sides]
    lines: dict[str, Mapping[str, Score]] = {"As recorded": found.differences}
    if found.likely:
        lines["With the random errors"] = found.likely.at_random
    if limited := found.limited:
        lines["With errors drawn within the limits"] = limited.at_random
        lines["With the worst that a search found"] = {name: Score(v) for name, v in limited.found.items()}
        lines["Proved limit"] = {name: Score(_proved(name, limited)) for name in limited.proved}
    rows = [
        [label, *(_cell(name, own.get(name, Score())) for name in names)]
        for label, own in lines.items()
        if own
    ]
    return PageTable(["Difference", *(MEASURES[name].label for name in names)], rows)


def by_subgroup(findings: ReportData, found: Comparison) -> PageTable:
    """In the order of the page's other tables."""
    order = [(group.column, group.label) for group in findings.performance.subgroups]
    groups = sorted(found.subgroups, key=lambda group: order.index((group.column, group.label)))
    names = list(groups[0].differences)
    rows = [
        [
            g.column,
            g.label or "(no value)",
            count(g.rows),
            *(_cell(name, g.differences[name]) for name in names),
        ]
        for g in groups
    ]
    return PageTable(
        ["By", "Group", words.noun(findings).title(), *(MEASURES[n].label for n in names)], rows, 2
    )
