"""An unfitted model, from a name or a user's object, and options as YAML holds them."""

from collections.abc import Mapping
from typing import Any

from robustsurv.entries import look_up
from robustsurv.models.base import SurvivalModel
from robustsurv.models.shared.routing import configured
from robustsurv.registry import ESTIMATORS


def build(model: Any, options: Mapping[str, Any] | None = None) -> SurvivalModel:
    """An unfitted model. The user's object is left as it is.

    Args:
        model: A registered name; a `SurvivalModel` subclass or instance; an `nn.Module` subclass; the class
            or an instance of an estimator in scikit-survival's style; or a function of keyword options that
            gives a `SurvivalModel` or such an estimator. A function that is annotated ``-> nn.Module`` counts
            as a module's class.
        options: A plain name reaches the model, or else the defence or the module that has it. ``defence__x``
            and ``module__x`` reach theirs in any case. An outside estimator gets all, except `random_state`,
            which seeds it.
    """
    if isinstance(model, str):
        return configured(look_up("model", model, ESTIMATORS).load(), options or {})
    # Here, so that a built-in model needs none of the code for users' objects.
    from robustsurv.models.plugins.objects import from_object

    return from_object(model, options or {})
