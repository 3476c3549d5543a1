"""The hazard ratios of a linear log-hazard in the raw columns' own units, with their standard errors."""

from statistics import NormalDist

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from robustsurv.data.preprocessing import Preprocessor
from robustsurv.data.splits import Cohort
from robustsurv.outcomes import Array
from robustsurv.survival.cox import CoxLoss, Ties

PER_UNIT = "per unit"
# A direction with less than this share of the largest information has none but rounding.
_NO_INFORMATION = 1e-12


def contrasts(learnt: Preprocessor) -> tuple[pd.DataFrame, csr_array]:
    """Each ratio's `column`, `value` and `reference`, and the change of the encoded row that it stands for.

    A number rises by one unit. A category goes from its commonest level to each level. A number's twin
    category stands for both.
    """
    labels, steps, positions = [], list[dict[int, float]](), learnt.positions
    for name in (name for name in learnt.columns_ if name not in learnt.schema_.twins.values()):
        if name not in learnt.levels_:
            labels.append((name, PER_UNIT, False))
            steps.append({positions[name][0]: 1})
            continue
        place, common = dict(zip(learnt.levels_[name], positions[name], strict=True)), learnt.commonest_[name]
        for level in place:
            labels.append((name, level, level == common))
            steps.append({} if level == common else {place[level]: 1, place[common]: -1})
            if name in learnt.schema_.twins:
                values = np.nan_to_num(pd.to_numeric([level, common], errors="coerce"))
                steps[-1][positions[learnt.schema_.twins[name]][0]] = values[0] - values[1]
    columns = np.array([column for step in steps for column in step], dtype=int)
    sizes = np.array([size for step in steps for size in step.values()]) / learnt.divisor_[columns]
    starts = np.cumsum([0, *map(len, steps)])
    matrix = csr_array((sizes, columns, starts), shape=(len(steps), len(learnt.divisor_)))
    return pd.DataFrame(labels, columns=["column", "value", "reference"]), matrix


def standard_errors(
    changes: csr_array, x: Array, coefficients: Array, rows: Cohort, alpha: float, ties: Ties
) -> Array:
    """Of ``changes @ coefficients``, for the fit to `x` under the penalty ``alpha / 2`` times their squares.

    They come from the inverse of the penalised information. With unequal weights, or with several rows of
    one patient, they rest on the sandwich variance (Lin and Wei, 1989).
    """
    # With more columns than rows, the likelihood varies only within the rows' span.
    span = np.linalg.qr(x.T)[0] if x.shape[1] > len(x) else np.eye(x.shape[1])
    design, within = (x - np.median(x, axis=0)) @ span, coefficients @ span
    loss = CoxLoss(rows.outcomes, rows.weight, ties)
    with np.errstate(all="ignore"):
        hessian = loss.expansion(design, within).hessian
    if not np.isfinite(hessian).all():  # a separating column can underflow a risk set
        return np.full(changes.shape[0], np.inf)
    information, axes = np.linalg.eigh(hessian)
    least = _NO_INFORMATION * max(information.max(), 1)
    along, precision = changes @ (span @ axes), information.clip(min=least) + alpha
    patient = pd.factorize(rows.patient)[0]
    if np.ptp(rows.weight) > 0 or patient.max() + 1 < len(x):
        influences = pd.DataFrame(loss.influences(design, within) @ axes).groupby(patient).sum().to_numpy()
        meat = influences.T @ influences + np.diag(np.where(information > least, 0, least) + alpha)
        variance = ((along / precision) @ meat * along / precision).sum(1)
    else:
        variance = (along**2 / precision).sum(1)
    if x.shape[1] > len(x):
        variance += ((changes**2).sum(1) - (along**2).sum(1)).clip(min=0) / (alpha + least)
    return np.sqrt(variance)


def hazard_ratios(learnt: Preprocessor, coefficients: Array, errors: Array, level: float) -> pd.DataFrame:
    """See `Cox.effects`."""
    labels, changes = contrasts(learnt)
    log_ratio, margin = changes @ coefficients, NormalDist().inv_cdf((1 + level) / 2) * errors
    with np.errstate(over="ignore"):
        ratio, low, high = np.exp([log_ratio, log_ratio - margin, log_ratio + margin])
    return labels[["column", "value"]].assign(
        hazard_ratio=ratio, low=low, high=high, reference=labels["reference"]
    )
