"""The horizon of an assessment, and the unit of its time."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from robustsurv.data.time_units import unit_in_name
from robustsurv.errors import InputError
from robustsurv.outcomes import Outcomes
from robustsurv.survival.censoring import CensoringCurve
from robustsurv.wording import duration

# At a default horizon, this share of the rows is still followed, and this share is not yet censored.
_AT_RISK, _UNCENSORED = 0.2, 0.5
_USUAL_HORIZONS = {
    "hours": (1, 6, 12, 24, 48, 72, 168, 720),
    "days": (1, 3, 7, 14, 30, 60, 90, 180, 365, 730, 1095, 1826, 3652),
    "weeks": (1, 2, 4, 8, 12, 26, 52, 104, 156, 260, 520),
    "months": (1, 3, 6, 12, 24, 36, 60, 120),
    "years": (0.25, 0.5, 1, 2, 3, 5, 10),
}


def time_unit(given: str | None, outcome: Mapping[str, Any], time_divisor: float = 1) -> str | None:
    """The `given` unit, or else the one that the `outcome`'s columns show. They must not disagree."""
    if time_divisor != 1:  # the times are no longer the file's
        return given
    shown = "days" if "start" in outcome else unit_in_name(outcome.get("time"))
    if given and shown and given != shown:
        source = "The time between two dates" if "start" in outcome else f'By its name, "{outcome["time"]}"'
        raise InputError(
            f"--time-unit {given}: {source} is in {shown}, and this option converts nothing. Leave it out "
            f"and give --at in {shown}, or give the file a time column in {given} that is named so."
        )
    return given or shown


def horizon(given: float | None, outcomes: Outcomes, unit: str | None, entry: str | None = None) -> float:
    """The `given` time, if the rows can speak of it. By default a round one at which many are followed."""
    first, last = float(outcomes.time[outcomes.event].min()), float(outcomes.time.max())
    if given is None:
        return _round_horizon(outcomes, unit, first)
    if not first <= given <= last:
        cause = "nobody is followed so long" if given > last else "nobody has had the event by then"
        cause += f' (time counts from "{entry}")' if entry else ""
        raise InputError(
            f"--at {given:g}: {cause}. The first event is at {duration(first, unit)}, and the longest "
            f"follow-up is {duration(last, unit)}. Give a time between them, in the file's own unit, such "
            f"as --at {_round_horizon(outcomes, unit, first):g}."
        )
    return given


def _round_horizon(outcomes: Outcomes, unit: str | None, first_event: float) -> float:
    curve, in_order = CensoringCurve(outcomes), np.sort(outcomes.time)
    powers = np.floor(np.log10(in_order[-1])) - np.arange(7)
    plain = [float(f"{digit}e{power:.0f}") for digit in (1, 2, 3, 5) for power in powers]
    for times in map(np.array, (_USUAL_HORIZONS.get(unit or "", ()), plain, curve.times)):
        followed = 1 - np.searchsorted(in_order, times, side="right") / len(in_order)
        good = (
            (followed >= _AT_RISK) & (curve.at(times) >= _UNCENSORED) & (times >= first_event) & (times > 0)
        )
        if good.any():
            return float(times[good].max())
    return first_event or float(in_order[in_order > 0].min())
