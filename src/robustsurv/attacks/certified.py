"""Scores that no inputs inside the threat can make worse. `robustsurv.bounds` has the proofs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from operator import methodcaller

from robustsurv.attacks.trial import Scores, Trial
from robustsurv.bounds.region import Region


def certified(trial: Trial, regions: Sequence[Region]) -> Iterator[Scores]:
    """A score that no inputs inside the threat can make worse."""
    quick = replace(trial.scoring, budget="quick")
    for position, region in enumerate(regions):
        scoring = quick if position in trial.quick_regions else trial.scoring
        yield methodcaller("certify", trial.predictor.band(region, trial.bounder), scoring)
