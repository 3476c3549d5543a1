"""certified <= strongest <= min(fgsm, clean), for every model and kind of threat."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch

from robustsurv import Threat
from robustsurv.attacks.sweep import sweep_trial
from robustsurv.attacks.trial import Trial
from robustsurv.bounds.intervals import Interval
from robustsurv.bounds.output import tightest
from robustsurv.data.simulation import simulate
from robustsurv.errors import CertificateError
from robustsurv.metrics.scoring import Scoring
from robustsurv.outcomes import as_outcomes
from robustsurv.registry import ATTACKS, METRICS, MODELS

TRAIN, TEST = simulate(250, "weibull"), simulate(60, "weibull", random_state=1)
X_TEST = TEST.X.assign(x1=TEST.X["x1"].mask(np.arange(60) % 7 == 0))
MAIN = ("concordance", "ibs", "nll")
THREATS = {
    "ball": Threat(eps=1, category_changes=None),
    "tolerances": Threat(tolerance={"x0": 1, "x1": "80%"}, ranges={"x0": (-1, 0.5)}),
    "categories": Threat(eps=0.5, fixed=["x2"], category_changes=1),
}


@cache
def fitted(name):
    model = MODELS[name].load()()
    small = {"epochs": 6, "learning_rate": 0.01, "hidden": (12, 12), "trees": 5, "n_estimators": 5}
    return model.set_params(**{k: v for k, v in small.items() if k in model.get_params()}).fit(
        TRAIN.X, TRAIN.y
    )


def sweep(model, threat, radii, metrics=MAIN, bounder=tightest):
    scoring = Scoring(as_outcomes(TRAIN.y), as_outcomes(TEST.y))
    regions = {eps: model.region(X_TEST, threat.scaled(eps)) for eps in radii}
    trial = Trial(model.predictor_, scoring, bounder=bounder)
    return {cell[:3]: cell for cell in sweep_trial(trial, regions, list(ATTACKS), metrics)}


def badness(cell):
    return -cell.value if METRICS[cell.metric].higher_is_better else cell.value


def at_most(smaller, larger):
    return smaller <= larger or np.isclose(smaller, larger, rtol=1e-9, atol=0)


@pytest.mark.parametrize("threat", THREATS)
@pytest.mark.parametrize("name", MODELS)
def test_the_bracket_holds_and_stays_free_of_nan_at_huge_radii(name, threat):
    model, radii = fitted(name), [0, 0.05, 0.5, 1e4, 1e150]
    cells = sweep(model, THREATS[threat], radii)
    for metric in MAIN:
        assert len({cells[attack, 0, metric].value for attack in ATTACKS}) == 1
        strongest = [badness(cells["strongest", eps, metric]) for eps in radii]
        assert all(map(at_most, strongest, strongest[1:]))
        for eps, reached in zip(radii, strongest, strict=True):
            assert at_most(reached, badness(cells["certified", eps, metric]))
            assert at_most(badness(cells["random", eps, metric]), reached)
            assert not np.isnan(cells["max_hazard", eps, metric].value)
            if "gradients" in model.abilities:
                assert at_most(badness(cells["fgsm", eps, metric]), reached)
    moved = cells["strongest", 0.5, "concordance"].value < cells["strongest", 0, "concordance"].value - 0.02
    assert moved == (name != "kaplan_meier")


@pytest.mark.parametrize("name", MODELS)
def test_a_threat_that_moves_nothing_gives_the_clean_scores(name):
    cells = sweep(fitted(name), Threat(eps=1, fixed=list(TRAIN.X)), [0, 1])
    for metric in MAIN:
        for attack in ("random", "strongest", "certified"):
            assert cells[attack, 1, metric].value == pytest.approx(cells[attack, 0, metric].value, rel=1e-9)


@pytest.mark.parametrize("threat", THREATS)
def test_for_cox_the_likelihood_bracket_closes(threat):
    cells = sweep(fitted("cox"), THREATS[threat], [0.3])
    assert cells["strongest", 0.3, "nll"].value == pytest.approx(
        cells["certified", 0.3, "nll"].value, rel=1e-9
    )


def test_every_metric_has_a_value_or_a_reason_under_every_attack():
    for name in ("exponential", "rsf"):
        cells = sweep(fitted(name), Threat(eps=1), [0.1], list(METRICS))
        assert len(cells) == len(ATTACKS) * len(METRICS)
        assert all(np.isnan(cell.value) == bool(cell.note) for cell in cells.values())
    assert "needs gradients" in cells["fgsm", 0.1, "concordance"].note
    assert "no certificate" in cells["certified", 0.1, "d_calibration"].note


def test_unsound_bounds_fail_the_sweep():
    def too_narrow(network, region):
        lower, upper = tightest(network, region)
        return Interval(lower.lerp(upper, 0.4), lower.lerp(upper, 0.6))

    with pytest.raises(CertificateError, match="real inputs"):
        sweep(fitted("exponential"), Threat(eps=1), [0.3], bounder=too_narrow)


@pytest.mark.parametrize("name", ["exponential", "dsm", "rsf"])
def test_real_attacks_use_only_valid_inputs(name, monkeypatch):
    model, seen = fitted(name), []
    family = type(model.predictor_)
    for method in ("risk", "cumulative_hazard", "forecast"):
        original = getattr(family, method)
        monkeypatch.setattr(
            family, method, lambda self, x, *rest, f=original: (seen.append(x.detach()), f(self, x, *rest))[1]
        )
    scored, forecast = [], family.forecast
    monkeypatch.setattr(family, "forecast", lambda self, x: (scored.append(x), forecast(self, x))[1])
    threat = replace(THREATS["tolerances"], category_changes=1)
    model.evaluate(X_TEST, TEST.y, threat, attacks=["fgsm", "random", "strongest"])
    assert (torch.stack(scored)[..., 2:4] == model.encode(X_TEST)[:, 2:4]).all()
    preprocessor = model.preprocessor_
    raw = torch.cat(seen).numpy() * preprocessor.divisor_ + preprocessor.offset_
    clean = model.encode(X_TEST).numpy() * preprocessor.divisor_ + preprocessor.offset_
    allowed = np.zeros((60, 4))
    allowed[:, 0], allowed[:, 1] = 1, 0.8 * X_TEST["x1"].abs().fillna(0)
    # A climb tries only the rows that still move. Two columns that may not change tell which they are.
    row = np.abs(raw[:, None, 2:4] - clean[:, 2:4]).sum(-1).argmin(1)
    clean, allowed = clean[row], allowed[row]
    assert (np.abs(raw - clean)[..., :4] <= allowed + 1e-9).all()
    assert (raw[..., 0] <= np.maximum(clean[:, 0], 0.5) + 1e-9).all()
    assert (raw[..., 0] >= np.minimum(clean[:, 0], -1) - 1e-9).all()
    levels = raw[..., 4:]
    np.testing.assert_allclose(levels, levels.round(), atol=1e-9)
    np.testing.assert_allclose(levels.sum(-1), 1)
    assert np.abs(levels - clean[:, 4:]).max() > 0.5
