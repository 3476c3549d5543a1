"""When the report is written again. Stand-ins replace the page and a study, which have their own tests."""

import pytest

pytestmark = pytest.mark.xdist_group("workflow")

REPORT = """
from robustsurv.benchmark.running.execute import main

def report(parameters, inputs, out):
    (out / "report.html").write_text(" ".join(inputs) + (inputs["tables"] / "summary.md").read_text())

main(report)
"""
STUDY = """
from robustsurv.benchmark.schema import Section as Options

def run(out, options):
    (out / "study.json").write_text("{}")
"""
# execute.py is in no key, so this stands for a passing fault of the machine.
FAULT = """
_plain = run_stage
def run_stage(stage, order):
    if order["record"]["rule"] == "sweep" and Path("fault").exists():
        raise MemoryError
    _plain(stage, order)
"""


def test_the_report_is_renewed_after_a_failed_job_and_after_a_study(project):
    (project / "workflow_scripts/report.py").write_text(REPORT)
    (project / "src/robustsurv/studies/shift.py").write_text(STUDY)
    project.append("benchmark/execute.py", FAULT)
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
