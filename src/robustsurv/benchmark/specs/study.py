"""One of the registered studies."""

from pathlib import Path
from typing import Any

from robustsurv.benchmark.specs.base import Dependencies, Spec


class StudySpec(Spec):
    """`file` is the user's cohort, which `options` names without its folder."""

    rule = "study"

    study: str
    options: dict[str, Any]
    file: Path | None = None

    @property
    def name(self) -> str:
        return self.study

    @property
    def dependencies(self) -> Dependencies:
        return Dependencies("study", (("study", self.study),))

    @property
    def has_own_options(self) -> bool:
        return True
