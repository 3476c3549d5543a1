"""What the planner must know of a plug-in. Finding out imports it, so the answer is kept until it changes."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from robustsurv.benchmark.engine.processes import python_environment
from robustsurv.benchmark.keys import covered_code, drop_bytecode
from robustsurv.benchmark.paths import PACKAGE, SCRATCH
from robustsurv.benchmark.specs.base import Dependencies
from robustsurv.checksums import digest
from robustsurv.errors import InputError


class Question(BaseModel, frozen=True):
    """`place` is the key of params.yaml that names it."""

    place: str
    kind: str
    source: str
    options: dict[str, Any] = {}


class Facts(BaseModel, frozen=True):
    """A plug-in, in its own words.

    Attributes:
        network: Whether a model takes a defence and the options under ``training``.
        defended: Whether it has a defence unless it is told otherwise.
        takes_threat: Whether it asks for the dataset's threat, also where the parameters name no defence.
        label, higher_is_better: A metric's.
    """

    description: str
    network: bool = False
    defended: bool = False
    takes_threat: bool = False
    label: str = ""
    higher_is_better: bool | None = None


def ask(questions: list[Question], project: Path) -> dict[str, Facts]:
    """The facts by place. Raises an `InputError` for a plug-in that cannot be imported or used."""
    if not questions:
        return {}
    code = covered_code(
        Dependencies("inspect_plugins", tuple((q.kind, q.source) for q in questions)), project
    )
    asked = json.dumps([question.model_dump() for question in questions], default=str)
    # By their bytes, since a description is a docstring.
    key = digest([asked, [source.checksum for source in code.sources.values()], code.libraries])
    answer = (SCRATCH / "plugins" / f"{key}.json").absolute()
    if not answer.exists():
        answer.parent.mkdir(parents=True, exist_ok=True)
        drop_bytecode({name: source.path for name, source in code.sources.items()})
        _inspect(code.sources["workflow_scripts.inspect_plugins"].path, asked, project, answer)
    return {place: Facts(**facts) for place, facts in json.loads(answer.read_bytes()).items()}


def _inspect(script: Path, asked: str, project: Path, answer: Path) -> None:
    # This copy of the package, whatever a relative PYTHONPATH means in the folder of the run.
    checkout = [PACKAGE.parent] if PACKAGE.parent.name == "src" else []
    ended = subprocess.run(
        [sys.executable, script, project, answer],
        input=asked,
        capture_output=True,
        text=True,
        env=python_environment(*checkout),
    )
    if not answer.exists():
        _, ours, message = ended.stderr.rpartition("error: parameters: ")
        raise InputError(
            f"parameters: {message.strip()}" if ours else f"a plug-in failed:\n{ended.stderr.strip()}"
        )
