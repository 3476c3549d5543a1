"""The two files of a validation."""

import json
from os import PathLike
from pathlib import Path

from robustsurv.archive import write_together
from robustsurv.assessment.findings import Findings
from robustsurv.assessment.page.opening import summary
from robustsurv.assessment.page.page import render_page
from robustsurv.errors import InputError

FORMAT_VERSION = 1
PAGE, RECORD = "report.html", "validation.json"
_MAKER = "robustsurv validate"
# What each file holds near its start, by which a later run knows that it may replace it.
_MARKS = {PAGE: f"<!-- Made by {_MAKER} -->", RECORD: f'"made_by": "{_MAKER}"'}


def check_folder(folder: Path) -> None:
    """A validation replaces an earlier one, and nothing else."""
    if blocking := next((each for each in (folder, *folder.parents) if each.is_file()), None):
        raise InputError(f"{blocking} is a file, not a folder. Choose another --dir.")
    for name, mark in _MARKS.items():
        path = folder / name
        if (path.exists() or path.is_symlink()) and mark.encode() not in _start(path):
            raise InputError(f"{path} is not from an earlier validation. Move it, or choose another --dir.")


def write_validation(findings: Findings, directory: str | PathLike[str] = "validation") -> Path:
    """Write ``report.html`` and ``validation.json``, and give the path of the first.

    Args:
        findings: The result of `validate`.
        directory: The folder to write to. Only an earlier validation's files are replaced.

    Returns:
        The path of ``report.html``.

    Example:
        >>> from robustsurv import from_equation, validate, write_validation
        >>> from robustsurv.data.simulation import simulate
        >>> cohort = simulate(200)
        >>> table = cohort.X.assign(years=cohort.y["time"], died=cohort.y["event"])
        >>> table.to_csv("cohort.csv", index=False)
        >>> model = from_equation({"risk": "0.8 * x0 - 0.5 * x1", "baseline_survival": {1: 0.3}})
        >>> findings = validate(model, "cohort.csv", time="years", event="died", at=1)
        >>> write_validation(findings, "validation").name
        'report.html'
    """
    folder = Path(directory)
    check_folder(folder)
    record = {"made_by": _MAKER, "format_version": FORMAT_VERSION, **findings.as_json()}
    record["summary"] = summary(findings)
    texts = {
        RECORD: json.dumps(record, indent=1, allow_nan=False) + "\n",
        PAGE: f"{_MARKS[PAGE]}\n{render_page(findings)}",
    }
    # A file's name need not be valid Unicode.
    write_together({folder / name: text.encode(errors="replace") for name, text in texts.items()})
    return folder / PAGE


def _start(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(200)
