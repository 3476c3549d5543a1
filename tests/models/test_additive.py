"""The additive model against lifelines, known curves, and every input that a threat allows."""

from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
import torch
from lifelines import CoxPHFitter

from robustsurv import Threat, load
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.data.splits import Split, make_cohort
from robustsurv.errors import InputError
from robustsurv.models import AdditiveCox, Cox
from robustsurv.models.additive.steps import ExpectedConcordance
from robustsurv.outcomes import Outcomes, as_outcomes
from robustsurv.survival.batch import Batch
from robustsurv.survival.cox import CoxLoss
from robustsurv.training.partial_likelihood import partial_nll

THREAT = Threat(eps=0.5)
SITES = {"a": 0.0, "b": 0.6, "c": -0.5}


def bowl(x):
    return 0.5 * x**2


def cohort(rows, seed=0):
    """A bowl, a line, a site, and a grade that is stored twice."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"bent": rng.uniform(-2, 2, rows), "straight": 50 + 10 * rng.normal(size=rows)})
    X["site"], X["grade"] = rng.choice(list(SITES), rows, p=[0.5, 0.3, 0.2]), rng.integers(1, 4, rows)
    X["stage"] = X["grade"].astype("category")
    g = bowl(X["bent"]) + 0.07 * X["straight"] + X["site"].map(SITES) + 0.3 * X["grade"] - 4
    time, end = rng.exponential(np.exp(-g)), rng.exponential(1.5, rows)
    return X, pd.DataFrame({"time": np.minimum(time, end), "event": time <= end})


@cache
def fitted(eps=None, changes=0, rows=400):
    """Defended, if `eps` is given."""
    options = {"defence": "separation", "threat": Threat(eps=eps, category_changes=changes)} if eps else {}
    return AdditiveCox(**options).fit(*cohort(rows))


def along(model, column, values):
    X = cohort(len(values))[0].iloc[[0] * len(values)]
    return model.predict(X.assign(**{column: values}))


def test_the_likelihoods_derivatives_are_autograds():
    rng = np.random.default_rng(0)
    x, weight, at = rng.normal(size=(40, 3)), rng.uniform(0.5, 2, 40), rng.normal(size=3)
    weight /= weight.mean()
    outcomes = Outcomes(rng.integers(1, 8, 40).astype(float), rng.random(40) < 0.6)
    batch = Batch(
        *(torch.tensor(c, dtype=torch.float64)[None] for c in (outcomes.time, outcomes.event, weight))
    )

    def loss(coefficients):
        g = (torch.tensor(x) @ coefficients)[None]
        return partial_nll(g, g, batch)[0]

    found, point = CoxLoss(outcomes, weight, "efron"), torch.tensor(at)
    assert found(x @ at) == pytest.approx(loss(point).item())
    np.testing.assert_allclose(found.gradient(x @ at)[1] @ x, torch.autograd.functional.jacobian(loss, point))
    np.testing.assert_allclose(found.hessian(x @ at, x), torch.autograd.functional.hessian(loss, point))


def test_it_finds_a_bend_and_keeps_a_line_straight():
    model = fitted(rows=4000)
    x = np.linspace(-1.8, 1.8, 50)
    assert np.std(along(model, "bent", x) - bowl(x)) < 0.06
    x = np.linspace(35, 65, 50)
    assert np.std(along(model, "straight", x) - 0.07 * x) < 0.06


@pytest.mark.filterwarnings("ignore::robustsurv.data.new_rows.ExtrapolationWarning")
def test_curves_have_no_kink_and_go_on_straight():
    x = np.linspace(-4, 4, 4001)
    slope = np.diff(along(fitted(), "bent", x)) / np.diff(x)
    assert np.abs(np.diff(slope)).max() < 0.02 * np.ptp(slope)
    assert np.ptp(slope[np.abs(x[1:]) > 2.1]) < 1e-6


def test_without_penalty_its_table_is_that_of_lifelines():
    X, y = cohort(1500)
    X, y = X[["site"]].assign(old=X["straight"].gt(50).astype(int)), y.assign(time=np.ceil(20 * y["time"]))
    table = AdditiveCox(shrinkage=1e-3).fit(X, y).effects(level=0.9)
    theirs = CoxPHFitter(alpha=0.1).fit(X.join(y), "time", "event", formula="site + old").summary
    theirs = theirs[["exp(coef)", "exp(coef) lower 90%", "exp(coef) upper 90%"]].to_numpy()
    ours = table[~table["reference"]]
    if list(ours["value"]) == ["b", "c", "0"]:  # the median of "old" is its reference
        theirs = np.vstack([theirs[:2], 1 / theirs[2, [0, 2, 1]]])
    np.testing.assert_allclose(ours[["hazard_ratio", "low", "high"]], theirs, rtol=1e-3)


def test_more_shrinkage_gives_smaller_effects():
    X, y = cohort(400)
    assert AdditiveCox(shrinkage=100).fit(X, y).predict(X).std() < 0.7 * fitted().predict(X).std()


@pytest.mark.parametrize("trained", [None, 0.5])
@pytest.mark.parametrize("changes", [0, 1, 2])
@pytest.mark.filterwarnings("ignore::robustsurv.data.new_rows.ExtrapolationWarning")
def test_bounds_are_the_extremes_over_every_allowed_input(trained, changes):
    model, X = fitted(trained), cohort(6, seed=1)[0]
    reach = {"bent": 0.9, "straight": 6}
    band = model.band(model.region(X, Threat(tolerance=reach, category_changes=changes)))
    for i, row in X.iterrows():
        levels = [
            X.loc[[i]].assign(site=site, grade=grade, stage=grade)
            for site, grade in product(SITES, (1, 2, 3))
            if (site != row["site"]) + (grade != row["grade"]) <= changes
        ]
        grids = {name: row[name] + np.linspace(-size, size, 600) for name, size in reach.items()}
        moved = [X.loc[[i] * 600].assign(**{name: grid}) for name, grid in grids.items()]
        clean = model.predict(X.loc[[i]])[0]
        shifts = [model.predict(each) - clean for each in (pd.concat(levels), *moved)]
        assert band.low.risk[i] == pytest.approx(clean + sum(map(min, shifts)), abs=1e-5)
        assert band.high.risk[i] == pytest.approx(clean + sum(map(max, shifts)), abs=1e-5)


def test_the_expected_concordance_is_a_sum_over_pairs():
    rng, (X, y) = np.random.default_rng(0), cohort(30)
    g = fitted().predict(X)
    expected = ExpectedConcordance.of(g, as_outcomes(y), np.ones(30), np.arange(30))
    chance = (expected.earlier @ expected.later.T) * (1 - np.eye(30))
    assert chance.sum() == pytest.approx(1)
    assert chance[3, 7] / chance[7, 3] == pytest.approx(np.exp(g[3] - g[7]))
    lower = rng.integers(-3, 3, (30, 4), dtype=np.int32)
    upper = lower + rng.integers(0, 2, (30, 4), dtype=np.int32)
    credit = (np.sign(lower[:, None] - upper[None]) + 1) / 2
    np.testing.assert_allclose(expected(lower, upper), np.einsum("ij,ijc->c", chance, credit))


def scores(model, threat):
    table = model.evaluate(
        *cohort(500, seed=2), threat, attacks=["certified"], metrics=["concordance", "ibs"]
    )
    return table.set_index(["attack", "metric"])["value"]


def test_the_defence_keeps_most_accuracy_and_the_guarantee_of_ignoring_numbers():
    X, y = cohort(400)
    smooth, steps = scores(fitted(), THREAT), scores(fitted(0.5), THREAT)
    categories = Cox().fit(X[["site", "stage"]], y).score(*cohort(500, seed=2))
    assert steps["clean", "concordance"] > (categories + smooth["clean", "concordance"]) / 2
    assert steps["certified", "concordance"] > smooth["certified", "concordance"] + 0.05
    assert steps["clean", "ibs"] < smooth["clean", "ibs"] + 0.02
    cautious = AdditiveCox(defence="separation", threat=THREAT, robust_weight=1).fit(X, y)
    assert scores(cautious, THREAT)["certified", "concordance"] > categories - 0.02


def test_the_defence_knows_that_categories_may_change():
    threat = Threat(eps=0.1, category_changes=1)
    aware, unaware = (scores(fitted(0.1, changes), threat) for changes in (1, 0))
    assert aware["certified", "concordance"] > unaware["certified", "concordance"] + 0.02


def test_steps_round_the_categories_of_the_ball_back():
    model, X = fitted(0.5, None), cohort(50, seed=1)[0]
    threat = Threat(eps=0.5, category_changes=None, fixed=["bent", "straight"])
    low, high = model.survival_bounds(X, [0.3], threat)
    assert np.ptp(model.predict(X)) > 0
    np.testing.assert_array_equal(low, high)


@pytest.mark.parametrize("trained", [None, 0.5])
def test_the_table_gives_the_models_own_ratios_also_after_saving(trained, tmp_path):
    fitted(trained).save(tmp_path / "model")
    model = load(tmp_path / "model")
    table = model.effects()
    pd.testing.assert_frame_equal(table, fitted(trained).effects())
    assert table.groupby("column", sort=False)["reference"].sum().to_dict() == dict.fromkeys(
        ["bent", "straight", "site", "stage"], 1
    )
    for column in ("straight", "site"):
        rows = table[table["column"] == column]
        values = list(rows["value"])
        if column == "straight":  # a plateau is read just below its end, and the last one far up
            values = [75 if trained and "up to" not in v else float(v.split()[-1]) - 1e-4 for v in values]
        risk = along(model, column, values)
        np.testing.assert_allclose(np.exp(risk - risk[rows["reference"]]), rows["hazard_ratio"], rtol=1e-3)
    assert table["low"].isna().all() == bool(trained)


def test_a_code_gets_one_step_between_its_two_values():
    X, y = cohort(400)
    table = AdditiveCox(defence="separation").fit(X["straight"].gt(50).astype(int).to_frame(), y).effects()
    assert list(table["value"]) == ["up to 0.5", "above 0.5"]


@pytest.mark.parametrize("defence", [None, "separation"])
def test_awkward_columns_fit_and_draw(defence):
    X, y = cohort(60)
    X = X.assign(
        **{"$^$": 1.0, "one level": "$x^$", "rare": np.arange(60) == 0, "gaps": X["bent"].where(y["event"])}
    )
    X.loc[0, "straight"] = 1e7
    model = AdditiveCox(defence=defence).fit(X, y)
    assert model.score(X, y) > 0.6
    figure = model.plot_curves(["$^$", "one level", "grade"])
    figure.draw_without_rendering()
    assert [axes.get_title() for axes in figure.axes] == ["$^$", "one level", "stage"]
    assert np.ptp(AdditiveCox(defence=defence).fit(X[["$^$"]], y).predict(X)) == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"defence": "pgd"}, "separation"),
        ({"threat": THREAT}, "threat has no effect"),
        ({"robust_weight": 0.5}, "robust_weight has no effect"),
        ({"defence": "separation", "threat": 0.5}, "must be a Threat"),
        ({"shrinkage": 0}, "shrinkage must be"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        AdditiveCox(**options).fit(*cohort(30))


def test_an_unknown_column_is_named():
    with pytest.raises(InputError, match="bent"):
        fitted().plot_curves(["bend"])


@cache
def steps_of_even_numbers(seed):
    X, y = cohort(400, seed)
    X = 2 * (X[["straight"]] / 2).round()
    return AdditiveCox(defence="separation", threat=Threat(eps=0.05)).fit(X, y), X


@pytest.mark.parametrize("seed", range(3))
def test_bounds_hold_where_a_tolerance_ends_on_a_cut(seed):
    model, X = steps_of_even_numbers(seed)
    band = model.band(model.region(X, Threat(tolerance={"straight": 1})))
    for risk in (model.predict(X - 1), model.predict(X + 1)):
        assert ((band.low.risk <= risk) & (risk <= band.high.risk)).all()


@pytest.mark.parametrize("seed", range(3))
def test_a_value_on_a_cut_has_the_ratio_of_the_plateau_up_to_it(seed):
    model, _ = steps_of_even_numbers(seed)
    ends = [float(value.split()[-1]) for value in model.effects()["value"][:-1]]
    on_cuts = pd.DataFrame({"straight": [end for end in ends if end.is_integer()]})
    np.testing.assert_array_equal(model.predict(on_cuts), model.predict(on_cuts - 0.01))


def test_unequal_weights_give_the_robust_intervals_of_lifelines():
    X, y = cohort(150)
    X, weight = X[["site"]], np.exp(np.random.default_rng(1).normal(size=150))
    table = AdditiveCox(shrinkage=1e-3).fit(X, y, sample_weight=7 * weight).effects()
    theirs = CoxPHFitter().fit(
        X.join(y).assign(weight=weight), "time", "event", weights_col="weight", robust=True, formula="site"
    )
    theirs = theirs.summary[["exp(coef)", "exp(coef) lower 95%", "exp(coef) upper 95%"]]
    np.testing.assert_allclose(table[~table["reference"]][["hazard_ratio", "low", "high"]], theirs, rtol=2e-3)


def test_the_rows_influences_are_the_gradients_derivatives_in_their_weights():
    rng = np.random.default_rng(0)
    x, weight, at = rng.normal(size=(30, 2)), rng.uniform(0.5, 2, 30), rng.normal(size=2)
    outcomes = Outcomes(rng.integers(1, 8, 30).astype(float), rng.random(30) < 0.6)

    def gradient(weight):
        return CoxLoss(outcomes, weight, "breslow").gradient(x @ at)[1] @ x * weight.mean()

    slopes = [(gradient(weight * (1 + h)) - gradient(weight * (1 - h))) / 2e-5 for h in 1e-5 * np.eye(30)]
    found = CoxLoss(outcomes, weight, "breslow").influences(x @ at, x)
    np.testing.assert_allclose(found * weight.mean(), slopes, atol=1e-7)
    efron = CoxLoss(outcomes, weight, "efron")
    np.testing.assert_allclose(efron.influences(x @ at, x).sum(0), efron.gradient(x @ at)[1] @ x)


def test_a_declared_level_without_rows_takes_nothing_from_its_neighbour_in_the_alphabet():
    X, y = cohort(600)
    X = X[["site"]].astype(pd.CategoricalDtype([*SITES, "d"]))
    split = Split(make_cohort(X, y), None, Preprocessor(levels="declared").fit(X))
    model = AdditiveCox(defence="separation").fit_splits([split], [0])[0]
    risk = np.log(model.effects().set_index("value")["hazard_ratio"])
    assert risk["d"] == pytest.approx(X["site"].map(risk).astype(float).mean(), abs=0.05)
