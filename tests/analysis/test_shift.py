import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import LinearSVC
from sksurv.linear_model import CoxPHSurvivalAnalysis

from robustsurv import Preprocessor
from robustsurv.analysis.arms import OverlapWarning
from robustsurv.analysis.shift import fit_weighted, importance_weights
from robustsurv.data.shifted import simulate_shift
from robustsurv.errors import InputError, UndefinedError, UnsupportedError
from robustsurv.models import Cox, ExponentialNet
from robustsurv.models.recurrent import RecurrentCox

DRAWN = simulate_shift(600)
X, Y, TARGET = DRAWN.source.X, DRAWN.source.y, DRAWN.target.X


def test_the_true_ratio_turns_the_source_into_the_target():
    drawn = simulate_shift(100_000)
    source, target = drawn.source, drawn.target
    assert drawn.ratio.mean() == pytest.approx(1, abs=0.03)
    assert target.X.x1.mean() - source.X.x1.mean() > 0.9
    for name in ("x0", "x1"):
        assert np.average(source.X[name], 0, drawn.ratio) == pytest.approx(target.X[name].mean(), abs=0.04)
    assert np.average(source.y["time"], 0, drawn.ratio) == pytest.approx(target.y["time"].mean(), abs=0.015)


def test_the_estimated_ratio_is_the_true_one_whatever_the_domains_sizes():
    drawn = simulate_shift(12_000)
    found = importance_weights(drawn.source.X, drawn.target.X[:2000])
    assert np.abs(found.log_ratio - np.log(drawn.ratio)).mean() < 0.12
    assert found.weights.mean() == pytest.approx(1)
    balance = found.balance.set_index("covariate")
    assert balance.unadjusted["x1"] < -0.8 and balance.adjusted.abs().max() < 0.1


@pytest.mark.parametrize("seed", range(5))
def test_weights_bring_a_misspecified_model_nearer_the_targets_true_curves(seed):
    drawn, test = simulate_shift(random_state=seed), simulate_shift(random_state=seed + 5).target
    weights, times = importance_weights(drawn.source.X, drawn.target.X), [0.3, 0.6, 1, 1.5]
    data = drawn.source.X, drawn.source.y
    models = Cox().fit(*data), *(fit_weighted(Cox(), *data, weights, resample=r) for r in (None, 1))
    plain, *others = (
        np.mean((m.predict_survival(test.X, times) - test.survival(times)) ** 2) for m in models
    )
    assert max(others) < 0.6 * plain


def test_tempering_trades_the_correction_for_effective_size():
    found = importance_weights(X, TARGET)
    sizes = [found.tempered(power).effective_size for power in (0, 0.2, 0.6, 1)]
    assert sizes[0] == pytest.approx(len(X)) and (np.diff(sizes) < 0).all()
    assert sizes[-1] == pytest.approx(len(X) / (1 + found.weights.var()))
    root = np.sqrt(found.weights)
    assert np.allclose(importance_weights(X, TARGET, tempering=0.5), root / root.mean())


def test_a_flexible_classifier_never_scores_a_patient_that_it_saw():
    forest, patient = RandomForestClassifier(20, min_samples_leaf=3), np.repeat(np.arange(150), 3)
    repeated = X.iloc[patient]
    found, again = (
        importance_weights(repeated, X[150:], classifier=forest, groups=patient) for _ in range(2)
    )
    assert found.auc == pytest.approx(0.5, abs=0.1)
    assert np.array_equal(found, again) and forest.random_state is None


def test_columns_match_by_name_and_inputs_never_change():
    source, target = X.assign(x0=X.x0.mask(X.x3 > 1)), TARGET.astype({"arm": "category"})
    before = source.copy(), target.copy()
    expected = importance_weights(source, target)
    assert source.equals(before[0]) and target.equals(before[1])
    assert np.allclose(importance_weights(source.iloc[:, ::-1], TARGET.assign(extra=1)), expected)
    assert importance_weights(X.to_numpy()[:, :4], TARGET.iloc[:, :4]).auc > 0.7
    assert importance_weights(X[["arm"]], TARGET[["arm"]]).auc == pytest.approx(0.5, abs=0.1)


def test_a_long_draw_gives_the_weighted_fit_also_for_a_model_without_weights():
    weights, theirs = (
        importance_weights(X, TARGET),
        make_pipeline(Preprocessor(), CoxPHSurvivalAnalysis(1e-3)),
    )
    weighted = fit_weighted(Cox(alpha=1e-3, ties="breslow"), X, Y, weights).predict(TARGET)
    drawn = fit_weighted(theirs, X, Y, weights, resample=10).predict(TARGET)
    assert np.std(drawn - weighted) < 0.03 * np.std(weighted)
    with pytest.raises(UnsupportedError, match="resample=1"):
        fit_weighted(theirs, X, Y, weights)


@pytest.mark.parametrize("piped", [False, True])
@pytest.mark.parametrize(("resample", "grouped"), [(3, False), (3, True), (None, True)])
def test_no_patient_is_both_trained_and_stopped_on(monkeypatch, piped, resample, grouped):
    splits, fit = [], ExponentialNet._fit
    monkeypatch.setattr(
        ExponentialNet, "_fit", lambda m, given, seeds: splits.extend(given) or fit(m, given, seeds)
    )
    patient, model = np.arange(len(X)) // (1 + grouped), ExponentialNet(epochs=1, hidden=())
    model = make_pipeline(FunctionTransformer(), model) if piped else model
    groups, weight = patient if grouped else None, DRAWN.ratio * (patient > 9)
    fit_weighted(model, X.assign(patient=patient), Y, weight, resample=resample, groups=groups)
    trained, stopped = (set(part.frame["patient"]) for part in (splits[0].train, splits[0].validation))
    assert stopped and not trained & stopped and min(trained | stopped) > 9


def test_poor_overlap_is_reported_and_none_is_refused():
    with pytest.warns(OverlapWarning) as caught:
        importance_weights(X, TARGET.assign(x1=TARGET.x1 + 1.5))
    assert any("Lower the tempering" in str(warning.message) for warning in caught)
    with pytest.warns(OverlapWarning, match="unlike every source row"):
        importance_weights(X, TARGET.assign(arm=TARGET.arm.mask(TARGET.x3 > 0, "new")))
    with pytest.raises(UndefinedError, match=r'100% of the target .*"site='):
        importance_weights(X.assign(site="here"), TARGET.assign(site="there"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"tempering": 1.5}, "tempering must"),
        ({"tempering": np.nan}, "tempering must"),
        ({"folds": 1}, "folds must"),
        ({"X_target": TARGET[:3]}, "X_target has 3 patients"),
        ({"X_target": TARGET[:0]}, "X_target has no rows"),
        ({"X_target": TARGET.drop(columns="x1")}, "X_target lacks .*'x1'"),
        ({"X_target": TARGET.assign(x1=np.nan)}, 'X_target: column "x1" has no value'),
        ({"X_target": TARGET.assign(x1=np.inf)}, 'X_target: column "x1" must hold finite'),
        ({"X_target": TARGET.astype({"x1": str})}, "numeric in only one domain"),
        ({"X_source": X.assign(x1=pd.Timestamp(0))}, 'X_source: column "x1" holds dates'),
        ({"groups": [1, 2]}, "groups must"),
        ({"classifier": LinearSVC()}, "no predict_proba"),
    ],
)
def test_bad_domains_are_named(change, message):
    with pytest.raises((InputError, UnsupportedError), match=message):
        importance_weights(**{"X_source": X, "X_target": TARGET} | change)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"weights": -DRAWN.ratio}, "negative"),
        ({"weights": DRAWN.ratio[:5]}, "shape"),
        ({"y": Y[:5]}, "y has 5"),
        ({"resample": 0}, "resample must"),
        ({"model": RecurrentCox(), "resample": 1}, "whole histories"),
    ],
)
def test_bad_fits_are_named(change, message):
    with pytest.raises((InputError, UnsupportedError), match=message):
        fit_weighted(**{"model": Cox(), "X": X, "y": Y, "weights": DRAWN.ratio} | change)


def test_the_default_classifier_sees_a_shift_in_spread_and_past_a_far_value():
    source, target = np.random.default_rng(0).normal(size=(2, 2000, 1))
    narrower = importance_weights(source, target / 2)
    assert np.average(source[:, 0] ** 2, 0, narrower.weights) == pytest.approx(0.25, abs=0.04)
    moved = importance_weights(source, np.vstack([target + 0.7, [9999]]))
    assert np.average(source[:, 0], 0, moved.weights) == pytest.approx(0.7, abs=0.08)
