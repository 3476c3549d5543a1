"""What a comparison of two models finds, and what an update refits.

A difference is the first model's score less the other's.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from robustsurv.assessment.development import InputEffect
from robustsurv.assessment.performance import Performance
from robustsurv.assessment.sample import Score

# The differences that are also taken in subgroups and under errors. Higher is better for each.
GAINS = ("concordance", "scaled_brier", "net_benefit")
# Where the first model puts a row, seen from the other.
Move = Literal["below", "down", "up", "above"]
Refit = Literal["baseline", "slope"]


@dataclass(frozen=True)
class SideGroup:
    """Rows that the two models place alike, with each one's mean risk for them unless they are very few."""

    rows: int
    predicted: float | None
    other_predicted: float | None
    observed: Score


@dataclass(frozen=True)
class SubgroupDifferences:
    column: str
    label: str | None
    rows: int
    differences: Mapping[str, Score]


@dataclass(frozen=True)
class GainUnderErrors:
    """The differences if the recorded values were wrong, in the same way for both models.

    Attributes:
        errors: In words.
        at_random: Their mean over random errors, with its paired interval.
        found: For hard limits, a difference that errors were found to give, chosen against the better model.
        proved: No errors within those limits take it further that way. Empty without both certificates,
            or if a stated error was left out.
        has_gaps: Whether any input is missing. Both limits take its imputed value as right.
    """

    errors: str
    at_random: Mapping[str, Score]
    found: Mapping[str, float] = field(default_factory=dict)
    proved: Mapping[str, float] = field(default_factory=dict)
    has_gaps: bool = False


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """The page's model against an `other`, on the same patients.

    A difference's interval comes from each patient's influence on it, and agrees with a paired bootstrap.
    Those of ICI, E50 and E90 join the two models' own intervals, by Zou and Donner's method.

    Errors may be stated for an input of either model. By default those that were saved with the two count,
    and the first model's where they differ. They are added to the recorded values, and both models get the
    same wrong ones. The differences in concordance, scaled Brier score and net benefit are given as their
    means under random errors, which within hard limits are drawn evenly.

    Within hard limits, the first two are also given under the worst errors that a search finds, which know
    every outcome and take imputed values as right. If both models have certificates, a proved limit follows.
    That proof lets each model meet errors of its own. A column that one model takes as a category and the
    other as a number stays as recorded, and then nothing is proved.

    Attributes:
        differences: For each score, with a paired 95% interval.
        median_gap, gap_90: The median and the 90th percentile of the distance between a row's two risks.
        sides: Rows by their sides of the threshold. Empty without one.
        likely, limited: Under an `Uncertainty`, and under errors with hard limits, if any were stated.
        flattered: The models that seem to have been fitted on these patients.
        notes: Sentences on errors that could not be examined.
    """

    other: str
    other_performance: Performance
    differences: Mapping[str, Score]
    median_gap: float
    gap_90: float
    sides: Mapping[Move, SideGroup]
    subgroups: tuple[SubgroupDifferences, ...]
    likely: GainUnderErrors | None = None
    limited: GainUnderErrors | None = None
    flattered: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Update:
    """What was fitted on all rows.

    Attributes:
        slope: The power to which the original's cumulative hazard is raised. None if it stayed 1.
        markers: The hazard ratios of the added inputs, given the original's risk.
        folds: Of the cross-validation.
        equation: The updated equation's text, if the original is one.
    """

    refit: Refit
    slope: Score | None
    markers: tuple[InputEffect, ...]
    folds: int
    equation: str | None = None
