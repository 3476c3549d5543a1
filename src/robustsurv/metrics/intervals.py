"""The time intervals over which every family is scored by one likelihood.

A step curve has no density, so each curve is read at the intervals' edges and its hazard is taken as
constant between them. With ``dH[k]`` the rise of the cumulative hazard over interval k, a row's
negative log-likelihood is ``sum_k exposure[k] * dH[k] - event[k] * log dH[k]``. It has no time unit.
"""

from dataclasses import dataclass

import numpy as np

from robustsurv.errors import UndefinedError
from robustsurv.metrics.horizons import end_of_follow_up
from robustsurv.metrics.steps import Steps
from robustsurv.outcomes import Array, Outcomes

INTERVALS = 10
LAST_QUANTILE = 0.95  # too few rows are at risk later for a hazard to be estimated
# A curve that is flat over an event's interval costs -log(SMALLEST_RISE), about 28, instead of infinity.
SMALLEST_RISE = 1e-12


@dataclass(frozen=True)
class Intervals:
    """`edges` has the shape (k + 1,) and starts at 0; `exposure` and `event` have the shape (rows, k).

    `exposure` is the share of each interval that a row was followed for. `event` (bool) marks the interval
    of its event. Rows that outlast the last edge count as censored there.
    """

    edges: Array
    exposure: Array
    event: Array

    def __getitem__(self, rows: slice | Array) -> "Intervals":
        return Intervals(self.edges, self.exposure[rows], self.event[rows])


def time_intervals(train: Outcomes, test: Outcomes) -> Intervals:
    """Place the `test` rows in those of the training intervals that end within their follow-up.

    If it ends within the first, it is the one interval.
    """
    edges, end = interval_edges(train), end_of_follow_up(test)
    if end == 0:
        raise UndefinedError("The likelihood is undefined: every scored row ends at time 0.")
    edges = edges[edges <= end] if end >= edges[1] else np.array([0, end])
    # Counting the whole of an event's step as survived would favour curves with too little hazard.
    steps = Steps(train)
    middle = (steps.start(test.time).clip(min=0) + test.time) / 2
    time = np.where(test.event & steps.shared(test.time), middle, test.event_time)
    return place(Outcomes(time, test.event), edges)


def interval_edges(train: Outcomes) -> Array:
    """From 0 on, with equal shares of the training events between them."""
    # At the very last time a Kaplan-Meier curve may drop to zero, which no likelihood forgives.
    events = train.time[train.event & (train.time > 0) & (train.time < train.time.max())]
    if len(events) == 0:
        raise UndefinedError("The likelihood is undefined: no training event falls inside the follow-up.")
    levels = LAST_QUANTILE * np.arange(1, INTERVALS + 1) / INTERVALS
    return np.append(0.0, np.unique(np.quantile(events, levels, method="inverted_cdf")))


def place(test: Outcomes, edges: Array) -> Intervals:
    """Each row's exposure and event in the intervals between `edges`."""
    exposure = test.time[:, None] - edges[:-1]
    np.divide(exposure, np.diff(edges), out=exposure).clip(0, 1, out=exposure)
    interval = np.searchsorted(edges[1:], test.time)
    event = test.event[:, None] & (interval[:, None] == np.arange(len(edges) - 1))
    return Intervals(edges, exposure, event)
