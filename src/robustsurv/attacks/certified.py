"""Scores that no inputs inside the threat can make worse. docs/certificates.md has the proofs."""

from collections.abc import Iterator, Sequence
from functools import partial

from robustsurv.attacks.trial import Scores, Trial
from robustsurv.bounds.region import Region
from robustsurv.entries import MetricEntry
from robustsurv.errors import UnsupportedError
from robustsurv.forecast import Band
from robustsurv.metrics.scoring import Scoring


def certified(trial: Trial, regions: Sequence[Region]) -> Iterator[Scores]:
    for region in regions:
        yield partial(_worst_case, trial.predictor.band(region, trial.bounder), trial.scoring)


def _worst_case(band: Band, scoring: Scoring, metric: MetricEntry) -> float:
    if not metric.offers("worst_case"):
        raise UnsupportedError(f"{metric.label} has no certificate.")
    return metric.load("worst_case")(band, scoring)
