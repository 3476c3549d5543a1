"""What the importers share: the model that they give, and the rows that name and scale its columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from robustsurv.data.columns import as_frame, has_names, numbers
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.data.splits import Split
from robustsurv.data.timescale import TimeScale
from robustsurv.errors import InputError, UnsupportedError
from robustsurv.models.base import State, SurvivalModel
from robustsurv.models.semiparametric import step_predictor
from robustsurv.networks.mlp import MLP
from robustsurv.outcomes import Array
from robustsurv.predictors.base import Predictor
from robustsurv.predictors.proportional import Proportional, WeibullBaseline


class Uncertifiable(UnsupportedError):
    """A part that bounds cannot pass. Its importer falls back to search, with this as the reason."""


@dataclass(kw_only=True, repr=False, eq=False)
class ImportedModel(SurvivalModel):
    """A proportional-hazards model that was fitted elsewhere, as `from_torch` and `from_sksurv` give it."""

    def _fit(self, splits: Sequence[Split], seeds: Sequence[int]) -> list[State]:
        raise UnsupportedError("An imported model cannot be fitted. Fit the original, and import it again.")

    def _predictor(self, state: State) -> Predictor:
        network = replace(MLP.from_arrays(state), slope=float(state["slope"]))
        if "baseline_times" in state:
            return replace(step_predictor(state), network=network)
        return Proportional(network, WeibullBaseline(TimeScale(unit=1.0, earliest=np.finfo(float).tiny)))


def training_rows(X: Any, names: Array | None = None) -> tuple[pd.DataFrame, Preprocessor]:
    """`X` as numbers, and the preprocessor that standardises them.

    Named columns are put in the order of the original's `names`, if it has any.
    """
    X = X.detach().cpu().numpy() if isinstance(X, torch.Tensor) else X
    frame = as_frame(X)
    if names is not None and has_names(X):
        if missing := [name for name in names if name not in frame]:
            raise InputError(f"X lacks these columns of the original: {', '.join(map(repr, missing))}.")
        frame = frame[list(names)]
    rows = pd.DataFrame({name: numbers(frame[name]) for name in frame})
    if rows.isna().any(axis=None):
        raise InputError("X has missing values. Give the rows as the model took them, after any imputing.")
    return rows, Preprocessor().fit(rows, named=has_names(X))
