"""What the planner must know of a plug-in. Finding out imports it, so the answer is kept until it changes."""

import json
import subprocess
import sys
from pathlib import Path

from robustsurv.benchmark.keys import covered_code, drop_bytecode
from robustsurv.benchmark.paths import SCRATCH, python_environment
from robustsurv.benchmark.specs.base import Dependencies
from robustsurv.checksums import digest
from robustsurv.errors import InputError
from robustsurv.methods.settings import PluginTraits, PluginUse


def plugin_traits(uses: list[PluginUse], project: Path) -> dict[str, PluginTraits]:
    """The traits by place. Raises an `InputError` for a plug-in that cannot be imported or used."""
    if not uses:
        return {}
    code = covered_code(
        Dependencies("inspect_plugins", tuple((use.kind, use.source) for use in uses)), project
    )
    asked = json.dumps([use.model_dump() for use in uses], default=str)
    # By their bytes, since a description is a docstring.
    key = digest([asked, [source.checksum for source in code.sources.values()], code.libraries])
    answer = (SCRATCH / "plugins" / f"{key}.json").absolute()
    if not answer.exists():
        answer.parent.mkdir(parents=True, exist_ok=True)
        drop_bytecode({name: source.path for name, source in code.sources.items()})
        _inspect(code.sources["workflow_scripts.inspect_plugins"].path, asked, project, answer)
    return {place: PluginTraits(**traits) for place, traits in json.loads(answer.read_bytes()).items()}


def _inspect(script: Path, asked: str, project: Path, answer: Path) -> None:
    command = [sys.executable, str(script), str(project), str(answer)]
    ended = subprocess.run(command, input=asked, capture_output=True, text=True, env=python_environment())
    if not answer.exists():
        _, ours, message = ended.stderr.rpartition("error: parameters: ")
        raise InputError(
            f"parameters: {message.strip()}" if ours else f"a plug-in failed:\n{ended.stderr.strip()}"
        )
