"""Looking inside scikit-learn's pipelines and searches."""

from typing import Any, NamedTuple

from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler

LINEAR_SCALERS = (StandardScaler, MinMaxScaler, MaxAbsScaler, RobustScaler)


class Parts(NamedTuple):
    """`strangers` are pipelines and searches of other classes than scikit-learn's, which may do more."""

    transformers: list[Any]
    final: Any
    strangers: list[Any]


def steps_of(estimator: Any) -> list[Any]:
    """A pipeline's steps without their names. Any other estimator is its one step."""
    return [step for _, step in estimator.steps] if isinstance(estimator, Pipeline) else [estimator]


def is_from(estimator: Any, package: str) -> bool:
    """Whether its own class, and not merely a parent, is defined in this package or module."""
    return f"{type(estimator).__module__}.".startswith(f"{package}.")


def unwrapped(estimator: Any) -> Parts:
    """The transformers, and the estimator behind them. A search hands on `predict`, but not the curves."""
    steps: list[Any] = []
    if hasattr(estimator, "best_estimator_") and not hasattr(estimator, "predict_survival_function"):
        inner, is_known = estimator.best_estimator_, is_from(estimator, "sklearn.model_selection")
    elif isinstance(estimator, Pipeline):
        *steps, inner = steps_of(estimator)
        is_known = type(estimator) is Pipeline
    elif is_from(estimator, "sksurv.metrics"):  # a wrapper that changes only `score`
        inner, is_known = getattr(estimator, "estimator_", estimator.estimator), True
    else:
        return Parts([], estimator, [])
    later, final, strangers = unwrapped(inner)
    transformers = [step for step in steps if hasattr(step, "transform")]
    return Parts([*transformers, *later], final, strangers if is_known else [estimator, *strangers])
