"""An additive model as one figure, with a panel for each variable."""

import math

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullFormatter

from robustsurv.models.additive.effects import Effects

_COLOUR = "#0072B2"
_ACROSS = 4
_PANEL_INCHES = 2.6, 2.3
# Labels of more letters than this in all are turned, so that they do not collide.
_LETTERS_ACROSS = 24


def plot_effects(effects: Effects, names: list[str], figure: Figure | None) -> Figure:
    """See `AdditiveCox.plot_curves`. Names stay text: a ``$`` starts no formula."""
    across = min(len(names), _ACROSS)
    down = math.ceil(len(names) / across)
    figure = figure or Figure(figsize=(across * _PANEL_INCHES[0] + 0.5, down * _PANEL_INCHES[1]))
    figure.set_layout_engine("constrained")
    panels = figure.subplots(down, across, sharey=True, squeeze=False).ravel()
    for axes, name in zip(panels, names, strict=False):
        axes.axhline(1, color="#999999", linewidth=0.8)
        if effects.is_category(name):
            _draw_levels(axes, effects.levels(name))
        else:
            _draw_curve(axes, effects, name)
        axes.set_title(name, parse_math=False, fontsize="medium")
        axes.spines[["top", "right"]].set_visible(False)
    for axes in panels[len(names) :]:
        axes.remove()
    first = panels[0]
    first.set_yscale("log")
    low, high = first.get_ylim()
    first.set_ylim(min(low, 0.45), max(high, 2.2))
    first.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 300 else (1,)))
    first.yaxis.set_major_formatter(FormatStrFormatter("%g"))
    first.yaxis.set_minor_formatter(NullFormatter())
    figure.supylabel("Hazard ratio", fontsize="medium")
    return figure


def _draw_curve(axes: Axes, effects: Effects, name: str) -> None:
    curve, deciles = effects.curve(name), effects.deciles(name)
    axes.fill_between(curve["value"], curve["low"], curve["high"], color=_COLOUR, alpha=0.2, linewidth=0)
    axes.plot(curve["value"], curve["hazard_ratio"], color=_COLOUR)
    axes.vlines(deciles, 0, 0.05, color="#444444", linewidth=0.8, transform=axes.get_xaxis_transform())


def _draw_levels(axes: Axes, levels: pd.DataFrame) -> None:
    places, labels = range(len(levels)), list(levels["value"])
    axes.vlines(places, levels["low"], levels["high"], color=_COLOUR)
    fill = ["white" if reference else _COLOUR for reference in levels["reference"]]
    axes.scatter(places, levels["hazard_ratio"], s=22, facecolors=fill, edgecolors=_COLOUR, zorder=3)
    crowded = len(labels) * (1 + max(map(len, labels))) > _LETTERS_ACROSS
    size = min(10, 150 / len(labels))
    axes.set_xticks(places, labels, parse_math=False, rotation=90 * crowded, fontsize=size)
    axes.set_xlim(-0.6, len(levels) - 0.4)
