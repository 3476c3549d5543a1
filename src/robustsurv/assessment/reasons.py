"""A choice in sentences."""

import math
from collections.abc import Mapping, Sequence

from robustsurv.assessment.choice import LEVEL, Choice
from robustsurv.data.threat_words import describe_threat
from robustsurv.threat import Threat
from robustsurv.wording import duration, listed

NOTHING_BEATS = "No model beats ignoring the inputs."
_REPEATS = "repeats of the choice with some patients left out"


def reason(choice: Choice, allows_error: bool = True) -> str:
    """Why this method. It quotes no score, since those that chose it flatter it."""
    if choice.decided_by == "formula":
        verdict = "beat" if choice.beats_ignoring_inputs else "was not shown to beat"
        return f"The formula specified it, and nothing was chosen. It {verdict} ignoring the inputs."
    if not choice.beats_ignoring_inputs:
        return f"{NOTHING_BEATS} {_why_none(choice)}"
    first = []
    if unsupported := _judged(choice, "unsupported"):
        first.append(f"{_REPEATS} favoured a simpler model than {unsupported}")
    if aside := _judged(choice, "set_aside"):
        first.append(f"{aside} was not clearly more accurate than models that are easier to read")
    why = _why_this(choice, allows_error)
    if first:
        return f"In cross-validation, {', and '.join(first)}. Among the rest, {choice.method} {why}"
    return f"In cross-validation it {why}"


def notes(
    choice: Choice,
    nested: Mapping[str, float],
    winners: Sequence[str],
    lacking: Mapping[str, str],
    threat: Threat,
    span: float,
    unit: str | None,
) -> list[str]:
    """`nested` holds the scores of the whole procedure, and `span` the time up to which they run."""
    clean, worst, ignoring = (nested[name] for name in ("clean_ibs", "certified_ibs", "ignoring_inputs_ibs"))
    digits = _decimals(ignoring)
    unseen = (
        "the fit had not" if choice.decided_by == "formula" else "neither the fitting nor the choosing had"
    )
    scores = (
        f"On patients whom {unseen} seen, the Brier score (the squared error "
        f"of the predicted risks, averaged up to {duration(span, unit)}) is {clean:.{digits}f}, "
        f"against {ignoring:.{digits}f} when the inputs are ignored."
    )
    if choice.beats_ignoring_inputs and not math.isnan(nested["clean_concordance"]):
        concordance = nested["clean_concordance"]
        scores += f" Concordance over the whole follow-up is {concordance:.3f}, where chance gives 0.5."
    found = [scores]
    if choice.beats_ignoring_inputs:
        if nested["gain"] < 2 * nested["gain_se"]:
            found.append("So a gain over ignoring the inputs is not confirmed: the gap could be chance.")
        limit = "A model without bounds took part, so no limit to what such errors can do is proven."
        if not math.isnan(worst):
            ceiling = math.ceil(worst * 10**digits) / 10**digits
            limit = f"Such errors cannot raise that Brier score above {ceiling:.{digits}f}."
        found.append(describe_threat(threat) + f" {limit}" * threat.allows_error)
    if others := [name for name in winners if name != choice.method]:
        found.append(
            f"Those scores include the choosing: for {len(others)} of the {len(winners)} folds, "
            f"the other folds chose {listed(dict.fromkeys(others), word='or')}."
        )
        # Otherwise the saved model would take the credit for what other candidates scored.
        if round(own := choice.table.at[choice.method, "clean_ibs"], digits) > round(clean, digits):
            found[-1] += f" With {choice.method} in every fold, the Brier score is {own:.{digits}f}."
    found += [f"Not considered: {name}. {why}" for name, why in lacking.items()]
    return [*found, "The saved model is fitted on all rows."]


def _decimals(score: float) -> int:
    """Enough for three digits. A rare event's Brier scores would all read 0.002."""
    return max(3, 2 - math.floor(math.log10(score))) if score > 0 else 3


def _judged(choice: Choice, verdict: str) -> str:
    return listed(choice.table.index[choice.table["verdict"] == verdict])


def _why_this(choice: Choice, allows_error: bool) -> str:
    table, others = choice.table, listed(name for name in choice.tied if name != choice.method)
    if choice.decided_by == "accuracy":
        if (table["verdict"] == "less_accurate").any():
            return "was the most accurate, by more than one standard error."
        return "was the only candidate that was shown to do better than ignoring the inputs."
    tie = f"tied in accuracy with {others}"
    if not allows_error:
        return f"{tie}, and it is the simplest."
    if choice.decided_by == "robustness":
        if table.loc[choice.tied, "certified_ibs"].count() == 1:
            return (
                f"{tie}, and of those that tied it alone has a proven limit to what measurement error can do."
            )
        return f"{tie}, and of those that tied, its worst case under measurement error is the best."
    if choice.most_robust is None:
        return f"{tie}. It is the simplest of these, and none has a proven limit to what errors can do."
    level = _judged(choice, "less_simple")
    if level == others:
        return f"{tie}, also under the worst measurement error, and it is the simplest."
    return f"{tie}. Under the worst measurement error it still ties with {level}, and it is simpler."


def _why_none(choice: Choice) -> str:
    if (choice.table["verdict"] == "ignores_inputs").all():
        cause = "No candidate made use of them."
    elif choice.decided_by == "unsupported":
        cause = (
            f"On all patients {_judged(choice, 'unsupported')} seemed to, but {_REPEATS} did not agree. "
            "A gain this weak would take more patients to confirm."
        )
    elif choice.decided_by == "no_gain":
        cause = (
            "The inputs are related to the outcome, but in cross-validation no model's predicted risks were "
            "more accurate than one curve for everybody."
        )
    else:
        cause = (
            "These patients show no clear link between the inputs and the outcome "
            f"(p = {choice.association_p_value:.2g}, where {LEVEL} is needed), and no model ranks them "
            "clearly better than chance. A weak link would take more patients to find."
        )
    if choice.table.at[choice.method, "verdict"] == "ignores_inputs":
        return f"{cause} The saved model is {choice.method}, which gives every patient the same curve."
    return f"{cause} The saved model is {choice.method}, the simplest that was tried. Do not rely on it."
