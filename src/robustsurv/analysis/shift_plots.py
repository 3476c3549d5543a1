"""The figure of importance weights. See `drawing` for `figure=`."""

import numpy as np
from matplotlib.figure import Figure

from robustsurv.analysis.drawing import ADJUSTMENT_COLOURS, canvas
from robustsurv.analysis.shift import ImportanceWeights

_MOST_COVARIATES = 12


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
