"""Figures of treatment effects and their diagnostics. See `drawing` for `figure=`."""

import textwrap
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from robustsurv.analysis.arm_curves import ArmCurve
from robustsurv.analysis.balance import BALANCED, Diagnostics
from robustsurv.analysis.drawing import (
    ADJUSTMENT_COLOURS,
    ARM_COLOURS,
    ARM_DASHES,
    ARMS,
    canvas,
    step_band,
    step_curve,
)
from robustsurv.analysis.effects import Effect


def plot_survival_curves(
    curves: Sequence[ArmCurve], arms: Sequence[str] = ARMS, figure: Figure | None = None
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
    end = max(curve.times[-1] for curve in curves)
    ticks = np.asarray(MaxNLocator(9, steps=(1, 2, 5, 10)).tick_values(0, end))
    ticks = ticks[(ticks >= 0) & (ticks <= end)]
    for row, (curve, colour, dash) in enumerate(zip(curves, ARM_COLOURS, ARM_DASHES, strict=True)):
        step_curve(axes, curve.times, curve.survival, color=colour, linestyle=dash)
        step_band(axes, curve.times, curve.low, curve.high, color=colour, alpha=0.18)
        for time, number in zip(ticks, curve.at_risk(ticks), strict=True):
            table.text(time, row, f"{number:,}", ha="center", va="center", color=colour)
    for text in axes.legend(axes.lines, arms, loc="best").get_texts():
        text.set_parse_math(False)
    axes.set(xlabel="Time", ylabel="Survival", xticks=ticks, xlim=(-0.05 * end, 1.04 * end), ylim=(0, 1.02))
    axes.tick_params(labelbottom=True)
    table.set_title("Patients at risk", loc="left", fontsize="medium")
    table.set_yticks([0, 1], arms, parse_math=False)
    table.set(ylim=(1.5, -0.5), frame_on=False)
    table.tick_params(length=0, labelbottom=False)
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
    diagnostics: Diagnostics, arms: Sequence[str] = ARMS, figure: Figure | None = None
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
    for text in axes.legend(axes.patches[::-1], arms[::-1], loc="best").get_texts():
        text.set_parse_math(False)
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
