"""What an equation's YAML may hold."""

from collections.abc import Mapping
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, ValidationError
from ruamel.yaml import YAML, YAMLError

from robustsurv.errors import InputError, unknown

MOST_BYTES = 50_000

Level = str | bool | FiniteFloat


class Document(BaseModel):
    """docs/imported.md describes each key."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    name: str = "Equation"
    source: str = ""
    outcome: str = ""
    time_unit: str | None = None
    let: dict[str, str] = {}
    risk: str
    baseline_survival: dict[Annotated[FiniteFloat, Field(gt=0)], Annotated[float, Field(gt=0, le=1)]] = {}
    levels: dict[str, Annotated[list[Level], Field(min_length=2)]] = {}
    ranges: dict[str, tuple[FiniteFloat, FiniteFloat]] = {}
    if_missing: dict[str, Level] = {}


def read_document(source: str | PathLike[str] | Mapping[str, Any]) -> tuple[str, Document]:
    """How messages name the source, and its checked content."""
    if not isinstance(source, str | PathLike | Mapping):
        raise InputError(
            f"from_equation: give a YAML file, its text or a mapping, not a {type(source).__name__}."
        )
    is_text = isinstance(source, str) and ("\n" in source or ": " in source)
    place = "from_equation" if is_text or isinstance(source, Mapping) else str(source)
    if isinstance(source, Mapping):
        content: Any = source
    else:
        content = _load(place, str(source).encode() if is_text else _read(Path(source)))
    if not isinstance(content, Mapping):
        raise InputError(f"{place}: an equation holds keys and values, such as 'risk: 0.03 * age'.")
    for key in content:
        if key not in Document.model_fields:
            raise InputError(f"{place}: {unknown('key', key, Document.model_fields)}")
    try:
        document = Document.model_validate(
            {key: value for key, value in content.items() if value is not None}
        )
    except ValidationError as error:
        first = error.errors()[0]
        hint = " Give each time its probability of no event, as in {5: 0.80}." * (
            first["loc"][0] == "baseline_survival"
        )
        raise InputError(f"{place}: {': '.join(map(str, first['loc'][:2]))}: {first['msg']}.{hint}") from None
    _check(place, document)
    return place, document


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read as an equation: {error.strerror}.") from None


def _load(place: str, text: bytes) -> Any:
    _check_size(place, len(text))
    try:
        return YAML(typ="safe", pure=True).load(text)
    except (YAMLError, RecursionError, ValueError) as error:
        raise InputError(
            f"{place} is not valid YAML. Quote a formula that holds a comma inside braces, or starts "
            f"with a bracket or a backtick: {error}"
        ) from None


def _check_size(place: str, size: int) -> None:
    if size > MOST_BYTES:
        raise InputError(f"{place}: an equation may have {MOST_BYTES:,} bytes at most.")


def _check(place: str, document: Document) -> None:
    _check_size(place, len(document.risk) + sum(map(len, document.let.values())))
    for (early, before), (late, after) in pairwise(sorted(document.baseline_survival.items())):
        if after > before:
            raise InputError(
                f"{place}: baseline_survival rises from {before:g} at {early:g} to {after:g} at {late:g}. "
                "Give the probability of no event by each time."
            )
    for name, (low, high) in document.ranges.items():
        if low >= high:
            raise InputError(f"{place}: ranges: {name}: give [lowest, highest], not [{low:g}, {high:g}].")
