"""Never stale, never needless: which jobs a change reruns, and that the outcome is that of a fresh build."""

import os
from types import SimpleNamespace

import pytest
from pandas.testing import assert_frame_equal
from workflow.project import TINY, cells

pytestmark = pytest.mark.xdist_group("workflow")

METHODS = [*TINY["methods"], "kaplan_meier"]
DOUBLE_IBS = "_plain = score\ndef score(forecast, scoring): return 2 * _plain(forecast, scoring)"
PENALISE_COX = (
    "_plain = Cox._fit\nCox._fit = lambda self, *given: _plain(self.set_params(alpha=30.0), *given)"
)
FGSM_NEEDS_DENSITY = 'ATTACKS["fgsm"] = AttackEntry("attacks.fgsm:fgsm", kind="real", needs=("density",))'
# One change after another. Each has the jobs that it must rerun, and the scores that later ones leave alone.
CHANGES = {
    "the code of a metric": (
        lambda project: project.append("metrics/brier_score.py", DOUBLE_IBS),
        cells("sweep"),
        "method == 'baseline' and dataset == 'retinopathy'",
    ),
    "the code of a model": (
        lambda project: project.append("models/cox.py", PENALISE_COX),
        cells("train sweep", methods=["cox"]),
        "method == 'cox' or dataset == 'retinopathy'",
    ),
    "a setting of one dataset": (
        lambda project: project.change(per_dataset={"stagec": {"training": {"learning_rate": 0.05}}}),
        cells("train sweep", ["stagec"], ["baseline"]),
        "seed >= 0",
    ),
    "the eps grid": (lambda project: project.change(eps=[0, 0.25, 0.5]), cells("sweep"), "seed >= 0"),
    "one more method and one more block of seeds": (
        lambda project: project.change(methods=METHODS, seeds=6),
        cells("train sweep", methods=["kaplan_meier"])
        | cells("train sweep", methods=METHODS, seeds="5-5")
        | {"split/stagec/5-5", "split/retinopathy/5-5"},
        "seed >= 0",
    ),
}


@pytest.fixture(scope="module")
def history(built, tmp_path_factory):
    """Every change in turn on one core, and the last state built from nothing on two."""
    project, steps = built.copy(tmp_path_factory.mktemp("history") / "project"), {}
    for name, (change, *_) in CHANGES.items():
        before = project.scores()
        change(project)
        steps[name] = SimpleNamespace(before=before, jobs=project.benchmark(), after=project.scores())
    fresh = project.copy(project.folder.with_name("fresh"))
    fresh.clear()
    fresh.benchmark("--cores", "2")
    return SimpleNamespace(steps=steps, project=project, fresh=fresh)


def test_a_first_build_runs_every_job_and_says_little(built):
    data = {name for table in TINY["datasets"] for name in (f"download/{table}", f"split/{table}/0-4")}
    assert built.jobs == data | cells("train sweep")
    ours = built.said.partition("robustsurv benchmark\n")[2].partition("Results: ")[0].splitlines()
    assert ours[0] == "13 jobs to run: 2 download, 2 split, 4 train, 4 sweep, 1 tables."
    assert all(" of 13 jobs done" in line for line in ours[1:]) and len(ours) <= 5, ours
    assert (built / "results/tables/leaders.txt").read_text() in built.said


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_reruns_only_its_own_work_and_matches_a_fresh_build(history, name):
    step, (_, jobs, settled) = history.steps[name], CHANGES[name]
    assert step.jobs == jobs
    scores = step.after.query(settled)
    assert not scores.equals(step.before.query(settled))
    assert_frame_equal(scores, history.fresh.scores().loc[scores.index], check_exact=True)


def test_step_by_step_on_one_core_gives_the_same_bytes_as_at_once_on_two(history, tmp_path):
    project = history.project.copy(tmp_path / "project")
    project.run("robustsurv", "prune")
    assert project.files() == history.fresh.files()


def test_going_back_to_earlier_parameters_reruns_nothing(history, tmp_path):
    project = history.project.copy(tmp_path / "project")
    project.change(seeds=5, methods=TINY["methods"], eps=TINY["eps"])
    assert project.benchmark() == set()
    assert_frame_equal(project.scores(), history.steps["a setting of one dataset"].after, check_exact=True)


def test_nothing_runs_after_changes_that_cannot_matter(project, built):
    assert project.benchmark() == set()
    assert "0 jobs to run" in project.said
    for path in sorted(project.folder.rglob("*"), reverse=True):  # inputs end up newer than their outputs
        os.utime(path)
    assert project.benchmark() == project.jobs_of("snakemake") == set()
    project.append("training/loop.py", "# A comment.")
    model = project / "src/robustsurv/models/cox.py"
    model.write_text(model.read_text().replace('"""', '"""Reworded. ', 1))
    project.append("models/dsm.py", "NOT_IN_THE_PLAN = 1")
    project.append("metrics/uno.py", "NOT_IN_THE_PLAN = 1")
    project.append("registry.py", 'METHODS["twin"] = Method("cox")')
    project.change(per_dataset={"zinc": {"training": {"epochs": 1}}}, eps=[0.5, 0.0])
    assert project.benchmark() == set()
    assert project.files() == built.files()


def test_a_change_to_a_registry_entry_reruns_the_jobs_that_use_it(project):
    project.append("registry.py", FGSM_NEEDS_DENSITY)
    assert project.benchmark() == cells("sweep")
    assert project.scores().query("method == 'cox' and eps > 0")["note"].str.contains("needs density").all()


def test_a_dry_run_names_the_jobs_and_changes_nothing(project, built):
    assert project.benchmark("--dry-run", "--set", "methods=[cox,kaplan_meier]", "training={}") == set()
    assert "5 jobs to run: 2 train, 2 sweep, 1 tables." in project.said
    assert "stagec/kaplan_meier/0-4 retinopathy/kaplan_meier/0-4" in project.said
    assert project.files() == built.files()
    project.benchmark("--dry-run", "--dir", "elsewhere", "--set", "training={}")
    assert "13 jobs to run" in project.said
    assert not (project / "elsewhere").exists()


def test_a_narrower_run_deletes_nothing_and_prune_only_what_it_is_told(project, built):
    narrower = ("--set", "datasets=[stagec]", "methods=[cox]")
    assert project.benchmark(*narrower) == {"tables/summary"}
    assert project.files().items() > built.files().items()
    assert project.one("results/set-*/ranks.csv")
    assert project.benchmark() == set()

    # From now on, only the narrower run's tables and a preset stand on stagec.
    project.change(datasets=["retinopathy"])
    (project / "results/ranks.csv").unlink()
    (project / "presets/both.yaml").write_text("datasets: [stagec, retinopathy]")
    (project / "results/store/notes.txt").write_text("mine")
    before = project.files()
    assert "Would remove 0 jobs" in project.run("robustsurv", "prune", "--dry-run", "--keep", "both")
    said = project.run("robustsurv", "prune", "--dry-run", "--strict", "--keep", "both")
    assert "Would remove 1 job " in said and "results/unrecorded/tables/summary." in said
    assert "Would remove 8 jobs" in project.run("robustsurv", "prune", "--dry-run", "--strict")
    assert project.files() == before
    said = project.run("robustsurv", "prune")
    assert "Removed 3 jobs" in said and said.count("stagec/baseline/0-4.") == 2
    assert not list(project.folder.glob("results/*/*/stagec/baseline"))
    assert project.benchmark(*narrower) == set()
    project.run("robustsurv", "prune", "--all")
    assert [name for name in project.files() if "/store/" in name] == ["results/store/notes.txt"]
