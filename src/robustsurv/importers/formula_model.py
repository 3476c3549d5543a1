"""Imported models that read raw columns through a formula."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import torch

from robustsurv.bounds.boxes import as_decimals
from robustsurv.bounds.formulas.expression import SINGLE, Expression, columns_of, in_order
from robustsurv.bounds.formulas.formula import Formula
from robustsurv.bounds.formulas.undefined import FormulaDomain
from robustsurv.bounds.region import Region
from robustsurv.data.columns import as_frame, has_names, label, labels
from robustsurv.data.new_rows import Refusal
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.importers.base import ImportedModel, check_has_columns
from robustsurv.importers.number_types import is_single
from robustsurv.models.base import State
from robustsurv.outcomes import Array
from robustsurv.threat import Threat

_SINGLE_DIGITS = 6


@dataclass(kw_only=True, repr=False, eq=False)
class FormulaModel(ImportedModel):
    """A model that was fitted elsewhere, as a formula of the raw columns.

    Its state holds the `Formula` as "formula". Each subclass makes its own predictor of the outputs.
    """

    def restore(
        self, preprocessor: Preprocessor, state: State, seed: int, follow_up: float | None = None
    ) -> Self:
        self.formula = Formula.from_array(state["formula"])
        self.domain_ = FormulaDomain(self.formula)
        return super().restore(preprocessor, state, seed, follow_up)

    def refusals(self, X: Any) -> list[Refusal]:
        return super().refusals(self._as_meant(X))

    def encode(self, X: Any) -> torch.Tensor:
        return super().encode(self._as_meant(X))

    def region(self, X: Any, threat: Threat, scale: Array | None = None) -> Region:
        return super().region(self._as_meant(X), threat, scale)

    def _as_meant(self, X: Any) -> Any:
        """A subclass may read the rows in its own way."""
        return X

    def _whole_region(self, X: Any, threat: Threat, scale: Array | None) -> Region:
        return _with_rounded_ends(super()._whole_region(X, threat, scale), threat, self)


def compiled(
    outputs: Sequence[Expression],
    X: Any,
    *,
    keep: Collection[str] = (),
    gaps: Collection[str] = (),
    levels: Mapping[str, Collection[object]] | None = None,
) -> tuple[Preprocessor, Formula]:
    """The formula of the `outputs`, and the preprocessor that feeds it, learnt from the training rows `X`.

    Args:
        keep: Columns that the model takes although no output uses them. Other unused ones are left out.
        gaps: Columns whose missing values the outputs deal with. In others they are imputed.
        levels: Further categorical columns, or further levels than `X` and the outputs name.
    """
    frame, used = as_frame(X), columns_of(outputs)
    check_has_columns(frame, [*used, *keep])
    named = {name: set(map(label, own)) for name, own in (levels or {}).items()}
    for part in in_order(outputs):
        if part.operation == "level":
            named.setdefault(part.constants[0], set()).add(label(part.constants[1]))
    # An array's columns match by position, so all of them stay.
    frame = frame[[name for name in frame if name in used or name in keep or not has_names(X)]].copy()
    for name in frame:
        if name in named or isinstance(frame[name].dtype, pd.CategoricalDtype):
            given = labels(frame[name])
            frame[name] = pd.Categorical(given, sorted(named.get(name, set()) | set(given) - {None}))
    preprocessor = Preprocessor(levels="declared").fit(frame, named=has_names(X)).as_recorded(gaps)
    return preprocessor, Formula.of(outputs, preprocessor)


def single_columns(frame: pd.DataFrame, preprocessor: Preprocessor) -> State:
    """The part of a model's state that says which numbers were float32."""
    return {
        "is_single": np.array([is_single(frame[name].dtype) for name in preprocessor.numeric_], dtype=bool)
    }


@np.errstate(all="ignore")
def _with_rounded_ends(region: Region, threat: Threat, model: FormulaModel) -> Region:
    """A float32 column's tolerance ends where a user takes it to end, whichever way that is worked out.

    The value may be the decimal that it stands for, and the tolerance or its share may be a float32 too.
    """
    below, above = region.below.clone(), region.above.clone()
    for j in np.flatnonzero(model.state_.get("is_single", ())):
        x, name = region.x[..., j].numpy(), model.preprocessor_.numeric_[j]
        for reach, sign, limit in zip(
            (below, above), (-1, 1), threat.ranges.get(name, (None, None)), strict=True
        ):
            size = reach[..., j].numpy()
            end, single = x + sign * size, x.astype(np.float32)
            decimal = as_decimals(x, end, _SINGLE_DIGITS)
            ends = [np.where(abs(decimal - end) <= SINGLE * abs(x), decimal, end)]
            ends.append(single + (sign * size).astype(np.float32))
            if name in threat.tolerance and threat.allowance(name)[1]:
                ends.append(single * (end / x).astype(np.float32))
            furthest = np.fmax.reduce([sign * (each - x) for each in ends])
            furthest = furthest if limit is None else np.minimum(furthest, sign * (limit - x))
            np.maximum(size, furthest, out=size, where=(size > 0) & np.isfinite(furthest))
    return replace(region, below=below, above=above)
