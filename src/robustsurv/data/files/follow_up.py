"""Each row's follow-up time and event."""

import numpy as np
import pandas as pd

from robustsurv.data.files.dates import read_dates
from robustsurv.data.files.options import CohortOptions
from robustsurv.data.files.spelling import NO_NUMBER, TRUTH, as_number, canonical_level
from robustsurv.data.files.table import Table
from robustsurv.data.files.text import at_rows, fold, quoted, tidy
from robustsurv.errors import InputError

_WAY_OUT = "Correct the file, or leave such rows out with --drop-incomplete."


def read_follow_up(table: Table, options: CohortOptions) -> pd.DataFrame:
    """`time` and `event`, and `start` if dates were given. Only `drop_incomplete` leaves a row out."""
    event_column = table.find(options.event, "--event")
    if options.time:
        name = table.find(options.time, "--time")
        if table.kind(name) == "dates":
            raise InputError(f'{table.path}: column "{name}" holds dates. Name two with --start and --end.')
        rows, source = pd.DataFrame({"time": table.numbers(name)}), f'column "{name}"'
    else:
        names = [table.find(str(options.start), "--start"), table.find(str(options.end), "--end")]
        start, end = read_dates(str(table.path), [_date_cells(table, n) for n in names], options.date_format)
        day = pd.Timedelta(days=1)
        rows = pd.DataFrame({"time": (end - start) / day, "start": (start - start.min()) / day})
        source = f'the time from "{names[0]}" to "{names[1]}"'
    codes = _event_codes(table, event_column)
    problems = {
        f"{source} is missing": rows["time"].isna(),
        f"{source} is negative": rows["time"] < 0,
        f'column "{event_column}" is missing': codes.isna(),
    }
    found = [f"{problem} in {at_rows(rows.index[bad])}" for problem, bad in problems.items() if bad.any()]
    if found and not options.drop_incomplete:
        raise InputError(f"{table.path}: {'; '.join(found)}. {_WAY_OUT}")
    rows = rows[(rows["time"] >= 0) & codes.notna()]
    if not rows["time"].any():
        raise InputError(f"{table.path}: no row has both an event code and a follow-up above 0 in {source}.")
    return rows.assign(event=_events(table, codes[rows.index], options.event_values))


def check_one_row_per_follow_up(
    table: Table, rows: pd.DataFrame, patient: pd.Series, numbers: pd.DataFrame
) -> None:
    """Refuse start-stop data: rows of a patient that each begin where another ends.

    Read as separate follow-ups from time 0, they would count the same time at risk again and again.
    """
    repeated = patient.duplicated(keep=False)
    later_rows = patient.duplicated().sum()
    if not later_rows:
        return
    time = rows["time"]
    # The other column is the start of a period that ends at `time`, or its end, or the start of its length.
    periods = [(f'"{name}"', numbers[name], time) for name in numbers]
    periods += [(f'"{name}"', time, numbers[name]) for name in numbers]
    periods += [(f'"{name}"', numbers[name], numbers[name] + time) for name in numbers]
    if "start" in rows:
        periods += [("the dates", rows["start"], rows["start"] + time + gap) for gap in (0, 1)]
    for source, start, stop in periods:
        lasting = repeated & (stop > start)
        starts, stops = (
            pd.MultiIndex.from_arrays([patient[lasting], t[lasting].round(6)]) for t in (start, stop)
        )
        continued = starts.isin(stops)
        if np.sum(continued) > 0.8 * later_rows:
            raise InputError(
                f'{table.path}: column "{patient.name}" repeats, and by {source} a patient\'s rows are '
                f"periods with start and stop times ({at_rows(rows.index[lasting][continued])} begin where "
                "another ends). Keep one row per patient, with the baseline values and the whole follow-up. "
                "For visits over time, see RecurrentCox in robustsurv.models."
            )


def _date_cells(table: Table, name: str) -> pd.Series:
    values = table.values(name)
    return values.map(lambda cell: tidy(cell) if isinstance(cell, int | float) else cell, na_action="ignore")


def _event_codes(table: Table, name: str) -> pd.Series:
    values = table.values(name)
    # "none" is a common way to say that nothing happened.
    return values.where(~values.isin(NO_NUMBER - {"none"}), None).map(_code, na_action="ignore")


def _code(cell: object) -> str:
    numbers = [as_number(fold(cell), mark) for mark in ".,"]
    return next((tidy(number) for number in numbers if not np.isnan(number)), canonical_level(cell))


def _events(table: Table, codes: pd.Series, event_values: list[str]) -> pd.Series:
    place, counts = f'{table.path}: column "{codes.name}"', codes.value_counts()
    truth = codes.map(TRUTH)
    if event_values:
        given = {_code(value) for value in event_values}
        if truth.notna().all():
            codes, given = truth, {TRUTH.get(value, value) for value in given}
        if absent := sorted(given - set(codes)):
            raise InputError(f"{place} has no {quoted(absent)}, only {quoted(sorted(counts.index))}.")
        return codes.isin(given)
    if truth.isna().any():
        other = counts[~counts.index.isin(TRUTH)].index[-1]
        raise InputError(
            f"{place} holds {quoted(sorted(counts.index))} "
            f'("{other}" in {at_rows(codes.index[codes == other])}). '
            "Say which codes are the event with --event-value CODE. All others count as censored."
        )
    if (truth == "no").all():
        raise InputError(f"{place} has no events: every row is censored. Check --event.")
    return truth == "yes"
