"""Which store a job lies in, and that it stays the same job when it moves."""

import shutil
from pathlib import Path

import pytest
from ruamel.yaml import YAML
from workflow.project import ROOT, TINY, Project

from robustsurv import open_run
from robustsurv.benchmark.engine.store import hand_to_dvc, locked, stored_jobs
from robustsurv.benchmark.parameters import validate
from robustsurv.benchmark.paths import RESULTS, SUMMARIES
from robustsurv.benchmark.plan import make_plan
from robustsurv.cli import main

pytestmark = pytest.mark.xdist_group("workflow")


def test_no_key_depends_on_which_jobs_are_recorded(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    parameters = validate(TINY | {"datasets": ["stagec"], "report": True, "recommend": True})

    def planned():
        jobs = make_plan(parameters, RESULTS).jobs
        return jobs, [job.record for job in jobs], {job.rule: job.folder.parts[1] for job in jobs}

    _, records, stores = planned()
    assert set(stores.values()) == {"store"}, "without DVC there is nothing to keep apart"
    Path("dvc.yaml").touch()
    jobs, unrecorded, stores = planned()
    assert set(stores.values()) == {"unrecorded"} and unrecorded == records
    for job in jobs:
        job.folder.mkdir(parents=True)
    hand_to_dvc(job for job in jobs if job.rule in ("download", "train"))
    _, mixed, stores = planned()
    assert {rule for rule in stores if stores[rule] == "store"} == {"download", "train"} and mixed == records


def test_jobs_that_an_earlier_version_hid_from_dvc_open_and_move_out_of_its_reach(
    project, built, monkeypatch
):
    """They were listed in a .dvcignore, and had spares in case that DVC deleted the store, as it has here."""
    monkeypatch.chdir(project.folder)
    hidden = [job.folder for job in stored_jobs() if "stagec" in job.folder.parts]
    for folder in hidden:
        with Path(folder.parts[0], ".dvcignore").open("a") as rules:
            print(f"/{'/'.join(folder.parts[1:])}/", file=rules)
        shutil.copytree(folder, f".snakemake/robustsurv/spare/{folder.suffix[1:]}")
    with Path("results/.dvcignore").open("a") as rules:
        print("*.mine", file=rules)
    expected = open_run().trained("stagec", "cox", 2)
    risks = expected.model.predict(expected.test.X)
    shutil.rmtree("data/store/split/stagec")

    with locked(Path()):
        moved = [job.folder.parts[2:] for job in stored_jobs() if job.folder.parts[1] == "unrecorded"]
    assert moved == [folder.parts[2:] for folder in hidden] and len(hidden) == 5
    assert Path("results/.dvcignore").read_text() == "*.mine\n"
    Path("results/.dvcignore").unlink()
    assert project.files() == built.files() and not Path(".snakemake/robustsurv/spare").exists()
    trained = open_run().trained("stagec", "cox", 2)
    assert (trained.model.predict(trained.test.X) == risks).all()
    assert open_run().costs.equals(open_run(built.folder).costs)


def test_a_job_that_was_made_here_and_also_pulled_is_one_job(project, built, monkeypatch, capsys):
    monkeypatch.chdir(project.folder)
    shutil.copytree("results/store", "results/unrecorded")
    assert open_run().trained("stagec", "cox").folder.is_relative_to(project / "results/store")
    assert main(["prune", "--all"]) == 0
    assert f"Removed {len(built.jobs)} jobs" in capsys.readouterr().out and not stored_jobs()


def test_dvc_and_git_are_told_of_every_file_that_a_benchmark_publishes(tmp_path):
    stage = YAML(typ="safe").load(ROOT / "dvc.yaml")["stages"]["benchmark"]
    listed = {path: options for entry in stage["outs"] + stage["metrics"] for path, options in entry.items()}
    published = {f"results/{name}" for rule in ("tables", "report") for name in SUMMARIES[rule].names}
    assert listed.keys() == published | {"data/store", "results/store"}

    project = Project(tmp_path)
    shutil.copy(ROOT / ".gitignore", tmp_path)
    project.run("git", "init", "--quiet")
    places = [*listed, "data/unrecorded", "results/unrecorded"]
    files = {place: place if Path(place).suffix else f"{place}/table.md" for place in places}
    ignored = project.run("git", "check-ignore", *files.values()).split()
    in_git = {place for place, file in files.items() if file not in ignored}
    assert in_git == {path for path, options in listed.items() if not options.get("cache", True)}
