"""Proportional hazards from a patient's history of visits."""

from dataclasses import dataclass

from robustsurv.data.splits import Split
from robustsurv.data.timescale import TimeScale
from robustsurv.models.base import State
from robustsurv.models.recurrent.base import RecurrentModel
from robustsurv.models.recurrent.network import EveryVisit
from robustsurv.models.semiparametric import check_partial_likelihood, step_predictor, with_baseline
from robustsurv.networks.mlp import MLP
from robustsurv.networks.partial_likelihood import PartialLikelihood, Ties
from robustsurv.predictors.proportional import Proportional


@dataclass(kw_only=True, repr=False, eq=False)
class RecurrentCox(RecurrentModel):
    """``H(t | history) = H0(t) exp(g(history))``, with t counted from the visit. Risk is g.

    The loss is the partial likelihood of the remaining times of all visits, and `H0` is Breslow's.

    Args:
        ties: The rule for events at the same remaining time.

    See `RecurrentModel` for the other options.
    """

    ties: Ties = "efron"

    def check_options(self) -> None:
        super().check_options()
        check_partial_likelihood(self)

    def _objective(self) -> EveryVisit:
        return EveryVisit(PartialLikelihood(self.ties))

    def _finish(self, state: State, split: Split, scale: TimeScale) -> State:
        train = split.train
        inputs = self._inputs(split.preprocessor, train.frame, train.patient)
        risk = MLP.from_arrays(state)(self._states(state, inputs, train.patient)[None])
        return with_baseline(state, split, scale, risk)

    def _predictor(self, state: State) -> Proportional:
        return step_predictor(state)
