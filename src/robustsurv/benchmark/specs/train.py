"""Training one method on a block of seeds."""

from robustsurv.benchmark.specs.base import Dependencies, MethodSpec

# Options that the planner sets itself, from keys that are already checked.
_CHECKED = {"device", "defence", "threat"}
# Beside the models: for each seed, the values that the options really had.
USED_FILE = "used.json"
# And for a tuned method, the scores of every entry of its grids.
TUNING_FILE = "tuning.json"


class TrainSpec(MethodSpec):
    rule = "train"

    @property
    def dependencies(self) -> Dependencies:
        if self.tuning is None:
            return Dependencies("train", self.model_code, self.unused)
        criteria = () if self.tuning.criteria else ("robustsurv.methods.criteria",)
        return Dependencies("tune", self.training_code, (*self.unused, *criteria))

    @property
    def has_own_options(self) -> bool:
        return bool(self.options.keys() - _CHECKED or self.tuning or self.dependencies.has_plugins)
