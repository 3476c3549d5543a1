"""`from_lifelines`, against lifelines' own predictions."""

import sys
from functools import cache
from itertools import product
from types import SimpleNamespace

import lifelines
import numpy as np
import pandas as pd
import pytest
import torch
from lifelines import CoxPHFitter, LogLogisticAFTFitter, LogNormalAFTFitter, WeibullAFTFitter

from robustsurv import Threat, from_lifelines, load
from robustsurv.errors import InputError, UnsupportedError
from robustsurv.importers.searched import UncertifiedWarning
from robustsurv.outcomes import as_outcomes

pytestmark = pytest.mark.filterwarnings("ignore")

TIMES = np.array([0, 1e-3, 0.2, 0.71, 2, 50])
LEVELS = {"sex": ["f", "m"], "site": ["x", "y", "z"], "flag": [False, True], "stage": [1, 2, 3]}
TOLERANCE = {"a": 0.4, "b.c": 0.6}
CURVES = [
    "np.log({x}) + np.sqrt({x})",
    "log2({x}) + I(np.log10({x}) >= 0.3) + np.log1p({x})",
    "{x} + {{{x} ** 2 / 4}} + np.exp(-{x})",
    "np.abs({x} - 3) + np.minimum({x}, 2) + np.maximum({x}, 4)",
    "np.clip({x}, 2, 4) + np.where({x} > 3, np.log({x} - 2.5), -{x})",
    "center({x}) + I(scale({x}) ** 2) + I(standardize({x}) ** 3)",
    "poly({x}, 3)",
    "poly({x}, 2, raw=True) + I(({x} > 2) + ({x} > 4))",
    "bs({x}, df=5, extrapolation='extend')",
    "bs({x}, df=3, degree=1, extrapolation='clip') + I(({x} > 2) & ~({x} > 4))",
    "bs({x}, knots=[3], degree=2, lower_bound=1.5, upper_bound=4.5, extrapolation='zero')",
    "cr(np.log({x}), df=4, constraints='center')",
    "cs({x}, df=3, extrapolation='clip')",
    "cc({x}, df=3, lower_bound=2, upper_bound=4) + {x}",
    "C({x} > 2.5) + C(np.digitize({x}, [2, 4]), contr.sum)",
]
CATEGORIES = [
    "sex",
    "flag",
    "site",
    "C(stage)",
    "C(site, contr.helmert)",
    "C(stage, contr.poly)",
    "C(site, Treatment('y'))",
    "I(site != 'x')",
    "site.isin(['y', 'z'])",
]


@cache
def cohort():
    random, size = np.random.default_rng(0), 150
    rows = pd.DataFrame({name: random.uniform(1, 5, size).round(2) for name in TOLERANCE})
    rows = rows.assign(**{name: random.choice(own, size) for name, own in LEVELS.items()})
    rows["site"] = pd.Categorical(rows["site"], ["z", "x", "y"])
    # No woman is at site z.
    rows.loc[rows["site"] == "z", "sex"] = "m"
    risk = np.sin(2 * rows["a"]) + 0.3 * rows["b.c"] + (rows["sex"] == "m") - 0.3 * rows["stage"]
    time = (random.exponential(size=size) / np.exp(risk)) ** np.where(rows["site"] == "x", 1.5, 0.7)
    return rows.assign(
        time=time + 0.01, event=(random.random(size) < 0.8) | (time == time.min()), note="unused"
    )


def fitted(formula, kind=CoxPHFitter, rows=None, *, fit=(), **options):
    rows = cohort() if rows is None else rows
    fitter = kind(penalizer=0.01, **options).fit(rows, "time", "event", formula=formula, **dict(fit))
    return fitter, from_lifelines(fitter, rows)


def survival(fitter, rows):
    rows = rows.reset_index(drop=True).astype({"site": object})
    return fitter.predict_survival_function(rows, times=TIMES)[rows.index].to_numpy().T


def neighbours(model, rows, moves, budget):
    """Every allowed choice of levels, with each of the `moves`. The index names the recorded row."""
    names = list(model.preprocessor_.levels_)
    ways = pd.DataFrame(product(*(LEVELS[name] for name in names)), columns=names)
    found = rows.reset_index().merge(ways, how="cross", suffixes=("_was", ""))
    found = found[sum((found[name] != found[f"{name}_was"] for name in names), 0 * found["a"]) <= budget]
    if {"sex", "site"} <= set(getattr(model, "strata", ())):
        found = found[(found["sex"] == "m") | (found["site"] != "z")]
    found = found.loc[found.index.repeat(len(moves))].set_index("index")
    found[list(TOLERANCE)] += np.tile(moves * list(TOLERANCE.values()), (len(found) // len(moves), 1))
    return found


def some_moves(random):
    return np.vstack([list(product([-1, 0, 1], repeat=2)), random.uniform(-1, 1, (12, 2))])


def check_band(fitter, model, moves, budget, rows=6):
    """Nothing leaves the band. Returns how much wider than the reached range it is at most."""
    rows = cohort().head(rows)
    tolerance = {name: size for name, size in TOLERANCE.items() if name in model.feature_names_in_}
    threat = Threat(tolerance=tolerance, category_changes=budget if model.preprocessor_.levels_ else 0)
    near = neighbours(model, rows, moves, budget)
    curves = survival(fitter, near)
    np.testing.assert_allclose(model.predict_survival(near, TIMES), curves, atol=1e-7)
    low, high = model.survival_bounds(rows, TIMES, threat)
    by_row = pd.DataFrame(curves, near.index).groupby(level=0)
    least, most = by_row.min().to_numpy(), by_row.max().to_numpy()
    assert (low <= least + 1e-7).all() and (most <= high + 1e-7).all()
    risks, (lowest, highest) = model.predict(near), model.risk_bounds(rows, threat)
    assert (lowest[near.index] <= risks + 1e-9).all() and (risks <= highest[near.index] + 1e-9).all()
    if rise := model.band(model.region(rows, threat)).smallest_rise:
        assert (
            rise(TIMES)[near.index] <= np.diff(model.forecast(near).cumulative_hazard(TIMES)) + 1e-9
        ).all()
    return np.max(high - low - (most - least))


def random_formula(random, first):
    a, b = CURVES[first].format(x="a"), random.choice(CURVES).format(x="`b.c`")
    one, other = random.choice(CATEGORIES, 2, replace=False)
    mixed = random.choice([f"({a}):{one}", f"a:`b.c`:{one}", f"{one}:{other}", f"({a}):`b.c`"])
    return f"{a} + {b} + {other} + {mixed}{random.choice(['', ' - 1'])}"


@pytest.mark.parametrize("seed", range(len(CURVES)))
def test_no_input_leaves_the_band_of_a_random_formula(seed):
    random = np.random.default_rng(seed)
    fitter, model = fitted(random_formula(random, seed % len(CURVES)))
    check_band(fitter, model, some_moves(random), budget=1 + seed % 2)


@pytest.mark.parametrize("first", range(0, len(CURVES), 3))
def test_an_additive_model_has_a_band_within_one_percent_of_its_range(first):
    fitter, model = fitted(" + ".join(CURVES[first : first + 3]).format(x="a") + " + sex")
    rows = cohort().head(8)
    low, high = model.risk_bounds(rows, Threat(tolerance={"a": 0.5}))
    grid = rows.loc[rows.index.repeat(2001)].reset_index(drop=True)
    grid["a"] += np.tile(np.linspace(-0.5, 0.5, 2001), len(rows))
    reached = fitter.predict_log_partial_hazard(grid).to_numpy().reshape(len(rows), -1).T
    assert (low - 1e-9 <= reached).all() and (reached <= high + 1e-9).all()
    assert (high - low <= 1.01 * np.ptp(reached, axis=0) + 1e-9).all()


STRATA = {"strata": ["sex", "site"]}
KINDS = {
    "strata": lambda: fitted("a + `b.c` + C(stage) + flag", **STRATA),
    "spline": lambda: fitted(
        "a + flag", baseline_estimation_method="spline", n_baseline_knots=2, strata="sex"
    ),
    "piecewise": lambda: fitted("a + site", baseline_estimation_method="piecewise", breakpoints=[0.3, 1]),
    "weibull": lambda: fitted("np.log(a) + site", WeibullAFTFitter),
    "lognormal": lambda: fitted("np.log(a) + site", LogNormalAFTFitter),
    "loglogistic": lambda: fitted("np.log(a) + site", LogLogisticAFTFitter),
    "weibull shapes": lambda: fitted("poly(a, 2) + sex", WeibullAFTFitter, fit={"ancillary": "a + site"}),
    "lognormal shapes": lambda: fitted("a * sex", LogNormalAFTFitter, fit={"ancillary": True}),
    "loglogistic shapes": lambda: fitted("a + site", LogLogisticAFTFitter, fit={"ancillary": "`b.c` + site"}),
}


@cache
def of_kind(kind):
    return KINDS[kind]()


@pytest.mark.parametrize(
    ("kind", "budget"), [*((kind, 1) for kind in KINDS), *(("strata", k) for k in (0, 2, 3))]
)
def test_each_kind_has_a_band_that_is_exact_or_nearly_if_its_shape_varies(kind, budget):
    excess = check_band(*of_kind(kind), some_moves(np.random.default_rng(0)), budget, rows=12)
    assert excess < (0.05 if "shapes" in kind else 1e-6)


@pytest.mark.parametrize("kind", ["strata", "weibull", "lognormal", "weibull shapes", "loglogistic shapes"])
def test_no_attack_beats_the_certificate(kind):
    rows = cohort().head(40)
    table = of_kind(kind)[1].evaluate(
        rows,
        rows[["time", "event"]],
        Threat(tolerance={"a": 0.3}, category_changes=1),
        attacks=["fgsm", "random", "strongest", "certified"],
        metrics=["concordance", "uno", "ibs", "nll"],
    )
    scores = table.pivot(index="attack", columns="metric", values="value")
    losses = scores * np.where(scores.columns.isin(["ibs", "nll"]), 1, -1)
    assert (losses <= losses.loc["certified"] + 1e-9).all(axis=None)
    assert (losses.loc["strongest"] > losses.loc["random"]).all()


@pytest.mark.parametrize("kind", ["weibull shapes", "lognormal shapes", "loglogistic"])
def test_the_density_is_the_one_that_lifelines_fitted(kind):
    (fitter, model), rows = of_kind(kind), cohort()
    losses = model.forecast(rows).density_nll(as_outcomes(rows[["time", "event"]]))
    assert -losses.mean() == pytest.approx(fitter.score(rows))
    x = model.encode(rows.head(3)).requires_grad_()
    times = torch.tensor(TIMES[:-1])
    assert torch.autograd.gradcheck(lambda x: model.predictor_.cumulative_hazard(x, times), x, fast_mode=True)


def test_a_stratum_that_training_never_had_is_refused_and_never_attacked_into():
    model, rows = of_kind("strata")[1], cohort().head(30)
    (found,) = model.refusals(rows.assign(sex="f"))
    np.testing.assert_array_equal(found.rows, rows["site"] == "z")
    with pytest.raises(InputError, match='no stratum with sex "f" and site "z"'):
        model.predict(rows.assign(sex="f"))
    assert model.refusals(rows.assign(site="new"))[0].rows.all()
    for threat in (Threat(category_changes=2), Threat(eps=2, category_changes=None)):
        table = model.evaluate(rows, rows[["time", "event"]], threat, attacks=["random", "certified"])
        assert np.isfinite(table["value"]).all()
    # Withheld from attacks for the sake of a second change, yet possible alone.
    region = model.region(rows, Threat(category_changes=2)).only(model.preprocessor_.positions["site"])
    alone = model.region(rows, Threat(category_changes=1, fixed=["sex", "stage", "flag"]))
    np.testing.assert_allclose(*(model.band(each).high.survival(TIMES) for each in (region, alone)))


def test_the_certified_likelihood_holds_for_a_baseline_that_starts_above_zero():
    # lifelines carries the first event's hazard back to time 0. In stratum p that is nearly all of it.
    rows = pd.DataFrame({"group": list("ppppqqqq"), "time": [1, 1, 1, 9, 2, 3, 9, 9.0]}).assign(
        event=lambda d: d["time"] < 9
    )
    model = from_lifelines(CoxPHFitter().fit(rows, "time", "event", strata="group"), rows)
    y, threat = rows[["time", "event"]], Threat(category_changes=1)
    late = rows["time"] == 9
    table = model.evaluate(
        rows[late], y[late], threat, y_train=y, attacks=["strongest", "certified"], metrics=["nll"]
    )
    clean, attacked, certified = table["value"]
    assert clean < attacked <= certified + 1e-9


def test_a_spline_without_values_beyond_its_bounds_is_bounded_up_to_them():
    rows = cohort().assign(a=cohort()["a"].clip(2.2, 3.9))
    fitter, model = fitted("bs(a, df=4)", rows=rows)
    with pytest.raises(InputError, match=r"bs\(a, df=4\) has a value only from 2.2 to 3.9, not at 4"):
        model.predict(pd.DataFrame({"a": [3, 4]}))
    reached = fitter.predict_log_partial_hazard(pd.DataFrame({"a": np.linspace(3.3, 3.9, 5001)}))
    bounds = model.risk_bounds(pd.DataFrame({"a": [3.8]}), Threat(tolerance={"a": 0.5}))
    np.testing.assert_allclose(np.ravel(bounds), [reached.min(), reached.max()], atol=1e-3)


def test_weights_clusters_and_late_entry_are_no_columns_of_the_model():
    rows = cohort()[["a", "flag", "time", "event"]].rename(columns={"a": 7})
    rows = rows.assign(weight=rows.index % 3 + 1, entry=rows["time"] / 4)
    fitter, model = fitted(None, rows=rows, fit={"weights_col": "weight", "entry_col": "entry"})
    assert list(model.feature_names_in_) == ["7", "flag"] and model.follow_up_ == rows["time"].max()
    np.testing.assert_allclose(model.predict(rows), fitter.predict_log_partial_hazard(rows), atol=1e-9)
    clustered = rows.drop(columns=["entry", "weight"]).assign(family=rows.index // 2).head(40)
    assert fitted(None, rows=clustered, fit={"cluster_col": "family"})[1].n_features_in_ == 2


def test_a_missing_value_is_taken_as_the_formula_takes_it_or_else_imputed():
    rows = cohort().assign(a=cohort()["a"].mask(cohort().index % 5 == 0))
    fitter, model = fitted("I(a > 2) + a.fillna(9) + np.isnan(a) + `b.c`", rows=rows)
    np.testing.assert_allclose(model.predict(rows), fitter.predict_log_partial_hazard(rows), atol=1e-9)
    blank, mean = (rows.assign(**{"b.c": value}) for value in (np.nan, rows["b.c"].mean()))
    np.testing.assert_allclose(model.predict(blank), model.predict(mean))


def test_an_import_is_saved_and_opens_without_lifelines(tmp_path, monkeypatch):
    rows, threat = cohort().head(5), Threat(tolerance={"a": 0.2}, category_changes=1)
    models = {kind: of_kind(kind)[1] for kind in ("strata", "spline", "lognormal shapes")}
    for name in [name for name in sys.modules if name.startswith(("lifelines", "formulaic"))]:
        monkeypatch.setitem(sys.modules, name, None)
    # Imported afresh, so that an import at the top of a file would fail too.
    for name in [name for name in sys.modules if name.startswith("robustsurv.importers.lifelines_fitters.")]:
        monkeypatch.delitem(sys.modules, name)
    for kind, model in models.items():
        model.save(tmp_path / kind)
        opened = load(tmp_path / kind)
        for size in (1, 20):
            bands = (each.survival_bounds(rows, TIMES, threat.scaled(size)) for each in (model, opened))
            np.testing.assert_array_equal(*bands)
        assert opened.follow_up_ == model.follow_up_
        assert opened.certified_radius(rows[:3], 0.5, time=0.5, threat=threat, limit=20).any()


@pytest.mark.parametrize(
    ("kind", "formula", "reason"),
    [
        (CoxPHFitter, "np.sin(a) + bs(`b.c`, df=3) + C(stage)", r'"np.sin\(a\)"'),
        (lifelines.AalenAdditiveFitter, "a + C(stage)", "AalenAdditiveFitter"),
    ],
)
def test_what_has_no_bounds_is_searched(kind, formula, reason):
    fitter, rows = kind().fit(cohort(), "time", "event", formula=formula), cohort().head(20)
    with pytest.warns(UncertifiedWarning, match=reason):
        model = from_lifelines(fitter, cohort())
    assert "bounds" not in model.abilities and "stage" in model.preprocessor_.levels_
    own = fitter.predict_survival_function(rows).cummin().clip(upper=1)
    np.testing.assert_allclose(model.predict_survival(rows, own.index), own.T)
    low, high = model.searched_range(rows, [0.5], Threat(eps=1))
    assert (low < high).all()


def test_what_cannot_be_imported_is_named():
    rows, (fitter, _) = cohort(), of_kind("weibull")
    for given, X, error, message in [
        (CoxPHFitter(), rows, InputError, "not fitted"),
        (WeibullAFTFitter(), rows, InputError, "not fitted"),
        (lifelines.KaplanMeierFitter(), rows, UnsupportedError, "reads no column"),
        (lifelines.CoxTimeVaryingFitter(), rows, UnsupportedError, "no survival curves"),
        ("cox", rows, InputError, "not a str"),
        (fitter, rows.to_numpy(), InputError, "dataframe"),
        (fitter, rows.drop(columns="a"), InputError, "lacks these columns of the original: 'a'"),
        (fitter, rows.assign(a=-1), InputError, r"np.log\(a\) needs a value above 0"),
    ]:
        with pytest.raises(error, match=message):
            from_lifelines(given, X)
    with pytest.raises(InputError, match="other curves on a second call"):
        fitted("I(a - a.mean())")


@pytest.mark.parametrize("installed", [None, SimpleNamespace(__version__="0.6.6")])
def test_a_missing_or_old_formulaic_is_named(installed, monkeypatch):
    rows, (fitter, _) = cohort(), of_kind("weibull")
    monkeypatch.setitem(sys.modules, "formulaic", installed)
    with pytest.raises(UnsupportedError, match=r"formulaic 1.1 or later.*robustsurv\[lifelines\]"):
        from_lifelines(fitter, rows)


def test_a_fitter_that_predicts_otherwise_is_refused(monkeypatch):
    fitter = of_kind("weibull")[0]
    own = fitter.predict_survival_function
    monkeypatch.setattr(
        fitter, "predict_survival_function", lambda *given, **named: own(*given, **named) ** 2
    )
    with pytest.raises(UnsupportedError, match="survival curves differ"):
        from_lifelines(fitter, cohort())


def test_a_threshold_that_float32_moves_is_copied():
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"dose": random.choice([1.1, 1.2, 1.3], 60).astype(np.float32)})
    table = rows.assign(time=random.exponential(size=60), event=1)
    fitter = CoxPHFitter().fit(table, "time", "event", formula="I(dose > 1.2)")
    model = from_lifelines(fitter, rows)
    assert model.why_uncertified is None
    np.testing.assert_allclose(model.predict(rows), fitter.predict_log_partial_hazard(rows), atol=1e-6)


@pytest.mark.parametrize(
    "make",
    [
        CoxPHFitter,
        lambda: CoxPHFitter(baseline_estimation_method="spline", n_baseline_knots=2),
        lambda: LogNormalAFTFitter(penalizer=0.1),
    ],
)
@pytest.mark.parametrize("share", [0, 0.5, None])
def test_delayed_entry_is_kept_through_a_file(make, share, tmp_path):
    rows = cohort().assign(start=cohort()["time"] * (share or 0))
    entry = {} if share is None else {"entry_col": "start"}
    from_lifelines(make().fit(rows, "time", "event", formula="a", **entry), rows).save(tmp_path / "model")
    assert load(tmp_path / "model").delayed_entry == bool(share)


@pytest.mark.parametrize("formula", ["a", "np.sin(a)"])
def test_delayed_entry_is_known_without_its_column_and_without_a_certificate(formula):
    rows = cohort().assign(start=cohort()["time"] / 2)
    fitter = CoxPHFitter().fit(rows, "time", "event", formula=formula, entry_col="start")
    model = from_lifelines(fitter, rows[["a"]])
    assert model.delayed_entry and (model.why_uncertified is None) == (formula == "a")
