"""Files with a row for each patient and kind of event, and keeping the rows of one kind."""

import re
from collections.abc import Collection, Mapping, Sequence
from itertools import permutations

import numpy as np
import pandas as pd

from robustsurv.data.files.kinds import FEW_LEVELS
from robustsurv.data.files.questions import Answer
from robustsurv.data.files.reader import Reader
from robustsurv.data.files.text import matches, quoted
from robustsurv.errors import InputError
from robustsurv.outcomes import name_words

_KIND = re.compile(
    r"(e|ev|evt|event|fail(ure)?|outcome|endpoint)(type|kind|name|code)|event|endpoint|outcome|param(cd)?"
)
_ENDPOINT = re.compile(r"\b(os|[pdre]fs|dss|ttp|death|relapse|recurrence|progression)\b")
# Fewer patients than this can have their times in one order by chance.
_FEWEST_PATIENTS = 20


def keep_rows_where(reader: Reader, conditions: Sequence[str]) -> dict[str, int]:
    """Keep the rows that have, in each column that is named, one of its values. Counts the rest by reason."""
    wanted: dict[str, list[str]] = {}
    for condition in conditions:
        splits = [(condition[: at.start()], condition[at.end() :]) for at in re.finditer("=", condition)]
        name, value = next((each for each in splits if matches(each[0], reader.names)), splits[0])
        wanted.setdefault(reader.find(name, "--where"), []).append(value)
    left_out = {}
    for name, given in wanted.items():
        values = reader.values(name)
        for value in (value for value in given if not values.spelt(values.among([value]))):
            held = quoted(values.spelt(values.filled))
            raise InputError(f'{reader.source}: --where: "{name}" has no "{value}", only {held}.')
        others, chosen = values.rows(~values.among(given)), " or ".join(f'"{value}"' for value in given)
        reader.leave_out(others, f'another "{name}" than {chosen}')
        left_out[f'Their "{name}" is not {chosen} (--where)'] = len(others)
    return left_out


def ask_about_event_kinds(
    reader: Reader,
    named: Mapping[str, set[str]],
    inputs: Collection[str],
    time: pd.Series,
    patient: pd.Series,
) -> list[str]:
    """Ask about a column that seems to say which kind of event each of a patient's rows is about.

    Returns:
        A caution instead, if an option has said that the rows are to be pooled.
    """
    if patient.duplicated(keep=False).mean() < 0.5:
        return []
    names = (name for name in reader.names if "the outcome" not in named.get(name, ()))
    if (name := next((name for name in names if _holds_kinds(reader, name, time, patient)), None)) is None:
        return []
    values = reader.values(name)
    kinds = sorted(reader.text(name).groupby(values.series(values.levels())).first())
    answers: dict[str, Answer] = {f'you ask about "{kind}"': {"where": [f"{name}={kind}"]} for kind in kinds}
    seen = (
        f'has {quoted(kinds)}, and the rows of one "{patient.name}" differ in it. If these are kinds of '
        "event, such as recurrence and death, one risk for all rows mixes them."
    )
    if named.get(name, set()) & {"--keep", "--drop"}:
        option = reader.source.as_options({"where": [f"{name}={kinds[-1]}"]})
        return [f'"{name}" {seen} To take one kind, give {option}.']
    answers["all rows are about the same event"] = {"keep" if name in inputs else "drop": [name]}
    reader.ask(name, seen, answers, ranked=False)
    return []


def _holds_kinds(reader: Reader, name: str, time: pd.Series, patient: pd.Series) -> bool:
    """Two eyes are rows of one patient too. But they have no such names, and either can fail first."""
    values = reader.values(name)
    if not 2 <= values.filled.sum() <= FEW_LEVELS:
        return False
    rows = pd.DataFrame({"patient": patient, "kind": values.series(values.levels()), "time": time}).dropna()
    if (again := rows.duplicated(["patient", "kind"])).mean() > 0.02:
        return False
    times = rows[~again].pivot(index="patient", columns="kind", values="time")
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
