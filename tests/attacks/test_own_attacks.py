"""An attack that a user writes."""

import math
import pickle
from dataclasses import replace
from functools import cache, partial
from itertools import product

import numpy as np
import pandas as pd
import pytest
import torch
from sksurv.metrics import concordance_index_censored

from robustsurv import Attack, Metric, Threat
from robustsurv.attacks.attack import as_attack
from robustsurv.attacks.fgsm import fgsm_points
from robustsurv.attacks.row_region import RowRegion
from robustsurv.attacks.sweep import sweep_trial
from robustsurv.attacks.trial import Trial
from robustsurv.data.simulation import simulate
from robustsurv.errors import CertificateError, InputError, UndefinedError
from robustsurv.metrics.scoring import Scoring
from robustsurv.models import Cox, RandomSurvivalForest
from robustsurv.registry import ATTACKS

TRAIN, TEST = simulate(250, "weibull"), simulate(60, "weibull", random_state=1)
THREAT = Threat(eps=0.3, category_changes=1)


@cache
def fitted(family=Cox):
    return family().fit(TRAIN.X, TRAIN.y)


def sweep(attacks, radii=(0.5, 1), family=Cox, metrics=("concordance", "nll"), seed=0):
    model = fitted(family)
    regions = {eps: model.region(TEST.X, THREAT.scaled(eps)) for eps in radii}
    trial = Trial(model.predictor_, Scoring(TRAIN.y, TEST.y), seed=seed)
    return pd.DataFrame(sweep_trial(trial, regions, attacks, metrics)).set_index(["attack", "eps", "metric"])


def values(attacks, name, **how):
    return sweep(attacks, **how).xs(name)["value"].tolist()


def noise(trial, region, size=1.0):
    """Gaussian noise,
    cut to the threat.

    A second paragraph.
    """
    draws = torch.randn(region.x.shape, generator=trial.generator).numpy() + trial.rng.normal(size=(60, 1))
    return region.project(region.x.numpy() + size * draws)


def step(trial, region):
    return region.ascend(region.x, trial.gradient(region.x))


def test_attacked_rows_score_as_the_same_patients_would_with_those_inputs():
    def halves(trial, region):
        return np.where(np.arange(60)[:, None] % 2, region.high, region.low)

    model, moved = fitted(), TEST.X.assign(x0=TEST.X["x0"] + np.where(np.arange(60) % 2, 0.7, -0.7))
    table = model.evaluate(
        TEST.X, TEST.y, Threat(tolerance={"x0": 0.7}), attacks=halves, metrics="concordance"
    )
    expected = concordance_index_censored(TEST.y["event"], TEST.y["time"], model.predict(moved))[0]
    assert table["attack"].tolist() == ["clean", "halves"]
    assert table["value"][1] == pytest.approx(expected)
    assert table["value"][1] != pytest.approx(table["value"][0])


def test_the_gradient_is_a_linear_models_coefficients_times_the_slope_of_its_loss():
    model = fitted()
    trial, x = Trial(model.predictor_, Scoring(TRAIN.y, TEST.y)), model.encode(TEST.X)
    slopes = np.tile(model.state_["weight_0"].ravel(), (60, 1))
    np.testing.assert_allclose(trial.gradient(x.numpy(), trial.predictor.risk), slopes)
    by_risk = (trial.loss(x + 1e-6 * x.new_tensor(slopes)) - trial.loss(x)) / 1e-6 / (slopes[0] @ slopes[0])
    np.testing.assert_allclose(trial.gradient(x), by_risk.numpy()[:, None] * slopes, atol=1e-4)
    assert float(trial.loss(x).sum()) == pytest.approx(values([step], "step", radii=[0])[1])


def test_draws_depend_on_the_seed_and_on_nothing_else_that_runs():
    before = torch.get_rng_state(), pickle.dumps(np.random.get_state())  # noqa: NPY002
    alone = values([noise], "noise", radii=[1])
    assert values([Attack(noise, name="first"), "strongest", noise], "noise")[2:] == alone
    assert values([noise], "noise", radii=[1], seed=1) != alone
    assert torch.equal(before[0], torch.get_rng_state())
    assert before[1] == pickle.dumps(np.random.get_state())  # noqa: NPY002


def test_options_reach_the_function_however_they_are_given():
    forms = [
        as_attack(noise, {"size": 0.1}),
        as_attack(Attack(noise, options={"size": 5}), {"size": 0.1}),
        partial(noise, size=0.1),
        Attack(noise, options={"size": 0.1}),
    ]
    first, *others = (values([form], "noise") for form in forms)
    assert others == [first] * 3
    assert first != values([noise], "noise")
    attack = as_attack(partial(noise, size=2), name="loud")
    assert (attack.name, attack.kind, attack.needs) == ("loud", "real", ())
    assert attack.description == "Gaussian noise, cut to the threat."


def test_the_generator_forms_match_the_built_in_attack():
    def rows(trial, regions):
        yield from fgsm_points(trial, regions)

    def scores(trial, regions):
        return (trial.scores(trial.predictor.forecast(x)) for x in fgsm_points(trial, regions))

    table = sweep(["fgsm", rows, scores])["value"]
    assert table["scores"].equals(table["fgsm"])
    np.testing.assert_allclose(table["rows"], table["fgsm"], rtol=1e-12)


def by_hand(trial, region):
    x = region.x.requires_grad_()
    (trial.predictor.risk(x).sum() + (x**2).sum()).backward()
    return region.ascend(x, x.grad)


@pytest.mark.parametrize("attack", [step, by_hand, Attack(noise, needs="gradients")])
def test_a_model_without_gradients_gives_the_reason(attack):
    assert (sweep([attack])["note"] == "").all()
    table = sweep([attack], family=RandomSurvivalForest)
    assert table["value"].isna().all()
    assert table["note"].str.contains("needs gradients, which this model does not have").all()


def test_no_value_at_one_eps_leaves_the_others():
    def fussy(trial, region):
        if (region.high - region.x).max() < 0.2:
            raise UndefinedError("Too small.")
        return region.high

    assert sweep([fussy])["note"].tolist() == ["Too small.", "Too small.", "", ""]


@pytest.mark.parametrize(
    ("move", "message"),
    [
        (lambda r: r.x.index_add(1, torch.tensor([1]), r.x.new_full((60, 1), 0.2)), "60 of 60.*column 1"),
        (lambda r: (r.x + r.ascend(r.x, -r.x)) / 2, "only whole categories"),
        (lambda r: r.x + torch.inf, "left the threat"),
    ],
)
def test_an_attack_that_leaves_the_threat_is_blamed(move, message):
    def wild(trial, region):
        return move(region)

    with pytest.raises(InputError, match=f'Attack "wild" at eps 0.5 .*{message}'):
        sweep([wild, "certified"])


def test_an_attack_of_the_other_kind_may_leave_and_unchecked_scores_are_suspected_first():
    def far(trial, region):
        return region.x + 3 * trial.gradient(region.x).sign()

    def hidden(trial, regions):
        for region in regions:
            yield trial.scores(trial.predictor.forecast(far(trial, RowRegion(region))))

    table = sweep([Attack(far, kind="other"), "certified"])["value"]
    assert table["far"][1, "nll"] > table["certified"][1, "nll"]
    with pytest.raises(CertificateError, match='So the attack "hidden" left the threat'):
        sweep([hidden, "certified"])


def test_float32_rounding_is_taken_back_so_that_an_exact_certificate_holds():
    def single(trial, region):
        return step(trial, region).float()

    np.testing.assert_allclose(values([single, "certified"], "single"), values([step], "step"), rtol=1e-6)


def test_changes_in_place_reach_no_other_attack():
    def one(trial, region):
        region.low.zero_(), region.high.zero_()
        return region.project(region.x.add_(1))

    def every(trial, regions):
        for region in regions:
            yield RowRegion(region).x
            region.above.zero_()

    assert values([one, every, "strongest"], "strongest") == values(["strongest"], "strongest")


@pytest.mark.parametrize("changes", [0, 1, 2])
def test_projection_finds_the_nearest_of_all_valid_patients(changes):
    generator = np.random.default_rng(0)
    dose = generator.choice([1, 2, 4], 250)
    levels = {"site": list("abc"), "sex": list("fm"), "level": ["1", "2", "4"]}
    X = pd.DataFrame({"age": generator.normal(size=250), "dose": dose, "level": dose.astype(str)})
    X = X.assign(site=generator.choice(levels["site"], 250, p=[0.7, 0.2, 0.1]), sex=list("fm") * 125)
    model, X = Cox().fit(X, TRAIN.y), X[:40]
    region = RowRegion(model.region(X, Threat(tolerance={"age": 0.5, "dose": 1}, category_changes=changes)))
    wanted = region.x + 3 * torch.from_numpy(generator.normal(size=region.x.shape))
    distances = []
    for site, sex, level in product(*levels.values()):
        patient = model.encode(X.assign(site=site, sex=sex, level=level, dose=int(level)))
        patient[:, 0] = wanted[:, 0].clamp(region.low[:, 0], region.high[:, 0])
        paid = (X["site"] != site) * 1 + (X["sex"] != sex) + ((X["dose"] - int(level)).abs() > 1)
        distances.append(np.where(paid <= changes, (patient - wanted).norm(dim=1), np.inf))
        if (paid > changes).any():
            with pytest.raises(InputError, match=f"in {(paid > changes).sum()} of 40 rows"):
                region.require_inside(patient, "It")
    nearest = region.project(wanted)
    np.testing.assert_allclose((nearest - wanted).norm(dim=1), np.min(distances, 0))
    assert torch.equal(region.require_inside(nearest, "It"), nearest)


@pytest.mark.parametrize("eps", [1e-9, 0.3, 1e4, 1e150])
@pytest.mark.parametrize("changes", [None, 1])
def test_every_step_passes_the_check(eps, changes):
    region = RowRegion(fitted().region(TEST.X, Threat(eps=eps, category_changes=changes)))
    generator, x = np.random.default_rng(0), region.x
    for share in (2, 0.3, 1):
        x = region.ascend(x, generator.normal(size=x.shape), share)
        torch.testing.assert_close(region.require_inside(x, "It"), x, rtol=1e-12, atol=1e-12)


def needy(trial, region, steps):
    return region.x


def short(trial, regions):
    yield regions[0].x


def long(trial, regions):
    yield from (region.x for region in 2 * regions)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: as_attack("fgms"), 'Did you mean "fgsm"'),
        (lambda: as_attack("fgsm", {"steps": 3}), 'unknown option "steps". It has no options'),
        (lambda: as_attack(noise, {"sise": 3}), 'unknown option "sise". Did you mean "size"'),
        (lambda: as_attack(needy), 'needs the option "steps"'),
        (lambda: as_attack(noise, 3), "options must map"),
        (lambda: as_attack(lambda x: x), r"takes \(x\). Write it as a function \(trial, region"),
        (lambda: as_attack(lambda region, trial: 0), r"takes \(region, trial\)"),
        (lambda: as_attack(Metric(lambda f, s: 0, higher_is_better=True)), "not this Metric"),
        (lambda: as_attack(Cox), "is a class"),
        (lambda: as_attack(None), "not this NoneType"),
        (lambda: Attack(noise, needs=["gradient"]), 'Did you mean "gradients"'),
        (lambda: Attack(noise, kind="reel"), 'Did you mean "real"'),
        (lambda: Attack(noise, kind="certificate"), "rows certify nothing"),
        (lambda: Attack(noise, name="clean"), "unattacked"),
        (lambda: sweep([Attack(long, kind="certificate")]), "rows certify nothing"),
        (lambda: sweep([noise, partial(noise, size=2)]), 'Two attacks are named "noise"'),
        (lambda: sweep(["fgsm", Attack(noise, name="fgsm")]), 'Two attacks are named "fgsm"'),
        (lambda: sweep([lambda trial, region: None]), "gave a NoneType"),
        (lambda: sweep([lambda trial, region: region.x[:5]]), r"gave the shape \(5, 6\).*\(60, 6\)"),
        (lambda: sweep([lambda trial, region: region.x * math.nan]), "gave NaN in 60 of 60 rows"),
        (lambda: sweep([short]), "gave 1 results for 2 regions"),
        (lambda: sweep([long]), "gave more than 2 results"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_a_fault_in_the_attack_keeps_its_type_and_names_the_attack():
    with pytest.raises(ZeroDivisionError, match='Attack "broken" was called as'):
        sweep([Attack(lambda trial, region: 1 / 0, name="broken")])


@pytest.mark.parametrize("name", ATTACKS)
def test_a_built_in_attack_is_the_same_under_another_name(name):
    attack = as_attack(name)
    assert (attack.kind, attack.needs) == (ATTACKS[name].kind, ATTACKS[name].needs)
    assert attack.description
    assert values([replace(attack, name="other"), "certified"], "other") == values([name], name)
