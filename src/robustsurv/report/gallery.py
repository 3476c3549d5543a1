"""Saving drawings, and putting them into the page. There each is stored once, with its tiles as windows."""

import re
from pathlib import Path
from xml.etree import ElementTree

from markupsafe import Markup

from robustsurv.report.sheet import FRAME, Drawing

_GEOMETRY = ("d", "x", "y", "width", "height", "transform")
_LONG_NUMBER = re.compile(r"-?\d+\.\d{2,}")
_LINES = re.compile(r"M-?[\d.]+ -?[\d.]+(?:L-?[\d.]+ -?[\d.]+){2,}")


class Gallery:
    """For the page it shrinks matplotlib's SVG: styles become shared classes, and coordinates are rounded."""

    def __init__(self, folder: Path | None = None) -> None:
        """Without a `folder`, the drawings are only in the page."""
        if folder:
            folder.mkdir(exist_ok=True)
        self.folder = folder
        self.classes: dict[str, str] = {}
        self.count = 0

    def save(self, drawing: Drawing) -> None:
        if self.folder is None:
            return
        path = self.folder / drawing.name
        path.parent.mkdir(exist_ok=True)
        path.write_text(drawing.svg, encoding="utf-8")

    def show(self, drawing: Drawing) -> Markup:
        """Save it, and give one ``<svg>`` per tile."""
        self.save(drawing)
        self.count += 1
        name = f"drawing{self.count}"
        group = ElementTree.Element("g", id=name)
        group.extend(self._slim(ElementTree.fromstring(drawing.svg)))
        content = Markup(ElementTree.tostring(group, encoding="unicode"))
        window = Markup('<svg viewBox="{}" style="--points:{:g}" role="img" aria-label="{}">{}</svg>')
        reuse = Markup('<use href="#{}"/>').format(name)
        return Markup().join(
            window.format(
                " ".join(f"{side:g}" for side in tile.box),
                tile.box[2],
                tile.label,
                reuse if index else content,
            )
            for index, tile in enumerate(drawing.tiles)
        )

    def stylesheet(self) -> Markup:
        """The classes of every drawing so far. They hold matplotlib's styles, never a user's text."""
        return Markup("".join(f".{name}{{{style}}}" for style, name in self.classes.items()))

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
                rounded = _LONG_NUMBER.sub(lambda number: f"{float(number[0]):.1f}", attributes[key])
                attributes[key] = re.sub(r" ?([A-Za-z]) ", r"\1", " ".join(rounded.split()))
            if "d" in attributes:
                attributes["d"] = _LINES.sub(_by_steps, attributes["d"])
            if style := attributes.pop("style", None):
                attributes["class"] = self.classes.setdefault(style, f"s{len(self.classes)}")
            slim = ElementTree.Element(tag, attributes)
            slim.text = element.text if tag in ("text", "tspan") else None
            slim.extend(self._slim(element))
            kept.append(slim)
        return kept


def _by_steps(lines: re.Match[str]) -> str:
    """The same line from point to point, which takes half the letters. Whole tenths add up without drift."""
    start = lines[0].partition("L")[0]
    tenths = [round(10 * float(number)) for number in re.split("[L ]", lines[0][1:])]
    steps = " ".join(f"{(after - before) / 10:g}" for before, after in zip(tenths, tenths[2:], strict=False))
    return f"{start}l" + re.sub(r"(?<!\d)0(?=\.)", "", steps).replace(" -", "-")
