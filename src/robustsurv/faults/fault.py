"""A way in which records go wrong by chance."""

import math
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from numbers import Real
from typing import Any

import pandas as pd

from robustsurv.entries import look_up
from robustsurv.errors import InputError
from robustsurv.faults.records import Records
from robustsurv.metrics.metric import NamedFunction, noting
from robustsurv.outcomes import Array
from robustsurv.registry import FAULTS
from robustsurv.uncertainty.uncertainty import Uncertainty


@dataclass(frozen=True, eq=False)
class Fault(NamedFunction):
    """A fault of records. It works wherever a fault's name does, and so does its bare function.

    Unlike an attack, it knows nothing of the model or the outcomes, and no threat limits it.

    Args:
        run: ``run(records, size, **options)`` is given `Records`. It returns an `Uncertainty`, whose errors
            are then drawn for each row, or a dataframe of the same rows and columns with their faults.
        size: How bad it is, in the function's own unit. The benchmark can sweep multiples of it.
        options: Values for the keyword parameters of `run`.
        name: What result rows call it. By default the name of `run`.
        description: By default the first paragraph of the docstring of `run`.

    Example:
        >>> from robustsurv import Fault, under_faults
        >>> from robustsurv.data.simulation import simulate
        >>> from robustsurv.models import Cox
        >>> def rounded(records, size):
        ...     return records.with_columns({"x0": (records.frame["x0"] / size).round() * size})
        >>> cohort = simulate(200)
        >>> model = Cox().fit(cohort.X, cohort.y)
        >>> scores = under_faults(model, cohort.X, cohort.y, [Fault(rounded, size=2)], metrics=["ibs"])
        >>> scores["fault"].tolist()
        ['clean', 'rounded']
    """

    run: Callable[..., Any]
    _: KW_ONLY
    size: float = 1.0
    options: Mapping[str, Any] = field(default_factory=dict)
    name: str = ""
    description: str = ""

    _kind, _field, _given = "Fault", "run", ("records", "size")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (isinstance(self.size, Real) and 0 < self.size < math.inf):
            raise InputError(f"{self.title}: size must be a finite number above 0, not {self.size!r}.")
        for entry in FAULTS.values():
            if (problem := entry.size_problem(self.size)) and entry.load() is self.run:
                raise InputError(f"{self.title}: {problem}.")

    def __call__(self, records: Records) -> pd.DataFrame:
        """The rows with one draw of this fault."""
        drawn = self.draw(records)
        return records.with_columns(drawn) if isinstance(drawn, dict) else drawn

    def draw(self, records: Records) -> pd.DataFrame | dict[str, Array]:
        """As a call, but of an `Uncertainty` only the columns that it changes, which spares a dataframe."""
        with noting(f"{self.title} was called as run(records, size, **options)."):
            given = self.run(records, self.size, **self.options)
            if isinstance(given, Uncertainty):
                return records.misread_columns(given)
        if not isinstance(given, pd.DataFrame):
            raise InputError(
                f"{self.title} gave this {type(given).__name__}. It must return an Uncertainty, or a "
                "dataframe such as records.with_columns({...})."
            )
        if not (given.index.equals(records.frame.index) and given.columns.equals(records.frame.columns)):
            raise InputError(
                f"{self.title} gave other rows or columns than records.frame has. Keep them all, in their "
                "order, and mark a value that is lost as missing."
            )
        return given


def as_fault(
    source: object,
    options: Mapping[str, Any] | None = None,
    name: str | None = None,
    size: float | None = None,
) -> Fault:
    """A fault that is ready to run.

    Args:
        source: A built-in fault's name, a `Fault`, or its function.
        options: Added to its own options, and overriding them.
        name, size: Replace its own.

    Returns:
        A `Fault`.

    Raises:
        InputError: `source` is no fault, or an option is unknown or missing.

    Example:
        >>> from robustsurv.faults.fault import as_fault
        >>> as_fault("missing_values").size, as_fault("missing_values", size=0.5).size
        (0.2, 0.5)
    """
    if isinstance(source, str):
        entry = look_up("fault", source, FAULTS)
        source = Fault(entry.load(), size=entry.size)
    elif callable(source) and not isinstance(source, Fault):
        source = Fault(source, name=name or "")
    if not isinstance(source, Fault):
        raise InputError(
            'A fault is a name such as "missing_values", a function (records, size), or '
            f"robustsurv.Fault(function, size=...); not this {type(source).__name__}."
        )
    return source._ready(options, name, size=source.size if size is None else size)
