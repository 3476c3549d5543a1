"""Naming the points of a plot, so that no name covers another name or a point.

textalloc gives up in a tight cluster, and leaves names on top of points.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from robustsurv.outcomes import Array
from robustsurv.pages.palette import INK

# All sizes are in points.
_MARKER, _PAD = 4.5, 1.5
_REACHES = (9, 13, 18, 24, 31, 39, 48, 60, 75, 95, 120, 150)
_ANGLES = np.radians(np.arange(0, 360, 15))
_ROUNDS = 4
_HINTED = 1.06  # fitted to pixels, a name can be this much wider
# What each fault costs, beside the length of the line to the point.
_COVERING, _STRUCK_THROUGH, _CROSSING, _GRAZING = 1e5, 400, 60, 25


class Label(NamedTuple):
    """`point` is in the axes' data coordinates, `colour` is that of the line to it, and `ink` the text's."""

    text: str
    point: tuple[float, float]
    colour: str
    ink: str = INK


def label_points(axes: Axes, labels: Sequence[Label], lines: Sequence[Array] = (), size: float = 9) -> None:
    """Write each label near its point, and off the `lines` if there is room.

    The axes' limits and position must be final, and the points inside them. Nothing is left to chance.
    """
    axes.autoscale_view()
    scale = 72 / axes.figure.dpi
    points = axes.transData.transform([label.point for label in labels]) * scale
    paths = [axes.transData.transform(line) * scale for line in lines]
    segments = np.concatenate([np.empty((0, 4)), *(np.hstack([path[:-1], path[1:]]) for path in paths)])
    font = FontProperties(size=size)
    widths = [text_to_path.get_text_width_height_descent(label.text, font, False)[0] for label in labels]
    directions = np.tile(np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]), (len(_REACHES), 1))
    offsets = directions * np.repeat(_REACHES, len(_ANGLES))[:, None]
    # A name starts where its line ends, so a narrower font in the viewer leaves the two together.
    sides = np.where(np.abs(directions) > (0.2, 0.75), np.sign(directions), 0).astype(int)
    halves = np.array([(_HINTED * width / 2 + _PAD, size / 2 + _PAD / 2) for width in widths])[:, None]
    centres = points[:, None] + offsets + sides * halves
    boxes = np.concatenate([centres - halves, centres + halves], axis=-1)
    leaders = np.concatenate(np.broadcast_arrays(points[:, None], points[:, None] + offsets), axis=-1)
    fixed = _fixed_costs(boxes, leaders, points, segments, np.multiply(axes.bbox.extents, scale))
    for label, point, place in zip(labels, points, _choose(boxes, leaders, fixed), strict=True):
        end = point + offsets[place]
        start, stop = axes.transData.inverted().transform(np.array([point, end]) / scale)
        axes.plot(
            *zip(start, stop, strict=True), color=label.colour, lw=0.7, zorder=1.9, scalex=False, scaley=False
        )
        across, up = sides[place]
        axes.annotate(
            label.text,
            label.point,
            offsets[place] + (across * _PAD, up * size / 2),
            textcoords="offset points",
            size=size,
            color=label.ink,
            ha=("center", "left", "right")[across],
            va="center",
        )


def _fixed_costs(boxes: Array, leaders: Array, points: Array, segments: Array, frame: Array) -> Array:
    """What each label's places cost wherever the other labels go. Shape (labels, places)."""
    markers = np.hstack([points - _MARKER, points + _MARKER])
    outside = (boxes[..., :2] < frame[:2]).any(-1) | (boxes[..., 2:] > frame[2:]).any(-1)
    costs = np.linalg.norm(leaders[..., 2:] - leaders[..., :2], axis=-1)
    costs += _COVERING * (outside + _overlap(boxes[..., None, :], markers).sum(-1))
    costs += _CROSSING * _strikes(segments, boxes[..., None, :]).sum(-1)
    return costs + _GRAZING * _strikes(leaders[..., None, :], markers).sum(-1)


def _choose(boxes: Array, leaders: Array, fixed: Array) -> list[int]:
    """Each label in turn takes its cheapest place, the most hemmed in first. Then each may move again."""
    chosen: dict[int, int] = {}
    order = np.argsort(-np.minimum(fixed, _STRUCK_THROUGH).mean(axis=1).round(6), kind="stable").tolist()
    for label in order * _ROUNDS:
        chosen.pop(label, None)
        box, leader = boxes[label, :, None], leaders[label, :, None]
        their_boxes, their_leaders = (each[list(chosen), list(chosen.values())] for each in (boxes, leaders))
        faults = _COVERING * _overlap(box, their_boxes) + _CROSSING * _cross(leader, their_leaders)
        faults += _STRUCK_THROUGH * (_strikes(leader, their_boxes) | _strikes(their_leaders, box))
        chosen[label] = int((fixed[label] + faults.sum(-1)).round(6).argmin())
    return [chosen[label] for label in range(len(boxes))]


def _overlap(first: Array, second: Array) -> Array:
    """Boxes hold their left, bottom, right and top along the last axis."""
    return np.asarray(((first[..., :2] < second[..., 2:]) & (second[..., :2] < first[..., 2:])).all(-1))


def _cross(first: Array, second: Array) -> Array:
    """Segments hold their two ends along the last axis."""

    def parts(line: Array, other: Array) -> Array:
        x, y = np.moveaxis(line[..., 2:] - line[..., :2], -1, 0)
        one, two = (
            x * (other[..., i + 1] - line[..., 1]) - y * (other[..., i] - line[..., 0]) for i in (0, 2)
        )
        return one * two < 0

    return parts(first, second) & parts(second, first)


def _strikes(segments: Array, boxes: Array) -> Array:
    """A segment that passes through a box, unless it ends there, crosses one of its diagonals."""
    ends = np.concatenate([segments[..., 2:]] * 2, axis=-1)
    return _cross(segments, boxes) | _cross(segments, boxes[..., [0, 3, 2, 1]]) | _overlap(ends, boxes)
