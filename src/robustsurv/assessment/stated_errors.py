"""The random errors that a user states or has replicates of, on top of the model's own."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from robustsurv.assessment.model_threat import match_threat, own_threat
from robustsurv.assessment_record import AssessmentRecord
from robustsurv.data.files.options import ReadingOptions
from robustsurv.data.files.replicates import Replicates, read_replicates
from robustsurv.data.files.source import Source
from robustsurv.data.schema import Schema
from robustsurv.errors import InputError
from robustsurv.threat import Limits, Threat
from robustsurv.uncertainty.draws import Sampler
from robustsurv.uncertainty.errors import Reference
from robustsurv.uncertainty.uncertainty import Uncertainty, as_uncertainty

_HARD_LIMITS = {"tolerance": "--tolerance", "category_changes": "--category-changes", "eps": "an eps"}
_NONE = Uncertainty({})


@dataclass(frozen=True)
class StatedErrors:
    """All that was said of a table's errors, in the spelling of its `schema`.

    Attributes:
        own, stated: The model's errors, and those that the user typed.
        reference: Which of the `replicates` is the true value, if either.
        rows: The numbers or positions in the table of the rows that are used.
        ranges: They limit every uncertainty's values.
        limits: The arguments of a `Threat` that the user gave.
        box: The level of the box that is to be the threat.
    """

    schema: Schema
    own: Uncertainty
    stated: Uncertainty
    replicates: Replicates | None
    reference: Reference
    rows: pd.Index
    ranges: Mapping[str, Limits]
    limits: Mapping[str, Any]
    box: float | None

    @cached_property
    def uncertainty(self) -> Uncertainty | None:
        """The model's own errors, then the learnt ones, then the stated ones. None if there are none."""
        return self.without(()) if self.own.errors or self.stated.errors or self.replicates else None

    @property
    def learnt(self) -> list[str]:
        """The columns whose errors come from the replicates."""
        settled = {*self.stated.errors, *self.limits.get("fixed", ())}
        return [name for name in self.replicates.second if name not in settled] if self.replicates else []

    @property
    def changes(self) -> dict[str, Any]:
        """The arguments of a `Threat` for `model_threat`: those that were given, or else all of the box's."""
        if self.box is None or self.uncertainty is None:
            return dict(self.limits)
        threat = self.uncertainty.threat(self.box)
        return asdict(replace(threat, fixed=[*dict.fromkeys([*threat.fixed, *self.limits.get("fixed", ())])]))

    @property
    def remarks(self) -> list[str]:
        """Sentences on how the replicates were read."""
        return list(self.replicates.remarks) if self.replicates else []

    def without(self, rows: Any) -> Uncertainty:
        """The `uncertainty` as it is learnt without the pairs of these rows of the table, by their index."""
        learnt = _NONE
        if (pairs := self.replicates) and self.learnt:
            kept = np.full(len(pairs.first), True) if pairs.aligned is None else ~pairs.first.index.isin(rows)
            first, second = (each.loc[kept, self.learnt] for each in (pairs.first, pairs.second))
            try:
                learnt = Uncertainty.from_replicates(first, second, reference=self.reference)
            except InputError as error:
                raise InputError(str(error).replace("from_replicates", str(pairs.source), 1)) from None
        own = self.own.only(self.own.errors.keys() - set(self.limits.get("fixed", ())))
        return (own | learnt | self.stated | Uncertainty({}, ranges=self.ranges)).for_columns(self.schema)


def stated_errors(
    table: Source,
    features: pd.DataFrame,
    model: Any = None,
    *,
    uncertainty: Any = None,
    replicates: Any = None,
    reference: Reference = None,
    box: float | None = None,
    limits: Mapping[str, Any] | None = None,
    reading: ReadingOptions | None = None,
    id_column: str | None = None,
) -> StatedErrors:
    """Checks the options on errors, reads any replicates, and learns from them.

    Args:
        features: The rows of the `table` that are used, by their row numbers or positions in it.
        model: As it was opened. Without one, the `features` are taken as training rows.
        uncertainty, replicates, reference, box: The options of these names.
        limits: The arguments of a `Threat` as the user typed them.
        reading: How the table was read.
        id_column: The table's column that names the patient. By default the model's, or any plain one.
    """
    limits = dict(limits or {})
    _check_options(replicates is not None, reference, box, limits)
    own, threat = (
        getattr(model, "uncertainty_", None) or _NONE,
        Threat() if model is None else own_threat(model),
    )
    schema = Schema.of(features) if model is None else model.schema_
    if not (is_new := uncertainty is not None or replicates is not None) and not own.errors:
        if box is not None:
            raise InputError("--box is made from random errors. Give --uncertainty or --replicates too.")
        return StatedErrors(schema, own, _NONE, None, None, features.index, {}, limits, None)
    named: dict[str, Any] = {key: limits[key] for key in ("ranges", "fixed") if key in limits}
    limits |= match_threat(named, schema.columns, schema.numbers, {})
    if box is None and is_new and not limits.keys() & _HARD_LIMITS:
        box = threat.level  # since the model's own box was made from other errors
    with naming_options(table):
        stated = as_uncertainty({} if uncertainty is None else uncertainty).for_columns(schema)
        for name in (name for name in stated.columns if name in limits.get("fixed", ())):
            raise InputError(f'"{name}" is --fixed and also has an --uncertainty. Keep one of them.')
        id_column = id_column or AssessmentRecord.of(model).id
        pairs = None
        if replicates is not None:
            pairs = read_replicates(
                replicates, table, features, schema, reading or ReadingOptions(), id_column
            )
        ranges = {**threat.ranges, **own.ranges, **stated.ranges, **limits.get("ranges", {})}
        found = StatedErrors(schema, own, stated, pairs, reference, features.index, ranges, limits, box)
        Sampler(schema, found.uncertainty or _NONE)
    return found


@contextmanager
def naming_options(table: Source) -> Iterator[None]:
    """Inside this, an `Uncertainty`'s errors name the option, unless the `table` came with keywords."""
    try:
        yield
    except InputError as error:
        if not table.keywords and str(error).startswith("Uncertainty:"):
            error.args = (str(error).replace("Uncertainty:", "--uncertainty:", 1),)
        raise


def _check_options(has_replicates: bool, reference: Any, box: Any, limits: Mapping[str, Any]) -> None:
    if reference not in (None, "first", "second"):
        raise InputError(f'--reference must be "first" or "second", not {reference!r}.')
    if reference and not has_replicates:
        raise InputError("--reference says which of two readings is the true value. Give --replicates too.")
    if box is None:
        return
    if not (isinstance(box, Real) and 0 < float(box) < 1):
        raise InputError(f"--box must be a chance between 0 and 1, such as 0.95, not {box!r}.")
    for option in (option for key, option in _HARD_LIMITS.items() if limits.get(key)):
        raise InputError(
            f"--box makes a likely band from the random errors, and {option} a proved one from hard limits. "
            "There is one band, so keep one of them."
        )
