"""The two files of an assessment. The page is drawn from the record alone, so it can be redrawn anywhere."""

import json
from pathlib import Path
from typing import Any

from robustsurv.assessment.findings import Findings
from robustsurv.assessment.page import choice, ratios
from robustsurv.assessment.page.opening import plain_summary, summary
from robustsurv.assessment.page.page import render_page
from robustsurv.benchmark.paths import FINDINGS, page_names
from robustsurv.errors import InputError
from robustsurv.pages.gallery import Gallery
from robustsurv.pages.sheet import house_style

FORMAT_VERSION = 1


def write_assessment(findings: Findings, folder: Path, page: str, benchmark_page: str | None) -> None:
    """The record, and the page under the name `page`. It links to any `benchmark_page` beside it."""
    record = {
        "made_by": "robustsurv assess",
        "format_version": FORMAT_VERSION,
        **findings.as_json(),
        "summary": summary(findings),
        "printed": plain_summary(findings),
        "page": page,
        "benchmark_page": benchmark_page,
    }
    text = json.dumps(record, indent=1, allow_nan=False) + "\n"
    (folder / FINDINGS).write_text(text, encoding="utf-8")
    draw_assessment(json.loads(text), folder)


def read_record(folder: Path) -> dict[str, Any] | None:
    """That of the assessment in a results folder, if it holds one."""
    if not (path := folder / FINDINGS).is_file():
        return None
    try:
        record = json.loads(path.read_bytes())
        beside = page_names(record["page"])["report"]
        if record["format_version"] == FORMAT_VERSION and record["benchmark_page"] in (None, beside):
            Findings.from_json(record)
            return record
    except (ValueError, KeyError, TypeError, AttributeError):
        pass
    raise InputError(f"{path} is damaged, or from another version. Run the command that made it again.")


def draw_assessment(record: dict[str, Any], folder: Path) -> None:
    findings, gallery = Findings.from_json(record), Gallery()
    assert findings.development is not None
    with house_style():
        drawing = ratios.curves(findings.development)
    page = render_page(
        findings,
        "assessment.html",
        gallery,
        curves=drawing and gallery.show(drawing),
        benchmark_page=record["benchmark_page"],
        ratios=ratios,
        choice=choice,
    )
    # A file's name need not be valid Unicode.
    (folder / record["page"]).write_text(page, encoding="utf-8", errors="replace")
