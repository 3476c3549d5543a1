"""What a benchmark metric needs besides the forecast."""

from dataclasses import dataclass
from typing import Literal

from robustsurv.outcomes import Array, Outcomes, as_scored


@dataclass(frozen=True)
class Scoring:
    """The outcomes of one split, and the conventions that scores follow.

    A built-in metric's module has `score`, and may add `worst_case` and `row_losses`. `Metric` describes
    the three.

    Attributes:
        train: Cuts the likelihood's intervals, and keeps the horizon within what the model has seen.
        test: The rows that the forecast is about. They give the censoring weights, and no score reads a
            curve past their follow-up. Where causes compete, a forecast's survival is 1 less the incidence of
            the event, and ``test.competes`` marks the rows in which another cause came first.
        protocol: ``"published"`` scores as the SAWAR paper did: by the density, and with
            scikit-survival's Brier score across the test times.
        budget: How much work a certificate of concordance gets. Either is sound; ``"full"`` is tighter.
    """

    train: Outcomes
    test: Outcomes
    protocol: Literal["default", "published"] = "default"
    budget: Literal["full", "quick"] = "full"

    def __post_init__(self) -> None:
        # Every metric and attack of a sweep shares these, and `memo` keeps what follows from them.
        for part in ("train", "test"):
            outcomes = as_scored(getattr(self, part))
            competing = None if outcomes.competing is None else _read_only(outcomes.competing)
            locked = Outcomes(
                _read_only(outcomes.time), _read_only(outcomes.event), competing, outcomes.cause
            )
            object.__setattr__(self, part, locked)


def _read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view
