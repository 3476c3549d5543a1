"""Every attack at every eps by every metric, with each certificate checked against real inputs."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor

from robustsurv.attacks.attack import CLEAN, Attack, as_attacks
from robustsurv.attacks.row_region import RowRegion
from robustsurv.attacks.shared_bands import SharedBands
from robustsurv.attacks.trial import NO_GRADIENTS, Scores, Trial
from robustsurv.bounds.network import keep_freed_memory
from robustsurv.bounds.output import tightest
from robustsurv.bounds.region import Region
from robustsurv.errors import CertificateError, InputError, UndefinedError, UnsupportedError
from robustsurv.metrics.metric import Metric, as_metrics, noting
from robustsurv.predictors.base import Predictor
from robustsurv.signatures import is_built_in

AttackLike = str | Attack | Callable[..., Any]
MetricLike = str | Metric

# Scores are sums of many float64 terms, which a certificate and an attack add up in different orders.
_ROUNDING = 1e-9
# These say that a result has no value. They become its note, and any other error stops the sweep.
NO_VALUE = (UndefinedError, UnsupportedError)
_END = object()


class Cell(NamedTuple):
    """A value and no note, or NaN and the reason."""

    attack: str
    eps: float
    metric: str
    value: float
    note: str


def sweep_trial(
    trial: Trial,
    regions: Mapping[float, Region],
    attacks: Sequence[AttackLike],
    metrics: Sequence[MetricLike],
    headline_eps: Sequence[float] | None = None,
) -> list[Cell]:
    """One cell per attack, eps and metric, in that order. At eps 0 every attack gives the clean score.

    A certificate also holds at every smaller eps, so each takes the best of its own and the larger ones'.

    Args:
        regions: Maps rising eps to regions of the same rows.
        attacks, metrics: Names of built-in ones, or objects.
        headline_eps: The eps nearest each of these are certified with the full budget, and the others with
            the quick one. By default all get the full budget.

    Raises:
        InputError: A real attack left the threat.
        CertificateError: Real inputs scored worse than a certificate.
    """
    keep_freed_memory()
    attacks, metrics = as_attacks(attacks), as_metrics(metrics)
    trial, clean = _as_recorded(trial, next(iter(regions.values())), metrics)
    moving = {eps: region for eps, region in regions.items() if eps > 0}
    if headline_eps is not None:
        trial = replace(trial, quick_regions=_not_nearest(list(moving), headline_eps))
    found = {each: [cell._replace(attack=each.name) for cell in clean if 0 in regions] for each in attacks}
    for group, own in _groups(attacks, trial) if moving else ():
        for eps, *results in zip(moving, *(run_attack(each, own, moving) for each in group), strict=True):
            for attack, scores in zip(group, results, strict=True):
                found[attack] += [cell_of(attack.name, eps, metric, scores) for metric in metrics]
    cells = [cell for attack in attacks for cell in found[attack]]
    for metric in metrics:
        _check_certificates(metric, attacks, [*clean, *cells], name_eps=len(regions) > 1)
    certificates = {attack.name for attack in attacks if attack.kind == "certificate"}
    by_name = {metric.name: metric for metric in metrics}
    return [_best_above(c, by_name[c.metric], cells) if c.attack in certificates else c for c in cells]


def _groups(attacks: Sequence[Attack], trial: Trial) -> Iterator[tuple[list[Attack], Trial]]:
    """The attacks that take each region together, and their trial. Most run alone, to hold less memory."""
    readers = [attack for attack in attacks if attack.built_in and "bounds" in attack.needs]
    together = len(readers) > 1 and trial.bounder is tightest and is_built_in(trial.predictor.band)
    yield from (([attack], trial) for attack in attacks if not (together and attack in readers))
    if together:
        yield readers, replace(trial, predictor=cast(Predictor, SharedBands(trial.predictor)))


def clean_cells(trial: Trial, region: Region, metrics: Sequence[Metric]) -> list[Cell]:
    """The scores of the region's rows as they were recorded."""
    return _as_recorded(trial, region, metrics)[1]


def _as_recorded(trial: Trial, region: Region, metrics: Sequence[Metric]) -> tuple[Trial, list[Cell]]:
    """The trial with the recorded rows' risks, against which a change of side counts, and their scores."""
    forecast = trial.predictor.forecast(region.x[0])
    trial = replace(trial, scoring=replace(trial.scoring, recorded_risk=forecast.risk))
    return trial, [cell_of(CLEAN, 0.0, metric, trial.scores(forecast)) for metric in metrics]


def _not_nearest(grid: Sequence[float], wanted: Sequence[float]) -> set[int]:
    """The positions in `grid` that are nearest to none of `wanted`. Two that are as near both count."""
    others = set(range(len(grid)))
    for eps in wanted:
        least = min((abs(each - eps) for each in grid), default=0)
        others -= {k for k, each in enumerate(grid) if math.isclose(abs(each - eps), least)}
    return others


def _best_above(cell: Cell, metric: Metric, cells: Sequence[Cell]) -> Cell:
    """The cell with the best value that its certificate has at its eps or a larger one."""
    if metric.higher_is_better is None or cell.eps == 0 or math.isnan(cell.value):
        return cell
    own = (c for c in cells if c.attack == cell.attack and c.metric == cell.metric)
    values = [c.value for c in own if c.eps >= cell.eps and not math.isnan(c.value)]
    return cell._replace(value=max(values) if metric.higher_is_better else min(values))


def cell_of(attack: str, eps: float, metric: Metric, scores: Scores | Exception) -> Cell:
    """An exception in place of the `scores` says why there are none."""
    if isinstance(scores, Exception):
        return Cell(attack, eps, metric.name, math.nan, str(scores) or f"{attack} has no result here.")
    try:
        value, reason = float(scores(metric)), ""
    except NO_VALUE as error:
        value, reason = math.nan, str(error)
    note = (reason or f"{metric.label} has no value under {attack}.") if math.isnan(value) else ""
    return Cell(attack, eps, metric.name, value, note)


def _check_certificates(
    metric: Metric, attacks: Sequence[Attack], cells: Sequence[Cell], name_eps: bool
) -> None:
    """Raise if real inputs, at a certificate's eps or any smaller one, score worse than it."""
    if metric.higher_is_better is None:
        return
    by_name, cells = {each.name: each for each in attacks}, [c for c in cells if c.metric == metric.name]
    real = [cell for cell in cells if cell.attack == CLEAN or by_name[cell.attack].kind == "real"]
    for bound in (c for c in cells if c.attack != CLEAN and by_name[c.attack].kind == "certificate"):
        for found in (cell for cell in real if cell.eps <= bound.eps):
            worse = found.value < bound.value if metric.higher_is_better else found.value > bound.value
            if worse and not math.isclose(found.value, bound.value, rel_tol=_ROUNDING):
                at, found_at = (f" at eps {cell.eps:g}" if name_eps else "" for cell in (bound, found))
                causes = ", or ".join(_causes(metric, by_name[bound.attack], by_name.get(found.attack)))
                raise CertificateError(
                    f"{metric.name}{at} is certified at {bound.value!r}, but real inputs "
                    f"({found.attack}{found_at}) score {found.value!r}. So {causes}."
                )


def _causes(metric: Metric, certificate: Attack, real: Attack | None) -> Iterator[str]:
    """Who can be at fault, the user's own code first."""
    if real is not None and real.takes_all_regions and not real.built_in:
        yield f'the attack "{real.name}" left the threat (yield rows, not scores, to have them checked)'
    if not certificate.built_in:
        yield f'the attack "{certificate.name}" is no certificate'
    if not metric.built_in:
        yield f'the metric "{metric.name}" has a wrong worst_case or higher_is_better'
    yield "the model's bounds are unsound"


def run_attack(attack: Attack, trial: Trial, regions: Mapping[float, Region]) -> Iterator[Scores | Exception]:
    """For each region, the scores or why there are none. Read each before asking for the next."""
    abilities = trial.predictor.abilities
    if lacking := [need for need in attack.needs if need not in abilities]:
        note = f"{attack.name} needs {' and '.join(lacking)}, which this model does not have."
        if "bounds" in lacking and (reason := trial.predictor.why_no_bounds):
            note += f" It has no certificate: {reason}."
        yield from [UnsupportedError(note)] * len(regions)
        return
    first = next(iter(regions.values()))
    if attack.built_in and attack.kind == "real" and not attack.options and trial.predictor.ignores_inputs:
        yield from [cache(trial.scores(trial.predictor.forecast(first.x[0])))] * len(regions)
        return
    imputing = first if attack.kind == "real" and first.imputed else None
    if imputing or "gradients" not in abilities:
        trial = replace(trial, predictor=cast(Predictor, _Attacked(trial.predictor, imputing)))
    run = _all_at_once if attack.takes_all_regions else _one_by_one
    for (eps, region), given in zip(regions.items(), run(attack, trial, list(regions.values())), strict=True):
        if isinstance(given, NO_VALUE) or (attack.takes_all_regions and callable(given)):
            yield given
        else:
            title = f"{attack.title} at eps {eps:g}" if len(regions) > 1 else attack.title
            yield trial.scores(trial.predictor.forecast(_checked(attack, given, RowRegion(region), title)))


def _one_by_one(attack: Attack, trial: Trial, regions: list[Region]) -> Iterator[Any]:
    for region in regions:
        try:
            with noting(f"{attack.title} was called as run(trial, region, **options)."):
                # A new trial has new generators.
                given = attack.run(replace(trial), RowRegion(region), **attack.options)
        except NO_VALUE as error:
            given = error
        yield given


def _all_at_once(attack: Attack, trial: Trial, regions: list[Region]) -> Iterator[Any]:
    place, done = f"{attack.title} was called as run(trial, regions, **options), with a list of regions.", 0
    try:
        with noting(place):
            # The other attacks, and the check of its rows, must not see what it changes in place.
            own = regions if attack.built_in else [_own_copy(region) for region in regions]
            results = attack.run(replace(trial), own, **attack.options)
            results = iter(results if isinstance(results, Iterable) else ())
            while done < len(regions) and (given := next(results, _END)) is not _END:
                done += 1
                yield given
            too_many = done == len(regions) and next(results, _END) is not _END
    except NO_VALUE as error:
        yield from [error] * (len(regions) - done)
        return
    if too_many or done < len(regions):
        count = f"more than {done}" if too_many else done
        raise InputError(
            f"{attack.title} gave {count} results for {len(regions)} regions. Yield once for each."
        )


def _own_copy(region: Region) -> Region:
    """Its rows no longer share one row of moves either, so each can be written to."""
    return replace(deepcopy(region), below=region.below.clone(), above=region.above.clone())


def _checked(attack: Attack, given: object, region: RowRegion, title: str) -> Tensor:
    if attack.kind == "certificate":
        raise InputError(f"{title} gave rows, and rows certify nothing. Yield scores, or change its kind.")
    rows = region.read(given, f"{title} gave")
    return region.require_inside(rows, title) if attack.kind == "real" else rows


class _Attacked:
    """A predictor as an attack meets it.

    Its forecasts impute the gaps of the `imputing` region's rows anew, and so are of real inputs. And if it
    has no gradients, it says so when an attack differentiates it. Left alone, torch would fail with a message
    about its graph, or silently leave the model's term out.
    """

    def __init__(self, predictor: Predictor, imputing: Region | None) -> None:
        self._predictor, self._imputing = predictor, imputing
        self._has_gradients = "gradients" in predictor.abilities

    def __getattr__(self, name: str) -> Any:
        found = getattr(object.__getattribute__(self, "_predictor"), name)
        if name not in ("risk", "cumulative_hazard", "rough_hazard", "density_nll", "forecast"):
            return found

        def asked(x: Tensor, *others: Any, **named: Any) -> Any:
            if not self._has_gradients and isinstance(x, Tensor):
                if torch.is_grad_enabled() and x.requires_grad:
                    raise UnsupportedError(NO_GRADIENTS)
                x = x.detach()
            if self._imputing and name == "forecast":
                x = self._imputing.real(x)
            return found(x, *others, **named)

        return asked
