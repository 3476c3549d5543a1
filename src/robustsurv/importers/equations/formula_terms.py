"""The score of a Cox model with a formula, as a term for each input and for each set that interacts."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from robustsurv.bounds.formulas.expression import ON_STEP
from robustsurv.bounds.formulas.formula import Formula
from robustsurv.bounds.formulas.operations import Span
from robustsurv.errors import UnsupportedError
from robustsurv.importers.equations.scores import EquationInputs
from robustsurv.importers.equations.terms import (
    LEAST_SHOWN,
    Definitions,
    Entries,
    ScoreTerm,
    Spline,
    Written,
    centred_text,
    column_text,
    number_text,
    roundest,
    sum_text,
)
from robustsurv.outcomes import Array

_SIGNS = {"quotient": "/", "less": "<", "at_most": "<=", "equal": "=="}
# An equation calls every other operation by its own name.
_NAMES = {"minimum": "min", "maximum": "max"}
# As a share of an argument's span, how far its centre may be rounded.
_CENTRE = 0.02

# Weights with their factors, and the largest error of their sum.
_Parts = tuple[list[tuple[float, str]], float]


def formula_terms(formula: Formula, inputs: EquationInputs) -> Iterator[ScoreTerm]:
    """Each is 0 for the reference patient."""
    steps, groups = _FormulaSteps(formula, inputs), dict[tuple[str, ...], list[tuple[int, float]]]()
    for step, weight in steps.addends(formula.outputs[0], 1):
        groups.setdefault(steps.columns(step), []).append((step, weight))
    for columns, addends in groups.items():
        if steps.is_of_a_category(addends[0][0]):
            values = sum(weight * (steps.by_level(step) - steps.usual[step]) for step, weight in addends)
            yield steps.entries(columns[0], np.asarray(values))
        elif columns:
            yield _Sum(columns, steps, addends)


@dataclass(frozen=True)
class _FormulaSteps:
    """Those of a `formula`, each known by its place.

    Fitted numbers stand only in sums, products and splines. The rest is the user's, and is not rounded.
    """

    formula: Formula
    inputs: EquationInputs

    @cached_property
    def usual(self) -> Array:
        """Each one's value for the reference patient."""
        return self._values(self.inputs.reference[None])[:, 0]

    @cached_property
    def spans(self) -> Array:
        """Limits of each one's values within the ranges, shape (steps, 2)."""
        ranges, names = self.inputs.ranges, self._names
        boxes = {j: Span(*np.reshape(ranges.get(names[j], (0.0, 1.0)), (2, 1))) for j in self.formula.columns}
        return np.array([np.append(*span) for span in self.formula.spans(boxes)])

    @cached_property
    def _names(self) -> dict[int, str]:
        return {int(j): name for name, own in self.inputs.fitted.positions.items() for j in own}

    def columns(self, step: int) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self._names[j] for j in sorted(self.formula.sources[step])))

    def is_of_a_category(self, step: int) -> bool:
        return len(columns := self.columns(step)) == 1 and columns[0] in self.inputs.levels

    def by_level(self, step: int) -> Array:
        return self._values(self.inputs.varied(self.columns(step)[0], self.inputs.reference)[:, 0])[step]

    def entries(self, name: str, values: Array) -> Entries:
        return Entries(name, dict(zip(self.inputs.levels[name], values.tolist(), strict=True)))

    def addends(self, step: int, weight: float) -> Iterator[tuple[int, float]]:
        """The steps that it is a weighted sum of, a constant aside."""
        own = self.formula.steps[step]
        if own.operation != "sum" or self.is_of_a_category(step):
            yield step, weight
            return
        for each, factor in zip(own.arguments, own.constants[1:], strict=True):
            yield from self.addends(each, weight * factor)

    def spline(self, step: int, lines: Definitions) -> Spline:
        (argument,), (breaks, powers) = self.formula.steps[step][1:3]
        if not np.isfinite(span := self.spans[argument]).all():
            raise UnsupportedError("The argument of a spline has no value somewhere in its columns' ranges.")
        # A piece between neighbouring floats holds one point, and so needs no knot.
        knots = np.array(breaks[1:-1])[np.diff(breaks[:-1]) > np.abs(np.spacing(breaks[1:-1]))].tolist()
        first_degree = max(len(np.trim_zeros(np.array(powers)[:, 0], "f")) - 1, 0)
        return Spline(
            columns=self.columns(step),
            argument=self.factor(argument, lines, 0).text,
            curve=self.formula.operations[step].value,
            centre=roundest(self.usual[argument], _CENTRE * np.ptp(span)),
            span=(span[0], span[1]),
            knots=knots,
            degree=len(powers) - 1,
            first_degree=first_degree,
            is_clipped=bool(knots) and not first_degree,
        )

    def weighted(
        self, step: int, weight: float, lines: Definitions, allowed: float, centre: float = 0
    ) -> _Parts:
        """``weight * (step - centre)``, rounded."""
        size, own = np.abs(self.spans[step] - centre).max(), allowed / abs(weight)
        short, near = roundest(weight, min(allowed / size, LEAST_SHOWN * abs(weight))), roundest(centre, own)
        text, error = self.factor(step, lines, own)
        error = abs(short) * (error + abs(near - centre)) + _times(abs(short - weight), size)
        return ([(1, text), (-near, "")] if short == 1 else [(short, centred_text(text, near))]), error

    def factor(self, step: int, lines: Definitions, allowed: float) -> Written:
        """Its text can stand in a product, and anywhere if no error is `allowed`."""
        operation, arguments, constants, _ = self.formula.steps[step]
        if self.is_of_a_category(step):
            return self.entries(self.columns(step)[0], self.by_level(step)).written(lines, "weight", allowed)
        if operation == "column":
            return Written(column_text(self.columns(step)[0]), 0)
        if operation == "constant":
            return Written(number_text(constants[0]), 0)
        if operation == "piecewise":
            return self.spline(step, lines).written(lines, "curve", allowed)
        if operation == "sum":
            pairs, offset = zip(arguments, constants[1:], strict=True), roundest(constants[0], allowed)
            if list(constants) == [0, 1]:
                return self.factor(arguments[0], lines, allowed)
            parts = [self.weighted(*each, lines, allowed) for each in pairs]
            text, error = _added([*parts, ([(offset, "")], abs(offset - constants[0]))])
            return Written(f"({text})", error)
        if operation == "product":
            sizes = np.abs(self.spans[list(arguments)]).max(axis=1)[::-1]
            a, b = (
                self.factor(each, lines, allowed / size) for each, size in zip(arguments, sizes, strict=True)
            )
            error = _times(a.error, sizes[0] + b.error) + _times(b.error, sizes[1])
            return Written(f"{a.text} * {b.text}" if allowed else f"({a.text} * {b.text})", error)
        texts = [self.factor(each, lines, 0).text for each in arguments]
        if operation == "power":
            return Written(f"({texts[0]}**{number_text(constants[0])})", 0)
        if operation in _SIGNS:
            return Written(f"({texts[0]} {_SIGNS[operation]} {texts[1]})", 0)
        name = (
            "round" if operation == "floor" and constants[0] != ON_STEP else _NAMES.get(operation, operation)
        )
        return Written(f"{name}({', '.join(text[1:-1] if text[0] == '(' else text for text in texts)})", 0)

    def _values(self, x: Array) -> Array:
        """Shape (steps, rows)."""
        return np.array([np.broadcast_to(each, len(x)) for each in self.formula.values(self.formula.read(x))])


@dataclass(frozen=True)
class _Sum:
    """The `addends` that read just these `columns`: steps, each with its weight."""

    columns: tuple[str, ...]
    steps: _FormulaSteps
    addends: list[tuple[int, float]]

    def written(self, lines: Definitions, ending: str, allowed: float) -> Written:
        text, error = _added([self._addend(*each, lines, allowed) for each in self.addends])
        return Written(lines.define("_".join([*self.columns, ending]), text), error)

    def _addend(self, step: int, weight: float, lines: Definitions, allowed: float) -> _Parts:
        usual = self.steps.usual[step]
        if self.steps.formula.steps[step].operation != "piecewise":
            return self.steps.weighted(step, weight, lines, allowed, usual)
        whole = self.steps.spline(step, lines)
        centred = replace(whole, curve=lambda x: weight * (whole.curve(x) - usual))
        text, error = centred.formula(lines, allowed)
        return [(1, text)], error


def _added(parts: list[_Parts]) -> Written:
    return Written(sum_text(each for own, _ in parts for each in own), sum(error for _, error in parts))


def _times(error: float, size: float) -> float:
    """What is exact stays so, however large its other factor can be."""
    return error * size if error else 0.0
