"""What all specs share."""

from pathlib import Path
from typing import ClassVar, NamedTuple

from pydantic import BaseModel, ConfigDict

from robustsurv.methods.definition import MethodDefinition, is_plugin

# What a fitted model's `evaluate`, `searched_range`, `likely_range` and `score` import.
# So no edit to an attack retrains.
_SCORING_METHODS = (
    "robustsurv.models.evaluation",
    "robustsurv.models.likely",
    "robustsurv.metrics.harrell",
)
# What its `on_device` imports, and with it the predictors of every family of networks.
ON_DEVICE = "robustsurv.predictors.on_device"


class Dependencies(NamedTuple):
    """The code that a job runs: a script with all that it imports, and what it finds by name.

    Attributes:
        script: In ``workflow_scripts/``.
        named: The kind and the name of each model, defence, attack, metric or study. A name is the
            registry's, or a plug-in's ``module:name``.
        unused: Modules that only functions which this job never calls import. It fails if it loads one.
    """

    script: str
    named: tuple[tuple[str, str], ...] = ()
    unused: tuple[str, ...] = ()

    @property
    def has_plugins(self) -> bool:
        return any(is_plugin(name) for _, name in self.named)


class Spec(BaseModel):
    """All that one job is told. An input is the folder of the job that made it, whose name holds its key."""

    model_config = ConfigDict(frozen=True, extra="forbid", ser_json_inf_nan="constants")

    rule: ClassVar[str]

    @property
    def name(self) -> str:
        """Tells a rule's jobs apart in paths and messages."""
        return "summary"

    @property
    def dependencies(self) -> Dependencies:
        return Dependencies(self.rule)

    @property
    def has_own_options(self) -> bool:
        """Whether the script's `check` should see it before any job starts."""
        return False


class BlockSpec(Spec):
    """A job on one dataset's block of seeds."""

    dataset: str
    seeds: tuple[int, ...]

    @property
    def block(self) -> str:
        return f"{self.seeds[0]}-{self.seeds[-1]}"


class MethodSpec(MethodDefinition, BlockSpec):
    """A job on one method's models of a block."""

    split: Path

    @property
    def name(self) -> str:
        return f"{self.dataset}/{self.method}/{self.block}"

    @property
    def unused(self) -> tuple[str, ...]:
        causes = () if self.competing else ("robustsurv.models.cause_specific",)
        has_formula = any(self.tried("formula")) or is_plugin(self.model)
        formulas = () if has_formula else ("robustsurv.models.formula.fitted",)
        return (*_SCORING_METHODS, ON_DEVICE, *causes, *formulas)
