from pathlib import Path
from types import SimpleNamespace

from scripts import run_jobs
from workflow.project import TINY

from robustsurv import Threat
from robustsurv.assessment.assessed import read_assessed
from robustsurv.benchmark.engine.graph import JobGraph
from robustsurv.benchmark.engine.publishing import Publication
from robustsurv.benchmark.parameters import validate
from robustsurv.benchmark.plan import make_plan


def test_the_report_reads_the_recommendation_which_is_one_job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = {"datasets": ["zinc"], "methods": ["cox"], "attacks": ["certified"], "metrics": ["ibs"]}
    plan = make_plan(validate(run | {"seeds": 2, "eps": [0, 0.5], "recommend": True}), Path("results"))
    graph, (_, choice, report) = JobGraph(plan, "benchmark"), plan.summaries
    read = graph.upstream("recommend", "recommendation.json")(SimpleNamespace(key=report.key))
    assert read == [str(choice.folder / "recommendation.json")]
    assert [graph.main_file(choice), choice.spec.page] == ["results/model", "cohort.html"]
    assert graph.main_file(report) == "results/report.html" == f"results/{choice.spec.benchmark_page}"
    assert [job.rule for job in choice.inputs] == ["download"]
    assert list(choice.spec.design.candidates) == ["kaplan_meier", "cox"]


def test_that_job_assesses_a_table_of_the_catalogue(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = {
        "datasets": ["stagec"],
        "methods": ["cox"],
        "attacks": ["certified"],
        "metrics": ["ibs"],
        "seeds": 1,
    }
    asked = {"recommend": True, "assessment": {"folds": 3, "by": ["num_age"]}, "data": {"drop": ["num_age"]}}
    *_, job = run_jobs(
        make_plan(validate(run | asked | {"eps": [0, 0.5], "seeds": 1}), Path("results")).benchmark
    )
    Publication(job, Path("results")).publish()
    found = read_assessed(".")
    assert found.findings.cohort == "stagec" and found.threat == Threat(eps=0.5)
    assert found.by["num_age"].nunique() == 3 and "num_age" in found.dropped and "num_age" not in found.X
    assert Path("results/cohort.html").is_file() and not Path("results/private").exists()
    assert 'href="cohort-files/tables/scores.csv"' in Path("results/cohort.html").read_text("utf-8")
    assert Path("results/cohort-files/tables/scores.csv").is_file() and not Path("results/tables").exists()


def test_the_longest_work_starts_first_and_a_models_jobs_stay_together(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plan = make_plan(validate(TINY | {"methods": ["cox", "rsf"], "faults": ["site_bias"]}), Path("results"))
    graph = JobGraph(plan, "benchmark")
    jobs = sorted(plan.scored, key=lambda job: -graph.priority(SimpleNamespace(key=job.key)))
    assert {job.rule for job in jobs[:4]} == {"download", "split"}
    assert [job.name for job in jobs[4:7]] == ["retinopathy/rsf/0-4"] * 3
    assert [job.name for job in jobs[-3:]] == ["stagec/cox/0-4"] * 3
