"""Rows for which a formula has no value, as they were recorded or somewhere in their region."""

from collections.abc import Iterator

import numpy as np

from robustsurv.bounds.region import Region
from robustsurv.data.new_rows import Refusal
from robustsurv.expressions.boxes import changes_by_field, recorded_box, widened
from robustsurv.expressions.formula import Formula
from robustsurv.expressions.ranges import region_range
from robustsurv.expressions.spans import Span, point
from robustsurv.outcomes import Array

_WORDS = {"quotient": "a division", "power": "a power or root"}
_WORDS |= dict.fromkeys(("log", "log2", "log10", "log1p"), "a log")
_FAULTS = {"of 0 or more": "can fall below 0", "above -1": "can reach -1"}


def undefined_rows(formula: Formula, x: Array) -> Iterator[Refusal]:
    """Steps such as a log of 0. What is undefined only because an earlier step is, is not named again."""
    values = formula.values(formula.read(x))
    for place in _restricted(formula):
        argument = np.broadcast_to(values[formula.steps[place].arguments[-1]], len(x))
        if (rows := formula.operations[place].undefined(point(argument)) & np.isfinite(argument)).any():
            yield _undefined(formula, place, rows, f"is {argument[rows][0]:g}")


def undefined_nearby(formula: Formula, region: Region) -> Refusal | None:
    """The first step that some input of the region can make undefined."""
    if not (restricted := _restricted(formula)):
        return None
    arguments = formula.of_steps(formula.steps[place].arguments[-1] for place in restricted)
    changes = [change for field in changes_by_field(region) for change in field]
    lower, upper = arguments.enclose(*widened(*recorded_box(region), changes))
    for index, place in enumerate(restricted):
        undefined = formula.operations[place].undefined
        rows = undefined(Span(lower[:, index], upper[:, index]))
        if rows.any() and (rows := rows & undefined(region_range(arguments, region, index))).any():
            reach = _FAULTS.get(formula.operations[place].needs, "can reach 0")
            return _undefined(formula, place, rows, reach)
    return None


def _restricted(formula: Formula) -> list[int]:
    return [place for place, operation in enumerate(formula.operations) if operation.needs]


def _undefined(formula: Formula, place: int, rows: Array, fault: str) -> Refusal:
    step = formula.steps[place]
    read = formula.of_steps(step.arguments[-1:]).steps
    columns = list(dict.fromkeys(each.text for each in read if each.operation == "column"))
    source = f"a value from {', '.join(columns)}" if columns else "the value"
    value = f'"{read[-1].text}"' if read[-1].text else source
    needs = formula.operations[place].needs
    return Refusal(
        columns, rows, f"{step.text or _WORDS[step.operation]} needs a value {needs}, but {value} {fault}"
    )
