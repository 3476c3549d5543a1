"""Which commit holds the code that draws the page.

It is read while the page is drawn, and stands in no key and in no file that git keeps. It is the last one to
change the code, so a commit of results or of the manual leaves a page that is drawn again as it was.
"""

import json
import shutil
import subprocess
from collections.abc import Mapping
from importlib.metadata import distribution

from robustsurv.benchmark.keys import is_ours, locate, read_source
from robustsurv.benchmark.paths import PACKAGE, WORKFLOW
from robustsurv.wording import counted

_DIGITS = 10


def commit_sentences(scored_by: Mapping[str, str]) -> list[str]:
    """`scored_by` has the hashes that the run recorded of its modules. Empty if no commit is known."""
    code = ["--", str(PACKAGE), str(WORKFLOW / "workflow_scripts")]
    code.append(f":(exclude){PACKAGE}/published/scores_*")  # they are written after the run
    if commit := _git("log", "-1", "--format=%H", *code):
        edited = ", with changes that were not committed" * bool(_git("status", "--porcelain", *code))
    else:
        origin = json.loads(distribution("robustsurv").read_text("direct_url.json") or "{}")
        commit, edited = origin.get("vcs_info", {}).get("commit_id"), ""
    if not commit:
        return []
    changed = sum(_meaning(module) != meaning for module, meaning in scored_by.items() if is_ours(module))
    return [
        f"The code that drew this page is that of commit {commit[:_DIGITS]}{edited}.",
        f"The scores are from other code, which differs in {counted(changed, 'module')}."
        if changed
        else "The scores that this run measured are from the same code.",
    ]


def _meaning(module: str) -> str | None:
    place = locate(module, None)
    return read_source(place.file, module).meaning if place and place.file else None


def _git(*arguments: str) -> str:
    """Empty without git, or outside a repository."""
    if not shutil.which("git"):
        return ""
    command = ["git", "--no-optional-locks", *arguments]
    return subprocess.run(command, cwd=PACKAGE, capture_output=True, text=True).stdout.strip()
