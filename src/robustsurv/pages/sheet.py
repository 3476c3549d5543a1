"""A matplotlib figure made of equal tiles: an SVG whose tiles the page lays out, or PDFs for a paper."""

import hashlib
import io
import math
import re
import unicodedata
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import PurePosixPath
from typing import Any, Literal

import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.patches import Polygon
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Bbox
from numpy.typing import ArrayLike

from robustsurv.pages.palette import INK, MUTED, RULE

POINTS = 72  # per inch; every size here is in points, as in SVG
HEADING = 26
FRAME = "frame"  # starts the id of each part that tiles share

Box = tuple[float, float, float, float]
Margins = tuple[float, float, float, float]
# A tile that shares its axes: those, their position in this tile, and what only this tile shows.
_Repeat = tuple[Axes, Box, list[Artist]]
_MARGINS = (43, 21, 9, 31)
_TITLE_LETTER = 6.2
LINE = 12  # from one line of a title or a label to the next
_WORD = re.compile(r"[^ _/-]+[ _/-]*|[ _/-]+")
_MOST_LETTERS = 240

_STYLE: dict[str, Any] = {
    "svg.fonttype": "none",
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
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

    box: Box
    label: str


@dataclass(frozen=True)
class Drawing:
    """`name` is the SVG's path under ``figures/``. `files` holds that file, its PDFs or both, by path."""

    name: str
    files: dict[str, bytes]
    tiles: list[Tile]


@contextmanager
def house_style(form: Literal["svg", "pdf", "both"] = "svg") -> Iterator[None]:
    """Draw inside this, so that no matplotlibrc changes the output and a ``$`` in a name stays a ``$``.

    Args:
        form: What a `Sheet` becomes. ``"both"`` draws it once, and leaves the heading out of the PDF.
    """
    with matplotlib.style.context(["default", _STYLE, {"savefig.format": form}]), warnings.catch_warnings():
        # The text stays text in the SVG, so the viewer's fonts supply what matplotlib's lack.
        warnings.filterwarnings("ignore", message="Glyph .* missing from font")
        yield


def printable(text: str, limit: int = 120) -> str:
    """Short enough for a figure, and without the control characters that XML forbids."""
    text = "".join(character if character.isprintable() else " " for character in text)
    return text if len(text) <= limit else text[: limit - 1] + "…"


def wrapped(text: str, room: float, title: bool = False) -> list[str]:
    """The lines of an axis' label, or of a tile's `title`, in `room` points. A name may break at a ``_``."""
    words = _WORD.findall(printable(text, _MOST_LETTERS))
    parts = [part for word in words for part in ([word] if text_width(word, title) <= room else word)]

    def filled(width: float) -> list[str]:
        lines = [""]
        for part in parts:
            if lines[-1] and text_width((lines[-1] + part).rstrip(), title) > width:
                lines.append("")
            lines[-1] += part
        return [line.strip() for line in lines]

    # Of the ways that take the fewest lines, the narrowest leaves no word alone on the last.
    return min((filled(room * tenths / 10) for tenths in range(5, 11)), key=len)


def text_width(text: str, title: bool = False) -> float:
    """In points."""
    return sum(_letter_width(letter, title) for letter in text)


@cache
def _letter_width(letter: str, title: bool) -> float:
    """In DejaVu Sans, the widest of the common fonts. It lacks the square letters of East Asia."""
    font = FontProperties(family="DejaVu Sans", weight="bold" if title else "normal", size=10 if title else 9)
    if unicodedata.east_asian_width(letter) in "WF":
        return font.get_size_in_points()
    between, without = (
        text_to_path.get_text_width_height_descent(t, font, False)[0] for t in (f"|{letter}|", "||")
    )
    return between - without


class Sheet:
    """Room for `count` tiles of `size` under a title, filled row by row."""

    def __init__(
        self, title: str, count: int, columns: int = 4, size: tuple[float, float] = (204, 160)
    ) -> None:
        self.columns, self.size = min(columns, count), size
        self.width = max(self.columns * size[0], 6 + 1.1 * text_width(printable(title), title=True) + 6)
        self.height = HEADING + math.ceil(count / self.columns) * size[1]
        self.figure = Figure(figsize=(self.width / POINTS, self.height / POINTS), dpi=POINTS)
        FigureCanvasSVG(self.figure)
        self.tiles: list[Tile] = []
        self._form = matplotlib.rcParams["savefig.format"]
        self._tile_of: dict[Artist, int] = {}
        self._heading = self._text(6, 16, printable(title), size=11, weight="bold")
        self._frames: dict[Callable[[Axes], None], tuple[Axes, Box]] = {}
        self._copies: list[tuple[Axes, str]] = []
        self._shifts: list[str] = []
        self._repeats: list[_Repeat] = []

    def panel(self, title: str, margins: Margins = _MARGINS, label: str = "") -> Axes:
        """The next tile's axes, inside the left, top, right and bottom `margins`."""
        return self._axes(self._titled(title, margins, label), margins)

    @contextmanager
    def repeat(
        self, prepare: Callable[[Axes], None], title: str, margins: Margins = _MARGINS, label: str = ""
    ) -> Iterator[Axes]:
        """As `panel`, but all tiles with an equal `prepare` share one set of axes, whose limits it must fix.

        Ticks take most of matplotlib's time, so they are drawn once. `finish` copies them to each tile, and
        moves there what was drawn inside this block.
        """
        box = self._titled(title, margins, label)
        if self._form == "pdf":  # which cannot be edited afterwards
            prepare(axes := self._axes(box, margins))
            yield axes
            return
        if prepare not in self._frames:
            self._frames[prepare] = self._axes(box, margins), box
            prepare(self._frames[prepare][0])
        axes, home = self._frames[prepare]
        earlier = set(axes.get_children())
        yield axes
        own = [artist for artist in axes.get_children() if artist not in earlier]
        self._repeats.append((axes, self._position(box, margins), own))
        if box != home:
            shift = f'transform="translate({box[0] - home[0]:g} {box[1] - home[1]:g})"'
            self._copies.append((axes, shift))
            for artist in own:
                artist.set_gid(f"moved{len(self._shifts)}")
                self._shifts.append(shift)

    def blank(self, title: str, reason: str, margins: Margins = _MARGINS, label: str = "") -> None:
        """A tile with nothing to draw."""
        left, top, width, height = self._titled(title, margins, label)
        self._text(left + width / 2, top + height / 2, reason, ha="center", va="center", color=MUTED)

    def legend(self, entries: Sequence[tuple[Artist, str]]) -> None:
        """A legend as the next tile."""
        left, top, _, height = self._next("Legend: " + "; ".join(text for _, text in entries))
        columns = math.ceil(len(entries) / (height // 12))
        legend = self.figure.legend(
            [handle for handle, _ in entries],
            [printable(text, 34 if columns == 1 else 19) for _, text in entries],
            loc="center left",
            bbox_to_anchor=((left + 4) / self.width, 1 - (top + height / 2) / self.height),
            ncols=columns,
            borderaxespad=0,
            labelspacing=0.3,
            columnspacing=1,
            handlelength=2.4,
            fontsize=9 if columns == 1 else 8,
        )
        self._tile_of[legend] = len(self.tiles) - 1

    def finish(self, name: str, alone: Mapping[int, str] | None = None) -> Drawing:
        """`alone` names, by position, the tiles that are figures by themselves. Each gets a PDF too."""
        stem = PurePosixPath(name).with_suffix("")
        if self._form != "pdf":
            files = {name: self._svg(name).encode()}
            if self._form == "both":
                files[f"{stem}.pdf"] = self._tiles_as_pdf()
            return Drawing(name, files, self.tiles)
        files = {f"{stem}.pdf": as_pdf(self.figure)}
        files |= {f"{stem}/{own}.pdf": self._alone(index) for index, own in (alone or {}).items()}
        return Drawing(name, files, self.tiles)

    def _tiles_as_pdf(self) -> bytes:
        """Journals set a figure's title themselves, and its bold font would take a third of the time."""
        for artist in (self._heading, *(each for axes, _, own in self._repeats for each in (axes, *own))):
            artist.set_visible(False)
        self.figure.add_artist(_Repeated(self._repeats))
        size = (self.columns * self.size[0] / POINTS, (self.height - HEADING) / POINTS)
        return as_pdf(self.figure, Bbox.from_bounds(0, 0, *size))

    def _alone(self, index: int) -> bytes:
        """One tile, with any legend to its right."""
        left, top, width, height = self.tiles[index].box
        for artist, tile in self._tile_of.items():
            artist.set_visible(tile == index or isinstance(artist, Legend))
            if isinstance(artist, Legend):
                place = (left + width) / self.width, 1 - (top + height / 2) / self.height
                artist.set_bbox_to_anchor(place, self.figure.transFigure)
        return as_pdf(self.figure, "tight")

    def _svg(self, name: str) -> str:
        prefix = f"{FRAME}{hashlib.sha256(name.encode()).hexdigest()[:8]}-"
        ids: dict[Artist, str] = {}
        copies = []
        for axes, shift in self._copies:
            for part in (axes.xaxis, axes.yaxis, axes.spines["left"], axes.spines["bottom"]):
                part.set_gid(ids.setdefault(part, f"{prefix}{len(ids)}"))
                copies.append(f'<use xlink:href="#{ids[part]}" {shift}/>')
        svg = re.sub(
            r'<g id="moved(\d+)"',
            lambda found: f"<g {self._shifts[int(found[1])]}",
            as_svg(self.figure, name),
        )
        # Before the first axes, so that they lie under every line.
        return svg.replace('<g id="axes_1">', "".join(copies) + '<g id="axes_1">')

    def _titled(self, title: str, margins: Margins, label: str) -> Box:
        """The title takes as many lines as the top margin holds."""
        box = self._next(label or title)
        room, most = box[2] - margins[0], max(int(margins[1] // LINE), 1)
        lines = wrapped(title, room, title=True) if title else []
        if len(lines) > most:
            lines = [_shortened(title, int(room / _TITLE_LETTER))]
        for place, text in enumerate(lines, start=1 - len(lines)):
            self._text(
                box[0] + margins[0], box[1] + margins[1] - 6 + LINE * place, text, size=10, weight="bold"
            )
        return box

    def _text(self, left: float, top: float, text: str, **style: Any) -> Artist:
        drawn = self.figure.text(left / self.width, 1 - top / self.height, text, **style)
        self._tile_of[drawn] = len(self.tiles) - 1
        return drawn

    def _position(self, box: Box, margins: Margins) -> Box:
        """Of a tile's axes, as matplotlib takes it."""
        left, top = box[0] + margins[0], box[1] + margins[1]
        width, height = box[2] - margins[0] - margins[2], box[3] - margins[1] - margins[3]
        return left / self.width, 1 - (top + height) / self.height, width / self.width, height / self.height

    def _axes(self, box: Box, margins: Margins) -> Axes:
        axes = self.figure.add_axes(self._position(box, margins))
        self._tile_of[axes] = len(self.tiles) - 1
        # Fixed places spare matplotlib from measuring every tick.
        axes.xaxis.set_label_coords(0.5, -17 / axes.bbox.height)
        axes.yaxis.set_label_coords(-30 / axes.bbox.width, 0.5)
        return axes

    def _next(self, label: str) -> Box:
        row, column = divmod(len(self.tiles), self.columns)
        box = (column * self.size[0], HEADING + row * self.size[1], *self.size)
        self.tiles.append(Tile(box, label))
        return box


class _Repeated(Artist):
    """Draws shared axes at each of their tiles, with that tile's own artists. All are hidden otherwise."""

    def __init__(self, repeats: Sequence[_Repeat]) -> None:
        super().__init__()
        self.repeats = repeats

    def draw(self, renderer: RendererBase) -> None:
        for axes, position, own in self.repeats:
            shown = [axes, *own]
            axes.set_position(position)
            for artist in shown:
                artist.set_visible(True)
            axes.draw(renderer)
            for artist in shown:
                artist.set_visible(False)


def _shortened(title: str, letters: int) -> str:
    """Cut in the middle, since titles that start alike differ at their ends."""
    title, end = printable(title, len(title)), letters // 2
    return title if len(title) <= letters else f"{title[: letters - end - 1]}…{title[-end:]}"


def as_svg(figure: Figure, name: str) -> str:
    """The same text in every run. `name` keeps its ids apart from those of a page's other drawings."""
    text = io.StringIO()
    with matplotlib.rc_context({"svg.hashsalt": name}):
        figure.savefig(text, format="svg", metadata={"Date": None, "Creator": None})
    return text.getvalue()


def as_pdf(figure: Figure, box: Bbox | Literal["tight"] | None = None) -> bytes:
    """The same bytes in every run. The page is the `box` in inches, or all that is drawn and no more."""
    content = io.BytesIO()
    figure.savefig(content, format="pdf", bbox_inches=box, pad_inches=0.03, metadata={"CreationDate": None})
    return content.getvalue()


def leave_blank(axes: Axes, reason: str) -> None:
    axes.set(xticks=[], yticks=[], frame_on=False)
    axes.text(0.5, 0.5, reason, ha="center", va="center", color=MUTED, transform=axes.transAxes)


def line(axes: Axes, x: ArrayLike, y: ArrayLike, **style: Any) -> None:
    """As `Axes.plot`."""
    axes.add_artist(Line2D(x, y, **style))


def shade(axes: Axes, x: ArrayLike, low: ArrayLike, high: ArrayLike, colour: str, alpha: float) -> None:
    """As `Axes.fill_between`, with a gap where either edge is missing."""
    edges = np.array([x, low, high], dtype=float).T
    for stretch in np.ma.clump_unmasked(np.ma.masked_invalid(edges.sum(axis=1))):
        outline = np.concatenate([edges[stretch, :2], edges[stretch, ::2][::-1]])
        axes.add_artist(Polygon(outline, facecolor=colour, edgecolor="none", alpha=alpha))
