"""Lines and shades for axes whose limits are fixed. A report has thousands, so none updates the limits."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Polygon
from numpy.typing import ArrayLike


def line(axes: Axes, x: ArrayLike, y: ArrayLike, **style: Any) -> None:
    """As `Axes.plot`."""
    axes.add_artist(Line2D(x, y, **style))


def shade(axes: Axes, x: ArrayLike, low: ArrayLike, high: ArrayLike, colour: str, alpha: float) -> None:
    """As `Axes.fill_between`, with a gap where either edge is missing."""
    edges = np.array([x, low, high], dtype=float).T
    for stretch in np.ma.clump_unmasked(np.ma.masked_invalid(edges.sum(axis=1))):
        outline = np.concatenate([edges[stretch, :2], edges[stretch, ::2][::-1]])
        axes.add_artist(Polygon(outline, facecolor=colour, edgecolor="none", alpha=alpha))
