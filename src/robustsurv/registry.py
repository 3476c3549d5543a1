"""Every model, defence, attack, metric and study, by name, with what it can do.

Entries point at code without importing it. This file is left out of the jobs' content keys: a key
covers only the entries that its job uses, so a new line here reruns nothing.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Literal, TypeVar

from robustsurv.errors import InputError, unknown

Ability = Literal["gradients", "bounds", "density", "defences", "network", "sequences"]


@dataclass(frozen=True)
class Entry:
    """`target` is ``module:name`` inside the package. `cost` is a rough run time, for the progress line."""

    target: str
    abilities: tuple[Ability, ...] = ()
    cost: float = 1

    @property
    def module(self) -> str:
        return "robustsurv." + self.target.partition(":")[0]

    def load(self, name: str | None = None) -> Any:
        """The target, or another `name` from its module."""
        return getattr(import_module(self.module), name or self.target.partition(":")[2])

    def offers(self, name: str) -> bool:
        return hasattr(import_module(self.module), name)


@dataclass(frozen=True, kw_only=True)
class Metric(Entry):
    label: str
    higher_is_better: bool | None  # None: it describes a model, and is not ranked.


@dataclass(frozen=True, kw_only=True)
class Attack(Entry):
    """`kind` says whether it scores real inputs, bounds all of them, or neither."""

    kind: Literal["real", "certificate", "other"]
    needs: tuple[Ability, ...] = ()


@dataclass(frozen=True)
class Method:
    model: str
    defence: str | None = None


_NETWORK: tuple[Ability, ...] = ("network", "defences", "gradients", "bounds")

MODELS = {
    "exponential": Entry("models.exponential:ExponentialNet", (*_NETWORK, "density")),
    "cox": Entry("models.cox:Cox", ("gradients", "bounds"), cost=0.3),
    "dsm": Entry("models.dsm:DeepSurvivalMachines", (*_NETWORK, "density"), cost=2),
    "deep_cox": Entry("models.deep_cox:DeepCox", _NETWORK, cost=1.5),
    "dcm": Entry("models.dcm:DeepCoxMixtures", (*_NETWORK, "density"), cost=3),
    "rsf": Entry("models.forest:RandomSurvivalForest", ("bounds",), cost=5),
    "weibull": Entry("models.weibull:WeibullNet", (*_NETWORK, "density")),
    "kaplan_meier": Entry("models.kaplan_meier:KaplanMeier", ("gradients", "bounds"), cost=0.01),
}

# Models of visits over time. They take a long table, so they are no methods of the static benchmark.
SEQUENCE_MODELS = {
    "recurrent_cox": Entry("models.recurrent_cox:RecurrentCox", ("network", "sequences")),
    "recurrent_dsm": Entry("models.recurrent_dsm:RecurrentSurvivalMachines", ("network", "sequences")),
}
ESTIMATORS = MODELS | SEQUENCE_MODELS

DEFENCES = {
    "noise": Entry("training.defences.noise:noise", cost=2),
    "fgsm": Entry("training.defences.fgsm:fgsm", cost=4),
    "pgd": Entry("training.defences.pgd:pgd", cost=14),
    "sawar": Entry("training.defences.sawar:sawar", cost=14),
    "sawar_chord": Entry("training.defences.sawar_chord:sawar_chord", cost=18),
    "ibp": Entry("training.defences.ibp:ibp_training", cost=8),
    "mtl_ibp": Entry("training.defences.mtl_ibp:mtl_ibp", cost=12),
    "separation": Entry("training.defences.separation:separation", cost=14),
}

ATTACKS = {
    "fgsm": Attack("attacks.fgsm:fgsm", kind="real", needs=("gradients",)),
    "max_hazard": Attack("attacks.max_hazard:max_hazard", kind="other", needs=("bounds",), cost=2),
    "strongest": Attack("attacks.strongest:strongest", kind="real", cost=5),
    "certified": Attack("attacks.certified:certified", kind="certificate", needs=("bounds",), cost=2),
}

METRICS = {
    "concordance": Metric("metrics.harrell:score", label="Concordance", higher_is_better=True),
    "ibs": Metric("metrics.brier_score:score", label="Integrated Brier score", higher_is_better=False),
    "nll": Metric("metrics.likelihood:score", label="Negative log-likelihood", higher_is_better=False),
    "uno": Metric("metrics.uno:score", label="Uno's concordance", higher_is_better=True),
    "antolini": Metric("metrics.antolini:score", label="Antolini's concordance", higher_is_better=True),
    "auc": Metric("metrics.dynamic_auc:score", label="Time-dependent AUC", higher_is_better=True),
    "d_calibration": Metric("metrics.calibration:score", label="D-calibration", higher_is_better=False),
    "tied_pairs": Metric("metrics.ties:score", label="Share of tied pairs", higher_is_better=None),
}

# A study is a function ``(out: Path, options: Options) -> None`` beside a pydantic class `Options`.
STUDIES = {
    "support": Entry("studies.support:run", cost=60),
    "longitudinal": Entry("studies.longitudinal:run", cost=60),
    "effects": Entry("studies.effects:run", cost=10),
    "coverage": Entry("studies.coverage:run", cost=200),
    "counterfactuals": Entry("studies.counterfactuals:run", cost=20),
    "shift": Entry("studies.shift:run", cost=20),
    "phenotypes": Entry("studies.phenotypes:run", cost=40),
    "benefit": Entry("studies.benefit:run", cost=60),
    "tradeoff": Entry("studies.tradeoff:run", cost=200),
    "looseness": Entry("studies.looseness:run", cost=100),
}

# Each defence is a method on the exponential network, and each other model is a method undefended.
METHODS = {
    "baseline": Method("exponential"),
    **{name: Method("exponential", name) for name in DEFENCES},
    **{name: Method(name) for name in MODELS if name != "exponential"},
}


_Entry = TypeVar("_Entry", bound=Entry)


def look_up(kind: str, name: str, entries: Mapping[str, _Entry]) -> _Entry:
    """The entry called `name`, or an error that offers the nearest one."""
    if not isinstance(name, str) or name not in entries:
        raise InputError(unknown(kind, name, entries))
    return entries[name]
