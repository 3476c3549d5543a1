"""A column as numbers, with a question wherever a cell could mean something else."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from robustsurv.data.files.codes import suspected_codes
from robustsurv.data.files.levels import COMMON, ask_about_hidden_levels, note_what_pandas_loses
from robustsurv.data.files.questions import Answer
from robustsurv.data.files.reader import Reader
from robustsurv.data.text import DASHES, NINES, at_rows, code_key, fold, quoted, tidy
from robustsurv.data.values import DAYS, FEW_LEVELS, Values
from robustsurv.outcomes import Array

_LIMIT = re.compile(r"(?:[<>≤≥~]=? ?(?=[\d.,-])|(?=\d+ ?\+))(?P<number>-?[\d.,]*\d)\D*")
_NOTHING = re.compile(
    r"none|nil|no|never|zero|neg(ative)?|n\.?d\.?|undetect\w+|not detect\w+|[bl]l?o[dq]|absent"
)
_NO_ANSWER = re.compile(r"refus|declin|know|miss|answer|applic|^not? (meas|done|asked|data|rec|avail|stated)")
_MOST_LISTED = 30


def read_numbers(reader: Reader, name: str, *, follow_up: bool = False, feature: bool = False) -> pd.Series:
    """Decide a column's unit and codes, and read it. A `feature` could also be a category, or be left out."""
    values = reader.values(name)
    unit = values.commonest_unit
    with_unit = values.numeric & (values.amounts[1] == unit)
    without = values.numeric & ~with_unit & ~values.recoded
    if values.durations or values.counts[with_unit].sum() > values.counts[without].sum():
        values = reader.decide(name, unit=DAYS if values.durations else unit)
    if values.reading.unit:
        reader.remarks.append(f'"{name}" is read as numbers, in the unit "{values.reading.unit}".')
    numbers = numbers_without_codes(reader, name, follow_up=follow_up, feature=feature)
    values = reader.values(name)
    if values.two_way.any() and not (values.marks or values.reading.decimal) and reader.marks == {","}:
        reader.decide(name, decimal=",")  # the other columns showed it, and a later file may lack them
    note_what_pandas_loses(reader, name)
    return values.series(numbers)


def numbers_without_codes(
    reader: Reader, name: str, *, follow_up: bool = False, feature: bool = False, fewest: int = 0
) -> Array:
    """`cell_numbers`, after asking about the values that may be codes for a missing one. Those are NaN.

    Among fewer than `fewest` numbers, only codes as plain as 999 and -99 are asked about.
    """
    _ask_about_erased(reader, reader.values(name), follow_up)
    numbers, values = cell_numbers(reader, name, follow_up=follow_up, feature=feature), reader.values(name)
    codes = _ask_about_codes(reader, values, numbers, follow_up, fewest)
    if codes:
        numbers = np.where(np.isin(numbers, codes), np.nan, numbers)
    if feature:
        _ask_about_dashes(reader, values, numbers)
        _ask_about_ticks(reader, values, numbers)
    return numbers


def cell_numbers(reader: Reader, name: str, *, follow_up: bool = False, feature: bool = False) -> Array:
    """The number in each distinct cell of a column whose unit and codes are decided."""
    _ask_about_labels(reader, name, follow_up)
    mark = _decimal_mark(reader, reader.values(name))
    values = reader.values(name)
    numbers, words = values.numbers(mark)
    if words.any():
        likely = _ask_about_words(reader, values, words, follow_up, feature)
        # Other questions depend on these cells, and are to be asked in this run too.
        recoded = replace(values.reading, recode=values.reading.recode | likely)
        numbers = Values(reader.cells[name], recoded).numbers(mark)[0]
    return numbers


def _decimal_mark(reader: Reader, values: Values) -> str:
    """What the cells prove; or else what the user said; or else what the rest of the file proves."""
    name, mark, doubtful = values.name, values.settled_mark(), values.two_way
    commas = doubtful & values.where(lambda word: "," in word)
    if mark is None and not values.marks:
        marks = reader.marks or ({"."} if reader.separator == "," and not commas.any() else set())
        mark = next(iter(marks)) if len(marks) == 1 else None
    written, other = (",", ".") if commas.any() else (".", ",")
    thousands = values.reading.decimal != written and _may_be_thousands(values)
    if mark is not None and not (thousands and mark == written):
        return mark
    shown = values.numeric & values.where(lambda word: "," in word)
    shown = shown if shown.any() else values.numeric & (values.either % 1 != 0)
    seen = f"has {quoted(values.spelt(shown), 3)} in {at_rows(values.rows(shown))}"
    grouped = {f'"{written}" groups thousands': {"decimal": [f"{name}={other}"]}}
    decimal = {f'"{written}" is the decimal mark': {"decimal": [f"{name}={written}"]}}
    if len(values.marks) == 2:
        reader.ask(
            name,
            f"{seen}, and elsewhere a decimal point.",
            {"both are decimal marks": {"decimal": [f"{name}=,"]}},
        )
        reader.decide(name, decimal=",")
    elif values.marks or not doubtful.any():
        seen += (
            ", beside far larger whole numbers. If thousands were read as fractions, export the file again."
        )
        reader.ask(name, seen, decimal, ranked=False)
    else:
        seen += ", and the file does not settle its decimal mark."
        reader.ask(name, seen, grouped | decimal if thousands or written == "," else decimal | grouped)
        return other if thousands or written == "," else written
    return written


def _may_be_thousands(values: Values) -> bool:
    """Whether three decimals stand beside far larger whole numbers, as 1.754 does beside 888."""
    cells = values.numeric & ((values.amounts[1] == "") | (values.amounts[1] == values.reading.unit))
    numbers = np.repeat(values.either[cells], values.counts[cells])
    if numbers.max(initial=0) < 100:
        return False
    numbers = numbers[(numbers % 1 > 0) | ((numbers >= 0) & ~np.isin(numbers, NINES))]  # those may be codes
    fractions, whole = numbers[numbers % 1 > 0], numbers[numbers % 1 == 0]
    if not (len(fractions) and len(whole)) or fractions.min() < 1 or numbers.max() >= 1000:
        return False
    decimals = [(np.round(fractions, places) == fractions).all() for places in (2, 3)]
    return decimals == [False, True] and np.median(whole) >= max(100, 10 * np.median(fractions))


def _ask_about_words(
    reader: Reader, values: Values, words: Array, follow_up: bool, feature: bool
) -> dict[str, str]:
    """Gives the number that is offered for each word that has one."""
    name, offered = values.name, dict[str, str]()
    others: dict[str, Answer] = {}
    if feature:
        others = {"the column holds levels": {"categories": [name]}, "it is not needed": {"drop": [name]}}
    limits = words & values.where(lambda word: _LIMIT.fullmatch(word) is not None)
    if follow_up:
        limits &= ~values.where(lambda word: "-" in word)
    limits &= ~values.recoded
    nothing = words & values.where(lambda word: _NOTHING.fullmatch(word) is not None)
    for group in (limits, nothing, words & ~limits & ~nothing):
        if not (cells := values.spelt(group)):
            continue
        choices: dict[str, Answer] = {}
        if group is limits:
            offered |= (numbers := {cell: _LIMIT.sub(r"\g<number>", fold(cell)) for cell in cells})
            choices["that stands for the number in it (or give another)"] = {"recode": {name: numbers}}
        elif group is nothing:
            offered |= (numbers := dict.fromkeys(cells, "0"))
            choices["that stands for 0 (or give another number)"] = {"recode": {name: numbers}}
        elif values.recoded[group].any():  # --missing applies after --recode
            cells = list(dict.fromkeys(map(tidy, values.cells[group])))
        # A word for "missing" is one in every column, but a number, "none" or another column's level is not.
        anywhere = not (choices or re.search(r"[\d=]", "".join(cells)))
        anywhere = anywhere and reader.meaningful_words.isdisjoint(map(code_key, cells))
        missing = {"missing": [cell if anywhere else f"{name}={cell}" for cell in cells]}
        choices["the value is missing"] = missing | {"drop_incomplete": True} if follow_up else missing
        choices = choices if len(cells) <= _MOST_LISTED else {}
        as_levels = (
            feature
            and values.stated.sum() <= FEW_LEVELS
            and values.counts[words].sum() > 2
            and not cells[0].startswith(("<", ">"))
        )
        if feature and not as_levels:
            others = dict(reversed(others.items()))
        seen = f"should hold numbers, but has {quoted(cells)} in {at_rows(values.rows(group))}."
        if (group & values.numeric).any():
            seen += " If that is another unit, convert it in the file."
        reader.ask(name, seen, {**others, **choices, **others} if as_levels else choices | others)
    return offered


def _ask_about_codes(
    reader: Reader, values: Values, numbers: Array, follow_up: bool, fewest: int
) -> list[float]:
    """The values that are taken for codes until the user says."""
    # A word that has been given a number for now may yet turn out to be missing.
    known, written = ~np.isnan(numbers), ~np.isnan(numbers) & values.numeric
    suspects = {
        code
        for cells in ([known] if (known == written).all() else [known, written])
        if cells.any()
        for code in suspected_codes(numbers[cells], values.counts[cells], follow_up)
    }
    if not suspects:
        return []
    suspects &= set(numbers[written])
    if values.counts[known].sum() < fewest:
        suspects = {code for code in suspects if abs(code) in NINES and code != 99}
    vouched = set(map(code_key, [*values.reading.real, *values.reading.recode.values()]))
    if codes := sorted(suspects - vouched):
        rest, listed = numbers[known & ~np.isin(numbers, codes)], ", ".join(map(tidy, codes))
        seen = f"has {listed} in {at_rows(values.rows(np.isin(numbers, codes)))}, apart from its other values"
        choices = _code_or_real(values.name, codes, follow_up)
        reader.ask(values.name, f"{seen} ({rest.min():g} to {rest.max():g}).", choices)
    return codes


def _ask_about_labels(reader: Reader, name: str, follow_up: bool) -> None:
    """Among plain numbers, a value label marks a code such as "refused", or a point of a scale."""
    if name not in reader.labelled or not reader.labelled[name].doubtful:
        return
    values = reader.values(name)
    vouched = values.among([*values.reading.real, *values.reading.recode.values()])
    held = set(values.plain[values.filled & ~vouched])
    labels = {code: label for code, label in sorted(reader.labelled[name].doubtful.items()) if code in held}
    apart = (
        suspected_codes(values.plain[values.numeric], values.counts[values.numeric], follow_up)
        if labels
        else []
    )
    for is_code in (True, False):
        if codes := [
            c for c in labels if is_code == (c in apart or bool(_NO_ANSWER.search(fold(labels[c]))))
        ]:
            listed = ", ".join(f'{tidy(code)} ("{labels[code]}")' for code in codes[:_MOST_LISTED])
            choices = list(_code_or_real(name, codes, follow_up).items())
            seen = f"has {listed} in {at_rows(values.rows(np.isin(values.plain, codes)))}, among numbers."
            reader.ask(name, seen, dict(choices if is_code else reversed(choices)))
            option = "missing" if is_code else "real"
            reader.decide(name, **{option: [*getattr(reader.readings[name], option), *map(tidy, codes)]})


def _ask_about_dashes(reader: Reader, values: Values, numbers: Array) -> None:
    """Beside the grades 1, 2 and 3 of a test, a common dash is its 0."""
    dashes = values.where(DASHES.__contains__) & values.unstated_gaps
    if values.counts[dashes].sum() > COMMON * len(values.index) and np.isfinite(numbers).sum() <= FEW_LEVELS:
        name, cells = values.name, values.spelt(dashes)
        choices: dict[str, Answer] = {
            "that stands for 0": {"recode": {name: dict.fromkeys(cells, "0")}},
            "the value is missing": {"missing": [f"{name}={cell}" for cell in cells]},
        }
        if 0 not in values.either:
            reader.ask(name, f"has {quoted(cells)} in {at_rows(values.rows(dashes))}, and no 0.", choices)


def _ask_about_ticks(reader: Reader, values: Values, numbers: Array) -> None:
    """Without its doubtful words, a column may be left with one number and blanks."""
    kept = np.isfinite(numbers) & values.numeric
    if not (values.stated & ~kept).any():
        return
    alone = set(numbers[kept]) in ({0}, {1}) or len(set(numbers[np.isfinite(numbers)])) == kept.sum() == 1
    if alone and (kept == values.numeric).all() and (words := values.spelt(values.stated & ~kept)):
        reader.decide(values.name, missing=[*values.reading.missing, *words])
        ask_about_hidden_levels(reader, values.name, 1)


def _ask_about_erased(reader: Reader, values: Values, follow_up: bool) -> None:
    """A code for every column can be an ordinary value of one, as 99 is of a blood pressure."""
    name, rest = values.name, values.either[values.numeric]
    codes = [code_key(entry) for entry in values.reading.missing]
    for code in dict.fromkeys(map(code_key, reader.options.missing)):
        if isinstance(code, float) and codes.count(code) == 1 and (rest < code).any() and (rest > code).any():
            cells = values.among([tidy(code)]) & values.gaps
            if values.counts[cells].any():
                seen = f"has {tidy(code)} in {at_rows(values.rows(cells))}, which --missing would erase"
                choices = dict(reversed(_code_or_real(name, [code], follow_up).items()))
                reader.ask(
                    name, f"{seen} from among its other values ({rest.min():g} to {rest.max():g}).", choices
                )
                values = reader.decide(name, real=[*values.reading.real, tidy(code)])


def _code_or_real(name: str, codes: list[float], follow_up: bool) -> dict[str, Answer]:
    entry = [f"{name}={tidy(code)}" for code in codes]
    missing = {"missing": entry, "drop_incomplete": True} if follow_up else {"missing": entry}
    return {"it is a code for a missing value": missing, "it is a real value": {"real": entry}}
