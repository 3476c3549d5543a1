"""The tables of what an `Uncertainty` is likely to do."""

from typing import Any

from markupsafe import Markup

from robustsurv.assessment.likely_data import (
    CHANCE_EDGES,
    RANGE_LEVEL,
    LikelyEffects,
    ReplicateCheck,
    RiskMoves,
    SiteScenario,
    UncertainInput,
)
from robustsurv.assessment.page.likely_words import at_a_site, expected_changes, needed
from robustsurv.assessment.page.tables import PageCell, PageTable, cell, count, number
from robustsurv.assessment.page.words import (
    decimals,
    expected,
    per_hundred,
    percent,
    points,
    ratio,
    whole_percent,
)
from robustsurv.assessment.sample import Score

_BOLD = Markup("<b>{}</b>")


def moves(likely: LikelyEffects) -> PageTable:
    """The two comparisons. The one that the other figures are about comes first, with its parts."""

    def row(name: str, own: RiskMoves) -> list[Any]:
        sides = [number(each, expected) for each in (own.change_side, own.rise, own.fall)]
        sizes = [number(each, points) for each in (own.median, own.percentile_90, own.width)]
        return [name, *sides * counted, *sizes]

    counted = likely.threshold is not None
    both = [("Error-free values", likely.true), ("A second reading", likely.second)]
    (name, _), other = both if likely.basis == "true" else both[::-1]
    parts = [("Errors alone", likely.from_errors), ("Missing values alone", likely.from_missing)]
    indented = [(Markup('<span class="part">{}</span>').format(part), own) for part, own in parts]
    lines = [(_BOLD.format(name), likely.moves), *indented, other]
    head = ["Recorded, against", *["Change side", "Up", "Down"] * counted, "Typical move", "90th centile"]
    return PageTable([*head, "Typical range"], [row(name, own) for name, own in lines if own])


def by_chance(likely: LikelyEffects) -> list[tuple[str, int, str]]:
    """The parts of the bar: each one's class in the style sheet, its count and its words."""
    assert likely.by_chance is not None
    low, high = map(whole_percent, CHANCE_EDGES)
    labels = (f"Under {low}: likely to stay", f"{low} to {high}: in doubt", f"Over {high}: in much doubt")
    return list(zip(("below", "cross", "doubt"), likely.by_chance, labels, strict=True))


def replicates(check: ReplicateCheck) -> PageTable:
    rows = [
        ["Mean move, in points", number(check.real_move, points), number(check.expected_move, points)],
        ["Inside the range", number(check.inside / check.pairs, percent), number(RANGE_LEVEL, whole_percent)],
    ]
    if check.real is not None:
        ways = Markup("{:,} <small> ({} up, {} down) </small>").format(
            check.real, check.real_rise, check.real_fall
        )
        real = PageCell.of(ways, {"{}": check.real, "{} up": check.real_rise, "{} down": check.real_fall})
        likely = cell(Score(check.expected, check.low, check.high), expected, expected_changes(check))
        rows.insert(0, ["Change side", real, likely])
    return PageTable(["Second readings", "Real", "Expected"], rows)


def errors(likely: LikelyEffects) -> PageTable:
    def origin(each: UncertainInput) -> str:
        text = f"learnt from {each.pairs:,} pairs" if each.pairs else "stated"
        return text + f", with the {each.reference} reading as the truth" * bool(each.reference)

    rows = [[each.column, each.error, origin(each)] for each in likely.inputs if each.error]
    return PageTable(["Input", "Error of one reading", "Source"], rows, 3)


def contributions(likely: LikelyEffects) -> PageTable:
    """A line for an input's error, and one for its missing values."""
    counted, rows = likely.threshold is not None, list[list[Any]]()
    for each in likely.inputs:
        gaps = f"{each.missing:,}\N{NO-BREAK SPACE}missing"
        causes = [
            ("error", each.from_error),
            (PageCell.of(gaps, {"{}": "missing", "Missing values": each.missing}), each.from_missing),
        ]
        studied = [(cause, own) for cause, own in causes if own]
        for place, (cause, own) in enumerate(studied):
            sides = [number(own.change_side, expected)] * counted
            repeat = "" if place else count(each.best_repeat)
            rows.append([each.column, cause, *sides, number(own.mean, points), repeat])
    return PageTable(["Input", "Cause", *["Change side"] * counted, "Mean move", "Best repeat for"], rows, 2)


def precisions(likely: LikelyEffects) -> PageTable:
    rows = [[each.column, each.error, needed(each)] for each in likely.inputs if each.precision]
    return PageTable(["Input", "Now", "Needed"], rows, 3)


def sites(likely: LikelyEffects) -> PageTable:
    counted = likely.threshold is not None

    def row(each: SiteScenario) -> list[Any]:
        recorded = each.kind == "recorded"
        names = (
            [_BOLD.format("As recorded"), ""]
            if recorded
            else [each.column or _BOLD.format("All"), at_a_site(each)]
        )
        return [
            *names,
            number(each.mean_risk, percent),
            number(each.observed_expected, ratio),
            number(each.calibration_slope, ratio),
            number(each.concordance, decimals),
            number(each.net_benefit, per_hundred),
            *[number(None if recorded else each.change_side, expected)] * counted,
        ]

    head = [
        "Input",
        "At that site",
        "Mean risk",
        "O/E",
        "Slope",
        "C",
        "Net benefit",
        *["Change side"] * counted,
    ]
    return PageTable(head, list(map(row, likely.scenarios)), 2)
