"""The SAWAR paper's "worst-case" attack."""

from collections.abc import Iterator, Sequence

from robustsurv.attacks.trial import Scores, Trial
from robustsurv.bounds.crown import crown
from robustsurv.bounds.region import Region


def max_hazard(trial: Trial, regions: Sequence[Region]) -> Iterator[Scores]:
    """Every row's hazard at its upper bound, by plain CROWN as in the authors' code.

    No real input need reach it. Nor is it a worst case for a ranking: moving everyone up keeps the order.
    """
    for region in regions:
        yield trial.scores(trial.predictor.band(region, crown).high)
