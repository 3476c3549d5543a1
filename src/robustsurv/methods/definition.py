"""A method with all that its training needs, as plain values. Planning reads this, so it imports no numpy."""

from collections.abc import Iterable, Mapping
from itertools import groupby, product
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from robustsurv.entries import Entry, Imputation
from robustsurv.registry import ATTACKS, DEFENCES, MODELS, UNSHARED_OPTIONS
from robustsurv.threat import Threat

Grid = dict[str, list[Any]]
# Nothing is known of a plug-in's speed, so it counts as our slowest.
_PLUGIN_COST = 18


def is_plugin(source: str) -> bool:
    """Whether this is a user's ``module:name``, and not a registered name."""
    return ":" in source


class Named(BaseModel, frozen=True):
    """An attack, a fault or a metric. `source` is its registered name, or ``module:name``."""

    name: str
    source: str
    options: dict[str, Any] = {}


class Criterion(BaseModel, frozen=True):
    """A term of `select`, with its code and options. A clean score has no `attack`, and the `eps` 0."""

    label: str
    attack: Named | None
    eps: float
    metric: Named
    weight: float


class Tuning(BaseModel, frozen=True):
    """The entries are the combinations of each of the `grids` in turn.

    They are compared by the `criteria` on validation rows, where each eps multiplies the `threat`. Without
    criteria, they are compared by the integrated Brier score over `folds` of the training rows.
    """

    grids: list[Grid]
    folds: int = 3
    criteria: list[Criterion] = []
    threat: Threat = Threat()
    protocol: Literal["default", "published"] = "default"

    @property
    def attacks(self) -> list[Named]:
        return [each.attack for each in self.criteria if each.attack]


class MethodDefinition(BaseModel):
    """A model with its options, under the name `method`.

    Attributes:
        model: A registered name, or ``module:name``.
        options: The model's, as YAML holds them.
        tuning: How some of its options are chosen, if any are.
        competing: Whether causes compete, so that the model is fitted for each, inside `CauseSpecific`.
    """

    model_config = ConfigDict(frozen=True, ser_json_inf_nan="constants")

    method: str
    model: str
    options: dict[str, Any] = {}
    tuning: Tuning | None = None
    competing: bool = False

    @property
    def entries(self) -> list[dict[str, Any]]:
        """The options that each entry of the grids sets. Without tuning there is one, which sets none."""
        grids = [dict(sorted(grid.items())) for grid in self.tuning.grids] if self.tuning else [{}]
        return [dict(zip(grid, values, strict=True)) for grid in grids for values in product(*grid.values())]

    @property
    def stacked(self) -> int:
        """The most networks that train in one stack for each seed."""
        if self.tuning is None:
            return 1
        shared = [{k: v for k, v in each.items() if k not in UNSHARED_OPTIONS} for each in self.entries]
        apart = self.competing or any(map(is_plugin, self.defences))
        entries = 1 if apart else max(len(list(run)) for _, run in groupby(shared))
        return entries * (1 if self.tuning.criteria else self.tuning.folds)

    def tried(self, option: str, default: Any = None) -> list[Any]:
        """The values that an option takes: those of the grids, or the one."""
        fixed = [self.options.get(option, default)]
        grids = self.tuning.grids if self.tuning else [{}]
        return [value for grid in grids for value in grid.get(option, fixed)]

    @property
    def own_imputation(self) -> Imputation | None:
        """How it imputes, if not as all methods do. A plug-in's option of that name is its own affair."""
        return None if is_plugin(self.model) else self.options.get("impute")

    @property
    def defences(self) -> list[str]:
        return list(dict.fromkeys(name for name in self.tried("defence") if name is not None))

    @property
    def losses(self) -> list[str]:
        """Those that it gives a user's module: names of built-in losses, or ``module:name``."""
        tried = self.tried("loss") if is_plugin(self.model) else []
        return list(dict.fromkeys(name for name in tried if isinstance(name, str)))

    @property
    def model_code(self) -> tuple[tuple[str, str], ...]:
        """The kind and the name of all that a fitted model needs."""
        # A module takes a built-in loss from the network of that name.
        families = [name for name in self.losses if name in MODELS and MODELS[name].network]
        return (
            *(("model", name) for name in (self.model, *families)),
            *(("defence", name) for name in self.defences),
            *(("loss", name) for name in self.losses if is_plugin(name)),
        )

    @property
    def training_code(self) -> tuple[tuple[str, str], ...]:
        """The same with the attacks and metrics that choose its options."""
        if self.tuning is None:
            return self.model_code
        attacks = (("attack", each.source) for each in self.tuning.attacks)
        return (
            *self.model_code,
            *attacks,
            *(("metric", each.metric.source) for each in self.tuning.criteria),
        )

    @property
    def cost(self) -> float:
        """The rough time of one model with its tuning, beside the fit of a plain network."""
        defences = [] if self.model in MODELS and MODELS[self.model].own_defences else self.defences
        fit = _cost(self.model, MODELS) * max((_cost(each, DEFENCES) for each in defences), default=1)
        fit *= 1 + self.competing
        if self.tuning is None:
            return fit
        if self.tuning.criteria:
            return len(self.entries) * (fit + scoring_cost(self.tuning.attacks, self.model))
        return len(self.entries) * self.tuning.folds * fit


def scoring_cost(attacks: Iterable[Named], model: str) -> float:
    """Of one eps for each attack, beside the fit of a plain network."""
    # Only search attacks a model from outside, and that takes many more predictions.
    slowness = 1 if model in MODELS else _PLUGIN_COST
    return slowness * sum(_cost(attack.source, ATTACKS) for attack in attacks) / 50


def _cost(source: str, entries: Mapping[str, Entry]) -> float:
    return entries[source].cost if source in entries else _PLUGIN_COST
