import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter, KaplanMeierFitter
from lifelines.utils import restricted_mean_survival_time
from scipy.stats import binomtest
from sklearn.linear_model import LogisticRegression

from robustsurv.analysis.arms import Arms, OverlapWarning, propensity_diagnostics
from robustsurv.analysis.effect_measures import MEASURES
from robustsurv.analysis.effects import survival_curves, treatment_effect, treatment_effects
from robustsurv.data.confounded import simulate_confounded
from robustsurv.errors import InputError, UndefinedError

pytestmark = pytest.mark.filterwarnings("ignore::lifelines.exceptions.StatisticalWarning")

COHORT = simulate_confounded(300, random_state=3)
# Whole months, so that many times tie and some are 0.
X, Y, TREATED = COHORT.X, COHORT.y.assign(time=lambda y: y.time // 30), COHORT.treated
SMALL = pd.DataFrame({"time": [1, 2, 3, 4, 2, 4, 6, 8], "event": [1, 1, 1, 1, 1, 0, 1, 0]})
ARM = np.repeat([0, 1], 4)


def lifelines_effects(y, treated, propensity, horizon=12):
    weight = np.ones(len(y)) if propensity is None else 1 / np.where(treated, propensity, 1 - propensity)
    curves = [KaplanMeierFitter().fit(y.time[a], y.event[a], weights=weight[a]) for a in (~treated, treated)]
    cox = CoxPHFitter().fit(
        y.assign(a=treated, w=weight),
        "time",
        "event",
        weights_col="w",
        fit_options={"precision": 1e-12, "r_precision": 1e-16},
    )
    grid = np.arange(horizon)  # every step is one month long
    survival = np.diff([curve.predict(horizon) for curve in curves]).item()
    return {
        "hazard_ratio": cox.hazard_ratios_["a"],
        "rmst": np.diff([curve.predict(grid).sum() for curve in curves]).item(),
        "risk": -survival,
        "survival": survival,
        "time_at_risk": np.diff([curve.median_survival_time_ for curve in curves]).item(),
    }


def sklearn_propensity(x, treated):
    return (
        LogisticRegression(C=1e12, solver="newton-cholesky", tol=1e-12).fit(x, treated).predict_proba(x)[:, 1]
    )


@pytest.mark.parametrize("adjustment", ["none", "given", "fitted"])
def test_estimates_agree_with_lifelines(adjustment):
    options, propensity = {
        "none": ({}, None),
        "given": ({"propensity": COHORT.propensity}, COHORT.propensity),
        "fitted": ({"covariates": X}, sklearn_propensity(X, TREATED)),
    }[adjustment]
    effects = treatment_effects(Y, TREATED, MEASURES, 12, n_resamples=2, **options)
    expected = lifelines_effects(Y, TREATED, propensity)
    assert {name: effect.estimate for name, effect in effects.items()} == pytest.approx(expected, abs=1e-6)


def test_each_resample_is_the_whole_analysis_of_the_rows_drawn():
    arms = Arms(Y, TREATED, None, X)
    ((counts, _),) = arms.resamples(3, random_state=0)
    effects = treatment_effects(Y, TREATED, MEASURES, 12, n_resamples=3, covariates=X)
    for index, drawn in enumerate(counts.astype(int)):
        rows = np.repeat(np.arange(len(Y)), drawn)
        y, treated = pd.DataFrame(arms.outcomes[rows].structured()), arms.treated[rows]
        expected = lifelines_effects(y, treated, sklearn_propensity(arms.model.design[rows, :-1], treated))
        assert {n: e.resamples[index] for n, e in effects.items()} == pytest.approx(expected, abs=1e-6)


@pytest.mark.filterwarnings("ignore:.*no finite value")
def test_small_arms_by_hand():
    effects = treatment_effects(SMALL, ARM, ["rmst", "risk", "time_at_risk"], horizon=3.5)
    assert (effects["rmst"].control, effects["rmst"].treated) == (1 + 0.75 + 0.5 + 0.125, 2 + 1.5 * 0.75)
    assert effects["risk"].estimate == 0.25 - 0.75
    assert (effects["time_at_risk"].control, effects["time_at_risk"].treated) == (2, 6)


@pytest.mark.parametrize("option", ["propensity", "covariates"])
def test_row_order_changes_nothing_and_nothing_is_changed(option):
    values = COHORT.propensity.copy() if option == "propensity" else X.round().assign(site=list("abc") * 100)
    before, order = values.copy(), np.random.default_rng(0).permutation(len(Y))
    ours = treatment_effects(Y, TREATED, MEASURES, 12, n_resamples=40, **{option: values})
    shuffled = treatment_effects(
        Y.iloc[order], TREATED[order], MEASURES, 12, n_resamples=40, **{option: values.take(order)}
    )
    for name in MEASURES:
        np.testing.assert_allclose(shuffled[name].resamples, ours[name].resamples, atol=1e-9)
    assert np.array_equal(values, before)


def test_swapping_the_arms_turns_the_effect_round():
    ours = treatment_effect(Y, TREATED, "hazard_ratio", propensity=COHORT.propensity, n_resamples=2)
    swapped = treatment_effect(Y, ~TREATED, "hazard_ratio", propensity=1 - COHORT.propensity, n_resamples=2)
    assert ours.estimate == pytest.approx(1 / swapped.estimate)


def test_a_rare_level_that_resamples_separate_still_gives_an_interval():
    site = np.full(len(Y), "common")
    site[[TREATED.argmax(), TREATED.argmin()]] = "rare"
    effect = treatment_effect(Y, TREATED, horizon=12, covariates=X.assign(site=site, one=1), n_resamples=100)
    assert effect.n_undefined == 0 and effect.low < effect.estimate < effect.high


def test_curves_and_bands_match_the_effects_and_lifelines():
    curves = survival_curves(Y, TREATED, COHORT.propensity, n_resamples=50)
    effect = treatment_effect(Y, TREATED, "survival", 12, COHORT.propensity, n_resamples=2)
    assert [c.survival[c.times <= 12][-1] for c in curves] == pytest.approx([effect.control, effect.treated])
    control, y = survival_curves(Y, TREATED, n_resamples=1000)[0], Y[~TREATED]
    reference = KaplanMeierFitter().fit(y.time, y.event)
    band = [control.low[control.times <= 12][-1], control.high[control.times <= 12][-1]]
    assert band == pytest.approx(reference.confidence_interval_.loc[12].tolist(), abs=0.02)
    assert control.at_risk([12, 0]).tolist() == reference.event_table.at_risk[[12, 0]].tolist()
    assert restricted_mean_survival_time(reference, 12) == pytest.approx(
        treatment_effect(Y, TREATED, horizon=12, n_resamples=2).control, abs=1e-6
    )


def test_weights_from_one_category_balance_it_exactly():
    treated, site = [1, 1, 1, 0, 1, 0, 0, 0], pd.DataFrame({"site": list("aaaabbbb"), "same": 1})
    diagnostics = propensity_diagnostics(treated, site)
    assert diagnostics.propensity == pytest.approx([0.75] * 4 + [0.25] * 4, abs=1e-6)
    assert diagnostics.balance.unadjusted.tolist() == pytest.approx(
        np.array([0, 0.5, -0.5]) / np.sqrt(3 / 16)
    )
    assert diagnostics.balance.adjusted.tolist() == pytest.approx([0, 0, 0], abs=1e-5)
    assert diagnostics.overlap.effective_size.tolist() == pytest.approx([3, 3], abs=1e-5)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"treated": np.ones(8)}, InputError, "no control patients"),
        ({"treated": ARM + 1}, InputError, "holds 1, 2"),
        ({"treated": list("aaaabbbb")}, InputError, "1 or True for the treated"),
        ({"treated": [None, *ARM[1:]]}, InputError, "treated is missing"),
        ({"treated": ARM[1:]}, InputError, "7 rows, but y has 8"),
        ({"y": SMALL.assign(event=1 - ARM)}, UndefinedError, "treated arm has no events"),
        ({"propensity": [0, *[0.5] * 7]}, InputError, "0 or 1 in 1 rows"),
        ({"propensity": [*[0.5] * 7, 1]}, InputError, "0 or 1 in 1 rows .first at position 7"),
        ({"propensity": [2] * 8}, InputError, "not a weight"),
        ({"propensity": [np.nan] * 8}, InputError, "propensity is missing"),
        ({"propensity": [0.5] * 8, "covariates": SMALL}, InputError, "not both"),
        ({"covariates": pd.DataFrame({"dose": ARM})}, InputError, 'propensity of 0 or 1.*"dose"'),
        ({"covariates": pd.DataFrame({"site": list("aabcaabb")})}, InputError, '1 of 8 patients.*"site=c"'),
        ({"covariates": pd.DataFrame({"a": [np.inf] * 8})}, InputError, 'covariates: column "a"'),
        ({"covariates": SMALL[[]]}, InputError, "covariates has no columns"),
        ({"horizon": 4.5}, UndefinedError, "beyond the control arm's follow-up. Choose one up to 4"),
        ({"horizon": None}, InputError, "horizon must be"),
        ({"horizon": -1}, InputError, "horizon must be"),
        ({"measure": "time_at_risk", "risk": 0.7}, UndefinedError, "treated arm never.*up to 0.625"),
        ({"measure": "time_at_risk", "risk": 50}, InputError, "between 0 and 1"),
        ({"measure": "hazard_ratio", "y": SMALL.assign(time=range(8))}, UndefinedError, "no finite estimate"),
        ({"measure": "hazard"}, InputError, 'Did you mean "hazard_ratio"'),
        ({"n_resamples": 0}, InputError, "n_resamples"),
        ({"level": 95}, InputError, "level"),
    ],
)
def test_bad_input_is_named(change, error, message):
    with pytest.raises(error, match=message):
        treatment_effect(**{"y": SMALL, "treated": ARM, "horizon": 3} | change)


@pytest.mark.parametrize(("measure", "end"), [("time_at_risk", np.inf), ("hazard_ratio", 0)])
def test_resamples_without_a_value_open_the_interval(measure, end):
    with pytest.warns(RuntimeWarning, match="no finite value") as caught:
        effect = treatment_effect(SMALL, ARM, measure)
    assert len(caught) == 1 and effect.n_undefined > 25 and end in (effect.low, effect.high)


def test_an_unreliable_interval_is_flagged():
    with pytest.warns(OverlapWarning, match="treated patients count as 1,"):
        treatment_effect(Y, TREATED, horizon=12, propensity=np.where(TREATED.cumsum() == 1, 1e-4, 0.5))
    with pytest.warns(RuntimeWarning, match="treated arm has no event up to"):
        treatment_effect(pd.concat([SMALL] * 5), np.tile(ARM, 5), horizon=1.5)


def test_a_far_covariate_is_named():
    with pytest.raises(InputError, match=r'1 of 300 patients.*"dose"'):
        dose = np.where(TREATED.cumsum() * TREATED == 1, 99_999, TREATED + np.arange(300) % 3)
        propensity_diagnostics(TREATED, pd.DataFrame({"dose": dose}))


@pytest.mark.filterwarnings("ignore:.*no event up to")
@pytest.mark.parametrize(("measure", "unit"), [("survival", 1), ("risk", -1), ("rmst", 2)])
def test_arms_without_events_by_the_horizon_get_the_exact_binomial_bound(measure, unit):
    y, treated = pd.DataFrame({"time": np.arange(3.0, 53), "event": True}), np.arange(50) < 20
    effect = treatment_effect(y, treated, measure, horizon=2)
    most = [binomtest(0, patients).proportion_ci().high for patients in (20, 30)]
    assert [effect.low, effect.high] == pytest.approx(sorted([-unit * most[0], unit * most[1]]))


def test_a_resample_claims_nothing_past_its_own_follow_up():
    # One treated patient is followed past time 2, and a third of the resamples lack them.
    y = pd.DataFrame({"time": [1] * 10 + [2] * 89 + [9] + [1] * 50 + [9] * 50})
    y["event"], treated = y.time == 1, np.arange(200) < 100
    effects = treatment_effects(y, treated, ["survival", "rmst"], horizon=8)
    assert effects["survival"].estimate == pytest.approx(0.4)
    assert -0.65 < effects["survival"].low < -0.5 and 0.4 < effects["survival"].high < 0.55
    assert effects["rmst"].low == pytest.approx(1.9 - 4.5, abs=0.7)
    y.loc[98, ["time", "event"]] = 5, True
    assert survival_curves(y, treated)[1].low[-1] == 0
