"""Real second readings against those that an `Uncertainty` expects."""

from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from robustsurv.assessment.likely_data import RANGE_LEVEL, ReplicateCheck
from robustsurv.assessment.stated_errors import StatedErrors
from robustsurv.data.new_rows import refused
from robustsurv.errors import InputError
from robustsurv.models.fitted import FittedModel
from robustsurv.models.likely import LikelyRisks
from robustsurv.outcomes import Array
from robustsurv.uncertainty.uncertainty import Uncertainty

_FOLDS, _DRAWS = 5, 512
# Risks that lie closer are the same but for rounding.
_SAME = 1e-9


def check_replicates(
    model: FittedModel,
    X: pd.DataFrame,
    errors: StatedErrors,
    at: float,
    threshold: float | None,
    patient: Array,
    of_training: bool,
) -> ReplicateCheck | None:
    """None unless some of the rows `X` have a second reading. `X` is indexed as the replicates are.

    With `of_training`, the model was fitted on readings with these errors.
    """
    lab, pairs = errors.uncertainty, errors.replicates
    if lab is None or pairs is None or pairs.aligned is None:
        return None
    columns = [name for name in lab.columns if name in pairs.aligned]
    again = pairs.aligned.loc[X.index, columns]
    both = (X[columns].notna() & again.notna()).reindex(columns=X.columns, fill_value=False)
    second = X.assign(**{name: _where(both[name], again[name], X[name]) for name in columns})
    paired = both.any(axis=1).to_numpy()
    if not (rows := np.flatnonzero(paired & ~refused(model.refusals(second), len(X)))).size:
        return None
    learnt, times = tuple(name for name in errors.learnt if name in columns), np.array([at])
    folds = _folds(errors, X.index[rows], patient[rows]) if learnt else []
    figures = np.full((5, len(rows)), np.nan)
    for own, without in folds or [(np.full(len(rows), True), lab)]:
        fitted = model.with_uncertainty(without, of_training=of_training)
        risks = LikelyRisks(fitted, X.iloc[rows[own]], times)
        cells = both.iloc[rows[own]].reindex(columns=risks.frame.columns, fill_value=False)
        found = risks.summary(
            threshold, RANGE_LEVEL, true=False, second=True, varying=cells, draws=_DRAWS
        ).second
        assert found is not None
        figures[:, own] = np.hstack([risks.recorded, found.low, found.high, found.move, found.crossing]).T
    if not (answered := ~np.isnan(figures[1])).any():
        return None
    first, low, high, move, crossing = figures[:, answered]
    real = 1 - model.predict_survival(second.iloc[rows[answered]], times)[:, 0]
    return ReplicateCheck(
        pairs=len(real),
        columns=tuple(columns),
        learnt=learnt,
        out_of_fold=bool(folds) or not learnt,
        inside=int(((low - _SAME <= real) & (real <= high + _SAME)).sum()),
        real_move=float(np.abs(real - first).mean()),
        expected_move=float(move.mean()),
        unanswered=int(paired.sum()) - len(real),
        **_sides(first, real, crossing, threshold),
    )


def _where(chosen: pd.Series, values: pd.Series, others: pd.Series) -> pd.Series:
    """Two categories need not list the same levels."""
    if isinstance(others.dtype, pd.CategoricalDtype):
        values, others = values.astype(object), others.astype(object)
    return values.where(chosen, others)


def _folds(errors: StatedErrors, rows: pd.Index, patient: Array) -> list[tuple[Array, Uncertainty]]:
    """Each fold's rows, and the errors as the other folds show them. Empty if those have too few pairs."""
    patient = pd.factorize(patient)[0]
    fold = np.random.default_rng(0).permutation(patient.max() + 1)[patient] % _FOLDS
    try:
        return [(fold == k, errors.without(rows[fold == k])) for k in np.unique(fold)]
    except InputError:
        return []


def _sides(first: Array, second: Array, chances: Array, threshold: float | None) -> dict[str, Any]:
    if threshold is None:
        return dict.fromkeys(("real", "real_rise", "real_fall", "expected", "low", "high"))
    before, after = first >= threshold, second >= threshold
    # The distribution of a sum of independent changes. Its far upper tail is cut off as it underflows.
    masses = reduce(
        lambda masses, chance: np.trim_zeros(np.convolve(masses, [1 - chance, chance]), "b"),
        chances[chances > 0],
        np.ones(1),
    )
    low, high = np.searchsorted(masses.cumsum(), [0.025, 0.975]).tolist()
    return {
        "real": int((before != after).sum()),
        "real_rise": int((after & ~before).sum()),
        "real_fall": int((before & ~after).sum()),
        "expected": float(chances.sum()),
        "low": low,
        "high": high,
    }
