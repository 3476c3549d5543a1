"""Snakemake's own commands see every rule and file, before and after a run."""

import re

import pytest
from workflow.project import TINY, Project, cells

pytestmark = [pytest.mark.long, pytest.mark.xdist_group("versions")]

OWN_RULE = """
rule mine:
    input: "results/tables/ranks_fgsm.md"
    output: "mine.md"
    shell: "cp {input} {output}"

onstart:
    print("mine starts")
"""
RULES = {"download": 2, "split": 2, "train": 4, "sweep": 4, "tables": 1, "publish": 1, "all": 1}


def made(project):
    """Without what stands in for the report under DVC."""
    return {
        name: value for name, value in project.files().items() if not name.endswith((".html", "none.txt"))
    }


@pytest.fixture
def fresh(built, tmp_path):
    """A project from `robustsurv init`, in which nothing has run."""
    own = Project(tmp_path / "my study")
    own.folder.mkdir()
    (own / "src").symlink_to(built / "src")
    (own / "params.yaml").write_text((built / "params.yaml").read_text())
    own.run("robustsurv", "init")
    return own


@pytest.mark.parametrize("state", ["fresh", "project"])
def test_the_graph_the_summary_and_the_report_show_everything_and_change_nothing(state, request):
    project = request.getfixturevalue(state)
    before = project.files()
    drawn = project.run("snakemake", "--dag")
    rules = re.findall(r'label = "(\w+)', drawn)
    assert {rule: rules.count(rule) for rule in rules} == RULES
    assert "dataset: stagec" in drawn and "method: cox" in drawn
    assert project.run("snakemake", "--rulegraph").count("->") == 9
    rows = [line.split("\t") for line in project.run("snakemake", "--summary").splitlines() if "\t" in line]
    assert {(row[-2], row[-1]) for row in rows[1:]} == {
        ("missing", "update pending") if state == "fresh" else ("ok", "no update")
    }
    assert {"results/metrics.parquet"} < {row[0] for row in rows} and len(rows) > 30
    said = project.run("snakemake", "--report", "run.html")
    assert (project / "run.html").is_file() and ("Adding ranks.csv" in said) == (state == "project")
    assert state == "fresh" or "Missing metadata" not in said
    assert project.files() == before


def test_until_stops_and_any_file_can_be_asked_for(fresh, built):
    jobs = fresh.jobs_of("snakemake", "--until", "train")
    assert jobs == built.jobs - cells("sweep") and not (fresh / "results/metrics.parquet").exists()
    model = fresh.one("results/unrecorded/train/stagec/cox/*/seed-3.safetensors")
    model.unlink()
    assert fresh.jobs_of("snakemake", str(model.relative_to(fresh.folder))) == {"train/stagec/cox/0-4"}
    with (fresh / "Snakefile").open("a") as file:
        file.write(OWN_RULE)
    assert fresh.jobs_of("snakemake", "mine.md") == cells("sweep")
    assert "mine starts" in fresh.said and not (fresh / "results/store").exists()
    assert (fresh / "mine.md").read_text() == (built / "results/tables/ranks_fgsm.md").read_text()
    assert made(fresh) == made(built)
    assert "no job of these parameters writes" in fresh.run("snakemake", "results/tables/none.md", status=1)
    misplaced = str(model.with_name("used.json").relative_to(fresh.folder)).replace("unrecorded", "store")
    assert "belong in results/unrecorded/train" in fresh.run("snakemake", misplaced, status=1)


def test_forcerun_reaches_everything_downstream_and_gives_the_same_bytes(project, built):
    assert project.jobs_of("snakemake", "--forcerun", "train") == cells("train sweep")
    assert made(project) == made(built)
    project.run("snakemake", "--touch", "--forceall")
    assert made(project) == made(built)


def test_a_published_file_is_never_that_of_other_parameters(project, built):
    project.change(methods=["cox"])
    assert project.jobs_of("snakemake", "results/metrics.parquet") == {"tables/summary"}
    assert project.scores().index.unique("method").tolist() == ["cox"]
    project.change(methods=TINY["methods"])
    assert re.search(
        r"publish +1\ntotal +1", project.run("snakemake", "--dry-run", "results/metrics.parquet")
    )
    assert project.jobs_of("snakemake", "results/metrics.parquet") == set()
    assert (project / "results/summary.md").read_text() == (built / "results/summary.md").read_text()


def test_a_damaged_file_is_mended_alone(project, built):
    project.one("results/store/train/stagec/cox/*/seed-2.safetensors").write_text("damaged")
    assert "update pending" in project.run("snakemake", "--summary")
    assert project.jobs_of("snakemake") == {"train/stagec/cox/0-4"}
    assert made(project) == made(built)
