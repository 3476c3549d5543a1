"""A factor of a fitted formula, such as ``np.log(bili)``, as an expression of the raw columns.

Its Python is parsed and never run. Each part is restated as NumPy and pandas compute it.
"""

import ast
import builtins
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from robustsurv.bounds.formulas import expression as build
from robustsurv.bounds.formulas.expression import Expression, double, filled, level, number, total
from robustsurv.data.columns import is_numeric
from robustsurv.errors import NoBoundsError

_ARITHMETIC = {ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide", ast.Pow: "power"}
_LOGIC = {ast.BitAnd: "logical_and", ast.BitOr: "logical_or"}
_COMPARISONS = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
# By NumPy's names, with the number of arguments.
_FUNCTIONS: dict[str, tuple[int, Callable[..., Expression]]] = {
    **{name: (1, partial(build.applied, name)) for name in ("log", "log2", "log10", "log1p", "exp", "expm1")},
    "exp2": (1, lambda x: build.exp(x * np.log(2))),
    "sqrt": (1, build.sqrt),
    "square": (1, lambda x: x**2),
    "abs": (1, abs),
    "absolute": (1, abs),
    "negative": (1, operator.neg),
    "add": (2, operator.add),
    "subtract": (2, operator.sub),
    "multiply": (2, operator.mul),
    "divide": (2, operator.truediv),
    "power": (2, lambda x, y: x**y if isinstance(y, float) else build.exp(y * _log(x))),
    "minimum": (2, build.minimum),
    "maximum": (2, build.maximum),
    "logical_and": (2, build.minimum),
    "logical_or": (2, build.maximum),
    "logical_not": (1, lambda x: 1 - x),
}
# What pandas does instead, when all arguments are true or false.
_ON_TRUTHS = {"add": "logical_or", "multiply": "logical_and", "negative": "logical_not"}
# The argument that must be above 0, or other than 0.
_RESTRICTED = {"log": 0, "log2": 0, "log10": 0, "log1p": 0, "sqrt": 0, "power": 0, "divide": 1}


class FittedFactor:
    """Made from formulaic's factor and its fitted model spec.

    A value that it reads is an `Expression` of the rows, or a plain number, text or list.

    Attributes:
        tree: A plain column is given as ``Q("name")``, which means the same.
        aliases: The column behind each name that stands for one in backticks.
    """

    def __init__(self, factor: Any, spec: Any, frame: pd.DataFrame) -> None:
        from formulaic.utils.code import sanitize_variable_names

        self.text, self.frame, self._states = factor.expr, frame, spec.transform_state
        self.aliases: dict[str, str] = {}
        if factor.eval_method.value == "lookup":
            plain = f"Q({self.text!r})"
        else:
            plain = sanitize_variable_names(self.text, {}, self.aliases)
        self.tree = ast.parse(plain, mode="eval").body
        self._truths: set[Expression] = set()
        # 1 where the branch of `np.where` that is being read is taken.
        self._taken: Expression | None = None

    @property
    def columns(self) -> set[str]:
        """Those that it reads. formulaic's own list takes a dot in a name for the start of a method."""
        from formulaic.transforms import TRANSFORMS

        read, others = set(), set()
        for node in ast.walk(self.tree):
            match node:
                case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=str(name))]):
                    read.add(name)
                case ast.arg(arg=name) | ast.Name(id=name, ctx=ast.Store()):
                    others.add(name)
                case ast.Name(id=name):
                    name = self.aliases.get(name, name)
                    if name in self.frame or not (name in TRANSFORMS or hasattr(builtins, name)):
                        read.add(name)
        return read - others

    def state(self, call: ast.Call) -> Any:
        """What the transform that is called has learnt."""
        if (name := ast.unparse(call)) not in self._states:
            self.refuse(call)
        return self._states[name]

    def spelt(self, node: ast.expr) -> str:
        return self.text if node is self.tree else ast.unparse(node)

    def refuse(self, node: ast.expr) -> NoReturn:
        raise NoBoundsError(f'its formula has "{self.spelt(node)}", for which there are no bounds')

    def read(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=value):
                return float(value) if isinstance(value, int | float) else value
            case ast.List() | ast.Tuple():
                return [self.read(each) for each in node.elts]
            case ast.Name():
                return self._column(self.aliases.get(node.id, node.id))
            case ast.Attribute(value=ast.Name(id="np"), attr="e" | "pi" | "inf"):
                return getattr(np, node.attr)
            case ast.UnaryOp(op=ast.UAdd()):
                return self.read(node.operand)
            case ast.UnaryOp(op=ast.USub() | ast.Invert()):
                name = "negative" if isinstance(node.op, ast.USub) else "logical_not"
                return self._apply(name, [self.read(node.operand)], node)
            case ast.BinOp() if type(node.op) in _ARITHMETIC | _LOGIC:
                sides = [self.read(node.left), self.read(node.right)]
                return self._apply({**_ARITHMETIC, **_LOGIC}[type(node.op)], sides, node)
            case ast.Compare(ops=[how], comparators=[right]) if type(how) in _COMPARISONS:
                return self._compare(_COMPARISONS[type(how)], self.read(node.left), self.read(right))
            case ast.Call(func=ast.Name(id=name) | ast.Attribute(value=ast.Name(id="np"), attr=name)):
                return self._call(name, node.args, node)
            case ast.Call(func=ast.Attribute(value=owner, attr=name)):
                return self._call(name, [owner, *node.args], node)
        self.refuse(node)

    def rows(self, node: ast.expr) -> Expression:
        if not isinstance(value := self.read(node), Expression):
            self.refuse(node)
        return value

    def is_truth(self, value: Any) -> bool:
        return isinstance(value, Expression) and value in self._truths

    def option(self, call: ast.Call, name: str, position: int, default: Any) -> Any:
        given = [*call.args[position : position + 1], *(k.value for k in call.keywords if k.arg == name)]
        return self.read(given[0]) if given else default

    def _column(self, name: str) -> Expression:
        if name not in self.frame:
            self.refuse(ast.Name(name))
        return self._truth(number(name)) if self.frame[name].dtype.kind == "b" else number(name)

    def _call(self, name: str, given: Sequence[ast.expr], call: ast.Call) -> Any:
        keywords = {each.arg: each.value for each in call.keywords}
        match name, given:
            case (("center" | "scale" | "standardize"), [inner, *_]):
                state, value = self.state(call), self.rows(inner)
                value = value if state["center"] is None else value - float(state["center"])
                return value if state["scale"] is None else value / float(state["scale"])
            case "clip", [inner, *ends] if keywords.keys() <= {"lower", "upper", "a_min", "a_max"}:
                sides = dict(zip(("maximum", "minimum"), ends, strict=False))
                sides |= {"maximum" if k in ("lower", "a_min") else "minimum": v for k, v in keywords.items()}
                value = self.rows(inner)
                for side, end in sides.items():
                    value = (
                        value
                        if (limit := self.read(end)) is None
                        else self._apply(side, [value, limit], call)
                    )
                return value
            case _ if keywords:
                self.refuse(call)
            case "where", [condition, first, second] if len(call.args) == 3:
                if self.is_truth(truth := self.read(condition)):
                    return self._branch(truth, first) + self._branch(1 - truth, second)
            case "astype", [inner, ast.Name(id="int" | "float" as kind)]:
                if self.is_truth(value := self.rows(inner)) or kind == "float":
                    return total([value], [1])
            case _:
                return self._plain_call(name, [self.read(each) for each in given], call)
        self.refuse(call)

    def _plain_call(self, name: str, values: list[Any], call: ast.Call) -> Any:
        match name, values:
            case "I", [value]:
                return value
            case "Q", [str(column)]:
                return self._column(column)
            case (("isnan" | "isna" | "isnull"), [Expression() as value]):
                return self._truth(build.missing(self._present(value)))
            case "fillna", [Expression() as value, float(fill)]:
                return filled(value, fill)
            case "isin", [Expression() as value, [_, *_] as wanted]:
                return self._truth(
                    reduce(build.maximum, (self._compare(operator.eq, value, w) for w in wanted))
                )
            case "between", [Expression() as value, low, high]:
                sides = self._compare(operator.ge, value, low), self._compare(operator.le, value, high)
                return self._truth(build.minimum(*sides))
            case "digitize", [Expression() as value, [_, *_] as edges] if edges == sorted(edges):
                return filled(
                    total([value >= double(edge) for edge in edges], np.ones(len(edges))), len(edges)
                )
        return self._apply(name, values, call)

    def _apply(self, name: str, values: list[Any], node: ast.expr) -> Any:
        truths = all(map(self.is_truth, values))
        name = _ON_TRUTHS.get(name, name) if truths else name
        count, function = _FUNCTIONS.get(name, (None, abs))
        numeric = all(isinstance(each, Expression | float) for each in values)
        if len(values) != count or not numeric or (name.startswith("logical") and not truths):
            self.refuse(node)
        if not any(isinstance(each, Expression) for each in values):
            return float(getattr(np, name)(*values))
        place = _RESTRICTED.get(name)
        if self._taken is not None and place is not None and isinstance(values[place], Expression):
            # So that ``np.where(x > 0, np.log(x), 0)`` has a value at 0.
            values[place] = self._taken * values[place] + (1 - self._taken)
        result = function(*values).called(self.spelt(node))
        return self._truth(result) if truths and name.startswith(("logical", "m")) else result

    def _branch(self, taken: Expression, node: ast.expr) -> Expression:
        outer, self._taken = self._taken, taken if self._taken is None else build.minimum(self._taken, taken)
        value, self._taken = self.read(node), outer
        if not isinstance(value, Expression | float):
            self.refuse(node)
        return taken * (filled(value, 0) if isinstance(value, Expression) else value)

    def _compare(self, how: Callable[[Any, Any], Any], left: Any, right: Any) -> Expression:
        """As in pandas, a missing value is unequal to everything, and no more."""
        rows = [each for each in (left, right) if isinstance(each, Expression)]
        if len(rows) == 1 and (levels := self._levels(rows[0])) is not None:
            holds = how(levels, right) if rows[0] is left else how(left, levels)
            name = rows[0].constants[0]
            # Counting the levels that differ from an unseen one gives that its right value too.
            unequal = how is operator.ne
            found = total([level(name, each) for each in levels], holds.to_numpy(float) - unequal, unequal)
        elif not rows or not all(map(self._is_number, (left, right))):
            self.refuse(self.tree)
        elif how in (operator.eq, operator.ne):
            found = build.equal(left, right) if how is operator.eq else 1 - build.equal(left, right)
        else:
            found = how(left, right)
        return self._truth(filled(found, how is operator.ne))

    def _is_number(self, value: Any) -> bool:
        return isinstance(value, float) or (isinstance(value, Expression) and self._levels(value) is None)

    def _levels(self, value: Expression) -> pd.Series | None:
        """The levels of a value that is a categorical column, in its own type."""
        if value.operation != "number" or is_numeric(column := self.frame[value.constants[0]]):
            return None
        if isinstance(column.dtype, pd.CategoricalDtype):
            return pd.Series(column.cat.categories, dtype=column.dtype)
        return column.dropna().drop_duplicates()

    def _present(self, value: Expression) -> Expression:
        """Something that is missing where `value` is, also if that is text."""
        levels = self._levels(value)
        return value if levels is None else level(value.constants[0], levels.iloc[0])

    def _truth(self, value: Expression) -> Expression:
        self._truths.add(value)
        return value


def _log(value: Expression | float) -> Any:
    return build.log(value) if isinstance(value, Expression) else np.log(value)
