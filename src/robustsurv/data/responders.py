"""A simulated trial in which the treatment helps one subgroup and harms everyone else."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from robustsurv.outcomes import Array, as_times

COLUMNS = tuple(f"x{column}" for column in range(8))
# Three baseline groups, whose hazards fall, rise and rise steeply, so that their curves cross.
_CENTRES = np.array([[0.0, 2.3], [-2.0, -1.15], [2.0, -1.15]])
_SHAPES, _SCALES = np.array([0.7, 1.3, 2.5]), np.array([300.0, 700.0, 450.0])
_ON_HAZARD = np.array([[0.4, 0.0, 0.2, 0.0], [0.0, -0.4, 0.0, 0.2], [-0.3, 0.3, -0.2, 0.0]])
_LAST_DAY = 2000.0


@dataclass(frozen=True)
class ResponderTrial:
    """What the trial would observe (`X`, `y`, `treated`), and the truth behind it. Times are in days.

    Attributes:
        benefits: Whether the patient is in the subgroup, which is ``|x2| + |x3| > 2``.
        baseline_group: 0, 1 or 2.
        log_hazard: Relative to the baseline of that group, without treatment.
        log_hazard_ratio: What the treatment adds to it.
    """

    X: pd.DataFrame
    y: pd.DataFrame
    treated: Array
    benefits: Array
    baseline_group: Array
    log_hazard: Array
    log_hazard_ratio: Array

    def true_survival(self, times: ArrayLike, treated: bool) -> Array:
        """Each patient's survival under one treatment, given their baseline group: shape (rows, times)."""
        group = self.baseline_group[:, None]
        hazard = np.exp(self.log_hazard + treated * self.log_hazard_ratio)[:, None]
        return np.exp(-hazard * (as_times(times) / _SCALES[group]) ** _SHAPES[group])


def simulate_responders(
    rows: int,
    *,
    log_hazard_ratios: tuple[float, float] = (0.5, -1.0),
    random_state: int | np.random.Generator | None = 0,
) -> ResponderTrial:
    """Draw a randomised trial whose treatment helps one subgroup and harms everyone else.

    Half are treated, at random, and censoring is uniform up to day 2,000. There are three baseline groups,
    whose curves cross. `x0` and `x1` are normal around the centre of the patient's baseline group. The other
    columns are uniform from -2 to 2. The half with ``|x2| + |x3| > 2`` benefit, and no straight line finds
    them better than chance. `x0` to `x3` shift the hazard, differently in each baseline group. `x4` to `x7`
    never matter.

    Args:
        rows: The number of patients.
        log_hazard_ratios: The treatment's effect outside the subgroup, and inside it.
        random_state: Seeds the draw.

    Returns:
        A `ResponderTrial`, with ``X``, ``y``, ``treated``, and who truly ``benefits``.

    Example:
        >>> from robustsurv.data.responders import simulate_responders
        >>> trial = simulate_responders(100)
        >>> trial.X.shape, trial.benefits.shape
        ((100, 8), (100,))
    """
    generator = np.random.default_rng(random_state)
    group = generator.integers(len(_CENTRES), size=rows)
    x = generator.uniform(-2, 2, (rows, len(COLUMNS)))
    x[:, :2] = generator.normal(size=(rows, 2))
    log_hazard = (x[:, :4] * _ON_HAZARD[group]).sum(1)
    x[:, :2] += _CENTRES[group]
    benefits = np.abs(x[:, 2:4]).sum(1) > 2
    effect, treated = np.take(log_hazard_ratios, benefits.astype(int)), generator.random(rows) < 0.5
    cumulative = generator.exponential(size=rows) / np.exp(log_hazard + treated * effect)
    time = _SCALES[group] * cumulative ** (1 / _SHAPES[group])
    censoring = generator.uniform(0, _LAST_DAY, rows)
    y = pd.DataFrame({"time": np.minimum(time, censoring), "event": time <= censoring})
    return ResponderTrial(pd.DataFrame(x, columns=COLUMNS), y, treated, benefits, group, log_hazard, effect)
