"""One colour, marker and dash per method, the same in every figure and every run."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any

INK = "#1b1f24"
MUTED = "#59636e"
RULE = "#e3e6ea"


@dataclass(frozen=True)
class Look:
    colour: str
    marker: str
    dashed: bool = False

    @property
    def line(self) -> dict[str, Any]:
        """Options for `Axes.plot`."""
        return {"color": self.colour, "marker": self.marker, "linestyle": "--" if self.dashed else "-"}


# Okabe and Ito's colours for the exponential networks, as far as they go, then Paul Tol's and a few more.
# No palette keeps this many apart for every reader, so markers and dashes tell them apart too.
_FIXED = {
    "baseline": Look("#E69F00", "o"),
    "noise": Look("#56B4E9", "v"),
    "fgsm": Look("#009E73", "^"),
    "pgd": Look("#CC79A7", "s"),
    "sawar": Look("#0072B2", "D"),
    "sawar_tuned": Look("#00A5C8", "P"),
    "sawar_chord": Look("#004466", "s"),
    "separation": Look("#D55E00", "*"),
    "ibp": Look("#000000", "o"),
    "mtl_ibp": Look("#666633", "v"),
    "cox_clipped": Look("#7A5195", "X", dashed=True),
    "cox": Look("#332288", "P", dashed=True),
    "cox_categories": Look("#8877DD", "s", dashed=True),
    "cox_split": Look("#5544AA", "v", dashed=True),
    "additive": Look("#EE8866", "^", dashed=True),
    "additive_clipped": Look("#B5651D", "v", dashed=True),
    "additive_separation": Look("#CC1122", "D", dashed=True),
    "boosting": Look("#88BB22", "o", dashed=True),
    "dsm": Look("#882255", "X", dashed=True),
    "deep_cox": Look("#44AA99", "<", dashed=True),
    "dcm": Look("#AA4499", ">", dashed=True),
    "logistic_hazard": Look("#0099BB", "H", dashed=True),
    "deephit": Look("#663300", "*", dashed=True),
    "rsf": Look("#117733", "p", dashed=True),
    "weibull": Look("#999933", "h", dashed=True),
    "kaplan_meier": Look("#808080", "d", dashed=True),
    "aalen_johansen": Look("#606060", "d", dashed=True),
}
_SPARE_COLOURS = ("#CC6677", "#6699CC", "#EE3377", "#225555", "#997700")
_SPARE_MARKERS = "sD^PXo"


def looks(methods: Sequence[str]) -> dict[str, Look]:
    """Methods without a fixed look take the spare ones in the order given."""
    spare = map(Look, cycle(_SPARE_COLOURS), cycle(_SPARE_MARKERS))
    return {method: _FIXED.get(method) or next(spare) for method in methods}
