"""Every attack at every eps by every metric, with each certificate checked against real inputs."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from robustsurv.attacks.trial import Scores, Trial
from robustsurv.bounds.region import Region
from robustsurv.entries import look_up
from robustsurv.errors import CertificateError, UndefinedError, UnsupportedError
from robustsurv.registry import ATTACKS, METRICS

# Scores are sums of many float64 terms, which a certificate and an attack add up in different orders.
_ROUNDING = 1e-9


class Cell(NamedTuple):
    """A value and no note, or NaN and the reason."""

    attack: str
    eps: float
    metric: str
    value: float
    note: str


def sweep_trial(
    trial: Trial, regions: Mapping[float, Region], attacks: Sequence[str], metrics: Sequence[str]
) -> list[Cell]:
    """`regions` maps rising eps to regions of the same rows. At eps 0 every attack gives the clean score."""
    scores = trial.scores(trial.predictor.forecast(next(iter(regions.values())).x[0]))
    clean = [_cell("clean", 0.0, metric, scores) for metric in metrics]
    moving = {eps: region for eps, region in regions.items() if eps > 0}
    cells: list[Cell] = []
    for attack in attacks:
        cells += [cell._replace(attack=attack) for cell in clean if 0 in regions]
        cells += _attack(trial, moving, attack, metrics) if moving else []
    check_certificates(cells, clean)
    return cells


def check_certificates(cells: Sequence[Cell], clean: Sequence[Cell]) -> None:
    """Raise if real inputs, at a certificate's eps or any smaller one, score worse than it."""
    real = [*clean, *(cell for cell in cells if ATTACKS[cell.attack].kind == "real")]
    for bound in cells:
        higher_is_better = METRICS[bound.metric].higher_is_better
        if ATTACKS[bound.attack].kind != "certificate" or higher_is_better is None:
            continue
        for found in real:
            if found.metric != bound.metric or found.eps > bound.eps:
                continue
            worse = found.value < bound.value if higher_is_better else found.value > bound.value
            if worse and not math.isclose(found.value, bound.value, rel_tol=_ROUNDING):
                raise CertificateError(
                    f"{bound.metric} at eps {bound.eps:g} is certified at {bound.value!r}, but real inputs "
                    f"({found.attack}, eps {found.eps:g}) score {found.value!r}. "
                    "The model's bounds are unsound."
                )


def _attack(
    trial: Trial, regions: Mapping[float, Region], name: str, metrics: Sequence[str]
) -> Iterator[Cell]:
    attack = look_up("attack", name, ATTACKS)
    if lacking := [need for need in attack.needs if need not in trial.abilities]:
        note = f"{name} needs {' and '.join(lacking)}, which this model does not have."
        yield from (Cell(name, eps, metric, math.nan, note) for eps in regions for metric in metrics)
        return
    done = []
    try:
        for eps, scores in zip(regions, attack.load()(trial, list(regions.values())), strict=True):
            yield from (_cell(name, eps, metric, scores) for metric in metrics)
            done.append(eps)
    except UndefinedError as error:  # the loss that it climbs has no value on these rows
        left = [eps for eps in regions if eps not in done]
        yield from (Cell(name, eps, metric, math.nan, str(error)) for eps in left for metric in metrics)


def _cell(attack: str, eps: float, metric: str, scores: Scores) -> Cell:
    entry = look_up("metric", metric, METRICS)
    try:
        return Cell(attack, eps, metric, float(scores(entry)), "")
    except (UndefinedError, UnsupportedError) as error:
        return Cell(attack, eps, metric, math.nan, str(error))
