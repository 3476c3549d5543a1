"""How far each patient's prediction can move: within the threat, and over what a missing value may be."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import torch

from robustsurv.bounds.output import Bounder
from robustsurv.bounds.region import Region
from robustsurv.data.blanks import SpanningThreat, blank_cells, blank_span, spanning_rows
from robustsurv.errors import InputError
from robustsurv.models.fitted import FittedModel
from robustsurv.outcomes import Array
from robustsurv.threat import Threat

_HALVINGS = 16

# Maps a region to the lowest and the highest value that each of its rows can have.
Ends = Callable[[Region], tuple[Array, Array]]


def patient_range(
    model: FittedModel, X: Any, threat: Threat, ends: Ends, scale: Array | None = None
) -> tuple[Array, Array]:
    """The `ends` over the threat, with each missing value as the model takes it and anywhere in its span."""
    return over_blanks(model, X, threat, ends, ends(model.region(X, threat, scale)), scale)


def over_blanks(
    model: FittedModel,
    X: Any,
    threat: Threat,
    ends: Ends,
    found: tuple[Array, Array],
    scale: Array | None = None,
) -> tuple[Array, Array]:
    """Widens what was `found` in the `region` of the threat itself, where missing values are fixed."""
    rows = spanning_rows(model.recorded(X), model.schema_, threat)
    if not rows.any():
        return found
    # With a scale, a formula that has no value somewhere in a span gives an infinite band, and no error.
    spanned = model.region(X, SpanningThreat(**vars(threat)), np.ones(len(rows)) if scale is None else scale)
    low, high = (np.array(end) for end in found)
    lowest, highest = ends(spanned.rows(torch.from_numpy(np.flatnonzero(rows))))
    low[rows], high[rows] = np.minimum(low[rows], lowest), np.maximum(high[rows], highest)
    return low, high


def survival_ends(model: FittedModel, times: Array, bounder: Bounder) -> Ends:
    def ends(region: Region) -> tuple[Array, Array]:
        band = model.band(region, bounder)
        return _or_widest(band.high.survival(times), band.low.survival(times), 0, 1)

    return ends


def risk_ends(model: FittedModel, bounder: Bounder) -> Ends:
    def ends(region: Region) -> tuple[Array, Array]:
        band = model.band(region, bounder)
        return _or_widest(band.low.risk, band.high.risk, -np.inf, np.inf)

    return ends


def _or_widest(low: Array, high: Array, lowest: float, highest: float) -> tuple[Array, Array]:
    """A formula may have no value at what stands in for a blank."""
    return np.where(np.isnan(low), lowest, low), np.where(np.isnan(high), highest, high)


def missing_spans(model: FittedModel, X: Any, threat: Threat) -> pd.DataFrame:
    """See `FittedModel.missing_spans`."""
    blank = blank_cells(model.recorded(X), model.schema_).drop(columns=list(model.schema_.twins))
    spans = {name: blank_span(name, model.schema_, threat) for name in blank.columns[blank.any()]}

    def named(marks: Array) -> Iterator[str]:
        return (f"{name}: {span}" for (name, span), mark in zip(spans.items(), marks, strict=True) if mark)

    cells = blank[list(spans)].to_numpy(bool)
    patterns, pattern = np.unique(cells, axis=0, return_inverse=True)
    words = np.array(["; ".join(named(marks)) for marks in patterns], dtype=object)[pattern.ravel()]
    covered = ~cells[:, [not span.complete for span in spans.values()]].any(axis=1)
    return pd.DataFrame({"missing": words, "covered": covered}, blank.index)


def certified_radius(
    model: FittedModel,
    X: Any,
    threshold: float,
    time: float | None,
    threat: Threat,
    limit: float,
    bounder: Bounder,
) -> Array:
    """See `FittedModel.certified_radius`. Bisection by row, to within ``limit / 65536``.

    Every radius returned has itself been proved, so the result holds even where bounds are not monotone.
    """
    if not (0 <= threshold <= 1 if time is not None else math.isfinite(threshold)):
        kind = "a probability from 0 to 1" if time is not None else "a finite risk"
        raise InputError(f"threshold must be {kind}, not {threshold!r}.")
    if not 0 < limit < math.inf:
        raise InputError(f"limit must be a finite number above 0, not {limit!r}.")

    times = None if time is None else model.checked_times(time)
    ends = risk_ends(model, bounder) if times is None else survival_ends(model, times, bounder)
    side = (model.predict(X) if times is None else 1 - model.forecast(X).survival(times)[:, 0]) >= threshold

    def proved(eps: Array) -> Array:
        low, high = patient_range(model, X, threat, ends, eps)
        least, most = (low, high) if times is None else (1 - high[:, 0], 1 - low[:, 0])
        return np.where(side, least >= threshold, most < threshold)

    unsafe = np.full(len(side), float(limit))
    safe = np.where(proved(unsafe), unsafe, 0)
    for _ in range(_HALVINGS):
        middle = (safe + unsafe) / 2
        holds = proved(middle)
        safe, unsafe = np.where(holds, middle, safe), np.where(holds, unsafe, middle)
    return np.where(missing_spans(model, X, threat)["covered"], safe, 0)
