"""Calling an attack in either of its forms, and checking what it gives."""

from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any, cast

import torch
from torch import Tensor

from robustsurv.attacks.attack import Attack
from robustsurv.attacks.row_region import RowRegion
from robustsurv.attacks.trial import NO_GRADIENTS, Scores, Trial
from robustsurv.bounds.region import Region
from robustsurv.errors import InputError, UndefinedError, UnsupportedError
from robustsurv.metrics.declarations import noting
from robustsurv.predictors.base import Predictor

# These say that a result has no value. They become its note, and any other error stops the sweep.
NO_VALUE = (UndefinedError, UnsupportedError)

_END = object()


def run_attack(attack: Attack, trial: Trial, regions: Mapping[float, Region]) -> Iterator[Scores | Exception]:
    """For each region, the scores or why there are none. Read each before asking for the next."""
    abilities = trial.predictor.abilities
    if lacking := [need for need in attack.needs if need not in abilities]:
        note = f"{attack.name} needs {' and '.join(lacking)}, which this model does not have."
        if "bounds" in lacking and (reason := trial.predictor.why_no_bounds):
            note += f" It has no certificate: {reason}."
        yield from [UnsupportedError(note)] * len(regions)
        return
    if "gradients" not in abilities:
        trial = replace(trial, predictor=cast(Predictor, _WithoutGradients(trial.predictor)))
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
            own = regions if attack.built_in else deepcopy(regions)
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


def _checked(attack: Attack, given: object, region: RowRegion, title: str) -> Tensor:
    if attack.kind == "certificate":
        raise InputError(f"{title} gave rows, and rows certify nothing. Yield scores, or change its kind.")
    rows = region.read(given, f"{title} gave")
    return region.require_inside(rows, title) if attack.kind == "real" else rows


class _WithoutGradients:
    """A predictor that says so when an attack differentiates it.

    Left alone, torch would fail with a message about its graph, or silently leave the model's term out.
    """

    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor

    def __getattr__(self, name: str) -> Any:
        found = getattr(object.__getattribute__(self, "_predictor"), name)
        if name not in ("risk", "cumulative_hazard", "rough_hazard", "density_nll", "forecast"):
            return found

        def guarded(x: Tensor, *others: Any, **named: Any) -> Any:
            if torch.is_grad_enabled() and getattr(x, "requires_grad", False):
                raise UnsupportedError(NO_GRADIENTS)
            return found(x.detach() if isinstance(x, Tensor) else x, *others, **named)

        return guarded
