"""A column as levels, with a question wherever a gap could be a level."""

import re

import numpy as np
import pandas as pd

from robustsurv.data.columns import factorized
from robustsurv.data.files.questions import Answer
from robustsurv.data.files.reader import Reader
from robustsurv.data.text import DASHES, TRUTH, at_rows, canonical_level, code_key, fold, quoted, tidy
from robustsurv.data.values import FEW_LEVELS, Values

# Fewer cells than this show no pattern.
FEWEST_CELLS = 3
# The cells that pandas.read_csv turns into NaN, as its documentation lists them.
_GAPS_TO_PANDAS = {"", "NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NULL", "null", "NaN", "nan", "None"}
_TICKS = {"x", "1", "y", "yes", "true", "j", "ja", "oui", "si", "+", "*", "\N{CHECK MARK}", "checked"}
_GENOTYPE = re.compile(r"([a-hj-z])\1", re.IGNORECASE)
# A spelling of missing that fills this share of a column is as common as its levels.
COMMON = 0.15
_ABBREVIATION = re.compile(r"(?![IVX]+[A-C]?$|YES$|NO$|POS$|NEG$|MALE$|TRUE$)[A-Z]{2,4}")


def read_levels(reader: Reader, name: str) -> pd.Series:
    """A column as a category of lower-case text."""
    values = reader.values(name)
    levels = values.levels()
    count, spellings = len(set(levels[values.filled])), values.spelt(values.filled)
    if len(spellings) > count > 1 and not values.reading.recode:
        reader.remarks.append(
            f'"{name}" has {len(spellings)} spellings of {count} levels, such as by letter case.'
        )
    if count > 1:
        _ask_about_gaps(reader, values, spellings)
    # Whether a dash is a level depends on the other cells, and a later file has others.
    dashes = values.where(DASHES.__contains__) & ~values.among(values.reading.missing)
    if gaps := values.spelt(dashes & values.gaps):
        reader.decide(name, missing=[*values.reading.missing, *gaps])
    if len(set(map(code_key, levels[values.filled]))) < count:  # such as the codes 250.1 and 250.10
        reader.decide(name, lost_in_pandas=True)
    note_what_pandas_loses(reader, name)
    codes, names = pd.factorize(levels, sort=True)
    category = pd.Categorical.from_codes(codes[values.codes], pd.Index(names, dtype=str), validate=False)
    return _in_declared_order(pd.Series(category, values.index, name=values.name), reader.cells[name])


def _in_declared_order(levels: pd.Series, cells: pd.Series) -> pd.Series:
    """Words keep the order of a factor or of their codes, so that the first is a formula's reference."""
    if not isinstance(cells.dtype, pd.CategoricalDtype) or cells.cat.categories.dtype.kind != "O":
        return levels
    first = cells.cat.codes.groupby(levels.array, observed=False).min()
    return levels.cat.reorder_categories(first.sort_values(kind="stable").index.astype(str))


def truth_spellings(typed: pd.Series, levels: pd.Series) -> dict[str, str]:
    """For a column of yes and no, how the `typed` cells mostly write each of its `levels`, such as "1"."""
    if not _is_yes_and_no(levels):
        return {}
    commonest = {level: canonical_level(cell) for level, cell in _commonest_cells(typed, levels).items()}
    return {level: cell for level, cell in commonest.items() if TRUTH.get(cell) == TRUTH[fold(level)]}


def capitalised_levels(typed: pd.Series, levels: pd.Series) -> dict[str, str]:
    """Those of any other category's `levels` that the `typed` cells mostly write with capitals, as "IIB"."""
    if pd.api.types.is_numeric_dtype(levels) or _is_yes_and_no(levels):
        return {}
    cells = _commonest_cells(typed, levels).items()
    return {level: cell for level, cell in cells if canonical_level(cell) == level and cell != cell.lower()}


def _is_yes_and_no(levels: pd.Series) -> bool:
    return not pd.api.types.is_numeric_dtype(levels) and all(fold(x) in TRUTH for x in factorized(levels)[1])


def _commonest_cells(typed: pd.Series, levels: pd.Series) -> dict[str, str]:
    codes, names = factorized(levels)
    spelt, cells = factorized(typed if typed.index.equals(levels.index) else typed.loc[levels.index])
    commonest = {}
    for code in np.argsort(names):
        if len(counts := np.bincount(spelt[(codes == code) & (spelt >= 0)])):
            commonest[str(names[code])] = min(cells[each] for each in np.flatnonzero(counts == counts.max()))
    return commonest


def ask_about_hidden_levels(reader: Reader, name: str, distinct: int) -> bool:
    """Whether blanks or letter case may be levels of a column with `distinct` values.

    If so, this asks, and the column is read with those levels from here on.
    """
    if distinct > FEW_LEVELS:
        return False
    values = reader.values(name)
    filled, gaps = values.counts[values.filled].sum(), values.counts[values.unstated_gaps].sum()
    spellings, drop = values.spelt(values.filled), {"it is not needed": {"drop": [name]}}
    common = values.spelt(values.filled & (values.counts >= max(10, filled / 10)) & ~values.numeric)
    cased = common if distinct == 1 else [cell for cell in common if _GENOTYPE.fullmatch(cell)]
    if min(filled, gaps) >= FEWEST_CELLS and (distinct == 1 or _TICKS.issuperset(map(fold, spellings))):
        empty = values.spelt(values.unstated_gaps)
        changes = dict.fromkeys(empty, "no") | dict.fromkeys(spellings, "yes")
        if TRUTH.get(canonical_level(spellings[0])) == "no":
            changes = dict.fromkeys(empty, "yes")
        seen = f"has only {quoted(spellings)} ({filled:,} rows) and {quoted(empty)} ({gaps:,} rows)."
        choices: dict[str, Answer] = {"these are yes and no": {"recode": {name: changes}}}
        # Beside a "no", words such as "not available" hardly mean yes.
        doubtful = "no" not in changes.values() and any(map(str.isalpha, "".join(empty)))
        reader.ask(name, seen, drop | choices if doubtful else choices | drop)
    elif len(cased) > len(set(map(fold, cased))) and not values.reading.recode:
        changes = {cell: f"{cell} ({number})" for number, cell in enumerate(cased, start=1)}
        seen = f"has {quoted(cased)}, which differ only in case."
        reader.ask(name, seen, {"they are different levels": {"recode": {name: changes}}} | drop)
    else:
        return False
    reader.decide(name, recode=values.reading.recode | changes)
    return True


def note_what_pandas_loses(reader: Reader, name: str) -> None:
    """Let a model give the same answer for the file as read by pandas, which takes "None" for a gap."""
    values = reader.values(name)
    merged = np.isnan(values.plain) | bool(values.reading.recode)
    merged[merged] = [cell in _GAPS_TO_PANDAS for cell in values.typed[merged]]
    meanings = {
        None if values.gaps[at] else values.cells[at] for at in np.flatnonzero(merged & (values.counts > 0))
    }
    if len(meanings) == 1 and None not in meanings:
        # The column has no gap of its own, so a NaN can only have been that cell.
        reader.decide(name, recode={"": tidy(meanings.pop())} | values.reading.recode)
    thousands = values.two_way & ~np.isnan(values.plain)
    if len(meanings) > 1 or (thousands.any() and not values.marks and values.reading.decimal == ","):
        reader.decide(name, lost_in_pandas=True)


def _ask_about_gaps(reader: Reader, values: Values, spellings: list[str]) -> None:
    """A dash or NA is doubted unless the file's numbers use it too. Beside EU and APAC, NA always is."""
    for word in ("na", "null", *sorted(DASHES)):
        cells = values.unstated_gaps & values.where(word.__eq__)
        if values.counts[cells].sum() < FEWEST_CELLS:
            continue
        unusual = word not in reader.gap_spellings and (
            word in DASHES
            or bool(reader.gap_spellings)
            or values.counts[cells].sum() > COMMON * len(values.index)
        )
        if unusual or (word == "na" and all(map(_ABBREVIATION.fullmatch, spellings))):
            entry = [f"{values.name}={(cell := values.spelt(cells)[0])}"]
            reader.ask(
                values.name,
                f'has "{cell}" in {at_rows(values.rows(cells))}, beside {quoted(spellings, 4)}.',
                {"it is a level": {"real": entry}, "the value is missing": {"missing": entry}},
            )
