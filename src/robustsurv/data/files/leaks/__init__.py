"""Columns that give the outcome away. `read_cohort` lists the rules, and docs/cohorts.md what they find."""

import numpy as np
import pandas as pd

from robustsurv.data.columns import is_numeric
from robustsurv.data.files.leaks.endpoints import censored_by, other_endpoints
from robustsurv.data.files.leaks.single import SingleColumns
from robustsurv.data.files.leaks.sums import leaking_sums
from robustsurv.outcomes import Array, Outcomes


def find_leaks(features: pd.DataFrame, outcomes: Outcomes, entry: Array | None = None) -> dict[str, str]:
    """Each column that gives the outcome away, with the evidence, in the table's order.

    `entry` holds what was subtracted from the file's times, if anything was.
    """
    kinds = {"": outcomes.event}
    if outcomes.competes.any():
        kinds |= {", counting any cause as the event": outcomes.ended}
        kinds |= {", taking the competing event as the event": outcomes.competes}
    found: dict[str, str] = {}
    for words, event in kinds.items():
        leaks = _leaks(features, Outcomes(outcomes.time, event), entry)
        found = {name: why + words for name, why in leaks.items()} | found
    return {name: found[name] for name in features if name in found}


def find_competitors(leaks: pd.DataFrame, outcomes: Outcomes) -> dict[str, int]:
    """Those of the leaking columns that mark an event which ends the follow-up, with the rows it censors."""
    return censored_by(leaks, _numbers(leaks), outcomes)


def _leaks(features: pd.DataFrame, outcomes: Outcomes, entry: Array | None) -> dict[str, str]:
    check, numbers = SingleColumns(outcomes, features.shape[1]), _numbers(features)
    found = {name: why for name, column in features.items() if (why := next(check.evidence(column), None))}
    found |= other_endpoints(features, numbers, outcomes, entry)
    found |= leaking_sums({name: values for name, values in numbers.items() if name not in found}, outcomes)
    return found


def _numbers(features: pd.DataFrame) -> dict[str, Array]:
    columns = {name: c.to_numpy(float, na_value=np.nan) for name, c in features.items() if is_numeric(c)}
    return {name: np.where(np.isfinite(values), values, np.nan) for name, values in columns.items()}
