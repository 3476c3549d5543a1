"""A cumulative incidence as a formula of two causes' scores, summed over as few steps in time as will do."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from robustsurv.errors import UnsupportedError
from robustsurv.importers.equations.scores import EquationInputs, scored
from robustsurv.importers.equations.terms import Definitions, number_text, roundest, sum_text
from robustsurv.outcomes import Array
from robustsurv.predictors.base import tensor

_GRID_ERROR = 0.0005
# A rise is rounded by this share of itself.
_RISE_ERROR = 1e-4
_MOST_STEPS = 150
# The pairs of scores that are tried: in so many directions from the reference, and at so many distances.
_DIRECTIONS, _DISTANCES = 24, 32
# (1 - x / m) ** m is as good as exp(-x) from here on.
_MOST_TIES = 1000


@dataclass(frozen=True)
class _Stretches:
    """Stretches of time. Each array has an entry for each.

    Attributes:
        own, other: How much each cause's cumulative hazard rises at a score of 0.
        ties: It acts as so many equal steps at which the causes' chances add up. Infinite without any.
    """

    own: Array
    other: Array
    ties: Array

    def joined(self, ends: Array) -> "_Stretches":
        """From each of the rising `ends` to the next, which are counts of these steps."""
        own, other, squares = (
            np.add.reduceat(each, ends[:-1])
            for each in (self.own, self.other, (self.own + self.other) ** 2 / self.ties)
        )
        ties = np.round((own + other) ** 2 / squares)
        return _Stretches(own, other, np.where(ties < _MOST_TIES, ties, np.inf))

    def chances(self, ratios: Array) -> tuple[Array, Array]:
        """Of no event in each step and of the own cause, for hazard `ratios` of the shape (pairs, 2)."""
        own = np.outer(ratios[:, 0], self.own)
        total, tied = own + np.outer(ratios[:, 1], self.other), np.isfinite(self.ties)
        none = np.exp(-total)
        none[:, tied] = (1 - total[:, tied] / self.ties[tied]).clip(0) ** self.ties[tied]
        return none, np.nan_to_num((1 - none) * own / total)

    def curves(self, ratios: Array) -> tuple[Array, Array]:
        """Survival and the incidence, before the first step and after each."""
        none, own = self.chances(ratios)
        survival = np.pad(none, ((0, 0), (1, 0)), constant_values=1).cumprod(axis=1)
        return survival, np.pad(survival[:, :-1] * own, ((0, 0), (1, 0))).cumsum(axis=1)


@np.errstate(all="ignore")
def written_incidence(
    model: Any, inputs: EquationInputs, lines: Definitions, scores: Sequence[str], times: Array
) -> dict[float, str]:
    """The formula for each time, with its parts added to the `lines`. `model` is that of the one cause."""
    predictors, knots = model.predictor_.predictors, model.predictor_.knots
    edges = np.union1d(times, knots.times[knots.times < times[-1]])
    rises = [
        np.diff(each.cumulative_hazard(tensor(inputs.reference[None]), tensor(edges))[0], prepend=0)
        for each in predictors
    ]
    exact = _Stretches(rises[0], rises[1], np.where(np.isin(edges, knots.times[knots.tied]), 1, np.inf))
    asked = np.searchsorted(edges, times) + 1
    ends = _fewest_ends(exact, np.exp(_pairs(inputs, predictors)), asked)
    steps = exact.joined(ends)

    first, second = map(lines.define, ("event_score", "competing_score"), scores)
    own, other = map(lines.define, ("event_ratio", "competing_ratio"), (f"exp({first})", f"exp({second})"))
    odds = lines.define("against", f"exp({second} - {first})")
    before, parts, found = "1", [], {}
    for count, (end, a, b, ties) in enumerate(
        zip(ends[1:], steps.own, steps.other, steps.ties, strict=True), 1
    ):
        if a + b:
            each = 1 if np.isinf(ties) else ties
            fall = [(-_short(a / each), own), (-_short(b / each), other)]
            none = f"max({sum_text([(1, ''), *fall])}, 0)" + f"**{ties:.0f}" * bool(ties > 1)
            none = f"exp({sum_text(fall)})" if np.isinf(ties) else none
            after = lines.define(f"free_{count}", f"{before} * {none}".removeprefix("1 * "))
            share = f" / (1 + {number_text(_short(b / a))} * {odds})" if a and b else ""
            parts += [f"({before} - {after}){share}"] * bool(a)
            before = after
        for time in times[asked == end].tolist():
            parts = [lines.define(f"incidence_{time:g}", sum_text((1, part) for part in parts))]
            # Bounds on the sum can be wider than 0 to 1, which a probability must not be.
            found[time] = f"min(max({parts[0]}, 0), 1)"
    return found


def _short(rise: float) -> float:
    return roundest(rise, _RISE_ERROR * rise)


def _pairs(inputs: EquationInputs, predictors: Sequence[Any]) -> Array:
    """Both scores of patients all over the ranges and levels, shape (pairs, 2)."""
    angles = np.linspace(0, 2 * np.pi, _DIRECTIONS, endpoint=False)
    directions = np.array([np.cos(angles), np.sin(angles)])
    rows = np.tile(inputs.reference, (_DIRECTIONS, 1))

    def both(x: Array) -> Array:
        return np.stack([scored(each.score, x) for each in predictors], axis=-1)

    # A column at a time. That finds the furthest patient in each direction unless inputs interact.
    for name in [*inputs.ranges, *inputs.levels] * (1 if predictors[0].score.terms else 2):
        tried = inputs.varied(name, rows)
        along = np.nan_to_num((both(tried) * directions.T).sum(axis=-1), nan=-np.inf)
        rows = tried[along.argmax(axis=0), range(_DIRECTIONS)]
    return (np.linspace(0, 1, _DISTANCES)[:, None, None] * (both(rows) - both(inputs.reference))).reshape(
        -1, 2
    )


def _fewest_ends(exact: _Stretches, ratios: Array, asked: Array) -> Array:
    """Halves the stretch that errs most, until the incidences after the `asked` steps are close enough."""
    survival, incidence = exact.curves(ratios)
    ends = np.union1d(0, asked)
    while len(ends) <= _MOST_STEPS:
        steps, reaching = exact.joined(ends), survival[:, ends[:-1]]
        found = steps.curves(ratios)[1][:, ends.searchsorted(asked)]
        if np.abs(found - incidence[:, asked]).max() <= _GRID_ERROR:
            return ends
        none, own = steps.chances(ratios)
        errors = np.abs(reaching * own - np.diff(incidence[:, ends]))
        worst = (errors + np.abs(reaching * none - survival[:, ends[1:]])).max(axis=0).argmax()
        ends = np.insert(ends, worst + 1, (ends[worst] + ends[worst + 1]) // 2)
    raise UnsupportedError(
        f"Causes compete, and within 0.001 their incidence takes a sum over more than {_MOST_STEPS} steps in "
        "time, which is too long for an equation."
    )
