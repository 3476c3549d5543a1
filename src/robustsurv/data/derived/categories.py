"""Categories that change together: the indicators of one variable, and one that another determines.

One wrong record then changes several columns. So that a patient's band covers it, the followers may change
there at no cost. A chance finding only widens a band.
"""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from robustsurv.data.text import TRUTH, canonical_level
from robustsurv.outcomes import Array

_MOST_ROWS, _MOST_LEVELS = 5000, 2000
# So many rows would have both of two unrelated flags.
_EXPECTED_OVERLAP = 5
# So many rows, on average, show each level of a category that determines another.
_ROWS_PER_LEVEL = 10


def find_coupled(categories: Mapping[str, Array]) -> dict[str, list[str]]:
    """Each category that changes with another, and the levels that it may take when the other changes.

    `categories` holds each one's labels, with None for a gap. One that only leads has no such level.
    """
    names = list(categories)
    if not 2 <= len(names) <= _MOST_LEVELS:
        return {}
    rows = np.random.default_rng(0).permutation(len(categories[names[0]]))[:_MOST_ROWS]
    coded = [pd.factorize(categories[name][rows], sort=True) for name in names]
    sizes = np.array([len(levels) for _, levels in coded])
    if sizes.sum() > _MOST_LEVELS or not sizes.all():
        return {}
    held = np.hstack([codes[:, None] == np.arange(len(levels)) for codes, levels in coded], dtype=np.float32)
    together, starts = held.T @ held, sizes.cumsum() - sizes
    # For each level and each category: the rows that have both, and the most of them in one level.
    known, agreeing = np.add.reduceat(together, starts, axis=1), np.maximum.reduceat(together, starts, axis=1)
    shared, explained = (np.add.reduceat(each, starts, axis=0) for each in (known, agreeing))
    commonest = np.maximum.reduceat(known, starts, axis=0).T
    leads = (explained == shared) & (shared >= _ROWS_PER_LEVEL * sizes[:, None])
    leads &= shared - commonest >= _EXPECTED_OVERLAP
    # Of two that determine each other, the earlier leads.
    leads &= ~np.tril(leads.T)
    found: dict[str, list[str]] = {names[j]: [] for j in np.flatnonzero(leads.any(axis=1)).tolist()}
    found |= {names[j]: list(coded[j][1]) for j in np.flatnonzero(leads.any(axis=0)).tolist()}

    meanings = [[TRUTH.get(canonical_level(level)) for level in levels] for _, levels in coded]
    flags = [j for j, own in enumerate(meanings) if len(own) == 2 and set(own) == {"no", "yes"}]
    on = np.array([starts[j] + meanings[j].index("yes") for j in flags], dtype=int)
    among, stems = known[on][:, flags], np.array([re.sub(r"(?<=[\W_])[^\W_]*$", "", names[j]) for j in flags])
    expected = among * among.T / shared[flags][:, flags].clip(min=1)
    apart = (together[on][:, on] == 0) & ((expected >= _EXPECTED_OVERLAP) | (stems[:, None] == stems))
    for j in np.array(flags, dtype=int)[apart.any(axis=1)].tolist():
        found[names[j]] = found.get(names[j]) or [coded[j][1][meanings[j].index("no")]]
    return found
