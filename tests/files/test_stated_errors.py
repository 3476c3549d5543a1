"""Replicates are matched with their patients, and stated errors go on top of learnt ones."""

import numpy as np
import pandas as pd
import pytest

from robustsurv import Uncertainty, from_equation
from robustsurv.assessment.stated_errors import stated_errors
from robustsurv.data.files.new_patients import read_new_patients
from robustsurv.data.files.options import ReadingOptions
from robustsurv.data.files.source import Source
from robustsurv.errors import InputError

MODEL = from_equation({"risk": "sbp + age + 5 * (sex == 'male')", "levels": {"sex": ["female", "male"]}})
_generator = np.random.default_rng(0)
_true = _generator.normal(135, 20, 60)
FIRST = pd.DataFrame(
    {
        "id": [f"{n:03}" for n in range(60)],
        "sbp": _generator.normal(_true, 5).round(1),
        "age": _generator.integers(40, 80, 60),
        "sex": ["female", "male"] * 30,
    }
)
SECOND = FIRST[["id"]].assign(sbp=_generator.normal(_true, 5).round(1))


def resolved(replicates=None, table=FIRST, model=MODEL, reading=None, **options):
    source, reading = Source.of(table), ReadingOptions(**reading or {})
    features = read_new_patients(source, model, None, reading).features
    with source.wording_errors():
        return stated_errors(source, features, model, replicates=replicates, reading=reading, **options)


def test_rows_are_matched_by_their_identifier_and_none_vanishes_silently(tmp_path):
    FIRST.to_csv(table := tmp_path / "first.csv", index=False)
    some = SECOND[:40].assign(id=range(40), ward="north")[::-1]
    extra = pd.DataFrame({"id": [777, None], "sbp": [120.5, 131.5], "ward": "north"})
    rows = pd.concat([some, some[:1], extra]).rename(columns={"sbp": "SBP"})
    rows.to_csv(tmp_path / "again.csv", index=False, sep=";", decimal=",")
    found = resolved(tmp_path / "again.csv", table, reading={"missing": ["age=999"], "skip_rows": [2]})
    pairs, said = found.replicates, " ".join(found.remarks)
    np.testing.assert_array_equal(pairs.first["sbp"], FIRST["sbp"][1:40])
    np.testing.assert_array_equal(pairs.aligned["sbp"], SECOND["sbp"].where(SECOND.index < 40)[1:])
    direct = Uncertainty.from_replicates(FIRST[1:40], SECOND[["sbp"]][1:40])
    assert found.uncertainty == direct.for_columns(MODEL.schema_)
    for words in ('"ward"', "left out: row 41", "earlier row: row 42", "first.csv: row 43", "row 44"):
        assert words in said


def test_without_an_identifier_an_index_or_the_position_matches():
    table, again = FIRST.drop(columns="id"), SECOND.drop(columns="id")
    by_position, by_index = resolved(again, table), resolved(again[::-1][:30], table)
    assert "by position" in by_position.remarks[-1]
    np.testing.assert_array_equal(by_position.replicates.second["sbp"], SECOND["sbp"])
    np.testing.assert_array_equal(by_index.replicates.second["sbp"], SECOND["sbp"][30:])
    with pytest.raises(InputError, match=r"30 rows for their 60.*`id`"):
        resolved(again[30:].reset_index(drop=True), table)


def test_two_rows_for_each_patient_are_a_precision_study(tmp_path):
    study = pd.concat([FIRST[["id", "sbp"]], SECOND[::-1]]).rename(columns={"id": "subject"})
    with pd.ExcelWriter(tmp_path / "lab.xlsx") as book:
        FIRST.to_excel(book, sheet_name="cohort", index=False)
        study.to_excel(book, sheet_name="precision", index=False)
    pairs = resolved(f"{tmp_path / 'lab.xlsx'}:precision", FIRST[:2]).replicates
    assert pairs.aligned is None
    np.testing.assert_array_equal(
        [pairs.first["sbp"], pairs.second["sbp"]], [FIRST["sbp"][::-1], SECOND["sbp"][::-1]]
    )


def test_stated_errors_replace_learnt_ones_and_those_the_model_s():
    model = MODEL.with_uncertainty({"sbp": "sd:1", "age": "sd:2", "sex": "wrong:1%,prevalence.male:0.5"})
    limits = {"ranges": {"SBP": (50, 300)}}
    found = resolved(SECOND, model=model, uncertainty={"Age": "sd:3"}, limits=limits, box=0.9)
    assert found.uncertainty.errors["sbp"].pairs == 60
    assert found.without(range(20)).errors["sbp"].pairs == 40
    assert (found.uncertainty.describe()["age"], found.uncertainty.describe()["sex"]) == (
        "SD 3",
        "wrong in 1%",
    )
    assert found.changes["ranges"] == found.uncertainty.ranges == {"sbp": (50, 300)}
    assert found.changes["level"] == 0.9
    assert resolved(model=model, limits={"fixed": ["age"]}).uncertainty.columns == ["sbp", "sex"]
    assert resolved().uncertainty is None


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"replicates": pd.concat([SECOND, SECOND[:1].assign(sbp=99.5)])}, "1 of 60 patients have several"),
        ({"replicates": SECOND.assign(id=range(100, 160))}, "none of its patients"),
        ({"replicates": SECOND.assign(sbp=SECOND["sbp"] / 7.5)}, "one unit"),
        ({"replicates": SECOND.rename(columns={"sbp": "sbp2"})}, "no column holds second readings"),
        ({"replicates": SECOND.assign(sex="m")}, 'has "m" in'),
        ({"replicates": SECOND[:5]}, "replicates: 5 patients have both"),
        ({"replicates": SECOND, "table": pd.concat([FIRST, FIRST[:1].assign(sbp=99.5)])}, "of one patient"),
        ({"reference": "first"}, "`replicates` too"),
        ({"box": 0.95}, "Give `uncertainty`"),
        ({"box": 0.95, "uncertainty": {"sbp": "sd:1"}, "limits": {"tolerance": {"age": 1}}}, "keep one"),
        ({"uncertainty": {"sbp": "sd:1"}, "limits": {"fixed": ["sbp"]}}, "Keep one"),
    ],
)
def test_what_cannot_be_paired_or_combined_is_refused(options, words):
    with pytest.raises(InputError, match=words):
        resolved(**options)
