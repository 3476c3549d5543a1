"""Figures of treatment effects, importance weights and phenotypes, and the parts that they share.

Each plot returns a matplotlib `Figure` that pyplot does not know. Pass ``figure=plt.figure()`` to draw in
one that it does. Names stay text: a ``$`` starts no formula.
"""

import textwrap
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike
from sksurv.nonparametric import kaplan_meier_estimator

from robustsurv.analysis.arms import BALANCED, Diagnostics
from robustsurv.analysis.effects import ArmCurve, Effect
from robustsurv.analysis.phenotypes.groups import as_groups, group_name
from robustsurv.analysis.shift import ImportanceWeights
from robustsurv.errors import InputError
from robustsurv.outcomes import Array, Outcomes, as_outcomes, check_aligned

_MOST_COVARIATES = 12
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
_DASHES = ("-", "--", "-.", (0, (5, 1, 1, 1, 1, 1)))
_MOST_GROUPS = len(_COLOURS) * len(_DASHES)
ARM_NAMES = ("Control", "Treated")
ARM_COLOURS = ("#0072B2", "#D55E00")
ARM_DASHES = ("--", "-")
ADJUSTMENT_COLOURS = ("#999999", "#009E73")  # without weights, and with
_EXACT_STEPS = 200
# As a share of a curve's own width and height. That is under half a point in these figures.
_TOLERANCE = 0.001


def plot_survival_curves(
    curves: Sequence[ArmCurve], arms: Sequence[str] = ARM_NAMES, figure: Figure | None = None
) -> Figure:
    """The result of `survival_curves`: both curves with their bands, over the numbers at risk.

    The numbers at risk count patients, and not weights. Here and in the other plots, a curve of more than 200
    steps is drawn with fewer corners, to within a thousandth of its own width and height.

    Args:
        curves: The controls' `ArmCurve` and the treated's.
        arms: The names of the control arm and of the treated arm.
        figure: To draw in, such as ``plt.figure()``. By default a new one that pyplot does not know.

    Returns:
        The Matplotlib figure.

    Example:
        >>> from robustsurv.analysis import plot_survival_curves, survival_curves
        >>> from robustsurv.data.confounded import simulate_confounded
        >>> cohort = simulate_confounded(300)
        >>> curves = survival_curves(cohort.y, cohort.treated, n_resamples=20)
        >>> plot_survival_curves(curves, arms=("Usual care", "Drug")).savefig("curves.svg")
    """
    figure = canvas(figure, 6.4, 4.2)
    axes, table = figure.subplots(2, 1, sharex=True, height_ratios=(7, 1))
    for curve, colour, dash in zip(curves, ARM_COLOURS, ARM_DASHES, strict=True):
        step_curve(axes, curve.times, curve.survival, color=colour, linestyle=dash)
        _step_band(axes, curve.times, curve.low, curve.high, color=colour, alpha=0.18)
    as_plain_text(axes.legend(axes.lines, arms, loc="best"))
    _numbers_at_risk(axes, table, curves, arms, ARM_COLOURS, most_ticks=9, margin=0.05)
    return figure


def plot_effects(effects: Mapping[str, Mapping[str, Effect]], figure: Figure | None = None) -> Figure:
    """One panel per measure, from named results of `treatment_effects`, such as unadjusted and adjusted.

    Each shows the resamples as a histogram, over the estimate and its interval.

    Args:
        effects: Results of `treatment_effects`, by the label that each gets.
        figure: To draw in, such as ``plt.figure()``. By default a new one that pyplot does not know.

    Returns:
        The Matplotlib figure.

    Example:
        >>> from robustsurv.analysis import plot_effects, treatment_effects
        >>> from robustsurv.data.confounded import simulate_confounded
        >>> cohort = simulate_confounded(300)
        >>> effects = treatment_effects(cohort.y, cohort.treated, ["rmst"], horizon=365, n_resamples=20)
        >>> figure = plot_effects({"Unadjusted": effects})
    """
    measures = {name: effect for result in effects.values() for name, effect in result.items()}
    figure = canvas(figure, 1 + 2.3 * len(measures), 1.2 + 0.8 * len(effects))
    panels = figure.subplots(1, len(measures), sharey=True, squeeze=False)[0]
    for axes, (name, example) in zip(panels, measures.items(), strict=True):
        for row, result in enumerate(effects.values()):
            if name not in result:
                continue
            effect = result[name]
            colour = ADJUSTMENT_COLOURS[effect.adjusted]
            counts, edges = np.histogram(effect.resamples[np.isfinite(effect.resamples)], bins=25)
            heights = 0.65 * counts / max(counts.max(), 1) - row
            axes.stairs(heights, edges, baseline=-row, fill=True, color=colour, alpha=0.45)
            # An infinite end runs past every resample, and ends in an arrow.
            ends = np.clip([effect.low, effect.high], edges[0], edges[-1])
            axes.plot(ends, [-row - 0.1] * 2, color="black")
            axes.plot(effect.estimate, -row - 0.1, "o", color="black")
            for end, drawn, arrow in zip((effect.low, effect.high), ends, "<>", strict=True):
                if np.isinf(end):
                    axes.plot(drawn, -row - 0.1, arrow, color="black")
        axes.axvline(example.null, color="black", linewidth=0.8, linestyle=":")
        axes.set_xlabel(textwrap.fill(example.label, 30, break_on_hyphens=False))
    panels[0].set_yticks(0.15 - np.arange(len(effects)), list(effects), parse_math=False)
    return figure


def plot_overlap(
    diagnostics: Diagnostics, arms: Sequence[str] = ARM_NAMES, figure: Figure | None = None
) -> Figure:
    """The propensities of the treated above the axis, and of the controls below it.

    Args:
        diagnostics: The result of `propensity_diagnostics`.
        arms: The names of the control arm and of the treated arm.
        figure: To draw in, such as ``plt.figure()``. By default a new one that pyplot does not know.

    Returns:
        The Matplotlib figure.

    Example:
        >>> from robustsurv.analysis import plot_overlap, propensity_diagnostics
        >>> from robustsurv.data.confounded import simulate_confounded
        >>> cohort = simulate_confounded(300)
        >>> figure = plot_overlap(propensity_diagnostics(cohort.treated, cohort.X))
    """
    figure = canvas(figure, 6.4, 3.2)
    axes, edges = figure.subplots(), np.linspace(0, 1, 41)
    for arm, colour in enumerate(ARM_COLOURS):
        counts = np.histogram(diagnostics.propensity[diagnostics.treated == arm], edges)[0]
        axes.stairs(counts if arm else -counts, edges, fill=True, color=colour, alpha=0.75)
    as_plain_text(axes.legend(axes.patches[::-1], arms[::-1], loc="best"))
    axes.yaxis.set_major_locator(MaxNLocator(7, integer=True))
    axes.yaxis.set_major_formatter(lambda count, _: f"{abs(count):,.0f}")
    axes.set(xlabel="Propensity", ylabel="Patients", xlim=(0, 1))
    return figure


def plot_balance(diagnostics: Diagnostics, figure: Figure | None = None) -> Figure:
    """Each covariate's standardised difference before and after weighting, the largest first.

    Args:
        diagnostics: The result of `propensity_diagnostics`.
        figure: To draw in, such as ``plt.figure()``. By default a new one that pyplot does not know.

    Returns:
        The Matplotlib figure.

    Example:
        >>> from robustsurv.analysis import plot_balance, propensity_diagnostics
        >>> from robustsurv.data.confounded import simulate_confounded
        >>> cohort = simulate_confounded(300)
        >>> figure = plot_balance(propensity_diagnostics(cohort.treated, cohort.X))
    """
    balance = diagnostics.balance.sort_values("unadjusted", key=abs)
    figure = canvas(figure, 6.4, 1.3 + 0.22 * len(balance))
    axes, rows = figure.subplots(), np.arange(len(balance))
    axes.axvspan(-BALANCED, BALANCED, color="black", alpha=0.08, lw=0, label=f"Within {BALANCED:g}")
    axes.hlines(rows, balance["unadjusted"], balance["adjusted"], color="#cccccc", linewidth=1)
    for column, colour, marker in zip(("unadjusted", "adjusted"), ADJUSTMENT_COLOURS, "so", strict=True):
        axes.plot(balance[column], rows, marker, color=colour, markersize=6, label=column.capitalize())
    axes.set_yticks(rows, balance["covariate"], parse_math=False)
    axes.set_xlabel("Standardised difference, treated minus control")
    figure.legend(loc="outside upper right", ncols=3, frameon=False)
    return figure


def plot_importance_weights(weights: ImportanceWeights, figure: Figure | None = None) -> Figure:
    """How the domains overlap, what tempering costs, and the covariates that differ most.

    Args:
        weights: The result of `importance_weights`.
        figure: To draw in, such as ``plt.figure()``. By default a new one that pyplot does not know.

    Returns:
        The Matplotlib figure.

    Example:
        >>> from robustsurv.analysis import importance_weights, plot_importance_weights
        >>> from robustsurv.data.shifted import simulate_shift
        >>> drawn = simulate_shift(600, shift=0.5)
        >>> weights = importance_weights(drawn.source.X, drawn.target.X)
        >>> figure = plot_importance_weights(weights)
    """
    figure = canvas(figure, 10, 3.6)
    overlap, cost, balance = figure.subplots(1, 3)
    plain, weighted = ADJUSTMENT_COLOURS

    edges = np.histogram_bin_edges(np.append(weights.log_ratio, weights.target_log_ratio), 25)
    source, target = (
        np.histogram(r, edges)[0] / len(r) for r in (weights.log_ratio, weights.target_log_ratio)
    )
    moved = np.histogram(weights.log_ratio, edges, weights=weights.weights)[0] / len(weights.log_ratio)
    overlap.stairs(source, edges, fill=True, color=plain, alpha=0.6, label="Source")
    overlap.stairs(moved, edges, fill=True, color=weighted, alpha=0.5, label="Source, weighted")
    overlap.stairs(target, edges, color="black", linewidth=1.2, label="Target")
    overlap.set(xlabel="Log density ratio, target over source", ylabel="Share of rows")
    figure.legend(loc="outside upper left", ncols=3, frameon=False)

    powers = np.linspace(0, 1, 51)
    cost.plot(powers, [weights.tempered(power).effective_size for power in powers], color="black")
    cost.plot(weights.tempering, weights.effective_size, "o", color=weighted)
    cost.set(xlabel="Tempering", ylabel="Effective sample size", ylim=(0, None))

    table = weights.balance.sort_values("unadjusted", key=abs, kind="stable").tail(_MOST_COVARIATES)
    rows = np.arange(len(table))
    balance.axvline(0, color="black", linewidth=1.2)
    balance.hlines(rows, table["unadjusted"], table["adjusted"], color="#cccccc", linewidth=1)
    balance.plot(table["unadjusted"], rows, "s", color=plain)
    balance.plot(table["adjusted"], rows, "o", color=weighted)
    balance.set_yticks(rows, table["covariate"], parse_math=False)
    balance.set_xlabel("Source minus target, in SD")
    return figure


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
    curves = [_kaplan_meier(outcomes[labels.codes == code]) for code in range(len(names))]
    for code, (curve, colour) in enumerate(zip(curves, cycle(_COLOURS))):
        step_curve(axes, curve.times, curve.survival, color=colour, linestyle=_DASHES[code // len(_COLOURS)])
        _step_band(axes, curve.times, curve.low, curve.high, color=colour, alpha=0.15)
    pooled, across = _kaplan_meier(outcomes), 4 if longest < 15 else 2
    step_curve(axes, pooled.times, pooled.survival, color="#555555", linestyle=":")
    as_plain_text(
        figure.legend(axes.lines, [*names, "No grouping"], loc="outside upper center", ncols=across)
    )
    _numbers_at_risk(axes, table, curves, names, _COLOURS, most_ticks=8, margin=0.06)
    return figure


def _kaplan_meier(outcomes: Outcomes) -> ArmCurve:
    """With Greenwood's band."""
    follow_up = np.sort(outcomes.time)
    if not outcomes.event.any():
        return ArmCurve(np.array([0, follow_up[-1]]), np.ones(2), np.ones(2), np.ones(2), follow_up)
    times, survival, band = kaplan_meier_estimator(outcomes.event, outcomes.time, conf_type="log-log")
    survival, low, high = (np.append(1, values) for values in (survival, *band))
    return ArmCurve(np.append(0, times), survival, low, high, follow_up)


def _numbers_at_risk(
    axes: Axes,
    table: Axes,
    curves: Sequence[ArmCurve],
    names: Sequence[str],
    colours: Sequence[str],
    most_ticks: int,
    margin: float,
) -> None:
    """Label the `axes` of survival curves, and count each one's patients in the `table` below their ticks."""
    end = max(curve.times[-1] for curve in curves)
    ticks = np.asarray(MaxNLocator(most_ticks, steps=(1, 2, 5, 10)).tick_values(0, end))
    ticks = ticks[(ticks >= 0) & (ticks <= end)]
    for row, (curve, colour) in enumerate(zip(curves, cycle(colours))):
        for time, number in zip(ticks, curve.at_risk(ticks), strict=True):
            table.text(time, row, f"{number:,}", ha="center", va="center", color=colour)
    axes.set(xlabel="Time", ylabel="Survival", xticks=ticks, xlim=(-margin * end, 1.04 * end), ylim=(0, 1.02))
    axes.tick_params(labelbottom=True)
    table.set_title("Patients at risk", loc="left", fontsize="medium")
    table.set_yticks(range(len(names)), names, parse_math=False)
    table.set(ylim=(len(names) - 0.5, -0.5), frame_on=False)
    table.tick_params(length=0, labelbottom=False)


def as_plain_text(legend: Legend) -> None:
    for text in legend.get_texts():
        text.set_parse_math(False)


def canvas(figure: Figure | None, width: float, height: float) -> Figure:
    """The caller's figure, or else a new one of this size in inches."""
    figure = figure or Figure(figsize=(width, height))
    figure.set_layout_engine("constrained")
    return figure


def step_curve(axes: Axes, times: Array, values: Array, **style: Any) -> None:
    """Draw `values`, each of which holds from its time on. A long curve is drawn by its `outline`."""
    if len(times) <= _EXACT_STEPS:
        axes.step(times, values, where="post", **style)
    else:
        axes.plot(*outline(times, values).T, **style)


def _step_band(axes: Axes, times: Array, low: Array, high: Array, **style: Any) -> None:
    """Shade between two step curves."""
    axes.fill(*np.vstack([outline(times, low), outline(times, high)[::-1]]).T, linewidth=0, **style)


def outline(times: Array, values: Array) -> Array:
    """The corners of a step curve that can be seen, with shape (corners, 2).

    No corner of the whole curve is further from the line through these than a thousandth of the curve's
    size (Douglas and Peucker, 1973). matplotlib thins lines less, and filled shapes not at all.
    """
    corners = np.column_stack([np.repeat(times, 2)[1:], np.repeat(values, 2)[:-1]])
    if len(times) <= _EXACT_STEPS:
        return corners
    size = np.ptp(corners, axis=0)
    points = (corners / np.where(size > 0, size, 1)) @ np.array([1, 1j])
    kept, spans = [0, len(points) - 1], [(0, len(points) - 1)]
    while spans:
        first, last = spans.pop()
        offsets, chord = points[first:last] - points[first], points[last] - points[first]
        along = np.clip((offsets / chord).real, 0, 1) if chord else 0
        distances = np.abs(offsets - along * chord)
        if distances.max() > _TOLERANCE:
            furthest = first + int(distances.argmax())
            kept.append(furthest)
            spans += [(first, furthest), (furthest, last)]
    return corners[sorted(kept)]
