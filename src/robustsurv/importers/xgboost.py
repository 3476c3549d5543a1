"""A fitted xgboost model with a survival objective, alone or at the end of a pipeline or a search."""

import json
from collections.abc import Iterable
from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from robustsurv.archive import array_text, text_array
from robustsurv.errors import InputError, NoBoundsError, UnsupportedError
from robustsurv.importers.base import ImportedModel
from robustsurv.importers.baseline import breslow_baseline, proportional_survival
from robustsurv.importers.checking import Answer
from robustsurv.importers.pipelines.boosters import Splits, booster_trees
from robustsurv.importers.pipelines.model import NoBaseline
from robustsurv.importers.pipelines.original import Original
from robustsurv.importers.searched import fall_back
from robustsurv.models.base import State
from robustsurv.models.plugins.pipelines import is_from
from robustsurv.models.semiparametric import step_baseline
from robustsurv.outcomes import Array, check_aligned
from robustsurv.predictors.accelerated_trees import accelerated_hazard
from robustsurv.predictors.base import tensor

_EXACT_TYPES = ("Booster", "XGBModel", "XGBRegressor", "XGBRFRegressor")


def from_xgboost(model: Any, X: Any, y: Any = None, *, missing: float | None = None) -> ImportedModel:
    """A copy of a model of the objective ``survival:cox`` or ``survival:aft``.

    Its `predict` gives the log of the hazard ratio, or minus the log of the predicted time. If a step has
    no bounds, it warns and gives a model without a certificate.

    Importing needs the extra ``xgboost``, and opening a saved import does not. The pipelines and searches are
    those of `from_sksurv`. An ``aft`` model's curves follow its own normal, logistic or extreme distribution.
    Dart, xgboost's own categories and its routes for missing values are certified, and ``gblinear`` is only
    searched.

    As in xgboost, an ``XGBRegressor`` stops at its best round, a ``Booster`` uses every tree, and a 0 in a
    sparse matrix is missing. A code that stands for a missing value has no error, except ``missing=0``. The
    copy adds its trees in float64, and its bands are padded by what xgboost's float32 sum can lose.

    Args:
        model: A `Booster` or an `XGBRegressor`, or a `Pipeline` or a fitted search that ends in one.
        X: The training rows as `model` takes them. They name the columns, and give `eps` its unit.
        y: Their outcomes, for Breslow's baseline. A Cox model without them has a score and no curves.
        missing: For a `Booster`, the `missing` that its `DMatrix` was given. An `XGBRegressor` knows its own.

    Returns:
        A fitted model with the methods of `SurvivalModel`.

    Example:
        >>> import numpy as np
        >>> from xgboost import XGBRegressor
        >>> from robustsurv import from_xgboost
        >>> from robustsurv.data.simulation import simulate
        >>> cohort = simulate(200)
        >>> X, y = cohort.X[["x0", "x1"]], cohort.y
        >>> signed = np.where(y["event"], y["time"], -y["time"])  # xgboost's form of censoring
        >>> trees = XGBRegressor(objective="survival:cox", n_estimators=5, max_depth=2).fit(X, signed)
        >>> from_xgboost(trees, X, y).predict_survival(X, [1]).shape
        (200, 1)
    """
    check_aligned(X=X, y=y)
    original = Original("from_xgboost", model, X, lambda final: getattr(final, "feature_names", None))
    boosted = _Boosted(original, missing)
    baseline, follow_up = breslow_baseline("from_xgboost", original.frame, y, original.answered(boosted.risk))
    curves = boosted.noise or baseline
    try:
        return boosted.certified_copy(curves, follow_up)
    except NoBoundsError as reason:
        return fall_back(
            "from_xgboost",
            str(reason),
            lambda rows, times: _survival(curves, boosted.risk(rows), times),
            original.rows,
            risk=boosted.risk,
            categories=list(original.inputs.levels),
            follow_up=follow_up,
        )


class _Boosted:
    """The final step of an `original`."""

    def __init__(self, original: Original, missing: float | None) -> None:
        self.original, final = original, original.final
        self.is_wrapped = hasattr(final, "get_booster")
        try:
            self.booster = final.get_booster() if self.is_wrapped else final
            self.learner = json.loads(self.booster.save_raw("json"))["learner"]
        except (AttributeError, ValueError) as error:
            raise InputError(
                f"from_xgboost: this {type(final).__name__} is no fitted Booster or XGBRegressor."
            ) from error
        objective = self.learner["objective"]
        if objective["name"] not in ("survival:cox", "survival:aft"):
            raise UnsupportedError(
                f"from_xgboost: the objective is {objective['name']}, not survival:cox or survival:aft. "
                "from_function takes any model that gives curves, without a certificate."
            )
        if self.is_wrapped and missing is not None:
            raise InputError(f"from_xgboost: an {type(final).__name__} has its own missing. Leave it out.")
        code = final.missing if self.is_wrapped else missing
        self.code = np.nan if code is None else float(code)
        self.noise: State = {}
        if options := objective.get("aft_loss_param"):
            self.noise = {
                "noise": text_array(options["aft_loss_distribution"]),
                "noise_scale": np.array(float(options["aft_loss_distribution_scale"])),
            }

    def risk(self, rows: Any) -> Array:
        rows = self.original.transformed(rows)
        if self.is_wrapped:
            margin = self.original.final.predict(rows, output_margin=True)
        else:
            # Here, so that this module opens without the optional library.
            from xgboost import DMatrix

            kinds = self.booster.feature_types if not isinstance(rows, pd.DataFrame) else None
            table = DMatrix(rows, missing=self.code, feature_types=kinds, enable_categorical=True)
            margin = self.booster.predict(table, output_margin=True, validate_features=False)
        return np.asarray(margin, dtype=float) * (-1 if self.noise else 1)

    def certified_copy(self, curves: State, follow_up: float | None) -> ImportedModel:
        original, kind = self.original, type(self.original.final)
        values, rows = original.features(), original.transformed(original.frame)
        if issparse(rows) and (rows.data == 0).any():
            raise NoBoundsError(
                "xgboost is given a sparse matrix in which some zeros are numbers and others are missing. "
                "Make the pipeline's output dense, and fit it again"
            )
        splits = Splits(values, original.inputs, self._categories(rows), self.code, issparse(rows))
        if not (is_from(original.final, "xgboost") and kind.__name__ in _EXACT_TYPES):
            raise NoBoundsError(f"{kind.__name__} may compute more than its trees do")
        # An XGBRegressor predicts with the trees up to its best round, and a Booster with all.
        best = self.booster.attr("best_iteration") if self.is_wrapped else None
        state, outputs = booster_trees(self.learner, None if best is None else int(best) + 1, splits)
        if self.noise:
            state["leaf_value"] = -state["leaf_value"]
        risks = Answer("risks", self.risk, tolerance=max(float(state["rounding"]), 1e-6))
        return original.copy(outputs, state | curves, [risks], follow_up)

    def _categories(self, rows: Any) -> dict[int, list[Any]]:
        """The levels of each categorical feature, by their codes."""
        places = [index for index, kind in enumerate(self.learner["feature_types"]) if kind == "c"]
        if not isinstance(rows, pd.DataFrame):
            codes = rows.toarray() if issparse(rows) else np.asarray(rows, dtype=float)
            if places and (issparse(rows) or not np.isnan(self.code)):
                raise NoBoundsError(
                    "xgboost's own categories come in a sparse matrix, or with a missing code"
                )
            return {index: list(range(int(np.nanmax(codes[:, index])) + 1)) for index in places}
        found = {index: list(rows.iloc[:, index].cat.categories) for index in places}
        # From xgboost 3.1 on, a model knows the levels that it was trained with, and recodes others.
        booster = self.learner["gradient_booster"]
        stored = booster.get("gbtree", booster)["model"].get("cats", {}).get("enc", [])
        for index in places if stored else ():
            found[index] = _trained_levels(stored[index], found[index], rows.columns[index])
        return found


def _trained_levels(stored: dict[str, Any], given: list[Any], column: str) -> list[Any]:
    """The levels that a model has `stored` for a column, whose levels in X are those `given`."""
    if "offsets" not in stored:
        return stored["values"]
    names = _cut(bytes(byte % 256 for byte in stored["values"]), stored["offsets"])
    with suppress(UnicodeDecodeError):
        if set(given) <= set(levels := [name.decode() for name in names]):
            return levels
    # xgboost 3.1 and 3.2 count each name's characters, and then cut all names' bytes by those counts.
    given = list(map(str, given))
    if names != _cut("".join(given).encode(), np.cumsum([0, *map(len, given)])):
        raise NoBoundsError(
            f'the levels of "{column}" are not those that xgboost has stored. Give X with the categories of '
            "training, in their order"
        )
    if len(set(names)) < len(names):
        raise NoBoundsError(
            f'xgboost has stored the names of some levels of "{column}" in part, and confuses them. Give '
            "them names in ASCII or use xgboost 3.4, and fit it again"
        )
    return given


def _cut(text: bytes, offsets: Iterable[int]) -> list[bytes]:
    return [text[start:end] for start, end in pairwise(offsets)]


def _survival(curves: State, risk: Array, times: Array) -> Array:
    if "noise" not in curves:
        return proportional_survival(step_baseline(curves) if curves else NoBaseline(), risk, times)
    noise, scale = array_text(curves["noise"]), float(curves["noise_scale"])
    return accelerated_hazard(noise, scale, tensor(risk), tensor(times)).neg().exp().numpy()
