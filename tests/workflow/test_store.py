"""Which store a job lies in, and that it stays the same job when it moves."""

import shutil
from pathlib import Path

import pytest
from ruamel.yaml import YAML
from workflow.project import ROOT, TINY, Project

from robustsurv import open_run
from robustsurv.benchmark.engine.store import hand_to_dvc, locked, stored_jobs
from robustsurv.benchmark.job import holds
from robustsurv.benchmark.named import recorded_after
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


def test_the_store_of_an_earlier_release_opens_whole_and_moves_out_of_dvcs_reach(tmp_path, monkeypatch):
    """One Cox model on stagec, by the release. A .dvcignore hides each job; the data have spares."""
    monkeypatch.chdir(tmp_path)
    shutil.unpack_archive(Path(__file__).with_name("earlier_store.zip"))
    (results,) = RESULTS.glob("set-*")

    def assert_whole(store):
        assert [job.folder.parts[1] for job in stored_jobs()] == [store] * 5
        assert all(holds(job.folder, job.receipt["files"]) for job in stored_jobs())
        run = open_run(results)
        trained = run.trained("stagec", "cox")
        (scored,) = run.scores.query("eps == 0")["value"]
        assert trained.model.score(*trained.test) == pytest.approx(scored)

    assert_whole("store")
    with Path("results/.dvcignore").open("a") as rules:
        print("*.mine", file=rules)
    shutil.rmtree("data/store")  # as `dvc checkout` does if its cache lacks the version
    with locked(Path()):
        assert_whole("unrecorded")
    assert Path("results/.dvcignore").read_text() == "*.mine\n"
    assert not (Path("data/.dvcignore").exists() or Path(".snakemake/robustsurv/spare").exists())
    assert main(["prune"]) == 0 and len(stored_jobs()) == 5, "its tables are still on disk"
    assert main(["report", str(results)]) == 0 and not Path("results/set-aside").exists()
    assert main(["prune", "--all"]) == 0 and not stored_jobs()


def test_a_job_that_was_made_here_and_also_pulled_is_one_job(project, built, monkeypatch, capsys):
    monkeypatch.chdir(project.folder)
    shutil.copytree("results/store", "results/unrecorded")
    assert open_run().trained("stagec", "cox").folder.is_relative_to(project / "results/store")
    assert main(["prune", "--all"]) == 0
    assert f"Removed {len(built.jobs)} jobs" in capsys.readouterr().out and not stored_jobs()


@pytest.mark.parametrize(
    ("options", "recorded"),
    [
        ([""], [[None]]),
        (["", " --preset a", " --preset b"], [[], [], [None, "a", "b"]]),
        ([" --preset a", ""], [[], ["a", None]]),
        (["", " --preset a --cores 2"], [[None], ["a"]]),
    ],
)
def test_jobs_wait_for_the_last_command_of_the_stage(tmp_path, monkeypatch, options, recorded):
    monkeypatch.chdir(tmp_path)
    commands = [f"robustsurv benchmark{each}" for each in options]
    YAML().dump({"stages": {"benchmark": {"cmd": commands}}}, Path("dvc.yaml"))
    assert [recorded_after(each.split()[1] if each else None) for each in options] == recorded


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
