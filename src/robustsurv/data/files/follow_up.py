"""Each row's follow-up time and event."""

from datetime import date

import numpy as np
import pandas as pd

from robustsurv.data.files.dates import read_dates
from robustsurv.data.files.events import event_codes, may_be_inverted, read_events
from robustsurv.data.files.kinds import kind_of
from robustsurv.data.files.numbers import read_numbers
from robustsurv.data.files.options import CohortOptions
from robustsurv.data.files.reader import Reader
from robustsurv.data.files.text import at_rows, fold, quoted
from robustsurv.errors import InputError
from robustsurv.outcomes import Outcomes


def read_follow_up(reader: Reader, options: CohortOptions) -> pd.DataFrame:
    """`time` and `event` for the rows that have them, and `start` and `competes` if the options name any."""
    event_column = reader.find(options.event, "--event")
    if options.time:
        name = reader.find(options.time, "--time")
        if kind_of(reader.values(name)) == "dates":
            raise InputError(f'{reader.path}: column "{name}" holds dates. Name two with --start and --end.')
        rows, source = pd.DataFrame({"time": read_numbers(reader, name, follow_up=True)}), f'column "{name}"'
        values = reader.values(name)
        no_time = pd.Series(~values.stated[values.codes], rows.index)
    else:
        names = [reader.find(str(options.start), "--start"), reader.find(str(options.end), "--end")]
        start, end = read_dates(
            str(reader.path), [_date_cells(reader, n) for n in names], options.date_format
        )
        day = pd.Timedelta(days=1)
        rows = pd.DataFrame({"time": (end - start) / day, "start": (start - start.min()) / day})
        source, no_time = f'the time from "{names[0]}" to "{names[1]}"', rows["time"].isna()
    codes = _with_ticks(reader, event_codes(reader, event_column))
    problems = {
        f"{source} is missing": no_time,
        f"{source} is negative": rows["time"] < 0,
        f'column "{event_column}" is missing': codes.isna(),
    }
    known, rival = codes.notna(), None
    if options.competing_event:
        rival = _competing_column(reader, reader.find(options.competing_event, "--competing-event"))
        problems[f'column "{rival.name}" is missing'] = rival.isna()
        known &= rival.notna()
    found = [f"{problem} in {at_rows(rows.index[bad])}" for problem, bad in problems.items() if bad.any()]
    if found and not options.drop_incomplete:
        seen = "; ".join(found)
        choices = {"the file cannot be corrected, leave such rows out": {"drop_incomplete": True}}
        reader.ask(None, f"{seen[0].upper()}{seen[1:]}.", choices)
    rows = rows[(rows["time"] >= 0) & known]
    if not rows["time"].any():
        reader.stop_if_in_doubt()
        raise InputError(f"{reader.path}: no row has both an event code and a follow-up above 0 in {source}.")
    events = read_events(reader, codes[rows.index], options)
    _refuse_selective_gaps(reader, no_time, codes, codes[rows.index][events.any(axis=1)], source)
    if rival is not None:
        events["competes"] = events.get("competes", False) | (rival[rows.index].eq("1") & ~events["event"])
        if not events["competes"].any():
            raise InputError(
                f'{reader.path}: column "{rival.name}" marks no row without the event, so nothing competes. '
                "Leave --competing-event out."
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


def check_one_row_per_follow_up(
    reader: Reader, rows: pd.DataFrame, patient: pd.Series, numbers: pd.DataFrame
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
                f'{reader.path}: column "{patient.name}" repeats, and by {source} a patient\'s rows are '
                f"periods with start and stop times ({at_rows(rows.index[lasting][continued])} begin where "
                "another ends). Keep one row per patient, with the baseline values and the whole follow-up. "
                "For visits over time, see RecurrentCox in robustsurv.models."
            )


def _competing_column(reader: Reader, name: str) -> pd.Series:
    """Its codes "0" and "1", or None."""
    codes = _with_ticks(reader, event_codes(reader, name))
    if set(codes.dropna()) - {"0", "1"} or may_be_inverted(reader, codes):
        raise InputError(
            f'{reader.path}: column "{name}" holds {quoted(sorted(set(reader.text(name).dropna())))}. '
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
    unsaid = values.gaps & ~values.among(values.reading.missing)
    if codes.nunique() != 1 or not values.counts[unsaid].any():
        return codes
    blanks, ticks = values.spelt(unsaid), values.spelt(values.stated)
    other = "1" if codes.eq("0").any() else "0"
    changes = dict.fromkeys(blanks, other) | (dict.fromkeys(ticks, "1") if other == "0" else {})
    reader.ask(
        name,
        f"holds only {quoted(ticks)}, and is empty in {at_rows(values.rows(unsaid))}.",
        {
            f"an empty cell stands for {other}": {"recode": {name: changes}},
            "the outcome is unknown there": {
                "missing": [f"{name}={b}" for b in blanks],
                "drop_incomplete": True,
            },
        },
    )
    return codes.mask(codes.notna(), "0" if other == "1" else "1").fillna(other)


def _refuse_selective_gaps(
    reader: Reader, no_time: pd.Series, codes: pd.Series, events: pd.Series, source: str
) -> None:
    """A date of death is empty for the living, and a cohort without them would all die."""
    censored = codes.notna() & ~codes.isin(set(events))
    if (no_time & censored).sum() > max(2, 0.9 * censored.sum()):
        raise InputError(
            f"{reader.path}: {source} is missing in nearly every row without the event "
            f"({at_rows(codes.index[no_time & censored])}). Give them the time of their last contact."
        )
