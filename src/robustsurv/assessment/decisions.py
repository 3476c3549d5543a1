"""Which side of a threshold a patient is on, wherever the error puts the inputs."""

from typing import NamedTuple

from robustsurv.bounds.output import tightest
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


def survival_range(model: FittedModel, times: Array) -> Ends:
    """The lowest and highest survival, each (rows, times): proved if the model has bounds, else searched."""
    return (
        survival_ends(model, times, tightest) if "bounds" in model.abilities else searched_ends(model, times)
    )
