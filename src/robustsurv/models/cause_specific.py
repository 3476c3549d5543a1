"""Competing risks: one model for each cause."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from robustsurv.archive import prefixed, under
from robustsurv.bounds.output import Bounder, tightest
from robustsurv.bounds.region import Region
from robustsurv.data.new_rows import ignoring_extrapolation
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.data.splits import Cohort, Split, make_cohort
from robustsurv.data.timescale import TimeScale
from robustsurv.errors import DivergedError, InputError, UnsupportedError
from robustsurv.models.base import State, SurvivalModel
from robustsurv.models.fitted import FittedModel
from robustsurv.models.patient_bands import patient_range
from robustsurv.outcomes import Array, Cause, Outcomes, as_cause, read_codes
from robustsurv.predictors.base import Predictor, hazards_at, tensor
from robustsurv.predictors.causes import AnyCause, OneCause
from robustsurv.predictors.incidence import Knots, choose_knots, choose_ties, shared_steps
from robustsurv.signatures import name_of
from robustsurv.threat import Threat
from robustsurv.uncertainty.uncertainty import Uncertainty
from robustsurv.wording import counted


class SharedTimesWarning(UserWarning):
    """Never raised, since tied causes get Aalen-Johansen's estimate. A filter may still name it."""


def _of_the_estimator(name: str) -> Any:
    return property(lambda model: getattr(model.estimator, name))


class CauseSpecific(SurvivalModel):
    """Competing risks, by one copy of an estimator for each cause, fitted with the other causes censored.

    ``y["event"]`` holds 0 for a censored row, and 1, 2, ... for the causes. Overall survival is
    ``exp(-sum of H_k)``, and each of its falls is shared among the causes in proportion to the rises of their
    cumulative hazards H_k. Where step curves meet tied events, the causes' chances add up instead, as in
    Aalen and Johansen's estimate. Either way the incidences and overall survival add up to 1.

    A method's `cause` is by default the lowest code, and ``"any"`` makes one event of them all. The methods
    for survival always speak of overall survival, which is the probability of no event of any cause.

    **At a tied step**, a model with Breslow's baseline gives its cause the chance r, the rise of its
    cumulative hazard. Any other step curve gives ``1 - exp(-r)``. If a patient's chances add up to more than
    1, they are scaled down to 1, and survival is 0 from then on. In a simulation with strong effects, that
    was so for 18% of patients after two steps, and for 2% by the same time with steps a quarter as long. If
    most steps are tied, all count as tied. Many ties make a band around `Cox` take up to twice as long.

    Around `Cox` it equals R's ``survfit`` of a multi-state ``coxph``: with ``stype = 1`` on coarse times, and
    ``stype = 2`` without ties. Curves are read exactly up to 2,048 changes of cause and 1,024 ties, and
    Kaplan-Meier's always. Beyond that the largest ties are kept. Longer curves, and smooth ones, are read on
    a grid, and in the tests stay within 0.0002 of the exact value.

    Args:
        estimator: Any of our models for one row per patient, defended or not. Its `impute`, `scale` and
            `random_state` serve all causes.

    Attributes:
        causes_: The codes that the training rows held, without 0.
        estimators_: The fitted model of each cause's hazard, by its code. Its `effects` are cause-specific
            hazard ratios. Its own curves pretend that nothing competes, and so overstate every risk.

    Example:
        >>> import pandas as pd
        >>> from robustsurv import Threat, Uncertainty
        >>> from robustsurv.models import CauseSpecific, Cox
        >>> X = pd.DataFrame({"age": [50, 81, 62, 77, 55, 70, 66, 59]})
        >>> y = pd.DataFrame({"time": [9, 1, 4, 2, 6, 3, 8, 5], "event": [0, 2, 1, 2, 1, 1, 2, 0]})
        >>> model = CauseSpecific(Cox(alpha=1)).fit(X, y)
        >>> risk = model.predict_incidence(X, [5], cause=1)
        >>> low, high = model.incidence_bounds(X, [5], Threat(tolerance={"age": 1}), cause=1)
        >>> bool(((low <= risk) & (risk <= high)).all())
        True
        >>> model.likely_incidence(X, [5], Uncertainty({"age": "sd:1,mean:65,spread:10"}), cause=1)[0].shape
        (8, 1)
    """

    competing = True
    impute, scale, random_state, needs_pickle = map(
        _of_the_estimator, ("impute", "scale", "random_state", "needs_pickle")
    )

    def __init__(self, estimator: SurvivalModel) -> None:
        self.estimator = estimator

    @classmethod
    def _get_param_names(cls) -> list[str]:
        return ["estimator"]

    def set_params(self, **options: Any) -> Self:
        """Change options in place. The estimator that you gave stays as it is, and a copy is changed.

        Args:
            **options: `estimator`, or one of its options, as ``estimator__alpha`` or as plain ``alpha``.

        Returns:
            This model.
        """
        self.estimator = options.pop("estimator", self.estimator)
        if options:
            self._check_estimator()
            inner = {name.removeprefix("estimator__"): value for name, value in options.items()}
            self.estimator = clone(self.estimator).set_params(**inner)
        return self

    def check_options(self) -> None:
        self._check_estimator()
        self.estimator.check_options()

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        validation: tuple[Any, ...] | None = None,
    ) -> Self:
        """Fit the preprocessing, which all causes share, and then each cause's model.

        Args:
            X, sample_weight, groups, validation: As for any other model.
            y: A DataFrame or a structured array with `time`, and with the codes in `event`.

        Returns:
            This model.
        """
        super().fit(X, y, sample_weight, groups=groups, validation=validation)
        self.state_["own_codes"] = np.array(not isinstance(y, Outcomes))
        return self

    @property
    def has_own_codes(self) -> bool:
        """False if it was fitted on a file as we read it, whose event became cause 1 whatever its code."""
        return bool(self.state_.get("own_codes", False))

    def predict_incidence(self, X: Any, times: ArrayLike, cause: Cause = None) -> Array:
        """The probability of having had one cause by each time: its cumulative incidence.

        Args:
            X: Raw rows, with the training columns.
            times: In the unit of the training times, in any order.
            cause: One of `causes_`, by default the first.

        Returns:
            Shape (rows, times).
        """
        predictor = self.for_cause(cause).predictor_
        return _as_incidence(hazards_at(predictor, self.encode(X), self.checked_times(times)))

    def incidence_bounds(
        self, X: Any, times: ArrayLike, threat: Threat, cause: Cause = None, bounder: Bounder = tightest
    ) -> tuple[Array, Array]:
        """Each row's guaranteed band: no input inside the threat gives an incidence outside it.

        The low end takes the cause's lowest hazard with every other's highest, and the high end the reverse.
        No one input need do both, so the band is wider than the true range if a column bears on two causes.
        It spans missing values, as `survival_bounds` does.

        Args:
            X, times, cause: As for `predict_incidence`.
            threat: How wrong the inputs may be.
            bounder: What bounds a network's outputs.

        Returns:
            The low and the high end, each of the shape (rows, times).
        """
        model, times = self.for_cause(cause), self.checked_times(times)

        def ends(region: Region) -> tuple[Array, Array]:
            band = model.band(region, bounder)
            low, high = band.low.cumulative_hazard(times), band.high.cumulative_hazard(times)
            return _as_incidence(low), _as_incidence(high)

        return patient_range(model, X, threat, ends)

    def searched_incidence(
        self, X: Any, times: ArrayLike, threat: Threat, cause: Cause = None
    ) -> tuple[Array, Array]:
        """The range of incidences that a search reaches with real inputs. Others may go further.

        Args:
            X, times, threat, cause: As for `incidence_bounds`.

        Returns:
            The lowest and the highest that were found, each of the shape (rows, times).

        Example:
            >>> import numpy as np
            >>> import pandas as pd
            >>> from robustsurv import Threat
            >>> from robustsurv.data.simulation import simulate
            >>> from robustsurv.models import CauseSpecific, Cox
            >>> cohort = simulate(200)
            >>> y = pd.DataFrame({"time": cohort.y["time"], "event": np.arange(200) % 3})
            >>> model = CauseSpecific(Cox()).fit(cohort.X, y)
            >>> low, high = model.searched_incidence(cohort.X[:3], [1], Threat(eps=0.1), cause=1)
            >>> print((low < high).all())
            True
        """
        low, high = self.for_cause(cause).searched_range(X, times, threat)
        return 1 - high, 1 - low

    def likely_incidence(
        self,
        X: Any,
        times: ArrayLike,
        uncertainty: Uncertainty | None = None,
        cause: Cause = None,
        level: float = 0.95,
        repeat: bool = False,
    ) -> tuple[Array, Array]:
        """The range that is likely to hold each row's incidence. `likely_range` is of overall survival.

        Args:
            X, times, cause: As for `predict_incidence`.
            uncertainty, level, repeat: As for `likely_range`.

        Returns:
            The low and the high end, each of the shape (rows, times).
        """
        low, high = self.for_cause(cause).likely_range(X, times, uncertainty, level, repeat)
        return 1 - high, 1 - low

    def crossing_chance(
        self,
        X: Any,
        threshold: float,
        time: float | None = None,
        uncertainty: Uncertainty | None = None,
        repeat: bool = False,
        *,
        cause: Cause = None,
    ) -> Array:
        """The chance that each row's error-free values lie on the other side of a threshold.

        Args:
            X, cause: As for `predict`.
            threshold: On the scale of `predict`; or, with `time`, an incidence by then.
            time, uncertainty, repeat: As for any other model.

        Returns:
            Shape (rows,).
        """
        return self.for_cause(cause).crossing_chance(X, threshold, time, uncertainty, repeat)

    def predict(self, X: Any, cause: Cause = None) -> Array:
        """A risk to rank rows by: the mean incidence up to the time by which 90% of such events had happened.

        It reads the hazards at 32 equal steps up to then, and ignores ties. That makes it quick enough for
        attacks.

        Args:
            X: Raw rows, with the training columns.
            cause: One of `causes_`, by default the first; or ``"any"``.

        Returns:
            Shape (rows,).
        """
        return self.for_cause(cause).predict(X)

    def risk_bounds(
        self, X: Any, threat: Threat, bounder: Bounder = tightest, *, cause: Cause = None
    ) -> tuple[Array, Array]:
        """No input inside the threat gives a value of `predict` outside these.

        Args:
            X, cause: As for `predict`.
            threat, bounder: As for `incidence_bounds`.

        Returns:
            The low and the high end, each of the shape (rows,).
        """
        return self.for_cause(cause).risk_bounds(X, threat, bounder)

    def certified_radius(self, X: Any, threshold: float, *, cause: Cause = None, **options: Any) -> Array:
        """The largest eps at which each row provably stays on its side of a threshold.

        Args:
            X, cause: As for `predict`.
            threshold: On the scale of `predict`; or, with `time`, an incidence by then.
            **options: `time`, `threat` and `limit`, as for any other model.

        Returns:
            Shape (rows,).
        """
        return self.for_cause(cause).certified_radius(X, threshold, **options)

    def training_curve(self) -> pd.DataFrame:
        """The losses by epoch of each cause's model in turn.

        Returns:
            The table that any other model gives, with a column `cause`.
        """
        check_is_fitted(self)
        curves = (each.training_curve().assign(cause=cause) for cause, each in self.estimators_.items())
        return pd.concat(curves, ignore_index=True)

    def for_cause(self, cause: Cause) -> FittedModel:
        check_is_fitted(self)
        if cause == "any":
            return _CauseView(self, self.predictor_)
        cause = self.causes_[0] if cause is None else cause
        if as_cause(cause) not in self.causes_:
            raise InputError(
                f"The model has no cause {cause}: its training rows held events of "
                f"{' and '.join(map(str, self.causes_))} only."
            )
        own, predictors = self.causes_.index(cause), [each.predictor_ for each in self.estimators_.values()]
        knots = Knots.of(predictors, self.state_["knots"], _ties(predictors, self.state_))
        first = predictors.pop(own)
        return _CauseView(
            self, OneCause([first, *predictors], float(self.state_["horizons"][1 + own]), knots)
        )

    def of_estimators(self, estimators: Mapping[int, SurvivalModel], cohort: Cohort) -> Self:
        """A fitted copy around other models of the causes. They share a preprocessor, and saw `cohort`."""
        first = next(iter(estimators.values()))
        state = _state(estimators, cohort)
        return clone(self).restore(first.preprocessor_, state, first.seed_, first.follow_up_)

    def restore(
        self, preprocessor: Preprocessor, state: State, seed: int, follow_up: float | None = None
    ) -> Self:
        self.causes_ = tuple(state["causes"].tolist())
        self.estimators_ = {
            cause: clone(self.estimator).restore(preprocessor, under(str(cause), state), seed, follow_up)
            for cause in self.causes_
        }
        self.domain_ = self.estimators_[self.causes_[0]].domain_
        return super().restore(preprocessor, state, seed, follow_up)

    def fit_preprocessor(self, cohort: Cohort) -> Preprocessor:
        return self.estimator.fit_preprocessor(cohort)

    def _own_split(self, split: Split) -> Split:
        return self.estimator._own_split(split)

    def save(self, path: str | PathLike[str]) -> None:
        check_is_fitted(self)
        if self.needs_pickle:  # the estimator says why it cannot
            self.estimators_[self.causes_[0]].save(path)
        super().save(path)

    def _predictor(self, state: State) -> AnyCause:
        predictors = [each.predictor_ for each in self.estimators_.values()]
        knots = Knots.of(predictors, np.zeros(0), _ties(predictors, state))
        return AnyCause(predictors, float(state["horizons"][0]), knots)

    def _describe(self) -> str:
        return f"Competing risks, by one {type(self.estimator).__name__} model for the hazard of each cause."

    def _check_estimator(self) -> None:
        given = self.estimator
        if isinstance(given, type):
            problem = f"the class {given.__name__}. Give an instance: CauseSpecific({given.__name__}())"
        elif not isinstance(given, SurvivalModel):
            problem = f"a {name_of(given)}. robustsurv.models.build makes one of an outside estimator"
        elif given.competing or "sequences" in given.abilities:
            problem = f"a {name_of(given)}, which is no model of one event and one row per patient"
        else:
            return
        raise InputError(f"CauseSpecific takes one of robustsurv.models, such as Cox(), and not {problem}.")

    def _split_arguments(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, validation: tuple[Any, ...] | None, seed: int
    ) -> Split:
        codes = read_codes(y)[1]
        cohort = make_cohort(X, y, sample_weight, groups, cause=1)
        causes = _causes(cohort)
        for cause in set(codes.tolist()) - {0, *causes}:
            raise InputError(f"CauseSpecific: every event of cause {cause} has the weight 0. Give one more.")
        held = None if validation is None else make_cohort(*validation, cause=1)
        for cause in set(causes) - set(_causes(held)) if held is not None else ():
            raise InputError(
                f"CauseSpecific: the validation rows have no events of cause {cause} to stop on. Add some, "
                "or leave validation out."
            )
        return self.fitting_split(cohort, seed, held)

    def _fit(self, splits: Sequence[Split], seeds: Sequence[int]) -> list[State]:
        fitted: list[dict[int, SurvivalModel]] = [{} for _ in splits]
        for cause in sorted({cause for split in splits for cause in _causes(split.train)}):
            members = [k for k, split in enumerate(splits) if cause in _causes(split.train)]
            fewest = min(int((splits[k].train.outcomes.codes == cause).sum()) for k in members)
            holds_out_training_rows = any(splits[k].validation is None for k in members)
            with _naming(cause, fewest), ignoring_extrapolation(when=holds_out_training_rows):
                own = [self._split_of(cause, splits[k], seeds[k]) for k in members]
                models = self.estimator.fit_splits(own, [seeds[k] for k in members])
                _require_curves(models[0], own[0])
            for k, model in zip(members, models, strict=True):
                fitted[k][cause] = model
        return [_state(models, split.train) for models, split in zip(fitted, splits, strict=True)]

    def _split_of(self, cause: int, split: Split, seed: int) -> Split:
        """Validation rows without this cause cannot stop its fit, so it then holds out rows of its own."""
        held = split.validation and split.validation.of_cause(cause)
        held = held if held and held.outcomes.event.any() else None
        return self.estimator.fitting_split(
            split.train.of_cause(cause), seed, held, preprocessor=split.preprocessor
        )


class _CauseView(FittedModel):
    """What `for_cause` gives: a model of one kind of event."""

    def __init__(self, model: CauseSpecific, predictor: Predictor) -> None:
        shared = {name: value for name, value in vars(model).items() if name.endswith("_")}
        self.__dict__.update(shared, model=model, predictor=predictor, predictor_=predictor)
        self.causes_, self.description = (), model.description

    def fit(self, X: Any, y: Any) -> None:
        raise InputError("This is a view of one cause. Fit its CauseSpecific instead.")


def _as_incidence(hazard: Array) -> Array:
    return 0 - np.expm1(-hazard)


def _causes(cohort: Cohort) -> list[int]:
    return np.setdiff1d(cohort.outcomes.codes.astype(int), 0).tolist()


def _ties(predictors: Sequence[Predictor], state: State) -> Array:
    return state["ties"] if "ties" in state else shared_steps(predictors)  # version 0.2.0 kept none


def _require_curves(model: SurvivalModel, split: Split) -> None:
    try:
        model.predictor_.cumulative_hazard(tensor(split.x[:1]), tensor(np.array([split.follow_up])))
    except UnsupportedError as error:
        raise UnsupportedError(f"An incidence needs each cause's survival curves. {error}") from error


def _state(models: Mapping[int, SurvivalModel], train: Cohort) -> State:
    """The first of the horizons is that of any event, and then comes each cause's."""
    outcomes, predictors = train.outcomes, [each.predictor_ for each in models.values()]
    events = [Outcomes(outcomes.time, outcomes.ended), *(train.of_cause(cause).outcomes for cause in models)]
    state = {
        "causes": np.array(list(models)),
        "horizons": np.array([TimeScale.of(each, train.weight).horizon(each) for each in events]),
        "knots": choose_knots(predictors, outcomes),
        "ties": choose_ties(predictors, outcomes, train.weight),
    }
    for cause, model in models.items():
        state |= prefixed(str(cause), model.state_)
    return state


@contextmanager
def _naming(cause: int, events: int) -> Iterator[None]:
    try:
        yield
    except (InputError, DivergedError) as error:
        place = f"Cause {cause}, with {counted(events, 'event')} to learn from"
        raise type(error)(f"{place}: {error}") from error.__cause__ or error
