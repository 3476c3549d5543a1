import json

import numpy as np
import pandas as pd
import pytest

from robustsurv.data.visits import (
    Visits,
    assign_patients,
    from_start_stop,
    load_aids,
    load_pbc,
    remaining_outcomes,
)
from robustsurv.errors import InputError
from robustsurv.studies import longitudinal

X = pd.DataFrame({"id": ["b", "a", "b", "a", "b"], "visit": [5, 2, 0, 0, 3], "x": [9, None, None, 1, None]})
Y = pd.DataFrame({"time": [8, 2, 8, 2, 8], "event": [0, 1, 0, 1, 0]})
INTERVALS = pd.DataFrame({"id": [1, 2, 1], "start": [4, 0, 0], "stop": [9, 3, 4], "died": [1, 0, 0]})
NAMES = {"id_column": "id", "start": "start", "stop": "stop", "event": "died"}


def test_values_are_carried_forward_within_a_patient_only():
    visits = Visits.of(X, "id", "visit")
    np.testing.assert_equal(visits.frame.x.to_numpy(), [1, 1, np.nan, np.nan, 9])
    assert remaining_outcomes(X, Y)["time"].tolist() == [3, 0, 8, 2, 5]


def test_a_visit_of_weight_zero_stays_as_history():
    cohort = Visits.of(X, "id", "visit").cohort(Y, [0, 1, 0, 1, 2])
    assert cohort.frame.visit.tolist() == [0, 2, 0, 3]
    assert cohort.weight.tolist() == [1, 1, 0, 2]


@pytest.mark.parametrize(
    ("table", "y", "message"),
    [
        (X.assign(visit=[3, 2, 0, 0, 3]), Y, r"same time.*patient b, visit time 3"),
        (X.assign(visit=[9, 2, 0, 0, 3]), Y, r"after the end of follow-up.*patient b, visit time 9"),
        (X, Y.assign(time=[8, 2, 7, 2, 8]), r"differs between the visits.*patient b"),
        (X, Y.assign(event=[0, 1, 0, 0, 0]), r"differs between the visits.*patient a"),
        (X.assign(id=["b", None, "b", "a", "b"]), Y, '"id" is missing in 1 rows'),
        (X.assign(visit=[5, None, 0, 0, 3]), Y, '"visit" is missing in 1 rows'),
        (X.assign(visit=pd.to_datetime(X.visit, unit="D")), Y, "holds dates"),
        (X.rename(columns={"visit": "visits"}), Y, r'Did you mean "visits".*visit_column='),
        (X, Y[:2], "5 visits, but y has 2 rows"),
    ],
)
def test_bad_tables_are_named(table, y, message):
    with pytest.raises(InputError, match=message):
        remaining_outcomes(table, y)


def test_a_group_may_not_split_a_patient():
    with pytest.raises(InputError, match="splits a patient"):
        Visits.of(X, "id", "visit").groups([0, 1, 0, 1, 1])


def test_intervals_lose_their_stop_time():
    table, y = from_start_stop(INTERVALS, **NAMES)
    assert list(table) == ["id", "start"]
    assert y.to_dict("list") == {"time": [9, 3, 9], "event": [True, False, True]}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"stop": [9, 3, 5]}, "overlap"),
        ({"stop": [3, 3, 4]}, "before its start"),
        ({"died": 1}, "after an event"),
    ],
)
def test_bad_intervals_are_named(change, message):
    with pytest.raises(InputError, match=message):
        from_start_stop(INTERVALS.assign(**change), **NAMES)


@pytest.mark.parametrize(("load", "counts"), [(load_pbc, (1945, 312, 140)), (load_aids, (1405, 467, 188))])
def test_the_public_tables_have_their_published_sizes_and_no_outcome_columns(load, counts):
    table, y = load()
    assert (len(table), table.id.nunique(), y.event[~table.id.duplicated()].sum()) == counts
    assert not {"futime", "status", "time2", "event"} & set(table)
    cohort = Visits.of(table, "id", "visit").cohort(y)
    assert pd.Series(assign_patients(cohort, [0.2] * 5, seed=0)).groupby(cohort.patient).nunique().eq(1).all()


def test_age_is_baseline_age_plus_the_time_so_far():
    first = load_pbc()[0].iloc[:2]
    assert first.age.tolist() == pytest.approx([58.765229, 58.765229 + 192 / 365.25])


def test_the_study_pairs_each_recurrent_model_with_its_baseline(tmp_path):
    longitudinal.run(tmp_path, longitudinal.Options(datasets=["aids"], cells=["lstm"], splits=2))
    study = json.loads((tmp_path / "study.json").read_text())
    assert all((tmp_path / entry["file"]).exists() for entry in study["tables"] + study["figures"])
    scores = pd.read_csv(tmp_path / "scores.csv", index_col=["model", "input"])
    assert (scores.concordance.drop("Kaplan-Meier", level="model") > 0.6).all()
    change = scores.ibs["DSM", "LSTM"] - scores.ibs["DSM", "last visit"]
    assert scores.ibs_change["DSM", "LSTM"] == pytest.approx(change, abs=2e-4)
