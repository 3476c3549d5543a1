"""Looking inside a scikit-learn pipeline."""

from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler

LINEAR_SCALERS = (StandardScaler, MinMaxScaler, MaxAbsScaler, RobustScaler)


def steps_of(estimator: Any) -> list[Any]:
    """A pipeline's steps without their names. Any other estimator is its one step."""
    return [step for _, step in estimator.steps] if isinstance(estimator, Pipeline) else [estimator]
