"""What an `Uncertainty` is likely to do, in sentences. None of them speaks of a proof."""

from collections.abc import Iterator, Sequence
from typing import cast

from robustsurv.assessment.likely_data import (
    LARGEST_FACTOR,
    RANGE_LEVEL,
    TOLERATED_SHARE,
    LikelyEffects,
    ReplicateCheck,
    RiskMoves,
    SiteScenario,
    UncertainInput,
)
from robustsurv.assessment.page import words
from robustsurv.assessment.page.verdicts import Point
from robustsurv.assessment.page.words import expected, per_hundred, percent, ratio, whole_percent
from robustsurv.assessment.report_data import ReportData
from robustsurv.wording import counted, listed

_ERRORS_NAMED, _CORRELATIONS_NAMED = 3, 6
_NOTABLE_CORRELATION = 0.1
_AT_A_SITE = {
    "too high": "too high",
    "too low": "too low",
    "bias added": "its bias once more",
    "bias removed": "its bias removed",
    "noisier": "noisier",
}


def lead(findings: ReportData, likely: LikelyEffects) -> Point:
    """The point that opens a report: who changes side, and how far a risk moves."""
    moves, check, noun = likely.moves, likely.replicates, words.noun(findings)
    cause, several = "A second reading", False
    if likely.basis == "true":
        several = bool(likely.from_missing)
        cause = "Measurement error" + " and missing values" * several
    typical = f"{per_hundred(moves.median)} points"
    if moves.change_side is None:
        verdict = f"{cause} {'move' if several else 'moves'} a typical patient's risk by {typical}."
        evidence = [f"For 1 in 10 it moves by {per_hundred(moves.percentile_90)} or more."]
    else:
        share = percent(moves.change_side / likely.rows)
        verdict = (
            f"{cause} {'are' if several else 'is'} expected to make {expected(moves.change_side)} of "
            f"{likely.rows:,} {noun} ({share}) change side of the {words.threshold(findings)} threshold."
        )
        evidence = [
            f"A typical risk moves by {typical}, and 1 in 10 by {per_hundred(moves.percentile_90)} or more."
        ]
        if likely.from_errors and likely.from_errors.change_side is not None:
            evidence.append(f"The errors alone account for {expected(likely.from_errors.change_side)}.")
        if likely.basis == "true" and not check and likely.second.change_side is not None:
            evidence.append(f"A second reading would move {expected(likely.second.change_side)} across.")
    evidence += [_real(check)] if check else []
    evidence += ["So these errors are too small, and so are these figures."] * _understated(check)
    evidence += [_leading(likely), _errors(likely)]
    evidence += ["To count changes of side, give --threshold."] * (moves.change_side is None)
    text = " ".join(filter(None, evidence))
    return Point("uncertainty", "bad" if _understated(check) else "open", verdict, text)


def _understated(check: ReplicateCheck | None) -> bool:
    return bool(check and check.real is not None and check.high is not None and check.real > check.high)


def _real(check: ReplicateCheck) -> str:
    readings = counted(check.pairs, "real second reading")
    if check.real is None or check.expected is None:
        return (
            f"In {readings} it moved by {per_hundred(check.real_move)} on average, where "
            f"{per_hundred(check.expected_move)} was expected."
        )
    return f"Of {readings}, {check.real:,} changed side, where {expected_changes(check)} were expected."


def expected_changes(check: ReplicateCheck) -> str:
    """With the range that chance alone gives the real count."""
    span = f" ({check.low:,} to {check.high:,})" if check.low is not None else ""
    return words.or_dash(check.expected, expected) + span


def size_of(moves: RiskMoves | None) -> float:
    """What an input's part is judged by: the changes of side, or without a threshold, the mean move."""
    if moves is None:
        return 0
    return moves.mean if moves.change_side is None else moves.change_side


def _leading(likely: LikelyEffects) -> str:
    sizes = sorted(
        ((size_of(each.from_error), each.column) for each in likely.inputs if each.error), reverse=True
    )
    leads = len(sizes) > 1 and sizes[0][0] > sizes[1][0]
    return f'The error in "{sizes[0][1]}" matters most.' if leads else ""


def _errors(likely: LikelyEffects) -> str:
    if not (erring := [each for each in likely.inputs if each.error]):
        return "None of the model's inputs has an error."
    if all(each.pairs for each in erring):
        names = listed([each.column for each in erring], _ERRORS_NAMED)
        return f"The errors of {names} were learnt from second readings."
    saved = ", as saved with the model" * (likely.source == "model")
    return f"Errors{saved}: {listed([f'{each.column} ({each.error})' for each in erring], _ERRORS_NAMED)}."


def against_replicates(check: ReplicateCheck) -> Iterator[str]:
    """Whether the real second readings bear the errors out, and how fair a test that is."""
    if check.real is not None and check.low is not None and check.high is not None:
        if check.real > check.high:
            yield "More changed side than these errors explain, so this section understates their effect."
        elif check.real < check.low:
            yield "Fewer changed side than these errors predict, so this section overstates their effect."
        else:
            yield "The real changes of side agree with the expected ones, within chance."
    yield (
        f"The {whole_percent(RANGE_LEVEL)} range held the risk of {check.inside:,} of "
        f"{counted(check.pairs, 'second reading')} of {listed(check.columns, 12)}."
    )
    if check.learnt and check.out_of_fold:
        yield "Each pair is checked against errors that were learnt from other patients' pairs."
    elif check.learnt:
        yield "The errors were learnt from these same pairs, which flatters the agreement."
    yield "A second reading also holds any real change in the patient since the first."
    if check.unanswered:
        yield f"Left out, since the model has no answer: {counted(check.unanswered, 'second reading')}."


def correlations(likely: LikelyEffects) -> str:
    """Which errors go together, the strongest first."""
    pairs = cast(Sequence[tuple[str, str, float]], likely.uncertainty.get("correlations", ()))
    notable = sorted(
        (each for each in pairs if abs(each[2]) >= _NOTABLE_CORRELATION), key=lambda p: -abs(p[2])
    )
    if not notable:
        independent = sum(bool(each.error) for each in likely.inputs) > 1
        return f"The errors are {'all but ' * bool(pairs)}independent of each other." * independent
    named = [f"{first} with {second} {ratio(size)}" for first, second, size in notable]
    return f"Correlations of the errors: {listed(named, _CORRELATIONS_NAMED)}."


def needed_precision(findings: ReportData, likely: LikelyEffects) -> str:
    """Of all inputs together. Empty without a threshold."""
    if (together := likely.precision) is None:
        return ""
    goal = f"under {whole_percent(TOLERATED_SHARE)} of {words.noun(findings)}"
    if together.verdict == "already":
        factor = words.amount(together.factor or LARGEST_FACTOR, 2)
        room = f", and would be with errors up to {factor} times as large" * (factor != "1")
        if _understated(likely.replicates):
            return f"These errors would keep changes of side {goal}, but real second readings changed more."
        return f"Changes of side are {goal} already{room}."
    if together.verdict == "not even exact" or together.factor is None:
        left = (
            ""
            if together.if_exact is None
            else f": biases and missing values leave {expected(together.if_exact)}"
        )
        return f"No precision alone keeps changes of side {goal}{left}."
    text = (
        f"To keep changes of side {goal}, all errors must shrink to {percent(together.factor)} of their size."
    )
    alone = [
        f"{each.column} ({each.precision.error})"
        for each in likely.inputs
        if each.precision and each.precision.verdict == "enough" and each.precision.error
    ]
    if alone:
        return f"{text} One better measurement would do it too: {listed(alone, _ERRORS_NAMED, word='or')}."
    return text + " No one input can do that alone." * (
        sum(bool(each.precision) for each in likely.inputs) > 1
    )


def needed(each: UncertainInput) -> str:
    """One input's precision, for a table."""
    assert each.precision is not None
    verdict, error, left = each.precision.verdict, each.precision.error, each.precision.if_exact
    if verdict == "not even exact":
        return "not enough alone" + ("" if left is None else f": exact readings leave {expected(left)}")
    if verdict == "already":
        return f"met; the limit: {error}" if error else f"met, even at {LARGEST_FACTOR} times the error"
    return f"{error}, or better"


def at_a_site(scenario: SiteScenario) -> str:
    """What differs, such as ``too high (+10)``."""
    return _AT_A_SITE[scenario.kind] + (f" ({scenario.size})" if scenario.size else "")


def worst_sites(findings: ReportData, likely: LikelyEffects) -> Iterator[str]:
    """The scenario that moves calibration most, and the one that costs most net benefit."""
    recorded, *others = likely.scenarios

    def named(each: SiteScenario) -> str:
        subject = f'"{each.column}"' if each.column else "every input"
        return f"{subject} {'has' if each.kind.startswith('bias') else 'is'} {at_a_site(each)}"

    ratios = [(each.observed_expected, each) for each in others if each.observed_expected is not None]
    if ratios and (now := recorded.observed_expected) is not None:
        then, worst = max(ratios, key=lambda pair: abs(pair[0] - now))
        if ratio(then) != ratio(now):
            change = f"from {ratio(now)} to {ratio(then)}"
            yield f"Observed over expected changes most, {change}, if {named(worst)}."
    benefits = [(each.net_benefit, each) for each in others if each.net_benefit is not None]
    if benefits and (before := recorded.net_benefit) is not None:
        after, worst = min(benefits, key=lambda pair: pair[0])
        if after < before and per_hundred(after) != per_hundred(before):
            yield (
                f"Net benefit falls most, from {per_hundred(before)} to {per_hundred(after)} per 100 "
                f"{words.noun(findings)}, if {named(worst)}."
            )
        else:
            yield "None of these changes lowers the net benefit in this cohort."
