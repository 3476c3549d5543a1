"""The kinds of line in `registry`. An entry points at code without importing it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, Literal, TypeVar

from robustsurv.errors import InputError, unknown

Ability = Literal["gradients", "bounds", "density", "defences", "network", "sequences"]
Imputation = Literal["mean", "median", "knn", "regression"]
AttackKind = Literal["real", "certificate", "other"]


@dataclass(frozen=True)
class Entry:
    """`target` is ``module:name`` inside the package. `cost` is a rough run time, for planning alone."""

    target: str
    cost: float = 1

    @property
    def module(self) -> str:
        return "robustsurv." + self.target.partition(":")[0]

    def load(self, name: str | None = None) -> Any:
        """The target, or another `name` from its module."""
        return getattr(import_module(self.module), name or self.target.partition(":")[2])

    def offers(self, name: str) -> bool:
        return hasattr(import_module(self.module), name)


@dataclass(frozen=True, kw_only=True)
class ModelEntry(Entry):
    """The class says what it can do. `network` only tells the planner that it takes `training`'s options.

    A network takes every defence. Another model takes only its `own_defences`, which its own code holds.
    `impute` is the class's default.
    """

    network: bool = False
    own_defences: tuple[str, ...] = ()
    impute: Imputation = "mean"


@dataclass(frozen=True, kw_only=True)
class MetricEntry(Entry):
    label: str
    higher_is_better: bool | None  # None: it describes a model, and is not ranked.


@dataclass(frozen=True, kw_only=True)
class AttackEntry(Entry):
    """`kind` says whether it scores real inputs, bounds all of them, or neither."""

    kind: AttackKind
    needs: tuple[Ability, ...] = ()


@dataclass(frozen=True, kw_only=True)
class FaultEntry(Entry):
    """`size` is the benchmark's. One that `needs_second` readings applies only to a table that has some."""

    label: str
    size: float
    is_share: bool = False
    needs_second: bool = False

    def size_problem(self, size: float) -> str:
        """Why it cannot have this size, as a clause. Empty if it can."""
        return f"its size is a share, from 0 to 1, and not {size:g}" if self.is_share and size > 1 else ""


@dataclass(frozen=True)
class Method:
    """A model as the benchmark runs it. The parameters' own `options` and `grid` win over these.

    The best entry of its `grid` is that with the highest certified average on the validation rows.
    """

    model: str
    defence: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    grid: tuple[Mapping[str, list[Any]], ...] = ()


_Entry = TypeVar("_Entry", bound=Entry)


def look_up(kind: str, name: str, entries: Mapping[str, _Entry]) -> _Entry:
    """The entry called `name`, or an error that offers the nearest one."""
    if not isinstance(name, str) or name not in entries:
        raise InputError(unknown(kind, name, entries))
    return entries[name]
