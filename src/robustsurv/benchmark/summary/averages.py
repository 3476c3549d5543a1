"""A score's average over eps: the area under its curve by the trapezoid rule, divided by the width."""

from collections.abc import Sequence

import numpy as np


def average_end(grid: Sequence[float], training_eps: float) -> float | None:
    """Where the average ends, or None if the rising `grid` leaves it no width. It starts at ``grid[0]``."""
    end = min(training_eps or next((eps for eps in grid if eps > 0), 0), grid[-1])
    return float(end) if end > grid[0] else None


def average_weights(grid: Sequence[float], end: float) -> dict[float, float]:
    """The share of each eps that has one. Between two of them, the curve is a straight line."""
    knots = [*(eps for eps in grid if eps < end), end]
    areas = [np.trapezoid(np.interp(knots, grid, alone), knots) for alone in np.eye(len(grid))]
    return {eps: float(area) / (end - grid[0]) for eps, area in zip(grid, areas, strict=True) if area > 0}


def average_caveats(grid: Sequence[float], training_eps: float) -> list[str]:
    """Each way in which the average is not simply that from 0 to the training eps."""
    end = average_end(grid, training_eps)
    if end is None:
        lack = f"The eps grid has no range below the training eps, {training_eps:g}, to average over."
        return [lack] if grid[-1] > 0 else []
    caveats = []
    if grid[0] > 0:
        caveats.append(f"The eps grid lacks 0, so the average starts at {grid[0]:g}.")
    if end < training_eps:
        caveats.append(f"The eps grid ends at {end:g}, short of the training eps, {training_eps:g}.")
    elif end > training_eps:
        caveats.append("The training eps is 0, so the average runs to the next eps of the grid.")
    elif end not in grid:
        *_, below, above = average_weights(grid, end)
        caveats.append(f"The score at eps {end:g} is interpolated between {below:g} and {above:g}.")
    return caveats
