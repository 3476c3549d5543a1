"""What the analyses' figures share.

Each plot returns a matplotlib `Figure` that pyplot does not know. Pass ``figure=plt.figure()`` to draw in
one that it does. Names stay text: a ``$`` starts no formula.
"""

from matplotlib.figure import Figure

ARMS = ("Control", "Treated")
ARM_COLOURS = ("#0072B2", "#D55E00")
ARM_DASHES = ("--", "-")
ADJUSTMENT_COLOURS = ("#999999", "#009E73")  # without weights, and with


def canvas(figure: Figure | None, width: float, height: float) -> Figure:
    """The caller's figure, or else a new one of this size in inches."""
    figure = figure or Figure(figsize=(width, height))
    figure.set_layout_engine("constrained")
    return figure
