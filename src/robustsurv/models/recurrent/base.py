"""What the models of visits over time share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NoReturn

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from robustsurv.archive import under
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.data.splits import Cohort, Split
from robustsurv.data.timescale import TimeScale
from robustsurv.data.visits import Visits, for_splitting, padded, places, remaining_outcomes
from robustsurv.entries import Ability
from robustsurv.errors import InputError, UnsupportedError
from robustsurv.models.base import State
from robustsurv.models.network import NetworkModel
from robustsurv.models.recurrent.network import CELLS, Encoder, RecurrentLayout
from robustsurv.models.shared.options import check_choice
from robustsurv.networks.objective import Start
from robustsurv.outcomes import Array, Cause, Outcomes, check_aligned
from robustsurv.predictors.base import tensor
from robustsurv.threat import Threat
from robustsurv.training.rows import Rows


@dataclass(kw_only=True, repr=False, eq=False)
class RecurrentModel(NetworkModel):
    """Each visit predicts the time that remains after it, from that visit and the patient's earlier ones.

    `X` is a long table, one row per visit in any order. Predictions come in the same order, and their
    `times` count from each row's own visit. The visit time, and the time since the visit before, are
    features too. A missing value is the patient's latest earlier one, or else imputed from training rows.

    In `fit`, `y` gives each row its patient's end of follow-up on the clock of the visits, and the event. A
    visit of weight 0 still informs the later ones. Whole patients are held out to stop early, or the larger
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
        return self._train(self._schedule(len(np.unique(split.train.patient))), splits, seeds)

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
