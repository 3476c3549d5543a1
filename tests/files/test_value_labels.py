"""Value labels and declared missing codes, and a model's answers for each export of a labelled file."""

from itertools import count, product

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from robustsurv import read_patients
from robustsurv.data.files.model_cohort import read_model_cohort
from robustsurv.data.files.options import CohortOptions, ReadingOptions
from robustsurv.data.files.questions import DoubtError
from robustsurv.data.files.replicates import read_replicates
from robustsurv.data.files.source import Source
from robustsurv.data.schema import Schema
from robustsurv.errors import InputError
from robustsurv.models import Cox

SEX, STAGE = {1: "Male", 2: "Female"}, {1: "Local", 2: "Regional", 3: "Distant"}
STATUS = {0: "Alive", 1: "Transplant", 2: "Dead"}


@pytest.fixture
def coded():
    random = np.random.default_rng(0)
    columns = {"died": (0, 2), "status": (0, 3), "sex": (1, 3), "stage": (1, 4), "age": (40, 90)}
    table = pd.DataFrame({name: random.integers(*ends, 150) for name, ends in columns.items()})
    return table.assign(months=random.exponential(20, 150).round(2) + 0.5)


@pytest.fixture
def sav(tmp_path):
    numbers = count()

    def sav(table, missing=None, **labels):
        path = tmp_path / f"{next(numbers)}.sav"
        pyreadstat.write_sav(table, path, variable_value_labels=labels, missing_ranges=missing)
        return path

    return sav


def fitted(cohort):
    return Cox().fit(cohort.features, cohort.outcomes)


def risks(model, path, **options):
    return model.predict(read_patients(path, model, **options))


@pytest.mark.parametrize(("event", "rival"), [(2, 1), ("dead", "Transplant"), ("2.0", "transplant")])
def test_an_event_is_named_by_its_code_or_its_label(coded, sav, read, event, rival):
    path = sav(coded.drop(columns="died"), status=STATUS)
    cohort = read(path, event="status", event_values=event, competing_values=rival)
    assert cohort.outcomes.codes.tolist() == coded["status"].map({0: 0, 2: 1, 1: 2}).tolist()
    assert 'The event is "Dead". Competing with it: "Transplant". Censored: "Alive".' in cohort.remarks
    with pytest.raises(InputError, match='has no "3", only "Alive", "Dead" and "Transplant"'):
        read(path, event="status", event_values=3)


@pytest.mark.parametrize(
    ("labels", "event"),
    [
        ({0: "Alive", 1: "Dead"}, 1),
        ({0: "censored", 1: "relapse"}, 1),
        ({0: "No", 1: "Yes"}, 1),
        ({0: "Yes", 1: "No"}, 0),
        ({0: "1", 1: "0"}, 0),
    ],
)
def test_labels_that_leave_no_doubt_settle_the_event(coded, sav, read, labels, event):
    assert read(sav(coded, died=labels)).outcomes.event.tolist() == coded["died"].eq(event).tolist()


@pytest.mark.parametrize(
    "labels",
    [
        {0: "Dead", 1: "Alive"},
        {0: "Event", 1: "Censored"},
        {0: "verstorben", 1: "am Leben"},
        {0: "not alive", 1: "discharged"},
        {0: "No", 1: "Survived"},
        {1: "am Leben"},
        {0: "Dead"},
    ],
)
def test_labels_that_may_reverse_the_codes_raise_a_question(coded, sav, read, labels):
    path = sav(coded, died=labels)
    with pytest.raises(DoubtError, match='Column "died" holds'):
        read(path)
    for code in (0, 1):
        assert read(path, event_values=code).outcomes.event.tolist() == coded["died"].eq(code).tolist()


def test_a_code_is_not_taken_for_yes_or_no(coded, sav, read):
    path = sav(coded.assign(died=coded["died"] + 1), died={1: "No", 2: "Yes"})
    assert read(path).outcomes.event.tolist() == coded["died"].eq(1).tolist()
    assert read(path, event_values=1).outcomes.event.tolist() == coded["died"].eq(0).tolist()


def test_a_labelled_column_can_compete(coded, sav, read):
    table = coded.assign(status=(coded["status"] == 2) * (1 - coded["died"]))
    cohort = read(sav(table, status={0: "Alive", 1: "Dead"}), competing_event="status")
    assert (cohort.outcomes.codes == 2).tolist() == table["status"].eq(1).tolist()


def test_options_take_codes_and_labels_alike(coded, sav, read):
    path, men = sav(coded, sex=SEX, stage=STAGE), coded[coded["sex"] == 1]
    for sex, local, regional, distant in ((1, 1, 2, 3), ("male", "Local", "Regional", "distant")):
        options = {
            "where": {"sex": sex},
            "missing": {"stage": distant},
            "recode": {"stage": {regional: local}},
        }
        stages = read(path, categories="stage", **options).features["stage"]
        assert stages.isna().tolist() == men["stage"].eq(3).tolist() and set(stages.dropna()) == {"local"}
    assert read(path, numbers="stage").features["stage"].tolist() == coded["stage"].tolist()


def test_a_label_among_numbers_is_asked_about(coded, sav, read, asked):
    coded.loc[:3, "age"], coded.loc[4:5, "age"], coded.loc[6:7, "age"] = 91, 90, 92
    path = sav(coded, age={90: "90 or older", 91: "refused", 92: "Unknown"})
    error, cohort = asked(path)
    assert error.likeliest == {"missing": ["age=91"], "real": ["age=90"]}
    np.testing.assert_array_equal(cohort.features["age"], coded["age"].where(coded["age"] <= 90))
    model = fitted(read(sav(coded[8:])))
    with pytest.raises(DoubtError, match=r'91 \("refused"\) in row 1'):
        read_patients(sav(coded[:1], age={91: "refused"}), model)


def test_declared_missing_codes_are_missing_in_the_file_and_in_its_exports(coded, sav, read, write):
    coded.loc[:5, "age"], coded.loc[6:9, "stage"] = [-1, -2, -3, 55, 55, 999], 9
    missing = {"age": [{"lo": -9, "hi": -1}, 999], "stage": [9]}
    labels = {"age": {999: "Refused"}, "stage": STAGE | {9: "Not staged"}}
    path = sav(coded, missing, **labels)
    cohort = read(path)
    assert cohort.features["age"].isna().tolist() == (~coded["age"].between(0, 100)).tolist()
    assert cohort.features["stage"].isna().tolist() == coded["stage"].eq(9).tolist()
    model = fitted(cohort)
    for table in (coded, coded.replace(labels)):
        np.testing.assert_array_equal(risks(model, write(table)), model.predict(cohort.features))
    assert read(path, real={"stage": 9}).features["stage"].notna().all()


@pytest.mark.parametrize("numbers", [[], ["stage"]])
def test_a_model_of_a_labelled_file_reads_either_export(coded, sav, read, write, numbers):
    labels = {"sex": SEX, "stage": STAGE}
    cohort = read(path := sav(coded, **labels), numbers=numbers)
    model = fitted(cohort)
    renumbered = sav(
        coded.assign(sex=3 - coded["sex"], stage=4 - coded["stage"]),
        sex={2: "Male", 1: "Female"},
        stage={4 - code: label for code, label in STAGE.items()},
    )
    for each in (path, renumbered, write(coded, "codes.csv"), write(coded.replace(labels), "labels.csv")):
        np.testing.assert_array_equal(risks(model, each), model.predict(cohort.features))
    np.testing.assert_array_equal(model.predict(coded[list(cohort.features)]), risks(model, path))


@pytest.mark.parametrize("labels", [SEX, {0: "F", 1: "M"}, {1: "Yes", 2: "No"}, {1: "No", 2: "Yes"}])
def test_a_model_of_either_export_reads_the_labelled_file(coded, sav, read, write, labels):
    coded["sex"] += min(labels) - 1
    every = {"sex": labels, "stage": STAGE}
    for table, rows in product((coded, coded.replace(every)), (150, 1)):
        model, path = fitted(read(table)), sav(coded[:rows], **every)
        np.testing.assert_allclose(risks(model, path), risks(model, write(table))[:rows], rtol=1e-6)
    cohort = read_model_cohort(sav(coded, **every), model, CohortOptions(time="months", event="died"))
    np.testing.assert_array_equal(model.predict(cohort.features), risks(model, write(table)))


def test_labels_that_are_numbers_are_the_values(coded, sav, read, write):
    labels = {"stage": {1: "2", 2: "3", 3: "5"}}
    cohort = read(sav(coded, **labels))
    assert cohort.features["stage"].tolist() == coded["stage"].map({1: 2, 2: 3, 3: 5}).tolist()
    model = fitted(cohort)
    np.testing.assert_array_equal(risks(model, write(coded.replace(labels))), model.predict(cohort.features))


def test_other_labels_are_not_matched_by_their_codes(coded, sav, read):
    model = fitted(read(sav(coded, sex=SEX)))
    assert set(read_patients(sav(coded, sex={1: "Frau", 2: "Mann"}), model)["sex"]) == {"Frau", "Mann"}


def test_yes_under_the_code_0_is_asked_about_for_a_model_that_knows_no_labels(coded, sav, read, write):
    coded["sex"] -= 1
    labels = {"sex": {0: "Yes", 1: "No"}}
    path = sav(coded, **labels)
    for choice, table in enumerate((coded.replace(labels), coded)):
        model = fitted(read(table))
        with pytest.raises(DoubtError, match='labels 0 as "Yes"') as raised:
            read_patients(path, model)
        answer = list(raised.value.questions[0].choices.values())[choice]
        np.testing.assert_array_equal(risks(model, path, **answer), risks(model, write(table)))


def test_replicates_are_paired_and_read_by_their_labels(coded, sav, read):
    """Stata's encode numbers the patients of each file anew."""
    names = {code: f"P{code}" for code in range(150)}
    path = sav(coded.assign(patient_id=range(150)), sex=SEX, patient_id=names)
    features = read(path).features.set_axis(range(1, 151))
    again = pd.DataFrame(
        {"patient_id": range(50), "sex": 3 - coded["sex"][100:], "age": coded["age"][100:] + 1}
    )
    second = sav(again, sex={2: "Male", 1: "Female"}, patient_id={at: names[100 + at] for at in range(50)})
    pairs = read_replicates(
        second, Source(path), features, Schema.of(features), ReadingOptions(), "patient_id"
    )
    assert (pairs.second["age"] - pairs.first["age"]).tolist() == [1] * 50
    assert pairs.second["sex"].tolist() == pairs.first["sex"].tolist()
