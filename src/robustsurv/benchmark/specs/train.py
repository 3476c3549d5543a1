"""Training one method on a block of seeds."""

from robustsurv.benchmark.specs.base import Dependencies, MethodSpec

# Options that the planner sets itself, from keys that are already checked.
_CHECKED = {"device", "defence", "threat"}
# Beside the models: for each seed, the values that the options really had.
USED_FILE = "used.json"


class TrainSpec(MethodSpec):
    rule = "train"

    @property
    def dependencies(self) -> Dependencies:
        return Dependencies("train", self.method_code, self.unused)

    @property
    def has_own_options(self) -> bool:
        return bool(self.options.keys() - _CHECKED or self.grid or self.dependencies.has_plugins)
