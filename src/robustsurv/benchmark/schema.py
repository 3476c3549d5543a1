"""The keys of params.yaml and their valid values. docs/parameters.md explains them."""

from collections.abc import Collection
from functools import reduce
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from robustsurv.benchmark.fields import (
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
from robustsurv.benchmark.paths import page_names
from robustsurv.benchmark.specs.base import is_plugin
from robustsurv.benchmark.specs.scores import Choice
from robustsurv.benchmark.summary.names import check_result_names
from robustsurv.data.catalogue import DATASETS
from robustsurv.data.files.options import CohortOptions
from robustsurv.data.shares import DEFAULT_SHARES
from robustsurv.data.time_units import as_unit
from robustsurv.errors import InputError
from robustsurv.registry import ATTACKS, DEFENCES, METHODS, METRICS, MODELS, STUDIES
from robustsurv.threat import Threat

CLEAN = "clean"
Grid = dict[str, list[Any]]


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


def name_plugins(given: dict[str, Any], kind: str) -> dict[str, Any]:
    """``attacks: ["lab:jitter"]`` is short for ``attacks: [jitter]`` with an entry in `per_attack`.

    The same goes for metrics, and for the terms of `select`. What is malformed is left for the schema.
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


def _absolute(path: str) -> str:
    """Parameters are first checked where the user ran the command; jobs run in --dir."""
    return str(Path(path).expanduser().absolute())


def _absolute_file(options: dict[str, Any]) -> dict[str, Any]:
    return options | {"file": _absolute(options["file"])} if isinstance(options.get("file"), str) else options


class File(Section, CohortOptions):
    """A user's own table. docs/cohorts.md explains the options."""

    path: Annotated[str, AfterValidator(_absolute)]


class Data(Section):
    split: Literal["stratified", "published"] = "stratified"
    shares: tuple[Positive, Positive, Positive] = DEFAULT_SHARES
    drop_leaks: bool = True
    drop: list[str] = []
    impute: Literal["mean", "median", "knn"] = "mean"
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


class Assessment(Section):
    """What `recommend` is asked. Only `folds` bears on what is trained."""

    folds: Annotated[int, Field(ge=3, le=20, strict=True)] = 5
    challengers: list[str] = []
    at: Positive | None = None
    threshold: Annotated[float, Field(gt=0, lt=1)] | None = None
    time_unit: Annotated[str, AfterValidator(as_unit)] | None = None
    by: Annotated[list[str], AfterValidator(distinct)] = []
    cohort_name: str | None = None
    outcome_name: str | None = None
    page: Literal["cohort.html", "report.html"] = "cohort.html"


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


class Parameters(Settings):
    datasets: Names
    methods: Names
    seeds: Annotated[int, Field(ge=1, le=1000, strict=True)]
    attacks: Names
    eps: Annotated[list[Size], Field(min_length=1), AfterValidator(distinct), AfterValidator(sorted)]
    metrics: Names
    device: Annotated[str, Field(pattern=r"^(cpu|cuda(:\d+)?)$")] = "cpu"
    report: bool = True
    recommend: bool = False
    assessment: Assessment = Assessment()
    scoring: ScoringRules = ScoringRules()
    select: Terms | None = Field(None, exclude_if=lambda terms: terms is None)
    files: dict[Name, File] = {}
    per_dataset: dict[str, Settings] = {}
    per_method: dict[Name, MethodSettings] = {}
    per_attack: dict[Name, AttackSettings] = {}
    per_metric: dict[Name, MetricSettings] = {}
    studies: dict[str, Annotated[dict[str, Any], AfterValidator(_absolute_file)]] = {}

    @property
    def pages(self) -> dict[str, str]:
        """The name of each page, by the rule that writes it."""
        return page_names(self.assessment.page if self.recommend else Assessment().page)

    @model_validator(mode="before")
    @classmethod
    def _name_plugins(cls, given: Any) -> Any:
        return reduce(name_plugins, ("attack", "metric"), given) if isinstance(given, dict) else given

    @model_validator(mode="after")
    def _known_names(self) -> Self:
        defined = [name for name, method in self.per_method.items() if method.model]
        for name in self.files.keys() & DATASETS:
            raise InputError(f'files: "{name}" is a dataset of the catalogue. Give the file another name.')
        check_names("dataset", self.datasets, [*DATASETS, *self.files], "datasets")
        check_names("dataset", self.per_dataset, [*DATASETS, *self.files], "per_dataset")
        if self.recommend and len(self.datasets) > 1:
            raise InputError("recommend: a model is recommended for one dataset. List only one.")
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
        check_names("method", self.methods, [*METHODS, *defined], "methods")
        check_names("method", self.assessment.challengers, [*METHODS, *defined], "assessment.challengers")
        check_names("attack", self.attacks, [*ATTACKS, *self.per_attack], "attacks")
        check_names("metric", self.metrics, [*METRICS, *self.per_metric], "metrics")
        check_result_names(self.attacks, self.metrics)
        check_names("study", self.studies, STUDIES, "studies")
        check_names("method", self.per_method, [*METHODS, *defined], "per_method")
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
            if own.select and not own.grid:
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

    def settings(self, dataset: str) -> Settings:
        """The top-level settings, with those of `per_dataset` laid over them."""
        shared = self.model_dump(include=set(Settings.model_fields))
        own = self.per_dataset.get(dataset, Settings()).model_dump(exclude_unset=True)
        return Settings(**{group: keys | own.get(group, {}) for group, keys in shared.items()})

    def choice(self, kind: str, name: str) -> Choice:
        """An attack or a metric, with its code and its options."""
        own = getattr(self, f"per_{kind}").get(name)
        source, options = (getattr(own, kind), own.options) if own else (name, {})
        return Choice(name=name, source=source, options=options)

    def chosen(self, kind: str) -> list[Choice]:
        """The run's attacks or metrics."""
        return [self.choice(kind, name) for name in getattr(self, f"{kind}s")]

    def method(self, name: str) -> MethodSettings:
        """A method with its model, its defence and its grid's `select` filled in."""
        given = self.per_method.get(name, MethodSettings())
        if given.grid and "select" not in given.model_fields_set:
            given = given.model_copy(update={"select": self.select})
        if given.model:
            return given
        registered = METHODS[name]
        return given.model_copy(
            update={
                "model": registered.model,
                "defence": given.defence or registered.defence,
                "options": {**registered.options, **given.options},
            }
        )
