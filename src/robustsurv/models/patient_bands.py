"""How far each patient's prediction can move: within the threat, and over what a missing value may be."""

from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np
import pandas as pd
import torch

from robustsurv.bounds.output import Bounder
from robustsurv.bounds.region import Region
from robustsurv.data.blanks import SpanningThreat, blank_cells, blank_span, spanning_rows
from robustsurv.data.schema import Schema
from robustsurv.forecast import Band
from robustsurv.outcomes import Array
from robustsurv.predictors.base import Predictor
from robustsurv.threat import Threat

_HALVINGS = 16

# Maps a region to the lowest and the highest value that each of its rows can have.
Ends = Callable[[Region], tuple[Array, Array]]


class Banded(Protocol):
    """What a patient's band asks of a `FittedModel`."""

    predictor_: Predictor

    @property
    def schema_(self) -> Schema: ...

    def recorded(self, X: Any) -> pd.DataFrame: ...

    def region(self, X: Any, threat: Threat, scale: Array | None = None) -> Region: ...

    def band(self, region: Region, bounder: Bounder) -> Band: ...


def patient_range(
    model: Banded, X: Any, threat: Threat, ends: Ends, scale: Array | None = None
) -> tuple[Array, Array]:
    """The `ends` over the threat, with each missing value as the model takes it and anywhere in its span."""
    return over_blanks(model, X, threat, ends, ends(model.region(X, threat, scale)), scale)


def over_blanks(
    model: Banded,
    X: Any,
    threat: Threat,
    ends: Ends,
    found: tuple[Array, Array],
    scale: Array | None = None,
) -> tuple[Array, Array]:
    """Widens what was `found` in the `region` of the threat itself, where missing values are fixed."""

    def spanned(spanning: Threat, rows: Array) -> tuple[Array, Array]:
        # With a scale, a formula that has no value somewhere in a span gives an infinite band, and no error.
        region = model.region(X, spanning, np.ones(len(rows)) if scale is None else scale)
        return ends(region.rows(torch.from_numpy(np.flatnonzero(rows))))

    return with_spans(model.recorded(X), model.schema_, threat, found, spanned)


def with_spans(
    frame: pd.DataFrame,
    schema: Schema,
    threat: Threat,
    found: tuple[Array, Array],
    spanned: Callable[[Threat, Array], tuple[Array, Array]],
) -> tuple[Array, Array]:
    """The ends that were `found` under a threat, widened for the rows that reach further once blanks span.

    Args:
        frame: The rows as they were read.
        spanned: Maps the `SpanningThreat` and a mask of those rows to the ends of those rows alone.
    """
    rows = spanning_rows(frame, schema, threat)
    if not rows.any():
        return found
    low, high = (np.array(end) for end in found)
    lowest, highest = spanned(SpanningThreat(**vars(threat)), rows)
    low[rows], high[rows] = np.minimum(low[rows], lowest), np.maximum(high[rows], highest)
    return low, high


def survival_ends(model: Banded, times: Array, bounder: Bounder) -> Ends:
    def ends(region: Region) -> tuple[Array, Array]:
        band = model.band(region, bounder)
        return _or_widest(band.high.survival(times), band.low.survival(times), 0, 1)

    return ends


def risk_ends(model: Banded, bounder: Bounder) -> Ends:
    def ends(region: Region) -> tuple[Array, Array]:
        band = model.band(region, bounder)
        return _or_widest(band.low.risk, band.high.risk, -np.inf, np.inf)

    return ends


def _or_widest(low: Array, high: Array, lowest: float, highest: float) -> tuple[Array, Array]:
    """A formula may have no value at what stands in for a blank."""
    return np.where(np.isnan(low), lowest, low), np.where(np.isnan(high), highest, high)


def spans_of_blanks(frame: pd.DataFrame, schema: Schema, threat: Threat) -> pd.DataFrame:
    """The table of `FittedModel.missing_spans`, for rows that were read."""
    blank = blank_cells(frame, schema).drop(columns=list(schema.number_of))
    spans = {name: blank_span(name, schema, threat) for name in blank.columns[blank.any()]}

    def named(marks: Array) -> Iterator[str]:
        return (f"{name}: {span}" for (name, span), mark in zip(spans.items(), marks, strict=True) if mark)

    cells = blank[list(spans)].to_numpy(bool)
    patterns, pattern = np.unique(cells, axis=0, return_inverse=True)
    words = np.array(["; ".join(named(marks)) for marks in patterns], dtype=object)[pattern.ravel()]
    covered = ~cells[:, [not span.complete for span in spans.values()]].any(axis=1)
    return pd.DataFrame({"missing": words, "covered": covered}, blank.index)


def largest_proved(proved: Callable[[Array], Array], rows: int, limit: float) -> Array:
    """For each row, the largest eps up to `limit` that is `proved`, by bisection to within ``limit / 65536``.

    Every radius returned has itself been proved, so the result holds even where bounds are not monotone.
    """
    unsafe = np.full(rows, float(limit))
    safe = np.where(proved(unsafe), unsafe, 0)
    for _ in range(_HALVINGS):
        middle = (safe + unsafe) / 2
        holds = proved(middle)
        safe, unsafe = np.where(holds, middle, safe), np.where(holds, unsafe, middle)
    return safe
