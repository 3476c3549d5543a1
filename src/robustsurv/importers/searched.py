"""`from_function`, which other importers fall back on. Its models are searched, and never certified."""

import copy
import warnings
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from typing import Any, ClassVar, NoReturn

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike

from robustsurv.bounds.region import Region
from robustsurv.data.columns import as_frame, has_names, labels
from robustsurv.data.new_rows import Refusal, refused, without_level
from robustsurv.data.preprocessing import GAP, Preprocessor
from robustsurv.data.text import quoted
from robustsurv.errors import FunctionError, InputError, UndefinedError, UnsupportedError, unknown
from robustsurv.importers.base import ImportedModel
from robustsurv.importers.number_types import typed
from robustsurv.importers.outside import OutsidePredictor, Risk, Survival, curves_follow_risk, without_tensor
from robustsurv.outcomes import Array, as_times
from robustsurv.threat import Threat

Curves = Callable[[Any, Array], Any]

# Leaves room for a function that works in float32.
_ROUNDING = 1e-5
_CHECKED_ROWS = 200
# Fewer different risks than this say too little of whether curves can cross.
_ENOUGH_RISKS = 20
# Each is 1.41 times the last, from 0.001 to 131,072: from hours in years, to a lifetime in days.
_ANY_SCALE = 2 ** np.arange(-10, 17.5, 0.5)


class UncertifiedWarning(UserWarning):
    """An importer met a part that it cannot bound, and gave a model without a certificate.

    Example:
        >>> import warnings
        >>> from torch import nn
        >>> from robustsurv import UncertifiedWarning, from_torch
        >>> from robustsurv.data.simulation import simulate
        >>> network = nn.Sequential(nn.Linear(2, 4), nn.Mish(), nn.Linear(4, 1))
        >>> with warnings.catch_warnings(action="ignore", category=UncertifiedWarning):
        ...     model = from_torch(network, simulate(50).X[["x0", "x1"]])
        >>> "bounds" in model.abilities
        False
    """


@dataclass(kw_only=True, repr=False, eq=False)
class SearchedModel(ImportedModel):
    """A model that was fitted elsewhere, and can only be called. It has no certificate."""

    needs_pickle: ClassVar[bool] = True

    def _predictor(self, state: dict[str, Any]) -> OutsidePredictor:
        return state["predictor"]

    def save(self, path: str | PathLike[str]) -> NoReturn:
        raise UnsupportedError(
            f"This model cannot be saved: it calls your own code ({self.why_uncertified}), and "
            "robustsurv.load runs none. Keep the code that builds it. The command line takes FILE.py:NAME."
        )

    def encode(self, X: Any) -> torch.Tensor:
        x = super().encode(X)
        for found in self._new_levels(x.numpy()):
            raise InputError(f"X: {found}. Recode those rows, or import the model with rows that have it.")
        return x

    def refusals(self, X: Any) -> list[Refusal]:
        return self.encoded_refusals(super().encode(X).numpy())

    def encoded_refusals(self, x: Array) -> list[Refusal]:
        found = self._new_levels(x)
        asked = ~refused(found, len(x))
        return found + list(self._unanswered(x, asked))

    def region(self, X: Any, threat: Threat, scale: Array | None = None) -> Region:
        region = super().region(X, threat, scale)
        if region.radius[..., len(self.preprocessor_.numeric_) :].any():
            raise InputError(
                "Threat: category_changes=None moves a category part of the way to another, and this model "
                "takes only whole ones. Give category_changes=0, or 1 to let one be wrong."
            )
        return region

    def _new_levels(self, x: Array) -> list[Refusal]:
        """Encoding keeps nothing of a new level, so the function cannot be given it."""
        return without_level(self.preprocessor_.schema_, x, self.preprocessor_.levels_)

    def _unanswered(self, x: Array, asked: Array) -> Iterator[Refusal]:
        """If the function fails, each pattern of missing values is tried alone."""
        names = np.array(list(self.preprocessor_.positions))
        gaps = x[:, [own[0] for own in self.preprocessor_.positions.values()]] == GAP
        risk, unsure, predictor = np.zeros(len(x)), False, self._predictor(self.state_)
        try:
            risk[asked] = predictor.risk_or_nan(x[asked])
        except FunctionError:
            unsure = True
        for pattern in np.unique(gaps[asked & (unsure | np.isnan(risk))], axis=0):
            rows, missing = asked & (gaps == pattern).all(axis=1), names[pattern].tolist()
            try:
                risk[rows] = predictor.risk_or_nan(x[rows]) if unsure else risk[rows]
            except FunctionError:
                if not missing:
                    raise
                risk[rows] = np.nan
            if (rows := rows & np.isnan(risk)).any():
                cause = f"without {quoted(missing)}" if missing else "for these values"
                yield Refusal(missing or names.tolist(), rows, f"the model gives no answer {cause}")


def from_function(
    curves: Curves,
    X: Any,
    *,
    risk: Risk | None = None,
    times: ArrayLike | None = None,
    categories: Collection[str] = (),
    follow_up: float | None = None,
) -> SearchedModel:
    """Any model that gives survival curves. It has no certificate, but `searched_range` and attacks work.

    Args:
        curves: ``curves(frame, times)`` gives the probability of no event, shape (rows, times). The frame has
            the columns and types of `X`, and its missing values stay missing. The times rise.
        X: Raw training rows, text included. They give `eps` its standard deviations, and categories their
            levels. A row with another level is refused.
        risk: ``risk(frame)`` gives a score for each row, higher for an earlier event. By default it is the
            mean probability of the event by the `times`.
        times: By default they are spread evenly up to `follow_up`. Without that, they are spread on a log
            scale over all times from 0.001 to 131,072 at which the curves of `X` fall.
        categories: Numeric columns that hold codes, and so change only from one to another.
        follow_up: The longest time in training. Asking for a later one then warns.

    Returns:
        A fitted model with the methods of `SurvivalModel`, except those that need bounds. It cannot be saved.

    Example:
        >>> import numpy as np
        >>> import pandas as pd
        >>> from robustsurv import Threat, from_function
        >>> def curves(frame, times):
        ...     return np.exp(-np.outer(frame["age"] / 600, times))
        >>> X = pd.DataFrame({"age": [50.0, 60.0, 70.0]})
        >>> low, high = from_function(curves, X).searched_range(X[1:2], [1], Threat(tolerance={"age": 6}))
        >>> print(low.round(3), high.round(3))
        [[0.896]] [[0.914]]
    """
    reason = "a function can be called, but not looked into"
    return _searched("from_function", reason, curves, X, risk, times, categories, follow_up)


def fall_back(
    importer: str,
    reason: str,
    curves: Curves,
    X: Any,
    *,
    risk: Risk | None = None,
    categories: Collection[str] = (),
    follow_up: float | None = None,
) -> SearchedModel:
    """`from_function` for what an `importer` cannot certify, with a warning that gives the `reason`.

    With a `risk`, the `curves` of a model that has none may raise `UnsupportedError` or `UndefinedError`.
    """
    model = _searched(importer, reason.rstrip("."), curves, X, risk, None, categories, follow_up)
    warnings.warn(
        f"{importer}: the model has no certificate: {model.why_uncertified}. It still predicts, and "
        "searched_range gives what a search can reach.",
        UncertifiedWarning,
        stacklevel=3,
    )
    return model


def _searched(
    place: str,
    reason: str,
    curves: Curves,
    X: Any,
    risk: Risk | None,
    times: ArrayLike | None,
    categories: Collection[str],
    follow_up: float | None,
) -> SearchedModel:
    if not callable(curves):
        raise InputError(f"{place}: give a function curves(frame, times), not a {type(curves).__name__}.")
    if follow_up is not None and not 0 < follow_up < np.inf:
        raise InputError(f"{place}: follow_up must be a time above 0, not {follow_up!r}.")
    X = without_tensor(X)
    rows = _RawRows(X, [categories] if isinstance(categories, str) else categories)
    x = rows.preprocessor.transform(X)
    chosen = np.arange(0, len(x), len(x) // _CHECKED_ROWS + 1)
    x, original = x[chosen], X.iloc[chosen].copy() if isinstance(X, pd.DataFrame) else rows(x[chosen])
    predictor = OutsidePredictor(
        place=place,
        risk_name="risk(frame)",
        curves_name="curves(frame, times)",
        table=rows,
        own_risk=risk,
        curves=partial(_at_any_times, curves),
        rounding=_ROUNDING,
        why_no_bounds=reason,
    )
    if times is None and follow_up is not None:
        times = np.linspace(0, follow_up, 33)[1:]
    with suppress(*([] if risk is None else [UnsupportedError, UndefinedError])):
        grid = _falling_times(predictor, x) if times is None else np.unique(as_times(times))
        if not len(grid := grid[grid > 0]):
            raise InputError(f"{place}: times must hold a time above 0.")
        predictor = _checked(replace(predictor, risk_times=grid), x, original)
    predictor.risk(torch.from_numpy(x))
    state: dict[str, Any] = {"predictor": predictor}
    return SearchedModel().restore(rows.preprocessor, state, 0, follow_up and float(follow_up))


def _at_any_times(curves: Curves, table: Any) -> Survival:
    """Each call gets a copy of the table, which the function may change."""
    return lambda times: curves(copy.deepcopy(table), times)


def _falling_times(predictor: OutsidePredictor, x: Array) -> Array:
    """Where the curves fall. A function may refuse some times, as scikit-survival's do after follow-up."""
    with np.errstate(all="ignore"):
        try:
            times, survival = _ANY_SCALE, predictor.survival(predictor.table(x))(_ANY_SCALE)
        except FunctionError as error:
            answered = []
            for time in _ANY_SCALE:
                with suppress(FunctionError):
                    predictor.survival(predictor.table(x[:2]))(np.array([time]))
                    answered.append(time)
            if not answered:
                raise FunctionError(
                    f"{error}. If it answers only at some times, name them with times=."
                ) from error.__cause__
            times = np.array(answered)
            survival = predictor.survival(predictor.table(x))(times)
    known = ~np.isnan(survival).all(axis=0)
    falls = (np.diff(survival[:, known], axis=1, prepend=1) < -_ROUNDING).any(axis=0)
    return times[known][falls] if falls.any() else times[known.argmax() :][:1]


def _checked(predictor: OutsidePredictor, x: Array, original: Any) -> OutsidePredictor:
    """Refuse a function whose answer for a row varies, and find out whether its risk orders its curves."""
    times = predictor.risk_times
    survival = predictor.survival(original)(times)
    # Other numbers of rows and times show a transposed result, and one that depends on the batch.
    some = np.arange(len(x))[::-2]
    again = predictor.survival(predictor.table(x[some]))(times)
    if not np.allclose(again, survival[some], rtol=0, atol=10 * _ROUNDING, equal_nan=True):
        raise InputError(
            f"{predictor.place}: the same rows got other curves on a second call, by up to "
            f"{np.nanmax(np.abs(again - survival[some])):.2g}. A row's curve must follow from its own cells: "
            "not from chance, the index, or the other rows, as when a function standardises what it is given."
        )
    risk = predictor.risk_or_nan(x)
    ordered = curves_follow_risk(risk, survival) and len(np.unique(risk)) >= _ENOUGH_RISKS
    return replace(predictor, ordered_by_risk=ordered)


class _RawRows:
    """Maps encoded rows to a table of `X`'s kind, with its column order, types and missing values.

    A column of integers becomes one of floats where a value has moved between two of them.

    Args:
        categories: Numeric columns that hold codes, and so change only from one to another.

    Attributes:
        preprocessor: Encodes rows without scaling or imputing anything.
    """

    def __init__(self, X: Any, categories: Collection[str] = ()) -> None:
        frame = as_frame(X).reset_index(drop=True)
        for name in set(map(str, categories)) - set(frame):
            raise InputError(f"categories: {unknown('column', name, frame.columns)}")
        coded = frame.astype(dict.fromkeys(map(str, categories), "category"))
        self.preprocessor = Preprocessor().fit(coded, named=has_names(X)).as_recorded(frame.columns)
        self._names = X.columns if isinstance(X, pd.DataFrame) else frame.columns
        self._types = frame.dtypes
        self._cells = {name: _cells(frame[name], own) for name, own in self.preprocessor.levels_.items()}
        self._library = nw.from_native(X).implementation if has_names(X) else None

    def __call__(self, x: Array) -> Any:
        positions, columns = self.preprocessor.positions, {}
        for name in self.preprocessor.columns_:
            block = x[:, positions[name]]
            if name in self._cells:
                codes = np.where(block[:, 0] == GAP, block.shape[1], block.argmax(axis=1))
                columns[name] = self._cells[name].reindex(codes).reset_index(drop=True)
            else:
                columns[name] = typed(np.where(block[:, 0] == GAP, np.nan, block[:, 0]), self._types[name])
        frame = pd.DataFrame(columns).set_axis(self._names, axis=1)
        if self._library is None:
            return frame.to_numpy(copy=True)
        if self._library.is_pandas():
            return frame
        return nw.from_arrow(nw.from_native(frame), backend=self._library).to_native()


def _cells(column: pd.Series, levels: list[str]) -> pd.Series:
    """A cell of each level, and then a missing one if there is any: None and NaN differ to an encoder."""
    codes = pd.Index(levels, dtype=object).get_indexer(labels(column))
    first = np.unique(np.where(codes < 0, len(levels), codes), return_index=True)[1]
    return column.iloc[first].reset_index(drop=True)
