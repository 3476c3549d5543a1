"""Words for how a column `y` follows its source `x`."""

import math
from collections.abc import Iterator

import numpy as np

from robustsurv.data.derived.evidence import MOST_BANDS
from robustsurv.outcomes import Array

BAND, UNNAMED = "a band", "a function"
_FORMS = {
    "a copy in other units": lambda x: [x],
    "the log": lambda x: [np.log(x)],
    "log(1 + x)": lambda x: [np.log1p(x)],
    "the square": lambda x: [x**2],
    "the square root": lambda x: [np.sqrt(x)],
    "the reciprocal": lambda x: [1 / x],
    "the cube": lambda x: [x**3],
    "a centred square": lambda x: [x, (x - x.mean()) ** 2],
}


def relation(x: Array, y: Array) -> str:
    """Such as "the log", which may also be scaled and shifted."""
    values = len(np.unique(y))
    if values <= MOST_BANDS and values <= len(np.unique(x)) / 2:
        return BAND
    fits = list(_fits(x, y))
    # Of forms that rounding cannot tell apart, the simplest.
    least = min((error for _, error in fits), default=0.0)
    return next((name for name, error in fits if error <= 1.1 * least + 1e-9), UNNAMED)


def _fits(x: Array, y: Array) -> Iterator[tuple[str, float]]:
    """Each form that gives `y`, scaled and shifted, to within rounding. With its relative error."""
    values = len(np.unique(x))
    # If equal values of the source go with different ones, it was rounded afterwards.
    step_x, step_y = last_digit(x) * (len(np.unique(x + 1j * y)) > values), last_digit(y)
    for name, form in _FORMS.items():
        terms, nudged = np.column_stack(form(x)), np.column_stack(form(x + step_x))
        if values < terms.shape[1] + 2 or not np.isfinite(terms.std() + nudged.std() + y.std()):
            continue
        centred = terms - terms.mean(axis=0)
        slopes = np.linalg.lstsq(centred, y - y.mean())[0]
        error = y - y.mean() - centred @ slopes
        blurred = (nudged - terms) @ slopes
        if error.std() <= 0.5 * (step_y + np.sqrt((blurred**2).mean())) + 1e-3 * y.std():
            yield name, float(error.std() / y.std())


def last_digit(values: Array) -> float:
    """The unit of the last decimal that is stored, or 0 if there are many."""
    whole = (d for d in range(7) if np.allclose(values, values.round(d), rtol=1e-7, atol=0))
    return 10.0 ** -next(whole, math.inf)
