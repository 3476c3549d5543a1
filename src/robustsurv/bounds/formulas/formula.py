"""Expressions as a list of steps on encoded columns, which can be saved, evaluated and enclosed."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from robustsurv.archive import array_text, text_array
from robustsurv.blocks import blocks
from robustsurv.bounds.formulas import operations
from robustsurv.bounds.formulas.expression import Expression, in_order
from robustsurv.bounds.formulas.operations import ANYTHING, ONE, ZERO, Span, point
from robustsurv.bounds.formulas.piecewise import Periodic, Piecewise, Table
from robustsurv.data.columns import label
from robustsurv.data.preprocessing import GAP, Preprocessor
from robustsurv.errors import InputError
from robustsurv.outcomes import Array

# A saved model names these, so each keeps its name and its meaning.
OPERATIONS: dict[str, type[operations.Operation]] = {
    "column": operations.Operation,
    "constant": operations.Constant,
    "sum": operations.Sum,
    "product": operations.Product,
    "quotient": operations.Quotient,
    "power": operations.Power,
    "log": operations.Log,
    "log2": operations.Log2,
    "log10": operations.Log10,
    "log1p": operations.Log1p,
    "expm1": operations.Expm1,
    "exp": operations.Exp,
    "abs": operations.Abs,
    "minimum": operations.Minimum,
    "maximum": operations.Maximum,
    "less": operations.Less,
    "at_most": operations.AtMost,
    "equal": operations.Equal,
    "floor": operations.Floor,
    "filled": operations.Filled,
    "missing": operations.IsMissing,
    "piecewise": Piecewise,
    "periodic": Periodic,
    "table": Table,
    "probability": operations.Probability,
    "single": operations.Single,
    "blurred": operations.Blurred,
}
# Blocks of 16,384 rows: each step's arrays stay in the cache, and Python's share stays small.
_CELLS_PER_ROW = 16
# At points, a formula of so many steps at most holds few arrays at a time, and is faster in longer blocks.
_SHORT, _CELLS_OF_A_SHORT = 100, 4


class FormulaStep(NamedTuple):
    """An operation on the results of earlier steps. A "column" step's constant is an encoded column."""

    operation: str
    arguments: tuple[int, ...]
    constants: Sequence[Any]
    text: str = ""


@dataclass(frozen=True)
class Formula:
    """Rows are encoded by `Preprocessor.as_recorded`, so they hold raw values, and `GAP` for a missing one.

    Attributes:
        outputs: The steps whose results it gives.
    """

    steps: tuple[FormulaStep, ...]
    outputs: tuple[int, ...]

    @classmethod
    def of(cls, outputs: Sequence[Expression], preprocessor: Preprocessor) -> Self:
        """Parts that are written alike become one step, so that bounds see that they move together."""
        steps: list[FormulaStep] = []
        known: dict[object, int] = {}
        places: dict[Expression, int] = {}
        positions = preprocessor.positions

        def add(step: FormulaStep) -> int:
            place = known.setdefault(step[:3], len(steps))
            if place == len(steps):
                steps.append(step)
            return place

        for part in in_order(outputs):
            if part.operation in ("number", "level"):
                name = part.constants[0]
                own = tuple(add(FormulaStep("column", (), (int(j),), name)) for j in positions[name])
                places[part] = (
                    add(_leaf(part, own, preprocessor.levels_[name]))
                    if name in preprocessor.levels_
                    else own[0]
                )
            else:
                arguments = tuple(places[each] for each in part.arguments)
                places[part] = add(FormulaStep(part.operation, arguments, part.constants, part.text))
        return cls(tuple(steps), tuple(places[output] for output in outputs)).of_steps()

    @classmethod
    def from_array(cls, stored: Array) -> Self:
        content = json.loads(array_text(stored))
        steps = tuple(
            FormulaStep(name, tuple(arguments), *rest) for name, arguments, *rest in content["steps"]
        )
        if strange := {step.operation for step in steps} - OPERATIONS.keys():
            raise InputError(
                f'its formula has the operation "{min(strange)}". A later robustsurv may have saved it.'
            )
        return cls(steps, tuple(content["outputs"]))

    def as_array(self) -> Array:
        """JSON, as bytes that a model's state can hold."""
        return text_array(json.dumps({"steps": self.steps, "outputs": self.outputs}))

    def of_steps(self, outputs: Iterable[int] | None = None) -> Self:
        """The formula that gives these steps' results, without the steps that they do not need."""
        outputs = self.outputs if outputs is None else tuple(outputs)
        needed, waiting = set[int](), set(outputs)
        while waiting:
            needed |= waiting
            waiting = {each for place in waiting for each in self.steps[place].arguments} - needed
        new = {old: place for place, old in enumerate(sorted(needed))}
        steps = (
            self.steps[old]._replace(arguments=tuple(new[a] for a in self.steps[old].arguments))
            for old in new
        )
        return type(self)(tuple(steps), tuple(new[output] for output in outputs))

    def beyond(self, step: int) -> Self:
        """The formula that reads this step's result from a new last column."""
        stand_in = FormulaStep("column", (), (self.columns[-1] + 1,))
        return type(self)((*self.steps[:step], stand_in, *self.steps[step + 1 :]), self.outputs).of_steps()

    @cached_property
    def operations(self) -> list[operations.Operation]:
        return [OPERATIONS[step.operation](*step.constants) for step in self.steps]

    @cached_property
    def columns(self) -> list[int]:
        """The encoded columns that it reads."""
        return sorted(step.constants[0] for step in self.steps if step.operation == "column")

    @cached_property
    def sources(self) -> list[frozenset[int]]:
        """For each step, the encoded columns that its result depends on."""
        found: list[frozenset[int]] = []
        for step in self.steps:
            own = step.constants if step.operation == "column" else ()
            found.append(frozenset(own).union(*(found[each] for each in step.arguments)))
        return found

    @cached_property
    def is_blurred(self) -> bool:
        """Whether the original's value can differ from its own, even at one point."""
        return any(step.operation == "blurred" for step in self.steps)

    @cached_property
    def variants(self) -> list["Formula"]:
        """Itself and then, if it rounds to float32, the same without that. Bounds cover both.

        An original that was fitted on float32 columns also takes float64 ones, and then computes in those.
        """
        steps = tuple(
            step._replace(operation="sum", constants=(0.0, 1.0)) if step.operation == "single" else step
            for step in self.steps
        )
        return [self] if steps == self.steps else [self, Formula(steps, self.outputs)]

    @cached_property
    def _last_uses(self) -> list[list[int]]:
        """For each step, the earlier results that nothing needs after it."""
        last = {each: place for place, step in enumerate(self.steps) for each in step.arguments}
        found: list[list[int]] = [[] for _ in self.steps]
        for each in last.keys() - set(self.outputs):
            found[last[each]].append(each)
        return found

    @np.errstate(all="ignore")
    def __call__(self, x: Array, strict: bool = False) -> Array:
        """Maps (rows, encoded columns) to (rows, outputs). A missing or undefined result is not finite.

        Args:
            strict: A row gets NaN if any step is undefined, even one that is hidden, as in ``exp(log(0))``.
        """
        result = np.empty((len(x), len(self.outputs)))
        for rows in blocks(len(x), _CELLS_OF_A_SHORT if len(self.steps) <= _SHORT else _CELLS_PER_ROW):
            found: list[Any] = []
            block, undefined = x[rows], []
            for step, operation, done in zip(self.steps, self.operations, self._last_uses, strict=True):
                if step.operation == "column":
                    found.append(_with_gaps(block[:, step.constants[0]]))
                    continue
                arguments = [found[each] for each in step.arguments]
                found.append(operation.value(*arguments))
                if strict and operation.needs and np.any(faulty := operation.undefined(point(arguments[-1]))):
                    undefined.append(np.broadcast_to(faulty, len(block)))
                # Their memory is then used again while it is still in the cache.
                for each in done:
                    found[each] = None
            for index, output in enumerate(self.outputs):
                np.add(found[output], 0.0, out=result[rows, index])  # no -0
            for faulty in undefined:
                result[rows][faulty] = np.nan
        return result

    def enclose(self, lower: Array, upper: Array) -> tuple[Array, Array]:
        """Limits of each output over each row's box. They are exact where no column is used twice."""
        result = np.empty((2, len(lower), len(self.outputs)))
        for rows in blocks(len(lower), _CELLS_PER_ROW):
            low, high = self.read(lower[rows]), self.read(upper[rows])
            spans = self.spans({j: Span(low[j], high[j]) for j in self.columns})
            for index, output in enumerate(self.outputs):
                result[0, rows, index], result[1, rows, index] = spans[output]
        return result[0], result[1]

    def read(self, x: Array) -> dict[int, Array]:
        """The columns of the rows `x` that it needs, with NaN where a value is missing."""
        return {j: _with_gaps(x[:, j]) for j in self.columns}

    @np.errstate(all="ignore")
    def values(self, columns: Mapping[int, Array]) -> list[Any]:
        """Each step's result."""
        found: list[Any] = []
        for step, operation in zip(self.steps, self.operations, strict=True):
            if step.operation == "column":
                found.append(columns[step.constants[0]])
            else:
                found.append(operation.value(*(found[each] for each in step.arguments)))
        return found

    @np.errstate(all="ignore")
    def spans(self, columns: Mapping[int, Span]) -> list[Span]:
        """Limits of each step's result. One that can be undefined has none."""
        found: list[Span] = []
        for step, operation in zip(self.steps, self.operations, strict=True):
            if step.operation == "column":
                found.append(columns[step.constants[0]])
                continue
            arguments = [found[each] for each in step.arguments]
            span = operation.enclose(*arguments)
            found.append(
                span.unless(operation.undefined(arguments[-1]), ANYTHING) if operation.needs else span
            )
        return found

    @np.errstate(all="ignore")
    def slopes(self, spans: Sequence[Span], moving: Iterable[int]) -> list[dict[int, Span]]:
        """For each step, limits of its slope along each of the `moving` columns that it depends on."""
        found: list[dict[int, Span]] = []
        moving = set(moving)
        for step, operation, span in zip(self.steps, self.operations, spans, strict=True):
            own = (
                dict.fromkeys(moving.intersection(step.constants), ONE) if step.operation == "column" else {}
            )
            if any(found[each] for each in step.arguments):
                arguments = [spans[each] for each in step.arguments]
                for each, outer in zip(step.arguments, operation.slopes(*arguments), strict=True):
                    if operation.needs:
                        outer = outer.unless(operation.undefined(arguments[-1]), ANYTHING)
                    for j, inner in found[each].items():
                        own[j] = own[j].plus(outer.times(inner)) if j in own else outer.times(inner)
            # What is missing does not move.
            gaps = np.isnan(span.low) if own else False
            found.append({j: slope.unless(gaps, ZERO) for j, slope in own.items()})
        return found


def _with_gaps(column: Array) -> Array:
    """A copy in one piece of memory, with NaN for `GAP`."""
    column = np.array(column, dtype=float)
    if (gaps := column == GAP).any():
        column[gaps] = np.nan
    return column


def _leaf(part: Expression, columns: tuple[int, ...], levels: list[str]) -> FormulaStep:
    """A category as a level or as a number: a weighted sum of its 0/1 columns."""
    name = part.constants[0]
    if part.operation == "level":
        weights = [float(each == label(part.constants[1])) for each in levels]
    else:
        try:
            weights = [float({"True": 1, "False": 0}.get(each, each)) for each in levels]
        except ValueError as error:
            raise InputError(
                f'X: the model takes "{name}" as a number, but it holds text ({error}).'
            ) from None
    # One term stays even if all weights are 0, so that a missing value is passed on.
    kept = [index for index, weight in enumerate(weights) if weight] or [0]
    return FormulaStep(
        "sum", tuple(columns[index] for index in kept), (0.0, *(weights[index] for index in kept)), name
    )
