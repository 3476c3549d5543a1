"""One candidate's loss on each row, for each of the choices that the row takes part in."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from robustsurv.archive import read_archive, write_archive
from robustsurv.assessment.folds import Folds, Unseen
from robustsurv.data.new_rows import ignoring_extrapolation
from robustsurv.errors import UnsupportedError
from robustsurv.forecast import Band, Forecast
from robustsurv.metrics.brier_score import BrierTerms, brier_terms
from robustsurv.metrics.scoring import Scoring
from robustsurv.models.base import SurvivalModel
from robustsurv.outcomes import Array
from robustsurv.threat import Threat

_FILE, _KIND = "scores.safetensors", "table of held-out scores"


@dataclass(frozen=True)
class RowScores:
    """Each has the shape (choices, rows), in the order of `Folds.choices`, with NaN in a choice's own fold.

    Attributes:
        clean: The row's integrated Brier score, from a model that saw neither its fold nor the choice's.
            The times and the censoring weights come from the choice's rows alone.
        certified: The highest that errors inside the threat can make that. NaN for a model without bounds,
            and under a threat that allows no error.
        note: Why `clean` is NaN throughout, if it is.
    """

    clean: Array
    certified: Array
    risk: Array
    note: str = ""

    def write(self, folder: Path) -> None:
        arrays = {"clean": self.clean, "certified": self.certified, "risk": self.risk}
        write_archive(folder / _FILE, _KIND, {"note": self.note}, arrays)

    @classmethod
    def read(cls, folder: Path) -> Self:
        content, arrays = read_archive(folder / _FILE, _KIND)
        return cls(**arrays, note=content["note"])


def cross_score(folds: Folds, fitted: Callable[[Unseen], SurvivalModel], threat: Threat) -> RowScores:
    """`fitted` gives the model without some folds. It is asked once for each."""
    cohort, choices = folds.cohort, folds.choices
    clean, certified, risk = np.full((3, len(choices), len(cohort)), np.nan)
    terms = {choice: choice_terms(folds, choice) for choice in choices}
    for unseen in filter(None, folds.models):
        model = fitted(unseen).for_cause(cohort.outcomes.cause)
        for fold in unseen:
            choice = tuple(other for other in unseen if other != fold)
            rows, among = folds.fold == fold, folds.without(choice)
            own, at = terms[choice].part(rows[among]), (choices.index(choice), rows)
            with ignoring_extrapolation():
                region = model.region(cohort.frame[rows], threat)
            try:
                forecast = model.predictor_.forecast(region.x[0])
                clean[at], risk[at] = among.sum() * _losses(own, forecast), forecast.risk
            except UnsupportedError as error:  # an outside estimator may give risks alone
                return RowScores(clean * np.nan, certified * np.nan, risk * np.nan, str(error))
            if threat.allows_error and "bounds" in model.abilities:
                certified[at] = among.sum() * _worst_losses(own, model.band(region))
    return RowScores(clean, certified, risk)


def choice_terms(folds: Folds, choice: Unseen) -> BrierTerms:
    """The times and weights with which the rows of a choice are scored."""
    outcomes = folds.cohort.outcomes[folds.without(choice)]
    return brier_terms(Scoring(outcomes, outcomes))


def _losses(terms: BrierTerms, forecast: Forecast) -> Array:
    return terms.read_losses(lambda part: forecast.survival(part.times.copy()))


def _worst_losses(terms: BrierTerms, band: Band) -> Array:
    def farther(part: BrierTerms) -> Array:
        return np.where(part.alive, *(end.survival(part.times.copy()) for end in (band.high, band.low)))

    return terms.read_losses(farther)
