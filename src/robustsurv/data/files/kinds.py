"""Whether a column holds numbers, dates or text."""

from typing import Literal

import numpy as np

from robustsurv.data.files.dates import looks_like_date
from robustsurv.data.files.spelling import TRUTH
from robustsurv.data.files.values import Values

Kind = Literal["numbers", "dates", "text"]
# With more different numbers than this, a column is a measurement, whatever words stand among them.
FEW_LEVELS = 12


def kind_of(values: Values) -> Kind:
    """What most of a column's cells are. A number may carry the column's commonest unit."""
    if values.declared_category:
        return "text"
    counts, units = values.counts * values.stated, values.amounts[1]
    numbers = values.numeric & (units == "")
    truth = values.where(TRUTH.__contains__) & values.stated
    if truth.any() and np.isin(values.plain[values.stated & ~truth], (0, 1)).all():
        return "text"  # yes and no, in part written as 1 and 0
    with_unit = values.numeric & (units == commonest_unit(values))
    # A few amounts beside words, as in "5 mg" and "placebo" or "3a" and "3b", are levels.
    if with_unit.sum() > (FEW_LEVELS if (values.stated & ~numbers & ~with_unit).any() else 2):
        numbers = numbers | with_unit
    limits = values.where(lambda word: word[:1] in ("<", ">", "≤", "≥")) & (numbers.sum() > 2)
    if 2 * counts[numbers | limits].sum() > counts.sum():
        return "numbers"
    words = np.flatnonzero(values.stated & ~numbers)
    dates = [cell for cell in words if looks_like_date(values.cells[cell], values.words[cell])]
    if 2 * counts[dates].sum() > counts.sum():
        return "dates"
    many = values.numeric.sum() > max(FEW_LEVELS, values.stated.sum() / 2)
    return "numbers" if many and len(set(units)) <= 4 else "text"


def commonest_unit(values: Values) -> str:
    units = values.amounts[1]
    written = values.numeric & (units != "")
    names, position = np.unique(units[written], return_inverse=True)
    return str(names[np.bincount(position, values.counts[written]).argmax()]) if written.any() else ""
