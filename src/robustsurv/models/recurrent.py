"""Models of a patient's visits over time: the recurrent network, and the estimators built on it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal, NoReturn

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted
from torch import Tensor, nn
from torch.func import functional_call

from robustsurv.archive import prefixed, under
from robustsurv.bounds.intervals import Interval
from robustsurv.bounds.network import MLP, Layout, Network, NetworkLayout
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.data.splits import Cohort, Split
from robustsurv.data.timescale import TimeScale
from robustsurv.data.visits import Visits, for_splitting, padded, places, remaining_outcomes
from robustsurv.entries import Ability
from robustsurv.errors import InputError, UnsupportedError
from robustsurv.models.base import State, SurvivalModel
from robustsurv.models.dsm import DeepSurvivalMachines
from robustsurv.models.network import NetworkModel
from robustsurv.models.options import check_choice
from robustsurv.models.semiparametric import check_partial_likelihood, step_predictor, with_baseline
from robustsurv.outcomes import Array, Cause, Outcomes, check_aligned
from robustsurv.predictors.base import tensor
from robustsurv.predictors.proportional import Proportional
from robustsurv.survival.batch import Batch
from robustsurv.survival.cox import Ties
from robustsurv.threat import Threat
from robustsurv.training.objective import Objective, Start
from robustsurv.training.partial_likelihood import PartialLikelihood
from robustsurv.training.rows import Rows

CELLS = {"rnn": nn.RNN, "lstm": nn.LSTM, "gru": nn.GRU}


class Encoder(nn.Module):
    """Maps (patients, visits, inputs) to each visit's hidden state, followed by its own inputs.

    It runs forwards only, so neither later visits nor the padding after them reach a state. With the
    inputs beside the state, the cell has to learn only what the history adds to the latest visit.
    It holds no numbers itself: `states` takes them.
    """

    def __init__(self, cell: str, widths: Sequence[int]) -> None:
        super().__init__()
        layers = [CELLS[cell](a, b, batch_first=True, device="meta") for a, b in pairwise(widths)]
        self.layers = nn.ModuleList(layers)
        self.shapes = {name: parameter.shape for name, parameter in self.named_parameters()}
        self.hidden, self.outputs = widths[1:], widths[0] + widths[-1]

    def forward(self, x: Tensor) -> Tensor:
        state = x
        for layer in self.layers:
            state = layer(state)[0]
        return torch.cat([state, x], dim=-1)

    def states(self, parameters: Mapping[str, Tensor], x: Tensor) -> Tensor:
        # Copies, because cuDNN moves the tensors that it is given into a buffer of its own.
        return functional_call(self, {name: value.clone() for name, value in parameters.items()}, x)


@dataclass(frozen=True)
class Recurrent(Network):
    """A stack of encoders, each with a linear head."""

    encoder: Encoder
    parameters: Sequence[Mapping[str, Tensor]]
    head: MLP
    shared: Tensor

    def __call__(self, x: Tensor) -> Tensor:
        """Maps (stack, patients, visits, inputs) to (stack, patients * visits, outputs)."""
        states = [self.encoder.states(own, rows) for own, rows in zip(self.parameters, x, strict=True)]
        return self.head(torch.stack(states).flatten(1, 2))

    def member(self, index: int, inputs: int) -> dict[str, Array]:
        """One network as plain arrays. The head is named as an `MLP`, so that any predictor reads it."""
        arrays = {name: value.detach().cpu().numpy().copy() for name, value in self.parameters[index].items()}
        return prefixed("encoder", arrays) | self.head.member(index, self.encoder.outputs)


class RecurrentLayout(NetworkLayout):
    """The layout of a `Recurrent`."""

    def __init__(self, encoder: Encoder, start: Start) -> None:
        self.encoder = encoder
        self.head = Layout((encoder.outputs, len(start.offset)), len(start.shared))
        self.sizes = [shape.numel() for shape in encoder.shapes.values()]

    def __call__(self, parameters: Tensor) -> Recurrent:
        *pieces, head = parameters.split([*self.sizes, parameters.shape[1] - sum(self.sizes)], dim=1)
        named = list(zip(self.encoder.shapes.items(), pieces, strict=True))
        members = [
            {name: piece[index].view(shape) for (name, shape), piece in named}
            for index in range(len(parameters))
        ]
        last = self.head(head)
        return Recurrent(self.encoder, members, last, last.shared)

    def initial(self, inputs: int, offset: Tensor, shared: Tensor, generator: torch.Generator) -> Tensor:
        """One network's parameters, drawn as `torch.nn` draws them, but from the seed's own generator."""
        pieces = [
            (2 * torch.rand(parameter.numel(), generator=generator) - 1) / width**0.5
            for layer, width in zip(self.encoder.layers, self.encoder.hidden, strict=True)
            for parameter in layer.parameters()
        ]
        return torch.cat([*pieces, self.head.initial(self.encoder.outputs, offset, shared, generator)])


@dataclass(frozen=True)
class EveryVisit(Objective):
    """An objective of rows, applied to every visit of every patient. Padding has weight 0."""

    of_rows: Objective

    def start(self, outcomes: Outcomes, weight: Array) -> Start:
        return self.of_rows.start(outcomes[weight > 0], weight[weight > 0])

    def loss(self, output: Tensor, shared: Tensor, batch: Batch) -> Tensor:
        rows = Batch(batch.time.flatten(1), batch.event.flatten(1), batch.weight.flatten(1))
        return self.of_rows.loss(output, shared, rows)

    def worst_loss(self, output: Interval, shared: Tensor, batch: Batch) -> Tensor:
        raise UnsupportedError("A recurrent network's outputs have no bounds.")


@dataclass(kw_only=True, repr=False, eq=False)
class RecurrentModel(NetworkModel):
    """Each visit predicts the time that remains after it, from that visit and the patient's earlier ones.

    `X` is a long table, one row per visit in any order. Predictions come in the same order, and their
    `times` count from each row's own visit. The visit time, and the time since the visit before, are
    features too. A missing value is the patient's latest earlier one, or else imputed from training rows.

    In `fit`, `y` gives each row its patient's end of follow-up counted as the visit times are, and the event.
    A visit of weight 0 still informs the later ones. Whole patients are held out to stop early, or the larger
    units that `groups` names. `validation` must hold other patients.

    Args:
        id_column, visit_column: The columns of `X` that hold the patient and the time of the visit.
        cell: The recurrent cell: ``"rnn"``, ``"lstm"`` or ``"gru"``, as in ``torch.nn``.
        hidden: The widths of the recurrent layers.
        batch_size: The number of patients in a batch.
        defence, threat: Must be None, since these models take no defence.
        clip_validation, zero_constant_columns: Has no effect here.

    See `NetworkOptions` for the other options. Those of defences are refused, and `clip_validation` and
    `zero_constant_columns` have no effect.
    """

    id_column: str = "id"
    visit_column: str = "visit"
    cell: Literal["rnn", "lstm", "gru"] = "gru"
    hidden: Sequence[int] = (16,)
    learning_rate: float = 5e-3
    patience: int | None = 15

    @property
    def abilities(self) -> tuple[Ability, ...]:
        return ("sequences",)

    def check_options(self) -> None:
        if self.defence is not None or self.threat is not None:
            self._refuse_threats("takes no defence")
        super().check_options()
        check_choice(self, "cell", CELLS)
        if len(self.hidden) == 0:
            raise InputError(f"{type(self).__name__}: hidden needs a recurrent layer, such as (16,).")
        if self.id_column == self.visit_column:
            raise InputError(f"{type(self).__name__}: id_column and visit_column must be two columns.")

    def _split_arguments(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, validation: tuple[Any, ...] | None, seed: int
    ) -> Split:
        check_aligned(X=X, y=y, sample_weight=sample_weight, groups=groups)
        visits = self._visits(X)
        cohort = visits.cohort(y, sample_weight)
        if validation is not None:
            return self.fitting_split(cohort, seed, self._validation(visits, *validation))
        units = for_splitting(cohort, None if groups is None else visits.groups(groups))
        return self.fitting_split(cohort, seed, units=units)

    def _fit(self, splits: Sequence[Split], seeds: Sequence[int]) -> list[State]:
        (split,) = splits
        return self._train([self._schedule(len(np.unique(split.train.patient)))], splits, seeds)

    def stacks_with(self, other: SurvivalModel) -> bool:
        return False

    def fit_splits(self, splits: Sequence[Split], seeds: Sequence[int]) -> NoReturn:
        """Always raises `UnsupportedError`: these models take a table of visits, through `fit`."""
        raise UnsupportedError(f"{type(self).__name__} takes a long table, not static splits. Call fit.")

    def encode(self, X: Any) -> torch.Tensor:
        """Each visit's hidden state and inputs, which `predictor_` takes as a static model takes a row."""
        check_is_fitted(self)
        visits = self._visits(X)
        inputs = self._inputs(self.preprocessor_, visits.frame, visits.patient)
        return visits.in_given_order(self._states(self.state_, inputs, visits.patient))

    def region(self, X: Any, threat: Threat, scale: Array | None = None) -> NoReturn:
        """Always raises `UnsupportedError`: a `Threat` describes one row, and not a patient's history."""
        self._refuse_threats("has no bounds or attacks")

    def evaluate(self, X: Any, y: Any, threat: Threat, **options: Any) -> NoReturn:
        """Always raises `UnsupportedError`: a `Threat` describes one row, and not a patient's history.

        Args:
            X: The patients' raw columns, as in `fit`.
            y: Their outcomes: a dataframe with `time` and `event`, or a scikit-survival structured array.
            threat: How wrong the inputs may be, as a `Threat`.
            options: Ignored.
        """
        self._refuse_threats("has no bounds or attacks")

    def score(self, X: Any, y: Any, cause: Cause = None) -> float:
        """Harrell's concordance of the remaining times, over all visits."""
        return super().score(X, remaining_outcomes(X, y, str(self.id_column), str(self.visit_column)), cause)

    def _visits(self, X: Any) -> Visits:
        return Visits.of(X, str(self.id_column), str(self.visit_column))

    def _validation(self, train: Visits, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Cohort:
        check_aligned(X=X, y=y, sample_weight=sample_weight)
        visits = self._visits(X)
        if both := set(train.ids) & set(visits.ids):
            raise InputError(
                f"{type(self).__name__}: {len(both)} patients, such as {min(map(str, both))}, are in both X "
                "and validation. Split by patient."
            )
        return visits.cohort(y, sample_weight)

    def _inputs(self, preprocessor: Preprocessor, frame: pd.DataFrame, patient: Array) -> Array:
        """Shape (patients, visits, encoded columns + 1). The last is the time since the visit before."""
        x = preprocessor.transform(frame)
        time = x[:, preprocessor.numeric_.index(str(self.visit_column))]
        gap = np.where(places(patient)[1] > 0, np.diff(time, prepend=0), 0)
        return padded(np.column_stack([x, gap]), patient)

    def _states(self, state: State, inputs: Array, patient: Array) -> torch.Tensor:
        parameters = {name: tensor(array) for name, array in under("encoder", state).items()}
        encoder = Encoder(self.cell, (inputs.shape[-1], *self.hidden))
        return encoder.states(parameters, tensor(inputs))[places(patient)]

    def _layout(self, inputs: int, start: Start) -> RecurrentLayout:
        return RecurrentLayout(Encoder(self.cell, (inputs, *self.hidden)), start)

    def _rows(self, cohort: Cohort | None, split: Split, scale: TimeScale) -> Rows:
        assert cohort is not None
        patient, outcomes = cohort.patient, cohort.outcomes
        return Rows(
            self._inputs(split.preprocessor, cohort.frame, patient),
            Outcomes(padded(scale.scaled(outcomes.time), patient, fill=1), padded(outcomes.event, patient)),
            padded(cohort.weight / cohort.weight.mean(), patient),
        )

    def _refuse_threats(self, what: str) -> NoReturn:
        raise UnsupportedError(
            f"{type(self).__name__} {what}: a threat describes one row, not a patient's history, and the "
            "bounds do not pass through recurrent cells. Use a static model on each visit's own features."
        )


@dataclass(kw_only=True, repr=False, eq=False)
class RecurrentCox(RecurrentModel):
    """Proportional hazards from a patient's history of visits.

    ``H(t | history) = H0(t) exp(g(history))``, with t counted from the visit. Risk is g.
    The loss is the partial likelihood of the remaining times of all visits, and `H0` is Breslow's.

    `X` has one row per visit, in any order, and every column but the id is a feature. Each feature must be
    known at its visit. `y` gives each row its patient's end of follow-up, counted as the visit times are, and
    the event. Predictions come in the order of the rows, and their times count from each row's own visit. To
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


@dataclass(kw_only=True, repr=False, eq=False)
class RecurrentSurvivalMachines(RecurrentModel, DeepSurvivalMachines):
    """At each visit, a mixture of Weibull or log-normal distributions of the remaining time.

    The loss is the likelihood of the remaining times, summed over all visits. Risk is minus the restricted
    mean remaining time. `RecurrentCox` describes the table of visits, the network and the limits, and
    `DeepSurvivalMachines` the mixture.

    Example:
        >>> from robustsurv.data.visits import load_pbc
        >>> from robustsurv.models import RecurrentSurvivalMachines
        >>> X, y = load_pbc()
        >>> few = X["id"] <= 40
        >>> model = RecurrentSurvivalMachines(components=2, epochs=2).fit(X[few], y[few])
        >>> model.predict_groups(X[X["id"] == 1]).shape
        (2, 2)
    """

    def _objective(self) -> EveryVisit:  # type: ignore[override]
        return EveryVisit(super()._objective())
