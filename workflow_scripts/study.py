"""Run one of the registered studies."""

from pathlib import Path

from robustsurv.benchmark.specs.study import StudySpec
from robustsurv.registry import STUDIES
from robustsurv.sections import validated


def check(spec: StudySpec) -> None:
    validated(STUDIES[spec.study].load("Options"), spec.options, "studies", spec.study)


def run(spec: StudySpec, out: Path) -> None:
    entry = STUDIES[spec.study]
    options = spec.options | ({"file": str(spec.file)} if spec.file else {})
    entry.load()(out, entry.load("Options")(**options))
    if spec.file:
        (out / ".gitignore").write_text("# The figures show single patients and their times.\n*\n")
