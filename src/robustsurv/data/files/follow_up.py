"""Each row's follow-up time and event. Of two numbers in a date, it never guesses which is the month."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from itertools import product

import numpy as np
import pandas as pd

from robustsurv.data.files.entry import read_entry, since
from robustsurv.data.files.events import (
    NOTHING_HAPPENED,
    event_coder,
    event_codes,
    may_be_inverted,
    read_events,
)
from robustsurv.data.files.numbers import read_numbers
from robustsurv.data.files.questions import Answer
from robustsurv.data.files.reader import CohortReader, Reader
from robustsurv.data.text import at_rows, fold, quoted
from robustsurv.errors import InputError
from robustsurv.outcomes import Outcomes

_NEARLY_ALL = 0.9
# All that pandas 2 can hold. pandas 3 would turn 9999-12-31 into 8,000 years of follow-up.
_YEARS = (1678, 2261)
_ORDERS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%y %m %d", "%d %b %Y", "%d %b %y")
_DAYS = (
    *(order.replace(" ", mark) for order, mark in product(_ORDERS, ("/", ".", "-", " "))),
    *("%d%b%Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"),
)
_DATE_FORMATS = ("ISO8601", *(day + hour for hour, day in product(("", " %H:%M", " %H:%M:%S"), _DAYS)))


def read_follow_up(reader: CohortReader) -> pd.DataFrame:
    """`time` and `event` for the rows that have them, and `start`, `entry` and `competes` if they are named.

    The time counts from any entry.
    """
    options, columns = reader.options, reader.outcome_columns
    event_column = columns["event"]
    if options.time:
        name = columns["time"]
        if reader.values(name).kind == "dates":
            raise InputError(
                f'{reader.source}: column "{name}" holds dates. Name two with --start and --end.'
            )
        rows, origin = pd.DataFrame({"time": read_numbers(reader, name, follow_up=True)}), f'column "{name}"'
        values = reader.values(name)
        no_time = pd.Series(~values.stated[values.codes], rows.index)
        # A word may be asked about, but no answer turns it into a time.
        blank = no_time | values.series(values.where(lambda word: not any(map(str.isdigit, word))))
    else:
        names = [columns["start"], columns["end"]]
        start, end = _read_dates(
            str(reader.source), [_date_cells(reader, n) for n in names], options.date_format
        )
        day = pd.Timedelta(days=1)
        rows = pd.DataFrame({"time": (end - start) / day, "start": (start - start.min()) / day})
        origin, no_time = f'the time from "{names[0]}" to "{names[1]}"', rows["time"].isna()
        blank = no_time
    codes = _with_ticks(reader, event_codes(reader, event_column))
    problems = {
        f"{origin} is missing": no_time,
        f"{origin} is negative": rows["time"] < 0,
        f'column "{event_column}" is missing': codes.isna(),
    }
    known, rival = codes.notna() & (rows["time"] >= 0), None
    timeless = blank | (rows["time"] <= 0)
    # Before the codes are read, since they are read from the rows that have a time.
    _refuse_selective_gaps(reader, timeless, codes, _whole_outcomes(reader, timeless, codes), origin)
    if options.time and _whole_outcomes(reader, rows["time"].isna(), codes).sum() > 2:
        _keep_coded_times(reader, name)
    if options.entry:
        entry = rows["entry"] = read_entry(reader)
        problems |= _entry_problems(reader, entry, rows["time"], name)
        rows["time"], origin = since(entry, rows["time"]), f'the time from "{entry.name}" to "{name}"'
        known &= (entry >= 0) & (rows["time"] >= 0)
    if options.competing_event:
        rival = _competing_column(reader, columns["competing_event"])
        problems[f'column "{rival.name}" is missing'] = rival.isna()
        known &= rival.notna()
    found = [f"{problem} in {at_rows(rows.index[bad])}" for problem, bad in problems.items() if bad.any()]
    if found and not options.drop_incomplete:
        seen = "; ".join(found)
        choices = {"the file cannot be corrected, leave such rows out": {"drop_incomplete": True}}
        reader.ask(None, f"{seen[0].upper()}{seen[1:]}.", choices)
    rows = rows[known]
    if not rows["time"].any():
        reader.stop_if_in_doubt()
        raise InputError(
            f"{reader.source}: no row has both an event code and a follow-up above 0 in {origin}."
        )
    events = read_events(reader, codes[rows.index], options)
    censored = codes.notna() & ~codes.isin(set(codes[rows.index][events.any(axis=1)]))
    _refuse_selective_gaps(reader, timeless, codes, censored, origin)
    if options.entry:
        at_once = int(rows["time"].eq(0).sum())
        reader.remarks.append(
            f'Time counts from entry: follow-up is "{name}" less "{entry.name}", and so is every horizon.'
            + f" Rows that end at their entry, and stay with a follow-up of 0: {at_once:,}." * bool(at_once)
        )
    if rival is not None:
        events["competes"] = events.get("competes", False) | (rival[rows.index].eq("1") & ~events["event"])
        if not events["competes"].any():
            raise InputError(
                f'{reader.source}: column "{rival.name}" marks no row without the event, so nothing '
                "competes. Leave --competing-event out."
            )
        reader.remarks.append(
            f'"{rival.name}" competes with the event. It is taken to have come at the end of the follow-up, '
            "or after the event in a row that has both."
        )
    return rows.assign(**events)


def as_read(rows: pd.DataFrame) -> Outcomes:
    """The outcomes in what `read_follow_up` gave."""
    competes = rows["competes"].to_numpy(bool) if "competes" in rows else None
    return Outcomes.of_flags(rows["time"].to_numpy(float), rows["event"].to_numpy(bool), competes)


def may_compete(reader: Reader, name: str) -> bool:
    """Whether ``--competing-event`` takes the column."""
    return _marks_plainly(reader, event_codes(reader, name))


def _marks_plainly(reader: Reader, codes: pd.Series) -> bool:
    return set(codes.dropna()) <= {"0", "1"} and not may_be_inverted(reader, codes)


def _entry_problems(reader: Reader, entry: pd.Series, time: pd.Series, name: str) -> dict[str, pd.Series]:
    values, early = reader.values(str(entry.name)), time < entry
    if early.mean() > 0.5:
        raise InputError(
            f'{reader.source}: --entry: "{entry.name}" is above "{name}" in {early.sum():,} of '
            f'{len(early):,} rows. If "{name}" already counts from entry, leave --entry out. Otherwise give '
            "both on one scale, such as the ages at entry and at the end."
        )
    return {
        f'column "{entry.name}" is missing': values.series(~values.stated),
        f'column "{entry.name}" is negative': entry < 0,
        f'column "{name}" ends before the entry "{entry.name}"': early,
    }


def _competing_column(reader: Reader, name: str) -> pd.Series:
    """Its codes "0" and "1", or None."""
    codes = _with_ticks(reader, event_codes(reader, name))
    if not _marks_plainly(reader, codes):
        raise InputError(
            f'{reader.source}: column "{name}" holds {quoted(sorted(set(reader.text(name).dropna())))}. '
            "--competing-event takes a column in which 1 or yes plainly means that the competing event "
            "happened. Rename or --recode it, or give such rows a --competing-value in the event's column."
        )
    return codes


def _date_cells(reader: Reader, name: str) -> pd.Series:
    values = reader.values(name)
    cells = np.array([cell if isinstance(cell, date) else fold(cell) for cell in values.cells], dtype=object)
    cells[~values.stated] = None
    return values.series(cells)


def _with_ticks(reader: Reader, codes: pd.Series) -> pd.Series:
    """One code and blanks is a column of ticks. Leaving its blanks out would leave out all the censored."""
    name, values = str(codes.name), reader.values(str(codes.name))
    unstated = values.gaps & ~values.among(values.reading.missing)
    if codes.nunique() != 1 or not values.counts[unstated].any():
        return codes
    blanks, ticks = values.spelt(unstated), values.spelt(values.stated)
    other = "1" if codes.eq("0").any() else "0"
    changes = dict.fromkeys(blanks, other) | (dict.fromkeys(ticks, "1") if other == "0" else {})
    choices: dict[str, Answer] = {f"an empty cell stands for {other}": {"recode": {name: changes}}}
    if other == "0":  # beside a 0, no event would be left
        choices["the outcome is unknown there"] = {
            "missing": [f"{name}={blank}" for blank in blanks],
            "recode": {name: dict.fromkeys(ticks, "1")},
            "drop_incomplete": True,
        }
    reader.ask(
        name, f"holds only {quoted(ticks)}, and is empty in {at_rows(values.rows(unstated))}.", choices
    )
    return codes.mask(codes.notna(), "0" if other == "1" else "1").fillna(other)


def _whole_outcomes(reader: CohortReader, timeless: pd.Series, codes: pd.Series) -> pd.Series:
    """The rows of the codes that have no time, if those were named, or leave only one code."""
    lacks = timeless.groupby(codes).mean() > _NEARLY_ALL
    given = [*reader.options.event_values, *reader.options.censor_values]
    named = lacks.index.isin([*map(event_coder(reader, str(codes.name)), given)])
    return codes.isin(lacks.index[lacks if (~lacks).sum() == 1 else lacks & named & ~lacks.all()])


def _keep_coded_times(reader: Reader, name: str) -> None:
    """Where all of one outcome have a time such as 9999, leaving those rows out is no answer."""
    for at, question in enumerate(reader.questions):
        choices = {why: answer for why, answer in question.choices.items() if "missing" not in answer}
        if question.column == name and len(choices) < len(question.choices):
            seen = (
                " These are nearly all rows of one outcome. If that is no time, give them their last contact."
            )
            reader.questions[at] = replace(question, seen=question.seen + seen, choices=choices, ranked=False)


def _refuse_selective_gaps(
    reader: Reader, timeless: pd.Series, codes: pd.Series, outcome: pd.Series, origin: str
) -> None:
    """A date of death is empty for the living, and a cohort without them would all die."""
    gaps, name = timeless & outcome, str(codes.name)
    if gaps.sum() <= max(2, _NEARLY_ALL * outcome.sum()):
        return
    cells = sorted(set(reader.text(name)[gaps].fillna("")))
    zero = codes[gaps].eq("0").all() and not may_be_inverted(reader, codes)
    living = zero or all(NOTHING_HAPPENED.search(fold(cell)) for cell in cells)
    others = {other: reader.values(other) for other in reader.measured}
    filled = {other: values.series(values.numeric) for other, values in others.items()}
    fillers = [
        other for other, has in filled.items() if has[gaps].mean() > _NEARLY_ALL > has[~gaps].mean() + 0.4
    ]
    who = "the living, or those without the event," if living else "the rows of one outcome"
    raise InputError(
        f'{reader.source}: {who} have no time: {origin} has none where "{name}" is {quoted(cells)} '
        f"({at_rows(codes.index[gaps])}). Leaving them out would make every risk wrong. In the file, give "
        "each row the time of its event, or else of its last contact."
        + f" {quoted(fillers)} may hold that for these rows."
        * bool(fillers)
    )


def _read_dates(place: str, columns: Sequence[pd.Series], date_format: str | None) -> list[pd.Series]:
    """Dates or their text as timestamps. A column that could be read in two ways follows the other."""
    readings = [_readings(place, column, date_format) for column in columns]
    shared = set.intersection(*map(set, readings))
    dates = []
    for column, own in zip(columns, readings, strict=True):
        first, *others = [name for name in own if name in shared] or own
        for other in others:
            if (differ := own[first].ne(own[other]) & column.notna()).any():
                raise InputError(
                    f'{place}: column "{column.name}" could be {first} or {other} '
                    f'("{column[differ].iloc[0]}" in {at_rows(column.index[differ][:1])}). '
                    f"Say which, e.g. --date-format '{first}'."
                )
        dates.append(own[first])
    return dates


def _readings(place: str, column: pd.Series, date_format: str | None) -> dict[str, pd.Series]:
    """The column under each format that fits all of it."""
    typed = column.map(lambda cell: isinstance(cell, date)).astype(bool)
    text = column[column.notna() & ~typed].astype(str).str.upper()
    known = _timestamps(column.where(typed))
    _refuse_far_dates(place, column[typed & known.isna()])
    if text.empty:
        return {"ISO8601": known}
    readings, fewest, nearest = {}, text, "ISO8601"
    for name in [date_format] if date_format else _DATE_FORMATS:
        with suppress(ValueError, re.error):  # a format that is not one fits nothing
            if _parse(text.head(20), name).notna().any():
                parsed = _parse(text, name)
                if parsed.isna().sum() < len(fewest):
                    fewest, nearest = text[parsed.isna()], name
                if parsed.notna().all():
                    readings[name] = known.fillna(parsed)
    if not readings:
        in_a_usual_year = _parse(fewest.str.replace(r"\d{4}", "2001", n=1, regex=True), nearest)
        _refuse_far_dates(place, fewest[in_a_usual_year.notna()])
        raise InputError(
            f'{place}: column "{column.name}" must hold dates in one format, but has '
            f"{quoted(fewest.unique(), 3)} in {at_rows(fewest.index)}. Correct them, or name the format, "
            "e.g. --date-format '%d/%m/%Y'. For a follow-up that is a number, use --time."
        )
    return readings


def _parse(text: pd.Series, name: str) -> pd.Series:
    if name == "ISO8601":  # pandas would also take a bare year, or a number that resembles one
        text = text.where(text.str.match(r"\d{4}-\d\d?-\d|\d{8}$"))
    return _timestamps(text, name)


def _timestamps(cells: pd.Series, date_format: str | None = None) -> pd.Series:
    dates = pd.to_datetime(cells, format=date_format, errors="coerce", utc=True)
    return dates.where(dates.dt.year.between(*_YEARS)).dt.as_unit("us")


def _refuse_far_dates(place: str, cells: pd.Series) -> None:
    if len(cells):
        raise InputError(
            f'{place}: column "{cells.name}" has {quoted(cells.map(str).unique(), 3)} in '
            f"{at_rows(cells.index)}, which is no date of a follow-up. Correct it in the file. Where it "
            "stands for a follow-up that has not ended, give the date of the last contact."
        )
