"""Searching one fitted model's range from Python."""

from typing import Any

from numpy.typing import ArrayLike

from robustsurv.attacks.reach import searched_survival
from robustsurv.models.shared.fitted import FittedModel
from robustsurv.outcomes import Array
from robustsurv.threat import Threat


def searched_range(model: FittedModel, X: Any, times: ArrayLike, threat: Threat) -> tuple[Array, Array]:
    """See `FittedModel.searched_range`."""
    region = model.region(X, threat)
    return searched_survival(model.predictor_, region, model.checked_times(times))
