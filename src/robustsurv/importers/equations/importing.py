"""`from_equation`: from an equation's lines to a model."""

import math
from collections.abc import Mapping
from itertools import pairwise
from os import PathLike
from typing import Any

import numpy as np

from robustsurv.archive import text_array
from robustsurv.bounds.formulas.expression import Expression, applied
from robustsurv.bounds.formulas.undefined import undefined_rows
from robustsurv.data.columns import as_frame, has_names
from robustsurv.data.new_rows import ignoring_extrapolation
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.data.schema import Ranges
from robustsurv.data.time_units import as_unit
from robustsurv.errors import InputError
from robustsurv.importers.equations.columns import Columns
from robustsurv.importers.equations.document import Document, is_by_group, read_document
from robustsurv.importers.equations.imputation import read_inputs, with_regression
from robustsurv.importers.equations.model import EquationModel
from robustsurv.importers.equations.parsing import Parser
from robustsurv.importers.equations.tables import first_below, looked_up
from robustsurv.importers.formula_model import compiled
from robustsurv.predictors.base import LEAST_SURVIVAL


def from_equation(source: str | PathLike[str] | Mapping[str, Any], X: Any = None) -> EquationModel:
    """A published score, with a certificate. Its text is parsed, and never run.

    Survival is ``baseline_survival ** exp(risk)``, so subtract the paper's mean score in ``risk`` if it
    centres that. The model answers only at its own times. ``risk`` alone is enough among the keys:

    - ``risk`` is the score, which `predict` gives, and ``let`` names parts of it, in order.
    - ``tables`` names look-up tables, which a formula calls as functions. A table maps a column's levels or
      a value's bands to numbers: ``{age_points: {"<50": 0, "50-59": 1, ">=60": 3}}``. A band reaches up to
      the next number with as many decimals, so 59.5 is in "50-59". A value in no band is refused.
    - ``baseline_survival`` gives, for each time, the probability of no event at a score of 0. By group, it
      is ``{sex: {f: {5: 0.85}, m: {5: 0.80}}}``. ``time_unit`` says what the times count.
    - ``probability`` takes the place of a baseline. It gives, for each time, the probability of the event by
      then, as a table of the score or as a formula that may use ``risk``. Without ``risk``, the last time's
      formula is the score. ``survival`` is the same for the probability of no event.
    - ``levels`` lists all the values of a column, which makes it a category. Give it for codes and for text.
      Without it, text may have only one level that the equation does not name, and a threat that changes
      categories is refused if a number may be a code.
    - ``ranges`` gives a number's lowest and highest plausible value, which catches a file in other units.
      A patient's band spans it where the value is missing.
    - ``if_missing`` gives the value that stands in for a gap. Without it, a row with a gap is refused.
    - ``regression`` fills gaps from a row's other columns instead, as `to_equation` writes it. Each number,
      and each level as ``sex=f``, has its ``mean``, its ``sd``, the ends that it is clipped ``within``, and
      the ``covariance`` of its standardised value with each earlier one and with itself. A missing number
      gets its normal conditional mean, and a missing category the level whose mean is highest.
    - ``readings`` says how a column's cells are read: ``{age: {missing: [999], recode: {">89": 90}}}``.
      It also takes ``real``, ``unit`` and ``decimal``.
    - ``learnt_ranges: true`` says that the ranges are only those of some cohort. Nothing is then said to be
      proved of a missing value, since it could lie outside them.
    - ``incidence: true`` says that the probabilities allow for competing events. A cohort must then say
      which events compete.
    - ``fitted_on`` holds checksums of the outcomes that it was fitted on, by which `validate` knows them.
    - ``name``, ``source``, ``outcome`` and ``imputation`` are words for readers.

    A formula may hold numbers, ``+ - * / **``, ``min``, ``max``, ``log``, ``log2``, ``log10``, ``log1p``,
    ``exp``, ``sqrt``, ``abs``, ``floor``, ``ceil``, ``round(x)`` and ``round(x, 1)``. Halves go up, so -2.5
    gives -2, and a number within 1e-9 of a step is on it, since a computer makes ``100 * 0.285`` a little
    less than 28.5.
    Comparisons give 0 or 1: ``20 < size <= 50``, ``stage in (3, 4)`` and ``sex == "f"``, joined by ``and``,
    ``or`` and ``not``. A name may have dots, and any other odd name goes in backticks. An equation may have
    50,000 bytes, and 5,000 numbers, names and operations, nested up to 50 deep. A log, root or division that
    is undefined for a row, or that a tolerance can make undefined, is named with its rows. A tolerance
    includes its ends, so a size of 22 with a tolerance of 2 can fall into ``size <= 20``.

    **A table's bands** are written ``3``, ``"1-2"``, ``"50 to <60"``, ``">20 to 50"``, ``"<5"``, ``"<=5"``,
    ``">9"``, ``">=9"`` or ``"9+"``, and must not overlap. Nothing is interpolated, so use ``round`` if the
    paper rounds first. A tolerance that leads past a table's ends is refused, but a table of points may leave
    out sums that cannot occur. Texts or single numbers as a column's keys are all its levels, and make it a
    category. If its levels look like bands, list them in ``levels``.

    **Baselines by group** have the same times in each level or band. For groups by two columns, put the
    second column's name under each level of the first. The group is an input like any other, so a band covers
    the other groups where it may change or is missing. `predict` gives the score without the baseline, and so
    ranks patients only within a group.

    **A probability's formula** may use columns, tables and the lines of ``let``, so a table for each sex is
    ``(sex == "f") * women(risk) + (sex == "m") * men(risk)``. A row whose value lies outside 0 to 1 is
    refused. Each time's formula is taken as written, even where it gives less than an earlier one.

    **Without ranges**, the commands ask about a value that stands out from the others, such as an age of 999,
    and Python warns of it among 20 rows or more. Another unit is then never noticed.

    Args:
        source: A YAML file, the text of one, or a mapping with the keys above.
        X: Raw rows, text included. They give `eps` its standard deviations, and categories their levels.
            Tolerances in a column's own units need none.

    Returns:
        A fitted model with the methods of `SurvivalModel`. With only a score, it has no curves.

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
    if frame is not None and document.readings:
        frame = from_equation(source).recorded(frame)
    columns = Columns(document, frame)
    outputs = _outputs(place, document, columns)
    try:
        read_inputs(columns)
        rows, levels = columns.table()
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    preprocessor, formula = compiled(outputs, rows, keep=list(rows), gaps=list(rows), levels=levels)
    preprocessor = _with_ranges(preprocessor, document, has_rows=X is not None)
    preprocessor = preprocessor.with_schema(readings=preprocessor.readings_ | document.readings)
    if document.regression:
        preprocessor = with_regression(preprocessor, document, place)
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


def _outputs(place: str, document: Document, columns: Columns) -> list[Expression]:
    """The score and then, unless one baseline serves all, each time's log hazard or probability."""
    parser = Parser(columns, document.tables)
    for name, text in document.let.items():
        if name in columns.named:
            raise InputError(f"{place}: let: {name}: it is used before this line. Move the line up.")
        parser.defined[name] = parser.parse(text, f"{place}: let: {name}")
    if document.risk is not None:
        parser.defined["risk"] = parser.parse(document.risk, f"{place}: risk")
    by_time = _probabilities(place, document, parser, columns)
    risk = by_time[-1] if document.risk is None else parser.defined["risk"]
    if document.is_by_group:
        try:
            by_time = [risk + _log_baseline(document.baseline_survival, t, columns) for t in document.times]
        except InputError as error:
            raise InputError(f"{place}: baseline_survival: {error}") from None
    for name in sorted(parser.unused):
        raise InputError(
            f"{place}: tables: {name}: no formula uses it. Call it on a column, as {name}(COLUMN)."
        )
    return [risk, *by_time]


def _probabilities(place: str, document: Document, parser: Parser, columns: Columns) -> list[Expression]:
    """Of the event by each time, from a formula or from a table of the score."""
    key = "survival" if document.survival else "probability"
    stated: dict[float, Expression] = {}
    for time, given in sorted(getattr(document, key).items()):
        if isinstance(given, str):
            value = parser.parse(given, f"{place}: {key}: {time:g}")
            stated[time] = applied("probability", value).called(f"the {key} at {time:g}")
            continue
        risk = parser.defined["risk"]
        try:
            value = looked_up(risk, given, columns.moves_in_steps(risk))
        except InputError as error:
            raise InputError(f"{place}: {key}: {time:g}: {error}") from None
        stated[time] = value.called(f"the table of {key} at {time:g}")
    tables = [(time, each) for time, each in stated.items() if each.operation == "table"]
    for (early, before), (late, after) in pairwise(tables):
        if (score := first_below(*((before, after) if document.survival else (after, before)))) is not None:
            change = "rises" if document.survival else "falls"
            raise InputError(
                f"{place}: {key}: at a score of {score:g}, it {change} from time {early:g} to {late:g}. "
                "The chance of the event by a time goes under probability, and of none under survival."
            )
    return [1 - each if document.survival else each for each in stated.values()]


def _log_baseline(baseline: Mapping[Any, Any], time: float, columns: Columns) -> Expression | float:
    """The log of the baseline's cumulative hazard, in each row's own group."""
    if not is_by_group(baseline):
        return math.log(max(-math.log(baseline[time]), LEAST_SURVIVAL))
    ((name, groups),) = baseline.items()
    if name in columns.document.let:
        raise InputError(f'"{name}" is a line of let, and groups are made by a column.')
    own = {key: _log_baseline(each, time, columns) for key, each in groups.items()}
    found = columns.looked_up(
        name, {key: each if isinstance(each, float) else 0 for key, each in own.items()}
    )
    for key in (key for key, each in own.items() if isinstance(each, Expression)):
        found += own[key] * columns.looked_up(name, {each: float(each == key) for each in own})
    return found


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
