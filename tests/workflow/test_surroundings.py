"""A run fits in with the user's TMPDIR, umask and files."""

import shutil
import stat

import pytest

pytestmark = pytest.mark.xdist_group("workflow")


def test_a_long_tmpdir_works(project, built, tmp_path):
    folder = tmp_path.joinpath(*["é" * 41] * 8)
    folder.mkdir(parents=True)
    project.environment["TMPDIR"] = str(folder)
    project.one("results/store/train/stagec/cox/*/receipt.json").unlink()
    assert project.benchmark() == {"train/stagec/cox/0-4"}
    assert project.files() == built.files()


@pytest.mark.long
def test_every_file_follows_the_umask(project):
    (project / "out/results/tables").mkdir(parents=True)
    (project / "out/results/tables/mine.txt").touch()
    project.run("chmod", "-R", "u=rwX,g=rwX,o=", "out")
    small = ("datasets=[stagec]", "methods=[cox]", "seeds=1", "recommend=true", "report=true")
    project.benchmark("--dir", "out", "--set", *small, umask=0o007)
    assert project.one("out/results/set-aside/*/results/tables/mine.txt")
    wrong = [
        path
        for path in (project / "out").rglob("*")
        if stat.S_IMODE(path.stat().st_mode) != (0o770 if path.is_dir() else 0o660)
    ]
    assert wrong == []


def test_prune_removes_what_its_dry_run_lists_and_no_file_of_the_users(project):
    job = project.one("results/store/train/stagec/cox/*")
    log = project.one("logs/train/stagec/cox/*.log")
    mine = [
        project / "logs/run.2024010112000000.log",
        project / "logs/train/settings.0123456789abcdef.json",
        project / "logs/mine.0123456789abcdef/notes.txt",
        project / "data/store/download/mine.0123456789abcdef/receipt.json",
        job / "notes.txt",
    ]
    for path in mine:
        path.parent.mkdir(exist_ok=True)
        path.write_text("[]")
    copies = [project / "results/store/backup" / job.name, project / "logs/backup"]
    shutil.copytree(job, copies[0])
    shutil.copytree(log.parent, copies[1])
    (project / "logs/empty").mkdir()
    mine += [project / "logs/snakemake.log", *(file for copy in copies for file in copy.iterdir())]

    before = project.files("data", "results", "logs")
    listed = project.run("robustsurv", "prune", "--all", "--dry-run").splitlines()[:-1]
    assert project.files("data", "results", "logs") == before
    project.run("robustsurv", "prune", "--all")
    gone = before.keys() - project.files("data", "results", "logs").keys()
    assert gone == {name for name in before for line in listed if f"{name}/".startswith(f"{line}/")}
    assert {project / name for name in project.files("data/store", "results/store", "logs")} == set(mine)
    assert (project / "logs/empty").is_dir()
