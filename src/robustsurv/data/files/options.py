"""What a user can say about a file. Planning reads this, so it imports no numeric library."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator

from robustsurv.errors import InputError

# YAML reads 2 as a number and yes as true, but these options name the text of a cell.
Text = Annotated[str, BeforeValidator(lambda given: str(given) if isinstance(given, int | float) else given)]


class ReadingOptions(BaseModel):
    """How cells become values. docs/cohorts.md explains each option."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    encoding: str = "utf-8"
    sheet: Text | None = None
    decimal: Literal[".", ","] | None = None
    missing: list[Text] = []
    recode: dict[Text, dict[Text, Text]] = {}


class CohortOptions(ReadingOptions):
    """Which column is what. Follow-up is either `time`, or the days from `start` to `end`."""

    event: Text
    time: Text | None = None
    start: Text | None = None
    end: Text | None = None
    date_format: str | None = None
    event_values: list[Text] = []
    id: Text | None = None
    drop: list[Text] = []
    keep: list[Text] = []
    categories: list[Text] = []
    numbers: list[Text] = []
    drop_incomplete: bool = False

    @model_validator(mode="after")
    def _one_follow_up(self) -> Self:
        if [bool(self.time), bool(self.start), bool(self.end)] not in ([1, 0, 0], [0, 1, 1]):
            raise InputError("give the follow-up either as --time, or as the two dates --start and --end.")
        return self

    @property
    def outcome_columns(self) -> list[str]:
        return [name for name in (self.time, self.start, self.end, self.event) if name]
