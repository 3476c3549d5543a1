"""The encoded columns that a threat can move in some row, whether or not any known row is like that."""

import numpy as np
import pandas as pd

from robustsurv.data.files.reading import mark_as_read
from robustsurv.data.moves import encode_threat
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.outcomes import Array
from robustsurv.threat import Threat


def movable_columns(threat: Threat, preprocessor: Preprocessor) -> Array:
    """A boolean for each encoded column. It depends on the threat and the columns, and on no row."""
    moves = encode_threat(threat, preprocessor, _probes(preprocessor))
    movable: Array = np.maximum(moves.below, moves.above).max(axis=0) > 0
    numbers, positions = len(preprocessor.numeric_), preprocessor.positions
    for category, number in preprocessor.schema_.number_of.items():
        # However little the number moves, it may lie close enough to another level.
        movable[positions[category]] |= movable[positions[number]]
    if (levels := moves.levels) is not None:
        movable |= np.isin(levels.writes.owner, levels.writes.field[(levels.free | levels.paid).any(axis=0)])
    if preprocessor.impute == "knn":
        # Any number may be missing, and is then filled from the rows that the other numbers make nearest.
        movable[:numbers] = movable[:numbers].any()
    return movable


def _probes(preprocessor: Preprocessor) -> pd.DataFrame:
    """Four rows that between them make every kind of move.

    Of two values other than 0, neither a share nor a range holds both in place. Of two levels, one can change
    to any that is allowed. Without a level, a number that has a twin moves freely.
    """
    columns: dict[str, list] = {name: [1.0, 2.0, 1.0, 2.0] for name in preprocessor.numeric_}
    for name, ends in preprocessor.schema_.two_valued.items():
        columns[name] = [*ends] * 2
    for name, levels in preprocessor.levels_.items():
        columns[name] = [levels[0], levels[-1], None, None]
    for category, number in preprocessor.schema_.number_of.items():
        columns[number][:2] = pd.to_numeric(columns[category][:2], errors="coerce")
    return mark_as_read(pd.DataFrame(columns)[preprocessor.columns_], preprocessor.readings_)
