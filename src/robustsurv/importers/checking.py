"""An import compares its copy with the original: on training rows, past their ends, and on every cut.

A cut is a threshold, a knot, a bin's edge or a kink. It is found in the raw column by bisection. The
comparison is made in float64, and again in the table's own number types.

Where a step's last bit cannot be copied, as in a matrix product or a float32 log, the band is padded by what
rounding can do. A network's band is for its float64 copy. It has no jumps, so a float32 network leaves it by
rounding at most.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from robustsurv.bounds.formulas.formula import Formula, FormulaStep
from robustsurv.bounds.formulas.search import last_before
from robustsurv.bounds.region import Region
from robustsurv.bounds.trees import Trees
from robustsurv.data.columns import numbers
from robustsurv.data.new_rows import refused
from robustsurv.errors import NoBoundsError, UnsupportedError
from robustsurv.forecast import Forecast
from robustsurv.importers.base import encoded, quietly
from robustsurv.importers.formula_model import FormulaModel
from robustsurv.importers.number_types import in_double, narrow_types, next_in_type, other_in_type, typed
from robustsurv.outcomes import Array

_MOST_ROWS = 500
# A moved number goes up to this share of the way to another row's, so it stays among the training values.
_FURTHEST_SHARE = 0.5
_ROWS_WITH_GAPS, _SHARE_MISSING = 100, 0.3
# A forest takes far longer to predict than a sum of trees.
_MOST_SPLITS, _MOST_SPLITS_OF_A_FOREST = 4000, 500
# What float32 may cost a smooth model. More than that is a jump.
_SINGLE_ROUNDING = 1e-4
# How far past an end, as shares of the column's range.
_BEYOND = np.array([1e-3, 0.1, 1, 4])
_GRID = np.linspace(0, 1, 33)
# In an interaction, one row may hide a cut.
_ROWS_PER_CUT = 3
# The neighbours of 0 are taken this far from it, so that scaling them does not underflow.
_LEAST = 1e-30
# A cut may lie far outside the training values, as a code for a missing value does.
_FURTHEST = 1e9
_MOST_CELLS = 2**22
_TWO_SIDED = ("less", "at_most", "equal", "minimum", "maximum")


class Answer(NamedTuple):
    """One kind of prediction, such as "risks", and how to get it from the original and from a copy.

    Attributes:
        tolerance: They may differ by this times 1 + their size.
        most_rows: It is compared on so many rows at most.
    """

    name: str
    of_original: Callable[[pd.DataFrame], Array]
    of_copy: Callable[[Forecast], Array] = lambda forecast: forecast.risk
    tolerance: float = 1e-6
    most_rows: int = 2**31

    @classmethod
    def curves(
        cls, of_original: Callable[[pd.DataFrame, Array], Array], times: Array, **options: Any
    ) -> "Answer":
        """Survival at these times."""
        return cls(
            "survival curves",
            lambda rows: of_original(rows, times),
            lambda forecast: forecast.survival(times),
            **options,
        )

    def among(self, rows: int) -> slice:
        """Those of so many rows on which it is compared."""
        return slice(None, None, rows // self.most_rows + 1)

    def agrees(self, found: Array, expected: Array) -> Array:
        """For each row."""
        return np.asarray(np.isclose(found, expected, rtol=self.tolerance, atol=self.tolerance).all(axis=1))


class Probe(NamedTuple):
    """Some `rows` of a table, each with one of the `values` in an encoded `column`.

    Attributes:
        upwards: Whether a value must be rounded up or down, to stay on its side in a narrower type.
    """

    column: int
    rows: Array
    values: Array
    upwards: Array


def check_copy(
    importer: str,
    model: FormulaModel,
    frame: pd.DataFrame,
    answers: Sequence[Answer],
    *,
    gaps: dict[str, object] | None = None,
    takes: Callable[[Array], Array] | None = None,
) -> None:
    """Make sure that the copy predicts as the original does, and that its bands hold the original.

    Args:
        frame: Training rows, all of which the model answers, in their own types.
        gaps: The columns that the original can do without, each with what a missing cell holds.
        takes: Says which encoded rows the original answers, if those are fewer than the model's.

    Raises:
        UnsupportedError: The original is not what its parts say, on rows such as those of training.
        NoBoundsError: It is, but it differs elsewhere, in another number type, or by rounding at a cut.
    """
    with quietly():
        check = _Check(importer, model, frame, answers, takes)
        wide = in_double(check.kept, check.names)
        moved = _moved(wide, check.names, model.preprocessor_.columns_)
        usual = _and_gaps(pd.concat([wide, moved], ignore_index=True), gaps or {})
        # With a gap, a column of integers is no longer of its own type.
        own = {name: gap for name, gap in (gaps or {}).items() if frame[name].dtype.kind == "f"}
        recorded = _and_gaps(check.kept, own)
        trees = Trees.of(model.state_) if "roots" in model.state_ else None
        most = _MOST_SPLITS_OF_A_FOREST if "leaf_risk" in model.state_ else _MOST_SPLITS
        x, ends = encoded(model.preprocessor_, check.kept), list(past_ends(check.grids, len(wide)))
        cuts = [list(_on_cuts(formula, trees, x, check.grids, most)) for formula in model.formula.variants]
        bases = [(wide, cuts[-1]), *[(check.kept, cuts[0])] * bool(narrow_types(frame, check.names))]
        probed = [probed_rows(base, check.names, [*ends, *at]) for base, at in bases if ends]
        if check.all_agree([usual, recorded, *probed]):
            return
        check.compare(usual, is_usual=True)
        check.compare(recorded, is_recorded=True)
        for rows in probed:
            check.compare_probes(rows)


class _Check:
    """Its `names` are the numeric columns, its `grids` run along them, and `kept` are some training rows."""

    def __init__(
        self,
        importer: str,
        model: FormulaModel,
        frame: pd.DataFrame,
        answers: Sequence[Answer],
        takes: Callable[[Array], Array] | None,
    ) -> None:
        self.answers, self.takes = answers, takes or (lambda x: np.ones(len(x), dtype=bool))
        self.importer, self.model, self.names = importer, model, model.preprocessor_.numeric_
        self.grids = ends_of(frame, self.names)
        chosen = np.sort(np.random.default_rng(0).permutation(len(frame))[:_MOST_ROWS])
        self.kept = frame.iloc[chosen].reset_index(drop=True)

    def all_agree(self, tables: Sequence[pd.DataFrame]) -> bool:
        """Whether the copy gives the original's own answer for every row that `compare` would try.

        Most do. A call of the original costs far more than its rows, so tables of the same types share one.
        """
        by_types: dict[tuple[Any, ...], list[pd.DataFrame]] = {}
        for table in tables:
            by_types.setdefault(tuple(table.dtypes), []).append(table)
        for group in by_types.values():
            rows, x = self._answered(pd.concat([t.set_axis([k] * len(t)) for k, t in enumerate(group)]))
            places = [np.flatnonzero(rows.index == k) for k in range(len(group))]
            for answer in self.answers if len(rows) else ():
                some = np.concatenate([own[answer.among(len(own))] for own in places])
                try:
                    if not answer.agrees(*self._both(answer, rows.iloc[some], x[some])).all():
                        return False
                except Exception:  # noqa: BLE001 (`compare` meets it again, and knows at which rows)
                    return False
        return True

    def compare_probes(self, rows: pd.DataFrame) -> None:
        """An original may refuse what lies past an end. A band then has nothing to hold there."""
        try:
            self.compare(rows)
        except _RefusedError:
            for j, own in rows.groupby(level=0):
                values = own[self.names[j]]
                low, high = np.nanquantile(numbers(self.kept[self.names[j]]), [0, 1])
                self.compare(own[values.between(low, high)])
                for beyond in (values < low, values > high):
                    with suppress(_RefusedError):
                        self.compare(own[beyond])

    def compare(self, rows: pd.DataFrame, is_usual: bool = False, is_recorded: bool = False) -> None:
        """The band of each row, without any error, must hold the original's answers.

        Args:
            is_usual: The rows are float64, and like those of training.
            is_recorded: They are training rows in their own types, so the prediction itself must match.
        """
        if not len(rows):
            return
        rows, x = self._answered(rows)
        for answer in self.answers if len(rows) else ():
            some = answer.among(len(rows))
            found, expected = self._both(answer, rows[some], x[some])
            # Far from the training rows, the original may overflow.
            expected = expected if is_usual else np.where(np.isfinite(expected), expected, found)
            differs = ~answer.agrees(found, expected)
            if not differs.any():
                continue
            found, expected, points = found[differs], expected[differs], x[some][differs][None]
            band = self.model.band(Region(points, torch.zeros_like(points), torch.zeros_like(points)))
            ends = np.array([answer.of_copy(end).reshape(found.shape) for end in (band.low, band.high)])
            nearest = expected.clip(ends.min(axis=0), ends.max(axis=0))
            escapes = ~answer.agrees(nearest, expected)
            if escapes.any():
                gap = f"by up to {np.abs(found - expected)[escapes].max():.2g}"
                raise self._fault(answer.name, gap, rows[some][differs][escapes], is_usual, is_recorded)
            if is_recorded and not np.allclose(found, expected, _SINGLE_ROUNDING, _SINGLE_ROUNDING):
                advice = ". Convert the columns with astype(float), and fit it again"
                raise NoBoundsError(
                    "its answers for some training rows depend on rounding that cannot be copied, such as "
                    "that of a power transform, or of a log in float32, before a threshold"
                    + (advice if narrow_types(rows, self.names) else "")
                )

    def _answered(self, rows: pd.DataFrame) -> tuple[pd.DataFrame, Tensor]:
        """The rows that the copy and the original both answer, raw and encoded."""
        x = encoded(self.model.preprocessor_, rows)
        taken = ~refused(self.model.encoded_refusals(x), len(x)) & self.takes(x)
        return rows[taken], torch.from_numpy(x[taken])

    def _both(self, answer: Answer, rows: pd.DataFrame, x: Tensor) -> tuple[Array, Array]:
        """The copy's answers and the original's, each with a row for each row."""
        try:
            expected = np.asarray(answer.of_original(rows.reset_index(drop=True)), dtype=float)
        except ValueError as error:
            raise _RefusedError("it refuses some values that lie between its training rows") from error
        found = answer.of_copy(self.model.predictor_.forecast(x))
        return found.reshape(len(found), -1), expected.reshape(len(found), -1)

    def _fault(self, what: str, gap: str, rows: pd.DataFrame, is_usual: bool, is_recorded: bool) -> Exception:
        if is_usual:
            return UnsupportedError(
                f"{self.importer}: the copy's {what} differ from the original's, {gap}. Give X as the "
                "original took it, and leave the original's methods as they are. from_function takes any "
                "model, without a certificate."
            )
        name = "" if is_recorded else self.names[rows.index[0]]
        place = name and f' where "{name}" is {rows[name].iloc[0]:.17g}'
        if types := narrow_types(rows, self.names):
            return other_in_type(types, place)
        return NoBoundsError(f"its {what} differ from those of a copy{place}, {gap}")


class _RefusedError(NoBoundsError):
    """The original has no answer for some of the rows."""


def with_gaps(rows: pd.DataFrame, gaps: dict[str, object], share: float) -> pd.DataFrame:
    """The rows, with this `share` of some columns' cells replaced by their `gaps`."""
    rows, random = rows.copy(), np.random.default_rng(0)
    for name, gap in gaps.items():
        cells = rows[name].astype(float) if rows[name].dtype == bool else rows[name]
        rows[name] = cells.mask(random.random(len(rows)) < share, gap)
    return rows


def _and_gaps(rows: pd.DataFrame, gaps: dict[str, object]) -> pd.DataFrame:
    return pd.concat([rows, with_gaps(rows.head(_ROWS_WITH_GAPS), gaps, _SHARE_MISSING)]) if gaps else rows


def _moved(rows: pd.DataFrame, numeric: Sequence[str], names: Sequence[str]) -> pd.DataFrame:
    """Each row with its numbers moved towards those of other rows, and with other rows' categories."""
    columns, random = dict(rows.items()), np.random.default_rng(0)
    for name in names:
        other = rows[name].iloc[random.integers(len(rows), size=len(rows))].set_axis(rows.index)
        if name in numeric:
            other = rows[name] + (other - rows[name]).fillna(0) * random.uniform(
                0, _FURTHEST_SHARE, len(rows)
            )
        columns[name] = other
    return pd.DataFrame(columns)


def ends_of(frame: pd.DataFrame, names: Sequence[str]) -> list[Array]:
    """For each column, rising values from far below its training values to far above them."""
    grids = []
    for name in names:
        low, *_, high = inside = np.nanquantile(numbers(frame[name]), _GRID)
        beyond = _BEYOND * (high - low or 1 + abs(low))
        grids.append(np.concatenate([low - beyond[::-1], inside, high + beyond]))
    return grids


def past_ends(grids: Sequence[Array], rows: int) -> Iterator[Probe]:
    """Each column's two ends, and what lies past them."""
    random, count = np.random.default_rng(0), len(_BEYOND) + 1
    for column, grid in enumerate(grids):
        values = np.append(grid[:count], grid[-count:])
        yield Probe(column, random.integers(rows, size=2 * count), values, np.arange(2 * count) >= count)


def _on_cuts(
    formula: Formula, trees: Trees | None, x: Array, grids: Sequence[Array], most_splits: int
) -> Iterator[Probe]:
    """The last float before each cut, and the first after it.

    Args:
        trees: They split on the formula's outputs. Of more than `most_splits` thresholds, so many are drawn.
        x: Encoded rows, whose first columns are the numbers that have `grids`.
    """
    random = np.random.default_rng(0)
    cuts = [
        (part, np.tile(at, _ROWS_PER_CUT), random.integers(len(x), size=_ROWS_PER_CUT * len(at)))
        for part, at in _formula_cuts(formula)
    ]
    for part, at, rows in [*cuts, *(_splits(formula, trees, x, most_splits) if trees else ())]:
        if movable := [j for j in part.columns if j < len(grids)]:
            moved = random.choice(movable, len(at))
            for j in np.unique(moved).tolist():
                yield _crossings(part, at[moved == j], x, rows[moved == j], j, grids[j])


def probed_rows(frame: pd.DataFrame, names: Sequence[str], probes: Iterable[Probe]) -> pd.DataFrame:
    """A row for each value of the `probes`, in the types of `frame`. The index is the column that moved."""
    column, row, value, upwards = map(
        np.concatenate, zip(*((np.full(len(p.rows), p.column), *p[1:]) for p in probes), strict=True)
    )
    chosen = np.sort(np.random.default_rng(0).permutation(len(row))[: _MOST_CELLS // frame.shape[1]])
    column, value, upwards = column[chosen], value[chosen], upwards[chosen]
    columns = dict(frame.iloc[row[chosen]].reset_index(drop=True).items())
    for j, name in enumerate(names):
        own, values, dtype = column == j, numbers(columns[name]), frame[name].dtype
        values[own] = next_in_type(value[own], dtype, upwards[own]) if dtype.kind in "iuf" else value[own]
        columns[name] = typed(values, dtype)
    return pd.DataFrame(columns).set_axis(column)


def _formula_cuts(formula: Formula) -> Iterator[tuple[Formula, Array]]:
    """A value, and the last ones that it takes before a cut."""
    found: dict[tuple[int, ...], set[float]] = {}
    for step in formula.steps:
        if step.operation in ("piecewise", "periodic"):
            found.setdefault(step.arguments, set()).update(np.nextafter(step.constants[0], -np.inf))
        elif step.operation in (*_TWO_SIDED, "abs"):
            found.setdefault(step.arguments, set()).update([np.nextafter(0, -1), 0])
    for arguments, at in found.items():
        difference = FormulaStep("sum", arguments, (0.0, *(1.0, -1.0)[: len(arguments)]))
        yield Formula((*formula.steps, difference), (len(formula.steps),)).of_steps(), np.array(sorted(at))


def _splits(formula: Formula, trees: Trees, x: Array, most: int) -> Iterator[tuple[Formula, Array, Array]]:
    """A feature, its thresholds, and for each a row that comes to a node with it, if there is one."""
    row = np.full(len(trees.children), -1)
    row[np.flatnonzero(trees.is_leaf)[trees.leaves(formula(x))]] = np.arange(len(x))[:, None]
    for nodes in reversed(trees.levels):
        row[nodes] = row[trees.children[nodes]].max(axis=1)
    nodes = np.flatnonzero(~trees.is_leaf)
    nodes = nodes[np.argsort(row[nodes] < 0, kind="stable")]
    nodes = nodes[np.unique(trees.last_left[nodes], return_index=True)[1]]
    nodes = np.random.default_rng(0).permutation(nodes)[:most]
    for feature in np.unique(trees.feature[nodes]):
        own = nodes[trees.feature[nodes] == feature]
        yield formula.of_steps([formula.outputs[feature]]), trees.threshold[own], row[own] % len(x)


def _crossings(part: Formula, at: Array, x: Array, rows: Array, column: int, grid: Array) -> Probe:
    """Where each row's value passes its own number of `at`, as one column runs along its `grid`."""
    grid = np.unique([*grid, -_FURTHEST, -_LEAST, _LEAST, _FURTHEST])
    recorded = {j: values[rows] for j, values in part.read(x).items()}

    def value(cuts: Array, points: Array) -> Array:
        return part.values({j: own[cuts] for j, own in recorded.items()} | {column: points})[part.outputs[0]]

    sides = np.sign(value(np.arange(len(at))[:, None], np.tile(grid, (len(at), 1))) - at[:, None])
    is_above, is_known = sides > 0, ~np.isnan(sides)
    cuts, cell = np.nonzero(np.diff(is_above) & is_known[:, 1:] & is_known[:, :-1])
    rises = is_above[cuts, cell + 1]
    before = last_before(lambda points: (value(cuts, points) > at[cuts]) == rises, grid[cell], grid[cell + 1])
    values = np.append(before, np.nextafter(before, np.inf))
    values = np.sign(values) * np.maximum(np.abs(values), _LEAST)
    return Probe(column, np.tile(rows[cuts], 2), values, np.arange(len(values)) >= len(cuts))
