"""What a model without a table of its own does with each column, on average over patients."""

import numpy as np
import pandas as pd

from robustsurv.data.new_rows import ignoring_extrapolation
from robustsurv.models.base import SurvivalModel

_PERCENTILES = (5, 25, 50, 75, 95)
_PATIENTS = 100
# A curve may be 1 or 0 at the horizon, and its logarithm must stay finite.
_HAZARDS = 1e-12, 1e12


def partial_dependence(model: SurvivalModel, X: pd.DataFrame, horizon: float) -> pd.DataFrame:
    """A table like that of `AdditiveCox.effects`, without intervals (Friedman, 2001).

    Each row sets one column to one value for a sample of the patients `X`. Its `hazard_ratio` is the
    geometric mean of their cumulative hazards at the `horizon`, against that at the column's median or
    commonest level. Where columns interact, one patient's own ratio can be far from it.
    """
    learnt = model.preprocessor_
    frame = learnt.read(X)
    sample, parts = frame.sample(min(_PATIENTS, len(frame)), random_state=0), {}
    for name in learnt.columns_:
        if name in learnt.levels_:
            values, reference = np.array(learnt.levels_[name], dtype=object), learnt.commonest_[name]
            labels = list(values)
        else:
            at = np.percentile(frame[name].dropna(), _PERCENTILES, method="inverted_cdf")
            values, reference = np.unique(at), at[_PERCENTILES.index(50)]
            labels = [f"{value:.7g}" for value in values]
        rows = pd.concat([sample] * len(values), ignore_index=True)
        rows[name] = values.repeat(len(sample))
        with ignoring_extrapolation():
            hazard = model.forecast(rows).cumulative_hazard(np.array([horizon]))
        mean = np.log(hazard.clip(*_HAZARDS)).reshape(len(values), -1).mean(1)
        ratios = {"hazard_ratio": np.exp(mean - mean[values == reference]), "low": np.nan, "high": np.nan}
        parts[name] = pd.DataFrame({"value": labels, **ratios, "reference": values == reference})
    return pd.concat(parts, names=["column"]).reset_index(0).reset_index(drop=True)
