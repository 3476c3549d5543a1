"""Gradient-boosted trees for proportional hazards."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from robustsurv.data.splits import Cohort, Split
from robustsurv.data.timescale import TimeScale
from robustsurv.models.base import State, SurvivalModel
from robustsurv.models.boosting.growing import Rows, as_arrays, boost, cut_points, in_cells
from robustsurv.models.boosting.predictor import BoostedHazard
from robustsurv.models.semiparametric import step_baseline, with_baseline
from robustsurv.models.shared.options import check_choice, check_flag, check_number
from robustsurv.outcomes import Array
from robustsurv.predictors.base import tensor
from robustsurv.predictors.tree_sum import TreeSum
from robustsurv.predictors.trees import Trees
from robustsurv.survival.cox import CoxLoss, Ties

# LightGBM draws each row on its own, and fails if it draws none.
_SMALLEST_SAMPLE = 30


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

    def _fit(self, splits: Sequence[Split], seeds: Sequence[int]) -> list[State]:
        return [self._fit_one(split, seed) for split, seed in zip(splits, seeds, strict=True)]

    def _fit_one(self, split: Split, seed: int) -> State:
        scale = TimeScale.of(split.train.outcomes, split.train.weight)
        cuts = [cut_points(column) for column in split.x.T]
        state = self._grow(split, cuts, seed) if any(map(len, cuts)) else _one_leaf()
        return with_baseline(state, split, scale, tensor(_tree_sum(state)(split.x)))

    def _grow(self, split: Split, cuts: list[Array], seed: int) -> State:
        def rows(cohort: Cohort, x: Array) -> Rows:
            return Rows(in_cells(x, cuts), CoxLoss(cohort.outcomes, cohort.weight, self.ties))

        held = split.validation
        validation = None if held is None else rows(held, split.preprocessor.transform(held.frame))
        options = self._lightgbm_options(len(split.train), seed)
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

    def _predictor(self, state: State) -> BoostedHazard:
        return BoostedHazard(_tree_sum(state), step_baseline(state))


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
