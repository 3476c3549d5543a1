"""Training one method on a block of seeds, with the best entry of its grid."""

from robustsurv.benchmark.specs.base import Dependencies
from robustsurv.benchmark.specs.train import TrainSpec

TUNING_FILE = "tuning.json"


class TuneSpec(TrainSpec):
    folds: int

    @property
    def dependencies(self) -> Dependencies:
        return Dependencies("tune", self.method_code, self.unused)
