"""The rows for which a formula has no value, as they are or somewhere in a region."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from robustsurv.bounds.boxes import changes_by_category, recorded_box, widened
from robustsurv.bounds.formulas.formula import Formula
from robustsurv.bounds.formulas.operations import Span, point
from robustsurv.bounds.formulas.ranges import region_range
from robustsurv.bounds.region import Region
from robustsurv.bounds.strata import Strata
from robustsurv.data.new_rows import Refusal
from robustsurv.errors import InputError
from robustsurv.outcomes import Array

_WORDS = {"quotient": "a division", "power": "a power or root"}
_WORDS |= dict.fromkeys(("log", "log2", "log10", "log1p"), "a log")
_FAULTS = {
    "of 0 or more": "can fall below 0",
    "above -1": "can reach -1",
    "from 0 to 1": "can lie outside that",
    "in one of its bands": "can lie outside them",
}


class UndefinedNearbyError(InputError):
    """A threat allows inputs at which the formula has no value. `found` says which."""

    found: Refusal


@dataclass(frozen=True)
class FormulaDomain:
    """The rows that a model answers: those at which its `formula` has a value, and that lie in a stratum.

    Attributes:
        levels: Those of each column that makes the `strata`.
    """

    formula: Formula
    strata: Strata | None = None
    levels: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def refusals(self, x: Array) -> list[Refusal]:
        found = list(undefined_rows(self.formula, x))
        if self.strata and (rows := self.strata.of(x) < 0).any():
            first = x[rows.argmax()]
            given = (
                f'{name} "{levels[first[own].argmax()]}"' if first[own].any() else f"this {name}"
                for (name, levels), own in zip(self.levels.items(), self.strata.indicators, strict=True)
            )
            reason = f"training had no stratum with {' and '.join(given)}, so it has no baseline"
            found.append(Refusal(list(self.levels), rows, reason))
        return found

    def allowed(self, region: Region, strict: bool) -> Region:
        """The region within the strata. If `strict`, one that holds an input without a value is refused."""
        if strict and (found := undefined_nearby(self.formula, region)):
            error = UndefinedNearbyError(
                f"Threat: {found}. Give {' or '.join(found.columns)} a tolerance that "
                'is a share, such as "10%", or a range of valid values.'
            )
            error.found = found
            raise error
        return self.strata.narrowed(region) if self.strata else region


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
