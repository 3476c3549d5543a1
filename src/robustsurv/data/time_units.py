"""The unit of follow-up time: as a user spells it, as a column's name states it, and in days."""

import re

from robustsurv.errors import InputError

_DAYS = {"hours": 1 / 24, "days": 1.0, "weeks": 7.0, "months": 365.25 / 12, "years": 365.25}
_SHORT = {"hours": ("hrs",), "weeks": ("wk", "wks"), "months": ("mo", "mos", "mths"), "years": ("yr", "yrs")}
_SPELLINGS = {word: unit for unit in _DAYS for word in (unit, unit[:-1], *_SHORT.get(unit, ()))}
# Plain as the value of an option, but not in a name, where "hr" may be a hormone receptor and "d" a death.
_LETTERS = {"h": "hours", "hr": "hours", "d": "days", "w": "weeks", "y": "years"}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_COUNT = re.compile(r"\d+|one|two|three|five|ten")


def as_unit(word: str) -> str:
    """Hours, days, weeks, months or years for any spelling of them. Another word, such as cycles, is kept."""
    text = " ".join(word.split())
    if not text:
        raise InputError("The time unit is empty. Give a word, such as days, months or years.")
    return (_SPELLINGS | _LETTERS).get(text.lower(), text)


def days_in(unit: str | None) -> float | None:
    """The length of `unit` in days, or None if it has none. A year has 365.25, and a month a twelfth."""
    return _DAYS.get(as_unit(unit)) if unit else None


def unit_in_name(column: str | None) -> str | None:
    """The unit that a time column's name plainly states, as ``os_months`` and ``futimeYears`` do.

    A unit after a number is a length of time: ``time_5years`` is cut at five years, and may be in days.
    """
    words = [word.lower() for word in _WORD.findall(column or "")]
    units = {
        _SPELLINGS.get(word) or next((unit for unit in _DAYS if word.endswith(unit)), None)
        for before, word in zip(["", *words], words, strict=False)
        if not _COUNT.fullmatch(before)
    } - {None}
    return units.pop() if len(units) == 1 else None
