"""Keeping patients' rows out of git, whatever the .gitignore of the folder says."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from robustsurv.benchmark.engine.terminal import say
from robustsurv.benchmark.parameters import Parameters
from robustsurv.benchmark.paths import LOGS, SCRATCH, SET_ASIDE, STORES, WORKFLOW


def own_files(parameters: Parameters) -> list[Path]:
    """Every table of the user's that the parameters name, whether or not this run reads it."""
    paths: list[object] = [file.path for file in parameters.files.values()]
    paths += [options.get("file") for options in parameters.studies.values()]
    paths.append(parameters.assessment.replicates_file)
    return [Path(path).resolve() for path in paths if isinstance(path, str) and Path(path).is_file()]


def hide_cohorts(parameters: Parameters) -> None:
    """Make git ignore the user's tables that lie in the current folder's repository."""
    for path in own_files(parameters):
        if _is_tracked(path) and path.parent != WORKFLOW / "examples":  # ours are simulated
            say(
                f"Git already tracks {path}. If it holds real patients, run `git rm --cached` on it, "
                "and push no commit that has it."
            )
        _ignore(path.parent, Path(path.name))


def hide_work(parameters: Parameters, tables: Path) -> None:
    """In the folder of a run on the user's tables: the same for what holds their rows, cells or times."""
    if own_files(parameters):
        for place in (*STORES, LOGS, SCRATCH.parent, SET_ASIDE, tables / "model"):
            _ignore(Path(), place)


def untrack(folder: Path) -> None:
    """Ignoring has no effect on names that git tracks, such as those of a study that ran on public data."""
    if _is_tracked(folder):
        _git("rm", "-r", "--cached", "--force", "--", folder)
        say(f"Git stops tracking {folder}, which is about to show the patients of your file.")


def _ignore(folder: Path, name: Path) -> None:
    # Asked with and without a slash, since a rule for folders does not match one that is yet to be made.
    forms = [f"{folder / name}{end}" for end in ("", "" if (folder / name).is_file() else "/")]
    if _git("check-ignore", "--no-index", "--", *forms) == 1:
        pattern = re.sub(r"[\\*?\[ ]", r"\\\g<0>", name.as_posix()).replace("\n", "?")
        rules = folder / ".gitignore"
        earlier = rules.read_bytes() if rules.exists() else b""
        with rules.open("ab") as file:
            file.write((b"\n" if earlier.rpartition(b"\n")[2] else b"") + os.fsencode(f"/{pattern}\n"))


def _is_tracked(path: Path) -> bool:
    return _git("--literal-pathspecs", "ls-files", "--error-unmatch", "--", path) == 0


def _git(*arguments: str | Path) -> int | None:
    """The exit status, which is 128 for a path outside the current folder's repository."""
    return (
        subprocess.run(["git", *arguments], capture_output=True).returncode if shutil.which("git") else None
    )
