"""What measurement error does to a cohort's risks and decisions: all errors together, and each input's."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from torch import Tensor

from robustsurv.assessment.decisions import Margins, RowRisks, risks_by, sides, survival_range, whole_steps
from robustsurv.assessment.report_data import (
    MARGIN_SHARES,
    Alone,
    Concordance,
    Crossings,
    ErrorEffects,
    Margin,
    Measurement,
    Missing,
    Scenario,
    Spread,
    Widths,
)
from robustsurv.attacks.random_errors import drawn_rows
from robustsurv.attacks.reordering import least_concordant
from robustsurv.bounds.region import Region
from robustsurv.data.imputed_values import ImputedValues
from robustsurv.data.moves import two_valued_categories
from robustsurv.data.new_rows import ignoring_extrapolation
from robustsurv.data.splits import make_cohort
from robustsurv.errors import FunctionError, InputError, UndefinedError
from robustsurv.metrics.follow_up import FollowUp
from robustsurv.metrics.joint import BUDGETS, joint_bound
from robustsurv.models.evaluation import searched_ends
from robustsurv.models.fitted import FittedModel
from robustsurv.models.patient_bands import over_blanks, patient_range
from robustsurv.outcomes import Array, as_scored, as_threshold, as_times
from robustsurv.survival.pairs import Pairs
from robustsurv.threat import Threat

REPEATS = 20
_ROWS_AT_ONCE = 10_000
# A margin takes some seventy predictions for each row and column.
_MARGIN_ROWS, _MARGIN_COLUMNS = 1000, 30
# With more encoded columns, rows seldom differ in one alone, and predicting all again for each is slow.
_WIDE = 128


class _Risks(NamedTuple):
    """Each row's probability of the event. `drawn` has the shape (repeats, rows).

    `least` and `most` are a patient's band. The other pair takes missing values as the model does.
    """

    recorded: Array
    least: Array
    most: Array
    least_imputed: Array
    most_imputed: Array
    drawn: Array


def error_effects(
    model: FittedModel,
    X: Any,
    y: Any,
    threat: Threat,
    at: float,
    threshold: float | None,
    *,
    seed: int = 0,
    most_rows: int = 5000,
    cause: int | None = None,
) -> ErrorEffects:
    """Who could cross a threshold, how wide the ranges of risk are, and what each measurement does.

    If the threat allows no error, nothing is proved, and each measurement gets its `Margin` instead.

    Args:
        X, y: The cohort. A row that the model refuses is an error.
        at: The horizon, in the unit of the model and of `y`.
        threshold: A probability of the event by then, or None.
        seed: Of the random errors and of any sample.
        most_rows: With more rows, each measurement is studied on a sample of so many. It also limits how
            many of those that could cross a certified model's threshold are searched.
        cause: The code of the event, if `y` holds several. Every risk is then its incidence.
    """
    threshold, times = None if threshold is None else as_threshold(threshold), as_times(at, "at")
    if len(times) != 1 or times[0] == 0:
        raise InputError(f"at must be one time after 0, not {at!r}.")
    cohort, certified = make_cohort(X, y, cause=as_scored(y, cause).cause), "bounds" in model.abilities
    model = model.for_cause(cohort.outcomes.cause)
    # Its errors and warnings name places in the whole table.
    model.encode(X), model.checked_times(times)
    frame, follow_up = model.preprocessor_.read(X), FollowUp(cohort.outcomes, float(times[0]))
    draws, sampling, ordering = np.random.default_rng(seed).spawn(3)
    order = sampling.permutation(len(frame))
    with ignoring_extrapolation():
        sample = np.sort(order[:most_rows])
        measurements = Measurements(model, frame.iloc[sample], follow_up[sample], threat, threshold)
        effects = ErrorEffects(
            certified=certified,
            why_uncertified=model.why_uncertified,
            at=follow_up.at,
            threshold=threshold,
            rows=len(frame),
            repeats=REPEATS,
            crossings=None,
            concordance=None,
            width=None,
            sampled_rows=len(sample),
            recorded=measurements.scenario(measurements.recorded),
            measurements=tuple(measurements),
        )
        if not threat.allows_error:
            rows = frame.iloc[np.sort(order[: min(most_rows, _MARGIN_ROWS)])]
            imputed = ImputedValues.of(model.preprocessor_, rows)
            risks_of_rows = RowRisks(model, model.encode(rows).numpy(), follow_up.at, imputed=imputed)
            margins = Margins(risks_of_rows, model.recorded(rows), threat, threshold)
            linked = tuple(frame.columns[frame.columns.isin(model.schema_.linked)])
            return replace(
                effects, measurements=tuple(_with_margins(effects.measurements, margins)), linked=linked
            )
        parts = [
            _risks(model, frame.iloc[first : first + _ROWS_AT_ONCE], threat, times, draws)
            for first in range(0, len(frame), _ROWS_AT_ONCE)
        ]
        risks = _Risks(*(np.concatenate(each, axis=-1) for each in zip(*parts, strict=True)))
        crossings = None
        if threshold is not None:
            crossings = _crossings(model, frame, threat, times, threshold, risks, order, most_rows)
        concordance = _concordance(follow_up, risks, certified, ordering)
        if concordance and certified and threat.level is not None:
            concordance = replace(concordance, worst_is="bound within the box")
        return replace(
            effects, crossings=crossings, concordance=concordance, width=Widths.of(risks.least, risks.most)
        )


def _with_margins(measurements: Sequence[Measurement], margins: Margins) -> Iterator[Measurement]:
    """Of many columns, those get one whose absence changes the risks most."""

    def effect(each: Measurement) -> float:
        return each.missing.result.mean_absolute_change if each.missing.result else np.inf

    alone, fitted, rows = set(margins.columns), margins.model.preprocessor_, len(margins.known)
    leading = sorted((each for each in measurements if each.column in alone), key=effect, reverse=True)
    searched = {each.column for each in leading[:_MARGIN_COLUMNS]}
    for each in measurements:
        name, margin = each.column, None
        if name in searched and fitted.schema_.is_category(name):
            margin = Margin(rows, int(margins.of_category(name).any(axis=1).sum()), (), None)
        elif name in searched:
            errors = np.nan_to_num(np.abs(margins.of_number(name)), nan=np.inf)
            ends = np.quantile(errors, MARGIN_SHARES, method="inverted_cdf").tolist()
            sizes = tuple(size if size < np.inf else None for size in ends)
            deviations = sizes[0] and sizes[0] / float(fitted.deviation_[fitted.positions[name][0]])
            margin = Margin(rows, int(np.isfinite(errors).sum()), sizes, deviations)
        yield replace(each, margin=margin)


def _risks(
    model: FittedModel, rows: pd.DataFrame, threat: Threat, times: Array, generator: np.random.Generator
) -> _Risks:
    region, fitted, ends = model.region(rows, threat), model.preprocessor_, survival_range(model, times)
    drawn = drawn_rows(region, REPEATS, int(generator.integers(2**63)), whole_steps(fitted))
    inputs = [region.x[0]], map(region.real, drawn)
    real = np.array([risks_by(model, x, times) for some in inputs for x in some])
    low, high = ends(region)
    # A random error may go further than a search did, or than a bound by its last bit.
    least, most = np.minimum(1 - high[:, 0], real.min(axis=0)), np.maximum(1 - low[:, 0], real.max(axis=0))
    low, high = over_blanks(model, rows, threat, ends, (low, high))
    return _Risks(
        real[0], np.minimum(1 - high[:, 0], least), np.maximum(1 - low[:, 0], most), least, most, real[1:]
    )


def _crossings(
    model: FittedModel,
    frame: pd.DataFrame,
    threat: Threat,
    times: Array,
    threshold: float,
    risks: _Risks,
    order: Array,
    most_rows: int,
) -> Crossings:
    in_band, is_above = sides(risks.least, risks.most, threshold).could_cross, risks.recorded >= threshold
    by_chance = (risks.drawn >= threshold) != is_above
    could_cross, tried = in_band, order[in_band[order]]
    crossed = np.ones(len(tried), dtype=bool)
    if "bounds" in model.abilities:
        could_cross = in_band | ~model.missing_spans(frame, threat)["covered"].to_numpy()
    if "bounds" in model.abilities and len(tried):
        tried = np.sort(tried[:most_rows])
        low, high = patient_range(model, frame.iloc[tried], threat, searched_ends(model, times))
        crossed = sides(1 - high[:, 0], 1 - low[:, 0], threshold).could_cross
        crossed |= by_chance[:, tried].any(axis=0)
    by_errors = sides(risks.least_imputed, risks.most_imputed, threshold).could_cross
    return Crossings(
        above=int((~could_cross & is_above).sum()),
        below=int((~could_cross & ~is_above).sum()),
        could_cross=int(could_cross.sum()),
        could_rise=int((could_cross & ~is_above).sum()),
        could_fall=int((could_cross & is_above).sum()),
        searched=len(tried),
        found=int(crossed.sum()),
        random=Spread.of(by_chance.sum(axis=1)),
        through_missing=int((could_cross & ~by_errors & model.recorded(frame).isna().any(axis=1)).sum()),
        beyond_training=int((could_cross & ~in_band).sum()),
    )


def _concordance(
    follow_up: FollowUp, risks: _Risks, certified: bool, generator: np.random.Generator
) -> Concordance | None:
    try:
        pairs = Pairs(follow_up.outcomes)
    except UndefinedError:
        return None
    recorded, *drawn = (pairs.count(risk).concordance() for risk in (risks.recorded, *risks.drawn))
    if certified:
        worst = joint_bound(pairs, risks.least_imputed, risks.most_imputed, BUDGETS["full"])
    else:
        reached = np.array([risks.recorded, risks.least_imputed, risks.most_imputed, *risks.drawn[:4]])
        choice = least_concordant(pairs, reached, np.zeros(len(follow_up), dtype=int), generator)
        worst = min(pairs.count(reached[choice, np.arange(len(choice))]).concordance(), *drawn)
    return Concordance(
        recorded,
        Spread.of(np.array(drawn)),
        float(worst),
        "proved bound" if certified else "reached by search",
    )


class Measurements:
    """Iterates over the `Measurement` of each column, for rows as the model's preprocessor has read them.

    The rows are encoded once, and each change is written into those. Only imputing from a row's other
    columns lets one move another, and then the rows are encoded again.
    """

    def __init__(
        self,
        model: FittedModel,
        frame: pd.DataFrame,
        follow_up: FollowUp,
        threat: Threat,
        threshold: float | None,
    ) -> None:
        self.model, self.frame, self.threat, self.threshold = model, frame, threat, threshold
        self.fitted, self.times = model.preprocessor_, np.array([follow_up.at])
        self.positions = self.fitted.positions
        self.region = model.region(frame, threat)
        self.linked, x = self.region.imputed is not None, self.region.x[0].numpy()
        self.risks = RowRisks(model, x, follow_up.at, exact_ties=x.shape[1] <= _WIDE)
        self.recorded = self.risks.recorded
        self.blank = self.fitted.transform(_without(frame.iloc[:1], list(frame)))
        self.pairs: Pairs | None = None
        self.observed: float | None = None
        with suppress(UndefinedError):
            self.pairs = Pairs(follow_up.outcomes)
        with suppress(UndefinedError):
            follow_up.require_horizon()
            self.observed = follow_up.risk().value

    def __iter__(self) -> Iterator[Measurement]:
        twins = self.fitted.schema_.category_of
        flags = two_valued_categories(self.threat, self.fitted.schema_)
        has_radius = (self.region.radius[0] > 0).any(dim=0).numpy()
        for name in (name for name in self.fitted.columns_ if name not in self.fitted.schema_.number_of):
            names = [name, twins[name]] if name in twins else [name]
            own = np.concatenate([self.positions[each] for each in names])
            is_number = name not in self.fitted.levels_ and name not in flags
            may_switch = self.region.switches is not None and (not is_number or name in twins)
            may_move = self.linked or may_switch or has_radius[own].any()
            region = self._region(names, own) if may_move else self.region
            moves = bool(may_move and region.moves.any())
            tolerance, relative = self._tolerance(name) if is_number and moves else (None, False)
            biased = is_number and moves and name not in twins
            yield Measurement(
                column=name,
                kind="number" if is_number else "category",
                twin=twins.get(name),
                tolerance=tolerance,
                relative=relative,
                alone=self._alone(region) if moves else None,
                bias_up=self._biased(name, region.box.upper[0]) if biased else None,
                bias_down=self._biased(name, region.box.lower[0]) if biased else None,
                missing=self._missing(names, own),
            )

    def scenario(self, risk: Array) -> Scenario:
        """The rows at these probabilities of the event."""
        change, mean = risk - self.recorded, float(risk.mean())
        ratio = np.inf if self.observed is None or mean == 0 else self.observed / mean
        rise = fall = both = None
        if self.threshold is not None:
            now, before = risk >= self.threshold, self.recorded >= self.threshold
            rise, fall = int((now & ~before).sum()), int((before & ~now).sum())
            both = rise + fall
        return Scenario(
            mean_risk=mean,
            mean_change=float(change.mean()),
            mean_absolute_change=float(np.abs(change).mean()),
            observed_expected=ratio if np.isfinite(ratio) else None,
            concordance=self.pairs.count(risk).concordance() if self.pairs else None,
            change_side=both,
            rise=rise,
            fall=fall,
        )

    def _tolerance(self, name: str) -> tuple[float, bool]:
        if name in self.threat.tolerance:
            return self.threat.allowance(name)
        return float(self.threat.eps * self.fitted.deviation_[self.positions[name][0]]), False

    def _region(self, names: list[str], own: Array) -> Region:
        """In which only these columns are wrong. `own` holds their encoded ones."""
        if not self.linked:
            return self.region.only(own)
        return self.model.region(self.frame, self.threat.only(names, self.frame))

    def _alone(self, region: Region) -> Alone:
        low, high = survival_range(self.model, self.times)(region)
        least, most = np.minimum(1 - high[:, 0], self.recorded), np.maximum(1 - low[:, 0], self.recorded)
        if self.threshold is None:
            return Alone(None, Widths.of(least, most))
        return Alone(int(sides(least, most, self.threshold).could_cross.sum()), Widths.of(least, most))

    def _biased(self, name: str, x: Tensor) -> Scenario:
        if self.linked:
            j = self.positions[name][0]
            values = x[:, j].numpy() * self.fitted.divisor_[j] + self.fitted.offset_[j]
            frame = self.frame.copy()
            frame[name] = np.where(frame[name].isna(), np.nan, values)
            x = self.model.encode(frame)
        return self.scenario(risks_by(self.model, x, self.times))

    def _missing(self, names: list[str], own: Array) -> Missing:
        rows = np.arange(len(self.frame))
        try:
            if self.fitted.imputes_from_row:
                risk = self.risks.of(self.model.encode(_without(self.frame, names)).numpy())
            else:
                risk = self.risks.changed(rows, own, self.blank[:, own].repeat(len(rows), axis=0))
        except (FunctionError, UndefinedError):  # a function's risk may take a blank that its curves do not
            risk = np.full(len(rows), np.nan)
        if count := int(np.isnan(risk).sum()):
            return Missing("the model gives no answer", count, None)
        return Missing(self.model.when_missing(names[0]), 0, self.scenario(risk))


def _without(frame: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    return frame.drop(columns=names).reindex(columns=frame.columns)
