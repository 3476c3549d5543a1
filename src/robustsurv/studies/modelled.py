"""What the studies share that fit a model of the user's choice to an observational cohort."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pydantic import Field, field_validator

from robustsurv.benchmark.fields import check_names
from robustsurv.models.base import SurvivalModel
from robustsurv.registry import MODELS
from robustsurv.studies.cohorts import TreatmentOptions


class ModelOptions(TreatmentOptions):
    """The options of `TreatmentOptions`, a `model` of the registry, and that model's `options`."""

    model: str = "cox"
    options: dict[str, Any] = Field(default_factory=dict)

    @field_validator("model")
    @classmethod
    def _known_model(cls, name: str) -> str:
        check_names("model", [name], MODELS)
        return name

    def estimator(self) -> SurvivalModel:
        model = MODELS[self.model].load()()
        check_names("option", self.options, model.get_params(), "options")
        return model.set_params(**self.options)


@contextmanager
def remarks() -> Iterator[list[str]]:
    """On leaving, the list holds each distinct warning. They bear on the result, so reports show them."""
    messages: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield messages
    messages += dict.fromkeys(str(warning.message) for warning in caught)
