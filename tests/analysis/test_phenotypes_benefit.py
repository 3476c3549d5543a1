import numpy as np
import pandas as pd
import pytest
import torch
from lifelines import CoxPHFitter
from scipy.stats import kstest
from sklearn.base import clone
from sklearn.metrics import roc_auc_score

import robustsurv
from robustsurv.analysis.phenotypes.by_response import CMHEPhenotyper, VirtualTwinsPhenotyper
from robustsurv.data.confounded import simulate_confounded
from robustsurv.data.responders import simulate_responders
from robustsurv.data.splits import make_cohort
from robustsurv.errors import InputError, UndefinedError
from robustsurv.models.cmhe import HeterogeneousEffectsLoss, TreatedCohort
from robustsurv.models.cox import Cox
from robustsurv.outcomes import as_outcomes
from robustsurv.survival.batch import Batch
from robustsurv.survival.risk_sets import kaplan_meier, step
from robustsurv.training.loop import Training

TRAIN, TEST = simulate_responders(3000, random_state=50), simulate_responders(1000, random_state=51)
SMALL = simulate_responders(200, random_state=52)
QUICK = [CMHEPhenotyper(epochs=2, n_fits=2), VirtualTwinsPhenotyper(365, Cox(), n_fits=1)]


@pytest.fixture(scope="module")
def cmhe():
    return CMHEPhenotyper(n_fits=2, patience=8).fit(TRAIN.X, TRAIN.y, TRAIN.treated)


def test_the_simulated_trial_follows_its_formulas():
    trial, times = simulate_responders(60_000), np.array([50.0, 300, 900])
    assert (trial.benefits == (trial.X.x2.abs() + trial.X.x3.abs() > 2)).all()
    assert kstest(trial.X.x7, "uniform", (-2, 4)).pvalue > 0.001
    for group, benefits, treated in np.ndindex(3, 2, 2):
        rows = (trial.baseline_group == group) & (trial.benefits == benefits) & (trial.treated == treated)
        assert rows.mean() == pytest.approx(1 / 12, abs=0.005)
        observed = step(*kaplan_meier(as_outcomes(trial.y[rows])), times, before=1)
        np.testing.assert_allclose(observed, trial.true_survival(times, treated)[rows].mean(0), atol=0.025)
    control, treated = (np.log(trial.true_survival([300], arm)[:, 0]) for arm in (False, True))
    np.testing.assert_allclose(np.log(treated / control), np.where(trial.benefits, -1, 0.5))


def test_the_simulated_baselines_cross_and_no_column_alone_finds_the_subgroup():
    curves = TRAIN.true_survival([200, 900], treated=False)
    first, last = (curves[TRAIN.baseline_group == group].mean(0) for group in (0, 2))
    assert first[0] < last[0] - 0.1 and first[1] > last[1] + 0.05
    assert all(abs(roc_auc_score(TRAIN.benefits, TRAIN.X[name]) - 0.5) < 0.04 for name in TRAIN.X)


def test_cmhe_finds_the_subgroup_and_the_curves(cmhe):
    assert roc_auc_score(TEST.benefits, cmhe.predict_proba(TEST.X)[:, 1]) > 0.85
    assert cmhe.hazard_ratios_[0] > 1.3 and cmhe.hazard_ratios_[1] < 0.6
    for treated in (False, True):
        arm = TRAIN.treated == treated
        truth = TEST.true_survival([400, 100], treated)
        cox = Cox().fit(TRAIN.X[arm], TRAIN.y[arm]).predict_survival(TEST.X, [400, 100])
        error = cmhe.predict_survival(TEST.X, [400, 100], treated) - truth
        assert np.abs(error).mean() < np.abs(cox - truth).mean()
        assert np.abs(error.mean(0)).max() < 0.03


def test_em_recovers_the_hazard_ratios_when_the_network_is_right():
    trial, objective = simulate_responders(10_000), HeterogeneousEffectsLoss(3, 2, smoothing=0)
    gates, responses = 30 * np.eye(3)[trial.baseline_group], 30 * np.eye(2)[trial.benefits * 1]
    output = torch.tensor(np.column_stack([gates, *[trial.log_hazard] * 3, responses, trial.treated]))[None]
    y, weight = as_outcomes(trial.y), np.ones(10_000)
    rows = Batch(*(torch.tensor(column * 1.0)[None] for column in (y.time, y.event, weight)))
    shared, losses = objective.start(y, weight).shared[None], []
    for _ in range(6):
        objective.refresh(lambda: output, shared, rows)
        losses.append(objective.loss(output, shared, rows).item())
    np.testing.assert_allclose(shared[0, :2], [0.5, -1], atol=0.07)
    assert losses[-1] < losses[0]


def test_cmhe_recovers_coxs_hazard_ratio_where_all_respond_alike_under_confounding():
    cohort = simulate_confounded(1500)
    cox = CoxPHFitter().fit(cohort.X.join(cohort.y).assign(treated=cohort.treated), "time", "event")
    fitted = CMHEPhenotyper(baseline_groups=1, hidden=(), n_fits=1, weight_decay=0, epochs=40)
    fitted.fit(cohort.X, cohort.y, cohort.treated)
    mean = fitted.predict_proba(cohort.X).mean(0) @ np.log(fitted.hazard_ratios_)
    assert mean == pytest.approx(cox.params_["treated"], abs=0.15)


def test_a_fit_under_each_treatment_has_the_likelihood_that_was_trained(monkeypatch):
    held_out = []
    run = Training.run
    monkeypatch.setattr(Training, "run", lambda self, *given: held_out.append(given[2]) or run(self, *given))
    cohort = TreatedCohort(**vars(make_cohort(SMALL.X, SMALL.y)), treated=SMALL.treated)
    (fit,) = CMHEPhenotyper(n_groups=3, baseline_groups=2, epochs=3)._trainer().train(cohort, [0])
    x, time, event = (column[0, :-1].double() for column in held_out[0].columns[:3])
    unit, total = fit.state["time_scale"][0], 0
    for treated in (False, True):
        rows = x[:, 0] == treated
        each = fit.under(treated).predictor_.density_nll(x[rows, 1:], time[rows] * unit, event[rows])
        total += (each - event[rows] * np.log(unit)).sum().item()
    assert total == pytest.approx(fit.state["validation_loss"].min(), rel=1e-4)


def test_a_fit_under_one_treatment_is_saved(cmhe, tmp_path):
    model = cmhe.fits_[0].under(True)
    model.save(tmp_path / "treated.model")
    np.testing.assert_array_equal(
        robustsurv.load(tmp_path / "treated.model").predict(TEST.X), model.predict(TEST.X)
    )


def test_virtual_twins_find_the_subgroup_with_the_right_sign():
    twins = VirtualTwinsPhenotyper(365, n_fits=1).fit(TRAIN.X, TRAIN.y, TRAIN.treated)
    assert roc_auc_score(TEST.benefits, twins.predict_proba(TEST.X)[:, 1]) > 0.85
    gain = twins.predict_benefit(TEST.X)
    assert gain[TEST.benefits].mean() > 0 > gain[~TEST.benefits].mean()
    assert not twins.set_params(threshold=300).predict(TEST.X).any()


@pytest.mark.parametrize("phenotyper", QUICK, ids=repr)
def test_fits_repeat_take_raw_columns_and_leave_them_alone(phenotyper):
    X = SMALL.X.assign(x6=SMALL.X.x6.where(SMALL.X.x6 < 1), x7=np.where(SMALL.X.x7 > 0, "a", "b"))
    y, treated = SMALL.y.assign(time=np.append(0, SMALL.y.time[1:])), SMALL.treated.astype(float)
    before = X.copy(), y.copy()
    first, second = (clone(phenotyper).fit(X, y, treated) for _ in range(2))
    chance = first.predict_proba(X)
    np.testing.assert_allclose(chance.sum(1), 1)
    np.testing.assert_allclose(second.predict_proba(X.iloc[:5, ::-1]), chance[:5])
    pd.testing.assert_frame_equal(X.join(y), before[0].join(before[1]))
    assert (treated == SMALL.treated).all()


@pytest.mark.parametrize("phenotyper", QUICK, ids=repr)
@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"treated": np.ones(200)}, InputError, "no control patients"),
        ({"treated": SMALL.treated + 1}, InputError, "treated holds 1, 2"),
        ({"treated": SMALL.treated[1:]}, InputError, "199 rows, but X has 200"),
        ({"y": SMALL.y.assign(event=~SMALL.treated)}, UndefinedError, "treated arm has no events"),
        ({"X": SMALL.X.assign(arm=np.where(SMALL.treated, "a", "b"))}, InputError, '"arm" is the treatment'),
    ],
)
def test_data_without_a_response_to_learn_is_refused(phenotyper, change, error, message):
    with pytest.raises(error, match=message):
        clone(phenotyper).fit(**{"X": SMALL.X, "y": SMALL.y, "treated": SMALL.treated} | change)


@pytest.mark.parametrize(
    ("phenotyper", "error", "message"),
    [
        (CMHEPhenotyper(n_groups=1), InputError, "CMHEPhenotyper: n_groups"),
        (CMHEPhenotyper(epochs=0), InputError, "CMHEPhenotyper: epochs"),
        (VirtualTwinsPhenotyper(-1), InputError, "horizon"),
        (VirtualTwinsPhenotyper(5000, Cox()), UndefinedError, "beyond the follow-up"),
    ],
)
def test_bad_options_are_named(phenotyper, error, message):
    with pytest.raises(error, match=message):
        phenotyper.fit(SMALL.X, SMALL.y, SMALL.treated)


def test_cmhe_compares_no_arms_past_the_follow_up_of_one():
    trial = simulate_responders(200)
    y = pd.DataFrame(trial.y)
    y.loc[trial.treated & (y.time > 100), ["time", "event"]] = 100, False
    cmhe = CMHEPhenotyper(epochs=1, n_fits=1).fit(trial.X, y, trial.treated)
    with pytest.raises(UndefinedError, match="Use a time up to 100"):
        cmhe.predict_survival(trial.X, [50, 101], treated=True)
