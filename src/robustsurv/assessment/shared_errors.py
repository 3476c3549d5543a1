"""Whether one model's gain over another survives measurement error. Both meet the same wrong values."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from robustsurv.assessment.application import Application
from robustsurv.assessment.comparison_data import Comparison, GainUnderErrors
from robustsurv.assessment.decisions import RowRisks, survival_range, whole_steps
from robustsurv.assessment.differences import gains
from robustsurv.assessment.measures import point_value
from robustsurv.assessment.sample import Sample
from robustsurv.attacks.random_errors import drawn_rows
from robustsurv.bounds.region import Region
from robustsurv.data.imputed_values import ImputedValues
from robustsurv.data.moves import moves_of, two_valued_categories
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.data.text import matches, quoted
from robustsurv.data.threat_words import describe_threat
from robustsurv.errors import InputError
from robustsurv.metrics.joint import BUDGETS, joint_bound
from robustsurv.models.likely import LikelyRisks
from robustsurv.outcomes import Array
from robustsurv.survival.pairs import Pairs
from robustsurv.threat import Limits, Threat
from robustsurv.uncertainty.uncertainty import Uncertainty

# Errors are drawn in mirrored pairs until so many rows have had them, within these limits.
_DRAWN_ROWS, _MOST_PAIRS = 2500, 6
# With more rows times moving numbers, only the random errors are searched.
_MOST_SEARCHED = 2_000_000


def under_errors(result: Comparison, first: Application, other: Application) -> Comparison:
    """With the differences under each kind of error that was stated.

    Where the two models were saved with different errors for a column, the first one's count.
    """
    both, notes = _Both.of(first, other), list(result.notes)
    leads = {name: -1 if (score.value or 0) < 0 else 1 for name, score in result.differences.items()}
    found: dict[str, Any] = {}
    for kind, study in (("likely", _under_noise), ("limited", _within_limits)):
        try:
            found[kind] = study(both, leads, notes)
        except InputError as error:
            notes.append(f"The two models cannot both take the stated errors. {error}")
    return replace(result, **found, notes=tuple(notes))


@dataclass(frozen=True)
class _Both:
    """Two models on the same rows. Their risks go together, in the shape (2, rows).

    Attributes:
        names: For each model, its own name for each of its columns, by the first model's name if that has it.
    """

    models: tuple[Application, Application]
    names: tuple[dict[str, str], dict[str, str]]
    sample: Sample

    @classmethod
    def of(cls, first: Application, other: Application) -> "_Both":
        own = {name: name for name in first.X}
        others = {next(iter(matches(name, own)), name): name for name in other.X}
        return cls((first, other), (own, others), first.sample)

    @property
    def recorded(self) -> Array:
        return np.array([each.risk for each in self.models])

    @property
    def repeats(self) -> int:
        return 2 * int(np.clip(_DRAWN_ROWS // len(self.sample.probability), 1, _MOST_PAIRS))

    def pair(self, risks: Iterable[Array]) -> tuple[Sample, Sample]:
        first, second = (replace(self.sample, probability=each.clip(0, 1)) for each in risks)
        return first, second

    def difference(self, name: str, risks: Iterable[Array]) -> float:
        first, second = (point_value(each, name, None) for each in self.pair(risks))
        assert first is not None and second is not None
        return first - second

    def risks(self, shifts: Mapping[str, Array], donors: Mapping[str, Array]) -> Array:
        """With amounts added to some numbers, and each row's level of some categories from another row."""
        risks = self.recorded
        for risk, rows, names in zip(risks, self._rows, self.names, strict=True):
            fitted, positions = rows.model.preprocessor_, rows.model.schema_.positions
            changed = {}
            for name in names.keys() & shifts.keys():
                (j,) = positions[names[name]]
                changed[j] = rows.x[:, j] + shifts[name] / fitted.divisor_[j]
            for name in names.keys() & donors.keys():
                changed |= {j: rows.x[donors[name], j] for j in positions[names[name]]}
            if columns := sorted(changed):
                found = rows.changed(
                    np.arange(len(risk)), np.array(columns), np.column_stack([changed[j] for j in columns])
                )
                # A patient whose wrong values the model has no answer for stays as recorded.
                np.copyto(risk, found, where=~np.isnan(found))
        return risks

    @cached_property
    def _rows(self) -> list[RowRisks]:
        def of(applied: Application) -> RowRisks:
            model, fitted = applied.used, applied.used.preprocessor_
            imputed = ImputedValues.of(fitted, fitted.read(applied.X, copy=False))
            return RowRisks(
                model, model.encode(applied.X).numpy(), applied.at, exact_ties=True, imputed=imputed
            )

        return list(map(of, self.models))


def _under_noise(both: _Both, leads: Mapping[str, int], notes: list[str]) -> GainUnderErrors | None:
    """Each reading gets one more error of the stated size."""
    lab = Uncertainty({})
    for applied, names in reversed(list(zip(both.models, both.names, strict=True))):
        lab |= _renamed(
            applied.errors.uncertainty or Uncertainty({}), {own: name for name, own in names.items()}
        )
    if not (erring := lab.columns):
        return None
    shape, repeats = (len(both.sample.probability), both.repeats // 2), both.repeats
    normal = np.random.default_rng(0).multivariate_normal(
        np.zeros(len(erring)), lab.correlation(erring), shape
    )
    normal, risks = np.hstack([normal, -normal]), []
    for applied, names in zip(both.models, both.names, strict=True):
        scores = {names[name]: normal[..., j] for j, name in enumerate(erring) if name in names}
        drawn = np.tile(applied.risk, (repeats, 1))
        if scores:
            model = applied.opened.model.for_cause(applied.cause)
            likely = LikelyRisks(model, applied.X, np.array([applied.at]), _renamed(lab, names))
            changed = likely.disturbed(scores, repeats=repeats, normal=scores) - likely.recorded
            drawn += np.nan_to_num(changed[..., 0])
        risks.append(drawn)
    pairs = [both.pair(each) for each in zip(*risks, strict=True)]
    errors = "; ".join(f"{name} {words}" for name, words in lab.describe().items())
    return GainUnderErrors(f"Random errors: {errors}.", gains(pairs, both.models[0].request.threshold))


def _renamed(lab: Uncertainty, names: Mapping[str, str]) -> Uncertainty:
    """Of the columns that have one of the new `names`."""
    lab = lab.only(names)
    return Uncertainty(
        {names[name]: error for name, error in lab.errors.items()},
        {(names[a], names[b]): size for (a, b), size in lab.correlations.items()},
        {names[name]: ends for name, ends in lab.ranges.items() if name in names},
    )


def _within_limits(both: _Both, leads: Mapping[str, int], notes: list[str]) -> GainUnderErrors | None:
    threat, mixed = _shared_threat(both)
    if mixed:
        notes.append(
            f"The comparison leaves {quoted(mixed)} as recorded, and so proves nothing: a model that takes a "
            "column as a category cannot meet the same errors as one that takes it as a number."
        )
    if not threat.allows_error:
        return None
    frames = [
        each.used.recorded(each.X).set_axis(list(own), axis=1)
        for each, own in zip(both.models, both.names, strict=True)
    ]
    table = (
        frames[0].join(frames[1].drop(columns=frames[0].columns, errors="ignore")).dropna(axis=1, how="all")
    )
    table.attrs = {}
    fitted = Preprocessor().fit(table).as_recorded()
    frame, own = fitted.read(table), fitted.schema_.own_part(threat)
    region = Region.of(fitted.encode(frame), moves_of(own, fitted, frame))
    bands = [_band(applied, threat, names) for applied, names in zip(both.models, both.names, strict=True)]
    moving = {name: fitted.positions[name][0] for name in own.tolerance}
    categories = [*fitted.levels_, *fitted.schema_.category_of, *two_valued_categories(own, fitted.schema_)]
    x = region.x[0].numpy()

    def risks_at(moved: Array) -> Array:
        donors = {
            name: _donors(x[:, fitted.positions[name]], moved[:, fitted.positions[name]], frame[name])
            for name in categories
            if name not in own.fixed
        }
        return both.risks({name: moved[:, j] - x[:, j] for name, j in moving.items()}, donors)

    drawn = [risks_at(each.numpy()) for each in drawn_rows(region, both.repeats, 0, whole_steps(fitted))]
    at_random = gains([both.pair(each) for each in drawn], both.models[0].request.threshold)
    below, above = region.below[0].numpy(), region.above[0].numpy()
    searched = moving if len(x) * len(moving) <= _MOST_SEARCHED else {}
    rises = {name: both.risks({name: above[:, j]}, {}) for name, j in searched.items()}
    found, proved = {}, {}
    for name, gain in _gains_by_row(both).items():
        if at_random[name].value is None:
            continue
        lead = leads[name]
        ends = {
            column: np.where(lead * (gain(rise) - gain(both.recorded)) < 0, above[:, j], -below[:, j])
            for (column, rise), j in zip(rises.items(), searched.values(), strict=True)
        }
        tried = np.array([both.recorded, both.risks(ends, {}), *drawn])
        worst = tried[np.argmin([lead * gain(each) for each in tried], axis=0), :, np.arange(len(x))].T
        found[name] = lead * min(lead * both.difference(name, each) for each in (worst, *tried))
        if bands[0] is not None and bands[1] is not None and not mixed:
            better, worse = np.array(bands)[::lead]
            bound = _least_gain(both, name, better, worse, may_hold=lead * found[name] > 0)
            proved[name] = lead * min(bound, lead * found[name])
    return GainUnderErrors(
        describe_threat(replace(own, fixed=())), at_random, found, proved, bool(table.isna().any(axis=None))
    )


def _shared_threat(both: _Both) -> tuple[Threat, list[str]]:
    """The hard limits of both, under the shared names. Every column that cannot move is fixed.

    Also gives those of them that are a category to one model, and a number to the other.
    """
    tolerance, ranges = dict[str, float | str](), dict[str, Limits]()
    changing, are_categories, changes = set[str](), dict[str, set[bool]](), 0
    for applied, names in reversed(list(zip(both.models, both.names, strict=True))):
        threat, fitted = (
            applied.threat if applied.threat.level is None else Threat(),
            applied.used.preprocessor_,
        )
        schema, fixed = fitted.schema_, threat.fixed_among(fitted.columns_)
        changes = max(changes, threat.category_changes or 0)
        for name, own in names.items():
            is_category = schema.is_category(own)
            if own in threat.tolerance:
                tolerance[name] = threat.tolerance[own]
            elif threat.eps and not is_category and own not in threat.fixed:
                tolerance[name] = float(threat.eps * fitted.deviation_[schema.positions[own][0]])
            elif is_category and threat.category_changes and own not in fixed:
                changing.add(name)
            ranges |= {name: threat.ranges[own]} if own in threat.ranges else {}
            if own not in schema.two_valued:  # which can be either
                are_categories.setdefault(name, set()).add(is_category)
    mixed = {name for name in tolerance if True in are_categories.get(name, ())}
    mixed |= {name for name in changing if False in are_categories.get(name, ())}
    tolerance = {name: tolerance[name] for name in sorted(tolerance.keys() - mixed)}
    changing -= {*mixed, *tolerance}
    shared = Threat(
        tolerance=tolerance,
        ranges={name: ends for name, ends in ranges.items() if name in tolerance},
        fixed=sorted({*both.names[0], *both.names[1]} - {*tolerance, *changing}),
        category_changes=changes * bool(changing),
        categories=sorted(changing) or None,
    )
    return shared, sorted(mixed)


def _in_own_names(threat: Threat, names: Mapping[str, str]) -> Threat:
    return replace(
        threat,
        tolerance={names.get(name, name): size for name, size in threat.tolerance.items()},
        ranges={names.get(name, name): ends for name, ends in threat.ranges.items()},
        fixed=[names.get(name, name) for name in threat.fixed],
        categories=threat.categories and [names.get(name, name) for name in threat.categories],
    )


def _band(applied: Application, threat: Threat, names: Mapping[str, str]) -> Array | None:
    """Each row's least and most risk, with imputed values taken as right. None without a certificate."""
    model, own = applied.used, applied.used.schema_.own_part(_in_own_names(threat, names))
    if not own.allows_error:
        return np.array([applied.risk] * 2)
    region = model.region(applied.X, own)
    if "bounds" not in model.abilities:
        return None
    low, high = survival_range(model, np.array([applied.at]))(region)
    return np.array([np.minimum(1 - high[:, 0], applied.risk), np.maximum(1 - low[:, 0], applied.risk)])


def _donors(recorded: Array, moved: Array, column: pd.Series) -> Array:
    """For each row, one whose `recorded` level is the row's `moved` one. Both are encoded."""
    codes = np.unique(np.vstack([recorded, moved]), axis=0, return_inverse=True)[1].reshape(2, -1)
    holder, known = np.zeros(codes.max() + 1, dtype=int), np.flatnonzero(column.notna())
    holder[codes[0, known]] = known
    return np.where(codes[0] == codes[1], np.arange(len(recorded)), holder[codes[1]])


def _gains_by_row(both: _Both) -> dict[str, Callable[[Array], Array]]:
    """For a search: what each row adds to a difference at other risks, exactly or roughly."""
    event, ordered = both.sample.follow_up.event, np.sort(both.recorded)
    places = rankdata(ordered, axis=1)

    def in_rank(risks: Array) -> Array:
        first, second = map(np.interp, risks, ordered, places)
        return np.where(event, 1, -1) * (first - second)

    return {
        "concordance": in_rank,
        "scaled_brier": lambda risks: (event - risks[1]) ** 2 - (event - risks[0]) ** 2,
    }


def _least_gain(both: _Both, name: str, better: Array, worse: Array, may_hold: bool) -> float:
    """The `better` model's worst score within its band, less the other's best within its own."""
    follow_up, (least, most), (their_least, their_most) = both.sample.follow_up, better, worse
    if name == "concordance":
        # A tighter bound is worth its time only if it can prove the gain.
        pairs, budget = (
            Pairs(follow_up.outcomes),
            BUDGETS["quick"]._replace(**{} if may_hold else {"rounds": 0}),
        )
        best = 1 - joint_bound(pairs, -their_most, -their_least, budget)
        return joint_bound(pairs, least, most, budget) - best
    event = follow_up.event
    return both.difference(name, (np.where(event, least, most), np.where(event, their_most, their_least)))
