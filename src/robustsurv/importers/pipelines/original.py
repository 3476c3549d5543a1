"""A fitted estimator as a function of raw rows, and the making and checking of its copy."""

import warnings
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix, issparse

from robustsurv.bounds.formulas.expression import Expression, columns_of, in_order, smoothed
from robustsurv.bounds.formulas.formula import Formula
from robustsurv.data.columns import as_frame, has_names, label, numbers
from robustsurv.data.preprocessing import Preprocessor
from robustsurv.data.schema import Schema
from robustsurv.errors import InputError, NoBoundsError
from robustsurv.importers.base import check_has_columns, encoded, quietly
from robustsurv.importers.checking import Answer, check_copy, with_gaps
from robustsurv.importers.formula_model import compiled, single_columns
from robustsurv.importers.outside import Risk, without_tensor
from robustsurv.importers.pipelines.features import in_turn, unwrapped
from robustsurv.importers.pipelines.inputs import Inputs, Value
from robustsurv.importers.pipelines.model import PipelineModel, without_codes
from robustsurv.importers.pipelines.trees import additive_form
from robustsurv.models.base import State
from robustsurv.outcomes import Array


class OriginalPipeline:
    """An estimator with its training rows `X`.

    Args:
        names_of: Gives the names of the columns that the final step takes, or None.

    Attributes:
        frame: `X` in the estimator's order of columns.
        transformers, final: Its steps, without the pipelines and searches around them.
    """

    def __init__(
        self, importer: str, estimator: Any, X: Any, names_of: Callable[[Any], Any] = lambda final: None
    ) -> None:
        self.importer, self.estimator = importer, estimator
        self.transformers, self.final, self.unknown_wrappers = unwrapped(estimator)
        first = next(iter(self.transformers), self.final)
        self.names = getattr(first, "feature_names_in_", None if self.transformers else names_of(first))
        X = without_tensor(X)
        self.frame, self.named, self.sparse = as_frame(X), has_names(X), issparse(X)
        if self.named and self.names is not None:
            check_has_columns(self.frame, self.names)
            self.frame = self.frame[list(self.names)]
        given = self.frame.shape[1]
        wanted = getattr(first, "n_features_in_", given) if self.names is None else len(self.names)
        if given != wanted:
            raise InputError(f"{importer}: X has {given} columns, but the model takes {wanted}.")
        self.inputs = Inputs(self.frame)

    @property
    def rows(self) -> Any:
        """The `frame`, without names if `X` had none."""
        return self.frame if self.named else self.frame.to_numpy()

    def taken(self, rows: Any) -> Any:
        """Rows as the estimator takes them. A copy, since a scaler with ``copy=False`` overwrites it."""
        frame = as_frame(rows).copy()
        if self.names is not None:
            return frame.set_axis(self.names, axis=1)
        return csr_matrix(frame.to_numpy()) if self.sparse else frame.to_numpy()

    def transformed(self, rows: Any) -> Any:
        """Rows as the final step takes them."""
        rows = self.taken(rows)
        for transformer in self.transformers:
            rows = transformer.transform(rows)
        return rows

    def answered(self, risk: Risk) -> Array:
        """The risks of the training rows, or an error if the estimator cannot take them."""
        try:
            return risk(self.frame)
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise InputError(
                f"{self.importer}: the model cannot predict X. Fit it, and give X as it took it: {error}"
            ) from error

    def features(self) -> list[Value]:
        """What reaches the final step."""
        values: list[Value] = [self.inputs.recorded(name) for name in self.frame]
        with warnings.catch_warnings(action="ignore"):  # it has given them for all rows already
            values = in_turn(self.transformers, values, self.inputs, self.taken(self.frame.head(2)))
        if self.unknown_wrappers:
            raise NoBoundsError(
                f"{type(self.unknown_wrappers[0]).__name__} may compute more than its steps do"
            )
        return values

    def copy(
        self, outputs: Sequence[Expression], state: State, answers: Sequence[Answer], follow_up: float | None
    ) -> PipelineModel:
        """The model of this `state` on the `outputs`, once it has matched the `answers`, the risks first."""
        inputs, frame = self.inputs, self.frame.copy()
        for name in inputs.taken - inputs.levels.keys():
            frame[name] = numbers(frame[name])
        outputs = outputs if "roots" in state else smoothed(outputs)
        gaps = self._gaps(frame, outputs, "missing_left" in state, answers[0].of_original)
        preprocessor, formula = compiled(
            outputs,
            frame if self.named else frame.to_numpy(),
            keep=inputs.taken,
            gaps=gaps,
            levels=inputs.levels,
        )
        # A category that is also a number has no value at a new level.
        closed = inputs.closed | {p.constants[0] for p in in_order(outputs) if p.operation == "number"}
        codes = _encoded_codes(inputs.codes, preprocessor)
        preprocessor = _without_codes(preprocessor, frame, codes)
        state = state | single_columns(self.frame, preprocessor)
        state |= {
            "missing_codes": codes,
            "formula": formula.as_array(),
            "closed": np.array([name in closed for name in preprocessor.levels_], dtype=bool),
        }
        if "leaf_value" in state and (additive := additive_form(state, outputs)) is not None:
            state["additive"] = Formula.of([additive], preprocessor).as_array()
        model = PipelineModel().restore(preprocessor, state, 0, follow_up)
        for found in model.encoded_refusals(encoded(preprocessor, frame)):
            raise NoBoundsError(f"in X, {found}")
        own_types = {name: column for name, column in self.frame.items() if column.dtype.kind in "iuf"}
        check_copy(self.importer, model, frame.assign(**own_types), answers, gaps=self._cells(gaps))
        return model

    def _gaps(
        self, frame: pd.DataFrame, outputs: Sequence[Expression], routed: bool, risk: Risk
    ) -> list[str]:
        """The columns that the original can do without. The copy imputes the others, as all our models do."""
        handled = [part for part in in_order(outputs) if part.operation in ("filled", "missing")]
        candidates = sorted(columns_of(outputs if routed else handled))

        def answers(names: Sequence[str]) -> bool:
            try:
                with quietly():
                    return bool(np.isfinite(risk(with_gaps(frame.head(2), self._cells(names), 1))).all())
            except (ValueError, TypeError):
                return False

        return candidates if answers(candidates) else [name for name in candidates if answers([name])]

    def _cells(self, names: Sequence[str]) -> dict[str, object]:
        """What a missing cell holds in each of these columns."""
        return {name: self.inputs.recorded(name).gap for name in names}


def _encoded_codes(codes: Collection[tuple[str, Any]], preprocessor: Preprocessor) -> Array:
    """Each code for a missing value as an encoded column and its value there, shape (codes, 2)."""
    positions, levels = preprocessor.positions, preprocessor.levels_
    found = {(positions[name][0], float(code)) for name, code in codes if name in preprocessor.numeric_}
    found |= {
        (positions[name][levels[name].index(label(code))], 1.0)
        for name, code in codes
        if label(code) in levels.get(name, ())
    }
    return np.reshape(np.array(sorted(found), dtype=float), (-1, 2))


def _without_codes(preprocessor: Preprocessor, frame: pd.DataFrame, codes: Array) -> Preprocessor:
    """With the types and standard deviations of the numbers that are no codes. A code stays plausible."""
    if not len(codes):
        return preprocessor
    rows = preprocessor.read(frame)
    real = without_codes(rows, preprocessor, codes)[preprocessor.numeric_]
    rows = rows.assign(**{name: own for name, own in real.items() if own.notna().any()})
    for j in {int(j) for j in codes[:, 0] if j < len(preprocessor.numeric_)}:
        values = rows[preprocessor.numeric_[j]].dropna()
        preprocessor.deviation_[j] = values.std(ddof=0) if values.nunique() > 1 else 1
    learnt = Schema.of(rows.astype(dict.fromkeys(preprocessor.levels_, "category")))
    kept = ("two_valued", "whole", "derived_search", "coupled", "extremes")
    return preprocessor.with_schema(**{name: getattr(learnt, name) for name in kept})
