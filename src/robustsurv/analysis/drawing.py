"""What the analyses' figures share.

Each plot returns a matplotlib `Figure` that pyplot does not know. Pass ``figure=plt.figure()`` to draw in
one that it does. Names stay text: a ``$`` starts no formula.
"""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from robustsurv.outcomes import Array

ARMS = ("Control", "Treated")
ARM_COLOURS = ("#0072B2", "#D55E00")
ARM_DASHES = ("--", "-")
ADJUSTMENT_COLOURS = ("#999999", "#009E73")  # without weights, and with

_EXACT_STEPS = 200
# As a share of a curve's own width and height. That is under half a point in these figures.
_TOLERANCE = 0.001


def canvas(figure: Figure | None, width: float, height: float) -> Figure:
    """The caller's figure, or else a new one of this size in inches."""
    figure = figure or Figure(figsize=(width, height))
    figure.set_layout_engine("constrained")
    return figure


def step_curve(axes: Axes, times: Array, values: Array, **style: Any) -> None:
    """Draw `values`, each of which holds from its time on. A long curve is drawn by its `outline`."""
    if len(times) <= _EXACT_STEPS:
        axes.step(times, values, where="post", **style)
    else:
        axes.plot(*outline(times, values).T, **style)


def step_band(axes: Axes, times: Array, low: Array, high: Array, **style: Any) -> None:
    """Shade between two step curves."""
    axes.fill(*np.vstack([outline(times, low), outline(times, high)[::-1]]).T, linewidth=0, **style)


def outline(times: Array, values: Array) -> Array:
    """The corners of a step curve that can be seen, with shape (corners, 2).

    No corner of the whole curve is further from the line through these than a thousandth of the curve's
    size (Douglas and Peucker, 1973). matplotlib thins lines less, and filled shapes not at all.
    """
    corners = np.column_stack([np.repeat(times, 2)[1:], np.repeat(values, 2)[:-1]])
    if len(times) <= _EXACT_STEPS:
        return corners
    size = np.ptp(corners, axis=0)
    points = (corners / np.where(size > 0, size, 1)) @ np.array([1, 1j])
    kept, spans = [0, len(points) - 1], [(0, len(points) - 1)]
    while spans:
        first, last = spans.pop()
        offsets, chord = points[first:last] - points[first], points[last] - points[first]
        along = np.clip((offsets / chord).real, 0, 1) if chord else 0
        distances = np.abs(offsets - along * chord)
        if distances.max() > _TOLERANCE:
            furthest = first + int(distances.argmax())
            kept.append(furthest)
            spans += [(first, furthest), (furthest, last)]
    return corners[sorted(kept)]
