"""A fitted lifelines model, asked through its own methods."""

import ast
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from packaging.version import Version

from robustsurv.errors import InputError, NoBoundsError, UnsupportedError
from robustsurv.importers.base import check_has_columns, quietly
from robustsurv.importers.lifelines_fitters.design import extrapolation
from robustsurv.importers.lifelines_fitters.syntax import FittedFactor
from robustsurv.outcomes import Array

_PROBED_ROWS = 50
_OLDEST_FORMULAIC = "1.1"


class OriginalFitter:
    """Its methods take frames whose columns are named by text.

    Attributes:
        kind: The name of the fitter's class, or "" for a class that is not lifelines' own.
        strata: The columns that it is stratified by.
        columns: All that it reads.
    """

    def __init__(self, fitter: Any, frame: pd.DataFrame) -> None:
        _check_fitter(fitter)
        _check_formulaic()
        self.fitter = fitter
        self.kind = type(fitter).__name__ if type(fitter).__module__.startswith("lifelines.") else ""
        strata, mappings = getattr(fitter, "strata", None), fitter.regressors.mappings.values()
        names = [] if strata is None else list(strata) if isinstance(strata, list | tuple) else [strata]
        self.strata = list(map(str, names))
        self._specs = [each for each in mappings if not isinstance(each, list)]
        added = "Intercept" if fitter.regressors.force_intercept else None
        names += [name for each in mappings if isinstance(each, list) for name in each if name != added]
        self._factors = [
            FittedFactor(each, spec, frame) for spec in self._specs for each in sorted(spec.factors)
        ]
        names += [name for factor in self._factors for name in factor.columns]
        self._names = {str(name): name for name in names}
        check_has_columns(frame, sorted(self._names))
        if not names:
            raise UnsupportedError("from_lifelines: this model reads no column, so no error can change it.")
        self.columns = [name for name in frame if name in self._names]

    @property
    def follow_up(self) -> float:
        ends = [getattr(self.fitter, name, ()) for name in ("durations", "lower_bound", "upper_bound")]
        times = np.concatenate([np.asarray(each, dtype=float) for each in ends])
        return float(times[np.isfinite(times)].max())

    def has_delayed_entry(self, frame: pd.DataFrame) -> bool:
        """Whether any follow-up began after time 0. Breslow's fitter keeps only the name of that column."""
        name = getattr(self.fitter, "entry_col", None)
        entries = getattr(self.fitter, "entry", 0 if name is None else frame.get(str(name)))
        return entries is None or bool((np.asarray(entries, dtype=float) > 0).any())

    def curves(self, frame: pd.DataFrame, times: Array) -> Array:
        """Survival, shape (rows, times)."""
        distinct, places = np.unique(times, return_inverse=True)
        # Rows come back sorted by stratum.
        table = self._asked("predict_survival_function", frame, times=distinct).reindex(
            columns=range(len(frame))
        )
        values = table.to_numpy(float)
        if hasattr(self.fitter, "cumulative_hazards_"):
            # Aalen's model ignores the times and gives its steps, which may rise as no survival can.
            steps = np.minimum.accumulate(np.vstack([np.ones(len(frame)), values]))
            values = steps[np.searchsorted(table.index, distinct, "right")]
        return values[places].T

    def log_partial_hazard(self, frame: pd.DataFrame) -> Array:
        return np.asarray(self._asked("predict_log_partial_hazard", frame), dtype=float)

    def log_median(self, frame: pd.DataFrame) -> Array:
        return np.log(np.asarray(self._asked("predict_median", frame), dtype=float))

    def answers_without(self, name: str, frame: pd.DataFrame) -> bool:
        """Whether its formula gives a value to rows that lack this column, as ``x > 2`` does."""
        from formulaic.errors import FormulaicError

        if any(
            name in map(str, each)
            for each in self.fitter.regressors.mappings.values()
            if isinstance(each, list)
        ):
            return False
        rows = frame.dropna().head(_PROBED_ROWS)
        rows = self._given(
            pd.concat([rows, rows.assign(**{name: rows[name].where(np.zeros(len(rows), bool))})])
        )
        with quietly(), suppress(FormulaicError, TypeError, ValueError):
            return name not in self.strata and all(
                len(s.get_model_matrix(rows)) == len(rows) for s in self._specs
            )
        return False

    @property
    def categories(self) -> list[str]:
        """The columns that it takes as categories."""
        found = list(self.strata)
        for factor in self._factors:
            match factor.tree:
                case ast.Call(func=ast.Name(id="C"), args=[inner, *_]):
                    found += _column(factor, inner)
        return list(dict.fromkeys(found))

    def within_bounds(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The rows, with each column held within the bounds outside which a spline of it has no value."""
        for factor in self._factors:
            match call := factor.tree:
                case ast.Call(func=ast.Name(id="bs" | "cr" | "cs" | "cc" as spline), args=[inner, *_]):
                    for name in _column(factor, inner):
                        if extrapolation(factor, call, spline) in ("raise", "na"):
                            ends = (factor.state(call)[end] for end in ("lower_bound", "upper_bound"))
                            frame = frame.assign(**{name: frame[name].clip(*ends)})
        return frame

    def _asked(self, method: str, frame: pd.DataFrame, **options: Any) -> Any:
        with quietly():
            return getattr(self.fitter, method)(self._given(frame), **options)

    def _given(self, frame: pd.DataFrame) -> pd.DataFrame:
        frame = frame[self.columns].reset_index(drop=True)
        # lifelines looks for the baseline of every declared level, also of one that no row has.
        declared = [name for name in self.strata if isinstance(frame[name].dtype, pd.CategoricalDtype)]
        return frame.astype(dict.fromkeys(declared, object)).rename(columns=self._names)


def _column(factor: FittedFactor, node: ast.expr) -> list[str]:
    """The raw column that the node is, if it is one."""
    with suppress(NoBoundsError):
        if (value := factor.rows(node)).operation == "number":
            return [value.constants[0]]
    return []


def _check_formulaic() -> None:
    """lifelines accepts much older releases than those whose formulas can be read here."""
    with suppress(ImportError):
        import formulaic

        if Version(formulaic.__version__) >= Version(_OLDEST_FORMULAIC):
            return
    raise UnsupportedError(
        f"from_lifelines: it needs formulaic {_OLDEST_FORMULAIC} or later. "
        'Run pip install "robustsurv[lifelines]", and fit the model again.'
    )


def _check_fitter(fitter: Any) -> None:
    ancestors = {kind.__name__ for kind in type(fitter).__mro__ if kind.__module__.startswith("lifelines.")}
    name = type(fitter).__name__
    if "UnivariateFitter" in ancestors:
        raise UnsupportedError(
            f"from_lifelines: a {name} reads no column, so no error can change it. "
            "Give a regression model, such as a CoxPHFitter."
        )
    if "CoxTimeVaryingFitter" in ancestors:
        raise UnsupportedError(
            f"from_lifelines: a {name} predicts no survival curves, since it does not know a patient's "
            "later values. Fit a CoxPHFitter to the values at one time."
        )
    if "RegressionFitter" not in ancestors:
        raise InputError(f"from_lifelines: give a fitted regression model of lifelines, not a {name}.")
    if not (hasattr(fitter, "params_") or hasattr(fitter, "cumulative_hazards_")):
        raise InputError(f"from_lifelines: this {name} is not fitted yet.")
