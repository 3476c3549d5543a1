import os
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from report.examples import (
    HOSTILE,
    Page,
    falling,
    made_up_run,
    report_spec,
    write_inputs,
    write_json,
    write_study,
)

from robustsurv.benchmark.summary.leaderboard import leaderboard
from robustsurv.benchmark.summary.results import Setting

SMALL = {"datasets": ["a"], "methods": ["cox"], "metrics": ["nll"], "attacks": ["fgsm"]}


def test_the_page_refers_to_nothing_outside_itself(page):
    links = [value for _, own in page.elements for key, value in own.items() if key in ("href", "src")]
    ids = [own["id"] for _, own in page.elements if "id" in own]
    assert len(ids) == len(set(ids))
    assert all(link.startswith("data:") or link.removeprefix("#") in ids for link in links)
    assert {own["clip-path"][5:-1] for _, own in page.elements if "clip-path" in own} <= set(ids)


def test_names_stay_text(page):
    assert f"Dropped {HOSTILE}: it is an identifier." in page.text
    assert not [tag for tag, own in page.elements if "onerror" in own or tag == "b"]
    assert {path.name for path in page.folder.iterdir()} == {"figures", "report.html"}
    figures = {
        path: "".join(ElementTree.parse(path).getroot().itertext()) for path in page.folder.rglob("*.svg")
    }
    assert all(len(path.relative_to(page.folder).parts) <= 3 for path in figures)
    assert any("$\\frac$" in text for text in figures.values())


def test_every_figure_is_saved(page):
    scores = {
        f"{kind}_{metric}"
        for kind in ("score", "bracket", "fault_sizes")
        for metric in ("concordance", "nll")
    }
    both = scores | {"survival_spread", "max_hazard_curves"}
    expected = {
        ".": both
        | {
            f"{kind}_{metric}"
            for kind in ("critical_difference", "leaderboard", "faults")
            for metric in ("concordance", "nll")
        },
        "zinc": both | {"survival_bands", "calibration", "columns"},
    }
    for folder, names in expected.items():
        assert {path.stem for path in (page.folder / "figures" / folder).glob("*.svg")} == names


def test_the_leaderboard_shows_the_tables_figures(page):
    run = made_up_run(datasets=["zinc", HOSTILE], methods=["baseline", "sawar"])
    best = leaderboard(run, Setting("strongest", 0.5), "concordance").iloc[0]
    half = best["high"] - best["mean"]
    cells = [f"{mean:.3f} ±{half:.3f}" for mean in (0.625, 0.7, 0.55, 0.6)]
    assert f"sawar {' '.join(cells)}" in page.text
    assert "sawar 0.625 0.625 0.700 baseline 0.400 0.400 0.700 0-0-2 -0.2250" in page.text
    assert "baseline 0.690 0.690 0.700 69.0% sawar 0.660 0.660 0.700 66.0% 0-0-2 -0.0300" in page.text
    assert "incomplete" not in page.text


def test_notes_and_studies_are_shown(page):
    for text in (
        "weak (7)",
        "Row 3 was empty.",
        "It found a little.",
        "NA 0.123",
        "<b> -",
        "60 of the 80 rows",
    ):
        assert text in page.text


def test_provenance_states_what_was_used_and_no_null_in_its_place(tmp_path, description, page):
    used = {"epochs": 300, "batch_size": {"a": 16, "b": 64}, "epoch_kept": {"a": {"0": 30, "1": 9}, "b": 7}}
    run = made_up_run(**SMALL | {"datasets": ["a", "b"]})
    text = Page(write_inputs(tmp_path, run, description, used={"cox": used}), tmp_path / "out").text
    assert "cox epochs: 300 Dataset batch_size epoch_kept a 16 9 to 30 b 64 7" in text
    assert "epochs: null" not in text and "did not record" not in text
    assert "epochs: null" not in page.text and "did not record the values" in page.text


def test_a_study_whose_figures_are_not_at_hand_keeps_its_tables(tmp_path, page):
    folder = write_study(tmp_path / "study")
    (folder / "wide.svg").unlink()
    fresh = Page({"study/levels": folder}, tmp_path / "out")
    assert "NA 0.123" in fresh.text
    assert "to which make studies adds figures" in fresh.text and "lacks" not in fresh.text
    assert "img" not in [tag for tag, _ in fresh.elements]
    assert "make studies" not in page.text


def test_figures_that_lack_a_method_say_why(tmp_path, description):
    run = made_up_run(datasets=["a"], metrics=["concordance"], attacks=["fgsm"], eps=[0, 0.5])
    lacking = (run.scores["method"] == "cox") & (run.scores["eps"] > 0)
    run.scores.loc[lacking, ["value", "note"]] = (
        np.nan,
        "fgsm needs gradients, which this model does not have.",
    )
    text = Page(write_inputs(tmp_path, run, description), tmp_path / "out").text
    assert text.count("The fgsm attack needs gradients, so it does not apply to cox.") == 2
    assert "incomplete" not in text


def test_failed_jobs_and_missing_scores_are_named(tmp_path, description):
    def broken(rows):
        values = falling(rows).mask((rows["method"] == "baseline") & (rows["eps"] > 0.2), np.inf)
        values = values.mask((rows["method"] == "sawar") & (rows["eps"] > 0.2), 1e30)
        return values.mask((rows["dataset"] == "b") | (rows["method"] == "cox"))

    run = made_up_run(broken, datasets=["a", "b"], metrics=["nll"], attacks=["strongest", "certified"])
    inputs = write_inputs(tmp_path, run, description, unfinished=["b/cox/0-4"], datasets={})
    page = Page({role: path for role, path in inputs.items() if "/b/" not in role}, tmp_path / "out")
    assert page.text.index("This report is incomplete") < page.text.index("sawar has the best")
    for text in (
        "b/cox/0-4",
        "b/baseline, b/sawar and b/cox",
        "it diverged.",
        "∞",
        "1.0e+30",
        "too large to draw",
    ):
        assert text in page.text
    assert "nan" not in page.text.split()


def test_methods_whose_scores_are_from_elsewhere_are_no_failure_and_the_others_are_marked(
    tmp_path, description
):
    run = made_up_run(**SMALL | {"methods": ["cox", "mine"]})
    inputs = write_inputs(tmp_path, run, description, borrowed={"methods": ["cox"], "source": "<b>a folder"})
    del inputs["describe/a/cox"]
    page = Page(inputs, tmp_path / "out")
    assert "The other methods' scores are from <b>a folder." in page.text
    assert page.text.count("mine here ") == 2 and "cox here" not in page.text
    assert "incomplete" not in page.text and "The job failed" not in page.text


def test_without_tables_there_is_still_a_page(tmp_path):
    page = Page({}, tmp_path, recommends=True)
    assert "The tables were not written" in page.text
    assert "No model is recommended" in page.text


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"eps": [0.0], "seeds": 1}, "Intervals over seeds need three seeds"),
        (
            {"datasets": ["zinc"], "data": made_up_run().parameters["data"] | {"split": "published"}},
            "Beside the SAWAR",
        ),
        ({"eps": [0.3], "metrics": ["tied_pairs"], "methods": ["cox", "mine"]}, "not ranked"),
        ({"values": lambda rows: np.full(len(rows), np.nan), "methods": ["cox", "dsm"]}, "This run has no"),
    ],
)
def test_small_runs_of_models_without_bounds(tmp_path, description, changes, expected):
    unbounded = {
        key: value for key, value in description.items() if "band" not in key and "column" not in key
    }
    page = Page(write_inputs(tmp_path, made_up_run(**SMALL | changes), unbounded), tmp_path / "out")
    assert expected in page.text
    assert "This model has no bounds" in page.text


def test_a_cohorts_page_is_the_same_in_another_style_and_on_two_cores(tmp_path, description):
    run = made_up_run(**SMALL | {"methods": ["cox", "dsm"]})
    advice = {"method": "cox", "reason": "It did best.", "notes": ["Categories stay."]}
    inputs = write_inputs(tmp_path, run, description) | {
        "recommend": write_json(tmp_path, "recommendation", advice)
    }
    page = Page(inputs, tmp_path / "out")
    assert "Use cox. It did best." in page.text
    assert "Categories stay." in page.text

    (tmp_path / "again").mkdir()
    (tmp_path / "matplotlibrc").write_text("font.size: 20\nsavefig.bbox: tight\n")
    script = "from pathlib import *; from robustsurv.report.build import ReportSpec, report; "
    script += f"report({report_spec(inputs)!r}, Path('again'), cores=2)"
    subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=os.environ | {"PYTHONHASHSEED": "1"}, check=True
    )
    for path in [page.folder / "report.html", *page.folder.rglob("*.svg")]:
        assert path.read_bytes() == (tmp_path / "again" / path.relative_to(page.folder)).read_bytes()
