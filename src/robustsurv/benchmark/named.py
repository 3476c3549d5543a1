"""Runs with a name, which git and DVC version as they do the default one.

A name is a preset of the project, and one more command in the stage of dvc.yaml. It cannot be a stage of its
own, since all runs share the stores. Paths are relative to the project's folder.
"""

import re
from collections.abc import Sequence
from copy import deepcopy
from functools import reduce
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from robustsurv.benchmark.parameters import parse_setting, presets, read_parameters, read_yaml
from robustsurv.benchmark.paths import (
    DATA_STORE,
    PAGE_NAMES,
    PIPELINE,
    RECORDED,
    RESULT_STORE,
    RESULTS,
    SET_ASIDE,
    SUMMARIES,
    UNRECORDED,
)
from robustsurv.errors import InputError
from robustsurv.sections import overlay

_HEADER = "# A named run: what `robustsurv benchmark --name` changed in params.yaml.\n"
_TAKEN = {
    RECORDED,
    UNRECORDED,
    SET_ASIDE.name,
    "audit",
    "studies",
    *PAGE_NAMES,
    *(name for each in SUMMARIES.values() for name in each.names),
}
_COMMAND = re.compile(r"robustsurv benchmark(?: --preset (\S+))?$")


def named_runs() -> list[str]:
    """Those that dvc.yaml versions."""
    return [found[1] for found in _stage_commands() if found and found[1]]


def recorded_after(preset: str | None) -> list[str | None]:
    """The runs whose jobs go to DVC once the command of this one has succeeded. None is the default run.

    DVC records nothing unless every command of the stage succeeds, so all wait for the last. In a stage with
    other commands than ours, none can wait.
    """
    commands = _stage_commands()
    runs: list[str | None] = [found[1] for found in commands if found]
    if preset not in runs or len(runs) < len(commands):
        return [preset]
    return runs if preset == runs[-1] else []


def check_name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,59}", name) or name.lower() in _TAKEN:
        raise InputError(
            f'--name: "{name}" cannot name a folder in results/. Use letters, digits, - and _, '
            f"and none of {', '.join(sorted(each for each in _TAKEN if '.' not in each))}."
        )


def changes_for(name: str, preset: str | None, settings: Sequence[str]) -> dict[str, Any] | None:
    """What the name's preset must hold, or None if it is there already. Refuses what cannot be named."""
    check_name(name)
    _pipeline()
    known = presets(Path())
    if not settings and preset in (None, name):
        if name not in known:
            raise InputError(
                f'--name: no run is called "{name}" yet. Say with --set or --preset what it changes.'
            )
        return None
    if name in known and not known[name].read_text(encoding="utf-8").startswith(_HEADER):
        raise InputError(f'--name: "{name}" is the preset {known[name]}. Choose another name.')
    wanted = read_parameters(Path(), preset, settings)
    changes: dict[str, Any] = reduce(
        overlay, map(parse_setting, settings), read_yaml(known[preset]) if preset else {}
    )
    if overlay(read_parameters(Path()), changes) != wanted:
        raise InputError(
            "--name: one preset cannot both empty a mapping and add to it. Edit params.yaml instead."
        )
    return changes


def register(name: str, changes: dict[str, Any] | None) -> None:
    """Write the preset, and tell DVC and git of the run's files."""
    if changes is not None:
        path = Path("presets", f"{name}.yaml")
        path.parent.mkdir(exist_ok=True)
        with path.open("w", encoding="utf-8") as file:
            file.write(_HEADER)
            writer = YAML(typ="safe", pure=True)
            writer.default_flow_style, writer.sort_base_mapping_type_on_output = None, False  # type: ignore[assignment]
            writer.dump(changes, file)
    if name not in named_runs():
        _ignore_all_but(name, _extend_stage(name))


def _extend_stage(name: str) -> list[str]:
    """Gives the outputs that git keeps."""
    editor, pipeline = _pipeline()
    stage = pipeline["stages"]["benchmark"]
    commands = _commands(stage)
    stage["cmd"] = [*commands, f"{commands[0]} --preset {name}"]
    if Path("presets", f"{name}.yaml").exists():
        stage.setdefault("params", []).append({f"presets/{name}.yaml": None})
    in_git = []
    for section in ("outs", "metrics"):
        for path, options in [
            item for entry in stage.get(section, ()) if isinstance(entry, dict) for item in entry.items()
        ]:
            if Path(path).parent == RESULTS and Path(path) not in (DATA_STORE, RESULT_STORE):
                own = (RESULTS / name / Path(path).name).as_posix()
                stage[section].append({own: deepcopy(options)})
                in_git += [] if options.get("cache", True) else [own]
    editor.dump(pipeline, PIPELINE)
    return in_git


def _ignore_all_but(name: str, in_git: list[str]) -> None:
    folder = (RESULTS / name).as_posix()
    lines = [f"# The named run {name}", f"!/{folder}/", f"/{folder}/*"]
    for path in in_git:
        lines += [f"!/{path}"] if Path(path).suffix else [f"!/{path}/", f"!/{path}/*"]
    with Path(".gitignore").open("a", encoding="utf-8") as file:
        file.write("\n" + "\n".join(lines) + "\n")


def _pipeline() -> tuple[YAML, Any]:
    """dvc.yaml with its comments, and what writes it back."""
    editor = YAML()
    editor.indent(mapping=2, sequence=4, offset=2)
    editor.width = 200
    try:
        pipeline = editor.load(PIPELINE)
        if _commands(pipeline["stages"]["benchmark"])[0].endswith("robustsurv benchmark"):
            return editor, pipeline
    except (OSError, YAMLError, LookupError, TypeError):
        pass
    raise InputError(
        "--name versions a run with DVC, but this folder has no dvc.yaml whose stage `benchmark` runs "
        "`robustsurv benchmark`. Run `robustsurv init` here, or use --dir."
    )


def _stage_commands() -> list[re.Match[str] | None]:
    stage = read_yaml(PIPELINE).get("stages", {}).get("benchmark", {}) if PIPELINE.exists() else {}
    return [_COMMAND.search(command) for command in _commands(stage)]


def _commands(stage: Any) -> list[str]:
    commands = stage.get("cmd", [])
    return [commands] if isinstance(commands, str) else list(commands)
