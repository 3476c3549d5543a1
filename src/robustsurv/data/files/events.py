"""Which codes of a column are the event. Nothing but 0 and 1, or their words, is taken for granted."""

import re
from itertools import combinations

import numpy as np
import pandas as pd

from robustsurv.data.files.event_questions import ALIVE, NOTHING_HAPPENED, ask_about_codes
from robustsurv.data.files.options import ColumnOptions
from robustsurv.data.files.reader import Reader
from robustsurv.data.files.spelling import TRUTH, code_key
from robustsurv.data.files.text import fold, quoted, tidy
from robustsurv.errors import InputError

# Under such a name, 1 or "yes" may well mean that nothing happened.
_INVERTED = re.compile(rf"{ALIVE}|cnsr|^cen$|surviv(ed|or|es|ing)|^survival$|vital|^no[ _]")
_MOST_CODES = 20


def event_codes(reader: Reader, name: str) -> pd.Series:
    """Each row's code, or None. Every spelling of yes is "1", and of no "0"."""
    values = reader.values(name)
    return values.series(np.array([*map(event_code, values.cells)], dtype=object)).where(
        values.stated[values.codes]
    )


def read_events(reader: Reader, codes: pd.Series, options: ColumnOptions) -> pd.DataFrame:
    """Whether each row had the `event`, given the codes that the user named; and any that `competes`."""
    name, held = str(codes.name), set(codes)
    place = f'{reader.source}: column "{name}"'
    yes, rivals, no = _named_codes(place, held, options)
    named = bool(yes or rivals or no)
    spelt = reader.text(name)[codes.index]
    inverted, several = may_be_inverted(reader, codes), len(held) > 2 or bool(rivals)
    if not named and held <= {"0", "1"} and not inverted:
        yes = {"1"}
    if yes or (several and not inverted):
        no |= {"0"} - yes - rivals
    unstated = sorted(held - yes - rivals - no)
    if len(unstated) == 1 and not several and (yes or no):
        yes, unstated = yes or set(unstated), []
    if unstated:
        as_typed = spelt.fillna("").groupby(codes).first()
        yes |= ask_about_codes(reader, codes, as_typed, unstated, bool(yes), several, inverted)
    elif not yes & held:
        raise InputError(f"{place} has no events: every row is censored or competes. Check --event.")
    elif len(held) > 1 and (named or not set(map(fold, spelt.dropna().unique())) <= TRUTH.keys()):
        event, competing, censored = (
            quoted(sorted(set(spelt[codes.isin(side)].fillna("")))) or "nothing"
            for side in (yes, rivals, held - yes - rivals)
        )
        competes = f" Competing with it: {competing}." * bool(rivals)
        reader.remarks.append(f"The event is {event}.{competes} Censored: {censored}.")
    found = pd.DataFrame({"event": codes.isin(yes)})
    return found.assign(competes=codes.isin(rivals)) if rivals else found


def may_be_inverted(reader: Reader, codes: pd.Series) -> bool:
    """Whether the code 1 may well mean that nothing happened."""
    ones = reader.text(str(codes.name))[codes.index[codes == "1"]].dropna().unique()
    # The label of "1:DECEASED" settles what a name such as "vital status" leaves open.
    labels = " ".join(fold(cell).partition(":")[2] for cell in ones).strip()
    return bool(NOTHING_HAPPENED.search(labels) if labels else _INVERTED.search(fold(codes.name)))


def _named_codes(place: str, held: set[str], options: ColumnOptions) -> list[set[str]]:
    """Those of the event, those that compete, and those that are censored."""
    given = {
        "an --event-value": set(map(event_code, options.event_values)),
        "a --competing-value": set(map(event_code, options.competing_values)),
        "a --censor-value": set(map(event_code, options.censor_values)),
    }
    for first, second in combinations(given, 2):
        if both := sorted(given[first] & given[second]):
            raise InputError(f"{place}: {quoted(both)} cannot be both {first} and {second}.")
    named = set().union(*given.values())
    if absent := sorted(named - held):
        raise InputError(f"{place} has no {quoted(absent)}, only {quoted(sorted(held))}.")
    if len(held) > _MOST_CODES and held - named - {"0"}:
        raise InputError(
            f"{place} holds {len(held)} different values, such as {quoted(held, 3)}. Check --event."
        )
    return list(given.values())


def event_code(cell: object) -> str:
    # cBioPortal writes "1:DECEASED" and "0:LIVING".
    numbered = re.fullmatch(r"(\d+) ?: ?\D.*", fold(cell))
    code = tidy(code_key(numbered[1] if numbered else cell))
    return {"yes": "1", "no": "0"}.get(TRUTH.get(code, ""), code)
