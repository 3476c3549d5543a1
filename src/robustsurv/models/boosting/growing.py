"""Growing the trees with LightGBM, and reading them as plain arrays."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from robustsurv.errors import DivergedError, UnsupportedError
from robustsurv.outcomes import Array
from robustsurv.survival.cox import CoxLoss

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


class Rows(NamedTuple):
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
    train: Rows, validation: Rows | None, options: Mapping[str, Any], rounds: int, patience: int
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
