"""What an equation's YAML may hold, and how each mistake in it is named."""

import math
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, ValidationError, field_validator
from ruamel.yaml import YAML, YAMLError

from robustsurv.data.columns import label
from robustsurv.data.values import Reading
from robustsurv.errors import InputError, unknown

_MOST_BYTES = 50_000
_MOST_ENTRIES, _MOST_GROUPINGS = 5000, 4
_FORMS = {
    "baseline_survival": (
        "Give each time its probability of no event, as in {5: 0.80}, or do so for each level of a column, "
        "as in {sex: {f: {5: 0.85}, m: {5: 0.80}}}."
    ),
    "probability": 'Give each time a formula or a table of points, as in {5: {"0-2": 0.04, ">=3": 0.15}}.',
    "survival": 'Give each time a formula or a table of points, as in {5: {"0-2": 0.96, ">=3": 0.85}}.',
    "tables": 'Give each table a name and its entries, as in {age_points: {"<60": 0, ">=60": 2}}.',
}
_NESTED = ("readings", "regression")

Level = str | bool | FiniteFloat
Table = dict[str, float]


class RegressionInput(BaseModel):
    """A number, or a level as 0 or 1, in the regression that fills gaps.

    Attributes:
        within: It is clipped to these ends, and then standardised by `mean` and `sd`.
        covariance: Of the standardised values: with each earlier input, and last with itself.
        same_as: A category whose levels spell this number out. A gap in that takes its `if_missing`.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    mean: FiniteFloat
    sd: Annotated[FiniteFloat, Field(gt=0)]
    within: tuple[FiniteFloat, FiniteFloat]
    covariance: list[FiniteFloat]
    same_as: str | None = None


class Document(BaseModel):
    """`from_equation` describes each key."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    name: str = "Equation"
    source: str = ""
    outcome: str = ""
    incidence: bool = False
    time_unit: str | None = None
    let: dict[str, str] = {}
    risk: str | None = None
    tables: dict[str, Table] = {}
    # By time; or by column, then by level, and then as this again.
    baseline_survival: dict[Any, Any] = {}
    probability: dict[float, str | Table] = {}
    survival: dict[float, str | Table] = {}
    levels: dict[str, Annotated[list[Level], Field(min_length=2)]] = {}
    ranges: dict[str, tuple[FiniteFloat, FiniteFloat]] = {}
    learnt_ranges: bool = False
    readings: dict[str, Reading] = {}
    imputation: str = ""
    if_missing: dict[str, Level] = {}
    regression: dict[str, RegressionInput] = {}
    fitted_on: list[str] = []

    @field_validator("tables", mode="before")
    @classmethod
    def _read_tables(cls, given: Any) -> dict[str, Table]:
        return _entries(given, label, lambda table: _table(table, _number))

    @field_validator("baseline_survival", mode="before")
    @classmethod
    def _read_baseline(cls, given: Any) -> dict[Any, Any]:
        return {} if given == {} else _baseline(given)

    @field_validator("probability", "survival", mode="before")
    @classmethod
    def _read_probabilities(cls, given: Any) -> dict[float, str | Table]:
        return _entries(given, _time, _formula_or_table)

    @property
    def is_by_group(self) -> bool:
        return is_by_group(self.baseline_survival)

    @property
    def times(self) -> list[float]:
        """Those at which it gives probabilities."""
        return sorted([*self.probability, *self.survival, *next(_curves(self.baseline_survival))])


def is_by_group(baseline: Mapping[Any, Any]) -> bool:
    return any(isinstance(each, Mapping) for each in baseline.values())


def _curves(baseline: Mapping[Any, Any]) -> Iterator[Mapping[float, float]]:
    if not is_by_group(baseline):
        yield baseline
        return
    for groups in baseline.values():
        for each in groups.values():
            yield from _curves(each)


def _entries(given: Any, read_key: Callable[[Any], Any], read_value: Callable[[Any], Any]) -> dict[Any, Any]:
    """A mapping as it is meant. A mistake is named with the keys that lead to it."""
    if not isinstance(given, Mapping):
        raise ValueError(f"{given!r:.40} has no keys and values.")
    found = {}
    for key, value in given.items():
        try:
            if (meant := read_key(key)) in found:
                raise ValueError("it is given twice.")
            found[meant] = read_value(value)
        except ValueError as error:
            raise ValueError(f"{key}: {error}") from None
    return found


def _number(given: Any) -> float:
    """It may be a percentage."""
    try:
        text = str(given).strip()
        number = float(Decimal(text[:-1]) / 100) if text.endswith("%") else float(text)
    except (ValueError, ArithmeticError):
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f"{given!r:.40} is no number.")
    return number


def _time(given: Any) -> float:
    if "%" in str(given) or (time := _number(given)) <= 0:
        raise ValueError("a time must be a number above 0.")
    return time


def _probability(given: Any) -> float:
    if not 0 <= (number := _number(given)) <= 1:
        raise ValueError("it must be at least 0, and less than or equal to 1. A percentage needs its % sign.")
    return number


def _formula_or_table(given: Any) -> str | Table:
    return given if isinstance(given, str) else _table(given, _probability)


def _table(given: Any, read_value: Callable[[Any], float]) -> Table:
    if len(table := _entries(given, label, read_value)) < 2:
        raise ValueError("a table needs two entries or more.")
    return table


def _baseline(given: Any, depth: int = 0) -> dict[Any, Any]:
    if not (isinstance(given, Mapping) and is_by_group(given)):
        curve = _entries(given, _time, _probability)
        if not (curve and all(curve.values())):
            raise ValueError("it needs a survival above 0.")
        for (early, before), (late, after) in pairwise(sorted(curve.items())):
            if after > before:
                raise ValueError(f"it rises from {before:g} at {early:g} to {after:g} at {late:g}.")
        return curve
    if len(given) > 1 or not all(is_by_group(groups) and len(groups) > 1 for groups in given.values()):
        raise ValueError("groups need one column's name, with two of its levels or more under it.")
    if depth == _MOST_GROUPINGS:
        raise ValueError(f"groups may be made by {_MOST_GROUPINGS} columns at most.")
    found = _entries(
        given, str, lambda groups: _entries(groups, label, lambda each: _baseline(each, depth + 1))
    )
    if len({frozenset(curve) for curve in _curves(found)}) > 1:
        raise ValueError("every group needs the same times.")
    return found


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
    _check_entries(place, content)
    try:
        document = Document.model_validate(
            {key: value for key, value in content.items() if value is not None}
        )
    except ValidationError as error:
        first = error.errors()[0]
        key = str(first["loc"][0])
        if key in _FORMS and first["type"] == "value_error":
            raise InputError(f"{place}: {key}: {first['ctx']['error']} {_FORMS[key]}") from None
        path = first["loc"][: 3 if key in _NESTED else 2]
        raise InputError(f"{place}: {': '.join(map(str, path))}: {first['msg']}.") from None
    _check_document(place, document)
    return place, document


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(_MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read as an equation: {error.strerror}.") from None


def _load(place: str, text: bytes) -> Any:
    _check_size(place, len(text))
    try:
        return YAML(typ="safe", pure=True).load(text)
    except (YAMLError, RecursionError, ValueError) as error:
        raise InputError(
            f"{place} is not valid YAML. Quote a formula that holds a comma inside braces, or starts "
            f'with a bracket or a backtick, and a band such as ">=60": {error}'
        ) from None


def _check_size(place: str, size: int) -> None:
    if size > _MOST_BYTES:
        raise InputError(f"{place}: an equation may have {_MOST_BYTES:,} bytes at most.")


def _check_entries(place: str, content: Mapping[str, Any]) -> None:
    """A few bytes of YAML can stand for very many entries, by repeating an anchor."""
    waiting, count = [content.get(key) for key in (*_FORMS, *_NESTED)], 0
    while waiting:
        if isinstance(each := waiting.pop(), Mapping | list):
            waiting += each.values() if isinstance(each, Mapping) else each
            if (count := count + len(each)) > _MOST_ENTRIES:
                raise InputError(f"{place}: an equation's tables may have {_MOST_ENTRIES:,} entries at most.")


def _check_document(place: str, document: Document) -> None:
    given = [key for key in ("baseline_survival", "probability", "survival") if getattr(document, key)]
    if len(given) > 1:
        raise InputError(f"{place}: {' and '.join(given)} each give the probabilities. Keep one of them.")
    direct = (document.probability or document.survival).values()
    formulas = [each for each in direct if isinstance(each, str)]
    if document.incidence and not given:
        raise InputError(f"{place}: incidence: a score alone gives none. Add its probabilities.")
    if document.risk is None and not (formulas and len(formulas) == len(direct)):
        raise InputError(f"{place}: risk: Field required. It is the score, as in 'risk: 0.03 * age'.")
    _check_size(place, sum(map(len, [document.risk or "", *document.let.values(), *formulas])))
    for name in (name for name, each in document.readings.items() if each.decimal not in (None, ".", ",")):
        raise InputError(f'{place}: readings: {name}: decimal must be "." or ",".')
    for name, (low, high) in document.ranges.items():
        if low >= high:
            raise InputError(f"{place}: ranges: {name}: give [lowest, highest], not [{low:g}, {high:g}].")
