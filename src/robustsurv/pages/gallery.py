"""Saving drawings, and putting them into the page. There each is stored once, with its tiles as windows."""

import math
import re
import zlib
from base64 import b64encode
from pathlib import Path
from xml.etree import ElementTree

from markupsafe import Markup

from robustsurv.pages.sheet import FRAME, Drawing

_GEOMETRY = ("d", "x", "y", "width", "height", "transform")
_LONG_NUMBER = re.compile(r"-?\d+\.\d{2,}")
_LINES = re.compile(r"M (-?[\d.]+\s+-?[\d.]+(?:\s+L -?[\d.]+ -?[\d.]+){2,})")
_BEFORE_COMMAND = re.compile(r" ?([A-Za-z]) ")
_LEADING_ZERO = re.compile(r"(?<!\d)0(?=\.)")
_PACKED = Markup(
    '<p class="aside" data-packed="{}"{}>This figure needs JavaScript. It is also the file {}.</p>'
)


class Gallery:
    """For the page it shrinks matplotlib's SVG: styles become shared classes, and coordinates are rounded."""

    def __init__(self, folder: Path | None = None, room: float = math.inf) -> None:
        """An empty one.

        Args:
            folder: Without one, the drawings are only in the page.
            room: So many letters of figures go into the page as they are. Later figures are compressed,
                and need ``report.js`` to be seen.
        """
        if folder:
            folder.mkdir(exist_ok=True)
        self.folder, self.room = folder, room
        self.classes: dict[str, str] = {}
        self.count = 0

    def save(self, drawing: Drawing) -> None:
        if self.folder is None:
            return
        for name, content in drawing.files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_bytes(content)

    def show(self, drawing: Drawing) -> Markup:
        """Save it, and give one ``<svg>`` per tile."""
        self.save(drawing)
        self.count += 1
        name = f"drawing{self.count}"
        group = ElementTree.Element("g", id=name)
        group.extend(self._slim(ElementTree.fromstring(drawing.files[drawing.name])))
        content = Markup(ElementTree.tostring(group, encoding="unicode"))
        window = Markup('<svg viewBox="{}" style="--points:{:g}" role="img" aria-label="{}">{}</svg>')
        reuse = Markup('<use href="#{}"/>').format(name)
        tiles = Markup().join(
            window.format(
                " ".join(f"{side:g}" for side in tile.box),
                tile.box[2],
                tile.label,
                reuse if index else content,
            )
            for index, tile in enumerate(drawing.tiles)
        )
        if self._has_room(tiles):
            return tiles
        return _PACKED.format(packed(tiles.encode()), "", f"figures/{drawing.name}")

    def image(self, svg: bytes, caption: str, file: str) -> Markup:
        """Any SVG file. As an image, its ids and styles cannot clash with the page's."""
        plain = Markup('<img src="data:image/svg+xml;base64,{}" alt="{}">').format(
            b64encode(svg).decode(), caption
        )
        if self._has_room(plain):
            return plain
        return _PACKED.format(packed(svg), Markup(' data-image="{}"').format(caption), file)

    def stylesheet(self) -> Markup:
        """The classes of every drawing so far. They hold matplotlib's styles, never a user's text."""
        return Markup("".join(f".{name}{{{style}}}" for style, name in self.classes.items()))

    def _has_room(self, figure: str) -> bool:
        self.room -= len(figure)
        return self.room >= 0

    def _slim(self, parent: ElementTree.Element) -> list[ElementTree.Element]:
        kept = []
        for element in parent:
            tag = element.tag.rpartition("}")[2]
            if tag in ("metadata", "style"):
                continue
            attributes = {key.rpartition("}")[2]: value for key, value in element.attrib.items()}
            if tag == "g":
                if not attributes.get("id", "").startswith(FRAME):
                    attributes.pop("id", None)
                if not attributes:
                    kept += self._slim(element)
                    continue
            if attributes.get("transform", "").startswith(("rotate(-0 ", "rotate(0 ")):
                del attributes["transform"]
            for key in attributes.keys() & _GEOMETRY:
                attributes[key] = _LONG_NUMBER.sub(
                    lambda number: f"{float(number[0]):.1f}",
                    _short_path(attributes[key]) if key == "d" else attributes[key],
                )
            if style := attributes.pop("style", None):
                attributes["class"] = self.classes.setdefault(style, f"s{len(self.classes)}")
            slim = ElementTree.Element(tag, attributes)
            slim.text = element.text if tag in ("text", "tspan") else None
            slim.extend(self._slim(element))
            kept.append(slim)
        return kept


def download_link(drawing: Drawing) -> Markup:
    """The link holds the SVG file itself, so it needs no script, no server and no other file."""
    link = Markup('<a class="save" download="{}" href="data:image/svg+xml;base64,{}">Save as SVG</a>')
    return link.format(drawing.name, b64encode(drawing.files[drawing.name]).decode())


def packed(content: bytes) -> str:
    """What `unpack` of ``report.js`` undoes."""
    return b64encode(zlib.compress(content)).decode()


def _short_path(path: str) -> str:
    return _BEFORE_COMMAND.sub(r"\1", " ".join(_LINES.sub(_by_steps, path).split()))


def _by_steps(lines: re.Match[str]) -> str:
    """The same line from point to point, which takes half the letters. Whole tenths add up without drift."""
    tenths = [round(10 * float(number)) for number in lines[1].replace("L", "").split()]
    steps = " ".join(
        [f"{(after - before) / 10:g}" for before, after in zip(tenths, tenths[2:], strict=False)]
    )
    return f"M{tenths[0] / 10:g} {tenths[1] / 10:g}l" + _LEADING_ZERO.sub("", steps).replace(" -", "-")
