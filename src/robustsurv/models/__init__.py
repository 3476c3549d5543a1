"""Estimators with the interface of scikit-learn and scikit-survival."""

from typing import Any

import lazy_loader

from robustsurv.registry import SAVED_MODELS

_own, _, _own_names = lazy_loader.attach_stub(__name__, __file__)
__all__ = sorted([*_own_names, "TorchModel"])


def __getattr__(name: str) -> Any:
    # It wraps a user's code, so it stands in `importers`, above this package.
    return SAVED_MODELS["torch"].load() if name == "TorchModel" else _own(name)


def __dir__() -> list[str]:
    return __all__.copy()
