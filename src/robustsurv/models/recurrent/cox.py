"""Proportional hazards from a patient's history of visits."""

from dataclasses import dataclass

from robustsurv.data.splits import Split
from robustsurv.data.timescale import TimeScale
from robustsurv.models.base import State
from robustsurv.models.recurrent.base import RecurrentModel
from robustsurv.models.recurrent.network import EveryVisit
from robustsurv.models.semiparametric import check_partial_likelihood, step_predictor, with_baseline
from robustsurv.networks.mlp import MLP
from robustsurv.networks.partial_likelihood import PartialLikelihood
from robustsurv.predictors.proportional import Proportional
from robustsurv.survival.cox import Ties


@dataclass(kw_only=True, repr=False, eq=False)
class RecurrentCox(RecurrentModel):
    """Proportional hazards from a patient's history of visits.

    ``H(t | history) = H0(t) exp(g(history))``, with t counted from the visit. Risk is g.
    The loss is the partial likelihood of the remaining times of all visits, and `H0` is Breslow's.

    `X` has one row per visit, in any order, and every column but the id is a feature. Each feature must be
    known at its visit. `y` gives each row its patient's end of follow-up, on the clock of the visits, and the
    event. Predictions come in the order of the rows, and their times count from each row's own visit. To
    predict at a new visit, pass it together with the patient's earlier ones, since a model keeps no history
    between calls.

    A recurrent cell gives a hidden state at each visit, and a linear layer reads that state with the visit's
    own features. The time since the visit before is added as a feature. A missing value takes the patient's
    latest earlier value, or else is imputed. A prediction depends on no later visit and on no other patient.

    `fit` holds out whole patients to stop early, or the larger units that ``groups`` names. A ``validation``
    table that shares a patient with `X` is refused. So are two visits of a patient at one time, a visit after
    the end of follow-up, and outcomes that differ within a patient. A visit of weight 0 adds no loss, but
    still informs later visits. In cross-validation, pass ``groups=X["id"]`` and a splitter such as
    ``GroupKFold``.

    **Limits.**

    - Defences, attacks and bounds raise `UnsupportedError`, since the bounds do not pass through recurrent
      cells.
    - Patients are padded to the longest history, so memory grows with patients times that length.
    - A patient with many visits counts more in the loss and in pooled scores. Weight each visit by one over
      the number of visits only with care, since that number depends on the outcome.

    Args:
        ties: The rule for events at the same remaining time: ``"efron"`` or ``"breslow"``.

    See `RecurrentModel` for the other options.

    Example:
        >>> from robustsurv.data.visits import load_pbc
        >>> from robustsurv.models import RecurrentCox
        >>> X, y = load_pbc()
        >>> few = X["id"] <= 40
        >>> model = RecurrentCox(cell="lstm", epochs=2).fit(X[few], y[few])
        >>> model.predict_survival(X[X["id"] == 1], [365, 1825]).shape  # after each of two visits
        (2, 2)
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
