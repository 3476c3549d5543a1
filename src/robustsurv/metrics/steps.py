"""The steps in which times were recorded.

Events share a time where times are rounded, or are found at visits. Such an event is known only to have
come after the event time before it, and by its own. An event alone at its time is taken as exact.
"""

import numpy as np

from robustsurv.outcomes import Array, Outcomes


class Steps:
    """The distinct event `times`, ascending, with the number of `events` at each."""

    def __init__(self, outcomes: Outcomes) -> None:
        self.times, self.events = np.unique(outcomes.time[outcomes.event], return_counts=True)

    def shared(self, times: Array) -> Array:
        """Whether several events came at each of `times`."""
        return np.isin(times, self.times[self.events > 1])

    def start(self, times: Array) -> Array:
        """The last event time before each of `times`, or minus infinity."""
        return np.append(-np.inf, self.times)[np.searchsorted(self.times, times)]

    def inside(self, times: Array) -> Array:
        """Whether each of `times` lies strictly within a step that ends in several events."""
        following = np.append(self.times, np.inf)[np.searchsorted(self.times, times)]
        return self.shared(following) & (times < following)
