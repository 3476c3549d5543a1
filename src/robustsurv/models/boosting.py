"""Gradient-boosted trees on Cox's partial likelihood: grown by LightGBM, and kept as plain arrays."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from robustsurv.bounds.tree_sums import TreeSum
from robustsurv.bounds.trees import Trees
from robustsurv.data.splits import Cohort, Split
from robustsurv.data.timescale import TimeScale
from robustsurv.errors import DivergedError, UnsupportedError
from robustsurv.models.base import State, SurvivalModel
from robustsurv.models.options import check_choice, check_flag, check_number
from robustsurv.models.semiparametric import step_baseline, with_baseline
from robustsurv.outcomes import Array
from robustsurv.predictors.base import tensor
from robustsurv.predictors.proportional import Proportional
from robustsurv.predictors.trees import TreeScore
from robustsurv.survival.cox import CoxLoss, Ties

_MOST_CELLS = 255
_FIXED = {
    "objective": "none",
    "metric": "none",
    "verbosity": -1,
    # So that the trees depend on neither the number of cores nor a timing.
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    # Each cell is one of its bins.
    "max_bin": _MOST_CELLS + 1,
    "min_data_in_bin": 1,
    "feature_pre_filter": False,
    "use_missing": False,
}
# LightGBM draws each row on its own, and fails if it draws none.
_SMALLEST_SAMPLE = 30


class BinnedRows(NamedTuple):
    """Rows as LightGBM is given them, and their loss."""

    x: Array
    loss: CoxLoss


def cut_points(column: Array) -> Array:
    """Where a column may be split: midway between neighbouring values, or among many, at quantiles.

    LightGBM's own bins have an edge just beside 0. That is a scaled column's mean or its lowest value, so the
    slightest error would carry all the rows that lie there across it.
    """
    values = np.unique(column)
    below = np.arange(len(values) - 1)
    if len(values) > _MOST_CELLS:
        quantiles = np.quantile(column, np.arange(1, _MOST_CELLS) / _MOST_CELLS, method="inverted_cdf")
        below = np.unique(np.searchsorted(values, quantiles).clip(max=below[-1]))
    return values[below] / 2 + values[below + 1] / 2


def in_cells(x: Array, cuts: list[Array]) -> Array:
    """Each value as the number of its column's cuts that lie below it."""
    return np.column_stack([np.searchsorted(*pair) for pair in zip(cuts, x.T, strict=True)]).astype(
        np.float32
    )


def boost(
    train: BinnedRows, validation: BinnedRows | None, options: Mapping[str, Any], rounds: int, patience: int
) -> tuple[Any, Array]:
    """LightGBM's booster, and the training and validation loss after each of its trees, shape (trees, 2).

    It ends after `patience` rounds without a better validation loss. Without validation rows, that is NaN.
    """
    try:
        # Not at the top, since its wheel has no OpenMP library: it finds the one that torch has loaded.
        import lightgbm
    except OSError as error:
        raise UnsupportedError(
            f"BoostedTrees: LightGBM cannot be loaded: {error}. "
            "Install OpenMP, which is libgomp1 on Debian and libomp on macOS."
        ) from error
    options = {**_FIXED, **options}
    data = lightgbm.Dataset(train.x, params=options)
    booster = lightgbm.Booster(options, data)
    if validation is not None:
        booster.add_valid(data.create_valid(validation.x, params=options), "validation")
    losses: list[tuple[float, float]] = []
    best, stale = np.inf, 0
    for _ in range(rounds):
        with np.errstate(all="ignore"):
            booster.update(fobj=lambda scores, _: train.loss.derivatives(scores))
            own = booster.eval_train(lambda scores, _: ("loss", train.loss(scores), False))[0][2]
            held = np.nan
            if validation is not None:
                held = booster.eval_valid(lambda scores, _: ("loss", validation.loss(scores), False))[0][2]
        if not np.isfinite(own if validation is None else own + held):
            raise DivergedError(
                f"BoostedTrees diverged at tree {len(losses) + 1}. "
                f"Lower learning_rate (now {options['learning_rate']:g}), or raise alpha."
            )
        if booster.num_trees() > len(losses):  # a round whose sample offers no split adds no tree
            losses.append((own, held))
        best, stale = (held, 0) if held < best or validation is None else (best, stale + 1)
        if stale >= patience:
            break
    return booster, np.array(losses)


def as_arrays(booster: Any, count: int) -> dict[str, Array]:
    """The first `count` trees as `Trees` takes them, with the `leaf_value` of each leaf."""
    children: list[tuple[int, int]] = []
    feature, threshold, value = [], [], []

    def add(node: Mapping[str, Any]) -> int:
        index = len(children)
        children.append((index, index))
        feature.append(node.get("split_feature", 0))
        threshold.append(node.get("threshold", 0.0))
        if "leaf_value" in node:
            value.append(node["leaf_value"])
        else:
            children[index] = add(node["left_child"]), add(node["right_child"])
        return index

    roots = [add(tree["tree_structure"]) for tree in booster.dump_model(num_iteration=count)["tree_info"]]
    whole = {"roots": roots, "children": children, "feature": feature}
    arrays = {name: np.array(items, dtype=np.int32) for name, items in whole.items()}
    return arrays | {
        "threshold": np.array(threshold, dtype=float),
        "leaf_value": np.array(value, dtype=float),
    }


@dataclass(kw_only=True, repr=False, eq=False)
class BoostedTrees(SurvivalModel):
    """Proportional hazards from gradient-boosted trees.

    ``H(t | x) = H0(t) exp(g(x))``, where g is a sum of trees boosted on Cox's partial likelihood.
    LightGBM grows the trees, on one thread. The baseline is Breslow's, and risk is g.

    Each tree is a Newton step on the partial likelihood. A split lies midway between two neighbouring
    training values, at up to 254 places per column. A seed always gives the same model, and the saved model
    predicts without LightGBM. Trees have no gradients, so ``fgsm`` does not apply.

    To bound a patient's risk, each tree is assigned to the first column on which that patient could go either
    way. The trees of one column are added before that column's best and worst value are taken. Below a split
    on a second such column, a tree counts with its best or worst reachable leaf. So the bounds are exact for
    ``max_depth=1``, for a single tree, and where only one number moves. Each allowed change of categories is
    bounded on its own. If there are more than 128, they are treated as in `RandomSurvivalForest`, and so is a
    category that follows a moving number.

    Args:
        n_estimators: The most trees. Those up to the best partial likelihood on the validation rows are kept.
        learning_rate: The share of each tree's Newton step that is taken.
        max_depth: At 1 the log-hazard is additive, and its bounds are exact.
        min_samples_leaf: LightGBM's ``min_data_in_leaf``, which counts rows by their share of the Hessian.
        subsample: The share of the rows that each tree sees, but about 30 rows at least.
        max_features: The share of the encoded columns that each split chooses from.
        random_thresholds: Whether a split tries one random threshold per column. That makes g smoother.
        alpha: The ridge penalty on the leaves' values.
        ties: The rule for events at the same time: ``"efron"`` or ``"breslow"``.
        patience: Growing ends after so many trees without a better validation loss.
        validation_share: The share of patients that is held out for this, if no validation rows are given. At
            0 all rows are then trained on, and every tree is kept.

    Example:
        >>> from robustsurv import Threat
        >>> from robustsurv.data.simulation import simulate
        >>> from robustsurv.models import BoostedTrees
        >>> cohort = simulate(200)
        >>> model = BoostedTrees(n_estimators=10, max_depth=1).fit(cohort.X, cohort.y)
        >>> low, high = model.risk_bounds(cohort.X, Threat(eps=0.1, category_changes=1))
        >>> print((low <= high).all())
        True
    """

    n_estimators: int = 1000
    learning_rate: float = 0.05
    max_depth: int = 2
    min_samples_leaf: int = 10
    subsample: float = 0.5
    max_features: float = 0.5
    random_thresholds: bool = False
    alpha: float = 5.0
    ties: Ties = "efron"
    patience: int = 50
    validation_share: float = 0.2

    def check_options(self) -> None:
        super().check_options()
        check_number(self, "n_estimators", least=1, whole=True)
        check_number(self, "learning_rate", least=1e-12, most=1)
        check_number(self, "max_depth", least=1, most=12, whole=True)
        check_number(self, "min_samples_leaf", least=1, most=1e9, whole=True)
        check_number(self, "subsample", least=0.01, most=1)
        check_number(self, "max_features", least=1e-6, most=1)
        check_flag(self, "random_thresholds")
        check_number(self, "alpha")
        check_choice(self, "ties", ("efron", "breslow"))
        check_number(self, "patience", least=1, whole=True)
        check_number(self, "validation_share", most=0.9)

    def _held_out_share(self) -> float:
        return self.validation_share

    def _fit_one(self, split: Split, seed: int) -> State:
        scale = TimeScale.of(split.train.outcomes, split.train.weight)
        cuts = [cut_points(column) for column in split.x.T]
        state = self._grow(split, cuts, seed) if any(map(len, cuts)) else _one_leaf()
        return with_baseline(state, split, scale, tensor(_tree_sum(state)(split.x)))

    def _grow(self, split: Split, cuts: list[Array], seed: int) -> State:
        def rows(cohort: Cohort, x: Array) -> BinnedRows:
            return BinnedRows(in_cells(x, cuts), CoxLoss(cohort.outcomes, cohort.weight, self.ties))

        held = split.validation
        validation = None if held is None else rows(held, split.preprocessor.transform(held.frame))
        options = self._lightgbm_options(len(split.train), seed)
        if len(cuts) > len(split.train) and not self.random_thresholds:
            # Looking for columns to bundle then takes a fifth of the fit, and changes no tree.
            options["enable_bundle"] = False
        booster, losses = boost(
            rows(split.train, split.x), validation, options, self.n_estimators, self.patience
        )
        kept = len(losses) if held is None else losses[:, 1].argmin() + 1
        state = as_arrays(booster, int(kept))
        # LightGBM's thresholds lie between the numbers of two cells, and so stand for the cut between those.
        splits = state["children"][:, 0] != np.arange(len(state["children"]))
        first = np.cumsum([0, *map(len, cuts)])[state["feature"][splits]]
        state["threshold"][splits] = np.concatenate(cuts)[first + state["threshold"][splits].astype(int)]
        training_loss, validation_loss = losses.T.copy()
        return state | {
            "training_loss": training_loss,
            "validation_loss": validation_loss,
            "best_epoch": np.array(kept),
        }

    def _lightgbm_options(self, rows: int, seed: int) -> dict[str, Any]:
        return {
            "learning_rate": float(self.learning_rate),
            "max_depth": int(self.max_depth),
            "num_leaves": 2 ** int(self.max_depth),
            "min_data_in_leaf": int(self.min_samples_leaf),
            "bagging_fraction": min(max(float(self.subsample), _SMALLEST_SAMPLE / rows), 1.0),
            "bagging_freq": 1,
            "feature_fraction_bynode": float(self.max_features),
            "extra_trees": bool(self.random_thresholds),
            "lambda_l2": float(self.alpha),
            # Binning must see every row, or a rare cell would share a bin.
            "bin_construct_sample_cnt": rows,
            "seed": int(np.random.default_rng(seed).integers(2**31)),
        }

    def _predictor(self, state: State) -> Proportional:
        return Proportional(TreeScore(_tree_sum(state)), step_baseline(state))


def _tree_sum(state: State) -> TreeSum:
    return TreeSum(Trees.of(state), state["leaf_value"])


def _one_leaf() -> State:
    """The log-hazard 0, for rows that are all alike. LightGBM refuses those."""
    whole = {name: np.zeros(1, dtype=np.int32) for name in ("roots", "feature")}
    return whole | {
        "children": np.zeros((1, 2), np.int32),
        "threshold": np.zeros(1),
        "leaf_value": np.zeros(1),
    }
