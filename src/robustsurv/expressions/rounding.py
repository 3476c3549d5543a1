"""Expressions that round as another library does.

Where its rounding is known to the last bit, `single` repeats it, so that a threshold lies where the
original's lies. Where it is not, `blurred` says how far off a value can be, and bounds cover that.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from robustsurv.expressions.expression import Expression, applied, constant, in_order, total
from robustsurv.expressions.piecewise import Periodic, Piecewise

DOUBLE, SINGLE = float(np.finfo(np.float64).eps), float(np.finfo(np.float32).eps)
# Logs, powers and exponentials are not rounded exactly. NumPy's are within so many last places.
LAST_PLACES = 4
_COMPARISONS = ("less", "at_most", "equal")
_ROUNDED_EXACTLY = ("product", "quotient", "abs", "minimum", "maximum", "filled")
_EXACT_POWERS = ((2,), (0.5,), (-1,))
_IN_DOUBLE = "a float64"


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
