"""Searching one fitted model's range. It stands apart so that no edit to an attack retrains a model."""

from robustsurv.attacks.ranges import searched_survival
from robustsurv.models.shared.fitted import FittedModel
from robustsurv.models.shared.patient_bands import Ends
from robustsurv.outcomes import Array


def searched_ends(model: FittedModel, times: Array) -> Ends:
    return lambda region: searched_survival(model.predictor_, region, times)
