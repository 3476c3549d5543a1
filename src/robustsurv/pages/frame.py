"""What every page can use in its templates, and the cutting of tables that are wider than paper."""

from collections.abc import Sequence
from pathlib import Path
from types import CodeType
from typing import ClassVar

from jinja2 import BytecodeCache, Environment, FileSystemLoader, StrictUndefined
from jinja2.bccache import Bucket

# In ems of a printed table's type, as base.css sets them: the room on A4, a cell's padding and its limit.
_ROOM, _PADDING, _WIDEST = 63, 0.8, 14
# A digit of DejaVu Sans, the widest of the common system fonts.
_LETTER = 0.64


def parts_on_paper(rows: Sequence[Sequence[object]], naming: int = 1) -> list[list[int]]:
    """The columns of each part. A cell can wrap, so it needs room for its longest word.

    Args:
        rows: The cells of the head and the body.
        naming: So many leading columns tell the rows apart. Every part repeats them, up to half its width.
    """
    widths = [_width(column) for column in zip(*rows, strict=True)]
    repeated = [
        column for column in range(min(naming, len(widths))) if sum(widths[: column + 1]) <= _ROOM / 2
    ]
    parts = [list(repeated)]
    for column in range(len(repeated), len(widths)):
        if sum(widths[each] for each in parts[-1]) + widths[column] > _ROOM:
            parts.append(list(repeated))
        parts[-1].append(column)
    return parts


def _width(cells: Sequence[object]) -> float:
    letters = max((len(word) for cell in cells for word in str(cell).split()), default=0)
    return min(letters * _LETTER + _PADDING, _WIDEST)


class _Compiled(BytecodeCache):
    """Each page has an environment of its own, but a template is compiled once in a process."""

    codes: ClassVar[dict[tuple[str, str], CodeType | None]] = {}

    def load_bytecode(self, bucket: Bucket) -> None:
        bucket.code = self.codes.get((bucket.key, bucket.checksum))

    def dump_bytecode(self, bucket: Bucket) -> None:
        self.codes[bucket.key, bucket.checksum] = bucket.code


def page_environment(templates: Path) -> Environment:
    """Each of the `templates` extends ``base.html``, and takes tables and figures from ``elements.html``."""
    environment = Environment(
        loader=FileSystemLoader([templates, Path(__file__).parent / "templates"]),
        autoescape=True,
        bytecode_cache=_Compiled(),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(parts_on_paper=parts_on_paper)
    return environment
