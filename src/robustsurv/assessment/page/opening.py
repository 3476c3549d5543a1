"""The first screen: the question, who was scored, and the verdicts."""

import re
from collections.abc import Callable
from dataclasses import replace

from robustsurv.assessment.development import Development
from robustsurv.assessment.page import comparison, cox_words, likely_words, words
from robustsurv.assessment.page.verdicts import Point, accuracy, benefit, calibration, errors, faults, ranking
from robustsurv.assessment.page.words import estimate, percent
from robustsurv.assessment.report_data import ReportData
from robustsurv.data.text import quoted
from robustsurv.wording import counted, one_line, paragraph

# The usual least number for a validation (Collins, Ogundimu and Altman, Statistics in Medicine, 2016).
_ENOUGH_EVENTS = 100
_SUBGROUPS_NAMED = _DROPPED_NAMED = 3


def opening(findings: ReportData) -> list[Point]:
    own = _about_the_model(findings)
    if not findings.comparison:
        return own
    # The comparison gives these two scores already.
    first, *others = (
        each for each in own if each.topic not in ("ranking", "accuracy") or each.tone != "good"
    )
    named = replace(first, verdict=f"{findings.model} alone: {first.verdict[0].lower()}{first.verdict[1:]}")
    return [*comparison.verdicts(findings, findings.comparison), named, *others]


def _about_the_model(findings: ReportData) -> list[Point]:
    measures, made = findings.performance, findings.development
    if made and made.found_no_model:
        return no_model(findings, made)
    scored = [_attributed(judge(measures), made) for judge in (ranking, accuracy, calibration)]
    if made and made.alone:
        # Other methods' calibration says nothing of the saved one's. Their ranking and accuracy stay, since
        # the choice flatters its own.
        own = calibration(replace(measures, **vars(made.alone)))
        scored[-1] = _with_subject("The saved method", own)
    first, scored = cox_words.no_gain(made), [*scored, *cox_words.assumption(made)]
    decisions = [benefit(findings)] if measures.threshold_given else []
    if not findings.likely:
        return [*first, *scored, *decisions, errors(findings)]
    limits = [errors(findings)] if findings.error_source != "none" else []
    return [*first, likely_words.lead(findings, findings.likely), *scored, *decisions, *limits]


def _attributed(point: Point, made: Development | None) -> Point:
    """The saved model gets no credit or blame for scores that come partly from other methods."""
    return _with_subject("The procedure", point) if made and made.other_winners else point


def _with_subject(subject: str, point: Point) -> Point:
    verdict = re.sub(r"\b[Ii]ts\b", f"{subject.lower()}'s", point.verdict, count=1)
    verdict = re.sub(r"^It\b", subject, verdict)
    return replace(point, verdict=verdict[0].upper() + verdict[1:])


def summary(findings: ReportData) -> dict[str, str]:
    return {point.topic: f"{point.verdict} {point.evidence}" for point in opening(findings)}


def title(findings: ReportData) -> str:
    made = findings.development
    if made and made.found_no_model:
        return f"No model beats ignoring the inputs in {findings.cohort}"
    if findings.update and findings.comparison:
        return f"An update of {comparison.inside(findings.comparison.other)} for {findings.cohort}"
    rival = f" against {comparison.inside(findings.comparison.other)}" if findings.comparison else ""
    return f"{findings.model}{rival} in {findings.cohort}"


def basis(findings: ReportData) -> str:
    """Where the scores of an assessment or an update come from. It is empty for a validation."""
    made = findings.development
    if findings.update:
        return "Cross-validated: each patient is scored by an update that was fitted without them."
    if not made or made.found_no_model:
        return ""
    how = "the formula, fitted" if made.specified else "a model chosen and fitted"
    text = f"Internal validation: each patient is scored by {how} without them."
    if made.other_winners:
        text += (
            f" For {len(made.other_winners)} of {len(made.chosen_in_folds)} groups of patients that was "
            "not the saved method, so the ranking, accuracy and net benefit are those of this procedure."
        )
    return text


def no_model(findings: ReportData, made: Development) -> list[Point]:
    """The scores stay off this screen: they may be of models that only some held-out groups were given."""
    cause = "These patients show no clear link between inputs and outcome. A weak one is not ruled out."
    if all(each.verdict == "ignores_inputs" for each in made.candidates):
        cause = "None of the methods that were tried made use of the inputs."
    elif any(each.verdict == "unsupported" for each in made.candidates):
        cause = "One seemed to on all patients, but repeats of the choice with some left out did not agree."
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


def subject(findings: ReportData) -> str:
    """Which risk is judged."""
    by = "within" if findings.time_unit else "by"
    unstated = "" if findings.time_unit else " (the unit was not stated)"
    risk = "The risk (cumulative incidence)" if findings.competing else "The risk"
    competing = f", with {findings.competing} as a competing event" if findings.competing else ""
    since = f' ("{findings.entry}")' if findings.entry else ""
    return f"{risk} of {findings.outcome} {by} {words.horizon(findings)}{since}{unstated}{competing}"


def who(findings: ReportData) -> str:
    """Who was scored and who was not, and what became of missing values and of other columns."""
    counts, noun = findings.performance.counts, words.noun(findings)
    rows = "" if noun == "patients" else f" in {counts.rows:,} rows"
    text = f"{counts.patients:,} patients{rows}, with {counted(counts.events, 'event')} by then"
    text += ", which is few for a firm verdict." if counts.events < _ENOUGH_EVENTS else "."
    if findings.competing:
        text += f" In {counts.competing:,} the competing event came first."
    if left_out := sum(findings.left_out.values()):
        text += f" Left out: {left_out:,} of the file's {left_out + counts.rows:,} rows."
    if incomplete := [column for column in findings.columns if column.missing]:
        imputed = all("imputed" in column.treatment for column in incomplete if column.treatment)
        text += f" Missing values{', all imputed' * imputed}: {sum(each.missing for each in incomplete):,}."
        if replacements := words.imputed_by(incomplete):
            text += f" Each takes {replacements}."
    if findings.dropped:
        text += f" Not used: {quoted(findings.dropped, _DROPPED_NAMED)}."
    return text


def plain_summary(findings: ReportData, worded: Callable[[str], str] = str) -> str:
    """The first screen for a terminal, with what was left out and assumed. Its sentences are `worded`."""
    # `assess` says how it read the file before its first job.
    remarks = () if findings.development else findings.remarks
    likely, made = findings.likely, findings.development
    on_errors = []
    if likely and not (made and made.found_no_model):
        on_errors = [likely_words.needed_precision(findings, likely), *likely.notes]
    lines = [
        ("", f"{title(findings)}. {subject(findings)}: {who(findings)}"),
        ("", basis(findings)),
        *(("", caution) for caution in findings.cautions),
        *(("- ", f"{point.verdict} {point.evidence}") for point in opening(findings)),
        ("", " ".join(on_errors).strip()),
        ("", about_subgroups(findings)),
        *(("", f"{counted(n, 'row')} left out. {reason}.") for reason, n in findings.left_out.items()),
        ("", " ".join(["Brackets hold 95% intervals.", *remarks]).strip()),
    ]
    return "\n".join(paragraph(one_line(worded(text)), indent) for indent, text in lines if text)


def about_subgroups(findings: ReportData) -> str:
    """Which have a clear fault, and what it is. Empty if none has."""
    groups, made = findings.performance.subgroups, findings.development
    if made and made.found_no_model:
        return ""
    if not (faulty := [group for group in groups if faults(group)]):
        return ""
    sentences = [f"{len(faulty)} of {len(groups)} subgroups show{'s' * (len(faulty) == 1)} a clear fault."]
    for group in faulty[:_SUBGROUPS_NAMED]:
        verdicts = [_attributed(point, made).verdict for point in faults(group)]
        clauses = [verdict[0].lower() + verdict[1:-1] for verdict in verdicts]
        few = f" (only {counted(group.counts.events, 'event')})" * (group.counts.events < _ENOUGH_EVENTS)
        value = "missing" if group.label is None else group.label
        sentences.append(f"Where {group.column} is {value}{few}, {'; '.join(clauses)}.")
    if others := len(faulty[_SUBGROUPS_NAMED:]):
        sentences.append(f"The section on subgroups names {others} more.")
    return " ".join(sentences)
