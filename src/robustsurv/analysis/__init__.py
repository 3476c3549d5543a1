"""Model selection, treatment effects, counterfactuals, domain shift and phenotypes.

Names load on first use, so that an analysis without networks does not wait for torch.
"""

from importlib import import_module
from typing import Any

_NAMES = {
    "arm_curves": ("ArmCurve", "survival_curves"),
    "arms": ("OverlapWarning",),
    "balance": ("Diagnostics", "propensity_diagnostics"),
    "counterfactual_plots": ("plot_benefit", "plot_counterfactual_curves"),
    "counterfactuals": ("ByArm", "CounterfactualModel"),
    "effect_plots": ("plot_balance", "plot_effects", "plot_overlap", "plot_survival_curves"),
    "effects": ("Effect", "treatment_effect", "treatment_effects"),
    "phenotypes.clustering": ("ClusteringPhenotyper",),
    "phenotypes.cmhe": ("CMHEPhenotyper",),
    "phenotypes.description": ("describe_phenotypes",),
    "phenotypes.intersectional": ("IntersectionalPhenotyper",),
    "phenotypes.plots": ("plot_phenotypes",),
    "phenotypes.purity": ("phenotype_purity",),
    "phenotypes.supervised": ("SupervisedPhenotyper",),
    "phenotypes.twins": ("VirtualTwinsPhenotyper",),
    "selection": ("Selection", "brier_scorer", "select_model"),
    "shift": ("ImportanceWeights", "fit_weighted", "importance_weights"),
    "shift_plots": ("plot_importance_weights",),
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'robustsurv.analysis' has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
