"""Exact ranges of a piecewise-linear network by mixed-integer programming (Tjeng et al., 2019).

Every variable is scaled into [-1, 1] and every constraint by its neuron's width. The solver's absolute
tolerances then mean the same at any radius.

HiGHS solves it through SciPy, with one binary for each unstable neuron and each possible change of category.
A row that runs out of time keeps the solver's dual bound, or the linear relaxation's if the search found no
feasible point. A mixture gets the exact range of each output alone, so its band is sound but not exact.
"""

import math
import time
from numbers import Real
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import Bounds, LinearConstraint, milp
from torch import Tensor

from robustsurv.bounds.crown import tight_intervals
from robustsurv.bounds.intervals import Interval
from robustsurv.bounds.network import MLP, Network
from robustsurv.bounds.output import Bounder, tightest
from robustsurv.bounds.region import Region
from robustsurv.errors import InputError
from robustsurv.outcomes import Array

# The loosest of HiGHS's tolerances. A bound is widened as if every variable were off by this much.
_TOLERANCE = 1e-6
_ROUNDING = 1e-12


class ExactRanges(NamedTuple):
    """Sound `bounds`, shape (stack, rows, outputs), and whether a row's are `solved`, shape (stack, rows).

    The ends of a solved row are reached by inputs in the region, up to the solver's tolerance.
    """

    bounds: Interval
    solved: Tensor


def exact_bounder(seconds: float) -> Bounder:
    """A bounder that searches each row for up to `seconds`, as `exact_ranges` does.

    Args:
        seconds: The wall-clock time that one row may take.

    Returns:
        A function to give as the ``bounder`` of a model's `SurvivalModel.risk_bounds` and its like.

    Example:
        >>> from robustsurv import Threat
        >>> from robustsurv.bounds.exact import exact_bounder
        >>> from robustsurv.data.simulation import simulate
        >>> from robustsurv.models import DeepCox
        >>> cohort, threat = simulate(200), Threat(eps=0.2)
        >>> model = DeepCox(hidden=(4,), epochs=2).fit(cohort.X, cohort.y)
        >>> _, fast = model.risk_bounds(cohort.X[:2], threat)
        >>> _, exact = model.risk_bounds(cohort.X[:2], threat, bounder=exact_bounder(seconds=1))
        >>> print((exact <= fast).all())
        True
    """
    _check(seconds)
    return lambda network, region: exact_ranges(network, region, seconds).bounds


@torch.no_grad()
def exact_ranges(network: Network, region: Region, seconds: float) -> ExactRanges:
    """The range of every output over each row's region, never wider than `tightest`.

    Only a chain with one LeakyReLU throughout is searched. Any other gets `tightest`, and no row is solved.

    Args:
        network: A fitted network, such as ``model.predictor_.network``.
        region: The rows' possible inputs, from ``model.region(X, threat)``.
        seconds: The wall-clock time that one row may take, over all its outputs. A row that runs out of it
            keeps the best bound proved so far, which is sound but depends on the machine's speed.

    Returns:
        An object whose ``bounds`` have a ``lower`` and an ``upper`` end of the shape (1, rows, outputs), and
        whose ``solved`` marks the rows for which they are exact.

    Example:
        >>> from robustsurv import Threat
        >>> from robustsurv.bounds.exact import exact_ranges
        >>> from robustsurv.data.simulation import simulate
        >>> from robustsurv.models import DeepCox
        >>> cohort = simulate(200)
        >>> model = DeepCox(hidden=(4,), epochs=2).fit(cohort.X, cohort.y)
        >>> region = model.region(cohort.X[:2], Threat(eps=0.2))
        >>> exact_ranges(model.predictor_.network, region, seconds=1).bounds.lower.shape
        torch.Size([1, 2, 1])
    """
    _check(seconds)
    lower, upper = (end.clone() for end in tightest(network, region))
    if not isinstance(network := network.bounded(), MLP) or network.activations:
        return ExactRanges(Interval(lower, upper), torch.zeros_like(region.moves))
    hidden = tight_intervals(network, region)[:-1]
    widths = torch.cat([high - low for low, high in (*hidden, (lower, upper))], dim=2)
    finite = widths.isfinite().all(2)
    # Without an unstable neuron the network is linear over the region, and CROWN is exact.
    solved = finite.clone()
    for low, high in hidden:
        solved &= ((low >= 0) | (high <= 0)).all(2)
    for member, row in (finite & ~solved).cpu().nonzero().tolist():
        program = _Program()
        values = _inputs(program, region, member, row)
        for depth, (weight, bias) in enumerate(network.layers):
            values = _array(weight[member]).T @ values
            values[:, 0] += _array(bias[member, 0])
            if depth < len(hidden):
                floor, ceiling = (_array(end[member, row]) for end in hidden[depth])
                values = _activate(program, values, floor, ceiling, network.slope)
        tops, solved[member, row] = program.maxima(np.vstack([-values, values]), seconds)
        negated, top = torch.from_numpy(tops).to(lower).chunk(2)
        lower[member, row], upper[member, row] = (
            lower[member, row].fmax(-negated),
            upper[member, row].fmin(top),
        )
    return ExactRanges(Interval(lower, upper), solved)


class _Program:
    """Variables and constraints. An expression is a row of coefficients; variable 0 is the constant 1."""

    def __init__(self) -> None:
        self.lowest: list[float] = [1]
        self.integral: list[bool] = [False]
        self.constraints: list[Array] = []

    def variables(self, count: int, *, lowest: float = 0, integral: bool = False) -> Array:
        """New variables between `lowest` and 1, as expressions."""
        self.lowest += [lowest] * count
        self.integral += [integral] * count
        return np.eye(count, len(self.lowest), len(self.lowest) - count)

    def widen(self, expressions: Array) -> Array:
        """With zeros for the variables that were added since."""
        return np.pad(expressions, ((0, 0), (0, len(self.lowest) - expressions.shape[1])))

    def at_most(self, expressions: Array, limit: Array | float) -> None:
        self.constraints.append(expressions.copy())
        self.constraints[-1][:, 0] -= limit

    def maxima(self, expressions: Array, seconds: float) -> tuple[Array, bool]:
        """An upper bound of each expression (infinite where none was proved), and whether all are tight."""
        deadline = time.monotonic() + seconds
        matrix = np.vstack([self.widen(block) for block in self.constraints])
        tops, solved = np.full(len(expressions), np.inf), True
        for index, expression in enumerate(expressions):
            constant, slopes = expression[0], expression[1:]
            scale = float(np.abs(slopes).max()) or 1.0
            if not (np.isfinite(expression).all() and np.isfinite(matrix).all()):
                solved = False
                continue
            share = max(deadline - time.monotonic(), 0) / (len(expressions) - index)
            least, reached = self._least(-slopes / scale, matrix, share)
            solved &= reached
            tops[index] = constant + _ROUNDING * abs(constant) + scale * (_TOLERANCE * len(slopes) - least)
        return tops, solved

    def _least(self, cost: Array, matrix: Array, seconds: float) -> tuple[float, bool]:
        """A proved lower bound of the cost, and whether it is the minimum."""
        problem = {
            "bounds": Bounds(self.lowest[1:], 1),
            "constraints": LinearConstraint(matrix[:, 1:], ub=-matrix[:, 0]),
        }
        options = {"time_limit": seconds, "mip_rel_gap": 0, "presolve": False}
        search = milp(cost, integrality=self.integral[1:], options=dict(options), **problem)
        # Status 1 is the time limit. Any other means numerical trouble, and its figures prove nothing.
        if search.status in (0, 1) and search.mip_dual_bound is not None:
            return search.mip_dual_bound, search.status == 0
        # SciPy drops the dual bound of a search that found no feasible point, as is usual on hard rows.
        # The linear relaxation takes milliseconds, and is still tighter than CROWN.
        relaxed = milp(cost, options=options, **problem)
        return (relaxed.fun if relaxed.status == 0 else -math.inf), False


def _inputs(program: _Program, region: Region, member: int, row: int) -> Array:
    """One expression for each column of the row."""
    x, centre, radius = (_array(values[member, row]) for values in (region.x, region.centre, region.radius))
    values = np.diag(radius)[:, radius > 0] @ program.variables(int((radius > 0).sum()), lowest=-1)
    values[:, 0] = centre
    switches = region.switches
    if switches is None:
        return values
    uncounted, counted = _array(switches.uncounted[member, row]), _array(switches.counted[member, row])
    levels = np.flatnonzero(uncounted + counted)
    taken = program.variables(len(levels), integral=True)
    variable = _array(switches.variable[member])[levels]
    program.at_most((np.unique(variable)[:, None] == variable) @ taken, 1)
    program.at_most(counted[None, levels] @ taken, switches.budget)
    encoding, recorded = (
        switches.encoding.members(torch.tensor([member])),
        region.x[member, row].expand(1, len(levels), -1),
    )
    each = torch.eye(len(x))[None, levels].to(recorded)
    change = _array(encoding.into(recorded, each)[0]) - x
    return program.widen(values) + float(switches.reach[member]) * change.T @ taken


def _activate(program: _Program, values: Array, lower: Array, upper: Array, slope: float) -> Array:
    """LeakyReLU as ``slope * z + (1 - slope) * relu(z)``, with a binary for each unstable neuron."""
    unstable = np.flatnonzero((lower < 0) & (upper > 0))
    width = (upper - lower)[unstable, None]
    share = program.variables(len(unstable))  # relu(z) as a share of its upper bound
    active = program.variables(len(unstable), integral=True)
    values, share = program.widen(values), program.widen(share)
    z, positive, negative = (
        values[unstable] / width,
        upper[unstable, None] / width,
        -lower[unstable, None] / width,
    )
    program.at_most(z - positive * share, 0)
    program.at_most(share - active, 0)
    program.at_most(positive * share - z + negative * active, negative[:, 0])
    result = values * np.where(lower >= 0, 1, slope)[:, None]
    result[unstable] += (1 - slope) * upper[unstable, None] * share
    return result


def _array(values: Tensor) -> Array:
    return values.detach().cpu().double().numpy()


def _check(seconds: float) -> None:
    if not (isinstance(seconds, Real) and 0 < seconds <= math.inf):
        raise InputError(f"Exact ranges: the time limit per row is {seconds!r}. Give seconds, more than 0.")
