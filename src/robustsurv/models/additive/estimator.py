"""The additive proportional-hazards model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from robustsurv.data.splits import Split
from robustsurv.data.timescale import TimeScale
from robustsurv.entries import Imputation
from robustsurv.errors import InputError, unknown
from robustsurv.models.additive.curves import AdditiveCurves, CurveScore
from robustsurv.models.additive.effects import PERCENTILES, Comparisons, Effects
from robustsurv.models.additive.judging import EncodedRows
from robustsurv.models.additive.smooth import fit_smooth
from robustsurv.models.additive.steps import fit_steps
from robustsurv.models.additive.wide import fit_few_steps, is_wide
from robustsurv.models.base import State, SurvivalModel
from robustsurv.models.options import check_choice, check_flag, check_number, check_threat
from robustsurv.models.semiparametric import step_baseline, with_baseline
from robustsurv.outcomes import check_level
from robustsurv.predictors.base import tensor
from robustsurv.predictors.proportional import Proportional
from robustsurv.threat import Threat

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Chosen on validation rows of the ten default datasets.
_ROBUST_WEIGHT = 0.19


@dataclass(kw_only=True, repr=False, eq=False)
class AdditiveCox(SurvivalModel):
    """Cox's model with a curve for each number and a value for each level. Its bounds are exact.

    ``H(t | x) = H0(t) exp(f_1(x_1) + f_2(x_2) + ...)``, with Efron's rule for ties and Breslow's baseline.
    Risk is the sum. Undefended, a curve is a cubic spline that shrinks to a straight line where the data say
    no more. It learns from the training rows alone.

    **Faulty records.** By default a missing value is imputed from the patient's other columns. A smooth curve
    is flat beyond its number's 1st and 99th percentiles, or beyond the 50th value from each end if that lies
    further out. So a value that is far off, as after a slipped decimal point, counts as an extreme one.

    **Smooth curves.** A curve is a straight line plus a bend, whose knots lie at the number's sextiles. A
    number with fewer than four values gets no bend. Lines, levels and bends each have a normal prior around
    0. Its variance is learnt by Schall's approximation to the marginal likelihood, and pooled among terms of
    the same kind. Intervals come from the posterior given those variances, so they are centred on the shrunk
    effects. A row counts as one patient whatever its weight, so repeat the rows that stand for several.

    **Steps.** Errors reorder patients whose risks are close. Two patients on the same plateau tie whatever
    their errors, and a tie keeps half of its pair. The defence therefore looks for a few steps that keep most
    of the smooth model's order:

    - It fits the smooth model, which gives the chance that one patient has the event before another.
    - It searches for steps, one variable at a time. Each candidate is scored by the clean and the certified
      concordance that those chances imply on up to 2,000 rows, which is far less noisy than the observed
      pairs. With few events, clean gains count for less.
    - It scales the steps to the smooth log-hazards and refits the baseline, which keeps the curves
      calibrated.

    Cuts lie between observed values, or just out of reach of a value that many patients share. A value on a
    cut belongs to the plateau below it, and the bounds take an error that ends exactly on a cut to cross it.
    The settings were chosen on the training and validation rows of the ten default datasets.

    **Steps on a wide table.** Among many numbers, some separate the training rows by chance. So where the
    threat moves more than ten numbers, with fewer than five events to each, other rows judge the steps:

    - A linear Cox model with a ridge penalty on all columns takes the smooth model's place.
    - The numbers that can move are ranked by their best single cut. The search, from one start, gets none of
      them, or the first one, two, four and so on. It always gets the other columns.
    - Five-fold cross-validation of all that, within the training rows, chooses how many. Clean concordance
      has a quarter of its usual weight. With no other column and no number that helps, all rows get one
      curve.

    Andriushchenko and Hein (2019), Provably robust boosted decision stumps and trees against adversarial
    attacks, NeurIPS, train such sums of steps on their exact bounds, as classifiers. `SplitCox` has one step.

    **Limits.**

    - A row with a blank has loose bounds, since its imputed value is taken to move on its own. So the
      benchmark and ``assess`` give the defence ``impute="mean"``.
    - There are no interactions, and hazards are proportional.
    - Steps have no intervals, and are no estimates of effects. A flat number may well matter: it only costs
      more certified pairs than it gains, and a related category may carry some of its effect.
    - A patient near a cut has a wide band. Steps have no gradient, so ``fgsm`` gives no score.
    - Fitting holds a matrix of the rows by the encoded columns, with about four more columns for each number.
      Above 300 such columns, its time stays about proportional to them. With up to 600 rows, and over 1.5
      columns to a row, it solves in matrices of rows by rows. Otherwise it solves by conjugate gradients and
      learns the penalties from random probes. Either moves a hazard ratio by up to about 2% of its interval's
      width.

    Args:
        shrinkage: Multiplies the penalties that it learns. More makes every effect smaller and straighter.
        clip: If False, smooth curves go on straight beyond the training rows.
        defence: ``"separation"`` turns the curves into flat steps, which `threat` can hardly reorder.
        threat: What the defence trains against. By default ``Threat(eps=0.5)``.
        robust_weight: How much the defence values certified concordance beside clean, from 0 to 1. By default
            0.19.
        quick: The defence searches for its steps from one start and not from three, in about a third of the
            time. ``robustsurv assess`` sets it.

    Example:
        >>> from robustsurv import Threat
        >>> from robustsurv.data.simulation import simulate
        >>> from robustsurv.models import AdditiveCox
        >>> cohort = simulate(200)
        >>> smooth = AdditiveCox().fit(cohort.X, cohort.y)
        >>> list(smooth.effects())
        ['column', 'value', 'hazard_ratio', 'low', 'high', 'reference']
        >>> list(smooth.effect_curve("x0"))
        ['value', 'hazard_ratio', 'low', 'high']
        >>> figure = smooth.plot_curves(["x0"])
        >>> steps = AdditiveCox(defence="separation", threat=Threat(eps=0.2), quick=True)
        >>> steps.fit(cohort.X, cohort.y).abilities
        ('bounds',)
    """

    impute: Imputation = "regression"
    shrinkage: float = 1.0
    clip: bool = True
    defence: Literal["separation"] | None = None
    threat: Threat | None = None
    robust_weight: float | None = None
    quick: bool = False

    def check_options(self) -> None:
        super().check_options()
        name = type(self).__name__
        check_number(self, "shrinkage", least=1e-3)
        check_number(self, "robust_weight", most=1, optional=True)
        check_flag(self, "quick")
        check_flag(self, "clip")
        if self.defence is not None:
            check_choice(self, "defence", ("separation",))
        for option in ("threat", "robust_weight") if self.defence is None else ():
            if getattr(self, option) is not None:
                raise InputError(f'{name}: {option} has no effect without defence="separation".')
        check_threat(self, "threat")

    @classmethod
    def _options_from_file(cls, options: dict[str, Any]) -> dict[str, Any]:
        return {"clip": False} | options

    def effects(self, level: float = 0.95) -> pd.DataFrame:
        """The whole model as hazard ratios, each against its column's median or commonest level.

        A smooth curve is read at five percentiles of the training rows. Steps get a row for each plateau.

        The percentiles and the reference patient ignore the sample weights.

        Args:
            level: Of the intervals. They are Bayesian, given the learnt penalties. With unequal sample
                weights, or several rows of one patient in `groups`, they rest on the sandwich variance. Steps
                have none.

        Returns:
            `column`; `value`, as text in the column's own units; `hazard_ratio` with its `low` and `high`;
            and whether the row is the `reference`.
        """
        return self._effects(level).table()

    def effect_curve(self, column: str, level: float = 0.95) -> pd.DataFrame:
        """The points that `plot_curves` draws for one number.

        Args:
            column: The name of a numeric column.
            level: The intervals' coverage.

        Returns:
            A dataframe with the columns ``value``, ``hazard_ratio``, ``low`` and ``high``.
        """
        effects, numbers = self._effects(level), self.preprocessor_.numeric_
        if column not in (drawn := [name for name in effects.names if name in numbers]):
            raise InputError(f"effect_curve: {unknown('number', column, drawn)}")
        return effects.curve(column)

    def plot_curves(
        self, columns: Sequence[str] | None = None, level: float = 0.95, figure: "Figure | None" = None
    ) -> "Figure":
        """A panel of hazard ratios for each column, on one scale. Ticks at the foot mark a number's deciles.

        Args:
            columns: By default all.
            level: Of the intervals, as in `effects`.
            figure: To draw in, such as ``plt.figure()``. By default a new one that pyplot does not know.

        Returns:
            The Matplotlib figure. Its ``savefig`` writes it to a file.
        """
        from robustsurv.models.additive.plots import plot_effects  # matplotlib is slow to import

        effects = self._effects(level)
        shown_by = self.preprocessor_.schema_.category_of
        names = [columns] if isinstance(columns, str) else [] if columns is None else list(map(str, columns))
        for name in names:
            if name not in self.preprocessor_.columns_:
                raise InputError(f"plot_curves: {unknown('column', name, self.preprocessor_.columns_)}")
        return plot_effects(effects, [shown_by.get(name, name) for name in names] or effects.names, figure)

    def _effects(self, level: float) -> Effects:
        check_is_fitted(self)
        check_level(level)
        compared = Comparisons(self.preprocessor_, self.state_["percentiles"])
        return Effects(
            AdditiveCurves.from_arrays(self.state_), compared, self.state_.get("standard_errors"), level
        )

    def _fit_one(self, split: Split, seed: int) -> State:
        scale = TimeScale.of(split.train.outcomes, split.train.weight)
        numbers = split.x[:, : len(split.preprocessor.numeric_)]
        state = {"percentiles": np.percentile(numbers, PERCENTILES, axis=0, method="inverted_cdf")}
        if self.defence is None:
            smooth = fit_smooth(split, self.shrinkage, self.clip)
            curves, compared = smooth.curves, Comparisons(split.preprocessor, state["percentiles"])
            errors = [
                smooth.standard_errors(*each, compared.reference) for each in compared.variations.values()
            ]
            state["standard_errors"] = np.concatenate(errors)
        else:
            weight = _ROBUST_WEIGHT if self.robust_weight is None else self.robust_weight
            curves = self._steps(split, weight, seed)
            state["robust_weight"] = np.array(weight, dtype=float)
        return with_baseline(state | curves.arrays(), split, scale, curves(tensor(split.x)).sum(1))

    def _steps(self, split: Split, weight: float, seed: int) -> AdditiveCurves:
        threat = self.threat or Threat(eps=0.5)
        rows, changes = EncodedRows.of(split, threat), threat.category_changes or 0
        if is_wide(split, rows):
            return fit_few_steps(split, rows, changes, weight, self.shrinkage, seed)
        smooth = fit_smooth(split, self.shrinkage, self.clip).curves
        return fit_steps(split, rows, smooth, changes, weight, seed, self.quick)

    def _predictor(self, state: State) -> Proportional:
        return Proportional(CurveScore(AdditiveCurves.from_arrays(state)), step_baseline(state))
