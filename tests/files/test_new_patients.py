"""What a file of new patients is asked, and how its rows are labelled."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from robustsurv import from_equation, read_patients
from robustsurv.cli import main
from robustsurv.data.files.new_patients import read_new_patients
from robustsurv.data.files.options import ReadingOptions
from robustsurv.data.files.questions import DoubtError, as_flags
from robustsurv.models import Cox

EQUATION = {"risk": "0.05 * (age - 60)", "baseline_survival": {5: 0.8}}
AGES = [*np.random.default_rng(0).integers(40, 90, 100), 999, -99]


def test_an_equation_without_ranges_asks_about_codes_as_an_assessment_does(read, write, frame):
    path = write(frame[["months", "died"]][: len(AGES)].assign(age=AGES))
    with pytest.raises(DoubtError) as assessing:
        read(path)
    with pytest.raises(DoubtError) as predicting:
        read_patients(path, from_equation(EQUATION))
    assert predicting.value.questions == assessing.value.questions
    missing, real = predicting.value.questions[0].choices.values()
    assert_array_equal(read_patients(path, from_equation(EQUATION), **real)["age"], AGES)
    assert_array_equal(
        read_patients(path, from_equation(EQUATION), **missing)["age"], [*AGES[:100], np.nan, np.nan]
    )


def test_predict_takes_both_answers_about_codes(write, capsys):
    equation = write("risk: 0.05 * (age - 60)\nbaseline_survival: {5: 0.8}", "score.yaml")
    command = ["predict", str(equation), str(write(pd.DataFrame({"age": AGES}))), "--tolerance", "age=1"]
    assert main(command) == 2 and "--missing age=-99 --missing age=999" in capsys.readouterr().err
    truth = 0.8 ** np.exp(0.05 * (np.array(AGES) - 60))
    for option, expected in (("missing", [*truth[:100], np.nan, np.nan]), ("real", truth)):
        main([*command, *as_flags({option: ["age=-99", "age=999"]}).split()])
        printed = pd.read_csv(io.StringIO(capsys.readouterr().out))
        np.testing.assert_allclose(printed["survival_5"], expected, atol=1e-5)


def test_among_a_few_patients_only_a_plain_code_is_asked_about(write):
    assert read_patients(write("age\n61\n63\n88\n"), from_equation(EQUATION))["age"].tolist() == [61, 63, 88]
    with pytest.raises(DoubtError, match="--missing age=999"):
        read_patients(write("age\n61\n63\n999\n"), from_equation(EQUATION))


def labels(path, model):
    found = read_new_patients(path, model, None, ReadingOptions()).labels
    return found.name, found.tolist()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("id,age\n1,60\n2,70", ("id", ["1", "2"])),
        ("age,Patient ID\n60,007", ("Patient ID", ["007"])),
        ("id,patient_id,age\n1,A,60\n2,B,70", ("patient_id", ["A", "B"])),
        ("case.id,id,age\n1,1,60\n1,2,70", ("id", ["1", "2"])),
        ("MRN,age\n51,60\n51,61", ("MRN", ["51", "51"])),
        ("sample_id,age\nS1,60\nS2,70", ("sample_id", ["S1", "S2"])),
        ("study_id,site_id,lipid,age\nT1,4,1,60\nT1,4,2,70", ("row", [2, 3])),
        ("id,age\n,60\n,70", ("row", [2, 3])),
    ],
)
def test_rows_are_labelled_by_a_column_that_is_named_like_an_identifier(write, text, expected):
    assert labels(write(text), from_equation(EQUATION)) == expected


def test_an_input_is_not_taken_for_the_identifier(write, frame):
    assert labels(write("case,age\n0,60\n1,70"), from_equation({"risk": "age + case"}))[0] == "row"
    outcomes = pd.DataFrame({"time": frame["months"], "event": frame["died"]})
    unnamed = Cox().fit(frame[["age"]].to_numpy(), outcomes)
    assert labels(write("id,age\n1,60\n2,70"), unnamed)[0] == "id"
    assert labels(write("id\n60\n70"), unnamed)[0] == "row"
