"""The first screen, in plain words. A verdict rests on a whole interval, as the tables print it."""

from dataclasses import dataclass
from typing import Literal

from robustsurv.assessment.development import Development
from robustsurv.assessment.error_figures import Measurement
from robustsurv.assessment.findings import Findings
from robustsurv.assessment.performance import Measures
from robustsurv.assessment.sample import Score
from robustsurv.benchmark.summary.writing import one_line, paragraph
from robustsurv.report.cohort import words
from robustsurv.report.cohort.tables import effect_alone, treating_all
from robustsurv.report.cohort.words import counted, estimate, per_hundred, percent, ratio, side

# The usual least number for a validation (Collins, Ogundimu and Altman, Statistics in Medicine, 2016).
_ENOUGH_EVENTS = 100
_ERRORS_NAMED = 3
_ERROR_SOURCES = {
    "given": "Assumed errors",
    "model": "Assumed errors, as saved with the model",
    "default": "Assumed errors, which are only our default",
}


@dataclass(frozen=True)
class Point:
    """One finding. `topic` is the id of the section that holds its numbers."""

    topic: str
    tone: Literal["good", "bad", "open"]
    verdict: str
    evidence: str


def opening(findings: Findings) -> list[Point]:
    measures, made = findings.performance, findings.development
    if made and not made.beats_ignoring_inputs:
        return no_model(findings, made)
    return [ranking(measures), accuracy(measures), calibration(measures), benefit(findings), errors(findings)]


def summary(findings: Findings) -> dict[str, str]:
    return {point.topic: f"{point.verdict} {point.evidence}" for point in opening(findings)}


def title(findings: Findings) -> str:
    made = findings.development
    if made and not made.beats_ignoring_inputs:
        return f"No model beats ignoring the inputs in {findings.cohort}"
    return f"{findings.model} in {findings.cohort}"


def basis(findings: Findings) -> str:
    """Where the scores of an assessment come from. It is empty for a validation."""
    if not findings.development or not findings.development.beats_ignoring_inputs:
        return ""
    return "Internal validation: each patient is scored by a model chosen and fitted without them."


def no_model(findings: Findings, made: Development) -> list[Point]:
    """The scores stay off this screen: they may be of models that only some held-out groups were given."""
    cause = "These patients show no clear link between inputs and outcome. A weak one is not ruled out."
    if all(each.verdict == "ignores_inputs" for each in made.candidates):
        cause = "None of the methods that were tried made use of the inputs."
    elif made.linked:
        cause = "The inputs are related to the outcome, but no model's risks were more accurate for it."
    first = Point("choice", "bad", "No model was shown to beat giving everyone the average risk.", cause)
    if not made.constant:
        evidence = "It is only the simplest of the methods that were tried."
        return [first, Point("model", "bad", "Do not rely on the saved model.", evidence)]
    risk = f"The observed risk is {estimate(findings.performance.observed_risk, percent)}."
    return [
        first,
        Point("model", "open", "The saved model gives everyone the same risk.", risk),
        Point("errors", "open", "It cannot tell who needs treatment.", "No measurement error changes that."),
    ]


def subject(findings: Findings) -> str:
    """Which risk is judged."""
    by = "within" if findings.time_unit else "by"
    unstated = "" if findings.time_unit else " (the unit was not stated)"
    return f"The risk of {findings.outcome} {by} {words.horizon(findings)}{unstated}"


def who(findings: Findings) -> str:
    """Who was scored, and who was not."""
    counts, noun = findings.performance.counts, words.noun(findings)
    rows = "" if noun == "patients" else f" in {counts.rows:,} rows"
    text = f"{counts.patients:,} patients{rows}, with {counted(counts.events, 'events')} by then"
    text += ", which is few for a firm verdict." if counts.events < _ENOUGH_EVENTS else "."
    if left_out := sum(findings.left_out.values()):
        text += f" Left out: {left_out:,} of the file's {left_out + counts.rows:,} rows."
    if missing := sum(column.missing for column in findings.columns):
        imputed = all("imputed" in column.treatment for column in findings.columns if column.treatment)
        text += f" Missing values{', all imputed' * imputed}: {missing:,}."
    return text


def plain_summary(findings: Findings) -> str:
    """The first screen for a terminal, with what was left out and assumed."""
    # `assess` says how it read the file before its first job.
    remarks = (basis(findings),) if findings.development else findings.remarks
    lines = [
        ("", f"{title(findings)}. {subject(findings)}: {who(findings)}"),
        *(("", caution) for caution in findings.cautions),
        *(("- ", f"{point.verdict} {point.evidence}") for point in opening(findings)),
        ("", about_subgroups(findings)),
        *(("", f"{counted(n, 'rows')} left out. {reason}.") for reason, n in findings.left_out.items()),
        ("", " ".join(["Brackets hold 95% intervals.", *remarks]).strip()),
    ]
    return "\n".join(paragraph(one_line(text), indent) for indent, text in lines if text)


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


def benefit(findings: Findings) -> Point:
    """Against treating nobody, the model's interval decides. Against treating all, that policy's does.

    The model differs from treating all in only some of the patients, so that interval is a cautious
    stand-in for the one of their difference.
    """
    measures = findings.performance
    score, everyone = measures.scores["net_benefit"], treating_all(measures)
    if score.value is None or everyone.value is None:
        note = score.note or measures.observed_risk.note
        return Point("decisions", "open", "Its use for decisions cannot be judged.", str(note))
    evidence = (
        f"Net benefit per 100 {words.noun(findings)}: {estimate(score, per_hundred)}, against "
        f"{estimate(everyone, per_hundred)} for treating all and 0 for none."
    )
    if not measures.threshold_given:
        evidence = f"No threshold was given, so the observed risk stands in. {evidence}"
    lead, value = f"Treating from a risk of {words.threshold(findings)}", round(score.value, 12)
    best, rival = (everyone.value, "treating everyone") if everyone.value > 0 else (0.0, "treating nobody")
    if per_hundred(value) == per_hundred(best):
        return Point("decisions", "open", f"{lead} does no better than {rival}.", evidence)
    from_none, all_from_model = side(score, 0, per_hundred), side(everyone, value, per_hundred)
    if from_none == "above" and all_from_model == "below":
        return Point("decisions", "good", f"{lead} beats treating all or none.", evidence)
    if from_none == "below" or all_from_model == "above":
        rival = "treating nobody" if from_none == "below" else "treating everyone"
        return Point("decisions", "bad", f"{lead} does worse than {rival}.", evidence)
    chance = "may beat treating all or none" if value > best else f"may do worse than {rival}"
    return Point("decisions", "open", f"{lead} {chance}.", evidence)


def errors(findings: Findings) -> Point:
    effects, noun = findings.error_effects, words.noun(findings)
    if not (moving := _by_effect(findings)):
        evidence = (
            "The assumed errors move none of the model's inputs, so nobody was checked for misclassification."
        )
        return Point("errors", "open", "Measurement error was not examined.", evidence)
    assumed, found = _assumed(findings, moving), effects.crossings
    if found is None:
        return Point(
            "errors", "open", "With no threshold, nobody is classified.", _ranges(findings) + assumed
        )
    across = f"across the {words.threshold(findings)} threshold"
    if not found.could_cross and effects.certified:
        verdict = f"No assumed error can move anyone {across}."
        return Point("errors", "good", verdict, f"That is proved for all {effects.rows:,} {noun}. {assumed}")
    if not found.could_cross:
        evidence = f"That is no proof: errors that it did not try might. {assumed}"
        return Point("errors", "open", f"A search found no error that moves anyone {across}.", evidence)
    mean = found.random.mean
    some = "none" if not mean else "fewer than 1" if mean < 1 else f"about {mean:,.0f}"
    verdict = f"Random measurement errors move {some} of {effects.rows:,} {noun} {across}."
    ways = f"{found.could_cross:,} ({found.could_rise:,} up, {found.could_fall:,} down)"
    worst = f"The worst errors could move at most {ways}"
    if not effects.certified:
        worst = f"A search found errors that move {ways}, and there may be more"
    return Point("errors", "open", verdict, f"{worst}. {_culprit(moving)}{assumed}")


def faults(group: Measures) -> list[Point]:
    return [point for point in (ranking(group), accuracy(group), calibration(group)) if point.tone == "bad"]


def about_subgroups(findings: Findings) -> str:
    """Empty unless some have a clear fault."""
    groups, made = findings.performance.subgroups, findings.development
    if made and not made.beats_ignoring_inputs:
        return ""
    count = sum(bool(faults(group)) for group in groups)
    return f"{count} of {len(groups)} subgroups show{'s' * (count == 1)} a clear fault." if count else ""


def _ranges(findings: Findings) -> str:
    effects, judged = findings.error_effects, findings.performance.scores["concordance"].value is not None
    # On its own training rows a model ranks too well.
    width, ranks = effects.width, effects.concordance if judged and not findings.development else None
    random = (
        f"Under random measurement errors it ranks {percent(ranks.random.mean)} of pairs rightly. "
        if ranks
        else ""
    )
    return (
        f"{random}{'At worst' if effects.certified else 'In a search'}, errors spread a typical patient's "
        f"risk over {per_hundred(width.median)} points, and the widest over {per_hundred(width.widest)}. "
    )


def _by_effect(findings: Findings) -> list[Measurement]:
    """The measurements that can be wrong, from the one that matters most."""
    moving = [each for each in findings.error_effects.measurements if each.alone]
    return sorted(moving, key=effect_alone, reverse=True)


def _culprit(moving: list[Measurement]) -> str:
    leads = len(moving) > 1 and effect_alone(moving[0])[0] > effect_alone(moving[1])[0]
    return f'"{moving[0].column}" matters most. ' if leads else ""


def _assumed(findings: Findings, moving: list[Measurement]) -> str:
    sizes = [
        f"{each.column} {words.error_size(each)}" if each.kind == "number" else f"a wrong {each.column}"
        for each in moving
    ]
    if len(sizes) > _ERRORS_NAMED + 1:
        sizes[_ERRORS_NAMED:] = [f"{len(sizes) - _ERRORS_NAMED} more"]
    has_sizes = any(each.kind == "number" for each in moving)
    return f"{_ERROR_SOURCES[findings.error_source if has_sizes else 'given']}: {words.listed(sizes)}."
