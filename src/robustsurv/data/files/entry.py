"""Delayed entry: follow-up that began after time 0, as it does where the time is an age.

Nobody who had the event before their entry is in the file, so counting from 0 makes every risk too low.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from robustsurv.data.files.leaks.association import FEWEST_ROWS, beyond_chance
from robustsurv.data.files.leaks.endpoints import SHUFFLED_SHARE, STRAY_SHARE, shuffled_above
from robustsurv.data.files.numbers import read_numbers
from robustsurv.data.files.questions import Answer, merged
from robustsurv.data.files.reader import OUTCOME, CohortReader
from robustsurv.data.files.roles import withdraw_questions
from robustsurv.data.text import matches
from robustsurv.data.time_units import unit_in_name
from robustsurv.errors import InputError
from robustsurv.outcomes import name_words, names_entry

# Of the rows, which leaves room for typing errors.
_MOST = 0.9


@dataclass(frozen=True)
class PossibleEntry:
    """A column that may be the time of entry. Unless that is `likely`, it may as well be a later event's.

    Attributes:
        durations: The inputs that would be the follow-up, if it is one.
    """

    name: str
    values: pd.Series
    evidence: str
    likely: bool
    durations: Sequence[str] = ()


def read_entry(reader: CohortReader) -> pd.Series:
    """The column that ``--entry`` names, which must be on the scale of the time."""
    name, time = reader.outcome_columns["entry"], reader.outcome_columns["time"]
    place, units = f'{reader.source}: --entry: "{name}"', (unit_in_name(name), unit_in_name(time))
    if reader.is_named(name, OUTCOME):
        raise InputError(f'{place} is part of the outcome. Name the value of "{time}" at the start.')
    if (kind := reader.values(name).kind) != "numbers":
        dates = " With two dates, give --start and --end in place of --time and --entry." * (kind == "dates")
        raise InputError(f'{place} must hold numbers: the value of "{time}" when follow-up began.{dates}')
    if all(units) and units[0] != units[1]:
        raise InputError(
            f'{place} is in {units[0]} by its name, and "{time}" is in {units[1]}. Give both in one unit.'
        )
    return read_numbers(reader, name, follow_up=True)


def since(entry: pd.Series, time: pd.Series) -> pd.Series:
    """The difference without its rounding error, so that equal lengths of follow-up stay tied."""
    size = time.abs().max()
    return (time - entry).round(12 - int(np.log10(size))) if size > 0 else time - entry


def durations(numbers: pd.DataFrame, follow_up: pd.Series) -> dict[str, pd.Index]:
    """The columns that give the follow-up a second time, each with the rows that disagree."""
    if follow_up.nunique() < FEWEST_ROWS:
        return {}
    numbers = numbers.loc[follow_up.index]
    same = np.isclose(numbers.to_numpy(float), follow_up.to_numpy()[:, None], rtol=1e-6)
    return {
        name: numbers[name][~rows].dropna().index
        for name, rows in zip(numbers.columns, same.T, strict=True)
        if rows.mean() >= _MOST
    }


def ask_about_entry(
    reader: CohortReader,
    inputs: pd.DataFrame,
    unused: pd.DataFrame,
    time: pd.Series,
    model: Mapping[str, str] | None = None,
) -> tuple[PossibleEntry | None, list[str]]:
    """Ask about the likeliest time of entry, if no option has said what that column is.

    Args:
        inputs, unused: The columns that are a model's inputs, and the numbers that are not.
        model: If one is already fitted, the columns of its outcome by role, as far as it knows them.

    Returns:
        The column that was asked about, and a caution about a likely one that an option has settled.
    """
    options = reader.options
    if options.entry or not options.time:
        return None, []
    # Codes such as 0 and 6 are a category, and can be times all the same.
    levels = inputs.select_dtypes(exclude="number")
    coded = {
        name: pd.to_numeric(levels[name].astype(object), "coerce") for name in levels if names_entry(name)
    }
    numbers = pd.concat([inputs.select_dtypes("number"), pd.DataFrame(coded, time.index), unused], axis=1)
    known = matches((model or {}).get("entry", ""), numbers.columns)
    found = _entries(numbers, time, reader.outcome_columns["time"], known)
    # Of several times before the end, the earlier ones are the patient's history.
    entry = max(found, key=lambda each: (names_entry(each.name), each.values.mean()), default=None)
    if entry is None:
        return None, []
    name = entry.name
    if reader.is_named(name, "--keep", "--drop"):
        if entry.likely:
            warning = f'"{name}" may be the time of entry, but time counts from 0. If follow-up began only '
            warning += f"then, the risks here are too low: give {reader.source.as_options({'entry': name})}."
            return None, [warning]
        return None, []
    lengths = {} if model is not None else durations(numbers, since(entry.values, time))
    entry = replace(
        entry, durations=[other for other in lengths if other in inputs and other not in reader.named]
    )
    read_so, cells = withdraw_questions(reader, name)
    choices = {f"{why}{read_so}": merged([how, cells]) for why, how in _began(reader, entry, time).items()}
    # Whatever the column is, the rest of the follow-up is known only at its end.
    rest = {"drop": entry.durations} if entry.durations else {}
    if name in inputs or (model is None and not options.only):
        kept = merged([{"keep": [name]}, cells, rest])
        choices[f"all were followed from 0, and it is known then{read_so}"] = kept
    if model is None or name not in inputs:
        choices["all were followed from 0, and it is no input"] = merged([{"drop": [name]}, rest])
    seen = (
        f"may be the time of entry: {entry.evidence}. If follow-up began only then, counting it from 0 makes "
        "the risks too low. With --entry, time and --at count from there."
    )
    reader.ask(name, seen, choices, entry.likely)
    return entry, []


def _began(reader: CohortReader, entry: PossibleEntry, time: pd.Series) -> dict[str, Answer]:
    """The answers that take a column for the entry, with what its faulty rows need."""
    name, cells = entry.name, reader.values(entry.name)
    faulty, empty = int(((entry.values > time) | (entry.values < 0)).sum()), int(entry.values.isna().sum())

    def answer(meaning: str, left_out: int, **options: Any) -> dict[str, Answer]:
        if left_out:
            meaning += f", and rows without a valid entry are left out ({left_out:,})"
            options["drop_incomplete"] = True
        return {meaning: {"entry": name} | options}

    choices = answer("follow-up began there", faulty + empty)
    if blanks := cells.spelt(~cells.stated):
        at_zero = {name: dict.fromkeys(blanks, "0")}
        choices |= answer("follow-up began there, or at 0 where it is empty", faulty, recode=at_zero)
    return choices


def _entries(
    numbers: pd.DataFrame, follow_up: pd.Series, time_name: str, known: list[str]
) -> Iterator[PossibleEntry]:
    time = follow_up.to_numpy()
    # An age, or a time at which nobody ends early, does not count from the start of follow-up.
    starts_late = _names_an_age(time_name) or time.min() > np.ptp(time)
    needed = max(beyond_chance(numbers.shape[1]) ** 2 / 2, SHUFFLED_SHARE * len(time))
    for name, column in zip(numbers.columns, numbers.to_numpy(float).T, strict=True):
        values, ends = column[column >= 0], time[column >= 0]
        above, below = (values > ends).sum(), (values < ends).sum()
        if below <= len(values) / 2 or above > (1 - _MOST) * len(values):
            continue
        if (distinct := len(np.unique(values))) < 2 or np.isin(values, (0, 1)).all():
            continue
        shuffled, named = shuffled_above(np.sort(ends), values), names_entry(name)
        # An age at entry is below nearly every follow-up in days, just as a shuffled one is. So may be
        # the "left" eye's acuity, or a "delay" in treatment.
        vague = name_words(name) in (["left"], ["delay"])
        if named and (vague or (_names_an_age(name) and not _names_an_age(time_name))):
            named = above < (shuffled - FEWEST_ROWS / 2) / 4
        # The time of a later event is empty in those who have none, or equals their follow-up.
        everyone = below >= _MOST * len(time) and distinct >= FEWEST_ROWS
        evidence = f'it is above "{time_name}" in {above or "none"} of its {len(values):,} rows'
        if named or name in known:
            yield PossibleEntry(name, numbers[name], f"its name says so, and {evidence}", True)
        elif everyone and above < STRAY_SHARE * (shuffled - needed):
            evidence += f", where a shuffled column would be in {shuffled:.0f}"
            yield PossibleEntry(name, numbers[name], evidence, starts_late)


def _names_an_age(name: str) -> bool:
    return any(
        re.fullmatch(r"age(?!nt).*|(entry|enter|start|exit|end)age", word) for word in name_words(name)
    )
