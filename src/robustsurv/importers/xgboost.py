"""`from_xgboost`: a fitted model with a survival objective, whose trees are read from xgboost's JSON."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from robustsurv.archive import text_array
from robustsurv.bounds.formula_trees import FAR
from robustsurv.bounds.formulas.expression import SINGLE, Expression
from robustsurv.bounds.trees import exact_thresholds
from robustsurv.errors import InputError, NoBoundsError, UnsupportedError
from robustsurv.importers.base import ImportedModel, breslow_baseline, linked_survival
from robustsurv.importers.checking import Answer
from robustsurv.importers.pipelines.features import is_from
from robustsurv.importers.pipelines.inputs import Inputs, Recorded, Value
from robustsurv.importers.pipelines.model import NoBaseline
from robustsurv.importers.pipelines.original import OriginalPipeline
from robustsurv.importers.pipelines.trees import Nodes, joined
from robustsurv.importers.searched import fall_back
from robustsurv.models.base import State
from robustsurv.outcomes import Array, check_aligned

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

    xgboost 3.1 and 3.2 store only a part of some levels that are not ASCII. A model in which two of them
    cannot be told apart has no certificate, so rename them or use xgboost 3.4.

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
    original = OriginalPipeline("from_xgboost", model, X, lambda final: getattr(final, "feature_names", None))
    boosted = _Boosted(original, missing)
    baseline, follow_up = breslow_baseline("from_xgboost", original.frame, y, original.answered(boosted.risk))
    curves = boosted.noise or baseline
    try:
        return boosted.certified_copy(curves, follow_up)
    except NoBoundsError as reason:
        return fall_back(
            "from_xgboost",
            str(reason),
            partial(linked_survival, boosted.risk, curves, NoBaseline()),
            original.rows,
            risk=boosted.risk,
            categories=list(original.inputs.levels),
            follow_up=follow_up,
        )


class _Boosted:
    """The final step of an `original`."""

    def __init__(self, original: OriginalPipeline, missing: float | None) -> None:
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
        splits = _Splits(values, original.inputs, self._categories(rows), self.code, issparse(rows))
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


class _Splits:
    """Restates each split as a threshold on one of the `features`, which grow as splits need them.

    Args:
        values: What the booster takes.
        categories: For each categorical one, its levels in the order of their codes.
        code: The number that stands for a missing value, beside NaN.
        sparse: Whether the booster is given a sparse matrix, in which 0 is missing as well.
    """

    def __init__(
        self,
        values: Sequence[Value],
        inputs: Inputs,
        categories: Mapping[int, Sequence[Any]],
        code: float,
        sparse: bool,
    ) -> None:
        self.values, self.inputs, self.categories = values, inputs, categories
        self.code, self.sparse = code, sparse
        self.features: list[Expression] = []
        self._places: dict[object, int] = {}
        for index in range(len(values)):
            # So that a Threat can name a column that no tree uses.
            self.of_levels(index, ()) if index in categories else self.of_number(index, False)

    def of_levels(self, index: int, right: tuple[int, ...]) -> int:
        """The place of a feature that is 1 for the codes that go `right`, and 0 for the others."""

        def make() -> Expression:
            table = np.isin(np.arange(len(self.categories[index])), right)[:, None].astype(float)
            return self.inputs.looked_up(self.values[index], self.categories[index], table, None)[0]

        return self._place((index, right), make)

    def of_number(self, index: int, missing_left: bool) -> int:
        """Where a number meets a code for a missing value, it is sent far off to that value's side."""
        if np.isnan(self.code) and not self.sparse:
            return self._place(index, lambda: self.inputs.number(self.values[index]))

        def make() -> Expression:
            value = self.inputs.number(given := self.values[index])
            # A code of 0 is mostly there to make a table sparse, so those zeros may be measurements.
            if isinstance(given, Recorded) and np.nan_to_num(self.code):
                self.inputs.codes.add((given.column, self.code))
            stretches: list[tuple[Any, Any]] = [(np.nextafter(0, -1), 0.0)] if self.sparse else []
            if not np.isnan(self.code):
                code = np.array(np.float32(self.code), dtype=float)
                stretches.append((exact_thresholds(code, True, True), exact_thresholds(code, True)))
            result = value
            for below, last in stretches:
                gone = (value > float(below)) * (value <= float(last))
                result = result + (-10 * FAR if missing_left else 10 * FAR) * gone
            return result

        return self._place((index, missing_left), make)

    def _place(self, key: object, make: Callable[[], Expression]) -> int:
        if key not in self._places:
            self._places[key] = len(self.features)
            self.features.append(make())
        return self._places[key]


def booster_trees(
    learner: Mapping[str, Any], rounds: int | None, splits: _Splits
) -> tuple[State, list[Expression]]:
    """The first `rounds` of trees, whose sum is xgboost's margin, and the features that they split on."""
    booster = learner["gradient_booster"]
    if booster["name"] not in ("gbtree", "dart"):
        raise NoBoundsError(f'the booster "{booster["name"]}" is not among those that have bounds')
    model = booster.get("gbtree", booster)["model"]
    trees = model["trees"][: None if rounds is None else model["iteration_indptr"][rounds]]
    # Dart's weights lie beside the model up to xgboost 3.2, and inside it in 3.4.
    weights = booster.get("weight_drop") or model.get("weight_drop") or np.ones(len(trees))
    # Both objectives store the start as a time or a hazard ratio. It becomes a tree of one leaf.
    start = np.log(np.float32(learner["learner_model_param"]["base_score"].strip("[]")), dtype=float)
    nodes, values = [Nodes(*np.full((5, 1), -1))], [np.array([start])]
    for tree, weight in zip(trees, weights, strict=False):
        nodes.append(_nodes(tree, splits))
        values.append(weight * nodes[-1].threshold[nodes[-1].left < 0])
    state, features = joined(nodes, splits.features, strict=True)
    # xgboost adds in float32, where each partial sum can be off by half a last place. Dart also adds the
    # start to each tree, and takes it off again.
    largest = np.array([np.abs(each).max() for each in values])
    sizes = largest.cumsum().sum() + 2 * largest.sum() + 1
    sizes += 2 * abs(start) * len(trees) * (booster["name"] == "dart" or "weight_drop" in model)
    return state | {"leaf_value": np.concatenate(values), "rounding": np.array(SINGLE / 2 * sizes)}, features


def _nodes(tree: Mapping[str, Any], splits: _Splits) -> Nodes:
    """A leaf's value stands in place of its threshold."""
    left, feature = np.array(tree["left_children"]), np.array(tree["split_indices"])
    threshold = np.array(tree["split_conditions"], dtype=np.float32).astype(float)
    stored = zip(tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"], strict=True)
    right = {node: tuple(tree["categories"][start : start + size]) for node, start, size in stored}
    for node in np.flatnonzero(left >= 0):
        index = int(feature[node])
        if tree["split_type"][node]:
            feature[node], threshold[node] = splits.of_levels(index, right.get(node, ())), 0.5
        else:
            feature[node] = splits.of_number(index, bool(tree["default_left"][node]))
    return Nodes(left, np.array(tree["right_children"]), feature, threshold, np.array(tree["default_left"]))
