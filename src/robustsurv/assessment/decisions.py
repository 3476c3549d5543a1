"""Which side of a threshold a patient is on, wherever the error puts the inputs."""

from numbers import Real
from typing import NamedTuple

from robustsurv.bounds.output import tightest
from robustsurv.errors import InputError
from robustsurv.models.evaluation import searched_ends
from robustsurv.models.fitted import FittedModel
from robustsurv.models.patient_bands import Ends, survival_ends
from robustsurv.outcomes import Array


class Sides(NamedTuple):
    """Each row is in just one of these. A risk that equals the threshold is above it, as for net benefit."""

    above: Array
    below: Array
    could_cross: Array


def sides(least: Array, most: Array, threshold: float) -> Sides:
    """From the `least` and the `most` that each row's probability of the event can be."""
    above, below = least >= threshold, most < threshold
    return Sides(above, below, ~above & ~below)


def checked_threshold(threshold: float | None, name: str = "--threshold") -> float | None:
    """A probability of the event, or None."""
    if threshold is None:
        return None
    is_number = isinstance(threshold, Real)
    if is_number and 0 < threshold < 1:
        return float(threshold)
    hint = f" For {threshold:g}%, give {threshold / 100:g}." if is_number and 1 <= threshold < 100 else ""
    shown = f"{threshold:g}" if is_number else repr(threshold)
    raise InputError(f"{name} is a probability of the event, above 0 and below 1, not {shown}.{hint}")


def survival_range(model: FittedModel, times: Array) -> Ends:
    """The lowest and highest survival, each (rows, times): proved if the model has bounds, else searched."""
    return (
        survival_ends(model, times, tightest) if "bounds" in model.abilities else searched_ends(model, times)
    )
