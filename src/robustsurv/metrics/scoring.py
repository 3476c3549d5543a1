"""What a benchmark metric needs besides the forecast."""

from dataclasses import dataclass
from typing import Literal

from robustsurv.outcomes import Outcomes


@dataclass(frozen=True)
class Scoring:
    """The outcomes of one split, and the conventions that scores follow.

    Each metric's module has ``score(forecast, scoring) -> float``. It raises `UndefinedError` or
    `UnsupportedError` where it has no value, and the message becomes the result row's note.
    It may add ``worst_case(band, scoring)`` for the attack `certified`, and, if the score is a sum of
    losses by row, ``row_losses(forecast, scoring)`` for the attack `strongest` to aim at.

    Attributes:
        train: Cuts the likelihood's intervals, and keeps the horizon within what the model has seen.
        test: The rows that the forecast is about. They give the censoring weights, and no score reads a
            curve past their follow-up.
        protocol: ``"published"`` scores as the SAWAR paper did: by the density, and with
            scikit-survival's Brier score across the test times.
    """

    train: Outcomes
    test: Outcomes
    protocol: Literal["default", "published"] = "default"
