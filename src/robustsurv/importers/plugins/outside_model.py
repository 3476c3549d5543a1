"""Any estimator in scikit-survival's style, behind our preprocessing. `building.build` wraps one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any, ClassVar, NoReturn, Self

import numpy as np
from sklearn.pipeline import Pipeline

from robustsurv.archive import array_text, prefixed, text_array, under
from robustsurv.data.splits import Split
from robustsurv.data.timescale import TimeScale
from robustsurv.errors import InputError, NoBoundsError, UnsupportedError
from robustsurv.importers.plugins.outside_building import is_instance, options_of, unfitted
from robustsurv.importers.plugins.outside_copy import CopiedPredictor, copy_of
from robustsurv.importers.plugins.outside_predictor import OutsidePredictor
from robustsurv.importers.plugins.pipelines import LINEAR_SCALERS, is_from, steps_of
from robustsurv.models.base import SurvivalModel
from robustsurv.outcomes import Array, Outcomes
from robustsurv.predictors.base import Predictor, tensor
from robustsurv.randomness import seeded_globals
from robustsurv.signatures import Keywords, described, name_of

_CHECKED_ROWS = 500


@dataclass(kw_only=True, repr=False, eq=False)
class OutsideModel(SurvivalModel):
    """An estimator in scikit-survival's style, fitted on the encoded rows.

    It has bounds if `from_sksurv` could certify it, and then predicts through that copy.

    Args:
        estimator: An instance, a class, or a function of keyword options that gives an instance.
        estimator_options: Its own options. `set_params` reaches each, as in ``estimator__max_depth``.

    Attributes:
        estimator_: The fitted copy.
    """

    estimator: Any = None
    estimator_options: dict[str, Any] | None = None

    needs_pickle: ClassVar[bool] = True

    @property
    def estimator_(self) -> Any:
        return self.state_["estimator"]

    def check_options(self) -> None:
        super().check_options()
        self._unfitted(0)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The options by name. `deep` adds the estimator's, which need not have a `get_params` of its own."""
        inner = self._parts()["estimator"].defaults if deep else {}
        return super().get_params(deep=False) | {f"estimator__{name}": v for name, v in inner.items()}

    def save(self, path: str | PathLike[str]) -> NoReturn:
        raise UnsupportedError(
            f"{name_of(self.estimator)} cannot be saved: only a pickle can hold an outside estimator, and "
            "robustsurv.load runs none. Keep the code that fits it, or pickle the model yourself."
        )

    def __sklearn_clone__(self) -> Self:
        return replace(self)  # the estimator is copied for each fit, and never changed

    def _describe(self) -> str:
        return described(type(self.estimator) if is_instance(self.estimator) else self.estimator)

    def _parts(self) -> dict[str, Keywords]:
        """Open, as a pipeline's options depend on its steps. `check_options` refuses unknown ones."""
        source = self.estimator
        present = options_of(source) if is_instance(source) else Keywords.of(source).defaults
        return {
            "estimator": Keywords(name_of(source), {**present, **(self.estimator_options or {})}, (), True)
        }

    def _set_part(self, part: str, options: Mapping[str, Any]) -> None:
        self.estimator_options = {**(self.estimator_options or {}), **options}

    def _unfitted(self, seed: int) -> Any:
        return unfitted(self.estimator, self.estimator_options or {}, seed)

    def _fit(self, splits: Sequence[Split], seeds: Sequence[int]) -> list[dict[str, Any]]:
        return [self._fit_one(split, int(seed)) for split, seed in zip(splits, seeds, strict=True)]

    def _fit_one(self, split: Split, seed: int) -> dict[str, Any]:
        train, estimator = split.train, self._unfitted(seed)
        time = TimeScale.of(train.outcomes, train.weight).positive(train.outcomes.time)
        y, name = Outcomes(time, train.outcomes.event).structured(), name_of(estimator)
        columns = _independent(split.x) if _needs_full_rank(estimator) else np.arange(split.x.shape[1])
        weights = {}
        if np.ptp(train.weight):
            if (key := _weight_key(estimator)) is None:
                raise UnsupportedError(
                    f"{name} takes no sample_weight, and the rows' weights differ. Fit it without weights, "
                    "or use a model that takes them, such as robustsurv.models.Cox."
                )
            weights[key] = train.weight.copy()
        try:
            with seeded_globals(seed):
                estimator.fit(split.x.take(columns, axis=1), y, **weights)
        except (ValueError, TypeError, ArithmeticError) as error:
            raise InputError(
                f"{name} could not be fitted on an array of {len(y)} rows and {len(columns)} encoded "
                f"columns, with outcomes as scikit-survival takes them: {error}"
            ) from error
        if not hasattr(estimator, "predict"):
            raise InputError(
                f"The fitted {name} cannot predict. End a pipeline in a model, and refit a search."
            )
        state = {
            "estimator": estimator,
            "columns": columns,
            "last": np.array(time.max()),
            "seed": np.array(seed),
        }
        try:
            with seeded_globals(seed):
                return state | prefixed("copy", copy_of(estimator, split.x, columns))
        except NoBoundsError as reason:
            state["reason"] = text_array(str(reason))
        some = tensor(split.x[:: len(y) // _CHECKED_ROWS + 1])
        ordered = _called(state | {"ordered": False}).curves_follow_risk(some)
        return state | {"ordered": np.array(ordered)}

    def _predictor(self, state: dict[str, Any]) -> Predictor:
        return CopiedPredictor.of(copied) if (copied := under("copy", state)) else _called(state)


def _called(state: dict[str, Any]) -> OutsidePredictor:
    numbers = float(state["last"]), int(state["seed"]), bool(state["ordered"])
    predictor = OutsidePredictor(state["estimator"], state["columns"], *numbers)
    if "reason" in state:
        predictor.why_no_bounds = array_text(state["reason"])
    return predictor


def _weight_key(estimator: Any) -> str | None:
    """The keyword of `fit` that carries the weights to the final estimator."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return (key := _weight_key(last)) and f"{name}__{key}"
    keywords = Keywords.of(estimator.fit)
    if "sample_weight" in keywords.names:
        return "sample_weight"
    # An open `fit` may ignore what it is given, unless it hands that on, as a search does.
    return _weight_key(estimator.estimator) if keywords.open and hasattr(estimator, "estimator") else None


def _needs_full_rank(estimator: Any) -> bool:
    """Cox's model without a penalty has no one solution on a column per level. Rounding would pick it."""
    *scalers, last = steps_of(estimator)
    is_cox = is_from(last, "sksurv") and type(last).__name__ == "CoxPHSurvivalAnalysis"
    return (
        is_cox and np.array_equal(last.alpha, 0) and all(isinstance(step, LINEAR_SCALERS) for step in scalers)
    )


def _independent(x: Array) -> Array:
    """The columns that do not follow from a constant and the later ones. So first levels are references."""
    basis, kept = np.full((len(x), 1), len(x) ** -0.5), []
    for column in reversed(range(x.shape[1])):
        rest = x[:, column] - basis @ (basis.T @ x[:, column])
        if (length := np.linalg.norm(rest)) > 1e-7 * np.linalg.norm(x[:, column]):
            basis = np.column_stack([basis, rest / length])
            kept.append(column)
    return np.array(kept[::-1], dtype=int)
