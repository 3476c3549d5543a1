"""Reading params.yaml, and laying a preset and ``--set`` over it."""

from collections.abc import Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError

from robustsurv.benchmark.paths import WORKFLOW
from robustsurv.benchmark.schema import Parameters
from robustsurv.errors import InputError, unknown


def read_parameters(project: Path, preset: str | None = None, settings: Sequence[str] = ()) -> dict[str, Any]:
    """The project's params.yaml (or else the package's), then the preset, then each ``KEY=VALUE``."""
    own = project / "params.yaml"
    layers = [_read(own if own.exists() else WORKFLOW / "params.yaml")]
    if preset is not None:
        presets = {p.stem: p for root in (WORKFLOW, project) for p in sorted(root.glob("presets/*.yaml"))}
        if preset not in presets:
            raise InputError(f"--preset: {unknown('preset', preset, presets)}")
        layers.append(_read(presets[preset]))
    return reduce(overlay, [*layers, *map(_parse_setting, settings)])


def overlay(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Mappings merge key by key. Anything else, a list or an empty mapping too, replaces what was there."""
    merged = dict(base)
    for key, value in changes.items():
        both = value and isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = overlay(merged[key], value) if both else value
    return merged


def validate(given: Mapping[str, Any]) -> Parameters:
    """Refuse bad parameters, naming each key."""
    return validated(Parameters, given)


def validated(schema: type[BaseModel], given: Mapping[str, Any], *under: str) -> Any:
    """An instance of `schema`, for the keys found `under` a path in params.yaml."""
    try:
        return schema.model_validate(given)
    except ValidationError as error:
        problems = (_describe(problem, under) for problem in error.errors())
        raise InputError("\n".join(f"parameters: {problem}" for problem in problems)) from None


def _describe(problem: Any, under: Sequence[str]) -> str:
    key = ".".join(part for part in (*under, *problem["loc"]) if isinstance(part, str))
    given, limits = problem["input"], problem.get("ctx", {})
    if problem["type"] == "value_error":
        message = str(limits["error"])
    elif problem["type"] == "literal_error":
        message = unknown("value", given, limits["expected"].split("'")[1::2])
    elif problem["type"] == "missing":
        message = "this key is required."
    elif problem["type"] == "greater_than_equal":
        message = f"{given} is too small. The nearest valid value is {limits['ge']:g}."
    else:
        message = f"{problem['msg']}, not {given!r}."
    return f"{key}: {message}" if key else message


def _read(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = yaml.safe_load(file)
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold keys and values, such as 'seeds: 5'.")
    return content


def _parse_setting(setting: str) -> dict[str, Any]:
    key, equals, text = setting.partition("=")
    if not (key.strip() and equals):
        raise InputError(f"--set {setting}: write KEY=VALUE, such as seeds=2 or 'datasets=[zinc]'.")
    try:
        value = yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise InputError(f"--set {setting}: the value is not valid YAML: {error}") from None
    return reduce(lambda inner, part: {part: inner}, reversed(key.strip().split(".")), value)
