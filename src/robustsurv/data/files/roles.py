"""Which columns cannot be features, and which of them says who the patient is."""

import re
from collections.abc import Collection
from itertools import islice

import numpy as np

from robustsurv.data.files.cells.checks import LIMITS
from robustsurv.data.files.cells.header import UNNAMED
from robustsurv.data.files.levels import ask_about_hidden_levels, read_levels
from robustsurv.data.files.numbers import read_numbers
from robustsurv.data.files.questions import Answer, merged
from robustsurv.data.files.reader import Reader
from robustsurv.data.text import at_rows, quoted
from robustsurv.data.values import Values
from robustsurv.outcomes import Array, name_words

IDENTIFIER = "an identifier"
PATIENT = "the patient's identifier"
ROW_INDEX = "a saved row index"
CONSTANT = "has only one value"
IN_DOUBT = "in doubt"
# Fewer values than this can be in order, or all differ, by chance.
_MANY = 20
_FEWEST_VALUES = 10

_PERSON = r"(patient|pat|pt|subject|subj|usubj|participant|person|record|case|study)"
PATIENT_NAME = re.compile(rf"p?id|mrn|patient|subject|participant|{_PERSON} ?(id|no|nr|num|number|code|key)")
# These may as well number a row, a matched set or a trial.
_VAGUE_NAME = re.compile("id$|record|case|study")
_IDENTIFIER_WORDS = {"id", "identifier", "uuid", "guid", "mrn", "ssn", "barcode", "accession", "phone"}
_INDEX_NAMES = {"index", "row", "rownames", "row names", "row number", "x", "obs", "level 0"}
_TEXT_WORDS = {"name", "surname", "initials", "address", "email", "note", "notes", "comment", "comments"}


def patient_column(reader: Reader, names: Collection[str]) -> str | None:
    """The column among `names` whose name says that it is the patient. Content alone never does.

    This asks where two such columns group the rows differently, and their names do not decide.
    """
    candidates = {}
    for name in (name for name in names if PATIENT_NAME.fullmatch(" ".join(name_words(name)))):
        distinct, filled = _spread(reader.values(name))
        # A "study_id" may number the patients, or the trials that they come from.
        fewest = filled / 2 if name_words(name)[0].startswith("study") else min(_MANY, len(reader.cells) / 10)
        if distinct >= max(fewest, 3) and 2 * filled > len(reader.cells):
            # One that repeats comes first, so that a number per visit does not hide the patient's.
            candidates[name] = (distinct == filled, distinct)
    if not candidates:
        return None
    first, *others = sorted(candidates, key=lambda name: candidates[name])
    finer = [name for name in others if candidates[name][1] > candidates[first][1]]
    plain = [name for name in (first, *finer) if not _VAGUE_NAME.match(" ".join(name_words(name)))]
    if candidates[first][0] or not finer or plain == [first]:
        return first
    # A matched set is numbered after one of its patients.
    group, own = (values.series(values.levels()) for values in map(reader.values, (first, finer[0])))
    ranked = [*finer, first] if (group == own).sum() > candidates[first][1] / 2 else [first, *finer]
    ranked.sort(key=lambda name: name not in plain)
    _ask_about_patient(reader, ranked)
    return ranked[0]


def names_an_identifier(name: str) -> bool:
    words = name_words(name)
    return bool(PATIENT_NAME.fullmatch(" ".join(words)) or _IDENTIFIER_WORDS.intersection(words))


def why_no_feature(reader: Reader, name: str, patient: str | None, patient_known: bool) -> str | None:
    """The reason to leave a column out, or None. Where it could be either, this asks and gives IN_DOUBT."""
    values, words = reader.values(name), name_words(name)
    (distinct, filled), kind = _spread(values), values.kind
    if distinct == 0:
        return "empty"
    if name.startswith(UNNAMED):
        return ROW_INDEX if distinct == len(reader.cells) else "has no name"
    if ask_about_hidden_levels(reader, name, distinct):
        return None  # read with those levels, it may raise other questions
    if distinct == 1:
        return CONSTANT
    if filled < min(_FEWEST_VALUES, len(reader.cells) / 2):
        return f"has fewer than {_FEWEST_VALUES} values"
    if kind == "dates":
        return "dates"
    many = distinct >= max(_MANY, filled / 20) or distinct >= max(_FEWEST_VALUES, filled / 2)
    reason: str | None
    if distinct > 2 and names_an_identifier(name):
        reason = IDENTIFIER
    elif kind == "numbers":
        reason = _counter(values.plain[values.codes], " ".join(words), many)
    else:
        reason = _label(values, bool(_TEXT_WORDS.intersection(words)), many, distinct == filled)
    # A label that repeats may be the patient, whose rows must then stay together.
    repeats = reason in (IDENTIFIER, IN_DOUBT) and many and distinct < filled and name != patient
    may_be_patient = repeats and not patient_known and 2 * filled > len(reader.cells)
    if (
        reason == IN_DOUBT
        and kind == "text"
        and not may_be_patient
        and distinct <= min(filled / 5, LIMITS["levels"])
    ):
        return None
    if reason != IN_DOUBT and not may_be_patient:
        return reason
    _ask_about_role(reader, values, kind == "numbers", may_be_patient, reason == IDENTIFIER)
    return IN_DOUBT


def settles_patient(reader: Reader, patient: str | None) -> bool:
    """Whether no other column can be the patient. A bare "id" that never repeats may only number the rows."""
    if patient is None:
        return False
    distinct, filled = _spread(reader.values(patient))
    asked = any(question.column == patient for question in reader.questions)
    return asked or distinct < filled or name_words(patient)[0] not in ("id", "record")


def withdraw_questions(reader: Reader, name: str) -> tuple[str, Answer]:
    """Make way for a question on whether a column stays. Its cells matter only if it does.

    Returns:
        A clause on the likeliest reading of the cells, and the options for it, to go with an answer that
        keeps the column.
    """
    own = [question for question in reader.questions if question.column == name]
    reader.questions = [question for question in reader.questions if question.column != name]
    clause, answers = "", list[Answer]()
    for question in own:
        staying = (each for each in question.choices.items() if not each[1].keys() & {"drop", "id"})
        for meaning, answer in islice(staying, 1):
            seen = question.seen.removeprefix(f'Column "{name}" ').rstrip(".")
            clause, answers = f"{clause}, and {meaning} (it {seen})", [*answers, answer]
    return clause, merged(answers)


def _ask_about_patient(reader: Reader, names: list[str]) -> None:
    spreads = {name: _spread(reader.values(name)) for name in names}
    choices: dict[str, Answer] = {
        # --id takes no column with a gap, so such a one is named by leaving out its rivals.
        f'the patient is "{name}"': {"id": name}
        if filled == len(reader.cells)
        else {"drop": [other for other in names if other != name]}
        for name, (_, filled) in spreads.items()
    }
    others = " and ".join(f'"{name}" has {spreads[name][0]:,}' for name in names[1:])
    seen = f"has {spreads[names[0]][0]:,} different values in {len(reader.cells):,} rows, and {others}."
    reader.ask(names[0], f"{seen} By its name, each could be the patient.", choices)


def _spread(values: Values) -> tuple[int, int]:
    """How many different values a column has, and how many filled cells."""
    plain = values.filled & ~np.isnan(values.plain)
    words = values.words[values.filled & ~plain]
    return len(np.unique(values.plain[plain])) + len(set(words)), values.counts[values.filled].sum()


def _counter(numbers: Array, name: str, many: bool) -> str | None:
    """Whole numbers that count rows or patients rather than measure anything."""
    numbers = numbers[~np.isnan(numbers)]
    if not len(numbers) or (numbers % 1).any():
        return None
    distinct, counts = np.unique(numbers, return_counts=True)
    span, in_order = distinct[-1] - distinct[0] + 1, (np.diff(numbers) >= 0).all()
    once = len(distinct) == len(numbers)
    if once and (name in _INDEX_NAMES or (len(numbers) >= _MANY and in_order and span < 3 * len(numbers))):
        return ROW_INDEX
    if not many or len(distinct) < _MANY:
        return None
    if once and span == len(distinct):
        return IDENTIFIER
    unrounded = (distinct % 5 != 0).mean() > 0.5
    long_codes = unrounded and distinct[0] >= 1e5 and len(f"{distinct[0]:.0f}") == len(f"{distinct[-1]:.0f}")
    if long_codes and re.search(r"\b(number|no|nr|code|key)$", name):
        return IDENTIFIER
    numbered = span == len(distinct) and distinct[0] % 100 <= 1 and (in_order or counts.std() < 1)
    # Measurements that lie so far apart would hardly ever coincide.
    recurring = unrounded and np.median(np.diff(distinct)) > 10 and (counts > 1).mean() > 0.3
    return IN_DOUBT if long_codes or numbered or recurring or (once and in_order) else None


def _label(values: Values, named_text: bool, many: bool, once: bool) -> str | None:
    """Text with too many different values to be a plain category."""
    texts = [word for word in values.words[values.filled] if word]
    sentences = bool(texts) and np.median([text.count(" ") for text in texts]) >= 3
    varied = len(texts) > values.counts[values.filled].sum() / 5
    if sentences and ((many and varied) or named_text):
        return "free text"
    if named_text and (len(texts) >= _MANY or varied):
        return IDENTIFIER
    if many and once and not _has_pairs(values):
        return IDENTIFIER
    return IN_DOUBT if many else None


def _has_pairs(values: Values) -> bool:
    pairs = values.where(lambda word: re.fullmatch(r"[\d.,]+ ?[/x] ?[\d.,]+\D*", word) is not None)
    return 2 * pairs.sum() > values.filled.sum()


def _ask_about_role(reader: Reader, values: Values, numbers: bool, may_be_patient: bool, named: bool) -> None:
    name, (distinct, filled) = values.name, _spread(values)
    examples = quoted(values.spelt(values.filled)[:3])
    seen = f"has {distinct:,} different values in {filled:,} rows, such as {examples}."
    choices: dict[str, Answer] = {}
    if _has_pairs(values):
        seen += " To use such pairs of numbers, give each its own column."
        may_be_patient = False
    elif may_be_patient and filled < len(reader.cells):
        seen += f" If it is the patient, fill in {at_rows(values.rows(values.gaps))} of the file."
        may_be_patient = False
    elif may_be_patient and filled < 5 * distinct and not any("id" in q.likeliest for q in reader.questions):
        choices["it is the patient"] = {"id": name}
    if numbers and not named:
        choices["it is a measurement"] = {"numbers": [name]}
    choices["it is not needed"] = {"drop": [name]}
    if distinct <= LIMITS["levels"] and not numbers:
        choices["each value is a level"] = {"categories": [name]}
    if may_be_patient:
        choices["it is the patient"] = {"id": name}
    reader.ask(name, seen, choices)
    # If the column stays, its cells raise their own questions.
    if "it is a measurement" in choices:
        read_numbers(reader, name)
    elif "each value is a level" in choices:
        read_levels(reader, name)
