"""The rows for which a formula has no value, as they are or somewhere in a region."""

from collections.abc import Iterator

import numpy as np

from robustsurv.bounds.boxes import changes_by_category, recorded_box, widened
from robustsurv.bounds.formulas.formula import Formula
from robustsurv.bounds.formulas.operations import Span, point
from robustsurv.bounds.formulas.ranges import region_range
from robustsurv.bounds.region import Region
from robustsurv.data.new_rows import Refusal
from robustsurv.outcomes import Array

_WORDS = {"quotient": "a division", "power": "a power or root"}
_WORDS |= dict.fromkeys(("log", "log2", "log10", "log1p"), "a log")
_FAULTS = {
    "of 0 or more": "can fall below 0",
    "above -1": "can reach -1",
    "from 0 to 1": "can lie outside that",
    "in one of its bands": "can lie outside them",
}


def undefined_rows(formula: Formula, x: Array) -> Iterator[Refusal]:
    """Steps such as a log of 0. What is undefined only because an earlier step is, is not named again."""
    restricted = _restricted(formula)
    arguments = formula.of_steps(formula.steps[place].arguments[-1] for place in restricted)
    for place, argument in zip(restricted, arguments(x).T, strict=True):
        if (rows := formula.operations[place].undefined(point(argument)) & np.isfinite(argument)).any():
            yield _undefined(formula, place, rows, f"is {argument[rows][0]:g}")


def undefined_nearby(formula: Formula, region: Region) -> Refusal | None:
    """The first step that some input of the region can make undefined."""
    if not (restricted := _restricted(formula)):
        return None
    arguments = formula.of_steps(formula.steps[place].arguments[-1] for place in restricted)
    every = [change for changes in changes_by_category(region) for change in changes]
    lower, upper = arguments.enclose(*widened(*recorded_box(region), every))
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
