import io
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from robustsurv import Threat
from robustsurv.cli import main
from robustsurv.models import Cox

NOT_FOR_PREDICT = (
    *(
        "jinja2",
        "lifelines",
        "lightgbm",
        "matplotlib",
        "ruamel",
        "sksurv",
        "snakemake",
        "tabulate",
        "xgboost",
    ),
    *(f"sklearn.{name}" for name in ("ensemble", "linear_model", "metrics", "model_selection", "pipeline")),
    *(f"robustsurv.{name}" for name in ("analysis", "attacks", "importers", "metrics", "report", "training")),
    *("robustsurv.assessment.page", "robustsurv.benchmark.schema", "robustsurv.data.files.leaks"),
    *("openpyxl", "torch._dynamo"),
)


@pytest.fixture
def model(frame):
    X = frame[["age", "stage", "creatinine"]].assign(diabetes=frame["diabetes"] == "yes")
    return Cox().fit(X, pd.DataFrame({"time": frame["months"], "event": frame["died"]}))


@pytest.fixture
def predict(model, write, tmp_path, capsys):
    def predict(text, *options):
        model.save(tmp_path / "model")
        status = main(["predict", str(tmp_path / "model"), str(write(text)), *options])
        out, errors = capsys.readouterr()
        return (pd.read_csv(io.StringIO(out), dtype={"Code": str}) if status < 2 else None), errors

    return predict


def test_names_and_levels_are_matched_as_in_training(model, predict):
    text = "Code;Creatinine ;STAGE;diabetes;Age\n007;1,5; ii ;yes;70\n=1+1;;IV;0;50\nNA;NA;NA;NA;NA\n"
    table, errors = predict(text, "--at", "60", "12", "--id", "code", "--tolerance", "AGE=2", "--extrapolate")
    X = pd.DataFrame(
        {"age": [70, 50], "stage": ["II", "IV"], "creatinine": [1.5, None], "diabetes": [True, False]}
    )
    with pytest.warns(UserWarning, match="not seen"):
        survival = model.predict_survival(X, [60, 12])
        low, high = model.survival_bounds(X, [60], Threat(tolerance={"age": 2}))
    assert table["Code"].tolist()[:2] == ["007", "'=1+1"] and len(table) == 3
    np.testing.assert_allclose(table[["survival_60", "survival_12"]][:2], survival, atol=1e-6)
    outwards = np.concatenate([low[:, 0] - table["low_60"][:2], table["high_60"][:2] - high[:, 0]])
    assert (outwards >= 0).all() and (outwards <= 1e-6).all()
    assert "row 3: a level not seen in training ('IV')" in errors and "missing in rows 3 and 4" in errors


def test_the_assessment_is_remembered_and_can_be_overridden(model, predict):
    threat = {"eps": 0, "tolerance": {"age": 5}, "ranges": {}, "fixed": [], "category_changes": 0}
    format_1 = {
        "threat": threat,
        "id": "code",
        "missing": [],
        "recode": {"creatinine": {"<0.5": "0.4"}},
    }
    model.assessment_ = SimpleNamespace(as_json=lambda: format_1)
    text = "Code,creatinine,stage,diabetes,age\nA,<0.5,I,no,70\n"
    stored, errors = predict(text, "--at", "60")
    assert stored["Code"][0] == "A" and "age ±5" in errors
    format_1["longest_follow_up"] = 50
    late, errors = predict(text, "--at", "12", "60")
    assert "beyond 50" in errors and late["survival_60"].isna().all() and late["survival_12"].notna().all()
    del format_1["longest_follow_up"]
    wider, _ = predict(text, "--at", "60", "--category-changes", "1")
    exact, _ = predict(text, "--at", "60", "--fixed", "age")
    assert wider["low_60"][0] < stored["low_60"][0] < exact["survival_60"][0]
    assert exact["low_60"].isna().all()


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("age,stage\n70,I\n", [], 'needs "creatinine" and "diabetes"'),
        ("age,stage,creatinine,diabetes\nold,I,1,no\n", [], '"old" in row 2'),
        ("age,stage,creatinine,diabetes\n70,I,1,no\n", ["-1"], "--at is negative"),
        ("age,stage,creatinine,diabetes\n70,I,1,no\n", ["--tolerance", "stage=1"], "is a category"),
        ("age,stage,creatinine,diabetes\n70,I,1,no\n", ["--decimal", "x"], '"x" is no decimal mark'),
    ],
)
def test_bad_input_prints_no_table(predict, text, options, message):
    table, errors = predict(text, "--at", "12", *options)
    assert table is None and message in errors


def test_a_saved_model_predicts_without_loading_what_trains_draws_or_imports(model, write, tmp_path):
    """Loading is nearly all of the time. Every model needs sklearn.base, which loads scipy.stats."""
    model.save(tmp_path / "model")
    arguments = ["predict", tmp_path / "model", write("age,stage,creatinine,diabetes\n70,II,1,yes\n")]
    script = "import gc, sys; from robustsurv.cli import main; main(); print(gc.isenabled(), *sys.modules)"
    options = ["--at", "12", "--threshold", "0.3", "--tolerance", "age=2"]
    printed = subprocess.check_output([sys.executable, "-c", script, *arguments, *options], text=True)
    header, _, last = printed.splitlines()
    collecting, *loaded = last.split()
    assert "low_12" in header and collecting == "True"
    assert not [name for name in loaded if name.startswith(NOT_FOR_PREDICT)]
