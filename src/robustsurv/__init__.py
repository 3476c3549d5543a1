"""How far a survival model can be trusted when its inputs are slightly wrong.

Names load on first use, so that the command line and the planner start without torch or pandas.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from robustsurv import analysis, metrics, models
    from robustsurv.data.files.cohort import read_cohort
    from robustsurv.data.files.new_patients import read_patients
    from robustsurv.data.preprocessing import Preprocessor
    from robustsurv.models.imported import from_sksurv, from_torch
    from robustsurv.models.saving import load
    from robustsurv.threat import Threat

_HOMES = {
    "Preprocessor": "robustsurv.data.preprocessing",
    "Threat": "robustsurv.threat",
    "from_sksurv": "robustsurv.models.imported",
    "from_torch": "robustsurv.models.imported",
    "load": "robustsurv.models.saving",
    "read_cohort": "robustsurv.data.files.cohort",
    "read_patients": "robustsurv.data.files.new_patients",
}
__all__ = [
    "Preprocessor",
    "Threat",
    "analysis",
    "from_sksurv",
    "from_torch",
    "load",
    "metrics",
    "models",
    "read_cohort",
    "read_patients",
]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    if name in __all__:
        return import_module(f"robustsurv.{name}")
    raise AttributeError(f"module 'robustsurv' has no attribute {name!r}")
