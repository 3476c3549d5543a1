import numpy as np
import pytest
from lifelines import KaplanMeierFitter
from report.examples import HOSTILE, described

from robustsurv import Threat
from robustsurv.benchmark.stages import describe
from robustsurv.models import Cox
from robustsurv.outcomes import Outcomes


def test_kaplan_meier_and_its_interval_match_lifelines(block, description):
    outcomes, times = block[1].test.outcomes, np.array(description["times"])[1:-5]
    fitted = KaplanMeierFitter().fit(outcomes.time, outcomes.event)
    low, high = fitted.confidence_interval_.asof(times).to_numpy().T
    for name, truth in {"estimate": fitted.predict(times), "low": low, "high": high}.items():
        np.testing.assert_allclose(description["kaplan_meier"][name][1:-5], truth, atol=1e-4)


def test_kaplan_meier_has_no_value_after_the_last_censoring():
    outcomes = Outcomes(np.array([1.0, 2.0]), np.array([True, False]))
    assert describe.observed_survival(outcomes, np.array([0, 1.5, 3]))["estimate"] == [1, 0.5, None]


def test_bands_are_nested_around_the_mean_curve(description):
    bands = description["bands"]
    assert [band["eps"] for band in bands] == [0.1, 0.5, 1]
    curves = [*(band["low"] for band in bands[::-1]), description["mean"], *(band["high"] for band in bands)]
    assert (np.diff(curves, axis=0)[:, 1:] > 0).all()
    for band in bands:  # CROWN is exact for a linear model
        np.testing.assert_allclose(band["max_hazard"], band["low"], atol=1e-4)


def test_a_columns_width_is_what_moving_it_by_hand_gives(block, monkeypatch):
    folder, member, model = block
    monkeypatch.setattr(describe, "COLUMN_ROWS", len(member.test))
    description = described(folder, Threat(tolerance={"weak": 2, HOSTILE: 0.5}), training_eps=1)
    frame, times = member.test.frame, description["times"][1:]
    assert description["columns"].keys() == {"weak", HOSTILE}
    for name, amount in (("weak", 2), (HOSTILE, 0.5)):
        down, up = (
            model.predict_survival(frame.assign(**{name: frame[name] + s}), times) for s in (-amount, amount)
        )
        assert description["columns"][name] == pytest.approx(np.abs(up - down).mean(), abs=1e-5)


def test_twins_move_as_one_and_fixed_columns_not_at_all(block, description):
    assert description["columns"]["grade_level and grade"] > 0
    assert described(block[0], Threat(eps=1, fixed=["weak", "grade"]))["columns"].keys() == {HOSTILE}


def test_a_sample_of_rows_gives_the_mean_band_of_all(block, description, monkeypatch):
    monkeypatch.setattr(describe, "BAND_ROWS", 30)
    sampled = described(block[0], Threat(eps=1, category_changes=None))
    assert sampled["band_rows"] == 30
    np.testing.assert_allclose(sampled["bands"][1]["low"], description["bands"][1]["low"], atol=0.01)


def test_a_run_without_error_has_no_bands(block):
    description = described(block[0], Threat(eps=1), eps=[0], training_eps=0)
    assert (description["bands"], description["columns"]) == ([], {})


def test_true_probabilities_are_calibrated():
    generator = np.random.default_rng(0)
    rate = generator.lognormal(size=20_000)
    event, censoring = generator.exponential(1 / rate), generator.uniform(0, 3, len(rate))
    groups = describe.calibration(
        Outcomes(np.minimum(event, censoring), event < censoring), np.exp(-rate), 1.0
    )
    assert [group["rows"] for group in groups] == [4000] * 5
    assert [group["estimate"] for group in groups] == pytest.approx(
        [g["predicted"] for g in groups], abs=0.02
    )


@pytest.mark.parametrize(("tied", "sizes"), [(100, [100]), (97, [100]), (60, [60, 20, 20])])
def test_ties_leave_no_tiny_risk_group(tied, sizes):
    predicted = np.append(np.full(tied, 0.1), np.linspace(0.2, 0.9, 100 - tied))
    groups = describe.calibration(Outcomes(np.arange(100.0), np.ones(100, bool)), predicted, 50.5)
    assert [group["rows"] for group in groups] == sizes


def test_the_grid_holds_no_patients_time(block, description):
    member = block[1]
    assert not np.isin(
        description["times"], [*member.test.outcomes.time, *member.split.train.outcomes.time]
    ).any()


@pytest.mark.parametrize("impute", ["mean", "knn"])
def test_a_columns_width_is_that_of_a_threat_that_fixes_all_others(block, impute):
    train, times = block[1].split.train, np.array([2.0, 5.0])
    frame = train.frame.assign(weak=train.frame["weak"].mask(np.arange(len(train)) % 5 == 0))
    model = Cox(impute=impute).fit(frame, train.outcomes)
    widths = describe.column_widths(model, frame, times, Threat(eps=0.5, category_changes=1))
    assert len(widths) == 3
    for label, width in widths.items():
        others = [name for name in frame if name not in label.split(" and ")]
        band = model.band(model.region(frame, Threat(eps=0.5, category_changes=1, fixed=others)))
        low, high = band.high.survival(times), band.low.survival(times)
        assert width == pytest.approx((high - low).mean(), abs=1e-5)
