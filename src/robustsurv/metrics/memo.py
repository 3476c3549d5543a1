"""Keeps what depends only on a split's outcomes, so that a sweep works it out once."""

import weakref
from collections.abc import Callable
from functools import wraps
from typing import TypeVar

from robustsurv.metrics.scoring import Scoring

T = TypeVar("T")


def once_per_scoring(build: Callable[[Scoring], T]) -> Callable[[Scoring], T]:
    """Keep ``build(scoring)`` for as long as that `Scoring` lives. Callers must not change the result."""
    # Keyed by identity, because a Scoring holds arrays and so has no hash.
    kept: dict[int, T] = {}

    @wraps(build)
    def look_up(scoring: Scoring) -> T:
        key = id(scoring)
        if key not in kept:
            kept[key] = build(scoring)
            weakref.finalize(scoring, kept.pop, key, None)
        return kept[key]

    return look_up
