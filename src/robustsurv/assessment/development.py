"""What the page of an assessment adds to that of a validation: the saved model, and how it was chosen."""

from dataclasses import dataclass
from typing import Literal

from robustsurv.assessment.sample import Score

# How a model's inputs are shown: straight lines, smooth curves, flat steps, or partial dependence.
Form = Literal["linear", "smooth", "steps", "average"]


@dataclass(frozen=True)
class Ratio:
    """A hazard ratio with its 95% interval. A figure is None if the model has none, or none that is finite.

    Attributes:
        label: A level, a value, a range of values, or an amount such as ``per 10``.
    """

    label: str
    value: float | None
    low: float | None
    high: float | None
    reference: bool


@dataclass(frozen=True)
class Curve:
    """A number's hazard ratios `at` rising values. `low` and `high` are empty if it has no interval."""

    at: tuple[float, ...]
    ratio: tuple[float, ...]
    low: tuple[float, ...]
    high: tuple[float, ...]


@dataclass(frozen=True)
class InputEffect:
    """What the saved model does with one input. Only a `leading` one has its `curve` drawn."""

    column: str
    leading: bool
    ratios: tuple[Ratio, ...]
    curve: Curve | None


@dataclass(frozen=True)
class CandidateScores:
    """A candidate, with the integrated Brier scores that chose. `Assessed.candidates` describes them."""

    method: str
    name: str
    clean_ibs: float | None
    behind: float | None
    behind_se: float | None
    certified_ibs: float | None
    verdict: str


@dataclass(frozen=True)
class OwnScores:
    """Of the saved method, fitted without each fold. The same rows chose it, so they can flatter it."""

    scores: dict[str, Score]
    predicted_risk: float | None


@dataclass(frozen=True)
class WrittenEquation:
    """The saved model as the `text` of equation.yaml. Without one, `note` says why."""

    text: str | None = None
    note: str | None = None


@dataclass(frozen=True, kw_only=True)
class Development:
    """A model that was chosen and fitted on the cohort that scores it.

    Attributes:
        constant: Whether the saved model gives everyone the same risk.
        linked: Whether the inputs were shown to be related to the outcome.
        effects: Of the saved model, which is fitted on all rows. Its `form` says how to read them.
        competing_effects: The same for the hazard of the competing event, if there is one.
        shrinkage: The share of a Cox model's log hazard ratios that its penalty takes away, on the whole.
        chosen_in_folds: The method that predicted each fold, as the other folds chose it.
        alone: The saved method's own scores, if those of the procedure come partly from other methods.
        constant_folds: In how many folds that model gives everyone the same risk.
        held_out_ibs: Of those predictions, and so of the whole procedure. All such scores run to `ibs_up_to`.
        not_considered: The methods without scores, with the reason.
    """

    method: str
    beats_ignoring_inputs: bool
    constant: bool
    linked: bool
    form: Form
    effects: tuple[InputEffect, ...]
    competing_effects: tuple[InputEffect, ...] = ()
    shrinkage: float | None
    reason: str
    candidates: tuple[CandidateScores, ...]
    chosen_in_folds: tuple[str, ...]
    alone: OwnScores | None = None
    constant_folds: int
    held_out_ibs: float
    ignoring_inputs_ibs: float
    ibs_up_to: float
    not_considered: dict[str, str]
    equation: WrittenEquation = WrittenEquation()

    @property
    def other_winners(self) -> list[str]:
        """Those of `chosen_in_folds` that are not the saved method."""
        return [method for method in self.chosen_in_folds if method != self.method]
