"""The keys of params.yaml, their valid values, and laying a preset and ``--set`` over them.

docs/parameters.md explains them.
"""

from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.constructor import DuplicateKeyError

from robustsurv.assessment.settings import AssessmentOptions, AssessmentParameters
from robustsurv.benchmark.paths import WORKFLOW, page_names
from robustsurv.benchmark.specs.faults import metrics_of_faults
from robustsurv.data.catalogue import DATASETS, REPLICATED
from robustsurv.data.files.options import CohortOptions
from robustsurv.errors import InputError, unknown
from robustsurv.methods.definition import Named, is_plugin
from robustsurv.methods.settings import CLEAN, FaultSettings, PluginTraits, PluginUse, Settings, name_plugins
from robustsurv.registry import ATTACKS, FAULTS, METRICS, STUDIES
from robustsurv.sections import (
    Name,
    Names,
    Positive,
    Section,
    Size,
    check_names,
    distinct,
    overlay,
    validated,
)
from robustsurv.wording import listed


def _absolute(path: str) -> str:
    """Parameters are first checked where the user ran the command; jobs run in --dir."""
    return str(Path(path).expanduser().absolute())


def _absolute_file(options: dict[str, Any]) -> dict[str, Any]:
    return options | {"file": _absolute(options["file"])} if isinstance(options.get("file"), str) else options


def _with_one(multiples: list[float]) -> list[float]:
    """The board is that of each fault's own size."""
    return sorted({1.0, *multiples})


class File(Section, CohortOptions):
    """A user's own table. docs/cohorts.md explains the options."""

    path: Annotated[str, AfterValidator(_absolute)]


class Parameters(AssessmentParameters):
    datasets: Names
    seeds: Annotated[int, Field(ge=1, le=1000, strict=True)]
    attacks: Names
    eps: Annotated[list[Size], Field(min_length=1), AfterValidator(distinct), AfterValidator(sorted)]
    metrics: Names
    faults: Annotated[list[str], AfterValidator(distinct)] = []
    fault_multiples: Annotated[list[Positive], AfterValidator(distinct), AfterValidator(_with_one)] = [1.0]
    per_fault: dict[Name, FaultSettings] = {}
    report: bool = True
    recommend: bool = False
    files: dict[Name, File] = {}
    per_dataset: dict[str, Settings] = {}
    studies: dict[str, Annotated[dict[str, Any], AfterValidator(_absolute_file)]] = {}

    @property
    def pages(self) -> dict[str, str]:
        """The name of each page, by the rule that writes it."""
        return page_names(self.assessment.page if self.recommend else AssessmentOptions().page)

    @model_validator(mode="after")
    def _known_names(self) -> Self:
        for name in self.files.keys() & DATASETS:
            raise InputError(f'files: "{name}" is a dataset of the catalogue. Give the file another name.')
        check_names("dataset", self.datasets, [*DATASETS, *self.files], "datasets")
        check_names("dataset", self.per_dataset, [*DATASETS, *self.files], "per_dataset")
        if self.recommend and len(self.datasets) > 1:
            raise InputError("recommend: a model is recommended for one dataset. List only one.")
        check_names("attack", self.attacks, [*ATTACKS, *self.per_attack], "attacks")
        check_names("metric", self.metrics, [*METRICS, *self.per_metric], "metrics")
        check_result_names(self.attacks, self.metrics)
        check_names("study", self.studies, STUDIES, "studies")
        return self

    @model_validator(mode="before")
    @classmethod
    def _with_fault_names(cls, given: Any) -> Any:
        return name_plugins(given, "fault") if isinstance(given, dict) else given

    @model_validator(mode="after")
    def _known_faults(self) -> Self:
        own = [name for name, each in self.per_fault.items() if each.fault]
        for name in FAULTS.keys() & own:
            raise InputError(f'per_fault: "{name}" is a built-in fault. Give yours another name there.')
        check_names("fault", self.per_fault, [*FAULTS, *own], "per_fault")
        check_names("fault", self.faults, [*FAULTS, *own], "faults")
        for name in set(self.faults) & {CLEAN, *self.attacks}:
            raise InputError(f'faults: "{name}" already names other scores. Give yours another name.')
        for name in (name for name in self.faults if name in FAULTS):
            entry, largest = FAULTS[name], self.fault_size(name, {}) * self.fault_multiples[-1]
            if self.per_fault.get(name, FaultSettings()).options:
                raise InputError(f"per_fault.{name}: it takes a size, and no options.")
            if problem := entry.size_problem(largest):
                raise InputError(
                    f"faults: {name}: {problem}. Lower per_fault.{name}.size or fault_multiples."
                )
            if entry.needs_second and (lacking := [each for each in self.datasets if each not in REPLICATED]):
                raise InputError(
                    f'faults: {name} needs second readings, and "{lacking[0]}" has none. The datasets that '
                    f"have some are {listed(REPLICATED)}."
                )
        return self

    def fault_size(self, name: str, traits: Mapping[str, PluginTraits]) -> float:
        """Before `fault_multiples`. `traits` describes each of the `fault_plugins`, by place."""
        own = self.per_fault.get(name, FaultSettings())
        return own.size or (traits[f"per_fault.{name}"].size if own.fault else FAULTS[name].size)

    @property
    def fault_plugins(self) -> list[PluginUse]:
        chosen = (each for each in self.chosen("fault") if is_plugin(each.source))
        return [
            PluginUse(place=f"per_fault.{each.name}", kind="fault", source=each.source, options=each.options)
            for each in chosen
        ]

    @property
    def fault_metrics(self) -> list[str]:
        return metrics_of_faults(self.metrics) if self.faults else []

    def settings(self, dataset: str) -> Settings:
        """The top-level settings, with those of `per_dataset` laid over them."""
        shared = self.model_dump(include=set(Settings.model_fields))
        own = self.per_dataset.get(dataset, Settings()).model_dump(exclude_unset=True)
        return Settings(**{group: keys | own.get(group, {}) for group, keys in shared.items()})

    def chosen(self, kind: str) -> list[Named]:
        """The run's attacks, faults or metrics."""
        return [self.named(kind, name) for name in getattr(self, f"{kind}s")]


def check_result_names(attacks: Sequence[str], metrics: Sequence[str]) -> None:
    """Refuse names under which one result would overwrite another, also where file names ignore case."""
    for key, names, taken, meaning in (
        ("attacks", attacks, "clean", "the scores without an attack"),
        ("metrics", metrics, "missing_scores", "the count of gaps in metrics.json"),
        ("metrics", metrics, "inapplicable_scores", "a count in metrics.json"),
    ):
        if taken in names:
            raise InputError(f'{key}: "{taken}" already stands for {meaning}. Give yours another name.')
    tables = [
        ("held_out", "the table of held-out datasets"),
        ("fault_scores", "the scores on faulty records"),
        ("paper_comparison", "the comparison with the paper"),
        *((f"ranks_{attack}", f'the ranks under "{attack}"') for attack in attacks),
        *((f"{m}_{a}", f'the scores of "{m}" under "{a}"') for m, a in product(metrics, attacks)),
    ]
    owners: dict[str, str] = {}
    for name, table in tables:
        if (owner := owners.setdefault(name.lower(), table)) != table:
            raise InputError(
                f"attacks and metrics: {owner} and {table} would share the file tables/{name}.csv. "
                "Give your attack or metric another name."
            )


def read_parameters(project: Path, preset: str | None = None, settings: Sequence[str] = ()) -> dict[str, Any]:
    """The project's params.yaml (or else the package's), then the preset, then each ``KEY=VALUE``."""
    own = project / "params.yaml"
    layers = [read_yaml(own if own.exists() else WORKFLOW / "params.yaml")]
    if preset is not None:
        if preset not in (known := presets(project)):
            raise InputError(f"--preset: {unknown('preset', preset, known)}")
        layers.append(read_yaml(known[preset]))
    return reduce(overlay, [*layers, *map(parse_setting, settings)])


def presets(project: Path) -> dict[str, Path]:
    """The package's and the project's, by name."""
    return {path.stem: path for root in (WORKFLOW, project) for path in sorted(root.glob("presets/*.yaml"))}


def validate(given: Mapping[str, Any]) -> Parameters:
    """Refuse bad parameters, naming each key."""
    return validated(Parameters, given)


def read_yaml(path: Path) -> dict[str, Any]:
    content = _load(path.read_bytes(), str(path))
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold keys and values, such as 'seeds: 5'.")
    return content


def parse_setting(setting: str) -> dict[str, Any]:
    """``training.epochs=3`` as ``{"training": {"epochs": 3}}``."""
    key, equals, text = setting.partition("=")
    if not (key.strip() and equals):
        raise InputError(f"--set {setting}: write KEY=VALUE, such as seeds=2 or 'datasets=[zinc]'.")
    value = _load(text, f"--set {setting}")
    return reduce(lambda inner, part: {part: inner}, reversed(key.strip().split(".")), value)


def _load(text: str | bytes, place: str) -> Any:
    """YAML 1.2, as DVC reads it: ``1e-3`` is a number, and a key may not be given twice."""
    try:
        return YAML(typ="safe", pure=True).load(text)
    except DuplicateKeyError as error:
        key = str(error.problem).partition(" with value")[0].removeprefix("found duplicate key ")
        line = error.problem_mark.line + 1
        raise InputError(f"{place}, line {line}: the key {key} is given twice. Keep one.") from None
    except YAMLError as error:
        raise InputError(f"{place} is not valid YAML: {error}") from None


def side_tables(settings: Settings, competing: bool, changes: Mapping[str, Any]) -> dict[str, Any]:
    """The keys of params.yaml that an assessment lacks, with the user's `changes` to them.

    By default there is one split, scored under the errors that were stated.
    """
    eps = settings.training.eps
    attacked = eps or changes.get("eps", [0]) != [0]
    sizes = [0, eps] if settings.threat.exact_numbers else [0, eps / 2, eps, 2 * eps]
    return {
        "seeds": 1,
        # The tables need an attack, and at eps 0 any gives the clean scores.
        "attacks": ["fgsm", "strongest", "certified"] if attacked else ["random"],
        "eps": sizes if eps else [0],
        "metrics": ["concordance", "ibs", *([] if competing else ["nll"])],
        "report": False,
        "recommend": True,
        **changes,
    }
