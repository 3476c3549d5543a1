import numpy as np
import pandas as pd
import pytest

from robustsurv.data.catalogue import DATASETS
from robustsurv.data.files.leaks import find_leaks
from robustsurv.data.survset import load_survset
from robustsurv.errors import InputError
from robustsurv.outcomes import Outcomes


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


def simulated(rows, seed, effect=1.0):
    generator = np.random.default_rng(seed)
    x = generator.normal(size=rows)
    death, censoring = generator.exponential(np.exp(-effect * x)), generator.uniform(0, 3, rows)
    return generator, x, Outcomes(np.minimum(death, censoring), death <= censoring)


@pytest.mark.parametrize("seed", range(5))
def test_disguised_outcomes_are_found(seed):
    generator, x, outcomes = simulated(400, seed)
    time, event = outcomes.time, outcomes.event
    leaks = pd.DataFrame(
        {
            "rescaled": 5 - 365 * time,
            "logarithm": np.log(time),
            "rounded": (4 * time).round(),
            "noisy": time + generator.normal(0, 0.4 * time.std(), len(x)),
            "time of death": np.where(event, time, np.nan),
            "measured if dead": np.where(event, x, np.nan),
            "measured if alive at 0.3": np.where(event & (time < 0.3), np.nan, x),
            "status with errors": np.where(event ^ (generator.random(len(x)) < 0.03), "dead", "alive"),
            "noisy status": event + generator.normal(0, 0.15, len(x)),
            "cause": np.where(
                event, generator.choice(list("abcd"), len(x)), generator.choice(list("xy"), len(x))
            ),
        }
    )
    assert set(find_leaks(leaks.assign(x=x), outcomes)) == set(leaks)


@pytest.mark.parametrize("rows", [30, 100, 3000])
def test_a_strong_predictor_and_noise_raise_no_alarm(rows):
    for seed in range(5):
        generator, x, outcomes = simulated(rows, seed, effect=2.0)  # a hazard ratio of 7 per deviation
        noise = pd.DataFrame(generator.normal(size=(rows, 20))).mask(generator.random((rows, 20)) < 0.3)
        honest = noise.assign(x=x, high=x > 0, many=generator.integers(rows // 3, size=rows).astype(str))
        assert find_leaks(honest, outcomes) == {}


@pytest.mark.parametrize("name", [*DATASETS, "support2", "mgus", "scania", "MCLcleaned", "ovarian"])
def test_real_tables_give_their_known_leaks_and_no_other(name):
    table = load_survset(name)
    known = set(DATASETS[name].leaks) if name in DATASETS else {"fac_sfdm2"} & set(table)
    outcomes = Outcomes(table["time"].to_numpy(float), table["event"].to_numpy() == 1)
    assert set(find_leaks(table.drop(columns=["pid", "time", "event"]), outcomes)) == known
