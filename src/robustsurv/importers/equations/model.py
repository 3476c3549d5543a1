"""A published score as a model, with checks of the rows where it does not say what a column can hold."""

import warnings
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from torch import Tensor

from robustsurv.archive import array_text
from robustsurv.bounds.region import Region
from robustsurv.data.columns import as_frame, has_names, label, numbers
from robustsurv.data.derived.search import check_relations
from robustsurv.data.files.codes import suspected_codes
from robustsurv.data.files.questions import Answer, DoubtError, FileQuestion
from robustsurv.data.new_rows import ExtrapolationWarning, Refusal, Unlike, refused, without_level
from robustsurv.data.preprocessing import GAP, Preprocessor
from robustsurv.data.schema import OTHER_LEVEL, Schema
from robustsurv.data.text import NO_NUMBER, canonical_level, quoted
from robustsurv.errors import InputError
from robustsurv.importers.equations.document import Document
from robustsurv.importers.formula_model import FormulaModel
from robustsurv.models.base import State
from robustsurv.models.one_cause import MayGiveIncidence
from robustsurv.outcomes import Array
from robustsurv.predictors.base import Predictor, finite_exp, tensor
from robustsurv.predictors.formula import FiniteScore
from robustsurv.predictors.proportional import Proportional
from robustsurv.predictors.published import AtTimes, PublishedBaseline, hazard_of_probability
from robustsurv.threat import Threat

# Among fewer values, an ordinary one can stand out.
_FEWEST_TO_COMPARE = 20
_MOST_RECODES = 12
# In fewer rows, only these values suggest codes. Any one patient's age is a column with one value.
_FEWEST_ROWS, _USUAL_CODES = 10, {0, 1, 2, 9}


@dataclass(kw_only=True, repr=False, eq=False)
class EquationModel(MayGiveIncidence, FormulaModel):
    """A published score: ``S(t) = baseline_survival(t) ** exp(risk)``, or a probability for each time."""

    def _predictor(self, state: State) -> Predictor:
        document = _document(state)
        times = tensor(np.array(document.times))
        if len(self.formula.outputs) > 1:
            return AtTimes(self.formula, times, finite_exp if document.is_by_group else hazard_of_probability)
        survival = tensor(np.array([document.baseline_survival[time] for time in document.times]))
        return Proportional(FiniteScore(self.formula), PublishedBaseline(times, survival))

    def restore(
        self, preprocessor: Preprocessor, state: State, seed: int, follow_up: float | None = None
    ) -> Self:
        document = _document(state)
        self.causes_ = (1,) if document.incidence else ()
        stated = preprocessor.with_schema(stated_ranges={} if document.learnt_ranges else document.ranges)
        return super().restore(stated, state, seed, follow_up)

    def _describe(self) -> str | None:
        return self.document.name if hasattr(self, "state_") else None

    @property
    def document(self) -> Document:
        """The equation as it was written."""
        return _document(self.state_)

    @property
    def has_rows(self) -> bool:
        """Whether it was imported with rows, which its schema then describes."""
        return bool(self.state_["has_rows"])

    @property
    def risk_times(self) -> list[float]:
        return self.document.times

    @property
    def fitted_on(self) -> list[str]:
        return self.document.fitted_on

    @property
    def title(self) -> str:
        return self.document.name

    @property
    def provenance(self) -> str | None:
        return self.document.source

    @property
    def outcome_name(self) -> str | None:
        return self.document.outcome

    @property
    def codes(self) -> list[str]:
        """The numeric columns that are only ever tested for equality, as in ``grade == 3``."""
        return list(self._tested_values)

    @property
    def _tested_values(self) -> dict[str, set[float]]:
        steps = self.formula.steps
        tested: dict[str, set[float]] = {}
        amounts = {steps[self.formula.outputs[0]].text}
        for step in (step for step in steps if step.operation != "filled"):
            read = [steps[each] for each in step.arguments]
            for name in (each.text for each in read if each.operation in ("column", "filled")):
                if step.operation == "equal":
                    tested.setdefault(name, set()).update(
                        c.constants[0] for c in read if c.operation == "constant"
                    )
                else:
                    amounts.add(name)
        return {name: tested[name] for name in self.schema_.numbers if name in tested.keys() - amounts}

    def unlike_columns(self, frame: pd.DataFrame) -> Iterator[Unlike]:
        for found in super().unlike_columns(frame):
            if ends := self.document.ranges.get(found.column):
                found = found._replace(reason=f"outside the equation's range, {ends[0]:g} to {ends[1]:g}")
            yield found

    def when_missing(self, column: str) -> str:
        if (fill := self.document.if_missing.get(column)) is None:
            return "the value is imputed" if self.document.regression else "the equation gives no answer"
        return f'the equation takes "{label(fill)}" instead'

    def encode(self, X: Any) -> Tensor:
        if not self.has_rows:
            frame = self.recorded(X)
            self.check_levels(frame, whole_table=False)
            self._warn_of_codes(frame)
        return super().encode(X)

    def region(self, X: Any, threat: Threat, scale: Array | None = None) -> Region:
        if not isinstance(threat, Threat):
            return super().region(X, threat, scale)
        if threat.eps and not self.has_rows:
            given = {*threat.tolerance, *threat.fixed}
            if not threat.keeps_categories_valid or set(self.preprocessor_.numeric_) - given:
                raise InputError(
                    "Threat: eps is in standard deviations, and this equation came without rows. Give "
                    "tolerances in the columns' own units, or import it with from_equation(path, X)."
                )
        self.check_codes(X, threat)
        if threat.tolerance and not self.has_rows:
            levels = self.schema_.levels
            frame = self.recorded(X).astype(dict.fromkeys(levels, "category")).dropna(axis=1, how="all")
            if frame.size:
                check_relations(threat, Schema.of(frame).derived_search, threat.fixed, levels)
        return super().region(X, threat, scale)

    def check_levels(self, frame: pd.DataFrame, whole_table: bool) -> None:
        """Refuse rows, as they were read, in which text that the equation does not list is in doubt."""
        for name, levels in self.schema_.levels.items():
            if OTHER_LEVEL in levels:
                check_levels(name, levels, frame[name], whole_table)

    def check_codes(self, X: Any, threat: Threat) -> None:
        """Refuse changes of category if a number may be a code. Its own rows show that, or else `X` does."""
        if not threat.category_changes:
            return
        schema = self.schema_
        settled = {*threat.tolerance, *threat.fixed, *schema.two_valued}
        undeclared = [name for name in schema.numbers if name not in settled | threat.fixed_among([name])]
        if self.has_rows:
            constant = np.where(schema.extremes[0] == schema.extremes[1], schema.extremes[0], np.nan)
            frame = pd.DataFrame([constant], columns=schema.numbers)
        else:
            frame = self.recorded(X)
        _check_codes(frame, undeclared, self._tested_values, self.document.ranges)

    def _warn_of_codes(self, frame: pd.DataFrame) -> None:
        """With no range to go by, only the other rows show that an age of 999 is none."""
        for name in (name for name in self.schema_.numbers if name not in self.document.ranges):
            values = numbers(frame[name].dropna())
            if len(values) >= _FEWEST_TO_COMPARE and (
                codes := suspected_codes(*np.unique(values, return_counts=True))
            ):
                message = f'column "{name}": {codes[0]:g} stands out, and may be a code for a missing value.'
                warnings.warn(message, ExtrapolationWarning, stacklevel=4)

    def _as_meant(self, X: Any) -> Any:
        """In float32, 1.2 is a little above 1.2. A threshold is meant for the number that was written."""
        if not has_names(X):
            return X
        frame = as_frame(X)
        for name, dtype in frame.dtypes.items():
            if dtype.kind == "f" and dtype.itemsize == 4:
                frame[name] = frame[name].to_numpy(np.float32, na_value=np.nan).astype(str).astype(float)
        return frame

    def encoded_refusals(self, x: Array) -> list[Refusal]:
        closed = (name for name, own in self.preprocessor_.levels_.items() if OTHER_LEVEL not in own)
        found, if_missing = [], self.document.if_missing
        for name, columns in self.preprocessor_.positions.items():
            if name not in if_missing and (rows := x[:, columns[0]] == GAP).any():
                reason = f'"{name}" is missing, and the equation has no if_missing value for it'
                found.append(Refusal([name], rows, reason))
        found += without_level(self.preprocessor_.schema_, x, closed)
        if (answered := np.isfinite(self.formula(x, strict=True))).all():
            return found
        found += super().encoded_refusals(x)
        if (rows := ~answered.all(axis=1) & ~refused(found, len(x))).any():
            found.append(Refusal(self.preprocessor_.numeric_, rows, "the score is too large to compute"))
        return found


def _document(state: State) -> Document:
    return Document.model_validate_json(array_text(state["document"]))


class UnlistedLevelsError(InputError):
    """Rows have levels of a text column that the equation neither names nor lists."""

    def __init__(self, column: str, named: Collection[str], others: Collection[str]) -> None:
        super().__init__(column, named, others)
        self.column, self.named, self.others = column, sorted(named), sorted(others)

    def __str__(self) -> str:
        return (
            f'the equation asks whether "{self.column}" is {quoted(self.named)}, but the rows have '
            f"{quoted(self.others)}. Spell both alike. If they are different levels, list all that it can "
            f"have in the equation, as in levels: {{{self.column}: [{', '.join(self.named)}, ...]}}."
        )

    def as_question(self, source: Any) -> DoubtError:
        """For the rows of a file, which options can recode."""
        name, choices = self.column, dict[str, Answer]()
        meant = {cell: level for cell in self.others if (level := _spelt_alike(cell, self.named))}
        unknown = [cell for cell in self.others if _means_unknown(cell)]
        if len(self.others) <= _MOST_RECODES:
            rest = dict.fromkeys((c for c in self.others if c not in (*meant, *unknown)), OTHER_LEVEL)
            meanings = [f'"{cell}" is "{level}"' for cell, level in meant.items()]
            meanings += [f"{quoted(unknown)} is a missing value"] * bool(unknown)
            if meanings:
                meanings += [f"{quoted(rest)} is another level"] * bool(rest)
                answer = {"recode": {name: meant | rest}, "missing": [f"{name}={cell}" for cell in unknown]}
                choices[", and ".join(meanings)] = answer
            apart = {"recode": {name: dict.fromkeys(self.others, OTHER_LEVEL)}}
            choices[f"they all differ from {quoted(self.named)}"] = apart
        seen = f"{str(self)[0].upper()}{str(self)[1:]}"
        return DoubtError(source, [FileQuestion(name, seen, choices, ranked=bool(meant or unknown))])


def check_levels(name: str, named: Collection[str], column: pd.Series, whole_table: bool) -> None:
    """An equation that tests for "f" can take one other level for the alternative, but it cannot tell two.

    Args:
        column: As it was read, so with the `named` levels spelt as the equation does.
        whole_table: False for what may be a few of its rows, in which a named level can well be absent.
    """
    seen, named = set(map(label, column.dropna().unique())), set(named) - {OTHER_LEVEL}
    others = seen - named - {OTHER_LEVEL}
    suspect = any(_means_unknown(cell) or _spelt_alike(cell, named) for cell in others)
    if len(others) > 1 or suspect or (whole_table and others and named - seen):
        raise UnlistedLevelsError(name, named, others)


def _check_codes(
    frame: pd.DataFrame,
    undeclared: Collection[str],
    codes: Mapping[str, set[float]],
    ranges: Mapping[str, Collection[float]],
) -> None:
    """Refuse changes of category while one of the `undeclared` numbers may be a category.

    That is one of the `codes`, or one whose values look like a flag's. If it has one of the `ranges`, they
    must be its ends.
    """
    for name in undeclared:
        cells = numbers(frame[name].dropna())
        values = set(cells.tolist())
        is_flag = values <= _USUAL_CODES or (len(values) <= 2 and len(cells) >= _FEWEST_ROWS)
        if name in codes or (values and is_flag and values <= set(ranges.get(name, values))):
            shown = values | codes.get(name, set())
            listed = ", ".join(map(label, sorted(shown if len(shown) > 1 else shown | {0, 1})))
            raise InputError(
                f'Threat: a category may be wrong, and the equation does not say whether "{name}" is one. '
                f"If it is, list all its codes there, as in levels: {{{name}: [{listed}]}}. If it is a "
                "measurement, give it a tolerance, or list it as fixed."
            )


def _means_unknown(cell: str) -> bool:
    return canonical_level(cell).strip("[]()") in NO_NUMBER


def _spelt_alike(cell: str, named: Collection[str]) -> str | None:
    """The one named level that is the `cell` abbreviated, or written out. "ii" is no longer form of "i"."""
    cell = canonical_level(cell)

    def is_alike(level: str) -> bool:
        short, long = sorted((cell, canonical_level(level)), key=len)
        return long.isalpha() and long.startswith(short) and bool(set(long) - set("ivxabc"))

    alike = [level for level in named if is_alike(level)]
    return alike[0] if len(alike) == 1 else None
