"""`from_equation`: matching an equation's names and levels with a table's."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from robustsurv.archive import text_array
from robustsurv.bounds.formulas.expression import Expression, filled, level, number
from robustsurv.bounds.formulas.ranges import undefined_rows
from robustsurv.data.columns import as_frame, has_names, label
from robustsurv.data.new_rows import ignoring_extrapolation
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.data.schema import Ranges
from robustsurv.data.text import matches, quoted
from robustsurv.data.time_units import as_unit
from robustsurv.data.values import PLAIN, Values
from robustsurv.errors import InputError, unknown
from robustsurv.importers.equations.model import OTHER_LEVEL, EquationModel, check_levels
from robustsurv.importers.equations.parsing import Document, Parser, read_document
from robustsurv.importers.formula_model import compiled


def from_equation(source: str | PathLike[str] | Mapping[str, Any], X: Any = None) -> EquationModel:
    """A published score, with a certificate. Its text is parsed, and never run.

    Survival is ``baseline_survival ** exp(risk)``, so subtract the paper's mean score in ``risk`` if it
    centres that. The model answers only at its own times. Only ``risk`` is required among the keys:

    - ``risk`` is the score, and ``let`` names parts of it, in order.
    - ``baseline_survival`` gives, for each time, the probability of no event at a score of 0. ``time_unit``
      says what those times count.
    - ``levels`` lists all the values of a column, which makes it a category. Give it for codes and for text.
      Without it, text may have only one level that the equation does not name, and a threat that changes
      categories is refused if a number may be a code.
    - ``ranges`` gives a number's lowest and highest plausible value, which catches a file in other units.
      A patient's band spans it where the value is missing.
    - ``if_missing`` gives the value that stands in for a gap. Without it, a row with a gap is refused.
    - ``name``, ``source`` and ``outcome`` are words for reports.

    A formula may hold numbers, ``+ - * / **``, ``min``, ``max``, ``log``, ``exp``, ``sqrt`` and ``abs``.
    Comparisons give 0 or 1: ``20 < size <= 50``, ``stage in (3, 4)`` and ``sex == "f"``, joined by ``and``,
    ``or`` and ``not``. A name may have dots, and any other odd name goes in backticks. An equation may have
    50,000 bytes, and 5,000 numbers, names and operations, nested up to 50 deep. A log, root or division that
    is undefined for a row, or that a tolerance can make undefined, is named with its rows. A tolerance
    includes its ends, so a size of 22 with a tolerance of 2 can fall into ``size <= 20``.

    Args:
        source: A YAML file, the text of one, or a mapping with its keys: `risk`, and perhaps `let`,
            `baseline_survival`, `time_unit`, `levels`, `ranges`, `if_missing`, `name`, `outcome` and
            `source`.
        X: Raw rows, text included. They give `eps` its standard deviations, and categories their levels.
            Tolerances in a column's own units need none.

    Returns:
        A fitted model with the methods of `SurvivalModel`. Without a baseline it has risks and no curves.

    Example:
        >>> import pandas as pd
        >>> from robustsurv import Threat, from_equation
        >>> model = from_equation({"risk": "0.03 * (age - 60)", "baseline_survival": {5: 0.9}})
        >>> patient = pd.DataFrame({"age": [60]})
        >>> low, high = model.survival_bounds(patient, [5], Threat(tolerance={"age": 2}))
        >>> print(low.round(3), high.round(3))
        [[0.894]] [[0.906]]
    """
    place, document = read_document(source)
    if X is not None and not has_names(X):
        raise InputError("from_equation: an equation names its columns, so X must be a dataframe.")
    frame = None if X is None else as_frame(X)
    columns = _Columns(document, frame)
    parser = Parser(columns.read)
    for name, text in document.let.items():
        if name in columns.named:
            raise InputError(f"{place}: let: {name}: it is used before this line. Move the line up.")
        parser.defined[name] = parser.parse(text, f"{place}: let: {name}")
    risk = parser.parse(document.risk, f"{place}: risk")
    try:
        rows, levels = columns.table()
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    preprocessor, formula = compiled([risk], rows, keep=list(rows), gaps=list(rows), levels=levels)
    preprocessor = _with_ranges(preprocessor, document, has_rows=X is not None)
    state = {
        "formula": formula.as_array(),
        "document": text_array(document.model_dump_json()),
        "has_rows": np.array(X is not None),
    }
    model = EquationModel().restore(preprocessor, state, 0)
    model.time_unit_ = as_unit(document.time_unit) if document.time_unit else None
    if X is not None:
        with ignoring_extrapolation():
            for found in undefined_rows(formula, preprocessor.transform(rows)):
                raise InputError(
                    f"{place}: X: {found}. Mend those rows or the equation, or leave the rows out."
                )
    return model


class _Columns:
    """The raw columns that an equation reads, under the equation's own spelling.

    Attributes:
        named: Each column, with the levels that it is compared with.
        numbers: Those that are used as numbers.
    """

    def __init__(self, document: Document, frame: pd.DataFrame | None) -> None:
        self.document, self.frame = document, frame
        self.named: dict[str, set[str]] = {}
        self.numbers: set[str] = set()

    def read(self, name: str, wanted: str | None) -> Expression:
        if (
            self.frame is not None
            and len(matches(name, self.frame.columns)) != 1
            and name not in self.document.let
        ):
            raise InputError(unknown("name", name, [*self.frame.columns, *self.document.let]))
        self.named.setdefault(name, set()).update([] if wanted is None else [wanted])
        declared = list(map(label, self.document.levels.get(name, [])))
        if wanted is not None and declared and wanted not in declared:
            raise InputError(f'"{name}" has no level "{wanted}". Its levels are {quoted(declared)}.')
        if wanted is None:
            self.numbers.add(name)
        written = [each for each in self.document.levels.get(name, []) if isinstance(each, str)]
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

    def table(self) -> tuple[pd.DataFrame, dict[str, list[str]]]:
        """Rows to learn the columns from, and the levels of those that the equation makes categories."""
        if not self.named:
            raise InputError("risk uses no column, so every patient has the same score.")
        for key in ("levels", "ranges", "if_missing"):
            for name in getattr(self.document, key).keys() - self.named.keys():
                raise InputError(f"{key}: {unknown('column', name, self.named)}")
        levels = {name: sorted(own) for name, own in self.named.items() if own}
        levels |= {name: list(map(label, own)) for name, own in self.document.levels.items()}
        for name in levels.keys() & self.document.ranges.keys():
            raise InputError(f'ranges: "{name}" is a category, so it has levels and no range.')
        if self.frame is None:
            for name in levels.keys() - self.document.levels.keys():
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
        if name in self.document.levels:
            column = column.where(column.isin(levels))
        else:
            check_levels(name, levels, column, whole_table=True)
        return column if column.notna().any() else pd.Series(levels[0], column.index)


def _with_ranges(preprocessor: Preprocessor, document: Document, has_rows: bool) -> Preprocessor:
    """The equation's own ranges, and else the rows'. With neither, every value is plausible and possible."""
    schema = preprocessor.schema_
    stacked, extremes = schema.ranges.stacked(), schema.extremes.copy()
    for j, name in enumerate(schema.numbers):
        if name in document.ranges or not has_rows:
            stacked[:, :, j] = extremes[:, j] = document.ranges.get(name, (-np.inf, np.inf))
    two_valued = {
        name: ends for name, ends in schema.two_valued.items() if document.ranges.get(name, ends) == ends
    }
    whole = schema.whole if has_rows else []
    return preprocessor.with_schema(
        ranges=Ranges(*stacked), extremes=extremes, two_valued=two_valued, whole=whole
    )
