"""Which columns cannot be features, and which of them says who the patient is."""

import re

import numpy as np
import pandas as pd

from robustsurv.data.files.cells import UNNAMED
from robustsurv.data.files.table import Table
from robustsurv.data.files.text import quoted
from robustsurv.errors import InputError

IDENTIFIER = "an identifier"
ROW_INDEX = "a saved row index"
# Fewer rows than this can be in order, or all differ, by chance.
ENOUGH_ROWS = 20
FEWEST_VALUES = 10

_PERSON = r"(patient|pat|pt|subject|subj|usubj|participant|person|record|case|study)"
_PATIENT_NAME = re.compile(rf"p?id|mrn|patient|subject|participant|{_PERSON} ?(id|no|nr|num|number|code|key)")
_IDENTIFIER_WORDS = {"id", "identifier", "uuid", "guid", "mrn", "ssn", "barcode", "accession", "phone"}
_INDEX_NAMES = {"index", "row", "rownames", "row names", "row number", "x", "obs", "level 0"}
_TEXT_WORDS = {"name", "surname", "initials", "address", "email", "note", "notes", "comment", "comments"}


def why_no_feature(table: Table, name: str) -> str | None:
    """The reason to leave a column out, or None if it can be a feature."""
    plain = table.plain_numbers(name)
    values = (table.values(name) if plain is None else plain).dropna()
    distinct, words = values.nunique(), _words(name)
    if distinct == 0:
        return "empty"
    if distinct == 1:
        spellings = table.text(name)[values.index].value_counts()
        if (spellings >= max(FEWEST_VALUES, len(values) / 10)).sum() > 1 and table.kind(name) == "text":
            raise InputError(
                f'{table.path}: column "{name}" has {quoted(spellings.index)}, which differ only in case. '
                "If they are different levels, rename them with --recode COLUMN OLD NEW; if not, --drop it."
            )
        return "has only one value"
    if distinct > 2 and (_PATIENT_NAME.fullmatch(" ".join(words)) or _IDENTIFIER_WORDS.intersection(words)):
        return IDENTIFIER
    if name.startswith(UNNAMED):
        return ROW_INDEX if distinct == len(table.cells) else "has no name"
    if len(values) < min(FEWEST_VALUES, len(table.cells) / 2):
        return f"has fewer than {FEWEST_VALUES} values"
    kind = table.kind(name)
    if kind == "dates":
        return "dates"
    if kind == "numbers":
        return _counter(table.numbers_or_nan(name)[values.index].to_numpy(), " ".join(words) in _INDEX_NAMES)
    return _text(values.astype(str), bool(_TEXT_WORDS.intersection(words)))


def patient_column(table: Table, dropped: dict[str, str]) -> str | None:
    """The identifier that says who the patient is, if there is one. A centre's has too few values."""
    candidates = {}
    for name in (name for name, reason in dropped.items() if reason == IDENTIFIER):
        values = table.values(name)
        named = _PATIENT_NAME.fullmatch(" ".join(_words(name))) is not None
        fewest = min(ENOUGH_ROWS, len(values) / 10) if named else len(values) / 10
        if values.nunique() > fewest and 2 * values.count() > len(values):
            # One that repeats comes first, so that a number per visit does not hide the patient's.
            candidates[name] = (not values.dropna().duplicated().any(), not named, values.nunique())
    return min(candidates, key=lambda name: candidates[name], default=None)


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def _counter(numbers: np.ndarray, named_index: bool) -> str | None:
    """Whole numbers that count rows or patients rather than measure anything."""
    if not (numbers % 1 == 0).all():
        return None
    distinct = np.unique(numbers)
    steps = np.diff(numbers)
    consecutive = distinct[-1] - distinct[0] == len(distinct) - 1
    if len(distinct) == len(numbers) and (len(numbers) >= ENOUGH_ROWS or named_index):
        if named_index or (steps > 0).all():
            return ROW_INDEX
        long_codes = distinct[0] >= 1e5 and len(f"{distinct[0]:.0f}") == len(f"{distinct[-1]:.0f}")
        return IDENTIFIER if consecutive or (long_codes and (distinct % 10).any()) else None
    numbered = consecutive and distinct[0] in (0, 1) and (steps >= 0).all()
    return IDENTIFIER if numbered and len(distinct) >= max(ENOUGH_ROWS, len(numbers) / 10) else None


def _text(values: pd.Series, named_text: bool) -> str | None:
    distinct = pd.Series(values.unique())
    share, many = len(distinct) / len(values), len(distinct) >= ENOUGH_ROWS
    sentences = distinct.str.count(" ").median() >= 3
    if (named_text and (many or share > 0.2 or sentences)) or (sentences and many and share > 0.1):
        return "free text"
    if distinct.str.fullmatch(r"\S*\d\S*").all() and many and share >= 0.2:
        return IDENTIFIER
    if len(distinct) >= FEWEST_VALUES and share >= 0.5:
        return "free text" if sentences else IDENTIFIER
    return None
