"""Training one method on a block of seeds."""

from robustsurv.benchmark.specs.base import Dependencies, MethodSpec

# What a fitted model's `evaluate`, `certified_radius` and `score` import. So no edit to an attack retrains.
SCORING_METHODS = ("robustsurv.models.evaluation", "robustsurv.models.radius", "robustsurv.metrics.harrell")
TUNING_FILE = "tuning.json"
# Options that the planner sets itself, from keys that are already checked.
_CHECKED = {"device", "defence", "threat"}


class TrainSpec(MethodSpec):
    rule = "train"

    folds: int | None = None

    @property
    def dependencies(self) -> Dependencies:
        return Dependencies("tune" if self.grid else "train", self.method_code, SCORING_METHODS)

    @property
    def has_own_options(self) -> bool:
        plugged = any(":" in name for _, name in self.method_code)
        return bool(self.options.keys() - _CHECKED or self.grid or plugged)
