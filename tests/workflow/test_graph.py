from pathlib import Path
from types import SimpleNamespace

from robustsurv.benchmark.engine.graph import Graph
from robustsurv.benchmark.parameters import validate
from robustsurv.benchmark.plan import make_plan


def test_the_report_reads_the_recommendation_which_is_one_job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = {"datasets": ["zinc"], "methods": ["cox"], "attacks": ["certified"], "metrics": ["ibs"]}
    plan = make_plan(validate(run | {"seeds": 2, "eps": [0, 0.5], "recommend": True}), Path("results"))
    graph, (_, choice, report) = Graph(plan, "benchmark"), plan.summaries
    read = graph.upstream("recommend", "recommendation.json")(SimpleNamespace(key=report.key))
    assert read == [str(choice.folder / "recommendation.json")]
    assert [graph.main_file(choice), choice.spec.page] == ["results/model", "cohort.html"]
    assert graph.main_file(report) == "results/report.html" == f"results/{choice.spec.benchmark_page}"
    assert [job.rule for job in choice.inputs] == ["download"]
    assert list(choice.spec.design.candidates) == ["kaplan_meier", "cox"]
