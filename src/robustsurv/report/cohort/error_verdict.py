"""What measurement error does to decisions, in plain words."""

from robustsurv.assessment.error_figures import Measurement
from robustsurv.assessment.findings import Findings
from robustsurv.report.cohort import words
from robustsurv.report.cohort.error_tables import effect_alone
from robustsurv.report.cohort.verdicts import Point
from robustsurv.report.cohort.words import per_hundred, percent

_ERRORS_NAMED = 3
_ERROR_SOURCES = {
    "given": "Assumed errors",
    "model": "Assumed errors, as saved with the model",
    "default": "Assumed errors, which are only our default",
}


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
