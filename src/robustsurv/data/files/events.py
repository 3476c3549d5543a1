"""Which codes of a column are the event. Nothing but 0 and 1, or their words, is taken for granted."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from robustsurv.data.files.questions import Answer
from robustsurv.data.files.reader import Reader
from robustsurv.data.files.spelling import TRUTH, code_key
from robustsurv.data.files.text import at_rows, fold, quoted, tidy
from robustsurv.errors import InputError

# Under such a name, 1 or "yes" may well mean that nothing happened.
_ALIVE = "alive|living|cens|zensiert|leb(t|end)|vivant|viv[oa]|free"
_INVERTED = re.compile(rf"{_ALIVE}|cnsr|^cen$|surviv(ed|or|es|ing)|^survival$|vital|^no[ _]")
# These only order the choices of a question.
_NOTHING_HAPPENED = re.compile(rf"{_ALIVE}|^no|lost|well|ongoing|withdr|transplant|unknown")
_MOST_CODES = 20


def event_codes(reader: Reader, name: str) -> pd.Series:
    """Each row's code, or None. Every spelling of yes is "1", and of no "0"."""
    values = reader.values(name)
    return values.series(np.array([*map(_code, values.cells)], dtype=object)).where(
        values.stated[values.codes]
    )


def read_events(
    reader: Reader, codes: pd.Series, events: Collection[str], censored: Collection[str]
) -> pd.Series:
    """Whether each row had the event, given the codes that the user named."""
    name, counts = str(codes.name), codes.value_counts().sort_index()
    place, held = f'{reader.path}: column "{name}"', set(counts.index)
    yes, no = set(map(_code, events)), set(map(_code, censored))
    if both := sorted(yes & no):
        raise InputError(f"{place}: {quoted(both)} cannot be both an --event-value and a --censor-value.")
    if absent := sorted((yes | no) - held):
        raise InputError(f"{place} has no {quoted(absent)}, only {quoted(sorted(held))}.")
    if len(held) > _MOST_CODES and held - yes - no:
        raise InputError(
            f"{place} holds {len(held)} different values, such as {quoted(held, 3)}. Check --event."
        )
    spelt = reader.text(name)[codes.index]
    # The label of "1:DECEASED" settles what a name such as "vital status" leaves open.
    labels = " ".join(fold(cell).partition(":")[2] for cell in spelt[codes == "1"].unique()).strip()
    inverted = bool(_NOTHING_HAPPENED.search(labels) if labels else _INVERTED.search(fold(name)))
    if not (yes or no) and held <= {"0", "1"} and not inverted:
        yes = {"1"}
    no |= {"0"} - yes if (yes or no) and (yes or len(held - no) > 1) else set()
    unsaid = sorted(held - yes - no)
    if len(unsaid) == 1 and (not yes or len(held) == 2) and (yes or no):
        yes, unsaid = yes or set(unsaid), []
    if unsaid:
        yes |= _ask(reader, codes, spelt.fillna("").groupby(codes).first(), unsaid, bool(yes), inverted)
    elif not yes & held:
        raise InputError(f"{place} has no events: every row is censored. Check --event.")
    elif len(held) > 1 and (
        events or censored or not set(map(fold, spelt.dropna().unique())) <= TRUTH.keys()
    ):
        sides = (
            quoted(sorted(set(spelt[codes.isin(yes) == side].fillna("")))) or "nothing"
            for side in (True, False)
        )
        reader.remarks.append("The event is {}. Censored: {}.".format(*sides))
    return codes.isin(yes)


def _code(cell: object) -> str:
    # cBioPortal writes "1:DECEASED" and "0:LIVING".
    numbered = re.fullmatch(r"(\d+) ?: ?\D.*", fold(cell))
    code = tidy(code_key(numbered[1] if numbered else cell))
    return {"yes": "1", "no": "0"}.get(TRUTH.get(code, ""), code)


def _ask(
    reader: Reader, codes: pd.Series, spelt: pd.Series, unsaid: list[str], has_event: bool, inverted: bool
) -> set[str]:
    """Ask what the `unsaid` codes are, and give those that are likeliest to be the event."""
    name, counts, ranked = str(codes.name), codes.value_counts().sort_index(), True
    listed = ", ".join(
        f'"{spelt[code]}" ({count:,} row{"s" * (count > 1)})' for code, count in counts.items()
    )
    if len(counts) > 2 and "0" in unsaid and not inverted:
        unsaid = [code for code in unsaid if code != "0"]
    if not all(code.isdigit() for code in unsaid):
        likely = {code for code in unsaid if not _NOTHING_HAPPENED.search(code)}
        ranked = has_event or 0 < len(likely) < len(unsaid)
        likely = likely if ranked else {unsaid[0]}
    elif len(counts) > 2:
        likely = set() if has_event else {"0" if "0" in unsaid else counts[unsaid].idxmax()}
    else:
        likely = {(min if inverted else max)(unsaid, key=int)}
    choices: dict[str, Answer] = {}
    for chosen in (likely, *({code} for code in unsaid), set(unsaid), set()):
        events, others = (
            [spelt[code] for code in unsaid if (code in chosen) == side] for side in (True, False)
        )
        if (events or has_event) and (others or len(unsaid) < len(counts) or len(counts) == 1):
            also = "also " if has_event else ""
            meaning = (
                f"the event is {also}{quoted(events)}" if events else f"there is no event at {quoted(others)}"
            )
            answer = {"event_values": events, "censor_values": others if len(counts) > 2 else []}
            choices[meaning] = {key: given for key, given in answer.items() if given}
    if len(counts) > 2 and (
        unknown := [f"{name}={spelt[code]}" for code in unsaid if code.strip("-9") == ""]
    ):
        choices["the nines stand for an unknown outcome"] = {"missing": unknown, "drop_incomplete": True}
    seen = f"holds {listed}."
    if inverted:
        seen += " By its name or labels, it may mark the rows without the event."
    if rare := [code for code in unsaid if counts[code] <= 3]:
        seen += f' "{spelt[rare[0]]}" is in {at_rows(codes.index[codes == rare[0]])}.'
    reader.ask(name, seen, choices, ranked)
    return likely
