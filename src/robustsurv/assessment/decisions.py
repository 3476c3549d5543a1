"""Which side of a threshold a patient is on under an error, and how large an error would change that."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np
import pandas as pd
import torch

from robustsurv.blocks import blocks
from robustsurv.bounds.output import tightest
from robustsurv.bounds.region import Region
from robustsurv.data.columns import numbers
from robustsurv.data.imputed_values import ImputedValues
from robustsurv.data.new_rows import refused
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.data.schema import level_numbers
from robustsurv.forecast import Forecast
from robustsurv.models.fitted import FittedModel
from robustsurv.models.patient_bands import Ends, risk_ends, survival_ends
from robustsurv.outcomes import Array
from robustsurv.predictors.base import Linked, hazards_at
from robustsurv.threat import Threat
from robustsurv.wording import significant

# Shares of the way to the end of a number's range. They are closest where errors are small.
_TRIED = np.union1d(2 ** np.arange(-11, 0, 0.5), np.arange(1, 11) / 10)
_HALVINGS, _DIGITS = 10, 3
# Without any range, an error is tried up to this many times the value.
_OPEN_REACH = 10
# A bound and a prediction may be rounded differently.
_SLACK = 1e-9
# The temporary arrays of one column's term, and of the link after it.
_CELLS_PER_TERM = 8
# With no threshold, what counts is a change of the risk by this much.
NOTABLE_CHANGE = 0.05


class Sides(NamedTuple):
    """Each row is in just one of these. A risk that equals the threshold is above it, as for net benefit."""

    above: Array
    below: Array
    could_cross: Array


def sides(least: Array, most: Array, threshold: float) -> Sides:
    """From the `least` and the `most` that each row's probability of the event can be."""
    above, below = least >= threshold, most < threshold
    return Sides(above, below, ~above & ~below)


def risks_by(model: FittedModel, x: torch.Tensor, times: Array) -> Array:
    """Each encoded row's probability of the event by the first of the `times`."""
    return 1 - np.exp(-hazards_at(model.predictor_, x, times)[:, 0])


def survival_range(model: FittedModel, times: Array) -> Ends:
    """The lowest and highest survival, each (rows, times): proved if the model has bounds, else searched."""
    if "bounds" in model.abilities:
        return survival_ends(model, times, tightest)
    from robustsurv.models.evaluation import searched_ends  # which loads the attacks and the metrics

    return searched_ends(model, times)


def score_range(model: FittedModel) -> Ends:
    """The lowest and highest score, each (rows,): proved if the model has bounds, else searched."""
    if "bounds" in model.abilities:
        return risk_ends(model, tightest)
    from robustsurv.attacks.ranges import extreme_inputs

    def searched(region: Region) -> tuple[Array, Array]:
        predictor = model.predictor_
        lowest, highest = extreme_inputs(predictor.risk, region, predictor.has_gradients)
        return predictor.forecast(lowest).risk, predictor.forecast(highest).risk

    return searched


def whole_steps(fitted: Preprocessor) -> torch.Tensor:
    """For `drawn_rows`: the size of a whole step in each encoded column that takes only such, or else 0."""
    is_whole = np.isin(fitted.get_feature_names_out(), fitted.schema_.whole)
    return torch.from_numpy(np.where(is_whole, 1 / fitted.divisor_, 0))


class RowRisks:
    """The probability of the event by `at` for the encoded rows `x`, as `recorded` and with changed columns.

    If `at` is None, it is the model's score. It is NaN where the model has no answer. If that score is a sum
    over the columns, a change costs only its own columns. Rows that it makes equal may then differ in the
    last bit, unless `exact_ties`. Where the rows' `imputed` values follow the others, they move too.
    """

    def __init__(
        self,
        model: FittedModel,
        x: Array,
        at: float | None,
        exact_ties: bool = False,
        imputed: ImputedValues | None = None,
    ) -> None:
        self.model, self.x, self.times = model, x, None if at is None else np.array([at])
        self.imputed = imputed
        self.recorded = self.of(x)
        predictor = model.predictor_
        refuses = type(model).encoded_refusals is not FittedModel.encoded_refusals
        self._terms = None if exact_ties or refuses or not isinstance(predictor, Linked) else predictor.terms

    def of(self, x: Array) -> Array:
        """For any encoded rows."""
        risk, answered = np.full(len(x), np.nan), ~refused(self.model.encoded_refusals(x), len(x))
        if answered.any():
            rows, times = torch.from_numpy(x if answered.all() else x[answered]), self.times
            own = (
                self.model.predictor_.forecast(rows).risk
                if times is None
                else risks_by(self.model, rows, times)
            )
            risk[answered] = own
        return risk

    def _read(self, forecast: Forecast) -> Array:
        return forecast.risk if self.times is None else 1 - forecast.survival(self.times)[:, 0]

    def changed(self, rows: Array, columns: Array, values: Array) -> Array:
        """For some `rows`, by position, with these `values` (rows, columns) in their encoded `columns`."""
        risk = np.empty(len(rows))
        cells = _CELLS_PER_TERM * len(columns) if self._terms and not self.imputed else self.x.shape[1]
        for part in blocks(len(rows), cells) if len(rows) else ():
            risk[part] = self._changed(rows[part], columns, values[part])
        return risk

    def _changed(self, rows: Array, columns: Array, values: Array) -> Array:
        if self._terms is None or (self.imputed and self.imputed.incomplete[rows].any()):
            x = self.x[rows]
            x[:, columns] = values
            return self.of(self.imputed.refilled(x, rows) if self.imputed else x)
        predictor, old = cast(Linked, self.model.predictor_), self.x[rows[:, None], columns]
        change = self._terms(columns, torch.tensor(values)) - self._terms(columns, torch.from_numpy(old))
        return self._read(predictor.at_risk(self._scores[rows] + change.sum(dim=1)))

    @cached_property
    def _scores(self) -> torch.Tensor:
        return self.model.predictor_.risk(torch.from_numpy(self.x))

    def bounds(self, rows: Array, column: int, change: Array) -> tuple[Array, Array]:
        """Its least and its most while one encoded `column` moves by up to a signed `change`."""
        ends = np.empty((2, len(rows)))
        for part in blocks(len(rows), self.x.shape[1]) if len(rows) else ():
            x = torch.from_numpy(self.x[rows[part]])[None]
            move = torch.zeros_like(x)
            move[0, :, column] = torch.from_numpy(change[part])
            region = Region(x, (-move).relu(), move.relu())
            if self.times is None:
                ends[:, part] = score_range(self.model)(region)
            else:
                low, high = survival_range(self.model, self.times)(region)
                ends[:, part] = 1 - high[:, 0], 1 - low[:, 0]
        if self.imputed:
            ends[:, self.imputed.incomplete[rows]] = [[-np.inf], [np.inf]]
        return ends[0], ends[1]


@dataclass(frozen=True)
class Margins:
    """Searches one input at a time. Each error that it gives was tried, and a smaller one may exist.

    Attributes:
        known: The rows of `risks`, as the model has `recorded` them.
        threat: Its ranges limit the search, and its fixed columns are left out.
        threshold: On the scale of the `risks`, or None for a `NOTABLE_CHANGE`.
    """

    risks: RowRisks
    known: pd.DataFrame
    threat: Threat
    threshold: float | None

    @property
    def model(self) -> FittedModel:
        return self.risks.model

    @property
    def columns(self) -> list[str]:
        """Those that can be wrong alone. A number stands for a category that spells it out."""
        schema = self.model.schema_
        left_out = {*schema.linked, *schema.number_of, *self.threat.fixed}
        return [name for name in schema.columns if name not in left_out]

    def of_number(self, name: str) -> Array:
        """Each row's smallest signed error, rounded up to three digits or a whole number. NaN for none."""
        fitted, values = self.model.preprocessor_, numbers(self.known[name])
        (j,), is_whole = fitted.positions[name], name in fitted.schema_.whole
        rows = np.tile(np.flatnonzero(~np.isnan(values)), 2)
        sign = np.repeat([-1.0, 1.0], len(rows) // 2)
        reach = (sign * (np.where(sign < 0, *self._limits(name, values[rows])) - values[rows])).clip(min=0)
        reach, snapped = (np.floor(reach), np.ceil) if is_whole else (reach, np.asarray)
        offset, divisor = fitted.offset_[j], fitted.divisor_[j]
        if "bounds" in self.model.abilities:  # one bound saves the forty tries of a row that cannot change
            least, most = self.risks.bounds(rows, j, sign * reach / divisor)
            reach = reach * (self._differs(rows, least - _SLACK) | self._differs(rows, most + _SLACK))

        def changes(some: Array, sizes: Array) -> Array:
            moved = (values[rows[some]] + sign[some] * snapped(sizes) - offset) / divisor
            return self._changed(rows[some], np.array([j]), moved[:, None])

        sizes = np.full((2, len(values)), np.inf)
        sizes[(sign > 0).astype(int), rows] = snapped(_first_change(changes, reach))
        least = sizes.min(axis=0)
        with np.errstate(divide="ignore", invalid="ignore"):
            unit = 1.0 if is_whole else 10.0 ** (np.floor(np.log10(least)) + 1 - _DIGITS)
            shown = np.array([significant(size, 12) for size in np.ceil(least / unit) * unit])
        return np.where(np.isfinite(least), np.where(sizes[0] < sizes[1], -shown, shown), np.nan)

    def of_category(self, name: str) -> pd.DataFrame:
        """For each row and level, whether taking that level changes the decision."""
        fitted, schema = self.model.preprocessor_, self.model.schema_
        category = schema.category_of.get(name, name)
        if category in schema.levels:
            levels = schema.levels[category]
            columns, written = fitted.positions[category], np.eye(len(levels))
            if category != name:
                columns = np.append(columns, fitted.positions[name])
                written = np.column_stack([written, level_numbers(levels)])
        else:
            levels = [f"{value:g}" for value in schema.two_valued[name]]
            columns, written = fitted.positions[name], np.array(schema.two_valued[name])[:, None]
        rows = np.flatnonzero(self.known[name].notna())
        found = np.zeros((len(self.known), len(levels)), dtype=bool)
        for k, values in enumerate((written - fitted.offset_[columns]) / fitted.divisor_[columns]):
            found[rows, k] = self._changed(rows, columns, np.tile(values, (len(rows), 1)))
        return pd.DataFrame(found, columns=levels)

    def _changed(self, rows: Array, columns: Array, values: Array) -> Array:
        """Whether these encoded `values` change each row's decision."""
        return self._differs(rows, self.risks.changed(rows, columns, values))

    def _differs(self, rows: Array, risk: Array) -> Array:
        """Whether each `risk` gives another decision than the recorded one. No answer does not."""
        recorded = self.risks.recorded[rows]
        if self.threshold is None:
            return np.abs(risk - recorded) >= NOTABLE_CHANGE
        return np.where(recorded >= self.threshold, risk < self.threshold, risk >= self.threshold)

    def _limits(self, name: str, values: Array) -> Array:
        """The ends of the search for each value: the stated range, else the plausible one."""
        schema = self.model.schema_
        j = schema.numbers.index(name)
        learnt = (schema.extremes if schema.is_scale(name) else schema.ranges.plausible)[:, j]
        stated, reach = (
            np.array(schema.stated_limits(name, self.threat)),
            _OPEN_REACH * np.abs(values).clip(min=1),
        )
        ends = np.where(np.isfinite(stated), stated, learnt)[:, None]
        return np.where(np.isfinite(ends), ends, [np.where(values >= 0, 0, values - reach), values + reach])


def _first_change(changes: Callable[[Array, Array], Array], reach: Array) -> Array:
    """The smallest size up to each `reach` at which ``changes(places, sizes)`` held, or infinity."""
    places = np.flatnonzero(reach > 0)
    tried = np.outer(reach[places], _TRIED)
    found = changes(places.repeat(len(_TRIED)), tried.ravel()).reshape(tried.shape)
    some, first = found.any(axis=1), found.argmax(axis=1)
    places, first = places[some], first[some]
    safe, unsafe = reach[places] * np.append(0, _TRIED)[first], reach[places] * _TRIED[first]
    for _ in range(_HALVINGS):
        middle = (safe + unsafe) / 2
        changed = changes(places, middle)
        safe, unsafe = np.where(changed, safe, middle), np.where(changed, middle, unsafe)
    sizes = np.full(len(reach), np.inf)
    sizes[places] = unsafe
    return sizes
