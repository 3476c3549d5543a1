"""A table's columns under the user's options, and the questions that reading them raises."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from robustsurv.data.files.cells.codebook import Codebook
from robustsurv.data.files.labels import Labelled, question_on_crossed_labels
from robustsurv.data.files.options import CohortOptions, ReadingOptions
from robustsurv.data.files.questions import Answer, DoubtError, FileQuestion, as_flag
from robustsurv.data.files.source import Source, read_cells
from robustsurv.data.schema import Schema
from robustsurv.data.text import at_rows, code_key, find_column, fold, matches, quoted, tidy
from robustsurv.data.values import PLAIN, Reading, Values, readings_of, still_to_apply
from robustsurv.errors import InputError
from robustsurv.outcomes import Array

OUTCOME = "the outcome"
_REPEATED_HEADER = "repeats the header"
# Units stand in the first rows, and summaries in the last.
_FIRST, _LAST = 3, 8
_SUMMARIES = {"total", "totals", "grand total", "subtotal", "sum", "mean", "average", "median", "min", "max"}


class Reader:
    """The cells of a table. Every Series is indexed by a file's row numbers, or a dataframe's positions.

    A doubtful column is given in its likeliest reading, so that reading can go on and gather every
    question. Nothing may be used until `stop_if_in_doubt` has passed.
    """

    def __init__(
        self,
        source: Source,
        expected: Collection[str],
        options: ReadingOptions,
        model: Schema | None = None,
    ) -> None:
        """The options add to the readings of the `model` that the table is read for, if any."""
        self.source, self.options = source, options
        cells = read_cells(self.source, expected, options)
        self.cells, self.separator = cells.frame, cells.separator
        self.names = dict.fromkeys(self.cells.columns)
        self.expected = [found for name in expected for found in matches(name, self.names)]
        self.questions: list[FileQuestion] = []
        self.remarks = list(cells.remarks)
        self.rows_left_out = 0
        self.labelled: dict[str, Labelled] = {}
        label_questions = self._apply_codebooks(cells.codebooks, model)
        self.readings = self._readings(still_to_apply(model.readings if model else {}, self.cells))
        self._values: dict[str, Values] = {}
        if absent := sorted(set(options.skip_rows) - set(self.cells.index)):
            raise InputError(f"{self.source}: --skip-row: the table lacks {self._at(absent)}.")
        self.leave_out(sorted(set(options.skip_rows)), "being no patient")
        for row, seen in _odd_rows([self.values(name) for name in self.names], options.keep_rows).items():
            choices = {"it is no patient": {"skip_rows": [row]}}
            if not seen.startswith(_REPEATED_HEADER) and self._has_a_number(row):
                choices["it is one"] = {"keep_rows": [row]}
            self.ask(None, f"{self._at([row]).capitalize()} {seen}.", choices)
        self.leave_out(
            [question.likeliest["skip_rows"][0] for question in self.questions], "being no patient"
        )
        self.questions += label_questions

    def find(self, name: str, option: str) -> str:
        return find_column(name, self.names, f"{self.source}: {option}")

    def values(self, name: str) -> Values:
        if name not in self._values or self._values[name].reading is not self.readings[name]:
            self._values[name] = Values(self.cells[name], self.readings[name])
        return self._values[name]

    def text(self, name: str) -> pd.Series:
        """The cells as they were typed, without padding, and None where they are empty."""
        values = self.values(name)
        return values.series(np.array([tidy(cell) or None for cell in values.typed], dtype=object))

    def spelt(self, name: str, text: str) -> str:
        """A value that the user named, as the column has it: a label for its code, or the reverse."""
        return self.labelled[name].spelt(text) if name in self.labelled else text

    def decide(self, name: str, **decisions: Any) -> Values:
        """Add to a column's reading."""
        if (reading := replace(self.readings[name], **decisions)) != self.readings[name]:
            self.readings[name] = reading
        return self.values(name)

    def readings_for(self, names: Iterable[str]) -> dict[str, Reading]:
        """What a model is to learn. If a dataframe came from `read_table`, that is how it was read there."""
        earlier = readings_of(self.cells)
        own = {n: earlier.get(n, PLAIN) if self.readings[n] == PLAIN else self.readings[n] for n in names}
        return own | {n: column.for_a_model(own[n]) for n, column in self.labelled.items() if n in own}

    def leave_out(self, rows: Collection[int], why: str) -> None:
        if len(rows):
            self.remarks.append(f"Rows left out for {why}: {len(rows):,}.")
            self.rows_left_out += len(rows)
            self.cells, self._values = self.cells.drop(index=rows), {}
            if self.cells.empty:
                self.stop_if_in_doubt()
                raise InputError(f"{self.source}: no row is left.")

    def ask(self, column: str | None, seen: str, choices: Mapping[str, Answer], ranked: bool = True) -> None:
        """A column with two roles is read twice, and only the first answers allow for its first role."""
        seen = f'Column "{column}" {seen}' if column else seen
        if all(question.seen != seen for question in self.questions):
            self.questions.append(FileQuestion(column, seen, choices, ranked))

    def stop_if_in_doubt(self) -> None:
        if self.questions:
            raise DoubtError(self.source, self.questions)

    @cached_property
    def measured(self) -> list[str]:
        """The columns of numbers, which show how the file spells a decimal mark and a missing value."""
        return [name for name in self.names if self.values(name).kind == "numbers"]

    @cached_property
    def marks(self) -> set[str]:
        """The decimal marks that the file proves. A workbook's percentages get their point from us."""
        columns = map(self.values, self.measured)
        return set().union(*(each.marks for each in columns if self.separator or each.commonest_unit != "%"))

    @cached_property
    def gap_spellings(self) -> set[str]:
        columns = map(self.values, self.measured)
        return {word for values in columns for word in values.words[values.gaps & (values.counts > 0)]}

    @cached_property
    def meaningful_words(self) -> set[str | float]:
        """The `code_key` of each word that may be a level, or that stands in an `expected` column."""
        columns = map(self.values, {*self.expected, *(self.names.keys() - self.measured)})
        return {code_key(word) for values in columns for word in values.words[values.filled] if word}

    def _at(self, rows: Sequence[int]) -> str:
        return at_rows(pd.Index(rows, name=self.cells.index.name))

    def _has_a_number(self, row: int) -> bool:
        """Whether a row has a digit in any of the `expected` columns of numbers, if there are such."""
        cells = [
            tidy(self.cells.at[row, name]) for name in self.expected if self.values(name).kind == "numbers"
        ]
        return not cells or any(map(str.isdigit, "".join(cells)))

    def _wants_labels(self) -> dict[str, bool]:
        """The columns whose role settles whether their labels or their codes are read."""
        return {}

    def _apply_codebooks(self, books: Mapping[str, Codebook], model: Schema | None) -> list[FileQuestion]:
        if not books:
            return []
        wanted, questions = self._wants_labels(), []
        columns = model.columns if model else ()
        inputs = {found: name for name in columns for found in matches(name, self.names)}
        recoded = {found for name in self.options.recode for found in matches(name, books)}
        if model and not model.named:  # an array has only numbers
            wanted = dict.fromkeys(books, False) | wanted
        for name, book in books.items():
            taker, column = model if name in inputs else None, self.cells[name].rename(inputs.get(name, name))
            self.labelled[name] = Labelled.of(column, book, wanted.get(name), taker)
            self.cells[name] = self.labelled[name].cells
            if taker and name not in recoded:
                questions.append(question_on_crossed_labels(taker, inputs[name], name, book))
        for by_labels, how in ((True, "value labels"), (False, "codes, and not their value labels")):
            if names := [n for n, own in self.labelled.items() if own.shown and own.by_labels == by_labels]:
                self.remarks.append(f"Read by their {how}: {quoted(names)}.")
        return list(filter(None, questions))

    def _readings(self, learnt: Mapping[str, Reading]) -> dict[str, Reading]:
        readings = dict.fromkeys(self.names, PLAIN)
        readings |= {found: own for name, own in learnt.items() for found in matches(name, self.names)}
        for name, column in self.labelled.items():
            readings[name] = replace(
                readings[name], missing=list(dict.fromkeys([*readings[name].missing, *column.missing]))
            )
        for name, changes in self.options.recode.items():
            name = self.find(name, "--recode")
            changes = {self.spelt(name, old): self.spelt(name, new) for old, new in changes.items()}
            readings[name] = replace(readings[name], recode=readings[name].recode | changes)
        for option in ("missing", "real", "decimal"):
            for names, text in self._by_column(option):
                for name in names:
                    before = getattr(readings[name], option)
                    given: Any = text if option == "decimal" else [*before, self.spelt(name, text)]
                    readings[name] = replace(readings[name], **{option: given})
        return readings

    def _by_column(self, option: str) -> Iterator[tuple[Sequence[str], str]]:
        """Each entry of an option, with the columns that it is about. Those about one column come last."""
        for entry in sorted(getattr(self.options, option), key=lambda entry: "=" in entry):
            splits = [(entry[:at], entry[at + 1 :]) for at, letter in enumerate(entry) if letter == "="]
            named = [(name, text) for name, text in reversed(splits) if matches(name, self.names)]
            if (
                not named
                and splits
                and splits[0][0].strip("<>!~ ")
                and not self.cells.eq(entry).any(axis=None)
            ):
                named = splits  # a misspelt column, which `find` reports
            if named:
                yield [self.find(named[0][0], f"--{option}")], named[0][1]
            else:
                yield list(self.names), entry


class CohortReader(Reader):
    """A table with an outcome, under the options that give its columns their roles.

    Attributes:
        named: The options that name each column, such as "--drop", or `OUTCOME`.
        outcome_columns: By role (`time`, `event`, `start`, `end`, `entry`), as the table spells them.
        left_out: How many rows the options have left out, by reason.
    """

    options: CohortOptions

    def __init__(self, source: Source, options: CohortOptions, model: Schema | None = None) -> None:
        super().__init__(source, options.outcome_columns, options, model)
        self.left_out = {"They are no patients (--skip-row)": self.rows_left_out}
        self.named = self._named_columns()
        self.outcome_columns = {
            role: self.find(name, as_flag(role)) for role, name in options.outcome_roles.items()
        }
        self._keep_rows_where()

    def is_named(self, name: str, *options: str) -> bool:
        """Whether any of these options names the column."""
        return not self.named.get(name, set()).isdisjoint(options)

    @cached_property
    def beside_outcome(self) -> list[str]:
        """The columns that are no part of the outcome. The entry is known at the start, so it is one."""
        return [name for name in self.names if not self.is_named(name, OUTCOME)]

    def rough_numbers(self, names: Iterable[str]) -> pd.DataFrame:
        """Those of the columns that hold numbers, read without a question, since they are no features."""
        columns = (values for values in map(self.values, names) if values.kind == "numbers")
        numbers = {each.name: each.under(each.settled_mark() or ".")[each.codes] for each in columns}
        return pd.DataFrame(numbers, self.cells.index)

    def _wants_labels(self) -> dict[str, bool]:
        options = self.options
        wanted = dict.fromkeys(options.numbers, False)
        wanted |= dict.fromkeys([options.event, options.competing_event or "", *options.categories], True)
        return {found: labels for name, labels in wanted.items() for found in matches(name, self.names)}

    def _named_columns(self) -> dict[str, set[str]]:
        options, named = self.options, dict[str, set[str]]()
        for option, names in {
            OUTCOME: options.outcome_columns,
            "--id": [options.id] if options.id else [],
            "--drop": options.drop,
            "--keep": options.keep,
            "--category": options.categories,
            "--number": options.numbers,
            "--only": options.only,
        }.items():
            for name in names:
                named.setdefault(self.find(name, option), set()).add(option)
        if sum(OUTCOME in roles for roles in named.values()) < len(options.outcome_columns):
            raise InputError(f"{self.source}: the follow-up and each event must be different columns.")
        for name, roles in named.items():
            if "--drop" in roles:  # one that was chosen or given a type can still turn out to be a leak
                roles = roles - {"--only", "--category", "--number"}
            if {"--category", "--number"} <= roles or (
                len(roles) > 1 and roles & {OUTCOME, "--id", "--drop"}
            ):
                both = " and ".join(sorted(roles))
                raise InputError(f'{self.source}: column "{name}" cannot be both {both}.')
        return named

    def _keep_rows_where(self) -> None:
        """Keep the rows that have, in each column that is named, one of its values."""
        wanted: dict[str, list[str]] = {}
        for condition in self.options.where:
            splits = [(condition[: at.start()], condition[at.end() :]) for at in re.finditer("=", condition)]
            name, value = next((each for each in splits if matches(each[0], self.names)), splits[0])
            name = self.find(name, "--where")
            wanted.setdefault(name, []).append(self.spelt(name, value))
        for name, given in wanted.items():
            values = self.values(name)
            for value in (value for value in given if not values.spelt(values.among([value]))):
                held = quoted(values.spelt(values.filled))
                raise InputError(f'{self.source}: --where: "{name}" has no "{value}", only {held}.')
            others, chosen = values.rows(~values.among(given)), " or ".join(f'"{value}"' for value in given)
            self.leave_out(others, f'another "{name}" than {chosen}')
            self.left_out[f'Their "{name}" is not {chosen} (--where)'] = len(others)


def _odd_rows(columns: Sequence[Values], kept: Collection[int]) -> dict[int, str]:
    """Each row that is no patient, with what shows it: units, a repeated header, or a summary."""
    rows = columns[0].index
    position = np.arange(len(rows))
    edge = (position < _FIRST) | (position >= len(rows) - _LAST)
    numbers: list[Values] = []
    text: list[Values] = []
    for values in columns:
        (numbers if values.kind == "numbers" else text).append(values)

    def most(per_column: list[Array], among: Sequence[Values]) -> Array:
        """The rows in which at least two columns, and half of them, show a sign."""
        return sum(per_column, np.zeros(len(rows), int)) >= max(2, len(among) / 2)

    first = columns[0]
    no_digit = first.stated & first.where(lambda word: not any(map(str.isdigit, word)))
    labelled = _rare(no_digit[first.codes] & (first.counts[first.codes] < len(rows) / 2))
    once = [values.where(_is_summary) & (values.counts == 1) for values in text]
    named = np.any([cells[values.codes] for cells, values in zip(once, text, strict=True)], axis=0)
    blank = np.any([_blank(values) for values in columns], axis=0)
    no_text = len(text) > 1 and first is text[0] and np.all([_blank(values) for values in text], axis=0)
    fractions = sum(_only_at(edge, (values.either % 1 > 0)[values.codes]) for values in numbers)
    sums_up = (
        (labelled & blank) | named | no_text | (fractions > 1) | most(list(map(_towers, numbers)), numbers)
    )
    signs = {
        _REPEATED_HEADER: most([_spells_its_name(values) for values in columns], columns),
        "has words where the other rows have numbers": edge
        & most([_rare((values.stated & ~values.numeric)[values.codes]) for values in numbers], numbers),
        "seems to sum up the other rows": (edge & sums_up)
        | (labelled & first.where(_is_summary)[first.codes]),
    }
    found: dict[int, str] = {}
    for seen, odd in signs.items():
        for at in np.flatnonzero(odd):
            cells = [cell for values in columns[:20] if (cell := tidy(values.typed[values.codes[at]]))]
            found.setdefault(int(rows[at]), f"{seen} ({quoted(cells, 4)})")
    return {row: seen for row, seen in sorted(found.items()) if row not in kept}


def _is_summary(word: str) -> bool:
    return word.rstrip(":") in _SUMMARIES


def _rare(sign: Array) -> Array:
    """A sign that marks many rows says nothing about any of them."""
    return sign & (sign.sum() <= min(_FIRST + _LAST, len(sign) / 10))


def _only_at(edge: Array, sign: Array) -> Array:
    return _rare(sign) & (not sign[~edge].any())


def _blank(values: Values) -> Array:
    return _rare(values.gaps[values.codes])


def _spells_its_name(values: Values) -> Array:
    return values.where(fold(values.name).__eq__)[values.codes]


def _towers(values: Values) -> Array:
    """The one value, if any, that is many times every other, as a sum is."""
    numbers = np.nan_to_num(np.abs(values.either))[values.codes]
    second = np.partition(numbers, -2)[-2] if len(numbers) >= 10 else np.inf
    return (numbers > 4 * second) & (second > 0)
