"""Reading arithmetic that a user wrote, in an equation or in a term of a model's formula.

Python's parser gives its tree, and only the forms named here are followed. Nothing is run.
"""

import ast
import math
import operator
import re
import warnings
from collections.abc import Callable, Mapping
from functools import partial, reduce
from itertools import pairwise
from typing import Any, NoReturn

import numpy as np

from robustsurv.bounds.formulas.expression import (
    Expression,
    applied,
    ceil,
    constant,
    equal,
    exp,
    floor,
    log,
    maximum,
    minimum,
    rounded,
    sqrt,
    total,
)
from robustsurv.bounds.formulas.formula import OPERATIONS
from robustsurv.errors import InputError, unknown

_MOST_PARTS, _MOST_DEPTH, _MOST_DECIMALS = 5000, 50, 6
_ARITHMETIC = {ast.Mult: operator.mul, ast.Div: operator.truediv, ast.Pow: operator.pow}
_ORDERS = {ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge}
_OF_ONE: dict[str, Callable[[Expression], Expression]] = {
    "log": log,
    **{name: partial(applied, name) for name in ("log2", "log10", "log1p")},
    "exp": exp,
    "sqrt": sqrt,
    "abs": abs,
    "round": rounded,
    "floor": floor,
    "ceil": ceil,
}
_OF_SEVERAL = {"min": minimum, "max": maximum}
# Text in quotes is passed over, so that only backticks outside it enclose a name.
QUOTED = re.compile(r"""("[^"]*"|'[^']*')|`([^`]+)`""")


@np.errstate(all="ignore")
def _worked_out(part: Expression, depth: int = _MOST_DEPTH) -> float | None:
    """The value of a part that reads no column."""
    if part.operation not in OPERATIONS or not depth:
        return None
    arguments = []
    for each in part.arguments:
        if (value := _worked_out(each, depth - 1)) is None:
            return None
        arguments.append(np.float64(value))
    return float(OPERATIONS[part.operation](*part.constants).value(*arguments))


class ExpressionParser:
    """Turns texts into expressions, one after another.

    Args:
        column: Gives a raw column as a number, or as whether it has a level.

    Attributes:
        defined: The expressions that later texts may use by name.
        functions: The names that can be called.
    """

    allowed = (
        "An equation may hold numbers, names, + - * / **, comparisons, in, and, or, not, and the functions "
        "min, max, log, log2, log10, log1p, exp, sqrt, abs, round, floor and ceil."
    )
    if_too_deep = "Simplify it."

    def __init__(self, column: Callable[[str, str | None], Expression]) -> None:
        self.defined: dict[str, Expression] = {}
        self.functions = [*_OF_ONE, *_OF_SEVERAL]
        self._column, self._parts, self._place = column, 0, ""
        self._quoted: dict[str, str] = {}

    def parse(self, text: str, place: str) -> Expression:
        """`place` opens any error."""
        return self._read(self._tree(text, place), 0)

    def _tree(self, text: str, place: str) -> ast.expr:
        self._place = place
        plain = QUOTED.sub(
            lambda found: found[1] or self._stand_in(found[2]), text.replace("\n", " ").strip()
        )
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(plain, mode="eval")
        except SyntaxError as error:
            near = plain[max((error.offset or 1) - 20, 0) : (error.offset or 1) + 20]
            self._fail(f'cannot be read near "{self._spelt(near)}": {error.msg}. {self.allowed}')
        except (RecursionError, MemoryError, ValueError):
            self._fail(f"it is too long or too deeply nested to read. {self.if_too_deep}")
        self._parts += sum(isinstance(node, ast.expr) for node in ast.walk(tree))
        if self._parts > _MOST_PARTS:
            self._fail(f"an equation may have {_MOST_PARTS:,} numbers, names and operations at most.")
        self._plain = plain
        return tree.body

    def _read(self, node: ast.expr, depth: int) -> Expression:
        if depth > _MOST_DEPTH:
            self._fail(f"it is nested more than {_MOST_DEPTH} deep. {self.if_too_deep}")
        if (name := self._name(node)) is not None:
            return self.defined[name] if name in self.defined else self._leaf(name, None)
        found = self._form(node, lambda inner: self._read(inner, depth + 1))
        # So that ``x ** (1 / 2)`` has a number for its exponent.
        if (value := _worked_out(found)) is None:
            return found.called(self._text(node))
        if not math.isfinite(value):
            self._fail(f'"{self._text(node)}" is no finite number.')
        return constant(value)

    def _form(self, node: ast.expr, read: Callable[[ast.expr], Expression]) -> Expression:
        match node:
            case ast.Constant(value=int() | float() as value):
                return constant(value if abs(value) < 1e308 else math.inf)
            case ast.UnaryOp(op=ast.USub()):
                return -read(node.operand)
            case ast.UnaryOp(op=ast.UAdd()):
                return read(node.operand)
            case ast.BinOp(op=ast.Add() | ast.Sub()):
                terms, signs = [], []
                while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
                    terms.append(node.right)
                    signs.append(1 if isinstance(node.op, ast.Add) else -1)
                    node = node.left
                return total(map(read, [node, *reversed(terms)]), [1, *reversed(signs)])
            case ast.BinOp() if type(node.op) in _ARITHMETIC:
                return _ARITHMETIC[type(node.op)](read(node.left), read(node.right))
            case ast.BinOp(op=ast.BitXor()):
                self._fail(f'"{self._text(node)}" holds ^. Write a power as **.')
            case ast.Compare():
                sides = zip(node.ops, pairwise([node.left, *node.comparators]), strict=True)
                return reduce(minimum, (self._compare(how, *pair, read) for how, pair in sides))
            case ast.UnaryOp(op=ast.Not()):
                return equal(read(node.operand), 0)
            case ast.BoolOp():
                truths = (1 - equal(read(each), 0) for each in node.values)
                return reduce(minimum if isinstance(node.op, ast.And) else maximum, truths)
            case ast.Call(func=ast.Name(id=name), keywords=[]):
                return self._call(name, node, read)
        self._fail(f'"{self._text(node)}" is not allowed. {self.allowed}')

    def _call(self, name: str, node: ast.Call, read: Callable[[ast.expr], Expression]) -> Expression:
        if name in _OF_ONE and len(node.args) == 1:
            return _OF_ONE[name](read(node.args[0]))
        if name == "round" and len(node.args) == 2:
            decimals = _worked_out(read(node.args[1]))
            if decimals is None or decimals % 1 or abs(decimals) > _MOST_DECIMALS:
                self._fail(
                    f'"{self._text(node)}": the decimals must be a whole number from -{_MOST_DECIMALS} to '
                    f"{_MOST_DECIMALS}, as in round(x, 1)."
                )
            return rounded(read(node.args[0]), int(decimals))
        if name in _OF_SEVERAL and len(node.args) > 1:
            return reduce(_OF_SEVERAL[name], map(read, node.args))
        if name in _OF_ONE | _OF_SEVERAL:
            count = "one value" if name in _OF_ONE else "two values or more"
            count += ", and perhaps its decimals" * (name == "round")
            self._fail(f'"{self._text(node)}": {name} takes {count}.')
        self._fail(unknown("function", name, self.functions))

    def _compare(
        self, how: Any, left: ast.expr, right: ast.expr, read: Callable[[ast.expr], Expression]
    ) -> Expression:
        if type(how) in _ORDERS:
            return _ORDERS[type(how)](read(left), read(right))
        if isinstance(how, ast.Eq | ast.NotEq):
            same = self._equal(left, right, read)
        elif isinstance(how, ast.In | ast.NotIn) and isinstance(right, ast.Tuple | ast.List) and right.elts:
            same = reduce(maximum, (self._equal(left, each, read) for each in right.elts))
        else:
            self._fail(f'"{self._text(right)}" cannot be compared so. Use == < <= > >= !=, or in (1, 2).')
        return same if isinstance(how, ast.Eq | ast.In) else 1 - same

    def _equal(self, left: ast.expr, right: ast.expr, read: Callable[[ast.expr], Expression]) -> Expression:
        for one, other in ((left, right), (right, left)):
            if isinstance(one, ast.Constant) and isinstance(one.value, str):
                if (name := self._name(other)) is None or name in self.defined:
                    self._fail(f'the text "{one.value}" can only be compared with a column.')
                return self._leaf(name, one.value)
        return equal(read(left), read(right))

    def _leaf(self, name: str, level: str | None) -> Expression:
        try:
            return self._column(name, level)
        except InputError as error:
            self._fail(str(error))

    def _name(self, node: ast.expr) -> str | None:
        """A dot is part of a name, as in R's ``ph.ecog``."""
        parts = []
        while isinstance(node, ast.Attribute):
            parts.append(node.attr)
            node = node.value
        return (
            self._spelt(".".join([node.id, *reversed(parts)]), "{}") if isinstance(node, ast.Name) else None
        )

    def _stand_in(self, name: str) -> str:
        return self._quoted.setdefault(name, f"_quoted_{len(self._quoted)}_")

    def _spelt(self, text: str, form: str = "`{}`") -> str:
        names: Mapping[str, str] = {stand_in: form.format(name) for name, stand_in in self._quoted.items()}
        return re.sub(r"_quoted_\d+_", lambda found: names.get(found[0], found[0]), text)

    def _text(self, node: ast.expr) -> str:
        text = self._spelt(
            self._plain.encode()[node.col_offset : node.end_col_offset].decode(errors="replace")
        )
        return text if len(text) <= 60 else f"{text[:57]}..."

    def _fail(self, reason: str) -> NoReturn:
        raise InputError(f"{self._place}: {reason}") from None
