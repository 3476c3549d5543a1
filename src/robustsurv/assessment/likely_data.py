"""What an `Uncertainty` does to a cohort, as a page and its JSON hold it.

Every figure sums up many rows. A count of changes of side is an expected one, and None without a threshold.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

# The share of the rows whose change of side a precision must stay under.
TOLERATED_SHARE = 0.05
# Rows are counted by their chance of the other side: below the first, between the two, and above.
CHANCE_EDGES = (0.05, 0.25)
RANGE_LEVEL = 0.95
# The search for a precision tries errors up to so many times as large as they are.
LARGEST_FACTOR = 4


@dataclass(frozen=True)
class RiskMoves:
    """How far the risks lie from those as recorded.

    Attributes:
        change_side, rise, fall: Rows on the threshold's other side: in all, upwards and downwards.
        notable: Rows whose range reaches `decisions.NOTABLE_CHANGE` or further from the recorded risk.
        median, percentile_90, mean: Over the rows, of each one's mean distance from its recorded risk.
        width: The median one of the rows' ranges, which hold `RANGE_LEVEL`.
    """

    change_side: float | None
    rise: float | None
    fall: float | None
    notable: float
    median: float
    percentile_90: float
    mean: float
    width: float


@dataclass(frozen=True)
class RiskBin:
    """Rows of similar recorded risk, all on one side of the threshold. The other fields are their means."""

    rows: int
    risk: float
    low: float
    high: float
    crossing: float | None


@dataclass(frozen=True)
class Precision:
    """How large an error may be, if under `TOLERATED_SHARE` of the rows are to change side.

    Biases and missing values stay as they are, and so do the other inputs' errors.

    Attributes:
        verdict: The changes are under that share ``already``, or a smaller error would be ``enough``, or
            ``not even exact`` readings would.
        factor: Times the present error: below 1 if that is ``enough``, and from 1 if ``already``. None if not
            even exact readings would do, or if `LARGEST_FACTOR` times the error still would.
        error: One input's error at that `factor`, such as ``CV 3.1%``.
        if_exact: The changes of side that are left without this error. None if they are few enough already.
    """

    verdict: Literal["already", "enough", "not even exact"]
    factor: float | None
    error: str | None
    if_exact: float | None


@dataclass(frozen=True)
class UncertainInput:
    """An input that has an error, or missing values, or both.

    Attributes:
        error: In words, such as ``CV 5%, bias +2``. None if its readings are exact.
        pairs: From how many pairs of readings that was learnt. 0 if it was stated.
        reference: Which of the two readings is the true value, if either.
        centred: Its error-free values centre on the reading, for want of a population.
        missing: How many rows lack it.
        from_error, from_missing: If nothing else were uncertain. None where it has none, or is among the
            least of many.
        best_repeat: For how many rows its repeat, or its first reading, would settle most. With a threshold,
            only the rows in doubt count, whose chance of the other side reaches the first of `CHANCE_EDGES`.
        precision: None without a threshold or noise, or if it is among the least of many.
    """

    column: str
    kind: Literal["number", "category"]
    error: str | None
    pairs: int
    reference: Literal["first", "second"] | None
    centred: bool
    missing: int
    from_error: RiskMoves | None
    from_missing: RiskMoves | None
    best_repeat: int
    precision: Precision | None


@dataclass(frozen=True)
class SiteScenario:
    """The scores at a site whose readings differ from these. One that the rows cannot give is None.

    Attributes:
        kind: A number reads too high or too low by one standard deviation of its error, or it has its stated
            bias once more, or no longer. ``noisier`` doubles a standard deviation or an error rate. Where the
            readings at hand are the reference, it gives them the error of the other method.
        column: None as recorded, and for all inputs together.
        size: The shift, such as ``+10`` or ``-5%``; or the noisier error, such as ``CV 10%``.
        net_benefit: At the threshold of the cohort's `Performance`.
        change_side, rise, fall: Of the `scored_rows`, from their side as recorded.
    """

    kind: Literal["recorded", "too high", "too low", "bias added", "bias removed", "noisier"]
    column: str | None
    size: str | None
    mean_risk: float
    observed_expected: float | None
    calibration_slope: float | None
    concordance: float | None
    net_benefit: float | None
    change_side: float | None
    rise: float | None
    fall: float | None


@dataclass(frozen=True)
class ReplicateCheck:
    """Real second readings against the expected ones. Only cells that have both readings differ in either.

    Attributes:
        pairs: The rows that have a second reading of any of the `columns`.
        learnt: The columns whose errors come from these pairs. The others' were stated.
        out_of_fold: Whether no pair helped to make the errors that it is checked against.
        real, real_rise, real_fall: The rows whose second reading lies on the threshold's other side.
        low, high: If the errors are right, the `real` count lies between these 95% of the time.
        inside: How many second readings give a risk inside their range, which should hold `RANGE_LEVEL`.
        real_move, expected_move: The mean distance between the two readings' risks.
        unanswered: Further rows, for whose second reading the model has no answer.
    """

    pairs: int
    columns: tuple[str, ...]
    learnt: tuple[str, ...]
    out_of_fold: bool
    real: int | None
    real_rise: int | None
    real_fall: int | None
    expected: float | None
    low: int | None
    high: int | None
    inside: int
    real_move: float
    expected_move: float
    unanswered: int = 0


@dataclass(frozen=True)
class LikelyEffects:
    """What errors without hard limits are likely to do. Nothing here is proved.

    In an assessment the `scenarios` are those of the folds' models on their held-out rows, like its other
    scores. All else needs no outcome, and is of the saved model.

    Attributes:
        source: Whether the errors were ``given`` now, or came with the ``model``.
        rows: Those of the cohort, less the `refused`. Counts are out of these.
        refused: Rows that lack a value of which nothing is known, not even a range.
        sampled_rows: If fewer than `rows`, so many were studied, and the counts are scaled up to all.
        true, second: Under all errors and missing values: the error-free values, and a second reading. `true`
            is None if two readings of some category do not say which is right.
        basis: Which of those two all other `RiskMoves`, the bins, the chances and the precisions are about.
            It is ``second`` without `true`, and where the readings at hand are the reference.
        from_errors, from_missing: The two apart. Both are None if nothing is missing.
        by_chance: The rows in the three classes of `CHANCE_EDGES`.
        inputs: Those that do most come first.
        precision: Of all inputs scaled together.
        scored_rows: Of the `scenarios`, whose first is the rows as recorded. All, unless there are very many.
        notes: Sentences on what had to be assumed.
        uncertainty: As `Uncertainty.from_json` takes it.
    """

    source: Literal["given", "model"]
    threshold: float | None
    rows: int
    refused: int
    sampled_rows: int
    true: RiskMoves | None
    second: RiskMoves
    basis: Literal["true", "second"]
    from_errors: RiskMoves | None
    from_missing: RiskMoves | None
    by_chance: tuple[int, int, int] | None
    bins: tuple[RiskBin, ...]
    inputs: tuple[UncertainInput, ...]
    precision: Precision | None
    scored_rows: int
    scenarios: tuple[SiteScenario, ...]
    replicates: ReplicateCheck | None
    notes: tuple[str, ...]
    uncertainty: Mapping[str, object]

    @property
    def moves(self) -> RiskMoves:
        """Those of the `basis`."""
        return self.true if self.true and self.basis == "true" else self.second
