"""The defence: flat steps that keep a smooth model's order, and whose order errors can hardly change.

Two patients on one plateau tie whatever their errors, and so keep half of their pair. A gradient cannot see
that, so the steps are searched for, one variable at a time. Risks are whole numbers meanwhile, which makes
ties exact and lets a candidate be scored by counting.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import accumulate
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csc_array

from robustsurv.bounds.network import keep_freed_memory
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.data.splits import Split
from robustsurv.models.additive.curves import AdditiveCurves, PiecewiseCubic
from robustsurv.models.additive.judging import EncodedRows, Weights
from robustsurv.models.additive.variables import Proposer, StepVariable, flat_except, variables
from robustsurv.outcomes import Array, Outcomes
from robustsurv.predictors.base import tensor
from robustsurv.survival.risk_sets import RiskSets, breslow

# The follow-up is represented by so many times, each of which stands for an equal share of the pairs.
_TIMES = 3
# Keeps both a row's cumulative hazard and its survival above 0.
_LOG_HAZARDS = -30, 3
# All chosen on validation rows of the ten default datasets.
_SEARCHED_ROWS = 2000
_UNITS_PER_DEVIATION = 24
_SWEEPS, _LEAST_GAIN = 8, 3e-5
# The numbers' curves start flat, at half their height, and whole. Each start ends in another optimum.
_STARTS, _QUICK_START = (0, 0.5, 1), (0.5,)
# With so many events, the smooth model's promises of clean concordance are believed by half.
_HALF_BELIEVED = 150
# The weight of the share of the smooth model's variance that is kept. Concordance alone is blind to heights.
_FAITHFULNESS = 0.004
# Added to the variance of the steps, which may all be flat.
_LEAST_VARIANCE = 1e-9


@dataclass(frozen=True)
class ExpectedConcordance:
    """Row i is the earlier of a comparable pair with row j in proportion to ``earlier[i] @ later[j]``.

    That is the chance that i has its event at some time while j is still at risk. Counting these chances,
    and not the pairs that happened to be observed, leaves a search little noise to fit.

    Attributes:
        earlier, later: Shape (rows, times).
    """

    earlier: Array
    later: Array

    @classmethod
    def of(cls, log_hazard: Array, outcomes: Outcomes, weight: Array, rows: Array) -> Self:
        """For two or more `rows`, by a model with this `log_hazard` of all training rows."""
        sets, baseline = RiskSets(outcomes.time), breslow(log_hazard, outcomes, weight)[1]
        events = sets.ending(outcomes.event, weight)
        pairs = (events * sets.at_risk(weight))[events > 0]
        middles = (np.arange(_TIMES) + 0.5) / _TIMES
        chosen = np.quantile(baseline, middles, weights=pairs, method="inverted_cdf")
        hazard = np.exp((log_hazard[rows, None] + chosen).clip(*_LOG_HAZARDS))
        later = weight[rows, None] * np.exp(-hazard)
        earlier = hazard * later
        pairs = earlier.sum(0) * later.sum(0) - (earlier * later).sum(0)
        return cls(earlier / (_TIMES * pairs), later)

    @property
    def shares(self) -> Array:
        """Each row's part in the pairs, as either member. They add up to 1."""
        parts = np.add(*self.members)
        return parts / parts.sum()

    @property
    def members(self) -> tuple[Array, Array]:
        """Each row's part in the pairs as their earlier member, and as their later one."""
        return self.earlier @ self.later.sum(0), self.later @ self.earlier.sum(0)

    def __call__(self, lower: Array, upper: Array | None = None) -> Array:
        """The pairwise certificate of whole-numbered bounds: from (rows, candidates) to (candidates,).

        Without `upper`, it is the concordance of the risks `lower`.
        """
        least = lower.min()
        size = int((lower if upper is None else upper).max() - least) + 1
        if upper is None:
            own, other = np.split(_totals(lower, self._both, least, size), 2, axis=2)
            with_itself = self._with_itself.sum()
        else:
            own, other = _totals(lower, self.earlier, least, size), _totals(upper, self.later, least, size)
            tied = lower == upper
            with_itself = self._with_itself @ tied if tied.any() else 0
        # A row makes no pair with itself.
        return np.einsum("cvt,cvt->c", own, other.cumsum(1) - other / 2) - with_itself / 2

    @cached_property
    def _both(self) -> Array:
        return np.hstack([self.earlier, self.later])

    @cached_property
    def _with_itself(self) -> Array:
        return (self.earlier * self.later).sum(1)


def _totals(values: Array, weights: Array, least: int, size: int) -> Array:
    """The rows' `weights` summed at `size` values from the `least`, shape (candidates, values, times)."""
    rows, count = values.shape
    cells = (values + (np.arange(count, dtype=values.dtype) * size - least)).ravel()
    starts = np.arange(rows + 1, dtype=cells.dtype) * count
    members = csc_array((_ones(len(cells).bit_length())[: len(cells)], cells, starts), (count * size, rows))
    return (members @ weights).reshape(count, size, -1)


@cache
def _ones(bits: int) -> Array:
    """Making them anew would take a tenth of the search's time."""
    return np.ones(2**bits)


class _Ends(NamedTuple):
    """One variable's part in each row's risk. `fall` and `rise` are what a change of category would add."""

    clean: Array
    lower: Array
    upper: Array
    fall: Array
    rise: Array


@dataclass(frozen=True)
class _Search:
    variables: Sequence[StepVariable]
    proposers: Sequence[Proposer]
    smooth: Array
    expected: ExpectedConcordance
    weights: Weights
    changes: int

    def run(self, start: float) -> tuple[float, list[Array]]:
        """The best objective that it reaches, and each variable's values there."""
        values = [(p.target * (start if p.is_number else 1)).round().astype(np.int32) for p in self.proposers]
        # Shape (variables, ends, rows).
        ends = np.array([self._ends(index, each[:, None]) for index, each in enumerate(values)])[..., 0]
        total, best = ends.sum(0, dtype=np.int32), -np.inf
        strongest_first = np.argsort([-p.mass @ p.target**2 for p in self.proposers], kind="stable")
        unchanged = 0
        for _ in range(_SWEEPS):
            # Each row's largest falls and rises: among the variables after each, and among those so far.
            earlier = np.zeros((self.changes, 2, len(self.smooth)), dtype=ends.dtype)
            later = list(accumulate(ends[strongest_first[:0:-1], None, 3:], _largest, initial=earlier))
            for index in strongest_first:
                rest, others = total - ends[index], _largest(earlier, later.pop())
                proposed = self.proposers[index](values[index], self.smooth - rest[0])
                tried = np.column_stack([values[index], proposed])
                own = self._ends(index, tried)
                lower = own.lower + (rest[1, :, None] - _by_changes(own.fall, others[:, 0]))
                upper = own.upper + (rest[2, :, None] + _by_changes(own.rise, others[:, 1]))
                concordances = self.expected(own.clean + rest[0, :, None]), self.expected(lower, upper)
                kept = self._variance_kept(self.proposers[index], tried, rest[0])
                scores = np.dot(self.weights, concordances) + _FAITHFULNESS * kept
                chosen = scores.argmax() if scores.max() > scores[0] + _LEAST_GAIN else 0
                best, values[index] = scores[chosen], tried[:, chosen]
                ends[index] = [each[:, chosen] for each in own]
                total, earlier = rest + ends[index], _largest(earlier, ends[index, None, 3:])
                unchanged = 0 if chosen else unchanged + 1
                if unchanged == len(values):  # each variable would meet again what it has met
                    return best, values
        return best, values

    def _ends(self, index: int, values: Array) -> _Ends:
        reachable, clean = self.variables[index].reachable, values.take(self.proposers[index].piece, axis=0)
        nothing = np.broadcast_to(np.int32(0), clean.shape)
        if reachable.is_own_piece:
            return _Ends(clean, clean, clean, nothing, nothing)
        (negated, fall), (upper, rise) = reachable.highest(-values), reachable.highest(values)
        return _Ends(clean, -negated, upper, *(nothing if each is None else each for each in (fall, rise)))

    def _variance_kept(self, own: Proposer, values: Array, rest: Array) -> Array:
        """The share of the smooth model's variance that each candidate keeps, with the `rest` added."""
        share, rest = own.share, rest - own.share @ rest
        mass, with_smooth, with_rest = (
            np.bincount(own.piece, share * by, len(values)) for by in (1, self.smooth, rest)
        )
        values = values - mass @ values
        covariance = with_smooth @ values + (share * self.smooth) @ rest
        variance = mass @ values**2 + 2 * with_rest @ values + share @ rest**2
        return (covariance / _UNITS_PER_DEVIATION) ** 2 / (variance + _LEAST_VARIANCE)


def fit_steps(
    split: Split,
    rows: EncodedRows,
    smooth: AdditiveCurves,
    changes: int,
    robust_weight: float,
    seed: int,
    quick: bool,
) -> AdditiveCurves:
    """Steps for all variables. They maximise clean and certified concordance as `smooth` expects them."""
    parts, events = smooth(tensor(rows.x)).numpy(), rows.outcomes.event.sum()
    weights = (1 - robust_weight) * events / (events + _HALF_BELIEVED), robust_weight
    search = StepSearch(split.preprocessor, changes, weights, seed, quick)
    return search(rows, parts.sum(1), parts, dict.fromkeys(range(len(split.preprocessor.numeric_)), ()))


@dataclass(frozen=True)
class StepSearch:
    """The search with its settings. A row may have so many `changes` of category."""

    preprocessor: Preprocessor
    changes: int
    weights: Weights
    seed: int
    quick: bool

    def __call__(
        self, rows: EncodedRows, log_hazard: Array, parts: Array, numbers: Mapping[int, Sequence[float]]
    ) -> AdditiveCurves:
        """Steps for the categories and some `numbers`, which keep the order of a smooth model's `log_hazard`.

        They are then scaled to match it, so that the survival curves stay calibrated.

        Args:
            parts: What each encoded column adds to the log-hazard, shape (rows, columns). Steps start
                there.
            numbers: Their encoded columns, each with any cuts to try beside the usual ones.
        """
        keep_freed_memory()
        x, curves = rows.x, dict[int, PiecewiseCubic]()
        searched = np.sort(np.random.default_rng(self.seed).permutation(len(x))[:_SEARCHED_ROWS])
        own_rows = rows if len(searched) == len(x) else rows[searched]
        found = variables(own_rows.x, self.preprocessor, own_rows.moves, numbers)
        if not found or np.ptp(log_hazard[searched]) < 1e-9:
            return flat_except(curves, x.shape[1])
        expected = ExpectedConcordance.of(log_hazard, rows.outcomes, rows.weight, searched)
        share = expected.shares
        risk = log_hazard[searched] - share @ log_hazard[searched]
        unit = np.sqrt(share @ risk**2) / _UNITS_PER_DEVIATION
        proposers = []
        for variable in found:
            piece, own = variable.locate(x), parts[:, variable.columns].sum(1) / unit
            target = _piece_means(piece, own - share @ own[searched], rows.weight, variable)
            proposers.append(Proposer(variable.is_number, piece[searched], share, target))
        search = _Search(found, proposers, risk / unit, expected, self.weights, min(self.changes, len(found)))
        _, values = max(
            map(search.run, _QUICK_START if self.quick else _STARTS), key=lambda result: result[0]
        )
        stepped = np.sum([own[each.piece] for own, each in zip(values, proposers, strict=True)], axis=0)
        stepped = stepped - share @ stepped
        # With so few bits, sums of its multiples are exact, and ties stay ties.
        slope = float(np.float16(max((share * risk) @ stepped / (share @ stepped**2 + _LEAST_VARIANCE), 0)))
        for variable, proposer, own in zip(found, proposers, values, strict=True):
            centred = slope * (own - np.round(proposer.mass @ own))
            curves.update(zip(variable.columns, variable.curves(centred), strict=True))
        return flat_except(curves, x.shape[1])


def _largest(kept: Array, more: Array) -> Array:
    """As many as were `kept`, rising along the first axis."""
    return np.sort(np.concatenate([kept, more]), axis=0)[len(more) :] if len(kept) else kept


def _by_changes(own: Array, largest: Array) -> Array | int:
    """The sum of each row's largest gains, among the candidates' `own` and the other variables' `largest`."""
    if not len(largest):
        return 0
    return largest.sum(0, dtype=np.int32)[:, None] + (own - largest[0, :, None]).clip(min=0)


def _piece_means(piece: Array, values: Array, weight: Array, variable: StepVariable) -> Array:
    """A number's piece without rows lies between its neighbours. A level without rows gets 0, the mean."""
    mass = np.bincount(piece, weight, variable.pieces)
    held = np.flatnonzero(mass)
    means = np.interp(np.arange(len(mass)), held, np.bincount(piece, weight * values)[held] / mass[held])
    return means if variable.is_number else np.where(mass > 0, means, 0)
