"""A formula's terms on the training rows: their levels and knots, and the columns that they make."""

from collections.abc import Iterator, Sequence
from functools import partial, reduce
from itertools import product as combinations
from math import prod
from operator import mul
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic import model_matrix
from formulaic.transforms import TRANSFORMS
from scipy.interpolate import PPoly

from robustsurv.bounds.formulas.bases import Basis, curves, orthogonal_basis, product, spline_basis
from robustsurv.bounds.formulas.expression import Expression, columns_of, level, number, piecewise, total
from robustsurv.bounds.formulas.formula import Formula
from robustsurv.bounds.formulas.undefined import undefined_rows
from robustsurv.data.columns import label, numeric_columns
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.data.schema import level_numbers
from robustsurv.data.text import at_rows, find_column, matches, quoted
from robustsurv.data.values import PLAIN, Values
from robustsurv.errors import InputError, unknown
from robustsurv.models.formula.terms import MOST_COEFFICIENTS, Factor, Terms
from robustsurv.outcomes import Array

_HARRELLS_KNOTS = 5
# With fewer values, Harrell's outer knots are the fifth from each end.
_SMALL_SAMPLE = 100


class NamePart(NamedTuple):
    """One factor's share in the name of a coefficient.

    Attributes:
        column: The raw column, if the factor is one.
        level: Its level; or the number of a column of a curve.
    """

    factor: str
    column: str | None
    level: str | int | None


class TermBlock(NamedTuple):
    """A `term`'s products of one column of each of the `bases`. The last basis changes fastest."""

    term: str
    bases: list[Basis]
    parts: list[list[NamePart]]

    @property
    def shape(self) -> list[int]:
        return [basis.coding.shape[1] for basis in self.bases]


def matched(formula: str, columns: Sequence[str]) -> Terms:
    """The terms, with each column spelt as among `columns`."""

    def column(name: str, wanted: str | None) -> Expression:
        name = _found(name, columns)
        return number(name) if wanted is None else level(name, wanted)

    return Terms.of(formula, column)


def _found(name: str, columns: Sequence[str]) -> str:
    if name in columns:
        return name
    if not matches(name, columns):
        raise InputError(unknown("column", name, columns))
    return find_column(name, columns, "a name")


class Design:
    """Learnt from the training rows `frame`, which the `preprocessor` encodes as recorded, giving `x`.

    Attributes:
        levels: Those of each category, with its reference first.
        knots: Those of each spline, by its text.
    """

    def __init__(self, formula: str, preprocessor: Preprocessor, frame: pd.DataFrame, x: Array) -> None:
        self._preprocessor, self._x, self.recorded = preprocessor, x, preprocessor.read(frame)
        # One of them may be encoded by its levels, for another factor.
        self._numbers = numeric_columns(frame[preprocessor.columns_])
        self._declared = {
            name: [label(each) for each in frame[name].cat.categories]
            for name in preprocessor.levels_
            if isinstance(frame[name].dtype, pd.CategoricalDtype)
        }
        self.levels = {name: self._in_order(name) for name in preprocessor.levels_}
        self.knots: dict[str, list[float | None]] = {}
        self.terms = Terms.of(formula, self._column)
        self._factors = list(map(self._basis, self.terms.factors))
        self.blocks = list(self._blocks())
        if (count := sum(prod(block.shape) for block in self.blocks)) > MOST_COEFFICIENTS:
            raise InputError(
                f"formula: it makes {count:,} coefficients, and the limit is {MOST_COEFFICIENTS}. "
                "Merge levels, or put a column of many levels in strata(...)."
            )

    @property
    def coefficients(self) -> list[tuple[str, tuple[NamePart, ...]]]:
        """The term and the parts of each."""
        return [(block.term, parts) for block in self.blocks for parts in combinations(*block.parts)]

    @property
    def columns(self) -> Formula:
        """It gives the design matrix."""
        each = (
            combinations(*([basis.combine(unit) for unit in basis.coding.T] for basis in block.bases))
            for block in self.blocks
        )
        return Formula.of([reduce(mul, factors) for own in each for factors in own], self._preprocessor)

    def weighted(self, coefficients: Array, offset: float) -> Formula:
        """The sum of the columns. A spline becomes one curve in it, which keeps the bounds tight."""
        parts = np.split(coefficients, np.cumsum([prod(block.shape) for block in self.blocks])[:-1])
        terms = [
            product(block.bases, own.reshape(block.shape))
            for block, own in zip(self.blocks, parts, strict=True)
        ]
        return Formula.of([total(terms, np.ones(len(terms)), offset)], self._preprocessor)

    def _in_order(self, name: str) -> list[str]:
        """As in R: numbers by size, and otherwise in the order of a pandas category, or of the alphabet."""
        levels = self._preprocessor.levels_[name]
        if np.isfinite(values := level_numbers(levels)).all() and self._declared.get(name, levels) == sorted(
            self._declared.get(name, levels)
        ):
            return [levels[place] for place in values.argsort(kind="stable")]
        return [each for each in dict.fromkeys([*self._declared.get(name, ()), *levels]) if each in levels]

    def _column(self, name: str, wanted: str | None) -> Expression:
        name = _found(name, self._preprocessor.columns_)
        return number(name) if wanted is None else level(name, self._level(name, wanted))

    def _level(self, name: str, wanted: Any) -> str:
        """As the training rows spell it."""
        known = self._declared.get(name, self.levels[name])
        values = Values(pd.Series([wanted], dtype=object), PLAIN)
        if (found := values.known_levels(known)[values.codes][0]) not in known:
            raise InputError(f'"{name}" has no level "{label(wanted)}". Its levels are {quoted(known)}.')
        return found

    def _basis(self, factor: Factor) -> tuple[Basis, list[NamePart]]:
        """With all levels of a category."""
        text, name = factor.text, factor.column
        if name and (factor.transform in ("C", "strata") or not (factor.transform or name in self._numbers)):
            if "ref" in factor.options:
                try:
                    reference = self._level(name, factor.options["ref"])
                except InputError as error:
                    raise InputError(f"formula: {error}") from None
                self.levels[name].sort(key=reference.__ne__)
            levels = self.levels[name]
            basis = Basis(partial(total, [level(name, each) for each in levels]), np.eye(len(levels)))
            return basis, [NamePart(text, name, each) for each in levels]
        value, recorded = factor.values[0], self._values(factor)
        if factor.transform in ("bs", "cr", "ns", "rcs"):
            basis = curves(piecewise, value, self._spline(factor, recorded))
        elif factor.transform == "poly":
            basis = _polynomial(factor, recorded)
        else:
            if factor.transform in ("center", "scale") and np.ptp(recorded):
                unit = recorded.std(ddof=1) if factor.transform == "scale" else 1
                value = total([value], [1 / unit], -recorded.mean() / unit)
            is_plain = factor.transform is None
            return Basis(partial(total, [value]), np.eye(1)), [
                NamePart(text, name if is_plain else None, None)
            ]
        return basis, [NamePart(text, None, k + 1) for k in range(basis.coding.shape[1])]

    def _values(self, factor: Factor) -> Array:
        """In the rows where nothing of it is imputed. Any row in which it has no value is refused."""
        try:
            formula = Formula.of(factor.values, self._preprocessor)
        except InputError:
            raise InputError(
                f'formula: "{factor.text}" needs numbers, and its column holds text. Give the column alone, '
                'or compare it with a level, as in I(sex == "f").'
            ) from None
        for found in undefined_rows(formula, self._x):
            raise InputError(
                f"formula: in {at_rows(self.recorded.index[found.rows])}, {found.reason}. Mend the value, or "
                "shift it, as in log(x + 1)."
            )
        values = formula(self._x)[:, 0]
        if not (np.abs(values) < 1e100).all():
            raise InputError(f'formula: "{factor.text}" is too large to compute. Divide its column first.')
        complete = self.recorded[columns_of(factor.values)].notna().all(axis=1).to_numpy()
        return values[complete] if complete.any() else values

    def _spline(self, factor: Factor, values: Array) -> PPoly:
        options, state = dict(factor.options), dict[str, Any]()
        if factor.transform == "rcs":
            low, *inner, high = _harrells_knots(values, options.get("knots", _HARRELLS_KNOTS))
            options = {"knots": inner, "lower_bound": low, "upper_bound": high}
        elif factor.transform == "ns" and "df" in options:
            inside = values[(values >= options.get("lower_bound", -np.inf))]
            inside = inside[inside <= options.get("upper_bound", np.inf)]
            shares = np.linspace(0, 1, int(options.pop("df")) + 1)[1:-1]
            inner = np.quantile(inside if len(inside) else values, shares).tolist()
            options |= {"knots": inner} if inner else {"df": 2}
        options |= {name: int(options[name]) for name in ("df", "degree") if name in options}
        options |= {"knots": sorted(options["knots"])} if "knots" in options else {}
        name = "bs" if factor.transform == "bs" else "cr"
        beyond = options.pop("extrapolation", "clip" if name == "bs" else "extend")
        degree = {"degree": options.get("degree", 3)} if name == "bs" else {}
        advice = "Lower its degrees of freedom, or give knots=[...] inside the column's range."
        if options.get("df", np.inf) < (least := degree.get("degree", 1 if "constraints" in options else 2)):
            raise InputError(f'formula: "{factor.text}": df must be {least} or more.')
        try:
            TRANSFORMS[name](values, extrapolation=beyond, _state=state, **options)
        except ValueError as error:
            raise InputError(f'formula: "{factor.text}" has no valid knots. {error} {advice}') from None
        padding = degree.get("degree", 0)
        knots = state["knots"][padding : len(state["knots"]) - padding]
        if not (np.diff(knots) > 0).all() or len(knots) < 2 + len(options.get("knots", ())):
            shown = ", ".join(f"{each:g}" for each in knots)
            raise InputError(
                f'formula: the knots of "{factor.text}" do not all differ and rise ({shown}). {advice}'
            )
        # The lowest and the highest value are single patients', and are not told.
        ends = (values.min(), values.max())
        self.knots[factor.text] = [None if each in ends else float(each) for each in knots]
        basis = spline_basis(name, state, beyond, **degree)
        # A natural spline's columns add up to 1, and a Cox model has no intercept.
        return basis if name == "bs" or "constraints" in options else PPoly(basis.c[..., 1:], basis.x)

    def _blocks(self) -> Iterator[TermBlock]:
        """formulaic says where a category does without its reference level. It sees only plain names."""
        factors, names = self.terms.factors, [f"f{place}" for place in range(len(self._factors))]
        are_levels = [isinstance(parts[0].level, str) for _, parts in self._factors]
        rows = pd.DataFrame(
            {
                name: pd.Categorical([0, 1]) if own else [0.0, 1.0]
                for name, own in zip(names, are_levels, strict=True)
            }
        )
        # Strata stand for their own main effects.
        strata = [(place,) for place, each in enumerate(factors) if each.transform == "strata"]
        terms = list(dict.fromkeys([*strata, *self.terms.terms]))
        plain = " + ".join(":".join(names[place] for place in term) for term in terms)
        structure = model_matrix(plain, rows, context={}, output="numpy").model_spec.structure
        for term, row in zip(terms, structure[1:], strict=True):
            if term in strata:
                continue
            text = ":".join(factors[place].text for place in term)
            if any(len(factors[place].values) > 1 for place in term):
                raise InputError(f'formula: in "{text}", give each column a strata(...) of its own.')
            for scoped in row.scoped_terms:
                reduced = {int(each.factor.expr[1:]): int(each.reduced) for each in scoped.factors}
                own = [(*self._factors[place], reduced[place]) for place in term if place in reduced]
                bases = [basis._replace(coding=basis.coding[:, first:]) for basis, _, first in own]
                yield TermBlock(text, bases, [parts[first:] for _, parts, first in own])


def _polynomial(factor: Factor, values: Array) -> Basis:
    degree, state = int(factor.options.get("degree", 1)), dict[str, Any]()
    if factor.options.get("raw"):
        return Basis(partial(total, [factor.values[0] ** k for k in range(1, degree + 1)]), np.eye(degree))
    if (count := len(np.unique(values))) <= degree:
        raise InputError(
            f'formula: "{factor.text}" needs more than {count} different values. Lower its degree.'
        )
    TRANSFORMS["poly"](values, degree, _state=state)
    return curves(piecewise, factor.values[0], orthogonal_basis(state))


def _harrells_knots(values: Array, wanted: float | list[float]) -> list[float]:
    """The quantiles of Regression Modeling Strategies, section 2.4.6, unless the knots are listed."""
    if isinstance(wanted, list):
        return sorted(wanted)
    outer = 0.1 if wanted == 3 else 0.05 if wanted <= 6 else 0.025
    knots = np.quantile(values, np.linspace(outer, 1 - outer, int(wanted)))
    if 10 <= len(values) < _SMALL_SAMPLE:
        knots[[0, -1]] = np.sort(values)[[4, -5]]
    return knots.tolist()
