"""What the page for a cohort's reader shows. Every figure sums up many rows."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from robustsurv.assessment.development import Development
from robustsurv.assessment.error_figures import ErrorEffects
from robustsurv.assessment.performance import Performance
from robustsurv.data.columns import label
from robustsurv.models.fitted import FittedModel
from robustsurv.outcomes import Outcomes
from robustsurv.survival.censoring import CensoringCurve
from robustsurv.threat import Threat

# A number with no more values than this is counted by value, as a category is.
_FEW_VALUES = 5
_UNSEEN = "(new to the model)"

# Only files of version 0.2.0 hold "default", for sizes that nobody stated.
ErrorSource = Literal["given", "model", "none", "default"]


@dataclass(frozen=True)
class Column:
    """One input of the model in the cohort. It has either `quartiles` or a count for each of its `levels`.

    Attributes:
        treatment: What became of the `missing` values, as a clause. None if there are none.
    """

    name: str
    quartiles: tuple[float, float, float] | None
    levels: Mapping[str, int]
    missing: int
    treatment: str | None


@dataclass(frozen=True, kw_only=True)
class Findings:
    """How one model's risks fare in one cohort.

    Attributes:
        cohort, model: Their names, for the title.
        outcome: The event, as words that can follow "the risk of".
        competing: What competes with it, in such words too. Every risk is then a cumulative incidence.
        entry: The column that holds the time of entry, if every time was counted from there.
        time_unit: Of `performance.at` and `median_follow_up`, or None if it is not known.
        median_follow_up: By the reverse Kaplan-Meier curve, or None if that stays above a half.
        predictions: Sentences on how the scored risks came about.
        left_out: How many rows of the file were not scored, by reason.
        threat: The errors of `error_effects`. `error_source` says who chose their sizes.
        cautions: Sentences that nobody should miss. They stand above the findings.
        remarks: Other sentences on how the file was read and on what was assumed.
        provenance: Labelled texts, such as versions and checksums.
        development: If the model was made from this cohort. Then `performance` is that of held-out
            predictions, and `error_effects` are those of the saved model on its own training rows.
    """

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
    performance: Performance
    error_effects: ErrorEffects
    threat: Threat
    error_source: ErrorSource
    cautions: tuple[str, ...] = ()
    remarks: tuple[str, ...] = ()
    provenance: Mapping[str, str] = field(default_factory=dict)
    development: Development | None = None

    def as_json(self) -> dict[str, Any]:
        """The fields under their names, with those of `performance` and `could_cross` at the top."""
        measured = self.performance.as_json()
        return {
            "scores": measured.pop("scores"),
            "could_cross": self.error_effects.could_cross,
            **{
                name: value
                for name, value in vars(self).items()
                if name not in ("performance", "development")
            },
            "columns": [asdict(column) for column in self.columns],
            "threat": asdict(self.threat) | {"ranges": _finite_ranges(self.threat)},
            "error_effects": self.error_effects.as_json(),
            **measured,
            **({"development": asdict(self.development)} if self.development else {}),
        }

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> Self:
        """The inverse of `as_json`. Other keys are ignored."""
        return TypeAdapter(cls).validate_python({**record, "performance": record})


def describe_columns(model: FittedModel, X: pd.DataFrame) -> tuple[Column, ...]:
    """Each input of the model over the rows `X`."""
    fitted, columns = model.preprocessor_, []
    for name, column in fitted.read(X).items():
        known, quartiles, levels = column.dropna(), None, {}
        if name in fitted.levels_:
            # A stray cell can hold anything, such as a name, so it is not quoted.
            counts = known.astype(object).where(known.isin(fitted.levels_[name]), _UNSEEN).value_counts()
            levels = {
                level: int(counts[level]) for level in [*fitted.levels_[name], _UNSEEN] if level in counts
            }
        elif known.nunique() <= _FEW_VALUES:
            levels = {label(value): int(count) for value, count in known.value_counts().sort_index().items()}
        else:
            quartiles = tuple(np.quantile(known.to_numpy(float), [0.25, 0.5, 0.75]).tolist())
        missing = len(column) - len(known)
        columns.append(
            Column(name, quartiles, levels, missing, model.when_missing(name) if missing else None)
        )
    return tuple(columns)


def median_follow_up(outcomes: Outcomes) -> float | None:
    """The time by which half would have been censored, if nobody had the event."""
    curve = CensoringCurve(outcomes)
    return next(iter(curve.times[curve.values <= 0.5].tolist()), None)


def error_source(threat: Threat, given: bool) -> ErrorSource:
    """`given` says whether the user named the errors now, and not when the model was made."""
    if not threat.allows_error:
        return "none"
    return "given" if given else "model"


def name_outcome(column: str, codes: list[str]) -> str:
    """For an event that the user gave no name, such as ``"status" = 2``."""
    return f'"{column}" = {" or ".join(code or "empty" for code in codes)}'


def name_competing(columns: Mapping[str, str], codes: Sequence[str]) -> str:
    """From the outcome's `columns` by role, and the `codes` that compete in the event's own."""
    names = [name_outcome(columns["event"], list(map(str, codes)))] if codes else []
    names += [f'"{columns["competing_event"]}"'] if "competing_event" in columns else []
    return " or ".join(names) or "another cause"


def _finite_ranges(threat: Threat) -> dict[str, list[float | None]]:
    """JSON has no infinity, and an open end is None."""
    return {
        name: [end if end is not None and np.isfinite(end) else None for end in ends]
        for name, ends in threat.ranges.items()
    }
