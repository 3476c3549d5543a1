import numpy as np
import pandas as pd
import pytest

from robustsurv.errors import InputError


def test_identifiers_indices_and_free_text_are_no_features(read, frame):
    generator, rows = np.random.default_rng(0), len(frame)
    others = {
        "X": np.arange(rows) * 2 + 1,
        "hospital number": generator.choice(8_000_000, rows, replace=False) + 1_000_000,
        "sample": [f"S-{number}" for number in generator.permutation(rows)],
        "impression": [f"seen in clinic {number % 40} times this year" for number in range(rows)],
        "born": pd.date_range("1950-01-01", periods=rows, freq="40D"),
        "country": "CH",
    }
    honest = {
        "cost": generator.choice(200_000, rows, replace=False),
        "centre": generator.choice(list("abcde"), rows),
    }
    cohort = read(frame.assign(**others, **honest))
    assert set(cohort.dropped) == {"patient_id", *others}
    assert set(honest) < set(cohort.features)
    assert "X" in read(frame.assign(**others), keep=["x"]).features


@pytest.mark.parametrize("options", [{"id": "Patient ID"}, {}])
def test_rows_of_one_patient_are_grouped(read, frame, options):
    ids = [f"P{row // 2}" if row % 2 else f" p{row // 2}" for row in range(len(frame))]
    cohort = read(frame.assign(patient_id=ids, visit_id=range(len(frame))), **options)
    assert cohort.patient.tolist() == [row // 2 for row in range(len(frame))]


def test_start_and_stop_rows_are_refused(read, frame):
    first = frame.assign(start=0.0, months=frame["months"] / 2, died=0)
    both = pd.concat([first, frame.assign(start=frame["months"] / 2)])
    for options in ({}, {"id": "patient_id", "drop": ["start"]}):
        with pytest.raises(InputError, match=r'"patient_id" repeats.*"start".*start and stop'):
            read(both, **options)


def test_a_leak_stops_the_run_until_it_is_dropped_or_kept(read, frame):
    leaky = frame.assign(years=frame["months"] / 12)
    with pytest.raises(InputError, match=r"(?s)follow-up time.*--drop years.*--keep"):
        read(leaky)
    assert "years" not in read(leaky, drop=["years"]).features
    kept = read(leaky, keep=["years"])
    assert "years" in kept.features and '"years" was kept' in kept.remarks[0]
