"""After damage, a failure or a kill, the next run needs no help and gives the same bytes."""

import json
import os
import resource
import signal
import time

import psutil
import pytest
from workflow.project import PATIENCE, ROOT, Project, cells, copy_checkout

from robustsurv.assessment.assessed import read_assessed

pytestmark = [pytest.mark.long, pytest.mark.xdist_group("workflow")]

# execute.py is in no key. This holds a sweep after its files are written and before its receipt is.
PAUSE = """
_plain = remove
def remove(path):
    if "sweep" in path.parts and Path("pause").exists():
        Path("paused").touch()
        while Path("pause").exists():
            time.sleep(0.05)
    _plain(path)
"""


def start_and_pause(project, *command):
    """The process, and all that it has started, in the middle of a sweep."""
    (project / "pause").touch()
    (project / "paused").unlink(missing_ok=True)
    process = project.start(*command, start_new_session=True)
    while not (project / "paused").exists():
        assert process.poll() is None, process.communicate(timeout=PATIENCE)[0]
        time.sleep(0.1)
    return process, psutil.Process(process.pid).children(recursive=True)


def assert_all_end(processes):
    def running(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + 120
    while (left := list(filter(running, processes))) and time.monotonic() < deadline:
        time.sleep(0.1)
    for process in left:
        process.kill()
    assert not left


def test_deleted_truncated_and_altered_files_are_made_again(project, built):
    project.one("data/store/split/stagec/*/features.parquet").unlink()
    os.truncate(project.one("results/store/train/stagec/baseline/*/seed-3.safetensors"), 100)
    os.truncate(project.one("results/store/sweep/retinopathy/cox/*/receipt.json"), 100)
    (project / "results/ranks.csv").write_text("edited")
    damaged = {"split/stagec/0-4", "train/stagec/baseline/0-4", "sweep/retinopathy/cox/0-4"}
    assert project.jobs_of("dvc", "repro") == damaged
    assert "train stagec/baseline/0-4 has a missing or damaged file" in project.said
    assert project.files() == built.files()


def test_a_failed_write_leaves_no_result(project, built):
    table = project.one("data/store/download/retinopathy.*/table.parquet")
    limit = table.stat().st_size - 1
    table.unlink()
    project.benchmark(status=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)))
    assert "download retinopathy: OSError" in project.said and "File too large" in project.said
    assert not list(table.parent.glob("*"))
    assert project.benchmark() == {"download/retinopathy"}
    assert project.files() == built.files()


def test_a_run_survives_being_killed_in_every_way(project, built):
    project.append("benchmark/engine/execute.py", PAUSE)
    project.run("robustsurv", "prune", "--all")

    process, children = start_and_pause(project, "dvc", "repro")
    for second in (("benchmark",), ("prune", "--all")):
        assert "another run is working in" in project.run("robustsurv", *second, status=2)
    assert "another run is working in" in project.run("snakemake", status=2)
    process.kill()  # DVC alone
    process.wait()
    assert_all_end(children)
    assert project.summaries() == {}, "tables of an earlier run would pass as this one's"

    process, children = start_and_pause(project, "robustsurv", "benchmark", "--cores", "1")
    os.killpg(process.pid, signal.SIGKILL)  # everything at once
    process.wait()
    assert_all_end(children)

    process, children = start_and_pause(project, "robustsurv", "benchmark", "--cores", "1")
    os.killpg(process.pid, signal.SIGINT)  # Ctrl-C
    said = process.communicate(timeout=PATIENCE)[0]
    assert process.returncode and "Interrupted." in said and "Traceback" not in said, said
    assert_all_end(children)

    (project / "pause").unlink()
    assert not list(project.folder.glob("*/store/**/receipt.json")), "DVC could delete them there"
    receipts = project.folder.glob("*/unrecorded/**/receipt.json")
    finished = {str(path.parent.with_suffix("")).partition("/unrecorded/")[2] for path in receipts}
    assert finished and not finished & cells("sweep")
    assert project.jobs_of("dvc", "repro") == built.jobs - finished
    assert project.files() == built.files()


def test_a_job_whose_code_changes_under_it_keeps_no_result(project):
    project.append("benchmark/engine/execute.py", PAUSE)
    for receipt in project.folder.glob("results/store/sweep/stagec/*/*/receipt.json"):
        receipt.unlink()
    process, _ = start_and_pause(project, "robustsurv", "benchmark", "--cores", "1")
    project.append("metrics/harrell.py", "EDITED = True")
    (project / "pause").unlink()
    said = process.communicate(timeout=PATIENCE)[0]
    assert process.returncode == 1
    assert "1 job failed" in said and "robustsurv.metrics.harrell changed after this run was planned" in said
    assert len(list(project.folder.glob("results/store/sweep/stagec/*/*/receipt.json"))) == 1


def test_a_diverging_job_is_named_and_the_others_finish(project):
    wild = {"model": "exponential", "options": {"learning_rate": 1e30}}
    project.change(datasets=["stagec"], methods=["wild", "cox", "kaplan_meier"], per_method={"wild": wild})
    jobs = project.benchmark(status=1)
    assert jobs == cells("train sweep", ["stagec"], ["kaplan_meier"]) | {"train/stagec/wild/0-4"}
    ending = project.said.partition("1 job failed, and 1 more could not run:\n")[2]
    assert ending.startswith("  train stagec/wild/0-4: ExponentialNet with seed"), project.said
    assert f"log: {project.one('logs/train/stagec/wild/*.log')}" in ending
    assert "Traceback" not in project.said and "Exception" not in project.said

    scores = project.scores()
    assert scores.query("method != 'wild'")["value"].notna().all()
    assert scores.query("method == 'wild'")["note"].str.contains("did not finish").tolist() == [True] * 20
    assert "20 of 60 scores are missing" in (project / "results/summary.md").read_text()
    assert json.loads((project / "results/metrics.json").read_text())["missing_scores"] == 20
    assert not (project / "results/report.html").exists()
    project.benchmark("--dry-run")
    assert "3 jobs to run: 1 train, 1 sweep, 1 tables." in project.said


def test_a_users_files_among_the_results_survive(project, built):
    (project / "results/tables/mine.tex").write_text("mine")
    (project / "results/model").write_text("also mine")
    (project / "results/ranks.csv").unlink()
    assert project.benchmark() == set()
    kept = project.one("results/set-aside/*/results/tables/*")
    assert kept.read_text() == "mine" and str(kept.parents[2]) in project.said
    assert (project / "results/model").read_text() == "also mine"
    assert project.files("results/tables") == built.files("results/tables")


def test_an_assessment_stays_whole_until_a_second_one_is(tmp_path):
    copy_checkout(tmp_path / "project")
    project = Project(tmp_path / "project")
    project.append("benchmark/engine/execute.py", PAUSE)
    assess = ["robustsurv", "assess", ROOT / "examples/cohort.csv", "--time", "months", "--event", "died"]
    assess += ["--dir", ".", "--tables", "--cores", "1", "--set", "methods=[cox]", "assessment.folds=3"]
    second = [*assess, "--at", "24", "--tolerance", "age=1"]

    def published():
        return (
            project.summaries(),
            (project / "assessment.json").read_text(),
            read_assessed(project.folder).horizon,
        )

    project.run(*assess, "--at", "12")
    before = published()
    for ending in (signal.SIGINT, signal.SIGKILL):
        process, children = start_and_pause(project, *second)
        os.killpg(process.pid, ending)
        process.communicate(timeout=PATIENCE)
        assert_all_end(children)
        assert published() == before
    (project / "pause").unlink()
    wild = "per_method.wild={model: exponential, options: {learning_rate: 1e30}}"
    said = project.run(*second, "--set", "methods=[cox,wild]", wild, status=1)
    assert "still holds the earlier assessment" in said and published() == before
    project.run("robustsurv", "predict", "results/model", ROOT / "examples/new_patients.csv", "--at", "12")

    project.run(*second)
    files, parameters, horizon = published()
    assert horizon == 24 and '"age": 1' in parameters and "results/tables/ranks_random.md" not in files
    assert files["results/model"] != before[0]["results/model"]
    assert "0 jobs to run" in project.run(*assess, "--at", "12") and published() == before
