"""The workflow under git and DVC."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from workflow.project import TINY, Project, cells

pytestmark = [pytest.mark.long, pytest.mark.xdist_group("versions")]

# The tests' own environment stands in for the one that make would build.
MAKE = ("make", "--old-file", ".venv/.installed")


def clone(source, folder):
    source.run("git", "clone", "--quiet", ".", str(folder))
    (folder / ".venv").symlink_to(Path(sys.executable).parents[1])
    return Project(folder)


def test_commits_can_be_compared_and_checked_out_without_a_job(project, built):
    project.change(methods=["cox"])
    assert project.jobs_of("dvc", "repro") == {"tables/summary"}
    project.commit()

    changes = json.loads(project.run("dvc", "params", "diff", "HEAD~", "--json"))["params.yaml"]
    assert list(changes) == ["methods"]
    moved = json.loads(project.run("dvc", "metrics", "diff", "HEAD~", "--json"))["results/metrics.json"]
    clean = built.scores().query("method == 'baseline' and eps == 0 and metric == 'concordance'")["value"]
    assert moved["concordance.clean.baseline"] == {"old": pytest.approx(clean.mean(), abs=1e-4), "new": None}
    plots = json.loads(project.run("dvc", "plots", "diff", "HEAD~", "--json"))
    assert not plots.get("errors")
    for name in ("score", "rank"):
        points = plots["data"][f"results/plots/{name}.csv"][0]["content"]["data"]["values"]
        lines = {(point["rev"], point["method"]) for point in points}
        assert lines == {("HEAD~", "baseline"), ("HEAD~", "cox"), ("workspace", "cox")}

    project.run("git", "checkout", "--quiet", "HEAD~")
    project.run("dvc", "checkout")
    assert project.jobs_of("dvc", "repro") == set()
    assert project.files() == built.files()
    assert project.run("git", "status", "--porcelain") == ""


def test_a_clone_pulls_its_results_and_then_reruns_only_what_changes(project, built, tmp_path):
    project.run("dvc", "remote", "add", "--default", "lab", str(tmp_path / "remote"))
    project.run("dvc", "push")
    project.commit()
    other = clone(project, tmp_path / "clone")
    other.run("dvc", "pull")
    assert other.jobs_of(*MAKE, "benchmark") == set()
    assert other.files() == built.files()
    assert other.run("git", "status", "--porcelain") == ""

    assert other.jobs_of("dvc", "exp", "run", "-S", "eps=[0,0.2]") == cells("sweep")
    assert other.scores().index.unique("eps").tolist() == [0, 0.2]
    assert other.scores().query("eps == 0").equals(built.scores().query("eps == 0"))


def test_a_clone_without_a_remote_rebuilds_the_same_files(built, tmp_path):
    other = clone(built, tmp_path / "clone")
    assert other.jobs_of(*MAKE, "benchmark") == built.jobs
    assert other.run("git", "status", "--porcelain") == ""
    assert other.files() == built.files()


def test_make_rebuild_starts_from_nothing(project, built):
    (project / ".venv").symlink_to(Path(sys.executable).parents[1])
    assert project.jobs_of(*MAKE, "rebuild") == built.jobs
    assert project.run("git", "status", "--porcelain") == ""


def test_an_experiment_in_its_own_folder_runs_its_own_code(project, built):
    project.append("benchmark/engine/terminal.py", 'print("planned by", __file__)')
    said = project.run("dvc", "exp", "run", "--temp", "--name", "fewer", "-S", "methods=[cox]")
    assert f"planned by {project / '.dvc/tmp/exps'}" in said and f"planned by {project / 'src'}" not in said
    assert "1 job to run: 1 tables." in said
    assert project.files() == built.files()
    moved = json.loads(project.run("dvc", "metrics", "diff", "HEAD", "fewer", "--json"))
    assert moved["results/metrics.json"]["concordance.clean.baseline"]["new"] is None


def test_init_makes_a_project_and_overwrites_nothing(built, tmp_path):
    own = Project(tmp_path / "lab" / "my study")
    own.folder.mkdir(parents=True)
    own.environment["PYTHONPATH"] = str(built / "src")
    init = (sys.executable, "-m", "robustsurv", "init")
    Project(own.folder.parent).run("git", "init", "--quiet")
    (own / "params.yaml").write_text("# mine\n" + (built / "params.yaml").read_text())
    assert "kept     params.yaml" in own.run(*init)
    assert (own / "params.yaml").read_text().startswith("# mine")
    assert not (own / ".git").exists()
    assert own.run("dvc", "config", "core.analytics").strip().lower() == "false"
    before = own.files(".")
    assert "created" not in own.run(*init)
    assert own.files(".") == before

    built.run("cp", "-R", "data", "results", str(own.folder))
    assert own.jobs_of("dvc", "repro") == set()
    own.commit()
    tracked = own.run("git", "ls-files").split()
    assert {"dvc.lock", "results/ranks.csv", "results/metrics.json"} <= set(tracked)
    assert not [name for name in tracked if "store" in name or name.endswith((".parquet", ".html"))]


def test_a_checkout_keeps_the_jobs_that_dvc_has_not_recorded(project, built):
    project.change(methods=["cox"])
    project.run("dvc", "repro")
    project.commit()
    project.run("git", "tag", "later")
    trial = ("--set", "methods=[cox]", "seeds=1")
    assert project.benchmark(*trial) > cells("train sweep", methods=["cox"], seeds="0-0")
    assert project.run("git", "status", "--porcelain") == ""
    everything = project.files()

    for commit, options in (("later~", ()), ("later", ("--force",))):
        project.run("git", "checkout", "--quiet", commit)
        project.run("dvc", "checkout", *options)
        assert all((job / "receipt.json").exists() for job in project.folder.glob("results/store/tables/*"))
        assert project.jobs_of("dvc", "repro") == project.benchmark(*trial) == set()
        assert project.run("git", "status", "--porcelain") == ""
    assert project.files() == everything

    # DVC deletes a whole store when its cache lacks the version, as in a clone without a remote.
    shutil.move(project / ".dvc/cache", project.folder.parent / "cache")
    project.environment["DVC_SITE_CACHE_DIR"] += "-new"
    project.run("dvc", "checkout", "--force", status=255)
    assert not (project / "results/store").exists()
    assert project.benchmark(*trial) == {"download/stagec", "download/retinopathy"}

    # Once params.yaml asks for those jobs, they are recorded like any other.
    project.change(seeds=1)
    assert project.jobs_of("dvc", "repro") == set()
    project.clear()
    project.run("git", "checkout", "--quiet", "results")
    project.run("dvc", "checkout")
    assert project.jobs_of("dvc", "repro") == set()


def test_a_named_run_is_versioned_like_the_default(project, built, tmp_path):
    naming = ("--name", "fewer", "--set", "methods=[cox]", "seeds=1")
    assert project.benchmark(*naming) > cells("train sweep", methods=["cox"], seeds="0-0")
    # If the stage's last command fails, DVC records nothing, and so is handed nothing.
    preset, stored = (project / "presets/fewer.yaml").read_text(), project.files("results/store")
    (project / "presets/fewer.yaml").write_text("seeds: 0")
    project.change(methods=["cox"])
    assert project.jobs_of("dvc", "repro", status=255) == {"tables/summary"}
    assert project.files("results/store") == stored
    (project / "presets/fewer.yaml").write_text(preset)
    project.change(methods=TINY["methods"])
    assert project.jobs_of("dvc", "repro") == project.benchmark("--name", "fewer") == set()
    assert "Removed 1 job " in project.run("robustsurv", "prune")
    project.run("dvc", "remote", "add", "--default", "lab", str(tmp_path / "remote"))
    project.run("dvc", "push")
    project.commit()
    tracked = project.run("git", "ls-files", "results", "presets/fewer.yaml").split()
    default = {name for name in tracked if "fewer" not in name and "baseline" not in name}
    assert {name.replace("results/", "results/fewer/") for name in default} | {"presets/fewer.yaml"} == set(
        tracked
    ) - default
    assert "Removed 0 jobs" in project.run("robustsurv", "prune", "--strict")

    other = clone(project, tmp_path / "clone")
    other.run("dvc", "pull")
    assert other.files() == project.files()
    assert other.jobs_of(*MAKE, "benchmark") == set()
    assert other.run("git", "status", "--porcelain") == ""

    other.benchmark(*naming, "per_method.cox.options.alpha=30")
    moved = json.loads(other.run("dvc", "metrics", "diff", "--json"))
    assert list(moved) == ["results/fewer/metrics.json"]
    assert "per_method.cox.options.alpha" in other.run(
        "robustsurv", "diff", "HEAD", "--results", "results/fewer"
    )
