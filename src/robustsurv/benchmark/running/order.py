"""What a job's process is handed. It lies beside the job's log, so that the job can be run again alone."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict


class Order(BaseModel):
    """A planned job, as its own process needs it.

    Attributes:
        record: What its key is the hash of.
        files: The module and the checksum of each source file, as the planner read them.
        inputs: The receipts of the jobs that it reads, by key.
        project: Where its plug-ins are, if it has any.
    """

    model_config = ConfigDict(frozen=True, ser_json_inf_nan="constants")

    script: Path
    spec: dict[str, Any]
    record: dict[str, Any]
    files: dict[str, tuple[str, str]]
    inputs: dict[str, Path]
    given: dict[str, Path]
    project: Path | None
    folder: Path
    receipt: Path
