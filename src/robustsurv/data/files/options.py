"""What a user can say about a file. Planning reads this, so it imports no numeric library."""

import re
from collections.abc import Mapping
from numbers import Real
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from robustsurv.errors import InputError, unknown


def _listed(given: Any) -> Any:
    """``{age: [999, -9]}`` is short for ``["age=999", "age=-9"]``, and a lone value for a list of it."""
    if isinstance(given, dict):
        return [f"{name}={value}" for name, values in given.items() for value in _listed(values)]
    return [] if given is None else _one_or_more(given)


def _one_or_more(given: Any) -> Any:
    return [given] if isinstance(given, str | Real) else given


def _marks(given: list[str]) -> list[str]:
    for text in given:
        if text.rpartition("=")[2] not in (".", ","):
            raise InputError(f'--decimal: "{text}" is no decimal mark. Give . or , or COL=MARK.')
    return given


def _conditions(given: list[str]) -> list[str]:
    for text in (text for text in given if "=" not in text):
        raise InputError(f'--where: "{text}" names no value. Give COL=VALUE, such as etype=2.')
    return given


# YAML reads 2 as a number and yes as true, but these options name the text of a cell.
Text = Annotated[str, BeforeValidator(lambda given: str(given) if isinstance(given, Real) else given)]
# Each entry is TEXT for every column, or COL=TEXT for one.
ByColumn = Annotated[list[Text], BeforeValidator(_listed)]
Texts = Annotated[list[Text], BeforeValidator(_one_or_more)]


class ReadingOptions(BaseModel):
    """How cells become values. `read_cohort` explains each option."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    encoding: str = "utf-8"
    sheet: Text | None = None
    decimal: Annotated[ByColumn, AfterValidator(_marks)] = []
    missing: ByColumn = []
    real: ByColumn = []
    recode: dict[Text, dict[Text, Text]] = {}
    skip_rows: list[int] = []
    keep_rows: list[int] = []

    @classmethod
    def checked(cls, options: Mapping[str, Any], place: str) -> Self:
        """From a user's options, of which a bad one is an `InputError`. `place` names the command."""
        for name in options.keys() - cls.model_fields.keys():
            raise InputError(f"{place}: {unknown('option', name, cls.model_fields)}")
        try:
            return cls(**options)
        except ValidationError as error:
            first = error.errors()[0]
            own = first.get("ctx", {}).get("error")
            raise InputError(str(own or f"{': '.join(map(str, first['loc']))}: {first['msg']}.")) from None


class ColumnOptions(ReadingOptions):
    """Which codes are the event, which rows count, and what each other column is."""

    event_values: Texts = []
    competing_values: Texts = []
    censor_values: Texts = []
    entry: Text | None = None
    where: Annotated[ByColumn, AfterValidator(_conditions)] = []
    id: Text | None = None
    drop: Texts = []
    keep: Texts = []
    categories: Texts = []
    numbers: Texts = []
    drop_incomplete: bool = False
    repeats: Literal["keep", "drop"] | None = None


class CohortOptions(ColumnOptions):
    """Follow-up is either `time`, less any `entry`, or the days from `start` to `end`.

    What competes with the event has codes in its column, or a yes-or-no column of its own, or both.
    """

    event: Text
    competing_event: Text | None = None
    time: Text | None = None
    start: Text | None = None
    end: Text | None = None
    date_format: str | None = None
    only: Texts = []

    @model_validator(mode="after")
    def _one_follow_up(self) -> Self:
        if [bool(self.time), bool(self.start), bool(self.end)] not in ([1, 0, 0], [0, 1, 1]):
            raise InputError("give the follow-up either as --time, or as the two dates --start and --end.")
        if self.entry and not self.time:
            raise InputError("--entry goes with --time. With two dates, give the date of entry as --start.")
        return self

    @property
    def competing(self) -> bool:
        return bool(self.competing_values or self.competing_event)

    @property
    def outcome_columns(self) -> list[str]:
        return [name for name in (self.time, self.start, self.end, self.event, self.competing_event) if name]

    @property
    def outcome_roles(self) -> dict[str, str]:
        roles = self.model_dump(include={"time", "event", "competing_event", "start", "end", "entry"})
        return {role: name for role, name in roles.items() if name}


def split_sheet(text: str) -> tuple[str, str | None]:
    """The path and the sheet of ``FILE.xlsx:SHEET`` or ``FILE.RData:NAME``, or a plain path and None."""
    named = re.fullmatch(r"(.+\.(?:xls[xm]|rds|rda|rdata)):(.+)", text, re.IGNORECASE)
    return (named[1], named[2]) if named else (text, None)


def sas_catalog(path: Path) -> Path | None:
    """SAS keeps a file's value labels beside it, in a catalog of its own name or of the name "formats"."""
    if path.suffix.lower() not in (".sas7bdat", ".xpt", ".xport"):
        return None
    names = (path.stem + ".sas7bcat", path.stem + ".SAS7BCAT", "formats.sas7bcat", "FORMATS.SAS7BCAT")
    return next(filter(Path.is_file, map(path.with_name, names)), None)
