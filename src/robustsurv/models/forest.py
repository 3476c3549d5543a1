"""The random survival forest."""

from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any, Literal

import numpy as np

from robustsurv.bounds.forests import EncodedFeatures
from robustsurv.bounds.trees import Trees
from robustsurv.data.splits import Split
from robustsurv.data.timescale import TimeScale
from robustsurv.errors import InputError
from robustsurv.models.base import State, SurvivalModel
from robustsurv.models.options import check_choice, check_number
from robustsurv.outcomes import Array, Outcomes
from robustsurv.predictors.trees import Forest, LeafCurves


@dataclass(kw_only=True, repr=False, eq=False)
class RandomSurvivalForest(SurvivalModel):
    """The mean Kaplan-Meier curve of log-rank trees (Ishwaran et al., 2008), grown by scikit-survival.

    Risk is minus the restricted mean survival time. Sample weights act on each tree's bootstrap sample.

    The bounds take each tree's best and worst reachable leaf. They treat a change of category as freeing
    every indicator of the columns that may change, which is sound but loose. Trees have no gradients, so
    ``fgsm`` does not apply.

    Args:
        n_estimators: The number of trees.
        max_depth: The most splits from a root to a leaf. None sets no limit.
        min_samples_leaf: By default a quarter of the square root of the rows, and at least 5.
        max_features: How many encoded columns each split chooses from: ``"sqrt"``, ``"log2"``, a count, a
            share, or None for all.
        time_points: With up to this many distinct event times, the curves equal scikit-survival's. With more,
            each event first moves up to the next of this many quantiles, which bounds the memory.

    Example:
        >>> from robustsurv.data.simulation import simulate
        >>> from robustsurv.models import RandomSurvivalForest
        >>> cohort = simulate(200)
        >>> RandomSurvivalForest(n_estimators=5, max_depth=3).fit(cohort.X, cohort.y).abilities
        ('bounds',)
    """

    n_estimators: int = 100
    max_depth: int | None = None
    min_samples_leaf: int | None = None
    max_features: Literal["sqrt", "log2"] | int | float | None = "sqrt"
    time_points: int = 128

    def check_options(self) -> None:
        super().check_options()
        check_number(self, "n_estimators", least=1, whole=True)
        check_number(self, "max_depth", least=1, whole=True, optional=True)
        check_number(self, "min_samples_leaf", least=1, whole=True, optional=True)
        check_number(self, "time_points", least=2, whole=True)
        if isinstance(self.max_features, str):
            check_choice(self, "max_features", ("sqrt", "log2"))
        elif isinstance(self.max_features, Integral):
            check_number(self, "max_features", least=1, whole=True)
        else:
            check_number(self, "max_features", least=1e-6, most=1, optional=True)

    def _fit_one(self, split: Split, seed: int) -> State:
        # Loading and predicting need no scikit-survival, which is slow to import.
        from sksurv import ensemble

        train = split.train
        if isinstance(self.max_features, Integral) and self.max_features > split.x.shape[1]:
            raise InputError(
                f"{type(self).__name__}: max_features is {self.max_features}, but there are only "
                f"{split.x.shape[1]} encoded columns. Lower it, or give a share such as 0.5."
            )
        scale = TimeScale.of(train.outcomes, train.weight)
        outcomes = Outcomes(scale.positive(train.outcomes.time), train.outcomes.event)
        forest = ensemble.RandomSurvivalForest(
            n_estimators=self.n_estimators,
            max_depth=self.max_depth,
            min_samples_leaf=self.min_samples_leaf or max(round(len(train) ** 0.5 / 4), 5),
            max_features=self.max_features,
            random_state=seed,
        )
        weight = train.weight / train.weight.mean() if np.ptp(train.weight) else None
        forest.fit(split.x, coarsen(outcomes, self.time_points).structured(), sample_weight=weight)
        own = {"horizon": scale.horizon(train.outcomes), "min_samples_leaf": forest.min_samples_leaf}
        return _as_arrays(forest) | {name: np.array(value) for name, value in own.items()}

    def _predictor(self, state: State) -> Forest:
        trees, times, horizon = Trees.of(state, single=True), state["times"], float(state["horizon"])
        # The times are few, so every curve is held whole.
        curves = LeafCurves.of(trees, state)(np.arange(1 + len(times)))
        lengths = np.diff(np.minimum([0, *times, np.inf], horizon))
        risk = -(curves @ lengths[:, None]) / horizon
        return Forest(EncodedFeatures(), trees, times, risk, partial(np.take, curves, axis=1))


def coarsen(outcomes: Outcomes, points: int) -> Outcomes:
    """The outcomes on a grid of at most `points` event times, with equal shares of events between them.

    An event moves up to the next grid time. A censored row is at risk in a step if it outlasts that
    step's median event. If there are no more than `points` event times, no risk set changes.
    """
    events = np.sort(outcomes.time[outcomes.event])
    grid = np.unique(events)
    if len(grid) > points:
        grid = np.unique(np.quantile(events, np.arange(1, points + 1) / points, method="inverted_cdf"))
    ends = np.searchsorted(events, grid, side="right")
    medians = events[(np.append(0, ends[:-1]) + ends) // 2]
    steps = np.where(
        outcomes.event,
        np.searchsorted(grid, outcomes.time) + 1,
        np.searchsorted(medians, outcomes.time, side="right"),
    )
    return Outcomes(np.append(0, grid)[steps], outcomes.event)


def _as_arrays(forest: Any) -> State:
    """The nodes, and each leaf's curve as its few steps."""
    trees = [estimator.tree_ for estimator in forest.estimators_]
    roots = np.cumsum([0] + [tree.node_count for tree in trees[:-1]])
    children: list[Array] = []
    for root, tree in zip(roots, trees, strict=True):
        pairs = np.column_stack([tree.children_left, tree.children_right])
        children.append(root + np.where(pairs < 0, np.arange(tree.node_count)[:, None], pairs))
    curves = np.vstack([tree.value[tree.children_left < 0, :, 1] for tree in trees])[:, forest.is_event_time_]
    leaf, time = np.nonzero(np.diff(curves, prepend=1))
    return {
        "roots": roots,
        "children": np.vstack(children).astype(np.int32),
        "feature": np.concatenate([tree.feature for tree in trees]).clip(0).astype(np.int32),
        "threshold": np.concatenate([tree.threshold for tree in trees]),
        "times": forest.unique_times_[forest.is_event_time_],
        "step_leaf": leaf.astype(np.int32),
        "step_time": time.astype(np.int32),
        "step_survival": curves[leaf, time],
    }
