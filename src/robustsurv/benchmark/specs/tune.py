"""Training one method on a block of seeds, with the best entry of its grid."""

from typing import Any

from robustsurv.benchmark.specs.base import Dependencies
from robustsurv.benchmark.specs.train import TrainSpec

TUNING_FILE = "tuning.json"


class TuneSpec(TrainSpec):
    """The entries are the combinations of each of the `grids` in turn. `grid` gathers their values."""

    grids: list[dict[str, list[Any]]]

    @property
    def parts(self) -> list[TrainSpec]:
        """A spec for each of the `grids`."""
        fields = {name: getattr(self, name) for name in TrainSpec.model_fields}
        return [TrainSpec.model_validate(fields | {"grid": grid}) for grid in self.grids]

    def tried(self, option: str, default: Any = None) -> list[Any]:
        return [value for part in self.parts for value in part.tried(option, default)]

    @property
    def has_own_options(self) -> bool:
        return True


class CrossValidateSpec(TuneSpec):
    """Chooses by the integrated Brier score, over `folds` of the training rows."""

    folds: int

    @property
    def dependencies(self) -> Dependencies:
        return Dependencies("tune", self.method_code, self.unused)
