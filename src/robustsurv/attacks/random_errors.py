"""The typical case beside the worst: errors that know neither the model nor the outcomes."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from numbers import Integral
from statistics import mean

import numpy as np
import torch
from torch import Tensor

from robustsurv.attacks.trial import Scores, Trial
from robustsurv.bounds.categories import Switches
from robustsurv.bounds.region import Region
from robustsurv.errors import InputError
from robustsurv.forecast import Forecast
from robustsurv.metrics.metric import Metric

# By default, pairs of draws are added until they hold this many rows, or there are this many pairs.
_ROWS_WANTED, _MOST_PAIRS = 500, 4
# Scaling may leave a tolerance of one step a last bit short of it.
_STEP_ROUNDING = 1e-9


def random_errors(trial: Trial, regions: Sequence[Region], draws: int | None = None) -> Iterator[Scores]:
    """The mean score under random errors, spread evenly over what the threat allows.

    Each draw moves every row and is scored as a whole. Its random numbers depend on the trial's seed and
    the shape of the rows alone, so every eps and every model meets the same ones.

    Args:
        draws: How many. By default 2 from 250 rows on, and up to 8 for fewer rows.
    """
    if draws is None:
        draws = 2 * min(math.ceil(_ROWS_WANTED / (2 * regions[0].x.shape[1])), _MOST_PAIRS)
    if isinstance(draws, bool) or not isinstance(draws, Integral) or draws < 1:
        raise InputError(f'Attack "random": draws must be a whole number, 1 or more, not {draws!r}.')
    seed = int(trial.rng.integers(2**63))
    for region in regions:
        forecasts = [trial.predictor.forecast(rows) for rows in drawn_rows(region, draws, seed)]
        yield partial(_mean_score, trial, forecasts)


def drawn_rows(region: Region, draws: int, seed: int, steps: Tensor | None = None) -> Iterator[Tensor]:
    """Rows with each value uniform in its interval.

    Every second draw mirrors the one before, which cancels most of the chance in their mean.

    Args:
        steps: For each column, the size of a whole step, or 0. A value whose interval allows one moves by
            whole steps, with each number of them equally likely, and stops at the end of its valid range.
    """
    shape, switches = region.x.shape[1:], region.switches
    for draw in range(draws):
        generator, sign = np.random.default_rng([seed, draw // 2]), (-1) ** draw
        position = torch.from_numpy(sign * generator.uniform(-1, 1, shape))
        rows = region.centre.addcmul(position, region.radius).clamp_(*region.box)[0]
        if steps is not None:
            rows = _in_whole_steps(region, position, steps, rows)
        if switches is not None:
            lots = torch.from_numpy(sign * generator.uniform(-1, 1, (len(rows), 2 * switches.variables)))
            # A level's own column has no interval, so its position is free to serve as its lot.
            taken = _drawn_levels(switches, position, *lots.chunk(2, dim=1))
            rows = switches.encoding.into(rows[None], taken[None])[0]
        yield rows


def _in_whole_steps(region: Region, position: Tensor, steps: Tensor, rows: Tensor) -> Tensor:
    """The `rows`, with the step at each `position` from -1 to 1 wherever there is more than one."""
    down, up = ((side[0] / steps + _STEP_ROUNDING).floor() for side in (region.below, region.above))
    most = down.maximum(up)
    taken = (((position + 1) / 2 * (2 * most + 1)).floor() - most).clamp(-down, up)
    moved = (region.x + taken * steps).clamp(*region.box)[0]
    return moved.where((steps > 0) & (down + up >= 1) & (down + up).isfinite(), rows)


def _drawn_levels(
    switches: Switches, level_lots: Tensor, recorded_lots: Tensor, variable_lots: Tensor
) -> Tensor:
    """1 for each level that a row takes, shape (rows, columns).

    The budget goes to the variables with the highest lots. In each, the allowed level with the highest
    lot wins, and that may be the recorded one.
    """
    variable, counted = switches.variable.expand_as(level_lots), switches.counted[0] > 0
    countable = torch.zeros_like(variable_lots).scatter_add_(1, variable, switches.counted[0]) > 0
    chosen = variable_lots.where(countable, -2).topk(min(switches.budget, switches.variables)).indices
    spent_on = torch.zeros_like(countable).scatter_(1, chosen, True).gather(1, variable)
    lots = level_lots.where((switches.uncounted[0] > 0) | (counted & spent_on), -2)
    return (lots == recorded_lots.scatter_reduce(1, variable, lots, "amax").gather(1, variable)).to(
        lots.dtype
    )


def _mean_score(trial: Trial, forecasts: Sequence[Forecast], metric: Metric) -> float:
    # This mean is exact, so equal scores give that very score, and huge ones do not overflow.
    return mean(metric(forecast, trial.scoring) for forecast in forecasts)
