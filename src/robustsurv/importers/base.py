"""The model that the importers give, and the steps that they share."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from torch import Tensor

from robustsurv.archive import array_text
from robustsurv.bounds.graph import Graph
from robustsurv.bounds.network import MLP
from robustsurv.bounds.output import Bounder
from robustsurv.bounds.region import Region
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.data.splits import Split, make_cohort
from robustsurv.data.timescale import TimeScale, with_positive_times
from robustsurv.errors import InputError, NoBoundsError, UnsupportedError
from robustsurv.importers.outside import Risk
from robustsurv.models.base import State, SurvivalModel
from robustsurv.models.semiparametric import step_baseline
from robustsurv.outcomes import Array, as_outcomes
from robustsurv.predictors.accelerated import FAMILIES, Accelerated
from robustsurv.predictors.base import Linked, Predictor, RiskScore, tensor
from robustsurv.predictors.proportional import Baseline, NetworkScore, Proportional, WeibullBaseline
from robustsurv.survival.risk_sets import breslow

# xgboost's names for the distribution of Z, and those of T.
_NOISES = {"normal": "lognormal", "logistic": "loglogistic", "extreme": "weibull"}


CONSTANT_HAZARD = WeibullBaseline(TimeScale(unit=1.0, earliest=np.finfo(float).tiny))


@dataclass(kw_only=True, repr=False, eq=False)
class ImportedModel(SurvivalModel):
    """A model that was fitted elsewhere.

    This class holds a network's log-hazard, as `from_torch` gives it. Subclasses hold other kinds.
    """

    def _fit(self, splits: Sequence[Split], seeds: Sequence[int]) -> list[State]:
        raise UnsupportedError("An imported model cannot be fitted. Fit the original, and import it again.")

    def _predictor(self, state: State) -> Predictor:
        network = (Graph if "kinds" in state else MLP).from_arrays(state)
        return linked(NetworkScore(network), state, CONSTANT_HAZARD)


def linked(score: RiskScore, state: State, otherwise: Baseline) -> Linked:
    """The score, with the curves that the state holds, or else with this baseline.

    Those are a step baseline, or the "noise" Z of xgboost's ``log T = -risk + scale * Z``.
    """
    if "noise" in state:
        family = FAMILIES[_NOISES[array_text(state["noise"])]]
        return Accelerated(score, family, -tensor(state["noise_scale"]).log())
    return Proportional(score, step_baseline(state) if "baseline_times" in state else otherwise)


def linked_survival(risk: Risk, state: State, otherwise: Baseline, rows: Any, times: Array) -> Array:
    """The `linked` curves of raw rows, for an original that gives only their `risk`."""
    predictor = linked(_GivenRisk(), state, otherwise)
    return predictor.cumulative_hazard(tensor(risk(rows)), tensor(times)).neg().exp().numpy()


class _GivenRisk(RiskScore):
    has_bounds = False

    def __call__(self, x: Tensor) -> Tensor:
        return x

    def bounds(self, region: Region, bounder: Bounder) -> NoReturn:
        raise NoBoundsError("its risks come from the original")


def breslow_baseline(importer: str, rows: pd.DataFrame, y: Any, risk: Array) -> tuple[State, float | None]:
    """The state of a step baseline, and the longest follow-up. Without outcomes `y` there is neither."""
    if y is None:
        return {}, None
    cohort = make_cohort(rows, as_outcomes(y))
    outcomes, weight = cohort.outcomes, cohort.weight
    if not outcomes.event.any():
        raise InputError(f"{importer}: y has no events. Give the outcomes of the training rows.")
    times, baseline = breslow(risk, with_positive_times(outcomes), weight)
    return {"baseline_times": times, "baseline_log_hazard": baseline}, float(outcomes.time.max())


def check_has_columns(frame: pd.DataFrame, names: Iterable[str]) -> None:
    """Refuse training rows without some of the columns that the original reads."""
    if lacking := [name for name in dict.fromkeys(names) if name not in frame]:
        raise InputError(f"X lacks these columns of the original: {', '.join(map(repr, lacking))}.")


@contextmanager
def quietly() -> Iterator[None]:
    """For made-up rows. No warning about them concerns rows that the user gave."""
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        yield


@quietly()
def encoded(preprocessor: Preprocessor, rows: pd.DataFrame) -> Array:
    """`transform` for made-up rows, without its search for values that are unlike those of training."""
    return preprocessor.encode(preprocessor.read(rows))
