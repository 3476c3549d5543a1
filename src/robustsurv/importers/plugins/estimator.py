"""Any estimator in scikit-survival's style, behind our preprocessing. `models.build` wraps one.

Once fitted, it predicts through a checked copy if it has one, and is called as it is otherwise.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from typing import Any, ClassVar, NoReturn, Self

import numpy as np
import torch
from sklearn import config_context
from sklearn.pipeline import Pipeline
from torch import Tensor

from robustsurv.archive import array_text, prefixed, text_array, under
from robustsurv.bounds.boxes import padded
from robustsurv.bounds.formulas.formula import Formula
from robustsurv.bounds.output import Bounder
from robustsurv.bounds.region import Region
from robustsurv.data.splits import Split
from robustsurv.data.timescale import with_positive_times
from robustsurv.errors import FunctionError, InputError, NoBoundsError, UnsupportedError
from robustsurv.forecast import Band, Forecast
from robustsurv.importers.outside import OutsidePredictor, Survival, curves_follow_risk
from robustsurv.importers.pipelines.features import LINEAR_SCALERS, is_from, steps_of, unwrapped
from robustsurv.importers.pipelines.model import copied_predictor
from robustsurv.importers.pipelines.original import OriginalPipeline
from robustsurv.importers.plugins.construction import is_instance, options_of, unfitted
from robustsurv.importers.scikit_survival import certified_copy, read_curves
from robustsurv.models.base import State, SurvivalModel
from robustsurv.outcomes import Array
from robustsurv.predictors.base import Predictor, rounded, tensor
from robustsurv.randomness import seeded_globals
from robustsurv.signatures import Keywords, described, name_of

_CHECKED_ROWS = 500
_ROUNDING = 1e-6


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

    def _fit_one(self, split: Split, seed: int) -> dict[str, Any]:
        seed = int(seed)  # `random.seed` takes none of NumPy's integers
        train, estimator = split.train, self._unfitted(seed)
        y, name = with_positive_times(train.outcomes).structured(), name_of(estimator)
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
            "last": np.array(y["time"].max()),
            "seed": np.array(seed),
        }
        try:
            with seeded_globals(seed):
                return state | prefixed("copy", _copy_of(estimator, split.x, columns))
        except NoBoundsError as reason:
            state["reason"] = text_array(str(reason))
        ordered = _FittedEstimator(state).is_ordered_by_risk(split.x[:: len(y) // _CHECKED_ROWS + 1])
        return state | {"ordered": np.array(ordered)}

    def _predictor(self, state: dict[str, Any]) -> Predictor:
        if copied := under("copy", state):
            return _CopiedPredictor(copied_predictor(copied))
        return _FittedEstimator(state).predictor()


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


def _copy_of(estimator: Any, x: Array, columns: Array) -> State:
    """The copy of an estimator that was fitted on these `columns` of the encoded rows `x`.

    Raises:
        NoBoundsError: With the reason, if there is none.
    """
    try:
        model = certified_copy(OriginalPipeline("The importer", estimator, x.take(columns, axis=1)))
    except NoBoundsError:
        raise
    except (UnsupportedError, InputError) as error:
        raise NoBoundsError("it could not be copied so that the copy predicts as it does") from error
    if model.preprocessor_.levels_:
        raise NoBoundsError("it takes encoded columns as categories, so a moved value is none that it knows")
    state = dict(model.state_)
    for name in state.keys() & {"formula", "additive"}:
        formula = Formula.from_array(state[name])
        steps = (
            step._replace(constants=(int(columns[step.constants[0]]),))
            if step.operation == "column"
            else step
            for step in formula.steps
        )
        state[name] = replace(formula, steps=tuple(steps)).as_array()
    for name in state.keys() & {"times", "baseline_times"}:
        state[name] = _from_the_start(state[name])
    return state


@dataclass(frozen=True)
class _CopiedPredictor(Predictor):
    """A copy that reads standardised rows, whose last bits depend on how they were encoded."""

    copy: Predictor

    @property
    def has_gradients(self) -> bool:  # type: ignore[override]
        return self.copy.has_gradients

    @property
    def ordered_by_risk(self) -> bool:  # type: ignore[override]
        return self.copy.ordered_by_risk

    @property
    def step_times(self) -> Array | None:
        return self.copy.step_times

    @property
    def steps_are_chances(self) -> bool:
        return self.copy.steps_are_chances

    def risk(self, x: Tensor) -> Tensor:
        return self.copy.risk(x)

    def cumulative_hazard(self, x: Tensor, times: Tensor) -> Tensor:
        return self.copy.cumulative_hazard(x, times)

    def forecast(self, x: Tensor) -> Forecast:
        return self.copy.forecast(x)

    def band(self, region: Region, bounder: Bounder) -> Band:
        lower, upper = map(torch.from_numpy, padded(region.x.numpy(), *(end.numpy() for end in region.box)))
        return self.copy.band(replace(region, below=region.x - lower, above=upper - region.x), bounder)


class _FittedEstimator:
    """The estimator in an `OutsideModel`'s state, to be called as it is. Each call is seeded."""

    def __init__(self, state: dict[str, Any]) -> None:
        self.state, self.estimator = state, state["estimator"]
        self.transformers, self.final, _ = unwrapped(self.estimator)
        self.times = np.zeros(0)
        with suppress(ValueError):  # as Coxnet refuses without a baseline
            self.times = np.asarray(getattr(self.final, "unique_times_", ()), dtype=float)
        self.method = getattr(self.final, "predict_survival_function", None)
        offers_array = self.method is not None and "return_array" in Keywords.of(self.method).names
        self.options = {"return_array": True} if offers_array and len(self.times) else {}

    def predictor(self) -> OutsidePredictor:
        # scikit-survival's proportional-hazards models keep Breslow's baseline under these names.
        is_breslow = any(getattr(self.final, name, None) for name in ("_baseline_model", "_baseline_models"))
        return OutsidePredictor(
            place=name_of(self.estimator),
            risk_name="predict",
            curves_name="predict_survival_function",
            table=partial(np.take, indices=self.state["columns"], axis=1),
            own_risk=self._risk,
            curves=self._curves,
            rounding=_ROUNDING,
            may_rise=True,
            ordered_by_risk=bool(self.state.get("ordered")),
            why_no_bounds=array_text(self.state["reason"]) if "reason" in self.state else "",
            step_times=_from_the_start(self.times) if self.options else None,
            steps_are_chances=is_breslow,
        )

    def is_ordered_by_risk(self, x: Array) -> bool:
        """Whether its curves, if it has any, follow its risks on these encoded rows."""
        predictor, times = self.predictor(), np.linspace(0, float(self.state["last"]), 65)[1:]
        risk = rounded(predictor.risk(tensor(x)))
        try:
            return curves_follow_risk(risk, self._curves(predictor.table(x))(times))
        except UnsupportedError:
            return True

    def _risk(self, rows: Array) -> Array:
        sign = 1 if _predicts_risks(self.final) else -1
        return sign * np.asarray(self._call(self.estimator.predict, rows), dtype=float)

    def _curves(self, rows: Array) -> Survival:
        """They are flat after the longest training time."""
        name, count = name_of(self.final), len(rows)
        if self.method is None:
            raise UnsupportedError(f"{name} gives only risks: it has no survival curves.")
        for transformer in self.transformers:
            rows = self._call(transformer.transform, rows)
        try:
            curves = self._call(self.method, rows, **self.options)
        except (ValueError, NotImplementedError) as error:  # as scikit-survival refuses without a baseline
            raise UnsupportedError(f"{name} gives no survival curves: {error}") from error
        if isinstance(curves, np.ndarray) and curves.shape == (count, len(self.times)):
            # As scikit-survival's `StepFunction`, which has its first value also before its first time.
            return lambda times: curves[:, (np.searchsorted(self.times, times, side="right") - 1).clip(min=0)]
        if np.ndim(curves) != 1 or len(curves) != count or not all(map(callable, curves)):
            raise FunctionError(
                f"{name}.predict_survival_function must give one function of time per row, or an array with "
                "a column for each time in the estimator's unique_times_."
            )
        return lambda times: self._call(read_curves, curves, times, float(self.state["last"]))

    def _call(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        # Encoded rows are finite, and a forest would check that again for each tree.
        with seeded_globals(int(self.state["seed"])), config_context(assume_finite=True):
            return function(*arguments, **options)


def _predicts_risks(final: Any) -> bool:
    """False where `predict` gives times, which scikit-survival marks. A stack predicts as its last member."""
    if hasattr(final, "final_estimator_") and not hasattr(final, "_predict_risk_score"):
        return _predicts_risks(unwrapped(final.final_estimator_).final)
    return bool(getattr(final, "_predict_risk_score", True))


def _from_the_start(times: Array) -> Array:
    """The times of steps, for curves that have their first value from time 0 on, as scikit-survival's do."""
    return np.append(np.finfo(float).tiny, times[1:])
