"""The one time scale, and the one rule for time 0, that every model trains with."""

from dataclasses import dataclass, replace

import numpy as np

from robustsurv.errors import InputError
from robustsurv.outcomes import Array, Outcomes


@dataclass(frozen=True)
class TimeScale:
    """The unit of time that a model trains in, and its rule for time 0. Both come from training rows.

    Attributes:
        unit: Follow-up time per event, so that a constant hazard is 1 whatever the data's own unit.
        earliest: Half the smallest positive time. A time of 0 is read as this, so survival at 0 is 1.

    Example:
        >>> import numpy as np
        >>> import pandas as pd
        >>> from robustsurv.outcomes import as_outcomes
        >>> from robustsurv.data.timescale import TimeScale
        >>> y = pd.DataFrame({"time": [1, 2, 3, 4], "event": [1, 1, 0, 1]})
        >>> scale = TimeScale.of(as_outcomes(y), np.ones(4), unit=2)
        >>> scale.positive(np.array([0, 3])), scale.scaled(np.array([0, 3]))
        (array([0.5, 3. ]), array([0.25, 1.5 ]))
    """

    unit: float
    earliest: float

    @classmethod
    def of(cls, train: Outcomes, weight: Array, unit: float | None = None) -> "TimeScale":
        """The scale of some training rows.

        Args:
            train: Their outcomes, such as ``split.train.outcomes``.
            weight: Their sample weights.
            unit: Replaces the follow-up time per event.

        Returns:
            A `TimeScale`.
        """
        if not train.time.any():
            raise InputError("y: every training time is 0, so there is no follow-up to learn from.")
        if unit is None:
            unit = float(weight @ train.time / (weight @ train.event))
        return cls(unit, float(train.time[train.time > 0].min() / 2))

    def positive(self, time: Array) -> Array:
        """Follow-up times in the data's own unit, with 0 replaced.

        Args:
            time: An array of follow-up times.

        Returns:
            The same times, with `earliest` for each 0.
        """
        return np.where(time > 0, time, self.earliest)

    def scaled(self, time: Array) -> Array:
        """Follow-up times as a model trains on them.

        Args:
            time: An array of times in the data's own unit.

        Returns:
            The `positive` times over `unit`.
        """
        return self.positive(time) / self.unit

    def horizon(self, train: Outcomes) -> float:
        """The time by which 90% of the training events have happened. Restricted means run up to it."""
        return float(np.quantile(self.positive(train.time[train.event]), 0.9))


def with_positive_times(outcomes: Outcomes) -> Outcomes:
    """Training outcomes in the data's own unit, under the rule of `TimeScale` for time 0."""
    return replace(outcomes, time=TimeScale.of(outcomes, np.ones(len(outcomes))).positive(outcomes.time))
