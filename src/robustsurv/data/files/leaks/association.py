"""How strongly two columns go together, and how much of that chance could explain."""

import numpy as np

from robustsurv.outcomes import Array

FEWEST_ROWS = 10
# Correlations with the follow-up time. A predictor says little about when a patient is censored.
AMONG_EVENTS = 0.92
AMONG_BOTH = 0.7


def beyond_chance(tries: float) -> float:
    """Standard errors that chance does not reach, even in the best of this many tries."""
    return float(np.sqrt(2 * np.log(tries + 1)) + 3)


def follows_time(values: Array, time: Array, event: Array, chance: float) -> float | None:
    """The correlation with the time among the events, if the values follow it as no predictor does."""
    known = ~np.isnan(values)

    def among(rows: Array) -> float:
        return _time_correlation(values[known & rows], time[known & rows], chance)

    with_events = among(event)
    if abs(with_events) > AMONG_EVENTS:
        return with_events
    if abs(with_events) > AMONG_BOTH and among(~event) * np.sign(with_events) > AMONG_BOTH:
        return with_events
    return None


def phi(both: Array, first: Array, second: int, rows: int) -> Array:
    """The correlation of two yes-or-no patterns, from how many rows have each and both."""
    spread = first * (1 - first / rows) * second * (1 - second / rows)
    return (both - first * (second / rows)) / np.sqrt(np.maximum(spread, 1e-12))


def correlation(x: Array, y: Array) -> float:
    x, y = x - x.mean(), y - y.mean()
    spread = np.sqrt(x @ x) * np.sqrt(y @ y)
    return float(x @ y / spread) if spread > 0 else 0.0


def _time_correlation(values: Array, time: Array, chance: float) -> float:
    """Pearson's or Spearman's, whichever is stronger; 0 if chance could explain it."""
    if len(values) < FEWEST_ROWS:
        return 0.0
    spearman = correlation(_ranks(values), _ranks(time))
    # Chance is judged on ranks, which one outlier cannot sway.
    if np.arctanh(min(abs(spearman), 1 - 1e-12)) * np.sqrt(len(values) - 3) < chance:
        return 0.0
    return max(spearman, correlation(values, time), key=abs)


def _ranks(values: Array) -> Array:
    """From 1, with the mean rank for ties."""
    order, ranks = values.argsort(), np.empty(len(values))
    rising = values[order]
    ranks[order] = (rising.searchsorted(rising, "left") + rising.searchsorted(rising, "right") + 1) / 2
    return ranks
