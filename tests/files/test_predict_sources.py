import io
import shlex
import sys

import numpy as np
import pandas as pd
import pytest

from robustsurv import from_equation
from robustsurv.cli import main
from robustsurv.errors import InputError

LINEAR = "risk: 0.05 * (age - 60) + 0.5 * (grade == 3)\nbaseline_survival: {5: 0.6}\n"
LOG = "risk: 7 * log(marker)\n"
CODE = """
import os
import numpy as np, pandas as pd, robustsurv
from its_neighbour import SLOPE

print("fitting")
os.write(1, b"compiled code talks")

def curves(rows, times):
    print("called")
    return np.exp(-np.outer(np.exp(SLOPE * np.log(rows["marker"])), times))

model = robustsurv.from_function(curves, pd.DataFrame({"marker": [0.2, 1, 9]}))
"""


@pytest.fixture
def predict(write, capfd, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))

    def predict(model, rows, *options, name="score.yaml", ending=""):
        status = main(["predict", f"{write(model, name)}{ending}", str(write(rows)), *options])
        out, errors = capfd.readouterr()
        return status, pd.read_csv(io.StringIO(out)) if out else None, errors

    return predict


def survival(age, grade):
    return 0.6 ** np.exp(0.05 * (np.asarray(age) - 60) + 0.5 * (np.asarray(grade) == 3))


def test_a_threshold_marks_each_patient_and_a_refused_row_stops_no_other(predict):
    rows = "age,grade\n50,1\n66,1\n66,3\n,1\n"
    status, table, errors = predict(
        LINEAR, rows, "--tolerance", "age=2", "--threshold", "0.5", "--extrapolate"
    )
    assert list(table) == ["row", "survival_5", "low_5", "high_5", "side_5"] and status == 1
    np.testing.assert_allclose(table["low_5"][:3], survival([52, 68, 68], [1, 1, 3]), atol=1e-6)
    assert table["side_5"][:3].tolist() == ["risk provably below", "risk could cross", "risk provably above"]
    assert table.iloc[3, 1:].isna().all() and 'row 5: "age" is missing' in errors and "imputed" not in errors
    status, table, errors = predict(LINEAR + "if_missing: {age: 70}", rows, "--tolerance", "age=2")
    assert table["survival_5"][3] == pytest.approx(survival(70, 1), abs=1e-6) and status == 0
    assert 'The equation takes "70" instead' in errors


def test_the_file_says_nothing_of_what_is_plausible(predict):
    rows = pd.DataFrame({"age": [*range(50, 70), 25_000], "grade": [3] * 20 + [1]})
    status, table, errors = predict(LINEAR + "ranges: {age: [0, 120]}", rows)
    assert status == 1 and table.iloc[20, 1:].isna().all() and "the equation's range, 0 to 120" in errors
    # Among so many, one odd value would be implausible to a model that was trained on them.
    assert predict(LINEAR, pd.DataFrame({"age": [60, 61] * 200 + [-99], "grade": 1}), "--real=-99")[0] == 0


@pytest.mark.parametrize("cells", [["f", "m", "female", "unknown"], ["f", "unknown"], ["m"], ["f", "m", "w"]])
def test_text_that_an_equation_does_not_list_is_a_question_whose_answers_work(predict, cells):
    equation, rows = (
        'risk: other * (sex == "f")\nif_missing: {sex: f}',
        pd.DataFrame({"sex": cells, "other": 1}),
    )
    status, _, errors = predict(equation, rows)
    answers = [shlex.split(line.split(":  ")[1]) for line in errors.splitlines() if line.startswith("  If")]
    assert status == 2 and "1 question" in errors and answers
    scores = [predict(equation, rows, *answer)[1]["score"].tolist() for answer in answers]
    assert scores[0] == [cell in ("f", "female", "unknown") for cell in cells]
    assert scores[-1] == [cell == "f" for cell in cells]
    if len(cells) > 1:
        with pytest.raises(InputError, match=r"levels: \{sex"):
            from_equation(equation).predict(rows)


def test_a_lone_patient_can_change_to_a_level_that_the_file_lacks(predict):
    equation, options = 'risk: age + (sex == "f")', ["--tolerance", "age=0", "--category-changes", "1"]
    _, table, _ = predict(equation, "age,sex\n2,f\n", *options)
    assert table.iloc[0, 1:].tolist() == pytest.approx([3, 2, 3], abs=2e-5)
    status, table, _ = predict(equation, "age,sex\n2,f\n2,m\n", *options)
    assert status == 0 and table["score"].tolist() == [3, 2]


def test_an_equation_without_levels_asks_about_its_flag(predict):
    status, _, errors = predict("risk: age + smoker", "age,smoker\n50,0\n60,1\n", "--category-changes", "1")
    assert status == 2 and "levels: {smoker: [0, 1]}" in errors


def test_no_error_is_invented_for_a_score(predict):
    status, table, errors = predict(LOG, pd.DataFrame({"marker": [0.2, 3]}))
    assert status == 0 and list(table) == ["row", "score", "low", "high"] and "nothing is proved" in errors
    assert table[["low", "high"]].isna().all(axis=None)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (LOG, ["--tolerance", "marker=0.5"], 'in row 2, log(marker) needs a value above 0, but "marker" can'),
        (LOG, ["--tolerance", "marker=1%", "--at", "5"], "Leave out --at"),
        (LINEAR, ["--tolerance", "age=1", "--at", "3"], "only at 5"),
        (LINEAR, ["--threshold", "50"], "give 0.5"),
    ],
)
def test_what_cannot_be_answered_stops(predict, model, options, message):
    status, table, errors = predict(model, "age,grade,marker\n50,1,0.4\n60,3,2\n", *options)
    assert status == 2 and table is None and message in errors


def test_own_code_gives_a_searched_range_and_prints_nothing_into_it(predict, write, tmp_path):
    (tmp_path / "C:a.py:b").mkdir()
    write("SLOPE = 2", "C:a.py:b/its_neighbour.py")
    own, rows = {"name": "C:a.py:b/mine.py", "ending": ":model"}, "id,marker\na,0.2\nb,1\nc,\nd,3\n"
    status, table, errors = predict(
        CODE, rows, "--at", "1", "--tolerance", "marker=50%", "--threshold", "0.5", **own
    )
    assert list(table)[1:] == ["survival_1", "searched_low_1", "searched_high_1", "searched_side_1"]
    np.testing.assert_allclose(table["searched_low_1"][:2], np.exp([-0.09, -2.25]), atol=1e-6)
    marks = table["searched_side_1"].fillna("").tolist()
    assert marks == ["risk below in search", "risk crosses in search", "", "risk above in search"]
    assert status == 1
    assert all(word in errors for word in ("fitting", "called", "compiled", "no certificate", "row 4"))
    assert not any(word in errors for word in ("band", "bound", "guarantee", "provabl", "imputed"))
    assert "as in --at 12 60" in predict(CODE, rows, **own)[2]


@pytest.mark.parametrize(
    ("code", "ending", "message"),
    [
        ("", "", "mine.py:model"),
        ("if __name__ == '__main__': model = 1", ":model", 'unknown name "model"'),
        ("x = 0\nmodel = 1 / x", ":model", "line 2, in <module>\n    model = 1 / x"),
        ("model = (", ":model", "SyntaxError"),
        ("raise SystemExit(0)", ":model", "stopped before"),
        ("import robustsurv\nrobustsurv.Threat(eps=-1)", ":model", "line 2: Threat: eps"),
        ("from robustsurv.models import Cox\nmodel = Cox()", ":model", "not fitted"),
        ("def f(rows, times): ...", ":f", "imported = robustsurv.from_function(f, X)"),
        ("from sksurv.tree import SurvivalTree\nm = SurvivalTree()", ":m", "robustsurv.from_sksurv(m, X)"),
        ("m = type('Fitter', (), {'__module__': 'lifelines.fitters'})()", ":m", "from_lifelines(m, X)"),
        ("model = 3", ":model", "not a fitted model"),
    ],
)
def test_faults_of_own_code_are_explained(predict, code, ending, message):
    status, _, errors = predict(code, "a\n1\n", "--at", "1", name="mine.py", ending=ending)
    assert status == 2 and message in errors


@pytest.mark.parametrize(
    ("levels", "option", "way_out"),
    [
        ("", "--category-changes=1", "levels: {grade: [1, 2, 3]}"),
        ("levels: {grade: [1, 2, 3]}", "--tolerance=grade=1", "wrong with --category-changes 1."),
    ],
)
def test_the_model_and_not_the_file_says_what_is_a_category(predict, levels, option, way_out):
    status, _, errors = predict(LINEAR + levels, "age,grade\n50,1\n", "--at", "5", option)
    assert status != 0 and way_out in errors
