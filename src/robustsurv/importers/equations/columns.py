"""Matching the names and levels that an equation uses with a table's."""

from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from robustsurv.bounds.formulas.expression import Expression, filled, in_order, level, number, total
from robustsurv.data.columns import label
from robustsurv.data.schema import OTHER_LEVEL
from robustsurv.data.text import matches, quoted
from robustsurv.data.values import PLAIN, Values
from robustsurv.errors import InputError, unknown
from robustsurv.importers.equations.document import Document
from robustsurv.importers.equations.model import check_levels
from robustsurv.importers.equations.tables import as_band, looked_up

_IN_STEPS = ("constant", "level", "less", "at_most", "equal", "floor", "table")


class Columns:
    """The raw columns that an equation reads, under the equation's own spelling.

    Attributes:
        named: Each column, with the levels that it is compared with.
        numbers: Those that are used as numbers.
        levels: All the levels of a category, as the equation lists them or as a table does.
    """

    def __init__(self, document: Document, frame: pd.DataFrame | None) -> None:
        self.document, self.frame = document, frame
        self.named: dict[str, set[str]] = {}
        self.numbers: set[str] = set()
        self.levels: dict[str, Collection[object]] = dict(document.levels)

    def read(self, name: str, wanted: str | None) -> Expression:
        """A column as a number, or as whether it has the `wanted` level."""
        if (
            self.frame is not None
            and len(matches(name, self.frame.columns)) != 1
            and name not in self.document.let
        ):
            raise InputError(unknown("name", name, [*self.frame.columns, *self.document.let]))
        self.named.setdefault(name, set()).update([] if wanted is None else [wanted])
        declared = list(map(label, self.levels.get(name, [])))
        if wanted is not None and declared and wanted not in declared:
            raise InputError(f'"{name}" has no level "{wanted}". Its levels are {quoted(declared)}.')
        if wanted is None:
            self.numbers.add(name)
        written = [each for each in self.levels.get(name, []) if isinstance(each, str)]
        texts = sorted(
            each for each in {*self.named[name], *written} if np.isnan(pd.to_numeric(each, "coerce"))
        )
        if name in self.numbers and texts:
            raise InputError(
                f'"{name}" holds text, so it cannot be used as a number. Compare it with a level in quotes, '
                f'as in {name} == "{texts[0]}".'
            )
        value, fill = (
            number(name) if wanted is None else level(name, wanted),
            self.document.if_missing.get(name),
        )
        if fill is None:
            return value
        if (declared and label(fill) not in declared) or (wanted is None and isinstance(fill, str)):
            raise InputError(f'"{name}" cannot be {fill!r}, which if_missing gives it.')
        return filled(value, float(fill) if wanted is None else label(fill) == wanted)

    def looked_up(self, name: str, table: Mapping[str, float]) -> Expression:
        """The table's entry for a column's level, or for the band that holds its value."""
        if not self._are_levels(name, table):
            value = self.read(name, None)
            return looked_up(value, table, self.moves_in_steps(value))
        listed = list(map(label, self.levels.setdefault(name, list(table))))
        if name in self.numbers and not all(map(as_band, listed)):
            raise InputError(f'"{name}" is used as a number, so it cannot have the levels {quoted(listed)}.')
        found = total([self.read(name, each) for each in table], list(table.values()))
        if lacking := {*listed, *self.named[name]} - table.keys():
            raise InputError(f'there is no entry for "{name}" being {quoted(sorted(lacking))}. Add it.')
        return found

    def moves_in_steps(self, value: Expression) -> bool:
        """Whether it skips values as the columns move, which a sum of points does."""
        found: dict[Expression, bool] = {}
        for part in in_order([value]):
            if part.operation == "number":
                found[part] = part.constants[0] in self.levels
            else:
                found[part] = part.operation in _IN_STEPS or all(found[each] for each in part.arguments)
        return found[value]

    def _are_levels(self, name: str, keys: Collection[str]) -> bool:
        """Texts and single numbers are levels. Bands are so only if they are listed as the column's."""
        if set(keys) <= set(map(label, self.levels.get(name, []))):
            return True
        has_band = any(row and row.low != row.high for row in map(as_band, keys))
        return not has_band and name not in self.document.ranges

    def table(self) -> tuple[pd.DataFrame, dict[str, list[str]]]:
        """Rows to learn the columns from, and the levels of those that the equation makes categories."""
        if not self.named:
            raise InputError("risk uses no column, so every patient has the same score.")
        for key in ("levels", "ranges", "readings", "if_missing"):
            for name in getattr(self.document, key).keys() - self.named.keys():
                raise InputError(f"{key}: {unknown('column', name, self.named)}")
        levels = {name: sorted(own) for name, own in self.named.items() if own}
        levels |= {name: list(map(label, own)) for name, own in self.levels.items()}
        for name in levels.keys() & self.document.ranges.keys():
            raise InputError(f'ranges: "{name}" is a category, so it has levels and no range.')
        if self.frame is None:
            for name in levels.keys() - self.levels.keys():
                levels[name].append(OTHER_LEVEL)
            return pd.DataFrame({name: levels.get(name, [1.0])[:1] for name in self.named}), levels
        rows = pd.DataFrame({name: self._recorded(name, levels.get(name)) for name in self.named})
        rows.attrs = self.frame.attrs
        return rows, levels

    def _recorded(self, name: str, levels: list[str] | None) -> pd.Series:
        """A column of the table. A level that is spelt otherwise there must not pass for another one."""
        assert self.frame is not None
        if len(found := matches(name, self.frame.columns)) != 1:
            raise InputError(unknown("name", name, self.frame.columns))
        column = self.frame[found[0]].reset_index(drop=True)
        if levels is None:
            return column if column.notna().any() else pd.Series(1.0, column.index)
        values = Values(column, PLAIN)
        column = values.series(values.known_levels(levels))
        if name in self.levels:
            column = column.where(column.isin(levels))
        else:
            check_levels(name, levels, column, whole_table=True)
        return column if column.notna().any() else pd.Series(levels[0], column.index)
