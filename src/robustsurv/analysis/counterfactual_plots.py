"""Figures of a `CounterfactualModel`. See `plots` for `figure=`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from robustsurv.analysis.counterfactuals import CounterfactualModel
from robustsurv.analysis.effects import ArmCurve
from robustsurv.analysis.plots import ARM_COLOURS, ARM_DASHES, ARM_NAMES, as_plain_text, canvas, step_curve
from robustsurv.data.columns import as_frame
from robustsurv.threat import Threat

_POINTS = 301
# About one for each pixel of the figure's width.
_MOST_BARS = 800


def plot_counterfactual_curves(
    model: CounterfactualModel,
    X: Any,
    horizon: float | None = None,
    *,
    threat: Threat | None = None,
    observed: Sequence[ArmCurve] | None = None,
    arms: Sequence[str] = ARM_NAMES,
    figure: Figure | None = None,
) -> Figure:
    """The rows' mean curve under each treatment, over the difference. Give one row for one patient.

    Args:
        model: A fitted `CounterfactualModel`.
        X: The patients' raw columns, as a model's ``fit`` takes them.
        horizon: By default, as long as both arms were followed.
        threat: Shades the guaranteed range of the difference.
        observed: Kaplan-Meier curves from `survival_curves`, to draw beside the model's.
        arms: The names of the control arm and of the treated arm.
        figure: To draw in, such as ``plt.figure()``. By default a new one that pyplot does not know.

    Returns:
        The Matplotlib figure.

    Example:
        >>> from robustsurv import Threat
        >>> from robustsurv.analysis import CounterfactualModel, plot_counterfactual_curves
        >>> from robustsurv.data.confounded import simulate_confounded
        >>> from robustsurv.models import Cox
        >>> cohort = simulate_confounded(300, confounding=0)
        >>> model = CounterfactualModel(Cox()).fit(cohort.X, cohort.y, cohort.treated)
        >>> figure = plot_counterfactual_curves(model, cohort.X[:1], 365, threat=Threat(eps=0.1))
    """
    times = np.linspace(0, model.follow_up_ if horizon is None else horizon, _POINTS)
    curves = model.average_survival(X, times)
    figure = canvas(figure, 6.4, 5)
    above, below = figure.subplots(2, 1, sharex=True, height_ratios=(2, 1))
    labels = []
    for code, (name, colour, dash) in enumerate(zip(arms, ARM_COLOURS, ARM_DASHES, strict=True)):
        above.plot(times, curves[code], color=colour, linestyle=dash, linewidth=2)
        labels.append(f"{name}, model" if observed else name)
        if observed:
            curve = observed[code]
            step_curve(above, curve.times, curve.survival, color=colour, linestyle=":", linewidth=1.2)
            labels.append(f"{name}, Kaplan-Meier")
    as_plain_text(above.legend(above.lines, labels, loc="best"))
    above.set(
        ylabel="Survival" if len(as_frame(X)) == 1 else "Mean survival", xlim=(0, times[-1]), ylim=(0, 1.02)
    )
    below.plot(times, curves.treated - curves.control, color="black")
    below.axhline(0, color="black", linewidth=0.8, linestyle=":")
    if threat is not None:
        low, high = (end.mean(axis=0) for end in model.survival_benefit_bounds(X, times, threat))
        below.fill_between(times, low, high, color="black", alpha=0.15, lw=0, label="Guaranteed range")
        below.legend(loc="best")
    below.set(xlabel="Time", ylabel="Treated minus control")
    return figure


def plot_benefit(
    model: CounterfactualModel,
    X: Any,
    horizon: float,
    *,
    threat: Threat | None = None,
    figure: Figure | None = None,
) -> Figure:
    """Every patient's RMST benefit in rising order, with its guaranteed range under `threat`.

    With more than 800 patients, neighbours share a bar, which covers all their ranges.

    Args:
        model: A fitted `CounterfactualModel`.
        X: The patients' raw columns, as a model's ``fit`` takes them.
        horizon: In the unit of `y`, and within both arms' follow-up.
        threat: How wrong the inputs may be, as a `Threat`.
        figure: To draw in, such as ``plt.figure()``. By default a new one that pyplot does not know.

    Returns:
        The Matplotlib figure.

    Example:
        >>> from robustsurv.analysis import CounterfactualModel, plot_benefit
        >>> from robustsurv.data.confounded import simulate_confounded
        >>> from robustsurv.models import Cox
        >>> cohort = simulate_confounded(300, confounding=0)
        >>> model = CounterfactualModel(Cox()).fit(cohort.X, cohort.y, cohort.treated)
        >>> figure = plot_benefit(model, cohort.X, 365)
    """
    benefit = model.rmst_benefit(X, horizon)
    order, edges = benefit.argsort(kind="stable"), np.linspace(0, 100, len(benefit) + 1)
    figure = canvas(figure, 6.4, 3.6)
    axes = figure.subplots()
    rising = benefit[np.append(order, order[-1])]
    step_curve(axes, edges, rising, color="black", lw=1.5, zorder=3, label="As recorded")
    if threat is not None:
        low, high = (end[order] for end in model.rmst_benefit_bounds(X, horizon, threat))
        bars = np.linspace(0, len(order), min(len(order), _MOST_BARS) + 1).round().astype(int)
        low, high = np.minimum.reduceat(low, bars[:-1]), np.maximum.reduceat(high, bars[:-1])
        axes.stairs(
            high, edges[bars], baseline=low, fill=True, color="#56B4E9", lw=0, label="Guaranteed range"
        )
        axes.legend(loc="upper left")
    axes.axhline(0, color="black", linewidth=0.8, linestyle=":")
    axes.use_sticky_edges = False
    axes.set(xlabel="Patients, by benefit (%)", ylabel=f"Time gained up to {horizon:g}", xlim=(0, 100))
    return figure
