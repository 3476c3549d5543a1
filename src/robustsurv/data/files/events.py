"""Which codes of a column are the event. Nothing but 0 and 1, or their words, is taken for granted."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import combinations

import numpy as np
import pandas as pd

from robustsurv.data.files.options import ColumnOptions
from robustsurv.data.files.questions import Answer
from robustsurv.data.files.reader import Reader
from robustsurv.data.text import TRUTH, at_rows, code_key, fold, quoted, tidy
from robustsurv.errors import InputError
from robustsurv.wording import counted

_ALIVE = "alive|living|cens|zensiert|leb(t|end)|vivant|viv[oa]|free"
# These only order the choices of a question.
_NOT_FOLLOWED = rf"{_ALIVE}|^no|lost|well|ongoing|withdr|unknown"
NOTHING_HAPPENED = re.compile(rf"{_NOT_FOLLOWED}|transplant")
# Under such a name, 1 or "yes" may well mean that nothing happened.
_INVERTED = re.compile(rf"{_ALIVE}|cnsr|^cen$|surviv(ed|or|es|ing)|^survival$|vital|^no[ _]")
# A label that leaves no doubt that the code 0 means what it usually does.
_NO_EVENT = re.compile(r"alive|living|(right.)?censor(ed|ing)?|no event|event.free|none|0")
_MOST_CODES = 20
_MOST_OFFERED = 4


def event_codes(reader: Reader, name: str) -> pd.Series:
    """Each row's code, or None. Every spelling of yes is "1", and of no "0"."""
    values = reader.values(name)
    return values.series(np.array([*map(event_coder(reader, name), values.cells)], dtype=object)).where(
        values.stated[values.codes]
    )


def event_coder(reader: Reader, name: str) -> Callable[[object], str]:
    """Gives the code of a cell, or of a value that the user named.

    A value label counts, and not the number under it: 1 may be labelled "alive". Only where the labels agree
    with the usual meaning of 0 and 1 are they read as those.
    """
    if name not in reader.labelled:
        return _event_code
    zero, one = (_event_code(reader.spelt(name, code)) for code in "01")
    usual = {}
    has_label = reader.spelt(name, "0") != "0"
    if has_label and _NO_EVENT.fullmatch(zero) and not _INVERTED.search(fold(name)):
        is_doubtful = one == "0" or NOTHING_HAPPENED.search(one) or _INVERTED.search(one)
        usual = {zero: "0"} | ({} if is_doubtful else {one: "1"})

    def code(cell: object) -> str:
        own = _event_code(reader.spelt(name, tidy(cell)))
        return usual.get(own, own)

    return code


def read_events(reader: Reader, codes: pd.Series, options: ColumnOptions) -> pd.DataFrame:
    """Whether each row had the `event`, given the codes that the user named; and any that `competes`."""
    name, held = str(codes.name), set(codes)
    place = f'{reader.source}: column "{name}"'
    spelt = reader.text(name)[codes.index]
    shown = dict(zip(codes, spelt.fillna(""), strict=True)) if name in reader.labelled else {}
    yes, rivals, no = _named_codes(place, held, options, event_coder(reader, name), shown)
    named = bool(yes or rivals or no)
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
        yes |= _ask_about_codes(reader, codes, as_typed, unstated, bool(yes), several, inverted)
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


def _named_codes(
    place: str, held: set[str], options: ColumnOptions, coder: Callable[[object], str], labels: dict[str, str]
) -> list[set[str]]:
    """Those of the event, those that compete, and those that are censored. Messages give their `labels`."""
    given = {
        "an --event-value": set(map(coder, options.event_values)),
        "a --competing-value": set(map(coder, options.competing_values)),
        "a --censor-value": set(map(coder, options.censor_values)),
    }
    for first, second in combinations(given, 2):
        if both := sorted(given[first] & given[second]):
            raise InputError(
                f"{place}: {quoted([labels.get(c, c) for c in both])} cannot be both {first} and {second}."
            )
    named = set().union(*given.values())
    if absent := sorted(named - held):
        raise InputError(
            f"{place} has no {quoted(absent)}, only {quoted([labels.get(c, c) for c in sorted(held)])}."
        )
    if len(held) > _MOST_CODES and held - named - {"0"}:
        raise InputError(
            f"{place} holds {len(held)} different values, such as {quoted(held, 3)}. Check --event."
        )
    return list(given.values())


def _event_code(cell: object) -> str:
    # cBioPortal writes "1:DECEASED" and "0:LIVING".
    numbered = re.fullmatch(r"(\d+) ?: ?\D.*", fold(cell))
    code = tidy(code_key(numbered[1] if numbered else cell))
    return {"yes": "1", "no": "0"}.get(TRUTH.get(code, ""), code)


def _ask_about_codes(
    reader: Reader,
    codes: pd.Series,
    spelt: pd.Series,
    unstated: list[str],
    has_event: bool,
    several: bool,
    inverted: bool,
) -> set[str]:
    """Ask what the `unstated` codes are, and give those that stand for the event until that is answered.

    Args:
        spelt: Each code as it was typed.
        has_event: Whether some other code is known to be the event.
        several: Whether there are more than two kinds of row. No choice is then the likeliest.
        inverted: Whether the column may mark the rows without the event.
    """
    name, counts = str(codes.name), codes.value_counts().sort_index()
    listed = (f'"{spelt[code]}" ({counted(count, "row")})' for code, count in counts.items())
    seen = f"holds {', '.join(listed)}."
    if inverted:
        seen += " By its name or labels, it may mark the rows without the event."
    if rare := [code for code in unstated if counts[code] <= 3]:
        seen += f' "{spelt[rare[0]]}" is in {at_rows(codes.index[codes == rare[0]])}.'
    if not several:
        likely, ranked = _likeliest_of_two(unstated, inverted)
        order = sorted(unstated, key=lambda code: code != likely)
        choices = {f"the event is {quoted([spelt[c]])}": {"event_values": [spelt[c]]} for c in order}
        reader.ask(name, seen, choices, ranked)
        return {likely}
    seen += (
        " Say of each code but 0 whether it is the event, competes with it, or is censored. A competing "
        "event, such as an earlier death, prevents the event. After censoring the event can still happen, "
        "unseen. Censoring a competing event overstates the risk."
    )
    divisions = sorted(_divisions(unstated, counts, has_event), key=lambda division: not division[1])
    answers = dict(_worded([list(spelt[side]) for side in division], has_event) for division in divisions)
    if nines := [code for code in unstated if code.strip("-9") == ""]:
        unknown = {"missing": [f"{name}={spelt[code]}" for code in nines], "drop_incomplete": True}
        for division in _divisions(
            [code for code in unstated if code not in nines], counts.drop(nines), has_event
        ):
            meaning, answer = _worded([list(spelt[side]) for side in division], has_event)
            meaning = ", and ".join(filter(None, ["the nines stand for an unknown outcome", meaning]))
            answers[meaning] = {**answer, **unknown}
    reader.ask(name, seen, answers, False)
    return set(divisions[0][0])


def _likeliest_of_two(unstated: list[str], inverted: bool) -> tuple[str, bool]:
    """The code of the event, and whether anything speaks for it."""
    if all(code.isdigit() for code in unstated):
        return (min if inverted else max)(unstated, key=int), True
    likely = [code for code in unstated if not NOTHING_HAPPENED.search(code)]
    return (likely[0], True) if 0 < len(likely) < len(unstated) else (unstated[0], False)


def _divisions(unstated: list[str], counts: pd.Series, has_event: bool) -> Iterator[tuple[list[str], ...]]:
    """Some ways to divide the codes into the event's, the competing and the censored."""
    quiet = [code for code in unstated if re.search(_NOT_FOLLOWED, code)]
    quiet = quiet if has_event or quiet != unstated else []
    candidates = [quiet]
    if not quiet and "0" not in counts and len(unstated) + has_event == len(counts):
        # Nothing shows which code is the censored one, so each is offered.
        candidates = [[code] for code in unstated[:_MOST_OFFERED]]

    def without(codes: Iterable[str], *left_out: str) -> list[str]:
        return [code for code in codes if code not in left_out]

    for censored in candidates:
        rest = without(unstated, *censored)
        for event in [[]] if has_event else ([code] for code in rest[:_MOST_OFFERED]):
            yield event, without(rest, *event), censored
            yield event, [], without(unstated, *event)
        if rest:
            yield rest, [], censored
    if has_event:
        yield [], unstated, []


def _worded(division: list[list[str]], has_event: bool) -> tuple[str, Answer]:
    events, rivals, censored = division
    clauses = [
        f"the event is {'also ' * has_event}{quoted(events)}" * bool(events),
        f"{quoted(rivals)} compete{'s' * (len(rivals) == 1)}" * bool(rivals),
        f"{quoted(censored)} {'is' if len(censored) == 1 else 'are'} censored" * bool(censored),
    ]
    answer = {"event_values": events, "competing_values": rivals, "censor_values": censored}
    return ", and ".join(filter(None, clauses)), {key: given for key, given in answer.items() if given}
