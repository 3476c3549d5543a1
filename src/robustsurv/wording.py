"""Lists, counts, numbers, names and paragraphs, as messages and pages write them."""

import itertools
import re
import textwrap
from collections.abc import Container, Iterable

WIDTH = 110
_PLURAL_UNITS = ("hours", "days", "weeks", "months", "years")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def significant(value: float, digits: int) -> float:
    """Rounded to so many significant digits, so that it prints with no more."""
    return float(f"{value:.{digits}g}")


def duration(time: float, unit: str | None) -> str:
    """Such as ``60 months``, ``1 year``, or ``time 60`` if the unit is not known."""
    number = f"{time:g}" if time < 1e6 else f"{time:.0f}"
    if unit is None:
        return f"time {number}"
    return f"{number} {unit[:-1] if time == 1 and unit in _PLURAL_UNITS else unit}"


def listed(names: Iterable[str], limit: int | None = None, word: str = "and") -> str:
    """``a, b and c``, with those beyond `limit` only counted."""
    names = list(names)
    if limit and len(names) > limit + 1:
        names = [*names[:limit], f"{len(names) - limit:,} more"]
    return f" {word} ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def unused_name(name: str, taken: Container[str], joint: str = "_") -> str:
    """The `name`, or if that is `taken`, the first of ``name_2``, ``name_3`` and so on that is not."""
    names = (f"{name}{joint}{number}" if number > 1 else name for number in itertools.count(1))
    return next(each for each in names if each not in taken)


def one_line(text: str) -> str:
    """Without line breaks or the control characters that a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]+", " ", text)


def paragraph(text: str, indent: str = "") -> str:
    """Wrapped for a terminal. `indent` starts the first line, such as a bullet."""
    return textwrap.fill(
        text, WIDTH, initial_indent=indent, subsequent_indent=" " * len(indent), break_on_hyphens=False
    )
