from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from sklearn.base import clone

from robustsurv import Preprocessor, Threat
from robustsurv.analysis.selection import Judgement, search
from robustsurv.data.simulation import simulate
from robustsurv.data.splits import Split, make_cohort
from robustsurv.errors import DivergedError, InputError
from robustsurv.metrics.metric import as_metric
from robustsurv.models import DeepCox, DeepSurvivalMachines, ExponentialNet
from robustsurv.registry import DEFENCES
from robustsurv.survival.cox import CoxLoss
from robustsurv.survival.pairs import Pairs
from robustsurv.training import rows as dealing
from robustsurv.training.loop import Adam, Training
from robustsurv.training.schedule import Checkpoints, Schedule

COHORT = simulate(400, "exponential")


def schedule(**changes):
    options = {"epochs": 400, "batch_size": 16, "learning_rate": 1e-3, "weight_decay": 0}
    options |= {"ramp_start": 100, "ramp_length": 30, "patience": 3, "checkpoint": "published"}
    return Schedule(**options | changes)


def split(rows, columns):
    cohort = make_cohort(COHORT.X[columns], COHORT.y)
    train = cohort[np.arange(rows)]
    return Split(train, cohort[np.arange(300, 300 + rows // 4)], Preprocessor().fit(train.frame))


@pytest.mark.parametrize("threat", [Threat(eps=0.2), Threat(eps=0.2, category_changes=1)])
@pytest.mark.parametrize("defence", [None, *DEFENCES])
def test_a_seed_does_not_notice_neighbours_with_more_rows_and_columns(defence, threat):
    own, neighbour = split(70, ["x0", "x1", "arm"]), split(130, ["x0", "x1", "x2", "x3", "arm"])
    model = ExponentialNet(
        defence=defence, threat=defence and threat, hidden=(8, 8), epochs=3, ramp_length=2, batch_size=32
    )
    (alone,) = model.fit_splits([own], [7])
    _, stacked = model.fit_splits([neighbour, own], [1, 7])
    np.testing.assert_allclose(stacked.predict(COHORT.X), alone.predict(COHORT.X), atol=1e-5)
    np.testing.assert_allclose(stacked.state_["validation_loss"], alone.state_["validation_loss"], rtol=1e-5)


@pytest.mark.parametrize("defence", [None, "noise"])
def test_a_seed_does_not_notice_neighbours_that_stop_before_it(defence):
    splits = [
        split(130, ["x0", "x1", "x2", "x3", "arm"]),
        split(70, ["x0", "arm"]),
        split(100, ["x1", "arm"]),
    ]
    model = ExponentialNet(hidden=(8,), batch_size=32, patience=2, learning_rate=0.03, weight_decay=0.1)
    model.set_params(defence=defence, threat=defence and Threat(eps=0.2, category_changes=1), ramp_length=1)
    together = model.fit_splits(splits, range(3))
    assert len({len(fitted.state_["validation_loss"]) for fitted in together}) > 1
    for seed, stacked in enumerate(together):
        (alone,) = model.fit_splits([splits[seed]], [seed])
        np.testing.assert_allclose(stacked.predict(COHORT.X), alone.predict(COHORT.X), atol=1e-4)
        np.testing.assert_allclose(*(m.state_["validation_loss"] for m in (stacked, alone)), rtol=1e-4)


@pytest.mark.parametrize(("kind", "defence"), [(ExponentialNet, "sawar"), (DeepSurvivalMachines, "noise")])
def test_a_grids_entries_share_a_stack_and_do_not_notice_each_other(kind, defence, monkeypatch):
    splits, sizes, run = [split(130, ["x0", "x1", "arm"]), split(70, ["x0", "arm"])], [], Training.run
    usual = {"hidden": (8,), "epochs": 8, "patience": 1, "ramp_length": 1, "batch_size": 32}
    grid = [{}, {"learning_rate": 0.05, "weight_decay": 1, "robust_weight": 0.6}, {"hidden": (4,)}]
    entries = [kind(defence=defence, **usual | entry) for entry in grid]
    expected = [entry.fit_splits(splits, [0, 1]) for entry in entries]
    assert len({len(each.state_["validation_loss"]) for own in expected for each in own}) > 1

    def judge(stack):
        fits = stack[0].fit_entries(stack, splits, [0, 1])
        return [[Judgement(None, {"model": model}) for model in models] for models in fits]

    monkeypatch.setattr(Training, "run", lambda own, *rows: sizes.append(len(own.seeds)) or run(own, *rows))
    for found, alone in zip(search(entries, judge), zip(*expected, strict=True), strict=True):
        for record, other in zip(found.records, alone, strict=True):
            assert record["model"].get_params() == other.get_params()
            for name, array in other.state_.items():
                np.testing.assert_allclose(record["model"].state_[name], array, rtol=1e-4, atol=1e-5)
    assert sizes == [4, 2]
    ((narrow,),) = entries[0].fit_entries(entries[1:], splits[:1], [0])[1:]
    assert narrow.state_["weight_0"].shape[1] == 4


def test_entries_with_a_users_defence_or_another_threat_train_apart():
    own = ExponentialNet(defence=lambda step: step.loss(step.region.x))
    assert not own.stacks_with(clone(own).set_params(weight_decay=1))
    own = ExponentialNet(defence="pgd", threat=Threat(eps=0.2))
    assert own.stacks_with(clone(own).set_params(weight_decay=1))
    assert not own.stacks_with(clone(own).set_params(threat=Threat(eps=0.3)))


def test_adam_is_pytorchs_also_for_a_seed_that_sits_steps_out():
    generator = torch.Generator().manual_seed(0)
    ours = torch.randn(2, 6, generator=generator, dtype=torch.float64)
    theirs = [row.clone().requires_grad_() for row in ours]
    references = [torch.optim.AdamW([row], lr=0.01, weight_decay=0.1) for row in theirs]
    optimiser = Adam(ours, 0.1, torch.ones_like(ours))
    active = np.array([[True, True], [True, True], [True, False]])
    for _ in range(5):
        for taking_part, factors in zip(active, optimiser.epoch(active, 0.01), strict=True):
            gradient = torch.randn(2, 6, generator=generator, dtype=torch.float64)
            optimiser.step(gradient, factors)
            for member in np.flatnonzero(taking_part):
                theirs[member].grad = gradient[member]
                references[member].step()
    torch.testing.assert_close(ours, torch.stack(theirs).detach(), rtol=1e-10, atol=1e-12)


def test_averaged_weights_are_a_mean_and_then_forget_at_each_seeds_own_pace():
    parameters, active = torch.zeros(2, 1, dtype=torch.float64), np.array([[True, True], [True, False]])
    optimiser, expected, seen = (
        Adam(parameters, 0, torch.ones_like(parameters), averaging=2),
        [0, 0],
        [[], []],
    )
    for _ in range(4):
        for taking_part, factors in zip(active, optimiser.epoch(active, 0.1), strict=True):
            optimiser.step(torch.ones_like(parameters), factors)
            for member in np.flatnonzero(taking_part):
                own, span = seen[member], 2 * active[:, member].sum()
                own.append(parameters[member].item())
                moved = expected[member] + (own[-1] - expected[member]) / span
                expected[member] = np.mean(own) if len(own) <= span else moved
        np.testing.assert_allclose(optimiser.averaged[:, 0], expected)


def test_deep_cox_keeps_the_weights_that_it_validated():
    own = split(200, ["x0", "x1", "arm"])
    model = DeepCox(hidden=(8,), batch_size=50, epochs=6, clip_validation=False, averaging=2)
    (fitted,), (last,) = (m.fit_splits([own], [0]) for m in (model, clone(model).set_params(averaging=0)))
    rows = own.validation
    loss = CoxLoss(rows.outcomes, rows.weight, "efron")(fitted.predict(rows.frame))
    assert loss == pytest.approx(fitted.state_["validation_loss"].min(), rel=1e-5)
    np.testing.assert_array_equal(fitted.state_["training_loss"], last.state_["training_loss"])
    assert not np.allclose(fitted.predict(rows.frame), last.predict(rows.frame))


@pytest.mark.parametrize("defence", [None, *DEFENCES])
@pytest.mark.parametrize("kind", [DeepCox, DeepSurvivalMachines, ExponentialNet])
def test_what_is_kept_or_shared_between_rows_changes_nothing(kind, defence, monkeypatch):
    splits = [split(130, ["x0", "x1", "x2"]), split(70, ["x0", "x1"])]
    model = kind(defence=defence, hidden=(8, 8), epochs=3, ramp_length=1, batch_size=16)
    usual = model.fit_splits(splits, [0, 1])
    monkeypatch.setattr(dealing, "_MOST_KEPT_PAIRS", 0)
    monkeypatch.setattr(Training, "_is_built_in", False)  # with autograd at every step, and batch by batch
    monkeypatch.setattr(dealing, "_is_ball", lambda moves: False)
    for one, other in zip(usual, model.fit_splits(splits, [0, 1]), strict=True):
        np.testing.assert_allclose(*(m.state_["validation_loss"] for m in (one, other)), rtol=1e-5)
        # The partial likelihood leaves the level of the risks to rounding.
        assert np.ptp(one.predict(COHORT.X) - other.predict(COHORT.X)) < 1e-4


def test_the_published_ramp_and_rate():
    published = schedule(rate_decay=0.01)
    ramp = published.ramp(np.array([0, 100, 103.75, 107.5, 130, 400]))
    np.testing.assert_allclose(ramp, [0, 0, 1 / 16 / 13, 1 / 13, 1, 1])
    before, at, after = published.ramp(107.5 + np.array([-1e-4, 0, 1e-4]))
    assert at - before == pytest.approx(after - at, rel=1e-3)
    rates = [published.rate(epoch) for epoch in (0, 169, 170, 210)]
    np.testing.assert_allclose(rates, [1e-3, 1e-3, 0.99e-3, 0.99**2 * 1e-3])


def kept_epochs(losses, defended, **changes):
    checkpoints = Checkpoints(
        torch.zeros(len(losses), 1), schedule(ramp_start=2, ramp_length=4, **changes), defended
    )
    for epoch, loss in enumerate(np.transpose(losses)):
        running = loss[checkpoints.running]
        checkpoints.update(torch.full((len(running), 1), float(epoch)), running)
    assert checkpoints.parameters[:, 0].tolist() == checkpoints.epoch.tolist()
    return checkpoints.epoch.tolist()


def test_the_default_rule_lets_every_method_keep_any_epoch():
    early = [5, 1, 2, 3, 4, 5, 6, 7, 8, 9, 9, 0.0]
    assert kept_epochs([early], True, checkpoint="objective") == [1]
    assert kept_epochs([early], False, checkpoint="objective") == [1]


def test_a_stopped_seed_gains_nothing_from_a_neighbour_that_runs_on():
    stops, improves = [2, 1, 3, 3, 3, 0.0], [6, 5, 4, 3, 2, 1.0]
    assert kept_epochs([stops, improves], False, checkpoint="objective") == [1, 5]


def test_the_published_rule_smooths_and_holds_defences_to_late_epochs():
    losses = [[4, 3, 2, 1, 1, 1, 9, 9, 9, 9.0]]
    assert kept_epochs(losses, False) == [5]
    assert kept_epochs(losses, True) == [6]


def test_fitting_leaves_the_global_random_state_alone_and_repeats():
    before = torch.get_rng_state()
    model = ExponentialNet(defence="noise", epochs=2, ramp_length=1)
    first, again = (model.fit(COHORT.X, COHORT.y).predict(COHORT.X) for _ in range(2))
    other = model.set_params(random_state=1).fit(COHORT.X, COHORT.y).predict(COHORT.X)
    assert np.array_equal(first, again)
    assert not np.allclose(first, other)
    assert torch.equal(before, torch.get_rng_state())


def test_the_unit_of_time_changes_nothing():
    days = COHORT.y.copy()
    days["time"] *= 365
    in_years, in_days = (ExponentialNet(epochs=3).fit(COHORT.X, y) for y in (COHORT.y, days))
    np.testing.assert_allclose(
        in_years.predict_survival(COHORT.X, [1]), in_days.predict_survival(COHORT.X, [365]), atol=1e-5
    )


def test_divergence_names_the_model_the_seed_and_the_epoch():
    with pytest.raises(DivergedError, match=r"ExponentialNet with seed 3 diverged at epoch \d"):
        ExponentialNet(learning_rate=1e6, random_state=3).fit(COHORT.X, COHORT.y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"defence": "sawr"}, 'Did you mean "sawar"'),
        ({"threat": Threat(eps=0.1)}, "no effect without a defence"),
        ({"defence": "pgd", "epochs": 5}, "full size after 10 epochs"),
        ({"device": "gpu"}, '"cpu", "cuda"'),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        ExponentialNet(**options).fit(COHORT.X, COHORT.y)


@cache
def defended(defence):
    threat = defence and Threat(eps=0.3)
    model = ExponentialNet(defence=defence, threat=threat, epochs=25, ramp_length=3, hidden=(20, 20))
    return model.fit(COHORT.X, COHORT.y)


def certified(defence, metric):
    """`metric` is a name or a `Metric`."""
    test = simulate(400, "exponential", random_state=1)
    scores = defended(defence).evaluate(
        test.X, test.y, Threat(eps=0.3), attacks=["certified"], metrics=[metric]
    )
    return scores["value"].iloc[-1]


@pytest.mark.parametrize("defence", ["sawar", "ibp", "mtl_ibp"])
def test_training_on_a_bound_improves_the_certified_likelihood(defence):
    assert certified(defence, "nll") < certified(None, "nll")


def test_separation_certifies_more_pairs_than_sawar():
    def pairwise(band, scoring):
        return Pairs(scoring.test).count(band.low.risk, band.high.risk).concordance()

    separated = replace(as_metric("concordance"), worst_case=pairwise)
    assert certified("separation", separated) > certified("sawar", separated) + 0.05
    assert certified("separation", "concordance") > certified("sawar", "concordance")
