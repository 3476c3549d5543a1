"""The groups' Kaplan-Meier curves."""

from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike
from sksurv.nonparametric import kaplan_meier_estimator

from robustsurv.analysis.drawing import canvas, step_band, step_curve
from robustsurv.analysis.phenotypes.base import as_groups, group_name
from robustsurv.errors import InputError
from robustsurv.outcomes import Array, Outcomes, as_outcomes, check_aligned

_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
_DASHES = ("-", "--", "-.", (0, (5, 1, 1, 1, 1, 1)))
_MOST_GROUPS = len(_COLOURS) * len(_DASHES)


def plot_phenotypes(y: Any, groups: ArrayLike, figure: Figure | None = None) -> Figure:
    """Each group's curve with its pointwise 95% band, beside that of all patients, over the numbers at risk.

    The bands are Greenwood's, on the log-log scale. They take the groups as given.

    It tells up to 24 groups apart.

    Args:
        y: A dataframe with `time` and `event`, or a scikit-survival structured array. One row per patient.
        groups: One label per row, such as a phenotyper's ``predict`` gives. A pandas ``Categorical`` sets
            their order.
        figure: To draw in, such as ``plt.figure()``. By default a new one that pyplot does not know.

    Returns:
        The Matplotlib figure.

    Example:
        >>> from robustsurv.analysis import plot_phenotypes
        >>> from robustsurv.data.simulation import simulate
        >>> cohort = simulate(200)
        >>> figure = plot_phenotypes(cohort.y, cohort.X["arm"])
    """
    check_aligned(y=y, groups=groups)
    outcomes = as_outcomes(y)
    labels = as_groups(groups, len(outcomes))
    names = [*map(group_name, labels.categories)]
    if len(names) > _MOST_GROUPS:
        raise InputError(
            f"groups has {len(names)} labels, and a plot tells {_MOST_GROUPS} apart. Merge some."
        )
    table_height, longest = 0.2 * len(names), max(map(len, names))
    figure = canvas(figure, 6.4 + 0.06 * min(longest, 60), 4 + 1.5 * table_height)
    axes, table = figure.subplots(2, 1, sharex=True, height_ratios=(3, table_height))
    end = outcomes.time.max()
    ticks = np.asarray(MaxNLocator(8, steps=(1, 2, 5, 10)).tick_values(0, end))
    ticks = ticks[(ticks >= 0) & (ticks <= end)]
    for code, colour in zip(range(len(names)), cycle(_COLOURS)):
        own = outcomes[labels.codes == code]
        times, survival, low, high = _curve(own)
        step_curve(axes, times, survival, color=colour, linestyle=_DASHES[code // len(_COLOURS)])
        step_band(axes, times, low, high, color=colour, alpha=0.15)
        for time in ticks:
            table.text(time, code, f"{(own.time >= time).sum():,}", ha="center", va="center", color=colour)
    times, survival, *_ = _curve(outcomes)
    step_curve(axes, times, survival, color="#555555", linestyle=":")
    legend = figure.legend(
        axes.lines, [*names, "No grouping"], loc="outside upper center", ncols=4 if longest < 15 else 2
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    axes.set(xlabel="Time", ylabel="Survival", xticks=ticks, xlim=(-0.06 * end, 1.04 * end), ylim=(0, 1.02))
    axes.tick_params(labelbottom=True)
    table.set_title("Patients at risk", loc="left", fontsize="medium")
    table.set_yticks(range(len(names)), names, parse_math=False)
    table.set(ylim=(len(names) - 0.5, -0.5), frame_on=False)
    table.tick_params(length=0, labelbottom=False)
    return figure


def _curve(outcomes: Outcomes) -> tuple[Array, ...]:
    """Times from 0 to the last follow-up, the survival from each on, and the band's ends."""
    if not outcomes.event.any():
        return np.array([0, outcomes.time.max()]), *np.ones((3, 2))
    times, survival, band = kaplan_meier_estimator(outcomes.event, outcomes.time, conf_type="log-log")
    return np.append(0, times), *(np.append(1, values) for values in (survival, *band))
