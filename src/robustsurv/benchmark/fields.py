"""What parameters are made of, in params.yaml and in a study's options."""

from collections.abc import Collection
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from robustsurv.errors import InputError, unknown


def check_names(kind: str, names: Collection[str], valid: Collection[str], key: str = "") -> None:
    for name in names:
        if name not in valid:
            raise InputError(f"{key}{': ' if key else ''}{unknown(kind, name, valid)}")


def distinct(values: list[Any]) -> list[Any]:
    for value in values:
        if values.count(value) > 1:
            raise InputError(f'"{value}" is listed twice.')
    return values


Size = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Count = Annotated[int, Field(ge=1, strict=True)]
Name = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_.-]*$", max_length=60)]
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
