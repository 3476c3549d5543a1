"""What the page for a cohort's reader is drawn from, first what `error_effects` finds and then the whole.

Every figure sums up many rows, and every risk is that of the event by the horizon.
"""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, Self

import numpy as np
from pydantic import TypeAdapter

from robustsurv.assessment.comparison_data import Comparison, Update
from robustsurv.assessment.development import Development
from robustsurv.assessment.likely_data import LikelyEffects
from robustsurv.assessment.performance import Performance, plain
from robustsurv.outcomes import Array
from robustsurv.threat import Threat

MARGIN_SHARES = (0.05, 0.1, 0.25)
# Only files of version 0.2.0 hold "default", for sizes that nobody stated.
ErrorSource = Literal["given", "model", "none", "default"]
Imputation = Literal["mean", "median", "nearest rows", "other columns", "commonest level", "fixed value"]


@dataclass(frozen=True)
class Widths:
    """Of each row's highest risk less its lowest."""

    median: float
    percentile_90: float
    widest: float

    @classmethod
    def of(cls, least: Array, most: Array) -> Self:
        return cls(*np.quantile(most - least, [0.5, 0.9, 1]).tolist())


@dataclass(frozen=True)
class Spread:
    """A figure over the repeats of random errors."""

    mean: float
    lowest: float
    highest: float

    @classmethod
    def of(cls, values: Array) -> Self:
        lowest, highest = float(values.min()), float(values.max())
        return cls(float(values.mean().clip(lowest, highest)), lowest, highest)


@dataclass(frozen=True)
class Crossings:
    """Rows by their side of the threshold. The first three add up to all rows.

    Attributes:
        above, below: Stay there under every error; or, without a certificate, under all that search tried.
            That includes whatever their missing values may be.
        could_rise, could_fall: Those of `could_cross` that are below the threshold as recorded, and above.
        searched: How many of `could_cross` a search tried. It is all of them unless they are very many.
        found: How many of the `searched` really cross, at inputs that were found.
        random: How many are on the other side under random errors, which leave imputed values as they are.
        through_missing: Those of `could_cross` that would not if their imputed values were right.
        beyond_training: Those of `through_missing` that stay on their side over the training range of what is
            missing. With no range stated, that is no proof.
    """

    above: int
    below: int
    could_cross: int
    could_rise: int
    could_fall: int
    searched: int
    found: int
    random: Spread
    through_missing: int = 0
    beyond_training: int = 0


@dataclass(frozen=True)
class Concordance:
    """Harrell's, of the risks, with follow-up cut at the horizon.

    Attributes:
        worst: If errors knew every outcome.
        worst_is: A proved bound is a floor: no errors do worse, and none need do as badly. Round it down.
            Without a certificate, `worst` is what a search reached, and other errors may do worse.
    """

    recorded: float
    random: Spread
    worst: float
    worst_is: Literal["proved bound", "bound within the box", "reached by search"]


@dataclass(frozen=True)
class Scenario:
    """The sampled rows after one change to all of them. A score that they cannot give is None.

    Attributes:
        mean_change, mean_absolute_change: Of the risk, from that as recorded.
        observed_expected: The observed risk over the `mean_risk`.
        change_side, rise, fall: Rows that cross the threshold: in all, upwards and downwards.
    """

    mean_risk: float
    mean_change: float
    mean_absolute_change: float
    observed_expected: float | None
    concordance: float | None
    change_side: int | None
    rise: int | None
    fall: int | None


@dataclass(frozen=True)
class Alone:
    """The sampled rows if only one measurement is wrong."""

    could_cross: int | None
    width: Widths


@dataclass(frozen=True)
class Missing:
    """The sampled rows if nobody has one measurement.

    Attributes:
        treatment: What the model then does, as a clause such as "the value is imputed".
        refused: For how many rows it has no answer. If for any, there is no `result`.
    """

    treatment: str
    refused: int
    result: Scenario | None


@dataclass(frozen=True)
class Margin:
    """How large an error in one measurement alone changes decisions, as far as a search found.

    Without a threshold, a decision is taken to change if the risk moves by 5 percentage points.

    Attributes:
        rows: How many were searched. All, unless there are very many.
        changed: For how many of them some plausible value, or another level, changes the decision.
        sizes: For each of `MARGIN_SHARES`, the error in the column's unit that can change it for that share
            of the rows, or None if no plausible error does. Empty for a category.
        deviations: The first of `sizes` in standard deviations, by which inputs can be compared.
    """

    rows: int
    changed: int
    sizes: tuple[float | None, ...]
    deviations: float | None


@dataclass(frozen=True)
class Measurement:
    """One column of the model. `alone` is None if the threat never moves it.

    Attributes:
        twin: A category that spells out this number, and so moves and goes missing with it.
        tolerance: In the column's units, or as a share of the value if `relative`. None for a category.
        bias_up, bias_down: Every recorded value is too high, or too low, by the tolerance, as far as its
            valid range allows. None for a category or its twin.
        margin: If no error was stated. None also for a column that cannot be wrong alone, or matters little.
    """

    column: str
    kind: Literal["number", "category"]
    twin: str | None
    tolerance: float | None
    relative: bool
    alone: Alone | None
    bias_up: Scenario | None
    bias_down: Scenario | None
    missing: Missing
    margin: Margin | None = None


@dataclass(frozen=True)
class ErrorEffects:
    """What measurement error does to a cohort's risks and decisions.

    Attributes:
        certified: Whether the ranges are proofs. If not, search reached them, and `why_uncertified` says why.
        rows: All of them count in `crossings`, `concordance` and `width`.
        repeats: How often random errors were drawn for all rows.
        crossings: None without a threshold, as is every other count of crossings.
        concordance: None if no pair of rows is comparable. It takes imputed values as they are.
        width: Of the patients' bands, which span their missing values. If no error was stated, it is None,
            and so are `crossings` and `concordance`. The `measurements` then have margins.
        sampled_rows: How many rows count in `recorded` and `measurements`. All, unless there are very many.
        recorded: The sampled rows with no change, to compare each other `Scenario` with.
        linked: If no error was stated, the columns that have no margin because they follow from each other.
    """

    certified: bool
    why_uncertified: str | None
    at: float
    threshold: float | None
    rows: int
    repeats: int
    crossings: Crossings | None
    concordance: Concordance | None
    width: Widths | None
    sampled_rows: int
    recorded: Scenario
    measurements: tuple[Measurement, ...]
    linked: tuple[str, ...] = ()

    @property
    def could_cross(self) -> int | None:
        return self.crossings.could_cross if self.crossings else None

    def as_json(self) -> dict[str, Any]:
        """Dictionaries, lists, text, finite numbers and None, under the fields' names and `could_cross`."""
        return json.loads(json.dumps(asdict(self))) | {"could_cross": self.could_cross}


@dataclass(frozen=True)
class Column:
    """One input of the model in the cohort. It has either `quartiles` or a count for each of its `levels`.

    Attributes:
        treatment: What became of the `missing` values, as a clause. None if there are none.
        imputation: How the model fills a missing value, whether or not any is missing here. None if it
            follows an equation's or an original's own rule, and in the records of earlier versions.
        imputed_as: The number or the level, if that is the same for every row.
    """

    name: str
    quartiles: tuple[float, float, float] | None
    levels: Mapping[str, int]
    missing: int
    treatment: str | None
    imputation: Imputation | None = None
    imputed_as: float | str | None = None


@dataclass(frozen=True, kw_only=True)
class ReportData:
    """The fields of `Findings`, which describes them. They stand apart so that it can import its page."""

    cohort: str
    model: str
    outcome: str
    competing: str | None = None
    entry: str | None = None
    time_unit: str | None
    median_follow_up: float | None
    predictions: str
    columns: tuple[Column, ...]
    left_out: Mapping[str, int]
    dropped: Mapping[str, str] = field(default_factory=dict)
    performance: Performance
    error_effects: ErrorEffects
    threat: Threat
    error_source: ErrorSource
    cautions: tuple[str, ...] = ()
    remarks: tuple[str, ...] = ()
    provenance: Mapping[str, str] = field(default_factory=dict)
    development: Development | None = None
    likely: LikelyEffects | None = None
    comparison: Comparison | None = None
    update: Update | None = None

    def as_json(self) -> dict[str, Any]:
        """The fields under their names, with those of `performance` and some others at the top."""
        measured = self.performance.as_json()
        return {
            "scores": measured.pop("scores"),
            **({"differences": plain(self.comparison.differences)} if self.comparison else {}),
            "could_cross": self.error_effects.could_cross,
            **{
                name: value
                for name, value in vars(self).items()
                if name not in ("performance", "development", "likely", "comparison", "update")
            },
            "columns": [asdict(column) for column in self.columns],
            "threat": asdict(self.threat) | {"ranges": _finite_ranges(self.threat)},
            "error_effects": self.error_effects.as_json(),
            **measured,
            **({"development": asdict(self.development)} if self.development else {}),
            **({"likely": json.loads(json.dumps(asdict(self.likely)))} if self.likely else {}),
            **{name: plain(part) for name in ("comparison", "update") if (part := getattr(self, name))},
        }

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> Self:
        """The inverse of `as_json`. Other keys are ignored."""
        return TypeAdapter(cls).validate_python({**record, "performance": record})


def _finite_ranges(threat: Threat) -> dict[str, list[float | None]]:
    """JSON has no infinity, and an open end is None."""
    return {
        name: [end if end is not None and np.isfinite(end) else None for end in ends]
        for name, ends in threat.ranges.items()
    }
