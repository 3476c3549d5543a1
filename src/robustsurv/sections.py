"""What settings are made of: those of params.yaml, of a study and of an assessment."""

from collections.abc import Collection, Mapping, Sequence
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, model_validator

from robustsurv.errors import InputError, unknown


def check_names(kind: str, names: Collection[str], valid: Collection[str], key: str = "") -> None:
    for name in names:
        if name not in valid:
            raise InputError(f"{key}{': ' if key else ''}{unknown(kind, name, valid)}")


def check_plugin(source: str, place: str = "") -> str:
    module, _, name = source.partition(":")
    if module.endswith(".py") or not all(part.isidentifier() for part in (*module.split("."), name)):
        raise InputError(
            f'{place}"{source}" is not of the form module:name, such as mylab:MyModel for the class MyModel '
            "in mylab.py."
        )
    return source


def distinct(values: list[Any]) -> list[Any]:
    for value in values:
        if values.count(value) > 1:
            raise InputError(f'"{value}" is listed twice.')
    return values


Size = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Count = Annotated[int, Field(ge=1, strict=True)]
Name = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_.-]*$", max_length=60)]
Plugin = Annotated[str, AfterValidator(lambda source: check_plugin(source))]
Names = Annotated[list[str], Field(min_length=1), AfterValidator(distinct)]


class Section(BaseModel):
    """A group of keys that refuses any other, and offers the nearest."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if isinstance(given, dict):
            check_names("key", given, cls.model_fields)
        return given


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


def overlay(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Mappings merge key by key. Anything else, a list or an empty mapping too, replaces what was there."""
    merged = dict(base)
    for key, value in changes.items():
        both = value and isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = overlay(merged[key], value) if both else value
    return merged
