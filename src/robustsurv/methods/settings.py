"""The settings that say how methods are trained, and their valid values. docs/parameters.md explains them."""

from collections.abc import Collection, Mapping
from dataclasses import asdict
from functools import reduce
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, model_validator

from robustsurv.data.shares import DEFAULT_SHARES
from robustsurv.entries import Imputation
from robustsurv.errors import InputError
from robustsurv.methods.definition import Criterion, Grid, MethodDefinition, Named, Tuning, is_plugin
from robustsurv.registry import ATTACKS, DEFENCES, METHODS, METRICS, MODELS
from robustsurv.sections import (
    Count,
    Name,
    Names,
    Plugin,
    Positive,
    Section,
    Size,
    check_names,
    check_plugin,
    distinct,
)
from robustsurv.threat import Threat

CLEAN = "clean"
_DEFENCE_OPTIONS = ("robust_weight", "ramp_start", "ramp_length")


class Term(Section):
    """One score of the validation rows, and its weight in the choice."""

    attack: str = CLEAN
    eps: Size = 0
    metric: str
    weight: Positive = 1

    @property
    def label(self) -> str:
        """Its name among the tuning scores. At eps 0 every attack gives the clean score."""
        return f"{self.attack}_{self.metric}_{self.eps:g}" if self.eps else f"{CLEAN}_{self.metric}"

    def check_ranked(self, higher_is_better: bool | None, place: str) -> None:
        """Refuse it if its metric has no direction."""
        if higher_is_better is None:
            raise InputError(
                f'{place}: "{self.metric}" describes a model and does not rank it, so it cannot choose one. '
                "Select on a metric with a direction, such as concordance."
            )

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if self.attack == CLEAN and self.eps:
            raise InputError(f"eps {self.eps:g} needs an attack, such as attack: certified.")
        if self.attack != CLEAN and "eps" not in self.model_fields_set:
            raise InputError(f'say at which eps "{self.attack}" is scored, such as eps: 0.5.')
        return self


def _as_terms(given: Any) -> Any:
    terms = given if isinstance(given, list) else [given]
    if not (terms and all(isinstance(term, dict | Term) for term in terms)):
        raise InputError(
            "give a term such as {attack: certified, eps: 0.5, metric: concordance}, or a list of terms; "
            f"not {given!r}."
        )
    return terms


def _each_once(terms: list[Term]) -> list[Term]:
    distinct([term.label for term in terms])
    return terms


Terms = Annotated[list[Term], BeforeValidator(_as_terms), AfterValidator(_each_once)]


def _check_grids(given: Any) -> Any:
    """In our own words, since pydantic would complain once for each form that a grid can take."""
    for grid in given if isinstance(given, list) else [given]:
        if not (isinstance(grid, dict) and all(isinstance(option, str) for option in grid)):
            raise InputError(
                f"give values by option, such as {{alpha: [0.1, 10]}}, or a list of those; not {grid!r}."
            )
        for option, values in grid.items():
            if not (isinstance(values, list | tuple) and values):
                example = "" if isinstance(values, list | tuple) else f", as in {option}: [{values}]"
                raise InputError(f'"{option}" needs a list of one or more values{example}.')
    return given


class MethodSettings(Section):
    """Changes a registered method, or (with `model`) defines a new one."""

    model: str | None = None
    defence: str | None = None
    options: dict[str, Any] = {}
    grid: Annotated[Grid | list[Grid], BeforeValidator(_check_grids)] = {}
    folds: Annotated[int, Field(ge=2)] = 3
    select: Terms | None = None

    @property
    def grids(self) -> list[Grid]:
        """Its entries are the combinations of each of these in turn. Empty if nothing is tuned."""
        return self.grid if isinstance(self.grid, list) else [self.grid] * bool(self.grid)

    @property
    def tried(self) -> Grid:
        """By each option that a grid names, the values that the parameters give it in any entry."""
        fixed = {"defence": self.defence} | self.options
        tried: Grid = {option: [] for grid in self.grids for option in grid}
        for option, values in tried.items():
            for grid in self.grids:
                given = grid.get(option, [fixed[option]] if option in fixed else [])
                values += [value for value in given if value not in values]
        return tried

    @property
    def defences(self) -> list[str]:
        """Every defence that it tries."""
        named = self.tried.get("defence", [self.options.get("defence", self.defence)])
        return [str(name) for name in named if name is not None]


class Data(Section):
    split: Literal["stratified", "published"] = "stratified"
    shares: tuple[Positive, Positive, Positive] = DEFAULT_SHARES
    drop_leaks: bool = True
    drop: list[str] = []
    impute: Imputation | None = None
    scale: Literal["standard", "minmax"] = "standard"
    time_divisor: Positive = 1

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if abs(sum(self.shares) - 1) > 1e-9:
            raise InputError(f"shares add up to {sum(self.shares):g}, not to 1.")
        return self


class TrainingOptions(Section):
    """Options of every network. None leaves an option at the model's own default."""

    eps: Size = 0.5
    robust_weight: Annotated[float, Field(ge=0, le=1)] | None = None
    checkpoint: Literal["objective", "published"] | None = None
    epochs: Count | None = None
    batch_size: Count | None = None
    patience: Count | None = None
    learning_rate: Positive | None = None
    rate_decay: Annotated[float, Field(ge=0, le=0.99)] | None = None
    ramp_start: Annotated[int, Field(ge=0)] | None = None
    ramp_length: Annotated[int, Field(ge=0)] | None = None
    clip_validation: bool | None = None
    zero_constant_columns: bool | None = None
    time_unit: Positive | None = None


class ThreatShape(Section):
    """What eps scales: the tolerances given, or else every number's standard deviation, unless exact."""

    tolerance: dict[str, float | str] = {}
    ranges: dict[str, tuple[float | None, float | None]] = {}
    fixed: list[str] = []
    category_changes: Annotated[int, Field(ge=0)] | None = 0
    categories: list[str] | None = Field(default=None, exclude_if=lambda names: names is None)
    level: float | None = Field(default=None, exclude_if=lambda level: level is None)
    exact_numbers: bool = Field(default=False, exclude_if=lambda exact: not exact)

    def unit(self) -> Threat:
        """The threat at eps 1."""
        eps = 0.0 if self.tolerance or self.exact_numbers else 1.0
        return Threat(eps=eps, **self.model_dump(exclude={"exact_numbers"}))

    @model_validator(mode="after")
    def _valid(self) -> Self:
        self.unit()
        return self


class ScoringRules(Section):
    protocol: Literal["default", "published"] = "default"
    rows: Literal["test", "validation"] = "test"
    exact_seconds: Positive | None = None


class Settings(Section):
    """What `per_dataset` can override."""

    data: Data = Data()
    training: TrainingOptions = TrainingOptions()
    threat: ThreatShape = ThreatShape()

    @property
    def full_threat(self) -> Threat:
        """The threat at the training eps."""
        return self.threat.unit().scaled(self.training.eps)


class AttackSettings(Section):
    """A user's attack, as ``module:name``."""

    attack: Plugin
    options: dict[str, Any] = {}


class MetricSettings(Section):
    """A user's metric, as ``module:name``."""

    metric: Plugin
    options: dict[str, Any] = {}


class FaultSettings(Section):
    """Changes a built-in fault's size, or (with `fault`, as ``module:name``) defines a new one."""

    fault: Plugin | None = None
    size: Positive | None = None
    options: dict[str, Any] = {}


class PluginUse(BaseModel, frozen=True):
    """A user's model, defence, attack, fault or metric. `place` is the key of the settings that names it."""

    place: str
    kind: str
    source: str
    options: dict[str, Any] = {}


class PluginTraits(BaseModel, frozen=True):
    """A plug-in, in its own words.

    Attributes:
        network: Whether a model takes a defence and the options under ``training``.
        defended: Whether it has a defence unless it is told otherwise.
        takes_threat: Whether it asks for the dataset's threat, also where the parameters name no defence.
        label, higher_is_better: A metric's.
        size: A fault's.
    """

    description: str
    network: bool = False
    defended: bool = False
    takes_threat: bool = False
    label: str = ""
    higher_is_better: bool | None = None
    size: float = 1


class MethodParameters(Settings):
    """The methods of a benchmark or of an assessment, with all that defines them."""

    methods: Names
    device: Annotated[str, Field(pattern=r"^(cpu|cuda(:\d+)?)$")] = "cpu"
    scoring: ScoringRules = ScoringRules()
    select: Terms | None = Field(None, exclude_if=lambda terms: terms is None)
    per_method: dict[Name, MethodSettings] = {}
    per_attack: dict[Name, AttackSettings] = {}
    per_metric: dict[Name, MetricSettings] = {}

    @model_validator(mode="before")
    @classmethod
    def _with_names(cls, given: Any) -> Any:
        return reduce(name_plugins, ("attack", "metric"), given) if isinstance(given, dict) else given

    @model_validator(mode="after")
    def _known_methods(self) -> Self:
        for name in filter(is_plugin, self.methods):
            raise InputError(
                f'methods: give "{name}" a name, and say what it is: methods: [mine], with '
                f'per_method: {{mine: {{model: "{name}"}}}}, or with a defence, '
                f'{{mine: {{model: exponential, defence: "{name}"}}}}.'
            )
        for kind, own, registered in (
            ("attack", self.per_attack, ATTACKS),
            ("metric", self.per_metric, METRICS),
        ):
            for name in own.keys() & registered.keys():
                raise InputError(f'per_{kind}: "{name}" is a built-in {kind}. Give yours another name there.')
        for name, method in self.per_method.items():
            if name not in METHODS and method.defence and not method.model:
                raise InputError(f"per_method.{name}: name the model to defend, such as model: exponential.")
        check_names("method", self.methods, self.known_methods, "methods")
        check_names("method", self.per_method, self.known_methods, "per_method")
        for name in self.per_method:
            method = self.method(name)
            _check_source("model", str(method.model), MODELS, f"per_method.{name}.model")
            for defence in method.defences:
                _check_defence(str(method.model), defence, f"per_method.{name}.defence")
        return self

    @model_validator(mode="after")
    def _selections(self) -> Self:
        selects = {f"per_method.{name}.select": own.select for name, own in self.per_method.items()}
        for place, terms in ({"select": self.select} | selects).items():
            for term in terms or ():
                check_names("attack", [term.attack], [CLEAN, *ATTACKS, *self.per_attack], place)
                check_names("metric", [term.metric], [*METRICS, *self.per_metric], place)
                if term.metric in METRICS:
                    term.check_ranked(METRICS[term.metric].higher_is_better, place)
        for name, own in self.per_method.items():
            if own.select and not self.method(name).grid:
                raise InputError(
                    f"per_method.{name}: select chooses from a grid. Give one, or remove select."
                )
            if self.method(name).select and "folds" in own.model_fields_set:
                raise InputError(
                    f"per_method.{name}: select scores the validation rows, so folds has no effect. "
                    "Remove folds, or give the method select: null to cross-validate."
                )
        if self.select and not any(self.method(name).grid for name in self.methods):
            raise InputError(
                "select: none of the methods has a grid to choose from. Give one under per_method, "
                "or set select to null."
            )
        return self

    @property
    def known_methods(self) -> list[str]:
        return [*METHODS, *(name for name, method in self.per_method.items() if method.model)]

    def named(self, kind: str, name: str) -> Named:
        """An attack, a fault or a metric, with its code and its options."""
        own = getattr(self, f"per_{kind}").get(name)
        source, options = (getattr(own, kind) or name, own.options) if own else (name, {})
        return Named(name=name, source=source, options=options)

    def method(self, name: str) -> MethodSettings:
        """A method with its model, its defence and its grid's `select` filled in."""
        given = self.per_method.get(name, MethodSettings())
        if given.grid and "select" not in given.model_fields_set:
            given = given.model_copy(update={"select": self.select})
        if given.model:
            return given
        registered = METHODS[name]
        if registered.grid and not given.grid:
            tuning = {"grid": list(registered.grid), "select": given.select or self.select or self._average}
            given = given.model_copy(update=tuning)
        return given.model_copy(
            update={
                "model": registered.model,
                "defence": given.defence or registered.defence,
                "options": {**registered.options, **given.options},
            }
        )

    @property
    def _average(self) -> list[Term]:
        """The certified concordance, averaged from eps 0 to the training eps by the trapezoid rule."""
        weights = {self.training.eps / 5: 0.5, self.training.eps: 0.4} if self.training.eps else {}
        certified = (
            Term(attack="certified", eps=eps, metric="concordance", weight=w) for eps, w in weights.items()
        )
        return [Term(metric="concordance", weight=0.1), *certified]

    def plugin_uses(self, attacks: Collection[str] = (), metrics: Collection[str] = ()) -> list[PluginUse]:
        """Those that the methods need, and those among these `attacks` and `metrics`."""
        uses = []
        for name in self.methods:
            method, place = self.method(name), f"per_method.{name}"
            for each in filter(is_plugin, method.defences):
                uses.append(PluginUse(place=f"{place}.defence ({each})", kind="defence", source=each))
            if is_plugin(model := str(method.model)):
                first = {option: values[0] for grid in method.grids[:1] for option, values in grid.items()}
                options = (
                    method.options | first | ({"defence": method.defences[0]} if method.defences else {})
                )
                uses.append(PluginUse(place=f"{place}.model", kind="model", source=model, options=options))
        terms = [term for name in self.methods for term in self.method(name).select or ()]
        for kind, listed in (("attack", attacks), ("metric", metrics)):
            names = dict.fromkeys([*listed, *(getattr(term, kind) for term in terms)])
            uses += [
                PluginUse(
                    place=f"per_{kind}.{each.name}", kind=kind, source=each.source, options=each.options
                )
                for each in (self.named(kind, name) for name in names)
                if is_plugin(each.source)
            ]
        return uses

    def definition(
        self, name: str, settings: Settings, traits: Mapping[str, PluginTraits], competing: bool
    ) -> MethodDefinition:
        """A method under one dataset's `settings`. `traits` describes each of the `plugin_uses`, by place."""
        method = self.method(name)
        model = str(method.model)
        own = traits.get(f"per_method.{name}.model") or PluginTraits(
            description="", network=MODELS[model].network
        )
        if method.defences and not (own.network or (model in MODELS and MODELS[model].own_defences)):
            raise InputError(
                f"parameters: per_method.{name}: {model} is not a network, so it takes no defence."
            )
        defended = bool(method.defences) or own.defended
        options: dict[str, Any] = {}
        if own.network:
            unused = {"eps"} if defended else {"eps", *_DEFENCE_OPTIONS}
            options = settings.training.model_dump(exclude_none=True, exclude=unused) | {
                "device": self.device
            }
        # An imputed value that follows the other columns would loosen a defended model's certificate.
        if not (settings.data.impute or defended) and model in MODELS and MODELS[model].impute != "mean":
            options["impute"] = MODELS[model].impute
        if method.defences:
            options["defence"] = method.defence
        if defended or own.takes_threat:
            options["threat"] = asdict(settings.full_threat)
        tuning = self._tuning(method, settings, traits) if method.grid else None
        return MethodDefinition(
            method=name, model=model, options=options | method.options, tuning=tuning, competing=competing
        )

    def _tuning(
        self, method: MethodSettings, settings: Settings, traits: Mapping[str, PluginTraits]
    ) -> Tuning:
        if not method.select:
            return Tuning(grids=method.grids, folds=method.folds)
        for term in method.select:
            if own := traits.get(f"per_metric.{term.metric}"):
                term.check_ranked(own.higher_is_better, "parameters: select")
        criteria = [
            Criterion(
                attack=self.named("attack", term.attack) if term.eps else None,
                metric=self.named("metric", term.metric),
                label=term.label,
                eps=term.eps,
                weight=term.weight,
            )
            for term in method.select
        ]
        # So that another threat does not repeat a choice by clean scores.
        threat = settings.threat.unit() if any(each.attack for each in criteria) else Threat()
        return Tuning(grids=method.grids, criteria=criteria, threat=threat, protocol=self.scoring.protocol)


def name_plugins(given: dict[str, Any], kind: str) -> dict[str, Any]:
    """``attacks: ["lab:jitter"]`` is short for ``attacks: [jitter]`` with an entry in `per_attack`.

    The same goes for metrics and faults, and for the terms of `select`. What is malformed is left for the
    schema.
    """
    if not isinstance(given.get(f"per_{kind}", {}), dict):
        return given
    own = dict(given.get(f"per_{kind}", {}))

    def named(source: Any, place: str) -> Any:
        if not (isinstance(source, str) and is_plugin(source)):
            return source
        name = check_plugin(source, f"{place}: ").partition(":")[2]
        own[name] = {kind: source} | (own[name] if isinstance(own.get(name), dict) else {})
        if own[name][kind] != source:
            raise InputError(f'{place}: two are called "{name}". Name one under per_{kind}.')
        return name

    def in_select(section: Any, place: str) -> Any:
        if not (isinstance(section, dict) and isinstance(terms := section.get("select"), dict | list)):
            return section
        renamed = [
            term | {kind: named(term[kind], place)} if isinstance(term, dict) and kind in term else term
            for term in (terms if isinstance(terms, list) else [terms])
        ]
        return section | {"select": renamed}

    if isinstance(listed := given.get(f"{kind}s"), list):
        given = given | {f"{kind}s": [named(source, f"{kind}s") for source in listed]}
    given = in_select(given, "select")
    if isinstance(methods := given.get("per_method"), dict):
        methods = {name: in_select(keys, f"per_method.{name}.select") for name, keys in methods.items()}
        given = given | {"per_method": methods}
    return given | {f"per_{kind}": own} if own else given


def _check_source(kind: str, source: str, registered: Collection[str], key: str) -> None:
    if is_plugin(source) or "." in source:
        check_plugin(source, f"{key}: ")
    else:
        check_names(kind, [source], registered, key)


def _check_defence(model: str, defence: str, key: str) -> None:
    entry = MODELS.get(model)
    if entry and not entry.network:
        if defence not in entry.own_defences:
            own = " or ".join(f'"{name}"' for name in entry.own_defences)
            takes = f'only its own defence {own}, and not "{defence}"' if own else "no defence"
            raise InputError(
                f"{key}: {model} is not a network, so it takes {takes}. "
                "Remove the defence, or defend a network, such as model: exponential."
            )
        return
    owners = [name for name, each in MODELS.items() if defence in each.own_defences]
    if owners and defence not in DEFENCES:
        raise InputError(
            f'{key}: only {" and ".join(owners)} can take "{defence}". A network takes {", ".join(DEFENCES)}.'
        )
    _check_source("defence", defence, DEFENCES, key)
