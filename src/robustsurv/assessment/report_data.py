"""What the page for a cohort's reader is drawn from. Every figure sums up many rows."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, Self

import numpy as np
from pydantic import TypeAdapter

from robustsurv.assessment.development import Development
from robustsurv.assessment.error_figures import ErrorEffects
from robustsurv.assessment.performance import Performance
from robustsurv.threat import Threat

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


def _finite_ranges(threat: Threat) -> dict[str, list[float | None]]:
    """JSON has no infinity, and an open end is None."""
    return {
        name: [end if end is not None and np.isfinite(end) else None for end in ends]
        for name, ends in threat.ranges.items()
    }
