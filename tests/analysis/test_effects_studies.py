import json

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from robustsurv.analysis.effects import treatment_effect
from robustsurv.data.confounded import simulate_confounded
from robustsurv.errors import InputError
from robustsurv.studies import coverage, effects
from robustsurv.studies.cohorts import TreatmentOptions, load_cohort


@pytest.fixture
def file_options(tmp_path):
    cohort = simulate_confounded(300)
    table = cohort.X.rename(columns={"age": "=$a^$"}).assign(
        days=cohort.y.time, died=cohort.y.event * 1, arm=np.where(cohort.treated, "drug", "placebo")
    )
    table.to_csv(tmp_path / "cohort.csv", index=False)
    return {
        "file": str(tmp_path / "cohort.csv"),
        "time": "days",
        "event": "died",
        "treatment": "arm",
        "treated_value": "drug",
        "covariates": ["=$a^$", "severity"],
        "horizon": 365,
    }


def test_the_simulator_follows_its_formulas():
    cohort = simulate_confounded(100_000)
    for treated, time in ((False, cohort.time_if_control), (True, cohort.time_if_treated)):
        observed = (time[:, None] > [100, 365, 900]).mean(axis=0)
        assert cohort.true_survival([100, 365, 900], treated).mean(0) == pytest.approx(observed, abs=0.005)
    likely = cohort.propensity > 0.6
    assert cohort.treated[likely].mean() == pytest.approx(cohort.propensity[likely].mean(), abs=0.01)
    assert (cohort.time_if_treated > cohort.time_if_control).all()
    untreated = pd.Series(cohort.time_if_control).groupby(cohort.treated).median()
    assert untreated[True] < 0.8 * untreated[False]


def test_adjusted_intervals_cover_the_truth_and_unadjusted_ones_do_not(tmp_path):
    coverage.run(tmp_path, coverage.Options(cohorts=100, patients=400, resamples=100, population=50_000))
    table = pd.read_csv(tmp_path / "coverage.csv").groupby("analysis").coverage
    # Three binomial standard errors below 95% of 100 cohorts.
    assert table.min()["adjusted"] >= 0.88
    assert table.max()["unadjusted"] < 0.4


def test_the_study_reads_a_users_file_and_reports_what_is_undefined(file_options, tmp_path):
    effects.run(tmp_path / "out", effects.Options(**file_options, resamples=20, risk=0.9999))
    study = json.loads((tmp_path / "out" / "study.json").read_text())
    assert all((tmp_path / "out" / entry["file"]).exists() for entry in study["tables"] + study["figures"])
    assert any("never reaches a risk" in sentence for sentence in study["text"])
    cohort = simulate_confounded(300)
    expected = treatment_effect(
        cohort.y, cohort.treated, horizon=365, covariates=cohort.X[["age", "severity"]]
    )
    table = pd.read_csv(tmp_path / "out" / "effects.csv", index_col=["measure", "analysis"])
    assert table.estimate["rmst", "adjusted"] == pytest.approx(expected.estimate, rel=1e-5)
    assert "=$a^$" in (tmp_path / "out" / "balance.svg").read_text()
    assert "\n=" not in (tmp_path / "out" / "balance.csv").read_text()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"treated_value": None}, "treated_value"),
        ({"treated_value": "drugs"}, 'Did you mean "drug"'),
        ({"treatment": "marker"}, "two values"),
        ({"time": "day"}, 'cohort.csv: .*Did you mean "days"'),
        ({"covariates": ["arm"]}, "outcome or the treatment"),
        ({"covariates": None}, "list the baseline"),
        ({"file": None}, "Give `file` too"),
    ],
)
def test_bad_options_are_named(file_options, change, message):
    with pytest.raises((InputError, ValidationError), match=message):
        load_cohort(TreatmentOptions(**file_options | change))


@pytest.mark.parametrize(
    ("cells", "value", "first"),
    [("1 0", None, True), ("1 0", 0, False), ("No Yes", None, False), ("B A", "B", True), ("2 1", 2.0, True)],
)
def test_the_treated_arm_is_the_one_that_was_named(tmp_path, cells, value, first):
    rows = [f"{time};yes;{cell};50;<5" for time, cell in enumerate(cells.split(), start=1)]
    (tmp_path / "a.csv").write_text("\n".join(["time;event;arm;age;unused", *rows]))
    options = TreatmentOptions(
        file=str(tmp_path / "a.csv"), treatment="arm", treated_value=value, covariates=["age"]
    )
    assert load_cohort(options).treated.tolist() == [first, not first]


def test_rotterdam_keeps_baseline_columns_and_patients_who_could_have_had_either_arm():
    cohort = load_cohort(TreatmentOptions())
    assert (len(cohort.X), cohort.treated.sum()) == (695, 284)
    assert not any("chemo" in name or "hormon" in name for name in cohort.X)
    assert pd.Series(cohort.treated).groupby(cohort.X.year).mean().between(0.05, 0.95).all()
