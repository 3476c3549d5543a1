"""Random tables, models and tolerances, and whether an original stays within its copy's band."""

from collections.abc import Callable
from typing import Any, NamedTuple

import lifelines
import numpy as np
import pandas as pd
import torch
from sklearn import preprocessing as p
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import VarianceThreshold
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion, make_pipeline, make_union
from sksurv import ensemble, linear_model, tree
from sksurv.util import Surv
from xgboost import XGBRegressor

from robustsurv import Threat, from_lifelines, from_sksurv, from_torch, from_xgboost
from robustsurv.importers.plugins.estimator import OutsideModel

NUMBERS = ["age", "nodes", "dose"]
TYPES = ["float64", "float32", "int64"]
MIXED = {"age": "float32", "nodes": "int16", "dose": "float32"}
WAYS = ["constant", "linear", "continue", "periodic", "error"]


class Case(NamedTuple):
    """`risk` is the original's own. A band may miss it by `slack`, as a share of 1 + its size."""

    model: Any
    risk: Callable[[pd.DataFrame], np.ndarray]
    X: pd.DataFrame
    slack: float = 1e-9


def table(random, dtype, rows=70):
    """Each column has ties. So many have the fewest nodes and the highest dose that quantiles repeat."""
    X = pd.DataFrame(
        {
            "age": random.integers(35, 70, rows),
            "nodes": random.geometric(0.4, rows),
            "dose": (1 + random.lognormal(0, 0.7, rows)).clip(max=2.6).round(1),
        }
    )
    risk = np.sin(X.age / 4) + np.log(X.nodes) - X.dose / 2
    X = X.assign(dose=(X.dose * 10).round()) if "int" in dtype.lower() else X
    X = X.astype(MIXED if dtype == "mixed" else dtype).assign(
        site=pd.Categorical(random.choice(["arm", "fuß", "leg"], rows))
    )
    time = 0.01 + random.exponential(np.exp(-risk - (X.site == "fuß")))
    return X, Surv.from_arrays(random.random(rows) < 0.85, time)


def pick(random, *options):
    return options[random.integers(len(options))]


def spline(way):
    def make(random):
        degree = int(random.integers(way == "constant", 4))
        return p.SplineTransformer(
            degree + int(random.integers(3, 7)),
            degree,
            knots=pick(random, "quantile", "quantile", "uniform"),
            extrapolation=way,
            include_bias=pick(random, True, False),
        )

    return make


def bins(random):
    strategy, encode = pick(random, "quantile", "uniform"), pick(random, "onehot-dense", "ordinal")
    return p.KBinsDiscretizer(5, encode=encode, strategy=strategy, dtype=pick(random, None, np.float32))


def scaler(random):
    return pick(random, p.StandardScaler, p.MinMaxScaler, p.MaxAbsScaler, p.RobustScaler)()


TRANSFORMERS = {
    "none": lambda random: p.FunctionTransformer(),
    "standard": lambda random: p.StandardScaler(),
    "robust": lambda random: p.RobustScaler(),
    "min-max": lambda random: p.MinMaxScaler((-1, 2), clip=pick(random, True, False)),
    "max-abs": lambda random: p.MaxAbsScaler(),
    **{f"spline {way}": spline(way) for way in WAYS},
    "scaled spline": lambda random: make_pipeline(scaler(random), spline(pick(random, *WAYS[:4]))(random)),
    "bins": lambda random: make_pipeline(scaler(random), bins(random), scaler(random)),
    "binarizer": lambda random: make_union(p.Binarizer(threshold=pick(random, 1.7, 2, 50)), scaler(random)),
    "polynomial": lambda random: make_pipeline(scaler(random), p.PolynomialFeatures(pick(random, 2, 3))),
    "power": lambda random: p.PowerTransformer(pick(random, "box-cox", "yeo-johnson")),
    "components": lambda random: make_pipeline(scaler(random), PCA(2, whiten=pick(random, True, False))),
    "arithmetic": lambda random: p.FunctionTransformer(lambda x: np.sqrt(abs(x / 10 - 0.2)) * 0.7),
    "log": lambda random: p.FunctionTransformer(pick(random, np.log, np.log1p, np.log10)),
    "imputed": lambda random: make_pipeline(SimpleImputer(add_indicator=True), scaler(random)),
    "coded": lambda random: make_pipeline(SimpleImputer(missing_values=3), scaler(random)),
    "weighted": lambda random: FeatureUnion(
        [("a", scaler(random)), ("b", VarianceThreshold())], transformer_weights={"b": 0.3}
    ),
}
FINALS = {
    "cox": lambda random: pick(
        random,
        linear_model.CoxPHSurvivalAnalysis(alpha=1, tol=1e-3),
        linear_model.CoxnetSurvivalAnalysis(alphas=[0.02], l1_ratio=0.1, fit_baseline_model=True),
        ensemble.ComponentwiseGradientBoostingSurvivalAnalysis(n_estimators=6, learning_rate=1),
    ),
    "trees": lambda random: pick(
        random,
        ensemble.GradientBoostingSurvivalAnalysis(
            n_estimators=6, max_depth=pick(random, 1, 3), random_state=0
        ),
        ensemble.RandomSurvivalForest(3, random_state=0),
        ensemble.ExtraSurvivalTrees(3, random_state=0),
        tree.SurvivalTree(random_state=0),
    ),
    "xgboost": lambda random: XGBRegressor(
        objective="survival:cox",
        n_estimators=6,
        max_depth=pick(random, 1, 3),
        n_jobs=1,
        **pick(random, {}, {"tree_method": "exact"}, {"booster": "dart", "rate_drop": 0.3}),
    ),
}
# It has no value outside the training range.
BOUNDED = "bs({x}, df=6)"
TERMS = [
    "{x} + I({x} ** 2 / 10) + {x}:site",
    "np.log({x}) + np.sqrt({x})",
    "I({x} > {low}) + I({x} >= {high}) + I({x} == {low}) + {x}",
    "C(np.digitize({x}, [{low}, {high}]))",
    "np.where({x} / 10 > {low} / 10, np.minimum({x}, {high}), 0.1) + {x}.between({low}, {high})",
    "center({x}) + I(scale({x}) > 0.1) + poly({x}, 2)",
    BOUNDED,
    "bs({x}, df=6, extrapolation='extend')",
    "bs({x}, df=5, degree=1, extrapolation='zero')",
    "bs(np.log({x}), df=3, degree=2, extrapolation='clip')",
    "cr({x}, df=3, constraints='center')",
    "cr({x}, df=3, cyclic=True)",
    "cc({x}, df=2, constraints='center')",
    "cc({x}, df=3, cyclic=False)",
]


def pipeline_case(random, dtype, transformer, final):
    X, y = table(random, dtype)
    if X["dose"].dtype.kind == "f" and (
        transformer == "imputed" or (transformer, final) == ("robust", "xgboost")
    ):
        X["dose"] = X["dose"].mask(random.random(len(X)) < 0.2)
    step, last = TRANSFORMERS[transformer](random), FINALS[final](random)
    if pick(random, True, False):
        text = pick(random, p.OneHotEncoder(sparse_output=False), p.OrdinalEncoder(dtype=np.float32))
        steps = [make_column_transformer((step, NUMBERS), (text, ["site"]))]
        steps += pick(random, [], [scaler(random)])
    else:
        X, steps = X[NUMBERS], [step]
    original = make_pipeline(*steps, last)
    if final != "xgboost":
        return Case(from_sksurv(original.fit(X, y), X), original.predict, X)
    original.fit(X, np.where(y["event"], y["time"], -y["time"]))
    return Case(from_xgboost(original, X, y), lambda rows: original.predict(rows, output_margin=True), X)


def plug_in_case(random, dtype, transformer, final):
    """Its estimator takes encoded rows, which are float64 whatever the table holds."""
    X, y = table(random, dtype)
    estimator = make_pipeline(TRANSFORMERS[transformer](random), FINALS[final](random))
    model, X = OutsideModel(estimator=estimator).fit(X[NUMBERS], y), X[NUMBERS].astype(float)
    return Case(model, lambda rows: model.estimator_.predict(model.encode(rows).numpy()), X)


def lifelines_case(random, dtype, term):
    X, y = table(random, dtype)
    first, *others = random.permutation(NUMBERS)
    low, high = np.unique(X[first].to_numpy(float))[[1, -3]].round(1)
    formula = " + ".join([term.format(x=first, low=low, high=high), *others])
    kind = pick(random, lifelines.CoxPHFitter, lifelines.CoxPHFitter, lifelines.LogNormalAFTFitter)
    fitter = kind(penalizer=0.1).fit(X.assign(t=y["time"], e=y["event"]), "t", "e", formula=formula)

    def risk(rows):
        if kind is lifelines.CoxPHFitter:
            return fitter.predict_log_partial_hazard(rows)
        return -np.log(fitter.predict_median(rows))

    return Case(from_lifelines(fitter, X), risk, X)


def network_case(random, dtype):
    X, _ = table(random, dtype)
    transform = make_column_transformer((scaler(random), NUMBERS), (p.OneHotEncoder(), ["site"])).fit(X)
    activation = pick(random, torch.nn.ReLU, torch.nn.Tanh, torch.nn.SELU, torch.nn.Identity)
    with torch.random.fork_rng():
        torch.manual_seed(random.integers(1000))
        network = torch.nn.Sequential(torch.nn.Linear(6, 5), activation(), torch.nn.Linear(5, 1))

    def risk(rows):
        return network(torch.tensor(transform.transform(rows), dtype=torch.float32)).detach().numpy()[:, 0]

    # A network's bounds are for its float64 copy. It has no jumps, so float32 changes only last places.
    return Case(from_torch(network, X, transform=transform), risk, X, 1e-6)


def moved_values(random, column, tolerance, count):
    """Shape (count, rows), in float64: the ends, the tenths and twentieths between, and their neighbours."""
    x = column.to_numpy(float)
    reach = abs(x) * float(tolerance[:-1]) / 100 if isinstance(tolerance, str) else tolerance
    values = x + reach * random.uniform(-1.3, 1.3, (count, len(x)))
    unit = random.choice([1, 2, 10, 20, 1e9], values.shape)
    values = (values * unit).round() / unit
    values *= 1 + random.choice([0, 0, 0, -1e-7, 1e-7, -2e-16, 2e-16], values.shape)
    return values.clip(x - reach, x + reach)


def escapes(random, case, tolerances=(0.1, 0.3, 0.5, 1, 2, "10%"), floor=None, inside=False, count=40):
    """How many of the original's predictions for moved inputs lie outside their band, and of how many.

    Args:
        floor: The lowest valid value of all columns.
        inside: Keep to the training range, for an original that refuses anything else.
    """
    model, risk, X, slack = case
    ends = [X[name].idxmin() for name in NUMBERS] + [X[name].idxmax() for name in NUMBERS]
    rows = X.loc[[*ends, *random.integers(len(X), size=14)]]
    tolerance = {
        name: pick(random, *tolerances) for name in random.permutation(NUMBERS)[: random.integers(1, 4)]
    }
    ranges = {
        name: (float(X[name].min()), float(X[name].max())) if inside else (floor, None) for name in tolerance
    }
    low, high = model.risk_bounds(rows, Threat(tolerance=tolerance, ranges=ranges if inside or floor else {}))
    assert np.isfinite([low, high]).all()
    wide = pd.concat([rows] * count, ignore_index=True).astype(dict.fromkeys(NUMBERS, float))
    own = wide.astype(X.dtypes)
    for name, amount in tolerance.items():
        recorded = wide[name].to_numpy()
        moved = moved_values(random, rows[name], amount, count).ravel().clip(*ranges[name])
        # A code for a missing value has no error.
        codes = model.state_.get("missing_codes", np.zeros((0, 2)))[:, 1]
        wide[name] = moved = np.where(np.isin(recorded, codes), recorded, moved)
        whole = recorded + np.trunc(moved - recorded)
        own[name] = pd.Series(whole if X[name].dtype.kind in "iu" else moved).astype(X[name].dtype)
    real = np.array([risk(own), risk(wide)], dtype=float).reshape(-1, len(rows))
    # A row that cannot move has the copy's own prediction, without the padding for xgboost's float32 sum.
    margin = slack * (1 + abs(real)) + (low == high) * model.state_.get("rounding", 0)
    return int(((real < low - margin) | (real > high + margin)).sum()), real.size
