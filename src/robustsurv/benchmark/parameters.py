"""Reading params.yaml, and laying a preset and ``--set`` over it."""

from collections.abc import Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.constructor import DuplicateKeyError

from robustsurv.benchmark.paths import WORKFLOW
from robustsurv.benchmark.schema import Parameters
from robustsurv.errors import InputError, unknown
from robustsurv.sections import overlay, validated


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
