"""The largest files that are read. Each limit is checked before the work that it bounds."""

from robustsurv.errors import InputError

LIMITS = {
    "megabytes": 500,
    "rows": 1_000_000,
    "columns": 25_000,
    "cells": 50_000_000,
    "levels": 500,
}


def check_limit(place: object, unit: str, count: float) -> None:
    if count > LIMITS[unit]:
        raise InputError(
            f"{place}: the table has more than {LIMITS[unit]:,} {unit}, which is the limit. "
            "Export a sample of the patients, or fewer columns."
        )


def check_shape(place: object, rows: int, columns: int) -> None:
    for unit, count in (("rows", rows), ("columns", columns), ("cells", rows * columns)):
        check_limit(place, unit, count)
