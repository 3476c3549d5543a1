"""Estimators with the interface of scikit-learn and scikit-survival.

The classes are those of `registry.ESTIMATORS`. Each loads on first use, so a job imports only its own.
"""

from typing import Any

from robustsurv.registry import ESTIMATORS

_ENTRIES = {entry.target.partition(":")[2]: entry for entry in ESTIMATORS.values()}
__all__ = sorted(_ENTRIES)


def __getattr__(name: str) -> Any:
    if name not in _ENTRIES:
        raise AttributeError(f"module 'robustsurv.models' has no attribute {name!r}")
    return _ENTRIES[name].load()


def __dir__() -> list[str]:
    return __all__
