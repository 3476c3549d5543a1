"""Training one method on a block of seeds."""

from robustsurv.benchmark.specs.base import Dependencies, MethodSpec

TUNING_FILE = "tuning.json"
# Options that the planner sets itself, from keys that are already checked.
_CHECKED = {"device", "defence", "threat"}


class TrainSpec(MethodSpec):
    rule = "train"

    folds: int | None = None

    @property
    def dependencies(self) -> Dependencies:
        return Dependencies("tune" if self.grid else "train", self.method_code, self.unused)

    @property
    def has_own_options(self) -> bool:
        plugged = any(":" in name for _, name in self.method_code)
        return bool(self.options.keys() - _CHECKED or self.grid or plugged)
