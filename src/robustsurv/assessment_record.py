"""What a model remembers of the assessment that chose it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

from robustsurv.threat import Threat

# Version 0.2.0 moved numbers by this many standard deviations if no tolerance was given.
_ASSUMED_EPS = 0.1
# Later files say with this that every error in them was stated.
STATED = {"threat_is_stated": True}


@dataclass(frozen=True, kw_only=True)
class AssessmentRecord:
    """The ``assessment_`` of a model that `assess` chose. `predict` and `validate` take defaults from it.

    Attributes:
        method: The candidate's name.
        threat: The errors that the user stated, at their full size.
        id: The column that named the patient, or None.
        outcome: The cohort's columns by role, and the options that said which rows and codes count. See
            `Assessed`.
        outcome_name: What the user called the event, or None.
    """

    method: str | None = None
    threat: Threat = field(default_factory=Threat)
    id: str | None = None
    outcome: dict[str, Any] = field(default_factory=dict)
    outcome_name: str | None = None

    @classmethod
    def of(cls, model: Any) -> Self:
        """The model's own, or an empty one if it was never assessed."""
        return getattr(model, "assessment_", None) or cls()

    def as_json(self) -> dict[str, Any]:
        """As a model's file holds it."""
        return {name: value for name, value in asdict(self).items() if value is not None} | STATED

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """From a model's file of any format."""
        given = {name: stored[name] for name in ("method", "id", "outcome", "outcome_name") if name in stored}
        return cls(threat=stated_threat(Threat(**stored.get("threat", {})), stored), **given)


def stated_threat(threat: Threat, stored: Mapping[str, Any]) -> Threat:
    """What the user stated of a `threat`, which is `stored` in a model's file or with a recommendation."""
    assumed = not stored.get("threat_is_stated") and threat.eps == _ASSUMED_EPS and not threat.tolerance
    return replace(threat, eps=0) if assumed else threat
