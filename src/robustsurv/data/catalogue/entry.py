"""What the catalogue records of a table."""

from collections.abc import Mapping
from dataclasses import dataclass, field

ENTRY_DATE = "the date of entry, which caps the follow-up"


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """A static table of SurvSet, whose `pid` column names the patient.

    Attributes:
        source: Where the data are described and their authors credited.
        rows: For scaling a job's resources without reading the table.
        checksum: Of the table's content; see `survset.table_checksum`.
        outcome: What the event is.
        events: The codes of the `event` column that count as the event.
        patient: The source's column that `pid` holds. None if `pid` numbers the rows, one for each patient.
        leaks: Columns that give the outcome away, each with the reason.
        not_baseline: Columns that are no fact about the patient at time 0, each with the reason: later
            measurements and treatments, scores fitted on the outcome, and dates that cap the follow-up.
    """

    source: str
    rows: int
    checksum: str
    outcome: str
    events: tuple[int, ...] = (1,)
    patient: str | None = None
    leaks: Mapping[str, str] = field(default_factory=dict)
    not_baseline: Mapping[str, str] = field(default_factory=dict)

    @property
    def removed(self) -> dict[str, str]:
        """Every column that `data.drop_leaks` removes, with the reason."""
        return {**self.leaks, **self.not_baseline}
