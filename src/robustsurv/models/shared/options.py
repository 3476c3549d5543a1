"""Checks of an estimator's options, worded alike for all models."""

import math
from collections.abc import Collection
from numbers import Integral, Real

from robustsurv.errors import InputError, unknown
from robustsurv.threat import Threat


def check_number(
    model: object,
    name: str,
    *,
    least: float = 0,
    most: float = math.inf,
    whole: bool = False,
    optional: bool = False,
) -> None:
    """Refuse an option that is not a finite number from `least` to `most`."""
    value = getattr(model, name)
    if value is None and optional:
        return
    if not (
        isinstance(value, Integral if whole else Real)
        and math.isfinite(value)
        and least <= float(value) <= most
    ):
        span = f"{least:g} or more" if most == math.inf else f"from {least:g} to {most:g}"
        kind = "a whole number" if whole else "a number"
        raise InputError(f"{type(model).__name__}: {name} must be {kind}, {span}, not {value!r}.")


def check_flag(model: object, name: str) -> None:
    value = getattr(model, name)
    if value not in (True, False):
        raise InputError(f"{type(model).__name__}: {name} must be True or False, not {value!r}.")


def check_threat(model: object, name: str) -> None:
    value = getattr(model, name)
    if not isinstance(value, Threat | None):
        raise InputError(
            f"{type(model).__name__}: {name} must be a Threat, such as Threat(eps=0.5), not {value!r}."
        )


def check_choice(model: object, name: str, valid: Collection[str]) -> None:
    value = getattr(model, name)
    if not isinstance(value, str) or value not in valid:
        raise InputError(f"{type(model).__name__}: {unknown(name, value, valid)}")
