import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scripts import run_script
from summary.runs import made_up, noisy, written

from robustsurv.archive import write_archive
from robustsurv.benchmark.parameters import Parameters
from robustsurv.benchmark.paths import PUBLISHED
from robustsurv.benchmark.plan import make_plan
from robustsurv.benchmark.summary.headline import read_headline, recorded_settings
from robustsurv.benchmark.summary.overview import leaders, overview
from robustsurv.benchmark.summary.published import comparison, error_table
from robustsurv.benchmark.summary.results import COLUMNS, Results
from robustsurv.pages.tables import Table
from robustsurv.registry import METRICS

ALWAYS = [
    "metrics.json",
    "ranks.csv",
    "headline.csv",
    "plots/score.csv",
    "plots/rank.csv",
    "tables/posthoc.csv",
    "tables/leaderboard.csv",
    "tables/leaderboard.md",
    "tables/leaders.txt",
]
PAPER_DATA = {"split": "published", "shares": [0.6, 0.2, 0.2]}


def strict_json(path):
    return json.loads(path.read_text(), parse_constant=pytest.fail)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "changes",
    [
        {"datasets": ["a"], "methods": ["cox"], "seeds": 1},
        {"eps": [0.25]},
        {"eps": [0.25], "attacks": ["random"]},
        {"datasets": ["zinc", "a"], "seeds": 1, "eps": [0.0], "metrics": ["tied_pairs"]},
        {"datasets": ["zinc", "a"], "values": lambda rows: noisy(rows) * np.nan},
        {"methods": ["eps", "metric", "NA", "method"]},
        {"eps": [0.0]},
        {"eps": [0.25], "faults": ["site_bias"], "metrics": ["changed_side", "tied_pairs"]},
        {"faults": ["site_bias", "mine"], "values": lambda rows: noisy(rows).mask(rows["attack"] == "mine")},
        {"metrics": ["tied_pairs"]},
        {"datasets": [f"d{i}" for i in range(50)], "seeds": 2, "eps": [0.0, 0.5]},
        {"methods": [f"a_long_method_name_{i}" for i in range(14)], "metrics": list(METRICS), "eps": [0.5]},
        {"values": lambda rows: noisy(rows) * np.nan},
        {"values": lambda rows: noisy(rows).mask(rows["method"] != "cox", np.inf)},
        {"values": lambda rows: noisy(rows) * 1e300, "metrics": ["nll"]},
        {"data": PAPER_DATA, "datasets": ["zinc"], "methods": ["cox"]},
        {"data": PAPER_DATA, "datasets": ["zinc"], "values": lambda rows: noisy(rows) * np.nan},
        {"data": PAPER_DATA, "datasets": ["zinc"], "attacks": ["max_hazard"], "eps": [0.0, 0.5]},
    ],
)
def test_any_run_gives_the_same_files(changes, tmp_path):
    results = made_up(**changes)
    written(results, tmp_path)
    assert all((tmp_path / name).stat().st_size for name in ALWAYS)
    assert strict_json(tmp_path / "metrics.json")["missing_scores"] == results.scores["value"].isna().sum()
    assert max(map(len, (tmp_path / "summary.md").read_text().splitlines())) <= 110
    with (tmp_path / "headline.csv").open("rb") as file:
        short = read_headline(file, strict_json(tmp_path / "provenance.json"))
    for setting in recorded_settings(results):
        metric = results.metrics[-1]
        np.testing.assert_allclose(short.values(setting, metric), results.values(setting, metric), rtol=1e-5)


@pytest.mark.parametrize("failed", ["zinc/cox", "/"])
def test_failed_jobs_become_rows_with_a_reason(failed, tmp_path, monkeypatch):
    run = {"attacks": ["fgsm"], "eps": [0, 0.5], "metrics": ["ibs"], "seeds": 7, "report": False}
    parameters = Parameters(datasets=["zinc", "stagec"], methods=["baseline", "cox"], **run)
    monkeypatch.chdir(tmp_path)
    plan = make_plan(parameters, Path("results"))
    (job,) = plan.summaries_without([job for job in plan.scored if failed in job.name])
    scores = made_up(**parameters.model_dump(mode="json")).scores
    for source in job.inputs:
        source.folder.mkdir(parents=True)
        spec = source.spec
        if source.rule == "sweep":
            rows = scores.query(
                f"dataset == {spec.dataset!r} and method == {spec.method!r} and seed in {spec.seeds}"
            )
            rows.to_parquet(source.folder / "metrics.parquet")
        elif source.rule == "train":
            used = {seed: {"epochs": 3, "epoch_kept": seed // 6} for seed in spec.seeds}
            (source.folder / "used.json").write_text(json.dumps(used))
        else:
            notes = {"dataset": spec.dataset, "rows_with_unseen_levels": dict.fromkeys(spec.seeds, 0)}
            (source.folder / "notes.json").write_text(json.dumps(notes))
            pd.DataFrame({"age": [60.0]}).to_parquet(source.folder / "features.parquet")
            block, parts = {"dataset": spec.dataset, "seeds": spec.seeds}, np.zeros((len(spec.seeds), 1))
            write_archive(source.folder / "splits.safetensors", "block of splits", block, {"parts": parts})
    out = run_script(job.spec, tmp_path / "out")

    results = Results.read(out / "metrics.parquet")
    assert list(results.scores) == COLUMNS
    assert len(results.scores) == len(scores)
    lost = (results.scores["dataset"] + "/" + results.scores["method"]).str.contains(failed)
    assert results.scores["value"].isna().tolist() == lost.tolist() == (results.scores["note"] != "").tolist()
    assert results.provenance == strict_json(out / "provenance.json")
    assert all(
        len(notes["rows_with_unseen_levels"]) == 7 for notes in results.provenance["datasets"].values()
    )
    kept = {str(seed): seed // 6 for seed in range(7)}
    cox = {"epoch_kept": {"stagec": kept}, "epochs": 3}
    assert results.provenance["used"].get("cox") == (cox if failed == "zinc/cox" else None)
    assert pd.read_csv(out / "ranks.csv")["note"].str.contains("did not finish").all()
    assert "did not finish" in (out / "summary.md").read_text()
    assert strict_json(out / "metrics.json")["ibs"]["clean"]["cox"] is None


def test_the_true_worst_cases_are_the_headline(tmp_path):
    written(made_up(attacks=["fgsm", "certified", "strongest"], eps=[0.0, 0.15, 0.4]), tmp_path)
    assert list(strict_json(tmp_path / "metrics.json")["nll"]) == [
        "clean",
        "strongest@0.4",
        "certified@0.4",
        "certified@0-0.4",
    ]
    assert list(pd.read_csv(tmp_path / "ranks.csv")["attack"].unique()) == ["strongest", "certified", "fgsm"]
    assert "fgsm 0.15" in pd.read_csv(tmp_path / "headline.csv")


def test_files_are_the_same_wherever_they_are_written(tmp_path):
    folders = [written(made_up(), tmp_path / name) for name in "ab"]
    first, second = ({p.relative_to(f): p.read_bytes() for p in f.rglob("*.*")} for f in folders)
    assert first == second


def test_errors_against_the_paper():
    paper = pd.read_csv(PUBLISHED / "sawar_metrics.csv")
    keys = ["dataset", "method", "eps", "metric"]
    results = made_up(
        lambda rows: rows.merge(paper, on=keys, how="left")["value"].fillna(1) + 0.01,
        datasets=list(paper["dataset"].unique()),
        methods=["cox", *paper["method"].unique()],
        attacks=["max_hazard"],
        metrics=["concordance"],
    )
    row = error_table(results, comparison(results)).frame.iloc[-1]
    assert (row["cells"], row["median error"], row["90th percentile"]) == pytest.approx((50, 0.01, 0.01))
    # Cox scores best here, but is none of the paper's five methods.
    assert row["sawar's rank"] == row["in the paper"] == "1.10"


def test_text_that_looks_like_a_number_is_not_rewritten():
    table = Table(pd.DataFrame({"name": ["007", "1e3"], "1.50": [0.5, 2.0]}))
    for text in (table.markdown(), table.text(), table.latex()):
        assert all(cell in text for cell in ("007", "1e3", "1.50", "0.500", "2.000"))


def test_text_stays_text(tmp_path):
    frame = pd.DataFrame(
        {"name": ["=1+1", "a|b\n<i>_c_ d_e", "50% & $x^2$ \\"], "@value": [-1.0, np.nan, np.inf]}
    )
    Table(frame, "a_b #1").write(tmp_path, "t")
    assert (tmp_path / "t.csv").read_text().startswith("name,'@value\n'=1+1,-1\n")
    assert r"| a\|b \<i>\_c\_ d_e " in (tmp_path / "t.md").read_text()
    latex = (tmp_path / "t.tex").read_text()
    assert r"50\% \& \$x\textasciicircum{}2\$ \textbackslash{} & inf \\" in latex
    assert r"\caption{a\_b \#1}" in latex


@pytest.mark.parametrize("rows", ["test", "validation"])
def test_the_summary_says_if_it_is_of_validation_rows(rows):
    results = made_up(scoring={"protocol": "default", "rows": rows})
    for text in (overview(results), leaders(results)):
        assert ("Scored on validation rows" in text) == (rows == "validation")


def test_the_leaders_of_twenty_methods_leave_room_on_one_screen():
    def scores(rows):
        """The last method is the best, but under faults the worst."""
        number = rows["method"].str[1:].astype(int)
        return (0.6 + number / 100).mask(rows["attack"] == "site_bias", 0.6 - number / 100)

    methods = [f"m{number}" for number in range(20)]
    text = leaders(made_up(scores, methods=methods, faults=["site_bias"], metrics=["concordance"], seeds=3))
    rows = [line.split() for line in text.splitlines() if line.partition(" ")[0] in methods]
    assert [row[0] for row in rows] == [*methods[:-6:-1], *methods[:5]]
    assert rows[0] == ["m19", "0.790", "(0.790", "to", "0.790)", "0.790"] and rows[-1][1::4] == [
        "0.560",
        "0.640",
    ]
    assert len(text.splitlines()) <= 21  # the command adds three
