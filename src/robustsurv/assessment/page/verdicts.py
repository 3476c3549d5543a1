"""What the scores show, in plain words. A verdict rests on a whole interval, as the tables print it."""

from dataclasses import dataclass
from typing import Literal

from robustsurv.assessment.page import words
from robustsurv.assessment.page.tables import treating_all
from robustsurv.assessment.page.words import estimate, per_hundred, percent, ratio, side
from robustsurv.assessment.performance import Measures
from robustsurv.assessment.report_data import ReportData
from robustsurv.assessment.sample import Score

# At the observed risk, treating all and treating none both score 0, so almost any model would seem to help.
_NO_THRESHOLD = "No threshold was given."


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
