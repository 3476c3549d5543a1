"""Reading the text of a model's formula.

formulaic would evaluate each factor as Python. So it only finds the factors, and then expands the terms with
a plain name in the place of each. The factors themselves are read as an equation's arithmetic is.
"""

import ast
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NoReturn

from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.algos.tokenize import tokenize
from formulaic.parser.types import ASTNode, Token

from robustsurv.bounds.formulas.expression import Expression, columns_of, in_order, level, number
from robustsurv.bounds.formulas.parsing import QUOTED, ExpressionParser
from robustsurv.errors import InputError, unknown
from robustsurv.wording import one_line

# Gives a raw column as a number, or as whether it has a level.
Column = Callable[[str, str | None], Expression]

MOST_COEFFICIENTS = 300
_MOST_CHARACTERS, _MOST_TOKENS, _MOST_PRODUCTS, _HIGHEST_ORDER = 5000, 600, 5000, 5
_MOST_KNOTS, _HIGHEST_DEGREE = 20, 5
_SIGNS_OF_TERMS = re.compile(r"[-+*/:^]+|[()]")
_SPLINE = ("df", "knots", "lower_bound", "upper_bound")
# The functions that make a whole factor, with their options in order.
_TRANSFORMS = {
    "C": ("ref",),
    "strata": (),
    "bs": ("df", "knots", "degree", "lower_bound", "upper_bound", "extrapolation"),
    "cr": (*_SPLINE, "constraints"),
    "ns": _SPLINE,
    "rcs": ("knots",),
    "poly": ("degree", "raw"),
    "center": (),
    "scale": (),
}
# How R and NumPy spell some of the same things.
_SYNONYMS = {"factor": "C", "as.factor": "C", "cs": "cr", "strat": "strata", "pmin": "min", "pmax": "max"}
_SYNONYMS |= {"minimum": "min", "maximum": "max", "ceiling": "ceil"}
_SIGNS = {"^": "**", "&": " and ", "|": " or ", "%in%": " in "}
_WORDS = {"extrapolation": ("clip", "extend"), "constraints": ("center",), "raw": (True, False)}
_WHOLE = {"df": (1, _MOST_KNOTS), "degree": (1, _HIGHEST_DEGREE), "knots": (3, _MOST_KNOTS)}


@dataclass(frozen=True)
class Factor:
    """A column, some arithmetic, or a `transform` of such a value. Only strata have several `values`."""

    text: str
    values: tuple[Expression, ...]
    transform: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)

    @property
    def column(self) -> str | None:
        """The raw column that its value is, if that is no more."""
        return self.values[0].constants[0] if self.values[0].operation == "number" else None


@dataclass(frozen=True)
class Terms:
    """Each term is the product of some of the `factors`, by their places. Main effects come first."""

    factors: list[Factor]
    terms: list[tuple[int, ...]]

    @classmethod
    def of(cls, formula: Any, column: Column | None = None) -> "Terms":
        """Refuses all that is not allowed. Without a `column`, any name is taken as it is written."""
        if not isinstance(formula, str):
            _fail(f'give it as text, such as "age + log(bili)", and not as a {type(formula).__name__}.')
        try:
            texts, plain = _with_plain_names(formula)
            terms = _expanded(plain)
        except FormulaicError as error:
            # Its further lines show the formula, in the plain names.
            reason = re.sub(r"`f(\d+)`", "a term", str(error).partition("\n")[0])
            _fail(f"it cannot be read. {one_line(reason)}")
        # One that a minus takes out again is checked too, but the model does not need its column.
        factors = list(map(_FactorParser(_as_written).factor, texts))
        used = sorted({place for term in terms for place in term})
        if all(factors[place].transform == "strata" for place in used):
            _fail("it has no term to estimate. Name a column, as in age + log(bili).")
        parser = _FactorParser(column or _as_written)
        return cls(
            [parser.factor(texts[place]) for place in used], [tuple(map(used.index, term)) for term in terms]
        )

    @property
    def columns(self) -> list[str]:
        return columns_of(value for each in self.factors for value in each.values)

    @property
    def strata(self) -> list[str]:
        return columns_of(
            value for each in self.factors if each.transform == "strata" for value in each.values
        )

    @property
    def plain(self) -> list[str]:
        """The columns that stand alone as a factor, and so are numbers or levels by what they hold."""
        return [each.column for each in self.factors if each.column and not each.transform]

    @property
    def numbers(self) -> list[str]:
        """The columns that some factor computes with."""
        own = (each for each in self.factors if not (each.column and each.transform in (None, "C", "strata")))
        parts = in_order(value for each in own for value in each.values)
        return columns_of(part for part in parts if part.operation == "number")

    @property
    def categories(self) -> list[str]:
        """The columns that some factor takes as levels, whatever they hold."""
        named = [each.column for each in self.factors if each.transform == "C" and each.column]
        parts = in_order(value for each in self.factors for value in each.values)
        compared = [part.constants[0] for part in parts if part.operation == "level"]
        return list(dict.fromkeys([*named, *self.strata, *compared]))


def _as_written(name: str, wanted: str | None) -> Expression:
    return number(name) if wanted is None else level(name, wanted)


def _fail(reason: str) -> NoReturn:
    raise InputError(f"formula: {reason}") from None


def _with_plain_names(formula: str) -> tuple[list[Token], str]:
    """The distinct factors, and the formula with f0, f1 and so on for them."""
    if len(formula) > _MOST_CHARACTERS:
        _fail(f"it has {len(formula):,} characters, and the limit is {_MOST_CHARACTERS:,}.")
    tokens = list(tokenize(formula.strip().removeprefix("~")))
    if len(tokens) > _MOST_TOKENS:
        _fail(f"it has {len(tokens):,} factors and signs, and the limit is {_MOST_TOKENS}.")
    if any(each.kind is Token.Kind.OPERATOR and "~" in each.token for each in tokens):
        _fail(
            f'give only what follows the ~, as in "{one_line(formula.partition("~")[2]).strip()[:60]}". '
            "The outcome is named apart from the formula."
        )
    factors: dict[str, Token] = {}
    plain = []
    for token in tokens:
        text = token.token
        if token.kind in (Token.Kind.NAME, Token.Kind.PYTHON):
            key = (
                _unquoted(text, lambda part: "".join(part.split()))
                if token.kind is Token.Kind.PYTHON
                else text
            )
            factors.setdefault(key, token)
            text = f"f{list(factors).index(key)}"
        elif text == ".":
            _fail('name each column. A "." would make the model depend on what else the table holds.')
        elif token.kind is Token.Kind.VALUE and not re.fullmatch(r"[0-9]{1,12}", text):
            _fail(f"{one_line(text)} is no term. Put a column's name in backticks, and arithmetic in I(...).")
        elif token.kind in (Token.Kind.OPERATOR, Token.Kind.CONTEXT) and not _SIGNS_OF_TERMS.fullmatch(text):
            _fail(f'"{one_line(text)}" cannot join terms. Put a comparison in I(...), as in I(age > 60).')
        elif token.kind is None:
            continue
        plain.append(text)
    return list(factors.values()), " ".join(plain)


def _expanded(plain: str) -> list[tuple[int, ...]]:
    parser = DefaultFormulaParser(feature_flags=DefaultFormulaParser.FeatureFlags.NONE)
    _products(parser.get_ast(plain))
    terms = [[each.expr for each in term.factors] for term in parser.get_terms(plain).root]
    # A Cox model has no intercept, so it is all the same whether the formula has one.
    terms = sorted((term for term in terms if term != ["1"]), key=len)
    if any(name.isdigit() for term in terms for name in term):
        _fail("a number is no factor. Put arithmetic in I(...), as in I(age / 10).")
    if len(terms) > MOST_COEFFICIENTS or any(len(term) > _HIGHEST_ORDER for term in terms):
        _fail(f"it may have {MOST_COEFFICIENTS} terms at most, each of up to {_HIGHEST_ORDER} factors.")
    return [tuple(int(name[1:]) for name in term) for term in terms]


def _products(node: ASTNode | Token | None) -> int:
    """How many terms formulaic would make of a part before it drops the repeats. Too many are refused."""
    if not isinstance(node, ASTNode):
        return 1
    *first, last = map(_products, node.args)
    left, sign = sum(first), node.operator.symbol
    if sign in ("**", "^"):
        base, power = node.args
        if not isinstance(base, ASTNode):
            _fail(f"{sign} crosses terms, as in (a + b + c){sign}2. Write a power as I(age{sign}2).")
        if isinstance(power, ASTNode) or power.token not in map(str, range(1, _HIGHEST_ORDER + 1)):
            _fail(f"{sign} takes a whole number from 1 to {_HIGHEST_ORDER}.")
        count = left ** int(power.token)
    else:
        count = {":": left * last, "*": left + last + left * last}.get(sign, left + last)
    if count > _MOST_PRODUCTS:
        _fail(f"it expands to more than {_MOST_PRODUCTS:,} products. Name the interactions that you need.")
    return count


def _unquoted(text: str, change: Callable[[str], str]) -> str:
    """With a `change` to each part that is not in quotes or backticks."""
    found, end = "", 0
    for each in QUOTED.finditer(text):
        found, end = found + change(text[end : each.start()]) + each[0], each.end()
    return found + change(text[end:])


def _in_python(part: str) -> str:
    return re.sub(r"\^|&|\||%in%", lambda found: _SIGNS[found[0]], part).replace("as.factor(", "factor(")


class _FactorParser(ExpressionParser):
    allowed = (
        "A term may hold columns, numbers, + - * / **, comparisons, and functions such as log, sqrt, min and "
        f"I. These make a whole factor: {', '.join(_TRANSFORMS)}."
    )

    def __init__(self, column: Column) -> None:
        super().__init__(column)
        self.functions += ["I", *_TRANSFORMS]

    def factor(self, token: Token) -> Factor:
        text, self._place = " ".join(token.token.split()), "formula"
        if token.kind is Token.Kind.NAME:
            return Factor(text, (self._leaf(token.token, None),))
        tree = self._tree(_unquoted(token.token, _in_python), "formula")
        name = self._function(tree)
        if isinstance(tree, ast.Call) and name in _TRANSFORMS and tree.args:
            count = len(tree.args) if name == "strata" else 1
            values = tuple(self._read(each, 0) for each in tree.args[:count])
            found = Factor(text, values, name, self._options(name, tree.args[count:], tree))
        else:
            found = Factor(text, (self._read(tree, 0),))
        if not columns_of(found.values):
            self._fail(f'"{text}" uses no column.')
        if name == "strata" and any(each.operation != "number" for each in found.values):
            self._fail(f'"{text}": strata takes whole columns. Make a column of the groups.')
        if name == "C" and not found.column and found.values[0].operation not in ("less", "at_most", "level"):
            self._fail(f'"{text}": C takes a whole column. Write a comparison as I(age > 60).')
        return found

    def _function(self, node: ast.expr) -> str | None:
        name = self._name(node.func) if isinstance(node, ast.Call) else None
        return name and _SYNONYMS.get(name := name.removeprefix("np."), name)

    def _form(self, node: ast.expr, read: Callable[[ast.expr], Expression]) -> Expression:
        if not (isinstance(node, ast.Call) and (name := self._function(node))):
            return super()._form(node, read)
        if name in _TRANSFORMS:
            self._fail(
                f'"{self._text(node)}" must be a whole factor, with a column first, as in {name}(age).'
            )
        if name not in self.functions:
            self._fail(unknown("function", name, self.functions))
        if node.keywords or (name == "I" and len(node.args) != 1):
            self._fail(f'"{self._text(node)}" is not allowed. {self.allowed}')
        return read(node.args[0]) if name == "I" else self._call(name, node, read)

    def _compare(
        self, how: Any, left: ast.expr, right: ast.expr, read: Callable[[ast.expr], Expression]
    ) -> Expression:
        return super()._compare(how, left, self._as_list(right), read)

    def _as_list(self, node: ast.expr) -> ast.expr:
        """R writes one as c(1, 2)."""
        if isinstance(node, ast.Call) and self._function(node) == "c" and not node.keywords:
            return ast.copy_location(ast.List(node.args), node)
        return node

    def _options(self, name: str, unnamed: list[ast.expr], call: ast.Call) -> dict[str, Any]:
        valid, text = _TRANSFORMS[name], self._text(call)
        given = dict(zip(valid, unnamed, strict=False)) | {each.arg: each.value for each in call.keywords}
        if len(given) != len(unnamed) + len(call.keywords) or not given.keys() <= set(valid):
            takes = f"the options {', '.join(valid)}, each once" if valid else "no option"
            self._fail(f'"{text}": {name} takes {takes}.')
        options = {str(key): self._literal(node) for key, node in given.items()}
        for key, value in options.items():
            if wanted := _fault(name, key, value):
                self._fail(f'"{text}": {key} must be {wanted}.')
        if len(chosen := options.keys() & {"df", "knots"}) > 1 or (name in ("ns", "cr") and not chosen):
            self._fail(f'"{text}": give either df or knots, as in {name}(age, df=3).')
        return options

    def _literal(self, node: ast.expr) -> Any:
        """An option's value: text, a truth value, a number, or a list of numbers."""
        match node := self._as_list(node):
            case ast.Constant(value=str() | bool() as value):
                return value
            case ast.Name(id="TRUE" | "FALSE" as word):
                return word == "TRUE"
            case ast.List() | ast.Tuple():
                return list(map(self._number, node.elts))
            case ast.Call(args=[ast.Constant(value=value)]) if self._function(node) in (
                "Treatment",
                "contr.treatment",
            ):
                return value
        return self._number(node)

    def _number(self, node: ast.expr) -> float:
        if any(isinstance(each, ast.Name) for each in ast.walk(node)):
            self._fail(f'"{self._text(node)}" is no number. Write out the value of an option.')
        return self._read(node, 0).constants[0]


def _fault(transform: str, option: str, value: Any) -> str | None:
    """What the option must be, if it is not."""
    if option in _WORDS:
        return None if value in _WORDS[option] else " or ".join(map(repr, _WORDS[option]))
    if option == "knots" and (transform != "rcs" or isinstance(value, list)):
        least = 3 if transform == "rcs" else 1
        valid = isinstance(value, list) and least <= len(set(value)) == len(value) <= _MOST_KNOTS
        return None if valid else f"a list of {least} to {_MOST_KNOTS} different numbers"
    if option in _WHOLE:
        least, most = _WHOLE[option]
        return None if value in range(least, most + 1) else f"a whole number from {least} to {most}"
    if option == "ref":
        return "a level" if isinstance(value, list) else None
    return None if isinstance(value, float) else "a number"
