"""Cox's model on one number split in two, beside the categories."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Literal, Self

import numpy as np

from robustsurv.data.moves import movable_columns
from robustsurv.data.splits import Split
from robustsurv.data.timescale import TimeScale
from robustsurv.errors import InputError
from robustsurv.models.additive.curves import AdditiveCurves, CurveScore, PiecewiseCubic
from robustsurv.models.additive.judging import EncodedRows, Fold, folds_of, held_out_gains
from robustsurv.models.additive.stumps import stumps
from robustsurv.models.additive.variables import flat_except
from robustsurv.models.base import State, SurvivalModel
from robustsurv.models.options import check_choice, check_threat
from robustsurv.models.semiparametric import step_baseline, with_baseline
from robustsurv.outcomes import Array
from robustsurv.predictors.base import tensor
from robustsurv.predictors.proportional import Proportional
from robustsurv.survival.risk_sets import RiskSets
from robustsurv.survival.solver import RidgeCox
from robustsurv.threat import Threat

# The mean of the clean and the certified concordance is about the mean over all sizes of the threat.
_WEIGHTS = 0.5, 0.5
# Of the standardised levels, to choose from, and of the split number.
_PENALTIES, _CUT_PENALTY = (1000, 300, 100, 30, 10, 3, 1), 1.0
# So many numbers, each at so many cuts, are fitted beside the categories.
_NUMBERS, _CUTS = 3, 3
_GRADIENT = 1e-6
# Sums of multiples of this are exact, so ties stay ties.
_GRAIN = 2.0**-24

# An encoded column, and the cut above which it adds to the risk.
_Step = tuple[int, float]


@dataclass(kw_only=True, repr=False, eq=False)
class SplitCox(SurvivalModel):
    """Cox's model on one number that is split in two, beside the categories. Its bounds are exact.

    ``H(t | x) = H0(t) exp(b [x_j > c] + the levels' values)``, with Efron's rule for ties and Breslow's
    baseline. Risk is the exponent. Only a patient near the cut can change risk, so this is the simple
    baseline that a defence with steps has to beat. It learns from the training rows alone:

    - Five-fold cross-validation chooses the categories' ridge penalty, by the partial likelihood.
    - Every number is scored alone at 30 cuts, by the mean of its clean and its certified concordance.
    - The best three, each at its best three cuts, are fitted beside the categories, and the best fit is kept.
    - The same folds repeat that search, and decide by the same score whether the model is better without the
      categories, without the number, or without both.

    A number with two values counts as a category. Categories that the threat can change are left out. The
    benchmark's ``cox_split`` is this model with its defence.

    References: Andriushchenko and Hein (2019), Provably robust boosted decision stumps and trees against
    adversarial attacks, NeurIPS, certify sums of such steps exactly and train classifiers on that bound.
    Lausen and Schumacher (1992), Maximally selected rank statistics, Biometrics 48, choose a cut by the
    outcomes.

    Args:
        defence: ``"separation"`` chooses the number and the cut for `threat`. Without it, the clean
            concordance alone chooses.
        threat: What the defence guards against. By default ``Threat(eps=0.5)``.

    Example:
        >>> from robustsurv import Threat
        >>> from robustsurv.data.simulation import simulate
        >>> from robustsurv.models import SplitCox
        >>> cohort = simulate(200)
        >>> model = SplitCox(defence="separation", threat=Threat(eps=0.2)).fit(cohort.X, cohort.y)
        >>> list(model.cut_)
        ['x0']
    """

    defence: Literal["separation"] | None = None
    threat: Threat | None = None

    @property
    def cut_(self) -> dict[str, float]:
        """The number that is split, with its cut in its own units. Empty if the model keeps none."""
        learnt, knots = self.preprocessor_, self.state_["knots"][:, 0]
        return {
            learnt.numeric_[j]: float(knots[j] * learnt.divisor_[j] + learnt.offset_[j])
            for j in self.state_["split_columns"]
        }

    def check_options(self) -> None:
        super().check_options()
        if self.defence is not None:
            check_choice(self, "defence", ("separation",))
        elif self.threat is not None:
            raise InputError(f'{type(self).__name__}: threat has no effect without defence="separation".')
        check_threat(self, "threat")

    def _fit_one(self, split: Split, seed: int) -> State:
        threat = (self.threat or Threat(eps=0.5)) if self.defence else Threat(eps=0)
        rows = EncodedRows.of(split, threat)
        folds = folds_of(rows, split.train, seed)
        fitter = _Fitter.of(split, threat, folds)
        gains = list(held_out_gains(folds, fitter, _WEIGHTS))
        curves = next(islice(fitter(rows), int(np.argmax(gains)) if gains else 0, None))
        is_split = curves.knots[fitter.numbers, 0].isfinite().numpy()
        state = curves.arrays() | {"split_columns": fitter.numbers[is_split]}
        scale = TimeScale.of(split.train.outcomes, split.train.weight)
        return with_baseline(state, split, scale, curves(tensor(split.x)).sum(1))

    def _predictor(self, state: State) -> Proportional:
        return Proportional(CurveScore(AdditiveCurves.from_arrays(state)), step_baseline(state))


@dataclass(frozen=True)
class _Fitter:
    """The encoded columns of the `numbers` that may be split, the `levels`, and those levels' `penalty`."""

    numbers: Array
    levels: list[_Step]
    penalty: float

    @classmethod
    def of(cls, split: Split, threat: Threat, folds: list[Fold]) -> Self:
        learnt, low, high = split.preprocessor, split.x.min(0), split.x.max(0)
        is_number = np.arange(len(low)) < len(learnt.numeric_)
        is_level = ~is_number
        is_level[is_number] = [name in learnt.schema_.two_valued for name in learnt.numeric_]
        if is_level.any():  # asking takes a second for thousands of numbers
            is_level &= ~movable_columns(threat, learnt)
        levels = [(j, (low[j] + high[j]) / 2) for j in np.flatnonzero(is_level & (low < high)).tolist()]
        return cls(np.flatnonzero(is_number & ~is_level & (low < high)), levels, _best_penalty(levels, folds))

    def __call__(self, rows: EncodedRows) -> Iterator[AdditiveCurves]:
        """No input, the levels, a split number, and both. So the simplest wins a tie."""
        penalties = [self.penalty] * len(self.levels)
        yield _curves(rows, [], [])
        if self.levels:
            yield _curves(rows, self.levels, penalties)
        if not len(self.numbers):
            return
        found = stumps(rows, self.numbers, *_pair_shares(rows), _WEIGHTS)
        cuts = [
            (self.numbers[j], cut) for j in found.best_first[:_NUMBERS] for cut in found.best_cuts(j)[:_CUTS]
        ]
        yield _curves(rows, cuts[:1], [_CUT_PENALTY])
        if self.levels:
            fits = (_curves(rows, [cut, *self.levels], [_CUT_PENALTY, *penalties]) for cut in cuts)
            yield max(fits, key=lambda curves: rows.gain(curves, _WEIGHTS))


def _best_penalty(levels: list[_Step], folds: list[Fold]) -> float:
    """By the held-out partial likelihood of the `levels` alone. Concordance would be blind to their scale."""

    def loss(penalty: float) -> float:
        return sum(
            held.loss(_above(held, levels) @ _heights(train, levels, [penalty]))
            for train, held in folds
            if held.outcomes.event.any()
        )

    return min(_PENALTIES, key=loss) if levels else _PENALTIES[0]


def _curves(rows: EncodedRows, steps: list[_Step], penalties: list[float]) -> AdditiveCurves:
    heights = _heights(rows, steps, penalties) if steps else ()
    own = {
        column: PiecewiseCubic.steps(np.array([cut]), np.array([0, height]))
        for (column, cut), height in zip(steps, heights, strict=True)
    }
    return flat_except(own, rows.x.shape[1])


def _heights(rows: EncodedRows, steps: list[_Step], penalties: list[float]) -> Array:
    """Cox's coefficients, under a ridge penalty for each standardised step, or one for all."""
    above = _above(rows, steps)
    deviation = above.std(0)
    unit = np.where(deviation > 0, deviation, 1) * np.sqrt(penalties)
    ridge = RidgeCox(rows.loss, (above - above.mean(0)) / unit)
    return np.round(ridge.fit(1, _GRADIENT) / unit / _GRAIN) * _GRAIN


def _above(rows: EncodedRows, steps: list[_Step]) -> Array:
    return np.column_stack([rows.x[:, column] > cut for column, cut in steps])


def _pair_shares(rows: EncodedRows) -> tuple[Array, Array]:
    """Each row's share of the comparable pairs, as their earlier and as their later member."""
    sets, events = RiskSets(rows.outcomes.time), rows.weight * rows.outcomes.event
    ending = sets.ending(rows.outcomes.event, rows.weight)
    earlier = events * (sets.at_risk(rows.weight) - ending)[sets.last]
    later = rows.weight * sets.held_in(ending) - events * ending[sets.last]
    return earlier / (earlier.sum() or 1), later / (earlier.sum() or 1)
