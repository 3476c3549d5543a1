"""A fitted model of any kind with a local baseline, and perhaps a new slope and added inputs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from robustsurv.archive import array_text
from robustsurv.bounds.region import Region
from robustsurv.data.new_rows import Refusal
from robustsurv.data.splits import Split
from robustsurv.errors import InputError, UnsupportedError
from robustsurv.models.base import State, SurvivalModel
from robustsurv.models.fitted import FittedModel
from robustsurv.models.one_cause import MayGiveIncidence
from robustsurv.models.semiparametric import step_baseline
from robustsurv.outcomes import Array
from robustsurv.predictors.base import tensor
from robustsurv.predictors.proportional import Proportional
from robustsurv.predictors.updated import UpdatedScore
from robustsurv.threat import Threat


@dataclass(kw_only=True, repr=False, eq=False)
class UpdatedModel(MayGiveIncidence, SurvivalModel):
    """A model whose baseline, and perhaps slope, were refitted on another cohort.

    ``H(t | x) = H0(t) H(at | x) ** slope * exp(b . added)``, where ``H(at | x)`` is the `original`'s
    cumulative hazard at the update's horizon. It has bounds and gradients if the original has. If causes
    competed in the update, its "survival" is 1 less the incidence of one cause.
    """

    original: Any = None

    def _fit(self, splits: Sequence[Split], seeds: Sequence[int]) -> list[State]:
        raise UnsupportedError("An updated model cannot be fitted. Give it to robustsurv.update instead.")

    def _predictor(self, state: State) -> Proportional:
        theirs = self.original.schema_.columns
        if self.schema_.columns[: len(theirs)] != theirs or len(self.preprocessor_.offset_) != len(
            self.original.preprocessor_.offset_
        ) + len(state["weights"]):
            raise InputError("it is the update of a model with other columns or levels than this one's.")
        own = np.sort(np.concatenate([self.schema_.positions[name] for name in theirs]))
        self.causes_ = (int(state["cause"]) or 1,) if state["competing"] else ()
        self._viewed = viewed = self.original.for_cause(int(state["cause"]) or None)
        if viewed.domain_ or type(viewed).encoded_refusals is not FittedModel.encoded_refusals:
            self.domain_ = _OriginalDomain(viewed, own)
        self._score = UpdatedScore(
            viewed.predictor_,
            own,
            np.setdiff1d(np.arange(len(self.preprocessor_.offset_)), own),
            state["at"].reshape(1),
            (float(state["ends"][0]), float(state["ends"][1])),
            float(state["slope"]),
            tensor(state["weights"]),
            float(state["centre"]),
        )
        if "probes" in state and not np.allclose(
            self._score(tensor(state["probes"])), state["scores"], atol=1e-4
        ):
            raise InputError("it is the update of another model than this one, whose risks differ.")
        return Proportional(self._score, step_baseline(state))

    def _options_to_save(self) -> dict[str, Any]:
        return {}

    def _describe(self) -> str | None:
        return array_text(self.state_["description"]) if hasattr(self, "state_") else None

    @property
    def title(self) -> str:
        return array_text(self.state_["title"])

    @property
    def fitted_on(self) -> list[str]:
        return [*self.original.fitted_on, array_text(self.state_["fitted_on"])]

    @property
    def has_own_codes(self) -> bool:
        return not self.causes_ or getattr(self.original, "has_own_codes", False)

    @property
    def why_uncertified(self) -> str | None:
        return self.original.why_uncertified

    def recorded(self, X: Any) -> pd.DataFrame:
        frame = super().recorded(X)
        if type(self._viewed).recorded is FittedModel.recorded:
            return frame
        own = self._viewed.recorded(X)
        return frame.assign(**{name: own[name].array for name in own})

    def when_missing(self, column: str) -> str:
        if column in self.original.schema_.columns:
            return self._viewed.when_missing(column)
        usual = "commonest level" if column in self.schema_.levels else "mean"
        return f"the value is imputed by the {usual} of the update's cohort"

    def _whole_region(self, X: Any, threat: Threat, scale: Array | None) -> Region:
        """An original that makes its own regions, as an import may, has the say on its own columns."""
        viewed, score = self._viewed, self._score
        if not len(score.added):
            return viewed.region(X, threat, scale)
        region = super()._whole_region(X, threat, scale)
        if not self.domain_:
            return region
        own = viewed.region(X, viewed.schema_.own_part(threat), scale)
        if type(own) is not Region:
            raise InputError(
                "Threat: a wrong category could make a stratum that the original model lacks, which its "
                "update with added inputs cannot rule out. List the columns of the strata as fixed."
            )
        below, above = region.below.clone(), region.above.clone()
        below[..., score.own], above[..., score.own] = own.below, own.above
        return replace(region, below=below, above=above)


@dataclass(frozen=True)
class _OriginalDomain:
    """The rows that the `original` answers, which reads only its `own` encoded columns."""

    original: FittedModel
    own: Array

    def refusals(self, x: Array) -> list[Refusal]:
        return self.original.encoded_refusals(x[:, self.own])

    def allowed(self, region: Region, strict: bool) -> Region:
        """The original has checked its part of it."""
        return region
