"""A finished run from Python, and its tables and report drawn again."""

import re
import shutil

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from sksurv.metrics import concordance_index_censored
from workflow.project import ROOT

from robustsurv import open_run
from robustsurv.cli import main
from robustsurv.errors import InputError

pytestmark = pytest.mark.xdist_group("workflow")


@pytest.mark.parametrize("method", ["baseline", "cox"])
def test_the_model_on_its_test_rows_gives_the_stored_score(built, method):
    run = open_run(built / "results")
    trained = run.trained("retinopathy", method, seed=3)
    X, y = trained.test
    stored = built.scores()["value"]["retinopathy", method, 3, "fgsm", 0, "concordance"]
    assert concordance_index_censored(y["event"], y["time"], trained.model.predict(X))[0] == pytest.approx(
        stored
    )
    rows = pd.concat([part.X for part in (trained.train, trained.validation, trained.test)])
    assert sorted(rows.index) == list(range(394))
    assert len(trained.curve) == (2 if method == "baseline" else 0) and trained.tuning.empty
    assert len(run.scores) == len(built.scores())


@pytest.mark.long
def test_each_results_folder_leads_to_its_own_models_whatever_the_code_is_now(project):
    project.benchmark("--set", "datasets=[stagec]", "methods=[cox]", "per_method.cox.options.alpha=30")
    project.append("models/cox.py", "EDITED = True")
    usual, changed = (open_run(folder) for folder in (project.folder, project.one("results/set-*")))
    assert changed.trained("stagec", "cox").model.alpha == 30 != usual.trained("stagec", "cox").model.alpha


def test_what_is_not_there_is_named(project):
    run = open_run(project.folder)
    for arguments, message in [
        (("stagek", "cox"), 'Did you mean "stagec"'),
        (("stagec", "dsm"), 'unknown method "dsm"'),
        (("stagec", "cox", 5), "seeds are 0 to 4"),
    ]:
        with pytest.raises(InputError, match=message):
            run.trained(*arguments)
    project.one("results/store/train/stagec/cox/*/seed-0.safetensors").write_text("damaged")
    with pytest.raises(InputError, match="damaged"):
        run.trained("stagec", "cox")
    shutil.rmtree(project / "results/store")
    with pytest.raises(InputError, match="dvc pull"):
        open_run(project.folder).trained("stagec", "cox")
    with pytest.raises(InputError, match=r"no metrics\.parquet"):
        open_run(project / "data")


def test_tables_and_report_are_redrawn_from_the_scores_alone(project, built, monkeypatch):
    for name in ("data", "results/store", "results/tables", ".snakemake"):
        shutil.rmtree(project / name)
    (project / "results/figures/mine.png").write_text("mine")
    monkeypatch.chdir(project.folder)
    assert main(["report"]) == 0
    tables = {
        name: value
        for name, value in built.summaries().items()
        if "figures" not in name and "report" not in name
    }
    assert project.summaries().items() > tables.items()
    assert "retinopathy" in (project / "results/report.html").read_text()
    assert project.one("results/set-aside/*/results/figures/mine.png").read_text() == "mine"
    assert not (project / "data").exists()


def test_a_redrawn_copy_leaves_the_run_as_it_is(project, built, tmp_path):
    page = open_run(project.folder).redraw(tmp_path / "copy")
    assert "</html>" in page.read_text() and project.files() == built.files()
    with pytest.raises(InputError, match="other files"):
        open_run(project.folder).redraw(project / "src")
    assert_frame_equal(open_run(tmp_path / "copy").scores, open_run(project.folder).scores)


def test_the_manuals_example_runs(built, monkeypatch, capsys):
    monkeypatch.chdir(built.folder)
    (example,) = re.findall(r"```py\n(.*?)```", (ROOT / "docs/results.md").read_text(), re.DOTALL)
    exec(example, {})
    assert "validation_loss" in capsys.readouterr().out
