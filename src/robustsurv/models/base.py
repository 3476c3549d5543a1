"""What every estimator shares: checking input, preprocessing, predicting and saving."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from os import PathLike
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from robustsurv.bounds.output import Bounder, tightest
from robustsurv.bounds.region import Region
from robustsurv.data.columns import has_names
from robustsurv.data.moves import encode_threat
from robustsurv.data.new_rows import ExtrapolationWarning, unlike_training
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.data.splits import Cohort, Split, hold_out, make_cohort
from robustsurv.entries import Ability
from robustsurv.errors import InputError, UnsupportedError
from robustsurv.forecast import Band, Forecast
from robustsurv.models.configurable import Configurable
from robustsurv.models.options import check_number
from robustsurv.models.saving import save
from robustsurv.outcomes import Array, as_times, check_aligned
from robustsurv.predictors.base import Predictor
from robustsurv.signatures import described
from robustsurv.threat import Threat

State = dict[str, Array]


@dataclass(frozen=True)
class Description:
    """Reads as `text` on a class. A model around a user's object may have one of its own."""

    text: str

    def __get__(self, model: "SurvivalModel | None", owner: type | None = None) -> str:
        return (model is not None and model._describe()) or self.text


@dataclass(kw_only=True, repr=False, eq=False)
class SurvivalModel(Configurable):
    """A subclass learns a `State` of plain arrays in `_fit`, and reads it as a `Predictor` in `_predictor`.

    Args:
        impute, scale: See `Preprocessor`.
        random_state: Seeds everything that is random. None draws a fresh seed, kept as `seed_`.

    Attributes:
        preprocessor_: Fitted on the training rows.
        follow_up_: The longest follow-up among the rows given to `fit`, or None if that is not known.
        state_: Everything that was learnt.
        predictor_: The fitted model as a function of encoded rows.
        description: What reports say of it. By default the first paragraph of the class's docstring.
        takes_defences: Whether a defence, and the options of a network's training, apply to the class.
        needs_pickle: Whether its state holds an object that arrays cannot.
    """

    impute: Literal["mean", "median", "knn"] = "mean"
    scale: Literal["standard", "minmax"] = "standard"
    random_state: int | None = 0

    description: ClassVar[Any] = Description("A survival model.")
    takes_defences: ClassVar[bool] = False
    needs_pickle: ClassVar[bool] = False

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "description" not in vars(cls):
            cls.description = Description(described(cls))

    def _fit(self, splits: Sequence[Split], seeds: Sequence[int]) -> list[State]:
        raise NotImplementedError

    def _predictor(self, state: State) -> Predictor:
        raise NotImplementedError

    def _held_out_share(self) -> float:
        """The share of patients that `fit` holds out to stop early, if no validation rows are given."""
        return 0.0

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

    @property
    def abilities(self) -> tuple[Ability, ...]:
        """What the fitted model can do."""
        return self.predictor_.abilities if hasattr(self, "predictor_") else ()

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

        Args:
            X: A DataFrame of raw columns, or an array.
            y: A scikit-survival structured array, or a DataFrame with `time` and `event`.
            sample_weight: One weight per row. Rows of weight 0 are ignored.
            groups: Each row's patient. A patient's rows are held out together.
            validation: ``(X, y)`` or ``(X, y, sample_weight)`` to stop early on, instead of rows held out.
        """
        self.check_options()
        seed, train, held_out = self._seed(), make_cohort(X, y, sample_weight, groups), None
        self._check_events(train)
        if validation is None and (share := self._held_out_share()):
            held = hold_out(train, share, seed)
            train, held_out = train[~held], train[held]
        preprocessor = Preprocessor(impute=self.impute, scale=self.scale).fit(train.frame)
        preprocessor.named_ = has_names(X)
        if validation is not None:
            held_out = make_cohort(*validation)
            rows = held_out.frame if has_names(validation[0]) else held_out.frame.to_numpy()
            held_out = replace(held_out, frame=preprocessor.select(rows))
            self._check_events(held_out, held_out=True)
        split = Split(train, held_out, preprocessor)
        with warnings.catch_warnings():
            if validation is None:  # the rows that were held out are the user's training rows
                warnings.simplefilter("ignore", ExtrapolationWarning)
            (state,) = self._fit([split], [seed])
        return self.restore(preprocessor, state, seed, split.follow_up)

    def _seed(self) -> int:
        return int(
            np.random.default_rng().integers(2**32) if self.random_state is None else self.random_state
        )

    def _check_events(self, cohort: Cohort, held_out: bool = False) -> None:
        if cohort.outcomes.event.any():
            return
        if held_out:
            raise InputError(f"{type(self).__name__}: the validation rows have no events to stop on.")
        raise InputError(f"{type(self).__name__}: y has no events, so there is nothing to learn.")

    def fit_splits(self, splits: Sequence[Split], seeds: Sequence[int]) -> list[Self]:
        """One fitted copy per split and seed. Networks train them all at once."""
        self.check_options()
        fitted = []
        for split, seed, state in zip(splits, seeds, self._fit(splits, seeds), strict=True):
            options = {"impute": split.preprocessor.impute, "scale": split.preprocessor.scale}
            model = clone(self).set_params(random_state=seed, **options)
            fitted.append(model.restore(split.preprocessor, state, seed, split.follow_up))
        return fitted

    def restore(
        self, preprocessor: Preprocessor, state: State, seed: int, follow_up: float | None = None
    ) -> Self:
        """Become the fitted model that these describe."""
        self.preprocessor_, self.state_, self.seed_, self.follow_up_ = preprocessor, state, seed, follow_up
        self.predictor_ = self._predictor(state)
        self.n_features_in_ = len(preprocessor.columns_)
        self.feature_names_in_ = np.array(preprocessor.columns_, dtype=object)
        return self

    def training_curve(self) -> pd.DataFrame:
        """One row per epoch that ran, or none for a model without epochs.

        Returns:
            `epoch`, from 1; `training_loss` and `validation_loss`, each a sum over its rows; and whether the
            epoch was `kept`. A file that holds no training loss gives NaN.
        """
        check_is_fitted(self)
        validation = np.asarray(self.state_.get("validation_loss", ()), dtype=float)
        training = np.asarray(self.state_.get("training_loss", np.full_like(validation, np.nan)), dtype=float)
        epoch = np.arange(1, len(validation) + 1)
        kept = epoch == self.state_.get("best_epoch", 0)
        return pd.DataFrame(
            {"epoch": epoch, "training_loss": training, "validation_loss": validation, "kept": kept}
        )

    def encode(self, X: Any) -> torch.Tensor:
        """The rows as `predictor_` takes them."""
        check_is_fitted(self)
        return torch.from_numpy(self.preprocessor_.transform(X))

    def checked_times(self, times: ArrayLike) -> Array:
        """`times` as an array. One beyond the training follow-up raises an `ExtrapolationWarning`."""
        times = as_times(times)
        if self.follow_up_ is not None and (times > self.follow_up_).any():
            message = f"no training row was followed beyond {self.follow_up_:g}, so later curves are guesses."
            warnings.warn(message, ExtrapolationWarning, stacklevel=3)
        return times

    def unlike_training(self, X: Any) -> pd.DataFrame:
        """Which cells are unlike the training rows': an implausible number, or an unseen level.

        Returns:
            A boolean for each row of `X` and training column. ``robustsurv predict`` gives no number
            to a row with any.
        """
        check_is_fitted(self)
        frame = self.preprocessor_.read(X)
        found = {each.column: each.rows for each in unlike_training(self.preprocessor_, frame)}
        return pd.DataFrame({name: found.get(name, False) for name in frame}, frame.index)

    def region(self, X: Any, threat: Threat, scale: Array | None = None) -> Region:
        """The encoded inputs that the rows might really have had. `scale` multiplies a row's tolerances."""
        if not isinstance(threat, Threat):
            raise InputError(f"threat must be a Threat, such as Threat(eps=0.1), not {threat!r}.")
        return Region.of(self.encode(X).numpy(), encode_threat(threat, self.preprocessor_, X, scale))

    def forecast(self, X: Any) -> Forecast:
        """Risks and whole curves in one object."""
        x = self.encode(X)
        return self.predictor_.forecast(x)

    def predict(self, X: Any) -> Array:
        """Risk, shape (rows,). Higher means an earlier event."""
        return self.forecast(X).risk

    def predict_survival(self, X: Any, times: ArrayLike) -> Array:
        """Survival probabilities, shape (rows, times), with the columns in the order given."""
        return self.forecast(X).survival(self.checked_times(times))

    def predict_survival_function(self, X: Any) -> Array:
        """One function of time per row, as scikit-survival's scorers and pipelines expect."""
        forecast = self.forecast(X)
        curves = lru_cache(maxsize=1)(lambda times: forecast.survival(np.array(times)))

        def at(row: int, times: ArrayLike) -> Array:
            return curves(tuple(self.checked_times(times)))[row].reshape(np.shape(times)).copy()

        return np.array([partial(at, row) for row in range(len(forecast.risk))])

    def survival_bounds(
        self, X: Any, times: ArrayLike, threat: Threat, bounder: Bounder = tightest
    ) -> tuple[Array, Array]:
        """The lowest and highest survival that any input inside `threat` can give, each (rows, times)."""
        region = self.region(X, threat)
        band, times = self.band(region, bounder), self.checked_times(times)
        return band.high.survival(times), band.low.survival(times)

    def band(self, region: Region, bounder: Bounder = tightest) -> Band:
        """The forecasts with the least and the most hazard over a `region`, for a model that has bounds."""
        if "bounds" not in self.abilities:
            raise UnsupportedError(
                f"{type(self).__name__} has no bounds, so nothing about it can be certified. Its evaluate "
                'with attacks=["strongest"] gives the worst scores that a search can find.'
            )
        return self.predictor_.band(region, bounder)

    def certified_radius(
        self,
        X: Any,
        threshold: float,
        *,
        time: float | None = None,
        threat: Threat | None = None,
        limit: float = 4,
    ) -> Array:
        """The largest eps at which each patient provably stays on their side of a threshold, shape (rows,).

        Args:
            threshold: On the scale of `predict`; or, with `time`, a probability of the event by then.
            threat: What eps multiplies. By default ``Threat(eps=1)``, so that eps is in standard deviations.
            limit: The largest eps that is tried.
        """
        from robustsurv.models.radius import certified_radius

        return certified_radius(self, X, threshold, time, threat or Threat(eps=1), limit)

    def evaluate(
        self,
        X: Any,
        y: Any,
        threat: Threat,
        *,
        y_train: Any = None,
        attacks: Sequence[Any] = ("fgsm", "strongest", "certified"),
        metrics: Sequence[Any] = ("concordance", "ibs", "nll"),
        bounder: Bounder = tightest,
    ) -> pd.DataFrame:
        """Clean, attacked and certified scores, in the columns attack, metric, value and note.

        The scored rows give the censoring weights, and no score reaches past their follow-up or the
        training rows'. `y_train` also keeps the horizon where many training rows were still followed,
        and cuts the likelihood's intervals.
        """
        from robustsurv.models.evaluation import evaluate

        return evaluate(self, X, y, threat, y_train, attacks, metrics, bounder)

    def score(self, X: Any, y: Any) -> float:
        """Harrell's concordance."""
        from robustsurv.metrics.harrell import concordance

        check_aligned(X=X, y=y)
        return concordance(y, self.predict(X))

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model with its columns and preprocessing to one file, for `robustsurv.load`."""
        check_is_fitted(self)
        save(self, path)
