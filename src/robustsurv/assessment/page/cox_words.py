"""The verdicts on a Cox model: on proportional hazards, and on a specified one that predicts no better."""

from robustsurv.assessment.development import ChiSquared, CoxSummary, Development, TermOverTime
from robustsurv.assessment.page.verdicts import Point
from robustsurv.assessment.page.words import decimals
from robustsurv.wording import counted, listed

_SIGNIFICANT, _SMALLEST_P = 0.05, 0.001
_TERMS_NAMED = 3


def p_value(value: float) -> str:
    return f"<{_SMALLEST_P}" if value < _SMALLEST_P else decimals(value, 3 if value < 0.1 else 2)


def stated(test: ChiSquared) -> str:
    """Such as ``p = 0.12``."""
    return "no test" if test.p is None else f"p = {p_value(test.p)}".replace("= <", "< ")


def doubtful(fit: CoxSummary, level: float = _SIGNIFICANT) -> list[TermOverTime]:
    """The terms whose effect seems to change over time, the clearest first."""
    found = (each for each in fit.over_time if each.test.p is not None and each.test.p < level)
    return sorted(found, key=lambda each: each.test.p or 0)


def proportional_hazards(fit: CoxSummary) -> Point:
    """It fails on the overall test, or on one term's after Bonferroni's correction."""
    if fit.overall.p is None:
        return Point(
            "proportional", "open", "Proportional hazards cannot be tested.", "The events are too few."
        )
    overall, terms = f"The test of proportional hazards gives {stated(fit.overall)} overall.", doubtful(fit)
    named = listed((f"{each.name} ({stated(each.test)})" for each in terms), _TERMS_NAMED)
    if fit.overall.p < _SIGNIFICANT or doubtful(fit, _SIGNIFICANT / len(fit.over_time)):
        changing = f"It points to {named}" if terms else "No one term stands out"
        evidence = f"{overall} {changing}. A hazard ratio is then an average over the follow-up."
        return Point("proportional", "bad", "The hazard ratios seem to change over time.", evidence)
    if terms:
        chance = f"among {counted(len(fit.over_time), 'term')} that may be chance"
        evidence = f"{overall} It points to {named}, but {chance}."
        return Point("proportional", "open", "No hazard ratio clearly changes over time.", evidence)
    evidence = f"{overall} A small change would take more events to find."
    return Point(
        "proportional", "open", "There is no sign that the hazard ratios change over time.", evidence
    )


def no_gain(made: Development | None) -> list[Point]:
    """What opens the first screen, if a specified model predicts no better than one curve for everyone."""
    verdict = "Over the whole follow-up, it was not shown to beat ignoring the inputs."
    evidence = "It is saved because the formula specifies it. Do not rely on its risks."
    fails = made and made.specified and not made.beats_ignoring_inputs
    return [Point("choice", "bad", verdict, evidence)] if fails else []


def assumption(made: Development | None) -> list[Point]:
    """A specified model's check of proportional hazards, for the first screen."""
    return [proportional_hazards(made.cox)] if made and made.specified and made.cox else []
