"""When the report is written again. Stand-ins replace the page and a study, which have their own tests."""

import pytest

pytestmark = [pytest.mark.long, pytest.mark.xdist_group("versions")]

REPORT = """
from robustsurv.benchmark.specs.summaries import ReportSpec

def run(spec: ReportSpec, out):
    studies = " ".join(f"study/{name}" for name in spec.studies)
    (out / "report.html").write_text(studies + (spec.tables / "summary.md").read_text())
"""
STUDY = """
from robustsurv.sections import Section as Options

def run(out, options):
    (out / "study.json").write_text("{}")
    (out / "figure.svg").write_text("<svg/>")
"""
# execute.py is in no key, so this stands for a passing fault of the machine.
FAULT = """
_plain = run_job
def run_job(order):
    if order.record["rule"] == "sweep" and Path("fault").exists():
        raise MemoryError
    _plain(order)
"""


def test_the_report_is_renewed_after_a_failed_job_and_after_a_study(project):
    (project / "workflow_scripts/report.py").write_text(REPORT)
    (project / "src/robustsurv/studies/shift.py").write_text(STUDY)
    project.append("benchmark/engine/execute.py", FAULT)
    project.change(datasets=["stagec"], methods=["cox"], report=True, studies={"shift": {}, "effects": {}})
    project.one("results/store/sweep/stagec/cox/*/receipt.json").unlink()
    page = project / "results/report.html"

    (project / "fault").touch()
    project.benchmark(status=1)
    assert "sweep stagec/cox/0-4: MemoryError" in project.said
    assert "scores are missing" in page.read_text()
    (project / "fault").unlink()
    assert project.benchmark() == {"sweep/stagec/cox/0-4", "tables/summary", "report/summary"}
    assert "scores are missing" not in page.read_text() and "study/shift" not in page.read_text()

    assert project.jobs_of("robustsurv", "studies", "shift") == {"study/shift", "report/summary"}
    assert "study/shift" in page.read_text()
    assert project.benchmark() == set()

    # A report that was planned with a study's old files cannot be made together with its new ones.
    project.append("studies/shift.py", "EDITED = True")
    assert "studies first" in project.run("snakemake", "all", "results/studies/shift/study.json", status=2)
    (project / "src/robustsurv/studies/shift.py").write_text(STUDY)

    # In a user's project, git keeps the study's findings, and DVC its figures.
    rules = project / ".gitignore"
    rules.write_text(rules.read_text().partition("# The rest is for")[0])
    project.change(report=False)
    assert project.jobs_of("dvc", "repro") == set()
    project.commit()
    assert project.run("git", "ls-files", "results/studies").split() == ["results/studies/shift/study.json"]
    project.clear()
    project.run("git", "checkout", "--quiet", "results")
    project.run("dvc", "checkout")
    assert project.benchmark() == set()
    assert (project / "results/studies/shift/figure.svg").read_text() == "<svg/>"
