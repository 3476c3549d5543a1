"""`git add .` commits no patient."""

import json
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
from workflow.project import ROOT, TINY, Project

from robustsurv.benchmark.engine import privacy
from robustsurv.benchmark.parameters import validate

INIT = (sys.executable, "-m", "robustsurv", "init")
FILE = {"time": "months", "event": "died", "id": "patient_id"}
COHORTS = [
    "cohort.csv",
    "cohort",
    "data/raw/export.XLSX",
    "examples/mine.parquet",
    "presets/trial.tsv.gz",
    "results/studies/cohort.txt",
    "some folder/patients.json",
    "notebook.ipynb",
]


@pytest.fixture
def own(tmp_path):
    project = Project(tmp_path / "study")
    project.folder.mkdir()
    project.environment["PYTHONPATH"] = str(ROOT / "src")
    return project


def write(project, *names):
    for name in names:
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text("text")


def added(project):
    project.run("git", "add", ".")
    return set(project.run("git", "ls-files", "-z").split("\0")[:-1])


@pytest.mark.parametrize("start", ["init", "init over a .gitignore", "checkout"])
def test_a_table_that_is_copied_in_stays_out_and_code_goes_in(own, start):
    if start == "checkout":
        own.run("git", "init", "--quiet")
        shutil.copy(ROOT / ".gitignore", own.folder)
    else:
        if start != "init":
            (own / ".gitignore").write_text("secret.py")
            write(own, "secret.py")
        own.run(*INIT)
    before, code = added(own), {"README.md", "lab/model.py", "presets/mine.yaml"}
    write(own, *COHORTS, *code)
    assert added(own) - before == code
    assert "secret.py" not in before
    assert start == "checkout" or {"params.yaml", "dvc.yaml", ".dvc/config", ".dvcignore"} < before


def test_the_checkout_ignores_nothing_that_it_tracks():
    if not (ROOT / ".git").exists():
        pytest.skip("not a clone")
    assert Project(ROOT).run("git", "ls-files", "--cached", "--ignored", "--exclude-standard") == ""


@pytest.mark.parametrize("name", ["cohort.csv", "a b/[2024] #1*.md", "!x.txt "])
def test_a_listed_table_and_the_work_on_it_stay_out_of_any_repository(own, monkeypatch, name):
    own.run("git", "init", "--quiet")
    (own / ".gitignore").write_text("!*.md")
    write(own, name, "trial.csv", "notes.txt")
    monkeypatch.chdir(own.folder)
    listed = {"files": {"unused": {"path": name, **FILE}}, "studies": {"effects": {"file": "trial.csv"}}}
    rules = []
    for _ in range(2):
        privacy.hide_cohorts(validate(TINY | listed))
        privacy.hide_work(validate(TINY | listed), Path("results"))
        rules.append((own / ".gitignore").read_text())
    write(own, *(f"{top}/{store}/rows" for top in ("data", "results") for store in ("store", "unrecorded")))
    write(own, "results/model", "logs/error", ".snakemake/request")
    assert {name for name in added(own) if not name.endswith(".gitignore")} == {"notes.txt"}
    assert rules[0] == rules[1]


def test_a_table_that_git_already_tracks_is_named(own, monkeypatch, capsys):
    own.run("git", "init", "--quiet")
    write(own, "cohort.csv")
    added(own)
    monkeypatch.chdir(own.folder)
    privacy.hide_cohorts(validate(TINY | {"files": {"mine": {"path": "cohort.csv", **FILE}}}))
    assert f"Git already tracks {own / 'cohort.csv'}" in capsys.readouterr().err


@pytest.mark.long
def test_no_commit_or_experiment_holds_a_patient(own):
    own.run(*INIT)
    write(own, "results/studies/effects/curves_adjusted.svg")  # as if from public data
    own.commit()
    cohort = pd.read_csv(ROOT / "examples/cohort.csv")[["patient_id", "age", "months", "died"]].dropna()
    cohort = cohort.assign(patient_id=[f"SECRET-{row}" for row in cohort.index], arm=cohort.index % 2)
    cohort.to_csv(own / "cohort.csv", index=False)
    study = {"file": "cohort.csv", "time": "months", "event": "died", "treatment": "arm"}
    parameters = {
        "datasets": ["mine"],
        "files": {"mine": {"path": "cohort.csv", **FILE}},
        "methods": ["cox"],
        "seeds": 2,
        "recommend": True,
        "studies": {"effects": study | {"covariates": ["age"], "resamples": 20}},
    }
    (own / "params.yaml").write_text(json.dumps(TINY | parameters))
    own.run(sys.executable, "-m", "robustsurv", "studies")
    own.run("dvc", "repro")
    own.commit()
    own.run("dvc", "exp", "run", "-S", "eps=[0,0.2]")
    assert (own / "results/model").exists() and (own / "results/studies/effects/curves_adjusted.svg").exists()
    history = own.run("git", "log", "--all", "--patch", "--text")
    assert "results/ranks.csv" in history and "SECRET" not in history
    assert not [name for name in added(own) if name.startswith(("results/model", "results/studies", "logs"))]
