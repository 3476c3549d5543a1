"""What the scores show and what measurement error does to decisions, in plain words.

A verdict rests on a whole interval, as the tables print it.
"""

from dataclasses import dataclass
from typing import Literal

from robustsurv.assessment.decisions import NOTABLE_CHANGE
from robustsurv.assessment.page import words
from robustsurv.assessment.page.tables import by_margin, effect_alone, treating_all
from robustsurv.assessment.page.words import estimate, per_hundred, percent, ratio, side
from robustsurv.assessment.performance import Measures
from robustsurv.assessment.report_data import MARGIN_SHARES, Measurement, ReportData
from robustsurv.assessment.sample import Score
from robustsurv.data.text import quoted
from robustsurv.wording import listed

# At the observed risk, treating all and treating none both score 0, so almost any model would seem to help.
_NO_THRESHOLD = "No threshold was given."
_ERRORS_NAMED = 3
_NONE_STATED = "No measurement error was stated, so nothing is proved."
_ERROR_SOURCES = {
    "given": "Assumed errors",
    "model": "Assumed errors, as saved with the model",
}


@dataclass(frozen=True)
class Point:
    """One finding. `topic` is the id of the section that holds its numbers."""

    topic: str
    tone: Literal["good", "bad", "open"]
    verdict: str
    evidence: str


def ranking(measures: Measures) -> Point:
    score = measures.scores["concordance"]
    if score.value is None:
        return Point("ranking", "open", "Its ranking cannot be judged.", str(score.note))
    evidence = (
        f"Of two patients, the one with the earlier event gets the higher risk {percent(score.value)} "
        f"of the time {words.interval(score, percent)}".rstrip()
        + ". Chance gives 50%."
    )
    match side(score, 0.5, percent):
        case "above":
            return Point("ranking", "good", "It ranks patients better than chance.", evidence)
        case "below":
            return Point("ranking", "bad", "It ranks patients worse than chance.", evidence)
    if score.low is None:
        return Point("ranking", "open", "Its ranking has no interval to judge it by.", evidence)
    return Point("ranking", "open", "It is not shown to rank patients better than chance.", evidence)


def accuracy(measures: Measures) -> Point:
    score, rival = measures.scores["scaled_brier"], "giving everyone the average risk"
    if score.value is None:
        return Point("accuracy", "open", "Its accuracy cannot be judged.", str(score.note))
    if score.value >= 0:
        evidence = f"It saves {estimate(score, percent)} of that guess's squared error."
    else:
        added = Score(-score.value, score.high and -score.high, score.low and -score.low)
        evidence = f"It adds {estimate(added, percent)} to that guess's squared error."
    match side(score, 0, percent):
        case "above":
            return Point("accuracy", "good", f"It beats {rival}.", evidence)
        case "below":
            return Point("accuracy", "bad", f"It is worse than {rival}.", evidence)
    return Point("accuracy", "open", f"It is not shown to beat {rival}.", evidence)


def calibration(measures: Measures) -> Point:
    """The level of the risks comes first, then their spread, then any other departure of the curve."""
    level, slope, gap = (measures.scores[name] for name in ("observed_expected", "calibration_slope", "ici"))
    predicted, observed = measures.predicted_risk, measures.observed_risk.value
    if level.value is None or predicted is None or observed is None:
        return Point("calibration", "open", "The level of its risks cannot be judged.", str(level.note))
    evidence = (
        f"It predicts {percent(predicted)} on average, and {percent(observed)} was observed: "
        f"{estimate(level, ratio)} times as much."
    )
    wrong = [{"above": "too low", "below": "too high"}.get(side(level, 1, ratio))]
    if side(slope, 0, ratio) == "below":
        wrong.append("in the wrong order")
        evidence += " Higher predictions go with fewer events."
    elif (spread := side(slope, 1, ratio)) != "unclear":
        wrong.append("too close to their average" if spread == "above" else "too extreme")
        evidence += f" Patients differ {'more' if spread == 'above' else 'less'} than it says."
    if not any(wrong) and gap.value is not None and side(gap, 0, per_hundred) == "above":
        wrong.append(f"off by {per_hundred(gap.value)} points on average")
        evidence += " The calibration curve departs from the ideal line."
    if any(wrong):
        return Point("calibration", "bad", f"Its risks are {', and '.join(filter(None, wrong))}.", evidence)
    return Point("calibration", "open", "Its risks are not clearly too high or too low.", evidence)


def benefit(findings: ReportData) -> Point:
    """Against treating nobody, the model's interval decides. Against treating all, that of the difference."""
    measures = findings.performance
    score, everyone, lead = (
        measures.scores["net_benefit"],
        treating_all(measures),
        measures.lead_over_treating_all,
    )
    if not measures.threshold_given or score.value is None or everyone is None:
        note = (score.note or measures.observed_risk.note) if measures.threshold_given else _NO_THRESHOLD
        return Point("decisions", "open", "Its use for decisions cannot be judged.", str(note))
    evidence = (
        f"Net benefit per 100 {words.noun(findings)}: {estimate(score, per_hundred)}, against "
        f"{per_hundred(everyone)} for treating all and 0 for none."
    )
    policy, value = f"Treating from a risk of {words.threshold(findings)}", round(score.value, 12)
    best, rival = (everyone, "treating everyone") if everyone > 0 else (0.0, "treating nobody")
    if per_hundred(value) == per_hundred(best):
        return Point("decisions", "open", f"{policy} does no better than {rival}.", evidence)
    from_none, from_all = side(score, 0, per_hundred), side(lead, 0, per_hundred)
    # Where the figures above would suggest another verdict, the reader needs the interval that gives it.
    if from_all != side(score, everyone, per_hundred):
        evidence += f" The difference from treating all is {estimate(lead, per_hundred)}."
    if from_none == from_all == "above":
        return Point("decisions", "good", f"{policy} beats treating all or none.", evidence)
    if "below" in (from_none, from_all):
        rival = "treating nobody" if from_none == "below" else "treating everyone"
        return Point("decisions", "bad", f"{policy} does worse than {rival}.", evidence)
    chance = "may beat treating all or none" if value > best else f"may do worse than {rival}"
    return Point("decisions", "open", f"{policy} {chance}.", evidence)


def faults(group: Measures) -> list[Point]:
    return [point for point in (ranking(group), accuracy(group), calibration(group)) if point.tone == "bad"]


def errors(findings: ReportData) -> Point:
    effects, noun = findings.error_effects, words.noun(findings)
    if findings.error_source == "default":
        evidence = "An earlier version assumed a tenth of each number's standard deviation."
        if effects.crossings:
            evidence += f" Errors of that size could move {effects.could_cross:,} of {effects.rows:,} {noun}."
        evidence += f" {_widths(findings)}" if effects.width else ""
        return Point("errors", "open", _NONE_STATED, evidence)
    if findings.error_source == "none":
        return Point("errors", "open", _NONE_STATED, _margins(findings))
    if not (moving := _by_effect(findings)):
        evidence = (
            "The assumed errors move none of the model's inputs, so nobody was checked for misclassification."
        )
        return Point("errors", "open", "Measurement error was not examined.", evidence)
    assumed, found = _assumed(findings, moving), effects.crossings
    if findings.threat.level is not None:
        return _in_the_box(findings, assumed)
    if found is None:
        return Point(
            "errors", "open", "With no threshold, nobody is classified.", f"{_ranges(findings)} {assumed}"
        )
    assumed = f"{_widths(findings)} {assumed}"
    across = f"across the {words.threshold(findings)} threshold"
    if not found.could_cross and effects.certified:
        verdict = f"No assumed error can move anyone {across}."
        return Point("errors", "good", verdict, f"That is proved for all {effects.rows:,} {noun}. {assumed}")
    if not found.could_cross:
        evidence = f"That is no proof: errors that it did not try might. {assumed}"
        return Point("errors", "open", f"A search found no error that moves anyone {across}.", evidence)
    mean = found.random.mean
    some = "none" if not mean else "fewer than 1" if mean < 1 else f"about {mean:,.0f}"
    which = "Errors drawn within the hard limits" if findings.likely else "Random measurement errors"
    verdict = f"{which} move {some} of {effects.rows:,} {noun} {across}."
    ways = f"{found.could_cross:,} ({found.could_rise:,} up, {found.could_fall:,} down)"
    worst = f"The worst errors could move at most {ways}"
    if not effects.certified:
        worst = f"A search, which can miss some, found errors that move {ways}"
    if found.through_missing:
        worst = f"{worst}, {found.through_missing:,} of them through a missing value"
    return Point(
        "errors", "open", verdict, f"{worst}. {_culprit(moving)}{assumed} {redrawn(findings)}".strip()
    )


def the_box(findings: ReportData) -> str:
    """What a `Threat` with a level means."""
    level = words.whole_percent(findings.threat.level or 1)
    return f"The box of likely errors holds all of a patient's errors at least {level} of the time."


def _in_the_box(findings: ReportData, assumed: str) -> Point:
    """Errors can leave the box, so a band over it is likely and no more. Nor are they even inside it."""
    effects, found, noun = findings.error_effects, findings.error_effects.crossings, words.noun(findings)
    evidence = f"{the_box(findings)} {_widths(findings)} {assumed}"
    if found is None:
        return Point("errors", "open", "Each risk has a likely band.", evidence)
    staying = f"{found.above + found.below:,} of {effects.rows:,} {noun}"
    side = f"on one side of the {words.threshold(findings)} threshold"
    if effects.certified:
        return Point("errors", "open", f"For {staying}, the likely band lies {side}.", evidence)
    verdict = f"In a search among the likely errors, which can miss some, {staying} stayed {side}."
    return Point("errors", "open", verdict, evidence)


def margin_effect(findings: ReportData, whom: str) -> str:
    """What an error of a margin's size does."""
    if findings.error_effects.threshold is None:
        return f"change the risk of {whom} by {100 * NOTABLE_CHANGE:g} points"
    return f"move {whom} across the {words.threshold(findings)} threshold"


def _margins(findings: ReportData) -> str:
    found, noun, advice = by_margin(findings), words.noun(findings), "State your errors with --tolerance."
    if linked := findings.error_effects.linked:
        advice = f"{quoted(linked, 4)} follow from each other, so their errors were not searched. {advice}"
    sizes = [f'{words.amount(m.sizes[0])} in "{each.column}"' for each, m in found if m.sizes and m.sizes[0]]
    if sizes:
        others = f", and so could {listed(sizes[1:_ERRORS_NAMED], word='or')}" * (len(sizes) > 1)
        whom = f"1 in {1 / MARGIN_SHARES[0]:.0f} {noun}"
        return f"An error of {sizes[0]} alone could {margin_effect(findings, whom)}{others}. {advice}"
    if not any(margin.changed for _, margin in found):
        tried = f"A search found no error in one input that would {margin_effect(findings, 'anyone')}. "
        return tried * bool(found) + advice
    each, margin = max(found, key=lambda pair: pair[1].changed)
    whom = f"{margin.changed:,} of {margin.rows:,} {noun}"
    advice = advice if margin.sizes else advice.replace("--tolerance", "--category-changes or --tolerance")
    return f'A wrong "{each.column}" alone could {margin_effect(findings, whom)}. {advice}'


def redrawn(findings: ReportData) -> str:
    """What random errors do to categories, which no reader would guess. Empty if none may be wrong."""
    if findings.threat.level or not (
        count := min(findings.threat.category_changes or 0, len(_categories(findings)))
    ):
        return ""
    drawn = "1 category, which is" if count == 1 else f"{count} categories, each"
    return f'"Random" is harsh here: for every patient it redraws {drawn} then wrong at least half the time.'


def _ranges(findings: ReportData) -> str:
    effects, judged = findings.error_effects, findings.performance.scores["concordance"].value is not None
    # On its own training rows a model ranks too well.
    ranks = effects.concordance if judged and not findings.development else None
    random = (
        f"Under random measurement errors it ranks {percent(ranks.random.mean)} of pairs rightly. "
        # With categories drawn anew, that figure would need more explaining than it is worth here.
        if ranks and not redrawn(findings)
        else ""
    )
    return random + _widths(findings)


def _widths(findings: ReportData) -> str:
    """How far a risk can move."""
    effects, width = findings.error_effects, findings.error_effects.width
    assert width is not None
    blanks = " and missing values" * any(column.missing for column in findings.columns)
    how = "In a search" if not effects.certified else "Inside it" if findings.threat.level else "At worst"
    return (
        f"{how}, errors{blanks} spread a typical "
        f"patient's risk over {per_hundred(width.median)} points, and the widest over "
        f"{per_hundred(width.widest)}."
    )


def _by_effect(findings: ReportData) -> list[Measurement]:
    """The measurements that can be wrong, from the one that matters most."""
    moving = [each for each in findings.error_effects.measurements if each.alone]
    return sorted(moving, key=effect_alone, reverse=True)


def _culprit(moving: list[Measurement]) -> str:
    leads = len(moving) > 1 and effect_alone(moving[0])[0] > effect_alone(moving[1])[0]
    return f'"{moving[0].column}" matters most. ' if leads else ""


def _categories(findings: ReportData) -> list[str]:
    """Those that may be wrong."""
    return [each.twin or each.column for each in _by_effect(findings) if each.kind == "category" or each.twin]


def _assumed(findings: ReportData, moving: list[Measurement]) -> str:
    sizes = [f"{each.column} {words.error_size(each)}" for each in moving if each.kind == "number"]
    if len(sizes) > _ERRORS_NAMED + 1:
        sizes[_ERRORS_NAMED:] = [f"{len(sizes) - _ERRORS_NAMED} more"]
    categories, most = _categories(findings), findings.threat.category_changes or 0
    if most and len(categories) == 1:
        sizes.append(f"a wrong {categories[0]}")
    elif most and categories:
        sizes.append(f"up to {min(most, len(categories))} of {len(categories)} categories wrong")
    elif any(each.kind == "category" for each in moving):
        sizes.append("the codes of the categories")
    beside = "Hard limits" if findings.likely else _ERROR_SOURCES[findings.error_source]
    return f"{'The box' if findings.threat.level else beside}: {listed(sizes)}."
