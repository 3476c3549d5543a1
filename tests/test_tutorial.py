"""The tutorial's commands. To be quick, `assess` has one method, and runs its jobs in this process."""

import re
import shlex
from contextlib import chdir
from pathlib import Path

from scripts import run_jobs

from robustsurv.benchmark.engine import workflow
from robustsurv.benchmark.engine.publishing import Publication
from robustsurv.benchmark.parameters import validate
from robustsurv.benchmark.plan import make_plan
from robustsurv.cli import main

ROOT = Path(__file__).parents[1]
QUICK = ["--set", "methods=[cox]", "assessment.folds=3", "per_method.cox.options.alpha=1"]


def run_here(parameters, folder, results, on_start, **options):
    on_start()
    with chdir(folder):
        for job in run_jobs(make_plan(validate(parameters), results).benchmark)[-2:]:
            Publication(job, results).publish()
    return 0


def test_the_commands_run_and_validate_stops_once_as_shown(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(workflow, "run_workflow", run_here)
    Path("examples").symlink_to(ROOT / "examples")
    tutorial, done = (ROOT / "docs/tutorial.md").read_text(), []
    for language, block in re.findall(r"^```(python|sh)\n(.*?)^```", tutorial, re.MULTILINE | re.DOTALL):
        if language == "python":
            exec(block, {})
            continue
        command = shlex.split(block.replace("\\\n", ""))[1:]
        done.append((command[0], main(command + QUICK * (command[0] == "assess"))))
        said = capfd.readouterr()
        if done[-1][1]:
            assert " ".join(said.err.split()) in " ".join(tutorial.split())
    assert done == [("assess", 0), ("validate", 2), ("validate", 0), ("validate", 0), ("predict", 0)]
    assert said.out.splitlines()[0] in tutorial
    assert all(Path(page).is_file() for page in re.findall(r"`(\S+/report\.html)`", tutorial))
