"""`robustsurv predict` under random errors, and with a threshold in points, against closed forms."""

import io

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from robustsurv import Uncertainty, from_function
from robustsurv.assessment.predict import predict_file
from robustsurv.cli import main
from robustsurv.data.simulation import simulate
from robustsurv.models import CauseSpecific, Cox

PRESSURE = "risk: 0.02 * (sbp - 130)\nbaseline_survival: {10: 0.9}\n"
TABLE = """
tables: {age_points: {"<50": 0, "50-59": 1, ">=60": 3}}
risk: age_points(age) + 4 * (ldh > 250)
probability: {5: {"0-2": 8%, "3-5": 30%, ">=6": 70%}}
"""
SMOKING = 'risk: age / 10 + (smoker == "yes")\nif_missing: {age: 60}\n'
MELD_PATIENTS = (
    "creatinine,bili,inr,sodium,dialysis\n0.6,0.4,0.9,140,0\n1.9,4.2,1.2,130,0\n1.2,1.5,1.1,126,0\n"
)


@pytest.fixture
def predict(write, capfd, tmp_path):
    def predict(model, rows, options=""):
        if isinstance(model, str):
            path = write(model, "score.yaml")
        else:
            model.save(path := tmp_path / "fitted.model")
        status = main(["predict", str(path), str(write(rows)), *options.split()])
        out, errors = capfd.readouterr()
        return status, pd.read_csv(io.StringIO(out)) if out else None, errors

    return predict


@pytest.fixture(scope="module")
def cohort():
    return simulate(200)


def risk(sbp):
    return 1 - 0.9 ** np.exp(0.02 * (sbp - 130))


def test_ranges_and_chances_are_those_of_a_normal_population(predict):
    readings = np.array([110, 150, 160, 175])
    options = f"--uncertainty sbp=sd:10,mean:130,spread:20 --threshold {risk(155)}"
    status, table, _ = predict(PRESSURE, pd.DataFrame({"sbp": readings}), options)
    assert status == 0 and table["side_10"].tolist() == ["risk below"] * 2 + ["risk above"] * 2
    np.testing.assert_allclose(table["risk_10"], risk(readings), atol=1e-6)
    # A quarter of the readings' variance is noise, so a quarter of a reading's distance from the mean is too.
    centres = 130 + 0.75 * (readings - 130)
    for word, chance, variance in (("likely", "", 75), ("second", "second_", 175)):
        values = norm(centres, variance**0.5)
        np.testing.assert_allclose(table[f"{word}_risk_low_10"], risk(values.ppf(0.025)), atol=0.002)
        np.testing.assert_allclose(table[f"{word}_risk_high_10"], risk(values.ppf(0.975)), atol=0.002)
        across = np.where(readings >= 155, values.cdf(155), values.sf(155))
        np.testing.assert_allclose(table[f"{chance}crossing_chance_10"], across, atol=0.01)


def test_the_best_repeat_is_the_input_whose_error_moves_the_score_most(predict):
    options = "--threshold 12 --uncertainty a=cv:20% b=cv:20%"
    _, table, errors = predict("risk: a + b", "a,b\n10,1\n1,10\n", options)
    assert table["best_repeat"].tolist() == ["a", "b"] and "centred on the reading" in errors
    assert "No measurement error" not in errors and not any("to_cross" in name for name in table)


def test_a_patient_gets_the_same_alone_as_among_others(predict):
    # Among so many, ages would pass for whole numbers, and "no" for the only other level.
    rows = pd.DataFrame({"age": range(50, 70), "smoker": ["yes", "no"] * 10})
    options = "--threshold 6.2 --box 0.95 --uncertainty age=sd:1.3 smoker=wrong:10%,prevalence.yes:0.3"
    alone, among = (predict(SMOKING, each, options)[1] for each in (rows[:1], rows))
    pd.testing.assert_frame_equal(alone, among[:1], check_dtype=False)
    # The age of 55 is too far from 62, so this patient crosses just if they smoke.
    assert among["crossing_chance"][5] == pytest.approx(0.3 * 0.1 / (0.3 * 0.1 + 0.7 * 0.9), abs=0.01)


def test_a_missing_input_is_drawn_and_a_row_that_cannot_be_is_named(predict):
    rows, options = "age,smoker\n50,yes\n,no\n-5,no\n", "--threshold 7 --uncertainty age=cv:1%"
    status, table, errors = predict(SMOKING, rows, options)
    assert status == 1 and table["score"].notna().all()
    assert table["crossing_chance"].notna().tolist() == [True, False, False]
    assert 'row 3: "age" is missing' in errors and "--range age=LOW:HIGH" in errors
    assert 'row 4: "age" is negative' in errors
    options = "--threshold 7 --uncertainty age=sd:1 --range age=40:80"
    status, table, _ = predict(SMOKING, "age,smoker\n50,yes\n,no\n", options)
    assert status == 0 and table["missing"].fillna("").tolist() == ["", "age"]
    assert table["crossing_chance"][1] == pytest.approx(0.25, abs=0.01)


def test_two_readings_of_a_category_tell_the_truth_only_with_a_reference(predict, write):
    rows = pd.DataFrame({"id": range(400), "age": 60, "smoker": ["yes", "no"] * 200})
    again = rows[["id", "smoker"]].assign(smoker=rows["smoker"].mask(rows["id"] < 80, "no"))
    options = f"--threshold 6.5 --replicates {write(again[::-1], 'again.csv')}"
    status, table, errors = predict(SMOKING, rows, options)
    assert status == 0 and "crossing_chance" not in table and "likely_score_low" not in table
    np.testing.assert_allclose(table["second_crossing_chance"][:2], [0.2, 0], atol=0.01)
    assert "not which level is true" in errors and "400 of the 400 rows" in errors
    _, table, _ = predict(SMOKING, rows, f"{options} --reference second")
    np.testing.assert_allclose(table["crossing_chance"][:2], [0.2, 0], atol=0.01)


def test_a_precision_study_serves_other_patients_and_its_gaps_are_named(predict, write):
    generator = np.random.default_rng(0)
    readings = generator.normal(np.repeat(generator.normal(130, 20, 500), 2), 10).round(1)
    study = pd.DataFrame({"id": np.arange(1000) // 2, "sbp": [None, *readings[1:]], "age": [60, None] * 500})
    options = f"--threshold 210 --replicates {write(study, 'study.csv')}"
    status, table, errors = predict("risk: sbp + age", "sbp,age\n140,60\n", options)
    assert status == 0 and 'both readings: "age"' in errors and '500 for "sbp" (499)' in errors
    assert table["second_crossing_chance"][0] == pytest.approx(norm(140, 200**0.5).sf(150), abs=0.03)


def test_a_saved_uncertainty_is_the_default_and_gives_what_python_does(predict, cohort):
    model = Cox().fit(cohort.X, cohort.y).with_uncertainty(Uncertainty({"x0": "sd:0.3"}))
    rows = cohort.X[:6].assign(x1=[None, *cohort.X["x1"][1:6]])
    status, table, _ = predict(model, rows, "--at 1 1e6 --threshold 0.4")
    low, high = model.likely_range(rows, [1])
    np.testing.assert_allclose(table["likely_risk_low_1"], 1 - high[:, 0], atol=1e-3)
    np.testing.assert_allclose(table["likely_risk_high_1"], 1 - low[:, 0], atol=1e-3)
    np.testing.assert_allclose(table["crossing_chance_1"], model.crossing_chance(rows, 0.4, 1), atol=1e-3)
    assert status == 1 and table.filter(like="_1000000").isna().all(axis=None)
    status, table, _ = predict(model, rows, "--at 1e6")
    assert status == 1 and table["likely_risk_low_1000000"].isna().all()


def test_each_competing_cause_has_its_own_figures(predict, cohort):
    y = pd.DataFrame({"time": cohort.y["time"], "event": cohort.y["event"] * (1 + np.arange(200) % 2)})
    model, rows = CauseSpecific(Cox()).fit(cohort.X, y), cohort.X[:4]
    _, table, _ = predict(model, rows, "--at 1 --threshold 0.2 --uncertainty x0=sd:0,bias:0.5")
    for cause in (1, 2):
        true = 1 - model.for_cause(cause).predict_survival(rows.assign(x0=rows["x0"] - 0.5), [1])[:, 0]
        np.testing.assert_allclose(table[f"likely_incidence_low_{cause}_1"], true, atol=1e-3)
        crosses = (true >= 0.2) != (table[f"incidence_{cause}_1"] >= 0.2)
        np.testing.assert_array_equal(table[f"crossing_chance_{cause}_1"], crosses)


def test_a_model_without_a_certificate_answers(write):
    def curves(rows, times):
        return np.outer(1 - risk(rows["sbp"]), np.ones(len(times))) ** (np.asarray(times) / 10)

    model = from_function(curves, pd.DataFrame({"sbp": np.linspace(80.5, 180, 50)}))
    options = {"id_column": None, "threat": {}, "reading": {}, "threshold": risk(155)}
    lab = {"sbp": "sd:10,mean:130,spread:20"}
    found = predict_file(model, write("sbp\n150\n"), [10], uncertainty=lab, **options)
    assert found.table["crossing_chance_10"][0] == pytest.approx(norm(145, 75**0.5).sf(155), abs=0.01)


def test_a_box_gives_a_likely_band_and_hard_limits_a_proved_one(predict):
    rows, options = "sbp\n100\n150\n190\n", f"--threshold {risk(155)} --uncertainty sbp=sd:10"
    _, table, errors = predict(PRESSURE, rows, f"{options} --box 0.95")
    assert table["side_10"].tolist() == ["risk likely below", "risk could cross", "risk likely above"]
    assert table["likely_band_low_10"][1] == pytest.approx(1 - risk(150 + 19.6), abs=1e-5)
    assert "low_10" not in table and not any(word in table.to_csv() + errors for word in ("prov", "guarant"))
    _, table, _ = predict(PRESSURE, rows, f"{options} --tolerance sbp=10")
    assert table["side_10"][0] == "risk provably below" and {"low_10", "crossing_chance_10"} <= set(table)


def test_could_this_meld_cross_15(predict, examples):
    meld = (examples / "equations" / "meld_na.yaml").read_text(encoding="utf-8")
    _, table, _ = predict(meld, MELD_PATIENTS, "--threshold 15 --tolerance creatinine=10% sodium=2")
    assert table["score"].tolist() == [6, 24.62, 11]
    assert table["side"].tolist() == ["score provably below", "score provably above", "score could cross"]
    # From 12 points on, the last patient's low sodium counts. That takes this creatinine.
    least = np.exp((1.15 - 0.643 - 0.378 * np.log(1.5) - 1.12 * np.log(1.1)) / 0.957)
    _, table, _ = predict(meld, MELD_PATIENTS, "--threshold 15 --uncertainty creatinine=sd:0.1")
    np.testing.assert_allclose(table["crossing_chance"], [0, 0, norm(1.2, 0.1).sf(least)], atol=0.01)
    _, table, _ = predict(meld, MELD_PATIENTS, "--threshold 15")
    assert table["creatinine_to_cross"][2] == pytest.approx(least - 1.2, abs=2e-4)


def test_a_table_prints_its_own_numbers_and_takes_a_threshold_in_points(predict):
    rows = "age,ldh\n70,300\n59,100\n"
    _, table, _ = predict(TABLE, rows, "--tolerance age=2 --threshold 0.7")
    assert table[["survival_5", "low_5", "high_5"]].to_numpy().tolist() == [[0.3] * 3, [0.92, 0.7, 0.92]]
    assert table["side_5"][0] == "risk provably above"
    _, table, _ = predict(TABLE, rows, "--tolerance age=2 --threshold 3 --points")
    assert table.iloc[1].tolist() == [3, 1, 1, 3, "score could cross"]
    _, table, _ = predict("risk: a + b", "a,b\n0.1,0.7\n", "--threshold 0.8")
    assert table["side"][0] == "score above"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--uncertainty age=sd:-1", ["--uncertainty: ", '"age"', "sd:"]),
        ("--uncertainty age=10", ['"age"', "sd:10"]),
        ("--uncertainty aeg=sd:1", ["aeg", "age"]),
        ("--box 0.95", ["--uncertainty or --replicates"]),
        ("--threshold 3", ["--points"]),
        ("--points --at 5", ["--points", "--at"]),
        ("--points --threshold nan", ["number of points"]),
    ],
)
def test_a_faulty_statement_stops_and_shows_the_way(predict, options, words):
    status, table, errors = predict(TABLE, "age,ldh\n70,300\n", options)
    assert status == 2 and table is None and all(word in errors for word in words)
