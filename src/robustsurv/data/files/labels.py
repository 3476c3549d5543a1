"""Whether a column with value labels is read by its labels or by its codes.

An export of the same file may hold either. So the other spelling is understood too: in options, and by a
model that learns the column.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from robustsurv.data.files.cells.codebook import Codebook
from robustsurv.data.files.questions import FileQuestion
from robustsurv.data.schema import Schema
from robustsurv.data.text import MISSING, NO_NUMBER, TRUTH, canonical_level, code_key, fold, tidy
from robustsurv.data.values import PLAIN, Reading


@dataclass(frozen=True)
class Labelled:
    """A column under its codebook.

    Attributes:
        by_labels: Whether the `cells` are labels. A value without one, or a missing one, is always a code.
        shown: The label of each code in the column.
        spellings: What the cells have in place of each code, or else of each label.
        missing: The codes and labels of missing values.
        doubtful: Those of `shown` that stand among plain numbers, and may be no measurement.
    """

    cells: pd.Series
    by_labels: bool
    shown: dict[Any, str]
    spellings: dict[str, str]
    missing: list[str]
    doubtful: dict[float, str]

    @classmethod
    def of(cls, column: pd.Series, book: Codebook, wanted: bool | None, model: Schema | None) -> "Labelled":
        """`wanted` is `by_labels`, if a role settles that. The `model` is one that takes the column."""
        name, held = str(column.name), column[~column.isin(book.missing)].dropna().drop_duplicates()
        shown = {code: book.labels[code] for code in held[held.isin(book.labels)]}
        keys = set(map(code_key, book.labels.values()))
        missing = [*map(tidy, book.missing), *filter(_is_word, book.missing.values())]
        missing = [text for text in missing if code_key(text) not in keys]
        if not keys.isdisjoint(map(code_key, book.labels)) or not all(map(_is_word, book.labels.values())):
            # Where 1 is labelled "0" and 2 is labelled "1", a "1" can have only one meaning.
            return cls(book.labelled(column).mask(column.isin(book.missing)), True, shown, {}, missing, {})
        if model:
            by_labels = _model_takes_labels(model, name, book)
        else:
            by_labels = 2 * len(shown) >= len(held) if wanted is None else wanted
        if by_labels and book.labels:
            spellings = {tidy(code): label for code, label in book.labels.items()}
            by_code = book.labelled(column.dropna().drop_duplicates().sort_values()).unique()
            cells = book.labelled(column).astype(pd.CategoricalDtype(by_code))
            return cls(cells, True, shown, spellings, missing, {})
        if model and name in model.levels:
            return cls(column, False, shown, {}, missing, {})
        no_number = {code: label for code, label in book.labels.items() if fold(label) in MISSING | NO_NUMBER}
        missing += [text for code, label in no_number.items() for text in (tidy(code), label)]
        values = {code: label for code, label in shown.items() if code not in no_number}
        uses = Counter(book.labels.values())
        spellings = {label: tidy(code) for code, label in values.items() if uses[label] == 1}
        doubtful = {key: label for code, label in values.items() if isinstance(key := code_key(code), float)}
        if model and model.is_scale(name):
            low, high = model.extremes[:, model.numbers.index(name)]
            doubtful = {code: label for code, label in doubtful.items() if not low <= code <= high}
        return cls(column, False, shown, spellings, missing, {} if wanted is False else doubtful)

    def spelt(self, text: str) -> str:
        """A code or a label from the user, as the cells have it."""
        return self.spellings.get(text) or self._by_key.get(code_key(text), text)

    @cached_property
    def _by_key(self) -> dict[str | float, str]:
        return {code_key(other): own for other, own in self.spellings.items()}

    def for_a_model(self, reading: Reading) -> Reading:
        """The reading under which a table with the other spelling gives the same values."""
        changes = {other: reading.recode.get(own, own) for other, own in self.spellings.items()}
        return replace(reading, recode=changes | reading.recode)


def question_on_crossed_labels(model: Schema, name: str, column: str, book: Codebook) -> FileQuestion | None:
    """Where 0 is labelled "yes" and 1 "no", a model's levels do not show by which of the two it learnt them.

    `name` is the model's for the file's `column`.
    """
    labels = {tidy(code): label for code, label in book.labels.items()}
    yes, no = labels.get("0", ""), labels.get("1", "")
    is_crossed = [TRUTH.get(canonical_level(label)) for label in (yes, no)] == ["yes", "no"]
    if not is_crossed or _level_keys(model.levels.get(name, ())) != {"no", "yes"} or _recodes(model, name):
        return None
    choices = {
        "the model was fitted on these labels": {"recode": {column: {yes: "yes", no: "no"}}},
        "it was fitted on these codes": {"recode": {column: {yes: "no", no: "yes"}}},
    }
    return FileQuestion(
        column, f'Column "{column}" labels 0 as "{yes}" and 1 as "{no}".', choices, ranked=False
    )


def _model_takes_labels(model: Schema, name: str, book: Codebook) -> bool:
    """Another file may number the same labels differently, so codes count only if the model learnt codes."""
    recode = _recodes(model, name)
    if name not in model.levels:
        renumbered = (
            code_key(recode.get(label, code)) != code_key(code) for code, label in book.labels.items()
        )
        return bool(model.readings.get(name, PLAIN).unit) or any(renumbered)
    if any(_is_word(recode.get(tidy(code), "")) for code in book.labels):
        return True
    levels = _level_keys(model.levels[name])
    labels = (recode.get(label, label) for label in book.labels.values())
    return len(levels & _level_keys(labels)) >= len(levels & _level_keys(book.labels))


def _recodes(model: Schema, name: str) -> dict[str, str]:
    return model.readings.get(name, PLAIN).recode


def _level_keys(cells: Iterable[object]) -> set[object]:
    return {TRUTH.get(canonical_level(cell), code_key(cell)) for cell in cells}


def _is_word(text: str) -> bool:
    return bool(text) and isinstance(code_key(text), str)
