"""An outside estimator that the importers could copy, and that so has bounds."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from robustsurv.bounds.boxes import padded
from robustsurv.bounds.formulas.formula import Formula
from robustsurv.bounds.output import Bounder
from robustsurv.bounds.region import Region
from robustsurv.errors import InputError, NoBoundsError, UnsupportedError
from robustsurv.forecast import Band, Forecast
from robustsurv.importers.pipelines.model import copied_predictor
from robustsurv.importers.pipelines.original import Original
from robustsurv.importers.scikit_survival import certified_copy
from robustsurv.models.base import State
from robustsurv.outcomes import Array
from robustsurv.predictors.base import Predictor


def copy_of(estimator: Any, x: Array, columns: Array) -> State:
    """The copy of an estimator that was fitted on these `columns` of the encoded rows `x`.

    Raises:
        NoBoundsError: With the reason, if there is none.
    """
    try:
        model = certified_copy(Original("The importer", estimator, x.take(columns, axis=1)))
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
        # As scikit-survival's curves, which have their first value also before their first time.
        state[name] = np.append(np.finfo(float).tiny, state[name][1:])
    return state


@dataclass(frozen=True)
class CopiedPredictor(Predictor):
    """A copy that reads standardised rows, whose last bits depend on how they were encoded."""

    copy: Predictor

    @classmethod
    def of(cls, state: State) -> "CopiedPredictor":
        return cls(copied_predictor(state))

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
