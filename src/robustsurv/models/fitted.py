"""What can be asked of any fitted model: predictions, bounds and scores."""

import math
import warnings
from collections.abc import Iterator, Sequence
from copy import copy
from functools import lru_cache, partial
from numbers import Real
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from robustsurv.assessment_record import AssessmentRecord
from robustsurv.bounds.output import Bounder, tightest
from robustsurv.bounds.region import Region
from robustsurv.data.blanks import SpanningThreat
from robustsurv.data.moves import encode_threat, moves_of, spanning_moves
from robustsurv.data.new_rows import ExtrapolationWarning, Refusal, Unlike, unlike_training
from robustsurv.data.preprocessing import GAP, Preprocessor
from robustsurv.data.schema import Schema
from robustsurv.devices import named_device
from robustsurv.entries import Ability
from robustsurv.errors import InputError, UnsupportedError
from robustsurv.forecast import Band, Forecast
from robustsurv.models.options import Configurable
from robustsurv.models.patient_bands import (
    largest_proved,
    patient_range,
    risk_ends,
    spans_of_blanks,
    survival_ends,
)
from robustsurv.outcomes import Array, Cause, Outcomes, as_scored, as_times, check_aligned, read_codes
from robustsurv.predictors.base import Predictor
from robustsurv.threat import Threat
from robustsurv.uncertainty.uncertainty import Uncertainty


class Domain(Protocol):
    """The rows that a model answers, where that is not all of them. See `FormulaDomain`."""

    def refusals(self, x: Array) -> list[Refusal]: ...

    def allowed(self, region: Region, strict: bool) -> Region: ...


class FittedModel(Configurable):
    """The half of `SurvivalModel` that reads what `fit` has learnt. Its attributes are described there."""

    preprocessor_: Preprocessor
    predictor_: Predictor
    state_: dict[str, Array]
    follow_up_: float | None
    time_unit_: str | None = None
    uncertainty_: Uncertainty | None = None
    training_uncertainty_: Uncertainty | None = None
    # The codes of the causes that it tells apart. Empty for a model of one kind of event.
    causes_: tuple[int, ...] = ()
    # Only a model that is a formula of the raw columns has one.
    domain_: Domain | None = None

    @property
    def schema_(self) -> Schema:
        """Which columns are categories, whole numbers or computed from others, and what is plausible."""
        return self.preprocessor_.schema_

    @property
    def abilities(self) -> tuple[Ability, ...]:
        """Which of ``"gradients"``, ``"bounds"`` and ``"density"`` the fitted model has.

        Gradients allow attacks such as ``fgsm``, bounds allow certificates, and a density allows the exact
        likelihood. A model of repeated visits has only ``"sequences"``.
        """
        return self.predictor_.abilities if hasattr(self, "predictor_") else ()

    @property
    def why_uncertified(self) -> str | None:
        """What keeps the fitted model from having bounds, as a clause. None if it has them."""
        if "bounds" in self.abilities:
            return None
        known = hasattr(self, "predictor_") and self.predictor_.why_no_bounds
        return known or "its predictions can be asked for, but not bounded"

    @property
    def delayed_entry(self) -> bool:
        """Whether its time starts before follow-up does, as age does. Only an import's can."""
        return bool(getattr(self, "state_", {}).get("delayed_entry", False))

    @property
    def gives_incidence(self) -> bool:
        """Whether its risks are known to allow for competing events."""
        return len(self.causes_) > 1

    @property
    def fitted_on(self) -> list[str]:
        """Checksums of the outcomes that it was fitted or updated on, as far as it kept any."""
        return []

    @property
    def risk_times(self) -> list[float] | None:
        """The only times at which it gives a risk, as with a published equation. None if any time will do."""
        return None

    @property
    def title(self) -> str | None:
        """The name that its authors gave it, if any."""
        return None

    @property
    def provenance(self) -> str | None:
        """Where it comes from, as a report says it."""
        return getattr(self, "description", None)

    @property
    def outcome_name(self) -> str | None:
        """The event that it predicts, in words, if that was stated."""
        return AssessmentRecord.of(self).outcome_name

    def training_curve(self) -> pd.DataFrame:
        """One row per epoch that ran, or none for a model without epochs.

        For boosted trees, an epoch is one tree.

        Returns:
            `epoch`, from 1; `training_loss` and `validation_loss`, each a sum over its rows; and whether the
            epoch was `kept`. A file that holds no training loss gives NaN.

        Example:
            >>> from robustsurv.data.simulation import simulate
            >>> from robustsurv.models import ExponentialNet
            >>> cohort = simulate(200)
            >>> ExponentialNet(epochs=3).fit(cohort.X, cohort.y).training_curve()["epoch"].tolist()
            [1, 2, 3]
        """
        check_is_fitted(self)
        validation = np.asarray(self.state_.get("validation_loss", ()), dtype=float)
        training = np.asarray(self.state_.get("training_loss", np.full_like(validation, np.nan)), dtype=float)
        epoch = np.arange(1, len(validation) + 1)
        kept = epoch == self.state_.get("best_epoch", 0)
        return pd.DataFrame(
            {"epoch": epoch, "training_loss": training, "validation_loss": validation, "kept": kept}
        )

    def for_cause(self, cause: Cause) -> "FittedModel":
        """The model as attacks and scores of one `cause` read it: its survival is 1 less that incidence.

        A model of one kind of event has no other curve, so it stays as it is.

        Args:
            cause: The code of one cause, ``"any"`` for them all as one event, or None for the first.

        Returns:
            A fitted model that shares this one's state.

        Example:
            >>> import numpy as np
            >>> import pandas as pd
            >>> from robustsurv.data.simulation import simulate
            >>> from robustsurv.models import CauseSpecific, KaplanMeier
            >>> cohort = simulate(200)
            >>> y = pd.DataFrame({"time": cohort.y["time"], "event": np.arange(200) % 3})
            >>> model = CauseSpecific(KaplanMeier()).fit(cohort.X, y)
            >>> model.for_cause(2).predict_survival(cohort.X, [1]).shape
            (200, 1)
        """
        return self

    def on_device(self, device: str) -> Self:
        """The same fitted network, but its predictions, bounds and gradient attacks are computed on a device.

        A GPU gives the CPU's numbers within rounding, in float64.

        Args:
            device: ``"cpu"``, ``"cuda"`` or ``"cuda:N"``.

        Returns:
            A fitted model that shares this one's state. Its file, too, is the same.

        Raises:
            UnsupportedError: A GPU is named, and the model is no network that it can take.

        Example:
            >>> import torch
            >>> from robustsurv import Threat
            >>> from robustsurv.data.simulation import simulate
            >>> from robustsurv.models import DeepCox
            >>> cohort, device = simulate(200), "cuda" if torch.cuda.is_available() else "cpu"
            >>> model = DeepCox(epochs=2).fit(cohort.X, cohort.y).on_device(device)
            >>> model.survival_bounds(cohort.X, [1], Threat(eps=0.1))[0].shape
            (200, 1)
        """
        from robustsurv.predictors.on_device import on_device

        check_is_fitted(self)
        placed = copy(self)
        placed.predictor_ = on_device(self.predictor_, named_device(device))
        return placed

    def read_outcomes(self, y: Any, cause: Cause) -> Outcomes:
        """The outcomes by which ``for_cause(cause)`` is scored."""
        if cause == "any":
            time, codes = read_codes(y)
            return Outcomes(time, codes > 0)
        return as_scored(y, self.causes_[0] if cause is None and self.causes_ else cause)

    def encode(self, X: Any) -> torch.Tensor:
        """The rows as `predictor_` takes them.

        Args:
            X: The patients' raw columns, as in `fit`.

        Returns:
            A float64 tensor of the shape (rows, encoded columns).
        """
        check_is_fitted(self)
        x = self.preprocessor_.transform(X)
        for found in self.encoded_refusals(x) if self.domain_ else ():
            raise InputError(f"X: {found}. Mend those rows, or leave them out.")
        return torch.from_numpy(x)

    def recorded(self, X: Any) -> pd.DataFrame:
        """The training columns of `X` as the model reads them, with NaN for what it takes as missing.

        They may share their values with `X`, and must only be read.
        """
        return self.preprocessor_.read(X, copy=False)

    def checked_times(self, times: ArrayLike) -> Array:
        """`times` as an array. One beyond the training follow-up raises an `ExtrapolationWarning`."""
        times = as_times(times)
        if self.follow_up_ is not None and (times > self.follow_up_).any():
            message = f"no training row was followed beyond {self.follow_up_:g}, so later curves are guesses."
            warnings.warn(message, ExtrapolationWarning, stacklevel=3)
        return times

    def unlike_training(self, X: Any) -> pd.DataFrame:
        """Which cells are unlike the training rows': an implausible number, or an unseen level.

        Args:
            X: The patients' raw columns, as in `fit`.

        Returns:
            A boolean for each row of `X` and training column. ``robustsurv predict`` gives no number
            to a row with any.

        Example:
            >>> from robustsurv.data.simulation import simulate
            >>> from robustsurv.models import Cox
            >>> cohort = simulate(200)
            >>> model = Cox().fit(cohort.X, cohort.y)
            >>> model.unlike_training(cohort.X[:2].assign(x0=[0, 1000]))["x0"].tolist()
            [False, True]
        """
        check_is_fitted(self)
        frame = self.preprocessor_.read(X)
        found = {each.column: each.rows for each in unlike_training(self.preprocessor_.schema_, frame)}
        return pd.DataFrame({name: found.get(name, False) for name in frame}, frame.index)

    def refusals(self, X: Any) -> list[Refusal]:
        """The rows that the model has no answer for, as with a log of 0. Predicting them is an error.

        Args:
            X: The patients' raw columns, as in `fit`.

        Returns:
            One entry for each reason, whose ``rows`` marks the rows. Only an import or a formula has any.

        Example:
            >>> import pandas as pd
            >>> from robustsurv import from_equation
            >>> model = from_equation({"risk": "log(bilirubin)"})
            >>> (found,) = model.refusals(pd.DataFrame({"bilirubin": [1.2, 0.0]}))
            >>> found.rows.tolist()
            [False, True]
        """
        return self.encoded_refusals(self.preprocessor_.transform(X)) if self.domain_ else []

    def encoded_refusals(self, x: Array) -> list[Refusal]:
        """`refusals` of rows that the preprocessor has encoded already."""
        return self.domain_.refusals(x) if self.domain_ else []

    def unlike_columns(self, frame: pd.DataFrame) -> Iterator[Unlike]:
        """Each column that has values unlike the training rows'. The preprocessor has read the `frame`."""
        return unlike_training(self.preprocessor_.schema_, frame)

    def when_missing(self, column: str) -> str:
        """What becomes of a missing value of a column, as a clause, in a row that is not refused."""
        fitted = self.preprocessor_
        if column in fitted.commonest_ or (
            column in fitted.numeric_ and fitted.fill_[fitted.numeric_.index(column)] != GAP
        ):
            return "the value is imputed"
        return "the original model's own rule for a missing value applies"

    def region(self, X: Any, threat: Threat, scale: Array | None = None) -> Region:
        """The encoded inputs that the rows might really have had. An imputed value stays as it is.

        Args:
            X: The patients' raw columns, as in `fit`.
            threat: How wrong the inputs may be, as a `Threat`.
            scale: One number per row, which multiplies its tolerances.

        Returns:
            A region, as bounds such as `exact_ranges` take it. Its ``x`` holds the clean rows, and ``box``
            the ``lower`` and ``upper`` ends of their moves, each of the shape (1, rows, encoded columns).

        Example:
            >>> from robustsurv import Threat
            >>> from robustsurv.data.simulation import simulate
            >>> from robustsurv.models import Cox
            >>> cohort = simulate(200)
            >>> model = Cox().fit(cohort.X, cohort.y)
            >>> model.region(cohort.X, Threat(eps=0.1)).box.lower.shape
            torch.Size([1, 200, 6])
        """
        region = self._whole_region(X, threat, scale)
        # With a scale, a radius is being sought. A row that can be undefined is then just not proved.
        return self.domain_.allowed(region, strict=scale is None) if self.domain_ else region

    def _whole_region(self, X: Any, threat: Threat, scale: Array | None) -> Region:
        """The region, before it is held to the `domain_`."""
        if not isinstance(threat, Threat):
            raise InputError(f"threat must be a Threat, such as Threat(eps=0.1), not {threat!r}.")
        if isinstance(threat, SpanningThreat):
            return Region.of(*spanning_moves(threat, self.preprocessor_, self.recorded(X), scale))
        return Region.of(self.encode(X).numpy(), encode_threat(threat, self.preprocessor_, X, scale))

    def regions(self, X: Any, threats: Sequence[Threat]) -> list[Region]:
        """A `region` for each threat. The rows are read once, unless a subclass makes its own regions."""
        if self.domain_ or type(self).region is not FittedModel.region:
            return [self.region(X, threat) for threat in threats]
        x, frame = self.encode(X).numpy(), self.preprocessor_.read(X)
        return [Region.of(x.copy(), moves_of(threat, self.preprocessor_, frame)) for threat in threats]

    def forecast(self, X: Any) -> Forecast:
        """Risks and whole curves in one object.

        Args:
            X: The patients' raw columns, as in `fit`.

        Returns:
            A `Forecast`, with ``risk`` and ``survival(times)``.
        """
        x = self.encode(X)
        return self.predictor_.forecast(x)

    def predict(self, X: Any) -> Array:
        """One score per patient, for ranking. Higher means an earlier event.

        Args:
            X: The patients' raw columns, as in `fit`.

        Returns:
            The risks, shape (rows,). Each model's page says what its risk is.
        """
        return self.forecast(X).risk

    def predict_survival(self, X: Any, times: ArrayLike) -> Array:
        """Each patient's probability of no event by each time.

        Args:
            X: The patients' raw columns, as in `fit`.
            times: In the unit of the training outcomes, and in any order.

        Returns:
            Shape (rows, times), with the columns in the order given.
        """
        return self.forecast(X).survival(self.checked_times(times))

    def predict_survival_function(self, X: Any) -> Array:
        """One function of time per row, as scikit-survival's scorers and pipelines expect.

        Args:
            X: The patients' raw columns, as in `fit`.

        Returns:
            An array of functions, shape (rows,). Each maps times to survival probabilities.

        Example:
            >>> from robustsurv.data.simulation import simulate
            >>> from robustsurv.models import Cox
            >>> cohort = simulate(200)
            >>> model = Cox().fit(cohort.X, cohort.y)
            >>> model.predict_survival_function(cohort.X)[0]([0.5, 1]).shape
            (2,)
        """
        forecast = self.forecast(X)
        curves = lru_cache(maxsize=1)(lambda times: forecast.survival(np.array(times)))

        def at(row: int, times: ArrayLike) -> Array:
            return curves(tuple(self.checked_times(times)))[row].reshape(np.shape(times)).copy()

        return np.array([partial(at, row) for row in range(len(forecast.risk))])

    def survival_bounds(
        self, X: Any, times: ArrayLike, threat: Threat, bounder: Bounder = tightest
    ) -> tuple[Array, Array]:
        """Each patient's guaranteed band: no input inside `threat` gives a survival outside it.

        The band may be wider than the true range, and `searched_range` narrower. It also spans each missing
        value: all its levels, or its range in `threat`, or else its training range. See `missing_spans`.

        Args:
            X: The patients' raw columns, as in `fit`.
            times: In the unit of the training outcomes, and in any order.
            threat: How wrong the inputs may be, as a `Threat`.
            bounder: How a network's outputs are bounded. The default takes the tightest of the fast bounds,
                and `exact_bounder` gives a slower and tighter one.

        Returns:
            ``(low, high)``, each of the shape (rows, times).

        Raises:
            UnsupportedError: The model has no bounds, and `why_uncertified` says why.

        Example:
            >>> from robustsurv import Threat
            >>> from robustsurv.data.simulation import simulate
            >>> from robustsurv.models import Cox
            >>> cohort = simulate(200)
            >>> model = Cox().fit(cohort.X, cohort.y)
            >>> low, high = model.survival_bounds(cohort.X, [1], Threat(tolerance={"x0": 0.1}))
            >>> survival = model.predict_survival(cohort.X, [1])
            >>> print(((low <= survival) & (survival <= high)).all())
            True
        """
        return patient_range(self, X, threat, survival_ends(self, self.checked_times(times), bounder))

    def risk_bounds(self, X: Any, threat: Threat, bounder: Bounder = tightest) -> tuple[Array, Array]:
        """The guaranteed band of `predict`: no input inside `threat` gives a risk outside it.

        It spans missing values, as `survival_bounds` does.

        Args:
            X: The patients' raw columns, as in `fit`.
            threat: How wrong the inputs may be, as a `Threat`.
            bounder: How a network's outputs are bounded. The default takes the tightest of the fast bounds,
                and `exact_bounder` gives a slower and tighter one.

        Returns:
            ``(low, high)``, each of the shape (rows,).

        Example:
            >>> import pandas as pd
            >>> from robustsurv import Threat, from_equation
            >>> model = from_equation({"risk": "0.5 * age"})
            >>> low, high = model.risk_bounds(pd.DataFrame({"age": [60]}), Threat(tolerance={"age": 2}))
            >>> print(low.round(6), high.round(6))
            [29.] [31.]
        """
        return patient_range(self, X, threat, risk_ends(self, bounder))

    def missing_spans(self, X: Any, threat: Threat) -> pd.DataFrame:
        """What each patient's band takes their missing values to be.

        Args:
            X: The patients' raw columns, as in `fit`.
            threat: How wrong the inputs may be, as a `Threat`. Its ``ranges`` count here.

        Returns:
            A row for each of `X`. ``missing`` names each blank with its span, and is empty without any.
            ``covered`` is False if some span is only a training range. The real value may lie beyond that, so
            such a band proves nothing.

        Example:
            >>> import pandas as pd
            >>> from robustsurv import Threat, from_equation
            >>> model = from_equation({"risk": "age", "if_missing": {"age": 60}})
            >>> patients = pd.DataFrame({"age": [50, None]})
            >>> model.missing_spans(patients, Threat(ranges={"age": (18, 100)}))["missing"].tolist()
            ['', 'age: 18 to 100 (stated range)']
        """
        return spans_of_blanks(self.recorded(X), self.schema_, threat)

    def searched_range(self, X: Any, times: ArrayLike, threat: Threat) -> tuple[Array, Array]:
        """The lowest and highest survival that a search reaches inside `threat`. It needs no bounds.

        Real inputs give these values. Others that the search did not try may go further. It tries what
        missing values may be too, over the spans of `survival_bounds`.

        Args:
            X: The patients' raw columns, as in `fit`.
            times: In the unit of the training outcomes, and in any order.
            threat: How wrong the inputs may be, as a `Threat`.

        Returns:
            ``(low, high)``, each of the shape (rows, times).

        Example:
            >>> from robustsurv import Threat
            >>> from robustsurv.data.simulation import simulate
            >>> from robustsurv.models import Cox
            >>> cohort = simulate(200)
            >>> model = Cox().fit(cohort.X, cohort.y)
            >>> low, high = model.searched_range(cohort.X[:5], [1], Threat(eps=0.1))
            >>> print((low < high).all())
            True
        """
        from robustsurv.models.evaluation import searched_ends

        return patient_range(self, X, threat, searched_ends(self, self.checked_times(times)))

    def band(self, region: Region, bounder: Bounder = tightest) -> Band:
        """The forecasts with the least and the most hazard over a `region`, for a model that has bounds."""
        if "bounds" not in self.abilities:
            raise UnsupportedError(
                f"{type(self).__name__} has no bounds, so nothing about it can be certified: "
                f"{self.why_uncertified}. Its searched_range gives the survival that a search can reach, and "
                'its evaluate with attacks=["strongest"] the worst scores that one can find.'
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
        """The largest eps at which each patient provably stays on their side of a threshold.

        Args:
            X: The patients' raw columns, as in `fit`.
            threshold: On the scale of `predict`; or, with `time`, a probability of the event by then. A
                patient who is just on it counts as above it.
            time: The horizon, if the threshold is a probability.
            threat: What eps multiplies. By default ``Threat(eps=1)``, so that eps is in standard deviations.
            limit: The largest eps that is tried.

        Returns:
            Shape (rows,), found by bisection to within ``limit / 65536``. Below 1, the patient is not proved
            to stay on their side under `threat` itself. It is 0 if a missing value can take them across, or
            is a number without a stated range.

        Example:
            >>> import pandas as pd
            >>> from robustsurv import Threat, from_equation
            >>> model, patients = from_equation({"risk": "age"}), pd.DataFrame({"age": [59, 64]})
            >>> model.certified_radius(patients, 60, threat=Threat(tolerance={"age": 2})).round(2)
            array([0.5, 2. ])
        """
        _check_threshold(threshold, time)
        if not 0 < limit < math.inf:
            raise InputError(f"limit must be a finite number above 0, not {limit!r}.")

        threat = threat or Threat(eps=1)
        times = None if time is None else self.checked_times(time)
        ends = risk_ends(self, tightest) if times is None else survival_ends(self, times, tightest)
        side = (self.predict(X) if times is None else 1 - self.forecast(X).survival(times)[:, 0]) >= threshold

        def proved(eps: Array) -> Array:
            low, high = patient_range(self, X, threat, ends, eps)
            least, most = (low, high) if times is None else (1 - high[:, 0], 1 - low[:, 0])
            return np.where(side, least >= threshold, most < threshold)

        radius = largest_proved(proved, len(side), limit)
        return np.where(self.missing_spans(X, threat)["covered"], radius, 0)

    def with_uncertainty(self, uncertainty: Uncertainty, *, of_training: bool = False) -> Self:
        """A copy that keeps an `Uncertainty` as its default, also when it is saved.

        Args:
            uncertainty: The errors of the readings that the model will be given.
            of_training: Whether the training rows had just these errors, bias included. Otherwise they are
                taken to have had the noise of whichever uncertainty is asked about, and no bias.

        Returns:
            A fitted model that shares this one's state.

        Example:
            >>> from robustsurv import Uncertainty, from_equation, load
            >>> model = from_equation({"risk": "sbp"}).with_uncertainty(Uncertainty({"sbp": "sd:10"}))
            >>> model.save("sbp.model")
            >>> load("sbp.model").uncertainty_
            Uncertainty(sbp: SD 10)
        """
        from robustsurv.models.likely import checked_uncertainty

        check_is_fitted(self)
        model = copy(self)
        model.uncertainty_ = checked_uncertainty(self, uncertainty)
        if of_training:
            model.training_uncertainty_ = model.uncertainty_
        return model

    def likely_range(
        self,
        X: Any,
        times: ArrayLike | None,
        uncertainty: Uncertainty | None = None,
        level: float = 0.95,
        repeat: bool = False,
    ) -> tuple[Array, Array]:
        """The range that is likely to hold each patient's survival at their error-free values.

        Those values are drawn given the readings, in the population of the training rows, so an extreme
        reading is likelier an error. Missing values are drawn too. The range proves nothing, and needs no
        bounds.

        Args:
            X: The patients' raw columns, as in `fit`.
            times: In the unit of the training outcomes, and in any order. None asks for the range of
                `predict`, such as a score in points.
            uncertainty: The readings' errors, as an `Uncertainty`. By default the model's own.
            level: The chance that the range holds the value.
            repeat: Whether to ask instead about a second reading, which has two errors in it.

        Returns:
            ``(low, high)`` of the survival, as for `survival_bounds`, each of the shape (rows, times). The
            risk lies from ``1 - high`` to ``1 - low``. Without times they are scores, of the shape (rows,).

        Warns:
            PopulationWarning: If the model knows no population, so that values are centred on the reading.

        Example:
            >>> import pandas as pd
            >>> from robustsurv import Uncertainty, from_equation
            >>> model = from_equation({"risk": "0.02 * (sbp - 130)", "baseline_survival": {10: 0.9}})
            >>> lab = Uncertainty({"sbp": "sd:10,mean:130,spread:20"})
            >>> low, high = model.likely_range(pd.DataFrame({"sbp": [170]}), [10], lab)
            >>> print(low.round(2), high.round(2))
            [[0.76]] [[0.87]]
        """
        from robustsurv.models.likely import likely_ends

        if isinstance(times, Uncertainty):
            raise InputError("Give the times first, as in likely_range(X, [5], lab), or None for the score.")
        if times is None:
            return likely_ends(self, X, None, uncertainty, level, repeat)
        least, most = likely_ends(self, X, self.checked_times(times), uncertainty, level, repeat)
        return 1 - most, 1 - least

    def crossing_chance(
        self,
        X: Any,
        threshold: float,
        time: float | None = None,
        uncertainty: Uncertainty | None = None,
        repeat: bool = False,
    ) -> Array:
        """The chance that each patient's error-free values lie on the other side of a threshold.

        Args:
            X: The patients' raw columns, as in `fit`.
            threshold: On the scale of `predict`, such as points; or, with `time`, a probability of the event
                by then. A patient who is just on it counts as above it.
            time: The horizon, if the threshold is a probability.
            uncertainty, repeat: As for `likely_range`.

        Returns:
            Shape (rows,). Their sum is the expected number of changes of side.

        Example:
            >>> import pandas as pd
            >>> from robustsurv import Uncertainty, from_equation
            >>> lab = Uncertainty({"sbp": "sd:10,mean:130,spread:20"})
            >>> patients = pd.DataFrame({"sbp": [150, 170]})
            >>> from_equation({"risk": "sbp"}).crossing_chance(patients, 160, uncertainty=lab).round(2)
            array([0.04, 0.5 ])
        """
        from robustsurv.models.likely import crossing_chances

        _check_threshold(threshold, time)
        times = None if time is None else self.checked_times(time)
        if times is not None and len(times) != 1:
            raise InputError(f"time must be one time, not {time!r}.")
        return crossing_chances(self, X, threshold, times, uncertainty, repeat)

    def evaluate(
        self,
        X: Any,
        y: Any,
        threat: Threat,
        *,
        y_train: Any = None,
        attacks: Sequence[Any] = ("fgsm", "strongest", "certified"),
        metrics: Sequence[Any] | None = None,
        bounder: Bounder = tightest,
        cause: Cause = None,
    ) -> pd.DataFrame:
        """Score the model on the rows as they are, under attack, and in the proved worst case.

        The scored rows give the censoring weights, and no score reaches past their follow-up or the training
        rows'.

        Args:
            X: The patients' raw columns, as in `fit`.
            y: Their outcomes: a dataframe with `time` and `event`, or a scikit-survival structured array.
            threat: How wrong the inputs may be, as a `Threat`.
            y_train: The training outcomes. They keep the horizon where many training rows were still
                followed, and cut the likelihood's intervals.
            attacks: Each a registered name, an `Attack`, or the function of one.
            metrics: Each a registered name, or a `Metric`. By default concordance, ibs and, unless
                causes compete, nll.
            bounder: How a network's outputs are bounded. The default takes the tightest of the fast bounds,
                and `exact_bounder` gives a slower and tighter one.
            cause: The code of the event, if `y` holds several causes. The others then compete with it.
                `CauseSpecific` takes its first by default, and ``"any"`` makes one event of them all. Another
                model's curve is read as an incidence, which it overstates if its fit censored the others.

        Returns:
            A dataframe with the columns ``attack``, ``metric``, ``value`` and ``note``. The attack
            ``"clean"`` stands for the rows as they are. A score that cannot be had is NaN, and its note says
            why.

        Example:
            >>> from robustsurv import Threat
            >>> from robustsurv.data.simulation import simulate
            >>> from robustsurv.models import Cox
            >>> cohort = simulate(200)
            >>> model = Cox().fit(cohort.X, cohort.y)
            >>> scores = model.evaluate(
            ...     cohort.X, cohort.y, Threat(eps=0.1), attacks=["fgsm", "certified"], metrics=["ibs"]
            ... )
            >>> scores["attack"].tolist()
            ['clean', 'fgsm', 'certified']
        """
        from robustsurv.models.evaluation import evaluate

        check_aligned(X=X, y=y)
        train = None if y_train is None else self.read_outcomes(y_train, cause)
        test = self.read_outcomes(y, cause)
        if metrics is None:
            metrics = ("concordance", "ibs", "nll") if test.cause is None else ("concordance", "ibs")
        model = self.for_cause(cause)
        return evaluate(model, X, test, threat, train, self.follow_up_, attacks, metrics, bounder)

    def score(self, X: Any, y: Any, cause: Cause = None) -> float:
        """Harrell's concordance, or Wolbers' for one `cause` of several.

        Args:
            X: The patients' raw columns, as in `fit`.
            y: Their outcomes: a dataframe with `time` and `event`, or a scikit-survival structured array.
            cause: The code of the event, if `y` holds several causes. The others then compete with it.

        Returns:
            The share of comparable pairs that the risks put in the right order. Chance gives 0.5.
        """
        from robustsurv.metrics.harrell import concordance

        check_aligned(X=X, y=y)
        return concordance(self.read_outcomes(y, cause), self.for_cause(cause).predict(X))


def _check_threshold(threshold: float, time: float | None) -> None:
    if not (
        isinstance(threshold, Real) and (math.isfinite(threshold) if time is None else 0 <= threshold <= 1)
    ):
        kind = "a probability from 0 to 1" if time is not None else "a finite risk"
        raise InputError(f"threshold must be {kind}, not {threshold!r}.")
