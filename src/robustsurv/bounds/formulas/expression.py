"""Arithmetic on raw columns, written down rather than done: ``0.87 * log(number("bilirubin"))``.

An importer restates a model so. `Formula` then evaluates and bounds it.

Where the original's rounding is known to the last bit, `single` repeats it, so that a threshold lies where
the original's lies. Where it is not, `blurred` says how far off a value can be, and bounds cover that.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from robustsurv.bounds.formulas.piecewise import Periodic, Piecewise

DOUBLE, SINGLE = float(np.finfo(np.float64).eps), float(np.finfo(np.float32).eps)
# Logs, powers and exponentials are not rounded exactly. NumPy's are within so many last places.
LAST_PLACES = 4
# In binary, 100 * 0.285 is a last bit below 28.5. What is this near to a step is taken to be on it.
ON_STEP = 1e-9
_COMPARISONS = ("less", "at_most", "equal")
_ROUNDED_EXACTLY = ("product", "quotient", "abs", "minimum", "maximum", "filled")
_EXACT_POWERS = ((2,), (0.5,), (-1,))
_IN_DOUBLE = "a float64"


@dataclass(frozen=True, eq=False, repr=False)
class Expression:
    """One of the `OPERATIONS` on other expressions, or a leaf: a "number" or a "level" of a raw column.

    Each operator rounds as NumPy's does, so a threshold after a scaler lies exactly where the original's
    lies. A comparison gives 0 or 1. A missing value stays missing until it is `filled`.

    Attributes:
        text: How messages name it.
    """

    operation: str
    arguments: tuple["Expression", ...] = ()
    constants: tuple[Any, ...] = ()
    text: str = ""

    # So that `np.float64(2) * expression` comes here.
    __array_ufunc__ = None

    def called(self, text: str) -> "Expression":
        return replace(self, text=text)

    def __add__(self, other: "Operand") -> "Expression":
        return total([self, other], [1, 1])

    def __sub__(self, other: "Operand") -> "Expression":
        return total([self, other], [1, -1])

    def __rsub__(self, other: "Operand") -> "Expression":
        return total([other, self], [1, -1])

    def __neg__(self) -> "Expression":
        return total([self], [-1])

    def __mul__(self, other: "Operand") -> "Expression":
        other = _lifted(other)
        for factor, rest in ((self, other), (other, self)):
            if factor.operation == "constant":
                return total([rest], factor.constants)
        return self**2 if other is self else applied("product", self, other)

    def __truediv__(self, other: "Operand") -> "Expression":
        return applied("quotient", self, other)

    def __rtruediv__(self, other: "Operand") -> "Expression":
        return applied("quotient", other, self)

    def __pow__(self, exponent: "Operand") -> "Expression":
        exponent = _lifted(exponent)
        if exponent.operation != "constant":
            return exp(exponent * log(self))
        return self if exponent.constants == (1,) else Expression("power", (self,), exponent.constants)

    def __rpow__(self, base: "Operand") -> "Expression":
        return _lifted(base) ** self

    def __abs__(self) -> "Expression":
        return applied("abs", self)

    def __lt__(self, other: "Operand") -> "Expression":
        return applied("less", self, other)

    def __le__(self, other: "Operand") -> "Expression":
        return applied("at_most", self, other)

    def __gt__(self, other: "Operand") -> "Expression":
        return applied("less", other, self)

    def __ge__(self, other: "Operand") -> "Expression":
        return applied("at_most", other, self)

    def __bool__(self) -> bool:
        raise TypeError("An expression has no truth value until it meets rows.")

    __radd__, __rmul__ = __add__, __mul__


Operand = Expression | float


def number(column: str) -> Expression:
    """A raw column's value. If it is also asked for a `level`, it is a category whose levels are numbers."""
    return Expression("number", (), (column,), column)


def level(column: str, value: object) -> Expression:
    """1 where a raw column holds this level, and 0 where it holds another. That makes it a category."""
    return Expression("level", (), (column, value), column)


def constant(value: float) -> Expression:
    return Expression("constant", (), (float(value),))


def total(terms: Iterable[Operand], weights: ArrayLike, offset: float = 0.0) -> Expression:
    """``offset + sum(weight * term)``. A term of weight 0 is left out, and its columns with it."""
    merged: dict[object, tuple[Expression, float]] = {}
    for place, (term, weight) in enumerate(zip(map(_lifted, terms), np.ravel(weights), strict=True)):
        if weight == 0:
            continue
        key: object = place
        if term.operation == "piecewise":
            # A spline's basis becomes one curve, whose range is exact.
            breaks, coefficients = term.constants
            key = term.arguments[0], breaks, len(coefficients)
            before = np.array(merged[key][0].constants[1]) if key in merged else 0
            term, weight = piecewise(term.arguments[0], breaks, before + weight * np.array(coefficients)), 1
        merged[key] = term, float(weight)
    if not merged:
        return constant(offset)
    kept, factors = zip(*merged.values(), strict=True)
    return Expression("sum", kept, (float(offset), *factors))


def applied(operation: str, *arguments: Operand) -> Expression:
    """One of the `OPERATIONS` that has no constants."""
    return Expression(operation, tuple(map(_lifted, arguments)))


def log(value: Operand) -> Expression:
    return applied("log", value)


def exp(value: Operand) -> Expression:
    return applied("exp", value)


def sqrt(value: Operand) -> Expression:
    return _lifted(value) ** 0.5


def floor(value: Operand) -> Expression:
    return Expression("floor", (_lifted(value),), (ON_STEP,))


def ceil(value: Expression) -> Expression:
    return -floor(-value)


def rounded(value: Expression, decimals: int = 0) -> Expression:
    """Halves go up, so 2.5 gives 3 and -2.5 gives -2."""
    if decimals == 0:
        return Expression("floor", (value,), (0.5 + ON_STEP,))
    # A power of 10 is exact and its inverse is not, so this gives the float that the decimal is read as.
    unit = 10.0 ** abs(decimals)
    return rounded(value * unit) / unit if decimals > 0 else rounded(value / unit) * unit


def minimum(first: Operand, second: Operand) -> Expression:
    return applied("minimum", first, second)


def maximum(first: Operand, second: Operand) -> Expression:
    return applied("maximum", first, second)


def equal(first: Operand, second: Operand) -> Expression:
    return applied("equal", first, second)


def filled(value: Expression, fill: float) -> Expression:
    """`value`, or `fill` where it is missing."""
    return Expression("filled", (value,), (float(fill),), value.text)


def missing(value: Expression) -> Expression:
    """1 where `value` is missing, and 0 elsewhere."""
    return applied("missing", value)


def piecewise(value: Expression, breaks: Sequence[float] | ArrayLike, coefficients: ArrayLike) -> Expression:
    """A spline or a step curve, as ``scipy.interpolate.PPoly(coefficients, breaks)`` computes it.

    Args:
        breaks: Finite and rising, one more than the pieces. A piece includes its left end. The first and
            the last piece go on for ever.
        coefficients: Shape (degree + 1, pieces), highest power first, in the distance from the left end.
    """
    rows = tuple(map(tuple, np.asarray(coefficients, dtype=float).tolist()))
    return Expression("piecewise", (value,), (tuple(np.asarray(breaks, dtype=float).tolist()), rows))


def periodic(
    value: Expression, breaks: Sequence[float] | ArrayLike, coefficients: ArrayLike, *last: float
) -> Expression:
    """A `piecewise` curve that repeats beyond its first and last break. `last` is as in `Periodic`."""
    return Expression("periodic", (value,), (*piecewise(value, breaks, coefficients).constants, *last))


def steps(value: Expression, edges: ArrayLike, heights: ArrayLike) -> Expression:
    """A step curve that takes its next height at each of the rising `edges`."""
    inner = np.asarray(edges, dtype=float)
    beyond = 1 + 2 * np.abs(inner).max(initial=0)
    return piecewise(value, [-beyond, *inner, beyond], [np.asarray(heights)])


def in_order(outputs: Iterable[Expression]) -> list[Expression]:
    """Every part of the `outputs` once, after its arguments. No recursion, since a sum may be long."""
    order: dict[Expression, None] = {}
    stack = [(output, False) for output in reversed(list(outputs))]
    while stack:
        part, ready = stack.pop()
        if ready:
            order[part] = None
        elif part not in order:
            stack += [(part, True), *((argument, False) for argument in reversed(part.arguments))]
    return list(order)


def columns_of(outputs: Iterable[Expression]) -> list[str]:
    """The raw columns that are used, each once."""
    leaves = (part for part in in_order(outputs) if part.operation in ("number", "level"))
    return list(dict.fromkeys(part.constants[0] for part in leaves))


def _lifted(value: Operand) -> Expression:
    return value if isinstance(value, Expression) else constant(value)


def single(value: Expression) -> Expression:
    """`value`, rounded to float32."""
    is_exact = value.operation == "constant" and float(np.float32(*value.constants)) == value.constants[0]
    return value if is_exact or value.operation == "single" else applied("single", value).called(value.text)


def blurred(value: Expression, share: float, amount: float = 0.0) -> Expression:
    """`value`, which the original may miss by this `share` of it and by this `amount`."""
    return Expression("blurred", (value,), (float(share), float(amount)), value.text)


def double(value: float) -> Expression:
    """A constant that is not rounded when it meets a float32, as one of a float64 array is not."""
    return constant(value).called(_IN_DOUBLE)


def in_single(outputs: Sequence[Expression], narrow: Collection[Expression]) -> list[Expression]:
    """The `outputs` as NumPy computes them if these parts are float32, and all other numbers float64."""
    new, wide = {each: single(each) for each in narrow}, set[Expression]()
    singles = set(new)
    for part in (each for each in in_order(outputs) if each not in singles):
        arguments = [new[each] for each in part.arguments]
        is_count = part.operation in (*_COMPARISONS, "missing", "piecewise")
        is_wide = part.operation == "number" or not wide.isdisjoint(part.arguments)
        if is_wide and not is_count:
            wide.add(part)
        if is_wide or singles.isdisjoint(part.arguments):
            new[part] = _with(part, arguments)
        elif is_count:
            new[part] = _with(part, list(map(_operand, arguments)))
        else:
            new[part] = single(_before_rounding(part, list(map(_operand, arguments))).called(part.text))
            singles.add(part)
    return [new[output] for output in outputs]


def smoothed(outputs: Sequence[Expression]) -> list[Expression]:
    """The `outputs`, with exact rounding only before a jump. Elsewhere it is padded, which keeps slopes."""
    new: dict[Expression, Expression] = {}
    for part in in_order(outputs):
        arguments = [new[each] for each in part.arguments]
        if part.operation == "single":
            new[part] = blurred(arguments[0], SINGLE)
        elif part.operation == "blurred" and max(part.constants) < SINGLE / 16:
            new[part] = arguments[0]  # the rounding of float64, as every range has it
        elif arguments == list(part.arguments) or _needs_last_bit(part):
            new[part] = part
        elif part.operation == "sum":
            new[part] = total(arguments, part.constants[1:], part.constants[0]).called(part.text)
        else:
            new[part] = _with(part, arguments)
    return [new[output] for output in outputs]


def _with(part: Expression, arguments: list[Expression]) -> Expression:
    return part if arguments == list(part.arguments) else replace(part, arguments=tuple(arguments))


def _operand(value: Expression) -> Expression:
    return single(value) if value.operation == "constant" and value.text != _IN_DOUBLE else value


def _before_rounding(part: Expression, arguments: list[Expression]) -> Expression:
    if part.operation == "sum":
        offset, *weights = part.constants
        terms = [
            weight * each if abs(weight) == 1 else single(each * single(constant(weight)))
            for weight, each in zip(weights, arguments, strict=True)
        ]
        terms += [single(constant(offset))] if offset else []
        # More than two terms are added in an unknown order, so their maker has blurred them.
        return reduce(Expression.__add__, terms) if len(terms) <= 2 else total(terms, np.ones(len(terms)))
    if part.operation == "blurred":
        return blurred(arguments[0], *(each * SINGLE / DOUBLE for each in part.constants))
    if part.operation in _ROUNDED_EXACTLY or (part.operation == "power" and part.constants in _EXACT_POWERS):
        return _with(part, arguments)
    return blurred(_with(part, arguments), LAST_PLACES * SINGLE)


def _needs_last_bit(part: Expression) -> bool:
    """Whether it jumps, or is a root, which has no value just below 0."""
    if part.operation == "piecewise":
        curve = Piecewise(*part.constants)
        return not curve.smooth or curve.has_jumps
    if part.operation == "periodic":
        return Periodic(*part.constants).has_jumps
    return part.operation in _COMPARISONS or (part.operation == "power" and part.constants[0] % 1 != 0)
