"""A matplotlib figure made of equal tiles: one SVG file, whose tiles the page lays out to fit the screen."""

import io
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib.style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

from robustsurv.report.palette import INK, MUTED, RULE

POINTS = 72  # per inch; every size here is in points, as in SVG
HEADING = 26

_STYLE: dict[str, Any] = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "text.color": INK,
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans"],
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    "axes.titley": 1.0,
    "axes.labelcolor": MUTED,
    "axes.edgecolor": "#9aa3ad",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.facecolor": "none",
    "grid.color": RULE,
    "xtick.bottom": False,
    "ytick.left": False,
    "xtick.major.pad": 1,
    "ytick.major.pad": 0,
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
    "lines.linewidth": 1.5,
    "lines.markersize": 4,
    "lines.markeredgewidth": 0,
    "legend.frameon": False,
}


@dataclass(frozen=True)
class Tile:
    """A part of a drawing: its left, top, width and height, and words for a screen reader."""

    box: tuple[float, float, float, float]
    label: str


@dataclass(frozen=True)
class Drawing:
    """`name` is the file's path under ``figures/``."""

    name: str
    svg: str
    tiles: list[Tile]


@contextmanager
def house_style() -> Iterator[None]:
    """Draw inside this, so that no matplotlibrc changes the output and a ``$`` in a name stays a ``$``."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # The text stays text in the SVG, so the viewer's fonts supply what matplotlib's lack.
        warnings.filterwarnings("ignore", message="Glyph .* missing from font")
        yield


def printable(text: str, limit: int = 120) -> str:
    """Short enough for a figure, and without the control characters that XML forbids."""
    text = "".join(character if character.isprintable() else " " for character in text)
    return text if len(text) <= limit else text[: limit - 1] + "…"


class Sheet:
    """Room for `count` tiles of `size` under a title, filled row by row."""

    def __init__(
        self, title: str, count: int, columns: int = 4, size: tuple[float, float] = (204, 160)
    ) -> None:
        self.columns, self.size = min(columns, count), size
        self.width = max(self.columns * size[0], 7 * len(title))
        self.height = HEADING + math.ceil(count / self.columns) * size[1]
        self.figure = Figure(figsize=(self.width / POINTS, self.height / POINTS), dpi=POINTS)
        FigureCanvasSVG(self.figure)
        self.figure.text(6 / self.width, 1 - 16 / self.height, printable(title), size=11, weight="bold")
        self.tiles: list[Tile] = []

    def panel(
        self, title: str, margins: tuple[float, float, float, float] = (43, 21, 9, 31), label: str = ""
    ) -> Axes:
        """The next tile's axes, inside the left, top, right and bottom `margins`."""
        left, top, width, height = self._next(label or title)
        axes = self.figure.add_axes(
            (
                (left + margins[0]) / self.width,
                1 - (top + height - margins[3]) / self.height,
                (width - margins[0] - margins[2]) / self.width,
                (height - margins[1] - margins[3]) / self.height,
            )
        )
        axes.set_title(printable(title, 26))
        # Fixed places spare matplotlib from measuring every tick, which takes half of its time.
        axes.xaxis.set_label_coords(0.5, -17 / (height - margins[1] - margins[3]))
        axes.yaxis.set_label_coords(-30 / (width - margins[0] - margins[2]), 0.5)
        return axes

    def legend(self, entries: Sequence[tuple[Artist, str]]) -> None:
        """A legend as the next tile."""
        left, top, _, height = self._next("Legend: " + "; ".join(text for _, text in entries))
        columns = math.ceil(len(entries) / (height // 13))
        self.figure.legend(
            [handle for handle, _ in entries],
            [printable(text, 34 if columns == 1 else 14) for _, text in entries],
            loc="center left",
            bbox_to_anchor=((left + 4) / self.width, 1 - (top + height / 2) / self.height),
            ncols=columns,
            borderaxespad=0,
            labelspacing=0.35,
            columnspacing=1,
            handlelength=2.4,
            fontsize=9 if columns == 1 else 8,
        )

    def finish(self, name: str) -> Drawing:
        return Drawing(name, as_svg(self.figure, name), self.tiles)

    def _next(self, label: str) -> tuple[float, float, float, float]:
        row, column = divmod(len(self.tiles), self.columns)
        box = (column * self.size[0], HEADING + row * self.size[1], *self.size)
        self.tiles.append(Tile(box, label))
        return box


def as_svg(figure: Figure, name: str) -> str:
    """The same text in every run. `name` keeps its ids apart from those of a page's other drawings."""
    text = io.StringIO()
    with matplotlib.rc_context({"svg.hashsalt": name}):
        figure.savefig(text, format="svg", metadata={"Date": None, "Creator": None})
    return text.getvalue()


def leave_blank(axes: Axes, reason: str) -> None:
    axes.set(xticks=[], yticks=[], frame_on=False)
    axes.text(0.5, 0.5, reason, ha="center", va="center", color=MUTED, transform=axes.transAxes)
