"""What every estimator shares: fitting and saving. `fitted.py` holds what a fitted one can do."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from robustsurv.data.new_rows import ignoring_extrapolation
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.data.splits import Cohort, Split, hold_out, make_cohort
from robustsurv.entries import Imputation
from robustsurv.errors import InputError
from robustsurv.models.fitted import FittedModel
from robustsurv.models.options import check_number
from robustsurv.models.saving import save
from robustsurv.outcomes import Array
from robustsurv.predictors.base import Predictor
from robustsurv.signatures import described

State = dict[str, Array]


@dataclass(frozen=True)
class Description:
    """Reads as `text` on a class. A model around a user's object may have one of its own."""

    text: str

    def __get__(self, model: "SurvivalModel | None", owner: type | None = None) -> str:
        return (model is not None and model._describe()) or self.text


@dataclass(kw_only=True, repr=False, eq=False)
class SurvivalModel(FittedModel):
    """The base of every model: a scikit-learn estimator that carries its own preprocessing.

    Survival at time 0 is 1, and curves never rise. A training time of 0 is read as half the smallest positive
    time. After the last training event, a step curve stays flat, and a fitted distribution goes on. No data
    support either beyond `follow_up_`, so a later time raises an `ExtrapolationWarning`.

    A subclass learns a dictionary of plain arrays in ``_fit_one``, or one for each of several splits in
    ``_fit``, and reads it as a ``Predictor`` in ``_predictor``.

    It needs no registering to be fitted, evaluated, certified, searched and saved. Its options are its
    dataclass fields and the arguments of its ``__init__``, which must keep each under its own name. A
    predictor of your own gives ``risk`` and ``cumulative_hazard``, and has bounds if it also gives ``band``.
    If autograd cannot follow it, set its ``has_gradients = False``.

    A subclass of a network can also change its loss, by overriding ``_objective``.

    A subclass that trains against errors declares ``threat: Threat | None = None``, and so may a function
    that makes a model. The benchmark and `assess` give it the dataset's threat at ``training.eps``, and train
    it again when either changes. If the model also has the option ``defence``, it gets the threat only while
    a defence is set. A ``threat`` under the method's ``options`` replaces the dataset's.

    Args:
        impute: How a missing value is filled: ``"mean"``, ``"median"``, ``"knn"`` or ``"regression"``. See
            `Preprocessor`.
        scale: How the encoded columns are scaled: ``"standard"`` or ``"minmax"``.
        random_state: Seeds everything that is random. None draws a fresh seed, kept as `seed_`.

    Attributes:
        preprocessor_: Fitted on the training rows.
        follow_up_: The longest follow-up among the rows given to `fit`, or None if that is not known.
        time_unit_: What its times count, such as ``"months"``. `fit` cannot know it, and leaves None.
        uncertainty_: The default of `likely_range` and `crossing_chance`, from `with_uncertainty` or
            `assess`.
        state_: Everything that was learnt.
        predictor_: The fitted model as a function of encoded rows.
        description: What reports say of it. By default the first paragraph of the class's docstring.
        needs_pickle: Whether its state holds an object that arrays cannot.
        competing: Whether it takes several causes, as `CauseSpecific` does.

    Example:
        >>> from robustsurv.data.simulation import simulate
        >>> from robustsurv.models import Cox
        >>> from robustsurv.models.base import SurvivalModel
        >>> cohort, new = simulate(200), simulate(3, random_state=1)
        >>> model = Cox().fit(cohort.X, cohort.y)
        >>> isinstance(model, SurvivalModel), model.abilities
        (True, ('gradients', 'bounds'))
        >>> model.predict(new.X).shape, model.predict_survival(new.X, [0.5, 1]).shape
        ((3,), (3, 2))
        >>> model.score(cohort.X, cohort.y) > 0.7
        True
        >>> model.encode(new.X).shape  # four numbers, and the two levels of a category
        torch.Size([3, 6])
        >>> model.forecast(new.X).survival([1]).shape
        (3, 1)
        >>> model.set_params(alpha=10).get_params()["alpha"]
        10
    """

    impute: Imputation = "mean"
    scale: Literal["standard", "minmax"] = "standard"
    random_state: int | None = 0

    description: ClassVar[Any] = Description("A survival model.")
    needs_pickle: ClassVar[bool] = False
    competing: ClassVar[bool] = False

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "description" not in vars(cls):
            cls.description = Description(described(cls))

    def _fit(self, splits: Sequence[Split], seeds: Sequence[int]) -> list[State]:
        return [self._fit_one(split, seed) for split, seed in zip(splits, seeds, strict=True)]

    def _fit_one(self, split: Split, seed: int) -> State:
        raise NotImplementedError(f"{type(self).__name__} must define _fit_one or _fit.")

    def _predictor(self, state: State) -> Predictor:
        raise NotImplementedError

    def _held_out_share(self) -> float:
        """The share of patients that `fit` holds out to stop early, if no validation rows are given."""
        return 0.0

    @property
    def holds_out(self) -> bool:
        """Whether a fit without validation rows keeps some patients out of its training rows."""
        return self._held_out_share() > 0

    def _describe(self) -> str | None:
        """The description of this one model, where that is not its class's."""
        return None

    def _options_to_save(self) -> dict[str, Any]:
        return self.get_params(deep=False)

    @classmethod
    def _options_from_file(cls, options: dict[str, Any]) -> dict[str, Any]:
        """Undoes `_options_to_save`, and brings an earlier release's options up to date."""
        return options

    def check_options(self) -> None:
        """Refuse options that cannot work, before any training."""
        check_number(self, "random_state", whole=True, optional=True)

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        validation: tuple[Any, ...] | None = None,
    ) -> Self:
        """Fit the preprocessing and the model.

        A model that stops early holds out some patients, among them one with an event. If only one has an
        event, that patient is trained on. With a handful of events a network overfits, so prefer `Cox` or
        `KaplanMeier`.

        Args:
            X: A dataframe of raw columns (pandas, polars, Arrow or any other that narwhals reads), an array
                or a sparse matrix. Text, booleans and pandas categories become categories.
            y: A scikit-survival structured array, or a DataFrame with `time` and `event`. Time counts from
                entry, so a column such as ``entry`` or ``start`` is refused.
            sample_weight: One weight per row. Rows of weight 0 are ignored. For Kaplan-Meier, and for Cox
                with Breslow's ties and no penalty, a whole weight equals repeating the row. Networks and
                boosted trees weigh their loss, and the forest its bootstrap samples. Preprocessing is
                unweighted.
            groups: Each row's patient. A patient's rows are held out together.
            validation: ``(X, y)`` or ``(X, y, sample_weight)`` to stop early on, instead of rows held out.

        Returns:
            The model itself, fitted.
        """
        self.check_options()
        seed = self._seed()
        split = self._split_arguments(X, y, sample_weight, groups, validation, seed)
        # Without validation rows, some of the user's training rows are held out.
        with ignoring_extrapolation(when=validation is None):
            (state,) = self._fit([split], [seed])
        return self.restore(split.preprocessor, state, seed, split.follow_up)

    def _split_arguments(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, validation: tuple[Any, ...] | None, seed: int
    ) -> Split:
        """Those of `fit`, checked and divided."""
        cohort = make_cohort(X, y, sample_weight, groups)
        return self.fitting_split(cohort, seed, None if validation is None else make_cohort(*validation))

    def fitting_split(
        self,
        cohort: Cohort,
        seed: int,
        validation: Cohort | None = None,
        *,
        units: Cohort | None = None,
        preprocessor: Preprocessor | None = None,
    ) -> Split:
        """The rows as `fit` divides and preprocesses them, for `fit_splits`.

        Args:
            cohort: The rows, from ``robustsurv.data.splits.make_cohort(X, y)``.
            seed: Picks the patients that are held out, if the model stops early.
            validation: Rows to stop early on, instead.
            units: The same rows, with other patients and events to hold out by.
            preprocessor: A fitted one that several splits share. By default it learns from the training rows.

        Returns:
            A split, with the rows ``train`` and ``validation``, and a fitted ``preprocessor``.

        Example:
            >>> from robustsurv.data.splits import make_cohort
            >>> from robustsurv.data.simulation import simulate
            >>> from robustsurv.models import ExponentialNet
            >>> drawn = simulate(200)
            >>> split = ExponentialNet().fitting_split(make_cohort(drawn.X, drawn.y), seed=0)
            >>> len(split.train), len(split.validation)
            (170, 30)
        """
        name, train, held_out = type(self).__name__, cohort, None
        self._check_causes(cohort)
        if not cohort.outcomes.ended.any():
            raise InputError(f"{name}: y has no events, so there is nothing to learn.")
        if validation is None and (share := self._held_out_share()):
            held = hold_out(cohort if units is None else units, share, seed)
            train, held_out = cohort[~held], cohort[held]
        if preprocessor is None:
            preprocessor = self.fit_preprocessor(train)
        if validation is not None:
            held_out = replace(
                validation, frame=preprocessor.select(validation.frame, named=validation.named)
            )
            if not held_out.outcomes.ended.any():
                raise InputError(f"{name}: the validation rows have no events to stop on.")
        return Split(train, held_out, preprocessor)

    def _check_causes(self, cohort: Cohort) -> None:
        if cohort.outcomes.competes.any() and not self.competing:
            name = type(self).__name__
            raise InputError(f"{name} takes one kind of event, and causes compete. Put it in CauseSpecific.")

    def fit_preprocessor(self, cohort: Cohort) -> Preprocessor:
        """A new one with this model's `impute` and `scale`, fitted on `cohort`."""
        return Preprocessor(impute=self.impute, scale=self.scale).fit(cohort.frame, named=cohort.named)

    def _own_split(self, split: Split) -> Split:
        """The split with a preprocessor that suits this model, if one that others share does not."""
        return split

    def _seed(self) -> int:
        return int(
            np.random.default_rng().integers(2**32) if self.random_state is None else self.random_state
        )

    def fit_splits(self, splits: Sequence[Split], seeds: Sequence[int]) -> list[Self]:
        """One fitted copy per split and seed. Networks train them all at once.

        Args:
            splits: Rows that are divided and preprocessed, as `fitting_split` gives them.
            seeds: One for each split.

        Returns:
            A list of fitted models. This one stays as it is.

        Example:
            >>> from robustsurv.data.splits import make_cohort
            >>> from robustsurv.data.simulation import simulate
            >>> from robustsurv.models import ExponentialNet
            >>> drawn, model = simulate(200), ExponentialNet(epochs=2)
            >>> splits = [model.fitting_split(make_cohort(drawn.X, drawn.y), seed) for seed in (0, 1)]
            >>> [fitted.seed_ for fitted in model.fit_splits(splits, [0, 1])]
            [0, 1]
        """
        self._check_fit(splits)
        splits = list(map(self._own_split, splits))
        return self._fitted(splits, seeds, self._fit(splits, seeds))

    def stacks_with(self, other: "SurvivalModel") -> bool:
        """Whether two entries of a grid take the same splits, and train faster together.

        Args:
            other: Another unfitted model.

        Returns:
            True for built-in networks that differ only in ``learning_rate``, ``weight_decay``, ``shrinkage``
            or ``robust_weight``.

        Example:
            >>> from robustsurv.models import DeepCox
            >>> DeepCox().stacks_with(DeepCox(weight_decay=1)), DeepCox().stacks_with(DeepCox(epochs=9))
            (True, False)
        """
        return False

    def fit_entries(
        self, entries: Sequence[Self], splits: Sequence[Split], seeds: Sequence[int]
    ) -> list[list[Self]]:
        """The `fit_splits` of several entries of a grid. They train at once if this model `stacks_with` all.

        Args:
            entries: Unfitted models.
            splits: As for `fit_splits`.
            seeds: One for each split.

        Returns:
            For each entry, a fitted model for each split.

        Example:
            >>> from robustsurv.data.splits import make_cohort
            >>> from robustsurv.data.simulation import simulate
            >>> from robustsurv.models import DeepCox
            >>> drawn, grid = simulate(100), [DeepCox(epochs=2, shrinkage=each) for each in (0, 1)]
            >>> split = grid[0].fitting_split(make_cohort(drawn.X, drawn.y), seed=0)
            >>> [fitted.shrinkage for (fitted,) in grid[0].fit_entries(grid, [split], [0])]
            [0, 1]
        """
        return [entry.fit_splits(splits, seeds) for entry in entries]

    def _check_fit(self, splits: Sequence[Split]) -> None:
        self.check_options()
        for split in splits:
            self._check_causes(split.train)

    def _fitted(self, splits: Sequence[Split], seeds: Sequence[int], states: Sequence[State]) -> list[Self]:
        fitted = []
        for split, seed, state in zip(splits, seeds, states, strict=True):
            options = {"impute": split.preprocessor.impute, "scale": split.preprocessor.scale}
            model = clone(self).set_params(random_state=seed, **options)
            fitted.append(model.restore(split.preprocessor, state, seed, split.follow_up))
        return fitted

    def restore(
        self, preprocessor: Preprocessor, state: State, seed: int, follow_up: float | None = None
    ) -> Self:
        """Become the fitted model that these describe."""
        self.preprocessor_, self.state_, self.seed_, self.follow_up_ = preprocessor, state, seed, follow_up
        self.predictor_, self.time_unit_ = self._predictor(state), None
        self.uncertainty_ = self.training_uncertainty_ = None
        self.n_features_in_ = len(preprocessor.columns_)
        self.feature_names_in_ = np.array(preprocessor.columns_, dtype=object)
        return self

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model with its columns and preprocessing to one file, for `robustsurv.load`.

        The file is safetensors with JSON inside. It holds the options, the columns with their ranges and how
        they were read, smoothed quantiles and correlations of the training rows, any `uncertainty_`, the
        preprocessing, the arrays, a format version and a checksum. It holds no code. Step
        curves keep the training event times, and ``impute="knn"`` keeps the training rows' numbers.

        Args:
            path: The file to write.

        Raises:
            UnsupportedError: The model is an outside estimator, or an import without a certificate.

        Example:
            >>> from robustsurv import load
            >>> from robustsurv.data.simulation import simulate
            >>> from robustsurv.models import Cox
            >>> cohort = simulate(200)
            >>> model = Cox().fit(cohort.X, cohort.y)
            >>> model.save("cox.model")
            >>> load("cox.model").predict(cohort.X).shape
            (200,)
        """
        check_is_fitted(self)
        save(self, path)
