"""Whose each row is, and whether the rows are one follow-up each: no copies, periods or kinds of event."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from itertools import permutations

import numpy as np
import pandas as pd

from robustsurv.data.files.entry import PossibleEntry, ask_about_entry
from robustsurv.data.files.questions import Answer
from robustsurv.data.files.reader import CohortReader
from robustsurv.data.files.roles import IDENTIFIER, PATIENT, ROW_INDEX
from robustsurv.data.text import at_rows, quoted
from robustsurv.data.values import FEW_LEVELS
from robustsurv.errors import InputError
from robustsurv.outcomes import name_words, names_entry

_NUMBERING = (ROW_INDEX, IDENTIFIER, PATIENT)
_KIND = re.compile(
    r"(e|ev|evt|event|fail(ure)?|outcome|endpoint)(type|kind|name|code)|event|endpoint|outcome|param(cd)?"
)
_ENDPOINT = re.compile(r"\b(os|[pdre]fs|dss|ttp|death|relapse|recurrence|progression)\b")
# Fewer patients than this can have their times in one order by chance.
_FEWEST_PATIENTS = 20


@dataclass(frozen=True)
class CheckedRows:
    """What `check_rows` found.

    Attributes:
        kept: Whether each row stays. The others repeat an earlier one.
        patient: A number for each kept row's patient.
        entry: The column that was asked about as the time of entry.
        cautions: Sentences on what may make the results wrong.
    """

    kept: pd.Series
    patient: pd.Series
    entry: PossibleEntry | None
    cautions: list[str]


def check_rows(
    reader: CohortReader,
    rows: pd.DataFrame,
    inputs: pd.DataFrame,
    unused: dict[str, str],
    id_column: str | None,
    model_outcome: dict[str, str] | None = None,
) -> CheckedRows:
    """The checks that a cohort passes whether a model is to be fitted on it or judged by it.

    Args:
        rows: What `read_follow_up` gave.
        inputs: The model's columns, under the table's names.
        unused: The other columns, each with the reason.
        model_outcome: If a model is already fitted, the columns of its outcome by role, as far as it knows.
    """
    patient = _number_patients(reader, id_column, rows)
    kept = ~_find_copies(reader, inputs, rows, unused)
    patient, time = patient[kept], rows["time"][kept]
    cautions = _ask_about_event_kinds(reader, inputs, time, patient)
    # Sorted by time, a row's number stays below it, as an entry does. So only a name speaks for such.
    others = reader.rough_numbers(
        name for name, why in unused.items() if why not in _NUMBERING or names_entry(name)
    )
    entry, from_zero = ask_about_entry(reader, inputs[kept], others[kept], time, model_outcome)
    return CheckedRows(kept, patient, entry, cautions + from_zero)


def _number_patients(reader: CohortReader, id_column: str | None, rows: pd.DataFrame) -> pd.Series:
    """A number for each row's patient."""
    if id_column is None:
        return pd.Series(np.arange(len(rows)), rows.index)
    # As typed: an identifier may be "NA" or 999.
    ids, values = reader.text(id_column).str.lower(), reader.values(id_column)
    if ids.isna().any() and reader.options.id:
        raise InputError(
            f'{reader.source}: column "{id_column}" is empty in {at_rows(ids.index[ids.isna()])}. '
            "Give every row its patient."
        )
    if not reader.options.id and values.counts[values.gaps].max() > 1:
        ids = ids.mask(values.series(values.gaps))
    ids = ids.where(ids.notna(), ids.index.to_series())
    patient = pd.Series(pd.factorize(ids)[0], rows.index, name=id_column)
    if patient.duplicated().any():
        _refuse_periods(reader, rows, patient)
    return patient


def _refuse_periods(reader: CohortReader, rows: pd.DataFrame, patient: pd.Series) -> None:
    """Refuse start-stop data: rows of a patient that each begin where another ends.

    Read as separate follow-ups from time 0, they would count the same time at risk again and again.
    """
    repeated, later_rows = patient.duplicated(keep=False).to_numpy(), patient.duplicated().sum()
    time, table = rows["time"].to_numpy(), reader.rough_numbers(reader.beside_outcome)
    numbers = dict(zip((f'"{name}"' for name in table), table.to_numpy(float).T, strict=True))
    # The other column is the start of a period that ends at `time`, or its end, or the start of its length.
    periods = [(name, other, time) for name, other in numbers.items()]
    periods += [(name, time, other) for name, other in numbers.items()]
    periods += [(name, other, other + time) for name, other in numbers.items()]
    if "start" in rows:
        days = rows["start"].to_numpy()
        periods += [("the dates", days, days + time + gap) for gap in (0, 1)]
    for source, start, stop in periods:
        lasting = repeated & (stop > start)
        # A complex number holds a patient and a time as one key.
        starts, stops = (patient.to_numpy()[lasting] + 1j * t[lasting].round(6) for t in (start, stop))
        continued = np.isin(starts, stops)
        if np.sum(continued) > 0.8 * later_rows:
            raise InputError(
                f'{reader.source}: column "{patient.name}" repeats, and by {source} a patient\'s rows are '
                f"periods with start and stop times ({at_rows(rows.index[lasting][continued])} begin where "
                "another ends). Keep one row per patient, with the baseline values and the whole follow-up. "
                "For visits over time, see RecurrentCox in robustsurv.models."
            )


def _find_copies(
    reader: CohortReader, features: pd.DataFrame, rows: pd.DataFrame, dropped: dict[str, str]
) -> pd.Series:
    """The rows to leave out because they repeat an earlier one in all but a number of their own."""
    others = {name: reader.text(name) for name in dropped}
    own = [name for name, cells in others.items() if dropped[name] in _NUMBERING and cells.is_unique]
    compared = [features, rows, *(cells for name, cells in others.items() if name not in own)]
    identified = any(dropped[name] != ROW_INDEX for name in own)
    copies, doubtful = _repeated_rows(
        pd.concat(compared, axis=1, ignore_index=True), rows["time"], identified
    )
    if reader.options.repeats == "keep" or not (doubtful or reader.options.repeats):
        return copies & False
    seen = f"{copies.sum():,} of {len(copies):,} rows repeat an earlier one"
    seen += f" ({at_rows(rows.index[copies])})."
    if reader.options.repeats is None:
        choices = {
            "they were entered twice": {"repeats": "drop"},
            "they are other patients": {"repeats": "keep"},
        }
        reader.ask(None, seen, choices)
    elif copies.any():
        reader.remarks.append(f"{seen} They are left out.")
    return copies


def _repeated_rows(table: pd.DataFrame, time: pd.Series, own_identifiers: bool) -> tuple[pd.Series, bool]:
    """Which rows copy an earlier one, and whether there are too many of them for chance.

    Where each row has its own identifier, a few rows that agree in all else are no evidence.
    """
    alike = pd.util.hash_pandas_object(table, index=False)
    times = alike.value_counts()
    if len(times) >= 20 and (passes := np.gcd.reduce(times.to_numpy())) > 1:
        # The whole table is repeated. Patients who are alike by nature stay.
        return alike.groupby(alike).cumcount() >= alike.map(times) // passes, True
    copies = alike.duplicated()
    if not copies.any():
        return copies, False
    agree = [(table[name][~copies].value_counts(dropna=False, normalize=True) ** 2).sum() for name in table]
    by_chance = np.prod(agree) * len(table) ** 2 / 2
    # Columns go together, so real rows coincide more often than independent ones would.
    margin = len(table) / 20 if own_identifiers else min(len(table) / 20, 1e4 * by_chance)
    # So do the patients who were all followed to the study's end.
    return copies, copies[time != time.mode()[0]].sum() > 10 * by_chance + margin


def _ask_about_event_kinds(
    reader: CohortReader, inputs: Collection[str], time: pd.Series, patient: pd.Series
) -> list[str]:
    """Ask about a column that seems to say which kind of event each of a patient's rows is about.

    Returns:
        A caution instead, if an option has said that the rows are to be pooled.
    """
    if patient.duplicated(keep=False).mean() < 0.5:
        return []
    names = (name for name in reader.beside_outcome if _holds_kinds(reader, name, time, patient))
    if (name := next(names, None)) is None:
        return []
    values = reader.values(name)
    kinds = sorted(reader.text(name).groupby(values.series(values.levels())).first())
    answers: dict[str, Answer] = {f'you ask about "{kind}"': {"where": [f"{name}={kind}"]} for kind in kinds}
    seen = (
        f'has {quoted(kinds)}, and the rows of one "{patient.name}" differ in it. If these are kinds of '
        "event, such as recurrence and death, one risk for all rows mixes them."
    )
    if reader.is_named(name, "--keep", "--drop"):
        option = reader.source.as_options({"where": [f"{name}={kinds[-1]}"]})
        return [f'"{name}" {seen} To take one kind, give {option}.']
    answers["all rows are about the same event"] = {"keep" if name in inputs else "drop": [name]}
    reader.ask(name, seen, answers, ranked=False)
    return []


def _holds_kinds(reader: CohortReader, name: str, time: pd.Series, patient: pd.Series) -> bool:
    """Two eyes are rows of one patient too. But they have no such names, and either can fail first."""
    values = reader.values(name)
    if not 2 <= values.filled.sum() <= FEW_LEVELS:
        return False
    codes, kinds = pd.factorize(values.levels())
    kind = codes[values.codes[values.index.get_indexer(patient.index)]]
    known = kind >= 0
    first = np.unique(patient.to_numpy()[known] * len(kinds) + kind[known], return_index=True)[1]
    if known.sum() - len(first) > 0.02 * known.sum():
        return False
    rows = pd.DataFrame({"patient": patient, "kind": kinds[kind], "time": time})[known].iloc[first]
    times = rows.pivot(index="patient", columns="kind", values="time")
    named = _KIND.fullmatch("".join(name_words(name))) or any(map(_ENDPOINT.search, times.columns))
    return bool((times.count(axis=1) > 1).mean() > 0.3 and (named or _in_order(times)))


def _in_order(times: pd.DataFrame) -> bool:
    """Whether one kind never ends after another, as recurrence never follows death."""
    for first, second in permutations(times.to_numpy().T, 2):
        before, after, same = (np.sum(test(first, second)) for test in (np.less, np.greater, np.equal))
        if after <= 0.02 * before and before >= _FEWEST_PATIENTS:
            return True
        # Competing causes are stacked with one time in all of a patient's rows.
        if before == after == 0 and same >= _FEWEST_PATIENTS:
            return True
    return False
