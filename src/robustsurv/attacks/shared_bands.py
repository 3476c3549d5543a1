"""One pass of bounds for the two attacks that read a band, `max_hazard` and `certified`."""

from collections import deque
from typing import Any

from robustsurv.bounds.crown import crown
from robustsurv.bounds.intervals import Interval
from robustsurv.bounds.network import Network
from robustsurv.bounds.output import Bounder, crown_and_tightest, tightest
from robustsurv.bounds.region import Region
from robustsurv.forecast import Band
from robustsurv.predictors.base import Predictor


class SharedBands:
    """A predictor that keeps the bands of its latest region, by `crown` and by `tightest`."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor
        self._region: Region | None = None
        self._bands: dict[Bounder, Band] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_predictor"), name)

    def band(self, region: Region, bounder: Bounder) -> Band:
        if region is not self._region:
            self._bands, self._region = self._both(region), region
        return self._bands[bounder]

    def _both(self, region: Region) -> dict[Bounder, Band]:
        """The second band asks for the same blocks of rows as the first, and in the same order."""
        kept: deque[Interval] = deque()

        def first(network: Network, block: Region) -> Interval:
            plain, tight = crown_and_tightest(network, block)
            kept.append(tight)
            return plain

        band = self._predictor.band(region, first)
        # A model that has no network, such as a forest, has one band.
        second = self._predictor.band(region, lambda *_: kept.popleft()) if kept else band
        return {crown: band, tightest: second}
