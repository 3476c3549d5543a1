"""A `Threat`, translated into the encoded columns of one table."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from robustsurv.data.columns import labels, numbers
from robustsurv.data.derived.pairs import check_tolerances
from robustsurv.data.neighbours import fill_range
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.errors import InputError, unknown
from robustsurv.outcomes import Array
from robustsurv.threat import Threat


class LevelWrites(NamedTuple):
    """What taking a level writes into the encoded columns. Each has the shape (columns,).

    Attributes:
        field: The categorical field of level j, counted from 1; 0 for other columns.
        owner: The field whose change overwrites column j. Unlike `field`, it also marks a field's twin.
        present, absent: Column j when level j is taken, and when another of its field is. 0 for a number.
        twin, twin_value: The numeric column that follows level j, and its value. Without one, j and 0.
    """

    field: Array
    owner: Array
    present: Array
    absent: Array
    twin: Array
    twin_value: Array


@dataclass(frozen=True)
class LevelMoves:
    """Changes of category. A level is known by the encoded column j that indicates it.

    Attributes:
        free, paid: Shape (rows, columns). Whether a row may take level j at no cost, or for one change.
        budget: How many changes a row may pay for.
    """

    free: Array
    paid: Array
    writes: LevelWrites
    budget: int


@dataclass(frozen=True)
class Moves:
    """How far each encoded value may fall and rise, shape (rows, columns), and the changes of category."""

    below: Array
    above: Array
    levels: LevelMoves | None


def encode_threat(
    threat: Threat, preprocessor: Preprocessor, frame: pd.DataFrame, scale: Array | None = None
) -> Moves:
    """The moves that `threat` allows the raw rows of `frame`. `scale` multiplies each row's tolerances."""
    return moves_of(threat, preprocessor, preprocessor.read(frame), scale)


@np.errstate(over="ignore")
def moves_of(
    threat: Threat, preprocessor: Preprocessor, frame: pd.DataFrame, scale: Array | None = None
) -> Moves:
    """`encode_threat` for a `frame` that the preprocessor has read already."""
    _check_names(threat, preprocessor)
    positions = preprocessor.positions
    fixed = set(threat.fixed)
    fixed |= {name for twins in preprocessor.twins_.items() if fixed & set(twins) for name in twins}
    check_tolerances(threat, preprocessor.derived_, fixed)
    movable = frame[list(positions)].notna().to_numpy() & [name not in fixed for name in positions]
    movable = movable[:, np.repeat(np.arange(len(positions)), [len(own) for own in positions.values()])]
    below, above = _distances(threat, preprocessor, frame, np.ones(len(frame)) if scale is None else scale)
    below, above = np.where(movable, below, 0), np.where(movable, above, 0)
    reach, levels = np.maximum(below, above), None
    if threat.keeps_categories_valid:
        levels = _level_moves(threat, preprocessor, frame, movable, (below, above))
        stepwise = np.tile(np.arange(movable.shape[1]) >= len(preprocessor.numeric_), (len(frame), 1))
        for category, number in preprocessor.twins_.items():
            # A number whose category is missing has no level to follow, and moves freely.
            stepwise[:, positions[number][0]] = frame[category].notna()
        below, above = np.where(stepwise, 0, below), np.where(stepwise, 0, above)
    if len(preprocessor.neighbours_):
        # A value that is filled from the nearest rows changes when other rows become the nearest.
        raw = preprocessor.raw_numbers(frame)
        if threat.category_changes:
            reach[:, [positions[number][0] for number in preprocessor.twins_.values()]] = np.inf
        falls, rises = fill_range(raw, preprocessor.neighbours_, preprocessor.fill_, reach[:, : raw.shape[1]])
        below[:, : raw.shape[1]] += falls
        above[:, : raw.shape[1]] += rises
    # A distance that overflowed becomes the largest float, so that attacks still take finite steps.
    return Moves(
        np.nan_to_num(below / preprocessor.divisor_), np.nan_to_num(above / preprocessor.divisor_), levels
    )


def _check_names(threat: Threat, preprocessor: Preprocessor) -> None:
    if threat.category_changes and not preprocessor.levels_:
        raise InputError(
            "Threat: category_changes is set, but no column is categorical. "
            'A code such as 0/1 is read as a number, unless it is converted with astype("category").'
        )
    known = set(preprocessor.columns_)
    for name in (*threat.tolerance, *threat.ranges, *threat.fixed):
        if name not in known:
            raise InputError(f"Threat: {unknown('column', name, preprocessor.columns_)}")
    for name in (*threat.tolerance, *threat.ranges):
        if name in preprocessor.levels_:
            raise InputError(
                f'Threat: "{name}" is categorical, so it has no tolerance or range. Use category_changes.'
            )


def _distances(
    threat: Threat, preprocessor: Preprocessor, frame: pd.DataFrame, scale: Array
) -> tuple[Array, Array]:
    """How far each value may fall and rise, in its own units."""
    below = np.outer(scale, threat.eps * preprocessor.deviation_)
    above = below.copy()
    for j, (name, values) in enumerate(
        zip(preprocessor.numeric_, preprocessor.raw_numbers(frame).T, strict=True)
    ):
        if name in threat.tolerance:
            amount, relative = threat.allowance(name)
            size = scale * amount
            below[:, j] = above[:, j] = size * (np.abs(values) if relative else 1)
            if relative:
                # However the share is worked out, the result lies inside: a step may be a last bit away.
                ends = values * (1 - size), values * (1 + size)
                below[:, j] = np.maximum(below[:, j], values - np.minimum(*ends))
                above[:, j] = np.maximum(above[:, j], np.maximum(*ends) - values)
        low, high = _valid_range(threat, name)
        # A recorded value outside its range is still a possible input; it only cannot go further out.
        below[:, j] = np.clip(values - low, 0, below[:, j])
        above[:, j] = np.clip(high - values, 0, above[:, j])
    return below, above


def _valid_range(threat: Threat, name: str) -> tuple[float, float]:
    low, high = threat.ranges.get(name, (None, None))
    return -np.inf if low is None else low, np.inf if high is None else high


def _level_moves(
    threat: Threat,
    preprocessor: Preprocessor,
    frame: pd.DataFrame,
    movable: Array,
    distances: tuple[Array, Array],
) -> LevelMoves | None:
    if not (threat.category_changes or preprocessor.twins_):
        return None
    positions, width = preprocessor.positions, movable.shape[1]
    field, owner = np.zeros((2, width), dtype=np.int64)
    twins, twin_value = np.arange(width), np.zeros(width)

    def encoded(value: Array | float, column: int | slice = slice(None)) -> Array:
        return (value - preprocessor.offset_[column]) / preprocessor.divisor_[column]

    free, allowed = np.zeros_like(movable), np.zeros_like(movable)
    for index, (name, levels) in enumerate(preprocessor.levels_.items(), start=1):
        own = positions[name]
        field[own] = owner[own] = index
        allowed[:, own] = movable[:, own] & (labels(frame[name])[:, None] != np.array(levels, dtype=object))
        if name in preprocessor.twins_:
            # The number follows the level, and a level within the number's tolerance costs no change.
            (twin,) = positions[preprocessor.twins_[name]]
            value = pd.to_numeric(np.array(levels, dtype=object), errors="coerce").astype(float)
            owner[twin], twins[own], twin_value[own] = index, twin, encoded(np.nan_to_num(value), twin)
            low, high = _valid_range(threat, preprocessor.twins_[name])
            allowed[:, own] &= movable[:, [twin]] & (low <= value) & (value <= high)
            shift = value - numbers(frame[preprocessor.twins_[name]])[:, None]
            reach = np.where(shift < 0, distances[0][:, [twin]], distances[1][:, [twin]])
            free[:, own] = allowed[:, own] & (np.abs(shift) <= reach * (1 + 1e-9))
    budget = threat.category_changes or 0
    paid = allowed & ~free & (budget > 0)
    if not (free | paid).any():
        return None
    present, absent = (np.where(field > 0, encoded(value), 0) for value in (1, 0))
    return LevelMoves(free, paid, LevelWrites(field, owner, present, absent, twins, twin_value), budget)
