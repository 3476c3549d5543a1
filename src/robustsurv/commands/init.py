"""``robustsurv init``."""

import shlex
import shutil
import subprocess
from argparse import Namespace
from pathlib import Path
from typing import Any

from robustsurv.errors import RobustSurvError

_PROJECT_FILES = (
    "params.yaml",
    "Snakefile",
    "dvc.yaml",
    "profiles/cluster.yaml",
    "profiles/default/config.yaml",
    ".dvcignore",
)
# Copied last, since `dvc init` refuses a folder that already has .dvc/.
_PLOT_TEMPLATE = ".dvc/plots/by_eps.json"
_ONLY_OURS = b"\n# The rest is for robustsurv's own repository."


def add_parser(commands: Any) -> None:
    parser = commands.add_parser(
        "init",
        help="lay out a versioned project of your own",
        description="Write params.yaml, a Snakefile and dvc.yaml, and set up git and DVC. No file is "
        "overwritten, but an existing .gitignore gains the rules that keep cohorts out of git.",
    )
    parser.add_argument("dir", metavar="DIR", type=Path, nargs="?", default=Path(), help="default: here")
    parser.set_defaults(run=run)


def run(arguments: Namespace) -> int:
    folder: Path = arguments.dir
    folder.mkdir(parents=True, exist_ok=True)
    root = _git_root(folder)
    for name in _PROJECT_FILES:
        _copy(name, folder)
    _ignore_cohorts(folder / ".gitignore")
    if not (folder / ".dvc").exists():
        _set_up_dvc(folder, inside_repository=root != folder.resolve())
    _copy(_PLOT_TEMPLATE, folder)
    enter = "" if folder == Path() else f"  cd {shlex.quote(str(folder))}\n"
    print(f"\nEdit params.yaml, then:\n{enter}  dvc repro\n  git add . && git commit -m 'Run the benchmark'")
    return 0


def _ignore_cohorts(target: Path) -> None:
    """Our rules go first, so that the user's own still have the last word."""
    from robustsurv.benchmark.paths import WORKFLOW

    ours = (WORKFLOW / ".gitignore").read_bytes().partition(_ONLY_OURS)[0]
    theirs = target.read_bytes() if target.exists() else b""
    if ours.splitlines()[0] in theirs:
        print(f"kept     {target}")
        return
    if target.is_symlink():  # git would not follow it
        target.unlink()
    target.write_bytes(ours + b"\n" + theirs if theirs else ours)
    print(f"{'extended' if theirs else 'created '} {target}: git takes only the kinds of file that it names")


def _git_root(folder: Path) -> Path:
    """The repository that holds `folder`, which becomes one if there is none."""
    found = subprocess.run(
        ["git", "rev-parse", "--show-toplevel"], cwd=folder, capture_output=True, text=True
    )
    if found.returncode == 0:
        return Path(found.stdout.removesuffix("\n"))
    made = subprocess.run(["git", "init", "--quiet"], cwd=folder, capture_output=True, text=True)
    if made.returncode:
        raise RobustSurvError(f"{folder}: git init failed: {made.stderr.strip()}")
    print(f"created  {folder / '.git'}")
    return folder.resolve()


def _set_up_dvc(folder: Path, inside_repository: bool) -> None:
    import logging

    from dvc.exceptions import DvcException
    from dvc.repo import Repo

    logging.getLogger("dvc").setLevel(logging.WARNING)
    try:
        with Repo.init(str(folder), subdir=inside_repository) as repo, repo.config.edit() as config:
            config["core"] |= {"analytics": False, "check_update": False}
    except DvcException as error:
        raise RobustSurvError(f"{folder}: DVC could not be set up: {error}") from None
    print(f"created  {folder / '.dvc'}")


def _copy(name: str, folder: Path) -> None:
    from robustsurv.benchmark.paths import WORKFLOW

    target = folder / name
    if target.exists() or target.is_symlink():
        print(f"kept     {target} (ours is {WORKFLOW / name})")
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(WORKFLOW / name, target)
    print(f"created  {target}")
