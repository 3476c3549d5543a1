"""The tutorial's commands. To be quick, `assess` has one method."""

import re
import runpy
import shlex
from pathlib import Path

from robustsurv.cli import main

ROOT = Path(__file__).parents[1]
QUICK = ["--set", "methods=[cox]", "assessment.folds=3", "per_method.cox.options.alpha=1"]


def test_the_commands_run_and_validate_stops_once_as_shown(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    Path("examples").symlink_to(ROOT / "examples")
    tutorial, done, printed = (ROOT / "docs/tutorial.md").read_text(), [], {}
    for language, block in re.findall(r"^```(python|sh)\n(.*?)^```", tutorial, re.MULTILINE | re.DOTALL):
        if language == "python":
            exec(block, {})
            continue
        program, *command = shlex.split(block.replace("\\\n", ""))
        if program == "python":
            runpy.run_path(*command)
            continue
        done.append((command[0], main(command + QUICK * (command[0] == "assess"))))
        said = capfd.readouterr()
        printed[command[0]] = said.out
        if done[-1][1]:
            assert " ".join(said.err.split()) in " ".join(tutorial.split())
    assert done == [
        ("assess", 0),
        ("predict", 0),
        ("assess", 0),
        ("validate", 2),
        ("validate", 0),
        ("predict", 0),
        ("validate", 0),
        ("update", 0),
    ]
    assert printed["predict"].splitlines()[0] in tutorial
    assert "\n".join(printed["update"].splitlines()[3:9]) in tutorial
    assert all(Path(page).is_file() for page in re.findall(r"`(\S+/report\.html)`", tutorial))
