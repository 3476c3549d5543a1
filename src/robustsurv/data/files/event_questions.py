"""Asking what the codes of an event column mean."""

import re
from collections.abc import Iterable, Iterator

import pandas as pd

from robustsurv.data.files.questions import Answer
from robustsurv.data.files.reader import Reader
from robustsurv.data.files.text import at_rows, quoted

ALIVE = "alive|living|cens|zensiert|leb(t|end)|vivant|viv[oa]|free"
# These only order the choices of a question.
_NOT_FOLLOWED = rf"{ALIVE}|^no|lost|well|ongoing|withdr|unknown"
NOTHING_HAPPENED = re.compile(rf"{_NOT_FOLLOWED}|transplant")
_MOST_OFFERED = 4


def ask_about_codes(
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
    listed = (f'"{spelt[code]}" ({count:,} row{"s" * (count > 1)})' for code, count in counts.items())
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
