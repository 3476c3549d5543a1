"""Scores that no inputs inside the threat can make worse. docs/certificates.md has the proofs."""

from collections.abc import Iterator, Sequence
from operator import methodcaller

from robustsurv.attacks.trial import Scores, Trial
from robustsurv.bounds.region import Region


def certified(trial: Trial, regions: Sequence[Region]) -> Iterator[Scores]:
    """A score that no inputs inside the threat can make worse."""
    for region in regions:
        yield methodcaller("certify", trial.predictor.band(region, trial.bounder), trial.scoring)
