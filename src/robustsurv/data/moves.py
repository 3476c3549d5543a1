"""A `Threat`, translated into the encoded columns of one table."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from robustsurv.data.blanks import blank_cells, blank_span, with_stand_ins
from robustsurv.data.columns import labels, numbers
from robustsurv.data.derived.search import check_relations
from robustsurv.data.imputed_values import ImputedValues
from robustsurv.data.neighbours import fill_range
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.data.schema import Schema, level_numbers
from robustsurv.data.values import mark_as_read
from robustsurv.errors import InputError, unknown
from robustsurv.outcomes import Array
from robustsurv.threat import Threat


class LevelColumns(NamedTuple):
    """What taking a level writes into the encoded columns. Each has the shape (columns,).

    Attributes:
        variable: The categorical variable of level j, counted from 1; 0 for other columns.
        owner: The variable whose change overwrites column j, which may be a number that follows it.
        present, absent: Column j when level j is taken, and when another of its variable is. 0 for a number.
        number_column, number_value: The column that follows level j, and its value. Without one, j and 0.
        flips: 1 for a two-valued number, a variable of one column. Its `present` and `absent` are its
            two values, and taking it writes the one that the row does not have.
    """

    variable: Array
    owner: Array
    present: Array
    absent: Array
    number_column: Array
    number_value: Array
    flips: Array


@dataclass(frozen=True)
class LevelMoves:
    """Changes of category. A level is known by the encoded column j that indicates it.

    Attributes:
        uncounted, counted: Shape (rows, columns). Whether a row may take level j freely, or as a change.
        budget: How many counted changes a row may have.
    """

    uncounted: Array
    counted: Array
    encoding: LevelColumns
    budget: int


@dataclass(frozen=True)
class Moves:
    """How far each encoded value may fall and rise, shape (rows, columns), and the changes of category.

    Where all rows move alike, `below` and `above` repeat one row, and cannot be written to.
    `imputed` is given where imputed values follow the others. Each then has the moves that it can make alone.
    """

    below: Array
    above: Array
    levels: LevelMoves | None
    imputed: ImputedValues | None = None


def encode_threat(
    threat: Threat, preprocessor: Preprocessor, frame: pd.DataFrame, scale: Array | None = None
) -> Moves:
    """The moves that `threat` allows the raw rows of `frame`. `scale` multiplies each row's tolerances."""
    return moves_of(threat, preprocessor, preprocessor.read(frame, copy=False), scale)


def spanning_moves(
    threat: Threat, preprocessor: Preprocessor, frame: pd.DataFrame, scale: Array | None = None
) -> tuple[Array, Moves]:
    """Rows that were read, encoded with a stand-in for each missing value, and moves that span those too."""
    schema = preprocessor.schema_
    filled = with_stand_ins(frame, schema, threat)
    return preprocessor.encode(filled), moves_of(
        threat, preprocessor, filled, scale, blank_cells(frame, schema)
    )


@np.errstate(over="ignore")
def moves_of(
    threat: Threat,
    preprocessor: Preprocessor,
    frame: pd.DataFrame,
    scale: Array | None = None,
    blank: pd.DataFrame | None = None,
) -> Moves:
    """`encode_threat` for a `frame` that the preprocessor has read already.

    For a patient's band, `blank` marks the cells that only stand in for a missing value. Each can take all of
    its `blank_span`, and coupled categories change together.
    """
    _check_names(threat, preprocessor.schema_)
    positions = preprocessor.positions
    categories = [*preprocessor.levels_, *two_valued_categories(threat, preprocessor.schema_)]
    fixed = _fixed_columns(threat, preprocessor.schema_, categories)
    check_relations(threat, preprocessor.schema_.derived_search, fixed, categories)
    known = frame.notna().to_numpy()
    if (
        len(frame) > 1
        and scale is None
        and blank is None
        and _moves_alike(threat, categories)
        and known.all()
    ):
        first = moves_of(threat, preprocessor, frame[:1])
        shape = len(frame), first.below.shape[1]
        return Moves(np.broadcast_to(first.below, shape), np.broadcast_to(first.above, shape), None)
    movable = known[:, frame.columns.get_indexer(list(positions))] & [name not in fixed for name in positions]
    movable = movable[:, np.repeat(np.arange(len(positions)), [len(own) for own in positions.values()])]
    below, above = _distances(threat, preprocessor, frame, np.ones(len(frame)) if scale is None else scale)
    stepwise = np.tile(np.arange(movable.shape[1]) >= len(preprocessor.numeric_), (len(frame), 1))
    for name, ends in two_valued_categories(threat, preprocessor.schema_).items():
        (j,), values = positions[name], numbers(frame[name])
        stepwise[:, j] = np.isin(values, ends)
        # A third value has no level to change from. It moves as a number, and can then become either.
        reached = (ends[0], ends[1]) if threat.category_changes else (values, values)
        below[:, j] = np.where(stepwise[:, j], 0, np.maximum(below[:, j], values - reached[0]))
        above[:, j] = np.where(stepwise[:, j], 0, np.maximum(above[:, j], reached[1] - values))
    below, above = np.where(movable, below, 0), np.where(movable, above, 0)
    reach, levels = np.maximum(below, above), None
    level_moves = partial(_level_moves, threat, preprocessor, frame, movable, (below, above), blank)
    if threat.keeps_categories_valid:
        levels = level_moves()
        for category, number in preprocessor.schema_.number_of.items():
            # A number whose category is missing has no level to follow, and moves freely.
            stepwise[:, positions[number][0]] = frame[category].notna()
        below, above = np.where(stepwise, 0, below), np.where(stepwise, 0, above)
    if blank is not None:
        _span_blanks(threat, preprocessor, frame, blank, (below, above))
    imputed = ImputedValues.of(preprocessor, frame)
    if imputed and preprocessor.regression_:
        changing = _changing(levels) if levels else False
        falls, rises = imputed.by_regression(*(np.where(changing, np.inf, own) for own in (below, above)))
        # In the ball, a level that can be imputed is reached as any other value of its columns is.
        whole = (np.arange(below.shape[1]) >= len(preprocessor.numeric_)) & threat.keeps_categories_valid
        below, above = below + np.where(whole, 0, falls), above + np.where(whole, 0, rises)
        if (imputable := whole & (rises > 0)).any():
            levels = level_moves(imputable)
    if len(preprocessor.neighbours_):
        # A value that is filled from the nearest rows changes when other rows become the nearest.
        raw = preprocessor.raw_numbers(frame)
        if threat.category_changes:
            reach[:, [positions[number][0] for number in preprocessor.schema_.category_of]] = np.inf
        if levels is not None:
            reach[levels.counted & (levels.encoding.flips > 0)] = np.inf
        falls, rises = fill_range(raw, preprocessor.neighbours_, preprocessor.fill_, reach[:, : raw.shape[1]])
        below[:, : raw.shape[1]] += falls
        above[:, : raw.shape[1]] += rises
    # A distance that overflowed becomes the largest float, so that attacks still take finite steps.
    below, above = (np.nan_to_num(side / preprocessor.divisor_) for side in (below, above))
    return Moves(below, above, levels, imputed)


def _changing(levels: LevelMoves) -> Array:
    """The cells that a change of category can overwrite, shape (rows, columns)."""
    encoding, (rows, columns) = levels.encoding, np.nonzero(levels.uncounted | levels.counted)
    variables = np.zeros((len(levels.counted), encoding.variable.max() + 1), dtype=bool)
    variables[rows, encoding.variable[columns]] = True
    return variables[:, encoding.owner]


def _fixed_columns(threat: Threat, schema: Schema, categories: list[str]) -> set[str]:
    """A variable that is stored twice goes by either name, and coupled categories change together."""
    named = {*threat.tolerance, *(threat.categories or ())}
    named |= {schema.category_of.get(name, name) for name in named}
    named |= set(schema.coupled) if named & schema.coupled.keys() else set()
    fixed = threat.fixed_among(name for name in categories if name not in named)
    return fixed | {name for twins in schema.number_of.items() if fixed & set(twins) for name in twins}


def _moves_alike(threat: Threat, categories: list[str]) -> bool:
    """Whether the moves of a row without gaps do not depend on its values."""
    shares = any(threat.allowance(name)[1] for name in threat.tolerance)
    return not (categories or threat.ranges or shares or threat.level)


def two_valued_categories(threat: Threat, schema: Schema) -> dict[str, tuple[float, float]]:
    """The two-valued numbers that the threat takes for categories, with their values."""
    if not threat.keeps_categories_valid:
        return {}
    return {name: ends for name, ends in schema.two_valued.items() if name not in threat.tolerance}


def _check_names(threat: Threat, schema: Schema) -> None:
    if threat.category_changes and not schema.has_categories:
        raise InputError(
            "Threat: category_changes is set, but no column is categorical. "
            'Codes such as 1, 2 and 3 are read as a number, unless you convert them with astype("category").'
        )
    known = set(schema.columns)
    for name in (*threat.tolerance, *threat.ranges, *threat.fixed, *(threat.categories or ())):
        if name not in known:
            raise InputError(f"Threat: {unknown('column', name, schema.columns)}")
    for name in (name for name in threat.categories or () if not schema.is_category(name)):
        raise InputError(
            f'Threat: "{name}" may change its level, but the model holds it as a number. Make it a category, '
            'with astype("category") or an equation\'s levels, or give it the error of a number.'
        )
    for name in (*threat.tolerance, *threat.ranges):
        if name in schema.levels:
            raise InputError(
                f'Threat: "{name}" is categorical, so it has no tolerance or range. Use category_changes.'
            )


def _distances(
    threat: Threat, preprocessor: Preprocessor, frame: pd.DataFrame, scale: Array
) -> tuple[Array, Array]:
    """How far each value may fall and rise, in its own units."""
    below = np.outer(scale, threat.eps * preprocessor.deviation_)
    above = below.copy()
    raw = preprocessor.raw_numbers(frame)
    for name in {*threat.tolerance, *threat.ranges}:
        (j,) = preprocessor.positions[name]
        values = raw[:, j]
        if name in threat.tolerance:
            amount, share = threat.parts(name)
            below[:, j] = above[:, j] = scale * amount
            if share:
                # However the share is worked out, the result lies inside: a step may be a last bit away.
                size = scale * share
                ends = values * (1 - size), values * (1 + size)
                below[:, j] += np.maximum(size * np.abs(values), values - np.minimum(*ends))
                above[:, j] += np.maximum(size * np.abs(values), np.maximum(*ends) - values)
            if threat.level is not None and name in preprocessor.schema_.whole:
                # An error that is rounded to a whole number can lie beyond its limit.
                for side in (below, above):
                    side[:, j] = np.maximum(side[:, j], np.floor(side[:, j] + 0.5))
        low, high = _valid_range(threat, name)
        # A recorded value outside its range is still a possible input; it only cannot go further out.
        below[:, j] = np.clip(values - low, 0, below[:, j])
        above[:, j] = np.clip(high - values, 0, above[:, j])
    return below, above


def _span_blanks(
    threat: Threat,
    preprocessor: Preprocessor,
    frame: pd.DataFrame,
    blank: pd.DataFrame,
    distances: tuple[Array, Array],
) -> None:
    """Let each stand-in reach the ends of its span. Outside the ball, a category changes level instead."""
    (below, above), positions = distances, preprocessor.positions
    for name in blank.columns[blank.any()]:
        span, rows = blank_span(name, preprocessor.schema_, threat), blank[name].to_numpy()
        if span.levels and threat.keeps_categories_valid:
            continue
        if name in preprocessor.levels_:
            values = 1.0 * (labels(frame[name])[rows, None] == np.array(span.levels, dtype=object))
            low, high = 0.0, 1.0
        else:
            values = numbers(frame[name])[rows, None]
            low, high = np.sort(level_numbers(span.levels))[[0, -1]] if span.levels else span.ends
        cells = np.ix_(rows, positions[name])
        below[cells], above[cells] = values - low, high - values


def _valid_range(threat: Threat, name: str) -> tuple[float, float]:
    low, high = threat.ranges.get(name, (None, None))
    return -np.inf if low is None else low, np.inf if high is None else high


def _level_moves(
    threat: Threat,
    preprocessor: Preprocessor,
    frame: pd.DataFrame,
    movable: Array,
    distances: tuple[Array, Array],
    blank: pd.DataFrame | None,
    imputed: Array | None = None,
) -> LevelMoves | None:
    """`imputed` marks the levels that a missing category can come to be imputed as."""
    if not (threat.category_changes or preprocessor.schema_.number_of) and blank is None and imputed is None:
        return None
    positions, width = preprocessor.positions, movable.shape[1]
    variable, owner = np.zeros((2, width), dtype=np.int64)
    following, number_value = np.arange(width), np.zeros(width)

    def encoded(value: Array | float, column: int | slice = slice(None)) -> Array:
        return (value - preprocessor.offset_[column]) / preprocessor.divisor_[column]

    uncounted, allowed = np.zeros_like(movable), np.zeros_like(movable)
    for index, (name, levels) in enumerate(preprocessor.levels_.items(), start=1):
        own = positions[name]
        variable[own] = owner[own] = index
        allowed[:, own] = movable[:, own] & (labels(frame[name])[:, None] != np.array(levels, dtype=object))
        if name in preprocessor.schema_.number_of:
            # The number follows the level, and a level within the number's tolerance costs no change.
            (number,) = positions[preprocessor.schema_.number_of[name]]
            value = level_numbers(levels)
            owner[number], following[own] = index, number
            number_value[own] = encoded(np.nan_to_num(value), number)
            low, high = _valid_range(threat, preprocessor.schema_.number_of[name])
            allowed[:, own] &= movable[:, [number]] & (low <= value) & (value <= high)
            shift = value - numbers(frame[preprocessor.schema_.number_of[name]])[:, None]
            reach = np.where(shift < 0, distances[0][:, [number]], distances[1][:, [number]])
            uncounted[:, own] = allowed[:, own] & (np.abs(shift) <= reach * (1 + 1e-9))
    present, absent = (np.where(variable > 0, encoded(value), 0) for value in (1, 0))
    flips, two_valued = np.zeros(width), two_valued_categories(threat, preprocessor.schema_)
    for index, (name, ends) in enumerate(two_valued.items(), start=len(preprocessor.levels_) + 1):
        (j,), values, (low, high) = positions[name], numbers(frame[name]), _valid_range(threat, name)
        variable[j], owner[j], flips[j] = index, index, 1
        absent[j], present[j] = encoded(np.array(ends), j)
        other = np.where(values == ends[0], ends[1], ends[0])
        allowed[:, j] = movable[:, j] & np.isin(values, ends) & (low <= other) & (other <= high)
    coupled = preprocessor.schema_.coupled if blank is not None and threat.category_changes else {}
    for name, levels in coupled.items():
        if name in two_valued:  # where a flip leaves the value that the row has
            follows = (labels(frame[name])[:, None] != np.array(levels, object)).any(axis=1, keepdims=True)
        else:
            follows = np.isin(preprocessor.levels_.get(name, [""]), levels)
        uncounted[:, positions[name]] |= allowed[:, positions[name]] & follows
    if blank is not None:
        for name in (*preprocessor.levels_, *two_valued):
            others = labels(frame[name])[:, None] != np.array(preprocessor.levels_.get(name, [None]), object)
            uncounted[:, positions[name]] |= blank[[name]].to_numpy() & others
    if imputed is not None:
        uncounted |= imputed
    budget = threat.category_changes or 0
    counted = allowed & ~uncounted & (budget > 0)
    if not (uncounted | counted).any():
        return None
    encoding = LevelColumns(variable, owner, present, absent, following, number_value, flips)
    return LevelMoves(uncounted, counted, encoding, budget)


def movable_columns(threat: Threat, preprocessor: Preprocessor) -> Array:
    """A boolean for each encoded column. It depends on the threat and the columns, and on no row."""
    moves = encode_threat(threat, preprocessor, _probes(preprocessor))
    movable: Array = np.maximum(moves.below, moves.above).max(axis=0) > 0
    numbers, positions = len(preprocessor.numeric_), preprocessor.positions
    for category, number in preprocessor.schema_.number_of.items():
        # However little the number moves, it may lie close enough to another level.
        movable[positions[category]] |= movable[positions[number]]
    if (levels := moves.levels) is not None:
        allowed = (levels.uncounted | levels.counted).any(axis=0)
        movable |= np.isin(levels.encoding.owner, levels.encoding.variable[allowed])
    if preprocessor.impute == "knn":
        # Any number may be missing, and is then filled from the rows that the other numbers make nearest.
        movable[:numbers] = movable[:numbers].any()
    if preprocessor.regression_:
        movable[:] = movable.any()
    return movable


def _probes(preprocessor: Preprocessor) -> pd.DataFrame:
    """Four rows that between them make every kind of move.

    Of two values other than 0, neither a share nor a range holds both in place. Of two levels, one can change
    to any that is allowed. Without a level, a number that follows it moves freely.
    """
    columns: dict[str, list] = {name: [1.0, 2.0, 1.0, 2.0] for name in preprocessor.numeric_}
    for name, ends in preprocessor.schema_.two_valued.items():
        columns[name] = [*ends] * 2
    for name, levels in preprocessor.levels_.items():
        columns[name] = [levels[0], levels[-1], None, None]
    for category, number in preprocessor.schema_.number_of.items():
        columns[number][:2] = pd.to_numeric(columns[category][:2], errors="coerce")
    return mark_as_read(pd.DataFrame(columns)[preprocessor.columns_], preprocessor.readings_)
