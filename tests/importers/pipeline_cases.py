"""A small cohort of raw columns, and checks of an import against the library that fitted it."""

from itertools import product

import numpy as np
import pandas as pd
from sksurv.util import Surv

from robustsurv import Threat

NUMBERS, CATEGORIES = ["age", "dose", "size"], ["site", "grade"]
REACH = {"age": 4.0, "dose": 0.3, "size": 2.0}
TIMES = np.array([0.3, 1.0, 2.5])


def cohort(seed=0, rows=150, gaps=()):
    """Rounded as measurements are, so that thresholds and the ends of tolerances meet recorded values."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": random.integers(30, 80, rows).astype(float),
            "dose": (0.5 + random.lognormal(0, 0.6, rows)).round(1),
            "size": random.integers(-8, 9, rows).astype(float),
            "site": random.choice(["arm", "leg", "head", "foot"], rows, p=[0.45, 0.35, 0.13, 0.07]).astype(
                object
            ),
            "grade": random.choice([1, 2, 4], rows),
        }
    )
    risk = ((X.age - 55) / 18) ** 2 + np.log(X.dose) + np.sin(X["size"] / 2) + (X.site == "leg") + X.grade / 3
    time = 0.01 + random.exponential(np.exp(2 - risk.to_numpy()))
    for name in gaps:
        X[name] = X[name].mask(random.random(rows) < np.where(time < 0.5, 0.3, 0.05))
    return X, Surv.from_arrays((random.random(rows) < 0.8) & (time < 4), time.clip(max=4))


def nearby(X, rows, reach, changes=(), edges=None, samples=24):
    """Inputs inside each row's region, one block of rows after another.

    They are the corners, random points, and values on and just beside the `edges` of some columns. Each
    comes also with every change of one of the categories in `changes`.
    """
    random, names = np.random.default_rng(0), list(reach)
    recorded, size = rows[names].to_numpy(), np.array(list(reach.values()))
    shares = [*product([-1, 1], repeat=len(names)), *random.uniform(-1, 1, (samples, *recorded.shape))]
    points = [recorded + size * share for share in shares]
    for name, values in (edges or {}).items():
        j = names.index(name)
        for factor in (1, 1 - 1e-7, 1 + 1e-7, 1 - 1e-12, 1 + 1e-12):
            point = recorded + size * random.uniform(-1, 1, recorded.shape)
            edge = np.asarray(values)[np.abs(np.subtract.outer(point[:, j], values)).argmin(axis=1)] * factor
            point[:, j] = edge.clip(recorded[:, j] - size[j], recorded[:, j] + size[j])
            points.append(point)
    moved = pd.concat([rows] * len(points), ignore_index=True)
    # A code for a missing value is no measurement, and has no error.
    moved[names] = np.vstack([np.where(recorded == -99, -99, point) for point in points])
    changed = (
        moved.assign(**{name: moved[name].mask(moved[name].notna(), level)})
        for name in changes
        for level in X[name].dropna().unique()
    )
    return pd.concat([moved, *changed], ignore_index=True)


def curves_of(estimator, rows):
    return np.array([curve(TIMES) for curve in estimator.predict_survival_function(rows)])


def check_band(model, X, risk, *, changes=(), curves=None, edges=None, slack=1e-8, reach=REACH):
    """The copy gives the original's `risk` and `curves` all over the region, and its band holds them."""
    rows = X[:10]
    fixed = [name for name in model.preprocessor_.levels_ if name not in changes]
    threat = Threat(tolerance=reach, category_changes=int(bool(changes)), fixed=fixed)
    points = nearby(X, rows, reach, changes, edges)
    real = risk(points.copy())
    np.testing.assert_allclose(model.predict(points), real, atol=slack, rtol=slack)
    (low, high), real = model.risk_bounds(rows, threat), real.reshape(-1, len(rows))
    assert (low - slack <= real).all() and (real <= high + slack).all()
    assert np.isfinite([low, high]).all() and (low < high).any()
    if curves:
        real = curves(points[:400].copy())
        np.testing.assert_allclose(model.predict_survival(points[:400], TIMES), real, atol=slack)
        low, high = model.survival_bounds(rows, TIMES, threat)
        real = model.predict_survival(points, TIMES).reshape(-1, *low.shape)
        assert (low - 1e-9 <= real).all() and (real <= high + 1e-9).all()


def with_gaps_fixed(model, X, threat):
    """The band of the risks as scores take it, which does not span a missing value."""
    band = model.band(model.region(X, threat))
    return band.low.risk, band.high.risk


def check_additive(model, X, risk, changes=()):
    """For a sum of curves of single columns, the true range is the sum of each column's, on a fine grid."""
    rows, grid = X[:8], np.linspace(-1, 1, 401)
    clean, ends, best = risk(rows), 0, np.zeros((2, 8))
    for name, reach in REACH.items():
        moved = pd.concat([rows] * len(grid), ignore_index=True)
        moved[name] = (moved[name] + reach * np.repeat(grid, len(rows))).round(9)
        gains = risk(moved).reshape(-1, len(rows)) - clean
        ends += np.array([gains.min(axis=0), gains.max(axis=0)])
    for name in changes:
        for level in X[name].dropna().unique():
            gain = risk(rows.assign(**{name: rows[name].mask(rows[name].notna(), level)})) - clean
            best = np.array([np.minimum(best[0], gain), np.maximum(best[1], gain)])
    least, most = clean + ends + best
    low, high = with_gaps_fixed(model, rows, Threat(tolerance=REACH, category_changes=int(bool(changes))))
    assert (low <= least + 1e-5).all() and (most <= high + 1e-5).all()
    assert (high - low <= 1.01 * (most - least) + 1e-5).all() and (most > least).any()


def check_scores(model, X, y):
    """No attack beats a certificate, and a radius is one that the band proves."""
    threat = Threat(tolerance=REACH, category_changes=int(bool(model.preprocessor_.levels_)))
    options = {"attacks": ["strongest", "certified"], "metrics": ["concordance", "uno", "ibs", "nll"]}
    table = model.evaluate(X[:30], y[:30], threat, y_train=y, **options)
    scores = table.pivot(index="metric", columns="attack", values="value")
    worse = scores.mul(np.where(scores.index.isin(["ibs", "nll"]), 1, -1), axis=0)
    assert (worse.clean < worse.strongest).all() and (worse.strongest <= worse.certified + 1e-9).all()
