"""What the page of an assessment adds to that of a validation: the saved model, and how it was chosen."""

from dataclasses import dataclass
from typing import Literal

from robustsurv.assessment.sample import Score

# How a model's inputs are shown: straight lines, smooth curves, flat steps, partial dependence, or terms.
Form = Literal["linear", "smooth", "steps", "average", "formula"]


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
    """What the saved model does with one input. Only a `leading` one has its `curve` drawn.

    Attributes:
        given: The values of the inputs with which it interacts, at which the ratios hold.
    """

    column: str
    leading: bool
    ratios: tuple[Ratio, ...]
    curve: Curve | None
    given: str = ""

    @property
    def title(self) -> str:
        return f"{self.column}, where {self.given}" if self.given else self.column


@dataclass(frozen=True)
class ChiSquared:
    """A test. Its figures are None if it cannot be made."""

    statistic: float | None
    df: int
    p: float | None


@dataclass(frozen=True)
class FormulaTerm:
    """A term of a formula, with Wald's `test` of it as a whole.

    Attributes:
        ratios: One for each coefficient, with its p-value among `p_values`. A curve has none.
        knots: Those of a spline, with None for the lowest and the highest value in the data.
    """

    name: str
    test: ChiSquared
    ratios: tuple[Ratio, ...]
    p_values: tuple[float | None, ...]
    knots: tuple[float | None, ...] = ()


@dataclass(frozen=True)
class TermOverTime:
    """Whether a term's effect stays at its `fitted` value.

    Attributes:
        times, means: Of its scaled Schoenfeld residuals in groups of events, since one is a patient's own.
        margins: Half the widths of the means' 95% intervals.
        joint: Whether the term has several coefficients, so that the residuals are a factor on its effect.
    """

    name: str
    test: ChiSquared
    fitted: float
    joint: bool
    times: tuple[float, ...]
    means: tuple[float, ...]
    margins: tuple[float, ...]


@dataclass(frozen=True)
class CoxSummary:
    """A Cox model's terms, and the check of its proportional hazards. One without a `formula` has that alone.

    Attributes:
        infinite: The coefficients that have no finite estimate.
    """

    over_time: tuple[TermOverTime, ...]
    overall: ChiSquared
    formula: str | None = None
    terms: tuple[FormulaTerm, ...] = ()
    strata: tuple[str, ...] = ()
    infinite: tuple[str, ...] = ()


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
        specified: Whether the user's formula named the model, so that nothing was chosen.
        cox, competing_cox: If the saved model is Cox's: for the event, and for any competing one.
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
    specified: bool = False
    cox: CoxSummary | None = None
    competing_cox: CoxSummary | None = None

    @property
    def found_no_model(self) -> bool:
        """Whether the choice ended without one that beats ignoring the inputs."""
        return not (self.beats_ignoring_inputs or self.specified)

    @property
    def other_winners(self) -> list[str]:
        """Those of `chosen_in_folds` that are not the saved method."""
        return [method for method in self.chosen_in_folds if method != self.method]
